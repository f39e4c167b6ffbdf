//! `/v1/intent`.

use axum::Extension;
use axum::extract::{Request, State};
use axum::response::Response;
use skillcell_harness::Intent;

use super::answer::{self, Failure};
use super::{Shared, blocking};
use crate::Caller;

pub(super) async fn suggest(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let mut body = server.bodies.read_json(&head.headers, body).await?;
    let suggest = move || {
        let intent: Intent = body.parse_as("an intent")?;
        Ok(answer::ok(&server.gateway.catalogue().suggest(&intent, caller.scopes.as_deref())?))
    };
    Ok(blocking(suggest).await?)
}
