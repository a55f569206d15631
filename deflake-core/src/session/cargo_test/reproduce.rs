//! Plain cargo commands that run a failure again.

use super::Project;
use super::polluter::Neighbours;
use crate::cargo;
use crate::machine::redact;
use crate::model::{TestId, text};
use crate::run::{Case, Kind, nextest};

impl Project<'_> {
    pub(in crate::session) fn reproduce(&self, case: &Case, kind: Kind) -> String {
        let (filter, args) = match kind {
            Kind::Whole => (None, self.args.all.clone()),
            Kind::Doctests => (case.id.doctest_filter(), self.args.manner.clone()),
            Kind::Isolated | Kind::Shared => {
                (Some(case.name.as_str()), [&["--exact".to_owned()], &self.args.manner[..]].concat())
            }
        };
        self.command(&case.id.binary, filter, args)
    }

    /// The smallest command that shows `victim` failing in this company.
    pub(in crate::session) fn reproduce_among(&self, victim: &Case, company: &Neighbours) -> String {
        let alone = |test: &TestId| {
            let kind = if test.doctest_filter().is_some() { Kind::Doctests } else { Kind::Isolated };
            self.reproduce(&Case { id: test.clone(), name: test.key.clone() }, kind)
        };
        match company {
            Neighbours::Process { tests, args } => {
                let names =
                    tests.iter().map(|test| test.key.clone()).chain([victim.name.clone(), "--exact".to_owned()]);
                self.command(
                    &victim.id.binary,
                    None,
                    names.chain(self.args.manner.iter().chain(args).cloned()).collect(),
                )
            }
            Neighbours::Machine { before, alongside } => {
                let before = before.iter().map(|test| alone(test) + "; ");
                before.chain(alongside.iter().map(|test| alone(test) + " & ")).chain([alone(&victim.id)]).collect()
            }
        }
    }

    /// The hunt that provokes `test` again, with `options`; among the other tests of its binary if it `needs_others`.
    pub(in crate::session) fn reproduce_hunt(&self, test: &TestId, options: &[String], needs_others: bool) -> String {
        let program = [&["deflake".to_owned(), "hunt".to_owned()], options].concat();
        let exact = (!needs_others).then(|| "--exact".to_owned());
        let test_args = exact.into_iter().chain(self.args.manner.iter().cloned()).collect();
        self.line(program, &test.binary, (!needs_others).then_some(&test.key), test_args)
    }

    fn command(&self, binary: &str, filter: Option<&str>, test_args: Vec<String>) -> String {
        let program = match &self.nextest {
            Some(args) => {
                let profile = args.profile.iter().map(|profile| format!("--profile={profile}"));
                ["nextest".to_owned(), "run".to_owned()].into_iter().chain(profile).collect()
            }
            None => vec!["test".to_owned()],
        };
        self.line(program, binary, filter, test_args)
    }

    fn line(&self, subcommand: Vec<String>, binary: &str, filter: Option<&str>, test_args: Vec<String>) -> String {
        let (package, selector) = cargo::selector(binary);
        let options = &self.workspace.options;
        let mut words = [vec!["cargo".to_owned()], subcommand].concat();
        words.extend(options.manifest_words().iter().map(|word| word.display().to_string()));
        if self.workspace.metadata.packages.len() > 1 {
            words.extend(["-p".to_owned(), package.to_owned()]);
        }
        words.extend(selector);
        let respell = |word: String| {
            if self.nextest.is_some() { nextest::in_nextest_words(&word) } else { Some(word) }
        };
        words.extend(options.build_words().into_iter().filter_map(respell).chain(filter.map(str::to_owned)));
        words.extend((!test_args.is_empty()).then(|| "--".to_owned()).into_iter().chain(test_args));
        text::shell_line(words.iter().map(|word| redact(word)))
    }
}
