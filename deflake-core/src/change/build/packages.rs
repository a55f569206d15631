//! What an edit to a manifest reaches.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cargo_metadata::TargetKind;
use toml::{Table, Value};

use super::graph::{PackageIndex, Scope};
use super::manifest::{Edit, Manifest, changed_keys, into_table};
use super::reading::Library;
use super::{Context, Findings, features};
use crate::cargo::layout;
use crate::change::paths::ChangedFile;

const FILE: &str = "Cargo.toml";

pub fn apply(context: &Context, library: &Library, findings: &mut Findings) {
    if !context.files.iter().any(|file| file.absolute.ends_with(FILE)) {
        return;
    }
    if let Some(file) = context.changed(&context.workspace.root.join(FILE)) {
        match versions(context, &file.absolute) {
            Some([old, new]) if !old.is_empty() => workspace_edits(context, file, &old, &new, findings),
            _ => findings.everything(file.at(), file.diff.description()),
        }
    }
    for (index, package, dir) in context.graph.built().filter(|(_, package, _)| package.is_local) {
        let root = if package.is_member { Some(context.workspace.root.join(FILE)) } else { root_above(dir) };
        let own = dir.join(FILE);
        let Some(file) = context.changed(&own).or_else(|| context.changed(root.as_ref()?)) else { continue };
        let roots = root.map_or(Some(Default::default()), |root| versions(context, &root));
        let edits = versions(context, &own).zip(roots).map(|([old, new], [old_root, new_root])| {
            Manifest::new(new, new_root.get("workspace")).edits_since(&Manifest::new(old, old_root.get("workspace")))
        });
        let Some(edits) = edits else {
            findings.everything(file.at(), format!("{}, and one version cannot be read", file.diff.description()));
            continue;
        };
        for edit in edits {
            package_edit(context, library, index, file, edit, findings);
        }
    }
}

/// A manifest at the base and now. One that was not there is empty.
fn versions(context: &Context, path: &Path) -> Option<[Table; 2]> {
    let parse = |text: &[u8]| toml::from_slice::<Table>(text).ok();
    match context.changed(path) {
        Some(file) => Some([parse(file.diff.old.bytes()?)?, parse(file.diff.new.bytes()?)?]),
        None => parse(&std::fs::read(path).ok()?).map(|table| [table.clone(), table]),
    }
}

/// The root manifest of the other workspace that the package in `dir` belongs to.
fn root_above(dir: &Path) -> Option<PathBuf> {
    let read = |path: &Path| toml::from_slice::<Table>(&std::fs::read(path).ok()?).ok();
    let named = read(&dir.join(FILE)).and_then(|own| Some(dir.join(own.get("package")?.get("workspace")?.as_str()?)));
    let start = named.map_or(dir.to_owned(), |named| crate::git::real_path(&named));
    start
        .ancestors()
        .map(|folder| folder.join(FILE))
        .find(|path| read(path).is_some_and(|table| table.contains_key("workspace")))
}

fn package_edit(
    context: &Context,
    library: &Library,
    index: PackageIndex,
    file: &ChangedFile,
    edit: Edit,
    findings: &mut Findings,
) {
    let package = &context.graph[index];
    let units = || package.units.iter().map(|&id| (id, &context.build[id]));
    let change = |findings: &mut Findings, what: String| {
        findings.change(file.at(), format!("{what} of `{}` changed", package.name))
    };
    match edit {
        Edit::Key(key) => {
            let reach = change(findings, format!("`{key}`"));
            findings.package(index, Scope::Script, reach);
        }
        Edit::Variable(variable) => {
            let embeds = units().filter(|(_, unit)| unit.variables.iter().any(|read| read.starts_with(&variable)));
            for (id, _) in embeds {
                let reach = change(findings, format!("`{variable}`"));
                findings.unit(id, reach.step("read with `env!`".to_owned()));
            }
            if is_looked_up(context, library, index, &variable) {
                let reach = change(findings, format!("`{variable}`"));
                findings.package(index, Scope::Script, reach.step("read from the environment".to_owned()));
            }
        }
        // A feature that is off now was on before only if it is gone, or if what switched it on changed too.
        Edit::Feature { name, removed } => {
            if removed || name == "default" || units().any(|(_, unit)| unit.artifact.features.contains(&name)) {
                let reach = change(findings, format!("feature `{name}`"));
                findings.package(index, Scope::Script, reach.clone());
                features::unify(context, [package.name.as_str()], &reach, findings);
                let for_tests = package.dependencies.iter().filter(|(_, scope)| *scope == Scope::Tests);
                features::unify(context, for_tests.map(|&(to, _)| context.graph[to].name.as_str()), &reach, findings);
            }
        }
        Edit::Target(table, name) => {
            let is_it =
                |target: &cargo_metadata::Target| target.name == name && target.kind.contains(&TargetKind::from(table));
            for (id, _) in units().filter(|(_, unit)| is_it(&unit.artifact.target)) {
                let reach = change(findings, format!("{table} `{name}`"));
                findings.unit(id, reach);
            }
            // A test may start a binary that is no longer built.
            if table == "bin" {
                let reach = change(findings, format!("{table} `{name}`"));
                findings.package(index, Scope::Tests, reach);
            }
        }
        Edit::Dependency { package: name, scope, only_version } => {
            // A requirement matters only through what it resolves to, which a changed lock file shows.
            if !(only_version && context.changed(&context.workspace.lock_file).is_some()) {
                let reach = change(findings, format!("dependency `{name}`"));
                findings.package(index, scope, reach.clone());
                features::unify(context, [name.as_str()], &reach, findings);
            }
        }
    }
}

