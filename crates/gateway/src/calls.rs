//! The calls in flight, and the drain that waits for them.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_harness::Cancel;

use crate::util::{busy, lock};
use crate::{Change, Gateway};

/// Each holds a thread. The harness's queues keep any one skill far below this.
pub(crate) const MAX_CALLS: usize = 4096;
/// For a cancelled call to notice, and be recorded.
const CANCEL_TIME: Duration = Duration::from_secs(5);
/// A job's reply waits to be fetched for this part of the drain timeout.
const FETCH_PART: u32 = 5;
const FETCH_POLL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Calls {
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    running: HashMap<u64, Arc<Cancel>>,
    started: u64,
    is_draining: bool,
    is_cut_short: bool,
}

/// A drain waits until this is dropped.
pub(crate) struct Running {
    pub cancel: Arc<Cancel>,
    calls: Arc<Calls>,
    number: u64,
}

pub(crate) fn new_cancel() -> Result<Arc<Cancel>> {
    Cancel::new().map(Arc::new).map_err(|error| busy(ErrorCode::ServiceUnavailable, format!("cannot start: {error}")))
}

pub(crate) fn shutting_down() -> Error {
    busy(ErrorCode::ServiceUnavailable, "the gateway is shutting down")
}

impl Calls {
    pub fn enter(self: &Arc<Self>, cancel: Option<&Arc<Cancel>>) -> Result<Running> {
        let cancel = cancel.cloned().map_or_else(new_cancel, Ok)?;
        let mut state = lock(&self.state);
        if state.is_draining {
            return Err(shutting_down());
        }
        if state.running.len() >= MAX_CALLS {
            return Err(busy(ErrorCode::ServiceUnavailable, format!("the gateway has {MAX_CALLS} calls in flight")));
        }
        state.started += 1;
        let number = state.started;
        state.running.insert(number, Arc::clone(&cancel));
        Ok(Running { cancel, calls: Arc::clone(self), number })
    }

    fn await_empty(&self, at_most: Duration) {
        drop(self.emptied.wait_timeout_while(lock(&self.state), at_most, |state| !state.running.is_empty()));
    }

    fn is_cut_short(&self) -> bool {
        lock(&self.state).is_cut_short
    }

    fn cut_short(&self) {
        let mut state = lock(&self.state);
        state.is_cut_short = true;
        state.running.values().for_each(|cancel| cancel.cancel());
    }
}

impl Running {
    pub fn was_cut_short(&self) -> bool {
        self.calls.is_cut_short()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut state = lock(&self.calls.state);
        state.running.remove(&self.number);
        if state.is_draining {
            self.calls.emptied.notify_all();
        }
    }
}

impl Gateway {
    pub fn is_draining(&self) -> bool {
        lock(&self.calls.state).is_draining
    }

    /// Refuses new calls, and waits for the running ones and for jobs. Past the drain timeout it cancels them.
    pub fn drain(&self) {
        self.drain_with(Duration::ZERO);
    }

    /// The same, and each job's reply has `patience` to be fetched in.
    fn drain_with(&self, patience: Duration) {
        let (start, timeout) = (Instant::now(), self.options.drain_timeout);
        lock(&self.calls.state).is_draining = true;
        self.calls.await_empty(timeout);
        while self.jobs.any_awaits_fetch(patience) && start.elapsed() < timeout && !self.calls.is_cut_short() {
            std::thread::sleep(FETCH_POLL);
        }
        self.calls.cut_short();
        self.calls.await_empty(CANCEL_TIME);
        self.announce(Change::Stopped);
        self.harness.flush_observers();
        self.logs.flush(Duration::from_secs(1));
    }

    /// SIGTERM and SIGINT start a drain, after which `then` runs. A second signal cancels the calls that remain.
    pub fn drain_on_signals(self: &Arc<Self>, then: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut signals =
            Signals::new([SIGTERM, SIGINT]).map_err(|error| Error::unexpected("handle signals", error))?;
        let gateway = Arc::clone(self);
        std::thread::spawn(move || {
            signals.forever().next();
            let calls = Arc::clone(&gateway.calls);
            std::thread::spawn(move || signals.forever().for_each(|_| calls.cut_short()));
            gateway.logs.note("info", "draining");
            gateway.drain_with(gateway.options.drain_timeout / FETCH_PART);
            then();
        });
        Ok(())
    }
}
