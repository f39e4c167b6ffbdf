//! One skill's environments on disk: which are finished, which are in use, and which can go.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use skillcell_contract::Result;

use super::install::{make_folder, on_disk};
use super::{Environment, FORMAT_VERSION, RECORD, Record, names_in, short_hex};

/// Besides any that are in use. `--with` goes back and forth.
const KEPT_ENVIRONMENTS: usize = 8;

pub(super) struct Shelf {
    folder: PathBuf,
    /// The kernel lets go of it when its holder ends, however that happens.
    lock: File,
}

impl Shelf {
    pub fn of(environment: &Environment) -> Result<Self> {
        let folder = make_folder(environment.folder.parent().expect("an environment is on a shelf").to_owned())?;
        Ok(Self { lock: File::open(&folder).map_err(on_disk(&folder))?, folder })
    }

    pub fn try_lock(&self) -> Result<bool> {
        match self.lock.try_lock() {
            Err(TryLockError::Error(error)) => Err(on_disk(&self.folder)(error)),
            locked => Ok(locked.is_ok()),
        }
    }

    /// Removes what was interrupted, and the oldest of the rest.
    pub fn prune(&self) {
        self.keep(KEPT_ENVIRONMENTS - 1);
    }

    fn keep(&self, newest: usize) {
        let finished = |folder: &Path| read_record(folder).and(folder.join(RECORD).metadata().ok()?.modified().ok());
        let folders = names_in(&self.folder).into_iter().map(|name| self.folder.join(name));
        let mut folders: Vec<_> = folders.map(|folder| (finished(&folder), folder)).collect();
        folders.sort_by(|a, b| b.cmp(a));
        for (index, (finished, folder)) in folders.iter().enumerate() {
            let record = File::open(folder.join(RECORD));
            let is_free = || !record.as_ref().is_ok_and(|record| record.try_lock().is_err());
            if (finished.is_none() || index >= newest) && is_free() {
                let _ = fs::remove_file(folder.join(RECORD));
                // The cell of a killed installation may not be quite gone. It then writes under the new name.
                let aside = folder.with_extension(format!("{}", std::process::id()));
                remove(if fs::rename(folder, &aside).is_ok() { &aside } else { folder });
            }
        }
    }
}

pub(super) fn place(home: &Path, name: &str, source: &str) -> PathBuf {
    home.join("environments").join(format!("{name}-{}", short_hex(&Sha256::digest(source))))
}

/// Those of the skill from that source, unless they are in use.
pub fn remove_environments(home: &Path, name: &str, source: &str) {
    let folder = place(home, name, source);
    if let Some(lock) = File::open(&folder).ok().filter(|lock| lock.try_lock().is_ok()) {
        Shelf { folder, lock }.keep(0);
    }
}

/// Its environment is not pruned for as long as the record is held.
pub(super) fn read_record(folder: &Path) -> Option<Record> {
    let file = File::open(folder.join(RECORD)).ok().filter(|file| file.try_lock_shared().is_ok())?;
    let record: Record = serde_json::from_reader(io::BufReader::new(&file)).ok()?;
    (record.format == FORMAT_VERSION).then(|| Record { _in_use: Some(Arc::new(file)), ..record })
}

/// The record must not reach the disk ahead of what it vouches for. Half of one does not parse.
pub(super) fn seal(folder: &Path, record: &Record) -> io::Result<()> {
    skillcell_sandbox::os::sync_file_system(folder)?;
    fs::write(folder.join(RECORD), serde_json::to_vec_pretty(record)?)
}

/// Whatever is left is tried again by the next installation.
pub(super) fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_ok() {
        return;
    }
    // Builds leave folders that even their owner cannot write.
    let mut pending = vec![folder.to_owned()];
    while let Some(folder) = pending.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        pending.extend(entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir())).map(|entry| entry.path()));
    }
    let _ = fs::remove_dir_all(folder);
}
