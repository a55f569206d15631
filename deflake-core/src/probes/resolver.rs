//! Decides what each file that a test runs is, and so how it can be watched.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use super::binary::{Binary, Error, Mapped};
use super::lines::{Files, LineTables};
use super::{Plan, Planner, Probe, placement};
use crate::cargo::{Build, Unit, UnitId};
use crate::change::ChangeSet;
use crate::change::source::SiteId;
use crate::git::real_path;

/// Compiler flags after which line tables no longer say where a function's code is.
const BLINDING_FLAGS: &[&str] = &["--icf", "collapse-macro-debuginfo", "mir-opt-level", "inline-mir"];
/// Searching a symbol for this many costs about as much as demangling it.
const FEW_NAMES: usize = 32;

/// Differs whenever a file's content may.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    file: (u64, u64),
    length: u64,
    written: SystemTime,
}

impl Identity {
    #[cfg(unix)]
    fn of(_: &Path, metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        // Unlike the time of modification, no program can set this one back.
        let changed = std::time::Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        Self {
            file: (metadata.dev(), metadata.ino()),
            length: metadata.len(),
            written: SystemTime::UNIX_EPOCH + changed,
        }
    }

    #[cfg(not(unix))]
    fn of(path: &Path, metadata: &Metadata) -> Self {
        let file = (0, crate::model::text::hash(path.as_os_str().as_encoded_bytes()));
        Self { file, length: metadata.len(), written: metadata.modified().unwrap_or_else(|_| SystemTime::now()) }
    }
}

/// Finds the changes of one build in the files that its tests run.
pub struct Resolver {
    changes: Arc<ChangeSet>,
    build: Arc<Build>,
    facts: OnceLock<Facts>,
    by_build_id: OnceLock<HashMap<Vec<u8>, PathBuf>>,
    plans: Mutex<HashMap<Identity, Arc<OnceLock<Arc<Plan>>>>>,
}

/// What is the same for every file, and is worked out when the first is planned.
struct Facts {
    /// What cargo built that can be run or loaded, by its real path.
    programs: HashMap<PathBuf, UnitId>,
    site_files: Files,
    sites_by_file: HashMap<PathBuf, Vec<SiteId>>,
    /// The units that read a file with a site.
    readers: Vec<UnitId>,
    /// The units that may hold code of a site, without line tables that we can trust; and why not.
    opaque: Vec<(UnitId, String)>,
    /// When the first unit with a change was built. An older file elsewhere cannot hold the change.
    first_built: Option<SystemTime>,
}

impl Facts {
    fn gather(changes: &ChangeSet, build: &Build) -> Self {
        let mut spelled: HashMap<&Path, Vec<SiteId>> = HashMap::new();
        for (index, site) in changes.code.sites.iter().enumerate() {
            spelled.entry(&site.file).or_default().push(SiteId(index));
        }
        let reads_site =
            |unit: &Unit| unit.sources.iter().flatten().any(|source| spelled.contains_key(source.as_path()));
        let readers: Vec<_> = build.iter().filter(|(_, unit)| reads_site(unit)).map(|(id, _)| id).collect();
        let may_hold_site =
            |id, unit| readers.iter().any(|&reader| reader == id || changes.code.may_link(unit, &build[reader]));
        let holders = build.iter().filter(|&(id, unit)| unit.is_local() && may_hold_site(id, unit));
        let opaque = holders.filter_map(|(id, unit)| Some((id, opacity(unit, build)?))).collect();
        let changed = readers.iter().chain(changes.units.keys()).flat_map(|&id| &build[id].artifact.filenames);
        let first_built = changed.filter_map(|file| file.metadata().ok()?.modified().ok()).min();

        let mut programs = HashMap::new();
        for (id, unit) in build.iter() {
            let is_loadable =
                |file: &&_| Path::new(file).extension().is_some_and(|end| end == std::env::consts::DLL_EXTENSION);
            let files = unit.artifact.executable.iter().chain(unit.artifact.filenames.iter().filter(is_loadable));
            programs.extend(files.map(|file| (real_path(file.as_std_path()), id)));
        }
        let site_files = Files::new(spelled.keys().copied());
        let mut sites_by_file: HashMap<_, Vec<_>> = HashMap::new();
        spelled.into_iter().for_each(|(file, sites)| sites_by_file.entry(real_path(file)).or_default().extend(sites));
        Self { programs, site_files, sites_by_file, readers, opaque, first_built }
    }
}

