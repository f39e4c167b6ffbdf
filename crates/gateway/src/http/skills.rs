//! `/v1/skills`.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use serde::Serialize;
use skillcell_contract::Result;
use skillcell_harness::{Cancel, Listing};
use tokio::sync::oneshot;

use super::answer::{self, Failure};
use super::{Shared, blocking, jobs, panicked};
use crate::gateway::find;
use crate::util::invalid;
use crate::{Caller, Invocation};

pub(super) async fn list(State(server): Shared, Extension(caller): Extension<Caller>) -> Response {
    #[derive(Serialize)]
    struct Skills<'a> {
        skills: Vec<&'a Listing>,
    }
    let catalogue = server.gateway.catalogue();
    answer::ok(&Skills { skills: catalogue.listings().iter().filter(|listing| caller.may_call(listing)).collect() })
}

pub(super) async fn describe(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Result<Response, Failure> {
    let describe = move || Ok(answer::ok(&Listing::of(&*find(&server.gateway.catalogue(), &caller, &name)?)));
    Ok(blocking(describe).await?)
}

pub(super) async fn invoke(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(skill): Path<String>,
    request: Request,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let (body, key) = (server.bodies.read_json(&head.headers, body).await, idempotency_key(&head.headers)?);
    let gateway = Arc::clone(&server.gateway);
    let mut body = match body {
        Ok(body) => body,
        Err(Failure { status, error }) => {
            let mut response = blocking(move || Ok(answer::reply(&gateway.refuse(&caller, &skill, *error)))).await?;
            *response.status_mut() = status;
            return Ok(response);
        }
    };
    if prefers_async(&head.headers) {
        let mut response =
            blocking(move || Ok(jobs::begin(&gateway, &caller, &skill, body.parse(), body, key.as_deref()))).await?;
        if response.status() == StatusCode::ACCEPTED {
            response.headers_mut().insert("preference-applied", HeaderValue::from_static("respond-async"));
        }
        return Ok(response);
    }

    let cancel = crate::calls::new_cancel()?;
    // With a key the client can come back for the reply.
    let mut hang_up = CancelOnDrop(key.is_none().then(|| Arc::clone(&cancel)));
    let (answered, answer) = oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let invocation = Invocation { cancel: Some(&cancel), idempotency_key: key.as_deref(), on_log: None };
        let reply = match body.parse() {
            Ok(input) => gateway.invoke(&caller, &skill, input, invocation),
            Err(error) => gateway.refuse(&caller, &skill, error),
        };
        // The reply is dropped, and its cell recycled, while the answer is on its way.
        let _ = answered.send(answer::reply(&reply));
    });
    let response = answer.await.map_err(|_| panicked())?;
    hang_up.0 = None;
    Ok(response)
}

/// hyper drops a request's future when its client disconnects.
pub(super) struct CancelOnDrop(pub Option<Arc<Cancel>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(cancel) = &self.0 {
            cancel.cancel();
        }
    }
}

/// The draft standard quotes a key, and most clients do not.
pub(crate) fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>> {
    let Some(key) = headers.get("idempotency-key") else { return Ok(None) };
    let key = key.to_str().ok().map(|key| key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key));
    match key.filter(|key| (1..=255).contains(&key.len())) {
        Some(key) => Ok(Some(key.to_owned())),
        None => Err(invalid("an Idempotency-Key is 1 to 255 ASCII characters")),
    }
}

fn prefers_async(headers: &HeaderMap) -> bool {
    let preferences = headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
    preferences.flat_map(|list| list.split([',', ';'])).any(|word| word.trim().eq_ignore_ascii_case("respond-async"))
}
