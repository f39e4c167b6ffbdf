//! Carries out the steps that build the cell's file tree.

use std::cell::Cell;
use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, FsPickFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags,
};
use rustix::thread::{LinkNameSpaceType, UnshareFlags};

use super::private::{self, relative};
use super::{Failure, cannot, new_rules, program};
use crate::Isolation;
use crate::error::checked;
use crate::landlock::Ruleset;
use crate::script::{Action, Step};

type Result<T, E = Errno> = std::result::Result<T, E>;

pub(super) struct Builder {
    /// The cell's root, and the current folder: a read-only mount of `scratch`, with everything else mounted on it.
    pub root: OwnedFd,
    /// The private tmpfs. Paths from here never cross into a host folder.
    pub scratch: OwnedFd,
    pub rules: Ruleset,
    /// Only in a cell that takes layers: a mount namespace that still has the host's files, and the cell's own.
    namespaces: Option<[OwnedFd; 2]>,
    has_entered: Cell<bool>,
}

impl Builder {
    pub fn new(keeps_host: bool) -> Result<Self, Failure<'static>> {
        let rules = new_rules(Isolation::Namespaces)?;
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        rustix::mount::mount_change(c"/", private).map_err(cannot("detach from the host's mounts"))?;
        let namespaces = keeps_host.then(split_namespace).transpose().map_err(cannot("create a mount namespace"))?;
        // Both go on top of the host's root. Paths still start beneath them, so the host stays reachable until `enter`.
        let stack = |mount: OwnedFd| {
            rustix::mount::move_mount(&mount, c"", CWD, c"/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).map(|()| mount)
        };
        let safe = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
        let options = [(c"mode", c"755"), (c"nr_inodes", c"262144")];
        let scratch = new_filesystem(c"tmpfs", &options, safe).and_then(stack).map_err(cannot("mount a tmpfs"))?;
        let root = clone_mount(scratch.as_fd(), safe | libc::MOUNT_ATTR_RDONLY, false).and_then(stack);
        let root = root.and_then(|root| rustix::process::fchdir(&root).map(|()| root));
        let root = root.map_err(cannot("mount the new root"))?;
        Ok(Self { root, scratch, rules, namespaces, has_entered: Cell::new(false) })
    }

    pub fn apply(&self, step: &Step<'_>) -> Result<()> {
        match (self.attempt(step), step.action) {
            // The host has removed it since the plan was made, so there is nothing to show or to cover.
            (Err(Errno::NOENT), Action::MountHost | Action::MountPrivate | Action::AllowHost) => {
                let _ = rustix::fs::unlinkat(&self.scratch, relative(step.text), AtFlags::empty());
                Ok(())
            }
            (applied, _) => applied,
        }
    }

    fn attempt(&self, step: &Step<'_>) -> Result<()> {
        let path = relative(step.text);
        let mode = Mode::from_raw_mode(step.flags as u32);
        match step.action {
            Action::MakeFolder | Action::MakeLink | Action::MakeFile => private::make(self.scratch.as_fd(), step),
            Action::CopyFile => {
                private::copy(&self.on_host(|| private::open_original(step.text))?, self.scratch.as_fd(), step.text)
            }
            Action::MountHost => {
                self.attach(&self.on_host(|| clone_mount(locate(CWD, step.text)?.as_fd(), step.flags, true))?, step)
            }
            Action::MountPrivate => {
                // `scratch` leaves the namespace with the host's root, and can then no longer be cloned.
                let from = if self.has_entered.get() { &self.root } else { &self.scratch };
                let source = locate(from.as_fd(), relative(step.data_path()?))?;
                self.attach(&clone_mount(source.as_fd(), step.flags, false)?, step)
            }
            Action::MountByName => rustix::mount::mount_bind_recursive(step.data_path()?, path),
            Action::Restrict => restrict(self.root.as_fd(), step.flags),
            // Hiding what cannot be traced hides this process, whose command line is the supervisor's.
            Action::MountProc => {
                self.attach(&new_filesystem(c"proc", &[(c"hidepid", c"ptraceable")], step.flags)?, step)
            }
            Action::MountTerminals => {
                let options = [(c"ptmxmode", c"666"), (c"max", c"64")];
                self.attach(&new_filesystem(c"devpts", &options, step.flags)?, step)
            }
            Action::AllowHost => self.rules.allow(locate(CWD, step.text)?.as_fd(), step.rights),
            Action::AllowPrivate => self.rules.allow(locate(self.scratch.as_fd(), path)?.as_fd(), step.rights),
            Action::ResizeScratch => {
                let flags = FsPickFlags::FSPICK_EMPTY_PATH | FsPickFlags::FSPICK_CLOEXEC;
                let context = rustix::mount::fspick(&self.scratch, c"", flags)?;
                rustix::mount::fsconfig_set_string(&context, c"size", step.text)?;
                rustix::mount::fsconfig_reconfigure(&context)
            }
            Action::LimitPids => {
                // Only a backstop behind the supervisor's count, and containers mount this read-only.
                let limit = rustix::fs::open(c"/proc/sys/kernel/pid_max", OFlags::WRONLY | OFlags::CLOEXEC, mode);
                let _ = limit.and_then(|limit| rustix::io::write(limit, step.text.to_bytes()));
                Ok(())
            }
            Action::Enter => self.enter(),
            Action::KeepHost => Ok(()),
            Action::KeepStorage
            | Action::Spawn
            | Action::Start
            | Action::Stop
            | Action::Confirm
            | Action::RouteAll
            | Action::Listen => Err(Errno::INVAL),
        }
    }

