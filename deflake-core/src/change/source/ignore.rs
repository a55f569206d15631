//! Puts `#[ignore]` on a test and takes it off, leaving every other byte of the file as it is.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Position;
use super::syntax::{Item, Kind, Outline, SyntaxError, normalise, with_deep_stack};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("its file {0}")]
    Syntax(#[from] SyntaxError),
    #[error("no function declares the test `{0}`; a macro may make it, so ignore it by hand")]
    NotFound(String),
}

/// The file that holds the test which libtest calls `test_name`, in the crate whose root is the file `root`.
pub fn file_of(root: &Path, test_name: &str) -> Option<PathBuf> {
    let (mut file, mut folder) = (root.to_owned(), root.parent()?.to_owned());
    let mut modules = segments(test_name);
    modules.pop();
    let (mut outline, mut parent) = (parse(&std::fs::read_to_string(&file).ok()?).ok()?, None);
    for name in modules {
        let is_it = |&index: &usize| {
            let item = &outline.items[index];
            item.name == name && matches!(item.kind, Kind::InlineModule | Kind::FileModule)
        };
        let index = outline.children(parent).find(is_it)?;
        if outline.items[index].kind == Kind::InlineModule {
            (folder, parent) = (folder.join(name), Some(index));
            continue;
        }
        let base = if parent.is_some() { &folder } else { file.parent()? };
        let stated = outline.items[index].marks.paths.iter().map(|path| base.join(path));
        let plain = folder.join(format!("{name}.rs"));
        let found = stated.chain([plain.clone(), folder.join(name).join("mod.rs")]).find(|path| path.is_file())?;
        folder = if found == plain { folder.join(name) } else { found.parent()?.to_owned() };
        (outline, parent) = (parse(&std::fs::read_to_string(&found).ok()?).ok()?, None);
        file = found;
    }
    Some(file)
}

/// `source` with the test ignored for `reason`. A test that is ignored already stays as it is.
pub fn add(source: &str, test_name: &str, reason: &str) -> Result<String, Error> {
    let outline = parse(source)?;
    let attribute = format!("#[ignore = {reason:?}]");
    let mut edited = source.to_owned();
    for test in tests(&outline, test_name)?.into_iter().rev() {
        let (attributes, keyword) = attributes(&outline, test);
        if !attributes.iter().any(|range| outline.tokens.text(range.start + 2) == "ignore") {
            let at = offset(source, outline.tokens.start(keyword));
            let indent = &source[line_start(source, at)..at];
            let newline = if source.contains("\r\n") { "\r\n" } else { "\n" };
            let gap = if indent.trim().is_empty() { format!("{newline}{indent}") } else { " ".to_owned() };
            edited.insert_str(at, &format!("{attribute}{gap}"));
        }
    }
    Ok(edited)
}

/// `source` without the test's `#[ignore = "..."]`, if the reason starts with `prefix`: others' reasons still hold.
pub fn remove(source: &str, test_name: &str, prefix: &str) -> Result<String, Error> {
    let outline = parse(source)?;
    let (tokens, quoted) = (&outline.tokens, format!("{prefix:?}"));
    let is_ours = |range: &Range<usize>| {
        tokens.text(range.start + 2) == "ignore"
            && tokens.text(range.start + 4).starts_with(&quoted[..quoted.len() - 1])
    };
    let mut edited = source.to_owned();
    for test in tests(&outline, test_name)?.into_iter().rev() {
        for range in attributes(&outline, test).0.into_iter().rev().filter(is_ours) {
            let span = tokens.span(&range);
            let rest = source[offset(source, span.end)..].trim_start();
            edited.replace_range(offset(source, span.start)..source.len() - rest.len(), "");
        }
    }
    Ok(edited)
}

fn parse(source: &str) -> Result<Outline, SyntaxError> {
    with_deep_stack(|| Outline::parse(&normalise(source.as_bytes())?, &Default::default()))
}

fn segments(test_name: &str) -> Vec<&str> {
    test_name.split("::").map(super::syntax::canonical).collect()
}

