//! Shows a run as it happens: results on standard output, cargo's progress and the bar on standard error.

mod failure;
pub mod layout;

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use deflake_core::machine::redact;
use deflake_core::model::{ChangeSummary, Event, Level, Revision, Run, Verdict, text};
use deflake_core::report;
use deflake_core::run::process::interrupt;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use layout::{BAD, CAUTION, GOOD, Lines, NEUTRAL};

/// Later failures show their error without the rest of their output.
const FAILURES_IN_FULL: usize = 10;
/// How many entries of a list are spelt out.
const LISTED: usize = 8;

pub struct Terminal {
    bar: ProgressBar,
    failures: AtomicUsize,
}

/// The flag that makes cargo colour its output when we would, though it writes to a pipe.
pub fn cargo_colour() -> String {
    let is_plain = AutoStream::choice(&std::io::stderr()) == ColorChoice::Never;
    format!("--color={}", if is_plain { "never" } else { "always" })
}

pub fn show_error(error: &anyhow::Error) {
    let mut message = error.to_string();
    // Some errors quote their cause themselves, to put the remedy after it.
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    let _ = writeln!(anstream::stderr(), "{BAD}error{BAD:#}: {}", text::printable(&redact(&message)));
}

impl Terminal {
    /// From now on Ctrl-C stops the tests first, and then us.
    pub fn start() -> Self {
        interrupt::install();
        let style = ProgressStyle::with_template("{prefix:>9}  [{bar:30}] {pos}/{len} {elapsed} {wide_msg}");
        let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden());
        let bar = bar.with_style(style.expect("valid template").progress_chars("=> ")).with_prefix("Running");
        Self { bar, failures: AtomicUsize::new(0) }
    }

    pub fn show(&self, event: Event) {
        let mut lines = Lines::default();
        match event {
            Event::Notice(notice) => lines.headed(CAUTION, "Note", notice),
            Event::Step(step) => lines.headed(NEUTRAL, "Working", step),
            Event::Build(line) => drop(self.bar.suspend(|| writeln!(anstream::stderr(), "{}", redact(line)))),
            Event::Output(output) => lines.verbatim(output),
            Event::Changed { changes, base, since } => {
                lines.headed(NEUTRAL, "Changed", &describe(changes, base, since))
            }
            Event::Queued(count) => self.expect(count),
            Event::Attempted { test, attempt } => {
                self.bar.inc(1);
                if attempt.failed() {
                    let earlier = self.failures.fetch_add(1, Ordering::Relaxed);
                    self.bar.set_message(format!("{} failed", earlier + 1));
                    failure::first_attempt(&mut lines, test, attempt, earlier < FAILURES_IN_FULL);
                }
            }
            Event::Settled(test) => failure::verdict(&mut lines, test),
            Event::Finished(run) => {
                self.bar.finish_and_clear();
                summarise(&mut lines, run);
            }
        }
        self.print(&lines);
    }

    pub fn print(&self, lines: &Lines) {
        if !lines.as_str().is_empty() {
            // A reader that has gone away, such as `head`, must not stop the run or its reports.
            let _ = self.bar.suspend(|| anstream::stdout().lock().write_all(lines.as_str().as_bytes()));
        }
    }

    fn expect(&self, count: usize) {
        if self.bar.length() == Some(0) {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            self.bar.reset_elapsed();
            if !self.bar.is_hidden() {
                self.bar.enable_steady_tick(Duration::from_millis(250));
            }
        }
        self.bar.inc_length(count as u64);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// "2 statements, 1 item in 2 files since main (3f2a91c)"
fn describe(changes: &[ChangeSummary], base: &Revision, since: &str) -> String {
    let since =
        if base.commit.starts_with(since) { base.short().to_owned() } else { format!("{since} ({})", base.short()) };
    let counts = Level::ALL.iter().filter_map(|&level| {
        let noun = match level {
            Level::Package => "package-wide change",
            Level::Everything => "workspace-wide change",
            Level::File => "plain file",
            narrow => narrow.as_str(),
        };
        let count = changes.iter().filter(|change| change.level == level).count();
        (count > 0).then(|| text::count(count, noun))
    });
    let files: std::collections::BTreeSet<_> = changes.iter().map(|change| &change.at.path).collect();
    match files.len() {
        0 => format!("nothing since {since}"),
        files => format!("{} in {} since {since}", counts.collect::<Vec<_>>().join(", "), text::count(files, "file")),
    }
}

fn summarise(lines: &mut Lines, run: &Run) {
    for group in report::groups(run).iter().filter(|group| group.tests.len() > 2) {
        let error = group.tests[0].first_failure().map_or("", failure::gist);
        lines.headed(CAUTION, "Same", &format!("error in {} tests: {error}", group.tests.len()));
    }
    if !run.unexecuted.is_empty() {
        lines.headed(CAUTION, "Untested", &format!("no test ran {}", layout::some_of(&run.unexecuted, LISTED)));
    }
    run.problems.iter().for_each(|problem| lines.headed(BAD, "PROBLEM", problem));
    let is_spotless = run.tests.iter().all(|test| test.verdict.is_none_or(|verdict| verdict == Verdict::Flaky));
    let style = match (run.blocks(), is_spotless) {
        (true, _) => BAD,
        (false, true) => GOOD,
        (false, false) => CAUTION,
    };
    lines.headed(style, "Summary", &report::summary_line(run));
    if std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
        report::annotations(run).iter().for_each(|command| lines.trusted(command));
    }
}
