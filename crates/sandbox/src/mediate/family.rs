//! A cell's processes are the descendants of its first, which adopts every orphan.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use crate::usage::{Proc, field};

/// More than a cell may have, so that no search goes on for ever.
const MAX_PROCESSES: usize = 1 << 15;

pub(super) struct Family {
    /// The host's.
    pub root: OwnedFd,
    pub first: u32,
}

pub(super) struct Kin {
    pub parent: u32,
    pub group: u32,
    pub terminal: u32,
}

impl Family {
    pub fn new(first: Pid) -> Result<Self> {
        let root = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { root, first: first.as_raw_pid() as u32 })
    }

    pub fn proc(&self) -> Proc<'_> {
        Proc(self.root.as_fd())
    }

    /// Without the first.
    pub fn members(&self) -> Vec<u64> {
        let proc = self.proc();
        let add_children = |pid: u64, thread: u64, members: &mut Vec<u64>| {
            let list = proc.read(&format!("proc/{pid}/task/{thread}/children")).unwrap_or_default();
            members.extend(list.split_whitespace().filter_map(|child| child.parse::<u64>().ok()));
        };
        let (mut members, mut next) = (Vec::new(), 0);
        add_children(self.first.into(), self.first.into(), &mut members);
        while let Some(&pid) = members.get(next).filter(|_| next < MAX_PROCESSES) {
            for thread in proc.numbers_in(&format!("proc/{pid}/task")) {
                add_children(pid, thread, &mut members);
            }
            next += 1;
        }
        members.sort_unstable();
        members.dedup();
        members
    }

    pub fn kin(&self, pid: u32) -> Option<Kin> {
        let status = self.proc().read(&format!("proc/{pid}/stat"))?;
        let mut fields = status.rsplit_once(')')?.1.split_whitespace().skip(1).map(|field| field.parse::<i64>().ok());
        let mut next = || Some(fields.next()?? as u32);
        let (parent, group, _session, terminal) = (next()?, next()?, next()?, next()?);
        Some(Kin { parent, group, terminal })
    }

    /// `ESRCH` unless it is a process or thread of the cell's.
    pub fn require(&self, pid: u32) -> Result<()> {
        let mut at = pid;
        for _ in 0..MAX_PROCESSES {
            match self.kin(at).map(|kin| kin.parent) {
                Some(parent) if parent == self.first => return Ok(()),
                Some(0) => break,
                Some(parent) => at = parent,
                // An ancestor has just ended, and its children have another parent now.
                None if at != pid => at = pid,
                None => break,
            }
        }
        Err(Errno::SRCH)
    }

    pub fn share_process(&self, thread: u32, other: u32) -> bool {
        thread == other
            || rustix::fs::statat(&self.root, format!("proc/{thread}/task/{other}"), AtFlags::empty()).is_ok()
    }

    pub fn process_of(&self, thread: u32) -> Result<u32> {
        field(&self.status(thread)?, "Tgid:").map(|pid| pid as u32).ok_or(Errno::SRCH)
    }

    pub fn umask_of(&self, thread: impl std::fmt::Display) -> Result<u32> {
        let status = self.status(thread)?;
        let umask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
        umask.and_then(|umask| u32::from_str_radix(umask.trim(), 8).ok()).ok_or(Errno::SRCH)
    }

    pub fn status(&self, thread: impl std::fmt::Display) -> Result<String> {
        self.proc().read(&format!("proc/{thread}/status")).ok_or(Errno::SRCH)
    }

    /// Each open descriptor's link below the root, with its text.
    pub fn descriptors(&self) -> impl Iterator<Item = (String, Vec<u8>)> {
        let links = self.members().into_iter().flat_map(|pid| {
            self.proc().numbers_in(&format!("proc/{pid}/fd")).into_iter().map(move |fd| format!("proc/{pid}/fd/{fd}"))
        });
        links.filter_map(|link| {
            let text = rustix::fs::readlinkat(&self.root, &link, Vec::new()).ok()?;
            Some((link, text.into_bytes()))
        })
    }
}
