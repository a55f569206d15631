//! `quarantine add | remove | list`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use deflake_core::cargo::{self, Options, Workspace};
use deflake_core::change::source::ignore;
use deflake_core::config::Span;
use deflake_core::git::{real_path, slashed};
use deflake_core::health::quarantine::{self, Entry, Quarantine, day_after};
use deflake_core::health::replace_file;
use deflake_core::session::Home;
use deflake_core::store::overview::TestHistory;
use jiff::civil::Date;

use super::{one_line, print};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Quarantine a test, or update its entry
    Add(Add),
    /// Make a test's failures block again
    Remove {
        /// Its id or name
        test: String,
    },
    /// Show the list
    List {
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Debug, clap::Args)]
pub struct Add {
    /// Its name, or its id (`binary$name`, in single quotes)
    test: String,
    /// Why; needed for a new entry
    #[arg(long)]
    reason: Option<String>,
    /// Who is to fix it
    #[arg(long)]
    owner: Option<String>,
    /// Where the fix is tracked
    #[arg(long)]
    ticket: Option<String>,
    /// A date, a length of time such as 14d, or `never` [default: 30d, or the `expiry` setting]
    #[arg(long, value_name = "WHEN", value_parser = expiry)]
    expires: Option<Expiry>,
    /// Also write `#[ignore]` on the test, so that `cargo test` skips it too
    #[arg(long)]
    ignore: bool,
}

#[derive(Clone, Copy, Debug)]
struct Expiry(Option<Date>);

fn expiry(text: &str) -> Result<Expiry, &'static str> {
    match (text, text.parse(), text.parse()) {
        ("never", ..) => Ok(Expiry(None)),
        (_, Ok(date), _) if date < day_after(Default::default()) => Err("that day has passed"),
        (_, Ok(date), _) => Ok(Expiry(Some(date))),
        (_, _, Ok(Span(span))) => Ok(Expiry(Some(day_after(span)))),
        _ => Err("expected a date such as 2030-01-31, a length of time such as 14d, or `never`"),
    }
}

impl Command {
    pub fn run(self, home: &Home) -> anyhow::Result<()> {
        let list = Quarantine::load(&home.root)?;
        match self {
            Self::Add(add) => add.run(home, list),
            Self::Remove { test } => remove(home, list, &test),
            Self::List { json: true } => Ok(print(&format!("{:#}\n", as_json(&list)))?),
            Self::List { json: false } => Ok(print(&as_text(&list)?)?),
        }
    }
}

impl Add {
    fn run(self, home: &Home, mut list: Quarantine) -> anyhow::Result<()> {
        ensure!(!self.test.trim().is_empty(), "name the test to quarantine");
        let history = look_up(home, &self.test)?;
        let id = history.as_ref().map_or(self.test.clone(), |history| history.id.to_string());
        let old = list.entries().iter().find(|entry| entry.id == id || entry.id == self.test).cloned();
        let reason = self.reason.or_else(|| Some(old.as_ref()?.reason.clone()));
        let expires = match (self.expires, &old) {
            (Some(Expiry(date)), _) => date,
            (None, Some(old)) if !old.has_expired() => old.expires,
            (None, _) => Some(day_after(home.settings.quarantine.expiry.0)),
        };
        let old = old.unwrap_or_else(|| Entry { id, ..Entry::default() });
        let mut entry = Entry {
            reason: reason.context("a new entry needs a reason; give one with --reason")?,
            owner: self.owner.or(old.owner),
            ticket: self.ticket.or(old.ticket),
            expires,
            ..old
        };
        let done = format!("Quarantined {} {}", entry.id, until(&entry));
        let wants_ignore = self.ignore || home.settings.quarantine.write_ignore || entry.ignored_in.is_some();
        let source = wants_ignore.then(|| ignored_source(home, &entry)).transpose()?;
        entry.ignored_in = source.as_ref().map(|(file, _)| slashed(file.strip_prefix(top(home)).unwrap_or(file)));
        let files = files_of(&entry);
        // The list goes first: an ignored test that is on no list would never be released.
        list.add(entry);
        list.save(&home.root)?;
        source.map(|(file, text)| replace_file(&file, &text)).transpose()?;
        anstream::eprintln!("{}", one_line(&format!("{done}; commit {files}.")));
        Ok(())
    }
}

/// The one test that history knows by `name`. The list needs no history, so there may be none.
fn look_up(home: &Home, name: &str) -> anyhow::Result<Option<TestHistory>> {
    let mut tests = home.store.overview(None, &home.settings).map(|overview| overview.tests).unwrap_or_default();
    let knows_others = !tests.is_empty();
    tests.retain(|test| test.id.is_named(name));
    if tests.len() > 1 {
        bail!(ambiguous(name, tests.iter().map(|test| test.id.to_string())));
    }
    if tests.is_empty() && knows_others {
        anstream::eprintln!("warning: no recorded test has the name or id `{}`; check its spelling", one_line(name));
    }
    Ok(tests.pop())
}

