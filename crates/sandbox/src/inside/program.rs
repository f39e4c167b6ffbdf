//! The program's process. It gives up its capabilities and loads the seccomp filter while the tree is being built,
//! then waits for the word to enforce Landlock and `execve`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::keeper::Keeper;
use super::memory::Memory;
use super::mounts::Builder;
use super::{Failure, Inheritance, cannot, exit, fail};
use crate::channel::{Descriptors, Handles, MAX_DESCRIPTORS, Reporter};
use crate::error::checked;
use crate::script::{ADOPTS_ORPHANS, OUTPUT_ON_DESCRIPTOR_3, Step};
use crate::{seccomp, streams};

pub(super) struct Program {
    folder: Memory,
    _strings: Memory,
    /// Into the strings: the arguments, a null, the variables and a null.
    pointers: Memory,
    argument_count: usize,
    flags: u64,
    task_limit: u64,
}

/// What every program of a cell starts from.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub inheritance: &'a Inheritance<'a>,
    pub ground: Ground<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Ground<'a> {
    Namespaces { cell: &'a Builder, name_queries: BorrowedFd<'a>, shared_memory: Option<BorrowedFd<'a>> },
    Host(&'a Keeper),
}

/// What the first process and the program's share, in the same memory, until `execve`.
pub(super) struct Launch<'a> {
    surroundings: Surroundings<'a>,
    filter: Memory,
    /// Open in the program's process only.
    streams: [Option<RawFd>; MAX_DESCRIPTORS],
    /// Set once the cell's root is the only one.
    program: OnceLock<Program>,
}

impl Program {
    pub fn read(start: &Step<'_>) -> rustix::io::Result<Self> {
        let strings = Memory::copy_of(start.data)?;
        let each = || strings.split_inclusive(|byte| *byte == 0).map(|string| string.as_ptr().expose_provenance());
        let argument_count = (start.flags >> 32) as usize;
        let mut pointers = Memory::new((each().count() + 2) * size_of::<usize>())?;
        let addresses = each().take(argument_count).chain([0]).chain(each().skip(argument_count));
        for (slot, address) in pointers.as_chunks_mut().0.iter_mut().zip(addresses) {
            *slot = address.to_ne_bytes();
        }
        let folder = Memory::copy_of(start.text.to_bytes_with_nul())?;
        Ok(Self { folder, _strings: strings, pointers, argument_count, flags: start.flags, task_limit: start.rights })
    }

    fn execute(&self) -> Errno {
        let arguments = self.pointers.as_ptr().cast::<*const c_char>();
        // SAFETY: `pointers` is aligned and holds two null-terminated lists of C strings, the second after
        // `argument_count + 1` slots.
        let failed = checked(unsafe { libc::execve(*arguments, arguments, arguments.add(self.argument_count + 1)) });
        failed.err().unwrap_or(Errno::NOEXEC)
    }
}

impl<'a> Launch<'a> {
    pub fn new(surroundings: Surroundings<'a>, filter: Memory, streams: &Descriptors) -> Self {
        let streams = streams.each_ref().map(|stream| stream.as_ref().map(AsRawFd::as_raw_fd));
        Self { surroundings, filter, streams, program: OnceLock::new() }
    }

    /// # Safety
    ///
    /// The new process shares this one's memory. `self` and `stack` must stay where they are until it has ended.
    pub unsafe fn spawn(&self, stack: &mut Memory) -> Result<Pid, Failure<'static>> {
        extern "C" fn run(launch: *mut c_void) -> c_int {
            // SAFETY: `spawn` passes a `Launch` that outlives this process.
            let launch = unsafe { &*launch.cast::<Launch<'_>>() };
            let channel = launch.surroundings.inheritance.channel;
            let program = launch.confine().unwrap_or_else(|failure| fail(channel, failure));
            // Clear of the numbers that the program's streams will take.
            let raise = |fd: BorrowedFd<'_>| rustix::io::fcntl_dupfd_cloexec(fd, MAX_DESCRIPTORS as RawFd);
            let channel = raise(channel).unwrap_or_else(|errno| fail(channel, cannot("copy a descriptor")(errno)));
            let errno = launch.connect_streams(program).map_or_else(|errno| errno, |()| program.execute());
            Reporter(channel.as_fd()).cannot_start(errno);
            exit()
        }

        let (flags, launch) = (libc::CLONE_VM | libc::SIGCHLD, std::ptr::from_ref(self).cast_mut().cast());
        // SAFETY: the child has its own stack and descriptors, and only reads `self`. The two share `errno`, which
        // at worst garbles the cause when both fail at once.
        let pid = checked(unsafe { libc::clone(run, stack.as_mut_ptr_range().end.cast(), flags, launch) });
        let pid =
            pid.and_then(|pid| Pid::from_raw(pid as i32).ok_or(Errno::CHILD)).map_err(cannot("start a process"))?;
        self.surroundings.inheritance.cores.keep_with_supervisor(pid);
        Ok(pid)
    }

