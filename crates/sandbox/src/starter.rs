//! Where a cell's first process is forked from.
//!
//! A server has many threads, much memory and its callers' secrets, so it forks from a helper that has none of those.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit};

use crate::cores::Cores;
use crate::error::cannot;
use crate::init::fork_first_process;
use crate::inside::Inheritance;
use crate::{Error, Isolation, channel};

const HELPER_ARGUMENT: &str = "__cells";

/// Whether this program's `main` knows the helper's argument.
static CAN_BE_HELPER: AtomicBool = AtomicBool::new(false);

static HELPER: OnceLock<Mutex<Helper>> = OnceLock::new();

struct Helper {
    process: Child,
    requests: UnixStream,
    /// As it was before the server raised its own. Programs that use `select` rely on the usual one.
    descriptor_limit: Rlimit,
}

/// Call this first in `main`. If this process was started as the helper, it never returns.
pub fn serve_if_helper() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == HELPER_ARGUMENT) {
        while serve(rustix::stdio::stdin()).is_ok() {}
        std::process::exit(0);
    }
    CAN_BE_HELPER.store(true, Ordering::Relaxed);
}

/// From now on, cells are forked from a new run of this program, provided that it calls [`serve_if_helper`].
pub fn start_helper() -> Result<(), Error> {
    if CAN_BE_HELPER.load(Ordering::Relaxed) && HELPER.get().is_none() {
        let helper = Helper::start(rustix::process::getrlimit(Resource::Nofile)).map_err(cannot("start a helper"))?;
        let _ = HELPER.set(helper.into());
    }
    Ok(())
}

pub(crate) fn has_helper() -> bool {
    HELPER.get().is_some()
}

pub(crate) fn fork(
    isolation: Isolation,
    channel: BorrowedFd<'_>,
    watchdog: BorrowedFd<'_>,
) -> Result<(Pid, OwnedFd), Error> {
    let forked = match HELPER.get() {
        None => fork_first_process(&Inheritance { isolation, channel, watchdog, cores: Cores::of_this_thread() }, 0),
        Some(helper) => {
            let mut helper = helper.lock().unwrap_or_else(PoisonError::into_inner);
            helper.ensure_running().map_err(cannot("start a helper"))?;
            helper.ask(isolation, [channel, watchdog]).map_err(cannot("hear from the helper"))?
        }
    };
    forked.map_err(cannot(if isolation == Isolation::Namespaces {
        "create a user namespace"
    } else {
        "start a process"
    }))
}

impl Helper {
    fn start(descriptor_limit: Rlimit) -> io::Result<Self> {
        let (requests, inner) = UnixStream::pair()?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0("skillcell").arg(HELPER_ARGUMENT).env_clear().current_dir("/");
        // In a group of its own, so that Ctrl-C leaves it to a server that is draining.
        command.process_group(0).stdin(OwnedFd::from(inner)).stdout(Stdio::null()).stderr(Stdio::null());
        if descriptor_limit != rustix::process::getrlimit(Resource::Nofile) {
            // SAFETY: one system call, which allocates nothing.
            unsafe { command.pre_exec(move || Ok(rustix::process::setrlimit(Resource::Nofile, descriptor_limit)?)) };
        }
        Ok(Self { process: command.spawn()?, requests, descriptor_limit })
    }

    fn ensure_running(&mut self) -> io::Result<()> {
        if !matches!(self.process.try_wait(), Ok(None)) {
            *self = Self::start(self.descriptor_limit)?;
        }
        Ok(())
    }

    fn ask(
        &mut self,
        isolation: Isolation,
        ends: [BorrowedFd<'_>; 2],
    ) -> rustix::io::Result<rustix::io::Result<(Pid, OwnedFd)>> {
        let mut answer = [0; 4];
        let answered = channel::send(self.requests.as_fd(), [&[isolation as u8], &[], &[]], &ends)
            .and_then(|()| channel::fill(self.requests.as_fd(), &mut answer));
        let [pidfd, ..] = answered.inspect_err(|_| self.stop())?;
        Ok(match i32::from_ne_bytes(answer) {
            errno @ ..0 => Err(Errno::from_raw_os_error(-errno)),
            pid => Pid::from_raw(pid).zip(pidfd).ok_or(Errno::MFILE),
        })
    }

    fn stop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Answers one request. The new process is the server's child, so the server can wait for it.
fn serve(requests: BorrowedFd<'_>) -> rustix::io::Result<()> {
    let mut level = [0];
    let [Some(channel), Some(watchdog), ..] = channel::fill(requests, &mut level)? else { return Err(Errno::BADF) };
    let isolation = Isolation::ALL[usize::from(level[0])];
    let inheritance =
        Inheritance { isolation, channel: channel.as_fd(), watchdog: watchdog.as_fd(), cores: Cores::anywhere() };
    match fork_first_process(&inheritance, libc::CLONE_PARENT) {
        Ok((pid, pidfd)) => channel::send(requests, [&pid.as_raw_pid().to_ne_bytes(), &[], &[]], &[pidfd.as_fd()]),
        Err(errno) => channel::send(requests, [&(-errno.raw_os_error()).to_ne_bytes(), &[], &[]], &[]),
    }
}
