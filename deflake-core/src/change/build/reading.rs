//! What files a build script or proc-macro could read, judged from its code, since cargo does not record it.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use super::Context;
use super::graph::{PackageIndex, is_library};
use crate::cargo::{Unit, UnitId};
use crate::git::is_rust;

/// Published libraries that start the compiler and keep notes in `OUT_DIR`, and touch nothing else.
const COMPILER_PROBES: [&str; 4] = ["autocfg", "rustc_version", "rustversion", "version_check"];

/// What code can do with files, least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ability {
    #[default]
    Nothing,
    /// Starts the compiler, as most build scripts do to learn its version or features.
    Compiles,
    /// Opens or checks paths.
    Reads,
    /// Also finds paths by listing folders.
    Lists,
    /// Hands the work to another program.
    Delegates,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("valid pattern")
}

impl Ability {
    fn of(code: &str) -> Self {
        static STARTS: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?-u:\b)Command\s*(?:::\s*new|as\s)([^)]*)"#));
        static FOREIGN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)^\s*(?:unsafe\s+)?extern\s*(?:"C"\s*)?\{"#));
        static READS: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?x-u) \b(?: read_to_string | read_link | OpenOptions | canonicalize | try_exists | symlink_metadata
                             | hard_link | symlink | is_file | is_dir | is_symlink )\b
                | \b(?: read | open | copy | rename | exists | metadata )\s*\(
                | \b(?: fs | File )::(?: read | open | copy | exists | metadata | options )\b",
            )
        });
        let is_compiler = |program: &str| program.to_ascii_lowercase().contains("rustc");
        if STARTS.captures_iter(code).any(|call| !is_compiler(&call[1])) || FOREIGN.is_match(code) {
            Self::Delegates
        } else if code.contains("read_dir") {
            Self::Lists
        } else if READS.is_match(code) {
            Self::Reads
        } else if STARTS.is_match(code) {
            Self::Compiles
        } else {
            Self::Nothing
        }
    }
}

/// The words of a text that could be the name of a file or folder.
#[derive(Debug, Default)]
pub struct Names(HashSet<String>);

impl Names {
    /// Takes the last part of each word that touches a quote or holds a slash or a dot. No strings are parsed, so no
    /// odd quote can hide one.
    pub fn add(&mut self, text: &str) {
        let ends_word = |c: char| c.is_whitespace() || "\"'={}(),;:<>*@".contains(c);
        let mut follows_quote = false;
        for piece in text.split_inclusive(ends_word) {
            let (word, precedes_quote) = (piece.strip_suffix(ends_word).unwrap_or(piece), piece.ends_with('"'));
            if follows_quote || precedes_quote || word.contains(['/', '.']) {
                let word = word.trim_end_matches("\\n").trim_end_matches(['/', '\\']);
                self.0.extend(word.rsplit(['/', '\\']).next().filter(|name| !name.is_empty()).map(str::to_owned));
            }
            follows_quote = precedes_quote;
        }
    }

    /// Whether `path` or a folder above it is named, other than `home` and the folders above that.
    pub fn include(&self, path: &Path, home: &Path) -> bool {
        let is_named = |name: &std::ffi::OsStr| {
            name.to_string_lossy().rsplit([' ', '=', '(', ')', ',']).next().is_some_and(|last| self.0.contains(last))
        };

        path.ancestors().take_while(|part| !home.starts_with(part)).filter_map(Path::file_name).any(is_named)
            || (!is_rust(path) && path.file_stem().is_some_and(is_named))
    }

    /// Whether the extension of `path` is spelled by itself, to be joined to a name that is computed.
    pub fn include_extension(&self, path: &Path) -> bool {
        let extension = path.extension().and_then(|extension| extension.to_str());
        extension.is_some_and(|extension| self.0.contains(extension) || self.0.contains(&format!(".{extension}")))
    }
}

/// The code of one unit: what it can do, and the paths that it spells.
#[derive(Debug, Default)]
pub struct Survey {
    is_local: bool,
    /// Without the lines that are comments.
    texts: Vec<String>,
    ability: OnceCell<Ability>,
    names: OnceCell<Names>,
}

impl Survey {
    fn of(unit: &Unit) -> Self {
        let mut survey = Self { is_local: unit.is_local(), ..Self::default() };
        if !survey.is_local && COMPILER_PROBES.contains(&unit.artifact.target.name.as_str()) {
            return survey;
        }
        for path in files_of(unit) {
            let Ok(bytes) = std::fs::read(path) else {
                survey.ability = Ability::Delegates.into();
                continue;
            };
            let is_code = |line: &&str| !line.trim_start().starts_with("//");
            survey.texts.push(String::from_utf8_lossy(&bytes).split_inclusive('\n').filter(is_code).collect());
        }
        survey
    }

