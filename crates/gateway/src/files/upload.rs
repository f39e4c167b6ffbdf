//! A file on its way in. It takes its name only when it is whole.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::io::Errno;
use skillcell_contract::{PathAccess, Result};
use skillcell_sandbox::os::path_of;

use super::Workspace;
use super::workspace::{Entry, failed};
use crate::util::{invalid, random_id};

/// Drafts count against the quota, so measuring again this often keeps parallel uploads within it.
const MEASURE_EVERY_BYTES: u64 = 8 << 20;

pub(super) const DRAFT: &str = ".skillcell-upload-";

pub(crate) struct Upload {
    workspace: Workspace,
    path: PathBuf,
    folder: OwnedFd,
    draft: (PathBuf, File),
    /// The size of the file that it will replace.
    replaces: Option<u64>,
    room: u64,
    unmeasured: u64,
}

impl Upload {
    pub fn start(workspace: Workspace, name: &str, announced_bytes: u64) -> Result<Self> {
        let path = workspace.allowed(name, PathAccess::Write)?;
        if name.ends_with('/') || name.ends_with("/.") {
            return Err(invalid("the path names a folder").with_hint("End it with the file's name."));
        }
        let existing =
            workspace.parent(&path, false).and_then(|(folder, name)| path_of(&folder).join(name).symlink_metadata());
        let existing = existing.ok();
        if existing.as_ref().is_some_and(|existing| existing.is_dir()) {
            return Err(failed(name, &Errno::ISDIR.into()));
        }
        let existing = existing.filter(|existing| existing.is_file());
        let replaces = existing.as_ref().map(|existing| existing.len());
        let room = workspace.room_given(replaces.unwrap_or(0))?;
        if announced_bytes > room {
            return Err(workspace.full());
        }
        let (folder, _) = workspace.parent(&path, true).map_err(|error| failed(name, &error))?;
        let draft = path_of(&folder).join(format!("{DRAFT}{}", random_id()));
        let file = File::create_new(&draft).map_err(|error| failed(name, &error))?;
        let upload = Self { workspace, path, folder, draft: (draft, file), replaces, room, unmeasured: 0 };
        if let Some(existing) = existing {
            let mode = std::os::unix::fs::MetadataExt::mode(&existing) & 0o777;
            let kept = rustix::fs::fchmod(&upload.draft.1, rustix::fs::Mode::from_raw_mode(mode));
            kept.map_err(|error| failed(name, &error.into()))?;
        }
        Ok(upload)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or_else(|| self.workspace.full())?;
        self.draft.1.write_all(bytes).map_err(|error| failed(&self.path.to_string_lossy(), &error))?;
        self.unmeasured += bytes.len() as u64;
        if self.unmeasured >= MEASURE_EVERY_BYTES { self.measure() } else { Ok(()) }
    }

    fn measure(&mut self) -> Result<()> {
        self.unmeasured = 0;
        self.room = self.room.min(self.workspace.room_given(self.replaces.unwrap_or(0))?);
        Ok(())
    }

    /// The path that it will have, and what has been written so far.
    pub(super) fn draft(&self) -> Result<(String, File)> {
        let path = self.path.display().to_string();
        File::open(&self.draft.0).map_err(|error| failed(&path, &error)).map(|file| (path, file))
    }

    /// The file, and whether it replaced another.
    pub fn finish(mut self) -> Result<(Entry, bool)> {
        self.measure()?;
        let (draft, file) = &self.draft;
        let finish = || {
            // Or a crash could leave neither version.
            self.replaces.map_or(Ok(()), |_| file.sync_data())?;
            std::fs::rename(draft, path_of(&self.folder).join(self.path.file_name().unwrap_or_default()))?;
            file.metadata()
        };
        let file = finish().map_err(|error| failed(&self.path.to_string_lossy(), &error))?;
        Ok((Entry::new(&self.path, &file), self.replaces.is_some()))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        // A finished upload has none.
        let _ = std::fs::remove_file(&self.draft.0);
    }
}
