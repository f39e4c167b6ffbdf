//! Stands in for namespaces: the supervisor carries out every system call that names a file, an address or a process.
//!
//! It copies a call's arguments once, decides on the copy, acts on the copy, and hands back only the result. A call
//! goes on to the kernel only if what decides it is in registers, if it gives the caller nothing, or if Landlock
//! decides it, as for `execve`. Landlock lets the cell open nothing else.

mod caller;
mod changes;
mod datagrams;
mod family;
mod folders;
mod groups;
mod layout;
mod loopback;
mod modes;
mod opening;
mod paths;
mod procfs;
mod queries;
mod redirect;
mod shield;
mod signal_sets;
mod signals;
mod sockets;
mod storage;
mod tracee;
mod tracer;

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::io::{Errno, Result};

use crate::channel::Handles;
use crate::denials::Denials;
use crate::error::cannot;
use crate::init::Init;
use crate::observe::Call;
use crate::script::{Action, Script};
use crate::usage::Members;
use crate::{Error, Plan, View};
use caller::{Answer, Caller, Privileges};
use family::Family;
use groups::Groups;
use paths::Files;
pub(crate) use sockets::Dial;
use sockets::Sockets;
pub use storage::STORAGE_PREFIX;
use storage::Storage;

pub(crate) struct Mediator {
    family: Arc<Family>,
    groups: Groups,
    files: Files,
    sockets: Sockets,
    privileges: Privileges,
    program: u32,
    /// Until then the program's process runs our own code, in the first process's memory.
    has_started: bool,
}

impl Mediator {
    /// `steps` would mount `built`.
    pub fn new(init: &Init, plan: &Plan, steps: &Script, built: Arc<View>) -> std::result::Result<Self, Error> {
        let family = Arc::new(Family::new(init.pid).map_err(cannot("open the root folder"))?);
        let privileges = Privileges::of_this_thread().map_err(cannot("read capabilities"))?;
        let storage = Storage::new(plan.limits.scratch_bytes).map_err(cannot("create a folder for private files"))?;
        let mut keep = Script::default();
        keep.push(Action::KeepStorage, &storage.path, &[], 0, 0);
        init.send(&keep, &[]);
        let mut files = Files::new(storage, family.clone(), privileges, plan, built);
        files.lay_out(steps, false)?;
        let sockets = Sockets::new(family.clone()).map_err(cannot("watch sockets"))?;
        Ok(Self { family, groups: Groups::default(), files, sockets, privileges, program: 0, has_started: false })
    }

    /// The first process's steps: Landlock's rules for what may be run.
    pub fn rules(&self, steps: &Script) -> Script {
        self.files.rules(steps)
    }

    /// Takes charge of a process that has loaded its filter.
    pub fn adopt(&mut self, calls: OwnedFd, pid: u32) -> std::result::Result<Handles<OwnedFd>, Error> {
        (self.program, self.has_started, self.groups) = (pid, false, Groups::default());
        // Where `/proc` hides the cell's processes, no limit could be kept.
        self.groups.watch(pid, &self.family).map_err(cannot("find the cell's processes in /proc"))?;
        let copy = |fd: BorrowedFd<'_>| fd.try_clone_to_owned().map_err(cannot("copy a descriptor"));
        Ok(Handles {
            calls,
            root: copy(self.family.root.as_fd())?,
            scratch: copy(self.files.storage.folder.as_fd())?,
            name_queries: copy(self.sockets.datagrams.as_fd())?,
            shared_memory: None,
        })
    }

    /// Answers the call, unless it is a connection that needs a route first.
    pub fn serve(
        &mut self,
        call: Call,
        listener: BorrowedFd<'_>,
        denials: &mut Denials,
    ) -> std::result::Result<Option<Dial>, Error> {
        if !self.has_started || call.number == libc::SYS_exit_group {
            self.has_started |= call.number == libc::SYS_execve;
            call.resume(listener);
            return Ok(None);
        }
        let (caller, privileges) = (Caller::new(call, listener), self.privileges);
        let answer = privileges.without(|| self.carry_out(&caller, denials));
        if let Some(error) = caller.obstacle.take() {
            return Err(error);
        }
        if let Ok(Answer::Dial(dial)) = answer {
            return Ok(Some(dial));
        }
        caller.answer(answer);
        Ok(None)
    }

    /// Ends a `connect`. `leaves` says whether it goes to a granted host, or why it fails.
    pub fn connect(&mut self, call: Call, listener: BorrowedFd<'_>, dial: &Dial, leaves: Result<bool>) {
        let caller = Caller::new(call, listener);
        caller.answer(leaves.and_then(|leaves| self.sockets.dial(&caller, dial, leaves)));
    }

