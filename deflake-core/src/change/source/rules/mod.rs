//! Where an edit reaches. Each file here is one rule; this one holds what they share.
//!
//! A test is touched when it *runs* watched code. So an edit to a body needs only that body watched, and an edit to
//! anything else is followed, by name, to every function whose machine code it may alter. Generic code needs no care
//! of its own: whoever instantiates it names the type, and runs first.

mod areas;
mod dependents;
mod futures;
mod generated;
mod impls;
mod imports;
mod includes;
mod inference;
mod items;
mod locations;
mod macros;
mod modules;
mod order;
mod resolution;
mod statements;
mod unread;

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::rc::Rc;

use dependents::{Effect, Target};
use includes::Includes;

use super::CodeChanges;
use super::findings::{Cause, Findings};
use super::packages::Crates;
use super::pairing::Pairing;
use super::sources::{Decl, FileId, Side, Sources};
use super::syntax::{Item, Outline};
use crate::change::Change;
use crate::git::is_rust;
use crate::model::Level;

/// How many mentions may be examined for each byte of source, and at least, before the whole change widens instead.
const EFFORT_PER_BYTE: usize = 2;
const LEAST_EFFORT: usize = 4_000_000;

pub struct Analysis<'a> {
    sources: &'a Sources,
    crates: &'a Crates<'a>,
    includes: Rc<Includes<'a>>,
    findings: Findings<'a>,
    /// The names whose mentions are still to be followed, and all that ever were.
    pending: VecDeque<(Target<'a>, Cause)>,
    followed: HashSet<Target<'a>>,
    redefined: HashSet<(Decl<'a>, Effect)>,
    /// The functions whose bodies are known to differ.
    rebuilt: HashSet<Decl<'a>>,
    /// The items whose tokens are not where they were.
    shifted: HashSet<Decl<'a>>,
    effort_left: usize,
    /// For a type's name, the items that can hold a value of it. `None` while working that out.
    holders: Option<HashMap<&'a str, Option<HashSet<Decl<'a>>>>>,
    memo: Memo<'a>,
    has_resized_future: bool,
    /// Where all that procedural macros write is known to differ.
    regenerated: HashSet<areas::Area>,
}

/// Facts about the sources, each worked out when first needed.
#[derive(Default)]
struct Memo<'a> {
    declarations: HashMap<&'a str, Rc<[Decl<'a>]>>,
    /// Whether a module's private names stay in its own text.
    closed_modules: HashMap<(FileId, Option<*const Item>), bool>,
    vocabulary: Option<Rc<generated::Vocabulary<'a>>>,
    unread: Option<Rc<unread::Sources<'a>>>,
    expansions: HashMap<FileId, Rc<[(Decl<'a>, usize)]>>,
}

impl<'a> Analysis<'a> {
    pub fn new(sources: &'a Sources, crates: &'a Crates<'a>) -> Self {
        let bytes: usize = sources.ids().map(|file| sources[file].head.text().len()).sum();
        let includes = Rc::new(Includes::find(sources, crates));
        let effort_left = LEAST_EFFORT + EFFORT_PER_BYTE * bytes;
        Self { holders: Some(HashMap::new()), ..Self::blank(sources, crates, includes, effort_left) }
    }

    fn blank(sources: &'a Sources, crates: &'a Crates<'a>, includes: Rc<Includes<'a>>, effort_left: usize) -> Self {
        Self {
            sources,
            crates,
            includes,
            findings: Findings::default(),
            pending: VecDeque::new(),
            followed: HashSet::new(),
            redefined: HashSet::new(),
            rebuilt: HashSet::new(),
            shifted: HashSet::new(),
            effort_left,
            holders: None,
            memo: Memo::default(),
            has_resized_future: false,
            regenerated: HashSet::new(),
        }
    }

    pub fn run(&mut self, changed: &[FileId]) {
        let compiled: Vec<_> = changed.iter().copied().filter(|&file| self.crates.is_compiled(file)).collect();
        compiled.iter().for_each(|&file| self.compare(file));
        self.follow_shifted_lines();
        self.follow_names();
        if self.effort_left == 0 {
            for file in compiled {
                self.give_up(file, "changed, with too many others to follow");
            }
        }
    }

    fn compare(&mut self, file: FileId) {
        let source = &self.sources[file];
        let Some(base) = &source.base else { return };
        let inclusion = self.follow_inclusions(file);
        if !is_rust(&source.path) && !inclusion.as_code {
            if !inclusion.as_text {
                self.give_up(file, "changed, and a macro reads it");
            }
            return;
        }
        match (base.outline(), source.head.outline()) {
            (Ok(old), Ok(new)) if base.exists && old.attributes_hash != new.attributes_hash => {
                self.give_up(file, "has other inner attributes");
            }
            (Ok(old), Ok(new)) => {
                let pairing = Pairing::new(file, old, new);
                self.compare_items(&pairing);
                self.compare_order(&pairing);
                self.note_shifted(&pairing);
                if !base.exists {
                    self.compare_with_twin(file);
                }
            }
            (Err(error), _) | (_, Err(error)) if !inclusion.as_expression => self.give_up(file, &error.to_string()),
            _ => {}
        }
    }

    fn file_label(&self, file: FileId) -> String {
        format!("`{}`", self.sources[file].path.file_name().unwrap_or_default().to_string_lossy())
    }

    fn give_up(&mut self, file: FileId, why: &str) {
        let cause = self.findings.edit(file, 1, Level::Package, format!("{} {why}", self.file_label(file)));
        self.findings.widen(file, cause);
    }

    fn widen(&mut self, decl: Decl<'a>, cause: Cause, why: &str) {
        let cause = self.findings.step(cause, why.to_owned());
        self.findings.widen(decl.file, cause);
    }

    fn head(&self, file: FileId) -> Option<&'a Outline> {
        self.sources[file].head.outline().ok()
    }

    /// Every item of the file at the head.
    fn items_of(&self, file: FileId) -> impl Iterator<Item = Decl<'a>> + use<'a> {
        let items =
            move |outline: &'a Outline| (0..outline.items.len()).map(move |index| Decl::head(file, outline, index));
        self.head(file).into_iter().flat_map(items)
    }

    /// The tokens of a compiled file that contain `text`, each with its item.
    fn tokens_containing(&self, file: FileId, text: &str) -> Vec<(Decl<'a>, usize)> {
        let Some(outline) = self.head(file).filter(|_| self.crates.is_compiled(file)) else { return Vec::new() };
        let tokens = &outline.tokens;
        let found = tokens.all().filter(|&at| !tokens.list[at].inert && tokens.text(at).contains(text));
        found.filter_map(|at| Some((Decl::head(file, outline, outline.owner(at)?), at))).collect()
    }

    /// The items on the other side of the change that may be `decl`: itself, if its file is unchanged.
    fn counterparts(&self, decl: Decl<'a>) -> Vec<Decl<'a>> {
        let file = &self.sources[decl.file];
        let (version, side) = match (decl.side, &file.base) {
            (Side::Unbuilt, _) => return Vec::new(),
            (Side::Head, Some(base)) => (base, Side::Base),
            _ => (&file.head, Side::Head),
        };
        let Ok(outline) = version.outline() else { return Vec::new() };
        outline.keyed(decl.key).iter().map(|&index| Decl { file: decl.file, outline, index, side }).collect()
    }

    /// Everything that is or was declared as `name`.
    fn declared(&mut self, name: &'a str) -> Rc<[Decl<'a>]> {
        let (sources, crates) = (self.sources, self.crates);
        let is_or_was_built = |decl: &Decl| crates.is_compiled(decl.file) || decl.side == Side::Base;
        let find = || sources.declarations(name).filter(is_or_was_built).collect();
        let found = self.memo.declarations.entry(name).or_insert_with(find).clone();
        self.spend(found.len());
        found
    }

    fn spend(&mut self, effort: usize) {
        self.effort_left = self.effort_left.saturating_sub(effort);
    }

    pub fn conclude(self, root: &Path, changed: &[FileId], changes: &mut Vec<Change>) -> CodeChanges {
        let mut code = self.findings.conclude(root, self.sources, changes);
        code.altered.iter().for_each(|(file, reach)| code.doctests.note_altered(file, reach));
        for &file in changed {
            let includers = self.includes.of(self.sources, file).map(|each| &self.sources[each.file]);
            let includers: Vec<_> = includers.collect();
            if self.crates.is_compiled(file) || !includers.is_empty() {
                code.doctests.note_edits(root, &self.sources[file], &includers, changes);
            }
        }
        code
    }
}