/// Why the unit's line tables cannot be trusted, if they cannot.
fn opacity(unit: &Unit, build: &Build) -> Option<String> {
    let why = |unit: &Unit| {
        unit.optimised.then_some("is optimised").or((!unit.has_debug_info).then_some("has no debug info"))
    };
    // A library that a build script uses too is compiled a second time, for the script alone.
    let is_twin = |other: &Unit| {
        other.artifact.target == unit.artifact.target && !other.artifact.profile.test && why(other).is_none()
    };
    let why = why(unit).filter(|_| unit.artifact.profile.test || !build.units.iter().any(is_twin))?;
    Some(format!("`{}` {why}", unit.artifact.target.name))
}

impl Resolver {
    pub fn new(changes: Arc<ChangeSet>, build: Arc<Build>) -> Self {
        Self { changes, build, facts: OnceLock::new(), by_build_id: OnceLock::new(), plans: Mutex::default() }
    }

    fn facts(&self) -> &Facts {
        self.facts.get_or_init(|| Facts::gather(&self.changes, &self.build))
    }

    fn plan_file(&self, path: &Path, written: SystemTime) -> Result<Arc<Plan>, Error> {
        let (facts, real) = (self.facts(), real_path(path));
        if let Some(&unit) = facts.programs.get(&real) {
            return self.plan_unit(unit, path).map(Arc::new);
        }
        // An earlier build of the project, made by the tests themselves, may be older than this one.
        let in_target_dir = || real.ancestors().any(|folder| folder.join(".rustc_info.json").exists());
        let is_old = facts.first_built.is_some_and(|first| written < first);
        if is_old && !real.starts_with(&self.changes.root) && !in_target_dir() {
            return Ok(Arc::new(Plan::Probes(Vec::new())));
        }
        let mapped = Mapped::open(path)?;
        if !mapped.is_rust() {
            return Ok(Arc::new(Plan::Probes(Vec::new())));
        }
        let binary = mapped.parse()?;
        if binary.is_doctest() {
            return self.plan_doctest(&binary).map(Arc::new);
        }
        Ok(match binary.build_id().and_then(|id| self.by_build_id().get(id)) {
            Some(original) => Arc::new(self.plan_unit(facts.programs[original], original)?),
            None => Arc::new(Plan::Blind(format!("{} is a Rust program that this build did not make", path.display()))),
        })
    }

    fn by_build_id(&self) -> &HashMap<Vec<u8>, PathBuf> {
        let build_id = |path: &Path| Some(Mapped::open(path).ok()?.parse().ok()?.build_id()?.to_vec());
        let read = || self.facts().programs.keys().filter_map(|path| Some((build_id(path)?, path.clone()))).collect();
        self.by_build_id.get_or_init(read)
    }

    fn plan_unit(&self, id: UnitId, path: &Path) -> Result<Plan, Error> {
        let (facts, unit) = (self.facts(), &self.build[id]);
        if let Some(reach) = self.changes.units.get(&id) {
            return Ok(Plan::Touched(reach.clone()));
        }
        let holds = |other: UnitId| other == id || self.changes.code.may_link(unit, &self.build[other]);
        if !unit.is_local() || !facts.readers.iter().any(|&reader| holds(reader)) {
            return Ok(Plan::Probes(Vec::new()));
        }
        let opaque = facts.opaque.iter().find(|(other, _)| holds(*other)).map(|(_, why)| why.clone());
        if let Some(why) = opaque.or_else(|| self.blinding_flag()) {
            return Ok(Plan::Blind(why));
        }
        let landmarks = Files::new(unit.sources.iter().flatten().map(PathBuf::as_path).take(64).chain([unit.root()]));
        let tables = LineTables::read(&Mapped::open(path)?.parse()?, &facts.site_files, &landmarks)?;
        Ok(match tables.has_landmark {
            true => Plan::Probes(sorted(self.place(&tables))),
            false => Plan::Blind(format!(
                "the debug info of `{}` is stripped, or names other paths",
                unit.artifact.target.name
            )),
        })
    }

