//! Commands over the store and the quarantine list.

mod exchange;
mod json;
mod quarantine;
mod show;

use deflake_core::session::Home;

use crate::Status;
use crate::terminal::layout::Lines;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show which tests are flaky or broken, and what they cost; or share the history
    #[command(args_conflicts_with_subcommands = true)]
    History {
        #[command(subcommand)]
        exchange: Option<exchange::Command>,
        #[command(flatten)]
        show: show::Args,
    },
    /// Keep the list of tests whose failures do not block
    #[command(subcommand)]
    Quarantine(quarantine::Command),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Status> {
        let home = Home::here()?;
        let outcome = match self {
            Self::History { exchange: Some(command), .. } => command.run(&home),
            Self::History { show, .. } => show.run(&home),
            Self::Quarantine(command) => command.run(&home),
        };
        if let Some(warning) = home.store.take_warning() {
            anstream::eprintln!("warning: {}", one_line(&warning));
        }
        outcome.map(|()| Status::Clear)
    }
}

/// Text from tests or from other people, made safe for one line of a terminal.
fn one_line(text: &str) -> String {
    let mut lines = Lines::default();
    lines.verbatim(text);
    lines.as_str().replace(['\n', '\t'], " ")
}

/// Standard output may be a pipe to `head`, whose closing is no error.
fn print(text: &str) -> std::io::Result<()> {
    match std::io::Write::write_all(&mut anstream::stdout(), text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}
