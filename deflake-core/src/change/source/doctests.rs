//! A doctest's own code has no debug info, so its text decides: was it edited, and does it name something changed?

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::findings::source_line;
use super::sources::File;
use super::syntax::normalise;
use super::words;
use crate::change::{Change, ChangeId, Reach};
use crate::git::is_rust;
use crate::git::real_path;
use crate::model::{Level, Novelty, Touch};

const INCLUSIONS: [&str; 4] = ["include!", "include_str!", "include_bytes!", "#[path"];

/// A block of code in documentation.
#[derive(Debug)]
struct Example {
    lines: RangeInclusive<u32>,
    text: String,
    /// Its fence was open at a line that is no documentation: part of it is conditional or included, or it was misread.
    is_broken: bool,
}

/// Each line's part in the documentation, if it has one.
fn documentation(source: &str, is_rust: bool) -> impl Iterator<Item = Option<&str>> {
    let mut in_block = false;
    source.lines().map(move |line| {
        let trimmed = line.trim_start();
        in_block |= trimmed.starts_with("/**") || trimmed.starts_with("/*!");
        let whole = (in_block || !is_rust).then_some(line);
        in_block &= !line.contains("*/");
        let quoted = || ["#[doc", "#![doc"].into_iter().find_map(|start| trimmed.strip_prefix(start)?.split_once('"'));
        let comment = || trimmed.strip_prefix("///").or(trimmed.strip_prefix("//!"));
        whole.or_else(comment).or_else(|| Some(quoted().filter(|(before, _)| !before.contains('('))?.1))
    })
}

/// The blocks that are fenced, or indented by four spaces.
fn examples(source: &str, is_rust: bool) -> Vec<Example> {
    let mut found: Vec<Example> = Vec::new();
    let (mut fence, mut is_indented): (Option<&str>, bool) = (None, false);
    for (line, text) in (1..).zip(documentation(source, is_rust)) {
        let Some(text) = text else {
            found.last_mut().into_iter().for_each(|example| example.is_broken |= fence.is_some());
            is_indented = false;
            continue;
        };
        let bare = text.trim_start_matches([' ', '\t', '*', '>']);
        let marker = &bare[..bare.len() - bare.trim_start_matches(['`', '~']).len()];
        let is_code = text.starts_with("    ") || text.trim_start_matches(' ').starts_with('\t');
        let continues = fence.is_some() || (is_indented && marker.len() < 3 && (is_code || bare.is_empty()));
        match fence {
            Some(opening) => fence = fence.filter(|_| !marker.starts_with(opening)),
            None if marker.len() >= 3 => (fence, is_indented) = (Some(marker), false),
            None => is_indented = is_code || continues,
        }
        match found.last_mut().filter(|_| continues) {
            Some(example) => {
                example.lines = *example.lines.start()..=line;
                example.text.extend(["\n", text]);
            }
            None if fence.is_some() || is_indented => {
                found.push(Example { lines: line..=line, text: text.to_owned(), is_broken: false })
            }
            None => {}
        }
    }
    found
}

/// Whether some example in `file` is not all in plain sight, so that comparing examples may miss an edit.
fn has_hidden_example(file: &File) -> bool {
    let text = file.head.text();
    let hides_one = |line: &str| line.contains("doc = \"```") || starts_long_attribute(line);
    is_rust(&file.path) && (text.lines().any(hides_one) || examples(text, true).iter().any(|example| example.is_broken))
}

/// Such as `#[doc = r"` or `#[doc = concat!(`, whose text goes on in lines that look like code.
fn starts_long_attribute(line: &str) -> bool {
    line.contains("doc =") && !line.trim_end().ends_with(']') && !line.trim_start().starts_with("let ")
}

fn has_other_documentation(file: &File) -> bool {
    let lines = |text| {
        documentation(text, true)
            .zip(str::lines(text))
            .filter_map(|(part, line)| part.or(line.contains("doc =").then_some(line)))
    };
    let head = file.head.text();
    file.base
        .as_ref()
        .is_some_and(|base| head.lines().any(starts_long_attribute) || !lines(base.text()).eq(lines(head)))
}

/// The lines of the examples in a changed file that its base did not have.
pub fn edited_examples(file: &File) -> Vec<(RangeInclusive<u32>, Novelty)> {
    let of = |text| examples(text, is_rust(&file.path));
    let (base, head) = (file.base.as_ref().map(|base| of(base.text())).unwrap_or_default(), of(file.head.text()));
    let novelty = if head.len() > base.len() { Novelty::New } else { Novelty::Edited };
    let known: HashSet<&str> = base.iter().map(|example| example.text.as_str()).collect();
    let edited = head.iter().filter(|example| !known.contains(example.text.as_str()));
    edited.map(|example| (example.lines.clone(), novelty)).collect()
}

