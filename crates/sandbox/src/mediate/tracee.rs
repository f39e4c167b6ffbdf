//! A thread that this one traces, or is about to.

use libc::{c_int, c_uint, pid_t};
use rustix::io::{Result, retry_on_intr};

use crate::error::checked;

/// The kernel's own code for a call that starts again. A thread never sees it, provided that it stops first.
pub(super) const RESTART: i32 = 513;

pub(super) type Registers = [u64; 34];
/// A `siginfo`, which starts with the signal, an error and a code.
pub(super) type SignalDetails = [c_int; size_of::<libc::siginfo_t>() / size_of::<c_int>()];

#[derive(Clone, Copy)]
pub(super) struct Tracee(pub pid_t);

impl Tracee {
    /// Stands for whichever one [`Self::wait`] hears of first.
    pub const ANY: Self = Self(-1);

    pub fn seize(self, options: c_int) -> Result<()> {
        self.ask(libc::PTRACE_SEIZE, options)
    }

    pub fn interrupt(self) -> Result<()> {
        self.ask(libc::PTRACE_INTERRUPT, 0)
    }

    pub fn resume(self, signal: c_int) -> Result<()> {
        self.ask(libc::PTRACE_CONT, signal)
    }

    /// It stops again as a call starts or ends.
    pub fn resume_until_call(self) -> Result<()> {
        self.ask(libc::PTRACE_SYSCALL, 0)
    }

    /// Leaves it stopped until it gets `SIGCONT`.
    pub fn listen(self) -> Result<()> {
        self.ask(libc::PTRACE_LISTEN, 0)
    }

    pub fn detach(self) -> Result<()> {
        self.ask(libc::PTRACE_DETACH, 0)
    }

    /// For a stop or an end, and gives its status. A parent hears of an end only after this.
    pub fn wait(self) -> Result<(Self, c_int)> {
        let mut status = 0;
        // SAFETY: it writes one status.
        let wait = || checked(unsafe { libc::waitpid(self.0, &raw mut status, libc::__WALL | libc::__WNOTHREAD) });
        retry_on_intr(wait).map(|thread| (Self(thread as pid_t), status))
    }

    /// For one that has ended. Any thread of the tracer's process may do this.
    pub fn reap(self) {
        // SAFETY: a null status takes no memory.
        unsafe { libc::waitpid(self.0, std::ptr::null_mut(), libc::__WALL | libc::WNOHANG) };
    }

    pub fn signal_details(self) -> Result<SignalDetails> {
        let mut details = [0; _];
        // SAFETY: it writes one `siginfo`.
        checked(unsafe { libc::ptrace(libc::PTRACE_GETSIGINFO, self.0, 0usize, &raw mut details) }).map(|_| details)
    }

    pub fn registers(self) -> Result<Registers> {
        let mut registers = [0; _];
        self.transfer(libc::PTRACE_GETREGSET, &mut registers).map(|()| registers)
    }

    pub fn set_registers(self, mut registers: Registers) -> Result<()> {
        self.transfer(libc::PTRACE_SETREGSET, &mut registers)
    }

    fn transfer(self, request: c_uint, registers: &mut Registers) -> Result<()> {
        let mut set = libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of::<Registers>() };
        // SAFETY: the `iovec` is for a live buffer, of which the kernel uses as much as it has registers.
        checked(unsafe { libc::ptrace(request, self.0, libc::NT_PRSTATUS as usize, &raw mut set) }).map(drop)
    }

    fn ask(self, request: c_uint, number: c_int) -> Result<()> {
        // SAFETY: the requests made here take no memory.
        checked(unsafe { libc::ptrace(request, self.0, 0usize, number as usize) }).map(drop)
    }
}
