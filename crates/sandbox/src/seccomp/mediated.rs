//! What changes in the table where no namespace stands between a cell and the host.
//!
//! Whatever names a file, an address or another process goes to the supervisor, and what it cannot carry out is refused.

use super::Rule::{self, Allow, Fail, Observe};
use super::machine::*;

#[rustfmt::skip]
const MEDIATED: &[c_long] = &[
    // Files by name, and changes that a descriptor for reading would allow.
    SYS_openat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_getcwd,
    SYS_chdir, SYS_fchdir, SYS_truncate, SYS_mkdirat, SYS_mknodat, SYS_unlinkat, SYS_renameat, SYS_renameat2,
    SYS_linkat, SYS_symlinkat, SYS_fchmod, SYS_fchmodat, SYS_fchmodat2, SYS_fchown, SYS_fchownat, SYS_utimensat,
    SYS_getxattr, SYS_lgetxattr, SYS_listxattr, SYS_llistxattr, SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr,
    SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_execve, SYS_execveat,
    // Addresses.
    SYS_socket, SYS_bind, SYS_listen, SYS_connect, SYS_getsockname, SYS_getpeername, SYS_uname,
    // Processes.
    SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_open,
    SYS_pidfd_send_signal, SYS_setsid, SYS_setpgid,
];

/// System V and POSIX IPC objects are the whole machine's, and a watch names a path that only the kernel can follow.
/// A skill's own Landlock rules would not bind the supervisor, so it is told that there are none.
#[rustfmt::skip]
const ABSENT: &[c_long] = &[
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_msgget, SYS_msgsnd,
    SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink, SYS_inotify_init1, SYS_inotify_add_watch,
    SYS_landlock_create_ruleset,
];

/// The older forms of calls, which newer architectures do not have.
#[rustfmt::skip]
const OLDER: [&[c_long]; 2] = [
    &[
        SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_mknod, SYS_rmdir, SYS_unlink,
        SYS_rename, SYS_link, SYS_symlink, SYS_chmod, SYS_chown, SYS_lchown,
    ],
    &[SYS_utime, SYS_utimes, SYS_futimesat, SYS_inotify_init],
];

/// Their first argument is a process, or 0 for the caller.
#[rustfmt::skip]
const AIMED: &[c_long] = &[
    SYS_getpgid, SYS_getsid, SYS_get_robust_list, SYS_sched_getaffinity, SYS_sched_getparam,
    SYS_sched_getscheduler, SYS_sched_getattr, SYS_sched_rr_get_interval, SYS_sched_setaffinity, SYS_sched_setparam,
    SYS_sched_setscheduler, SYS_sched_setattr,
];

/// On aarch64 the kernel has chosen between restarting a call and failing it before a tracer has a say.
pub(crate) const CAN_RESTART: bool = cfg!(target_arch = "x86_64");
const TIMERS: &[c_long] = if CAN_RESTART { &[SYS_alarm, SYS_setitimer, SYS_timer_create] } else { &[] };

/// Whether the call waits for nothing but the supervisor, so that on an ordinary host no signal would interrupt it.
pub(crate) fn never_waits(number: c_long) -> bool {
    const OTHERS: &[c_long] = &[
        SYS_exit_group,
        SYS_rt_sigaction,
        SYS_prlimit64,
        SYS_getpriority,
        SYS_setpriority,
        SYS_ioprio_get,
        SYS_ioprio_set,
    ];
    [MEDIATED, OLDER[0], AIMED, TIMERS, OTHERS].iter().any(|numbers| numbers.contains(&number)) && number != SYS_connect
}

const IGNORED: Rule = Fail(0);

const fn when(argument: u32, values: &'static [u32], then: &'static Rule, otherwise: &'static Rule) -> Rule {
    Rule::When { argument, mask: u32::MAX, values, then, otherwise }
}

const fn unless(argument: u32, bits: u32, refusal: &'static Rule) -> Rule {
    Rule::When { argument, mask: bits, values: &[0], then: &Allow, otherwise: refusal }
}

