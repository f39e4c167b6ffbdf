//! Keeps remote callers' files in a bucket. A replica's workspace is then a copy of those that its calls have needed.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};
use skillcell_contract::{Draft, Error, ErrorCode, PathAccess, Result};
use skillcell_registry::{Object, Objects};

use super::upload::DRAFT;
use super::workspace::{Entry, failed};
use super::{Upload, Workspace};
use crate::util::{busy, invalid, lock, sha256};

const FORMAT_VERSION: u32 = 1;

/// One caller's copy, held so that nothing else brings it up to date meanwhile.
pub(super) struct Mirror<'a> {
    bucket: &'a Objects,
    /// The caller's, in the bucket.
    folder: String,
    workspace: Workspace,
    index: Index,
    _turn: MutexGuard<'a, ()>,
}

/// The files that were last the same here and in the bucket. Any other local file is a change to be stored.
#[derive(Default, Deserialize, Serialize)]
struct Index {
    version: u32,
    /// The bucket's tag, and the local file's stamp. Both are empty while the file is being fetched.
    files: BTreeMap<String, (String, String)>,
}

pub(super) fn unavailable(cause: impl std::fmt::Display) -> Error {
    busy(ErrorCode::ServiceUnavailable, format!("cannot use the bucket of files: {cause}"))
}

/// What the bucket's client says may name the operator's hosts.
fn hidden(error: Error) -> Error {
    match error.message.strip_prefix("cannot reach ").and_then(|rest| rest.split_once(": ")) {
        Some((_, cause)) => unavailable(cause),
        None => unavailable(error.message),
    }
}

/// It stays the same when a volume is mounted again, or given another owner.
fn stamp(file: &std::fs::Metadata) -> String {
    format!("{} {} {}.{}", file.ino(), file.size(), file.mtime(), file.mtime_nsec())
}

impl<'a> Mirror<'a> {
    pub fn open(bucket: &'a Objects, turn: &'a Mutex<()>, caller: &str, workspace: Workspace) -> Self {
        let (_turn, folder) = (lock(turn), format!("v{FORMAT_VERSION}/{}/", &sha256(caller)[..32]));
        let index = std::fs::read(index_file(&workspace)).ok().and_then(|text| serde_json::from_slice(&text).ok());
        let mut mirror = Self { bucket, folder, workspace, index: index.unwrap_or_default(), _turn };
        mirror.drop_unfinished();
        mirror
    }

    fn drop_unfinished(&mut self) {
        let unfinished = self.index.files.extract_if(.., |_, (_, stamp)| stamp.is_empty());
        unfinished.for_each(|(path, _)| _ = self.workspace.read(&path).and_then(|_| self.workspace.delete(&path)));
    }

    fn save(&mut self) -> Result<()> {
        self.index.version = FORMAT_VERSION;
        let (file, text) = (index_file(&self.workspace), serde_json::json!(self.index).to_string());
        let save = || Draft::in_turn(&file, 0o600)?.write(text.as_bytes())?.commit_unsynced();
        save().map_err(|error| Error::unexpected("note which files are copies", error))
    }

    fn key(&self, path: &str) -> String {
        format!("{}{path}", self.folder)
    }

    fn local_stamp(&self, path: &str) -> Option<String> {
        self.workspace.read(path).ok()?.metadata().ok().as_ref().map(stamp)
    }

    fn below(&self, name: &str) -> Result<(PathBuf, Vec<Object>)> {
        Ok((self.workspace.allowed(name, PathAccess::Read)?, self.bucket.list(&self.folder).map_err(hidden)?))
    }

    /// Drops the copies that are out of date, and fetches what is at or below each `wanted` path. Returns all that the
    /// bucket has. A local change that is not stored yet stays.
    pub fn fetch(&mut self, wanted: &[&str]) -> Result<Vec<Object>> {
        let wanted: Vec<_> = wanted.iter().filter_map(|it| self.workspace.allowed(it, PathAccess::Read).ok()).collect();
        let (_, objects) = self.below("")?;
        let tags: BTreeMap<&str, &str> = objects.iter().map(|object| (&*object.path, &*object.tag)).collect();
        let is_stale = |(path, (tag, _)): &(&String, &(String, String))| tags.get(path.as_str()) != Some(&tag.as_str());
        let stale = Vec::from_iter(self.index.files.iter().filter(is_stale).map(|(path, _)| path.clone()));
        for path in stale {
            if self.index.files.remove(&path).map(|(_, stamp)| stamp) == self.local_stamp(&path) {
                self.workspace.delete(&path)?;
            }
        }
        let is_missing = |path: &&String| {
            wanted.iter().any(|wanted| Path::new(path).starts_with(wanted))
                && !self.index.files.contains_key(*path)
                && self.local_stamp(path).is_none()
        };
        let missing = Vec::from_iter(objects.iter().map(|object| &object.path).filter(is_missing));
        if !missing.is_empty() {
            // Or after a crash a copy would pass for a change, and take the place of a later file.
            self.index.files.extend(missing.iter().map(|path| ((*path).clone(), Default::default())));
            self.save()?;
        }
        missing.into_iter().try_for_each(|path| self.download(path))?;
        // An output may be meant for a folder that only other files are in.
        for path in &wanted {
            if path.parent().is_some_and(|folder| objects.iter().any(|it| Path::new(&it.path).starts_with(folder))) {
                let _ = self.workspace.parent(path, true);
            }
        }
        Ok(objects)
    }

