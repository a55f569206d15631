//! Finds the lock file, which `resolver.lockfile-path` can move out of the workspace's root.

use std::path::{Path, PathBuf};

use toml::Table;

use super::config::Tables;

pub const NAME: &str = "Cargo.lock";

/// `dir` is where cargo starts.
pub(super) fn find(dir: &Path, root: &Path, config: &Tables) -> PathBuf {
    let setting = |table: &Table| table.get("resolver")?.get("lockfile-path")?.as_str().map(PathBuf::from);
    let from_environment = || std::env::var_os("CARGO_RESOLVER_LOCKFILE_PATH").map(PathBuf::from);
    // In a file, it is relative to the folder that holds `.cargo`.
    let from_files =
        || config.files.iter().find_map(|(file, table)| Some(file.ancestors().nth(2)?.join(setting(table)?)));
    let path = config.arguments.iter().find_map(setting).or_else(from_environment).or_else(from_files);
    path.map_or_else(|| root.join(NAME), |path| dir.join(path))
}
