//! Coverage verdicts from LCOV, at file level: a test is touched if it ran any code in a changed file.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use similar::{DiffTag, TextDiff};

use crate::change::Inert;
use crate::git::{Content, Diff, FileDiff, real_path, slashed};
use crate::model::{Attempt, ChangeSummary, Coverage, Level, SourceLine, TestResult, Touch};
use crate::results::{self, lcov};

/// The changed files that may affect a test.
pub struct Changes {
    root: PathBuf,
    /// `None` if there is no base.
    files: Option<Vec<Changed>>,
}

struct Changed {
    path: String,
    /// Where code was added or edited; `None` if some is gone, or the file is not text.
    lines: Option<Vec<u32>>,
}

impl Changed {
    fn new(file: &FileDiff) -> Self {
        let lines = match (file.old.bytes(), &file.new) {
            (Some(old), Content::Bytes(new)) if old != new => {
                edited_lines(&String::from_utf8_lossy(old), &String::from_utf8_lossy(new))
            }
            _ => None,
        };
        Self { path: slashed(&file.path), lines }
    }

    fn at(&self) -> SourceLine {
        SourceLine { path: self.path.clone(), line: self.lines.iter().flatten().next().copied().unwrap_or(1) }
    }
}

/// `None` if any were deleted, as nothing says whether the coverage tool could see those. What looks like a comment in
/// one language is a macro in another, so only blank lines are passed over.
fn edited_lines(old: &str, new: &str) -> Option<Vec<u32>> {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_slices(&old, &new);
    let mut lines = Vec::new();
    for (_, removed, added) in diff.ops().iter().map(|it| it.as_tag_tuple()).filter(|it| it.0 != DiffTag::Equal) {
        let added: Vec<_> = added.filter(|&index| !new[index].trim().is_empty()).collect();
        if old[removed].iter().filter(|line| !line.trim().is_empty()).count() > added.len() {
            return None;
        }
        lines.extend(added.into_iter().map(|index| index as u32 + 1));
    }
    Some(lines)
}

pub fn summaries(diff: &Diff) -> Vec<ChangeSummary> {
    let summary = |file: &FileDiff| {
        let at = SourceLine { path: slashed(&file.path), line: 1 };
        ChangeSummary { description: file.description(), at, level: Level::File }
    };
    diff.files.iter().map(summary).collect()
}

/// What the LCOV files of one command say of the changed files, which are known by their index.
#[derive(Default)]
pub struct Traces {
    /// By the normalised name in `TN:`, for each name under which anything at all ran.
    ran: HashMap<String, BTreeSet<usize>>,
    /// The lines that the coverage tool can see, and whether any test ran each.
    visible: HashMap<usize, HashMap<u32, bool>>,
    /// What ran under no test's name, such as at start-up.
    unowned: BTreeSet<usize>,
}

impl Changes {
    pub fn new(diff: Option<&Diff>, inert: &[String]) -> Result<Self, globset::Error> {
        // Even documentation may be read by a test, and LCOV would not show it.
        let inert = Inert::new(inert)?;
        let files =
            |diff: &Diff| diff.files.iter().filter(|it| !inert.is_declared(&it.path)).map(Changed::new).collect();
        Ok(Self { root: diff.map(|diff| diff.root.clone()).unwrap_or_default(), files: diff.map(files) })
    }

    pub fn is_empty(&self) -> bool {
        self.files.as_ref().is_some_and(Vec::is_empty)
    }

    fn files(&self) -> &[Changed] {
        self.files.as_deref().unwrap_or_default()
    }

    /// Reads what a command that ran `tests` in `dir` wrote.
    pub fn trace(&self, paths: &[PathBuf], dir: &Path, tests: &[TestResult]) -> Result<Traces, results::Error> {
        let (mut traces, mut resolved) = (Traces::default(), HashMap::new());
        for path in paths {
            lcov::read(path, |section| {
                let files = resolved.entry(section.source.clone()).or_insert_with(|| self.named(&section.source, dir));
                if section.ran {
                    traces.ran.entry(normalise(&section.test)).or_default().extend(&*files);
                }
                for &file in &*files {
                    let visible = traces.visible.entry(file).or_default();
                    section.lines.iter().for_each(|&(line, ran)| *visible.entry(line).or_default() |= ran);
                }
            })?;
        }
        let owned: BTreeSet<_> = tests.iter().flat_map(aliases).filter(|alias| !alias.is_empty()).collect();
        let unowned = traces.ran.iter().filter(|(name, _)| !owned.contains(*name));
        traces.unowned = unowned.flat_map(|(_, files)| files).copied().collect();
        Ok(traces)
    }

    /// The changed files that `source` may mean. A path that is not on this disk may be from another root.
    fn named(&self, source: &str, dir: &Path) -> Vec<usize> {
        let source = PathBuf::from(source.replace('\\', "/"));
        let real = dir.join(&source).is_file().then(|| real_path(&dir.join(&source)));
        let is_it = |path: &Path| match real.as_ref().and_then(|real| real.strip_prefix(&self.root).ok()) {
            Some(relative) => relative == path,
            None => source.ends_with(path) || path.ends_with(&source),
        };
        (0..self.files().len()).filter(|&index| is_it(Path::new(&self.files()[index].path))).collect()
    }

