//! A folder in which the wrapped command runs: the user's own, or a checkout of ours.

mod mirror;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use self::mirror::Redirect;
use super::outputs::Globs;
use super::{Error, Wrapped};
use crate::model::TestResult;
use crate::results::{self, junit};
use crate::run::process::{self, Command, Exit, Options};

pub struct Place {
    pub dir: PathBuf,
    env: Arc<BTreeMap<OsString, OsString>>,
    results: Globs,
    lcov: Globs,
    redirect: Option<Redirect>,
    created: Mutex<BTreeSet<PathBuf>>,
}

/// What one command did.
pub struct Execution {
    pub exit: Exit,
    pub duration: Duration,
    pub tests: Vec<TestResult>,
    /// Errors that its results report outside any test.
    pub problems: Vec<String>,
    /// The files that it wrote.
    pub results: Vec<PathBuf>,
    pub lcov: Vec<PathBuf>,
    /// How many result files were there before, and still are the same.
    pub stale: usize,
}

impl Execution {
    /// Why the command failed, if its tests do not account for that.
    pub fn unexplained_failure(&self) -> Option<String> {
        let has_failure = self.tests.iter().any(|test| !test.attempts.iter().any(|it| !it.failed()));
        match self.exit {
            Exit::Code(status) if status == 0 || has_failure => None,
            Exit::Code(status) => {
                Some(format!("the command failed with status {status}, but no test in its results did"))
            }
            Exit::Signal(signal) => Some(format!("signal {signal} killed the command, so its results may be partial")),
            _ => Some("the command was stopped, so its results may be partial".to_owned()),
        }
    }
}

impl Place {
    pub fn here(wrapped: &Wrapped, dir: &Path) -> Result<Self, Error> {
        Ok(Self {
            dir: dir.to_owned(),
            env: Arc::new(std::env::vars_os().collect()),
            results: Globs::new(wrapped.results.clone(), dir)?,
            lcov: Globs::new(wrapped.lcov.clone(), dir)?,
            redirect: None,
            created: Mutex::default(),
        })
    }

    /// The result and coverage files that exist now.
    fn outputs(&self) -> Vec<PathBuf> {
        [self.results.files(), self.lcov.files()].concat()
    }

    /// Those of them that are not some other kind of file, such as a fixture that a wide pattern matches.
    pub fn earlier_outputs(&self) -> Vec<PathBuf> {
        let is_junit =
            |path: &PathBuf| junit::Reader::new(std::slice::from_ref(path)).next().is_none_or(|first| first.is_ok());
        self.results.files().into_iter().filter(is_junit).chain(self.lcov.files()).collect()
    }

    /// The result files that commands have added here.
    pub fn created(&self) -> BTreeSet<PathBuf> {
        self.created.lock().expect("no panic while locked").clone()
    }

    fn command(&self, words: &[OsString]) -> Command {
        let word = |word: &OsString| self.redirect.as_ref().map_or_else(|| word.clone(), |to| to.word(word));
        let args = words[1..].iter().map(word).collect();
        Command { program: word(&words[0]), args, env: self.env.clone(), dir: self.dir.clone() }
    }

    /// Runs a command, and reads the results that it wrote, and no others.
    pub fn execute(&self, words: &[OsString], options: &Options) -> Result<Execution, Error> {
        let before = results::stamps(&self.outputs());
        let finished = process::run(&self.command(words), options);
        match finished.exit {
            Exit::NotStarted(cause) => return Err(Error::NotStarted(cause)),
            Exit::Interrupted => return Err(crate::session::Error::Interrupted.into()),
            _ => {}
        }
        let written = |files: &[PathBuf]| -> Vec<_> {
            let now = results::stamps(files).into_iter();
            now.filter(|(path, stamp)| before.get(path) != Some(stamp)).map(|(path, _)| path).collect()
        };
        let all = self.results.files();
        let results = written(&all);
        let mut reader = junit::Reader::new(&results);
        let tests = reader.by_ref().collect::<Result<_, _>>()?;
        let created = results.iter().filter(|path| !before.contains_key(*path)).cloned();
        self.created.lock().expect("no panic while locked").extend(created);
        Ok(Execution {
            exit: finished.exit,
            duration: finished.duration,
            tests,
            problems: reader.problems(),
            lcov: written(&self.lcov.files()),
            stale: all.len() - results.len(),
            results,
        })
    }
}