    #[allow(non_upper_case_globals)]
    fn carry_out(&mut self, caller: &Caller<'_>, denials: &mut Denials) -> Result<Answer> {
        use crate::seccomp::machine::*;
        let Self { family, groups, files, sockets, .. } = self;
        let (number, [a, b, c, d, e, _]) = caller.newest_form();
        let (at, named, open) =
            (|folder, path, flags| caller.target(folder, path, flags), AT_FDCWD as u64, Caller::open);
        let by_name = |is_link: bool| at(named, a, if is_link { AT_SYMLINK_NOFOLLOW as u64 } else { 0 });
        match number {
            SYS_openat => files.open(caller, &at(a, b, 0)?, c as i32, d as u32, denials),
            SYS_execve => files.run(caller, &by_name(false)?, denials),
            SYS_execveat => files.run(caller, &at(a, b, e)?, denials),

            SYS_newfstatat => files.status(caller, &at(a, b, d)?, c),
            SYS_statx => files.extended_status(caller, &at(a, b, c)?, c as i32, d as u32, e),
            SYS_statfs => files.filesystem(caller, &by_name(false)?, b),
            SYS_faccessat => files.access(caller, &at(a, b, 0)?, c as u32),
            SYS_faccessat2 => files.access(caller, &at(a, b, d)?, c as u32),
            SYS_readlinkat => files.read_link(caller, &at(a, b, AT_SYMLINK_NOFOLLOW as u64)?, c, d as i32),
            SYS_getxattr | SYS_lgetxattr => files.attribute(caller, &by_name(number == SYS_lgetxattr)?, Some(b), c, d),
            SYS_listxattr | SYS_llistxattr => files.attribute(caller, &by_name(number == SYS_llistxattr)?, None, b, c),
            SYS_getcwd => files.name_folder(caller, a, b),
            SYS_chdir => files.enter(caller, &by_name(false)?),
            SYS_fchdir => files.enter(caller, &open(a)?),

            SYS_mkdirat => files.make_folder(caller, &at(a, b, 0)?, c as u32),
            SYS_mknodat => files.make_node(caller, &at(a, b, 0)?, c as u32),
            SYS_symlinkat => files.make_link(caller, &caller.string(a)?, &at(b, c, 0)?),
            SYS_linkat => {
                let follows = if e as i32 & AT_SYMLINK_FOLLOW == 0 { AT_SYMLINK_NOFOLLOW as u64 } else { 0 };
                files.link(caller, &at(a, b, e & AT_EMPTY_PATH as u64 | follows)?, &at(c, d, 0)?)
            }
            SYS_unlinkat => files.remove(caller, &at(a, b, 0)?, c as u32),
            SYS_renameat => files.rename(caller, &at(a, b, 0)?, &at(c, d, 0)?, 0),
            SYS_renameat2 => files.rename(caller, &at(a, b, 0)?, &at(c, d, 0)?, e as u32),
            SYS_truncate => files.truncate(caller, &by_name(false)?, b),
            SYS_fchmod => files.set_mode(caller, &open(a)?, b as u32),
            SYS_fchmodat => files.set_mode(caller, &at(a, b, 0)?, c as u32),
            SYS_fchmodat2 => files.set_mode(caller, &at(a, b, d)?, c as u32),
            SYS_fchown => files.set_owner(caller, &open(a)?, b as u32, c as u32),
            SYS_fchownat => files.set_owner(caller, &at(a, b, e)?, c as u32, d as u32),
            SYS_utimensat if b == 0 => files.set_times(caller, &open(a)?, c),
            SYS_utimensat => files.set_times(caller, &at(a, b, d)?, c),
            SYS_setxattr | SYS_lsetxattr => {
                files.set_attribute(caller, &by_name(number == SYS_lsetxattr)?, b, Some([c, d, e]))
            }
            SYS_fsetxattr => files.set_attribute(caller, &open(a)?, b, Some([c, d, e])),
            SYS_removexattr | SYS_lremovexattr => {
                files.set_attribute(caller, &by_name(number == SYS_lremovexattr)?, b, None)
            }
            SYS_fremovexattr => files.set_attribute(caller, &open(a)?, b, None),

            SYS_socket => sockets.create(a as i32, b as i32, c as i32),
            SYS_bind => sockets.bind(caller, files),
            SYS_listen => sockets.listen(caller, b as i32),
            SYS_connect => sockets.connect(caller, files, denials),
            SYS_getsockname | SYS_getpeername => sockets.name(caller, number == SYS_getpeername),
            SYS_recvfrom => sockets.name_sender(caller),
            SYS_uname => queries::name_system(caller, a),

            SYS_kill => signals::send(caller, family, a as i32, b as i32),
            SYS_pidfd_send_signal => signals::send_by_descriptor(caller, family, a as i32, b as i32),
            SYS_tkill => signals::send_exactly(caller, family, (a as u32, Some(a as u32)), b as i32, None),
            SYS_tgkill => signals::send_exactly(caller, family, (a as u32, Some(b as u32)), c as i32, None),
            SYS_rt_sigqueueinfo => signals::send_exactly(caller, family, (a as u32, None), b as i32, Some(c)),
            SYS_rt_tgsigqueueinfo => {
                signals::send_exactly(caller, family, (a as u32, Some(b as u32)), c as i32, Some(d))
            }
            SYS_fcntl if c as u32 == 0 => Ok(Answer::Resume),
            SYS_fcntl => signals::only_own(caller, family, c as u32),
            SYS_rt_sigaction => Ok(signals::restart_after_child(caller, b)),
            SYS_alarm => signals::set_timer(caller, family, Some(SIGALRM)),
            SYS_setitimer => {
                signals::set_timer(caller, family, [SIGALRM, SIGVTALRM, SIGPROF].get(a as u32 as usize).copied())
            }
            SYS_timer_create => signals::set_timer(caller, family, None),
            SYS_setsid => groups.start_session(caller, family, self.program),
            SYS_setpgid => groups.join(caller, family, a as u32, b as u32),
            SYS_pidfd_open
            | SYS_getpgid
            | SYS_getsid
            | SYS_get_robust_list
            | SYS_sched_getaffinity
            | SYS_sched_getparam
            | SYS_sched_getscheduler
            | SYS_sched_getattr
            | SYS_sched_rr_get_interval => family.require(a as u32).map(|()| Answer::Resume),
            SYS_getpriority | SYS_ioprio_get => family.require(b as u32).map(|()| Answer::Resume),
            SYS_prlimit64 if b as u32 == crate::seccomp::FOLDER_LIMIT => {
                family.require(if a as u32 == 0 { caller.thread } else { a as u32 })?;
                files.folders.show_limit(caller, d)
            }
            SYS_prlimit64 | SYS_sched_setaffinity | SYS_sched_setparam | SYS_sched_setscheduler | SYS_sched_setattr => {
                self.allow_change(caller, a as u32)
            }
            SYS_setpriority | SYS_ioprio_set => self.allow_change(caller, b as u32),
            _ => Err(Errno::NOSYS),
        }
    }

