//! `/v1/slash`.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use skillcell_contract::Result;
use skillcell_harness::slash::{Shortcut, Slash, Variable, markdown};

use super::answer::{self, Failure};
use super::skills::CancelOnDrop;
use super::{Shared, blocking, idempotency_key};
use crate::gateway::find;
use crate::slash::{describe, shortcuts_for};
use crate::{Caller, Gateway, Invocation};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `command`")]
struct Order {
    command: String,
    stdin: Option<String>,
    clipboard: Option<String>,
}

pub(super) async fn list(State(server): Shared, Extension(caller): Extension<Caller>) -> Result<Response, Failure> {
    let list = move || {
        let all = shortcuts_for(&server.gateway.catalogue(), &caller).into_iter().map(|(shortcut, skill)| {
            json!({ "name": format!("/{}", shortcut.name), "skill": shortcut.skill, "description": describe(&shortcut, &skill) })
        });
        Ok(answer::ok(&json!({ "commands": Vec::from_iter(all) })))
    };
    Ok(blocking(list).await?)
}

pub(super) async fn run(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let (mut body, key) = (server.bodies.read_json(&head.headers, body).await?, idempotency_key(&head.headers)?);
    let wants_markdown = head.headers.get(ACCEPT).is_some_and(|kinds| kinds.as_bytes().starts_with(b"text/markdown"));
    let cancel = crate::calls::new_cancel()?;
    let _hang_up = CancelOnDrop(key.is_none().then(|| Arc::clone(&cancel)));
    let run = move || {
        let (gateway, order) = (&server.gateway, body.parse_as("a command")?);
        let invocation = Invocation { cancel: Some(&cancel), idempotency_key: key.as_deref(), ..Invocation::default() };
        let reply = match read(gateway, &caller, &order)? {
            (skill, Ok(input)) => gateway.invoke(&caller, &skill, input, invocation),
            (skill, Err(error)) => gateway.refuse(&caller, &skill, error),
        };
        let mut response = answer::reply(&reply);
        if wants_markdown {
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/markdown; charset=utf-8"));
            *response.body_mut() = markdown(&reply.outcome).into();
        }
        Ok(response)
    };
    Ok(blocking(run).await?)
}

/// The skill's name, and its input.
fn read(gateway: &Gateway, caller: &Caller, order: &Order) -> Result<(String, Result<Value>)> {
    let catalogue = gateway.catalogue();
    let shortcuts: Vec<Shortcut> = shortcuts_for(&catalogue, caller).into_iter().map(|(it, _)| it).collect();
    let slash = Slash::parse(&order.command, &shortcuts)?;
    let sent = |variable| if variable == Variable::Stdin { order.stdin.clone() } else { order.clipboard.clone() };
    let skill = find(&catalogue, caller, &slash.skill).map_err(|error| slash.explain(error, &shortcuts));
    let input = skill.and_then(|skill| gateway.slash_input(caller, &slash, &skill, &sent));
    Ok((slash.skill, input))
}