#[derive(Debug, Default)]
pub struct Doctests {
    edited: HashMap<PathBuf, Vec<(RangeInclusive<u32>, Novelty, Reach)>>,
    /// Files whose documentation changed where we cannot tell which doctest holds it: included, or made by a macro.
    indirect: HashMap<PathBuf, Reach>,
    names: HashMap<String, Reach>,
    /// Names whose meaning changed only where the compiler evaluates them.
    constant_names: HashMap<String, Reach>,
    /// Of the files that have been asked about.
    examples: Mutex<HashMap<PathBuf, Vec<Example>>>,
}

impl Doctests {
    pub fn note_name(&mut self, name: &str, is_constant: bool, reach: Reach) {
        let names = if is_constant { &mut self.constant_names } else { &mut self.names };
        names.entry(name.to_owned()).or_insert(reach);
    }

    /// Records the edited examples of `file`, which is also part of the documentation of `includers`.
    pub fn note_edits(&mut self, root: &Path, file: &File, includers: &[&File], changes: &mut Vec<Change>) {
        let mut note = |line, description: &str| {
            let (at, description) = (source_line(root, &file.path, line), description.to_owned());
            let touch = Touch { at: at.clone(), chain: vec![description.clone()] };
            changes.push(Change { at, level: Level::Function, description });
            Reach { change: ChangeId(changes.len() - 1), touch }
        };
        for (lines, novelty) in edited_examples(file) {
            let reach =
                note(*lines.start(), if novelty == Novelty::New { "a doctest was added" } else { "a doctest changed" });
            self.indirect.extend(includers.iter().map(|includer| (real_path(&includer.path), reach.clone())));
            self.edited.entry(real_path(&file.path)).or_default().push((lines, novelty, reach));
        }
        let documented = includers.iter().copied().chain(Some(file).filter(|file| has_other_documentation(file)));
        for documented in documented.filter(|documented| has_hidden_example(documented)) {
            self.indirect.entry(real_path(&documented.path)).or_insert_with(|| note(1, "a doctest may have changed"));
        }
    }

    /// Records that any doctest of `file` whose text we cannot find may have changed.
    pub fn note_altered(&mut self, file: &Path, reach: &Reach) {
        self.indirect.entry(file.to_owned()).or_insert_with(|| reach.clone());
    }

    /// `any_file` is some changed file, if there is one: nothing tells us which files a doctest includes.
    pub fn reach(&self, file: &Path, line: u32, any_file: Option<&Reach>) -> Option<(Novelty, Reach)> {
        let any_file = any_file?;
        let file = real_path(file);
        if let Some((_, novelty, reach)) =
            self.edited.get(&file).into_iter().flatten().find(|edit| edit.0.contains(&line))
        {
            return Some((*novelty, reach.clone()));
        }
        let mut known = self.examples.lock().expect("no panic while locked");
        let examples = known.entry(file.clone()).or_insert_with(|| {
            let source = std::fs::read(&file).ok().and_then(|bytes| normalise(&bytes).ok()).unwrap_or_default();
            examples(&source, is_rust(&file))
        });
        let example = examples.iter().find(|example| *example.lines.start() == line);
        let reach = match example.filter(|example| !example.is_broken) {
            Some(example) if INCLUSIONS.iter().any(|sign| example.text.contains(sign)) => {
                Some(any_file.step("the doctest includes files".to_owned()))
            }
            Some(example) => self.named_in(&example.text),
            None => {
                let any_name = self.names.values().chain(self.constant_names.values());
                self.indirect.get(&file).or(any_name.min_by_key(|reach| reach.change)).cloned()
            }
        };
        reach.map(|reach| (Novelty::Unchanged, reach))
    }

    fn named_in(&self, example: &str) -> Option<Reach> {
        let words = || words::split(example).map(|(word, _)| word);
        let evaluates =
            example.contains("; ") || example.contains("<{") || words().any(|word| matches!(word, "const" | "static"));
        words().find_map(|word| {
            let reach = self.names.get(word).or(self.constant_names.get(word).filter(|_| evaluates))?;
            Some(reach.step(format!("the doctest names `{word}`")))
        })
    }
}
