//! MCP on standard input and output.
//!
//! Idle threads wait in one set. The one that is woken reads a request, hands the input back to the set and
//! runs the request itself, so no thread wakes another on the way to a reply.

mod input;
mod output;

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use skillcell_contract::{Error, Result};
use skillcell_sandbox::os::{Wakeup, Wakeups};

use super::dispatch::{Step, Work};
use super::message::{Fault, Message};
use super::{Origin, Revision, Roots, Server, Session};
use crate::Gateway;
use crate::util::lock;
use input::Lines;
use output::Output;

/// How long calls may go on after the input has ended. The SDKs wait two seconds, and then send signals.
const GRACE: Duration = Duration::from_millis(1500);
/// For the last replies to reach a client that may no longer read.
const LAST_WRITES: Duration = Duration::from_secs(3);
const MAX_IDLE_THREADS: usize = 16;

enum Stop {
    Disconnected,
    Drained,
}

/// Serves until the input ends or a signal has drained the gateway.
pub fn serve_stdio(gateway: Arc<Gateway>) -> Result<()> {
    let (stop, stopped) = mpsc::channel();
    let output = Output::start(stop.clone());
    let server = Server::new(Arc::clone(&gateway));
    let caller = gateway.local_caller();
    let roots = caller.workspace.is_none().then(Roots::default);
    let session = Arc::new(Session { roots, is_stdio: true, ..Session::new(Revision::LAST_HANDSHAKE) });
    let origin = Arc::new(Origin { caller, session, sink: output.clone(), idempotency_key: None });
    let pool = Pool::new(Arc::clone(&server), Arc::clone(&origin), Arc::clone(&output), stop.clone());
    let pool = pool.map_err(|error| Error::unexpected("wait for input", error))?;
    gateway.drain_on_signals(move || _ = stop.send(Stop::Drained))?;
    gateway.watch()?;
    pool.add_thread().map_err(|error| Error::unexpected("start a thread", error))?;

    if let Ok(Stop::Disconnected) = stopped.recv() {
        origin.session.roots.iter().for_each(Roots::give_up);
        server.requests.await_none(GRACE);
        server.requests.cancel_all();
        gateway.jobs.list(&origin.caller).iter().flatten().for_each(|job| job.cancel());
        gateway.drain();
    }
    server.requests.await_none(LAST_WRITES);
    output.await_written(LAST_WRITES);
    Ok(())
}

struct Pool {
    server: Arc<Server>,
    origin: Arc<Origin>,
    output: Arc<Output>,
    stop: mpsc::Sender<Stop>,
    wakeups: Wakeups,
    lines: Mutex<Lines>,
    /// Requests that were read together with another. Each has a token in `wakeups`.
    queue: Mutex<VecDeque<Box<Work>>>,
    idle: AtomicUsize,
}

impl Pool {
    fn new(
        server: Arc<Server>,
        origin: Arc<Origin>,
        output: Arc<Output>,
        stop: mpsc::Sender<Stop>,
    ) -> io::Result<Arc<Self>> {
        let wakeups = Wakeups::new(io::stdin())?;
        let (lines, queue, idle) = Default::default();
        Ok(Arc::new(Self { server, origin, output, stop, wakeups, lines, queue, idle }))
    }

    fn add_thread(self: &Arc<Self>) -> io::Result<()> {
        let pool = Arc::clone(self);
        self.idle.fetch_add(1, Ordering::Relaxed);
        let spawned = std::thread::Builder::new().spawn(move || {
            if let Err(error) = pool.serve() {
                pool.server.gateway.logs.note("error", format!("cannot read requests: {error}"));
                let _ = pool.stop.send(Stop::Disconnected);
            }
        });
        spawned.map(drop).inspect_err(|_| _ = self.idle.fetch_sub(1, Ordering::Relaxed))
    }

    fn serve(self: &Arc<Self>) -> io::Result<()> {
        loop {
            let Some(work) = self.next()? else { continue };
            if self.idle.fetch_sub(1, Ordering::Relaxed) == 1 {
                // Without it, the next request waits for this one.
                let _ = self.add_thread();
            }
            work.run(|response| self.output.reply(response.text));
            let join = |idle| (idle < MAX_IDLE_THREADS).then_some(idle + 1);
            if self.idle.fetch_update(Ordering::Relaxed, Ordering::Relaxed, join).is_err() {
                return Ok(());
            }
        }
    }

    fn next(&self) -> io::Result<Option<Box<Work>>> {
        match self.wakeups.wait()? {
            Some(Wakeup::Input) => self.read(),
            Some(Wakeup::Token) => Ok(lock(&self.queue).pop_front()),
            None => Ok(None),
        }
    }

    /// Takes in what has arrived, and keeps the first request that needs a thread.
    fn read(&self) -> io::Result<Option<Box<Work>>> {
        let mut mine = None;
        let is_open = lock(&self.lines).read(io::stdin(), |line| {
            let message = line.map_or_else(|| Err(Fault::too_large().to(&serde_json::Value::Null)), Message::parse);
            match message.map_or_else(Step::Reply, |message| self.server.receive(&self.origin, message)) {
                Step::Reply(response) => self.output.reply(response.text),
                Step::Run(work) if mine.is_none() => mine = Some(work),
                Step::Run(work) => {
                    lock(&self.queue).push_back(work);
                    self.wakeups.add_token();
                }
                Step::Accepted | Step::Subscribed => {}
            }
        })?;
        if is_open {
            self.wakeups.hand_back_input()?;
        } else {
            let _ = self.stop.send(Stop::Disconnected);
        }
        Ok(mine)
    }
}
