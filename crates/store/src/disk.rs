//! Files that are replaced whole, and that outlast a power cut.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use skillcell_contract::folders::{self, make_folder};
pub(crate) use skillcell_contract::folders::{names_in, sync_folder_of};
use skillcell_contract::text::hex;
use skillcell_contract::{Draft, Error, ErrorCode, Result};

pub(crate) const FORMAT_VERSION: u32 = 1;
/// Up to this many files are synced one by one. Syncing the whole file system waits for other programs' writes too.
const FEW_CHANGES: usize = 8;

#[derive(Serialize)]
pub(crate) struct Versioned<'a, T> {
    pub format: u32,
    #[serde(flatten)]
    pub contents: &'a T,
}

#[derive(Deserialize)]
struct Format {
    format: u32,
}

pub(crate) fn failed(action: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        let is_full =
            matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge);
        let code = if is_full { ErrorCode::ResourceExhausted } else { ErrorCode::UnexpectedError };
        Error { code, ..Error::unexpected(format_args!("{action} {}", path.display()), error) }
    }
}

pub(crate) fn make_private(folder: &Path) -> Result<()> {
    make_folder(folder).map_err(failed("make", folder))
}

pub fn lock_folder(folder: &Path) -> Result<File> {
    folders::lock_folder(folder).map_err(failed("lock", folder))
}

/// A file that is there keeps its mode, and a link to it stays a link. The caller holds a lock.
pub(crate) fn replace(path: &Path, contents: &[u8], mode: u32, check: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let draft = || Draft::in_turn(&real, mode)?.inheriting()?.write(contents);
    let draft = draft().map_err(failed("write", path))?;
    check(draft.path())?;
    draft.commit().map_err(failed("write", path))
}

/// Replaces or, for `None`, removes files in a folder whose lock the caller holds. Each change is whole, and all outlast
/// a power cut.
pub fn replace_all(folder: &Path, changes: &[(PathBuf, Option<Vec<u8>>)]) -> io::Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    // As paths, since there may be more of them than a process can hold open.
    let draft_of = Draft::path_in_turn;
    let (handle, is_many) = (File::open(folder)?, changes.len() > FEW_CHANGES);
    for (file, contents) in changes {
        let Some(contents) = contents else { continue };
        let mut draft = File::options().write(true).create(true).truncate(true).mode(0o600).open(draft_of(file))?;
        draft.write_all(contents).and_then(|()| if is_many { Ok(()) } else { draft.sync_all() })?;
    }
    if is_many {
        skillcell_sandbox::os::sync_file_system(folder)?;
    }
    for (file, contents) in changes {
        match if contents.is_some() { std::fs::rename(draft_of(file), file) } else { std::fs::remove_file(file) } {
            Err(error) if contents.is_none() && error.kind() == io::ErrorKind::NotFound => {}
            done => done?,
        }
    }
    handle.sync_all()
}

pub(crate) fn to_text<T: Serialize>(contents: &T) -> Result<Vec<u8>> {
    let text = serde_json::to_vec_pretty(&Versioned { format: FORMAT_VERSION, contents });
    text.map(|text| [text, b"\n".to_vec()].concat()).map_err(|error| Error::unexpected("write JSON", error))
}

/// The error completes "cannot read FILE: ".
pub(crate) fn from_text<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    match serde_json::from_slice(text).map_err(|error| error.to_string())? {
        Format { format: FORMAT_VERSION } => serde_json::from_slice(text).map_err(|error| error.to_string()),
        Format { format } => Err(format!("it has format {format}, which takes a later skillcell")),
    }
}

/// Writes one of skillcell's own JSON files, with its format's version.
pub fn write_stored<T: Serialize>(path: &Path, contents: &T) -> Result<()> {
    make_private(path.parent().unwrap_or(path))?;
    replace(path, &to_text(contents)?, 0o600, |_| Ok(()))
}

/// `None` if there is no such file.
pub fn read_stored<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match std::fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        read => (read.map_err(|error| error.to_string()).and_then(|text| from_text(&text)).map(Some))
            .map_err(|cause| Error::unexpected(format_args!("read {}", path.display()), cause)),
    }
}

pub(crate) fn remove(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.and_then(|()| sync_folder_of(path)).map_err(failed("remove", path)),
    }
}

/// A regular file of at most `limit` bytes.
pub(crate) fn read_limited(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    match path.metadata()? {
        file if !file.is_file() => Err(io::Error::other("it is not a regular file")),
        file if file.len() > limit => Err(io::Error::other(format!("it is larger than {} KiB", limit >> 10))),
        _ => std::fs::read(path),
    }
}

pub(crate) fn id_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex(&Sha256::digest(bytes)))
}

/// The digits of an id, if that is what it is.
pub(crate) fn digits(id: &str) -> Option<&str> {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    id.strip_prefix("sha256:").filter(|digits| digits.len() == 64 && digits.bytes().all(is_digit))
}

/// The SHA-256 of a file, and its size.
pub fn hash_file(path: &Path) -> io::Result<(String, u64)> {
    copy_and_hash(File::open(path)?, io::sink())
}

pub(crate) fn copy_and_hash(mut file: File, mut copy: impl Write) -> io::Result<(String, u64)> {
    let (mut hasher, mut size) = (Sha256::new(), 0);
    let mut piece = vec![0; file.metadata()?.len().clamp(1, 1 << 18) as usize];
    loop {
        match file.read(&mut piece)? {
            0 => return Ok((hex(&hasher.finalize()), size)),
            length => {
                hasher.update(&piece[..length]);
                copy.write_all(&piece[..length])?;
                size += length as u64;
            }
        }
    }
}
