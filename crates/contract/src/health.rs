//! The call that tells whether a skill works where it is installed or served.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::document::Problem;
use crate::source::Source;
use crate::{Contract, Protocol, Result, Schema};

const MAX_SEARCHED_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum HealthCheck {
    /// Whether to call a handler's `healthCheck` export. Default: if its entry point mentions one.
    Export(bool),
    /// An input that the skill must answer with a result.
    Call { input: Map<String, Value> },
    /// For a route with an `endpoint`: a GET that must answer with a 2xx status.
    Http(HttpCheck),
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpCheck {
    #[serde(rename = "type")]
    #[schemars(regex(pattern = "^http$"))]
    kind: String,
    /// Only its path counts: the host is always the route's `endpoint`.
    url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<NonZeroU32>,
}

impl HttpCheck {
    /// With its query. A manifest never chooses the host that the gateway reaches.
    pub fn path(&self) -> Option<&str> {
        match ["http://", "https://"].iter().find_map(|scheme| self.url.strip_prefix(scheme)) {
            Some(rest) => Some(rest.find('/').map_or("/", |at| &rest[at..])),
            None => self.url.starts_with('/').then_some(&self.url),
        }
    }
}

// Not derived: serde's untagged enums buffer numbers in a way that loses their precision.
impl<'de> Deserialize<'de> for HealthCheck {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let check = match Value::deserialize(deserializer)? {
            Value::Bool(is_called) => Some(Self::Export(is_called)),
            Value::Object(keys) if keys.len() == 1 => {
                keys.get("input").and_then(Value::as_object).map(|input| Self::Call { input: input.clone() })
            }
            other => {
                HttpCheck::deserialize(other).ok().filter(|it| it.kind == "http" && it.path().is_some()).map(Self::Http)
            }
        };
        let forms = "`{input: {…}}`, `{type: http, url: /readyz}`, or `true` for a handler's own export";
        check.ok_or_else(|| de::Error::custom(format!("expected {forms}")))
    }
}

pub(crate) fn check(contract: &Contract, source: &Source) -> Result<()> {
    match &contract.health_check {
        Some(HealthCheck::Export(true)) if contract.protocol != Protocol::Handler => {
            let problem = Problem::new("only a handler has exports to call", "Write `healthCheck: {input: {…}}`.");
            Err(source.error("/healthCheck", problem))
        }
        Some(HealthCheck::Call { input }) => (contract.input_schema.admit(&mut input.clone().into()).map(drop))
            .map_err(|error| {
                source.error("/healthCheck/input", Problem::new(error.message, "Make it fit `inputSchema`."))
            }),
        _ => Ok(()),
    }
}

impl Contract {
    /// The contract and input of its health check, which no fallback answers in its place.
    pub fn into_health_check(mut self) -> Option<(Self, Value)> {
        self.fallback = None;
        match &self.health_check {
            Some(HealthCheck::Call { input }) => {
                let input = input.clone().into();
                return Some((self, input));
            }
            Some(HealthCheck::Export(true)) => {}
            None if self.protocol == Protocol::Handler && self.mentions_health_check() => {}
            _ => return None,
        }
        let healthy =
            json!({ "type": "object", "properties": { "status": { "const": "ok" } }, "required": ["status"] });
        let schema = |document| Schema::from_bundle(document, "manifest").ok().expect("these schemas are valid");
        let (input_schema, output_schema) = (schema(json!({ "type": "object" })), Some(schema(healthy)));
        Some((Self { input_schema, output_schema, calls_health_export: true, ..self }, json!({})))
    }

    fn mentions_health_check(&self) -> bool {
        let code = self.program.entry_point().and_then(|file| self.files.read(file, MAX_SEARCHED_BYTES).ok());
        let code = String::from_utf8_lossy(code.as_deref().unwrap_or_default()).into_owned();
        code.contains("healthCheck") || code.contains("health_check")
    }
}
