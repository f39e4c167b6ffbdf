//! Creates, moves, removes and alters files for the cell, with the errors that its own mounts would give.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{AtFlags, CWD, FileType, OFlags, RenameFlags, Timespec, Timestamps, XattrFlags};
use rustix::io::{Errno, Result};

use super::caller::{Answer, Caller, DONE, Target};
use super::modes::{names_others, without_set_id};
use super::opening::reopen;
use super::paths::{Files, Origin, Place};
use super::queries::MAX_ATTRIBUTE_BYTES;
use crate::error::checked;

/// The longest that an attribute can have.
const NAME_BYTES: u64 = 255;

impl Place {
    /// A device takes writes, but its node is the host's.
    pub fn changeable(&self) -> Result<&Self> {
        self.found()?;
        if self.access.write && self.origin != Origin::Device { Ok(self) } else { Err(Errno::ROFS) }
    }
}

impl Files {
    /// The folder and the name through which `place` may be created, moved or removed.
    pub fn entry(&self, place: &Place) -> Result<(Place, OsString)> {
        let (Some(folder), Some(name)) = (place.path.parent(), place.path.file_name()) else { return Err(Errno::BUSY) };
        if place.origin == Origin::Proc {
            return Err(Errno::ROFS);
        }
        let folder = self.locate(folder.to_owned())?;
        folder.changeable()?;
        if self.is_anchored(place) {
            return Err(Errno::BUSY);
        }
        Ok((folder, name.to_owned()))
    }

    fn is_anchored(&self, place: &Place) -> bool {
        self.anchors.iter().any(|anchors| anchors.holds(&place.path))
    }

    /// What a call that changes a folder names: never what a link there leads to, and never `.` or `..`.
    fn named(&self, caller: &Caller<'_>, target: &Target, for_dots: Errno) -> Result<Place> {
        let place = self.resolve(caller.thread, &self.absolute(caller, target)?, false)?;
        match target.path.rsplit(|byte| *byte == b'/').find(|part| !part.is_empty()) {
            None | Some(b"." | b"..") => place.found().and(Err(for_dots)),
            _ if target.path.ends_with(b"/") && place.found.is_some() && !place.is(FileType::Directory) => {
                Err(if for_dots == Errno::EXIST { for_dots } else { Errno::NOTDIR })
            }
            _ => Ok(place),
        }
    }

    /// For anything but a folder.
    pub fn new_entry(&self, caller: &Caller<'_>, target: &Target) -> Result<(Place, OsString)> {
        self.vacancy(caller, target)
            .and_then(|entry| if target.path.ends_with(b"/") { Err(Errno::NOENT) } else { Ok(entry) })
    }

    fn vacancy(&self, caller: &Caller<'_>, target: &Target) -> Result<(Place, OsString)> {
        let place = self.named(caller, target, Errno::EXIST)?;
        self.storage.is_used.set(self.storage.is_used.get() || place.origin == Origin::Private);
        if place.found.is_some() { Err(Errno::EXIST) } else { self.entry(&place) }
    }

    pub fn make_folder(&self, caller: &Caller<'_>, target: &Target, mode: u32) -> Result<Answer> {
        let (folder, name) = self.vacancy(caller, target)?;
        let (mode, folder) = (self.new_mode(caller, &folder, mode & 0o1777)?, &folder.found()?.handle);
        rustix::fs::mkdirat(folder, &name, mode.wanted)?;
        mode.restore_below(folder, &name);
        Ok(DONE)
    }

    pub fn make_node(&self, caller: &Caller<'_>, target: &Target, mode: u32) -> Result<Answer> {
        let kind = if mode & libc::S_IFMT == 0 { FileType::RegularFile } else { FileType::from_raw_mode(mode) };
        if !matches!(kind, FileType::RegularFile | FileType::Fifo | FileType::Socket) {
            return Err(Errno::PERM);
        }
        let (folder, name) = self.new_entry(caller, target)?;
        let (mode, folder) = (self.new_mode(caller, &folder, mode)?, &folder.found()?.handle);
        rustix::fs::mknodat(folder, &name, kind, mode.wanted, 0)?;
        mode.restore_below(folder, &name);
        Ok(DONE)
    }

    pub fn make_link(&self, caller: &Caller<'_>, text: &[u8], target: &Target) -> Result<Answer> {
        let (folder, name) = self.new_entry(caller, target)?;
        rustix::fs::symlinkat(OsStr::from_bytes(text), &folder.found()?.handle, name).map(|()| DONE)
    }

    /// A second name has the rights of its own place, so only what is writable already can get one.
    pub fn link(&self, caller: &Caller<'_>, from: &Target, to: &Target) -> Result<Answer> {
        let source = self.find(caller, from)?;
        let (old, (folder, name)) = (source.name()?, self.new_entry(caller, to)?);
        if !source.access.write || self.mount_of(&source) != self.mount_of(&folder) || self.is_anchored(&source) {
            return Err(Errno::XDEV);
        }
        rustix::fs::linkat(CWD, old, &folder.found()?.handle, name, AtFlags::SYMLINK_FOLLOW).map(|()| DONE)
    }

