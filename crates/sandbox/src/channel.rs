//! Messages between a cell and its supervisor. Only reading a report allocates.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

use crate::Error;

const CONFINED: i32 = 0;
const ENDED: i32 = 1;
const CANNOT_BUILD: i32 = 2;
const CANNOT_START: i32 = 3;
const APPLIED: i32 = 4;
const LISTENING: i32 = 5;
const FILTERED: i32 = 6;

pub(crate) const MAX_DESCRIPTORS: usize = 5;

/// Those that came with a message, in order.
pub(crate) type Descriptors = [Option<OwnedFd>; MAX_DESCRIPTORS];

/// What the supervisor needs from inside the cell. A [`Mediator`](crate::mediate::Mediator) has stand-ins for them.
pub(crate) struct Handles<Fd> {
    /// The seccomp listener.
    pub calls: Fd,
    pub root: Fd,
    /// The private tmpfs, without the mounts on it.
    pub scratch: Fd,
    /// A UDP socket on the cell's `127.0.0.1:53`.
    pub name_queries: Fd,
    /// The cell's `/proc/sysvipc/shm`, if the kernel has System V IPC.
    pub shared_memory: Option<Fd>,
}

pub(crate) enum Report {
    /// A process waits for its program.
    Confined(Handles<OwnedFd>),
    /// The same in a cell with no namespaces, where the supervisor has the other handles.
    Filtered {
        calls: OwnedFd,
        pid: u32,
    },
    /// The steps so far have been carried out.
    Applied,
    Listening(OwnedFd),
    /// Nothing runs any more. `status` is the program's wait status, and `leftovers` how many it left behind.
    Ended {
        status: i32,
        leftovers: u32,
    },
    Failed(Error),
}

#[derive(Clone, Copy)]
pub(crate) struct Reporter<'a>(pub BorrowedFd<'a>);

impl Reporter<'_> {
    pub fn confined(self, handles: &Handles<BorrowedFd<'_>>) -> rustix::io::Result<()> {
        let Handles { calls, root, scratch, name_queries, shared_memory } = *handles;
        let fds = [calls, root, scratch, name_queries, shared_memory.unwrap_or(calls)];
        self.send([CONFINED, 0, 0], [&[], &[]], &fds[..4 + usize::from(shared_memory.is_some())])
    }

    pub fn filtered(self, calls: BorrowedFd<'_>) -> rustix::io::Result<()> {
        self.send([FILTERED, rustix::process::getpid().as_raw_pid(), 0], [&[], &[]], &[calls])
    }

    // If one of the remaining reports cannot be sent, there is nobody left to tell.

    pub fn applied(self) {
        let _ = self.send([APPLIED, 0, 0], [&[], &[]], &[]);
    }

    pub fn listening(self, socket: BorrowedFd<'_>) {
        let _ = self.send([LISTENING, 0, 0], [&[], &[]], &[socket]);
    }

    pub fn ended(self, status: i32, leftovers: i32) {
        let _ = self.send([ENDED, status, leftovers], [&[], &[]], &[]);
    }

    pub fn cannot_build(self, action: &str, subject: &[u8], errno: Errno) {
        let _ = self.send([CANNOT_BUILD, errno.raw_os_error(), 0], [action.as_bytes(), subject], &[]);
    }

    pub fn cannot_start(self, errno: Errno) {
        let _ = self.send([CANNOT_START, errno.raw_os_error(), 0], [&[], &[]], &[]);
    }

    fn send(self, [kind, first, second]: [i32; 3], text: [&[u8]; 2], fds: &[BorrowedFd<'_>]) -> rustix::io::Result<()> {
        let header = [kind, first, second, (text[0].len() + text[1].len()) as i32].map(i32::to_ne_bytes);
        send(self.0, [header.as_flattened(), text[0], text[1]], fds)
    }
}

/// The next report, or `None` once the cell is gone.
pub(crate) fn receive(channel: BorrowedFd<'_>) -> io::Result<Option<Report>> {
    let mut header = [[0; 4]; 4];
    let fds = match fill(channel, header.as_flattened_mut()) {
        Err(Errno::PIPE | Errno::CONNRESET) => return Ok(None),
        received => received?,
    };
    let [kind, first, second, length] = header.map(i32::from_ne_bytes);
    let mut text = vec![0; length as usize];
    fill(channel, &mut text)?;
    let cause = io::Error::from_raw_os_error(first);
    Ok(Some(match kind {
        CONFINED => {
            let [Some(calls), Some(root), Some(scratch), Some(name_queries), shared_memory] = fds else {
                return Err(Errno::MFILE.into());
            };
            Report::Confined(Handles { calls, root, scratch, name_queries, shared_memory })
        }
        FILTERED => {
            Report::Filtered { calls: fds.into_iter().flatten().next().ok_or(Errno::MFILE)?, pid: first as u32 }
        }
        APPLIED => Report::Applied,
        LISTENING => Report::Listening(fds.into_iter().flatten().next().ok_or(Errno::MFILE)?),
        ENDED => Report::Ended { status: first, leftovers: second as u32 },
        CANNOT_START => Report::Failed(Error::Start(cause)),
        _ => Report::Failed(Error::Unavailable { action: String::from_utf8_lossy(&text).into_owned(), cause }),
    }))
}

/// Sends all of `parts` over a stream socket, with the descriptors.
pub(crate) fn send(socket: BorrowedFd<'_>, parts: [&[u8]; 3], fds: &[BorrowedFd<'_>]) -> rustix::io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(fds));
    }
    let mut rest = &mut parts.map(IoSlice::new)[..];
    while !rest.is_empty() {
        let sent = rustix::io::retry_on_intr(|| rustix::net::sendmsg(socket, rest, &mut control, SendFlags::NOSIGNAL))?;
        IoSlice::advance_slices(&mut rest, sent);
        control.clear();
    }
    Ok(())
}

/// Fills `rest` from a stream socket. `EPIPE` if that closes first.
pub(crate) fn fill(socket: BorrowedFd<'_>, mut rest: &mut [u8]) -> rustix::io::Result<Descriptors> {
    let mut fds = Descriptors::default();
    while !rest.is_empty() {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let receive =
            || rustix::net::recvmsg(socket, &mut [IoSliceMut::new(rest)], &mut control, RecvFlags::CMSG_CLOEXEC);
        let count = rustix::io::retry_on_intr(receive)?.bytes;
        let rights = |message| if let RecvAncillaryMessage::ScmRights(fds) = message { Some(fds) } else { None };
        fds.iter_mut().zip(control.drain().filter_map(rights).flatten()).for_each(|(slot, fd)| *slot = Some(fd));
        rest = rest.get_mut(count..).filter(|_| count > 0).ok_or(Errno::PIPE)?;
    }
    Ok(fds)
}
