//! Each process's current folder. The kernel cannot make a private folder that, under its name in the cell.
//!
//! So a process carries the number of its folder in `RLIMIT_LOCKS`, which Linux has long ignored. Like a current folder,
//! that is shared by threads, copied by `fork` and kept by `execve`. Any value only picks a name from the list.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rustix::io::{Errno, Result};
use rustix::process::Resource;

use super::caller::{Answer, Caller, DONE};
use crate::error::checked;

const MAX_FOLDERS: usize = 100_000;

pub(super) struct Folders {
    first: PathBuf,
    /// Begins with the first.
    all: Vec<Folder>,
    /// Of those that still exist.
    numbers: HashMap<PathBuf, usize>,
    /// The limits that the cell inherits.
    soft: u64,
    hard: u64,
}

struct Folder {
    path: PathBuf,
    is_removed: bool,
}

impl Folders {
    pub fn new(first: &Path) -> Self {
        let limit = rustix::process::getrlimit(Resource::Locks);
        let [soft, hard] = [limit.current, limit.maximum].map(|limit| limit.unwrap_or(libc::RLIM_INFINITY));
        let mut folders = Self { first: first.to_owned(), all: Vec::new(), numbers: HashMap::new(), soft, hard };
        folders.forget();
        folders
    }

    /// Turns a number into a soft limit, and back. The inherited limit is number 0, and none exceeds the hard one.
    fn convert(&self, value: u64) -> u64 {
        self.soft.checked_sub(value).unwrap_or(value)
    }

    fn of(&self, thread: u32) -> Result<&Folder> {
        let number = if self.all.len() == 1 { 0 } else { self.convert(limit_of(thread, None)?.rlim_cur) };
        Ok(self.all.get(number as usize).unwrap_or(&self.all[0]))
    }

    pub fn current(&self, thread: u32) -> Result<&Path> {
        self.of(thread).and_then(|folder| if folder.is_removed { Err(Errno::NOENT) } else { Ok(&*folder.path) })
    }

    /// From a folder that was removed, only `..` leads anywhere.
    pub fn join(&self, thread: u32, relative: &Path) -> Result<PathBuf> {
        let folder = self.of(thread)?;
        if !folder.is_removed {
            return Ok(folder.path.join(relative));
        }
        let above = folder.path.parent().zip(relative.strip_prefix("..").ok());
        above.map(|(parent, rest)| parent.join(rest)).ok_or(Errno::NOENT)
    }

    pub fn set(&mut self, caller: &Caller<'_>, path: PathBuf) -> Result<()> {
        let number = match self.numbers.get(&path) {
            Some(number) => *number,
            None if self.all.len() >= MAX_FOLDERS => return Err(Errno::NOMEM),
            None if self.all.len() as u64 > self.hard => {
                caller.give_up("keep track of the skill's current folder", Errno::OVERFLOW);
                return Err(Errno::OVERFLOW);
            }
            None => self.add(path),
        };
        let limit = libc::rlimit { rlim_cur: self.convert(number as u64), rlim_max: self.hard };
        limit_of(caller.thread, Some(&limit)).map(drop)
    }

    fn add(&mut self, path: PathBuf) -> usize {
        self.numbers.insert(path.clone(), self.all.len());
        self.all.push(Folder { path, is_removed: false });
        self.all.len() - 1
    }

    /// A later folder of that name is another.
    pub fn remove(&mut self, path: &Path) {
        if let Some(number) = self.numbers.remove(path) {
            self.all[number].is_removed = true;
        }
    }

    /// What was at `to` is replaced, unless the two are exchanged.
    pub fn rename(&mut self, from: &Path, to: &Path, exchanges: bool) {
        let moved = |path: &Path, from: &Path, to: &Path| -> Option<PathBuf> {
            Some(to.components().chain(path.strip_prefix(from).ok()?.components()).collect())
        };
        let affected: Vec<_> =
            self.numbers.extract_if(|path, _| path.starts_with(from) || path.starts_with(to)).collect();
        for (path, number) in affected {
            match moved(&path, from, to).or_else(|| moved(&path, to, from).filter(|_| exchanges)) {
                Some(path) => {
                    self.numbers.insert(path.clone(), number);
                    self.all[number].path = path;
                }
                None => self.all[number].is_removed = true,
            }
        }
    }

    pub fn forget(&mut self) {
        self.all.clear();
        self.numbers.clear();
        self.add(self.first.clone());
    }

    /// Answers a `prlimit` for our limit with the inherited one, and changes nothing: that would change the folder.
    pub fn show_limit(&self, caller: &Caller<'_>, into: u64) -> Result<Answer> {
        if into != 0 {
            caller.write(into, [self.soft, self.hard].map(u64::to_ne_bytes).as_flattened())?;
        }
        Ok(DONE)
    }
}

fn limit_of(thread: u32, new: Option<&libc::rlimit>) -> Result<libc::rlimit> {
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    let new = new.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the call reads one `rlimit` unless that is null, and writes one.
    checked(unsafe { libc::prlimit(thread as i32, libc::RLIMIT_LOCKS, new, &mut old) }).map(|_| old)
}
