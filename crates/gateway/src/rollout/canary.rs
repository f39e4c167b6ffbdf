//! Rolls a canary back, or promotes it, by what this replica has seen of it.

use std::sync::Arc;
use std::time::Instant;

use skillcell_contract::Result;

use super::standing::{Breaker, Tally};
use super::table::{Route, Settings, milliseconds};
use super::{Rollouts, Routing, Step};
use crate::Gateway;
use crate::util::lock;

const MAX_ERROR_RATE: f64 = 0.1;
const MIN_CALLS: u64 = 20;
const MAX_FAILED_CHECKS: u32 = 3;
/// Counts past this are halved, so that a long good run does not hide a late failure.
const MEMORY_CALLS: u64 = 1000;

fn min_calls(route: &Route) -> u64 {
    route.min_calls.map_or(MIN_CALLS, |calls| calls.get().into())
}

/// Errors that the other versions have too, from an outage or from callers, are not held against a canary. It need not
/// reach `minCalls` once it has more errors than that many calls allow.
fn fails_too_often(route: &Route, canary: Tally, others: Tally) -> bool {
    let usual = others.errors as f64 / others.calls.max(1) as f64;
    let allowed = route.max_error_rate.unwrap_or(MAX_ERROR_RATE) * canary.calls.max(min_calls(route)) as f64;
    canary.errors as f64 - usual * canary.calls as f64 > allowed
}

/// The step to take, and why.
fn verdict(skill: &Routing, settings: &Settings) -> Option<(Step, String)> {
    let canary = skill.routes.iter().find(|live| live.route.canary)?;
    let (route, mut others, mut is_rest_healthy) = (&canary.route, Tally::default(), true);
    for live in &skill.routes {
        let mut standing = lock(&live.standing);
        if standing.trial.calls > MEMORY_CALLS.max(2 * min_calls(route)) {
            standing.trial = Tally { calls: standing.trial.calls / 2, errors: standing.trial.errors / 2 };
        }
        if !live.route.canary && live.route.weight > 0 {
            others =
                Tally { calls: others.calls + standing.trial.calls, errors: others.errors + standing.trial.errors };
            is_rest_healthy &= standing.failed_checks == 0;
        }
    }
    let mut standing = lock(&canary.standing);
    let (Tally { calls, errors }, version) = (standing.trial, Some(canary.version.clone()));
    let record = format!("{errors} of its {calls} calls failed, and {} of the others' {}", others.errors, others.calls);
    if standing.condemned.is_none() && route.max_error_rate != Some(1.0) {
        let is_sick = standing.failed_checks >= MAX_FAILED_CHECKS && is_rest_healthy;
        let sickness = is_sick.then(|| format!("it failed {MAX_FAILED_CHECKS} health checks in a row"));
        standing.condemned = fails_too_often(route, standing.trial, others).then(|| record.clone()).or(sickness);
    }
    if let Some(reason) = &standing.condemned {
        return Some((Step::RollBack(version), reason.clone()));
    }
    let is_proven = calls >= min_calls(route)
        && canary.since.elapsed() >= milliseconds(route.promote_after_ms?)
        && standing.breaker(settings, Instant::now()) == Breaker::Closed;
    is_proven.then_some((Step::Promote(version), record))
}

impl Gateway {
    /// Of replicas that come to the same verdict, only the first finds a canary left to change.
    pub(super) fn judge(self: &Arc<Self>, rollouts: &Rollouts, name: &str, skill: &Routing) -> Result<()> {
        let Some((step, reason)) = verdict(skill, &self.router.current().settings) else { return Ok(()) };
        let notice = rollouts.source.take(name, &step)?.because(reason);
        self.logs.note(if matches!(step, Step::Promote(_)) { "info" } else { "warn" }, &notice.text);
        if let Some(webhook) = rollouts.webhook.clone() {
            let gateway = Arc::clone(self);
            std::thread::spawn(move || webhook.send(&notice).map_err(|error| gateway.logs.note("warn", error.message)));
        }
        Ok(())
    }
}

#[test]
fn a_canary_answers_only_for_errors_beyond_the_usual() {
    let tally = |errors, calls| Tally { calls, errors };
    let fails = |canary, others| fails_too_often(&Route::default(), canary, others);
    assert!(!fails(tally(2, 2), tally(0, 40)) && fails(tally(3, 3), tally(0, 60)));
    assert!(!fails(tally(10, 100), tally(0, 0)) && fails(tally(11, 100), tally(0, 0)));
    assert!(!fails(tally(50, 100), tally(450, 1000)) && fails(tally(60, 100), tally(450, 1000)));
}