    /// Makes the new root the only one.
    fn enter(&self) -> Result<()> {
        // Unmounting takes only the topmost mount of a stack. Inside the host's tree, `scratch` goes with that.
        rustix::mount::move_mount(&self.scratch, c"", CWD, c"/proc", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        rustix::process::pivot_root(c".", c".")?;
        // `..` from the root leads to whatever is still mounted on top of it.
        let mount_of =
            |path| rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID).map(|at| at.stx_mnt_id);
        while mount_of(c"/..")? != mount_of(c"/")? {
            rustix::mount::unmount(c".", UnmountFlags::DETACH)?;
        }
        self.has_entered.set(true);
        if self.namespaces.is_some() { Ok(()) } else { program::drop_capabilities() }
    }

    /// Opens something of the host's.
    fn on_host(&self, open: impl FnOnce() -> Result<OwnedFd>) -> Result<OwnedFd> {
        if !self.has_entered.get() {
            return open();
        }
        let [host, own] = self.namespaces.as_ref().ok_or(Errno::PERM)?;
        let join = |fd: &OwnedFd| rustix::thread::move_into_link_name_space(fd.as_fd(), Some(LinkNameSpaceType::Mount));
        join(host)?;
        let opened = open();
        join(own).and(opened)
    }

    fn attach(&self, mount: &OwnedFd, step: &Step<'_>) -> Result<()> {
        self.rules.allow(mount.as_fd(), step.rights)?;
        // A link at the very end is opened, not followed, so that one can be pinned.
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let target =
            rustix::fs::openat2(&self.root, relative(step.text), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        let by_descriptor = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        rustix::mount::move_mount(mount, c"", target, c"", by_descriptor)
    }
}

fn split_namespace() -> Result<[OwnedFd; 2]> {
    let current = || rustix::fs::open(c"/proc/self/ns/mnt", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    let host = current()?;
    // SAFETY: this flag does not touch the descriptor table.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
    Ok([host, current()?])
}

/// Plans hold resolved paths, so a link here means that the path was swapped after it was checked.
pub(super) fn locate(from: BorrowedFd<'_>, path: &CStr) -> Result<OwnedFd> {
    rustix::fs::openat2(from, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn clone_mount(source: BorrowedFd<'_>, attributes: u64, with_submounts: bool) -> Result<OwnedFd> {
    let mut flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    flags.set(OpenTreeFlags::AT_RECURSIVE, with_submounts);
    let mount = rustix::mount::open_tree(source, c"", flags)?;
    restrict(mount.as_fd(), attributes).map(|()| mount)
}

fn restrict(mount: BorrowedFd<'_>, attributes: u64) -> Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (fd, whole) = (mount.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the path is a C string, and `change` is as long as the size says.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), whole, &change, size_of_val(&change)) })
        .map(drop)
}

fn new_filesystem(kind: &CStr, options: &[(&CStr, &CStr)], attributes: u64) -> Result<OwnedFd> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options.iter().try_for_each(|(key, value)| rustix::mount::fsconfig_set_string(&context, *key, *value))?;
    rustix::mount::fsconfig_create(&context)?;
    rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::from_bits_retain(attributes as u32))
}
