//! Which system calls a cell may make.
//!
//! Any other is `ENOSYS`, as on an older kernel, so programs fall back: from `clone3` and `openat2`, whose flags a
//! filter cannot see, and from `io_uring`, which would bypass it.

use super::machine::*;
use super::{Filter, Rule};

#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // Descriptors.
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev, SYS_preadv2,
    SYS_pwritev2, SYS_close, SYS_close_range, SYS_lseek, SYS_ioctl, SYS_fcntl, SYS_flock, SYS_dup, SYS_dup2, SYS_dup3,
    SYS_pipe, SYS_pipe2, SYS_sendfile, SYS_splice, SYS_tee, SYS_vmsplice, SYS_copy_file_range, SYS_fsync,
    SYS_fdatasync, SYS_sync, SYS_syncfs, SYS_sync_file_range, SYS_fallocate, SYS_ftruncate, SYS_fadvise64,
    SYS_readahead,
    // Files, which the mounts and Landlock guard.
    SYS_stat, SYS_fstat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_access, SYS_faccessat,
    SYS_faccessat2, SYS_getdents, SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_readlink, SYS_readlinkat,
    SYS_umask, SYS_chown, SYS_fchown, SYS_lchown, SYS_fchownat, SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat,
    SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr, SYS_setxattr,
    SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
    SYS_truncate, SYS_mkdir, SYS_mkdirat, SYS_rmdir, SYS_unlink, SYS_unlinkat, SYS_rename, SYS_renameat,
    SYS_renameat2, SYS_link, SYS_linkat, SYS_symlink, SYS_symlinkat,
    // Waiting.
    SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_wait,
    SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd, SYS_eventfd2, SYS_signalfd, SYS_signalfd4, SYS_timerfd_create,
    SYS_timerfd_settime, SYS_timerfd_gettime, SYS_inotify_init, SYS_inotify_init1, SYS_inotify_add_watch,
    SYS_inotify_rm_watch, SYS_futex, SYS_futex_waitv, SYS_set_robust_list, SYS_get_robust_list, SYS_io_setup,
    SYS_io_destroy, SYS_io_getevents, SYS_io_submit, SYS_io_cancel,
    // Memory.
    SYS_brk, SYS_mmap, SYS_mprotect, SYS_munmap, SYS_mremap, SYS_msync, SYS_mincore, SYS_madvise, SYS_mlock,
    SYS_mlock2, SYS_munlock, SYS_mlockall, SYS_munlockall, SYS_membarrier, SYS_mbind, SYS_get_mempolicy,
    SYS_set_mempolicy, SYS_pkey_mprotect, SYS_pkey_alloc, SYS_pkey_free, SYS_mseal, SYS_memfd_create,
    // Processes and signals, within the PID namespace.
    SYS_fork, SYS_vfork, SYS_exit, SYS_wait4, SYS_waitid, SYS_kill, SYS_tkill, SYS_tgkill,
    SYS_pidfd_open, SYS_pidfd_send_signal, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending,
    SYS_rt_sigtimedwait, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_rt_sigsuspend, SYS_sigaltstack, SYS_pause,
    SYS_restart_syscall, SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_getpgrp, SYS_getsid, SYS_setpgid,
    SYS_setsid, SYS_set_tid_address, SYS_rseq, SYS_arch_prctl, SYS_personality, SYS_getrlimit,
    SYS_setrlimit, SYS_getrusage, SYS_getpriority, SYS_ioprio_get,
    SYS_getcpu, SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_getparam,
    SYS_sched_getscheduler, SYS_sched_getattr, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_sched_rr_get_interval,
    // Identity, which cannot change without capabilities, and confining itself further.
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups, SYS_setuid,
    SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setfsuid, SYS_setfsgid, SYS_setgroups,
    SYS_capget, SYS_capset, SYS_seccomp, SYS_landlock_create_ruleset, SYS_landlock_add_rule,
    SYS_landlock_restrict_self,
    // Time and facts.
    SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_time, SYS_times,
    SYS_alarm, SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime,
    SYS_timer_getoverrun, SYS_timer_delete, SYS_uname, SYS_sysinfo, SYS_getrandom,
    // Sockets and IPC, within their namespaces.
    SYS_bind, SYS_accept, SYS_accept4, SYS_shutdown, SYS_getsockname, SYS_getpeername, SYS_getsockopt,
    SYS_setsockopt, SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg,
    SYS_shmat, SYS_shmdt, SYS_shmctl, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_msgsnd,
    SYS_msgrcv, SYS_msgctl, SYS_mq_unlink, SYS_mq_timedsend, SYS_mq_timedreceive, SYS_mq_notify,
    SYS_mq_getsetattr,
];

