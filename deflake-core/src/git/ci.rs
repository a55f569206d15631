//! What the CI system says about this run.

use serde_json::Value;

use crate::model::named_enum;

named_enum! {
    Provider {
        GitHub = "GitHub Actions",
        GitLab = "GitLab CI",
        Buildkite = "Buildkite",
        CircleCi = "CircleCI",
        Jenkins = "Jenkins",
        /// Known only by the variable `CI`.
        Generic = "CI",
    }
}

/// Why the job runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// A push, a schedule or a manual start.
    Branch,
    PullRequest,
    MergeQueue,
    /// A tag, or an event that may check out anybody's code.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ci {
    pub provider: Provider,
    pub trigger: Trigger,
    /// The pull or merge request's number.
    pub number: Option<u64>,
    /// The branch under test; for a pull request, its source.
    pub branch: Option<String>,
    /// The branch that a pull request would be merged into.
    pub target: Option<String>,
    pub default_branch: Option<String>,
    /// The commit that the job was started for.
    pub commit: Option<String>,
    /// The commit that the provider names as the base, or as the branch's tip before a push.
    pub base: Option<String>,
    /// The provider checks out a merge of the pull request into its target.
    pub merges: bool,
    /// The pull request's own last commit.
    pub source_commit: Option<String>,
}

impl Ci {
    /// A pull request or a merge queue: code that is not on the default branch yet.
    pub fn is_proposal(&self) -> bool {
        matches!(self.trigger, Trigger::PullRequest | Trigger::MergeQueue)
    }

    fn new(provider: Provider, trigger: Trigger) -> Self {
        Self {
            provider,
            trigger,
            number: None,
            branch: None,
            target: None,
            default_branch: None,
            commit: None,
            base: None,
            merges: false,
            source_commit: None,
        }
    }
}

/// The CI system that this process runs in.
pub fn detect() -> Option<Ci> {
    let event = || serde_json::from_slice(&std::fs::read(std::env::var_os("GITHUB_EVENT_PATH")?).ok()?).ok();
    from_variables(&|name| std::env::var(name).ok(), || event().unwrap_or_default())
}

/// Set for a pull request by providers that we know nothing else of.
const OTHER_PULL_REQUEST_SIGNS: [&str; 9] = [
    "APPVEYOR_PULL_REQUEST_NUMBER",
    "BITBUCKET_PR_ID",
    "CIRRUS_PR",
    "CI_COMMIT_PULL_REQUEST",
    "CI_PULL_REQUEST",
    "DRONE_PULL_REQUEST",
    "SEMAPHORE_GIT_PR_NUMBER",
    "SYSTEM_PULLREQUEST_PULLREQUESTID",
    "TRAVIS_PULL_REQUEST",
];

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn from_variables(raw: Variables, github_event: impl FnOnce() -> Value) -> Option<Ci> {
    let var: Variables = &|name| raw(name).filter(|value| !value.is_empty() && value != "false");
    let mut ci = if var("GITHUB_ACTIONS").is_some() {
        github(var, &github_event())
    } else if var("GITLAB_CI").is_some() {
        gitlab(var)
    } else if var("BUILDKITE").is_some() {
        buildkite(var)
    } else if var("CIRCLECI").is_some() {
        circleci(var)
    } else if var("JENKINS_URL").is_some() {
        jenkins(var)
    } else {
        var("CI").filter(|value| value != "0")?;
        let is_pull_request = OTHER_PULL_REQUEST_SIGNS.iter().any(|name| var(name).is_some());
        Ci::new(Provider::Generic, trigger(is_pull_request, false))
    };
    // GitHub's merge queue reaches other providers as a push to a branch of this form.
    if let Some((target, entry)) =
        (ci.branch.as_deref()).and_then(|branch| branch.strip_prefix("gh-readonly-queue/")?.rsplit_once("/pr-"))
    {
        let (number, base) = entry.split_once('-').unwrap_or((entry, ""));
        let is_announced = ci.trigger == Trigger::MergeQueue;
        ci.base = ci.base.filter(|_| is_announced).or(Some(base.to_owned()));
        (ci.trigger, ci.number, ci.target) = (Trigger::MergeQueue, number.parse().ok(), Some(target.to_owned()));
    }
    for id in [&mut ci.commit, &mut ci.base, &mut ci.source_commit] {
        id.take_if(|id| !is_commit_id(id));
    }
    Some(ci)
}

/// Providers write zeros where there is no commit.
fn is_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) && text.contains(|c| c != '0')
}

