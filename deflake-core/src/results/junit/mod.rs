//! JUnit XML, in the dialects that test runners write, one test at a time.
//!
//! Lenient about structure, strict about syntax: a file that was cut short must never pass for a smaller suite.

mod case;
mod parser;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use parser::Parser;

use super::Error;
use crate::model::{TestId, TestResult, text};

/// The deepest nesting of elements that is read.
pub const MAX_DEPTH: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("malformed XML ({0}); have the test runner write the file again")]
    Syntax(#[from] quick_xml::Error),
    #[error("malformed XML ({0}); have the test runner write the file again")]
    Content(String),
    #[error("the XML is truncated; let the test runner finish writing it")]
    Truncated,
    #[error("the file is empty; let the test runner finish writing it")]
    Empty,
    #[error("the file declares XML entities, which are never expanded; remove its DOCTYPE")]
    Entities,
    #[error("elements are nested beyond the limit of {MAX_DEPTH}; flatten the suites")]
    TooDeep,
    #[error("the file has no <testsuite>, so it is not JUnit XML; ask the test runner for that format")]
    NotJunit,
}

/// The tests in some files, without verdicts. It ends after its first error.
///
/// Retries that a case records become its attempts, so the last attempt is the result that the file states.
pub struct Reader<'a> {
    paths: &'a [PathBuf],
    parser: Option<Parser>,
    /// Hashes, since a million ids would not be small.
    seen: HashSet<u64>,
    repeats: HashMap<u64, u32>,
    problems: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(paths: &'a [PathBuf]) -> Self {
        Self { paths, parser: None, seen: HashSet::new(), repeats: HashMap::new(), problems: Vec::new() }
    }

    /// Errors that the files read so far report outside any test, such as a class that did not load.
    pub fn problems(self) -> Vec<String> {
        self.problems
    }

    fn read(&mut self) -> Result<Option<TestResult>, Error> {
        while let Some((path, rest)) = self.paths.split_first() {
            let parser = match &mut self.parser {
                Some(parser) => parser,
                none => none.insert(Parser::open(path)?),
            };
            if let Some(mut test) = parser.next_test()? {
                self.make_unique(&mut test.id);
                return Ok(Some(test));
            }
            self.problems.append(&mut parser.problems);
            (self.paths, self.parser) = (rest, None);
        }
        Ok(None)
    }

    /// Cases with one name may be different tests, and then a pass must not hide a failure: number the later ones.
    fn make_unique(&mut self, id: &mut TestId) {
        let hash = |id: &TestId| text::hash(id.to_string().as_bytes());
        let (original, length) = (hash(id), id.key.len());
        let mut current = original;
        while !self.seen.insert(current) {
            let ordinal = self.repeats.entry(original).or_insert(1);
            *ordinal += 1;
            id.key.replace_range(length.., &format!(" #{ordinal}"));
            current = hash(id);
        }
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<TestResult, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.paths = &[]).transpose()
    }
}
