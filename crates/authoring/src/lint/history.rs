//! Rules that read the audit log. The calls of tests and health checks do not count.

use std::collections::{HashMap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::Value;
use skillcell_harness::{AuditReader, HEALTH_CALLER};

use super::Pass;
use super::rules::{COST_ESTIMATE, UNUSED_SKILL};
use crate::TEST_CALLER;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const MIN_COSTS: usize = 5;
const MAX_COSTS: usize = 1000;

#[derive(Default)]
pub struct History {
    began: Option<SystemTime>,
    skills: HashMap<String, Calls>,
}

struct Calls {
    last: SystemTime,
    /// The latest of each version.
    costs: HashMap<String, VecDeque<f64>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    time: String,
    skill: String,
    version: Option<String>,
    caller: String,
    outcome: String,
    cost_used: Option<Value>,
}

impl History {
    /// A line that was cut short, or is of a later format, is passed over.
    pub fn read(home: &Path) -> Self {
        let mut history = Self::default();
        let lines = AuditReader::new(home).map_while(Result::ok);
        for line in lines.filter_map(|line| serde_json::from_slice::<Line>(&line).ok()) {
            let Ok(time) = humantime::parse_rfc3339(&line.time) else { continue };
            history.began.get_or_insert(time);
            if line.caller.starts_with(TEST_CALLER) || ["install", HEALTH_CALLER].contains(&line.caller.as_str()) {
                continue;
            }
            let calls = history.skills.entry(line.skill).or_insert(Calls { last: time, costs: HashMap::new() });
            calls.last = calls.last.max(time);
            if let Some((version, cost)) =
                line.version.zip(line.cost_used.and_then(|cost| cost.as_f64())).filter(|_| line.outcome == "OK")
            {
                let costs = calls.costs.entry(version).or_default();
                costs.push_back(cost);
                costs.drain(..costs.len().saturating_sub(MAX_COSTS));
            }
        }
        history
    }
}

impl Pass<'_> {
    pub(super) fn check_history(&mut self, history: &History) {
        let (contract, calls) = (self.contract, history.skills.get(&self.contract.name));
        let changed =
            contract.manifest_files.first().filter(|file| file.is_absolute()).and_then(|file| file.metadata().ok());
        let changed = changed.map(|file| SystemTime::UNIX_EPOCH + Duration::from_secs(file.ctime().unsigned_abs()));
        // One that was never called may be newer than the log.
        let since =
            calls.map(|calls| calls.last).or(history.began.zip(changed).map(|(began, changed)| began.max(changed)));
        let days = since.and_then(|since| since.elapsed().ok()).map_or(0, |time| time.as_secs() / DAY.as_secs());
        if days >= self.settings.unused_days.map_or(30, |days| days.get().into())
            && contract.about.deprecated.as_ref().is_none_or(|note| *note == false)
        {
            self.report_key(&UNUSED_SKILL, "/name", format!("the audit log has no call of it for {days} days"));
        }

        let costs = calls
            .and_then(|calls| calls.costs.get(&contract.version.to_string()))
            .filter(|costs| costs.len() >= MIN_COSTS);
        if let Some((estimate, costs)) = contract.about.cost_estimate.as_ref().and_then(Value::as_f64).zip(costs) {
            let mean = (costs.iter().sum::<f64>() / costs.len() as f64 * 1e9).round() / 1e9;
            let factor = self.settings.cost_factor.map_or(2.0, |factor| f64::from(factor.get()));
            if mean > estimate * factor || estimate > mean * factor {
                let message =
                    format!("the estimate is {estimate}, but the last {} calls cost {mean} on average", costs.len());
                self.report_key(&COST_ESTIMATE, "/costEstimate", message);
            }
        }
    }
}
