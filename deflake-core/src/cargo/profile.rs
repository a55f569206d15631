//! Foresees whether a build will be optimised and have debug info, so that the engine can be chosen before it.
//! What cargo reports afterwards has the last word.

use std::path::Path;

use toml::{Table, Value};

use super::Error;
use super::config::{Tables, read_table};

/// One profile, with every place that can define it.
#[derive(Debug)]
pub(super) struct Profile {
    name: String,
    /// Highest precedence first.
    layers: Vec<Table>,
}

impl Profile {
    pub fn resolve(config: Tables, workspace_root: &Path, name: &str) -> Result<Self, Error> {
        let mut layers = config.arguments;
        layers.push(from_environment());
        layers.extend(config.files.into_iter().map(|(_, table)| table));
        layers.push(read_table(&workspace_root.join("Cargo.toml"))?);
        Ok(Self { name: name.to_owned(), layers })
    }

    pub fn is_optimised(&self, package: Option<&str>) -> bool {
        self.setting(package, "opt-level").map_or_else(|| self.is_release(), |level| level != "0")
    }

    pub fn lacks_debug_info(&self, package: &str) -> bool {
        self.setting(Some(package), "debug").map_or_else(|| self.is_release(), |level| !gives_debug_info(&level))
    }

    pub fn is_stripped(&self, package: &str) -> bool {
        self.setting(Some(package), "strip").is_some_and(|level| !matches!(level.as_str(), "false" | "none"))
    }

    /// Whether some table is about `package` in particular.
    pub fn overrides(&self, package: &str) -> bool {
        self.lineage().any(|name| self.get(&["profile", &name, "package", package]).is_some())
    }

    fn is_release(&self) -> bool {
        self.lineage().any(|name| name == "release")
    }

    /// This profile, then those that it inherits from.
    fn lineage(&self) -> impl Iterator<Item = String> {
        let parent = |name: &String| match name.as_str() {
            "test" | "debug" => Some("dev".to_owned()),
            "bench" => Some("release".to_owned()),
            _ => self.get(&["profile", name, "inherits"]),
        };
        // Cargo rejects a cycle, but only later.
        std::iter::successors(Some(self.name.clone()), parent).take(16)
    }

    fn setting(&self, package: Option<&str>, key: &str) -> Option<String> {
        let overridden =
            |package| self.lineage().find_map(|name| self.get(&["profile", &name, "package", package, key]));
        package.and_then(overridden).or_else(|| self.lineage().find_map(|name| self.get(&["profile", &name, key])))
    }

    fn get(&self, path: &[&str]) -> Option<String> {
        self.layers.iter().find_map(|layer| words(layer, path)).map(|words| words.concat())
    }
}

/// The value at `path`, as the words that cargo would see.
pub(super) fn words(table: &Table, path: &[&str]) -> Option<Vec<String>> {
    let value = path[1..].iter().try_fold(table.get(path[0])?, |value, key| value.get(key))?;
    Some(match value {
        Value::Array(items) => items.iter().filter_map(|item| item.as_str().map(str::to_owned)).collect(),
        Value::String(text) => text.split_whitespace().map(str::to_owned).collect(),
        other => vec![other.to_string()],
    })
}

fn from_environment() -> Table {
    let mut profiles = Table::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().to_lowercase().replace('_', "-");
        for key in ["opt-level", "debug", "strip", "inherits"] {
            if let Some(profile) =
                name.strip_prefix("cargo-profile-").and_then(|rest| rest.strip_suffix(key)?.strip_suffix('-'))
                && let Value::Table(table) = profiles.entry(profile).or_insert_with(|| Table::new().into())
            {
                table.insert(key.to_owned(), value.to_string_lossy().as_ref().into());
            }
        }
    }
    Table::from_iter([("profile".to_owned(), profiles.into())])
}

/// Whether `rustflags` turn optimisation on or off, if they do either.
pub(super) fn optimised_by(rustflags: &[String]) -> Option<bool> {
    codegen_option(rustflags, "opt-level", "-O").map(|level| level != "0")
}

pub(super) fn debug_info_by(rustflags: &[String]) -> Option<bool> {
    codegen_option(rustflags, "debuginfo", "-g").map(|level| gives_debug_info(&level))
}

/// The last value of `-C name`, however it is spelt.
fn codegen_option(rustflags: &[String], name: &str, shorthand: &str) -> Option<String> {
    rustflags.iter().rev().find_map(|flag| {
        if flag == shorthand {
            return Some("2".to_owned());
        }
        let (key, value) = flag.trim_start_matches("--codegen=").trim_start_matches("-C").trim().split_once('=')?;
        (key.replace('_', "-") == name).then(|| value.to_owned())
    })
}

pub(super) fn gives_debug_info(level: &str) -> bool {
    matches!(level, "1" | "2" | "true" | "full" | "limited" | "line-tables-only" | "line-directives-only")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(name: &str, layers: &[&str]) -> Profile {
        Profile { name: name.to_owned(), layers: layers.iter().map(|layer| layer.parse().unwrap()).collect() }
    }

    #[test]
    fn settings_follow_inheritance_and_precedence() {
        assert!(!profile("test", &[""]).is_optimised(None));
        assert!(profile("bench", &[""]).is_optimised(None));
        assert!(profile("debug", &["profile.dev.opt-level = 1"]).is_optimised(None));
        assert!(profile("test", &["profile.dev.opt-level = 's'"]).is_optimised(None));
        assert!(!profile("test", &["profile.dev.opt-level = 0", "profile.dev.opt-level = 3"]).is_optimised(None));
        assert!(profile("ci", &["profile.ci.inherits = 'release'"]).lacks_debug_info("app"));
        let overridden = profile("test", &["profile.dev.package.hot.opt-level = 3"]);
        assert!(overridden.is_optimised(Some("hot")) && !overridden.is_optimised(Some("app")));
    }

    #[test]
    fn flags_are_read_in_every_spelling() {
        for (flags, expected) in [
            ("-C opt-level=3", Some(true)),
            ("-Copt-level=z", Some(true)),
            ("--codegen=opt_level=1", Some(true)),
            ("-O", Some(true)),
            ("-O -C opt-level=0", Some(false)),
            ("-C target-cpu=native", None),
        ] {
            let flags: Vec<String> = flags.split(' ').map(str::to_owned).collect();
            assert_eq!(optimised_by(&flags), expected, "{flags:?}");
        }
    }
}