    /// Why coverage cannot clear any test, going by the whole suite's `traces`.
    ///
    /// A line that the tool does not see may be data, a macro or a constant, which act without their file running.
    pub fn gap(&self, traces: &Traces) -> Option<String> {
        let Some(files) = &self.files else { return Some("there is no base to compare with".to_owned()) };
        if traces.ran.is_empty() {
            return Some("the command wrote no LCOV file in which anything ran".to_owned());
        }
        files.iter().enumerate().find_map(|(index, file)| match (&file.lines, traces.visible.get(&index)) {
            (Some(lines), Some(visible)) => {
                let line = lines.iter().find(|line| !visible.contains_key(line))?;
                Some(format!("`{}:{line}` changed, and the LCOV files have no such line", file.path))
            }
            _ => Some(format!("`{}` changed, and the LCOV files do not cover all that it had", file.path)),
        })
    }

    /// Changed lines that the tool can see and no test ran.
    pub fn unexecuted(&self, traces: &Traces) -> Vec<SourceLine> {
        let lines = self.files().iter().enumerate().flat_map(|(index, file)| {
            let never_ran = move |line: &&u32| traces.visible.get(&index).and_then(|it| it.get(line)) == Some(&false);
            file.lines.iter().flatten().filter(never_ran).map(|&line| SourceLine { path: file.path.clone(), line })
        });
        lines.collect()
    }

    /// Fills in the coverage of `attempt`. `own` is what its test ran, if the traces single it out.
    pub fn mark(&self, attempt: &mut Attempt, own: Option<BTreeSet<usize>>, traces: &Traces, gap: Option<&String>) {
        let touch = |&index: &usize| Touch {
            at: self.files()[index].at(),
            chain: vec!["this file changed, and the test ran code in it".to_owned()],
        };
        attempt.touched = own.iter().flatten().map(touch).collect();
        let may_have_run = if own.is_some() { !traces.unowned.is_empty() } else { traces.ran_a_change() };
        (attempt.coverage, attempt.coverage_gap) = match gap {
            _ if !attempt.touched.is_empty() => (Coverage::Touched, None),
            None if !may_have_run && !traces.ran.is_empty() => (Coverage::Untouched, None),
            gap => (Coverage::Unknown, gap.cloned()),
        };
    }
}

impl Traces {
    pub fn ran_a_change(&self) -> bool {
        self.ran.values().any(|files| !files.is_empty())
    }

    /// What ran under the test's name.
    pub fn of(&self, test: &TestResult) -> Option<BTreeSet<usize>> {
        let own = aliases(test).filter(|alias| !alias.is_empty()).filter_map(|alias| self.ran.get(&alias));
        own.cloned().reduce(|all, more| &all | &more)
    }

    /// What ran under any name, all of which is the test's if it ran alone.
    pub fn all(&self) -> Option<BTreeSet<usize>> {
        Some(self.ran.values().flatten().copied().collect())
    }
}

/// LCOV allows only letters, digits and `_` in a name, so tools replace the rest.
fn normalise(name: &str) -> String {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

fn aliases(test: &TestResult) -> impl Iterator<Item = String> {
    let in_file = test.source.iter().map(|source| format!("{source} {}", test.name));
    [test.name.clone(), format!("{} {}", test.id.binary, test.name)].into_iter().chain(in_file).map(|it| normalise(&it))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{Strategy, TestId};

    /// The coverage of the test `t.a` when line 2 of `src/x.js` has changed.
    fn coverage(lcov: &[(&str, &str, &str)]) -> Coverage {
        let dir = tempfile::tempdir().unwrap();
        let section = |(test, source, lines): &(_, _, _)| format!("TN:{test}\nSF:{source}\n{lines}\nend_of_record\n");
        let path = dir.path().join("lcov.info");
        std::fs::write(&path, lcov.iter().map(section).collect::<String>()).unwrap();
        let [old, new] = ["a\nb\n", "a\nB\n\n"].map(|text| Content::Bytes(text.into()));
        let files = vec![FileDiff { path: "src/x.js".into(), old, new }];
        let changes = Changes::new(Some(&Diff { root: dir.path().into(), files, ..Diff::default() }), &[]).unwrap();
        let mut attempt = Attempt::unwatched(Strategy::First, Duration::ZERO, None);
        let tests = ["a", "b"].map(|name| TestResult::new(TestId::new("t", name), name, attempt.clone()));
        let traces = changes.trace(&[path], dir.path(), &tests).unwrap();
        changes.mark(&mut attempt, traces.of(&tests[0]), &traces, changes.gap(&traces).as_ref());
        attempt.coverage
    }

    #[test]
    fn a_test_is_untouched_only_if_nothing_could_have_run_the_change_for_it() {
        let elsewhere = ("t::a", "src/y.js", "DA:1,1");
        for (lcov, expected) in [
            (&[elsewhere, ("b", "src/x.js", "DA:2,1")][..], Coverage::Untouched),
            (&[("", "src/y.js", "DA:1,1"), ("", "src/x.js", "DA:2,0")], Coverage::Untouched),
            (&[("t_a", "/build/src/x.js", "DA:1,1\nDA:2,0")], Coverage::Touched),
            (&[elsewhere, ("", "src/x.js", "DA:2,1")], Coverage::Unknown),
            (&[elsewhere, ("before all", "src/x.js", "DA:2,1")], Coverage::Unknown),
            (&[elsewhere, ("b", "src/x.js", "DA:1,1")], Coverage::Unknown),
            (&[("b", "src/x.js", "DA:2,1")], Coverage::Unknown),
            (&[("a", "src/x.js", "DA:2,0")], Coverage::Unknown),
            (&[elsewhere], Coverage::Unknown),
        ] {
            assert_eq!(coverage(lcov), expected, "{lcov:?}");
        }
    }

    #[test]
    fn only_blank_lines_are_passed_over() {
        assert_eq!(edited_lines("a\nb\nc\n", "a\nc\n"), None);
        assert_eq!(edited_lines("a\n# define N 1\n", "a\n# define N 2\n\n"), Some(vec![2]));
    }
}
