//! Appends to the log, which other processes append to and rotate as well.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell_contract::{Error, ErrorCode, Result, text};

use super::chain::{Link, SEAL_BYTES, Sealed, archive_path, archives, identity, seal};
use super::{Key, LOG, cannot};
use crate::home::make_folder;

const DEFAULT_FILE_KB: u64 = 64 << 10;

pub(super) struct Writer {
    home: PathBuf,
    path: PathBuf,
    file: Arc<File>,
    identity: (u64, u64),
    /// The last line that this process knows of.
    last: Link,
    /// The file's length after that line. If it is still that, nobody else has written.
    length: Option<u64>,
    max_bytes: u64,
    /// How many full logs to keep. `None` is all.
    keep: Option<u64>,
    syncs: bool,
}

fn setting(name: &str, least: u64) -> Result<Option<u64>> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let value = value.to_string_lossy();
    value.trim().parse().ok().filter(|number| *number >= least).map(Some).ok_or_else(|| {
        let message = format!("${name} must be a whole number from {least} up, not `{}`", text::shorten(&value, 40));
        Error::new(ErrorCode::UnexpectedError, message)
    })
}

fn open(home: &Path, path: &Path) -> io::Result<(Arc<File>, (u64, u64))> {
    let open = || OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path);
    let file = open().or_else(|_| make_folder(home).and_then(|()| open()))?;
    let identity = identity(&file.metadata()?);
    Ok((file.into(), identity))
}

/// The last sealed line, and whether the file ends with a line break.
fn read_end(mut file: &File, length: u64) -> io::Result<(Option<Link>, bool)> {
    let mut end = vec![0; length.min(SEAL_BYTES) as usize];
    let start = length - end.len() as u64;
    file.read_exact_at(&mut end, start)?;
    let is_whole = end.last().is_none_or(|last| *last == b'\n');
    let mut last = Sealed::parse(&end).map(|line| line.link);
    if last.is_none() && length > 0 {
        file.rewind()?;
        for line in BufReader::new(file).split(b'\n') {
            last = Sealed::parse(&line?).map(|line| line.link).or(last);
        }
    }
    Ok((last, is_whole))
}

impl Writer {
    pub fn open(home: &Path) -> Result<Self> {
        let path = home.join(LOG);
        let (file, identity) = open(home, &path).map_err(|error| cannot("open", &path, error))?;
        Ok(Self {
            max_bytes: setting("SKILLCELL_AUDIT_FILE_KB", 1)?.unwrap_or(DEFAULT_FILE_KB).saturating_mul(1024),
            keep: setting("SKILLCELL_AUDIT_KEEP", 1)?,
            syncs: setting("SKILLCELL_AUDIT_SYNC", 0)?.is_some_and(|value| value > 0),
            home: home.to_owned(),
            path,
            file,
            identity,
            last: Link::ORIGIN,
            length: None,
        })
    }

    /// Returns the file if it is to be synced.
    pub fn append(&mut self, object: Vec<u8>, key: &Key) -> Result<Option<Arc<File>>> {
        let written = self.lock_end().and_then(|(length, is_whole)| self.write(object, key, length, is_whole));
        // Not by closing it, since a cell's first process may have a copy of the descriptor.
        let unlocked = self.file.unlock();
        written.and(unlocked).map_err(|error| cannot("write", &self.path, error))?;
        Ok(self.syncs.then(|| Arc::clone(&self.file)))
    }

    /// Locks the file that has the log's name and room for a line. Returns its length, and whether its last line is whole.
    fn lock_end(&mut self) -> io::Result<(u64, bool)> {
        loop {
            match self.file.lock() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                locked => locked?,
            }
            if let Some(named) = self.path.metadata().ok().filter(|named| identity(named) == self.identity) {
                let is_whole = self.length == Some(named.len()) || self.catch_up(named.len())?;
                if named.len() < self.max_bytes || !self.rotate()? {
                    return Ok((named.len(), is_whole));
                }
            }
            self.file.unlock()?;
            (self.file, self.identity) = open(&self.home, &self.path)?;
            self.length = None;
        }
    }

    fn catch_up(&mut self, length: u64) -> io::Result<bool> {
        let (mut last, is_whole) = read_end(&self.file, length)?;
        if let Some((_, path)) = last.is_none().then(|| archives(&self.home).pop()).flatten() {
            let file = File::open(path)?;
            last = read_end(&file, file.metadata()?.len())?.0;
        }
        // After lines were deleted, going on from the last that is known leaves a gap for `verify` to find.
        self.last = last.filter(|last| last.number >= self.last.number).unwrap_or(self.last);
        Ok(is_whole)
    }

    /// False if its new name is taken, which the next line changes.
    fn rotate(&self) -> io::Result<bool> {
        let archive = archive_path(&self.home, self.last.number);
        if archive.try_exists()? {
            return Ok(false);
        }
        std::fs::rename(&self.path, archive)?;
        if let Some(keep) = self.keep {
            for (_, old) in archives(&self.home).iter().rev().skip(keep as usize) {
                // Another process may have come first.
                let _ = std::fs::remove_file(old);
            }
        }
        Ok(true)
    }

    fn write(&mut self, mut line: Vec<u8>, key: &Key, length: u64, is_whole: bool) -> io::Result<()> {
        let link = seal(&mut line, self.last, key);
        if !is_whole {
            line.insert(0, b'\n');
        }
        // A full disk leaves no half line.
        (&*self.file).write_all(&line).inspect_err(|_| _ = self.file.set_len(length))?;
        if length == 0 && self.syncs {
            File::open(&self.home)?.sync_all()?;
        }
        (self.last, self.length) = (link, Some(length + line.len() as u64));
        Ok(())
    }
}
