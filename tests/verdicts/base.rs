//! The `base` and `clean` rungs.

use std::time::{Duration, SystemTime};

use crate::support::Project;
use crate::support::scripted::story;

#[test]
fn a_first_run_with_no_history_reaches_full_verdicts() {
    let project = Project::scripted(
        r#"
        #[test] fn victim() { assert_eq!(answer(), 42); }
        #[test] fn old_bug() { assert_eq!(near(1), 3); }
        #[test] fn worse() { assert!(answer() == 42, "the answer is wrong"); panic!("the rest is unwritten"); }"#,
    );
    project.replace("src/lib.rs", "42", "41").write("notes.md", "Untracked.\n");
    let stale = project.root.join("target/deflake/checkouts/old");
    project.write(stale.join("deflake-stamp"), "");
    let stamp = std::fs::File::options().write(true).open(stale.join("deflake-stamp")).unwrap();
    stamp.set_modified(SystemTime::now() - Duration::from_secs(30 * 24 * 3600)).unwrap();
    let state =
        || ["status --porcelain", "worktree list", "stash list", "branch"].map(|line| project.git(line.split(' ')));
    let before = state();

    let report = project.report("test --reruns 1", &[]);
    report.exits(1).says("History has no run of the base").says("base │ panicked").says("the rest is unwritten");
    assert_eq!(story(report.test("victim")), "regression by base: first F, fresh F, shared F, base P");
    assert_eq!(report.test("old_bug")["verdict"], "preexisting");
    assert_eq!(report.test("worse")["verdict"], "unresolved");
    assert_eq!(state(), before);
    assert!(!stale.exists());

    // What the base run showed is history now.
    let report = project.report("test --reruns 0 --allow preexisting old_bug", &[]);
    report.exits(0);
    assert_eq!(story(report.test("old_bug")), "preexisting by history: first F");
}

#[test]
fn the_base_is_not_built_in_a_build_folder_that_the_user_has_configured() {
    let project = Project::scripted("#[test] fn victim() { assert_eq!(answer(), 42); }");
    project.write(".cargo/config.toml", format!("build.build-dir = {:?}", project.scratch("builds"))).commit();
    let report = project.replace("src/lib.rs", "42", "41").report("test --reruns 1", &[]);
    assert_eq!(story(report.test("victim")), "regression by base: first F, fresh F, base P");
    // Cargo would take the base's files, which are newer than the edit, for a build of it.
    project.deflake("test --reruns 0").exits(1).says("1 regression");
}

#[test]
fn an_expired_date_is_the_environments_fault() {
    let project = Project::scripted(
        r#"#[test] fn certificate() {
            answer();
            let today = std::fs::read_to_string(scratch("today")).unwrap_or_default();
            assert!(today.as_str() < "2030-01-01", "expired on {today}");
        }"#,
    )
    .recorded();
    project.replace("src/lib.rs", "42", "41").write(project.scratch("today"), "2031-05-05");
    let report = project.report("test", &[("CI", "true")]);
    report.exits(1).says("now fails there in the same way");
    assert_eq!(report.test("certificate")["verdict"], "environment");
}

#[test]
fn leftover_state_passes_in_a_clean_copy_after_the_reset_command() {
    let project = Project::scripted(
        r#"#[test] fn tidy() {
            answer();
            assert!(!std::path::Path::new("stale.lock").exists() && !scratch("service-state").exists());
        }"#,
    );
    project.write(".gitignore", "target\n*.lock\n!Cargo.lock\n");
    project
        .write(
            ".config/deflake.toml",
            r#"reset-command = ["sh", "-c", "mv \"$SCRATCH/service-state\" \"$SCRATCH/reset\""]"#,
        )
        .commit();
    let project = project.recorded();
    project.replace("src/lib.rs", "42", "41").write("stale.lock", "").write(project.scratch("service-state"), "");
    // Changed code may be what trips over the old state.
    project.deflake("test --clean always").exits(1).says("unresolved: fails in this checkout");
    project.git(["checkout", "src/lib.rs"]);
    project.replace("src/lib.rs", "pub fn near", "pub const fn near").write(project.scratch("service-state"), "");
    let report = project.report("test --clean always --on-base always", &[]);
    report.exits(0).says("passes in a clean copy").says("likely cause: leftover-state");
    assert!(project.scratch("reset").exists() && project.root.join("stale.lock").exists());
}

#[test]
fn the_base_finds_path_dependencies_outside_the_repository_and_says_when_it_cannot_build() {
    let project = Project::scripted("#[test] fn victim() { assert_eq!(answer(), outside::EXPECTED); }");
    project.write("../outside/Cargo.toml", "[package]\nname = 'outside'\nedition = '2024'\n");
    project.write("../outside/src/lib.rs", "pub const EXPECTED: u32 = 42;");
    let broken = project.git(["rev-parse", "HEAD"]);
    project.write("Cargo.toml", project.read("Cargo.toml") + "[dependencies]\noutside.path = '../outside'\n").commit();
    project.replace("src/lib.rs", "42", "41");
    assert_eq!(
        story(project.report("test --reruns 1", &[]).test("victim")),
        "regression by base: first F, fresh F, base P"
    );

    let report = project.report(&format!("test --reruns 1 --base {broken}"), &[]);
    report.exits(1).says("Tests cannot be run in the base: error");
    assert_eq!(report.test("victim")["verdict"], "unresolved");
}
