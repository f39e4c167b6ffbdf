//! Which agents a skill was written for, and what replaces it.

use std::fmt;
use std::str::FromStr;

use semver::Version;
use serde_json::Value;

use crate::document::Problem;
use crate::source::Source;
use crate::{About, Range, Result, text};

/// What a caller says that it is: `2.1.0`, or `planner/2.1.0`.
#[derive(Clone, Debug)]
pub struct Agent {
    name: Option<String>,
    version: Version,
}

impl FromStr for Agent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, version) = text.trim().rsplit_once('/').map_or((None, text.trim()), |(name, it)| (Some(name), it));
        let version = version.trim_start_matches('v');
        let version = ["", ".0", ".0.0"].iter().find_map(|rest| format!("{version}{rest}").parse().ok());
        let problem = || format!("`{}` is not a version such as `2.1.0` or `planner/2.1.0`", text::shorten(text, 80));
        Ok(Self { name: name.map(str::to_owned), version: version.ok_or_else(problem)? })
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.iter().try_for_each(|name| write!(f, "{name}/"))?;
        self.version.fmt(f)
    }
}

/// One range, or a list of them.
fn ranges(value: &Value) -> Result<Vec<Range>, String> {
    let each = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    each.iter().map(|range| range.as_str().ok_or("a range of versions must be text")?.parse()).collect()
}

pub(crate) fn check(about: &About, source: &Source) -> Result<()> {
    let checked = match &about.compatible_with_agent {
        None => Ok(()),
        Some(Value::Object(by_name)) => by_name.values().try_for_each(|value| ranges(value).map(drop)),
        Some(value) => ranges(value).map(drop),
    };
    let fix = r#"Write a range such as `">=2.0"`, a list of them, or `{AGENT: RANGE}`."#;
    checked.map_err(|cause| source.error("/compatibleWithAgent", Problem::new(cause, fix)))
}

impl About {
    /// Whether `compatibleWithAgent` admits it. An agent's pre-release counts as its release.
    pub fn suits(&self, agent: &Agent) -> bool {
        let version = Version::new(agent.version.major, agent.version.minor, agent.version.patch);
        let admits = |value: &Value| ranges(value).is_ok_and(|all| all.iter().any(|range| range.matches(&version)));
        match &self.compatible_with_agent {
            None => true,
            Some(Value::Object(by_name)) => agent.name.as_ref().and_then(|name| by_name.get(name)).is_none_or(admits),
            Some(value) => admits(value),
        }
    }

    /// The warning for a deprecated skill of that name.
    pub fn deprecation(&self, name: &str) -> Option<String> {
        let note = self.deprecated.as_ref().filter(|note| **note != false)?;
        let said = note.as_str().or(note["message"].as_str()).map(|said| format!(": {said}"));
        let replacement = note["replacement"].as_str().map(|other| format!("; use {other} instead"));
        Some(format!("{name} is deprecated{}{}", said.unwrap_or_default(), replacement.unwrap_or_default()))
    }
}
