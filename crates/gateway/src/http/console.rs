//! The console, what it reads, and `/metrics`.

use axum::Extension;
use axum::extract::{Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Response};
use serde_json::json;
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_harness::{ANONYMOUS, Call};

use super::answer::{self, Failure};
use super::{Shared, blocking};
use crate::Caller;
use crate::gateway::{find, hide_cause};
use crate::util::not_found;

/// The page holds a token and shows skills' text. The browser itself refuses to read any string as markup.
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 6] = [
    ("console.css", "text/css; charset=utf-8", include_str!("console/console.css")),
    ("main.js", SCRIPT, include_str!("console/main.js")),
    ("page.js", SCRIPT, include_str!("console/page.js")),
    ("activity.js", SCRIPT, include_str!("console/activity.js")),
    ("skills.js", SCRIPT, include_str!("console/skills.js")),
    ("form.js", SCRIPT, include_str!("console/form.js")),
];

impl Caller {
    fn holds(&self, scope: &str) -> bool {
        self.scopes.as_ref().is_none_or(|held| held.iter().any(|own| own == scope))
    }

    fn check_holds(&self, scope: &str, what: &str) -> Result<()> {
        // Under `--no-auth` there is no token to give a scope.
        if self.holds(scope) || self.holds(ANONYMOUS) {
            return Ok(());
        }
        Err(Error::new(ErrorCode::PermissionDenied, format!("reading {what} takes a token with the scope `{scope}`")))
    }
}

pub(super) async fn page() -> Response {
    ([(CONTENT_SECURITY_POLICY, POLICY)], Html(include_str!("console/index.html"))).into_response()
}

pub(super) async fn file(Path(name): Path<String>) -> Result<Response, Failure> {
    let (_, kind, text) =
        FILES.into_iter().find(|file| file.0 == name).ok_or_else(|| not_found("there is no such file"))?;
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-cache")], text).into_response())
}

pub(super) async fn metrics(State(server): Shared, Extension(caller): Extension<Caller>) -> Result<Response, Failure> {
    caller.check_holds("metrics", "the metrics")?;
    let text = blocking(move || {
        let (catalogue, sees_all) = (server.gateway.catalogue(), caller.holds("metrics"));
        let is_hidden = |name: &str| catalogue.listings().iter().any(|it| it.name == name && !caller.may_call(it));
        Ok(server.gateway.metrics(|name| sees_all || !is_hidden(name)))
    });
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await?).into_response())
}

pub(super) async fn activity(State(server): Shared, Extension(caller): Extension<Caller>) -> Result<Response, Failure> {
    let view = move || {
        let only = (!caller.holds("audit")).then_some(&*caller.name);
        let has_steps = only.is_none() || caller.check_holds("metrics", "").is_ok();
        Ok(answer::ok(&server.gateway.monitor.activity(only, has_steps)))
    };
    Ok(blocking(view).await?)
}

/// These name the host's files and variables, which a listing does not.
pub(super) async fn permissions(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Result<Response, Failure> {
    let describe = move || {
        let gateway = &server.gateway;
        let skill = find(&gateway.catalogue(), &caller, &name)?;
        caller.check_holds("audit", "a skill's permissions")?;
        let call = Call {
            workspace: gateway.options.workspace.as_deref(),
            grants: gateway.options.grants.clone(),
            ..Call::new("")
        };
        let harness = &gateway.harness;
        let found = harness.unapproved(&skill, &call).and_then(|needs| Ok((needs, harness.granted(&skill)?)));
        let (unapproved, granted) = found.map_err(|error| hide_cause(error, &caller))?;
        Ok(answer::ok(&json!({
            "asks": Vec::from_iter(skill.asks().iter().map(ToString::to_string)),
            "unapproved": Vec::from_iter(unapproved.iter().map(ToString::to_string)),
            "added": Vec::from_iter(granted.added.iter().map(|flag| flag.join(" "))),
        })))
    };
    Ok(blocking(describe).await?)
}
