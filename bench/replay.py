#!/usr/bin/env python3
"""Replays the life of a small crate, with real builds and test runs, as CI and a scheduled guardian would see it.

The crate has five flaky tests, one of which is fixed on the way. One breakage is merged in spite of its red pull
request, another is pushed amid commits that nobody tests, and a certificate expires. The flakes are truly random.
"""

import json
import os
import random
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import common

MODULES = 12
FLAKE_PERCENT = {0: 20, 1: 15, 2: 10, 3: 10, 4: 25}
FIXED_MODULE = 4
GUARD_EVERY = 5
MANIFEST = '[package]\nname = "replay"\nversion = "0.1.0"\nedition = "2024"\n'
SETTINGS = """[quarantine]
auto-flaky = true

[notify]
slack-notices = true
"""


@dataclass
class Crate:
    versions: Counter[int] = field(default_factory=Counter)
    flakes: dict[int, int] = field(default_factory=FLAKE_PERCENT.copy)
    broken: set[int] = field(default_factory=set)
    valid_until: int = 0

    def source(self) -> str:
        text = f"""pub fn chance(percent: u64) -> bool {{
    use std::hash::{{BuildHasher, RandomState}};
    RandomState::new().hash_one(0) % 100 < percent
}}

pub fn certificate_is_valid(today: u32) -> bool {{
    today <= {self.valid_until}
}}

#[test]
fn certificate() {{
    assert!(certificate_is_valid(std::env::var("TODAY").unwrap().parse().unwrap()), "the certificate has expired");
}}
"""
        for module in range(MODULES):
            version, flake = self.versions[module], self.flakes.get(module)
            text += f"""
pub mod m{module} {{
    pub fn double(number: u32) -> u32 {{
        let shifted = number + {version};
        shifted * 2 - {version * 2} + {int(module in self.broken)}
    }}

    #[test]
    fn doubles() {{
        assert_eq!(double(21), 42);
"""
            text += f'        assert!(!crate::chance({flake}), "service {"abcde"[module]} timed out");\n' if flake else ""
            text += "    }\n}\n"
        return text


class Slack(BaseHTTPRequestHandler):
    notices: list[str] = []

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.notices.extend(block["text"]["text"] for block in body["blocks"][1:])
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, format: str, *args: Any) -> None:
        pass


@dataclass
class Replay:
    root: Path
    crate: Crate
    today: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    findings: dict[str, Any] = field(default_factory=dict)

    def commit(self) -> str:
        common.write(self.root, {"src/lib.rs": self.crate.source()})
        return common.commit(self.root)

    def deflake(self, *args: str) -> common.Report:
        return common.deflake(self.root, *args, env={"CI": "true", "TODAY": str(self.today)})

    def test(self, place: str, base: str, breaks: int | None = None) -> None:
        """One CI run. `breaks` is the module whose breakage the commits under test bring."""
        tests = self.deflake("test", "--lib", "--base", base)["tests"]
        blocking = [test for test in tests if test["blocking"]]
        if breaks is not None:
            self.counts["breaking"] += 1
            self.counts["breaking, red"] += any(test["name"] == f"m{breaks}::doubles" for test in blocking)
            return
        is_sound = not self.crate.broken and self.today <= self.crate.valid_until
        kind = "sound" if is_sound else f"{place} while broken"
        self.counts[kind] += 1
        self.counts[f"{kind}, red"] += bool(blocking)
        self.counts[f"{kind}, red before"] += any(test["outcome"] == "failed" for test in tests)
        for test in blocking if is_sound else []:
            print(f"day {self.today}: spurious red on {place}: {test['name']} was {test['verdict']}", flush=True)
        if not is_sound and not blocking and place == "main":
            failed = {test["name"]: (test["verdict"], test["evidence"]) for test in tests if test["outcome"] == "failed"}
            print(f"day {self.today}: green on a broken main: {failed}", flush=True)

    def guard(self) -> None:
        for finding in self.deflake("guard", "--force", "--apply", "--lib")["findings"]:
            if self.findings.setdefault(finding["id"], finding) is finding:
                print(f"day {self.today}: {finding['kind']} {finding['test']}: {finding['evidence']}", flush=True)


