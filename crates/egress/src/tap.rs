//! Lets the embedder see each HTTP request of a cell, and answer in its host's place. Nothing is dialled unless it says so.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use skillcell_contract::Mask;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::dial::{Remote, dial};
use crate::exchange::screen;
use crate::intercept::{Greeting, secure};
use crate::rules::Target;
use crate::session::{Fault, Session, failed};
use crate::upload::{TLS_HANDSHAKE, is_http};
use crate::{echo, swap};

/// Bodies are held whole.
const MAX_BODY_BYTES: usize = 16 << 20;
/// A client that is silent for this long is taken to wait for a greeting, as in SMTP.
const FIRST_WORD_TIME: Duration = Duration::from_secs(3);

/// The call's secrets are masked in all that a tap is shown. Its methods must not block.
pub trait Tap: Send + Sync {
    /// What becomes of a request, and after how long.
    fn answer(&self, request: &TappedRequest) -> (Duration, Answer);
    /// What the real host said to a request that was passed on.
    fn saw(&self, request: TappedRequest, response: TappedResponse);
    /// Whether a connection that speaks no HTTP is carried as usual.
    fn passes_other(&self, host_and_port: &str) -> bool;
}

/// Equal only to its own clones.
#[derive(Clone)]
pub struct SharedTap(pub Arc<dyn Tap>);

pub enum Answer {
    Pass,
    Give(TappedResponse),
    /// The connection is reset.
    Drop,
}

pub struct TappedRequest {
    pub method: String,
    pub url: String,
    pub body: Vec<u8>,
}

pub struct TappedResponse {
    pub status: u16,
    /// With their names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

struct Connection<'a> {
    session: &'a Session,
    tap: &'a dyn Tap,
    target: &'a Target,
    /// Set if it speaks TLS.
    server_name: Option<String>,
}

