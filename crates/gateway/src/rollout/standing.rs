//! How one version has been doing on this replica: its circuit breaker, its health and its counts.

use std::time::Instant;

use serde::Serialize;
use skillcell_contract::{Error, ErrorCode};

use super::table::{Settings, milliseconds};

/// The share of its traffic that a version starts its recovery with.
const FIRST_SHARE: f64 = 0.05;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    #[default]
    Unknown,
    Ok,
    Failing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Breaker {
    Closed,
    Open,
    Recovering,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub calls: u64,
    pub errors: u64,
}

#[derive(Default)]
pub(super) struct Standing {
    pub total: Tally,
    /// Since the skill's canary began. Older calls count for less.
    pub trial: Tally,
    pub health: Health,
    pub failed_checks: u32,
    /// When the last check ended.
    pub checked: Option<Instant>,
    pub is_being_checked: bool,
    /// Why this canary is to be rolled back, while that has not been written.
    pub condemned: Option<String>,
    /// In a row. Only a success clears it, so the first failure of a recovery opens the breaker again.
    failures: u32,
    recovers_from: Option<Instant>,
}

/// Whether a run's failure is the version's own. A denial, or a code of the skill's, is its answer to that input.
pub(super) fn is_fault(error: &Error) -> bool {
    match error.code {
        ErrorCode::Cancelled | ErrorCode::RateLimitExceeded => false,
        ErrorCode::Custom(_) => error.retryable,
        _ => error.code.exit_status() == 2,
    }
}

impl Tally {
    pub fn count(&mut self, has_failed: bool) {
        self.calls += 1;
        self.errors += u64::from(has_failed);
    }
}

impl Standing {
    /// The part of its traffic that it should get, from 0 to 1.
    pub fn share(&self, settings: &Settings, now: Instant) -> f64 {
        let recovery = milliseconds(settings.recovery_ms);
        match self.recovers_from.map(|start| now.checked_duration_since(start)) {
            _ if self.health == Health::Failing || self.condemned.is_some() => 0.0,
            Some(None) => 0.0,
            Some(Some(passed)) if passed < recovery => passed.div_duration_f64(recovery).max(FIRST_SHARE),
            _ => 1.0,
        }
    }

    pub fn breaker(&self, settings: &Settings, now: Instant) -> Breaker {
        match self.share(settings, now) {
            ..=0.0 => Breaker::Open,
            1.0.. => Breaker::Closed,
            _ => Breaker::Recovering,
        }
    }

    /// Says whether that opened the breaker.
    pub fn count(&mut self, has_failed: bool, settings: &Settings, now: Instant) -> bool {
        self.total.count(has_failed);
        self.trial.count(has_failed);
        self.failures = if has_failed { self.failures.saturating_add(1) } else { 0 };
        if self.failures < settings.failures.get() {
            return false;
        }
        let was_open = self.recovers_from.is_some_and(|start| now < start);
        self.recovers_from = Some(now + milliseconds(settings.open_ms));
        !was_open
    }

    /// Says whether its health changed.
    pub fn note_check(&mut self, has_passed: bool, now: Instant) -> bool {
        let before = std::mem::replace(&mut self.health, if has_passed { Health::Ok } else { Health::Failing });
        self.failed_checks = if has_passed { 0 } else { self.failed_checks.saturating_add(1) };
        if has_passed && before == Health::Failing {
            self.recovers_from = self.recovers_from.max(Some(now));
        }
        has_passed == (before == Health::Failing)
    }
}

#[test]
fn an_open_breaker_gives_traffic_back_gradually_and_opens_again_at_once() {
    let (settings, mut standing, start) = (Settings::default(), Standing::default(), Instant::now());
    let after = |seconds| start + std::time::Duration::from_secs(seconds);
    let opened = [true, true, true, true, false, true, true, true, true, true, true];
    let opened = opened.map(|has_failed| standing.count(has_failed, &settings, start));
    assert_eq!((opened.iter().position(|it| *it), opened[10]), (Some(9), false));
    assert_eq!([9, 10, 25, 40].map(|at| standing.share(&settings, after(at))), [0.0, FIRST_SHARE, 0.5, 1.0]);
    assert!(standing.count(true, &settings, after(12)));
    assert_eq!(standing.breaker(&settings, after(21)), Breaker::Open);
    assert!(!standing.count(false, &settings, after(23)) && !standing.count(true, &settings, after(24)));
    assert!(standing.note_check(false, after(100)) && standing.note_check(true, after(200)));
    assert_eq!(standing.share(&settings, after(215)), 0.5);
}
