//! Moves bytes one way between two sockets.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use skillcell_sandbox::os::Conduit;
use tokio::io::Interest;
use tokio::net::TcpStream;

use crate::session::Session;

/// A read that fills this much is the start of bulk data, which goes on through a pipe without being copied.
const SMALL_BYTES: usize = 16 << 10;
const PIPE_BYTES: usize = 1 << 20;
pub(crate) const ALL: u64 = u64::MAX;

pub(crate) struct Pump<'a> {
    pub from: &'a TcpStream,
    to: &'a TcpStream,
    /// Set for what leaves the cell, which a pause holds up.
    gate: Option<&'a Session>,
    /// Read, and not yet passed on.
    pub pending: Vec<u8>,
    pipe: Option<Conduit>,
}

impl<'a> Pump<'a> {
    pub fn new(from: &'a TcpStream, to: &'a TcpStream, gate: Option<&'a Session>) -> Self {
        Self { from, to, gate, pending: Vec::new(), pipe: None }
    }

    /// Adds to `pending`, and says how much. Zero is the end.
    pub async fn read(&mut self) -> io::Result<usize> {
        self.pending.reserve(SMALL_BYTES);
        loop {
            self.from.readable().await?;
            match self.from.try_read_buf(&mut self.pending) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return read,
            }
        }
    }

    pub async fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            self.pass_gate().await;
            match self.to.try_write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.to.writable().await?,
                written => bytes = &bytes[written?..],
            }
        }
        // Or one busy connection would starve the others.
        tokio::task::consume_budget().await;
        Ok(())
    }

    /// Passes on `count` bytes, or as many as still come.
    pub async fn pass(&mut self, mut count: u64) -> io::Result<()> {
        while count > 0 {
            let moved = if let (Some(pipe), []) = (&self.pipe, &self.pending[..]) {
                self.splice(pipe, count.min(PIPE_BYTES as u64) as usize).await?
            } else if self.pending.is_empty() && self.read().await? == 0 {
                0
            } else {
                self.pass_pending(count).await?
            };
            if moved == 0 {
                break;
            }
            count -= moved as u64;
        }
        Ok(())
    }

    async fn pass_pending(&mut self, most: u64) -> io::Result<usize> {
        let count = most.min(self.pending.len() as u64) as usize;
        self.write(&self.pending[..count]).await?;
        self.pending.drain(..count);
        if count >= SMALL_BYTES && self.pipe.is_none() {
            // Without a pipe, or with a small one, this is only slower.
            self.pipe = Conduit::new(PIPE_BYTES).ok();
        }
        Ok(count)
    }

    async fn splice(&self, pipe: &Conduit, most: usize) -> io::Result<usize> {
        let moved = self.from.async_io(Interest::READABLE, || pipe.fill(self.from.as_fd(), most)).await?;
        let mut left = moved;
        while left > 0 {
            self.pass_gate().await;
            left -= self.to.async_io(Interest::WRITABLE, || pipe.drain(self.to.as_fd(), left)).await?;
        }
        Ok(moved)
    }

    async fn pass_gate(&self) {
        if let Some(session) = self.gate {
            session.may_send().await;
        }
    }

    /// Passes on the end of the stream.
    pub fn finish(&self) {
        let _ = rustix::net::shutdown(self.to, rustix::net::Shutdown::Write);
    }
}

/// So that the other end does not take a failure for the end of the data.
pub(crate) fn reset_on_close(socket: impl AsFd) {
    let _ = rustix::net::sockopt::set_socket_linger(socket, Some(std::time::Duration::ZERO));
}
