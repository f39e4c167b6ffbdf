//! Sends a call to the gateway at a route's `endpoint`, in its caller's name.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::HeaderValue;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use skillcell_contract::{Contract, Error, ErrorCode, Result, text};
use skillcell_harness::{Call, Carried, Forwarded};

use super::client::{self, Answer};
use super::table::milliseconds;
use crate::remote::has_paths;
use crate::util::{busy, invalid};
use crate::{Caller, Gateway};

pub(crate) const CALLER_HEADER: &str = "skillcell-caller";
pub(crate) const AGENT_HEADER: &str = "x-agent-version";
pub(super) const NO_TOKEN: &str = "a route with an `endpoint` needs $SKILLCELL_PEER_TOKEN";
/// Besides the skill's own time: for the other gateway's queue, and a fallback.
const GRACE: Duration = Duration::from_secs(90);

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Identity {
    version: u32,
    name: String,
    scopes: Option<Vec<String>>,
}

/// The caller that another gateway speaks for. Only the peer token gives it that right.
pub(crate) fn caller_of(gateway: &Gateway, header: Option<&HeaderValue>) -> Result<Caller> {
    let identity = header.and_then(|it| serde_json::from_slice::<Identity>(&STANDARD.decode(it).ok()?).ok());
    let Identity { name, scopes, .. } = identity.filter(|identity| identity.version == 1).ok_or_else(|| {
        Error::new(ErrorCode::Unauthenticated, "the peer token is only for calls that a gateway forwards")
    })?;
    Ok(Caller { is_forwarded: true, ..gateway.remote_caller(&name, scopes.map(Arc::from)) })
}

pub(super) fn url(endpoint: &str, path: &str) -> Result<Url> {
    let url = format!("{}{path}", endpoint.trim_end_matches('/')).parse();
    url.map_err(|error| Error::unexpected("make a URL of the endpoint", error))
}

pub(super) fn call(
    gateway: &Gateway,
    endpoint: &str,
    caller: &Caller,
    skill: &Contract,
    input: &Value,
    call: &Call<'_>,
    deadline: Option<Instant>,
) -> Result<Forwarded> {
    let Contract { name, version, .. } = skill;
    let uses_files = has_paths(&skill.input_schema) || skill.output_schema.as_ref().is_some_and(has_paths);
    if (uses_files || skill.runs_scripts()) && caller.remote && gateway.files.are_shared() {
        // An earlier step may have written what this one reads.
        gateway.files.store_changes(caller)?;
    } else if uses_files || skill.runs_scripts() {
        return Err(invalid(format!("{name} {version} runs on another gateway, which does not have your files"))
            .with_hint("Start both with the same `--files s3://…`, and upload through /v1/files."));
    }
    let token = gateway.options.peer_token.as_ref().ok_or_else(|| busy(ErrorCode::ServiceUnavailable, NO_TOKEN))?;
    let scopes = caller.scopes.as_deref().map(<[String]>::to_vec);
    let identity = serde_json::json!(Identity { version: 1, name: caller.name.to_string(), scopes });
    let attempts = skill.retry.map_or(1, |retry| retry.attempts.get());
    let longest = call.timeout.unwrap_or(milliseconds(skill.timeout_ms)) * attempts + GRACE;
    let url = url(endpoint, &format!("/v1/skills/{name}@{version}/invoke"))?;
    let request = (client::to(&url)?.post(url).bearer_auth(token))
        .header(CALLER_HEADER, STANDARD.encode(identity.to_string()))
        .header("content-type", "application/json")
        .timeout(deadline.map_or(longest, |deadline| deadline.saturating_duration_since(Instant::now()).min(longest)));
    let request = caller.agent.iter().fold(request, |request, agent| request.header(AGENT_HEADER, agent.to_string()));
    let request = call.span.iter().fold(request, |request, span| {
        let request = request.header("traceparent", span.traceparent());
        span.state.iter().fold(request, |request, state| request.header("tracestate", &**state))
    });
    let replied = client::send(request.body(input.to_string()), call.cancel).and_then(|answer| read(&answer));
    replied.map_err(|error| match error.code {
        ErrorCode::Cancelled => error,
        _ => Error { message: format!("the gateway that runs {name} {version} failed: {}", error.message), ..error },
    })
}

/// Member by member, since a result may nest as deep as the parser allows.
fn read(answer: &Answer) -> Result<Forwarded> {
    let members: HashMap<&str, &RawValue> = serde_json::from_slice(&answer.body).unwrap_or_default();
    let member = |name| members.get(name).map_or("", |member| member.get());
    let error = serde_json::from_str::<Error>(member("error")).ok();
    let meta = serde_json::from_str::<Carried>(member("meta")).ok().filter(|meta| meta.version.is_some());
    match (meta, error, serde_json::from_str(member("result"))) {
        (Some(meta), Some(error), _) => {
            Ok(Forwarded { outcome: Err(Error { retry_after: answer.retry_after, ..error }), meta })
        }
        (Some(meta), None, Ok(result)) => Ok(Forwarded { outcome: Ok(result), meta }),
        // It refused us, or lacks the skill. Neither is the caller's doing.
        (None, Some(error), _) => {
            Err(busy(ErrorCode::ServiceUnavailable, text::shorten(&error.to_string(), 300).into_owned()))
        }
        _ => Err(Error::new(ErrorCode::ServiceUnavailable, format!("it answered {} with no reply", answer.status))),
    }
}
