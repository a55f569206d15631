//! The places in source that matter to the counters engine.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use cargo_metadata::TargetKind;

use crate::cargo::{Build, Unit};
use crate::change::ChangeSet;
use crate::change::source::{Position, Site, SiteId, Span};
use crate::git::is_rust;
use crate::git::real_path;
use crate::run::engine::mentions::{self, Mentions};

#[derive(Clone, Copy, Debug)]
pub enum Meaning {
    Site(SiteId),
    /// Code that may read a changed file, which this engine would not see.
    MayRead,
}

/// What must be instrumented for a mark to be seen whenever it matters. The compiler gives no counters to derived code,
/// nor to some that procedural macros write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The function whose body opens here: its closures alone would not do.
    Function(Position),
    AnyFunction,
    /// A type, a constant or a macro. Whatever uses it is a site too.
    Nothing,
}

pub struct Mark {
    pub file: PathBuf,
    pub span: Span,
    pub need: Need,
    pub meaning: Meaning,
}

impl Mark {
    fn of_site(id: SiteId, site: &Site) -> Self {
        let need = match site.body {
            Some(brace) => Need::Function(brace),
            None if site.is_rewritten => Need::AnyFunction,
            None => Need::Nothing,
        };
        Self { file: site.file.clone(), span: site.item, need, meaning: Meaning::Site(id) }
    }

    /// For people.
    pub fn place(&self, root: &Path) -> String {
        format!("{}:{}", self.file.strip_prefix(root).unwrap_or(&self.file).display(), self.span.start.line)
    }
}

pub struct Marks {
    pub all: Vec<Mark>,
    /// The sites that may call a macro from another crate. Functions that it writes are placed in its own file.
    pub macro_calls: Vec<usize>,
    /// Indices into `all`, for each local source file by its real path.
    by_file: HashMap<PathBuf, Vec<usize>>,
}

impl Marks {
    pub fn new(changes: &ChangeSet, build: &Build) -> Self {
        let sites = || changes.code.sites.iter().enumerate();
        let mut all: Vec<_> = sites().map(|(index, site)| Mark::of_site(SiteId(index), site)).collect();
        let macro_calls = sites().filter(|(_, site)| site.body.is_none() && site.symbol.is_empty());

        let units = build.units.iter().filter(|unit| runs_in_tests(unit) && !changes.paths.is_empty());
        let files: BTreeSet<_> = units.flat_map(|unit| unit.sources.iter().flatten()).collect();
        let mentions = Mentions::of(changes);
        let code = files.iter().filter(|file| is_rust(file));
        all.extend(code.flat_map(|file| readers_in(file, &mentions)));

        let mut by_file: HashMap<_, _> = files.iter().map(|file| (real_path(file), Vec::new())).collect();
        for (index, mark) in all.iter().enumerate() {
            by_file.entry(real_path(&mark.file)).or_default().push(index);
        }
        Self { macro_calls: macro_calls.map(|(index, _)| index).collect(), all, by_file }
    }

    /// The marks in `file`, however its path is spelled. `None` if it is not local.
    pub fn in_file(&self, file: &Path) -> Option<&[usize]> {
        self.by_file.get(&real_path(file)).map(Vec::as_slice)
    }
}

/// Whether a unit is local code that can be part of a test's processes.
pub fn runs_in_tests(unit: &Unit) -> bool {
    let serves_build = unit.is(TargetKind::CustomBuild) || unit.is(TargetKind::ProcMacro);
    unit.is_local() && (unit.artifact.profile.test || !serves_build)
}

fn readers_in(file: &Path, mentions: &Mentions) -> Vec<Mark> {
    let text = std::fs::read(file).unwrap_or_default();
    let offsets: BTreeSet<_> = mentions.named(&text).chain(mentions::explorations(&text)).collect();
    let (mut line, mut counted) = (1, 0);
    let mark = |offset| {
        line += memchr::memchr_iter(b'\n', &text[counted..offset]).count() as u32;
        counted = offset;
        let span = Span { start: Position { line, column: 1 }, end: Position { line, column: u32::MAX } };
        Mark { file: file.to_owned(), span, need: Need::AnyFunction, meaning: Meaning::MayRead }
    };
    offsets.into_iter().map(mark).collect()
}
