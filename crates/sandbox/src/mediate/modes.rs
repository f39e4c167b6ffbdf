//! The modes and ACLs that the cell's files get. The supervisor's threads share one umask, so it cannot take the cell's.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;

use rustix::fs::Mode;
use rustix::io::{Errno, Result};

use super::caller::{Caller, name_of};
use super::paths::{Files, Place, find_below};

const ACCESS_ACL: &[u8] = b"system.posix_acl_access";
const DEFAULT_ACL: &[u8] = b"system.posix_acl_default";

pub(super) struct NewMode {
    pub wanted: Mode,
    /// What the supervisor's own umask takes from that.
    lost: Mode,
}

impl Files {
    /// For a file in `folder`. A default ACL there takes the place of any umask, and the kernel applies it.
    pub fn new_mode(&self, caller: &Caller<'_>, folder: &Place, mode: u32) -> Result<NewMode> {
        static OWN_UMASK: OnceLock<u32> = OnceLock::new();
        let mode = without_set_id(mode)?;
        // No ACL fits in one byte.
        if rustix::fs::getxattr(folder.name()?, DEFAULT_ACL, &mut [0u8; 1][..]) == Err(Errno::RANGE) {
            return Ok(NewMode { wanted: mode, lost: Mode::empty() });
        }
        let wanted = mode & !Mode::from_raw_mode(self.family.umask_of(caller.thread)?);
        let own = *OWN_UMASK.get_or_init(|| self.family.umask_of("self").unwrap_or(0));
        Ok(NewMode { wanted, lost: wanted & Mode::from_raw_mode(own) })
    }
}

impl NewMode {
    /// For a file that was just created with `wanted`.
    pub fn restore(&self, file: &OwnedFd) {
        if let Some(Ok(status)) = (!self.lost.is_empty()).then(|| rustix::fs::fstat(file)) {
            let _ = rustix::fs::chmod(name_of(file), Mode::from_raw_mode(status.st_mode) | self.lost);
        }
    }

    pub fn restore_below(&self, folder: &OwnedFd, name: &OsStr) {
        if !self.lost.is_empty() {
            find_below(folder.as_fd(), name.as_ref()).iter().for_each(|made| self.restore(made));
        }
    }
}

/// A set-id file left in a writable grant would lend the user's rights to anyone on the host.
pub(super) fn without_set_id(mode: u32) -> Result<Mode> {
    let forbidden = if rustix::process::geteuid().is_root() { Mode::SUID | Mode::SGID } else { Mode::SUID };
    Some(Mode::from_raw_mode(mode & 0o7777)).filter(|mode| !mode.intersects(forbidden)).ok_or(Errno::PERM)
}

/// Whether an attribute is an ACL with an id that the user's own user namespace would have no name for.
pub(super) fn names_others(attribute: &[u8], value: &[u8]) -> bool {
    const VERSION_BYTES: usize = 4;
    const NAMED_USER: u16 = 2;
    const NAMED_GROUP: u16 = 8;
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let is_foreign = |&[low, high, _, _, id @ ..]: &[u8; 8]| match u16::from_le_bytes([low, high]) {
        NAMED_USER => u32::from_le_bytes(id) != user.as_raw(),
        NAMED_GROUP => u32::from_le_bytes(id) != group.as_raw(),
        _ => false,
    };
    let entries = value.get(VERSION_BYTES..).unwrap_or_default().as_chunks::<8>().0;
    [ACCESS_ACL, DEFAULT_ACL].contains(&attribute) && !user.is_root() && entries.iter().any(is_foreign)
}