    pub fn remove(&mut self, caller: &Caller<'_>, target: &Target, flags: u32) -> Result<Answer> {
        let flags = AtFlags::from_bits_retain(flags);
        let place =
            self.named(caller, target, if flags.contains(AtFlags::REMOVEDIR) { Errno::INVAL } else { Errno::ISDIR })?;
        let (folder, name) = self.entry(&place)?;
        rustix::fs::unlinkat(&folder.found()?.handle, name, flags)?;
        self.folders.remove(&place.path);
        Ok(DONE)
    }

    pub fn rename(&mut self, caller: &Caller<'_>, from: &Target, to: &Target, flags: u32) -> Result<Answer> {
        let flags = RenameFlags::from_bits_retain(flags);
        if !(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE).contains(flags) {
            return Err(Errno::INVAL);
        }
        let (source, goal) = (self.named(caller, from, Errno::BUSY)?, self.named(caller, to, Errno::BUSY)?);
        let ((old_folder, old_name), (new_folder, new_name)) = (self.entry(&source)?, self.entry(&goal)?);
        if self.mount_of(&old_folder) != self.mount_of(&new_folder) {
            return Err(Errno::XDEV);
        }
        if to.path.ends_with(b"/") && source.found().map(|_| !source.is(FileType::Directory))? {
            return Err(Errno::NOTDIR);
        }
        rustix::fs::renameat_with(&old_folder.found()?.handle, old_name, &new_folder.found()?.handle, new_name, flags)?;
        if source.is(FileType::Directory) || goal.is(FileType::Directory) {
            self.folders.rename(&source.path, &goal.path, flags.contains(RenameFlags::EXCHANGE));
        }
        Ok(DONE)
    }

    pub fn truncate(&self, caller: &Caller<'_>, target: &Target, length: u64) -> Result<Answer> {
        let place = self.find(caller, target)?;
        if !place.changeable()?.is(FileType::RegularFile) {
            return Err(if place.is(FileType::Directory) { Errno::ISDIR } else { Errno::INVAL });
        }
        rustix::fs::ftruncate(reopen(&place.found()?.handle, OFlags::WRONLY)?, length).map(|()| DONE)
    }

    pub fn set_mode(&self, caller: &Caller<'_>, target: &Target, mode: u32) -> Result<Answer> {
        let (mode, place) = (without_set_id(mode)?, self.find(caller, target)?);
        if place.changeable()?.is(FileType::Symlink) {
            return Err(Errno::OPNOTSUPP);
        }
        rustix::fs::chmod(place.name()?, mode).map(|()| DONE)
    }

    pub fn set_owner(&self, caller: &Caller<'_>, target: &Target, user: u32, group: u32) -> Result<Answer> {
        let place = self.find(caller, target)?;
        let file = place.changeable()?.found()?.handle.as_raw_fd();
        // As in a user namespace, which has no name for the user's other groups. A set-group-id file would lend them.
        let (own_user, own_group) = (rustix::process::geteuid(), rustix::process::getegid().as_raw());
        if !own_user.is_root() && ![u32::MAX, own_group].contains(&group) {
            return Err(Errno::INVAL);
        }
        // SAFETY: the path is a C string.
        checked(unsafe { libc::fchownat(file, c"".as_ptr(), user, group, libc::AT_EMPTY_PATH) }).map(Answer::Value)
    }

    pub fn set_times(&self, caller: &Caller<'_>, target: &Target, times: u64) -> Result<Answer> {
        let place = self.find(caller, target)?;
        let mut numbers = [0, libc::UTIME_NOW, 0, libc::UTIME_NOW];
        if times != 0 {
            let bytes = caller.bytes(times, size_of_val(&numbers))?;
            numbers
                .iter_mut()
                .zip(bytes.as_chunks().0)
                .for_each(|(number, bytes)| *number = i64::from_ne_bytes(*bytes));
        }
        let [last_access, last_modification] =
            [0, 2].map(|at| Timespec { tv_sec: numbers[at], tv_nsec: numbers[at + 1] });
        let times = Timestamps { last_access, last_modification };
        rustix::fs::utimensat(CWD, place.changeable()?.name()?, &times, AtFlags::empty()).map(|()| DONE)
    }

    /// `value` is an address, a length and flags. Without one, the attribute is removed.
    pub fn set_attribute(
        &self,
        caller: &Caller<'_>,
        target: &Target,
        name: u64,
        value: Option<[u64; 3]>,
    ) -> Result<Answer> {
        let (place, name) = (self.find(caller, target)?, caller.string(name)?);
        let file = place.changeable()?.name()?;
        match value {
            None => rustix::fs::removexattr(file, name)?,
            Some([_, length, _]) if length > MAX_ATTRIBUTE_BYTES => return Err(Errno::TOOBIG),
            Some([address, length, flags]) => {
                let flags = XattrFlags::from_bits_retain(flags as u32);
                let value = caller.bytes(address, length as usize)?;
                if names_others(&name, &value) {
                    return Err(Errno::INVAL);
                }
                rustix::fs::setxattr(file, name, &value, flags)?;
                if place.origin == Origin::Private {
                    self.storage.attribute_bytes.update(|bytes| bytes + length + NAME_BYTES);
                }
            }
        }
        Ok(DONE)
    }
}
