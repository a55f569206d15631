//! `merge`: one verdict from the shards of a run.

use std::ffi::OsString;
use std::path::PathBuf;

use deflake_core::model::{Event, Verdict};
use deflake_core::notify;
use deflake_core::report::{self, Files, Shard};
use deflake_core::session::Home;
use deflake_core::store::{self, Location};

use super::ReportArgs;
use crate::Status;
use crate::commands::verdict_args::one_of;
use crate::terminal::Terminal;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shards' JSON reports
    #[arg(required = true, value_name = "REPORT")]
    shards: Vec<PathBuf>,
    /// The shards' history files, to add to this history
    #[arg(long, value_name = "FILE", num_args = 1..)]
    history: Vec<OsString>,
    /// How many reports there must be; shards made by --partition know this themselves
    #[arg(long, value_name = "N")]
    expect: Option<u32>,
    /// Verdicts that do not block, should merging reach them
    #[arg(long, value_name = "VERDICT,…", value_delimiter = ',', value_parser = one_of(Verdict::ALL, Verdict::as_str))]
    allow: Vec<Verdict>,
    /// Show the comment for the pull request, if the settings ask for one, without posting it
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reports: ReportArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Status> {
        let Home { mut settings, store, .. } = Home::here()?;
        settings.allow.extend(self.allow);
        let read = |path: &PathBuf| Ok(Shard { name: path.display().to_string(), run: report::json::read(path)? });
        let shards: Result<Vec<_>, report::Error> = self.shards.iter().map(read).collect();
        let files = Files::from(self.reports);
        files.check_writable()?;

        let mut run = report::merge(shards?, self.expect, &settings);
        // The verdict does not rest on history, so history must not fail it.
        for history in &self.history {
            if let Err(error) = store.absorb(&Location::named(history)) {
                run.notices.push(format!("A shard's history was not added: {error}."));
                if matches!(&error, store::Error::At { cause, .. } if matches!(**cause, store::Error::Silent(_))) {
                    break;
                }
            }
        }
        let written = files.write(&run);

        let terminal = Terminal::start();
        run.notices.iter().for_each(|notice| terminal.show(Event::Notice(notice)));
        let failures = report::groups(&run).into_iter().rev().flat_map(|group| group.tests);
        failures.for_each(|test| terminal.show(Event::Settled(test)));
        notify::comment(&run, &settings.notify, self.dry_run, &|event| terminal.show(event));
        terminal.show(Event::Finished(&run));
        written?;
        Ok(Status::from(&run))
    }
}
