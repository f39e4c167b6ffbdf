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

use super::caller::{Answer, Caller};
use super::family::Family;
use super::tracee::{RESTART, Registers, SignalDetails, Tracee};
use crate::error::checked;
use crate::seccomp::{CAN_RESTART, never_waits};
use crate::usage::field;

/// The kernel's code for a call that starts again only with `SA_RESTART`.
const RESTART_IF_ASKED: i32 = 512;
/// Where a call's result and number are among the registers of x86-64.
const PLACES: [usize; 2] = [10, 15];
/// The code of a `SIGSTOP` that only tells the tracer to let go. The kernel uses no such code.
const LET_GO: c_int = -77;
const NOT_FATAL: [c_int; 8] = {
    use libc::*;
    [SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU]
};
/// No limit is counted while the supervisor waits for the tracer, so it does not wait long.
const ATTACH_CHECKS: u32 = 200;
const ATTACH_CHECK: Duration = Duration::from_millis(5);

/// `signal` is the timer's, where a register tells.
pub(super) fn before_timer(caller: &Caller<'_>, family: &Arc<Family>, signal: Option<c_int>) -> Answer {
    raise(family, caller.thread, signal.map_or(u64::MAX, bit));
    Answer::Resume
}

pub(super) fn before_signal(family: &Arc<Family>, pid: u32, signal: c_int) {
    raise(family, pid, bit(signal));
}

/// Whether a signal waits that would have ended the thread by now, were it not traced.
pub(super) fn is_doomed(family: &Family, thread: u32) -> bool {
    let status = family.status(thread).unwrap_or_default();
    let [own, shared, blocked, ignored, caught] =
        ["SigPnd:", "ShdPnd:", "SigBlk:", "SigIgn:", "SigCgt:"].map(|name| signals(&status, name));
    (own | shared) & !(blocked | ignored | caught | NOT_FATAL.map(bit).iter().sum::<u64>()) != 0
}

fn bit(signal: c_int) -> u64 {
    1u64.checked_shl(signal.wrapping_sub(1) as u32).unwrap_or(0)
}

fn signals(status: &str, name: &str) -> u64 {
    status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix(name)?.trim(), 16).ok()).unwrap_or(0)
}

/// A thread can have only one tracer. If it has this one, the error is an answer that has it repeat its call without.
pub(super) fn lower(caller: &Caller<'_>, family: &Family) -> Result<()> {
    let tracer = field(&family.status(caller.thread)?, "TracerPid:").unwrap_or(0);
    if !family.share_process(std::process::id(), tracer as u32) {
        return Ok(());
    }
    let (process, mut details): (_, SignalDetails) = (family.process_of(caller.thread)?, [0; _]);
    details[2] = LET_GO;
    caller.check_waiting()?;
    // SAFETY: the call reads one `siginfo`.
    checked(unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, caller.thread, libc::SIGSTOP, &details) })?;
    Err(Errno::from_raw_os_error(RESTART))
}

/// If the thread's process handles one of the `expected` signals, returns once it is traced. The tracer ends with it.
fn raise(family: &Arc<Family>, thread: u32, expected: u64) {
    let status = family.status(thread).unwrap_or_default();
    let is_wanted =
        CAN_RESTART && signals(&status, "SigCgt:") & expected != 0 && field(&status, "TracerPid:") == Some(0);
    let Some(process) = field(&status, "Tgid:").filter(|_| is_wanted) else { return };
    let (shared, (attaching, attached)) = (family.clone(), mpsc::channel::<()>());
    let trace = move || {
        let is_the_cells = attach(&shared, process);
        drop((shared, attaching));
        while is_the_cells && let Ok((tracee, status)) = Tracee::ANY.wait() {
            // It fails only for one that has been killed meanwhile.
            let _ = libc::WIFSTOPPED(status).then(|| pass_on(tracee, status));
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
fn attach(family: &Family, process: u64) -> bool {
    let mut seen = HashSet::new();
    loop {
        let mut threads = family.proc().numbers_in(&format!("proc/{process}/task"));
        threads
            .retain(|thread| seen.insert(*thread) && Tracee(*thread as i32).seize(libc::PTRACE_O_TRACECLONE).is_ok());
        // Only now, since a traced thread keeps its number.
        if threads.iter().any(|thread| family.require(*thread as u32).is_err()) {
            return false;
        }
        if threads.is_empty() {
            return true;
        }
    }
}

/// Lets a stopped thread go on as it would have without a tracer.
fn pass_on(tracee: Tracee, status: c_int) -> Result<()> {
    match (status >> 16, libc::WSTOPSIG(status)) {
        (0, libc::SIGSTOP) if tracee.signal_details()?[2] == LET_GO => tracee.detach(),
        (0, signal) => tracee.change_registers(restart_call).and(tracee.resume(signal)),
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => tracee.listen(),
        _ => tracee.resume(0),
    }
}

fn restart_call(registers: &mut Registers) {
    let [result, number] = PLACES;
    if registers[result] == -RESTART_IF_ASKED as u64 && never_waits(registers[number] as i64) {
        registers[result] = -RESTART as u64;
    }
}
