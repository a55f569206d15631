//! Takes results that another runner has written into the history.

use std::path::PathBuf;

use super::{Error, Home};
use crate::classify::reported;
use crate::git::real_path;
use crate::model::{Run, TestResult, Verdict, text};
use crate::report::{self, Files, Tally};
use crate::results::{self, junit};
use crate::store::Location;

/// Failures that are handed back.
const NAMED: usize = 20;
/// Failures that go into the history, which holds a run's errors in memory. A test with no record is never cleared.
const RECORDED: usize = 10_000;

pub struct Request<'a> {
    /// JUnit XML.
    pub files: &'a [PathBuf],
    pub json: Option<PathBuf>,
    pub allow: Vec<Verdict>,
    pub configuration: Option<String>,
}

pub struct Ingested {
    /// Without its tests.
    pub run: Run,
    pub tally: Tally,
    /// The first few.
    pub failures: Vec<TestResult>,
}

pub fn ingest(home: Home, request: &Request) -> Result<Ingested, Error> {
    let Home { repo, settings, store, .. } = home;
    let allow = [&request.allow[..], &settings.allow].concat();
    let mut inputs: Vec<_> = request.files.iter().map(|path| real_path(path)).collect();
    if request.json.as_ref().is_some_and(|json| inputs.contains(&real_path(json))) {
        return Err(Error::OverwritesInput);
    }
    let report = Files { json: request.json.clone(), ..Files::default() };
    report.check_writable()?;

    // The files are read once to check them and once for each use, since they may not fit in memory.
    let judge = |test: Result<_, _>| test.map(|test| reported::judge(test, &allow));
    let (mut run, mut tally, mut named) = (Run::begin(), Tally::default(), Vec::new());
    let mut reader = junit::Reader::new(request.files);
    for test in reader.by_ref().map(judge) {
        let test = test?;
        tally.add(&test);
        run.duration += test.first().duration;
        if test.verdict.is_some() && named.len() < NAMED {
            named.push(test);
        }
    }
    run.problems = reader.problems();
    run.configuration = results::configuration(request.configuration.as_deref());

    let written = results::stamps(&inputs);
    if let Some(repo) = repo {
        inputs.extend([report.paths(), store.files()].concat());
        let survey = repo.survey_head(settings.default_branch.as_deref(), &inputs)?;
        (run.tree, run.head, run.branch) = (Some(survey.tree), survey.head, survey.branch);
        (run.on_default_branch, run.notices) = (survey.on_default_branch, survey.notices);
    }
    // The same files are the same run, which the store takes once.
    let identity = format!("{:?}", (&run.host, &run.tree, &run.configuration, written));
    run.id = format!("ingest-{:016x}", text::hash(identity.as_bytes()));

    let tests = || junit::Reader::new(request.files).map(judge);
    let mut failures = 0;
    let fits = |test: &TestResult| {
        failures += usize::from(test.verdict.is_some());
        test.verdict.is_none() || failures <= RECORDED
    };
    store.record_from(&run, tests().map_while(Result::ok).filter(fits));
    if failures > RECORDED {
        run.notices.push(format!("History took the first {RECORDED} of the {failures} failures."));
    }
    run.notices.extend(store.take_warning());
    if let Location::Nowhere = store.location() {
        run.notices.push(format!("Nothing was recorded: {}.", crate::store::Error::Nowhere));
    }
    if let Some(path) = &report.json {
        report::json::write_ingested(path, &run, &tally, tests())?;
    }

    Ok(Ingested { run, tally, failures: named })
}
