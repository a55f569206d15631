//! `dashboard`: the history as one web page.

use std::path::PathBuf;

use deflake_core::config::Span;
use deflake_core::health::quarantine::{Entry, Quarantine};
use deflake_core::model::text;
use deflake_core::report::{self, Quarantined};
use deflake_core::session::Home;

use crate::Status;
use crate::terminal::Terminal;
use crate::terminal::layout::{GOOD, Lines};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to write the page
    #[arg(long, visible_alias = "output", value_name = "PATH", default_value = "deflake-dashboard.html")]
    html: PathBuf,
    /// Use only the runs of this last period, such as 30d [default: all that are kept]
    #[arg(long, value_name = "DURATION")]
    since: Option<Span>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Status> {
        let Home { root, settings, store, .. } = Home::here()?;
        let overview = store.overview(self.since.map(|span| span.0), &settings)?;
        let quarantined = |entry: &Entry| Quarantined {
            id: entry.id.clone(),
            reason: entry.reason.clone(),
            owner: entry.owner.clone(),
            ticket: entry.ticket.clone(),
            expires: entry.expires,
            has_expired: entry.has_expired(),
        };
        let quarantine: Vec<_> = Quarantine::load(&root)?.entries().iter().map(quarantined).collect();
        report::write_dashboard(&self.html, &overview, &quarantine)?;

        let (tests, runs) = (text::count(overview.tests.len(), "test"), text::count(overview.runs as usize, "run"));
        let mut lines = Lines::default();
        lines.headed(GOOD, "Wrote", &format!("{}: {tests} in {runs}", self.html.display()));
        Terminal::start().print(&lines);
        Ok(Status::Clear)
    }
}
