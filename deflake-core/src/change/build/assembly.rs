//! Files that inline assembly includes. The assembler opens them, so they are in no dep-info.

use super::reading::Library;
use super::{Context, Findings};
use crate::change::paths::Kind;

const DIRECTIVES: [&str; 2] = [".incbin", ".include "];

pub fn apply(context: &Context, library: &Library, findings: &mut Findings) {
    let files: Vec<_> = context.files.iter().filter(|file| matches!(file.kind, Kind::Inert | Kind::Other)).collect();
    if files.is_empty() {
        return;
    }
    for (id, unit) in context.build.iter().filter(|(_, unit)| unit.is_local()) {
        let code = library.unit(id);
        let has_assembly_file = || {
            unit.sources
                .iter()
                .flatten()
                .any(|path| path.extension().is_some_and(|end| end == "s" || end == "S" || end == "asm"))
        };
        if !code.mentions("asm!")
            || !(DIRECTIVES.iter().any(|directive| code.mentions(directive)) || has_assembly_file())
        {
            continue;
        }
        for file in
            files.iter().filter(|file| file.is_data() || code.names().include(&file.absolute, unit.package_dir()))
        {
            let reach = findings.change(file.at(), file.diff.description());
            findings.unit(id, reach.step(format!("may be included by assembly in `{}`", unit.artifact.target.name)));
        }
    }
}
