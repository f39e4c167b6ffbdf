//! Joins a script to this process's standard streams. The cell gets only pipes, never a terminal or a file of the host's.

mod feed;
mod terminal;

use std::io::IsTerminal;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use skillcell_contract::{Error, Mask, Result};
use skillcell_sandbox::{Call, Cancel, Cell, Finished, Plan};

use crate::failure::sandbox_error;
use crate::logs::TAIL_BYTES;
use terminal::Screen;

const CHUNK_BYTES: usize = 64 << 10;

/// Then the script gets one pipe for both, which keeps their lines in order.
pub(crate) fn outputs_are_one() -> bool {
    let identity = |stream| rustix::fs::fstat(stream).map(|file| (file.st_dev, file.st_ino)).ok();
    identity(stdout()).is_some() && identity(stdout()) == identity(stderr())
}

/// Also returns the end of its standard error.
pub(crate) fn run(
    cell: &mut Cell,
    plan: &Plan,
    call: Call<'_>,
    mask: &Mask,
    feeds: bool,
) -> Result<(Finished, String)> {
    let ended = &Cancel::new().map_err(|error| Error::unexpected("pass on the streams", error))?;
    let (input, [output, log]) = (feeds.then(|| cell.take_input()).flatten(), cell.take_outputs());
    std::thread::scope(|scope| {
        input.map(|pipe| scope.spawn(move || feed::feed(stdin(), pipe, ended)));
        let [output, log] = [(output, stdout()), (log, stderr())]
            .map(|(pipe, to)| scope.spawn(move || pipe.map_or(Ok(Vec::new()), |pipe| drain(&pipe, to, mask, ended))));
        let finished = cell.run(plan, call).map_err(sandbox_error);
        ended.cancel();
        let [output, log] = [output, log].map(|thread| thread.join().unwrap_or(Err(Errno::IO)));
        let tail = output.and(log).map_err(|error| Error::unexpected("write the script's output", error))?;
        Ok((finished?, String::from_utf8_lossy(&tail).into_owned()))
    })
}

/// False if the script ended first.
fn wait_for(stream: impl AsFd, event: PollFlags, ended: &Cancel) -> bool {
    let mut watched = [PollFd::new(&stream, event), PollFd::new(ended, PollFlags::IN)];
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None)).is_ok() && !watched[0].revents().is_empty()
}

/// Returns the last of what it passed on.
fn drain(pipe: &OwnedFd, to: BorrowedFd<'_>, mask: &Mask, ended: &Cancel) -> Result<Vec<u8>, Errno> {
    let (mut buffer, mut held, mut tail) = (vec![0; CHUNK_BYTES], Vec::new(), Vec::new());
    let mut screen = to.is_terminal().then(Screen::default);
    let mut pass = |bytes: &[u8]| {
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        let safe = screen.as_mut().map(|screen| screen.filter(bytes));
        write_all(to, safe.as_deref().unwrap_or(bytes))
    };
    let mut pass_all = || {
        while wait_for(pipe, PollFlags::IN, ended) {
            match rustix::io::read(pipe, &mut buffer[..]) {
                Ok(length @ 1..) => pass(&mask.chunk(&mut held, &buffer[..length]))?,
                Err(Errno::AGAIN | Errno::INTR) => {}
                _ => break,
            }
        }
        pass(&mask.bytes(&held))
    };
    match pass_all() {
        // Closing our end tells the script, as a shell's pipe would.
        Ok(()) | Err(Errno::PIPE) => Ok(tail),
        Err(error) => Err(error),
    }
}

fn write_all(to: BorrowedFd<'_>, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(to, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => _ = rustix::event::poll(&mut [PollFd::new(&to, PollFlags::OUT)], None),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
