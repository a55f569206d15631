//! The gate of the breakpoint engine: a process asks over a socket to be seized, and then executes its test.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

use nix::sys::socket::{Shutdown, getsockopt, shutdown, sockopt};
use nix::unistd::Pid;

use super::filter::{self, Filter, Filtering};
use super::tracee::Tracee;
use super::{Approach, Breakpoints};
use crate::run::engine::Observation;
use crate::run::engine::findings::Findings;
use crate::run::engine::gate::Entry;
use crate::run::process::tree::Tree;

/// Calls `action` with a name for the socket in `dir` that is short enough, however long the name of `dir` is.
fn at_socket<T>(dir: &Path, action: impl FnOnce(String) -> io::Result<T>) -> io::Result<T> {
    let dir = File::open(dir)?;
    action(format!("/proc/self/fd/{}/socket", dir.as_raw_fd()))
}

/// Has the server at `dir`, if there is one, watch this process, which must have a single thread.
pub fn ask_to_be_traced(dir: &Path, entry: &Entry) -> io::Result<()> {
    let mut server = at_socket(dir, UnixStream::connect)?;
    server.write_all((serde_json::to_string(entry)? + "\n").as_bytes())?;
    // The order is one byte, which we send back once we have obeyed it.
    let mut order = [0];
    server.read_exact(&mut order)?;
    if Filter::new().obey(order[0]) {
        server.write_all(&order)?;
    }
    Ok(())
}

pub struct Server(Arc<Shared>);

struct Shared {
    engine: Arc<Breakpoints>,
    list_paths: bool,
    listener: UnixListener,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each serves one tree at a time, so there is one more than the most that have run at once.
    threads: Vec<(JoinHandle<()>, Arc<Tree>)>,
    busy: usize,
    closed: bool,
    seen: Vec<(String, Findings)>,
}

impl Server {
    pub fn open(engine: Arc<Breakpoints>, dir: &Path, list_paths: bool) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            engine,
            list_paths,
            listener: at_socket(dir, UnixListener::bind)?,
            state: Mutex::default(),
        });
        shared.add_thread(&mut shared.state())?;
        Ok(Self(shared))
    }

    pub fn close(self) -> Vec<(String, Observation)> {
        self.stop();
        let mut seen = std::mem::take(&mut self.0.state().seen);
        seen.sort_by_key(|(_, findings)| findings.started);
        seen.into_iter().map(|(label, findings)| (label, findings.into())).collect()
    }

    fn stop(&self) {
        let _ = shutdown(self.0.listener.as_raw_fd(), Shutdown::Both);
        let threads = {
            let mut state = self.0.state();
            state.closed = true;
            std::mem::take(&mut state.threads)
        };
        for (thread, tree) in threads {
            tree.kill();
            let _ = thread.join();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of the lock panics")
    }

    fn add_thread(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        let tree = Arc::new(Tree::default());
        let work = {
            let (shared, tree) = (self.clone(), tree.clone());
            move || shared.listener.incoming().map_while(Result::ok).for_each(|client| shared.admit(client, &tree))
        };
        state.threads.push((std::thread::Builder::new().name("gate".into()).spawn(work)?, tree));
        Ok(())
    }

    fn admit(self: &Arc<Self>, client: UnixStream, tree: &Tree) {
        let mut state = self.state();
        state.busy += 1;
        if state.busy == state.threads.len() && !state.closed {
            // Without another thread, the next test waits for one of these.
            let _ = self.add_thread(&mut state);
        }
        drop(state);
        // A client that is not answered runs unwatched, and its label stays missing.
        let seen = self.serve(client, tree).ok();
        let mut state = self.state();
        state.seen.extend(seen);
        state.busy -= 1;
    }

    fn serve(&self, mut client: UnixStream, tree: &Tree) -> io::Result<(String, Findings)> {
        let process = Pid::from_raw(getsockopt(&client, sockopt::PeerCredentials)?.pid());
        let mut line = String::new();
        BufReader::new(&client).read_line(&mut line)?;
        let entry: Entry = serde_json::from_str(&line)?;

        let approach = self.engine.approach(&entry.binary, entry.plain, self.list_paths);
        if !matches!(approach, Approach::Nothing(_)) {
            Tracee::seize(process)?;
            tree.join(process);
        }
        let window = self.engine.open_window(&approach);
        let filtering = if let Approach::Trace(tracer) = &approach { tracer.filtering } else { Filtering::Never };
        let _ = client.write_all(&[filtering as u8]);
        let mut findings = match approach {
            Approach::Nothing(findings) => findings,
            Approach::Trace(tracer) => tracer.follow(process, tree, drop),
        };
        if let Some(window) = window {
            window.close(&mut findings);
        }
        // Read even if it tells nothing, so that the client does not write to a closed socket.
        if client.read_exact(&mut [0]).is_err() && filtering != Filtering::Never {
            filter::note_refusal(&mut findings);
        }
        Ok((entry.label, findings))
    }
}
