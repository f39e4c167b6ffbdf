//! The thread whose call is being carried out: its memory, its descriptors and its answer.

use std::cell::Cell;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::Resource;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::Dial;
use crate::Error;
use crate::error::{cannot, checked};
use crate::observe::Call;

pub(super) struct Caller<'a> {
    pub call: Call,
    pub thread: u32,
    listener: BorrowedFd<'a>,
    /// Something that the host does not allow, and that ends the whole call.
    pub obstacle: Cell<Option<Error>>,
}

pub(super) enum Answer {
    Value(i64),
    File {
        file: OwnedFd,
        closes_on_exec: bool,
    },
    /// The kernel carries it out.
    Resume,
    /// It is answered elsewhere.
    Later,
    Dial(Dial),
}

pub(super) const DONE: Answer = Answer::Value(0);

/// A file as a call names it. With no path, it is the descriptor's own.
pub(super) struct Target {
    pub folder: i32,
    pub path: Vec<u8>,
    pub follows: bool,
}

impl<'a> Caller<'a> {
    pub fn new(call: Call, listener: BorrowedFd<'a>) -> Self {
        Self { call, thread: call.thread, listener, obstacle: Cell::new(None) }
    }

    /// The call as an architecture without the older forms would make it.
    #[allow(non_upper_case_globals)]
    pub fn newest_form(&self) -> (i64, [u64; 6]) {
        use crate::seccomp::machine::*;
        let [a, b, c, ..] = self.call.arguments;
        let (here, link) = (AT_FDCWD as u64, AT_SYMLINK_NOFOLLOW as u64);
        match self.call.number {
            SYS_open => (SYS_openat, [here, a, b, c, 0, 0]),
            SYS_creat => (SYS_openat, [here, a, (O_CREAT | O_WRONLY | O_TRUNC) as u64, b, 0, 0]),
            SYS_stat => (SYS_newfstatat, [here, a, b, 0, 0, 0]),
            SYS_lstat => (SYS_newfstatat, [here, a, b, link, 0, 0]),
            SYS_access => (SYS_faccessat, [here, a, b, 0, 0, 0]),
            SYS_readlink => (SYS_readlinkat, [here, a, b, c, 0, 0]),
            SYS_mkdir => (SYS_mkdirat, [here, a, b, 0, 0, 0]),
            SYS_mknod => (SYS_mknodat, [here, a, b, c, 0, 0]),
            SYS_rmdir => (SYS_unlinkat, [here, a, AT_REMOVEDIR as u64, 0, 0, 0]),
            SYS_unlink => (SYS_unlinkat, [here, a, 0, 0, 0, 0]),
            SYS_rename => (SYS_renameat2, [here, a, here, b, 0, 0]),
            SYS_link => (SYS_linkat, [here, a, here, b, 0, 0]),
            SYS_symlink => (SYS_symlinkat, [a, here, b, 0, 0, 0]),
            SYS_chmod => (SYS_fchmodat, [here, a, b, 0, 0, 0]),
            SYS_chown => (SYS_fchownat, [here, a, b, c, 0, 0]),
            SYS_lchown => (SYS_fchownat, [here, a, b, c, link, 0]),
            number => (number, self.call.arguments),
        }
    }

    /// `flags` are those of the `*at` calls.
    pub fn target(&self, folder: u64, path: u64, flags: u64) -> Result<Target> {
        let may_be_empty = flags as i32 & libc::AT_EMPTY_PATH != 0;
        let path = if path == 0 && may_be_empty { Vec::new() } else { self.string(path)? };
        if path.is_empty() && !may_be_empty {
            return Err(Errno::NOENT);
        }
        Ok(Target { folder: folder as i32, path, follows: flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0 })
    }

    pub fn open(descriptor: u64) -> Result<Target> {
        let folder = descriptor as i32;
        if folder < 0 { Err(Errno::BADF) } else { Ok(Target { folder, path: Vec::new(), follows: true }) }
    }

