use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use object::{Object, ObjectSymbol};

use super::*;
use crate::change::source::{Site, SiteId};
use crate::change::{ChangeId, ChangeSet, PathChange, Reach};
use crate::model::Coverage::{Touched, Unknown, Untouched};
use crate::model::{SourceLine, Touch};
use crate::probes::{Plan, Probe};
use crate::run::engine::Observation;
use crate::run::process::Exit;
use crate::run::process::tests::shell;

/// Probes the function named `changed`, in whatever file has one.
struct BySymbol;

impl Planner for BySymbol {
    fn plan(&self, executable: &Path) -> Arc<Plan> {
        let bytes = fs::read(executable).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let probe = file.symbol_by_name("changed").map(|symbol| Probe { address: symbol.address(), site: SiteId(0) });
        Arc::new(Plan::Probes(probe.into_iter().collect()))
    }
}

fn reach(path: &str) -> Reach {
    Reach { change: ChangeId(0), touch: Touch { at: SourceLine { path: path.into(), line: 1 }, chain: Vec::new() } }
}

fn path_change(root: &Path, path: &str, structural: bool, folder: Option<&str>) -> PathChange {
    PathChange {
        path: root.join(path),
        structural,
        structural_folder: folder.map(|folder| root.join(folder)),
        compiled: false,
        unexplained: false,
        reach: reach(path),
    }
}

fn engine(changes: ChangeSet) -> Arc<Breakpoints> {
    Arc::new(Breakpoints::with_planner(Arc::new(Ledger::new(Arc::new(changes))), Arc::default(), Box::new(BySymbol)))
}

fn scratch() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap();
    (folder, path)
}

fn run_script(engine: &Arc<Breakpoints>, dir: &Path, script: &str, list_paths: bool) -> Observation {
    let command = Command { program: "/bin/sh".into(), dir: dir.into(), ..shell(script) };
    engine.run(&command, Path::new("/bin/sh"), &Options::default(), list_paths).1.into()
}

#[test]
fn changed_code_is_seen_wherever_it_runs_and_programs_behave_as_untraced() {
    let (_folder, dir) = scratch();
    fs::write(dir.join("subject.rs"), include_str!("subject.rs")).unwrap();
    for kind in ["bin", "cdylib"] {
        let arguments = ["subject.rs", "--edition=2024", "-Awarnings", "--crate-type", kind];
        assert!(std::process::Command::new("rustc").args(arguments).current_dir(&dir).status().unwrap().success());
    }
    let mut changes = ChangeSet::default();
    changes.code.sites.push(Site::on_lines(dir.join("subject.rs"), 1..=1, reach("subject.rs")));
    let engine = engine(changes);
    let binary = dir.join("subject");

    let cases = [
        ("./subject", Untouched, Exit::Code(0), ""),
        ("./subject call", Touched, Exit::Code(0), ""),
        ("./subject threads", Touched, Exit::Code(0), "64 calls\n"),
        ("./subject orphan", Touched, Exit::Code(0), ""),
        ("./subject spawn", Touched, Exit::Code(0), ""),
        ("./subject exec-from-thread", Touched, Exit::Code(0), ""),
        ("./subject traps", Untouched, Exit::Code(0), "signal 5\nsignal 5\nsignal 40\n"),
        ("./subject stop", Untouched, Exit::Code(0), "stopped by 19\ncontinued\n"),
        ("exec ./subject overflow", Untouched, Exit::Signal(libc::SIGABRT), "has overflowed its stack"),
        ("./subject load", Untouched, Exit::Code(0), ""),
        ("./subject load-again-and-call", Touched, Exit::Code(0), ""),
        ("./subject; CALL_ON_LOAD=1 /bin/true", Untouched, Exit::Code(0), ""),
        ("./subject; CALL_ON_LOAD=1 LD_PRELOAD=./libsubject.so /bin/true", Touched, Exit::Code(0), ""),
        ("./subject; cp subject copy; exec 3<copy; rm copy; /dev/fd/3 call", Touched, Exit::Code(0), ""),
        ("./subject; setsid sleep 1000 >/dev/null 2>&1 &", Untouched, Exit::Code(0), ""),
        ("echo emulated", Unknown, Exit::Code(0), "emulated"),
    ];
    for (script, coverage, exit, output) in cases {
        let command = Command { dir: dir.clone(), ..shell(script) };
        let (finished, findings) = engine.run(&command, &binary, &Options::default(), false);
        let observation = Observation::from(findings);
        assert_eq!((observation.coverage, &finished.exit), (coverage, &exit), "{script}: {observation:?} {finished:?}");
        assert!(finished.output.contains(output), "{script}: {finished:?}");
    }

    let missing = Command { program: dir.join("missing").into(), ..shell("") };
    assert!(matches!(engine.run(&missing, &binary, &Options::default(), false).0.exit, Exit::NotStarted(_)));
    let hurried = Options { timeout: Some(std::time::Duration::from_millis(50)), ..Options::default() };
    assert_eq!(engine.run(&shell("kill -s STOP $$"), &binary, &hurried, false).0.exit, Exit::TimedOut);
}