    pub fn ability(&self) -> Ability {
        // In a large published library, `open` and `read` mostly mean other things than files.
        let counts = |code: &&String| {
            self.is_local || ["fs::", "::fs", "fs_err", "process::"].iter().any(|module| code.contains(module))
        };
        *self
            .ability
            .get_or_init(|| self.texts.iter().filter(counts).map(|code| Ability::of(code)).max().unwrap_or_default())
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.texts.iter().any(|code| code.contains(text))
    }

    pub fn names(&self) -> &Names {
        self.names.get_or_init(|| {
            let mut names = Names::default();
            self.texts.iter().for_each(|text| names.add(text));
            names
        })
    }

    /// Whether the code looks `variable` up while it runs, by its name or by a prefix such as `CARGO_PKG_`.
    pub fn looks_up(&self, variable: &str) -> bool {
        static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(env!\s*\(\s*)?"(CARGO_PKG[A-Z_]*)"#));
        let mut mentions = self.texts.iter().flat_map(|text| MENTION.captures_iter(text));
        mentions
            .any(|found| found.get(1).is_none() && (variable.starts_with(&found[2]) || found[2].starts_with(variable)))
    }
}

/// Without dep-info, every Rust file beside and below the unit's root.
fn files_of(unit: &Unit) -> Vec<PathBuf> {
    match &unit.sources {
        Some(sources) => sources.iter().filter(|path| is_rust(path) || *path == unit.root()).cloned().collect(),
        None => {
            let walk = WalkDir::new(unit.root().parent().unwrap_or(unit.root())).into_iter();
            let walk = walk.filter_entry(|entry| {
                !["target", "tests", "benches", "examples"].iter().any(|name| entry.file_name() == *name)
            });
            walk.flatten().map(walkdir::DirEntry::into_path).filter(|path| is_rust(path)).collect()
        }
    }
}

/// Surveys each unit once, and only when a rule asks.
pub struct Library<'a> {
    context: &'a Context<'a>,
    surveys: Vec<OnceCell<Survey>>,
}

impl<'a> Library<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self { context, surveys: context.build.units.iter().map(|_| OnceCell::new()).collect() }
    }

    pub fn unit(&self, id: UnitId) -> &Survey {
        self.surveys[id.0].get_or_init(|| Survey::of(&self.context.build[id]))
    }

    /// The libraries of those `packages` that are local, or of those that are not.
    pub fn libraries(
        &self,
        packages: impl IntoIterator<Item = PackageIndex>,
        local: bool,
    ) -> impl Iterator<Item = &Survey> {
        let packages = packages.into_iter().map(|index| &self.context.graph[index]);
        let units = packages.filter(move |package| package.is_local == local).flat_map(|package| &package.units);
        units.filter(|&&id| is_library(&self.context.build[id])).map(|&id| self.unit(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ability_follows_the_calls() {
        let cases = [
            (r#"println!("cargo::rerun-if-changed=build.rs");"#, Ability::Nothing),
            (r#"fs::write(out.join("x.rs"), text)"#, Ability::Nothing),
            (r#"Command::new(env::var_os("RUSTC")?).arg("--version")"#, Ability::Compiles),
            (r#"std::fs::read_to_string("CHANNEL")"#, Ability::Reads),
            ("paths.iter().map(fs::read)", Ability::Reads),
            ("use std::fs::read_to_string as slurp;", Ability::Reads),
            (r#"if Path::new("marker").exists() {}"#, Ability::Reads),
            ("dir.read_dir()", Ability::Lists),
            (r#"Command::new("gcc")"#, Ability::Delegates),
            ("use std::process::Command as Tool;", Ability::Delegates),
        ];
        for (code, expected) in cases {
            assert_eq!(Ability::of(code), expected, "{code}");
        }
    }

    #[test]
    fn a_path_is_named_by_its_file_or_by_a_whole_folder() {
        let cases = [
            (r#"read("VERSION")"#, "VERSION", true),
            (r#"format!("{root}/sql/{name}.sql")"#, "sql/users.sql", true),
            (r#"root.join("sql").join(name)"#, "sql/deep/users.sql", true),
            (r#"let quote = '"'; read("../shared/my table.csv")"#, "../shared/my table.csv", true),
            (r#"Path::new("users").with_extension(kind)"#, "users.sql", true),
            (r#"read("tests/data/used.txt")"#, "tests/data/unused.txt", false),
            (r#"let src = read("app")"#, "src/lib.rs", false),
        ];
        for (code, path, expected) in cases {
            let mut names = Names::default();
            names.add(code);
            let home = Path::new("/repo/app");
            assert_eq!(names.include(&home.join(path), home), expected, "{code}");
        }
    }
}
