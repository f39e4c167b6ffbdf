//! One connection from the cell, from dialling its target to its end.

use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::dial::{Remote, dial};
use crate::exchange::beyond_get;
use crate::intercept::intercept;
use crate::pump::{ALL, Pump, reset_on_close};
use crate::rules::Target;
use crate::session::{Fault, Note, Session, failed};
use crate::upload::{TLS_HANDSHAKE, Upload, is_http};

/// How long a host that has not answered yet may hold up a finished call.
const LAST_CHANCE: Duration = Duration::from_secs(2);
/// For a client to speak, before it is told that its host cannot be reached.
const FIRST_WORD_TIME: Duration = Duration::from_secs(1);

/// `dialled` leads to the target already.
pub(crate) async fn serve(
    session: &Session,
    connection: std::net::TcpStream,
    dialled: Option<std::net::TcpStream>,
    target: &Target,
) {
    let mut cell = match adopt(connection) {
        Ok(cell) => cell,
        Err(error) => return session.note_fault(target, failed(error)),
    };
    if let Some(tap) = &session.rules.tap {
        match crate::tap::serve(session, &*tap.0, &mut cell, target).await {
            Ok(true) => return,
            Ok(false) => {}
            Err(fault) => {
                session.note_fault(target, fault);
                return reset_on_close(&cell);
            }
        }
    }
    let remote = match dialled {
        Some(stream) => adopt(stream).map(|stream| Remote { stream, forwarder: None }).map_err(failed),
        None => tokio::select! {
            biased;
            remote = dial(session, target) => remote,
            fault = abandoned(session, &cell) => Err(fault),
        },
    };
    let is_dialled = remote.is_ok();
    // The note comes before the skill sees the connection fail, so its call has it.
    if let Err(fault) = async { carry(session, &mut cell, remote?, target).await }.await {
        session.note_fault(target, fault);
        // Node's `fetch` never settles if it is reset before it has written.
        if !is_dialled {
            let _ = timeout(FIRST_WORD_TIME, cell.readable()).await;
        }
        reset_on_close(&cell);
    }
}

fn adopt(stream: std::net::TcpStream) -> std::io::Result<TcpStream> {
    stream.set_nonblocking(true).and_then(|()| stream.set_nodelay(true)).and_then(|()| TcpStream::from_std(stream))
}

/// Ends with the call, or a little later if there is something to send.
async fn abandoned(session: &Session, cell: &TcpStream) -> Fault {
    session.closing().await;
    if !cell.peek(&mut [0]).await.is_ok_and(|length| length > 0) {
        return Fault::Broken;
    }
    sleep(LAST_CHANCE).await;
    failed("it had not answered when the call ended")
}

async fn carry(session: &Session, cell: &mut TcpStream, remote: Remote, target: &Target) -> Result<(), Fault> {
    let (has_secret, only_get) = (session.rules.secrets_for(target).next().is_some(), session.rules.only_get);
    if has_secret || only_get {
        let (mut first, mut greeting) = (vec![0; 16 << 10], [0]);
        let length = tokio::select! {
            biased;
            length = cell.peek(&mut first) => Some(length?),
            greeted = remote.stream.peek(&mut greeting) => Some(0).filter(|_| !matches!(greeted, Ok(1))),
        };
        let is_tls = first[0] == TLS_HANDSHAKE && remote.forwarder.is_none();
        let is_http = is_http(&first[..length.unwrap_or(0)]);
        // A secret never crosses a network in the clear.
        if is_tls || is_http && target.is_on_loopback() {
            return intercept(session, cell, remote.stream, target, is_tls).await;
        }
        if only_get {
            return match length {
                Some(0) => Ok(()),
                _ if is_http && !has_secret && remote.forwarder.is_none() => {
                    intercept(session, cell, remote.stream, target, false).await
                }
                _ => Err(beyond_get(target)),
            };
        }
        if length != Some(0) {
            let lack = if is_http { "TLS" } else { "HTTP" };
            session.note(Note::Failed(format!("sends no bound secret to {target} without {lack}")));
        }
    }
    relay(session, cell, &remote, target).await
}

async fn relay(session: &Session, cell: &TcpStream, remote: &Remote, target: &Target) -> Result<(), Fault> {
    // If this is cut short, the host must not take what it has for the whole.
    reset_on_close(&remote.stream);
    let up = async {
        let pump = Pump::new(cell, &remote.stream, Some(session));
        let mut upload = Upload { session, target, forwarder: remote.forwarder.as_ref(), pump };
        let sent = upload.run().await;
        let _ = set_socket_linger(&remote.stream, None);
        upload.pump.finish();
        // A server may stop reading and still answer.
        sent.or_else(|fault| if matches!(fault, Fault::Broken) { Ok(()) } else { Err(fault) })
    };
    let down = async {
        let mut pump = Pump::new(&remote.stream, cell, None);
        tokio::select! {
            biased;
            passed = pump.pass(ALL) => passed.map(|()| pump.finish()),
            () = session.closing() => Ok(()),
        }
    };
    tokio::pin!(up, down);
    tokio::select! {
        biased;
        sent = &mut up => { sent?; Ok(down.await?) }
        received = &mut down => match received {
            // The skill must hear at once of a server that broke off. If it hung up itself, what it sent still goes out.
            Err(error) if cell.peer_addr().is_ok() => Err(error.into()),
            // A resting process does not close what its server has closed.
            _ => tokio::select! { sent = up => sent, () = session.paused() => Ok(()) },
        },
    }
}
