//! One caller's workspace. No error of it names a path of the server's.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use serde::Serialize;
use skillcell_contract::{Error, ErrorCode, PathAccess, Result, text};
use skillcell_policy::Surroundings;
use skillcell_sandbox::os::{LOOK_UP, open_beneath, path_of};

use super::OUTPUTS;
use crate::util::{invalid, not_found, timestamp};

/// The most files and folders in a remote caller's workspace, and in one listing.
const MAX_FILES: usize = 10_000;
const MAX_DEPTH: usize = 64;

pub(crate) struct Workspace {
    pub path: PathBuf,
    root: OwnedFd,
    /// Set for the local caller's, which is a real project: it may hold credentials, and no quota applies to it.
    local: Option<Surroundings>,
    quota_bytes: u64,
}

#[derive(Serialize)]
pub(crate) struct Entry {
    pub path: String,
    pub(super) size: u64,
    pub(super) modified: Option<String>,
}

impl Entry {
    pub(super) fn new(path: &Path, file: &Metadata) -> Self {
        Self { path: path.display().to_string(), size: file.len(), modified: file.modified().ok().map(timestamp) }
    }
}

impl Workspace {
    pub(super) fn open(path: &Path, local: Option<Surroundings>, quota_bytes: u64) -> Result<Self> {
        let root = rustix::fs::open(path, LOOK_UP | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
        let root = root.map_err(|error| Error::unexpected("open the workspace", error))?;
        Ok(Self { path: path.to_owned(), root, local, quota_bytes })
    }

    /// Refuses a path argument that leaves the workspace, or passes through a link.
    pub fn check_inside(&self, name: &str) -> Result<()> {
        let path = relative(name)?;
        if path.starts_with("~") {
            return Err(outside());
        }
        match self.beneath(&path, LOOK_UP) {
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Err(failed(name, &error))
            }
            _ => Ok(()),
        }
    }

    pub fn read(&self, name: &str) -> Result<File> {
        // Opening a named pipe would wait for a writer.
        let file = self.beneath(&self.allowed(name, PathAccess::Read)?, OFlags::RDONLY | OFlags::NONBLOCK);
        let file = File::from(file.map_err(|error| failed(name, &error))?);
        match file.metadata().map_err(|error| failed(name, &error))?.is_file() {
            true => Ok(file),
            false => Err(invalid(format!("`{}` is not a regular file", text::shorten(name, 200)))),
        }
    }

    /// The regular files at any depth below `folder`, and whether that is all of them.
    pub fn list(&self, folder: &str) -> Result<(Vec<Entry>, bool)> {
        let mut files = Vec::new();
        let is_complete = self.walk(self.allowed(folder, PathAccess::Read)?, |path, file| {
            files.extend(file.is_file().then(|| Entry::new(path, file)));
        });
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok((files, is_complete.map_err(|error| failed(folder, &error))?))
    }

    /// A folder goes with all that it holds, but in the local workspace it must be empty.
    pub fn delete(&self, name: &str) -> Result<()> {
        let path = self.allowed(name, PathAccess::Write)?;
        let delete = || {
            let (folder, name) = self.parent(&path, false)?;
            let target = path_of(&folder).join(name);
            std::fs::remove_file(&target).or_else(|error| match error.kind() {
                ErrorKind::IsADirectory if self.local.is_some() => std::fs::remove_dir(&target),
                ErrorKind::IsADirectory => std::fs::remove_dir_all(&target),
                _ => Err(error),
            })
        };
        delete().map_err(|error| failed(name, &error))
    }

    /// The bytes that the quota leaves. An error if the workspace is past it.
    pub fn room(&self) -> Result<u64> {
        self.room_given(0)
    }

    /// The same, if `freed` bytes were deleted.
    pub(super) fn room_given(&self, freed: u64) -> Result<u64> {
        if self.is_local() {
            return Ok(self.quota_bytes);
        }
        let mut used = 0u64;
        let count = |_: &Path, file: &Metadata| used = used.saturating_add(if file.is_file() { file.len() } else { 0 });
        let is_complete = self.walk(PathBuf::new(), count).map_err(|error| failed(".", &error))?;
        self.quota_bytes.checked_sub(used.saturating_sub(freed)).filter(|_| is_complete).ok_or_else(|| self.full())
    }

    pub(super) fn check_totals(&self, bytes: u64, files: usize) -> Result<()> {
        if bytes <= self.quota_bytes && files < MAX_FILES { Ok(()) } else { Err(self.full()) }
    }

    pub(super) fn is_local(&self) -> bool {
        self.local.is_some()
    }

    pub(super) fn full(&self) -> Error {
        let message = format!("a workspace holds at most {} bytes, in {MAX_FILES} files and folders", self.quota_bytes);
        Error::new(ErrorCode::ResourceExhausted, message).with_hint("Delete some with DELETE /v1/files/PATH.")
    }

