//! `/v1/jobs`.

use std::time::Duration;

use axum::Extension;
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use skillcell_contract::Result;

use super::answer::{self, Failure};
use super::body::Held;
use super::skills::idempotency_key;
use super::{Shared, blocking};
use crate::util::invalid;
use crate::{Caller, Gateway, Job};

const LONGEST_WAIT: Duration = Duration::from_secs(60);
const CANCEL_WAIT: Duration = Duration::from_secs(5);

pub(super) async fn start(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let (mut body, key) = (server.bodies.read_json(&head.headers, body).await?, idempotency_key(&head.headers)?);
    let start = move || {
        let mut order = body.parse()?;
        let mut take = |name| order.as_object_mut()?.remove(name);
        match (take("skill"), take("input").unwrap_or_else(|| json!({}))) {
            (Some(Value::String(skill)), input) if order == json!({}) => {
                Ok(begin(&server.gateway, &caller, &skill, Ok(input), body, key.as_deref()))
            }
            _ => Err(invalid(r#"the body must be {"skill": "name[@range]", "input": {…}}, with no other member"#)),
        }
    };
    Ok(blocking(start).await?)
}

/// A refusal is the reply that a plain call would get.
pub(super) fn begin(
    gateway: &Gateway,
    caller: &Caller,
    skill: &str,
    input: Result<Value>,
    body: Held,
    key: Option<&str>,
) -> Response {
    match input.and_then(|input| gateway.jobs.start(body, caller, skill, input, key)) {
        Ok(job) => {
            let location = [(LOCATION, format!("/v1/jobs/{}", job.id))];
            (location, answer::json(StatusCode::ACCEPTED, &job.view(false))).into_response()
        }
        Err(error) => answer::reply(&gateway.refuse(caller, skill, error)),
    }
}

pub(super) async fn list(State(server): Shared, Extension(caller): Extension<Caller>) -> Result<Response, Failure> {
    let jobs = blocking(move || server.gateway.jobs.list(&caller)).await?;
    Ok(answer::ok(&json!({ "jobs": jobs.iter().map(|job| job.view(false)).collect::<Vec<_>>() })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Poll {
    wait: Option<String>,
}

pub(super) async fn poll(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Query(Poll { wait }): Query<Poll>,
) -> Result<Response, Failure> {
    let wait = wait.as_deref().unwrap_or("0");
    let wait = wait.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(wait));
    let wait = wait.map_err(|_| invalid("`wait` is a number of seconds, or a time such as `500ms`"))?;
    let job = blocking(move || server.gateway.jobs.get(&caller, &id)).await?;
    Ok(show_after(&job, wait.min(LONGEST_WAIT)).await)
}

pub(super) async fn cancel(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> Result<Response, Failure> {
    let job = blocking(move || server.gateway.jobs.get(&caller, &id)).await?;
    job.cancel();
    Ok(show_after(&job, CANCEL_WAIT).await)
}

async fn show_after(job: &Job, wait: Duration) -> Response {
    if !wait.is_zero() {
        let _ = tokio::time::timeout(wait, job.ended()).await;
    }
    answer::ok(&job.view(true))
}
