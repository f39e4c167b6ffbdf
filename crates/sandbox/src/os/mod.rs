//! What the crates above need of Linux besides cells. They use only POSIX themselves, so a port to another system
//! replaces this crate alone.

mod events;
mod files;
mod peak;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::pipe::{PipeFlags, SpliceFlags};

pub use events::{Changes, Wakeup, Wakeups};
pub use files::{
    LOOK_UP, OWN_PROGRAM, identity, is_in_proc, mount_of, open_beneath, open_without_links, path_of, sync_file_system,
};
pub use peak::with_peak_memory;

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    rustix::rand::getrandom(&mut bytes[..], rustix::rand::GetRandomFlags::empty()).expect("Linux has random numbers");
    bytes
}

/// For a program with glibc linked in, which would otherwise load the host's NSS modules, built for another glibc.
/// Call it before any thread starts.
pub fn use_built_in_name_services() {
    #[cfg(target_env = "gnu")]
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"services", c"files")] {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        // SAFETY: both are static strings that end in a zero, as <nss.h> asks.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

/// The machine's, or the container's.
pub fn memory_bytes() -> u64 {
    let machine = rustix::system::sysinfo();
    let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| text.trim().parse().ok());
    (machine.totalram * u64::from(machine.mem_unit)).min(container.unwrap_or(u64::MAX))
}

/// Ends a TCP connection whose other end takes nothing for this long.
pub fn drop_when_stalled(socket: impl AsFd, time: Duration) -> io::Result<()> {
    Ok(rustix::net::sockopt::set_tcp_user_timeout(socket, time.as_millis().min(i32::MAX as u128) as u32)?)
}

pub fn is_in_background(terminal: impl AsFd) -> bool {
    // SAFETY: it takes nothing. rustix's panics at 0, the number of a group whose leader is outside the PID namespace.
    rustix::termios::tcgetpgrp(terminal).is_ok_and(|group| group.as_raw_pid() != unsafe { libc::getpgrp() })
}

/// It may come to hold more, and stays as it is while it holds more than that.
pub fn resize_pipe(pipe: impl AsFd, bytes: usize) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
}

/// Copies what waits in one pipe to another, and leaves it there. It never blocks.
pub fn peek_pipe(from: impl AsFd, to: impl AsFd, most: usize) -> rustix::io::Result<usize> {
    rustix::pipe::tee(from, to, most, SpliceFlags::NONBLOCK)
}

/// Carries bytes from one socket to another without copying them. It never blocks.
pub struct Conduit {
    output: OwnedFd,
    input: OwnedFd,
}

impl Conduit {
    /// It may hold less than `bytes`.
    pub fn new(bytes: usize) -> io::Result<Self> {
        let (output, input) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        resize_pipe(&input, bytes);
        Ok(Self { output, input })
    }

    pub fn fill(&self, from: BorrowedFd<'_>, most: usize) -> io::Result<usize> {
        Ok(rustix::pipe::splice(from, None, &self.input, None, most, SpliceFlags::NONBLOCK)?)
    }

    pub fn drain(&self, to: BorrowedFd<'_>, most: usize) -> io::Result<usize> {
        Ok(rustix::pipe::splice(&self.output, None, to, None, most, SpliceFlags::NONBLOCK)?)
    }
}
