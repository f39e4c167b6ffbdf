//! The first process of a cell with no namespaces. It does what the kernel does when a PID namespace and a tmpfs end.

use std::cell::OnceCell;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RawDir};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;
use rustix::process::{Pid, Signal, WaitOptions};

use super::commands::reap;
use super::memory::Memory;
use super::mounts::locate;
use super::{Failure, cannot, exit, new_rules};
use crate::Isolation;
use crate::landlock::Ruleset;
use crate::script::{Action, Step};

/// Deeper folders are moved to the top, and emptied from there.
const MAX_DEPTH: usize = 16;

pub(super) struct Keeper {
    pub rules: Ruleset,
    pid: Pid,
    /// The kernel's list of this process's children, which takes in every orphan of the cell.
    children: OwnedFd,
    storage: OnceCell<Memory>,
}

impl Keeper {
    pub fn new() -> std::result::Result<Self, Failure<'static>> {
        let rules = new_rules(Isolation::Landlock)?;
        // So that `killall skillcell` leaves it to clear up.
        let _ = rustix::thread::set_name(c"cell-keeper");
        let pid = rustix::process::getpid();
        rustix::process::set_child_subreaper(Some(pid)).map_err(cannot("adopt orphans"))?;
        let children = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        let children = children.map_err(cannot("list a process's children"))?;
        Ok(Self { rules, pid, children, storage: OnceCell::new() })
    }

    /// Has the calling child die with the keeper. Otherwise it would hold the channel open, and wait for ever.
    pub fn tie_child(&self) -> Result<()> {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if rustix::process::getppid() != Some(self.pid) {
            exit();
        }
        Ok(())
    }

    pub fn apply(&self, step: &Step<'_>) -> Result<()> {
        match step.action {
            Action::AllowHost => match locate(CWD, step.text) {
                Err(Errno::NOENT) => Ok(()),
                found => self.rules.allow(found?.as_fd(), step.rights),
            },
            Action::KeepStorage => {
                self.storage.set(Memory::copy_of(step.text.to_bytes_with_nul())?).map_err(|_| Errno::EXIST)
            }
            _ => Err(Errno::INVAL),
        }
    }

    /// A child's number cannot be another process's before it is reaped, and its whole group goes in one step.
    pub fn kill_children(&self) {
        let mut list = [0; 4096];
        let length = rustix::io::pread(&self.children, &mut list, 0).unwrap_or(0);
        let whole = list[..length].split_inclusive(|byte| *byte == b' ').filter_map(|word| word.strip_suffix(b" "));
        for child in whole.filter_map(|word| Pid::from_raw(str::from_utf8(word).ok()?.parse().ok()?)) {
            let group = rustix::process::getpgid(Some(child)).ok().filter(|group| *group != self.pid);
            let _ = group.map(|group| rustix::process::kill_process_group(group, Signal::KILL));
            let _ = rustix::process::kill_process(child, Signal::KILL);
        }
    }

    /// Returns once no descendant is left, with their number.
    pub fn end_all(&self) -> usize {
        let next_generation = || {
            self.kill_children();
            reap(WaitOptions::empty()).map(|_| 1 + std::iter::from_fn(|| reap(WaitOptions::NOHANG)).count())
        };
        std::iter::from_fn(next_generation).sum()
    }

    /// The private files stay for as long as the supervisor does.
    pub fn leave(&self, channel: BorrowedFd<'_>) -> ! {
        self.end_all();
        let _ = rustix::net::shutdown(channel, rustix::net::Shutdown::Write);
        while matches!(rustix::io::read(channel, &mut [0; 512]), Ok(1..) | Err(Errno::INTR)) {}
        self.storage.get().and_then(|path| CStr::from_bytes_with_nul(path).ok()).into_iter().for_each(remove_storage);
        exit()
    }
}

/// Removes a folder of any depth, whatever the modes in it. Nothing may be changing it.
pub(crate) fn remove_storage(path: &CStr) {
    let Ok(top) = open_folder(CWD, path) else { return };
    let mut moved = 0;
    while empty(top.as_fd(), top.as_fd(), MAX_DEPTH, &mut moved)
        && rustix::fs::unlinkat(CWD, path, AtFlags::REMOVEDIR) == Err(Errno::NOTEMPTY)
        && rustix::fs::seek(&top, rustix::fs::SeekFrom::Start(0)).is_ok()
    {}
}

/// Says whether it got anywhere.
fn empty(folder: BorrowedFd<'_>, top: BorrowedFd<'_>, depth_left: usize, moved: &mut u64) -> bool {
    let mut buffer = [MaybeUninit::uninit(); 2048];
    let mut entries = RawDir::new(folder, &mut buffer);
    let (mut has_removed, mut is_empty) = (false, true);
    while let Some(Ok(entry)) = entries.next() {
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        is_empty = false;
        has_removed |= match rustix::fs::unlinkat(folder, name, AtFlags::empty()) {
            Err(Errno::ISDIR) if rustix::fs::unlinkat(folder, name, AtFlags::REMOVEDIR).is_ok() => true,
            Err(Errno::ISDIR) => {
                let _ = rustix::fs::chmodat(folder, name, Mode::RWXU, AtFlags::empty());
                if depth_left == 0 {
                    *moved += 1;
                    rustix::fs::renameat(folder, name, top, DecInt::new(*moved)).is_ok()
                } else {
                    open_folder(folder, name).is_ok_and(|inner| empty(inner.as_fd(), top, depth_left - 1, moved))
                        | rustix::fs::unlinkat(folder, name, AtFlags::REMOVEDIR).is_ok()
                }
            }
            removed => removed.is_ok(),
        };
    }
    has_removed || is_empty && depth_left == MAX_DEPTH
}

fn open_folder(from: BorrowedFd<'_>, name: &CStr) -> Result<OwnedFd> {
    rustix::fs::openat(from, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}
