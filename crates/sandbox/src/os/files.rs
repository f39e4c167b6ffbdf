use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags};

/// Opens a file or folder only to refer to it, which takes no right to read it.
pub const LOOK_UP: OFlags = OFlags::PATH;

/// The file that this process was started from, even if another has taken its name since.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

/// Fails if any step of the path is a link.
pub fn open_without_links(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// The same, and also if the path leaves `folder`.
pub fn open_beneath(folder: &OwnedFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let (path, resolve) = (Path::new(".").join(path), ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS);
    Ok(rustix::fs::openat2(folder, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)?)
}

/// A path to an open folder, for the standard library's functions.
pub fn path_of(folder: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", folder.as_raw_fd()).into()
}

pub fn sync_file_system(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(path)?)?)
}

/// Tells a file from one that took its place, and `with_changes` also from itself before a change.
pub fn identity(path: &Path, with_changes: bool) -> Option<[u64; 5]> {
    let wanted = StatxFlags::INO | if with_changes { StatxFlags::CTIME } else { StatxFlags::BTIME };
    let file = rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?;
    let time = if with_changes { file.stx_ctime } else { file.stx_btime };
    Some([file.stx_dev_major.into(), file.stx_dev_minor.into(), file.stx_ino, time.tv_sec as u64, time.tv_nsec.into()])
}

/// A number that is the same for the paths that a file can be renamed between.
pub fn mount_of(path: &Path) -> Option<u64> {
    rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID).ok().map(|file| file.stx_mnt_id)
}

pub fn is_in_proc(file: impl AsFd) -> io::Result<bool> {
    Ok(rustix::fs::fstatfs(file)?.f_type == rustix::fs::PROC_SUPER_MAGIC)
}
