//! The host's own proxy, from `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Uri;
use hyper::http::uri::Authority;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::dial::{Remote, connect};
use crate::rules::Target;
use crate::session::{Fault, failed};

pub(crate) const HTTP_PORT: u16 = 80;
const MAX_ANSWER_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Proxy {
    address: String,
    /// As a whole line of a request's head, or empty.
    pub login: String,
}

/// The first that is set, in either case, and its name.
fn setting(names: &[&str]) -> Option<(String, String)> {
    let mut names = names.iter().flat_map(|name| [name.to_lowercase(), (*name).to_owned()]);
    names.find_map(|name| Some((std::env::var(&name).ok().filter(|value| !value.trim().is_empty())?, name)))
}

/// The entries of `NO_PROXY` that hold for a port, as curl has them. Go has taught people `*.domain` and `host:port`.
fn exempt_on(port: u16, list: &str) -> String {
    let entry = |entry: &str| match entry.parse().ok().and_then(|it: Authority| Some((it.port_u16()?, it))) {
        Some((own, address)) => (own == port).then(|| address.host().trim_matches(['[', ']']).to_owned()),
        None => Some(entry.to_owned()),
    };
    Vec::from_iter(list.replace("*.", ".").split(',').map(str::trim).filter_map(entry)).join(",")
}

impl Proxy {
    pub fn to(target: &Target) -> Result<Option<Self>, Fault> {
        let variable = if target.port == HTTP_PORT { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        let Some((url, name)) = (!target.is_on_loopback()).then(|| setting(&[variable, "ALL_PROXY"])).flatten() else {
            return Ok(None);
        };
        let uri: Uri = format!("http://{target}").parse().map_err(failed)?;
        let unusable = || failed(format!("{name} is not of the form http://[USER:PASSWORD@]HOST[:PORT]"));
        let exempt = setting(&["NO_PROXY"]).unwrap_or_default().0;
        // Only for its reading of `NO_PROXY`. It takes a URL that it cannot parse for no proxy at all.
        let wanted = Matcher::builder().all("http://proxy").no(exempt_on(target.port, &exempt)).build_lossy();
        wanted.intercept(&uri).map(|_| Self::parse(&url).ok_or_else(unusable)).transpose()
    }

    /// People type logins with any characters in them, escaped or not.
    fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let (login, address) = rest.rsplit_once('@').map_or((None, rest), |(login, address)| (Some(login), address));
        let address: Authority =
            address.trim_end_matches('/').parse().ok().filter(|_| scheme.eq_ignore_ascii_case("http"))?;
        let port = if address.host() == address.as_str() { HTTP_PORT } else { address.port_u16()? };
        let header = |login: &str| {
            let mut login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
            login.extend((!login.contains(&b':')).then_some(b':'));
            format!("Proxy-Authorization: Basic {}\r\n", STANDARD.encode(login))
        };
        Some(Self { address: format!("{}:{port}", address.host()), login: login.map(header).unwrap_or_default() })
    }

    pub async fn open(self, target: &Target) -> Result<Remote, Fault> {
        let address = self.address.clone();
        let blame = |cause: &dyn std::fmt::Display| failed(format!("the host's proxy, {address}, {cause}"));
        let unusable = |error: std::io::Error| blame(&format_args!("failed: {error}"));
        let addresses = tokio::net::lookup_host(&address).await.map_err(unusable)?.collect();
        let mut stream = connect(addresses).await.map_err(unusable)?;
        // Proxies commonly refuse to tunnel to this port.
        if target.port == HTTP_PORT {
            return Ok(Remote { stream, forwarder: Some(self) });
        }
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", self.login);
        stream.write_all(request.as_bytes()).await.map_err(unusable)?;
        // A byte at a time, since the target's greeting may follow at once.
        let mut answer = Vec::new();
        while !answer.ends_with(b"\r\n\r\n") && !answer.ends_with(b"\n\n") && answer.len() < MAX_ANSWER_BYTES {
            answer.push(stream.read_u8().await.map_err(unusable)?);
        }
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut response = httparse::Response::new(&mut headers);
        match (response.parse(&answer), response.code) {
            (Ok(httparse::Status::Complete(_)), Some(200..300)) => Ok(Remote { stream, forwarder: None }),
            (_, Some(status)) => Err(blame(&format_args!("answered {status}"))),
            (_, None) => Err(blame(&"did not answer in HTTP")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exemption_with_a_port_holds_for_that_port_alone() {
        let list = "a.test, *.b.test:443,c.test:80, 10.0.0.1:443,[fd00::1]:443,fd00::443,::1,10.0.0.0/8,*";
        assert_eq!(exempt_on(443, list), "a.test,.b.test,10.0.0.1,fd00::1,fd00::443,::1,10.0.0.0/8,*");
        assert_eq!(exempt_on(80, list), "a.test,c.test,fd00::443,::1,10.0.0.0/8,*");
    }

    #[test]
    fn a_login_is_read_as_it_was_typed() {
        for (typed, login) in
            [(r"DOM\me:p^w", r"DOM\me:p^w"), ("me:a@b#c/d", "me:a@b#c/d"), ("me:a%40b", "me:a@b"), ("me", "me:")]
        {
            let login = format!("Proxy-Authorization: Basic {}\r\n", STANDARD.encode(login));
            assert_eq!(
                Proxy::parse(&format!("http://{typed}@[::1]:3128/")),
                Some(Proxy { address: "[::1]:3128".into(), login })
            );
        }
        assert_eq!(Proxy::parse(" proxy.test ").unwrap().address, "proxy.test:80");
        assert!(
            ["socks5://proxy:1080", "https://proxy", "http://me:password", "http://a b"]
                .iter()
                .all(|url| Proxy::parse(url).is_none())
        );
    }
}
