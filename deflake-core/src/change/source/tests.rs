//! The harness of the rules' tables, and properties of the whole analysis.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::packages::{Crate, Packages};
use super::syntax::{TokenKind, lex};
use super::{CodeChanges, Comparison, Site, Span};
use crate::change::{Change, ChangeId, Reach};
use crate::git::{Content, Diff, FileDiff, real_path};
use crate::model::{Level, Novelty, SourceLine, Touch};

struct Analysed {
    dir: tempfile::TempDir,
    code: CodeChanges,
    changes: Vec<Change>,
}

/// Each file is a path, its base and its head. Those under `tests/` are crates that depend on the others.
fn analyse(files: &[(&str, Vec<u8>, Vec<u8>)]) -> Analysed {
    let dir = tempfile::tempdir().unwrap();
    let mut diff = Diff { root: real_path(dir.path()), ..Diff::default() };
    std::fs::create_dir(diff.root.join("tests")).unwrap();
    for (path, old, new) in files {
        std::fs::write(diff.root.join(path), new).unwrap();
        if old != new {
            diff.files.push(FileDiff {
                path: path.into(),
                old: Content::Bytes(old.clone()),
                new: Content::Bytes(new.clone()),
            });
        }
    }
    let (tests, library): (Vec<PathBuf>, Vec<_>) =
        files.iter().map(|file| diff.root.join(file.0)).partition(|path| path.starts_with(diff.root.join("tests")));
    let of = |is_linkable| Crate { package: diff.root.clone(), is_linkable, is_proc_macro: false };
    let read = [(of(true), &library[..])].into_iter().chain(tests.chunks(1).map(|file| (of(false), file)));
    let mut changes = Vec::new();
    let code = Comparison::unread(&diff, Packages::default()).analyse(read.collect(), &mut changes);
    Analysed { dir, code, changes }
}

/// `«old|new»` marks an edit. The text is `lib.rs`, until a line `-- path` starts another file.
fn analyse_marked(marked: &str) -> Analysed {
    let side = |text: &str, is_new: bool| {
        let pieces = text.split(['«', '»']).enumerate().map(|(index, piece)| match piece.split_once('|') {
            Some((old, new)) if index % 2 == 1 => [old, new][usize::from(is_new)],
            _ => piece,
        });
        pieces.collect::<String>().into_bytes()
    };
    let marked = format!("lib.rs\n{marked}");
    let files = marked.split("\n-- ").map(|file| file.split_once('\n').unwrap());
    analyse(&files.map(|(path, text)| (path, side(text, false), side(text, true))).collect::<Vec<_>>())
}

fn text_of(file: &Path, span: Span) -> String {
    let source = std::fs::read_to_string(file).unwrap();
    let offset = |line: u32, column: u32| {
        source.split_inclusive('\n').take(line as usize - 1).map(str::len).sum::<usize>() + column as usize - 1
    };
    source[offset(span.start.line, span.start.column)..offset(span.end.line, span.end.column)].to_owned()
}

/// A statement's nearest guard, or an item's name, or else its first token.
fn describe(site: &Site) -> String {
    match site.narrowing.as_ref().and_then(|narrowing| narrowing.guards.first()) {
        Some(guard) => text_of(&site.file, guard.span),
        None if site.symbol.is_empty() => lex(&text_of(&site.file, site.item)).unwrap().0.text(0).to_owned(),
        None => site.symbol.clone(),
    }
}

/// Checks that each marked text makes us watch exactly the things listed beside it, or else widen.
#[track_caller]
pub fn assert_watched(cases: &[(&str, &str)]) {
    let mut mistakes = String::new();
    for (marked, expected) in cases {
        let Analysed { code, dir: _dir, .. } = analyse_marked(marked);
        let watched: BTreeSet<String> = match code.widened.is_empty() {
            true => code.sites.iter().map(describe).collect(),
            false => ["widened".to_owned()].into(),
        };
        if watched != expected.split(" · ").filter(|each| !each.is_empty()).map(str::to_owned).collect() {
            mistakes += &format!("{marked}\n  should watch {expected:?}, not {watched:?}\n");
        }
    }
    assert!(mistakes.is_empty(), "{mistakes}");
}

