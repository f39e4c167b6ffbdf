//! What a shielded process's tracer does at each stop, so that its calls end as they would on an ordinary host.

use std::collections::HashMap;

use libc::{c_int, pid_t};
use rustix::io::Result;

use super::family::Family;
use super::signal_sets::SignalSets;
use super::tracee::{RESTART, Registers, Tracee};
use crate::seccomp::never_waits;

pub(super) const OPTIONS: c_int = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
/// The code of a `SIGSTOP` that only tells the tracer to let go. The kernel uses no such code.
pub(super) const LET_GO: c_int = -77;
const AT_CALL: c_int = libc::SIGTRAP | 0x80;

/// The kernel's code for a call that starts again only with `SA_RESTART`.
const RESTART_IF_ASKED: i64 = 512;

// Places among the registers of x86-64.
const RESULT: usize = 10;
const LENGTH: usize = 12;
const BUFFER: usize = 13;
const NUMBER: usize = 15;

/// Returns once no traced thread is left.
pub(super) fn follow(family: &Family) {
    let mut tracer = Tracer { family, unfinished: HashMap::new() };
    while let Ok((tracee, status)) = Tracee::ANY.wait() {
        let unfinished = tracer.unfinished.remove(&tracee.0);
        // It fails only for one that has been killed meanwhile.
        let _ = libc::WIFSTOPPED(status).then(|| tracer.pass_on(tracee, status, unfinished));
    }
}

struct Tracer<'a> {
    family: &'a Family,
    /// The threads that are writing the rest of what they were given, with their registers after the first part.
    unfinished: HashMap<pid_t, Registers>,
}

impl Tracer<'_> {
    fn pass_on(&mut self, tracee: Tracee, status: c_int, unfinished: Option<Registers>) -> Result<()> {
        let (event, signal) = (status >> 16, libc::WSTOPSIG(status));
        // A thread that starts a program takes the number of the first, which is gone.
        if let Some(mut before) = unfinished.filter(|_| event != libc::PTRACE_EVENT_EXEC) {
            let result = if signal == AT_CALL { tracee.registers()?[RESULT] as i64 } else { 0 };
            // That is how a call looks as it starts.
            if result == -i64::from(libc::ENOSYS) {
                self.unfinished.insert(tracee.0, before);
                return tracee.resume_until_call();
            }
            before[RESULT] += result.max(0) as u64;
            tracee.set_registers(before)?;
        }
        match (event, signal) {
            (0, AT_CALL) => tracee.resume(0),
            (0, libc::SIGSTOP) if tracee.signal_details()?[2] == LET_GO => tracee.detach(),
            (0, _) => self.deliver(tracee, signal),
            // Every thread hears of a `SIGCONT`.
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => self.deliver(tracee, 0),
            (libc::PTRACE_EVENT_STOP, _) => tracee.listen(),
            _ => tracee.resume(0),
        }
    }

    fn deliver(&mut self, tracee: Tracee, signal: c_int) -> Result<()> {
        let mut registers = tracee.registers()?;
        let (number, result) = (registers[NUMBER] as i64, registers[RESULT] as i64);
        let is_only_for_tracer = || match signal {
            0 => true,
            // The write itself raised these, as it ended.
            libc::SIGPIPE | libc::SIGXFSZ => false,
            _ => SignalSets::of(self.family, tracee.0 as u32).ignores(signal),
        };
        let is_write = matches!(number, libc::SYS_write | libc::SYS_sendto);
        if is_write && (1..registers[LENGTH] as i64).contains(&result) && is_only_for_tracer() {
            self.unfinished.insert(tracee.0, registers);
            registers[BUFFER] += result as u64;
            registers[LENGTH] -= result as u64;
            registers[RESULT] = -RESTART as u64;
            return tracee.set_registers(registers).and_then(|()| tracee.resume_until_call());
        }
        if result == -RESTART_IF_ASKED && never_waits(number) {
            registers[RESULT] = -RESTART as u64;
            tracee.set_registers(registers)?;
        }
        tracee.resume(signal)
    }
}
