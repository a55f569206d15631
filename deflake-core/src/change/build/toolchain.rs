//! Settings of the tools themselves, which can alter any test.

use std::collections::BTreeSet;
use std::path::Path;

use toml::Table;

use super::reading::Names;
use super::{Context, Findings};
use crate::change::paths::{ChangedFile, Kind};
use crate::git::Content;

const CARGO_CONFIGS: [&str; 2] = [".cargo/config.toml", ".cargo/config"];
const OTHER_SETTINGS: [&str; 4] = [".cargo", "rust-toolchain.toml", "rust-toolchain", ".config/nextest.toml"];
/// Tables of cargo's configuration that shape neither the build nor the tests' environment.
const HARMLESS_TABLES: [&str; 9] =
    ["alias", "term", "net", "http", "doc", "cargo-new", "install", "future-incompat-report", "cache"];

pub fn apply(context: &Context, findings: &mut Findings) {
    // Settings are looked up from the folder in which cargo starts, which may be any member's.
    let starts = context.workspace.members.iter().map(|member| member.manifest_path.as_std_path());
    let folders: BTreeSet<_> =
        starts.flat_map(|path| path.ancestors().skip(1)).chain(context.workspace.root.ancestors()).collect();
    let in_each_folder =
        |names: &'static [&str]| folders.iter().flat_map(move |dir| names.iter().map(|name| dir.join(name)));

    for path in in_each_folder(&CARGO_CONFIGS).chain(in_each_folder(&OTHER_SETTINGS)) {
        if let Some(file) = context.changed(&path).filter(|file| differs(&file.diff.old, &file.diff.new)) {
            findings.everything(file.at(), file.diff.description());
        }
    }

    // A linker script, a wrapper, a folder of native libraries, a further configuration file.
    let others: Vec<&ChangedFile> = context.files.iter().filter(|file| file.kind == Kind::Other).collect();
    if !others.is_empty() {
        let mut names = Names::default();
        context.build.rustflags.iter().for_each(|flag| names.add(&format!("\"{}\"", without_option(flag))));
        let configs = in_each_folder(&CARGO_CONFIGS).filter_map(|path| meaning(&std::fs::read(path).ok()?));
        for mut config in configs {
            // Tests read what `[env]` names, and are watched then; vendored sources have a rule of their own.
            config.retain(|key, _| key != "env" && key != "source");
            names.add(&config.to_string());
        }
        for file in others.into_iter().filter(|file| names.include(&file.absolute, &context.workspace.root)) {
            if !CARGO_CONFIGS.iter().any(|config| file.absolute.ends_with(Path::new(config))) {
                findings
                    .everything(file.at(), format!("{}, which cargo's configuration names", file.diff.description()));
            }
        }
    }
}

/// `-Lnative` and `-Clink-arg=-Tlayout.x` join an option to a path.
fn without_option(flag: &str) -> &str {
    let value = flag.rsplit(['=', ',']).next().unwrap_or(flag);
    value.strip_prefix("-L").or(value.strip_prefix("-T")).unwrap_or(value)
}

fn meaning(text: &[u8]) -> Option<Table> {
    let mut table: Table = toml::from_slice(text).ok()?;
    table.retain(|key, _| !HARMLESS_TABLES.contains(&key));
    Some(table)
}

fn differs(old: &Content, new: &Content) -> bool {
    let [old, new] = [old, new].map(|side| meaning(side.bytes()?));
    old.is_none() || old != new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_compared_by_meaning() {
        let cases = [
            ("[env]\nA = '1'", "# why\nenv.A = \"1\"\r\n", false),
            ("", "[alias]\nt = 'test'", false),
            ("[env]\nA = '1'", "[env]\nA = '2'", true),
            ("", "[build]\nrustflags = ['--cfg', 'x']", true),
            ("1.94.0", "1.95.0", true),
        ];
        for (old, new, expected) in cases {
            assert_eq!(differs(&Content::Bytes(old.into()), &Content::Bytes(new.into())), expected, "{new}");
        }
        assert!(differs(&Content::Opaque, &Content::Opaque));
    }
}
