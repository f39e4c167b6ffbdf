//! Passes HTTP requests on with their secrets put in, and the responses back with them taken out.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{HOST, UPGRADE};
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Mutex;

use crate::echo::{self, Body};
use crate::rules::{Host, Target};
use crate::session::{Fault, Note, Refusal, Session, failed};
use crate::swap;

/// After the call: long enough to read a request that has arrived, and to write one that was read.
const QUIET_TIME: Duration = Duration::from_millis(25);

type Sender = SendRequest<UnsyncBoxBody<Bytes, hyper::Error>>;

/// Another site at the same address, even a granted one, must not get this one's secrets.
pub(crate) fn check_same_site(target: &Target, site: &str) -> Result<(), Fault> {
    let asked = target.renamed(site);
    if asked == *target || matches!(target.host, Host::Address(_)) {
        return Ok(());
    }
    let reason = ", which it asked for on a connection that carries another host's secret";
    Err(Fault::Refused(Refusal { target: asked.to_string(), reason, grant: None }))
}

pub(crate) fn beyond_get(target: &Target) -> Fault {
    let reason = " with anything but GET and HEAD, since the project's `requires` has no `http-post`";
    Fault::Refused(Refusal { target: target.to_string(), reason, grant: None })
}

pub(crate) async fn exchange(
    session: &Session,
    cell: impl AsyncRead + AsyncWrite + Unpin,
    remote: impl AsyncRead + AsyncWrite + Unpin,
    target: &Target,
) -> Result<(), Fault> {
    let mut client = hyper::client::conn::http1::Builder::new();
    let (sender, outer) = client.preserve_header_case(true).handshake(TokioIo::new(remote)).await.map_err(failed)?;
    // Each request's body holds a clone until it has left.
    let (sender, unsent) = (&Mutex::new(sender), &Arc::new(()));
    let service = service_fn(|request: Request<Incoming>| async move {
        let (unsent, on_sending) = (unsent.clone(), session.on_sending());
        let watch = move |frame| {
            let _held = &unsent;
            on_sending();
            frame
        };
        session.may_send().await;
        let request = request.map(|body| body.map_frame(watch).boxed_unsync());
        forward(session, target, &mut *sender.lock().await, request).await.map_err(|fault| {
            session.note_fault(target, fault);
            "the request was not passed on"
        })
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    // A client may send a request and hang up.
    server.preserve_header_case(true).auto_date_header(false).half_close(true);
    let mut inner = pin!(server.serve_connection(TokioIo::new(cell), service));
    let is_foreign = |error: &hyper::Error| error.is_parse() || error.to_string().contains("unexpected message");
    let served = async {
        tokio::select! {
            served = &mut inner => served,
            ended = outer => {
                ended.or_else(|error| if is_foreign(&error) { Err(error) } else { Ok(()) })?;
                // The last response may still be on its way.
                inner.as_mut().graceful_shutdown();
                inner.await
            }
        }
    };
    let all_sent = async {
        session.closing().await;
        let mut quiet_turns = 0;
        while quiet_turns < 2 {
            tokio::time::sleep(QUIET_TIME).await;
            quiet_turns = if Arc::strong_count(unsent) == 1 { quiet_turns + 1 } else { 0 };
        }
    };
    tokio::select! {
        served = served => served.map_err(|error| match is_foreign(&error) {
            true => failed(format!("its requests are read, so it takes only valid HTTP/1: {error}")),
            false => Fault::Broken,
        }),
        () = all_sent => Ok(()),
    }
}

/// Refuses a request that may not go on a connection whose requests are read.
pub(crate) fn screen(
    session: &Session,
    target: &Target,
    request: &mut Request<impl hyper::body::Body>,
) -> Result<(), Fault> {
    let sites = request.headers().get_all(HOST).iter().map(|site| site.to_str().unwrap_or_default());
    sites.chain(request.uri().host()).try_for_each(|site| check_same_site(target, site))?;
    if session.rules.only_get && !(matches!(*request.method(), Method::GET | Method::HEAD) && request.is_end_stream()) {
        return Err(beyond_get(target));
    }
    // An echo could not be found in another protocol's frames. Any other offer to switch can be declined.
    let offer = request.headers_mut().remove(UPGRADE);
    if request.method() == Method::CONNECT
        || offer.is_some_and(|offer| offer.as_bytes().eq_ignore_ascii_case(b"websocket"))
    {
        return Err(failed("its requests are read, so it takes HTTP requests and no WebSocket or tunnel"));
    }
    Ok(())
}

async fn forward(
    session: &Session,
    target: &Target,
    sender: &mut Sender,
    mut request: Request<UnsyncBoxBody<Bytes, hyper::Error>>,
) -> Result<Response<Body>, Fault> {
    screen(session, target, &mut request)?;
    if session.rules.secrets_for(target).any(|secret| request.uri().path().contains(&secret.placeholder())) {
        session
            .note(Note::Failed(format!("sends a bound secret to {target} in headers and queries, and not in a path")));
    }
    let echoes = swap::put_in_secrets(&mut request, &session.rules, target)?;
    let is_head = request.method() == Method::HEAD;
    sender.ready().await.map_err(|_| Fault::Broken)?;
    let response = sender.send_request(request).await.map_err(failed)?;
    echo::take_out_secrets(response, echoes, is_head).await
}
