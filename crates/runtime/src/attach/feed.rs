//! Passes on standard input. A script that does not read it leaves it for the next command, as in `while read` loops.

use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionread};
use skillcell_sandbox::Cancel;
use skillcell_sandbox::os::{is_in_background, peek_pipe, resize_pipe};

use super::{CHUNK_BYTES, wait_for};

/// A pipe of this size has room again only once it is empty.
const ONE_PAGE: usize = 4096;

pub(super) fn feed(source: BorrowedFd<'_>, pipe: OwnedFd, ended: &Cancel) {
    let mut buffer = vec![0; CHUNK_BYTES];
    // Reading the terminal would stop a job in the background.
    if is_in_background(source)
        || !wait_for(source, PollFlags::IN, ended)
        || !lend_start(source, &pipe, &mut buffer, ended)
    {
        return;
    }
    while !ended.is_set() && wait_for(source, PollFlags::IN, ended) {
        let mut rest = match rustix::io::read(source, &mut buffer[..]) {
            Ok(length @ 1..) => &buffer[..length],
            Err(Errno::AGAIN | Errno::INTR) => continue,
            _ => return,
        };
        while !rest.is_empty() {
            match rustix::io::write(&pipe, rest) {
                Ok(written) => rest = &rest[written..],
                Err(Errno::AGAIN | Errno::INTR) if wait_for(&pipe, PollFlags::OUT, ended) => {}
                Err(_) => return,
            }
        }
    }
}

/// Shows the script the first bytes of a pipe or file, and takes from that only what it reads. False if it left some.
fn lend_start(source: BorrowedFd<'_>, pipe: &OwnedFd, buffer: &mut [u8], ended: &Cancel) -> bool {
    resize_pipe(pipe, ONE_PAGE);
    let lent = peek_pipe(source, pipe, ONE_PAGE).or_else(|_| {
        let length = rustix::io::pread(source, &mut buffer[..ONE_PAGE], rustix::fs::tell(source)?)?;
        rustix::io::write(pipe, &buffer[..length])
    });
    let is_read = lent.ok().filter(|lent| *lent > 0).is_none_or(|lent| {
        wait_for(pipe, PollFlags::OUT, ended);
        let taken = lent.saturating_sub(ioctl_fionread(pipe).unwrap_or(0) as usize);
        rustix::io::read(source, &mut buffer[..taken]) == Ok(lent)
    });
    resize_pipe(pipe, CHUNK_BYTES);
    is_read
}
