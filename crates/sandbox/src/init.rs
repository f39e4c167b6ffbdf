//! The cell's first process, from outside.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getegid, geteuid};

use crate::cgroup::Cgroup;
use crate::cores::Cores;
use crate::error::{cannot, checked};
use crate::inside::{self, Inheritance};
use crate::script::Script;
use crate::timer::Timer;
use crate::{Error, Isolation, channel, starter};

/// How long past its deadline a call survives a supervisor that is stopped or stuck.
const GRACE: Duration = Duration::from_secs(1);

/// It ends when `channel` closes, so the cell dies with this process however that dies.
pub(crate) struct Init {
    pub isolation: Isolation,
    pub pid: Pid,
    /// Readable once it has ended, which a process that shares its channel would hide.
    pub pidfd: OwnedFd,
    pub channel: UnixStream,
    /// It also ends when this rings.
    watchdog: Timer,
    pub cgroup: Option<Cgroup>,
}

impl Init {
    pub fn start(isolation: Isolation) -> Result<Self, Error> {
        match Self::start_once(isolation) {
            // The helper may have been killed. With another channel, since it may have forked first.
            Err(_) if starter::has_helper() => Self::start_once(isolation),
            started => started,
        }
    }

    fn start_once(isolation: Isolation) -> Result<Self, Error> {
        let (channel, inner_channel) = UnixStream::pair().map_err(cannot("create a socket"))?;
        let watchdog = Timer::new()?;
        let (pid, pidfd) = starter::fork(isolation, inner_channel.as_fd(), watchdog.as_fd())?;
        let mut init = Self { isolation, pid, pidfd, channel, watchdog, cgroup: None };
        init.cgroup = Cgroup::around(pid)?;
        if isolation == Isolation::Namespaces {
            map_user(pid).map_err(cannot("map the user into a user namespace"))?;
        }
        Ok(init)
    }

    /// `streams` are for a step that spawns the program.
    pub fn send(&self, script: &Script, streams: &[BorrowedFd<'_>]) {
        // If this fails the cell has given up, and its report says why.
        let _ = channel::send(self.channel.as_fd(), [&script.0.len().to_ne_bytes(), &script.0, &[]], streams);
    }

    /// Has it end the cell by itself, should the supervisor fail to after `time`.
    pub fn watch(&self, time: Option<Duration>) -> Result<(), Error> {
        self.watchdog.set(time.map(|time| time + GRACE))
    }

    /// Sends a signal to the program, and to what it has orphaned. False if none got it.
    pub fn signal_children(&self, signal: Signal) -> bool {
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid)).unwrap_or_default();
        let children = children.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?));
        children.filter(|pid| rustix::process::kill_process(*pid, signal).is_ok()).count() > 0
    }

    /// Lets it go once it is the only process left. It takes the namespaces down on another core, beside the reply.
    pub fn dismiss(&self) {
        // There it would take the private files with it.
        if self.isolation == Isolation::Landlock {
            return;
        }
        Cores::of_this_thread().keep_from_supervisor(self.pid);
        let _ = self.channel.shutdown(std::net::Shutdown::Both);
    }

    /// Returns once every process of the cell is gone. It stays unreaped, so that `pid` can be no other process's.
    pub fn kill(&self) {
        if self.isolation == Isolation::Namespaces {
            return self.end(WaitIdOptions::NOWAIT);
        }
        // No kernel would end the others with it. It closes its side once it has.
        if self.watchdog.set(Some(Duration::ZERO)).is_err() {
            let _ = self.channel.shutdown(std::net::Shutdown::Write);
        }
        let _ = io::copy(&mut &self.channel, &mut io::sink());
    }

    fn end(&self, options: WaitIdOptions) {
        // Both fail only if the kernel has reaped it, as where SIGCHLD is ignored.
        match self.isolation {
            Isolation::Namespaces => drop(rustix::process::pidfd_send_signal(&self.pidfd, Signal::KILL)),
            Isolation::Landlock => drop(self.channel.shutdown(std::net::Shutdown::Both)),
        }
        let wait = || rustix::process::waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED | options);
        let _ = rustix::io::retry_on_intr(wait);
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        self.end(WaitIdOptions::empty());
    }
}

pub(crate) fn fork_first_process(inheritance: &Inheritance<'_>, flags: i32) -> rustix::io::Result<(Pid, OwnedFd)> {
    let namespaces = match inheritance.isolation {
        Isolation::Namespaces => libc::CLONE_NEWUSER | libc::CLONE_NEWPID,
        Isolation::Landlock => 0,
    };
    let flags = flags | namespaces | libc::CLONE_PIDFD | libc::SIGCHLD;
    let mut pidfd: RawFd = -1;
    // SAFETY: without a stack this is a fork. The child runs only `inside::main`, which takes no lock that another
    // thread might hold and never returns. The parent gets a new descriptor in `pidfd`.
    let (pid, pidfd) = unsafe {
        match checked(libc::syscall(libc::SYS_clone, flags, 0usize, &raw mut pidfd, 0usize, 0usize))? {
            0 => inside::main(inheritance),
            pid => (Pid::from_raw_unchecked(pid as i32), OwnedFd::from_raw_fd(pidfd)),
        }
    };
    inheritance.cores.keep_from_supervisor(pid);
    Ok((pid, pidfd))
}

/// Keeps the user's ids. Root maps every id it has, so that the cell can be built from other users' folders.
fn map_user(pid: Pid) -> io::Result<()> {
    let write = |file: &str, text: &str| std::fs::write(format!("/proc/{pid}/{file}"), text);
    write("setgroups", "deny")?;
    for (file, id) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        if !geteuid().is_root() || all_ids(file).and_then(|map| write(file, &map)).is_err() {
            write(file, &format!("{id} {id} 1"))?;
        }
    }
    Ok(())
}

fn all_ids(map: &str) -> io::Result<String> {
    let identity = |range: &str| {
        let mut fields = range.split_whitespace();
        let (first, count) = (fields.next()?, fields.nth(1)?);
        Some(format!("{first} {first} {count}\n"))
    };
    Ok(std::fs::read_to_string(format!("/proc/self/{map}"))?.lines().filter_map(identity).collect())
}
