//! Changes to the lock file: a bumped crate affects what depends on it.

use super::graph::{PackageIndex, Scope};
use super::lock::Lock;
use super::manifest::Edit;
use super::{Context, Findings, features};
use crate::cargo::lock_file;
use crate::model::SourceLine;

pub fn apply(context: &Context, new: &Lock, findings: &mut Findings) {
    let file = context.changed(&context.workspace.lock_file);
    let at = file.map_or(SourceLine { path: lock_file::NAME.to_owned(), line: 1 }, |file| file.at());
    let Some(old) = &context.workspace.old_lock else {
        // One that git ignores is part of the configuration that records are kept under.
        if let Some(file) = file {
            findings.everything(at, format!("{}, and the base's dependencies are not known", file.diff.description()));
        }
        return;
    };
    let graph = context.graph;
    let difference = new.difference_from(old);
    let removed = || difference.removed.iter().map(|&index| &old.entries[index]);
    let is_built = |&index: &PackageIndex| !graph[index].units.is_empty();

    for index in difference.added.iter().copied().filter(is_built) {
        let (name, version) = (&graph[index].name, &graph[index].version);
        let replaced = removed().find(|entry| entry.name == *name);
        let description = match replaced {
            Some(entry) if entry.version != *version => format!("`{name}` {} became {version}", entry.version),
            Some(_) => format!("`{name}` {version} comes from another source or commit"),
            None => format!("`{name}` {version} added"),
        };
        let reach = findings.change(at.clone(), description);
        findings.package(index, Scope::Script, reach.clone());
        if replaced.is_none_or(|entry| asks_for_other_features(context, index, &entry.version)) {
            features::unify(context, [name.as_str()], &reach, findings);
        }
    }
    for index in difference.rewired.iter().copied().filter(is_built) {
        for name in new.rewiring(index, old) {
            let edges: Vec<_> = graph[index].dependencies.iter().filter(|&&(to, _)| graph[to].name == name).collect();
            // What a member dropped shows in its manifest, and what is not built or is new needs no more.
            let is_settled = |(to, _): &&(PackageIndex, Scope)| !is_built(to) || difference.added.contains(to);
            if edges.iter().all(is_settled) && (graph[index].is_local || !edges.is_empty()) {
                continue;
            }
            let reach = findings.change(at.clone(), format!("`{}` uses another `{name}`", graph[index].name));
            findings.package(
                index,
                edges.iter().map(|(_, scope)| *scope).max().unwrap_or(Scope::Script),
                reach.clone(),
            );
            features::unify(context, [name], &reach, findings);
        }
    }
    for entry in removed().filter(|entry| new.entries.iter().all(|other| other.name != entry.name)) {
        let reach = findings.change(at.clone(), format!("`{}` {} removed", entry.name, entry.version));
        features::unify(context, [entry.name.as_str()], &reach, findings);
    }
}

/// Compares with the manifest of the old version, if cargo still has it unpacked beside the new one.
fn asks_for_other_features(context: &Context, index: PackageIndex, old_version: &str) -> bool {
    let package = &context.graph[index];
    let edits = package.dir.as_deref().filter(|_| package.version != old_version).and_then(|dir| {
        let old = features::read(&dir.with_file_name(format!("{}-{old_version}", package.name)))?;
        Some(features::read(dir)?.edits_since(&old))
    });
    edits.is_none_or(|edits| {
        edits.iter().any(|edit| match edit {
            Edit::Dependency { scope, only_version, .. } => *scope > Scope::Tests && !only_version,
            Edit::Feature { .. } => true,
            Edit::Key(_) | Edit::Variable(_) | Edit::Target(..) => false,
        })
    })
}
