//! Has a thread repeat its `execve` or `execveat` with another path, where the kernel cannot follow the one that it gave: a link
//! among the private files, as in a virtual environment under `/tmp`. Landlock decides on the new path as on any other.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::io::{Errno, Result};

use super::caller::{Answer, Caller, write_to};
use super::family::Family;
use super::shield;
use super::tracee::{RESTART, Tracee};

/// What code may use below the stack pointer, and some more.
const RED_ZONE: u64 = 256;
/// Where the first two arguments and the stack pointer are among the registers.
const PLACES: [usize; 3] = if cfg!(target_arch = "x86_64") { [14, 13, 19] } else { [0, 1, 31] };

pub(super) fn run_instead(caller: &Caller<'_>, family: &Family, program: &Path) -> Result<Answer> {
    shield::lower(caller, family)?;
    let tracee = Tracee(caller.thread as libc::pid_t);
    if let Err(errno) = tracee.seize(0).and_then(|()| tracee.interrupt()) {
        caller.check_waiting()?;
        caller.give_up("start a program through a link in a private folder", errno);
        return Err(errno);
    }
    let is_the_caller = caller.check_waiting();
    caller.answer(Err(Errno::from_raw_os_error(RESTART)));
    tracee.wait()?;

    let redirected = is_the_caller.and_then(|()| tracee.registers()).and_then(|mut registers| {
        let ([first, second, stack], path) = (PLACES, [program.as_os_str().as_bytes(), b"\0"].concat());
        let argument = if caller.call.number == libc::SYS_execve { first } else { second };
        let address = registers[stack].wrapping_sub(RED_ZONE + path.len() as u64);
        // With no room there, the call fails instead of coming round again.
        registers[argument] = write_to(caller.thread, address, &path).map_or(0, |()| address);
        tracee.set_registers(registers)
    });
    if tracee.detach().is_err() {
        // It was killed meanwhile.
        let _ = tracee.wait();
    }
    redirected.map(|()| Answer::Later)
}
