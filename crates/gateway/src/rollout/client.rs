//! Requests to other gateways and to webhooks. They block, but a cancellation ends them.

use std::sync::{Arc, LazyLock, OnceLock, mpsc};
use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode, Url, redirect};
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_harness::Cancel;
use skillcell_harness::plumbing::wait;
use skillcell_registry::root_cause;
use tokio::runtime::{Builder, Runtime};

use crate::calls::new_cancel;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Below the time for which a gateway keeps an idle connection by default.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// Twice the largest result.
const MAX_BYTES: usize = 128 << 20;

static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

pub(super) struct Answer {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

/// Plain HTTP stays inside the operator's network, so it takes no proxy, and needs no certificates.
pub(super) fn to(url: &Url) -> Result<&'static Client> {
    static CLIENTS: [OnceLock<Result<Client>>; 2] = [const { OnceLock::new() }; 2];
    let is_plain = url.scheme() == "http";
    let client = CLIENTS[usize::from(is_plain)].get_or_init(|| {
        let client = Client::builder().user_agent("skillcell").redirect(redirect::Policy::none());
        let client = client.connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(IDLE_TIMEOUT);
        let client = if is_plain { client.no_proxy().tls_certs_only([]) } else { client };
        client.build().map_err(|error| Error::unexpected("set up HTTP", error))
    });
    client.as_ref().map_err(Error::clone)
}

/// An error is `retryable` if the request was never sent. It names no address.
pub(super) fn send(request: RequestBuilder, cancel: Option<&Cancel>) -> Result<Answer> {
    let runtime = RUNTIME.as_ref().map_err(|error| Error::unexpected("set up HTTP", error))?;
    let (done, (answered, answer)) = (new_cancel()?, mpsc::channel());
    let told = Arc::clone(&done);
    let task = runtime.spawn(async move {
        let _ = answered.send(exchange(request).await);
        told.cancel();
    });
    // Hanging up cancels the call at the other end.
    wait(Some(&done), cancel, None).inspect_err(|_| task.abort())?;
    answer.recv().map_err(|error| Error::unexpected("get an answer", error))?
}

async fn exchange(request: RequestBuilder) -> Result<Answer> {
    let mut response = request.send().await.map_err(failure)?;
    let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            return Err(Error::new(ErrorCode::ResourceExhausted, "the answer is too large"));
        }
    }
    Ok(Answer { status: response.status(), retry_after: retry_after.map(Duration::from_secs), body })
}

fn failure(error: reqwest::Error) -> Error {
    let (code, what) = match error.is_connect() {
        true => (ErrorCode::ServiceUnavailable, "cannot connect"),
        false if error.is_timeout() => (ErrorCode::Timeout, "no answer came"),
        false => (ErrorCode::ServiceUnavailable, "the connection was lost"),
    };
    let (retryable, error) = (error.is_connect(), error.without_url());
    Error { retryable, ..Error::new(code, format!("{what}: {}", root_cause(&error))) }
}
