//! Names the test binaries and doctest runs that cargo asked for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cargo_metadata::TargetKind;
use toml::{Table, Value};

use super::{Build, Error, Invocation, Unit, UnitId, config, shim};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harness {
    Libtest,
    /// `harness = false`: the binary has a `main` of its own.
    Custom,
}

#[derive(Clone, Debug)]
pub struct TestBinary {
    /// As nextest names it: `package`, `package::test`, `package::bin/name`.
    pub id: String,
    pub unit: UnitId,
    pub executable: PathBuf,
    pub harness: Harness,
    pub invocation: Invocation,
}

/// The doctests of one library.
#[derive(Clone, Debug)]
pub struct TestDocs {
    /// `package::doc/library`.
    pub id: String,
    pub unit: UnitId,
    /// rustdoc's arguments.
    pub invocation: Invocation,
}

pub(super) fn identify(build: &Build, invocations: Vec<Invocation>) -> Result<(Vec<TestBinary>, Vec<TestDocs>), Error> {
    let by_executable: HashMap<&Path, UnitId> =
        build.iter().filter_map(|(id, unit)| Some((unit.artifact.executable.as_ref()?.as_std_path(), id))).collect();
    let mut manifests = HashMap::new();
    let (mut binaries, mut docs) = (Vec::new(), Vec::new());
    for invocation in invocations {
        let variable = |name: &str| invocation.env.iter().find(|pair| pair.0 == name).map(|pair| &pair.1);
        let package = variable("CARGO_PKG_NAME").map(|name| name.to_string_lossy().into_owned()).unwrap_or_default();
        let unknown =
            || std::io::Error::other(format!("cargo ran a test of {package} that it had not reported building"));
        if invocation.role == shim::RUSTDOC {
            let dir = variable("CARGO_MANIFEST_DIR").map(Path::new);
            let is_library = |unit: &Unit| kind_word(unit) == "lib" && !unit.is(TargetKind::CustomBuild);
            let candidates = build.iter().filter(|(_, unit)| Some(unit.package_dir()) == dir && is_library(unit));
            let (unit, library) = candidates.min_by_key(|(_, unit)| unit.artifact.profile.test).ok_or_else(unknown)?;
            docs.push(TestDocs { id: format!("{package}::doc/{}", library.artifact.target.name), unit, invocation });
            continue;
        }
        let executable = Path::new(&invocation.dir).join(invocation.args.first().ok_or_else(unknown)?);
        let unit = *by_executable.get(executable.as_path()).ok_or_else(unknown)?;
        let (artifact, kind) = (&build[unit].artifact, kind_word(&build[unit]));
        let name = &artifact.target.name;
        if !manifests.contains_key(&artifact.manifest_path) {
            manifests.insert(&artifact.manifest_path, config::read_table(artifact.manifest_path.as_std_path())?);
        }
        let id = match kind {
            "lib" => package.clone(),
            "test" => format!("{package}::{name}"),
            _ => format!("{package}::{kind}/{name}"),
        };
        let harness = harness(&manifests[&artifact.manifest_path], kind, name);
        binaries.push(TestBinary { id, unit, executable, harness, invocation });
    }
    Ok((binaries, docs))
}

/// The package of the binary named `id`, and the words with which cargo selects it.
pub fn selector(id: &str) -> (&str, Vec<String>) {
    let (package, target) = id.split_once("::").unwrap_or((id, ""));
    let words = match target.split_once('/') {
        None if target.is_empty() => vec!["--lib".to_owned()],
        None => vec!["--test".to_owned(), target.to_owned()],
        Some(("doc", _)) => vec!["--doc".to_owned()],
        Some((kind, name)) => vec![format!("--{kind}"), name.to_owned()],
    };
    (package, words)
}

/// The name of the target's table in the manifest.
fn kind_word(unit: &Unit) -> &'static str {
    let kinds = [
        (TargetKind::Test, "test"),
        (TargetKind::Bin, "bin"),
        (TargetKind::Bench, "bench"),
        (TargetKind::Example, "example"),
    ];
    kinds.into_iter().find(|(kind, _)| unit.is(kind.clone())).map_or("lib", |(_, word)| word)
}

/// Cargo's messages do not say, and a binary with its own `main` may run when asked to list.
fn harness(manifest: &Table, kind: &str, name: &str) -> Harness {
    let target = match manifest.get(kind) {
        Some(Value::Array(targets)) => {
            targets.iter().find(|target| target.get("name").and_then(Value::as_str) == Some(name))
        }
        other => other,
    };
    match target.and_then(|target| target.get("harness")?.as_bool()) {
        Some(false) => Harness::Custom,
        _ => Harness::Libtest,
    }
}
