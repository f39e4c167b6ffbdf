//! Reading request bodies within limits of size and time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use futures_util::{StreamExt, stream};
use skillcell_contract::{Error, ErrorCode, json, text};
use skillcell_harness::plumbing::{Place, Pool};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};

use super::answer::Failure;
use crate::util::{busy, invalid};

/// For all the inputs that are being read or run.
const MAX_HELD_BYTES: usize = 1 << 30;
/// An input up to this size is not counted, so that large ones never keep it out.
const FREE_BYTES: usize = 64 << 10;

tokio::task_local! {
    /// The name of the caller whose request is being read. The gate sets it for every route behind it.
    pub(super) static SENDER: Arc<str>;
}

/// Fails a body that pauses for `timeout`, or falls that far behind a thousand bytes a second.
pub(super) fn paced(body: Body, timeout: Duration) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let chunks = stream::try_unfold((body.into_data_stream(), Instant::now()), move |(mut chunks, due)| async move {
        let chunk = timeout_at(due.min(Instant::now()) + timeout, chunks.next()).await?.transpose()?;
        let earned = Duration::from_millis(chunk.as_ref().map_or(0, Bytes::len) as u64);
        Ok::<_, axum::BoxError>(chunk.map(|chunk| (chunk, (chunks, due + earned))))
    });
    Body::from_stream(chunks)
}

pub(super) async fn next_chunk(chunks: &mut BodyDataStream) -> Result<Option<Bytes>, Failure> {
    chunks.next().await.transpose().map_err(|error| {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        match causes.any(|cause| cause.is::<Elapsed>()) {
            true => {
                Failure::new(StatusCode::REQUEST_TIMEOUT, Error::new(ErrorCode::Timeout, "the body came too slowly"))
            }
            false => invalid(format!("the body cannot be read: {error}")).into(),
        }
    })
}

/// The length that the client gave, or 0. An encoded body is refused, or it would be taken for its content.
pub(super) fn announced_length(headers: &HeaderMap) -> Result<u64, Failure> {
    if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Failure::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            invalid("the body must have no Content-Encoding"),
        ));
    }
    Ok(headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0))
}

#[derive(Clone)]
pub(crate) struct Budget(Pool);

/// JSON that has not been parsed yet.
pub(crate) struct Held {
    pub bytes: Vec<u8>,
    share: Vec<Place>,
}

impl Held {
    /// Its share of the budget lasts until this is dropped.
    pub fn parse(&mut self) -> Result<serde_json::Value, Error> {
        json::read_input(std::mem::take(&mut self.bytes).as_slice())
    }

    /// `what` completes "the body is not ".
    pub fn parse_as<T: serde::de::DeserializeOwned>(&mut self, what: &str) -> Result<T, Error> {
        let unfit = |error: serde_json::Error| {
            invalid(format!("the body is not {what}: {}", text::shorten(&error.to_string(), 300)))
        };
        serde_json::from_value(self.parse()?).map_err(unfit)
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self(Pool::new((MAX_HELD_BYTES / FREE_BYTES) as u32))
    }
}

impl Budget {
    pub async fn read_json(&self, headers: &HeaderMap, body: Body) -> Result<Held, Failure> {
        let too_large = || Failure::new(StatusCode::PAYLOAD_TOO_LARGE, json::too_large("input"));
        if announced_length(headers)? > json::MAX_BYTES as u64 {
            return Err(too_large());
        }
        let (mut chunks, mut held) = (body.into_data_stream(), Held { bytes: Vec::new(), share: Vec::new() });
        while let Some(chunk) = next_chunk(&mut chunks).await? {
            held.bytes.extend_from_slice(&chunk);
            if held.bytes.len() > json::MAX_BYTES {
                return Err(too_large());
            }
            while held.bytes.len() > FREE_BYTES * (held.share.len() + 1) {
                let share = SENDER.with(|sender| self.0.take(sender));
                held.share.push(share.map_err(|code| busy(code, "too many large inputs are in flight"))?);
            }
        }
        if let Some(kind) = headers.get(CONTENT_TYPE).filter(|_| !held.bytes.is_empty()) {
            let kind = String::from_utf8_lossy(kind.as_bytes()).to_ascii_lowercase();
            let kind = kind.split(';').next().unwrap_or_default().trim();
            if kind != "application/json" && !kind.ends_with("+json") {
                let error = invalid(format!("the body must be JSON, not `{}`", text::shorten(kind, 100)));
                let hint = "Send `Content-Type: application/json`, as `curl --json` does.";
                return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error.with_hint(hint)));
            }
        }
        Ok(held)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_callers_large_inputs_leave_room_for_another() {
        let (budget, headers) = (Budget(Pool::new(8)), HeaderMap::new());
        let read = |caller: &str| {
            let reading = budget.read_json(&headers, vec![b' '; 3 * FREE_BYTES].into());
            SENDER.scope(caller.into(), reading).now_or_never().unwrap().map_err(|failure| failure.status)
        };
        let held = [read("ann").unwrap(), read("ann").unwrap()];
        assert_eq!(read("ann").err(), Some(StatusCode::TOO_MANY_REQUESTS));
        assert!(read("bob").is_ok());
        drop(held);
        assert!(read("ann").is_ok());
    }
}
