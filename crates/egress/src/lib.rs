//! Carries a cell's connections to the hosts that it was granted.
//!
//! In the cell a granted name resolves to a loopback address of its own. The supervisor accepts connections there, and
//! an [`Egress`] dials the real host from outside.

mod addresses;
mod authority;
mod dial;
mod echo;
mod exchange;
mod intercept;
mod local;
mod names;
mod proxy;
mod pump;
mod rules;
mod session;
mod swap;
mod tap;
mod trust;
mod tunnel;
mod upload;

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use skillcell_sandbox::{Cancel, Outside, Route};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

pub use rules::Rules;
pub use session::{Note, Refusal};
pub use tap::{Answer, SharedTap, Tap, TappedRequest, TappedResponse};
pub use trust::Trust;

use local::Local;
use names::Names;
use session::{Session, State};

/// Each takes two descriptors, or up to six if it moves much.
const MAX_CONNECTIONS: usize = 512;
/// How long a reused process may go on sending after its call.
const PAUSING_TIME: Duration = Duration::from_secs(1);
/// How long a host may take nothing of what a finished skill left for it.
const STALLING_TIME: Duration = Duration::from_secs(5);
const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// The connections of one call, or of one reused process. Dropping it cuts them.
pub struct Egress {
    session: Arc<Session>,
    names: Names,
    local: Local,
    /// Started by the first connection.
    worker: Option<Worker>,
}

struct Worker {
    handle: Handle,
    _stop: oneshot::Sender<()>,
    /// Each connection holds a clone, and nothing is ever sent.
    alive: mpsc::Sender<()>,
    all_gone: mpsc::Receiver<()>,
}

impl Egress {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self {
            names: Names::new(rules.clone()),
            local: Local::default(),
            session: Arc::new(Session::new(rules)),
            worker: None,
        }
    }

    /// What was refused or failed since the last time.
    pub fn take_notes(&self) -> Vec<Note> {
        self.session.take_notes()
    }

    /// Between the calls of a process that stays, its connections stay too, but send nothing.
    pub fn pause(&mut self) {
        self.local = Local::default();
        self.session.set_state(State::Paused { from: Instant::now() + PAUSING_TIME });
    }

    pub fn resume(&self) {
        self.session.set_state(State::Open);
    }

    /// Closes every connection, once what the skill had sent on it is out. Its processes must have ended, or be ending.
    pub fn flush(&mut self, deadline: Instant, cancel: Option<&Cancel>) {
        let Some(Worker { _stop, alive, all_gone, .. }) = self.worker.take() else { return };
        self.session.set_state(State::Closing);
        drop(alive);
        let mut last_sent = Instant::now();
        while all_gone.recv_timeout(CANCEL_CHECK) == Err(RecvTimeoutError::Timeout) {
            if self.session.take_has_sent() {
                last_sent = Instant::now();
            }
            if Instant::now() > deadline.min(last_sent + STALLING_TIME) || cancel.is_some_and(Cancel::is_set) {
                return self
                    .session
                    .note(Note::Failed("cut a connection before its host had taken all that was sent".into()));
            }
        }
    }

    fn start(&mut self, connection: TcpStream, destination: SocketAddr) -> std::io::Result<()> {
        let Ok(target) = self.names.target(destination) else {
            pump::reset_on_close(&connection);
            return Ok(());
        };
        if Arc::strong_count(&self.session) > MAX_CONNECTIONS {
            pump::reset_on_close(&connection);
            return Err(std::io::Error::other(format!("{MAX_CONNECTIONS} are open already")));
        }
        let worker = match &mut self.worker {
            Some(worker) => worker,
            none => none.insert(Worker::start()?),
        };
        let dialled = self.local.take(&target);
        let (session, alive) = (self.session.clone(), worker.alive.clone());
        worker.handle.spawn(async move {
            tunnel::serve(&session, connection, dialled, &target).await;
            drop(alive);
        });
        Ok(())
    }
}

impl Outside for Egress {
    fn address_of(&mut self, name: &str) -> Option<Ipv4Addr> {
        self.names.address_of(name)
    }

    fn route(&mut self, address: SocketAddr, is_tcp: &dyn Fn() -> bool) -> Route {
        match self.names.target(address) {
            Ok(_) if self.session.rules.tap.is_some() => Route::Granted,
            Ok(target) if target.is_on_loopback() && is_tcp() => self.local.dial(&self.session, target),
            target => target.err().unwrap_or(Route::Granted),
        }
    }

    fn serve(&mut self, connection: TcpStream, destination: SocketAddr) {
        if let Err(error) = self.start(connection, destination) {
            self.session.note(Note::Failed(format!("cannot take a connection: {error}")));
        }
    }
}

impl Worker {
    fn start() -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_io().enable_time().max_blocking_threads(16).build()?;
        let (handle, (_stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name("egress".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
            // A look-up may still wait for a name server.
            runtime.shutdown_background();
        })?;
        let (alive, all_gone) = mpsc::channel();
        Ok(Self { handle, _stop, alive, all_gone })
    }
}
