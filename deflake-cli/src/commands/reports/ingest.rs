//! `ingest`: results that another runner has written, into the history.

use std::path::PathBuf;

use deflake_core::model::{Verdict, text};
use deflake_core::session::Home;
use deflake_core::session::ingest::{Ingested, Request, ingest};

use crate::Status;
use crate::commands::verdict_args::one_of;
use crate::terminal::Terminal;
use crate::terminal::layout::{BAD, CAUTION, GOOD, Lines};

#[derive(Debug, clap::Args)]
#[command(after_help = "The files count as one run on the working tree. Nothing is rerun, so a test that failed is \
    `unresolved` and the exit status is 1; pass `--allow unresolved` to record without gating.")]
pub struct Args {
    /// JUnit XML files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write every test's result as JSON
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    /// Verdicts that do not block
    #[arg(long, value_name = "VERDICT,…", value_delimiter = ',', value_parser = one_of(Verdict::ALL, Verdict::as_str))]
    allow: Vec<Verdict>,
    /// Keep these records apart from those of other set-ups, such as `python-3.12`
    #[arg(long, value_name = "NAME")]
    configuration: Option<String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Status> {
        let Ingested { run, tally, failures } = ingest(
            Home::here()?,
            &Request { files: &self.files, json: self.json, allow: self.allow, configuration: self.configuration },
        )?;
        let mut lines = Lines::default();
        for test in failures {
            let (style, heading) =
                if test.verdict == Some(Verdict::Flaky) { (CAUTION, "FLAKY") } else { (BAD, "FAILED") };
            lines.headed(style, heading, &format!("{} {}", test.id.binary, test.name));
        }
        run.notices.iter().for_each(|notice| lines.headed(CAUTION, "Note", notice));
        run.problems.iter().for_each(|problem| lines.headed(BAD, "PROBLEM", problem));
        let (style, status) =
            if tally.blocking > 0 || run.blocks() { (BAD, Status::Blocked) } else { (GOOD, Status::Clear) };
        lines.headed(style, "Summary", &format!("{tally} in {}", text::count(self.files.len(), "file")));
        Terminal::start().print(&lines);
        Ok(status)
    }
}
