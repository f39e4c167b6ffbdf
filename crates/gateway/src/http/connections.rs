//! Accepts connections, and bounds how many there are and how long one may stall.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use skillcell_contract::{Error, ErrorCode, Result};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Semaphore, watch};

const MAX_CONNECTIONS: u64 = 16_384;
const BACKLOG: u32 = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For the last answers to go out.
const FAREWELL: Duration = Duration::from_secs(5);

pub(super) fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    bind(address).map_err(|error| {
        Error::new(ErrorCode::ServiceUnavailable, format!("cannot listen on {address}: {error}"))
            .with_hint("Choose another address with `--listen`.")
    })
}

fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}

pub(super) async fn accept(listener: TcpListener, router: Router, client_timeout: Duration, stop: impl Future) {
    // Calls need descriptors too.
    let most = getrlimit(Resource::Nofile).current.map_or(MAX_CONNECTIONS, |limit| (limit / 4).min(MAX_CONNECTIONS));
    let (room, stopping) = (Arc::new(Semaphore::new(most as usize)), watch::Sender::new(()));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(client_timeout).max_buf_size(MAX_HEAD_BYTES);
    let mut stop = pin!(stop);
    loop {
        let next = async { (Arc::clone(&room).acquire_owned().await, listener.accept().await) };
        let (place, accepted) = tokio::select! {
            next = next => next,
            _ = &mut stop => break,
        };
        let Ok((stream, _)) = accepted else {
            // Out of descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        // These fail only on a connection that is already lost. The second drops a client that stops reading.
        let _ = stream.set_nodelay(true);
        let _ = skillcell_sandbox::os::drop_when_stalled(&stream, client_timeout);
        let serving = serve(stream, http.clone(), router.clone(), stopping.subscribe());
        tokio::spawn(async move {
            serving.await;
            drop(place);
        });
    }
    drop(listener);
    stopping.send_replace(());
    let _ = tokio::time::timeout(FAREWELL, stopping.closed()).await;
}

async fn serve(mut stream: TcpStream, http: http1::Builder, router: Router, mut stopping: watch::Receiver<()>) {
    let mut connection = http.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router));
    tokio::select! {
        _ = &mut connection => {}
        _ = stopping.changed() => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            let _ = (&mut connection).await;
        }
    }
    drop((connection, stopping));
    // Closing with a body unread would reset the connection, and the client would not learn of its refusal.
    let _ = stream.shutdown().await;
    let _ = tokio::time::timeout(FAREWELL, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
