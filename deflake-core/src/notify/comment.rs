//! The one comment on the pull request under test.

use super::forge::Forge;
use super::{Context, Error, News, Result};
use crate::config::notify::Settings;
use crate::git::ci::{self, Trigger};
use crate::machine::redact;
use crate::model::{Event, Events, Run};
use crate::report;

/// GitHub refuses a body of over 65,536 characters.
const LONGEST: usize = 60_000;
/// Jobs that should not overwrite each other's comment set this to different values.
const KEY: &str = "DEFLAKE_COMMENT_KEY";

/// Puts the run's summary on the pull request that CI is testing, if the settings ask for that.
/// A failure to do so is a notice: it never changes how the run ends.
pub fn comment(run: &Run, settings: &Settings, dry_run: bool, events: Events) {
    // A partition knows only part of the story; the merged report is what gets posted.
    if !settings.comment || run.partition.is_some() {
        return;
    }
    let Some(number) = ci::detect().filter(|ci| ci.trigger == Trigger::PullRequest).and_then(|ci| ci.number) else {
        return;
    };
    let tell = |news: News| events(Event::Notice(&news.to_string()));
    let context = Context { settings, variables: &super::from_environment, dry_run, tell: &tell };
    if let Err(error) = comment_on(&context, number, run) {
        let hint = match error {
            Error::Refused { status: 403, .. } => " (a pull request from a fork gets a token that cannot write)",
            _ => "",
        };
        events(Event::Notice(&format!("the pull request got no comment: {error}{hint}")));
    }
}

/// A run with nothing to say adds no comment, but still corrects an earlier one.
pub fn comment_on(context: &Context, number: u64, run: &Run) -> Result<()> {
    let key = context.lookup(KEY).map_or("summary".to_owned(), |key| format!("summary-{}", super::tag(&key)));
    let has_news = run.blocks() || run.tests.iter().any(|test| test.verdict.is_some());
    let summary = report::markdown::render(run, LONGEST);
    Forge::new(context, context.forge()?)?.comment(number, &key, &redact(&summary), has_news)
}
