//! The latest calls and denials, and the last hour in steps.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use skillcell_contract::Violation;
use skillcell_harness::{Decision, Ended};

use super::tally::Histogram;
use super::{Monitor, Outcome};
use crate::util::{lock, timestamp};

const MAX_KEPT: usize = 200;
const MAX_REASONS: usize = 8;
const STEP_SECONDS: u64 = 10;
const MAX_STEPS: u64 = 360;

pub(super) struct Seen {
    started: SystemTime,
    call_id: String,
    trace_id: Option<String>,
    skill: String,
    version: Option<String>,
    caller: String,
    code: String,
    duration_ms: f64,
    violations: Vec<Violation>,
    denials: Vec<Decision>,
}

#[derive(Clone, Copy, Default)]
struct Step {
    /// Counted from 1970.
    number: u64,
    outcomes: [u64; Outcome::NAMES.len()],
    durations: Histogram,
}

/// The newest come first.
#[derive(Clone, Default)]
pub(super) struct Activity {
    calls: VecDeque<Arc<Seen>>,
    /// Apart, so that other calls do not push them out.
    denials: VecDeque<Arc<Seen>>,
    steps: VecDeque<Step>,
}

fn present_step() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / STEP_SECONDS
}

impl Seen {
    pub fn of(Ended { call, reply, started, .. }: &Ended<'_>) -> Arc<Self> {
        let meta = &reply.meta;
        Arc::new(Self {
            started: *started,
            call_id: meta.call_id.clone(),
            trace_id: meta.trace_id.clone(),
            skill: meta.skill.clone(),
            version: meta.version.clone(),
            caller: call.caller.to_owned(),
            code: reply.code().to_owned(),
            duration_ms: meta.duration_ms,
            violations: meta.violations.iter().take(MAX_REASONS).cloned().collect(),
            denials: meta.decisions.iter().filter(|it| it.is_denial()).take(MAX_REASONS).cloned().collect(),
        })
    }

    /// The reasons name the host's files, and skills that the caller must not know of.
    fn view(&self, has_reasons: bool) -> Value {
        let mut view = json!({
            "time": timestamp(self.started), "callId": self.call_id, "traceId": self.trace_id, "skill": self.skill,
            "version": self.version, "caller": self.caller, "outcome": self.code, "durationMs": self.duration_ms,
        });
        if has_reasons {
            (view["violations"], view["policy"]) = (json!(self.violations), json!(self.denials));
        }
        view
    }
}

impl Activity {
    pub fn note(&mut self, seen: Arc<Seen>, outcome: Outcome) {
        let number = present_step();
        if self.steps.front().is_none_or(|step| step.number < number) {
            self.steps.push_front(Step { number, ..Step::default() });
            self.steps.truncate(MAX_STEPS as usize);
        }
        self.steps[0].outcomes[outcome as usize] += 1;
        if matches!(outcome, Outcome::Ok | Outcome::Failed) {
            self.steps[0].durations.add(seen.duration_ms / 1000.0);
        }
        if outcome == Outcome::Denied || !seen.violations.is_empty() {
            self.denials.push_front(Arc::clone(&seen));
            self.denials.truncate(MAX_KEPT);
        }
        self.calls.push_front(seen);
        self.calls.truncate(MAX_KEPT);
    }
}

impl Monitor {
    /// With `only` one caller's calls, or else everyone's and why they were denied.
    pub fn activity(&self, only: Option<&str>, has_steps: bool) -> Value {
        let Activity { calls, mut denials, steps } = lock(&self.activity).clone();
        denials.retain(|seen| only.is_none() || seen.version.is_some());
        let view = |all: VecDeque<Arc<Seen>>| -> Vec<Value> {
            let own = all.iter().filter(|seen| only.is_none_or(|caller| seen.caller == caller));
            own.map(|seen| seen.view(only.is_none())).collect()
        };
        let step = |Step { number, outcomes: [ok, rejected, denied, failed], durations }: &Step| {
            let time = timestamp(SystemTime::UNIX_EPOCH + Duration::from_secs(number * STEP_SECONDS));
            let [p50, p95] = [0.5, 0.95].map(|share| durations.quantile(share).map(|seconds| seconds * 1000.0));
            json!({ "time": time, "ok": ok, "rejected": rejected, "denied": denied, "failed": failed, "p50Ms": p50, "p95Ms": p95 })
        };
        let recent = steps.iter().rev().filter(|step| step.number + MAX_STEPS > present_step());
        json!({
            "time": timestamp(SystemTime::now()), "calls": view(calls), "denials": view(denials),
            "stepSeconds": STEP_SECONDS, "steps": has_steps.then(|| recent.map(step).collect::<Vec<_>>()),
        })
    }
}
