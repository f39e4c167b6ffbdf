//! Who may call a skill, and what is done about repeated and failed calls.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::contract::is_valid_name;
use crate::document::Problem;
use crate::manifest::{Manifest, only_known_keys};
use crate::source::Source;
use crate::{Contract, PathAccess, Protocol, Result, text};

pub(crate) const MAX_ATTEMPTS: u32 = 10;
/// The kernel gives no less than a millisecond in each period of 100.
pub(crate) const MIN_CPU_MILLIS: u32 = 10;

/// How a failed call is repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, expecting = "an object such as `{attempts: 3, backoffMs: 100}`")]
#[schemars(transform = only_known_keys)]
pub struct Retry {
    /// The most times that the skill runs, the first included.
    #[schemars(range(max = MAX_ATTEMPTS))]
    pub attempts: NonZeroU32,
    /// The wait before the second attempt, in milliseconds. It doubles each time.
    pub backoff_ms: u32,
    /// The longest wait between two attempts, in milliseconds.
    pub max_backoff_ms: u32,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: NonZeroU32::MIN.saturating_add(2), backoff_ms: 100, max_backoff_ms: 10_000 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fallback {
    /// A fixed result.
    Result(Value),
    /// Another skill, as `name[@range]`. It gets the same input.
    #[serde(untagged)]
    Skill(String),
}

// Not derived: serde's untagged enums buffer numbers in a way that loses their precision.
impl<'de> Deserialize<'de> for Fallback {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fallback = match Value::deserialize(deserializer)? {
            Value::String(skill) => Some(Self::Skill(skill)),
            Value::Object(mut keys) if keys.len() == 1 => keys.shift_remove("result").map(Self::Result),
            _ => None,
        };
        fallback.ok_or_else(|| de::Error::custom("expected the name of a skill, or `{result: …}`"))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a list of scopes")]
pub(crate) enum RequiresAuth {
    Any(bool),
    Scopes(Vec<String>),
}

/// The scopes that a caller must hold, and whether it must be known at all.
pub(crate) fn access(manifest: &Manifest, source: &Source) -> Result<(Vec<String>, bool)> {
    let (more, is_required) = match &manifest.requires_auth {
        Some(RequiresAuth::Scopes(scopes)) => (&scopes[..], false),
        other => (&[][..], matches!(other, Some(RequiresAuth::Any(true)))),
    };
    let mut scopes = Vec::new();
    for (key, listed) in [("permissions", &manifest.permissions[..]), ("requiresAuth", more)] {
        // OAuth's own rule, since a token could not carry any other.
        let allowed = |c: char| c.is_ascii_graphic() && c != '"' && c != '\\';
        if let Some(index) = listed.iter().position(|scope| scope.is_empty() || !scope.chars().all(allowed)) {
            let fix = "List each scope by itself, in ASCII with no spaces or quotes, as in `[reports:read, admin]`.";
            let problem = Problem::new(format!("`{}` is not a valid scope", listed[index]), fix);
            return Err(source.error(&format!("/{key}/{index}"), problem));
        }
        scopes.extend_from_slice(listed);
    }
    let is_required = is_required || !scopes.is_empty();
    Ok((scopes, is_required))
}

/// Whether it is `name[@range]`.
pub fn is_skill_name(skill: &str) -> bool {
    matches!(text::name_and_range(skill), (name, Ok(_)) if is_valid_name(name))
}

/// Refuses keys that the rest of the contract rules out.
pub(crate) fn check(contract: &Contract, source: &Source) -> Result<()> {
    let refuse = |pointer: &str, cause: &str, fix: &str| {
        Err(source.error(pointer, Problem::new(format!("`{}` {cause}", source.spelling(pointer)), fix)))
    };
    if contract.reuse && contract.protocol != Protocol::Handler {
        let fix = "Make the skill a Node or Python function with `protocol: handler`, or remove the key.";
        return refuse("/reuse", "needs a handler, since any other program ends with its call", fix);
    }
    if contract.reuse && !contract.warm {
        return refuse("/reuse", "keeps a process between calls, which `warm: false` forbids", "Keep one of the two.");
    }
    if contract.retry.is_some_and(|retry| retry.attempts.get() > MAX_ATTEMPTS) {
        return refuse("/retry/attempts", &format!("is more than the limit of {MAX_ATTEMPTS}"), "Lower it.");
    }
    if contract.cpu_millis.is_some_and(|share| share.get() < MIN_CPU_MILLIS) {
        return refuse("/cpuMillis", &format!("is less than {MIN_CPU_MILLIS}"), "Raise it. A whole core is 1000.");
    }
    if !contract.calls.is_empty() && contract.protocol != Protocol::Handler {
        return refuse(
            "/calls",
            "needs a handler, which gets a `context`",
            "Set `protocol: handler`, or write a workflow.",
        );
    }
    if let Some(index) = contract.calls.iter().position(|skill| !is_skill_name(skill)) {
        return refuse(&format!("/calls/{index}"), "is not a skill's name", "Write `name` or `name@1.x`.");
    }
    if contract.cache_ttl_ms > 0 {
        if !contract.calls.is_empty() {
            return refuse("/cacheTtlMs", "would miss changes in the skills that it calls", "Remove the key.");
        }
        if contract.side_effects.any() {
            return refuse("/cacheTtlMs", "would skip the skill's side effects", "Remove the key.");
        }
        if !contract.sandbox.allowed_read_paths.is_empty() || contract.input_schema.has_paths(PathAccess::Read) {
            return refuse("/cacheTtlMs", "would miss changes to the files that the skill reads", "Remove the key.");
        }
    }
    match (&contract.fallback, &contract.output_schema) {
        (Some(Fallback::Skill(skill)), _) => match text::name_and_range(skill) {
            (name, Ok(range)) if name == contract.name && range.matches(&contract.version) => {
                refuse("/fallback", "names the skill itself", "Name another skill, or use `retry`.")
            }
            _ if is_skill_name(skill) => Ok(()),
            _ => refuse("/fallback", "is not a skill's name", "Write `name`, `name@1.x`, or `{result: …}`."),
        },
        (Some(Fallback::Result(result)), Some(schema)) => schema.release(result).map(drop).map_err(|error| {
            source.error("/fallback/result", Problem::new(error.message, "Make it fit `outputSchema`."))
        }),
        _ => Ok(()),
    }
}
