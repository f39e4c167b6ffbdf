//! Keeps a signal from failing a call that waits for the supervisor.
//!
//! Until the supervisor has picked a call up, a handler without `SA_RESTART` makes it fail with `EINTR`, and programs
//! take that from `stat` for a missing file. So a process that is about to get signals is traced, and such a call starts
//! again after the handler. Other calls, such as a `read`, are still interrupted.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use libc::c_int;
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::family::Family;
use super::signal_sets::SignalSets;
use super::tracee::{RESTART, SignalDetails, Tracee};
use super::tracer::{self, LET_GO};
use crate::error::checked;
use crate::seccomp::CAN_RESTART;
use crate::usage::field;

/// No limit is counted while the supervisor waits for the tracer, so it does not wait long.
const ATTACH_CHECKS: u32 = 200;
const ATTACH_CHECK: Duration = Duration::from_millis(5);

/// A thread can have only one tracer. If it has this one, the error is an answer that has it repeat its call without.
pub(super) fn lower(caller: &Caller<'_>, family: &Family) -> Result<()> {
    if !tracer_of(family, caller.thread).is_some_and(|tracer| family.share_process(std::process::id(), tracer)) {
        return Ok(());
    }
    let (process, mut details): (_, SignalDetails) = (family.process_of(caller.thread)?, [0; _]);
    details[2] = LET_GO;
    caller.check_waiting()?;
    // SAFETY: the call reads one `siginfo`.
    checked(unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, caller.thread, libc::SIGSTOP, &details) })?;
    Err(Errno::from_raw_os_error(RESTART))
}

/// If the thread's process handles the signal, or any when that is not known, returns once the process is traced.
pub(super) fn raise(family: &Arc<Family>, thread: u32, signal: Option<c_int>) {
    let is_wanted =
        CAN_RESTART && SignalSets::of(family, thread).handles(signal) && tracer_of(family, thread) == Some(0);
    let Some(Ok(process)) = is_wanted.then(|| family.process_of(thread)) else { return };
    let (shared, (attaching, attached)) = (family.clone(), mpsc::channel::<()>());
    let trace = move || {
        if attach(&shared, process) {
            drop(attaching);
            tracer::follow(&shared);
        }
    };
    let _ = std::thread::Builder::new().spawn(trace);
    // Attaching waits for an `execve`, which waits until the traced threads that it killed are reaped.
    for _ in (0..ATTACH_CHECKS).take_while(|_| attached.recv_timeout(ATTACH_CHECK) == Err(RecvTimeoutError::Timeout)) {
        let threads = family.proc().numbers_in(&format!("proc/{process}/task")).into_iter();
        let has_ended = |thread: &u64| family.status(thread).is_ok_and(|status| status.contains("\nState:\tZ"));
        threads.filter(has_ended).for_each(|thread| Tracee(thread as i32).reap());
    }
}

/// To every thread, since any may get a signal. Those that start later are traced from birth.
fn attach(family: &Family, process: u32) -> bool {
    let mut seen = HashSet::new();
    loop {
        let mut threads = family.proc().numbers_in(&format!("proc/{process}/task"));
        threads.retain(|thread| seen.insert(*thread) && Tracee(*thread as i32).seize(tracer::OPTIONS).is_ok());
        // Only now, since a traced thread keeps its number.
        if threads.iter().any(|thread| family.require(*thread as u32).is_err()) {
            return false;
        }
        if threads.is_empty() {
            return true;
        }
    }
}

fn tracer_of(family: &Family, thread: u32) -> Option<u32> {
    field(&family.status(thread).ok()?, "TracerPid:").map(|tracer| tracer as u32)
}
