//! Changes that dep-info cannot tie to a unit: whole folders, packages without dep-info, and targets that cargo
//! finds by their place.

use super::graph::Scope;
use super::{Context, Findings};
use crate::git::{Content, real_path};

pub fn apply(context: &Context, findings: &mut Findings) {
    swapped_folders(context, findings);
    for (id, unit) in context.build.iter().filter(|(_, unit)| unit.is_local() && unit.sources.is_none()) {
        if let Some(file) = context.files.first() {
            let reach = findings.change(file.at(), file.diff.description());
            findings.unit(id, reach.step(format!("`{}` has no dep-info to rule it out", unit.artifact.target.name)));
        }
    }
    for (index, package, dir) in context.graph.built() {
        // Vendored packages have no dep-info of ours, and a path through a symlink matches none of the diff's.
        let real_dir = if package.is_local { real_path(dir) } else { dir.to_owned() };
        let is_blind = real_dir != dir || !package.is_local;
        let start = context.files.partition_point(|file| file.absolute < real_dir);
        for file in context.files[start..].iter().take_while(|file| file.absolute.starts_with(&real_dir)) {
            let inside = file.absolute.strip_prefix(&real_dir).expect("just checked");
            let is_binary = inside.starts_with("src/bin") || inside.starts_with("src/main.rs");
            let scope = if is_blind || (inside.as_os_str() == "build.rs" && file.is_added_or_deleted()) {
                Scope::Script
            } else if is_binary && file.diff.new == Content::Absent {
                // A test may start the binary that is gone.
                Scope::Tests
            } else {
                continue;
            };
            let reach = findings.change(file.at(), file.diff.description());
            findings.package(index, scope, reach.step(format!("part of `{}`", package.name)));
        }
    }
}

/// A symlink or a submodule that points elsewhere now changes every file below it.
fn swapped_folders(context: &Context, findings: &mut Findings) {
    for file in context.files.iter().filter(|file| file.diff.new == Content::Opaque && file.absolute.is_dir()) {
        if context.workspace.root.starts_with(&file.absolute) {
            findings.everything(file.at(), file.diff.description());
        }
        let names = [file.absolute.clone(), real_path(&file.absolute)];
        for (id, unit) in context.build.iter() {
            let mut paths = unit.sources.iter().flatten().map(AsRef::as_ref).chain([unit.package_dir()]);
            if paths.any(|path| names.iter().any(|name| path.starts_with(name))) {
                let reach = findings.change(file.at(), file.diff.description());
                findings.unit(id, reach.step(format!("holds code of `{}`", unit.artifact.target.name)));
            }
        }
    }
}
