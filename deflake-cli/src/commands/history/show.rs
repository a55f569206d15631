//! `history`: the suite at a glance, or some tests in full.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::ensure;
use deflake_core::config::Span;
use deflake_core::health::quarantine::Quarantine;
use deflake_core::model::text::{self, count, percent};
use deflake_core::report::{seconds, write_json};
use deflake_core::session::Home;
use deflake_core::store::Overview;
use deflake_core::store::overview::{Rate, State, TestHistory};
use jiff::Timestamp;

use super::{json, one_line, print};
use crate::terminal::layout::some_of;

const LONGEST_ERROR: usize = 300;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show in full the test with this id or name, or else those whose id contains it
    #[arg(value_name = "TEST")]
    filter: Option<String>,
    /// Count only the runs of this last period, such as 7d
    #[arg(long, value_name = "DURATION")]
    since: Option<Span>,
    /// How many tests to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Write the statistics of every selected test as JSON; to standard output if no path is given
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "-")]
    json: Option<PathBuf>,
}

impl Args {
    pub fn run(self, home: &Home) -> anyhow::Result<()> {
        let quarantine = Quarantine::load(&home.root)?;
        let overview = home.store.overview(self.since.map(|span| span.0), &home.settings)?;
        let tests = select(&overview, self.filter.as_deref())?;
        if let Some(path) = &self.json {
            let document = json::document(&overview, &tests, &quarantine);
            if path.as_os_str() == "-" {
                return Ok(print(&format!("{document}\n"))?);
            }
            write_json(path, &document)?;
        }
        let mut page = Page { text: String::new(), quarantine: &quarantine };
        let listed: Vec<_> =
            tests.into_iter().filter(|test| self.filter.is_some() || test.state != State::Healthy).collect();
        let shown = &listed[..listed.len().min(self.limit)];
        match self.filter {
            Some(_) => shown.iter().try_for_each(|test| page.test(test))?,
            None => page.suite(&overview, shown)?,
        }
        if shown.len() < listed.len() {
            writeln!(page.text, "… and {} more; see --limit", listed.len() - shown.len())?;
        }
        Ok(print(&page.text)?)
    }
}

fn select<'a>(overview: &'a Overview, filter: Option<&str>) -> anyhow::Result<Vec<&'a TestHistory>> {
    let Some(filter) = filter else { return Ok(overview.tests.iter().collect()) };
    let mut tests: Vec<_> = overview.tests.iter().filter(|test| test.id.is_named(filter)).collect();
    if tests.is_empty() {
        tests.extend(overview.tests.iter().filter(|test| test.id.to_string().contains(filter)));
    }
    ensure!(!tests.is_empty(), "the history has no test whose id contains `{}`; check the name", one_line(filter));
    Ok(tests)
}

struct Page<'a> {
    text: String,
    quarantine: &'a Quarantine,
}

impl Page<'_> {
    fn suite(&mut self, overview: &Overview, tests: &[&TestHistory]) -> std::fmt::Result {
        if overview.runs == 0 {
            return writeln!(self.text, "No runs are recorded. Run `cargo deflake test`, or `history pull` for CI's.");
        }
        let (runs, all) = (count(overview.runs as usize, "run"), count(overview.tests.len(), "test"));
        let commits = count(overview.commits.len(), "commit");
        writeln!(self.text, "     Runs  {runs} of {all}, over {commits} of the default branch")?;
        let (chance, wasted) = (percent(overview.green_chance), seconds(overview.wasted));
        writeln!(self.text, "    Green  {chance} chance that no test flakes; {wasted} spent on failures and reruns")?;
        let offenders = overview.offenders();
        if !offenders.is_empty() {
            let share = percent(offenders.iter().map(|test| test.share).sum());
            let names = one_line(&some_of(&offenders.iter().map(|test| &test.id).collect::<Vec<_>>(), 3));
            writeln!(self.text, "    Worst  {share} of that risk lies in {names}")?;
        }
        if tests.is_empty() {
            return Ok(());
        }
        writeln!(
            self.text,
            "\n{:<8} {:>6}  {:<22} {:>8}  {:<9}  TEST",
            "STATE", "RUNS", "FLAKE RATE (95%)", "WASTED", "FIRST BAD"
        )?;
        for test in tests {
            let (rate, wasted) = (rate(test.flake_rate), seconds(test.wasted));
            let first_bad = test.first_bad.as_ref().map_or("-", |commit| commit.short());
            let name = self.title(test);
            writeln!(self.text, "{:<8} {:>6}  {rate:<22} {wasted:>8}  {first_bad:<9}  {name}", test.state, test.runs)?;
        }
        Ok(())
    }

    fn test(&mut self, test: &TestHistory) -> std::fmt::Result {
        let title = self.title(test);
        writeln!(self.text, "{:>9}  {title}", test.state.as_str().to_uppercase())?;
        let mut line = |label: &str, text: String| writeln!(self.text, "{label:>9}  {}", one_line(&text));
        line("Runs", format!("{}: {} flaked, {} failed for a reason", test.runs, test.flakes, test.failures))?;
        line(
            "Flakes",
            rate(test.flake_rate) + &test.cause.map(|it| format!("; likely cause: {it}")).unwrap_or_default(),
        )?;
        line(
            "Time",
            format!("{} a run; {} spent on failures and reruns", seconds(test.duration), seconds(test.wasted)),
        )?;
        if let Some(first_bad) = &test.first_bad {
            let good = test.last_good.as_ref().filter(|_| test.state != State::Flaky);
            let good = good.map(|good| format!("; last passed at {}", good.short()));
            line("First bad", format!("{}{}", first_bad.short(), good.unwrap_or_default()))?;
        }
        for error in &test.errors {
            let branches =
                if error.branches.is_empty() { String::new() } else { format!(" on {}", error.branches.join(", ")) };
            line(
                "Error",
                format!("{}{branches}, last at {}", count(error.count as usize, "time"), minute(error.last_seen)),
            )?;
            // The mark keeps CI from taking the text for a command.
            line("│", text::truncate(&error.message, LONGEST_ERROR).to_owned())?;
        }
        writeln!(self.text)
    }

    fn title(&self, test: &TestHistory) -> String {
        let mark = match (self.quarantine.holding(&test.id), test.noisy_until) {
            (Some(_), _) => " (quarantined)".to_owned(),
            (None, Some(until)) => format!(" (noisy until {})", minute(until)),
            (None, None) => String::new(),
        };
        one_line(&format!("{}{mark}", test.id))
    }
}

fn rate(rate: Rate) -> String {
    format!("{} ({})", percent(rate.value), rate.interval())
}

fn minute(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}
