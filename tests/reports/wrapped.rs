//! `run`, around pytest and around small scripts.

use serde_json::Value;

use super::junit;
use crate::support::{BINARY, Finished, Project, Report};

const IGNORED: (&str, &str) = (".gitignore", "__pycache__\n.pytest_cache\n.coverage\n");

fn run(project: &Project, options: &[&str], command: &str) -> Report {
    let path = project.scratch("report.json");
    let mut deflake = project.command(BINARY);
    deflake.args(["run", "--results", "*.xml", "--json"]).arg(&path).args(options).arg("--").args(command.split(' '));
    // Python would take a file edited within a second for the one that it has cached.
    let finished = Finished::from(deflake.env("PYTHONDONTWRITEBYTECODE", "1").output().unwrap());
    let json = std::fs::read_to_string(path).unwrap_or_else(|_| panic!("no report was written:\n{}", finished.text));
    Report { json: serde_json::from_str(&json).unwrap(), finished }
}

#[track_caller]
fn verdict<'a>(report: &'a Report, name: &str) -> [&'a Value; 2] {
    [&report.test(name)["verdict"], &report.test(name)["evidence"]]
}

/// Makes the tests that watch for it fail once.
fn arm_flake(project: &Project) {
    std::fs::write(project.scratch("flake"), "").unwrap();
}

const NETWORK_TEST: &str = r#"
import os, pathlib, pytest

@pytest.mark.parametrize("host", ["$(touch pwned); 'x y'"])
def test_connects(host):
    flake = pathlib.Path(os.environ["SCRATCH"], "flake")
    if flake.exists():
        flake.unlink()
        raise TimeoutError("no answer")
"#;
const CONNECTS: &str = "test_connects[$(touch pwned); 'x y']";

fn python_project() -> Project {
    Project::plain(&[
        IGNORED,
        ("price.py", "def total(items):\n    return sum(items)\n"),
        (
            "test_price.py",
            "import price\n\nclass TestTotal:\n    def test_adds(self):\n        assert price.total([1, 2]) == 3\n",
        ),
        ("test_network.py", NETWORK_TEST),
    ])
}

#[test]
fn around_pytest_a_flake_is_cleared_and_a_regression_blocks_with_no_history() {
    let project = python_project();
    project.replace("price.py", "sum(items)", "sum(items[1:])");
    arm_flake(&project);

    let pytest = "python3 -m pytest --junitxml=junit.xml";
    let report = run(&project, &["--rerun", &format!("{pytest} {{nodeid}}"), "--budget", "1h"], pytest);
    report.exits(1).says("2 failed");
    assert_eq!(verdict(&report, CONNECTS), ["flaky", "rerun"]);
    assert_eq!(verdict(&report, "test_adds"), ["regression", "base"]);
    assert_eq!(report.test("test_adds")["source"], "test_price.py");
    // No name reached a shell, and the reruns left the first run's results as they were.
    assert_eq!(project.git(["status", "--porcelain"]), "M price.py\n?? junit.xml");
    assert_eq!(project.read("junit.xml").matches("<failure").count(), 2);
}

#[test]
fn lcov_from_a_rerun_does_not_clear_the_victim_of_a_changed_neighbour() {
    let project = python_project();
    let script = "python3 -m coverage run --source=. -m pytest --junitxml=junit.xml \"$@\"\n\
                  status=$?\npython3 -m coverage lcov -o lcov.info\nexit $status\n";
    let victim = "import os\n\ndef test_is_quiet():\n    assert 'VERBOSE' not in os.environ\n";
    project.write("test.sh", script).write("test_quiet.py", victim).commit();
    let options = ["--rerun", "sh test.sh {nodeid}", "--lcov", "lcov.info", "--budget", "1h"];
    run(&project, &options, "sh test.sh").exits(0);

    project.replace("price.py", "    return", "    import os\n    os.environ['VERBOSE'] = '1'\n    return");
    arm_flake(&project);
    let report = run(&project, &options, "sh test.sh");
    // The failure itself was not watched, so one untouched pass does not settle it.
    report.exits(1).says("failed once, then passed");
    assert_eq!(report.test(CONNECTS)["verdict"], "flaky");
    assert_eq!(report.test(CONNECTS)["attempts"][1]["coverage"], "untouched");
    assert_eq!(report.test("test_is_quiet")["attempts"][1]["coverage"], "untouched");
    assert_eq!(report.test("test_is_quiet")["blocking"], true);
}

/// A project whose "runner" hands out `first.junit` once the flake is armed, and `usual.junit` otherwise.
fn scripted(first: &[(&str, &str)], usual: &[(&str, &str)]) -> Project {
    let script = "if rm \"$SCRATCH/flake\"; then cp first.junit out.xml; else cp usual.junit out.xml; fi\n\
                  cp per-test.lcov out.info\n! grep -q '<failure' out.xml\n";
    let lcov = "TN:net\nSF:net.c\nDA:1,1\nend_of_record\nTN:sum\nSF:sum.c\nDA:1,1\nDA:2,0\nend_of_record\n";
    Project::plain(&[
        (".gitignore", "out.*\n"),
        ("runner.sh", script),
        ("first.junit", &junit(first)),
        ("usual.junit", &junit(usual)),
        ("per-test.lcov", lcov),
        ("net.c", "connect();\n"),
        ("sum.c", "add();\nrare();\n"),
    ])
}