impl PartialEq for SharedTap {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// False if the connection is left to be carried as usual.
pub(crate) async fn serve(
    session: &Session,
    tap: &dyn Tap,
    cell: &mut TcpStream,
    target: &Target,
) -> Result<bool, Fault> {
    let mut first = vec![0; 64 << 10];
    let length = match tokio::time::timeout(FIRST_WORD_TIME, cell.peek(&mut first)).await {
        Ok(Ok(0)) => return Ok(true),
        Ok(length) => length?,
        Err(_) => 0,
    };
    if first[0] == TLS_HANDSHAKE {
        let greeting = Greeting::read(cell, target).await?;
        let connection = Connection { session, tap, target, server_name: Some(greeting.name.clone()) };
        connection.serve(greeting.answer().await?).await?;
    } else if is_http(&first[..length]) {
        Connection { session, tap, target, server_name: None }.serve(cell).await?;
    } else if tap.passes_other(&target.to_string()) {
        return Ok(false);
    } else {
        return Err(failed("only HTTP is answered in this call"));
    }
    Ok(true)
}

impl Connection<'_> {
    async fn serve(&self, cell: impl AsyncRead + AsyncWrite + Unpin) -> Result<(), Fault> {
        let service = service_fn(|request| async move {
            self.answer(request).await.map_err(|fault| {
                self.session.note_fault(self.target, fault);
                "the request was not answered"
            })
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.auto_date_header(false).half_close(true);
        server.serve_connection(TokioIo::new(cell), service).await.map_err(|_| Fault::Broken)
    }

    async fn answer(&self, mut request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Fault> {
        screen(self.session, self.target, &mut request)?;
        let ((head, body), mask) = (request.into_parts(), Mask::new(&self.session.rules.secrets));
        let (body, is_head) = (whole(body).await?, head.method == Method::HEAD);
        let url = self.url(&head);
        let shown = TappedRequest {
            method: head.method.to_string(),
            url: mask.text(&url).into(),
            body: mask.bytes(&body).into(),
        };
        let (delay, answer) = self.tap.answer(&shown);
        let respond = async {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            match answer {
                Answer::Give(response) => Ok(response),
                Answer::Drop => Err(Fault::Broken),
                Answer::Pass => {
                    let response = self.pass(Request::from_parts(head, Full::new(body)), &url).await?;
                    let headers = response.headers.iter().map(|(name, value)| (name.clone(), mask.text(value).into()));
                    let (headers, body) = (headers.collect(), mask.bytes(&response.body).into());
                    self.tap.saw(shown, TappedResponse { status: response.status, headers, body });
                    Ok(response)
                }
            }
        };
        let TappedResponse { status, headers, body } = tokio::select! {
            biased;
            response = respond => response?,
            () = self.session.closing() => return Err(Fault::Broken),
        };
        let is_framing = |name: &str| name == "transfer-encoding" || name == "content-length" && !is_head;
        let headers = headers.into_iter().filter(|(name, _)| !is_framing(name));
        let response = headers.fold(Response::builder(), |response, (name, value)| response.header(name, value));
        response.status(status).body(Full::new(body.into())).map_err(failed)
    }

    fn url(&self, head: &hyper::http::request::Parts) -> String {
        let (scheme, usual_port) = if self.server_name.is_some() { ("https", ":443") } else { ("http", ":80") };
        let site = self.target.to_string();
        // `localhost` is two addresses, and clients differ in which they try first.
        let is_localhost = head.headers.get(header::HOST).is_some_and(|host| host.as_bytes().starts_with(b"localhost"));
        let site =
            if is_localhost && self.target.is_on_loopback() { format!("localhost:{}", self.target.port) } else { site };
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        format!("{scheme}://{}{path}", site.strip_suffix(usual_port).unwrap_or(&site))
    }

    async fn pass(&self, mut request: Request<Full<Bytes>>, url: &str) -> Result<TappedResponse, Fault> {
        let Remote { stream, forwarder } = dial(self.session, self.target).await?;
        let headers = request.headers_mut();
        headers.remove(header::TRANSFER_ENCODING);
        headers.remove(header::EXPECT);
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        // A secret never crosses a network in the clear.
        let echoes = match self.server_name.is_some() || self.target.is_on_loopback() {
            true => swap::put_in_secrets(&mut request, &self.session.rules, self.target)?,
            false => Mask::default(),
        };
        if let Some(proxy) = forwarder {
            // A proxy may answer `TRACE` itself, with its login in the answer.
            if self.server_name.is_some() || request.method().as_str().eq_ignore_ascii_case("TRACE") {
                return Err(failed("the host's proxy cannot take this request"));
            }
            *request.uri_mut() = url.parse().map_err(failed)?;
            if let Some((_, login)) = proxy.login.trim_end().split_once(": ") {
                request.headers_mut().insert(header::PROXY_AUTHORIZATION, login.parse().map_err(failed)?);
            }
        }
        match &self.server_name {
            Some(name) => send(secure(name.clone(), stream).await?, request, echoes).await,
            None => send(stream, request, echoes).await,
        }
    }
}

async fn send(
    remote: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
    echoes: Mask,
) -> Result<TappedResponse, Fault> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(remote)).await.map_err(failed)?;
    // It ends with `sender`, or with the call's thread.
    tokio::spawn(connection);
    let is_head = request.method() == Method::HEAD;
    let response = sender.send_request(request).await.map_err(failed)?;
    let (head, body) = echo::take_out_secrets(response, echoes, is_head).await?.into_parts();
    let as_text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let headers = head.headers.iter().map(|(name, value)| (name.to_string(), as_text(value))).collect();
    Ok(TappedResponse { status: head.status.as_u16(), headers, body: whole(body).await?.into() })
}

async fn whole<B: Body<Error: std::error::Error + Send + Sync + 'static>>(body: B) -> Result<Bytes, Fault> {
    match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) => Err(failed(format!("a body broke off, or is over {} MiB: {error}", MAX_BODY_BYTES >> 20))),
    }
}