/// Cargo sets the variable for the package's build script, its macro calls and its tests.
fn is_looked_up(context: &Context, library: &Library, index: PackageIndex, variable: &str) -> bool {
    let graph = context.graph;
    let linked: BTreeSet<_> = [Scope::Tests, Scope::Code, Scope::Script]
        .into_iter()
        .flat_map(|scope| graph.linked_by(index, scope))
        .collect();
    let in_the_build = graph
        .linked_by(index, Scope::Script)
        .into_iter()
        .chain(linked.iter().copied().filter(|&index| graph[index].is_macro));
    let own = graph[index].units.iter().map(|&id| library.unit(id));
    let mut surveys =
        own.chain(library.libraries(linked.iter().copied(), true)).chain(library.libraries(in_the_build, false));
    surveys.any(|survey| survey.looks_up(variable))
}

/// Edits to what only the root manifest decides.
fn workspace_edits(context: &Context, file: &ChangedFile, old: &Table, new: &Table, findings: &mut Findings) {
    let graph = context.graph;
    let both = |key: &str| [old, new].map(|table| into_table(table.get(key).cloned()));
    let everything = |findings: &mut Findings, key: &str| {
        findings.everything(file.at(), format!("`{key}` changed in `{}`", file.at().path))
    };

    let [before, after] = both("profile");
    for profile in changed_keys(&before, &after).into_iter().filter(|name| may_use_profile(context, name)) {
        everything(findings, &format!("profile.{profile}"));
    }
    for key in ["replace", "cargo-features"].into_iter().filter(|key| old.get(*key) != new.get(*key)) {
        everything(findings, key);
    }
    let [before, after] = [old, new].map(uses_first_resolver);
    if before != after {
        everything(findings, "resolver");
    }

    let [before, after] = both("patch");
    for registry in changed_keys(&before, &after) {
        let [before, after] = [&before, &after].map(|patches| into_table(patches.get(registry).cloned()));
        for key in changed_keys(&before, &after) {
            let specs = [before.get(key), after.get(key)].into_iter().flatten();
            for name in specs.map(|spec| spec.get("package").and_then(Value::as_str).unwrap_or(key)) {
                let reach = findings.change(file.at(), format!("the patch of `{name}` changed"));
                for (index, ..) in graph.built().filter(|(_, package, _)| package.name == name) {
                    findings.package(index, Scope::Script, reach.clone());
                }
                features::unify(context, [name], &reach, findings);
            }
        }
    }

    // Which packages are built together decides which features are unified.
    let [before, after] = both("workspace");
    for key in changed_keys(&before, &after) {
        let folders = match key {
            "members" | "exclude" => changed_folders(&context.workspace.root, before.get(key), after.get(key)),
            "default-members" => vec![context.workspace.root.clone()],
            "package" | "dependencies" | "lints" | "metadata" | "resolver" => continue,
            _ => {
                everything(findings, &format!("workspace.{key}"));
                continue;
            }
        };
        let is_inside = |dir: &PathBuf| folders.iter().any(|folder| dir.starts_with(folder));
        let packages =
            graph.packages.iter().filter(|package| package.is_local && package.dir.as_ref().is_some_and(is_inside));
        let names =
            packages.flat_map(|package| package.dependencies.iter().map(|&(to, _)| &graph[to]).chain([package]));
        let reach = findings.change(file.at(), format!("`workspace.{key}` changed"));
        features::unify(context, names.map(|package| package.name.as_str()), &reach, findings);
    }
}

/// The later resolvers differ only in how they update the lock file.
fn uses_first_resolver(manifest: &Table) -> bool {
    let setting = |section: &str, key: &str| manifest.get(section)?.get(key);
    let edition = setting("package", "edition")
        .and_then(|own| own.as_str().or(setting("workspace", "package")?.get("edition")?.as_str()));
    match setting("workspace", "resolver").or(setting("package", "resolver")) {
        Some(version) => version.as_str() == Some("1"),
        None => edition.is_none_or(|edition| edition < "2021"),
    }
}

/// Only `dev`, `test` and `debug` build into the folder `debug`, and they inherit from no other profile.
fn may_use_profile(context: &Context, name: &str) -> bool {
    let mut executables = context.build.units.iter().filter_map(|unit| unit.artifact.executable.as_ref());
    matches!(name, "dev" | "test" | "debug")
        || !executables.any(|path| layout::profile_folder(path.as_std_path()).is_some_and(|dir| dir.ends_with("debug")))
}

/// The folders, up to any wildcard, that are in one list of members but not in the other.
fn changed_folders(root: &Path, old: Option<&Value>, new: Option<&Value>) -> Vec<PathBuf> {
    let [old, new] = [old, new].map(|list| -> BTreeSet<_> {
        list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
    });
    let fixed_part =
        |pattern: &str| -> PathBuf { pattern.split('/').take_while(|part| !part.contains(['*', '?', '['])).collect() };
    old.symmetric_difference(&new).map(|pattern| crate::git::real_path(&root.join(fixed_part(pattern)))).collect()
}