def play(replay: Replay, commits: int) -> dict[str, str]:
    """Returns the commit that broke each test."""
    root, crate, rng, culprits = replay.root, replay.crate, random.Random(1), {}
    merged_red, fixed, pushed, expiry = (commits * percent // 100 for percent in (22, 40, 58, 78))
    untested = range(pushed - 4, pushed + 4)
    breakages = {merged_red: 7, pushed: 9}
    mended = {merged_red + 8, untested.stop + 8}
    crate.valid_until = expiry
    tested = replay.commit()
    replay.test("main", tested)
    for replay.today in range(1, commits):
        today, base = replay.today, common.git(root, "rev-parse", "HEAD")
        crate.versions[rng.randrange(MODULES)] += 1
        crate.broken = set() if today in mended else crate.broken | ({breakages[today]} if today in breakages else set())
        crate.flakes = {module: percent for module, percent in crate.flakes.items() if today < fixed or module != FIXED_MODULE}
        crate.valid_until = commits if today >= expiry + 9 else expiry
        common.git(root, "switch", "--quiet", "--force-create", "proposal")
        commit = replay.commit()
        culprits |= {f"replay$m{breakages[today]}::doubles": commit} if today in breakages else {}
        if today not in untested and today != untested.stop:
            replay.test("pull request", base, breakages.get(today))
        common.git(root, "switch", "--quiet", "--force-create", "main")
        if today not in untested:
            replay.test("main", tested, breakages.get(pushed if today == untested.stop else today))
            tested = commit
        if today % GUARD_EVERY == 0:
            replay.guard()
    return culprits


def summarise(replay: Replay, culprits: dict[str, str]) -> bool:
    counts, findings = replay.counts, replay.findings.values()
    for kind in ("sound", "pull request while broken", "main while broken"):
        before, after, runs = counts[f"{kind}, red before"], counts[f"{kind}, red"], max(counts[kind], 1)
        print(f"{kind}: {counts[kind]} runs; red on first attempts {before} ({before / runs:.1%}), with deflake {after} ({after / runs:.1%})")
    blamed = {finding["test"]: finding["culprit"] for finding in findings if finding["kind"] == "broken"}
    named = lambda kind: [finding["test"] for finding in findings if finding["kind"] == kind]
    checks = {
        "spurious red runs fall from over 40%": counts["sound, red before"] > 0.4 * counts["sound"],
        "to under 1%": counts["sound, red"] < 0.01 * counts["sound"],
        f"every breakage blocks ({counts['breaking, red']} of {counts['breaking']} runs)": counts["breaking, red"] == counts["breaking"],
        "each is traced to its commit, and nothing else is": blamed == culprits,
        "the expiry is put down to the environment": named("environment") == ["replay$certificate"],
        "the fixed flake is released, and no other": named("released") == [f"replay$m{FIXED_MODULE}::doubles"],
        f"one notice for each finding ({len(Slack.notices)} for {len(findings)})": len(set(Slack.notices)) == len(Slack.notices) == len(findings),
    }
    for check, holds in checks.items():
        print("ok    " if holds else "FAILED", check)
    return all(checks.values())


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--commits", type=int, default=200)
    args = parser.parse_args()
    common.configure(args)
    slack = HTTPServer(("127.0.0.1", 0), Slack)
    threading.Thread(target=slack.serve_forever, daemon=True).start()
    os.environ["DEFLAKE_SLACK_WEBHOOK"] = f"http://127.0.0.1:{slack.server_port}/hook"
    with tempfile.TemporaryDirectory(dir=args.work) as folder:
        root = Path(folder, "replay")
        common.write(root, {"Cargo.toml": MANIFEST, ".config/deflake.toml": SETTINGS, "src/lib.rs": ""})
        common.make_repository(root)
        replay = Replay(root, Crate())
        raise SystemExit(0 if summarise(replay, play(replay, args.commits)) else 1)


if __name__ == "__main__":
    main()
