//! Tests that fail, or pass, because of others.

use crate::support::Project;

const FLAG: &str = "static FLAG: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
use std::sync::atomic::Ordering::SeqCst;\n";

/// Ends once deflake has read its output twice, and so has dealt with all earlier results.
const CATCH_UP: &str = r#"#[test] fn c_catches_up() {
    unsafe extern "C" { fn ioctl(file: i32, request: u64, ...) -> i32; }
    const FIONREAD: u64 = 0x541b;
    for _ in 0..2 {
        std::io::Write::write_all(&mut std::io::stdout(), b"\n").unwrap();
        let mut unread = 1_i32;
        while unread > 0 && unsafe { ioctl(1, FIONREAD, &raw mut unread) } == 0 { std::thread::yield_now(); }
    }
}
"#;

#[test]
fn a_change_that_pollutes_through_a_static_is_a_regression() {
    let others: String = ('a'..='f').map(|letter| format!("#[test] fn {letter}() {{}}\n")).collect();
    let project =
        Project::scripted(&format!("{FLAG}{others}{CATCH_UP}#[test] fn victim() {{ assert!(!FLAG.load(SeqCst)); }}"));
    let line = "test --isolation binary -- --test-threads 1";
    project.deflake(line).exits(0);
    project.add_test("\n#[test] fn d_polluter() { FLAG.store(true, SeqCst); }");

    let report = project.report(line, &[]);
    report.exits(1).says("rerun it: cargo test --test it -- d_polluter victim --exact --test-threads=1");
    assert_eq!(report.test("victim")["verdict"], "regression");
    assert_eq!(report.test("victim")["polluter"], "case::it$d_polluter");
    assert_eq!(report.test("a")["coverage"], "untouched", "it had finished before the change ran");
    project.deflake("test").exits(0);
}

#[test]
fn a_change_that_pollutes_through_a_file_is_a_regression() {
    for (victim, engine) in [
        ("assert!(!marker().exists());", "auto"),
        ("assert!(!marker().exists());", "counters"),
        ("assert!(std::fs::remove_file(marker()).is_err());", "auto"),
    ] {
        let project = Project::scripted(&format!(
            r#"fn marker() -> std::path::PathBuf {{ std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("marker") }}
            #[test] fn polluter() {{ if answer() != 42 {{ std::fs::write(marker(), "").unwrap(); }} }}
            #[test] fn victim() {{ {victim} }}"#
        ));
        let line = format!("test --engine {engine} -- --test-threads 1");
        project.deflake(&line).exits(0);
        project.replace("src/lib.rs", "42", "41");
        let report = project.report(&line, &[]);
        report.exits(1);
        let found = ["coverage", "verdict", "polluter"].map(|field| report.test("victim")[field].as_str());
        assert_eq!(
            found,
            ["unknown", "regression", "case::it$polluter"].map(Some),
            "{victim} {engine}: {}",
            report.text
        );
    }
}

#[test]
fn a_test_that_needs_a_shared_process_says_so() {
    let project = Project::scripted(&format!(
        "{FLAG}#[test] fn a_set_up() {{ FLAG.store(true, SeqCst); }}\n#[test] fn b_relies() {{ assert!(FLAG.load(SeqCst)); }}"
    ));
    project.deflake("test -- --test-threads 1").exits(1).says("use `--isolation binary`");
    project.deflake("test --isolation binary -- --test-threads 1").exits(0);
}

#[test]
fn binaries_that_make_tests_take_turns_share_a_process() {
    let project = Project::scripted(
        r#"fn note() { serial_test::take_turn(); std::fs::write(scratch(&format!("pid-{}", std::process::id())), "").unwrap(); }
        #[test] fn one() { note(); }
        #[test] fn two() { note(); }"#,
    );
    project.write("turns/Cargo.toml", "[package]\nname = 'serial_test'\nedition = '2024'\n");
    project.write("turns/src/lib.rs", "pub fn take_turn() {}");
    project.write("Cargo.toml", project.read("Cargo.toml") + "[dev-dependencies]\nserial_test.path = 'turns'\n");
    project.deflake("test").exits(0).says("2 passed");
    let names = std::fs::read_dir(project.scratch("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("pid-")).count(), 1);
}
