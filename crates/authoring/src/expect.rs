//! What a case or a step expects of its call.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use skillcell_contract::text::pointer_step;
use skillcell_contract::{Error, Result};

use crate::brief;
use crate::scratch::Scratch;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `status`, `output`, `error` or `files`")]
pub(crate) struct Expect {
    status: Option<Status>,
    #[serde(alias = "result", default, deserialize_with = "even_if_null")]
    output: Option<Value>,
    error: Option<ExpectedError>,
    /// The text of files in the workspace, after the call.
    #[serde(default)]
    files: BTreeMap<PathBuf, String>,
    /// Whether the result is the manifest's `fallback`.
    #[serde(default)]
    pub fallback: bool,
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Success,
    Failure,
    /// As `serve` would answer.
    Http(u64),
}

/// Some of an error's members. Its message need only have the expected one in it.
#[derive(Clone)]
struct ExpectedError(serde_json::Map<String, Value>);

impl<'de> Deserialize<'de> for Status {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let word = value.as_str().unwrap_or_default().to_ascii_lowercase();
        match (word.as_str(), value.as_u64().or(word.parse().ok())) {
            ("success" | "ok", _) | (_, Some(200)) => Ok(Self::Success),
            ("error" | "failure", _) => Ok(Self::Failure),
            (_, Some(status @ 400..600)) => Ok(Self::Http(status)),
            _ => Err(D::Error::custom("expected `success`, `error`, or an HTTP status such as 200 or 504")),
        }
    }
}

impl<'de> Deserialize<'de> for ExpectedError {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const KEYS: [&str; 5] = ["code", "message", "retryable", "hint", "details"];
        match Value::deserialize(deserializer)? {
            code @ Value::String(_) => Ok(Self([("code".to_owned(), code)].into_iter().collect())),
            Value::Object(members) if members.keys().all(|key| KEYS.contains(&key.as_str())) => Ok(Self(members)),
            _ => {
                Err(D::Error::custom("expected a code, or an object with `code`, `message`, `retryable` or `details`"))
            }
        }
    }
}

impl Expect {
    pub fn wants_failure(&self) -> bool {
        self.error.is_some() || self.status.is_some_and(|status| status != Status::Success)
    }

    pub fn takes_any_error(&self) -> bool {
        self.error.is_none() && self.status == Some(Status::Failure)
    }

    pub fn contradicts_itself(&self) -> bool {
        self.wants_failure() && (self.output.is_some() || self.status == Some(Status::Success))
    }

    /// How the outcome is not as expected.
    pub fn mismatch(&self, outcome: &Result<Value>, scratch: &Scratch) -> Option<String> {
        let of_outcome = match outcome {
            Ok(result) if self.wants_failure() => {
                let code = self.error.as_ref().and_then(|error| error.0.get("code")?.as_str());
                Some(format!("expected {}, but the call succeeded with {}", code.unwrap_or("an error"), brief(result)))
            }
            Ok(result) => self.output.as_ref().and_then(|expected| difference(expected, result, "output", false)),
            Err(error) if !self.wants_failure() => Some(format!("expected a result, but the call failed with {error}")),
            Err(error) => self.error_mismatch(error).map(|how| format!("{how} ({error})")),
        };
        of_outcome.or_else(|| {
            self.files.iter().find_map(|(name, expected)| match scratch.read(name) {
                Some(bytes) => {
                    let text = String::from_utf8_lossy(&bytes).into();
                    difference(&expected.as_str().into(), &text, &name.display().to_string(), true)
                }
                None => Some(format!("expected the file {}, but there is none", name.display())),
            })
        })
    }

    fn error_mismatch(&self, error: &Error) -> Option<String> {
        let status = u64::from(error.code.http_status());
        if let Some(Status::Http(expected)) = self.status.filter(|expected| *expected != Status::Http(status)) {
            return Some(format!("status: expected {expected}, but got {status}"));
        }
        let mut expected = self.error.clone()?.0;
        expected
            .retain(|key, part| key != "message" || !part.as_str().is_some_and(|part| error.message.contains(part)));
        difference(&expected.into(), &serde_json::json!(error), "error", false)
    }
}

/// The first place where `actual` is not as `expected`. Unless `is_exact`, its objects may have more members.
pub(crate) fn difference(expected: &Value, actual: &Value, at: &str, is_exact: bool) -> Option<String> {
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => {
            let differing = expected.iter().find_map(|(key, member)| {
                let at = format!("{at}{}", pointer_step(key));
                match actual.get(key) {
                    Some(actual) => difference(member, actual, &at, is_exact),
                    None => Some(format!("{at}: expected {}, but it is missing", brief(member))),
                }
            });
            let extra = || actual.keys().find(|key| is_exact && !expected.contains_key(*key));
            differing.or_else(|| Some(format!("{at}{}: not expected", pointer_step(extra()?))))
        }
        (Value::Array(expected), Value::Array(actual)) if expected.len() == actual.len() => {
            let mut pairs = expected.iter().zip(actual).enumerate();
            pairs.find_map(|(index, (expected, actual))| {
                difference(expected, actual, &format!("{at}/{index}"), is_exact)
            })
        }
        // YAML's `2.50` and Python's `3.0` are the same numbers as `2.5` and `3`.
        (Value::Number(a), Value::Number(b))
            if !is_exact
                && [a, b].iter().any(|it| it.as_str().contains(['.', 'e', 'E']))
                && a.as_f64() == b.as_f64() =>
        {
            None
        }
        _ => (expected != actual).then(|| format!("{at}: expected {}, but got {}", brief(expected), brief(actual))),
    }
}

/// What two results have in common, as an expectation that both meet. The rest is listed in `varying`.
pub(crate) fn common_part(one: &Value, other: &Value, at: &str, varying: &mut Vec<String>) -> Option<Value> {
    let mut part = |one, other: Option<&Value>, step: String| {
        common_part(one, other.unwrap_or(&Value::Null), &format!("{at}{step}"), varying)
    };
    match (one, other) {
        _ if one == other => Some(one.clone()),
        (Value::Object(one), Value::Object(other)) => {
            let shared = one.iter().filter(|(key, _)| other.contains_key(*key));
            Some(
                shared
                    .filter_map(|(key, member)| Some((key.clone(), part(member, other.get(key), pointer_step(key))?)))
                    .collect(),
            )
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            one.iter().enumerate().map(|(index, item)| part(item, other.get(index), format!("/{index}"))).collect()
        }
        _ => {
            varying.push(at.to_owned());
            None
        }
    }
}
