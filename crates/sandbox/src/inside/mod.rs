//! The cell's first process. It builds the cell, starts the program, reaps, and takes everything with it.
//!
//! It is a bare fork of a process that may have other threads, so nothing in this module allocates, panics or takes an inherited lock.

mod commands;
mod keeper;
mod memory;
mod mounts;
mod network;
pub(crate) mod private;
mod program;

use std::convert::Infallible;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::DumpableBehavior;
use rustix::thread::UnshareFlags;

use crate::Isolation;
use crate::channel::Reporter;
use crate::cores::Cores;
use crate::error::checked;
use crate::landlock::Ruleset;
use crate::script::Action;
use commands::{Commands, Inbox};
use keeper::Keeper;
pub(crate) use keeper::remove_storage;
use mounts::Builder;
use program::{Ground, Surroundings};

/// What the first process takes from before the fork.
pub(crate) struct Inheritance<'a> {
    pub isolation: Isolation,
    pub channel: BorrowedFd<'a>,
    /// A timer that the supervisor sets. The cell ends when it rings.
    pub watchdog: BorrowedFd<'a>,
    pub cores: Cores,
}

struct Failure<'a> {
    action: &'static str,
    subject: &'a [u8],
    errno: Errno,
}

fn cannot(action: &'static str) -> impl FnOnce(Errno) -> Failure<'static> {
    move |errno| Failure { action, subject: &[], errno }
}

pub(crate) fn main(inheritance: &Inheritance<'_>) -> ! {
    let Err(failure) = serve(inheritance);
    fail(inheritance.channel, failure)
}

fn fail(channel: BorrowedFd<'_>, failure: Failure<'_>) -> ! {
    Reporter(channel).cannot_build(failure.action, failure.subject, failure.errno);
    exit()
}

fn exit() -> ! {
    // SAFETY: ends the process at once, running nothing that the fork inherited.
    unsafe { libc::_exit(1) }
}

fn serve(inheritance: &Inheritance<'_>) -> Result<Infallible, Failure<'static>> {
    close_all_but([inheritance.channel, inheritance.watchdog].map(|fd| fd.as_raw_fd()))
        .map_err(cannot("close inherited descriptors"))?;
    let children = watch_children().map_err(cannot("reset signals"))?;
    rustix::process::setsid().map_err(cannot("start a session"))?;
    if inheritance.isolation == Isolation::Landlock {
        let inbox = begin(inheritance)?;
        let surroundings = Surroundings { inheritance, ground: Ground::Host(&Keeper::new()?) };
        Commands { surroundings, children: children.as_fd(), inbox }.serve()
    }
    // Here rather than in `clone`, so that the supervisor gets on with its work meanwhile.
    let namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
    // SAFETY: these flags do not touch the descriptor table.
    unsafe { rustix::thread::unshare_unsafe(namespaces | UnshareFlags::NEWCGROUP) }
        .map_err(cannot("create namespaces"))?;
    let name_queries = network::bring_up().map_err(cannot("set up the private loopback"))?;

    // The first script also says that the user has been mapped.
    let inbox = begin(inheritance)?;
    let shared_memory = rustix::fs::open(c"/proc/sysvipc/shm", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok();
    let keeps_host = inbox.steps().next().is_some_and(|step| step.action == Action::KeepHost);
    let ground = Ground::Namespaces {
        cell: &Builder::new(keeps_host)?,
        name_queries: name_queries.as_fd(),
        shared_memory: shared_memory.as_ref().map(AsFd::as_fd),
    };
    Commands { surroundings: Surroundings { inheritance, ground }, children: children.as_fd(), inbox }.serve()
}

/// Waits for the first script, and then closes this process to the ones that it will start.
fn begin(inheritance: &Inheritance<'_>) -> Result<Inbox, Failure<'static>> {
    let inbox = Inbox::receive(inheritance.channel)?;
    volunteer_for_oom();
    // This process may hold a copy of the supervisor's memory, and a way back to the host's files.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(cannot("hide the first process"))?;
    match program::forbid_gaining_privileges() {
        // An ordinary user cannot change the bounding set. Having no new privileges is enough.
        Err(Errno::PERM)
            if inheritance.isolation == Isolation::Landlock && rustix::thread::no_new_privs() == Ok(true) => {}
        forbidden => forbidden.map_err(cannot("drop capabilities"))?,
    }
    Ok(inbox)
}

fn new_rules(isolation: Isolation) -> Result<Ruleset, Failure<'static>> {
    Ruleset::new(isolation).map_err(cannot("use Landlock (version 2, from Linux 5.19)"))
}

/// Blocks every signal, so that no inherited handler runs, and returns a descriptor that is readable when a child ends.
fn watch_children() -> rustix::io::Result<OwnedFd> {
    // SAFETY: the default action needs no handler, the set is initialised before use, and `signalfd` returns a new
    // descriptor.
    unsafe {
        // `execve` resets handlers, but would keep these ignored.
        for signal in
            [libc::SIGCHLD, libc::SIGHUP, libc::SIGINT, libc::SIGPIPE, libc::SIGQUIT, libc::SIGTERM, libc::SIGXFSZ]
        {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut set = std::mem::zeroed();
        libc::sigfillset(&mut set);
        checked(libc::sigprocmask(libc::SIG_SETMASK, &set, std::ptr::null_mut()))?;
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGCHLD);
        let fd = checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
        Ok(OwnedFd::from_raw_fd(fd as RawFd))
    }
}

/// If the host runs out of memory before the supervisor notices, the kernel ends the cell first.
fn volunteer_for_oom() {
    if let Ok(score) = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()) {
        let _ = rustix::io::write(score, b"1000");
    }
}

fn close_all_but<const N: usize>(mut kept: [RawFd; N]) -> rustix::io::Result<()> {
    kept.sort_unstable();
    let mut first = 0;
    for next in kept.into_iter().chain([RawFd::MAX]) {
        if first < next {
            // SAFETY: whatever owns these descriptors is never used or dropped again, since this process ends in `exit`.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) })?;
        }
        first = first.max(next.saturating_add(1));
    }
    Ok(())
}
