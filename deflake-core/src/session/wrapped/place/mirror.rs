//! Makes a checkout of ours ready for a command that was written for the user's.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use regex::{Captures, Regex};
use walkdir::WalkDir;

use super::{Globs, Place, Wrapped};
use crate::git::{Repo, real_path};
use crate::run::process::{self, Exit, Options};
use crate::session::SideTree;

/// Where package managers install a project's dependencies, which a checkout lacks.
const DEPENDENCIES: [&str; 4] = ["node_modules", ".venv", "venv", "vendor"];

impl Place {
    /// The counterpart of this place in `tree`, which has been checked out, made ready for the command.
    pub fn mirror(&self, wrapped: &Wrapped, repo: &Repo, tree: &SideTree) -> Result<Self, String> {
        let dir = tree.counterpart(repo, &self.dir);
        let redirect = Redirect::new(repo.root(), &tree.root);
        let value = |name: &OsStr, value: &OsStr| if name == "PATH" { value.to_owned() } else { redirect.word(value) };
        let mut env: BTreeMap<_, _> = self.env.iter().map(|(name, old)| (name.clone(), value(name, old))).collect();
        if ["pyproject.toml", "setup.py", "setup.cfg"].iter().any(|name| dir.join(name).exists()) {
            // An editable install would otherwise import the working tree's code.
            let inherited = env.remove(OsStr::new("PYTHONPATH"));
            let own = [dir.join("src"), dir.clone()];
            let paths = own.into_iter().chain(inherited.iter().flat_map(std::env::split_paths));
            env.insert("PYTHONPATH".into(), std::env::join_paths(paths).map_err(|error| error.to_string())?);
        }
        let results = Globs::new(wrapped.results.iter().map(|glob| redirect.text(glob)), &dir);
        let place = Self {
            results: results.map_err(|error| error.to_string())?,
            lcov: Globs::new([], &dir).expect("no pattern to be wrong"),
            env: Arc::new(env),
            redirect: Some(redirect),
            created: Mutex::default(),
            dir,
        };
        if let Some(setup) = &wrapped.setup {
            let words: Vec<_> = setup.0.iter().map(OsString::from).collect();
            let finished = process::run(&place.command(&words), &Options::default());
            match finished.exit {
                Exit::Code(0) => {}
                Exit::NotStarted(cause) => return Err(cause),
                _ => return Err(format!("--setup failed: {}", finished.output.lines().last().unwrap_or("no output"))),
            }
        } else {
            for folder in self.dir.ancestors().take_while(|folder| real_path(folder).starts_with(repo.root())) {
                lend_dependencies(repo, folder, &tree.counterpart(repo, folder))?;
            }
        }
        Ok(place)
    }
}

/// Links the dependencies installed in the user's folder `from` into `to`.
fn lend_dependencies(repo: &Repo, from: &Path, to: &Path) -> Result<(), String> {
    for name in DEPENDENCIES.iter().filter(|name| from.join(name).is_dir() && !to.join(name).exists()) {
        let installed = real_path(&from.join(name));
        let mut links = WalkDir::new(&installed).max_depth(2).into_iter().flatten().filter(|it| it.path_is_symlink());
        let leads_back = |target: PathBuf| target.starts_with(repo.root()) && !target.starts_with(&installed);
        if links.any(|link| leads_back(real_path(link.path()))) {
            return Err(format!("{name} links to the working tree's own packages; install them anew with --setup"));
        }
        crate::session::side_tree::link(&installed, &to.join(name)).map_err(|error| format!("{name}: {error}"))?;
    }
    Ok(())
}

/// Turns absolute paths into the repository into paths into another checkout.
pub(super) struct Redirect {
    from: Regex,
    to: String,
}

impl Redirect {
    fn new(from: &Path, to: &Path) -> Self {
        let from = format!(r"(^|[^\w./-]){}($|[/\\:;,\s])", regex::escape(&from.to_string_lossy()));
        Self { from: Regex::new(&from).expect("the path is escaped"), to: to.to_string_lossy().into_owned() }
    }

    fn text(&self, text: &str) -> String {
        self.from.replace_all(text, |found: &Captures| [&found[1], &self.to, &found[2]].concat()).into_owned()
    }

    pub fn word(&self, word: &OsStr) -> OsString {
        word.to_str().map_or_else(|| word.to_owned(), |text| self.text(text).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_into_the_repository_are_redirected() {
        let redirect = Redirect::new(Path::new("/app"), Path::new("/base"));
        for (word, expected) in [
            ("--out=/app/r.xml", "--out=/base/r.xml"),
            ("/app/a:/lib:/app", "/base/a:/lib:/base"),
            ("/apple /srv/app/a src/app", "/apple /srv/app/a src/app"),
        ] {
            assert_eq!(redirect.text(word), expected);
        }
    }
}
