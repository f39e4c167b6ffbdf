//! Waits that a cancellation ends.

use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_sandbox::Cancel;

/// Set once, by another thread. It is polled together with the call's own flag, so it is one of those.
pub(crate) type Signal = Cancel;

pub(crate) fn new_signal() -> Result<Signal> {
    Signal::new().map_err(|error| overloaded(ErrorCode::ServiceUnavailable, format!("the call cannot wait: {error}")))
}

/// A refusal that is worth another try in a moment.
pub fn overloaded(code: ErrorCode, message: impl Into<String>) -> Error {
    Error::new(code, message).with_retry_after(Duration::from_secs(1))
}

pub(crate) fn past_deadline(state: &str) -> Error {
    Error::new(ErrorCode::Timeout, format!("the call reached its deadline {state}"))
}

/// Whether `signal` was set before `until`.
pub fn wait(signal: Option<&Cancel>, cancel: Option<&Cancel>, until: Option<Instant>) -> Result<bool> {
    let mut watched: Vec<_> = cancel.into_iter().chain(signal).map(|flag| PollFd::new(flag, PollFlags::IN)).collect();
    let left = || Timespec::try_from(until?.saturating_duration_since(Instant::now())).ok();
    let ready = rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, left().as_ref()));
    let ready = ready.map_err(|error| Error::unexpected("wait", error))?;
    if cancel.is_some() && !watched[0].revents().is_empty() {
        return Err(Error::new(ErrorCode::Cancelled, "the call was cancelled"));
    }
    Ok(ready > 0)
}
