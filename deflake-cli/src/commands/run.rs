//! `run`: any test command that writes JUnit XML.

use std::ffi::OsString;
use std::io::Write;

use deflake_core::machine::redact_bytes;
use deflake_core::model::Event;
use deflake_core::session::Home;
use deflake_core::session::Session;
use deflake_core::session::wrapped::{Template, Words, Wrapped};

use super::VerdictArgs;
use crate::Status;
use crate::terminal::Terminal;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Run any test command that writes JUnit XML, and say of each failure whether your change caused it
    #[command(
        after_help = "Example:\n  deflake run --results junit.xml --rerun 'pytest --junitxml=junit.xml {nodeid}' \
        -- pytest --junitxml=junit.xml"
    )]
    #[command(mut_args(hide_if_for_cargo))]
    #[command(mut_arg("partition", |arg| arg.help("Mark the run as the Kth of N shards; the command must pick its own")))]
    Run(Box<Args>),
}

fn hide_if_for_cargo(arg: clap::Arg) -> clap::Arg {
    if ["engine", "probe", "isolation"].contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The JUnit files that the command writes; quote the pattern
    #[arg(long, value_name = "GLOB", required = true)]
    results: Vec<String>,
    /// A command that runs one test, named by {name}, {class}, {pattern}, {file} or {nodeid} [default: rerun all]
    #[arg(long, value_name = "TEMPLATE")]
    rerun: Option<Template>,
    /// The LCOV files that the command and its reruns write
    #[arg(long, value_name = "GLOB")]
    lcov: Vec<String>,
    /// A command that makes a new checkout, such as the base's, ready to test
    #[arg(long, value_name = "COMMAND")]
    setup: Option<Words>,
    /// Keep these records apart from those of other set-ups, such as `python-3.12`
    #[arg(long, value_name = "NAME")]
    configuration: Option<String>,
    #[command(flatten)]
    verdicts: VerdictArgs,
    /// The test command
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Status> {
        let Self::Run(args) = self;
        let Args { results, rerun, lcov, setup, configuration, verdicts, command } = *args;
        let terminal = Terminal::start();
        let events = |event: Event| terminal.show(event);
        let mut session = Session::open(&Home::here()?.root, Vec::new(), verdicts.into(), &events)?;
        let echo = |bytes: &[u8]| {
            // A reader that has gone away must not stop the run or its reports.
            let mut stdout = std::io::stdout().lock();
            let _ = stdout.write_all(&redact_bytes(bytes)).and_then(|()| stdout.flush());
        };
        let wrapped = Wrapped { command, results, lcov, rerun, setup, configuration };
        Ok(Status::from(&wrapped.run(&mut session, &std::env::current_dir()?, &echo)?))
    }
}
