//! Carries out the steps that create the cell's private files.

use std::ffi::CStr;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};

use crate::script::{Action, Step};

/// For `MakeFolder`, `MakeLink` and `MakeFile`.
pub(crate) fn make(scratch: BorrowedFd<'_>, step: &Step<'_>) -> Result<()> {
    let (path, mode) = (relative(step.text), Mode::from_raw_mode(step.flags as u32));
    let once = |made: Result<()>| if made == Err(Errno::EXIST) { Ok(()) } else { made };
    match step.action {
        Action::MakeFolder => once(rustix::fs::mkdirat(scratch, path, mode)),
        Action::MakeLink => once(rustix::fs::symlinkat(step.data_path()?, scratch, path)),
        _ if step.data.is_empty() => once(rustix::fs::mknodat(scratch, path, FileType::RegularFile, mode, 0)),
        _ => {
            let written = rustix::io::write(create(scratch, path, mode)?, step.data)?;
            if written == step.data.len() { Ok(()) } else { Err(Errno::NOSPC) }
        }
    }
}

pub(crate) fn open_original(path: &CStr) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Copies with the mode and the time, by which the supervisor later tells that nothing changed.
pub(crate) fn copy(original: &OwnedFd, scratch: BorrowedFd<'_>, path: &CStr) -> Result<()> {
    let status = rustix::fs::fstat(original)?;
    let copy = create(scratch, relative(path), Mode::RUSR | Mode::WUSR)?;
    while rustix::fs::sendfile(&copy, original, None, 1 << 30)? > 0 {}
    rustix::fs::fchmod(&copy, Mode::from_raw_mode(status.st_mode & 0o777))?;
    let time = Timespec { tv_sec: status.st_mtime, tv_nsec: status.st_mtime_nsec as _ };
    rustix::fs::futimens(&copy, &Timestamps { last_access: time, last_modification: time })
}

fn create(scratch: BorrowedFd<'_>, path: &CStr, mode: Mode) -> Result<OwnedFd> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::CLOEXEC;
    rustix::fs::openat2(scratch, path, flags, mode, ResolveFlags::NO_SYMLINKS)
}

pub(super) fn relative(path: &CStr) -> &CStr {
    if path.count_bytes() > 1 { &path[1..] } else { c"." }
}
