//! Signals, which reach only the cell's own processes. Landlock keeps them in only from Linux 6.12.

use std::collections::HashSet;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags};

use super::caller::{Answer, Caller, DONE};
use super::family::Family;
use super::shield;
use crate::error::checked;
use crate::usage::field;

/// How often a group is searched again for children that were being born as it was killed.
const MAX_ROUNDS: usize = 16;

/// As `kill` does.
pub(super) fn send(caller: &Caller<'_>, family: &Arc<Family>, target: i32, signal: i32) -> Result<Answer> {
    let is_own = |pid: u32| family.share_process(caller.thread, pid);
    let group = match target {
        1.. if is_own(target as u32) => {
            shield::raise(family, caller.thread, Some(signal));
            return Ok(Answer::Resume);
        }
        1.. => return deliver(family, target as u32, signal).map(|()| DONE),
        0 => Some(family.kin(caller.thread).ok_or(Errno::SRCH)?.group),
        -1 => None,
        _ => Some(target.unsigned_abs()),
    };
    let is_meant = |pid: &u32| match group {
        Some(group) => family.kin(*pid).is_some_and(|kin| kin.group == group),
        None => !is_own(*pid),
    };
    let (mut seen, mut outcome) = (HashSet::new(), Err(Errno::SRCH));
    for _ in 0..if signal == libc::SIGKILL { MAX_ROUNDS } else { 1 } {
        let members = family.members().into_iter().map(|pid| pid as u32);
        let new: Vec<u32> = members.filter(|pid| seen.insert(*pid)).filter(is_meant).collect();
        if new.is_empty() {
            break;
        }
        outcome = new.into_iter().map(|pid| deliver(family, pid, signal)).fold(outcome, Result::or);
    }
    outcome.map(|()| DONE)
}

/// A socket can give a program a descriptor for the supervisor's process.
pub(super) fn send_by_descriptor(caller: &Caller<'_>, family: &Arc<Family>, fd: i32, signal: i32) -> Result<Answer> {
    let facts = family.proc().read(&format!("proc/{}/fdinfo/{fd}", caller.thread)).ok_or(Errno::BADF)?;
    deliver(family, field(&facts, "Pid:").ok_or(Errno::SRCH)? as u32, signal).map(|()| DONE)
}

/// As `tgkill` does if there is a `thread`, and as `sigqueue` does if there is the address of a `siginfo`.
pub(super) fn send_exactly(
    caller: &Caller<'_>,
    family: &Arc<Family>,
    (process, thread): (u32, Option<u32>),
    signal: i32,
    details: Option<u64>,
) -> Result<Answer> {
    if family.share_process(caller.thread, process) {
        return Ok(Answer::Resume);
    }
    if thread.is_some_and(|thread| !family.share_process(process, thread)) {
        return Err(Errno::SRCH);
    }
    let mut details = details.map(|address| caller.bytes(address, size_of::<libc::siginfo_t>())).transpose()?;
    details.iter_mut().for_each(|bytes| bytes[..size_of::<i32>()].copy_from_slice(&signal.to_ne_bytes()));
    let scope = PidfdFlags::from_bits_retain(if thread.is_some() { libc::PIDFD_THREAD } else { 0 });
    deliver_with(family, thread.unwrap_or(process), scope, signal, details.as_deref()).map(|()| DONE)
}

/// `signal` is the timer's, where a register tells.
pub(super) fn set_timer(caller: &Caller<'_>, family: &Arc<Family>, signal: Option<i32>) -> Result<Answer> {
    shield::raise(family, caller.thread, signal);
    Ok(Answer::Resume)
}

/// For what is sent later: only within the caller's process.
pub(super) fn only_own(caller: &Caller<'_>, family: &Family, pid: u32) -> Result<Answer> {
    if family.share_process(caller.thread, pid) {
        Ok(Answer::Resume)
    } else {
        family.require(pid).and(Err(Errno::PERM))
    }
}

fn deliver(family: &Arc<Family>, pid: u32, signal: i32) -> Result<()> {
    deliver_with(family, pid, PidfdFlags::empty(), signal, None)
}

/// By a descriptor that is taken before the check, so that the number cannot pass to another process in between.
/// Before Linux 6.9 there is none for a thread, and the first thread stands for its process.
fn deliver_with(family: &Arc<Family>, pid: u32, scope: PidfdFlags, signal: i32, details: Option<&[u8]>) -> Result<()> {
    let open = |scope| rustix::process::pidfd_open(Pid::from_raw((pid as i32).max(0))?, scope).ok();
    let process = open(scope).or_else(|| open(PidfdFlags::empty())).ok_or(Errno::SRCH)?;
    family.require(pid)?;
    shield::raise(family, pid, Some(signal));
    let details = details.map_or(std::ptr::null(), <[u8]>::as_ptr);
    // SAFETY: the call reads one `siginfo` unless that is null.
    checked(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, process.as_raw_fd(), signal, details, 0) }).map(drop)
}

/// Adds `SA_RESTART` to a handler for `SIGCHLD`. A signal ends the wait for the supervisor, and shells take a `stat`
/// that a child's end interrupted for a missing file.
pub(super) fn restart_after_child(caller: &Caller<'_>, action: u64) -> Answer {
    let flags_at = action.wrapping_add(size_of::<usize>() as u64);
    let mut flags = [0; 4];
    if action != 0 && caller.call.read(flags_at, &mut flags).is_ok() {
        let _ = caller.write(flags_at, &(i32::from_ne_bytes(flags) | libc::SA_RESTART).to_ne_bytes());
    }
    Answer::Resume
}
