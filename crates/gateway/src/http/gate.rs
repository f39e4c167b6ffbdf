//! What a request passes before its route: the checks of `Host` and `Origin`, and the bearer token.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use skillcell_contract::{Error, ErrorCode, Result, text};
use skillcell_harness::Span;

use super::answer::{self, Failure};
use super::{Server, Shared, body, hosts};
use crate::Caller;
use crate::rollout::forward::{self, AGENT_HEADER, CALLER_HEADER};
use crate::util::{invalid, not_found, sha256};

pub(super) const METADATA: &str = "/.well-known/oauth-protected-resource";

pub(super) async fn screen(State(server): Shared, request: Request, next: Next) -> Response {
    let mut response = match server.check_names(request.uri(), request.headers()) {
        Ok(()) => answer::in_our_shape(next.run(request).await).await,
        Err(error) => Failure::from(error).into_response(),
    };
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim())
}

/// Of several `traceparent` headers none counts, while several `tracestate` headers are one list.
fn span(headers: &HeaderMap) -> Option<Span> {
    let all = |name: &str| Vec::from_iter(headers.get_all(name).iter().filter_map(|value| value.to_str().ok()));
    let [parent] = all("traceparent")[..] else { return None };
    Span::parse(parent, Some(&all("tracestate").join(",")))
}

pub(super) async fn authenticate(State(server): Shared, mut request: Request, next: Next) -> Response {
    let token = bearer_token(request.headers());
    match server.caller(token, request.uri(), request.headers()).await {
        Ok(mut caller) => {
            caller.span = span(request.headers());
            let sender = caller.name.clone();
            request.extensions_mut().insert(caller);
            body::SENDER.scope(sender, next.run(request.map(|body| body::paced(body, server.client_timeout)))).await
        }
        Err(error) if error.code == ErrorCode::Unauthenticated => {
            server.gateway.monitor.unauthenticated.fetch_add(1, Ordering::Relaxed);
            ([(WWW_AUTHENTICATE, server.challenge(&request, token.is_some()))], Failure::from(error)).into_response()
        }
        Err(error) => Failure::from(error).into_response(),
    }
}

/// RFC 9728, by which an MCP client finds where to sign in.
pub(super) async fn resource_metadata(
    State(server): Shared,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let issuer = server.authenticator.issuer().ok_or_else(|| not_found("this gateway has no identity provider"))?;
    let catalogue = server.gateway.catalogue();
    let scopes = catalogue.listings().iter().flat_map(|listing| &listing.permissions);
    // A client asks for all of these, and a provider refuses a scope that nobody set up there.
    let scopes: BTreeSet<_> = scopes.filter(|scope| !skillcell_harness::Bundled::has(scope)).collect();
    let mut metadata = json!({
        "resource": server.origin(headers.get(HOST)) + uri.path().trim_start_matches(METADATA),
        "resource_name": "skillcell",
        "authorization_servers": [issuer],
        "bearer_methods_supported": ["header"],
    });
    if !scopes.is_empty() {
        metadata["scopes_supported"] = json!(scopes);
    }
    Ok(answer::ok(&metadata))
}

impl Server {
    async fn caller(&self, token: Option<&str>, uri: &Uri, headers: &HeaderMap) -> Result<Caller> {
        let peers = self.gateway.options.peer_token.as_deref().zip(token);
        let mut caller = match headers.get(CALLER_HEADER) {
            None => self.authenticator.caller(token).await?,
            named if peers.is_some_and(|(ours, theirs)| sha256(ours) == sha256(theirs)) => {
                let is_call = uri.path().starts_with("/v1/skills/") && uri.path().ends_with("/invoke");
                forward::caller_of(&self.gateway, named.filter(|_| is_call))?
            }
            Some(_) => {
                return Err(Error::new(
                    ErrorCode::Unauthenticated,
                    "only $SKILLCELL_PEER_TOKEN can speak for a caller",
                ));
            }
        };
        if let Some(agent) = headers.get(AGENT_HEADER) {
            let agent = String::from_utf8_lossy(agent.as_bytes()).parse();
            caller.agent = Some(std::sync::Arc::new(agent.map_err(|why| invalid(format!("X-Agent-Version: {why}")))?));
        }
        Ok(caller)
    }

    fn check_names(&self, uri: &Uri, headers: &HeaderMap) -> Result<()> {
        let refused = |header: &str, value: Option<&HeaderValue>| {
            let value = String::from_utf8_lossy(value.map_or(&[][..], HeaderValue::as_bytes));
            let message = format!("the {header} `{}` is neither loopback nor a public URL", text::shorten(&value, 200));
            Error::new(ErrorCode::PermissionDenied, message).with_hint("The gateway's `--public-url` names those.")
        };
        // A load balancer probes by address, as Prometheus scrapes, and an address cannot be rebound.
        let is_probe = matches!(uri.path(), "/healthz" | "/readyz" | "/metrics");
        let is_ours = |host: &str| {
            hosts::is_loopback(host)
                || self.public_urls.iter().any(|url| url.has_host(host))
                || is_probe && hosts::address(host).is_some()
        };
        let host = headers.get(HOST).and_then(|host| hosts::authority(host.to_str().ok()?));
        if !host.map_or(is_probe && !headers.contains_key(HOST), |host| is_ours(host.host())) {
            return Err(refused("Host", headers.get(HOST)));
        }
        let is_allowed =
            |origin: &HeaderValue| origin.to_str().is_ok_and(|origin| hosts::allows_origin(&self.public_urls, origin));
        match headers.get_all(ORIGIN).iter().find(|origin| !is_allowed(origin)) {
            Some(origin) => Err(refused("Origin", Some(origin))),
            None => Ok(()),
        }
    }

    fn challenge(&self, request: &Request, had_token: bool) -> String {
        let mut challenge = String::from(r#"Bearer realm="skillcell""#);
        if had_token {
            challenge += r#", error="invalid_token""#;
        }
        if self.authenticator.issuer().is_some() {
            let origin = self.origin(request.headers().get(HOST));
            let resource = if request.uri().path() == "/mcp" { "/mcp" } else { "" };
            challenge += &format!(r#", resource_metadata="{origin}{METADATA}{resource}""#);
        }
        challenge
    }

    /// As the client sees it, given its checked `Host`. Some proxies replace that with the loopback address.
    fn origin(&self, host: Option<&HeaderValue>) -> String {
        let host = host.and_then(|host| host.to_str().ok()).unwrap_or("localhost");
        let named =
            hosts::authority(host).and_then(|host| self.public_urls.iter().find(|url| url.has_host(host.host())));
        named.or(self.public_urls.first()).map_or_else(|| format!("http://{host}"), hosts::PublicUrl::origin)
    }
}