    /// A doctest's own crate has no debug info, and neither have the generic and inline functions compiled into it. They
    /// are found by the names of their symbols, and watched whole.
    fn plan_doctest(&self, binary: &Binary) -> Result<Plan, Error> {
        let facts = self.facts();
        let is_library = |id: UnitId| self.changes.code.may_link(&self.build[id], &self.build[id]);
        let opaque = facts.opaque.iter().find(|(id, _)| is_library(*id)).map(|(_, why)| why.clone());
        if let Some(why) = opaque.or_else(|| self.blinding_flag()) {
            return Ok(Plan::Blind(why));
        }
        let tables = LineTables::read(binary, &facts.site_files, &Files::default())?;
        let located: HashSet<u64> = tables.functions.iter().map(|function| function.entry).collect();
        let libraries: Vec<_> = facts.readers.iter().filter(|&&id| is_library(id)).map(|&id| &self.build[id]).collect();
        let crates: Vec<_> = libraries.iter().map(|unit| unit.artifact.target.name.replace('-', "_")).collect();
        let files: HashSet<_> = libraries.iter().flat_map(|unit| unit.sources.iter().flatten()).collect();
        let mut by_name: HashMap<&str, SiteId> = HashMap::new();
        for (index, site) in self.changes.code.sites.iter().enumerate().filter(|(_, site)| files.contains(&site.file)) {
            by_name.entry(&site.symbol).or_insert(SiteId(index));
        }
        // Demangling is dear, and a mangled name spells out its words.
        let may_match = |symbol: &str| by_name.len() > FEW_NAMES || by_name.keys().any(|name| symbol.contains(name));
        let mut probes = self.place(&tables);
        for (address, symbol) in binary.functions().filter(|(address, _)| !located.contains(address)) {
            if crates.iter().any(|name| symbol.contains(name)) && may_match(symbol) {
                let name = format!("{:#}", rustc_demangle::demangle(symbol));
                let mut words = name.split(|c: char| !c.is_alphanumeric() && c != '_').chain([""]);
                probes.extend(words.find_map(|word| by_name.get(word)).map(|&site| Probe { address, site }));
            }
        }
        Ok(Plan::Probes(sorted(probes)))
    }

    fn place(&self, tables: &LineTables) -> Vec<Probe> {
        let mut probes = Vec::new();
        for (file, rows) in &tables.rows {
            for &site in &self.facts().sites_by_file[file] {
                let addresses = placement::addresses(&self.changes.code.sites[site.0], rows, &tables.functions);
                probes.extend(addresses.into_iter().map(|address| Probe { address, site }));
            }
        }
        probes
    }

    fn blinding_flag(&self) -> Option<String> {
        let flags = &self.build.rustflags;
        // Cargo gives the compiler relative paths for some files, and absolute ones for others.
        let remaps_site = |mapping: &str| {
            let from = Path::new(mapping.rsplit_once('=').map_or(mapping, |(from, _)| from));
            from.is_relative() || self.changes.code.sites.iter().any(|site| site.file.starts_with(from))
        };
        let is_blinding = |index: usize| match flags[index].strip_prefix("--remap-path-prefix") {
            Some(rest) => rest.strip_prefix('=').or(flags.get(index + 1).map(String::as_str)).is_some_and(remaps_site),
            None => BLINDING_FLAGS.iter().any(|flag| flags[index].contains(flag)),
        };
        let index = (0..flags.len()).find(|&index| is_blinding(index))?;
        Some(format!("the compiler flag `{}` hides where code comes from", flags[index]))
    }
}

fn sorted(mut probes: Vec<Probe>) -> Vec<Probe> {
    probes.sort_unstable();
    probes.dedup();
    probes
}

impl Planner for Resolver {
    fn plan(&self, executable: &Path) -> Arc<Plan> {
        let blind = |error: Error| {
            Arc::new(Plan::Blind(format!("{} may hold changed code, but {error}", executable.display())))
        };
        if self.changes.code.sites.is_empty() && self.changes.units.is_empty() {
            return Arc::new(Plan::Probes(Vec::new()));
        }
        let identity = match executable.metadata() {
            Ok(metadata) => Identity::of(executable, &metadata),
            Err(error) => return blind(error.into()),
        };
        let written = identity.written;
        let slot = self.plans.lock().expect("no thread panics with the lock").entry(identity).or_default().clone();
        slot.get_or_init(|| self.plan_file(executable, written).unwrap_or_else(blind)).clone()
    }
}
