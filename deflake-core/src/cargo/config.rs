//! Cargo's configuration as raw tables, for the keys that cargo-config2 does not resolve.

use std::path::{Path, PathBuf};

use toml::Table;

use super::Error;

/// Each list has the highest precedence first. The environment ranks between them.
pub(super) struct Tables {
    /// From `--config`.
    pub arguments: Vec<Table>,
    pub files: Vec<(PathBuf, Table)>,
}

impl Tables {
    /// `dir` is where cargo starts, and `arguments` are the values of `--config`.
    pub fn read(dir: &Path, arguments: &[String]) -> Result<Self, Error> {
        let argument = |value: &String| match dir.join(value) {
            file if file.is_file() => read_table(&file),
            _ => value
                .parse()
                .map_err(|error| Error::Config(format!("--config {value} is not a file or KEY=VALUE: {error}"))),
        };
        let files = cargo_config2::Walk::new(dir).map(|file| read_table(&file).map(|table| (file, table)));
        Ok(Self {
            arguments: arguments.iter().rev().map(argument).collect::<Result<_, _>>()?,
            files: files.collect::<Result<_, _>>()?,
        })
    }
}

pub(super) fn read_table(path: &Path) -> Result<Table, Error> {
    fs_err::read_to_string(path)?.parse().map_err(|error| Error::Config(format!("{}: {error}", path.display())))
}
