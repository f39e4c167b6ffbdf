//! JSON-RPC messages.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use skillcell_contract::json::MAX_DEPTH;
use skillcell_contract::text::shorten;

/// Ids and progress tokens are kept while a request runs, and repeated in what it sends.
const MAX_ID_BYTES: usize = 1024;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;
pub const RESOURCE_NOT_FOUND: i32 = -32002;
pub const HEADER_MISMATCH: i32 = -32020;
pub const MISSING_CAPABILITY: i32 = -32021;
pub const UNSUPPORTED_VERSION: i32 = -32022;

pub enum Message {
    Request(Request),
    Notification {
        method: String,
        params: Value,
    },
    /// The answer to a request of ours. An error has no result.
    Response {
        id: Value,
        result: Value,
    },
}

pub struct Request {
    pub id: Value,
    pub method: String,
    /// An object, or null.
    pub params: Value,
}

/// A failure of the protocol. A skill's failure is a result.
#[derive(Debug, Serialize)]
pub struct Fault {
    pub code: i32,
    pub message: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

/// A reply, as one line of JSON.
pub struct Response {
    pub text: String,
    pub fault: Option<i32>,
}

/// The parameters are read in a second step, so that a fault in them can be answered under the request's id.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<Cow<'a, str>>,
    #[serde(default, deserialize_with = "present")]
    id: Option<Value>,
    method: Option<Value>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "present")]
    result: Option<Value>,
    error: Option<Value>,
}

/// Tells a member that is null from one that is absent.
fn present<'de, D: Deserializer<'de>>(member: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(member).map(Some)
}

pub fn is_id(value: &Value) -> bool {
    let text = value.as_str().or_else(|| value.as_number().map(|number| number.as_str()));
    text.is_some_and(|text| text.len() <= MAX_ID_BYTES)
}

impl Message {
    pub fn parse(bytes: &[u8]) -> Result<Self, Response> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
        let invalid = |id: &Value, message: &str| Fault::new(INVALID_REQUEST, message).to(id);
        let envelope = match serde_json::from_slice::<Envelope<'_>>(bytes) {
            Ok(envelope) if bytes.starts_with(b"{") => envelope,
            _ => {
                return Err(match serde_json::from_slice::<&RawValue>(bytes) {
                    Err(error) => Fault::new(PARSE_ERROR, format!("the message is not JSON: {error}")).to(&Value::Null),
                    Ok(_) if bytes.starts_with(b"[") => {
                        invalid(&Value::Null, "MCP has no batches: send each message alone")
                    }
                    Ok(_) => invalid(&Value::Null, "the message is not a JSON-RPC object"),
                });
            }
        };
        if envelope.method.is_none() && (envelope.result.is_some() || envelope.error.is_some()) {
            return Ok(Self::Response {
                id: envelope.id.unwrap_or_default(),
                result: envelope.result.unwrap_or_default(),
            });
        }
        if envelope.id.as_ref().is_some_and(|id| !is_id(id)) {
            return Err(invalid(
                &Value::Null,
                &format!("`id` must be a string or a number, of at most {MAX_ID_BYTES} bytes"),
            ));
        }
        let (Some("2.0"), Some(Value::String(method))) = (envelope.jsonrpc.as_deref(), envelope.method) else {
            let message = "a request needs `\"jsonrpc\": \"2.0\"` and the name of a `method`";
            return Err(invalid(&envelope.id.unwrap_or_default(), message));
        };
        match (envelope.id, parse_params(envelope.params)) {
            (Some(id), Ok(params)) => Ok(Self::Request(Request { id, method, params })),
            (Some(id), Err(fault)) => Err(fault.to(&id)),
            (None, params) => Ok(Self::Notification { method, params: params.unwrap_or_default() }),
        }
    }
}

fn parse_params(params: Option<&RawValue>) -> Result<Value, Fault> {
    match params.map(|params| serde_json::from_str::<Value>(params.get())) {
        None => Ok(Value::Null),
        Some(Ok(params)) if params.is_object() => Ok(params),
        Some(Ok(_)) => Err(Fault::params("`params` must be an object")),
        Some(Err(error)) if error.to_string().starts_with("recursion limit") => {
            Err(Fault::params(format!("`params` is nested deeper than the limit of {MAX_DEPTH} levels")))
        }
        Some(Err(error)) => Err(Fault::params(format!("`params` cannot be read: {error}"))),
    }
}

impl Request {
    /// A parameter that must be a string.
    pub fn text(&self, name: &str) -> Result<&str, Fault> {
        self.params[name].as_str().ok_or_else(|| Fault::params(format!("{} needs the string `{name}`", self.method)))
    }

    /// Empty for the first page.
    pub fn cursor(&self) -> Result<&str, Fault> {
        if self.params["cursor"].is_null() { Ok("") } else { self.text("cursor") }
    }

    pub fn unknown_method(&self) -> Fault {
        Fault::new(METHOD_NOT_FOUND, format!("there is no method `{}`", shorten(&self.method, 100)))
    }
}

impl Fault {
    /// For a call's error, where the result has no way to say that it failed.
    pub fn of_call(error: Value) -> Self {
        let code = if error["code"] == "INVALID_INPUT" { INVALID_PARAMS } else { INTERNAL_ERROR };
        Self::new(code, error["message"].as_str().unwrap_or_default()).with(error)
    }

    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: Value::Null }
    }

    pub fn params(message: impl Into<String>) -> Self {
        Self::new(INVALID_PARAMS, message)
    }

    /// One of the program's own errors, which goes along whole.
    pub fn of(code: i32, error: &skillcell_contract::Error) -> Self {
        Self::new(code, &error.message).with(json!(error))
    }

    pub fn too_large() -> Self {
        Self::of(INVALID_REQUEST, &skillcell_contract::json::too_large("message"))
    }

    pub fn with(self, data: Value) -> Self {
        Self { data, ..self }
    }

    pub fn to(self, id: &Value) -> Response {
        Response { text: json!({ "jsonrpc": "2.0", "id": id, "error": self }).to_string(), fault: Some(self.code) }
    }
}

impl Response {
    pub fn new(id: &Value, result: &impl Serialize) -> Self {
        #[derive(Serialize)]
        struct Success<'a, T> {
            jsonrpc: &'static str,
            id: &'a Value,
            result: T,
        }
        match serde_json::to_string(&Success { jsonrpc: "2.0", id, result }) {
            Ok(text) => Self { text, fault: None },
            Err(error) => Fault::new(INTERNAL_ERROR, format!("cannot write the result: {error}")).to(id),
        }
    }
}

pub fn notification(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string()
}
