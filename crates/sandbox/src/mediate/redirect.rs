//! Has a thread repeat its `execve` or `execveat` with another path, where the kernel cannot follow the one that it gave: a link
//! among the private files, as in a virtual environment under `/tmp`. Landlock decides on the new path as on any other.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::io::{Errno, Result};

use super::caller::{Answer, Caller, write_to};
use crate::error::checked;

/// The kernel's own code for a call that starts again. A thread never sees it, provided that it stops first.
const RESTART: i32 = 513;
/// What code may use below the stack pointer, and some more.
const RED_ZONE: u64 = 256;
/// Where the first two arguments and the stack pointer are among the registers.
const PLACES: [usize; 3] = if cfg!(target_arch = "x86_64") { [14, 13, 19] } else { [0, 1, 31] };

pub(super) fn run_instead(caller: &Caller<'_>, program: &Path) -> Result<Answer> {
    let thread = caller.thread as libc::pid_t;
    let trace = |request: libc::c_uint, address: usize, data: *mut libc::iovec| {
        // SAFETY: only the requests for registers take memory, and those get an `iovec` for a live buffer.
        checked(unsafe { libc::ptrace(request, thread, address, data) })
    };
    let none = std::ptr::null_mut();
    if let Err(errno) = trace(libc::PTRACE_SEIZE, 0, none).and_then(|_| trace(libc::PTRACE_INTERRUPT, 0, none)) {
        caller.check_waiting()?;
        caller.give_up("start a program through a link in a private folder", errno);
        return Err(errno);
    }
    let is_the_caller = caller.check_waiting();
    caller.answer(Err(Errno::from_raw_os_error(RESTART)));
    // SAFETY: a null status takes no memory.
    rustix::io::retry_on_intr(|| checked(unsafe { libc::waitpid(thread, std::ptr::null_mut(), libc::__WALL) }))?;

    let mut registers = [0u64; 34];
    let mut set = libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(&registers) };
    let kind = libc::NT_PRSTATUS as usize;
    let redirected = is_the_caller.and_then(|()| trace(libc::PTRACE_GETREGSET, kind, &raw mut set)).and_then(|_| {
        let ([first, second, stack], path) = (PLACES, [program.as_os_str().as_bytes(), b"\0"].concat());
        let argument = if caller.call.number == libc::SYS_execve { first } else { second };
        let address = registers[stack].wrapping_sub(RED_ZONE + path.len() as u64);
        // With no room there, the call fails instead of coming round again.
        registers[argument] = write_to(caller.thread, address, &path).map_or(0, |()| address);
        set.iov_base = registers.as_mut_ptr().cast();
        trace(libc::PTRACE_SETREGSET, kind, &raw mut set)
    });
    if trace(libc::PTRACE_DETACH, 0, none).is_err() {
        // It was killed meanwhile, and its parent hears of that only after its tracer has.
        // SAFETY: as above.
        let _ =
            rustix::io::retry_on_intr(|| checked(unsafe { libc::waitpid(thread, std::ptr::null_mut(), libc::__WALL) }));
    }
    redirected.map(|_| Answer::Later)
}