    /// Later calls would inherit what a call changed in a program that forks for each.
    fn allow_change(&self, caller: &Caller<'_>, pid: u32) -> Result<Answer> {
        self.family.require(pid)?;
        let is_foreign_program =
            self.family.share_process(self.program, pid) && !self.family.share_process(caller.thread, pid);
        if is_foreign_program { Err(Errno::PERM) } else { Ok(Answer::Resume) }
    }

    /// Where connections to granted hosts arrive.
    pub fn open_gate(&mut self) -> std::result::Result<TcpListener, Error> {
        self.sockets.loopback.open_gate().map_err(cannot("listen on the loopback"))
    }

    /// `None` unless it comes from the cell.
    pub fn destination_of(&mut self, connection: &TcpStream) -> Option<SocketAddr> {
        self.sockets.loopback.destination_of(connection)
    }

    /// Returns the name in a query, if that has no address.
    pub fn answer_datagram(&mut self, address_of: impl FnOnce(&str) -> Option<Ipv4Addr>) -> Option<String> {
        self.sockets.answer_datagram(address_of)
    }

    pub fn attach(&mut self, steps: &Script, built: Arc<View>) -> std::result::Result<(), Error> {
        self.files.built = built;
        self.files.lay_out(steps, true)
    }

    /// Forgets the last call, and its layer.
    pub fn renew(&mut self, built: Arc<View>) {
        self.files.renew(built);
        self.sockets.renew();
    }

    /// For one that is passed on to the program.
    pub fn expect_signal(&self, signal: i32) {
        shield::raise(&self.family, self.program, Some(signal));
    }

    pub fn kill_all(&mut self) {
        self.groups = Groups::default();
    }

    pub fn members(&self) -> Members {
        Members { pids: self.family.members(), first: self.family.first.into(), program: self.program.into() }
    }

    pub fn scratch_bytes(&self) -> u64 {
        self.files.storage.used_bytes(&self.family)
    }
}
