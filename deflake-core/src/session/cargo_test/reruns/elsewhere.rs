//! Attempts outside the user's checkout: at the base, and in a clean copy.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::Reruns;
use crate::classify::Dossier;
use crate::model::{Attempt, Event, Novelty, Strategy, TestResult};
use crate::run::Conditions;
use crate::session::Error;
use crate::session::cargo_test::checkout::{Built, Checkout};

impl Reruns<'_> {
    /// The test's binary, built at the base or in the clean copy.
    pub(super) fn built_elsewhere(&self, strategy: Strategy, binary: &str) -> Option<(Built, PathBuf)> {
        let (project, base) = (self.plan.prepared.project, self.base.as_ref());
        let place = if strategy == Strategy::Base { "the base" } else { "a clean copy" };
        let open = || {
            (project.session.events)(Event::Step(&format!("Building {place}")));
            let mut checkout = Checkout::take(project, strategy.as_str())?;
            match base.filter(|_| strategy == Strategy::Base) {
                Some(base) => checkout.switch_to(base)?,
                None => checkout.copy_working_tree()?,
            }
            Ok::<_, Error>(checkout)
        };
        let mut checkouts = self.checkouts.lock().expect("no panic while locked");
        let checkout = checkouts.entry(strategy).or_insert_with(|| open().map_err(|error| error.to_string()));
        let built =
            checkout.as_mut().map_err(|why| why.clone()).and_then(|checkout| match checkout.build(Some(binary)) {
                Ok(Built::Broken(why)) => Err(why),
                other => Ok((other.map_err(|error| error.to_string())?, checkout.target_dir.clone())),
            });
        built.inspect_err(|why| project.session.notice(format!("Tests cannot be run in {place}: {why}"))).ok()
    }

    pub(super) fn at_base(&self, test: &mut TestResult, dossier: &mut Dossier) -> Option<Attempt> {
        let conditions = self.conditions(Strategy::Base, test);
        let company = self.inquiry(&test.id, |inquiry| inquiry.neighbours.clone()).filter(|_| dossier.needs_company());
        let attempt = match (self.built_elsewhere(Strategy::Base, &test.id.binary)?.0, company) {
            (Built::Suite(suite), Some(company)) => company.replay(&suite, &test.id, &conditions),
            (Built::Suite(suite), None) => suite.run_alone(&test.id, &conditions).map(|ran| ran.attempt),
            _ => None,
        };
        if attempt.as_ref().is_none_or(|attempt| !attempt.passed() && !attempt.failed()) {
            // It is not there, or is ignored there: a macro or a changed `cfg` has brought it in.
            (test.novelty, dossier.novelty) = (Novelty::New, Novelty::New);
        }
        attempt
    }

    pub(super) fn in_clean_copy(&self, test: &mut TestResult) -> Option<Attempt> {
        let (Built::Suite(suite), target_dir) = self.built_elsewhere(Strategy::Clean, &test.id.binary)? else {
            return None;
        };
        let temp = match self.inquiry(&test.id, |inquiry| inquiry.clean_temp.clone()) {
            Some(temp) => temp,
            None => self
                .start_afresh(&target_dir)
                .inspect_err(|error| test.notes.push(format!("no clean attempt was made: {error}")))
                .ok()?,
        };
        self.inquiry(&test.id, |inquiry| inquiry.clean_temp = Some(temp.clone()));
        let env = Conditions::temp_dir(temp.path());
        Some(suite.run_alone(&test.id, &Conditions { env: &env, ..self.conditions(Strategy::Clean, test) })?.attempt)
    }

    /// Removes what earlier tests left in the clean copy, and runs the user's reset command.
    fn start_afresh(&self, target_dir: &Path) -> Result<Arc<TempDir>, Error> {
        if let Some(Ok(checkout)) = self.checkouts.lock().expect("no panic while locked").get(&Strategy::Clean) {
            checkout.copy_working_tree()?;
        }
        let _ = std::fs::remove_dir_all(target_dir.join("tmp"));
        fs_err::create_dir_all(target_dir.join("tmp"))?;
        self.plan.prepared.project.session.reset()?;
        Ok(Arc::new(crate::cargo::shim::folder()?))
    }
}
