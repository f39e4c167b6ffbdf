//! The headers that repeat a stateless request's body. A proxy may route by them, so they must tell the truth.

use axum::http::HeaderMap;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::mcp::Revision;
use crate::mcp::message::{Fault, HEADER_MISMATCH, Request};
use crate::mcp::revision::VERSION_KEY;

pub const VERSION: &str = "mcp-protocol-version";

/// Its value, if it is there once and is text.
pub fn single<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

pub fn check(headers: &HeaderMap, request: &Request) -> Result<(), Fault> {
    let mismatch =
        |name| Fault::new(HEADER_MISMATCH, format!("the header `{name}` is missing, or differs from the body"));
    let Some(version) = request.params["_meta"][VERSION_KEY].as_str() else { return Ok(()) };
    if single(headers, VERSION) != Some(version) {
        return Err(mismatch("MCP-Protocol-Version"));
    }
    if !Revision::parse(version)?.is_stateless() {
        return Ok(());
    }
    if single(headers, "mcp-method") != Some(&request.method) {
        return Err(mismatch("Mcp-Method"));
    }
    let name = match request.method.as_str() {
        "tools/call" | "prompts/get" => &request.params["name"],
        "resources/read" => &request.params["uri"],
        "tasks/get" | "tasks/update" | "tasks/cancel" => &request.params["taskId"],
        _ => return Ok(()),
    };
    match name.as_str() {
        Some(name) if single(headers, "mcp-name").and_then(decode).is_none_or(|given| given != name.as_bytes()) => {
            Err(mismatch("Mcp-Name"))
        }
        _ => Ok(()),
    }
}

fn decode(value: &str) -> Option<Vec<u8>> {
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => BASE64_STANDARD.decode(encoded).ok(),
        None => Some(value.into()),
    }
}