#[test]
fn a_site_explains_itself() {
    let Analysed { code, changes, .. } =
        analyse_marked("const LIMIT: u8 = «1|2»;\nconst TWICE: u8 = LIMIT;\nfn check() { TWICE; }");
    assert_eq!(changes.iter().map(|change| (change.at.line, change.level)).collect::<Vec<_>>(), [(1, Level::Item)]);
    let touch = &code.sites[0].reach.touch;
    assert_eq!(touch.at.to_string(), "lib.rs:3");
    assert_eq!(touch.chain, ["const `LIMIT` changed", "used by const `TWICE`", "used by fn `check`"]);
    assert_eq!(code.edited_lines().count(), 0);
}

/// How the change reaches the doctests whose fences are at `lines` of `lib.rs`.
fn doctests<const N: usize>(marked: &str, lines: [u32; N]) -> [Option<Novelty>; N] {
    let Analysed { code, dir, .. } = analyse_marked(marked);
    let at = SourceLine { path: "lib.rs".to_owned(), line: 1 };
    let any_file = Reach { change: ChangeId(0), touch: Touch { at, chain: Vec::new() } };
    lines.map(|line| code.doctest(&dir.path().join("lib.rs"), line, Some(&any_file)).map(|(novelty, _)| novelty))
}

#[test]
fn a_doctest_is_judged_by_its_text() {
    let example = |code: &str| format!("/// ```\n/// {code}\n/// ```\n");
    let docs = ["f(«1|2»)", "lib::LIMIT", "f(3)", "include!(\"setup.rs\");"].map(example).concat();
    assert_eq!(
        doctests(&format!("{docs}pub const LIMIT: u8 = «1|2»;"), [1, 4, 7, 10]),
        [Some(Novelty::Edited), Some(Novelty::Unchanged), None, Some(Novelty::Unchanged)]
    );
}

#[test]
fn an_edit_to_a_doctest_that_is_not_in_plain_sight_reaches_it() {
    for marked in [
        "#[cfg_attr(unix, doc = \"```\")]\n/// f(«1|2»)\n/// ```\nfn f() {}",
        "#[cfg_attr(unix, doc = \"```\")]\n/// f(«1|2»)\n#[cfg_attr(unix, doc = \"```\")]\nfn f() {}",
        "/// ```\n#[cfg_attr(unix, doc = \"f(«1|2»)\")]\n/// ```\nfn f() {}",
        "#[doc = r\"\n```\nf(«1|2»)\n```\n\"]\nfn f() {}",
        "//! ```\n#![doc = include_str!(\"basic.rs\")]\n//! ```\n-- basic.rs\nfn main() { «1|2»; }",
    ] {
        assert!(doctests(marked, [1])[0].is_some(), "{marked}");
    }
}

#[test]
fn what_cannot_be_parsed_widens_and_never_crashes() {
    let nested =
        |open: &str, close: &str, depth| format!("fn f() {{ let x: {}0{}; }}", open.repeat(depth), close.repeat(depth));
    let value = |open, close, depth| nested(open, close, depth).replacen(':', " =", 1).into_bytes();
    let refused = [
        (b"fn f() { \xff }".to_vec(), "is not UTF-8 text"),
        (b"fn f() { \"".to_vec(), "does not parse"),
        (value("(", ")", 100_000), "nests too deeply"),
        (value("- ", "", 5000), "nests too deeply"),
        (value("|a, b| ", "", 5000), "nests too deeply"),
        (value("", " + 1", 5000), "nests too deeply"),
        (value("if a { 1 } else ", "", 5000), "nests too deeply"),
        (nested("A<B, ", ">", 5000).into_bytes(), "nests too deeply"),
    ];
    for (source, why) in refused {
        let Analysed { code, changes, .. } = analyse(&[("lib.rs", b"fn f() {}".to_vec(), source)]);
        assert!(code.widened.len() == 1 && changes[0].description.contains(why), "{changes:?}");
    }
    for source in [
        value("(", ")", 450),
        value("- ", "", 4000),
        value("|a, b| ", "", 2000),
        nested("A<B, ", ">", 4000).into_bytes(),
    ] {
        assert!(analyse(&[("lib.rs", b"fn f() {}".to_vec(), source)]).code.widened.is_empty());
    }
}

