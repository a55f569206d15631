//! Comparing errors: across tests, and between the base and the change.

use std::collections::HashMap;

use similar::{ChangeTag, TextDiff};

use crate::model::{Failure, Run, TestResult, text};

/// Tests that failed in the same way and have the same verdict.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    /// Never empty.
    pub tests: Vec<&'a TestResult>,
}

/// The run's failures, grouped by masked error. Groups that block come first.
pub fn groups(run: &Run) -> Vec<Group<'_>> {
    let mut groups: Vec<Group> = Vec::new();
    let mut positions = HashMap::new();
    for test in run.tests.iter().filter(|test| test.verdict.is_some() || test.blocking) {
        let key = (test.blocking, test.verdict, test.first_failure().map(Failure::signature));
        let position = *positions.entry(key).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.tests.push(test),
            None => groups.push(Group { tests: vec![test] }),
        }
    }
    groups.sort_by_key(|group| (!group.tests[0].blocking, group.tests[0].verdict));
    groups
}

/// A stretch of an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Printable; it may span lines.
    pub text: String,
    /// The other error lacks it.
    pub differs: bool,
}

/// Two errors, compared word by word. Each side's pieces add up to its error.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ErrorDiff {
    pub base: Vec<Piece>,
    pub head: Vec<Piece>,
}

impl ErrorDiff {
    /// Comparing is quadratic at worst, so only this many bytes of each error take part.
    const LONGEST: usize = 4096;

    pub fn new(base: &str, head: &str) -> Self {
        let [base, head] = [base, head].map(|error| text::printable(text::truncate(error, Self::LONGEST)));
        let mut diff = Self::default();
        for change in TextDiff::from_words(&*base, &*head).iter_all_changes() {
            let differs = change.tag() != ChangeTag::Equal;
            if change.tag() != ChangeTag::Insert {
                extend(&mut diff.base, change.value(), differs);
            }
            if change.tag() != ChangeTag::Delete {
                extend(&mut diff.head, change.value(), differs);
            }
        }
        diff
    }

    /// The test's error at the base against its error now, if it failed in both places.
    pub fn of(test: &TestResult) -> Option<Self> {
        let at_base = test.at_base().find_map(|attempt| attempt.failure.as_ref())?;
        Some(Self::new(&at_base.message, &test.first_failure()?.message))
    }

    pub fn differs(&self) -> bool {
        self.base.iter().chain(&self.head).any(|piece| piece.differs)
    }

    /// Line by line: `-` starts a line that differs at the base, `+` one that differs now, a space a common one.
    pub fn unified(&self) -> String {
        let whole = |pieces: &[Piece]| pieces.iter().map(|piece| piece.text.as_str()).collect::<String>() + "\n";
        let (base, head) = (whole(&self.base), whole(&self.head));
        let diff = TextDiff::from_lines(&base, &head);
        diff.iter_all_changes().map(|change| format!("{}{}", change.tag(), change.value())).collect()
    }
}

fn extend(pieces: &mut Vec<Piece>, text: &str, differs: bool) {
    match pieces.last_mut() {
        Some(last) if last.differs == differs => last.text.push_str(text),
        _ => pieces.push(Piece { text: text.to_owned(), differs }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn errors_that_mask_alike_share_a_group_and_blocking_ones_lead() {
        let run = sample::run();
        let names: Vec<Vec<&str>> =
            groups(&run).iter().map(|group| group.tests.iter().map(|test| test.name.as_str()).collect()).collect();
        assert_eq!(names, [&[sample::MARKUP][..], &["races"], &["reconnects", "resolves"], &["old_bug"]]);
    }

    #[test]
    fn only_the_words_that_differ_are_marked() {
        let diff = ErrorDiff::new("mismatch\n left: 1", "mismatch\n left: \x1b[1m2\x1b[0m");
        let marked = |pieces: &[Piece]| {
            pieces.iter().filter(|piece| piece.differs).map(|piece| piece.text.clone()).collect::<Vec<_>>()
        };
        assert_eq!([marked(&diff.base), marked(&diff.head)], [["1"], ["2"]]);
        assert_eq!(diff.unified(), " mismatch\n- left: 1\n+ left: 2\n");
        assert!(diff.differs() && !ErrorDiff::new("same", "same").differs());
    }
}
