//! libc's constants, with the numbers of system calls that it lacks on aarch64.

#![allow(non_upper_case_globals)]

pub(crate) use libc::*;

/// What the kernel reports for a native call. A 32-bit call has other numbers, and is refused.
pub(super) const AUDIT_ARCH: u32 = {
    const WIDE_AND_LITTLE_ENDIAN: u32 = 0xc000_0000;
    WIDE_AND_LITTLE_ENDIAN | if cfg!(target_arch = "aarch64") { EM_AARCH64 } else { EM_X86_64 } as u32
};

/// Numbers the names downwards, from the first.
macro_rules! on_aarch64 {
    ($number:expr;) => {};
    ($number:expr; $name:ident $($others:ident)*) => {
        #[cfg(target_arch = "aarch64")]
        pub(crate) const $name: c_long = $number;
        on_aarch64!($name - 1; $($others)*);
    };
}

on_aarch64!(38; SYS_renameat);
on_aarch64!(84; SYS_sync_file_range);
on_aarch64!(163; SYS_getrlimit);
on_aarch64!(164; SYS_setrlimit);

// Older forms that aarch64 never had. No table has a place for a negative number, so the supervisor never sees one.
on_aarch64!(-1;
    SYS_access SYS_alarm SYS_arch_prctl SYS_chmod SYS_chown SYS_creat SYS_dup2 SYS_epoll_create SYS_epoll_wait
    SYS_eventfd SYS_fork SYS_futimesat SYS_getdents SYS_getpgrp SYS_inotify_init SYS_lchown SYS_link SYS_lstat SYS_mkdir
    SYS_mknod SYS_open SYS_pause SYS_pipe SYS_poll SYS_readlink SYS_rename SYS_rmdir SYS_select SYS_signalfd SYS_stat
    SYS_symlink SYS_time SYS_unlink SYS_utime SYS_utimes SYS_vfork
);