/// Reported as violations when they will fail, as is opening a file. A signal can end the wait for the supervisor with
/// `EINTR`, so this leaves out the calls that programs do not retry, such as `mkdir` and opening a folder.
const OBSERVED: &[c_long] = &[SYS_execve, SYS_execveat, SYS_connect];

/// These make things that can outlive every process: System V and POSIX IPC objects, and TCP connections.
pub(crate) const LITTERING: &[c_long] = &[SYS_shmget, SYS_semget, SYS_msgget, SYS_mq_open, SYS_listen];

/// Programs that try these expect to hear that they lack the right.
#[rustfmt::skip]
const FORBIDDEN: &[c_long] = &[
    SYS_unshare, SYS_setns, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_ptrace, SYS_process_vm_readv,
    SYS_process_vm_writev,
];

const NAMESPACES: c_int =
    CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

/// The families that a network namespace contains. `AF_VSOCK`, for one, would reach the hypervisor.
const SOCKETS: Rule = Rule::Families(&[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK]);

/// The rule for each call number.
pub(super) fn rules(filter: Filter, as_root: bool, landlock_guards_sockets: bool) -> Vec<Rule> {
    // A set-id file left in a writable grant would lend the user's rights to anyone on the host. Shared folders need
    // the group bit, so only root loses it.
    let set_id = if as_root { S_ISUID | S_ISGID } else { S_ISUID };
    let mode_in = |argument, otherwise| Rule::Unless { argument, bits: set_id, otherwise };
    // Later calls would inherit what a call changed in the processes that start them.
    let last = if filter == Filter::Forks { 2 } else { 1 };
    const IOPRIO_WHO_PROCESS: u32 = 1;
    let groups: &[(&[c_long], Rule)] = &[
        (ALLOWED, Rule::Allow),
        (OBSERVED, Rule::Observe),
        (LITTERING, if filter == Filter::OneCall { Rule::Allow } else { Rule::Observe }),
        // Tells a connection to a server of the cell's own from one that was meant for the host.
        (&[SYS_listen], Rule::Observe),
        (
            &[SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setparam, SYS_sched_setscheduler, SYS_sched_setattr],
            Rule::Spares { argument: 0, last },
        ),
        (&[SYS_setpriority], Rule::SparesOfKind { kind: PRIO_PROCESS, last }),
        (&[SYS_ioprio_set], Rule::SparesOfKind { kind: IOPRIO_WHO_PROCESS, last }),
        // So that the reply need not wait while the kernel takes the process apart.
        (
            &[SYS_exit_group],
            if matches!(filter, Filter::ManyCalls | Filter::Forks) { Rule::Observe } else { Rule::Allow },
        ),
        (FORBIDDEN, Rule::Fail(EPERM)),
        (&[SYS_clone], Rule::Unless { argument: 0, bits: NAMESPACES as u32, otherwise: &Rule::Allow }),
        // A datagram can go to a socket file with no `connect` for the supervisor to take over.
        (
            &[SYS_socket, SYS_socketpair],
            if landlock_guards_sockets { SOCKETS } else { Rule::NoUnixDatagrams(&SOCKETS) },
        ),
        (&[SYS_chmod, SYS_fchmod, SYS_mknod], mode_in(1, &Rule::Allow)),
        (&[SYS_fchmodat, SYS_fchmodat2, SYS_mknodat], mode_in(2, &Rule::Allow)),
        // A process that is not dumpable would hide its descriptors, and so its `memfd` files, from the count.
        (&[SYS_prctl], Rule::Ignores(PR_SET_DUMPABLE as u32)),
        (&[SYS_creat], mode_in(1, &Rule::Observe)),
        (&[SYS_open], Rule::Open { flags: 1, mode_bits: set_id }),
        (&[SYS_openat], Rule::Open { flags: 2, mode_bits: set_id }),
    ];
    let mut rules = vec![Rule::Fail(ENOSYS); 512];
    for (numbers, rule) in groups {
        super::assign(&mut rules, numbers, *rule);
    }
    rules
}
