//! What a test run found, for people, programs and CI servers.

use serde::Serialize;
use serde_json::Value;
use skillcell_contract::text::{escape, printable};

use crate::{brief, counted};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    #[default]
    Pass,
    Warn,
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum Layer {
    Manifest,
    Case,
    Scenario,
    Fuzz,
    Sandbox,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub layer: Layer,
    pub name: String,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// The end of the skill's log.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
}

/// The most that any call of the cases and scenarios took.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// `None` if no call lasted long enough to be measured.
    pub peak_memory_mb: Option<f64>,
    pub memory_mb: u32,
    pub peak_time_ms: f64,
    pub timeout_ms: u128,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fuzzed {
    pub seed: u64,
    /// Valid inputs that the skill was run on.
    pub valid: usize,
    /// Those of them that gave a result.
    pub results: usize,
    /// Those of them that ran in a warm cell.
    pub warm: usize,
    /// Invalid inputs that were refused.
    pub refused: usize,
    pub constraints: usize,
    pub exercised: usize,
    /// As JSON pointers into the input schema.
    pub unexercised: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    format: u32,
    pub skill: String,
    pub version: Option<String>,
    pub verdict: Verdict,
    pub checks: Vec<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fuzz: Option<Fuzzed>,
    /// The files that recording wrote.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wrote: Vec<String>,
}

impl From<Layer> for &str {
    fn from(layer: Layer) -> Self {
        ["manifest", "case", "scenario", "fuzz", "sandbox"][layer as usize]
    }
}

impl Verdict {
    fn label(self) -> &'static str {
        ["PASS", "WARN", "FAIL"][self as usize]
    }
}

impl Check {
    pub fn new(verdict: Verdict, layer: Layer, name: impl Into<String>, message: impl Into<String>) -> Self {
        let (name, message) = (name.into(), message.into());
        Self { layer, name, verdict, message, hint: None, input: None, log: Vec::new(), duration_ms: None }
    }

    pub fn failed(layer: Layer, name: impl Into<String>, error: skillcell_contract::Error) -> Self {
        Self { hint: error.hint, ..Self::new(Verdict::Fail, layer, name, error.message) }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    fn details(&self) -> Vec<String> {
        let mut lines = Vec::from_iter((!self.message.is_empty()).then(|| self.message.clone()));
        lines.extend(self.input.iter().map(|input| format!("input: {}", brief(input))));
        lines.extend(self.log.iter().map(|line| format!("log: {line}")));
        lines.extend(self.hint.iter().map(|hint| format!("hint: {hint}")));
        lines
    }
}

impl Report {
    pub(crate) fn new(skill: &str, version: Option<String>) -> Self {
        Self { format: 1, skill: skill.to_owned(), version, ..Self::default() }
    }

    /// Of a run that could not be finished.
    pub fn aborted(skill: &str, error: skillcell_contract::Error) -> Self {
        let mut report = Self::new(skill, None);
        report.add(Check::failed(Layer::Case, "the test run", error));
        report
    }

    pub(crate) fn add(&mut self, check: Check) {
        self.verdict = self.verdict.max(check.verdict);
        self.checks.insert(self.checks.partition_point(|earlier| earlier.layer <= check.layer), check);
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.checks.iter().filter(|check| check.verdict == verdict).count()
    }

    pub fn text(&self) -> String {
        let mut lines = vec![format!("{} {}", self.skill, self.version.as_deref().unwrap_or_default())];
        for check in &self.checks {
            let time = check.duration_ms.map(|time| format!(" ({time:.0} ms)")).unwrap_or_default();
            lines.push(format!("{}  {:9} {}{time}", check.verdict.label(), <&str>::from(check.layer), check.name));
            lines.extend(check.details().iter().map(|line| format!("      {line}")));
        }
        lines.push(String::new());
        lines.extend(self.wrote.iter().map(|file| format!("wrote {file}")));
        if let Some(Usage { peak_memory_mb, memory_mb, peak_time_ms, timeout_ms }) = &self.usage {
            let memory = peak_memory_mb.map_or("too brief to measure,".into(), |peak| format!("{peak:.1} MiB"));
            lines.push(format!(
                "peak memory {memory} of {memory_mb} MiB; peak time {peak_time_ms:.0} ms of {timeout_ms} ms"
            ));
        }
        if let Some(Fuzzed { seed, valid, results, refused, constraints, exercised, unexercised, .. }) = &self.fuzz {
            lines.push(format!(
                "fuzzed with seed {seed}: {valid} valid inputs run ({results} gave a result), {refused} invalid ones refused"
            ));
            let share = (exercised * 100).checked_div(*constraints).unwrap_or(100);
            lines.push(format!("{exercised} of {constraints} schema constraints exercised ({share}%)"));
            lines.extend(unexercised.iter().take(10).map(|pointer| format!("  not exercised: {pointer}")));
        }
        let [passed, warnings, failed] = [Verdict::Pass, Verdict::Warn, Verdict::Fail].map(|it| self.count(it));
        lines.push(format!(
            "{}: {passed} passed, {}, {failed} failed",
            self.verdict.label(),
            counted(warnings, "warning")
        ));
        lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
    }

    /// With a suite for each layer. A warning passes, and is in its test's output.
    pub fn junit(&self) -> String {
        let totals = |checks: &[Check]| {
            let failures = checks.iter().filter(|check| check.verdict == Verdict::Fail).count();
            let seconds =
                checks.iter().filter_map(|check| check.duration_ms).fold(0.0, |sum, time| sum + time / 1000.0);
            format!(r#"tests="{}" failures="{failures}" errors="0" time="{seconds:.3}""#, checks.len())
        };
        let skill = xml(&self.skill);
        let mut text = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{skill}\" {}>\n",
            totals(&self.checks)
        );
        for checks in self.checks.chunk_by(|a, b| a.layer == b.layer) {
            let suite = format!("{skill}.{}", <&str>::from(checks[0].layer));
            text += &format!("  <testsuite name=\"{suite}\" {}>\n", totals(checks));
            for check in checks {
                let details = Vec::from_iter(check.details().iter().map(|line| xml(line))).join("\n");
                let body = match check.verdict {
                    Verdict::Pass => String::new(),
                    Verdict::Warn => format!("<system-out>WARN: {details}</system-out>"),
                    Verdict::Fail => format!("<failure message=\"{}\">{details}</failure>", xml(&check.message)),
                };
                let (name, seconds) = (xml(&check.name), check.duration_ms.unwrap_or(0.0) / 1000.0);
                text += &format!(
                    "    <testcase classname=\"{suite}\" name=\"{name}\" time=\"{seconds:.3}\">{body}</testcase>\n"
                );
            }
            text += "  </testsuite>\n";
        }
        text + "</testsuites>\n"
    }
}

/// XML 1.0 cannot hold most control characters, even as references.
fn xml(text: &str) -> String {
    let text = escape(text, &[]).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
