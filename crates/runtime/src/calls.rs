//! A handler's `context.call`. Each call is a connection to a listener in the cell, which sends a name and an input.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::Scope;
use std::time::Instant;

use serde_json::{Value, json};
use skillcell_contract::threads::STACK_BYTES;
use skillcell_contract::{Error, ErrorCode, Mask, Result, json};
use skillcell_egress::Egress;
use skillcell_sandbox::{Cancel, Outside, Route};

use crate::{lock, numbers};

/// Apart from the addresses that stand for granted hosts, and above the ports that the kernel hands out.
pub(crate) const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(127, 76, 0, 1), 61976));
const AT_ONCE: usize = 16;
/// Each holds a descriptor.
const MAX_WAITING: usize = 256;

/// Gets a skill's name and its input, a flag that is set when the handler has ended, and the handler's deadline.
pub type CallSkill<'a> = dyn Fn(&str, Value, &Cancel, Instant) -> Result<Value> + Sync + 'a;

pub(crate) struct Calls<'a> {
    call_skill: &'a CallSkill<'a>,
    mask: &'a Mask,
    deadline: Instant,
    ended: Cancel,
    lines: Mutex<Lines>,
}

#[derive(Default)]
struct Lines {
    waiting: VecDeque<TcpStream>,
    open: Vec<Arc<TcpStream>>,
    workers: usize,
}

/// Takes the handler's calls, and leaves all else to the cell's way out, if it has one.
struct Switch {
    calls: mpsc::Sender<TcpStream>,
    network: Option<Egress>,
}

impl<'a> Calls<'a> {
    pub fn new(call_skill: &'a CallSkill<'a>, mask: &'a Mask, deadline: Instant) -> Result<Self> {
        let ended = Cancel::new().map_err(|error| Error::unexpected("take the handler's calls", error))?;
        Ok(Self { call_skill, mask, deadline, ended, lines: Mutex::default() })
    }

    /// Answers calls for as long as `run` takes. Those that are left then are cancelled.
    pub fn during<T>(
        &self,
        network: &mut Option<Egress>,
        run: impl FnOnce(Option<&mut (dyn Outside + 'static)>) -> Result<T>,
    ) -> Result<T> {
        let (calls, incoming) = mpsc::channel();
        std::thread::scope(|scope| {
            let started = std::thread::Builder::new().spawn_scoped(scope, || self.hand_out(incoming, scope));
            started.map_err(|error| Error::unexpected("take the handler's calls", error))?;
            let mut switch = Switch { calls, network: network.take() };
            let finished = run(Some(&mut switch));
            *network = switch.network;
            finished
        })
    }

    /// Until the switch is gone.
    fn hand_out<'s>(&'s self, incoming: mpsc::Receiver<TcpStream>, scope: &'s Scope<'s, '_>) {
        for connection in incoming {
            let mut lines = lock(&self.lines);
            if lines.waiting.len() < MAX_WAITING {
                lines.waiting.push_back(connection);
            }
            if lines.workers < AT_ONCE {
                let started = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || self.work());
                lines.workers += usize::from(started.is_ok());
            }
        }
        self.ended.cancel();
        let mut lines = lock(&self.lines);
        lines.waiting.clear();
        lines.open.iter().for_each(|line| drop(line.shutdown(Shutdown::Both)));
    }

    fn work(&self) {
        let mut lines = lock(&self.lines);
        while let Some(line) = lines.waiting.pop_front().map(Arc::new) {
            lines.open.push(Arc::clone(&line));
            drop(lines);
            // A handler that has hung up needs no answer.
            let _ = self.answer(&line);
            lines = lock(&self.lines);
            lines.open.retain(|other| !Arc::ptr_eq(other, &line));
        }
        lines.workers -= 1;
    }

    fn answer(&self, mut line: &TcpStream) -> io::Result<()> {
        line.set_nonblocking(false)?;
        let mut reader = BufReader::new(line.take(json::MAX_BYTES as u64));
        let (mut name, mut input) = (String::new(), Vec::new());
        reader.read_line(&mut name)?;
        reader.read_until(b'\n', &mut input)?;
        let input = if input.ends_with(b"\n") { json::read_input(&input[..]) } else { Err(json::too_large("input")) };
        let outcome = input.and_then(|mut input| {
            // The other skill's log and files are ways out too.
            self.mask.value(&mut input);
            if self.ended.is_set() {
                return Err(Error::new(ErrorCode::Cancelled, "the handler has ended"));
            }
            let result = (self.call_skill)(name.trim_end(), input, &self.ended, self.deadline)?;
            numbers::check_range(&result).map(|()| result)
        });
        let reply = outcome.map_or_else(|error| json!({ "error": error }), |result| json!({ "result": result }));
        // In the form of a call's own header and input.
        line.write_all(format!("{}\n{reply}\n", json!({ "bigIntegers": numbers::big_integers(&reply) })).as_bytes())
    }
}

impl Outside for Switch {
    fn address_of(&mut self, name: &str) -> Option<Ipv4Addr> {
        self.network.as_mut()?.address_of(name)
    }

    fn route(&mut self, address: SocketAddr, is_tcp: &dyn Fn() -> bool) -> Route {
        match &mut self.network {
            _ if address == ADDRESS => Route::Granted,
            Some(network) => network.route(address, is_tcp),
            None => Route::ungranted(address),
        }
    }

    fn serve(&mut self, connection: TcpStream, destination: SocketAddr) {
        match &mut self.network {
            _ if destination == ADDRESS => drop(self.calls.send(connection)),
            Some(network) => network.serve(connection, destination),
            None => {}
        }
    }
}
