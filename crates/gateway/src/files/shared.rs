//! What is done with a caller's files, whether they are in its workspace or in a bucket.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use skillcell_contract::{Error, Result};
use skillcell_harness::Reply;
use skillcell_registry::Objects;

use super::bucket::Mirror;
use super::workspace::Entry;
use super::{Files, Upload};
use crate::Caller;

/// Callers take turns at their copies by a hash of their names, which bounds the number of locks.
const TURNS: usize = 4096;

pub(super) struct Shared {
    objects: Arc<Objects>,
    hasher: RandomState,
    turns: Vec<Mutex<()>>,
}

impl Shared {
    pub fn new(objects: Arc<Objects>) -> Self {
        Self { objects, hasher: RandomState::new(), turns: (0..TURNS).map(|_| Mutex::default()).collect() }
    }
}

impl Files {
    pub(crate) fn are_shared(&self) -> bool {
        self.bucket.is_some()
    }

    fn mirror(&self, caller: &Caller) -> Result<Option<Mirror<'_>>> {
        let Some(shared) = self.bucket.as_ref().filter(|_| caller.remote) else { return Ok(None) };
        let turn = &shared.turns[shared.hasher.hash_one(&caller.name) as usize % TURNS];
        Ok(Some(Mirror::open(&shared.objects, turn, &caller.name, self.workspace(caller)?)))
    }

    /// Brings what a run may read up to date. The empty path is all of the workspace.
    pub(crate) fn fetch(&self, caller: &Caller, paths: &[&str], writes: bool) -> Result<()> {
        let Some(mut mirror) = self.mirror(caller)? else { return Ok(()) };
        let objects = mirror.fetch(paths)?;
        if writes { mirror.check_room(&objects, "", 0) } else { Ok(()) }
    }

    pub(crate) fn store_changes(&self, caller: &Caller) -> Result<()> {
        self.mirror(caller)?.map_or(Ok(()), |mut mirror| mirror.store_changes())
    }

    /// No call succeeds until other replicas can read what it wrote. What is not stored now goes with a later call's.
    pub(crate) fn store_outputs(&self, caller: &Caller, writes: bool, reply: &mut Reply) {
        if (writes || reply.meta.replayed || !reply.meta.files.is_empty())
            && let Err(error) = self.store_changes(caller)
            && reply.outcome.is_ok()
        {
            reply.outcome = Err(Error { retryable: !reply.meta.is_spent, ..error });
        }
    }

    pub(crate) fn read(&self, caller: &Caller, path: &str) -> Result<File> {
        let mut mirror = self.mirror(caller)?;
        mirror.as_mut().map(|mirror| mirror.fetch(&[path])).transpose()?;
        self.workspace(caller)?.read(path)
    }

    /// The files below `folder`, and whether that is all of them.
    pub(crate) fn list(&self, caller: &Caller, folder: &str) -> Result<(Vec<Entry>, bool)> {
        match self.mirror(caller)? {
            Some(mirror) => Ok((mirror.list(folder)?, true)),
            None => self.workspace(caller)?.list(folder),
        }
    }

    pub(crate) fn start_upload(&self, caller: &Caller, path: &str, announced_bytes: u64) -> Result<Upload> {
        // Copies of what has been deleted must not count against the quota.
        self.fetch(caller, &[], false)?;
        Upload::start(self.workspace(caller)?, path, announced_bytes)
    }

    /// The file, and whether it replaced another.
    pub(crate) fn finish_upload(&self, caller: &Caller, upload: Upload) -> Result<(Entry, bool)> {
        match self.mirror(caller)? {
            Some(mut mirror) => mirror.finish_upload(upload),
            None => upload.finish(),
        }
    }

    pub(crate) fn delete(&self, caller: &Caller, path: &str) -> Result<()> {
        match self.mirror(caller)? {
            Some(mut mirror) => mirror.delete(path),
            None => self.workspace(caller)?.delete(path),
        }
    }
}
