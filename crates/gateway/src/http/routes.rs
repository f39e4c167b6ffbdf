//! `/v1/routes`.

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use serde_json::json;

use super::answer::{self, Failure};
use super::{Shared, blocking};
use crate::Caller;
use crate::gateway::find;

/// Only the owner learns of endpoints and problems, which name the operator's hosts and files.
pub(super) async fn list(State(server): Shared, Extension(caller): Extension<Caller>) -> Result<Response, Failure> {
    let list = move || {
        let (gateway, is_owner) = (&server.gateway, caller.scopes.is_none());
        let (mut routes, catalogue) = (gateway.routes(), gateway.catalogue());
        if !is_owner {
            routes.retain(|route| find(&catalogue, &caller, &format!("{}@{}", route.skill, route.version)).is_ok());
            routes.iter_mut().for_each(|route| route.endpoint = None);
        }
        Ok(answer::ok(&json!({ "routes": routes, "problem": gateway.routes_problem().filter(|_| is_owner) })))
    };
    Ok(blocking(list).await?)
}
