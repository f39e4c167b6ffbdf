//! Answers what the program asks of the supervisor: observed system calls, name queries and connections.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::io::Errno;

use super::{Supervisor, Turn, Until};
use crate::mediate::Dial;
use crate::observe::{self, Attempt};
use crate::outside::answer_name_query;
use crate::{Denial, End, Error, Route, landlock, seccomp};

/// At one time, so that a flood of connections leaves time for the limits.
const MAX_ACCEPTS: usize = libc::SOMAXCONN as usize;

impl Supervisor {
    /// Says so if the call's only process is exiting.
    pub(super) fn observe_call(&mut self, turn: &mut Turn<'_, '_>) -> Result<Option<End>, Error> {
        let Some(handles) = self.handles.clone() else { return Ok(None) };
        let Some(call) = observe::Call::receive(handles.calls.as_fd()) else { return Ok(None) };
        if call.number == libc::SYS_exit_group
            && (turn.until == Until::End && !turn.call.awaits_end)
            && self.has_processes(1 + usize::from(self.parent.is_some()))
        {
            call.resume_anywhere(handles.calls.as_fd());
            self.is_ending = true;
            return Ok(Some(End::Exited(call.arguments[0] as i32 & 0xff)));
        }
        self.is_littered |= seccomp::LITTERING.contains(&call.number);
        self.has_listened |= call.number == libc::SYS_listen;
        if let Some(mediator) = &mut self.mediator {
            let dial = mediator.serve(call, handles.calls.as_fd(), &mut self.denials)?;
            return Ok(dial.and_then(|dial| self.dial(call, &dial, handles.calls.as_fd(), turn)));
        }
        let mut failure = None;
        match call.attempt() {
            Some(Attempt::File(purpose, path)) => self.denials.judge(purpose, &path, handles.root.as_fd()),
            Some(Attempt::Connect(_)) if self.needs_network_early(turn) => return Ok(Some(End::Cancelled)),
            Some(Attempt::Connect(address)) => failure = self.route(address, &|| call.is_tcp(), turn).err(),
            None => {}
        }
        if let Some(errno) = failure {
            call.finish(handles.calls.as_fd(), Err(errno));
        } else if call.number == libc::SYS_connect && !landlock::guards_sockets() {
            self.connector.serve(call, &handles);
        } else {
            call.resume(handles.calls.as_fd());
        }
        Ok(None)
    }

    fn dial(
        &mut self,
        call: observe::Call,
        dial: &Dial,
        calls: BorrowedFd<'_>,
        turn: &mut Turn<'_, '_>,
    ) -> Option<End> {
        if self.needs_network_early(turn) {
            return Some(End::Cancelled);
        }
        let leaves = self.route(dial.address, &|| dial.is_tcp, turn);
        self.mediator.as_mut()?.connect(call, calls, dial, leaves);
        None
    }

    /// A library that uses a granted network as it is imported cannot be started ahead of its call.
    pub(super) fn needs_network_early(&self, turn: &Turn<'_, '_>) -> bool {
        !turn.is_in_call() && !self.listeners.is_empty()
    }

    /// Whether the address is a granted one rather than the cell's own, or how connecting to it fails.
    fn route(
        &mut self,
        address: SocketAddr,
        is_tcp: &dyn Fn() -> bool,
        turn: &mut Turn<'_, '_>,
    ) -> Result<bool, Errno> {
        match turn
            .call
            .network
            .as_mut()
            .map_or_else(|| Route::ungranted(address), |network| network.route(address, is_tcp))
        {
            Route::Refused(target) => {
                self.denials.record(Denial::Network(target));
                return Err(Errno::NETUNREACH);
            }
            Route::Down => return Err(Errno::CONNREFUSED),
            Route::Private if !self.has_listened && is_tcp() => self.denials.record(Denial::Loopback(address.port())),
            Route::Private => {}
            Route::Granted => return Ok(true),
        }
        Ok(false)
    }

    pub(super) fn answer_name_query(&mut self, turn: &mut Turn<'_, '_>) {
        let address_of = |name: &str| turn.call.network.as_mut()?.address_of(name);
        let refused = match &mut self.mediator {
            Some(mediator) => mediator.answer_datagram(address_of),
            None => {
                self.handles.as_ref().and_then(|handles| answer_name_query(handles.name_queries.as_fd(), address_of))
            }
        };
        refused.into_iter().for_each(|name| self.denials.record(Denial::Network(name)));
    }

    pub(super) fn accept(&mut self, listener: usize, turn: &mut Turn<'_, '_>) {
        for connection in self.listeners[listener].incoming().take(MAX_ACCEPTS).map_while(Result::ok) {
            let destination = match &mut self.mediator {
                Some(mediator) => mediator.destination_of(&connection),
                None => connection.local_addr().ok(),
            };
            if let Some((network, destination)) = turn.call.network.as_mut().zip(destination) {
                network.serve(connection, destination);
            }
        }
    }
}