fn ambiguous(name: &str, ids: impl Iterator<Item = String>) -> String {
    one_line(&format!("`{name}` names several tests; give one of these ids: {}", ids.collect::<Vec<_>>().join(", ")))
}

fn remove(home: &Home, mut list: Quarantine, name: &str) -> anyhow::Result<()> {
    let mut ids: Vec<_> = list.entries().iter().map(|entry| entry.id.clone()).collect();
    let is_exact = ids.iter().any(|id| id == name);
    let is_same = |id: &str| id.ends_with(&format!("${name}")) || name.ends_with(&format!("${id}"));
    ids.retain(|id| if is_exact { id == name } else { is_same(id) });
    ensure!(is_exact || ids.len() <= 1, ambiguous(name, ids.into_iter()));
    let entry = ids.first().and_then(|id| list.remove(id));
    let entry = entry.with_context(|| format!("`{}` is not quarantined; see `quarantine list`", one_line(name)))?;
    if let Some(file) = &entry.ignored_in {
        let path = top(home).join(file);
        let restored = fs_err::read_to_string(&path).map_err(anyhow::Error::from);
        match restored.and_then(|source| Ok(entry.restore_in(&source)?)) {
            Ok(text) => replace_file(&path, &text)?,
            // The test may have been moved or deleted, which must not keep its entry on the list.
            Err(cause) => {
                anstream::eprintln!("{}", one_line(&format!("warning: remove its #[ignore] yourself: {cause}")))
            }
        }
    }
    list.save(&home.root)?;
    anstream::eprintln!("{}", one_line(&format!("Released {}; commit {}.", entry.id, files_of(&entry))));
    Ok(())
}

/// The file that holds the entry's test, and its text with the test ignored.
fn ignored_source(home: &Home, entry: &Entry) -> anyhow::Result<(PathBuf, String)> {
    let workspace = Workspace::load(&home.root, Options::default()).context("only a Rust test can be ignored")?;
    let wanted = entry.id.split_once('$').map(|(binary, _)| cargo::selector(binary));
    let mut files = BTreeSet::new();
    for package in &workspace.metadata.packages {
        let is_wanted = |name: &str, kinds: &[String]| match &wanted {
            None => true,
            Some((its_package, _)) if *its_package != package.name.as_str() => false,
            Some((_, words)) => match &words[..] {
                [flag, its_name] => its_name == name && kinds.iter().any(|kind| *kind == flag[2..]),
                _ => kinds.iter().any(|kind| kind.ends_with("lib") || kind == "proc-macro"),
            },
        };
        for target in &package.targets {
            if is_wanted(&target.name, &target.kind.iter().map(ToString::to_string).collect::<Vec<_>>()) {
                files.extend(ignore::file_of(&real_path(target.src_path.as_std_path()), entry.name()));
            }
        }
    }
    let edit = |file: PathBuf| Some((entry.ignore_in(&fs_err::read_to_string(&file).ok()?).ok()?, file));
    let mut edits: Vec<_> = files.into_iter().filter_map(edit).collect();
    let name = one_line(entry.name());
    ensure!(edits.len() <= 1, "several binaries have a test `{name}`; give its id, `binary${name}`");
    let (text, file) = edits.pop().with_context(|| {
        format!("no test function `{name}` was found to ignore; if a macro makes it, quarantine it without ignoring it")
    })?;
    Ok((file, text))
}

/// What the paths in entries are relative to.
fn top(home: &Home) -> &Path {
    home.repo.as_ref().map_or(&home.root, |repo| repo.root())
}

fn files_of(entry: &Entry) -> String {
    entry.ignored_in.iter().map(String::as_str).chain([quarantine::PATH]).collect::<Vec<_>>().join(" and ")
}

fn until(entry: &Entry) -> String {
    match entry.expires {
        Some(date) if entry.has_expired() => format!("EXPIRED after {date}"),
        Some(date) => format!("until {date}"),
        None => "with no expiry".to_owned(),
    }
}

fn as_text(list: &Quarantine) -> Result<String, std::fmt::Error> {
    let mut text = if list.entries().is_empty() { "No test is quarantined.\n".to_owned() } else { String::new() };
    for entry in list.entries() {
        let facts: Vec<_> =
            [Some(until(entry)), entry.owner.clone(), entry.ticket.clone()].into_iter().flatten().collect();
        writeln!(text, "{}  ({})\n    {}", one_line(&entry.id), one_line(&facts.join("; ")), one_line(&entry.reason))?;
    }
    Ok(text)
}

fn as_json(list: &Quarantine) -> serde_json::Value {
    let entry = |entry: &Entry| {
        let Entry { id, reason, owner, ticket, expires, .. } = entry;
        serde_json::json!({"id": id, "reason": reason, "owner": owner, "ticket": ticket, "expires": expires, "expired": entry.has_expired()})
    };
    list.entries().iter().map(entry).collect()
}