fn trigger(is_pull_request: bool, is_tag: bool) -> Trigger {
    match (is_pull_request, is_tag) {
        (true, _) => Trigger::PullRequest,
        (_, true) => Trigger::Other,
        _ => Trigger::Branch,
    }
}

fn github(var: Variables, event: &Value) -> Ci {
    let field = |pointer| event.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    let reference = var("GITHUB_REF").unwrap_or_default();
    let pull = reference.strip_prefix("refs/pull/").and_then(|rest| rest.split('/').next());
    let name = var("GITHUB_EVENT_NAME").unwrap_or_default();
    let trigger = match name.as_str() {
        "merge_group" => Trigger::MergeQueue,
        _ if name.starts_with("pull_request") || pull.is_some() => Trigger::PullRequest,
        "push" | "schedule" | "workflow_dispatch" if !reference.starts_with("refs/tags/") => Trigger::Branch,
        _ => Trigger::Other,
    };
    let number = event.pointer("/pull_request/number").and_then(Value::as_u64);
    Ci {
        number: number.or_else(|| pull?.parse().ok()),
        branch: var("GITHUB_HEAD_REF")
            .or_else(|| reference.strip_prefix("refs/heads/").map(str::to_owned))
            .or_else(|| var("GITHUB_REF_NAME").filter(|_| reference.is_empty())),
        target: var("GITHUB_BASE_REF").or_else(|| field("/pull_request/base/ref")),
        default_branch: field("/repository/default_branch"),
        commit: var("GITHUB_SHA"),
        base: match trigger {
            Trigger::MergeQueue => field("/merge_group/base_sha"),
            Trigger::Branch => field("/before"),
            _ => None,
        },
        merges: trigger == Trigger::PullRequest && name != "pull_request_target",
        source_commit: field("/pull_request/head/sha"),
        ..Ci::new(Provider::GitHub, trigger)
    }
}

