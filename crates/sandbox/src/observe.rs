//! Sees what the program tries. This only reports: the mounts and Landlock decide what a call may do.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::io::Errno;

use crate::error::checked;
use crate::seccomp::machine;

const PAGE_BYTES: u64 = 4096;

pub(crate) enum Attempt {
    File(Use, PathBuf),
    Connect(SocketAddr),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Read,
    /// Opening what must exist already.
    Change,
    Create,
    Run,
    Connect,
}

/// Has the kernel switch straight to the supervisor and back, which is four times faster. Kernels before 6.6 cannot.
pub(crate) fn prefer_same_core(listener: BorrowedFd<'_>, prefers: bool) {
    // SAFETY: the request takes its flags by value.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, u64::from(prefers)) };
}

/// A system call that waits for the supervisor.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub id: u64,
    pub number: i64,
    pub thread: u32,
    pub arguments: [u64; 6],
}

impl Call {
    /// `None` if the caller has been killed since.
    pub fn receive(listener: BorrowedFd<'_>) -> Option<Self> {
        // SAFETY: the request fills a `seccomp_notif`, which it wants zeroed, and all zeroes is a valid one.
        let call = unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            checked(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)).ok().map(|_| call)?
        };
        Some(Self { id: call.id, number: call.data.nr.into(), thread: call.pid, arguments: call.data.args })
    }

    pub fn check_waiting(&self, listener: BorrowedFd<'_>) -> rustix::io::Result<()> {
        // SAFETY: the request reads an id.
        checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &self.id) }).map(drop)
    }

    /// Lets the kernel carry it out.
    pub fn resume(self, listener: BorrowedFd<'_>) {
        self.answer(listener, 0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    /// The same, but not on this core, which has a reply to send.
    pub fn resume_anywhere(self, listener: BorrowedFd<'_>) {
        prefer_same_core(listener, false);
        self.resume(listener);
        prefer_same_core(listener, true);
    }

    /// Ends it with the supervisor's own result.
    pub fn finish(self, listener: BorrowedFd<'_>, result: rustix::io::Result<()>) {
        self.answer(listener, 0, result.map_or_else(|errno| -errno.raw_os_error(), |()| 0), 0);
    }

    pub fn finish_with(self, listener: BorrowedFd<'_>, value: i64) {
        self.answer(listener, value, 0, 0);
    }

    fn answer(self, listener: BorrowedFd<'_>, val: i64, error: i32, flags: u32) {
        let answer = libc::seccomp_notif_resp { id: self.id, val, error, flags };
        // SAFETY: the request reads a `seccomp_notif_resp`. It fails only if the caller is gone.
        let send = || unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
        let _ = rustix::io::retry_on_intr(|| checked(send()));
    }

    pub fn attempt(&self) -> Option<Attempt> {
        let (purpose, folder, path) = match self.number {
            machine::SYS_open => (purpose_of_open(self.arguments[1]), None, 0),
            machine::SYS_openat => (purpose_of_open(self.arguments[2]), Some(0), 1),
            machine::SYS_creat => (Use::Create, None, 0),
            machine::SYS_execve => (Use::Run, None, 0),
            machine::SYS_execveat => (Use::Run, Some(0), 1),
            machine::SYS_connect => return self.destination(),
            _ => return None,
        };
        Some(Attempt::File(purpose, self.path(folder, path)?))
    }

    /// The absolute path that the arguments at these two positions name.
    fn path(&self, folder: Option<usize>, path: usize) -> Option<PathBuf> {
        let path = self.string(self.arguments[path]).ok()?;
        self.absolute(folder.map_or(libc::AT_FDCWD, |folder| self.arguments[folder] as i32), path)
    }

    /// A copy of a C string that is no longer than a path.
    pub fn string(&self, start: u64) -> rustix::io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < libc::PATH_MAX as usize {
            let address = start.checked_add(bytes.len() as u64).ok_or(Errno::FAULT)?;
            // The next page may not be mapped.
            let mut buffer = [0; 512];
            let chunk = &mut buffer[..(PAGE_BYTES - address % PAGE_BYTES).min(512) as usize];
            self.read(address, chunk)?;
            let end = std::ffi::CStr::from_bytes_until_nul(chunk).ok();
            bytes.extend_from_slice(end.map_or(chunk, |end| end.to_bytes()));
            if end.is_some() {
                return Ok(bytes);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    pub fn absolute(&self, folder: i32, path: Vec<u8>) -> Option<PathBuf> {
        let base = match (path.first()?, folder) {
            (b'/', _) => return Some(OsString::from_vec(path).into()),
            (_, libc::AT_FDCWD) => std::fs::read_link(format!("/proc/{}/cwd", self.thread)).ok()?,
            _ => std::fs::read_link(format!("/proc/{}/fd/{folder}", self.thread)).ok()?,
        };
        Some(base.join(OsString::from_vec(path))).filter(|path| path.is_absolute())
    }

    /// A copy of the address that a `connect` names.
    pub fn address(&self) -> Option<Vec<u8>> {
        let length =
            Some(self.arguments[2] as u32 as usize).filter(|length| *length <= size_of::<libc::sockaddr_storage>())?;
        let mut address = vec![0; length];
        self.read(self.arguments[1], &mut address).ok().map(|()| address)
    }

    /// Whether the descriptor that a `connect` names is a TCP socket.
    pub fn is_tcp(&self) -> bool {
        let (socket, mut protocol) = (format!("/proc/{}/fd/{}", self.thread, self.arguments[0] as i32), [0; 32]);
        rustix::fs::getxattr(socket, c"system.sockprotoname", &mut protocol[..]).is_ok() && protocol.starts_with(b"TCP")
    }

    fn destination(&self) -> Option<Attempt> {
        let address = self.address()?;
        if let Some(path) = socket_path(&address) {
            return Some(Attempt::File(Use::Connect, self.absolute(libc::AT_FDCWD, path)?));
        }
        internet_address(&address).map(Attempt::Connect)
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> rustix::io::Result<()> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: the kernel writes only to `buffer`, and checks the other process's address itself.
        let count = checked(unsafe { libc::process_vm_readv(self.thread as i32, &local, 1, &remote, 1, 0) } as i64)?;
        if count == buffer.len() as i64 { Ok(()) } else { Err(Errno::FAULT) }
    }
}

pub(crate) fn internet_address(address: &[u8]) -> Option<SocketAddr> {
    let (&[family @ .., high, low], rest) = address.split_first_chunk::<4>()?;
    let ip: IpAddr = match u16::from_ne_bytes(family).into() {
        libc::AF_INET => (*rest.first_chunk::<4>()?).into(),
        libc::AF_INET6 => (*rest.get(4..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    Some((ip, u16::from_be_bytes([high, low])).into())
}

/// The file that a socket address names, if it names one.
pub(crate) fn socket_path(address: &[u8]) -> Option<Vec<u8>> {
    let name = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())?;
    name.split(|byte| *byte == 0).next().filter(|path| !path.is_empty()).map(<[u8]>::to_vec)
}

pub(crate) fn purpose_of_open(flags: u64) -> Use {
    match flags as i32 {
        flags if flags & libc::O_CREAT != 0 => Use::Create,
        flags if flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0 => Use::Change,
        _ => Use::Read,
    }
}
