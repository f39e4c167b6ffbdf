//! Reads what a skill answered, by its protocol and layout.

use serde_json::{Map, Value, json};
use skillcell_contract::{Contract, Error, ErrorCode, Protocol, Replies, Result, json, text};
use skillcell_policy::Scope;

use crate::{failure, numbers};

/// What may stand beside `error` in an envelope.
const ERROR_KEYS: [&str; 8] = ["error", "details", "code", "message", "retryable", "hint", "meta", "result"];
const MAX_MESSAGE_BYTES: usize = 4096;

/// What a skill said beside its result or error.
#[derive(Default)]
pub(crate) struct Notes {
    pub cost: Option<Value>,
    pub cache_changes: Vec<(String, Option<Value>)>,
}

/// The result of a program that exited with `status`.
pub(crate) fn read(
    scope: &Scope<'_>,
    status: i32,
    output: &[u8],
    log: &str,
    Notes { cost, cache_changes }: &mut Notes,
) -> Result<Value> {
    let contract = scope.contract;
    if let Protocol::Command { json_output, .. } = contract.protocol {
        return read_command(status, output, log, json_output);
    }
    if contract.runs_scripts() {
        return read_command(status, String::from_utf8_lossy(output).as_bytes(), log, false);
    }
    let fallback = if status == 3 { ErrorCode::PermissionDenied } else { ErrorCode::ExecutionFailed };
    let mut reply = parse(output);
    if let (Protocol::Handler, Ok(reply)) = (&contract.protocol, &mut reply) {
        *cache_changes = take_cache_changes(reply);
    }
    let opened = reply.map(|reply| match contract.protocol {
        Protocol::Handler => open_envelope(reply, &|_| false, false, cost).and_then(|mut result| {
            numbers::restore_decimals(&scope.input, &mut result);
            if contract.replies == Replies::Envelope { Ok(result) } else { open(contract, result, false, cost) }
        }),
        _ => open(contract, reply, status != 0, cost),
    });
    match opened {
        Ok(Err(failure)) => Err(skill_error(failure, fallback)),
        _ if status != 0 => Err(Error { code: fallback, ..failure::exited(status, log) }),
        Err(_) if output.is_empty() && contract.protocol == Protocol::Handler => {
            Err(Error::new(ErrorCode::ExecutionFailed, "the handler's process ended before it returned"))
        }
        Err(error) if contract.protocol == Protocol::Handler => Err(Error::new(error.code, error.message)),
        Ok(Ok(result)) => Ok(result),
        Err(error) => Err(error),
    }
}

/// The shims list `[key, value]` for each entry that was set, and `[key]` for each that was deleted.
fn take_cache_changes(reply: &mut Value) -> Vec<(String, Option<Value>)> {
    let changes = reply.get_mut("meta").and_then(|meta| meta.get_mut("cache")?.as_array_mut());
    let read = |change: &mut Value| Some((change.get(0)?.as_str()?.to_owned(), change.get_mut(1).map(Value::take)));
    changes.into_iter().flatten().filter_map(read).collect()
}

fn parse(output: &[u8]) -> Result<Value> {
    let invalid = |problem: &str| {
        let start = String::from_utf8_lossy(&output[..output.len().min(200)]);
        Error::new(ErrorCode::InvalidOutput, format!("the output {problem}"))
            .with_hint("Print one JSON value to standard output, and everything else to standard error.")
            .with_details(json!({ "stdout": start }))
    };
    let hint = "Print one JSON value to standard output. A skill that defines `invoke` needs `protocol: handler`.";
    json::parse(output).map_err(|problem| invalid(&problem))?.ok_or_else(|| invalid("is empty").with_hint(hint))
}

fn read_command(status: i32, output: &[u8], log: &str, json_output: bool) -> Result<Value> {
    if status != 0 {
        let details = json!({ "stdout": String::from_utf8_lossy(output), "stderr": log, "exitCode": status });
        return Err(failure::exited(status, log).with_details(details));
    }
    if json_output {
        return parse(output);
    }
    let stdout = std::str::from_utf8(output).map_err(|error| {
        Error::new(ErrorCode::InvalidOutput, format!("the output is not text: {error}"))
            .with_hint("Write binary data to a file, through a field with `format: path` and `x-access: write`.")
    })?;
    Ok(json!({ "stdout": stdout, "stderr": log, "exitCode": 0 }))
}

/// The result, or the object that describes the failure.
type Opened = std::result::Result<Value, Map<String, Value>>;

fn open(contract: &Contract, reply: Value, has_failed: bool, cost: &mut Option<Value>) -> Opened {
    match (contract.replies, reply) {
        (Replies::Status, Value::Object(reply)) if reply.get("status").is_some_and(|status| status == "error") => {
            Err(reply)
        }
        (Replies::Status, reply) => Ok(reply),
        (Replies::Success, Value::Object(mut reply)) if reply.get("success").is_some_and(Value::is_boolean) => {
            if reply["success"] == true { Ok(reply.shift_remove("data").unwrap_or_default()) } else { Err(reply) }
        }
        (_, reply) => {
            let is_named = |key: &str| {
                contract.output_schema.iter().flat_map(|schema| schema.fields()).any(|field| field.name == key)
            };
            open_envelope(reply, &is_named, has_failed, cost)
        }
    }
}

/// `is_named` tells which keys the output schema claims for the result itself.
fn open_envelope(reply: Value, is_named: &dyn Fn(&str) -> bool, has_failed: bool, cost: &mut Option<Value>) -> Opened {
    let Value::Object(mut reply) = reply else { return Ok(reply) };
    let has_only = |keys: &[&str]| {
        reply.iter().all(|(key, value)| keys.contains(&key.as_str()) || key == "error" && value.is_null())
    };
    let has_error = reply.get("error").is_some_and(|error| error.is_object() || error.is_string());
    let is_error = has_error && (has_failed || has_only(&ERROR_KEYS) && !is_named("error"));
    let is_result = reply.contains_key("result") && has_only(&["result", "meta"]) && !is_named("result");
    if !is_error && !is_result {
        return Ok(reply.into());
    }
    *cost = reply.get("meta").and_then(|meta| meta.get("costUsed")).filter(|cost| cost.is_number()).cloned();
    if is_error { Err(reply) } else { Ok(reply.shift_remove("result").unwrap_or_default()) }
}

/// Each part of an error is looked for in `error`, and then beside it.
fn skill_error(mut reply: Map<String, Value>, fallback: ErrorCode) -> Error {
    match reply.shift_remove("error") {
        Some(Value::Object(inner)) => reply.extend(inner),
        Some(message @ Value::String(_)) => drop(reply.insert("message".into(), message)),
        _ => {}
    }
    let part = |key: &str| {
        reply.get(key).and_then(Value::as_str).map(|part| text::shorten(part, MAX_MESSAGE_BYTES).into_owned())
    };
    let (name, hint) = (part("code"), part("hint"));
    let code = name.as_deref().and_then(ErrorCode::parse);
    let message = match (part("message"), name) {
        (Some(message), Some(name)) if code.is_none() => format!("{name}: {message}"),
        (message, name) => message.or(name).unwrap_or_else(|| "the skill reported an error".into()),
    };
    Error {
        retryable: reply.get("retryable") == Some(&Value::Bool(true)),
        hint,
        details: reply.shift_remove("details").filter(|details| !details.is_null()).map(Box::new),
        ..Error::new(code.unwrap_or(fallback), message)
    }
}