#[test]
fn changed_paths_are_seen_however_they_are_named() {
    let (_folder, root) = scratch();
    for file in ["data/edited", "data/same", "list/new/added", "module/file", "other/same"] {
        fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
        fs::write(root.join(file), "").unwrap();
    }
    symlink("../data/edited", root.join("other/link")).unwrap();
    symlink("loop", root.join("loop")).unwrap();
    let change = |path, structural, folder| path_change(&root, path, structural, folder);
    let paths = vec![
        change("data/edited", false, None),
        change("list/new/added", true, Some("list/new")),
        change("list/gone/deleted", true, Some("list/gone")),
        change("module", false, None),
    ];
    let engine = engine(ChangeSet { paths, ..ChangeSet::default() });

    let cases: [(_, &[_]); _] = [
        ("cat data/same other/same loop; ls data other .", &[]),
        ("cat data/edited", &["data/edited"]),
        ("cd other; cat ../other/./link", &["data/edited"]),
        ("test -s data/edited", &["data/edited"]),
        ("exec 3<data; cat /dev/fd/3/edited", &["data/edited"]),
        ("grep -r anything data", &["data/edited"]),
        ("test -d list/gone", &["list/gone/deleted"]),
        ("echo list/*", &["list/gone/deleted", "list/new/added"]),
        ("cat module/file", &["module"]),
        ("mv data moved; mv moved data", &["data/edited"]),
    ];
    for (script, expected) in cases {
        let observation = run_script(&engine, &root, script, false);
        let touched: Vec<_> = observation.touched.iter().map(|touch| touch.at.path.as_str()).collect();
        assert_eq!((touched.as_slice(), observation.gap), (expected, None), "{script}");
    }
}

#[test]
fn listed_paths_are_those_whose_earlier_state_mattered() {
    let (_folder, root) = scratch();
    fs::write(root.join("old"), "").unwrap();
    let script = "cat old; test -e absent; echo >written; cat written; mkdir made; cat made/file; echo >>old";
    let paths = run_script(&engine(ChangeSet::default()), &root, script, true).paths.unwrap();
    let inside: Vec<_> = paths.iter().filter(|path| path.starts_with(&root) && **path != root).collect();
    assert_eq!(inside, [&root.join("absent"), &root.join("old")]);
}

#[test]
fn the_filter_spares_the_loader_unless_a_library_changed() {
    let (_folder, root) = scratch();
    let mut command = Command { program: "/bin/sh".into(), dir: root.clone(), ..shell("test -e deleted") };
    Arc::make_mut(&mut command.env).insert("LD_LIBRARY_PATH".into(), root.clone().into());
    for (path, filtering) in [("deleted", Filtering::AtEntry), ("libc.so.6", Filtering::BeforeExec)] {
        let engine = engine(ChangeSet { paths: vec![path_change(&root, path, true, None)], ..ChangeSet::default() });
        let shell = Path::new(&command.program);
        assert!(
            matches!(engine.approach(shell, true, false), Approach::Trace(tracer) if tracer.filtering == filtering)
        );
        let (finished, findings) = engine.run(&command, shell, &Options::default(), false);
        assert_eq!((finished.exit, Observation::from(findings).coverage), (Exit::Code(1), Touched), "{path}");
    }
}
