//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::atomic::Ordering;

use skillcell_contract::MetricKind;

use super::Outcome;
use super::tally::{BOUNDS, Tally};
use crate::Gateway;
use crate::util::lock;

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

type Row<'a> = ([(&'a str, &'a str); 2], &'a Tally);

impl Page {
    fn begin(&mut self, family: &'static str, kind: &str, help: &str) {
        self.family = family;
        let _ = writeln!(self.text, "# HELP {family} {help}\n# TYPE {family} {kind}");
    }

    fn part(&mut self, suffix: &str, labels: &[(&str, &str)], last: Option<(&str, &str)>, value: impl Display) {
        self.text.extend([self.family, suffix, "{"]);
        for (index, (name, text)) in labels.iter().chain(&last).enumerate() {
            self.text.extend([if index == 0 { "" } else { "," }, *name, "=\""]);
            for character in text.chars() {
                self.text.extend(matches!(character, '\\' | '"' | '\n').then_some('\\'));
                self.text.push(if character == '\n' { 'n' } else { character });
            }
            self.text.push('"');
        }
        let _ = writeln!(self.text, "}} {value}");
    }

    fn sample(&mut self, labels: &[(&str, &str)], last: Option<(&str, &str)>, value: impl Display) {
        self.part("", labels, last, value);
    }

    /// A counter that is left out while it is zero.
    fn rare(&mut self, rows: &[Row<'_>], family: &'static str, help: &str, read: fn(&Tally) -> f64) {
        self.begin(family, "counter", help);
        for (labels, tally) in rows.iter().filter(|(_, tally)| read(tally) > 0.0) {
            self.sample(labels, None, read(tally));
        }
    }

    fn calls(&mut self, rows: &[Row<'_>]) {
        self.begin("skills_calls_total", "counter", "Calls that have ended, by outcome.");
        for (labels, tally) in rows {
            for (outcome, count) in Outcome::NAMES.into_iter().zip(tally.outcomes) {
                self.sample(labels, Some(("outcome", outcome)), count);
            }
        }
        self.begin("skills_errors_total", "counter", "Calls that ended with an error, by its code.");
        for (labels, tally) in rows {
            tally.errors.iter().for_each(|(code, count)| self.sample(labels, Some(("code", code)), count));
        }
        self.begin(
            "skills_execution_duration_seconds",
            "histogram",
            "From a call's arrival to its end, if it was not refused.",
        );
        let bounds: Vec<_> = BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]).collect();
        for (labels, Tally { durations, .. }) in rows.iter().filter(|(_, tally)| tally.outcomes.iter().any(|n| *n > 0))
        {
            let mut count = 0;
            for (bound, more) in bounds.iter().zip(durations.counts) {
                count += more;
                self.part("_bucket", labels, Some(("le", bound)), count);
            }
            self.part("_sum", labels, None, durations.sum);
            self.part("_count", labels, None, count);
        }
        self.begin("skills_starts_total", "counter", "Calls that ran, by whether their cell was warm.");
        for (labels, tally) in rows.iter().filter(|(_, tally)| tally.warm + tally.cold > 0) {
            self.sample(labels, Some(("cell", "warm")), tally.warm);
            self.sample(labels, Some(("cell", "cold")), tally.cold);
        }
        self.begin("skills_violations_total", "counter", "What the sandbox denied.");
        for (labels, tally) in rows.iter().filter(|(_, tally)| tally.warm + tally.cold > 0) {
            for (kind, count) in ["read", "write", "exec", "network"].into_iter().zip(tally.violations) {
                self.sample(labels, Some(("kind", kind)), count);
            }
        }
        self.rare(rows, "skills_cost_used_total", "The cost that skills reported, or else their estimates.", |it| {
            it.cost
        });
        self.rare(rows, "skills_cache_hits_total", "Answers from the cache or an idempotency key.", |it| {
            it.cached as f64
        });
        self.rare(rows, "skills_retries_total", "Runs after a call's first.", |it| it.retries as f64);
        self.rare(rows, "skills_fallbacks_total", "Calls that a fallback answered.", |it| it.fallbacks as f64);
        for (kind, family, kind_name, help) in [
            (MetricKind::Counter, "skills_result_total", "counter", "The sum of a result field that a skill exports."),
            (
                MetricKind::Gauge,
                "skills_result_value",
                "gauge",
                "The latest value of a result field that a skill exports.",
            ),
        ] {
            self.begin(family, kind_name, help);
            for (labels, tally) in rows {
                for ((_, field), value) in tally.fields.iter().filter(|((own, _), _)| *own == kind) {
                    self.sample(labels, Some(("field", field)), value);
                }
            }
        }
    }
}

impl Gateway {
    /// Of the skills that `is_shown` by their names.
    pub(crate) fn metrics(&self, is_shown: impl Fn(&str) -> bool) -> String {
        let catalogue = self.catalogue();
        // Whether each is up.
        let mut served: BTreeMap<_, _> =
            catalogue.listings().iter().map(|it| ((it.name.clone(), it.version.to_string()), true)).collect();
        served.extend(self.routes().iter().map(|it| ((it.skill.clone(), it.version.to_string()), it.is_up())));
        served.retain(|(skill, _), _| is_shown(skill));
        let mut tallies = lock(&self.monitor.tallies).clone();
        // From zero, so that `rate` sees a skill's first failure.
        served.keys().for_each(|(skill, version)| _ = tallies.of(skill, version));
        let shown = tallies.skills.iter().filter(|(skill, _)| is_shown(skill));
        let rows = shown.flat_map(|(skill, versions)| {
            versions
                .iter()
                .map(move |(version, tally)| ([("skill", skill.as_str()), ("version", version.as_str())], tally))
        });
        let mut page = Page::default();
        page.calls(&rows.collect::<Vec<_>>());

        page.begin("skills_version_info", "gauge", "The versions that are served.");
        served.keys().for_each(|(skill, version)| page.sample(&[("skill", skill), ("version", version)], None, 1));
        page.begin("skills_up", "gauge", "0 while a version fails its health check, or its breaker is open.");
        for ((skill, version), is_up) in &served {
            page.sample(&[("skill", skill), ("version", version)], None, u8::from(*is_up));
        }
        let mut loads: BTreeMap<_, _> = served.keys().map(|(skill, _)| (skill.clone(), [0, 0])).collect();
        let busy = self.harness.loads().into_iter().filter(|(skill, ..)| is_shown(skill));
        loads.extend(busy.map(|(skill, running, waiting)| (skill, [running, waiting])));
        let gauges =
            [("skills_running", "Calls that hold a slot."), ("skills_queue_depth", "Calls that wait for a slot.")];
        for (index, (family, help)) in gauges.into_iter().enumerate() {
            page.begin(family, "gauge", help);
            loads.iter().for_each(|(skill, load)| page.sample(&[("skill", skill)], None, load[index]));
        }
        page.begin("skills_load_failures", "gauge", "Skills that are not served, because they cannot be loaded.");
        page.sample(&[], None, catalogue.problems().len());
        page.begin("skillcell_unauthenticated_total", "counter", "Requests with no token, or a bad one.");
        page.sample(&[], None, self.monitor.unauthenticated.load(Ordering::Relaxed));
        page.begin("skillcell_build_info", "gauge", "The gateway's own version.");
        page.sample(&[("version", env!("CARGO_PKG_VERSION"))], None, 1);
        page.text
    }
}