fn gitlab(var: Variables) -> Ci {
    let either = |one, other| var(one).or_else(|| var(other));
    let number = either("CI_MERGE_REQUEST_IID", "CI_EXTERNAL_PULL_REQUEST_IID");
    let is_request =
        number.is_some() || var("CI_PIPELINE_SOURCE").is_some_and(|source| source.ends_with("_request_event"));
    let trigger = match var("CI_MERGE_REQUEST_EVENT_TYPE").as_deref() {
        Some("merge_train") => Trigger::MergeQueue,
        _ => trigger(is_request, var("CI_COMMIT_TAG").is_some()),
    };
    Ci {
        number: number.and_then(|number| number.parse().ok()),
        branch: either("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH"),
        target: either("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME"),
        default_branch: var("CI_DEFAULT_BRANCH"),
        commit: var("CI_COMMIT_SHA"),
        base: match trigger {
            Trigger::Branch => var("CI_COMMIT_BEFORE_SHA"),
            _ => either("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "CI_MERGE_REQUEST_DIFF_BASE_SHA"),
        },
        ..Ci::new(Provider::GitLab, trigger)
    }
}

fn buildkite(var: Variables) -> Ci {
    let (number, queue_base) = (var("BUILDKITE_PULL_REQUEST"), var("BUILDKITE_MERGE_QUEUE_BASE_COMMIT"));
    let trigger = match queue_base {
        Some(_) => Trigger::MergeQueue,
        None => trigger(number.is_some(), var("BUILDKITE_TAG").is_some()),
    };
    Ci {
        number: number.and_then(|number| number.parse().ok()),
        branch: var("BUILDKITE_BRANCH"),
        target: var("BUILDKITE_PULL_REQUEST_BASE_BRANCH"),
        default_branch: var("BUILDKITE_PIPELINE_DEFAULT_BRANCH"),
        commit: var("BUILDKITE_COMMIT"),
        base: queue_base,
        ..Ci::new(Provider::Buildkite, trigger)
    }
}

fn circleci(var: Variables) -> Ci {
    let from_url = || Some(var("CIRCLE_PULL_REQUEST")?.rsplit('/').next()?.to_owned());
    let number = var("CIRCLE_PR_NUMBER").or_else(from_url);
    Ci {
        number: number.as_ref().and_then(|number| number.parse().ok()),
        branch: var("CIRCLE_BRANCH"),
        commit: var("CIRCLE_SHA1"),
        ..Ci::new(Provider::CircleCi, trigger(number.is_some(), var("CIRCLE_TAG").is_some()))
    }
}

fn jenkins(var: Variables) -> Ci {
    let first = |names: &[&str]| names.iter().find_map(|name| var(name));
    // Multibranch pipelines, then the GitHub pull request builder, then the GitLab plugin.
    let number = first(&["CHANGE_ID", "ghprbPullId", "gitlabMergeRequestIid"]);
    let trigger = trigger(number.is_some(), var("TAG_NAME").is_some());
    let checked_out = || var("GIT_BRANCH").map(|name| name.strip_prefix("origin/").unwrap_or(&name).to_owned());
    Ci {
        number: number.and_then(|number| number.parse().ok()),
        branch: first(&["CHANGE_BRANCH", "ghprbSourceBranch", "BRANCH_NAME"]).or_else(checked_out),
        target: first(&["CHANGE_TARGET", "ghprbTargetBranch", "gitlabTargetBranch"]),
        default_branch: var("BRANCH_NAME").filter(|_| var("BRANCH_IS_PRIMARY").is_some()),
        commit: var("GIT_COMMIT"),
        base: var("GIT_PREVIOUS_SUCCESSFUL_COMMIT").filter(|_| trigger == Trigger::Branch),
        ..Ci::new(Provider::Jenkins, trigger)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Trigger::*;
    use super::*;

    /// `@a` stands for a commit id of forty `a`s.
    fn detect(variables: &str) -> Option<Ci> {
        let variables = ["a", "b", "0"]
            .iter()
            .fold(variables.to_owned(), |text, digit| text.replace(&format!("@{digit}"), &digit.repeat(40)));
        let lookup = |name: &str| {
            variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
        };
        from_variables(&lookup, || json!({"before": "c".repeat(40), "merge_group": {"base_sha": "d".repeat(40)}}))
    }

    #[test]
    fn each_provider_names_its_trigger_number_and_base() {
        let github =
            |event, reference| format!("GITHUB_ACTIONS=true GITHUB_EVENT_NAME={event} GITHUB_REF=refs/{reference}");
        let request = "GITLAB_CI=true CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_DIFF_BASE_SHA=@a";
        let cases = [
            (github("push", "heads/main"), Branch, None, Some('c')),
            (github("push", "tags/main"), Other, None, None),
            (github("pull_request", "pull/7/merge"), PullRequest, Some(7), None),
            (github("pull_request_target", "heads/main"), PullRequest, None, None),
            (github("workflow_run", "heads/main"), Other, None, None),
            (github("merge_group", "heads/gh-readonly-queue/main/pr-7-@a"), MergeQueue, Some(7), Some('d')),
            (github("push", "heads/gh-readonly-queue/main/pr-7-@a"), MergeQueue, Some(7), Some('a')),
            ("GITLAB_CI=true CI_COMMIT_BEFORE_SHA=@a".into(), Branch, None, Some('a')),
            ("GITLAB_CI=true CI_COMMIT_BEFORE_SHA=@0".into(), Branch, None, None),
            ("GITLAB_CI=true CI_COMMIT_BEFORE_SHA=--upload-pack=x".into(), Branch, None, None),
            (format!("{request} CI_MERGE_REQUEST_TARGET_BRANCH_SHA="), PullRequest, Some(7), Some('a')),
            (format!("{request} CI_MERGE_REQUEST_TARGET_BRANCH_SHA=@b"), PullRequest, Some(7), Some('b')),
            (format!("{request} CI_MERGE_REQUEST_EVENT_TYPE=merge_train"), MergeQueue, Some(7), Some('a')),
            ("BUILDKITE=true BUILDKITE_PULL_REQUEST=false".into(), Branch, None, None),
            ("BUILDKITE=true BUILDKITE_PULL_REQUEST=7".into(), PullRequest, Some(7), None),
            ("CIRCLECI=true CIRCLE_PULL_REQUEST=https://example.com/a/b/pull/7".into(), PullRequest, Some(7), None),
            ("CIRCLECI=true CIRCLE_TAG=main".into(), Other, None, None),
            ("JENKINS_URL=x GIT_PREVIOUS_SUCCESSFUL_COMMIT=@a".into(), Branch, None, Some('a')),
            ("JENKINS_URL=x GIT_PREVIOUS_SUCCESSFUL_COMMIT=@a CHANGE_ID=7".into(), PullRequest, Some(7), None),
            ("CI=1".into(), Branch, None, None),
        ];
        for (variables, trigger, number, base) in cases {
            let ci = detect(&variables).unwrap();
            let found = (ci.trigger, ci.number, ci.base.and_then(|id| id.chars().next()));
            assert_eq!(found, (trigger, number, base), "{variables}");
        }
    }

    #[test]
    fn ci_can_be_switched_off() {
        for variables in ["", "CI=", "CI=false", "CI=0"] {
            assert_eq!(detect(variables), None);
        }
    }
}
