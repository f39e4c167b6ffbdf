//! Replaces a file in one step, so that readers see the old one or the new.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile};

use crate::folders::sync_folder_of;

/// A file's next contents, written beside it and deleted if dropped. A link at the file's path is replaced, not followed.
pub struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    /// The umask applies to `mode`.
    pub fn new(target: &Path, mode: u32) -> io::Result<Self> {
        Self::create(Builder::new().prefix(".draft-"), target, mode)
    }

    /// For writers that take turns by a lock. Its name is fixed, so the next turn removes what a killed process left.
    pub fn in_turn(target: &Path, mode: u32) -> io::Result<Self> {
        let path = Self::path_in_turn(target);
        let _ = std::fs::remove_file(&path);
        Self::create(Builder::new().prefix(path.file_name().unwrap_or_default()).rand_bytes(0), target, mode)
    }

    pub fn path_in_turn(target: &Path) -> PathBuf {
        target.with_file_name(format!(".{}.draft", target.file_name().unwrap_or_default().display()))
    }

    fn create(builder: &mut Builder, target: &Path, mode: u32) -> io::Result<Self> {
        let target = std::path::absolute(target)?;
        let file = builder.permissions(Permissions::from_mode(mode)).tempfile_in(target.parent().unwrap_or(&target))?;
        Ok(Self { file, target })
    }

    /// Takes the mode of the file that is there, and its owner and group as far as this user may.
    pub fn inheriting(self) -> io::Result<Self> {
        if let Some(old) = self.target.symlink_metadata().ok().filter(|old| old.is_file()) {
            let give = |owner| fchown(self.file(), owner, Some(old.gid()));
            let _ = give(Some(old.uid())).or_else(|_| give(None));
            self.file().set_permissions(old.permissions())?;
        }
        Ok(self)
    }

    pub fn write(self, contents: &[u8]) -> io::Result<Self> {
        self.file().write_all(contents).map(|()| self)
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Puts it in place so that it outlasts a power cut.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        self.file.persist(&self.target)?;
        sync_folder_of(&self.target)
    }

    /// The same, but a file that another process put there first stays.
    pub fn commit_if_absent(self) -> io::Result<()> {
        self.file().sync_all()?;
        match self.file.persist_noclobber(&self.target) {
            Err(failure) if !self.target.exists() => Err(failure.error),
            _ => sync_folder_of(&self.target),
        }
    }

    /// For what can be made again.
    pub fn commit_unsynced(self) -> io::Result<()> {
        Ok(self.file.persist(&self.target).map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::folders::names_in;

    fn mode_of(path: &Path) -> u32 {
        path.symlink_metadata().unwrap().mode() & 0o777
    }

    #[test]
    fn only_a_commit_changes_the_file_and_no_draft_stays() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a");
        let draft = |contents: &[u8]| Draft::in_turn(&file, 0o600).unwrap().write(contents).unwrap();
        fs::write(Draft::path_in_turn(&file), "left by a killed process").unwrap();
        draft(b"first").commit_if_absent().unwrap();
        draft(b"late").commit_if_absent().unwrap();
        drop(draft(b"dropped"));
        assert_eq!((fs::read_to_string(&file).unwrap(), mode_of(&file)), ("first".into(), 0o600));
        draft(b"second").commit().unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "second");
        assert_eq!(names_in(folder.path()), ["a"]);
    }

    #[test]
    fn a_files_mode_is_inherited_whatever_the_umask_and_a_link_is_not_followed() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        let replace = |path, contents: &[u8]| Draft::new(path, 0o600)?.inheriting()?.write(contents)?.commit();
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o666)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        replace(&file, b"new").unwrap();
        replace(&link, b"other").unwrap();
        assert_eq!((fs::read_to_string(&file).unwrap(), mode_of(&file)), ("new".into(), 0o666));
        assert_eq!((fs::read_to_string(&link).unwrap(), mode_of(&link)), ("other".into(), 0o600));
    }
}
