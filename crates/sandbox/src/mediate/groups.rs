//! Ties each of a cell's process groups to the supervisor, so that the kernel kills them when that ends in any way.
//!
//! This holds even if the first process is killed in the same moment. No process can leave for an untied group.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::pipe::PipeFlags;

use super::caller::{Answer, Caller, if_spare};
use super::family::Family;
use crate::error::checked;

const F_SETSIG: i32 = 10;
const MAX_GROUPS: usize = 2048;
const FEW_GROUPS: usize = 8;

/// A pipe whose ends are both owned by the group, with `SIGKILL` as the signal that says the other end has closed.
struct Tie {
    leader: u32,
    ends: [OwnedFd; 2],
}

/// Dropping it kills every process of the cell but the first.
#[derive(Default)]
pub(super) struct Groups {
    ties: Vec<Tie>,
    /// How many were left when the ended ones were last cleared.
    kept: usize,
}

impl Groups {
    /// Ties the group that `leader` has, or is about to start.
    pub fn watch(&mut self, leader: u32, family: &Family) -> Result<()> {
        if self.has(leader) {
            return Ok(());
        }
        if self.ties.len() >= FEW_GROUPS + 2 * self.kept {
            self.ties.retain(|tie| tie.has_members() || family.require(tie.leader).is_ok());
            self.kept = self.ties.len();
        }
        if self.ties.len() >= MAX_GROUPS {
            return Err(Errno::AGAIN);
        }
        let (output, input) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
        let ends = [output, if_spare(input)?];
        for end in &ends {
            control(end, F_SETSIG, libc::SIGKILL)?;
            control(end, libc::F_SETOWN, (leader as i32).wrapping_neg())?;
        }
        // Only now, since the owner stays the same process even if its number is given out again.
        family.require(leader)?;
        ends.iter().try_for_each(|end| rustix::fs::fcntl_setfl(end, OFlags::ASYNC))?;
        self.ties.push(Tie { leader, ends });
        Ok(())
    }

    fn has(&self, group: u32) -> bool {
        self.ties.iter().any(|tie| tie.leader == group && tie.has_members())
    }

    pub fn start_session(&mut self, caller: &Caller<'_>, family: &Family, program: u32) -> Result<Answer> {
        match family.process_of(caller.thread)? {
            // It leads a group already, which the kernel would hold against it, and has no terminal.
            process if process == program => Ok(Answer::Value(program.into())),
            process => self.watch(process, family).map(|()| Answer::Resume),
        }
    }

    pub fn join(&mut self, caller: &Caller<'_>, family: &Family, process: u32, group: u32) -> Result<Answer> {
        let process = if process == 0 { family.process_of(caller.thread)? } else { process };
        if group == 0 || group == process {
            self.watch(process, family)?;
        } else if !self.has(group) {
            return Err(Errno::PERM);
        }
        Ok(Answer::Resume)
    }
}

impl Tie {
    fn has_members(&self) -> bool {
        control(&self.ends[0], libc::F_GETOWN, 0) != Ok(0)
    }
}

fn control(fd: &OwnedFd, request: i32, value: i32) -> Result<i64> {
    // SAFETY: these requests take a number.
    checked(unsafe { libc::fcntl(fd.as_raw_fd(), request, value) })
}
