//! The inputs of build scripts: what a script declares, what its code names, and whatever a program it starts may read.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use cargo_metadata::TargetKind;

use super::graph::{PackageIndex, Scope};
use super::reading::{Ability, Library, Names};
use super::{Context, Findings};
use crate::cargo::BuildScript;
use crate::change::paths::{ChangedFile, Kind};
use crate::git::is_rust;
use crate::git::real_path;

/// A declared input this small is searched for the names of further files.
const LARGEST_INDEX: u64 = 1 << 20;

/// What a script told cargo.
#[derive(Debug, Default)]
struct Output {
    /// Without any `rerun-if` line, cargo takes the whole package for its input.
    declares: bool,
    /// Absolute files and folders.
    inputs: HashSet<PathBuf>,
    /// The words of its instructions to the linker.
    linked: Names,
}

impl Output {
    fn of(script: &BuildScript, dir: &Path) -> Self {
        // If we cannot tell what it declared, it may have declared any file.
        let everything =
            || Self { inputs: dir.ancestors().last().map(Path::to_owned).into_iter().collect(), ..Self::default() };
        script.stdout().map_or_else(everything, |text| Self::parse(&String::from_utf8_lossy(&text), dir))
    }

    fn parse(text: &str, dir: &Path) -> Self {
        let mut output = Self::default();
        let lines =
            text.lines().filter_map(|line| line.trim().strip_prefix("cargo:")?.trim_start_matches(':').split_once('='));
        for (key, value) in lines {
            output.declares |= key.starts_with("rerun-if-");
            match key {
                "rerun-if-changed" => output.inputs.extend([normalised(&dir.join(value))]),
                "rustc-link-search" => {
                    // The package's own folder is a common place for a linker script, which `linked` catches.
                    let folder = normalised(&dir.join(value.split_once('=').map_or(value, |(_, folder)| folder)));
                    output.inputs.extend((folder != dir).then_some(folder));
                }
                "rustc-link-lib" => {
                    let name = value.rsplit('=').next().unwrap_or(value).split(':').next().unwrap_or(value);
                    output.linked.add(&format!("\"{name}\" \"lib{name}\""));
                }
                _ if key.starts_with("rustc-link-arg") || key == "rustc-flags" => {
                    output.linked.add(&value.replace("-T", " ").replace("-L", " "));
                }
                _ => {}
            }
        }
        output
    }

    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|part| self.inputs.contains(part))
    }
}

fn normalised(path: &Path) -> PathBuf {
    if path.components().any(|part| part == Component::ParentDir) {
        real_path(path)
    } else {
        path.components().collect()
    }
}

/// Returns the indices of the changed files that some script declares.
pub fn apply(context: &Context, library: &Library, findings: &mut Findings) -> BTreeSet<usize> {
    let mut declared = BTreeSet::new();
    for script in &context.build.scripts {
        let Some(index) = context.graph.with_id(&script.package) else { continue };
        let package = &context.graph[index];
        let Some(dir) = &package.dir else { continue };
        let output = Output::of(script, dir);
        let program = LazyCell::new(|| Program::of(context, library, index, &output));
        for (position, file) in context.files.iter().enumerate() {
            // The script's own code is compared by tokens.
            let is_own = |&id| context.graph.owner(id) == index && context.build[id].is(TargetKind::CustomBuild);
            if file.readers.iter().any(is_own) {
                continue;
            }
            // Below a swapped folder, any input may differ.
            let holds_input =
                || file.kind == Kind::Other && output.inputs.iter().any(|input| input.starts_with(&file.absolute));
            let how = if output.covers(&file.absolute) || (file.diff.new.bytes().is_none() && holds_input()) {
                declared.insert(position);
                "an input of"
            } else if package.is_local && (output.linked.include(&file.absolute, dir) || program.may_read(file, dir)) {
                "may be read by"
            } else {
                continue;
            };
            let reach = findings.change(file.at(), file.diff.description());
            findings.package(index, Scope::Script, reach.step(format!("{how} the build script of `{}`", package.name)));
        }
    }
    declared
}

/// A local build script, with all that it links.
struct Program<'a> {
    library: &'a Library<'a>,
    linked: BTreeSet<PackageIndex>,
    declares: bool,
    /// It declares a file or folder that is not Rust code.
    declares_data: bool,
    /// Of its local code.
    ability: Ability,
    names: Vec<&'a Names>,
    /// What its declared inputs name in turn.
    indexed: LazyCell<Names, Box<dyn FnOnce() -> Names + 'a>>,
}

