//! One `cargo test` that builds everything and runs nothing: shims stand where the tests would start.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use cargo_metadata::Message;

use super::{
    Build, BuildScript, Error, Invocation, Options, TestBinary, TestDocs, Unit, Workspace, dep_info, profile, shim,
    targets,
};
use crate::model::text;

/// What an engine needs of the build.
#[derive(Clone, Debug, Default)]
pub struct Adjustments {
    /// For cargo; tests see the user's own values.
    pub env: Vec<(OsString, OsString)>,
    /// Values for `--config`.
    pub config: Vec<String>,
    pub target_dir: Option<PathBuf>,
}

impl Adjustments {
    /// Passes them to `command`, which is cargo or nextest.
    pub fn apply(&self, command: &mut Command, options: &Options) {
        command.envs(self.env.iter().cloned()).args(self.config.iter().flat_map(|value| ["--config", value]));
        if let Some(target_dir) = self.target_dir.as_ref().or(options.target_dir.as_ref()) {
            command.arg("--target-dir").arg(target_dir);
        }
    }
}

/// The caller's hold on a running build.
#[derive(Clone, Copy)]
pub struct Control<'a> {
    /// Receives each line that cargo prints for people.
    pub on_line: &'a dyn Fn(&str),
    pub cancelled: &'a dyn Fn() -> bool,
}

#[derive(Debug)]
pub struct Compiled {
    pub build: Arc<Build>,
    pub binaries: Vec<TestBinary>,
    pub docs: Vec<TestDocs>,
}

impl Workspace {
    /// `--config` values that give members debug info where the profile has none. Other builds are not invalidated,
    /// as cargo keeps the artifacts of each setting apart.
    pub fn debug_info_config(&self) -> Vec<String> {
        let mut values = Vec::new();
        for member in &self.metadata.packages {
            let (profile, name, version) = (self.options.profile(), &member.name, &member.version);
            // An existing override under the bare name would clash with a second, qualified one.
            let spec = if self.profile.overrides(name) { name.to_string() } else { format!("{name}@{version}") };
            let table = format!("profile.{profile}.package.\"{spec}\"");
            values.extend(self.profile.lacks_debug_info(name).then(|| format!("{table}.debug=\"limited\"")));
            values.extend(self.profile.is_stripped(name).then(|| format!("{table}.strip=\"none\"")));
        }
        values
    }

    /// Makes `command`, which is cargo or nextest, start `runner` in place of each test binary.
    /// Returns the variables that it set.
    pub fn substitute_runner(&self, command: &mut Command, runner: &Path) -> Vec<OsString> {
        // Only the variable overrides both forms of a configured runner, but it is split at spaces.
        if runner.to_string_lossy().contains(char::is_whitespace) {
            command.arg("--config").arg(format!("target.\"{}\".runner=[{}]", self.triple, quoted(runner)));
            return Vec::new();
        }
        let variable = format!("CARGO_TARGET_{}_RUNNER", self.triple.to_uppercase().replace(['-', '.'], "_"));
        command.env(&variable, runner);
        vec![variable.into()]
    }

    /// Builds the tests, with the shims in the empty folder `shim_dir`.
    pub fn compile(&self, adjustments: &Adjustments, shim_dir: &Path, control: Control) -> Result<Compiled, Error> {
        let options = &self.options;
        let mut command = Command::new(Self::cargo());
        command.current_dir(&self.dir).args(["test", "--no-fail-fast", "--message-format=json-render-diagnostics"]);
        command.args(options.manifest_words()).args(options.package_words()).args(&options.targets);
        command.args(options.build_words()).args(&options.other).args(&options.filter);
        adjustments.apply(&mut command, options);
        let mut ours = self.substitute_runner(&mut command, &shim::link(shim_dir, shim::RUNNER)?);
        command.arg("--config").arg(path_setting("build.rustdoc", &shim::link(shim_dir, shim::RUSTDOC)?));
        command.env_remove("RUSTDOC");
        ours.extend(adjustments.env.iter().map(|(name, _)| name.clone()).chain(["RUSTDOC".into()]));

        let build = self.read_build(command, control)?;
        let (binaries, docs) = targets::identify(&build, Invocation::read_all(shim_dir, &ours)?)?;
        Ok(Compiled { build: Arc::new(build), binaries, docs })
    }

    fn read_build(&self, command: Command, control: Control) -> Result<Build, Error> {
        let mut build = Build { rustflags: self.rustflags.clone(), ..Build::default() };
        let (mut diagnostics, mut built) = (String::new(), false);
        let succeeded = stream(command, control, |line| match serde_json::from_str(line) {
            Ok(Message::CompilerArtifact(artifact)) => build.units.push(Unit::from(artifact)),
            Ok(Message::BuildScriptExecuted(script)) => {
                build.scripts.push(BuildScript { package: script.package_id, out_dir: script.out_dir.into() });
            }
            Ok(Message::BuildFinished(finished)) => built = finished.success,
            Ok(_) => {}
            Err(_) => {
                let plain = text::printable(line);
                // Cargo announces tests that the shims do not run.
                if !(built && ["Running", "Doc-tests"].iter().any(|word| plain.trim_start().starts_with(word))) {
                    (control.on_line)(line);
                    diagnostics.extend([&plain, "\n"]);
                }
            }
        })?;
        if !succeeded {
            return Err(Error::Build { diagnostics });
        }
        for unit in &mut build.units {
            unit.optimised |= profile::optimised_by(&self.rustflags) == Some(true);
            unit.has_debug_info = profile::debug_info_by(&self.rustflags).unwrap_or(unit.has_debug_info);
        }
        dep_info::attach(&mut build.units, self.root());
        Ok(build)
    }
}

/// Runs cargo in our own process group, where it can ask for credentials, and says whether it succeeded.
fn stream(mut command: Command, control: Control, mut on_line: impl FnMut(&str)) -> Result<bool, Error> {
    let (reader, writer) = std::io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut child = command.spawn().map_err(|cause| Error::Start { program: "cargo".to_owned(), cause })?;
    drop(command);
    let (sender, lines) = mpsc::channel();
    // Not joined: a daemon that a compiler wrapper started may hold the pipe for ever.
    std::thread::spawn(move || {
        BufReader::new(reader).split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    loop {
        match lines.recv_timeout(Duration::from_millis(200)) {
            Ok(line) => on_line(String::from_utf8_lossy(&line).trim_end()),
            Err(RecvTimeoutError::Timeout) if child.try_wait()?.is_none() => {}
            Err(_) => break,
        }
        if (control.cancelled)() {
            child.kill()?;
            break;
        }
    }
    let status = child.wait()?;
    if (control.cancelled)() { Err(Error::Interrupted) } else { Ok(status.success()) }
}

/// The value for `--config` that sets `key` to `path`.
pub fn path_setting(key: &str, path: &Path) -> String {
    format!("{key}={}", quoted(path))
}

fn quoted(path: &Path) -> toml::Value {
    path.to_string_lossy().as_ref().into()
}