    pub fn start(&self, program: Program) {
        let _ = self.program.set(program);
        self.surroundings.inheritance.cores.release();
    }

    fn confine(&self) -> Result<&Program, Failure<'_>> {
        let Surroundings { inheritance, ground } = self.surroundings;
        drop_capabilities().map_err(cannot("drop capabilities"))?;
        if let Ground::Host(keeper) = ground {
            keeper.tie_child().map_err(cannot("tie the program to the first process"))?;
            // So that it can be killed as a group that the first process is not in.
            rustix::process::setpgid(None, None).map_err(cannot("start a process group"))?;
        }
        let calls = seccomp::load(&self.filter).map_err(cannot("load the seccomp filter"))?;
        let reporter = Reporter(inheritance.channel);
        let (reported, rules) = match ground {
            Ground::Namespaces { cell, name_queries, shared_memory } => {
                let (root, scratch) = (cell.root.as_fd(), cell.scratch.as_fd());
                let handles = Handles { calls: calls.as_fd(), root, scratch, name_queries, shared_memory };
                (reporter.confined(&handles), &cell.rules)
            }
            Ground::Host(keeper) => (reporter.filtered(calls.as_fd()), &keeper.rules),
        };
        reported.map_err(cannot("reach the supervisor"))?;
        drop(calls);

        let program = self.program.wait();
        inheritance.cores.release();
        let folder = CStr::from_bytes_with_nul(&program.folder).unwrap_or_default();
        let subject = folder.to_bytes();
        let entered = rustix::process::chdir(folder).map_err(|errno| Failure { action: "start in ", subject, errno });
        let others = match ground {
            Ground::Namespaces { .. } => entered.map(|()| 0)?,
            // The supervisor keeps the current folder, which may be a private one. The kernel's limit on tasks counts
            // all of the user's, and the other cells may grow too.
            Ground::Host(_) => u64::from(rustix::system::sysinfo().procs) + program.task_limit,
        };
        // A core limit of 1, unlike 0, also keeps the dump from the host's crash handler.
        lower_limit(Resource::Core, 1)
            .and_then(|()| lower_limit(Resource::Nproc, others + program.task_limit))
            .map_err(cannot("set resource limits"))?;
        if program.flags & ADOPTS_ORPHANS != 0 {
            rustix::process::set_child_subreaper(Some(rustix::process::getpid())).map_err(cannot("adopt orphans"))?;
        }
        rules.enforce().map_err(cannot("enforce Landlock"))?;
        // SAFETY: all zeroes is the empty set.
        checked(unsafe { libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut()) })
            .map_err(cannot("unblock signals"))?;
        Ok(program)
    }

    fn connect_streams(&self, program: &Program) -> rustix::io::Result<()> {
        let mut raised = self.streams;
        for fd in raised.iter_mut().flatten() {
            // SAFETY: takes no memory, and the copy closes at `execve`.
            *fd = checked(unsafe { libc::fcntl(*fd, libc::F_DUPFD_CLOEXEC, MAX_DESCRIPTORS) })? as RawFd;
        }
        for (number, pipe) in (0..).zip(streams::layout(program.flags & OUTPUT_ON_DESCRIPTOR_3 != 0)) {
            if let Some(stream) = pipe.and_then(|pipe| *raised.get(usize::from(pipe))?) {
                // SAFETY: nothing that may be replaced is used again.
                checked(unsafe { libc::dup2(stream, number) })?;
            }
        }
        Ok(())
    }
}

pub(super) fn drop_capabilities() -> rustix::io::Result<()> {
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
}

/// Takes away every means of getting capabilities back once they are dropped, from all descendants too.
pub(super) fn forbid_gaining_privileges() -> rustix::io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    for bit in 0..u64::BITS {
        match rustix::thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            // Past the last capability that this kernel has.
            Err(Errno::INVAL) if bit > 0 => break,
            removed => removed?,
        }
    }
    Ok(())
}

fn lower_limit(resource: Resource, limit: u64) -> rustix::io::Result<()> {
    let limit = Some(rustix::process::getrlimit(resource).maximum.map_or(limit, |maximum| maximum.min(limit)));
    rustix::process::setrlimit(resource, Rlimit { current: limit, maximum: limit })
}