impl<'a> Program<'a> {
    fn of(context: &'a Context, library: &'a Library<'a>, package: PackageIndex, output: &'a Output) -> Self {
        let linked = context.graph.linked_by(package, Scope::Script);
        let own = context.graph[package].units.iter().filter(|&&id| context.build[id].is(TargetKind::CustomBuild));
        let local: Vec<_> = own.map(|&id| library.unit(id)).chain(library.libraries(linked.clone(), true)).collect();
        let indexed = || {
            let mut names = Names::default();
            let is_index = |path: &&PathBuf| {
                !is_rust(path) && path.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_INDEX)
            };
            for text in output.inputs.iter().filter(is_index).filter_map(|path| std::fs::read_to_string(path).ok()) {
                names.add(&text.replace('\n', "\""));
            }
            names
        };
        Self {
            library,
            linked,
            declares: output.declares,
            declares_data: output.inputs.iter().any(|path| !is_rust(path)),
            ability: local.iter().map(|survey| survey.ability()).max().unwrap_or_default(),
            names: local.iter().map(|survey| survey.names()).collect(),
            indexed: LazyCell::new(Box::new(indexed)),
        }
    }

    fn may_read(&self, file: &ChangedFile, dir: &Path) -> bool {
        let foreign_readers = || {
            self.library
                .libraries(self.linked.iter().copied(), false)
                .filter(|survey| survey.ability() >= Ability::Reads)
        };
        // Nobody follows what a library such as `cc` or `prost-build` does with a path.
        let ability = || if foreign_readers().next().is_some() { Ability::Delegates } else { self.ability };
        let is_named = |names: &Names| names.include(&file.absolute, dir);
        let is_implied = !self.declares && file.absolute.starts_with(dir);
        if self.names.iter().copied().any(is_named) && ability() > Ability::Nothing {
            return true;
        }
        let is_like_named =
            || is_named(&self.indexed) || self.names.iter().any(|names| names.include_extension(&file.absolute));
        match file.kind {
            Kind::Rust => {
                (is_implied && ability() >= Ability::Lists) || (is_loose(file, dir) && ability() > Ability::Nothing)
            }
            Kind::Cargo => {
                (is_implied && ability() >= Ability::Lists) || foreign_readers().any(|survey| is_named(survey.names()))
            }
            Kind::Inert | Kind::Other => match ability() {
                Ability::Nothing | Ability::Compiles => false,
                // A script that reads, and declares no data, has evidently not declared all that it reads.
                ability if file.is_data() && (ability == Ability::Delegates || !self.declares_data) => true,
                _ => is_implied || is_like_named(),
            },
        }
    }
}

/// Rust code in the package that no target of cargo's accounts for, such as a generator that the script compiles.
fn is_loose(file: &ChangedFile, dir: &Path) -> bool {
    let is_a_targets =
        |part: Component| ["src", "tests", "examples", "benches"].iter().any(|name| part.as_os_str() == *name);
    file.readers.is_empty()
        && file.absolute.strip_prefix(dir).is_ok_and(|inside| !inside.components().any(is_a_targets))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_and_linked_paths_are_read_from_either_syntax() {
        let dir = Path::new("/repo/app");
        let cases = [
            ("cargo:rerun-if-changed=./data/", "data/deep/a.csv", true),
            ("cargo::rerun-if-changed=/repo/app/a b.txt\r", "a b.txt", true),
            ("cargo::rerun-if-changed=data", "database/a.csv", false),
            ("cargo::rustc-link-search=native=prebuilt", "prebuilt/libx.a", true),
            ("cargo::rustc-link-search=/repo/app", "src/lib.rs", false),
            ("cargo::rustc-link-lib=static=scale", "libscale.a", true),
            ("cargo::rustc-link-arg=-Tlayout.x", "layout.x", true),
            ("cargo::warning=rerun-if-changed=a.txt", "a.txt", false),
        ];
        for (text, path, expected) in cases {
            let (output, path) = (Output::parse(text, dir), dir.join(path));
            assert_eq!(output.covers(&path) || output.linked.include(&path, dir), expected, "{text}");
        }
        assert!(Output::parse("cargo::rerun-if-env-changed=CC", dir).declares);
        assert!(!Output::parse("cargo::rustc-cfg=fast", dir).declares);
    }
}