const FAILS: &str = "<failure message='no'/>";

#[test]
fn per_test_lcov_gives_a_verdict_with_no_rerun() {
    let project = scripted(&[("net", FAILS), ("sum", FAILS)], &[("net", ""), ("sum", "")]);
    let options = ["--lcov", "*.info", "--reruns", "0"];
    run(&project, &options, "sh runner.sh").exits(0);

    project.write("sum.c", "subtract();\nrarer();\n");
    arm_flake(&project);
    let report = run(&project, &options, "sh runner.sh");
    assert_eq!(verdict(&report, "net"), ["flaky", "coverage"]);
    assert_eq!(verdict(&report, "sum"), ["regression", "coverage"]);
    assert_eq!(report.json["unexecuted"][0]["line"], 2);

    project.write("data.csv", "any test may read this");
    arm_flake(&project);
    let report = run(&project, &options, "sh runner.sh");
    assert_eq!(report.test("net")["coverage"], "unknown");
    assert_eq!(report.test("net")["blocking"], true);
}

#[test]
fn with_no_template_the_whole_command_is_rerun() {
    let project = scripted(&[("net", FAILS), ("sum", "")], &[("net", ""), ("sum", "")]);
    project.write("sum.c", "plus();\n");
    arm_flake(&project);
    assert_eq!(verdict(&run(&project, &["--budget", "1h"], "sh runner.sh"), "net"), ["flaky", "rerun"]);
}

#[test]
fn quarantine_lets_a_failure_through() {
    let project = scripted(&[], &[("net", FAILS), ("sum", "")]);
    project.write("sum.c", "plus();\n");
    assert_eq!(run(&project, &["--budget", "1h"], "sh runner.sh").test("net")["verdict"], "preexisting");
    project.deflake("quarantine add net --reason down").exits(0);
    let report = run(&project, &["--budget", "1h"], "sh runner.sh");
    report.exits(0);
    assert_eq!(report.test("net")["exemption"], "quarantined");
}

#[test]
fn a_flake_that_stopped_the_run_does_not_hide_the_tests_after_it() {
    let project = scripted(&[("net", FAILS)], &[("net", ""), ("sum", FAILS)]);
    arm_flake(&project);
    let report = run(&project, &["--budget", "1h"], "sh runner.sh");
    assert_eq!(report.test("net")["verdict"], "flaky");
    report.exits(1).says("without running every test, such as `suite$sum`");
}

#[test]
fn reruns_leave_exactly_the_first_runs_results() {
    let project = scripted(&[("net", FAILS)], &[("net", "")]);
    project.write("old.xml", "not ours").write("one.sh", "cp usual.junit \"$1.xml\"");
    arm_flake(&project);
    run(&project, &["--rerun", "sh one.sh {name}", "--budget", "1h"], "sh runner.sh").exits(0).says("Left out 1");
    assert_eq!([project.read("out.xml"), project.read("old.xml")], [&project.read("first.junit"), "not ours"]);
    assert!(!project.root.join("net.xml").exists());
}

#[test]
fn missing_stale_or_unexplained_results_block() {
    let project = scripted(&[], &[("net", "")]);
    project.write("crash.sh", "cp usual.junit out.xml; exit 3").write("cut.sh", "head -c 30 usual.junit >out.xml");
    run(&project, &[], "true").exits(1).says("wrote no file matching `*.xml`");
    run(&project, &[], "sh crash.sh").exits(1).says("failed with status 3, but no test");
    let stale = run(&project, &[], "true");
    stale.exits(1).says("are stale");
    assert_eq!(stale.json["summary"]["total"], 0);

    project.deflake("run --results out.xml -- sh cut.sh").exits(2).says("out.xml, line 2");
    project.deflake("run --results out.xml -- no-such-program").exits(2).says("cannot start no-such-program");
    project.deflake("run --results [ -- true").exits(2).says("correct the pattern");
}

#[test]
fn results_that_end_with_an_excused_failure_block_until_history_knows_the_suite() {
    let project = scripted(&[], &[("sum", ""), ("net", FAILS)]);
    project.deflake("quarantine add net --reason down").exits(0);
    project.commit();
    run(&project, &["--budget", "1h"], "sh runner.sh").exits(1).says("results end with a failure");
    project.write("sum.c", "plus();\n");
    run(&project, &["--budget", "1h"], "sh runner.sh").exits(0);
}

#[test]
fn no_secret_reaches_the_terminal_or_a_report() {
    let (project, secret) = (scripted(&[], &[("net", FAILS)]), "s3cr3t-value-of-a-token");
    project.write("say.sh", "echo \"$1\"; sh runner.sh").commit();
    project.write("sum.c", secret).write("credentials.env", "PASSWORD=kept-in-a-file");
    let page = project.scratch("page.html");
    let line = format!("run --results *.xml --reruns 0 --html {} -- sh say.sh {secret}", page.display());
    let report = project.report(&line, &[("API_TOKEN", secret)]);
    for text in [report.text.clone(), report.json.to_string(), project.read(page)] {
        assert!(text.contains("redacted") && !text.contains(secret) && !text.contains("kept-in-a-file"), "{text}");
    }
}
