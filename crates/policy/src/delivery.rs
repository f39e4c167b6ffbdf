//! Moves staged outputs onto the host. All are written out under temporary names before any takes its place.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, Mode, OFlags, XattrFlags};
use rustix::io::Errno;
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_sandbox::{Scratch, os};

/// A host file as it was when the call started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    /// The size, mode and time, which a copy in the cell starts with too.
    looks: (u64, u32, Option<SystemTime>),
    /// The inode and its time of change, which no edit can keep.
    identity: (u64, i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self {
            looks: (file.len(), file.mode() & 0o777, file.modified().ok()),
            identity: (file.ino(), file.ctime(), file.ctime_nsec()),
        }
    }

    fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().map(|file| Self::of(&file))
    }

    /// Whether the call left its copy of `path` as it was. A program may have put the time back after an edit.
    pub fn is_untouched(self, copy: &File, path: &Path) -> io::Result<bool> {
        if Self::of(&copy.metadata()?).looks != self.looks {
            return Ok(false);
        }
        if Self::at(path) != Some(self) {
            return Ok(true);
        }
        let (mut copy, mut original) = (BufReader::new(copy), File::open(path)?);
        let mut theirs = Vec::new();
        while let ours @ [_, ..] = copy.fill_buf()? {
            theirs.resize(ours.len(), 0);
            if original.read_exact(&mut theirs).is_err() || ours != theirs {
                return Ok(false);
            }
            copy.consume(theirs.len());
        }
        Ok(true)
    }
}

/// The bytes that may still be copied out. Holes and hard links let files claim more than the scratch space holds.
pub(crate) struct Budget(pub u64);

impl Budget {
    pub fn spend(&mut self, bytes: u64, path: &Path) -> Result<()> {
        self.0 = self.0.checked_sub(bytes).ok_or_else(|| {
            let message = format!("{} takes the call's files past the size of its scratch space", path.display());
            Error::new(ErrorCode::ResourceExhausted, message).with_hint("Raise `memoryMb` in the manifest.")
        })?;
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Changes {
    /// With their modes, and before the folders in them.
    pub folders: Vec<(PathBuf, u32)>,
    /// With what the host had there when the call started.
    pub files: Vec<(PathBuf, Option<Stamp>)>,
}

impl Changes {
    pub fn new_paths(&self) -> impl Iterator<Item = &Path> {
        let files = self.files.iter().filter(|(_, original)| original.is_none()).map(|(path, _)| path);
        self.folders.iter().map(|(path, _)| path).chain(files).map(PathBuf::as_path)
    }

    pub fn apply(&self, scratch: &Scratch) -> Result<()> {
        let mut made = Vec::new();
        let applied = self.write_out(scratch, &mut made).and_then(|drafts| self.move_in(&drafts));
        if applied.is_err() {
            // Whatever took its place is no longer there to remove, and neither is a folder that holds some.
            for (path, flags) in made.iter().rev() {
                let _ = in_folder(path, |folder, name| Ok(rustix::fs::unlinkat(folder, name, *flags)?));
            }
        }
        applied
    }

    /// Returns each file's draft, and notes in `made` how to undo every step.
    fn write_out(&self, scratch: &Scratch, made: &mut Vec<(PathBuf, AtFlags)>) -> Result<Vec<PathBuf>> {
        for (path, mode) in &self.folders {
            make_folder(path, mode & 0o777 | 0o700, made).map_err(|error| cannot_write(path, &error))?;
        }
        let mut write = |path: &Path| {
            make_folder(path.parent().unwrap_or(path), 0o777, made)?;
            let draft = path.with_file_name(unique_name(".skillcell-"));
            made.push((draft.clone(), AtFlags::empty()));
            write_draft(&mut scratch.open(path)?, &draft, path).map(|()| draft)
        };
        self.files.iter().map(|(path, _)| write(path).map_err(|error| cannot_write(path, &error))).collect()
    }

    fn move_in(&self, drafts: &[PathBuf]) -> Result<()> {
        let rename = |draft: &Path, path: &Path| {
            let draft = draft.file_name().unwrap_or_default();
            in_folder(path, |folder, name| Ok(rustix::fs::renameat(folder, draft, folder, name)?))
                .map_err(|error| cannot_write(path, &error))
        };
        let pairs = || self.files.iter().zip(drafts);
        if let Some(((path, _), draft)) = pairs().find(|((path, original), _)| Stamp::at(path) != *original) {
            let kept = path.with_file_name(unique_name("skillcell-conflict-"));
            rename(draft, &kept)?;
            let message =
                format!("{} changed on the host during the call, so no output was moved into place", path.display());
            return Err(Error::new(ErrorCode::ExecutionFailed, message)
                .with_hint(format!("The skill's version is {}.", kept.display())));
        }
        pairs().try_for_each(|((path, _), draft)| rename(draft, path))
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    let code = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorCode::ResourceExhausted,
        io::ErrorKind::PermissionDenied => ErrorCode::PermissionDenied,
        _ => ErrorCode::UnexpectedError,
    };
    Error::new(code, format!("cannot write {}: {error}", path.display()))
}

/// Acts on a resolved path's name in its folder. A link on the way there was put in after the path was checked.
pub(crate) fn in_folder<T>(
    path: &Path,
    act: impl FnOnce(&OwnedFd, &std::ffi::OsStr) -> io::Result<T>,
) -> io::Result<T> {
    let folder = os::open_without_links(path.parent().unwrap_or(path), os::LOOK_UP | OFlags::DIRECTORY)?;
    act(&folder, path.file_name().unwrap_or_default())
}

/// A name that nothing else in a folder has.
pub(crate) fn unique_name(prefix: &str) -> String {
    format!("{prefix}{}", skillcell_contract::text::hex(&os::random_bytes::<6>()))
}

fn make_folder(path: &Path, mode: u32, made: &mut Vec<(PathBuf, AtFlags)>) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    make_folder(parent, 0o777, made)?;
    in_folder(path, |folder, name| match rustix::fs::mkdirat(folder, name, Mode::from_raw_mode(mode)) {
        Err(Errno::EXIST) => Ok(()),
        created => Ok(created.map(|()| made.push((path.to_owned(), AtFlags::REMOVEDIR)))?),
    })
}

fn write_draft(staged: &mut File, draft: &Path, path: &Path) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(in_folder(draft, |folder, name| {
        Ok(rustix::fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?)
    })?);
    io::copy(staged, &mut file)?;
    if let Ok(original) = path.symlink_metadata() {
        // As far as the user may: only root can keep another user's file theirs.
        let _ = fchown(&file, Some(original.uid()), Some(original.gid()))
            .or_else(|_| fchown(&file, None, Some(original.gid())));
        let _ = copy_attributes(path, &file);
        // Or a crash could leave neither version.
        file.sync_data()?;
    }
    Ok(rustix::fs::fchmod(&file, Mode::from_raw_mode(staged.metadata()?.mode() & 0o777))?)
}

/// Copies the access control list and the user's own extended attributes.
fn copy_attributes(from: &Path, to: &File) -> rustix::io::Result<()> {
    const KERNEL_LIMIT: usize = 64 << 10;
    let (mut names, mut value) = (vec![0u8; KERNEL_LIMIT], vec![0; KERNEL_LIMIT]);
    let length = rustix::fs::llistxattr(from, &mut names[..])?;
    for name in names[..length]
        .split(|byte| *byte == 0)
        .filter(|name| name.starts_with(b"user.") || name.starts_with(b"system."))
    {
        let length = rustix::fs::lgetxattr(from, name, &mut value[..])?;
        rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty())?;
    }
    Ok(())
}
