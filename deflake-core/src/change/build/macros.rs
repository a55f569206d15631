//! Files that a proc-macro reads while it expands, which no dep-info records.

use std::collections::BTreeSet;

use super::graph::{PackageIndex, Scope, closure};
use super::reading::{Ability, Library, Survey};
use super::{Context, Findings};
use crate::change::paths::{ChangedFile, Kind};

pub fn apply(context: &Context, library: &Library, findings: &mut Findings) {
    let graph = context.graph;
    for (index, package, _) in graph.built().filter(|(_, package, _)| package.is_macro) {
        // A published macro gets compiled code as tokens. Knowing that spares the usual edit a survey of them all.
        let is_candidate = |file: &&ChangedFile| package.is_local || file.kind != Kind::Rust || file.readers.is_empty();
        if !context.files.iter().any(|file| is_candidate(&file)) {
            continue;
        }
        let mut linked = graph.linked_by(index, Scope::Code);
        linked.insert(index);
        let can_read = |survey: &&Survey| survey.ability() >= Ability::Reads;
        let local: Vec<_> = library.libraries(linked.iter().copied(), true).collect();
        let foreign: Vec<_> = library.libraries(linked, false).filter(can_read).collect();
        if foreign.is_empty() && !local.iter().any(can_read) {
            continue;
        }

        let step = format!("may be read by the proc-macro `{}`", package.name);
        let users = local_users(context, index);
        for file in context.files.iter().filter(is_candidate) {
            for &user in &users {
                let Some(home) = &graph[user].dir else { continue };
                let names_it = |survey: &Survey| survey.names().include(&file.absolute, home);
                // A macro may know the place itself, such as `templates`, or be told by the code that calls it.
                let is_known = (package.is_local && (file.is_data() || file.kind == Kind::Inert))
                    || local.iter().any(|survey| names_it(survey))
                    || (file.kind != Kind::Rust && foreign.iter().any(|survey| names_it(survey)));
                for &id in graph[user].units.iter().filter(|&&id| is_known || names_it(library.unit(id))) {
                    let reach = findings.change(file.at(), file.diff.description());
                    findings.unit(id, reach.step(step.clone()));
                }
            }
        }
    }
}

/// The local packages that can call the macro, directly or through a re-export.
fn local_users(context: &Context, package: PackageIndex) -> BTreeSet<PackageIndex> {
    let graph = context.graph;
    let dependents = |index: PackageIndex| graph[index].dependents.iter().map(|&(dependent, _)| dependent);
    let mut users = closure([package], dependents);
    users.retain(|&index| graph[index].is_local && !graph[index].units.is_empty());
    users
}
