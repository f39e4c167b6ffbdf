//! skillcell's own folder, readable by its owner alone.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub(crate) use skillcell_contract::folders::make_folder;
pub(crate) use skillcell_contract::text::hex;
use skillcell_contract::{Draft, Error, Result};
pub use skillcell_sandbox::os::random_bytes;

/// `$SKILLCELL_HOME`, or `skillcell` under the XDG data folder.
pub fn default_home() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data = || {
        variable("XDG_DATA_HOME")
            .filter(|data| data.is_absolute())
            .or_else(|| Some(std::env::home_dir()?.join(".local/share")))
    };
    let home = variable("SKILLCELL_HOME").or_else(|| Some(data()?.join("skillcell")));
    let home = home.ok_or_else(|| io::Error::other("the user has no home")).and_then(std::path::absolute);
    home.map_err(|error| Error::unexpected("find skillcell's folder", error).with_hint("Set SKILLCELL_HOME."))
}

/// Opens a file for appending, creating it and its folders as needed.
pub(crate) fn append_to(path: &Path) -> io::Result<File> {
    let open = || OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    open().or_else(|_| make_folder(path.parent().unwrap_or(path)).and_then(|()| open()))
}

/// The next contents of a private file, whose folders are created as needed.
pub(crate) fn draft_of(path: &Path, contents: &[u8]) -> io::Result<Draft> {
    make_folder(path.parent().unwrap_or(path))?;
    Draft::new(path, 0o600)?.write(contents)
}