    /// Moves a folder of the server's own to `outputs/ENTRY`. A file or link called `outputs` is renamed first.
    pub(super) fn adopt(&self, source: &Path, entry: &str) -> Result<()> {
        let (name, outputs) = (&format!("{OUTPUTS}/{entry}"), path_of(&self.root).join(OUTPUTS));
        if outputs.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            // If this fails, so does the move.
            let _ = std::fs::rename(&outputs, outputs.with_extension(entry));
        }
        let moved = self.parent(Path::new(name), true).and_then(|(folder, name)| {
            match rustix::fs::renameat(CWD, source, folder, name) {
                Err(Errno::NOENT) if !source.exists() => Ok(()),
                moved => Ok(moved?),
            }
        });
        moved.map_err(|error| failed(name, &error))
    }

    pub(super) fn allowed(&self, name: &str, access: PathAccess) -> Result<PathBuf> {
        let path = relative(name)?;
        if self.is_guarded(&path, access) {
            let message = format!("`{}` is a credential store or a protected file", text::shorten(name, 200));
            return Err(Error::new(ErrorCode::PermissionDenied, message));
        }
        Ok(path)
    }

    fn is_guarded(&self, path: &Path, access: PathAccess) -> bool {
        self.local.as_ref().is_some_and(|surroundings| surroundings.guards(&self.path.join(path), access))
    }

    fn beneath(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        open_beneath(&self.root, path, flags)
    }

    /// The folder that holds `path`, and its name there.
    pub(super) fn parent<'a>(&self, path: &'a Path, create: bool) -> io::Result<(OwnedFd, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
        let open = || self.beneath(parent, LOOK_UP | OFlags::DIRECTORY);
        let folder = open().or_else(|error| {
            if !create || error.kind() != ErrorKind::NotFound {
                return Err(error);
            }
            let (above, name) = self.parent(parent, true)?;
            match rustix::fs::mkdirat(above, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => open(),
                Err(error) => Err(error.into()),
            }
        });
        Ok((folder?, name))
    }

    /// Visits what is below `top`, nearest first. False if it stopped at the limit.
    fn walk(&self, top: PathBuf, mut visit: impl FnMut(&Path, &Metadata)) -> io::Result<bool> {
        let (mut pending, mut seen) = (std::collections::VecDeque::from([top]), 0);
        while let Some(folder) = pending.pop_front() {
            let opened = self.beneath(&folder, LOOK_UP | OFlags::DIRECTORY);
            let entries = match opened.and_then(|opened| path_of(&opened).read_dir()) {
                Err(error) if seen > 0 && (self.is_local() || error.kind() == ErrorKind::NotFound) => continue,
                entries => entries?,
            };
            for entry in entries {
                let entry = entry?;
                let path = folder.join(entry.file_name());
                let (Ok(file), false) = (entry.metadata(), self.is_guarded(&path, PathAccess::Read)) else { continue };
                seen += 1;
                if seen > MAX_FILES {
                    return Ok(false);
                }
                visit(&path, &file);
                pending.extend(file.is_dir().then_some(path));
            }
        }
        Ok(true)
    }
}

fn relative(name: &str) -> Result<PathBuf> {
    let steps = Path::new(name).components().filter(|step| *step != Component::CurDir);
    let step = |step| if let Component::Normal(step) = step { Ok(step) } else { Err(outside()) };
    let path: PathBuf = steps.map(step).collect::<Result<_>>()?;
    if path.iter().count() > MAX_DEPTH {
        return Err(invalid(format!("`{}` is more than {MAX_DEPTH} folders deep", text::shorten(name, 200))));
    }
    Ok(path)
}

fn outside() -> Error {
    Error::new(ErrorCode::PermissionDenied, "the path is outside your workspace")
        .with_hint("Upload the file with PUT /v1/files/PATH, and name it by that relative path, without `..`.")
}

pub(super) fn failed(name: &str, error: &io::Error) -> Error {
    let shown = text::shorten(name, 200);
    let code = match Errno::from_io_error(error) {
        Some(Errno::NOENT) => return not_found(format!("there is no `{shown}` in your workspace")),
        Some(Errno::LOOP) => {
            return Error::new(ErrorCode::PermissionDenied, format!("`{shown}` is reached through a link"));
        }
        Some(Errno::ACCESS | Errno::PERM | Errno::ROFS) => ErrorCode::PermissionDenied,
        Some(Errno::NOSPC | Errno::DQUOT) => ErrorCode::ResourceExhausted,
        Some(Errno::ISDIR | Errno::NOTDIR | Errno::NOTEMPTY | Errno::NAMETOOLONG | Errno::INVAL | Errno::NXIO)
        | None => ErrorCode::InvalidInput,
        Some(_) => ErrorCode::UnexpectedError,
    };
    Error::new(code, format!("cannot use `{shown}`: {error}"))
}
