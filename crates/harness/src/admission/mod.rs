//! Decides when a call may start. Until then its thread waits here.

mod queue;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use skillcell_contract::{Contract, Error, ErrorCode, Result};
use skillcell_sandbox::Cancel;

use crate::wait::{Signal, new_signal, overloaded, past_deadline, wait};
use crate::{Limits, lock};
use queue::Queue;

pub(crate) struct Admission(Mutex<Queue<Arc<Waiter>>>);

struct Waiter {
    signal: Signal,
    /// Whether it got a slot, or lost its place to another caller.
    is_admitted: OnceLock<bool>,
}

/// The right to run, until it is dropped.
pub(crate) struct Slot<'a> {
    admission: &'a Admission,
    skill: &'a str,
    caller: &'a str,
}

fn tell(waiter: Arc<Waiter>, is_admitted: bool) {
    waiter.is_admitted.get_or_init(|| is_admitted);
    waiter.signal.cancel();
}

fn crowded_out(skill: &str) -> Error {
    let message = format!("the queue for {skill} is full, and this caller has the most calls in it");
    overloaded(ErrorCode::RateLimitExceeded, message)
}

impl Admission {
    pub fn new(limits: Limits) -> Self {
        Self(Mutex::new(Queue::new(limits.into(), tell)))
    }

    pub fn limits(&self) -> Arc<Limits> {
        Arc::clone(&lock(&self.0).limits)
    }

    pub fn set_limits(&self, limits: Limits) {
        lock(&self.0).set_limits(limits.into());
    }

    pub fn waiting(&self) -> u32 {
        lock(&self.0).waiting
    }

    pub fn loads(&self) -> Vec<(String, u32, u32)> {
        lock(&self.0).loads()
    }

    pub fn enter_now<'a>(&'a self, skill: &'a Contract, caller: &'a str) -> Option<Slot<'a>> {
        let has_started = lock(&self.0).start(&skill.name, skill.concurrency, caller);
        has_started.then(|| Slot { admission: self, skill: &skill.name, caller })
    }

    pub fn enter<'a>(
        &'a self,
        skill: &'a Contract,
        caller: &'a str,
        cancel: Option<&Cancel>,
        deadline: Option<Instant>,
    ) -> Result<Slot<'a>> {
        let name = skill.name.as_str();
        let slot = || Slot { admission: self, skill: name, caller };
        let waiter = Arc::new(Waiter { signal: new_signal()?, is_admitted: OnceLock::new() });
        let mut queue = lock(&self.0);
        if queue.start(name, skill.concurrency, caller) {
            return Ok(slot());
        }
        queue.join(name, caller, Arc::clone(&waiter))?;
        let patience = queue.limits.queue_timeout(name);
        drop(queue);

        let give_up = Instant::now() + patience;
        let waited = wait(Some(&waiter.signal), cancel, Some(deadline.map_or(give_up, |at| at.min(give_up))));
        let mut queue = lock(&self.0);
        let verdict = waiter.is_admitted.get().copied();
        if verdict.is_none() {
            queue.leave(name, caller, |other| Arc::ptr_eq(other, &waiter));
        }
        drop(queue);
        // Made before a cancellation is reported, so that the slot passes on.
        let slot = (verdict == Some(true)).then(slot);
        waited?;
        slot.ok_or_else(|| match verdict {
            Some(_) => crowded_out(name),
            None if deadline.is_some_and(|at| at <= give_up) => {
                Error { retryable: true, ..past_deadline("in the queue") }
            }
            None => overloaded(ErrorCode::ServiceUnavailable, format!("{name} was busy for {patience:?}")),
        })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.admission.0).finish(self.skill, self.caller);
    }
}
