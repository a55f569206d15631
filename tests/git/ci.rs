//! A simulated CI history: real shallow clones, a merge commit, each provider's variables, shards and a cache.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::url;
use crate::support::{Project, Report};

const LIBRARY: &str = "pub fn double(x: u32) -> u32 {\n    x * 2\n}\n\npub fn square(x: u32) -> u32 {\n    x * x\n}\n";
const TESTS: &str = r#"
#[test] fn victim() { assert_eq!(case::double(3), 6); }
#[test] fn bystander() { assert_eq!(case::square(3), 9); assert!(std::env::var_os("FLAKE").is_none()); }
#[test] fn zero() { assert_eq!(case::double(0), 0); }
#[test] fn one() { assert_eq!(case::square(1), 1); }
#[test] fn two() { assert_eq!(case::square(2), 4); }
"#;
const TEST: &str = "test --test it --reruns 0 --on-base never";

/// `fork` - `main` - `merge`, and `fork` - `first` - `topic` - `merge`. `first` breaks `victim`.
struct Server {
    origin: Project,
    fork: String,
    main: String,
    topic: String,
    merge: String,
}

impl Server {
    fn new() -> Self {
        let origin = Project::new(&[("src/lib.rs", LIBRARY), ("tests/it.rs", TESTS)]);
        let fork = origin.write("README.md", "one").commit();
        origin.git(["switch", "--quiet", "--create", "topic"]);
        origin.replace("src/lib.rs", "x * 2", "x * 3").commit();
        let topic = origin.write("NOTES.md", "one").commit();
        origin.git(["switch", "--quiet", "main"]);
        let main = origin.write("README.md", "two").commit();
        origin.git(["switch", "--quiet", "--detach"]);
        origin.git(["merge", "--quiet", "--message", "merge", "topic"]);
        let merge = origin.git(["rev-parse", "HEAD"]);
        origin.git(["update-ref", "refs/pull/7/merge", "HEAD"]);
        origin.git(["switch", "--quiet", "main"]);
        Self { origin, fork, main, topic, merge }
    }

    /// A new runner, with the one commit that providers fetch by default.
    fn checkout(&self, commit: &str) -> Project {
        let runner = Project::empty();
        runner.git(["init", "--quiet"]);
        runner.git(["remote", "add", "origin", &url(&self.origin)]);
        runner.git(["fetch", "--quiet", "--depth=1", "origin", commit]);
        runner.git(["switch", "--quiet", "--detach", commit]);
        runner
    }
}

/// Splits `NAME=VALUE` words, and gives GitHub its event.
fn variables(runner: &Project, words: &str, mut event: Value) -> Vec<(String, String)> {
    event["repository"] = json!({"default_branch": "main"});
    runner.write(runner.scratch("event.json"), event.to_string());
    let pairs = words.split_whitespace().map(|word| word.split_once('=').unwrap());
    let event_path = ("GITHUB_EVENT_PATH".to_owned(), runner.scratch("event.json").display().to_string());
    pairs.chain([("CI", "true")]).map(|(name, value)| (name.to_owned(), value.to_owned())).chain([event_path]).collect()
}

fn borrowed(variables: &[(String, String)]) -> Vec<(&str, &str)> {
    variables.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
}

/// Runs three shards, each from its own copy of `cache`, and merges their reports, and their histories into `save_to`.
fn pipeline(runner: &Project, variables: &[(String, String)], cache: &Path, save_to: &Path) -> Report {
    for shard in 1..=3 {
        let store = runner.scratch(&format!("{shard}.db"));
        if cache.exists() {
            fs::copy(cache, &store).unwrap();
        }
        let env = [borrowed(variables), vec![("DEFLAKE_STORE", store.to_str().unwrap())]].concat();
        let finished = runner.deflake_with(&format!("{TEST} --partition {shard}/3 --json {shard}.json"), &env);
        assert_ne!(finished.status, Some(2), "{}", finished.text);
    }
    let env = [borrowed(variables), vec![("DEFLAKE_STORE", save_to.to_str().unwrap())]].concat();
    runner.report("merge 1.json 2.json 3.json --history ../1.db ../2.db ../3.db", &env)
}

fn verdicts(report: &Report) -> BTreeMap<&str, [&Value; 4]> {
    let tests = report.json["tests"].as_array().unwrap().iter();
    tests
        .map(|test| {
            (test["id"].as_str().unwrap(), ["coverage", "verdict", "evidence", "blocking"].map(|key| &test[key]))
        })
        .collect()
}

