//! Writing, reading and deleting whole runs.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::pack::{pack, pack_json, unpack, unpack_json};
use super::roster::Roster;
use super::sql::{Database, Row, Value, values};
use super::stored::StoredRun;
use super::{Error, Result};
use crate::config::store::Settings;

const COLUMNS: &str = "rosters, id, started, duration, host, configuration, tree, commit_id, branch, on_default_branch, \
                       base_commit, base_tree, shard, blocked, details, outcomes";

/// Adds `run` unless it is there, and says whether it did. Call it inside [`Database::write`].
pub fn insert(database: &mut Database, run: &StoredRun) -> Result<bool> {
    let ids: Vec<_> = run.rosters.iter().map(|roster| roster.id.as_str()).collect();
    let sql = format!(
        "INSERT INTO deflake_runs ({COLUMNS}, failed_tests)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)
         ON CONFLICT (id) DO NOTHING RETURNING id"
    );
    let row = values![
        &ids.join(" "),
        &run.id,
        run.started,
        run.duration.as_micros() as i64,
        &run.host,
        &run.configuration,
        &run.tree,
        &run.commit,
        &run.branch,
        run.on_default_branch,
        &run.base_commit,
        &run.base_tree,
        &run.shard,
        run.blocked,
        if run.details.is_empty() { Vec::new() } else { pack_json(&run.details) },
        pack(&[&run.passes[..], &run.steps].concat()),
        run.details.iter().filter(|detail| !detail.errors.is_empty()).count() as i64,
    ];
    if database.query(&sql, row)?.is_empty() {
        return Ok(false);
    }
    let mut known = database.query_list("SELECT id FROM deflake_rosters WHERE id IN ({list})", &[], &ids)?;
    let known: HashSet<_> = known.iter_mut().map(Row::text).collect::<Result<_>>()?;
    for roster in run.rosters.iter().filter(|roster| !known.contains(&roster.id)) {
        database
            .query("INSERT INTO deflake_rosters (id, tests) VALUES ($1, $2)", values![&roster.id, roster.encode()])?;
    }
    Ok(true)
}

/// The latest `limit` runs that meet `condition`, latest first.
pub fn select(database: &mut Database, condition: &str, parameters: &[Value], limit: u32) -> Result<Vec<StoredRun>> {
    let sql = format!("SELECT {COLUMNS} FROM deflake_runs WHERE {condition} ORDER BY started DESC LIMIT {limit}");
    let rows = database.query(&sql, parameters)?;
    decode_all(database, rows)
}

pub fn select_by_id(database: &mut Database, ids: &[String]) -> Result<Vec<StoredRun>> {
    let rows = database.query_list(&format!("SELECT {COLUMNS} FROM deflake_runs WHERE id IN ({{list}})"), &[], ids)?;
    decode_all(database, rows)
}

fn decode_all(database: &mut Database, mut rows: Vec<Row>) -> Result<Vec<StoredRun>> {
    let lists: Vec<_> = rows.iter_mut().map(Row::text).collect::<Result<_>>()?;
    let ids = lists.iter().flat_map(|list| list.split_ascii_whitespace());
    let missing: BTreeSet<_> = ids.filter(|id| !database.rosters.contains_key(*id)).collect();
    let missing = Vec::from_iter(missing);
    for mut row in database.query_list("SELECT id, tests FROM deflake_rosters WHERE id IN ({list})", &[], &missing)? {
        let id = row.text()?;
        let roster = Roster::decode(&id, &row.bytes()?)?;
        database.rosters.insert(id, Arc::new(roster));
    }
    let mut runs = Vec::with_capacity(rows.len());
    for (list, row) in lists.iter().zip(rows) {
        // A run whose rosters are gone was deleted by another process between the two queries.
        if let Some(rosters) = list.split_ascii_whitespace().map(|id| database.rosters.get(id).cloned()).collect() {
            runs.push(decode(rosters, row)?);
        }
    }
    Ok(runs)
}

fn decode(rosters: Vec<Arc<Roster>>, mut row: Row) -> Result<StoredRun> {
    let count: usize = rosters.iter().map(|roster| roster.tests.len()).sum();
    let mut run = StoredRun {
        rosters,
        id: row.text()?,
        started: row.time()?,
        duration: Duration::from_micros(row.integer()?.unsigned_abs()),
        host: row.text()?,
        configuration: row.text()?,
        tree: row.optional_text()?,
        commit: row.optional_text()?,
        branch: row.optional_text()?,
        on_default_branch: row.integer()? == 1,
        base_commit: row.optional_text()?,
        base_tree: row.optional_text()?,
        shard: row.optional_text()?,
        blocked: row.integer()? == 1,
        details: match row.bytes()? {
            packed if packed.is_empty() => Vec::new(),
            packed => unpack_json(&packed)?,
        },
        passes: unpack(&row.bytes()?)?,
        steps: Vec::new(),
    };
    if run.passes.len() != 2 * count {
        return Err(Error::Damaged("a run's results do not match its tests".to_owned()));
    }
    run.steps = run.passes.split_off(count);
    Ok(run)
}

/// The moment `span` before `time`.
pub fn before(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_sub(span).unwrap_or(Timestamp::MIN)
}

pub fn after(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}

/// Applies retention. Call it inside [`Database::write`].
///
/// Finding unused rosters reads every run, so nothing is deleted until a limit is passed by a twentieth.
///
/// Unless `settings` are those of the default branch, its runs are left alone: anybody can write a branch's settings.
pub fn prune(database: &mut Database, settings: &Settings, is_trusted: bool) -> Result<()> {
    let (now, keep, most) = (Timestamp::now(), settings.keep.0, i64::from(settings.max_runs.max(1)));
    let (overdue, mut is_due) = (before(now, keep.saturating_add(keep / 20)), false);
    let sql =
        "SELECT COUNT(*), MIN(started) FROM deflake_runs WHERE on_default_branch <= $1 GROUP BY on_default_branch";
    for mut row in database.query(sql, values![is_trusted])? {
        is_due |= row.integer()? > most + most / 20 || row.time()? < overdue;
    }
    if !is_due {
        return Ok(());
    }
    let sql = "DELETE FROM deflake_runs WHERE started < $1 AND on_default_branch <= $2";
    database.query(sql, values![before(now, keep), is_trusted])?;
    for on_default_branch in [false].into_iter().chain(is_trusted.then_some(true)) {
        let sql = "DELETE FROM deflake_runs WHERE on_default_branch = $1 AND id NOT IN
                   (SELECT id FROM deflake_runs WHERE on_default_branch = $1 ORDER BY started DESC LIMIT $2)";
        database.query(sql, values![on_default_branch, most])?;
    }
    let lists = database.texts("SELECT DISTINCT rosters FROM deflake_runs", &[])?;
    let used: HashSet<_> = lists.iter().flat_map(|list| list.split_ascii_whitespace()).collect();
    let mut unused = database.texts("SELECT id FROM deflake_rosters", &[])?;
    unused.retain(|id| !used.contains(id.as_str()));
    database.query_list("DELETE FROM deflake_rosters WHERE id IN ({list})", &[], &unused)?;
    // These outlive the runs that gave rise to them, or an old event would be told again.
    let long_ago = before(now, keep.saturating_mul(2).max(Duration::from_hours(365 * 24)));
    database.query("DELETE FROM deflake_jobs WHERE created < $1", values![long_ago])?;
    database.query("DELETE FROM deflake_ledger WHERE created < $1", values![long_ago])?;
    Ok(())
}