/// The test functions whose path in the file is the longest ending of the name: several, if under different `cfg`s.
fn tests<'a>(outline: &'a Outline, test_name: &str) -> Result<Vec<&'a Item>, Error> {
    let segments = segments(test_name);
    let depth = |item: &'a Item| {
        let path: Vec<_> = std::iter::successors(Some(item), |item| Some(&outline.items[item.parent?])).collect();
        let is_ending = path.len() <= segments.len()
            && path.iter().zip(segments.iter().rev()).all(|(item, name)| item.name == *name);
        (item.marks.test && item.function().is_some() && is_ending).then_some(path.len())
    };
    let deepest = outline.items.iter().filter_map(depth).max().ok_or_else(|| Error::NotFound(test_name.to_owned()))?;
    Ok(outline.items.iter().filter(|item| depth(item) == Some(deepest)).collect())
}

/// The tokens of each of the item's attributes, and the first token after them.
fn attributes(outline: &Outline, item: &Item) -> (Vec<Range<usize>>, usize) {
    let (tokens, mut found, mut at) = (&outline.tokens, Vec::new(), item.tokens.start);
    while tokens.list[at].quoted {
        let end = if tokens.text(at) == "#" { tokens.after_group(at + 1) } else { at + 1 };
        found.extend((end > at + 1).then_some(at..end));
        at = end;
    }
    (found, at)
}

fn line_start(source: &str, at: usize) -> usize {
    source[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

fn offset(source: &str, position: Position) -> usize {
    let text = source.strip_prefix('\u{feff}').unwrap_or(source);
    let earlier: usize = text.split_inclusive('\n').take(position.line as usize - 1).map(str::len).sum();
    source.len() - text.len() + earlier + position.column as usize - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_edits_one_place_and_removing_restores_it() {
        let cases = [
            ("t", "#[test]\nfn t() {}\n", "#[test]\n#[ignore = \"flaky: \\\"x\\\"\"]\nfn t() {}\n"),
            (
                "t",
                "\u{feff}/* é */ #[test] fn t() {}",
                "\u{feff}/* é */ #[test] #[ignore = \"flaky: \\\"x\\\"\"] fn t() {}",
            ),
            (
                "outer::b::t",
                "#[test] fn t() {}\r\nmod b {\r\n\t/// Doc.\r\n\t#[tokio::test]\r\n\tasync fn t() {}\r\n}\r\n",
                "#[test] fn t() {}\r\nmod b {\r\n\t/// Doc.\r\n\t#[tokio::test]\r\n\t#[ignore = \"flaky: \\\"x\\\"\"]\r\n\tasync fn t() {}\r\n}\r\n",
            ),
            ("t", "#[test]\n#[ignore = \"slow\"]\nfn t() {}", "#[test]\n#[ignore = \"slow\"]\nfn t() {}"),
        ];
        for (name, before, after) in cases {
            assert_eq!(add(before, name, "flaky: \"x\"").unwrap(), after);
            assert_eq!(remove(after, name, "flaky").unwrap(), before);
        }
    }

    #[test]
    fn a_test_that_no_function_declares_is_an_error() {
        assert_eq!(add("fn t() {} case!(t);", "t", ""), Err(Error::NotFound("t".to_owned())));
        assert_eq!(add("fn t( {}", "t", ""), Err(Error::Syntax(SyntaxError::Invalid)));
    }

    #[test]
    fn a_test_is_found_through_every_kind_of_module() {
        let dir = tempfile::tempdir().unwrap();
        let files = [
            ("lib.rs", "mod a; mod inline { mod b; } #[path = \"other/c.rs\"] mod c;"),
            ("a.rs", "mod deep; mod tests {}"),
            ("a/deep/mod.rs", ""),
            ("inline/b.rs", ""),
            ("other/c.rs", "mod d;"),
            ("other/d.rs", ""),
        ];
        for (path, text) in files {
            std::fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(dir.path().join(path), text).unwrap();
        }
        let cases = [
            ("t", Some("lib.rs")),
            ("a::tests::t", Some("a.rs")),
            ("a::deep::t", Some("a/deep/mod.rs")),
            ("inline::b::t", Some("inline/b.rs")),
            ("c::d::t", Some("other/d.rs")),
            ("absent::t", None),
        ];
        for (name, file) in cases {
            assert_eq!(file_of(&dir.path().join("lib.rs"), name), file.map(|file| dir.path().join(file)), "{name}");
        }
    }
}
