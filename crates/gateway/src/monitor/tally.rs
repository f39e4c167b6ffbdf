//! The counts behind the metrics. No label is a caller's to choose, and a skill chooses only a few.

use std::collections::BTreeMap;

use serde_json::Value;
use skillcell_contract::{ErrorCode, MetricKind};
use skillcell_harness::Ended;

use super::Outcome;

/// In seconds.
pub(super) const BOUNDS: [f64; 15] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0];
const MAX_VERSIONS: usize = 4096;
/// Of a version. A code of the skill's own is `OTHER` once there are so many.
const MAX_CODES: usize = 16;
const MAX_FIELDS: usize = 32;
/// No skill can have these names.
const UNKNOWN: &str = "(unknown)";
const OTHER: &str = "(other)";

#[derive(Clone, Copy, Default)]
pub(super) struct Histogram {
    /// Up to each bound and above the one before it, and last those above all.
    pub counts: [u64; BOUNDS.len() + 1],
    pub sum: f64,
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub outcomes: [u64; Outcome::NAMES.len()],
    pub durations: Histogram,
    pub errors: BTreeMap<String, u64>,
    /// By `ViolationKind`.
    pub violations: [u64; 4],
    pub cost: f64,
    pub cold: u64,
    pub warm: u64,
    pub cached: u64,
    pub retries: u64,
    pub fallbacks: u64,
    pub fields: BTreeMap<(MetricKind, String), f64>,
}

/// By skill, and then by version.
#[derive(Clone, Default)]
pub(super) struct Tallies {
    pub skills: BTreeMap<String, BTreeMap<String, Tally>>,
    versions: usize,
}

impl Histogram {
    pub fn add(&mut self, seconds: f64) {
        self.counts[BOUNDS.partition_point(|bound| *bound < seconds)] += 1;
        self.sum += seconds;
    }

    /// As Prometheus estimates it.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut rank = share * self.counts.iter().sum::<u64>() as f64;
        for (index, count) in self.counts.iter().map(|count| *count as f64).enumerate() {
            if count > 0.0 && rank <= count {
                let low = index.checked_sub(1).map_or(0.0, |index| BOUNDS[index]);
                return Some(low + (BOUNDS.get(index).unwrap_or(&low) - low) * rank / count);
            }
            rank -= count;
        }
        None
    }
}

/// Allocates only for a new key.
fn slot<'a, T: Default>(map: &'a mut BTreeMap<String, T>, key: &str) -> &'a mut T {
    if !map.contains_key(key) {
        map.insert(key.to_owned(), T::default());
    }
    map.get_mut(key).expect("it was just added")
}

impl Tallies {
    pub fn of(&mut self, skill: &str, version: &str) -> &mut Tally {
        let is_known = self.skills.get(skill).is_some_and(|versions| versions.contains_key(version));
        let (skill, version) = if is_known || self.versions < MAX_VERSIONS { (skill, version) } else { (OTHER, "") };
        self.versions += usize::from(!is_known);
        slot(slot(&mut self.skills, skill), version)
    }

    pub fn count(&mut self, ended: &Ended<'_>, outcome: Outcome) {
        let meta = &ended.reply.meta;
        let (name, version) = meta.version.as_deref().map_or((UNKNOWN, ""), |version| (&meta.skill, version));
        let tally = self.of(name, version);
        // A health check is nobody's call, and one that was forwarded counts where it first arrived.
        if !ended.call.is_unmetered {
            tally.count_answer(ended, outcome);
        }
        if meta.cached || meta.replayed {
            tally.cached += 1;
        } else {
            tally.count_run(ended);
        }
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_bool().map(f64::from)).filter(|number| number.is_finite())
}

impl Tally {
    fn count_answer(&mut self, Ended { skill, reply, .. }: &Ended<'_>, outcome: Outcome) {
        let meta = &reply.meta;
        self.outcomes[outcome as usize] += 1;
        if let Err(error) = &reply.outcome {
            let code = error.code.as_str();
            let has_room = self.errors.len() < MAX_CODES || self.errors.contains_key(code);
            let is_kept = has_room || !matches!(error.code, ErrorCode::Custom(_));
            *slot(&mut self.errors, if is_kept { code } else { "OTHER" }) += 1;
        }
        // Refusals would pull the latency down.
        if meta.has_run || matches!(outcome, Outcome::Ok | Outcome::Failed) {
            self.durations.add(meta.duration_ms / 1000.0);
        }
        if meta.cached || meta.replayed {
            return;
        }
        self.retries += u64::from(meta.attempts.unwrap_or(1).saturating_sub(1));
        self.fallbacks += u64::from(meta.fallback.is_some());
        if let (Some(skill), Ok(result), None) = (skill, &reply.outcome, &meta.fallback) {
            skill.about.metrics.iter().for_each(|(field, kind)| self.export(field, *kind, result));
        }
    }

    /// What its steps did counts under their own names, and what another gateway did counts there.
    fn count_run(&mut self, Ended { skill, reply, .. }: &Ended<'_>) {
        let meta = &reply.meta;
        for violation in meta.violations.iter().filter(|it| !meta.nested.violations.contains(it)) {
            self.violations[violation.kind as usize] += 1;
        }
        self.cost += (meta.cost_used.as_ref().and_then(number).unwrap_or_default() - meta.nested.cost).max(0.0);
        if meta.has_run && skill.is_none_or(|skill| skill.workflow().is_none()) {
            *(if meta.warm { &mut self.warm } else { &mut self.cold }) += 1;
        }
    }

    fn export(&mut self, field: &str, kind: MetricKind, result: &Value) {
        let found = result.get(field).or_else(|| field.split('.').try_fold(result, |value, key| value.get(key)));
        let (Some(value), key) = (found.and_then(number), (kind, field.to_owned())) else { return };
        // A manifest can change under one version.
        if self.fields.len() < MAX_FIELDS || self.fields.contains_key(&key) {
            let kept = self.fields.entry(key).or_default();
            *kept = if kind == MetricKind::Gauge { value } else { *kept + value.max(0.0) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_past_the_limit_share_one_series() {
        let mut tallies = Tallies::default();
        (0..MAX_VERSIONS + 50).chain([0]).for_each(|patch| tallies.of("a", &format!("1.0.{patch}")).warm += 1);
        assert_eq!((tallies.skills["a"].len(), tallies.skills[OTHER][""].warm), (MAX_VERSIONS, 50));
        assert_eq!(tallies.skills["a"]["1.0.0"].warm, 2);
    }

    #[test]
    fn a_quantile_lies_in_its_bucket() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.quantile(0.5), None);
        [0.5, 0.7, 0.8, 900.0].into_iter().for_each(|seconds| histogram.add(seconds));
        assert_eq!([0.25, 0.5, 1.0].map(|share| histogram.quantile(share)), [Some(0.5), Some(0.75), Some(120.0)]);
    }
}
