//! Small helpers for skillcell's own folders.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// With the folders above it, each readable by its owner alone.
pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes the folder, and waits for its lock. The turn lasts until the file is dropped, however its holder ends.
pub fn lock_folder(path: &Path) -> io::Result<File> {
    let turn = make_folder(path).and_then(|()| File::open(path))?;
    turn.lock().map(|()| turn)
}

/// The same with a file for a lock, which network file systems need.
pub fn lock_file(path: &Path) -> io::Result<File> {
    let turn = File::options().append(true).create(true).open(path)?;
    turn.lock().map(|()| turn)
}

/// Has the creation, renaming or removal of `path` outlast a power cut.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(path.parent().unwrap_or(path))?.sync_all() {
        // Some shared and network file systems cannot sync a folder.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        synced => synced,
    }
}

/// Sorted, and empty if there is no such folder.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
