//! Streamable HTTP.

mod headers;
mod sessions;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response as HttpResponse};
use axum::routing::post;
use axum::{Extension, Router};
use serde_json::Value;

use super::dispatch::Step;
use super::message::{Fault, INVALID_REQUEST, METHOD_NOT_FOUND, MISSING_CAPABILITY, Message, Response};
use super::{Origin, Revision, Server, Session};
use crate::http::{Budget, Held, idempotency_key};
use crate::{Caller, Gateway};
use sessions::Sessions;
use stream::{Events, Outgoing};

const SESSION_ID: &str = "mcp-session-id";
/// After this, a reply becomes a stream, whose comments keep proxies from closing it.
const MAX_SILENCE: Duration = Duration::from_secs(5);
/// Parsing more than this would hold up other connections.
const MAX_INLINE_BYTES: usize = 256 << 10;

struct Endpoint {
    server: Arc<Server>,
    sessions: Sessions,
    bodies: Budget,
}

/// Serves `/mcp`. Each request must carry an `Extension<Caller>`.
pub(crate) fn router(gateway: Arc<Gateway>, bodies: Budget) -> Router {
    let sessions = Sessions::new(gateway.options.redis.clone());
    let endpoint = Arc::new(Endpoint { server: Server::new(gateway), sessions, bodies });
    Router::new().route("/mcp", post(receive).get(listen).delete(end_session)).with_state(endpoint)
}

struct Answer(StatusCode, Response);

impl IntoResponse for Answer {
    fn into_response(self) -> HttpResponse {
        (self.0, [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], self.1.text).into_response()
    }
}

fn refuse(status: StatusCode, message: impl Into<String>) -> Answer {
    Answer(status, Fault::new(INVALID_REQUEST, message).to(&Value::Null))
}

/// To a client that made a handshake, any other status means that the transport failed.
fn answer(response: Response, is_stateless: bool) -> HttpResponse {
    let status = match response.fault {
        Some(METHOD_NOT_FOUND) if is_stateless => StatusCode::NOT_FOUND,
        Some(MISSING_CAPABILITY) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    };
    Answer(status, response).into_response()
}

impl Endpoint {
    fn session<'a>(&self, caller: &Caller, headers: &'a HeaderMap) -> Result<(&'a str, Arc<Session>), Answer> {
        let id = headers::single(headers, SESSION_ID)
            .ok_or_else(|| refuse(StatusCode::METHOD_NOT_ALLOWED, "without a session, only POST is allowed"))?;
        let session = self.sessions.get(&caller.name, id);
        Ok((id, session.ok_or_else(|| refuse(StatusCode::NOT_FOUND, "the session has ended: initialize another"))?))
    }
}

/// The message, and its share of the memory for bodies.
async fn read(bodies: &Budget, headers: &HeaderMap, body: Body) -> Result<(Message, Held), Answer> {
    let read = bodies.read_json(headers, body).await;
    let mut held =
        read.map_err(|failure| Answer(failure.status, Fault::of(INVALID_REQUEST, &failure.error).to(&Value::Null)))?;
    let bytes = std::mem::take(&mut held.bytes);
    let parsed = match bytes.len() <= MAX_INLINE_BYTES {
        true => Ok(Message::parse(&bytes)),
        false => tokio::task::spawn_blocking(move || Message::parse(&bytes)).await,
    };
    let parsed = parsed.map_err(|error| refuse(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok((parsed.map_err(|response| Answer(StatusCode::BAD_REQUEST, response))?, held))
}

/// What a message speaks, going by its headers and its own `_meta`.
fn revision(headers: &HeaderMap, message: &Message) -> Result<Revision, Answer> {
    // The header came after that revision.
    let stated = || headers::single(headers, headers::VERSION).map_or(Ok(Revision::WITH_AUDIO), Revision::parse);
    let (id, revision) = match message {
        Message::Request(request) => {
            (&request.id, headers::check(headers, request).and_then(|()| Revision::of(request, stated()?)))
        }
        _ => (&Value::Null, stated()),
    };
    revision.map_err(|fault| Answer(StatusCode::BAD_REQUEST, fault.to(id)))
}

async fn receive(
    State(endpoint): State<Arc<Endpoint>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Body,
) -> Result<HttpResponse, Answer> {
    let (message, held) = read(&endpoint.bodies, &headers, body).await?;
    let revision = revision(&headers, &message)?;
    let is_stateless = revision.is_stateless();
    let opens_session =
        !is_stateless && matches!(&message, Message::Request(request) if request.method == "initialize");
    let session = match headers.contains_key(SESSION_ID) && !is_stateless && !opens_session {
        true => endpoint.session(&caller, &headers)?.1,
        false => Arc::new(Session::new(revision)),
    };
    let idempotency_key = idempotency_key(&headers).map_err(|error| refuse(StatusCode::BAD_REQUEST, error.message))?;
    let (sink, mut events) = Events::open();
    let origin = Arc::new(Origin { caller, session, sink: sink.clone(), idempotency_key });
    Ok(match endpoint.server.receive(&origin, message) {
        Step::Accepted => StatusCode::ACCEPTED.into_response(),
        Step::Subscribed => events.into_stream(None),
        Step::Run(mut work) => {
            work.held = Some(held);
            drop(origin);
            events.start(work, sink);
            await_reply(events, &headers, is_stateless).await
        }
        Step::Reply(response) if opens_session && response.fault.is_none() => {
            let id = endpoint.sessions.add(&origin.caller.name, Arc::clone(&origin.session));
            ([(SESSION_ID, id)], answer(response, false)).into_response()
        }
        Step::Reply(response) => answer(response, is_stateless),
    })
}

/// Answers with plain JSON, unless there is progress to send first or the wait grows long.
async fn await_reply(mut events: Events, headers: &HeaderMap, is_stateless: bool) -> HttpResponse {
    let mut accepted = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    if !accepted.any(|value| value.contains("text/event-stream")) {
        return events.reply().await.map_or(StatusCode::ACCEPTED.into_response(), |reply| answer(reply, is_stateless));
    }
    match tokio::time::timeout(MAX_SILENCE, events.next()).await.ok().flatten() {
        Some(Outgoing::Reply(reply)) => answer(reply, is_stateless),
        first => events.into_stream(first),
    }
}

async fn listen(
    State(endpoint): State<Arc<Endpoint>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<HttpResponse, Answer> {
    let (_, session) = endpoint.session(&caller, &headers)?;
    let (sink, events) = Events::open();
    let followed = endpoint.server.listeners.follow(&Arc::new(Origin { caller, session, sink, idempotency_key: None }));
    followed.map_err(|fault| Answer(StatusCode::TOO_MANY_REQUESTS, fault.to(&Value::Null)))?;
    Ok(events.into_stream(None))
}

async fn end_session(
    State(endpoint): State<Arc<Endpoint>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<StatusCode, Answer> {
    let (id, session) = endpoint.session(&caller, &headers)?;
    endpoint.sessions.remove(&caller.name, id);
    endpoint.server.listeners.end(&session, None);
    endpoint.server.requests.abandon(&caller, &session, None);
    Ok(StatusCode::OK)
}