/// Holds every kind of item and statement, and nothing whose spacing or place a macro could see.
const SAMPLE: &str = r#"
    use std::{cmp::min, fmt::Write as _};
    pub const LIMIT: usize = 4 << 2;
    static NAMES: [&str; 2] = ["a b", r"c"];
    #[derive(Clone)] #[repr(u8)] pub enum Mode { Fast = 1, Safe }
    pub struct Pair<'a, T: Copy>(pub &'a T, Vec<Vec<T>>);
    pub trait Shape where Self: Sized { const SIDES: u8; type Unit; fn area(&self) -> u32 { 0 } }
    impl Shape for Mode { const SIDES: u8 = 3; type Unit = (u8,); }
    mod inner {
        pub(crate) async fn total(items: &[u32], mut sum: u32) -> Option<u32> {
            fn half(x: u32) -> u32 { x / 2 }
            'all: for item in items.iter().map(|item| *item + 1) {
                let Some(next) = sum.checked_add(item) else { break 'all };
                match next { 0..=9 if sum > 1 && item != 2 => continue, 10 => sum -= 1, _ => { sum = half(next); } }
            }
            if sum == 0 { return None; } else if sum < 5 { assert!(sum > 0, "{sum}"); }
            Some(ready(sum).await?)
        }
    }
"#;

fn sample_tokens() -> Vec<String> {
    let tokens = lex(SAMPLE).unwrap().0;
    tokens.all().map(|at| tokens.text(at).to_owned()).collect()
}

fn compare_with_sample(head: &str) -> Analysed {
    analyse(&[("lib.rs", SAMPLE.into(), head.into())])
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn reformatting_changes_nothing(gaps in prop::collection::vec(0..6usize, sample_tokens().len()), has_mark: bool) {
        let mut head = if has_mark { "\u{feff}" } else { "" }.to_owned();
        let tokens = sample_tokens();
        for (at, gap) in gaps.into_iter().enumerate() {
            let is_one_operator = tokens[at] == "-" && tokens[at + 1] == "=";
            head += &tokens[at];
            head += if is_one_operator { "" } else { [" ", "\n", "\r\n", "\t ", " /* é */ ", " // note\n"][gap] };
        }
        let Analysed { code, changes, .. } = compare_with_sample(&head);
        prop_assert!(changes.is_empty() && code.sites.is_empty(), "{changes:?}");
    }
}

#[test]
fn any_edit_to_any_token_is_a_change() {
    let tokens = lex(SAMPLE).unwrap().0;
    for at in tokens.all() {
        let span = tokens.span(&(at..at + 1));
        let line_start: usize = SAMPLE.split_inclusive('\n').take(span.start.line as usize - 1).map(str::len).sum();
        let start = line_start + span.start.column as usize - 1;
        let other = match tokens.list[at].kind {
            TokenKind::Word => "other",
            TokenKind::Lifetime => "'other",
            TokenKind::Literal => "77",
            _ => "%",
        };
        for replacement in [other, ""] {
            let head = [&SAMPLE[..start], replacement, &SAMPLE[start + tokens.text(at).len()..]].concat();
            assert!(
                !compare_with_sample(&head).changes.is_empty(),
                "{:?} at {span:?} to {replacement:?}",
                tokens.text(at)
            );
        }
    }
}
