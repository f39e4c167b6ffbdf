//! Landlock, by its three system calls. The `landlock` crate allocates, which a forked child must not.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::{Errno, Result};

use crate::error::checked;
use crate::{Access, Isolation};

pub(crate) const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
pub(crate) const READ_DIR: u64 = 1 << 3;
const MAKE_DEVICES: u64 = 1 << 6 | 1 << 11;
/// Removing, making and moving entries: bits 4 to 13.
const CHANGE_FOLDER: u64 = ((1 << 14) - (1 << 4)) & !MAKE_DEVICES;
const TRUNCATE: u64 = 1 << 14;
/// Never granted, which leaves only the sockets that the cell made itself.
const RESOLVE_UNIX: u64 = 1 << 16;
const RESOLVE_UNIX_SINCE: i64 = 9;
const BIND_AND_CONNECT_TCP: u64 = 0b11;
const SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS: u64 = 0b11;

pub(crate) fn rights(access: Access, is_folder: bool) -> u64 {
    let when = |granted: bool, rights: u64| if granted { rights } else { 0 };
    when(access.read, READ_FILE)
        | when(access.run, EXECUTE)
        | when(access.write, WRITE_FILE | TRUNCATE)
        | when(access.write && is_folder, CHANGE_FOLDER)
}

pub(crate) fn version() -> Result<i64> {
    const GET_VERSION: u32 = 1;
    // SAFETY: this form of the call takes no memory.
    checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, GET_VERSION) })
}

/// Whether Landlock itself keeps a cell from the host's Unix sockets.
pub(crate) fn guards_sockets() -> bool {
    version().is_ok_and(|version| version >= RESOLVE_UNIX_SINCE)
}

pub(crate) struct Ruleset {
    fd: OwnedFd,
    handled: u64,
}

impl Ruleset {
    pub fn new(isolation: Isolation) -> Result<Self> {
        let abi = version()?;
        // Version 1 cannot allow moving a file between folders.
        if abi < 2 {
            return Err(Errno::OPNOTSUPP);
        }
        let since = |version: i64, bits: u64| if abi >= version { bits } else { 0 };
        let handled = (TRUNCATE - 1) | since(3, TRUNCATE) | since(RESOLVE_UNIX_SINCE, RESOLVE_UNIX);
        // On the host's network, only the supervisor binds and connects.
        let network = if isolation == Isolation::Landlock { since(4, BIND_AND_CONNECT_TCP) } else { 0 };
        let attributes: [u64; 3] = [handled, network, since(6, SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS)];
        // SAFETY: `attributes` has the layout of `landlock_ruleset_attr`, and the call returns a new descriptor.
        let fd = unsafe {
            let size = size_of_val(&attributes);
            OwnedFd::from_raw_fd(checked(libc::syscall(libc::SYS_landlock_create_ruleset, &attributes, size, 0))? as i32)
        };
        Ok(Self { fd, handled })
    }

    pub fn allow(&self, beneath: BorrowedFd<'_>, rights: u64) -> Result<()> {
        #[repr(C, packed)]
        struct PathBeneath(u64, i32);
        const PATH_BENEATH: u32 = 1;
        if rights == 0 {
            return Ok(());
        }
        let rule = PathBeneath(rights & self.handled, beneath.as_raw_fd());
        // SAFETY: `rule` has the layout of `landlock_path_beneath_attr`.
        checked(unsafe { libc::syscall(libc::SYS_landlock_add_rule, self.fd.as_raw_fd(), PATH_BENEATH, &rule, 0) })
            .map(drop)
    }

    pub fn enforce(&self) -> Result<()> {
        // SAFETY: the call takes no memory.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.fd.as_raw_fd(), 0) }).map(drop)
    }
}
