//! The names of a run's tests, stored once however many runs share them.
//!
//! A run's sorted tests are cut into rosters at places that depend on the names alone. Adding a test therefore changes
//! one roster of a few hundred names, and the run itself needs only two bytes for each test that passed.

use std::ops::Range;

use super::pack::{pack_json, unpack_json};
use super::{Error, Result};
use crate::model::{TestId, text};

const AVERAGE_LENGTH: u64 = 512;

/// A test's binary and key.
pub type Name<'a> = (&'a str, &'a str);

/// A list of names in one allocation, so that a million of them fit in little memory.
#[derive(Debug, Default)]
pub struct Names {
    text: String,
    /// Where each binary and key starts and ends. Neighbours share their binary.
    spans: Vec<[Range<u32>; 2]>,
}

impl Names {
    pub fn push(&mut self, (binary, key): Name<'_>) {
        let shared = self.spans.last().map(|[last, _]| last.clone()).filter(|last| self.slice(last) == binary);
        let spans = [shared.unwrap_or_else(|| self.append(binary)), self.append(key)];
        self.spans.push(spans);
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn get(&self, index: usize) -> Name<'_> {
        self.name(&self.spans[index])
    }

    pub fn id(&self, index: usize) -> TestId {
        let (binary, key) = self.get(index);
        TestId::new(binary, key)
    }

    pub fn iter(&self) -> impl Iterator<Item = Name<'_>> {
        self.spans.iter().map(|spans| self.name(spans))
    }

    /// For a sorted list.
    pub fn position(&self, name: Name<'_>) -> Result<usize, usize> {
        self.spans.binary_search_by(|spans| self.name(spans).cmp(&name))
    }

    fn append(&mut self, text: &str) -> Range<u32> {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        start..self.text.len() as u32
    }

    fn slice(&self, span: &Range<u32>) -> &str {
        &self.text[span.start as usize..span.end as usize]
    }

    fn name(&self, [binary, key]: &[Range<u32>; 2]) -> Name<'_> {
        (self.slice(binary), self.slice(key))
    }
}

#[derive(Debug)]
pub struct Roster {
    /// A hash of the names.
    pub id: String,
    /// Sorted.
    pub tests: Names,
}

impl Roster {
    pub fn new<'a>(names: impl Iterator<Item = Name<'a>>) -> Self {
        let (mut tests, mut hashed) = (Names::default(), Vec::new());
        for (binary, key) in names {
            tests.push((binary, key));
            for part in [binary, key] {
                hashed.extend_from_slice(part.as_bytes());
                // No text holds this byte.
                hashed.push(0xff);
            }
        }
        tests.text.shrink_to_fit();
        tests.spans.shrink_to_fit();
        Self { id: format!("{:032x}", twox_hash::XxHash3_128::oneshot(&hashed)), tests }
    }

    pub fn ends_at((binary, key): Name<'_>) -> bool {
        text::hash(key.as_bytes()).wrapping_add(text::hash(binary.as_bytes())).is_multiple_of(AVERAGE_LENGTH)
    }

    /// `[["binary", ["key", …]], …]`, packed.
    pub fn encode(&self) -> Vec<u8> {
        let names: Vec<_> = self.tests.iter().collect();
        let binaries = names.chunk_by(|left, right| left.0 == right.0);
        let binaries = binaries.map(|names| (names[0].0, names.iter().map(|name| name.1).collect::<Vec<_>>()));
        pack_json(&binaries.collect::<Vec<_>>())
    }

    pub fn decode(id: &str, bytes: &[u8]) -> Result<Self> {
        let binaries: Vec<(String, Vec<String>)> = unpack_json(bytes)?;
        let names = binaries.iter().flat_map(|(binary, keys)| keys.iter().map(|key| (binary.as_str(), key.as_str())));
        Some(Self::new(names))
            .filter(|roster| roster.id == id)
            .ok_or_else(|| Error::Damaged("a list of tests does not match its hash".to_owned()))
    }
}
