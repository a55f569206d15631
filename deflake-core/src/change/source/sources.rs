//! The workspace's source files, on both sides of the change. Each is parsed only when a rule needs it.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Span;
use super::syntax::wrappers::{self, Wrappers};
use super::syntax::{Item, Kind, Outline, SyntaxError, normalise};
use super::words::{Usage, WordIndex};
use crate::git::is_rust;
use crate::git::{Content, FileDiff};

/// An unchanged file that is larger, and not named `.rs`, is taken for data.
const LARGEST_FRAGMENT: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(u32);

/// One side of a file. An absent one is empty.
pub struct Version {
    pub exists: bool,
    text: Result<String, SyntaxError>,
    wrappers: Arc<Wrappers>,
    outline: OnceCell<Result<Outline, SyntaxError>>,
}

impl Version {
    fn new(content: &Content) -> Self {
        let text = content.bytes().ok_or(SyntaxError::TooLarge).and_then(normalise);
        Self { exists: *content != Content::Absent, text, wrappers: Arc::default(), outline: OnceCell::new() }
    }

    /// Empty if it is not text.
    pub fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    pub fn outline(&self) -> Result<&Outline, &SyntaxError> {
        self.outline.get_or_init(|| Outline::parse(self.text.as_ref().map_err(Clone::clone)?, &self.wrappers)).as_ref()
    }
}

pub struct File {
    /// Absolute.
    pub path: PathBuf,
    pub head: Version,
    /// `None` if the file is unchanged.
    pub base: Option<Version>,
}

impl File {
    /// The last word of its name, before any `.rs`.
    pub fn stem(&self) -> Option<&str> {
        let name = self.path.file_name()?.to_str()?;
        super::words::split(name.trim_end_matches(".rs")).last().map(|(word, _)| word)
    }

    /// The name of the module that the file holds, by convention.
    pub fn module(&self) -> &str {
        let is_folder_module = self.path.file_stem().is_some_and(|stem| stem == "mod");
        let named = self.path.parent().filter(|_| is_folder_module).unwrap_or(&self.path);
        named.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Sources {
    files: Vec<File>,
    by_path: HashMap<PathBuf, FileId>,
    pub words: WordIndex,
}

impl Sources {
    pub fn add_changed(&mut self, root: &Path, diff: &FileDiff) -> FileId {
        let (head, base) = (Version::new(&diff.new), Some(Version::new(&diff.old)));
        self.add(File { path: root.join(&diff.path), head, base })
    }

    /// The file at `path`, read from disk unless it is known already.
    pub fn load(&mut self, path: &Path) -> FileId {
        self.find(path).unwrap_or_else(|| {
            let is_wanted = is_rust(path) || path.metadata().is_ok_and(|file| file.len() <= LARGEST_FRAGMENT);
            let content = is_wanted.then(|| std::fs::read(path).ok()).flatten().map_or(Content::Opaque, Content::Bytes);
            self.add(File { path: path.to_owned(), head: Version::new(&content), base: None })
        })
    }

    /// Loads a data file if it quotes a place in Rust source, as the snapshot of a panic does.
    pub fn load_if_snapshot(&mut self, path: &Path) {
        let is_small = path.metadata().is_ok_and(|file| file.len() <= LARGEST_FRAGMENT);
        if is_small && std::fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, b".rs:").is_some()) {
            self.load(path);
        }
    }

    fn add(&mut self, file: File) -> FileId {
        let id = FileId(self.files.len() as u32);
        for version in [&file.head].into_iter().chain(&file.base) {
            self.words.add(id, version.text());
        }
        self.by_path.insert(file.path.clone(), id);
        self.files.push(file);
        id
    }

    /// Call when all files are loaded, under a deep stack. Only a macro that is the same on both sides counts.
    pub fn find_wrappers(&mut self) {
        let definers = self.words.files("macro_rules", Usage::Any).iter().copied();
        let defined_in = |file: FileId| {
            let words = &self.words;
            let is_sole = move |name: &String| {
                words.files(name, Usage::MacroName) == [file] && words.files(name, Usage::Renamed).is_empty()
            };
            wrappers::defined_in(self[file].head.text()).into_iter().filter(is_sole)
        };
        let definers = definers.filter(|&file| self[file].base.is_none() && self[file].head.text().contains(":item)*"));
        let wrappers = Arc::new(definers.flat_map(defined_in).collect());
        for version in self.files.iter_mut().flat_map(|file| [&mut file.head].into_iter().chain(&mut file.base)) {
            if version.wrappers != wrappers {
                (version.wrappers, version.outline) = (Arc::clone(&wrappers), OnceCell::new());
            }
        }
    }

    pub fn find(&self, path: &Path) -> Option<FileId> {
        self.by_path.get(path).copied()
    }

    pub fn ids(&self) -> impl Iterator<Item = FileId> + use<> {
        (0..self.files.len() as u32).map(FileId)
    }

