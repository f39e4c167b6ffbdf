//! The reply that every interface gives.

use std::ops::Not;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use skillcell_contract::{Error, ErrorCode, Result, Violation};
use skillcell_policy::{Changes, NamedFile};
use skillcell_runtime::Spent;

pub struct Reply {
    pub outcome: Result<Value>,
    pub meta: Meta,
    /// The error as it was, when a remote caller gets less than all of it. For the server's own log.
    pub withheld: Option<Error>,
    /// Nothing runs in it. Held here so that using the reply need not wait for the kernel to take it down.
    pub(crate) _cell: Option<Spent>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Meta {
    pub skill: String,
    /// `None` if the skill could not be read.
    pub version: Option<String>,
    pub call_id: String,
    pub duration_ms: f64,
    pub isolation: &'static str,
    pub violations: Vec<Violation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_used: Option<Value>,
    /// It ran in a cell that was built before the call came.
    #[serde(skip_serializing_if = "Not::not")]
    pub warm: bool,
    /// Whether the skill was started at all.
    #[serde(skip)]
    pub has_run: bool,
    /// How many times the skill ran, if more than once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    #[serde(skip_serializing_if = "Not::not")]
    pub cached: bool,
    /// This is the answer to an earlier call with the same idempotency key.
    #[serde(skip_serializing_if = "Not::not")]
    pub replayed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<FallbackUsed>,
    /// A warning that names what to use instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<String>,
    /// Of a script's run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<Changes>,
    /// The id of its W3C trace. Without one, the first call's id, in all the calls that came of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// The call that made this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
    /// A workflow's, in the order in which they ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<crate::StepReport>,
    /// A workflow's run that failed, and can be resumed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// Whether it may have changed something, and did not say that it can be repeated.
    #[serde(skip)]
    pub is_spent: bool,
    /// The same, in a reply to another gateway.
    #[serde(skip_serializing_if = "Not::not")]
    pub spent: bool,
    /// Those in the result that the call made or was granted.
    #[serde(skip)]
    pub files: Vec<NamedFile>,
    #[serde(skip)]
    pub decisions: Vec<crate::Decision>,
    /// Its own if spans are exported, and otherwise its caller's.
    #[serde(skip)]
    pub span: Option<crate::Span>,
    #[serde(skip)]
    pub nested: Nested,
}

/// The part of a call's cost and violations that came from its steps, its handler's calls or another gateway.
#[derive(Clone, Debug, Default)]
pub struct Nested {
    pub cost: f64,
    pub violations: Vec<Violation>,
}

/// The result is not the skill's own.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FallbackUsed {
    /// The skill that answered. `None` for a fixed result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skill: Option<String>,
    /// The failure that it stands in for.
    pub cause: ErrorCode,
}

impl Nested {
    pub(crate) fn add(&mut self, cost: Option<&Value>, violations: &[Violation]) {
        self.cost += cost.and_then(Value::as_f64).unwrap_or_default();
        self.violations.extend_from_slice(violations);
    }
}

impl Reply {
    /// `OK`, or the error's code.
    pub fn code(&self) -> &str {
        self.outcome.as_ref().map_or_else(|error| error.code.as_str(), |_| "OK")
    }
}

impl Serialize for Reply {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut reply = serializer.serialize_map(Some(2))?;
        match &self.outcome {
            Ok(result) => reply.serialize_entry("result", result)?,
            Err(error) => reply.serialize_entry("error", error)?,
        }
        reply.serialize_entry("meta", &self.meta)?;
        reply.end()
    }
}
