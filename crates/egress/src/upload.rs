//! Passes on what the cell sends, checking which site it asks for where it speaks TLS or HTTP.

use httparse::Status;
use rustls::server::Acceptor;

use crate::proxy::{HTTP_PORT, Proxy};
use crate::pump::{ALL, Pump};
use crate::rules::{Host, Target};
use crate::session::{Fault, Session, failed};

pub(crate) const TLS_HANDSHAKE: u8 = 0x16;
const MAX_HEAD_BYTES: usize = 256 << 10;
const MAX_HEADERS: usize = 256;

pub(crate) struct Upload<'a> {
    pub session: &'a Session,
    pub target: &'a Target,
    pub forwarder: Option<&'a Proxy>,
    pub pump: Pump<'a>,
}

/// A request's head as it is passed on, and what follows it.
struct Head {
    bytes: Vec<u8>,
    length_as_sent: usize,
    body: Body,
}

enum Body {
    Bytes(u64),
    Chunks,
    AnotherProtocol,
}

/// Whether a client's first bytes have an HTTP request line. Other protocols must not be kept waiting for more.
pub(crate) fn is_http(first: &[u8]) -> bool {
    let mut request = httparse::Request::new(&mut []);
    let _ = request.parse(first);
    request.version.is_some()
}

impl Upload<'_> {
    pub async fn run(&mut self) -> Result<(), Fault> {
        // The grant of an address is of all that is served there.
        let is_checked = matches!(self.target.host, Host::Name(_)) || self.forwarder.is_some();
        if is_checked && self.pump.read().await? > 0 {
            if self.pump.pending[0] == TLS_HANDSHAKE && self.forwarder.is_none() {
                self.check_server_name().await?;
            } else if self.target.port == HTTP_PORT || is_http(&self.pump.pending) {
                self.pass_requests().await?;
            }
        }
        Ok(self.pump.pass(ALL).await?)
    }

    async fn check_server_name(&mut self) -> Result<(), Fault> {
        let (mut acceptor, mut fed) = (Acceptor::default(), 0);
        loop {
            if fed == self.pump.pending.len() {
                self.read_more().await?;
            }
            fed += acceptor.read_tls(&mut &self.pump.pending[fed..])?;
            if let Some(hello) =
                acceptor.accept().map_err(|(error, _)| failed(format!("its TLS greeting is not valid: {error}")))?
            {
                return hello
                    .client_hello()
                    .server_name()
                    .map_or(Ok(()), |name| self.session.check_site(self.target, name));
            }
        }
    }

    async fn pass_requests(&mut self) -> Result<(), Fault> {
        while !self.pump.pending.is_empty() || self.pump.read().await? > 0 {
            let Some(head) = self.read_head()? else {
                self.read_more().await?;
                continue;
            };
            let head_bytes = head.bytes.len() as u64;
            self.pump.pending.splice(..head.length_as_sent, head.bytes);
            match head.body {
                Body::Bytes(count) => self.pump.pass(head_bytes.saturating_add(count)).await?,
                Body::Chunks => {
                    self.pump.pass(head_bytes).await?;
                    self.pass_chunks().await?;
                }
                Body::AnotherProtocol => break,
            }
        }
        Ok(())
    }

    /// `None` if it is not all there yet.
    fn read_head(&self) -> Result<Option<Head>, Fault> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let Status::Complete(length_as_sent) = request.parse(&self.pump.pending).map_err(malformed)? else {
            return Ok(None);
        };
        let values = |name: &'static str| {
            let named = request.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
            named.map(|header| String::from_utf8_lossy(header.value))
        };
        let (method, path) = (request.method.unwrap_or_default(), request.path.unwrap_or_default());
        let is_on_site = path.starts_with('/') || path == "*";
        let uri = (!is_on_site).then(|| path.parse::<hyper::Uri>().map_err(malformed)).transpose()?;
        for site in values("host").chain(uri.iter().map(|uri| uri.host().unwrap_or_default().into())) {
            self.session.check_site(self.target, &site)?;
        }
        let lengths: Vec<_> = values("content-length").map(|length| length.trim().parse()).collect();
        let body = match (values("transfer-encoding").count(), &lengths[..]) {
            // A proxy that declined to switch would go on taking requests, for any host.
            _ if self.forwarder.is_none() && (method == "CONNECT" || values("upgrade").count() > 0) => {
                Body::AnotherProtocol
            }
            (0, []) => Body::Bytes(0),
            (0, [Ok(length)]) => Body::Bytes(*length),
            (1, []) if values("transfer-encoding").all(|coding| coding.eq_ignore_ascii_case("chunked")) => Body::Chunks,
            _ => return Err(malformed("its length is unclear")),
        };
        let bytes = match self.forwarder {
            None => self.pump.pending[..length_as_sent].to_vec(),
            // A proxy may answer `TRACE` itself, with its login in the answer.
            Some(_)
                if ["CONNECT", "TRACE"].iter().any(|own| method.eq_ignore_ascii_case(own))
                    || !path.starts_with('/') =>
            {
                return Err(malformed("it is meant for a proxy"));
            }
            Some(proxy) => {
                let site = self.target.to_string();
                let site = site.strip_suffix(":80").unwrap_or(&site);
                let first = format!("{method} http://{site}{path} HTTP/1.{}\r\n", request.version.unwrap_or(1));
                let mut bytes = (first + &proxy.login).into_bytes();
                for header in &*request.headers {
                    bytes.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
                }
                [&bytes[..], b"\r\n"].concat()
            }
        };
        Ok(Some(Head { bytes, length_as_sent, body }))
    }

    async fn pass_chunks(&mut self) -> Result<(), Fault> {
        loop {
            match httparse::parse_chunk_size(&self.pump.pending).map_err(malformed)? {
                Status::Partial => self.read_more().await?,
                Status::Complete((line, 0)) => {
                    let mut trailers = [httparse::EMPTY_HEADER; 32];
                    match httparse::parse_headers(&self.pump.pending[line..], &mut trailers).map_err(malformed)? {
                        Status::Complete((length, _)) => return Ok(self.pump.pass((line + length) as u64).await?),
                        Status::Partial => self.read_more().await?,
                    }
                }
                Status::Complete((line, size)) => self.pump.pass(size.saturating_add(line as u64 + 2)).await?,
            }
        }
    }

    async fn read_more(&mut self) -> Result<(), Fault> {
        if self.pump.pending.len() > MAX_HEAD_BYTES {
            return Err(failed(format!("a request's head is larger than the limit of {} KiB", MAX_HEAD_BYTES >> 10)));
        }
        if self.pump.read().await? == 0 { Err(Fault::Broken) } else { Ok(()) }
    }
}

fn malformed(cause: impl std::fmt::Display) -> Fault {
    failed(format!("the skill's request is not valid HTTP: {cause}"))
}

#[cfg(test)]
mod tests;
