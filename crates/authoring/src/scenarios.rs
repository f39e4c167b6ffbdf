//! Calls in a row, in one workspace, with faults injected between them.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use skillcell_contract::{DataFile, Result};

use crate::cases::Given;
use crate::expect::Expect;
use crate::report::{Check, Layer, Verdict};
use crate::scratch::Files;
use crate::suite::Suite;
use crate::tape::{Chaos, Exchange, Trouble};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listed {
    scenarios: Vec<WrittenScenario>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a scenario, with `name` and `steps`")]
struct WrittenScenario {
    name: String,
    #[serde(rename = "description")]
    _description: Option<String>,
    steps: Vec<WrittenStep>,
    files: Option<BTreeMap<PathBuf, String>>,
    secrets: Option<BTreeMap<String, String>>,
    env: Option<BTreeMap<String, String>>,
    http: Option<Vec<Exchange>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a step, with `action`")]
struct WrittenStep {
    action: Action,
    #[serde(rename = "name", alias = "description")]
    _name: Option<String>,
    input: Option<Value>,
    expect: Option<Expect>,
    #[serde(rename = "type")]
    kind: Option<Kind>,
    duration: Option<Time>,
    jitter: Option<Time>,
    status: Option<u32>,
    memory_mb: Option<NonZeroU32>,
    host: Option<String>,
    times: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Invoke,
    InjectChaos,
    ClearChaos,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    NetworkLatency,
    HttpError,
    DroppedConnection,
    MemoryLimit,
}

/// `500ms` or `2s`. A bare number is milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Time(pub Duration);

pub(crate) struct Scenario {
    name: String,
    given: Given,
    steps: Vec<Step>,
}

enum Step {
    Invoke(Value, Expect),
    Inject(Chaos),
    LimitMemory(u32),
    Clear,
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let time =
            value.as_u64().map(Duration::from_millis).or_else(|| humantime::parse_duration(value.as_str()?).ok());
        let time = time.filter(|time| time.as_millis() <= u32::MAX.into());
        time.map(Self).ok_or_else(|| serde::de::Error::custom("expected a time such as `500ms` or `2s`"))
    }
}

pub(crate) fn check_expectation(expect: &Expect, file: &DataFile, at: &str) -> Result<()> {
    match expect.contradicts_itself() {
        true => {
            Err(file.error(&format!("{at}/expect"), "it expects both a result and an error", "Keep one of the two."))
        }
        false => Ok(()),
    }
}

pub(crate) fn read(file: &DataFile, fixtures: &Files) -> Result<Vec<Scenario>> {
    let (written, start): (Vec<WrittenScenario>, _) = match file.value() {
        Value::Object(members) if members.contains_key("scenarios") => {
            (file.typed::<Listed>()?.scenarios, Some("/scenarios"))
        }
        Value::Object(_) => (vec![file.typed()?], None),
        Value::Array(_) => (file.typed()?, Some("")),
        _ => (Vec::new(), None),
    };
    if written.is_empty() {
        return Err(file.error("", "there are no scenarios here", "Write a list of `{name, steps}`."));
    }
    let read = |(index, WrittenScenario { name, steps, files, secrets, env, http, .. })| {
        let at = start.map(|start| format!("{start}/{index}")).unwrap_or_default();
        let steps = steps.into_iter().enumerate().map(|(index, step)| step.check(file, &format!("{at}/steps/{index}")));
        let steps = steps.collect::<Result<Vec<_>>>()?;
        if !steps.iter().any(|step| matches!(step, Step::Invoke(..))) {
            return Err(file.error(
                &at,
                format!("`{name}` never calls the skill"),
                "Add a step with `action: invoke`.",
            ));
        }
        let (secrets, env, http) = (secrets.unwrap_or_default(), env.unwrap_or_default(), http.unwrap_or_default());
        Ok(Scenario {
            name,
            steps,
            given: Given { files: fixtures.clone(), secrets, env, http }.complete(files, file, &at)?,
        })
    };
    written.into_iter().enumerate().map(read).collect()
}

impl WrittenStep {
    fn check(self, file: &DataFile, at: &str) -> Result<Step> {
        let needs = |key: &str, example: &str| {
            file.error(at, format!("this step needs `{key}`"), format!("Add it: `{key}: {example}`."))
        };
        let network = |trouble| {
            let host = self.host.as_deref().map(str::to_lowercase);
            Step::Inject(Chaos { trouble, host, times: self.times.map(NonZeroU32::get) })
        };
        let (step, keys): (_, &[&str]) = match (&self.action, self.kind) {
            (Action::Invoke, _) => {
                let expect = self.expect.clone().unwrap_or_default();
                check_expectation(&expect, file, at)?;
                (Step::Invoke(self.input.clone().unwrap_or_else(|| Map::new().into()), expect), &["input", "expect"])
            }
            (Action::ClearChaos, _) => (Step::Clear, &[]),
            (Action::InjectChaos, None) => return Err(needs("type", "network-latency")),
            (_, Some(Kind::NetworkLatency)) => {
                let duration = self.duration.ok_or_else(|| needs("duration", "500ms"))?.0;
                let jitter = self.jitter.map_or(Duration::ZERO, |jitter| jitter.0);
                (network(Trouble::Latency { duration, jitter }), &["type", "duration", "jitter", "host", "times"])
            }
            (_, Some(Kind::HttpError)) => match self.status.unwrap_or(503) {
                status @ 400..600 => (network(Trouble::Status(status as u16)), &["type", "status", "host", "times"]),
                status => {
                    return Err(file.error(
                        &format!("{at}/status"),
                        format!("{status} is not an HTTP error"),
                        "Use 400 to 599.",
                    ));
                }
            },
            (_, Some(Kind::DroppedConnection)) => (network(Trouble::Drop), &["type", "host", "times"]),
            (_, Some(Kind::MemoryLimit)) => {
                (Step::LimitMemory(self.memory_mb.ok_or_else(|| needs("memoryMb", "32"))?.get()), &["type", "memoryMb"])
            }
        };
        let mut written = file.value().pointer(at).and_then(Value::as_object).into_iter().flat_map(Map::keys);
        match written.find(|key| !keys.iter().chain(&["action", "name", "description"]).any(|known| key == known)) {
            Some(key) => {
                Err(file.error(&format!("{at}/{key}"), format!("`{key}` has no effect on this step"), "Remove it."))
            }
            None => Ok(step),
        }
    }
}

impl Suite<'_> {
    /// `recorded` answers what the scenario's own exchanges do not. It stops at the first step that fails.
    pub fn run_scenario(&mut self, Scenario { name, given, steps }: &Scenario, recorded: &[Exchange]) -> Result<()> {
        let recorded = if self.tester.is_live { &[] } else { recorded };
        let mut setting = self.tester.setting(given, &[&given.http, recorded].concat(), self.tester.is_live, |_| {})?;
        let declared_memory = setting.skill.memory_mb;
        self.tester.lay(&given.files)?;
        let (mut check, mut time) = (Check::new(Verdict::Pass, Layer::Scenario, name, ""), 0.0);
        for (number, step) in (1..).zip(steps) {
            match step {
                Step::Inject(chaos) => setting.tape.state().chaos.push(chaos.clone()),
                Step::LimitMemory(most) => setting.skill = self.tester.skill(given, |skill| skill.memory_mb = *most)?,
                Step::Clear => {
                    setting.tape.state().chaos.clear();
                    setting.skill = self.tester.skill(given, |_| {})?;
                }
                Step::Invoke(input, expect) => {
                    let is_disturbed =
                        !setting.tape.state().chaos.is_empty() || setting.skill.memory_mb != declared_memory;
                    let faults = setting.tape.state().disturbed;
                    let seen = self.tester.measure(&setting, input)?;
                    let met_fault =
                        setting.tape.state().disturbed > faults || setting.skill.memory_mb != declared_memory;
                    time += seen.duration_ms;
                    self.watch(&format!("{name}, step {number}"), &seen, !is_disturbed);
                    if let Some(failure) = self.judge(Layer::Scenario, name, expect, &seen, met_fault) {
                        check = Check { message: format!("step {number}: {}", failure.message), ..failure };
                        break;
                    }
                }
            }
        }
        let has_network_chaos = steps.iter().any(|step| matches!(step, Step::Inject(_)));
        if check.verdict == Verdict::Pass && has_network_chaos && setting.tape.state().disturbed == 0 {
            check = Check::new(Verdict::Warn, Layer::Scenario, name, "no request met the injected faults");
        }
        self.report.add(Check { duration_ms: Some(time), ..check });
        Ok(())
    }
}
