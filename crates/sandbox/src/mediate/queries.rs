//! Answers questions about files, and about the current folder.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use rustix::fs::{Access, AtFlags, CWD, FileType};
use rustix::io::{Errno, Result};

use super::caller::{Answer, Caller, DONE, Target};
use super::opening::as_the_kernel_finds;
use super::paths::{Files, Lead, Origin};
use crate::error::checked;
use crate::system::HOST_NAME;

pub(super) const MAX_ATTRIBUTE_BYTES: u64 = 64 << 10;

impl Files {
    pub fn status(&self, caller: &Caller<'_>, target: &Target, into: u64) -> Result<Answer> {
        let handle = self.handle(caller, target)?;
        // SAFETY: the call writes a `stat`.
        let bytes = ask::<libc::stat>(|bytes| unsafe { libc::syscall(libc::SYS_fstat, handle.as_raw_fd(), bytes) })?;
        caller.write(into, &bytes).map(|()| DONE)
    }

    /// The mount's number tells between which places a file can be renamed.
    pub fn extended_status(
        &self,
        caller: &Caller<'_>,
        target: &Target,
        flags: i32,
        wanted: u32,
        into: u64,
    ) -> Result<Answer> {
        let (place, flags) = (self.find(caller, target)?, flags & libc::AT_STATX_SYNC_TYPE | libc::AT_EMPTY_PATH);
        let file = place.found()?.handle.as_raw_fd();
        // SAFETY: the path is a C string, and the call writes a `statx`.
        let mut bytes = ask::<libc::statx>(|bytes| unsafe {
            libc::syscall(libc::SYS_statx, file, c"".as_ptr(), flags, wanted, bytes)
        })?;
        set_bits(
            &mut bytes,
            offset_of!(libc::statx, stx_mnt_id),
            BuildHasherDefault::<DefaultHasher>::new().hash_one(self.mount_of(&place).1) << 32,
        );
        caller.write(into, &bytes).map(|()| DONE)
    }

    pub fn filesystem(&self, caller: &Caller<'_>, target: &Target, into: u64) -> Result<Answer> {
        let place = self.find(caller, target)?;
        let file = place.found()?.handle.as_raw_fd();
        // SAFETY: the call writes a `statfs`, which has the same layout.
        let mut bytes = ask::<libc::statfs64>(|bytes| unsafe { libc::syscall(libc::SYS_fstatfs, file, bytes) })?;
        set_bits(&mut bytes, offset_of!(libc::statfs64, f_flags), if place.access.write { 0 } else { libc::ST_RDONLY });
        caller.write(into, &bytes).map(|()| DONE)
    }

    /// For what `fstat` would tell of any descriptor, where it lies does not matter.
    fn handle(&self, caller: &Caller<'_>, target: &Target) -> Result<std::os::fd::OwnedFd> {
        if target.path.is_empty() && target.folder != libc::AT_FDCWD {
            return caller.descriptor(target.folder);
        }
        Ok(self.find(caller, target)?.found.ok_or(Errno::NOENT)?.handle)
    }

    pub fn access(&self, caller: &Caller<'_>, target: &Target, wanted: u32) -> Result<Answer> {
        let (place, wanted) = (self.find(caller, target)?, Access::from_bits_retain(wanted as _));
        let name = place.name()?;
        if !wanted.is_empty() {
            // Without this flag, root's capabilities would count again.
            rustix::fs::accessat(CWD, name, wanted, AtFlags::EACCESS)?;
        }
        if wanted.contains(Access::WRITE_OK) && !place.access.write { Err(Errno::ROFS) } else { Ok(DONE) }
    }

    pub fn read_link(&self, caller: &Caller<'_>, target: &Target, into: u64, room: i32) -> Result<Answer> {
        let link = self.find(caller, target)?;
        if link.found().map(|_| room <= 0 || !link.is(FileType::Symlink))? {
            return Err(Errno::INVAL);
        }
        let text = match link.origin {
            Origin::Proc => match self.follow_in_proc(caller.thread, &link)? {
                Lead::To(path) => path,
                Lead::Open(place) => place.path,
            },
            _ => link.text()?,
        };
        let mut text = text.into_os_string().into_vec();
        text.truncate(room as usize);
        caller.write(into, &text).map(|()| Answer::Value(text.len() as i64))
    }

    /// The value of the extended attribute whose name is at an address, or else the list of them.
    pub fn attribute(
        &self,
        caller: &Caller<'_>,
        target: &Target,
        name: Option<u64>,
        into: u64,
        room: u64,
    ) -> Result<Answer> {
        let place = self.find(caller, target)?;
        // With no room, the call asks only for the length.
        let mut value = vec![0; if room == 0 { MAX_ATTRIBUTE_BYTES } else { room.min(MAX_ATTRIBUTE_BYTES) } as usize];
        let length = match name {
            Some(name) => rustix::fs::getxattr(place.name()?, caller.string(name)?, &mut value[..])?,
            None => rustix::fs::listxattr(place.name()?, &mut value[..])?,
        };
        caller.write(into, &value[..length.min(room as usize)]).map(|()| Answer::Value(length as i64))
    }

    pub fn name_folder(&self, caller: &Caller<'_>, into: u64, room: u64) -> Result<Answer> {
        let path = [self.folders.current(caller.thread)?.as_os_str().as_bytes(), b"\0"].concat();
        if path.len() as u64 > room {
            return Err(Errno::RANGE);
        }
        caller.write(into, &path).map(|()| Answer::Value(path.len() as i64))
    }

    /// The kernel follows where it can, so that a program can be started by a relative path. Its folder gives no right.
    pub fn enter(&mut self, caller: &Caller<'_>, target: &Target) -> Result<Answer> {
        let place = self.find(caller, target)?;
        if place.found().map(|_| !place.is(FileType::Directory))? {
            return Err(Errno::NOTDIR);
        }
        rustix::fs::accessat(CWD, place.name()?, Access::EXEC_OK, AtFlags::EACCESS)?;
        self.folders.set(caller, place.path)?;
        let real = [as_the_kernel_finds(caller, target), b"/.".into()].concat();
        Ok(if target.path.is_empty() || rustix::fs::stat(real).is_ok() { Answer::Resume } else { DONE })
    }
}

/// With the cell's name in place of the host's.
pub(super) fn name_system(caller: &Caller<'_>, into: u64) -> Result<Answer> {
    const FIELD_BYTES: usize = 65;
    let system = rustix::system::uname();
    let [kind, release, version, machine] =
        [system.sysname(), system.release(), system.version(), system.machine()].map(|field| field.to_bytes());
    let fields = [kind, HOST_NAME.as_bytes(), release, version, machine, b"(none)"];
    let padded =
        |field: &[u8]| field.iter().copied().chain(std::iter::repeat(0)).take(FIELD_BYTES).collect::<Vec<u8>>();
    caller.write(into, &fields.map(padded).concat()).map(|()| DONE)
}

/// The bytes of the `T` that `call` has the kernel write.
fn ask<T>(call: impl FnOnce(*mut u8) -> libc::c_long) -> Result<Vec<u8>> {
    let mut bytes = vec![0; size_of::<T>()];
    checked(call(bytes.as_mut_ptr())).map(|_| bytes)
}

fn set_bits(bytes: &mut [u8], field: usize, bits: u64) {
    bytes[field..].iter_mut().zip(bits.to_ne_bytes()).for_each(|(byte, bits)| *byte |= bits);
}