#[test]
fn every_provider_reaches_the_verdicts_of_a_local_run() {
    let server = Server::new();
    let Server { origin, fork, main, topic, merge } = &server;

    origin.git(["switch", "--quiet", "--detach", fork]);
    origin.deflake(TEST).exits(0);
    origin.git(["switch", "--quiet", "topic"]);
    let local = origin.report(TEST, &[("FLAKE", "1")]);
    origin.git(["switch", "--quiet", "main"]);
    assert_eq!(local.json["base"], **fork);
    assert_eq!(
        (&local.test("bystander")["verdict"], &local.test("victim")["blocking"]),
        (&json!("flaky"), &json!(true))
    );

    let cache = origin.scratch("cache.db");
    for (commit, before) in [(fork, &"0".repeat(40)), (main, fork)] {
        let runner = server.checkout(commit);
        let words =
            format!("GITHUB_ACTIONS=true GITHUB_EVENT_NAME=push GITHUB_REF=refs/heads/main GITHUB_SHA={commit}");
        let report = pipeline(&runner, &variables(&runner, &words, json!({"before": before})), &cache, &cache);
        report.exits(0);
        assert_eq!(report.json["on_default_branch"], true);
    }

    // Each of these calls its own branch `main` too, as one from a fork can.
    let github = "GITHUB_ACTIONS=true GITHUB_HEAD_REF=main GITHUB_BASE_REF=main";
    let gitlab = format!(
        "GITLAB_CI=true CI_DEFAULT_BRANCH=main CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_SOURCE_BRANCH_NAME=main \
         CI_MERGE_REQUEST_DIFF_BASE_SHA={fork}"
    );
    let jobs = [
        (merge, main, format!("{github} GITHUB_EVENT_NAME=pull_request GITHUB_REF=refs/pull/7/merge")),
        (merge, main, format!("{github} GITHUB_EVENT_NAME=merge_group")),
        (merge, main, format!("{gitlab} CI_MERGE_REQUEST_TARGET_BRANCH_SHA={main}")),
        (topic, fork, gitlab.clone()),
        (
            topic,
            fork,
            "BUILDKITE=true BUILDKITE_BRANCH=main BUILDKITE_PULL_REQUEST=7 BUILDKITE_PULL_REQUEST_BASE_BRANCH=main"
                .into(),
        ),
        (topic, fork, "CIRCLECI=true CIRCLE_BRANCH=main CIRCLE_PR_NUMBER=7".into()),
        (merge, main, "JENKINS_URL=x CHANGE_ID=7 CHANGE_BRANCH=main CHANGE_TARGET=main".into()),
        (topic, fork, "BITBUCKET_PR_ID=7".into()),
        // A second push is not measured against the first, which broke `victim`.
        (topic, fork, "GITHUB_ACTIONS=true GITHUB_EVENT_NAME=push GITHUB_REF=refs/heads/topic".into()),
    ];
    for (commit, base, words) in jobs {
        let runner = server.checkout(commit);
        let before = origin.git(["rev-parse", "topic~1"]);
        let event =
            json!({"before": before, "pull_request": {"head": {"sha": topic}}, "merge_group": {"base_sha": main}});
        let variables = variables(&runner, &format!("{words} FLAKE=1"), event);
        let report = pipeline(&runner, &variables, &cache, &runner.scratch("discarded.db"));
        report.exits(1);
        assert_eq!(report.json["base"], **base, "{words}");
        assert_eq!(report.json["on_default_branch"], false, "{words}");
        assert_eq!(verdicts(&report), verdicts(&local), "{words}");
    }
}

#[test]
fn a_base_that_cannot_be_fetched_is_never_an_empty_diff() {
    let server = Server::new();
    let runner = server.checkout(&server.merge);
    runner.git(["remote", "set-url", "origin", runner.scratch("gone").to_str().unwrap()]);
    let words = "GITHUB_ACTIONS=true GITHUB_EVENT_NAME=pull_request GITHUB_REF=refs/pull/7/merge FLAKE=1";
    let report = runner.report(TEST, &borrowed(&variables(&runner, words, json!({}))));
    report.exits(1).says("fetch-depth");
    assert_eq!(report.json["base"], Value::Null);
    assert_eq!(
        (&report.test("bystander")["coverage"], &report.test("bystander")["blocking"]),
        (&json!("unknown"), &json!(true))
    );
}