    fn download(&mut self, path: &str) -> Result<()> {
        let Some((tag, mut content)) = self.bucket.get(&self.key(path)).map_err(hidden)? else { return Ok(()) };
        // A folder that had this name is left over, once all its files are gone.
        if self.workspace.list(path).is_ok_and(|(files, _)| files.is_empty()) {
            self.workspace.delete(path)?;
        }
        // The quota was applied when it was stored.
        let mut copy = Upload::start(Workspace::open(&self.workspace.path, None, u64::MAX)?, path, 0)?;
        let mut piece = vec![0; 256 << 10];
        while let read @ 1.. = content.read(&mut piece).map_err(|error| unavailable(error.kind()))? {
            copy.write(&piece[..read])?;
        }
        copy.finish()?;
        self.index.files.extend(self.local_stamp(path).map(|stamp| (path.to_owned(), (tag, stamp))));
        Ok(())
    }

    fn store_file(&mut self, path: &str) -> Result<()> {
        let Ok(file) = self.workspace.read(path) else { return Ok(()) };
        let before = file.metadata().map_err(|error| failed(path, &error))?;
        if self.index.files.get(path).is_none_or(|(_, known)| *known != stamp(&before)) {
            let tag = self.bucket.put(&self.key(path), file, before.len()).map_err(hidden)?;
            self.index.files.insert(path.to_owned(), (tag, stamp(&before)));
        }
        Ok(())
    }

    /// Stores what calls have written, and deletes what they have deleted.
    pub fn store_changes(&mut self) -> Result<()> {
        let gone = Vec::from_iter(self.index.files.keys().filter(|path| self.local_stamp(path).is_none()).cloned());
        for path in gone {
            self.bucket.delete(&self.key(&path)).map_err(hidden)?;
            self.index.files.remove(&path);
        }
        let (files, _) = self.workspace.list("")?;
        files.iter().filter(|file| !file.path.contains(DRAFT)).try_for_each(|file| self.store_file(&file.path))
    }

    /// The quota, by what the bucket holds, if `added` bytes take the place of the file `replaced`.
    pub fn check_room(&self, objects: &[Object], replaced: &str, added: u64) -> Result<()> {
        let others = objects.iter().filter(|object| object.path != replaced);
        self.workspace.check_totals(others.clone().map(|object| object.size).sum::<u64>() + added, others.count())
    }

    /// The bucket has the file before the workspace does, so a failure changes nothing.
    pub fn finish_upload(&mut self, upload: Upload) -> Result<(Entry, bool)> {
        let (objects, (path, draft)) = (self.fetch(&[])?, upload.draft()?);
        let size = draft.metadata().map_err(|error| failed(&path, &error))?.len();
        let nests =
            |other: &&Object| Path::new(&other.path).starts_with(&path) || Path::new(&path).starts_with(&other.path);
        let replaces = match objects.iter().find(nests) {
            Some(other) if other.path != path => return Err(invalid(format!("`{}` is in the way", other.path))),
            same => same.is_some(),
        };
        self.check_room(&objects, &path, size)?;
        let tag = self.bucket.put(&self.key(&path), draft, size).map_err(hidden)?;
        let (entry, _) = upload.finish()?;
        self.index.files.extend(self.local_stamp(&path).map(|stamp| (path, (tag, stamp))));
        Ok((entry, replaces))
    }

    pub fn list(&self, name: &str) -> Result<Vec<Entry>> {
        let (folder, mut objects) = self.below(name)?;
        objects.retain(|object| Path::new(&object.path).starts_with(&folder));
        if objects.is_empty() && folder != Path::new("") {
            return Err(failed(name, &rustix::io::Errno::NOENT.into()));
        }
        objects.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(objects.into_iter().map(|it| Entry { path: it.path, size: it.size, modified: Some(it.modified) }).collect())
    }

    pub fn delete(&mut self, name: &str) -> Result<()> {
        let (path, mut objects) = self.below(name)?;
        objects.retain(|object| path.file_name().is_some() && Path::new(&object.path).starts_with(&path));
        objects.iter().try_for_each(|object| self.bucket.delete(&self.key(&object.path))).map_err(hidden)?;
        self.index.files.retain(|known, _| path.file_name().is_none() || !Path::new(known).starts_with(&path));
        self.workspace.delete(name).or_else(|error| if objects.is_empty() { Err(error) } else { Ok(()) })
    }
}

fn index_file(workspace: &Workspace) -> PathBuf {
    workspace.path.with_file_name("index.json")
}

impl Drop for Mirror<'_> {
    fn drop(&mut self) {
        self.drop_unfinished();
        // What it fails to note is fetched, or stored, once more.
        let _ = self.save();
    }
}
