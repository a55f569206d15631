//! What is known of a project before it is built.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cargo_config2::{Config, PathAndArgs};
use cargo_metadata::{Metadata, MetadataCommand};

use super::config::Tables;
use super::profile::{self, Profile};
use super::{Error, Options, lock_file};

#[derive(Debug)]
pub struct Workspace {
    /// Where cargo is started, which decides its configuration and its default packages.
    pub dir: PathBuf,
    pub options: Options,
    /// The members only: no dependency is resolved.
    pub metadata: Metadata,
    pub lock_file: PathBuf,
    /// The output of `rustc -vV`.
    pub toolchain: String,
    /// The platform that the tests are built for.
    pub triple: String,
    pub rustflags: Vec<String>,
    /// The user's own target runner: a program and its arguments, or nothing.
    pub runner: Vec<OsString>,
    pub rustdoc: PathBuf,
    /// The configuration files that cargo finds by looking upwards, leaving out the one in its home.
    pub config_files: Vec<PathBuf>,
    pub(super) profile: Profile,
}

impl Workspace {
    pub fn load(dir: &Path, mut options: Options) -> Result<Self, Error> {
        if options.manifest_path.is_none() && !dir.ancestors().any(|folder| folder.join("Cargo.toml").exists()) {
            return Err(Error::NoProject(dir.to_owned()));
        }
        let config = Config::load_with_cwd(dir)?;
        let (metadata, toolchain) = std::thread::scope(|scope| {
            let metadata = scope.spawn(|| read_metadata(dir, &options));
            let toolchain = capture(Command::from(config.rustc()).current_dir(dir).arg("-vV"));
            (metadata.join().expect("reading metadata does not panic"), toolchain)
        });
        let (mut metadata, toolchain) = (metadata?, toolchain?);
        if let Some(target_dir) = &options.target_dir {
            metadata.target_directory = dir.join(target_dir).to_string_lossy().into_owned().into();
        }
        let tables = Tables::read(dir, &options.config)?;
        let triple = match (&options.target, config.build.target.as_deref()) {
            (Some(triple), _) if triple != "host-tuple" => triple.clone(),
            (None, Some([only])) => only.triple().to_owned(),
            (None, Some([_, _, ..])) => return Err(Error::ManyTargets),
            _ => toolchain.lines().find_map(|line| line.strip_prefix("host: ")).unwrap_or_default().to_owned(),
        };
        let override_words = |path: &[&str]| tables.arguments.iter().find_map(|table| profile::words(table, path));
        let mut rustflags = config.rustflags(triple.as_str())?.map(|flags| flags.flags).unwrap_or_default();
        for path in [&["build", "rustflags"][..], &["target", &triple, "rustflags"]] {
            rustflags.extend(override_words(path).unwrap_or_default());
        }
        let runner = match override_words(&["target", &triple, "runner"]) {
            Some(words) => {
                // On the command line it would displace our shim, so we call it ourselves.
                options.config.retain(|value| !(value.starts_with("target.") && value.contains(".runner")));
                words.into_iter().map(OsString::from).collect()
            }
            None => config.runner(triple.as_str())?.map(words_of).unwrap_or_default(),
        };
        let rustdoc = config.build.rustdoc.clone().unwrap_or_else(|| {
            let beside_rustc = config.rustc().path.with_file_name(format!("rustdoc{}", std::env::consts::EXE_SUFFIX));
            if beside_rustc.is_absolute() && beside_rustc.exists() { beside_rustc } else { "rustdoc".into() }
        });
        let root = metadata.workspace_root.as_std_path();
        let lock_file = super::dep_info::without_dots(&lock_file::find(dir, root, &tables));
        let config_files = tables.files.iter().map(|(file, _)| file.clone());
        let config_files = config_files.filter(|file| file.parent() != config.cargo_home()).collect();
        let profile = Profile::resolve(tables, root, options.profile())?;
        Ok(Self {
            dir: dir.to_owned(),
            options,
            metadata,
            lock_file,
            toolchain,
            triple,
            rustflags,
            runner,
            rustdoc,
            config_files,
            profile,
        })
    }

    pub fn root(&self) -> &Path {
        self.metadata.workspace_root.as_std_path()
    }

    pub fn target_dir(&self) -> &Path {
        self.metadata.target_directory.as_std_path()
    }

    /// Whether everything is optimised, by the profile or by the flags.
    pub fn is_optimised(&self) -> bool {
        profile::optimised_by(&self.rustflags).unwrap_or_else(|| self.profile.is_optimised(None))
    }

    /// The folders of the members that the profile optimises.
    pub fn optimised_members(&self) -> Vec<&Path> {
        let members = self.metadata.packages.iter().filter(|member| self.profile.is_optimised(Some(&member.name)));
        members.filter_map(|member| Some(member.manifest_path.parent()?.as_std_path())).collect()
    }

    /// The cargo that started us, else the one on the `PATH`.
    pub fn cargo() -> OsString {
        std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
    }
}

fn words_of(command: PathAndArgs) -> Vec<OsString> {
    std::iter::once(command.path.into()).chain(command.args).collect()
}

fn read_metadata(dir: &Path, options: &Options) -> Result<Metadata, Error> {
    let mut command = Command::new(Workspace::cargo());
    command.current_dir(dir).args(["metadata", "--format-version", "1", "--no-deps"]).args(options.manifest_words());
    command.args(options.config.iter().flat_map(|value| ["--config", value]));
    MetadataCommand::parse(capture(&mut command)?).map_err(|error| Error::Metadata(error.to_string()))
}

fn capture(command: &mut Command) -> Result<String, Error> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|cause| Error::Start { program, cause })?;
    if !output.status.success() {
        return Err(Error::Metadata(String::from_utf8_lossy(&output.stderr).trim_end().to_owned()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
