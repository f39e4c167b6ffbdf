//! The host's end of `run --inspect`: a port for the editor, joined to the bridge inside the cell.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};

use skillcell_contract::{Contract, Destination, Error, ErrorCode, Hosts, Result, RuntimeKind};
use skillcell_harness::{Debugger, Isolation};

use crate::invalid;

/// Those that editors try by default.
const NODE_PORT: u16 = 9229;
const PYTHON_PORT: u16 = 5678;

pub struct Inspector {
    pub debugger: Debugger,
    /// The call must be granted this, which leads to nothing but the debugger.
    pub relay: Destination,
}

impl Inspector {
    /// Listens on loopback until the program ends. Port 0 is any that is free.
    pub fn listen(contract: &Contract, port: Option<u16>) -> Result<Self> {
        Debugger::check(contract)?;
        if Isolation::found() != Isolation::Namespaces {
            let message =
                "a debugger needs a cell with a loopback of its own, which the `landlock` level does not have";
            return Err(Error::new(ErrorCode::SandboxUnavailable, message)
                .with_hint("`skillcell doctor` shows what the other level needs. `--debug` works at both."));
        }
        let port = port.unwrap_or(if contract.runtime.kind == RuntimeKind::Node { NODE_PORT } else { PYTHON_PORT });
        let bind =
            |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).and_then(|it| Ok((it.local_addr()?.port(), it)));
        let ((port, editors), (relay_port, bridges)) =
            bind(port).and_then(|first| Ok((first, bind(0)?))).map_err(|error| {
                invalid(format!("cannot listen for a debugger on port {port}: {error}"))
                    .with_hint("Choose another with `--inspect=PORT`.")
            })?;
        std::thread::spawn(move || {
            for (editor, bridge) in editors.incoming().zip(bridges.incoming()) {
                // The editor sees its connection close.
                let _ = editor.and_then(|editor| join(editor, bridge?));
            }
        });
        let relay = Destination { hosts: Hosts::Address(Ipv4Addr::LOCALHOST.into()), port: Some(relay_port) };
        Ok(Self { debugger: Debugger { port, relay_port }, relay })
    }
}

fn join(editor: TcpStream, mut bridge: TcpStream) -> io::Result<()> {
    bridge.write_all(&[1])?;
    for (mut from, mut to) in [(editor.try_clone()?, bridge.try_clone()?), (bridge, editor)] {
        to.set_nodelay(true)?;
        std::thread::spawn(move || {
            let _ = io::copy(&mut from, &mut to);
            let _ = to.shutdown(Shutdown::Write);
        });
    }
    Ok(())
}