/// Others change a file's flags or make snapshots through a descriptor for reading, or describe the host's network.
const REQUESTS: Rule = {
    const TERMINALS_AND_DESCRIPTORS: u32 = (b'T' as u32) << 8;
    const FIEMAP: u32 = 0xc020_660b;
    const SIOCATMARK: u32 = 0x8905;
    const HARMLESS: &[u32] = &[FICLONE as u32, FICLONERANGE as u32, FS_IOC_GETFLAGS as u32, FIEMAP, SIOCATMARK];
    const OTHERS: Rule = when(1, HARMLESS, &Allow, &Fail(ENOTTY));
    Rule::When { argument: 1, mask: 0xff00, values: &[TERMINALS_AND_DESCRIPTORS], then: &Allow, otherwise: &OTHERS }
};

/// A descriptor's owner gets signals, and a lease would hold up the supervisor's `open`.
const CONTROLS: Rule = {
    const F_SETOWN_EX: u32 = 15;
    const F_SETDELEG: u32 = 1040;
    const OTHERS: Rule = when(1, &[F_SETOWN_EX, F_SETLEASE as u32, F_SETDELEG], &Fail(EINVAL), &Allow);
    when(1, &[F_SETOWN as u32], &Observe, &OTHERS)
};

/// Routes, devices and signatures are the supervisor's to set, and a lingering socket would hold it up if it had the
/// last copy. Programs take a refusal of these for a broken socket.
const OPTIONS: Rule = {
    const SO_BINDTOIFINDEX: u32 = 62;
    const OF_TCP: Rule =
        when(2, &[TCP_MD5SIG as u32, TCP_MD5SIG_EXT as u32, TCP_FASTOPEN_CONNECT as u32], &IGNORED, &Allow);
    const OF_SOCKETS: Rule = when(2, &[SO_BINDTODEVICE as u32, SO_BINDTOIFINDEX, SO_LINGER as u32], &IGNORED, &Allow);
    const OTHERS: Rule = when(1, &[IPPROTO_TCP as u32], &OF_TCP, &IGNORED);
    when(1, &[SOL_SOCKET as u32], &OF_SOCKETS, &OTHERS)
};

/// The supervisor keeps a process's current folder in it. Its type varies with the C library.
#[allow(clippy::unnecessary_cast)]
pub(crate) const FOLDER_LIMIT: u32 = RLIMIT_LOCKS as u32;

const OBSERVED_IF_AIMED: Rule = when(0, &[0], &Allow, &Observe);
const OWN_OR_OBSERVED: Rule = when(1, &[0], &Allow, &Observe);
const IOPRIO_WHO_PROCESS: u32 = 1;

const CONDITIONS: &[(&[c_long], Rule)] = &[
    (AIMED, OBSERVED_IF_AIMED),
    (TIMERS, Observe),
    (&[SYS_prlimit64], when(1, &[FOLDER_LIMIT], &Observe, &OBSERVED_IF_AIMED)),
    (&[SYS_setrlimit], when(0, &[FOLDER_LIMIT], &IGNORED, &Allow)),
    (&[SYS_getpriority, SYS_setpriority], when(0, &[PRIO_PROCESS], &OWN_OR_OBSERVED, &Fail(EPERM))),
    (&[SYS_ioprio_get, SYS_ioprio_set], when(0, &[IOPRIO_WHO_PROCESS], &OWN_OR_OBSERVED, &Fail(EPERM))),
    (&[SYS_ioctl], REQUESTS),
    (&[SYS_fcntl], CONTROLS),
    (&[SYS_setsockopt], OPTIONS),
    // A datagram names its destination in memory, and so does a message that opens a connection.
    (&[SYS_socketpair], Rule::NoUnixDatagrams(&Rule::Families(&[AF_UNIX]))),
    (&[SYS_sendto, SYS_sendmmsg], unless(3, MSG_FASTOPEN as u32, &Fail(EOPNOTSUPP))),
    (&[SYS_sendmsg], unless(2, MSG_FASTOPEN as u32, &Fail(EOPNOTSUPP))),
    (&[SYS_recvfrom], when(4, &[0], &Allow, &Observe)),
    (&[SYS_rt_sigaction], when(0, &[SIGCHLD as u32], &Observe, &Allow)),
    // Once the supervisor is gone, a listener of the skill's own could approve its calls.
    (&[SYS_seccomp], unless(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as u32, &Fail(EBUSY))),
];

pub(super) fn tighten(rules: &mut [Rule]) {
    let plain = [(MEDIATED, Observe), (OLDER[0], Observe), (ABSENT, Fail(ENOSYS)), (OLDER[1], Fail(ENOSYS))];
    for (numbers, rule) in plain.iter().chain(CONDITIONS) {
        super::assign(rules, numbers, *rule);
    }
}