    /// The file that holds the item's text.
    pub fn file_of(&self, decl: Decl) -> &Path {
        let holds = |version: &Version| {
            version
                .outline
                .get()
                .is_some_and(|parsed| parsed.as_ref().is_ok_and(|outline| std::ptr::eq(outline, decl.outline)))
        };
        let mut files = [&self[decl.file]].into_iter().chain(&self.files);
        &files.find(|file| holds(&file.head) || file.base.as_ref().is_some_and(holds)).unwrap_or(&self[decl.file]).path
    }

    /// Everything that is declared as `name`, on either side, and the imports that rename something to it.
    pub fn declarations<'a>(&'a self, name: &str) -> impl Iterator<Item = Decl<'a>> {
        let sides = self.words.files(name, Usage::Declared).iter().flat_map(|&file| {
            let base = self[file].base.as_ref().map(|base| (file, base, Side::Base));
            [(file, &self[file].head, Side::Head)].into_iter().chain(base)
        });
        let named = sides.flat_map(move |(file, version, side)| {
            let indexes = version.outline().ok().into_iter().flat_map(move |outline| {
                outline.named(name).iter().map(move |&index| Decl { file, outline, index, side })
            });
            indexes.collect::<Vec<_>>()
        });
        named.filter(|decl| match &decl.kind {
            Kind::Import(import) => import.path.last() != Some(&decl.name),
            kind => *kind != Kind::Invocation,
        })
    }
}

impl std::ops::Index<FileId> for Sources {
    type Output = File;

    fn index(&self, id: FileId) -> &File {
        &self.files[id.0 as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Head,
    Base,
    /// In a module that the build no longer reads. Its [`Decl::file`] is the file that declared the module.
    Unbuilt,
}

/// An item of a file.
#[derive(Clone, Copy)]
pub struct Decl<'a> {
    pub file: FileId,
    pub outline: &'a Outline,
    pub index: usize,
    pub side: Side,
}

impl<'a> Decl<'a> {
    pub fn head(file: FileId, outline: &'a Outline, index: usize) -> Self {
        Self { file, outline, index, side: Side::Head }
    }

    pub fn item(self) -> &'a Item {
        &self.outline.items[self.index]
    }

    pub fn beside(self, index: usize) -> Self {
        Self { index, ..self }
    }

    pub fn holder(self) -> Option<Self> {
        self.parent.map(|parent| self.beside(parent))
    }

    /// The items that hold it, innermost first.
    pub fn holders(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.holder(), |decl| decl.holder())
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.outline.children(Some(self.index)).map(move |index| self.beside(index))
    }

    /// The inline module that it belongs to.
    pub fn module(self) -> Option<Self> {
        self.holders().find(|holder| holder.kind == Kind::InlineModule && !holder.name.is_empty())
    }

    pub fn is_member(self) -> bool {
        self.holder().is_some_and(|holder| matches!(holder.kind, Kind::Impl(_) | Kind::Trait))
    }

    /// The outermost of itself and its holders that a procedural macro reads.
    pub fn rewritten(self) -> Option<Self> {
        [self].into_iter().chain(self.holders()).filter(|decl| decl.marks.rewritten).last()
    }

    pub fn span(self) -> Span {
        self.outline.tokens.span(&self.tokens)
    }

    /// The line of its name, past any documentation and attributes.
    pub fn line(self) -> u32 {
        let is_code = |&at: &usize| !self.outline.tokens.list[at].quoted;
        self.outline.tokens.start(self.tokens.clone().find(is_code).unwrap_or(self.tokens.start)).line
    }

    pub fn words(self, range: Range<usize>) -> impl Iterator<Item = (usize, &'a str)> {
        self.outline.tokens.words(range)
    }

    /// Such as "fn `Parser::new`".
    pub fn label(self) -> String {
        let owner = self.holder().filter(|_| self.is_member()).and_then(|holder| match &holder.item().kind {
            Kind::Impl(header) => header.owner.as_ref().or(header.implements.as_ref()),
            _ => Some(&holder.item().name),
        });
        let name = match (&self.kind, owner) {
            (Kind::Impl(header), _) => {
                let words: Vec<_> = header.implements.iter().chain(&header.owner).map(String::as_str).collect();
                words.join(" for ")
            }
            (Kind::Import(import), _) => import.path.join("::") + if import.is_glob { "::*" } else { "" },
            (Kind::Macro | Kind::Invocation, _) => format!("{}!", self.name),
            (_, Some(owner)) => format!("{owner}::{}", self.name),
            _ => self.name.clone(),
        };
        if name.is_empty() { self.noun.to_owned() } else { format!("{} `{name}`", self.noun) }
    }
}

impl Deref for Decl<'_> {
    type Target = Item;

    fn deref(&self) -> &Item {
        self.item()
    }
}

impl PartialEq for Decl<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.item(), other.item())
    }
}

impl Eq for Decl<'_> {}

impl Hash for Decl<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        std::ptr::hash(self.item(), hasher);
    }
}