    pub fn string(&self, address: u64) -> Result<Vec<u8>> {
        self.vouch(self.call.string(address))
    }

    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.vouch(self.call.read(address, &mut bytes)).map(|()| bytes)
    }

    /// What was read by the thread's number counts only while that is still the caller's.
    fn vouch<T>(&self, read: Result<T>) -> Result<T> {
        self.check_waiting()?;
        if let Err(errno @ (Errno::PERM | Errno::NOSYS | Errno::ACCESS)) = read {
            self.give_up("read the arguments of a skill's system calls", errno);
        }
        read
    }

    pub fn give_up(&self, action: &'static str, cause: Errno) {
        self.obstacle.set(Some(cannot(action)(cause)));
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.check_waiting()?;
        write_to(self.thread, address, bytes)
    }

    pub fn check_waiting(&self) -> Result<()> {
        self.call.check_waiting(self.listener)
    }

    /// A handle on the file that one of its descriptors is for now.
    pub fn descriptor(&self, number: i32) -> Result<OwnedFd> {
        let link = format!("/proc/{}/fd/{number}", self.thread);
        let handle = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        self.check_waiting()?;
        handle.map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    /// Has a thread do what may wait for another of the cell's processes. It has this one's capabilities.
    pub fn later(
        &self,
        count: &Arc<()>,
        work: impl FnOnce(&Caller<'_>) -> Result<Answer> + Send + 'static,
    ) -> Result<Answer> {
        const MAX_WAITING: usize = 256;
        if Arc::strong_count(count) > MAX_WAITING {
            return Err(Errno::AGAIN);
        }
        let (call, listener, counted) =
            (self.call, if_spare(rustix::io::fcntl_dupfd_cloexec(self.listener, 0)?)?, count.clone());
        let answer = move || {
            let caller = Caller::new(call, listener.as_fd());
            caller.answer(work(&caller));
            drop(counted);
        };
        std::thread::Builder::new().spawn(answer).map(|_| Answer::Later).map_err(|_| Errno::AGAIN)
    }

    pub fn answer(&self, answer: Result<Answer>) {
        match answer {
            Ok(Answer::Value(value)) => self.call.finish_with(self.listener, value),
            Ok(Answer::File { file, closes_on_exec }) => self.answer(self.hand_over(file, closes_on_exec)),
            Ok(Answer::Resume) => self.call.resume(self.listener),
            Ok(Answer::Later | Answer::Dial(_)) => {}
            Err(errno) => self.call.finish(self.listener, Err(errno)),
        }
    }

    /// Not in one step with the answer: our copy must be closed by then, and a signal here would make that answer 0.
    fn hand_over(&self, file: OwnedFd, closes_on_exec: bool) -> Result<Answer> {
        let newfd_flags = if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
        let request = libc::seccomp_notif_addfd {
            id: self.call.id,
            flags: 0,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags,
        };
        // SAFETY: the request reads a `seccomp_notif_addfd`.
        let add =
            || checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) });
        rustix::io::retry_on_intr(add).map(Answer::Value)
    }
}

pub(super) fn write_to(thread: u32, address: u64, bytes: &[u8]) -> Result<()> {
    let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: the kernel only reads `bytes`, and checks the other process's address itself.
    let count = checked(unsafe { libc::process_vm_writev(thread as i32, &local, 1, &remote, 1, 0) } as i64)?;
    if count == bytes.len() as i64 { Ok(()) } else { Err(Errno::FAULT) }
}

/// For a descriptor that is kept on the cell's behalf. Some must stay free, or its limits could not be counted.
pub(super) fn if_spare(fd: OwnedFd) -> Result<OwnedFd> {
    let limit = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    // The kernel gives out the lowest free number.
    if (fd.as_raw_fd() as u64) < limit - limit / 4 { Ok(fd) } else { Err(Errno::NFILE) }
}

/// A name for exactly the file that one of our own descriptors is for, even if that is a link.
pub(super) fn name_of(handle: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

/// The supervisor's capabilities, if it has any. A cell has none, so none may be in effect on its behalf.
#[derive(Clone, Copy)]
pub(super) struct Privileges(Option<CapabilitySets>);

impl Privileges {
    pub fn of_this_thread() -> Result<Self> {
        rustix::thread::capabilities(None).map(|sets| Self((!sets.effective.is_empty()).then_some(sets)))
    }

    pub fn exist(self) -> bool {
        self.0.is_some()
    }

    pub fn without<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.set(false)?;
        let done = work();
        self.set(true).and(done)
    }

    /// For use inside `without`.
    pub fn with<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.set(true)?;
        let done = work();
        self.set(false).expect("a thread can always give up its capabilities");
        done
    }

    fn set(self, are_in_effect: bool) -> Result<()> {
        let Some(sets) = self.0 else { return Ok(()) };
        let effective = if are_in_effect { sets.effective } else { CapabilitySet::empty() };
        rustix::thread::set_capabilities(None, CapabilitySets { effective, ..sets })
    }
}
