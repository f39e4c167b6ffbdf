//! Opens up a connection to a host that a secret is bound to, so that the secret need never enter the cell.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use rustls::pki_types::ServerName;
use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncWrite, join};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;
use tokio_rustls::{LazyConfigAcceptor, StartHandshake, TlsConnector, client, server};

use crate::authority::Authority;
use crate::exchange::{check_same_site, exchange};
use crate::rules::{Host, Target};
use crate::session::{Fault, Session, failed};
use crate::trust;

/// For a client to stop sending a body that was answered early. Closing sooner could cost it the answer.
const LINGERING_TIME: Duration = Duration::from_secs(2);

/// A server may stop reading and still answer, and hyper would give up at the failed write. Reading tells of a real break.
struct Forgiving(OwnedWriteHalf);

pub(crate) async fn intercept(
    session: &Session,
    cell: &mut TcpStream,
    remote: TcpStream,
    target: &Target,
    is_tls: bool,
) -> Result<(), Fault> {
    let (reader, writer) = remote.into_split();
    let remote = join(reader, Forgiving(writer));
    if is_tls {
        let greeting = Greeting::read(cell, target).await?;
        let remote = tokio::select! {
            remote = secure(greeting.name.clone(), remote) => remote?,
            () = session.closing() => return Ok(()),
        };
        exchange(session, greeting.answer().await?, remote, target).await?;
    } else {
        exchange(session, &mut *cell, remote, target).await?;
    }
    let _ = rustix::net::shutdown(&*cell, rustix::net::Shutdown::Write);
    let _ = tokio::time::timeout(LINGERING_TIME, tokio::io::copy(cell, &mut tokio::io::sink())).await;
    Ok(())
}

/// The start of the skill's TLS.
pub(crate) struct Greeting<'a> {
    /// The site that it means.
    pub name: String,
    start: StartHandshake<&'a mut TcpStream>,
}

impl<'a> Greeting<'a> {
    pub async fn read(cell: &'a mut TcpStream, target: &Target) -> Result<Self, Fault> {
        let start = LazyConfigAcceptor::new(Acceptor::default(), cell).await?;
        let asked = start.client_hello().server_name().map(str::to_owned);
        asked.iter().try_for_each(|site| check_same_site(target, site))?;
        let name = match &target.host {
            Host::Name(name) => name.clone(),
            Host::Address(address) => asked.unwrap_or_else(|| address.to_string()),
        };
        Ok(Self { name, start })
    }

    /// As that site.
    pub async fn answer(self) -> Result<server::TlsStream<&'a mut TcpStream>, Fault> {
        let own = Authority::get().and_then(|authority| authority.server(&self.name)).map_err(failed)?;
        self.start.into_stream(own).await.map_err(|error| {
            failed(format!("the skill broke off TLS, perhaps for want of trust in skillcell's authority: {error}"))
        })
    }
}

/// Starts TLS with the real site, and checks its certificate.
pub(crate) async fn secure<S: AsyncRead + AsyncWrite + Unpin>(
    name: String,
    remote: S,
) -> Result<client::TlsStream<S>, Fault> {
    let name = ServerName::try_from(name).map_err(failed)?;
    TlsConnector::from(trust::client().map_err(failed)?).connect(name, remote).await.map_err(explain)
}

fn explain(error: io::Error) -> Fault {
    match error.to_string() {
        words if words.contains("CaUsedAsEndEntity") => {
            failed("its certificate is an authority's (CA:TRUE), not a server's")
        }
        words => failed(words),
    }
}

impl AsyncWrite for Forgiving {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes).map(|written| written.or(Ok(bytes.len())))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context).map(|_| Ok(()))
    }
}
