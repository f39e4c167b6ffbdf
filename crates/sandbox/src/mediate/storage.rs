//! The host's folder that takes the place of the cell's tmpfs. Each private file is at its path in the cell below it.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{File, Metadata};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use rustix::fs::{AtFlags, Dir, FileType, FlockOperation, Mode, OFlags, Stat, StatVfsMountFlags};
use rustix::io::{Errno, Result};

use super::family::Family;
use crate::SCRATCH_FOLDERS;
use crate::inside::remove_storage;
use crate::os::random_bytes;

/// How the names of these folders start. No grant shows one.
pub const STORAGE_PREFIX: &str = ".skillcell-cell-";
const MAX_FILES: u64 = 262_144;
const MAX_DEPTH: usize = 128;
const LOCKING_TIME: Duration = Duration::from_secs(60);

pub(super) struct Storage {
    pub path: PathBuf,
    pub folder: OwnedFd,
    pub limit: u64,
    /// Whether the call may have put anything there.
    pub is_used: Cell<bool>,
    /// What it has put in extended attributes, which take no blocks of a file's.
    pub attribute_bytes: Cell<u64>,
}

impl Storage {
    /// In memory if there is room. A container's `/dev/shm` is small, and libraries cannot be loaded from it.
    pub fn new(limit: u64) -> Result<Self> {
        let mut places: Vec<PathBuf> =
            SCRATCH_FOLDERS.iter().map(PathBuf::from).chain([std::env::temp_dir()]).collect();
        places.sort_by_cached_key(|place| {
            let space = rustix::fs::statvfs(place).ok();
            let room = space.as_ref().map_or(0, |space| space.f_bavail.saturating_mul(space.f_frsize));
            let runs = space.is_some_and(|space| !space.f_flag.contains(StatVfsMountFlags::NOEXEC));
            Reverse((room.min(limit.saturating_mul(2)), runs, place == Path::new("/dev/shm")))
        });
        let name = format!("{STORAGE_PREFIX}{:032x}", u128::from_ne_bytes(random_bytes()));
        let create = |place: &PathBuf| {
            let path = place.canonicalize().map_err(|_| Errno::NOENT)?.join(&name);
            rustix::fs::mkdir(&path, Mode::RWXU)?;
            let folder = open_folder(rustix::fs::CWD, &path).inspect_err(|_| _ = rustix::fs::rmdir(&path))?;
            // Where there are no locks, the folder is not taken for abandoned either.
            let _ = rustix::fs::flock(&folder, FlockOperation::NonBlockingLockShared);
            static CLEARED: Once = Once::new();
            CLEARED.call_once(|| remove_abandoned(place));
            Ok(Self { path, folder, limit, is_used: Cell::new(false), attribute_bytes: Cell::new(0) })
        };
        places.iter().find_map(|place| create(place).ok()).map_or_else(|| create(&places[0]), Ok)
    }

    /// With the files that are open but have no name any more. What cannot be counted is too much.
    pub fn used_bytes(&self, family: &Family) -> u64 {
        if !self.is_used.get() {
            return self.attribute_bytes.get();
        }
        let is_nameless =
            |text: &[u8]| text.starts_with(self.path.as_os_str().as_bytes()) && text.ends_with(b" (deleted)");
        let nameless = family.descriptors().filter(|(_, text)| is_nameless(text));
        let nameless = nameless.filter_map(|(link, _)| rustix::fs::statat(&family.root, link, AtFlags::empty()).ok());
        let nameless: HashMap<u64, u64> = nameless.map(|file| (file.st_ino, bytes_of(&file))).collect();
        let named = open_folder(self.folder.as_fd(), ".").and_then(|top| measure(top, MAX_DEPTH, &mut 0));
        named.map_or(u64::MAX, |named| named + nameless.values().sum::<u64>() + self.attribute_bytes.get())
    }
}

impl Drop for Storage {
    /// The first process has done this, unless it was killed.
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn remove(path: &Path) {
    CString::new(path.as_os_str().as_bytes()).iter().for_each(|path| remove_storage(path));
}

/// The user's folders whose supervisor and first process were killed together. A new one may not be locked yet.
fn remove_abandoned(place: &Path) {
    let entries = place.read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().as_bytes().starts_with(STORAGE_PREFIX.as_bytes())) {
        let Ok(folder) = open_folder(rustix::fs::CWD, entry.path()).map(File::from) else { continue };
        let is_old =
            |facts: &Metadata| facts.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > LOCKING_TIME));
        if folder.metadata().is_ok_and(|facts| facts.uid() == rustix::process::geteuid().as_raw() && is_old(&facts))
            && rustix::fs::flock(&folder, FlockOperation::NonBlockingLockExclusive).is_ok()
        {
            remove(&entry.path());
        }
    }
}

/// The cell cannot change a name or a mode meanwhile, since this thread would have to do that for it.
fn measure(folder: OwnedFd, depth_left: usize, files: &mut u64) -> Result<u64> {
    let (mut entries, mut bytes) = (Dir::new(folder)?, 0);
    while let Some(entry) = entries.read().transpose()? {
        let (folder, name) = (entries.fd()?, entry.file_name());
        if name == c"." || name == c".." {
            continue;
        }
        *files += 1;
        let file = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let is_folder = FileType::from_raw_mode(file.st_mode).is_dir();
        if *files > MAX_FILES || is_folder && depth_left == 0 {
            return Err(Errno::NOSPC);
        } else if !is_folder {
            bytes += bytes_of(&file);
            continue;
        }
        let (mode, needed) = (Mode::from_raw_mode(file.st_mode), Mode::RUSR | Mode::XUSR);
        let set_mode =
            |to| if mode.contains(needed) { Ok(()) } else { rustix::fs::chmodat(folder, name, to, AtFlags::empty()) };
        set_mode(mode | needed)?;
        let inner = open_folder(folder, name).and_then(|inner| measure(inner, depth_left - 1, files));
        bytes += set_mode(mode).and(inner)?;
    }
    Ok(bytes)
}

/// Its share, if it has several names.
fn bytes_of(file: &Stat) -> u64 {
    #[allow(clippy::useless_conversion)]
    (file.st_blocks as u64 * 512).div_ceil(u64::from(file.st_nlink).max(1))
}

fn open_folder(from: BorrowedFd<'_>, path: impl rustix::path::Arg) -> Result<OwnedFd> {
    rustix::fs::openat(from, path, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}
