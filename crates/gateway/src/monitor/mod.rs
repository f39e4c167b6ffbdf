//! What the gateway remembers of its calls, for `/metrics` and the console. All of it is bounded.

mod activity;
mod exposition;
mod tally;

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use skillcell_contract::ErrorCode;
use skillcell_harness::{Decision, Ended, HEALTH_CALLER, Observer, Reply};

use crate::util::lock;

#[derive(Default)]
pub(crate) struct Monitor {
    tallies: Mutex<tally::Tallies>,
    activity: Mutex<activity::Activity>,
    pub unauthenticated: AtomicU64,
}

/// Whose doing a call's end was. Only `Failed` counts against a skill.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Ok,
    /// The caller's input, pace or cancellation.
    Rejected,
    Denied,
    Failed,
}

impl Outcome {
    const NAMES: [&str; 4] = ["ok", "rejected", "denied", "failed"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn of(reply: &Reply) -> Self {
        use ErrorCode::{Cancelled, InvalidInput, RateLimitExceeded, SkillNotFound};
        match reply.outcome.as_ref().map_err(|error| &error.code) {
            Ok(_) => Self::Ok,
            Err(code) if code.exit_status() == 3 => Self::Denied,
            Err(SkillNotFound) if reply.meta.decisions.iter().any(Decision::is_denial) => Self::Denied,
            Err(InvalidInput | SkillNotFound | RateLimitExceeded | Cancelled) => Self::Rejected,
            Err(ErrorCode::Custom(_)) if reply.outcome.as_ref().is_err_and(|error| !error.retryable) => Self::Rejected,
            Err(_) => Self::Failed,
        }
    }
}

impl Observer for Monitor {
    fn ended(&self, call: &Ended<'_>) {
        let outcome = Outcome::of(call.reply);
        lock(&self.tallies).count(call, outcome);
        if call.call.caller != HEALTH_CALLER {
            let seen = activity::Seen::of(call);
            lock(&self.activity).note(seen, outcome);
        }
    }
}
