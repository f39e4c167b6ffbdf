//! Follows a path as the cell's own root would.
//!
//! Everything rests on [`Files::locate`]: it takes a path with no link and no `..` in it, gets the rights from the view
//! by that path, and has the kernel find it without following any link. A descriptor or a current folder gives only a
//! name to start from, never a right.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

use super::caller::{Caller, Privileges, Target, name_of};
use super::family::Family;
use super::folders::Folders;
use super::layout::Anchors;
use super::opening::Devices;
use super::storage::{STORAGE_PREFIX, Storage};
use crate::resolve::MAX_LINKS;
use crate::tree::{MASK_FILE, MASK_FOLDER};
use crate::{Access, Node, Plan, View};

pub(super) struct Files {
    pub storage: Storage,
    pub family: Arc<Family>,
    pub built: Arc<View>,
    /// The cell's, and those of the call's layer.
    pub anchors: [Anchors; 2],
    pub folders: Folders,
    pub devices: Devices,
    /// The private files that stand in for the system's.
    covers: HashMap<PathBuf, PathBuf>,
    privileges: Privileges,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Host,
    Private,
    Device,
    Proc,
    /// A pipe, a socket or a file in memory, which only a descriptor leads to.
    Nameless,
}

pub(super) struct Place {
    /// In the cell.
    pub path: PathBuf,
    pub origin: Origin,
    pub access: Access,
    pub found: Option<Found>,
}

pub(super) struct Found {
    pub handle: OwnedFd,
    pub status: Stat,
}

pub(super) enum Lead {
    To(PathBuf),
    /// A link in `/proc`, to a file that is open.
    Open(Place),
}

impl Files {
    pub fn new(storage: Storage, family: Arc<Family>, privileges: Privileges, plan: &Plan, built: Arc<View>) -> Self {
        let covers = plan.view.iter().filter_map(|(path, node)| match node {
            Node::Cover(file) if built.host_access(path) == Some(Access::READ) => Some((path.into(), file.clone())),
            _ => None,
        });
        let (covers, folders) = (covers.collect(), Folders::new(&plan.process.folder));
        Self {
            storage,
            family,
            built,
            anchors: Default::default(),
            folders,
            devices: Devices::default(),
            covers,
            privileges,
        }
    }

    pub fn renew(&mut self, built: Arc<View>) {
        (self.built, self.anchors[1], self.devices) = (built, Anchors::default(), Devices::default());
        self.folders.forget();
        self.storage.is_used.set(false);
        self.storage.attribute_bytes.set(0);
    }

    /// The target's path from the cell's root.
    pub fn absolute(&self, caller: &Caller<'_>, target: &Target) -> Result<PathBuf> {
        let path = Path::new(OsStr::from_bytes(&target.path));
        Ok(match target.folder {
            _ if path.is_absolute() => path.to_owned(),
            libc::AT_FDCWD => self.folders.join(caller.thread, path)?,
            number => {
                let folder = self.identify(caller.descriptor(number)?)?;
                if !folder.is(FileType::Directory) {
                    return Err(Errno::NOTDIR);
                }
                folder.path.join(path)
            }
        })
    }

    pub fn find(&self, caller: &Caller<'_>, target: &Target) -> Result<Place> {
        if target.path.is_empty() && target.folder != libc::AT_FDCWD {
            return self.identify(caller.descriptor(target.folder)?);
        }
        self.find_at(caller.thread, &self.absolute(caller, target)?, target.follows)
    }

    /// With a slash at its end, the path means a folder.
    pub fn find_at(&self, thread: u32, path: &Path, follows: bool) -> Result<Place> {
        let means_folder = ends_as_folder(path);
        let place = self.resolve(thread, path, follows || means_folder)?;
        if means_folder && place.found.is_some() && !place.is(FileType::Directory) {
            Err(Errno::NOTDIR)
        } else {
            Ok(place)
        }
    }

    pub fn resolve(&self, thread: u32, path: &Path, follows: bool) -> Result<Place> {
        let (mut path, mut leads_to_folder) = (path.to_owned(), false);
        for _ in 0..=MAX_LINKS {
            match self.advance(thread, &path, follows)? {
                Lead::To(next) => (leads_to_folder, path) = (leads_to_folder || ends_as_folder(&next), next),
                Lead::Open(place) if leads_to_folder && !place.is(FileType::Directory) => {
                    return place.found().and(Err(Errno::NOTDIR));
                }
                Lead::Open(place) => return Ok(place),
            }
        }
        Err(Errno::LOOP)
    }

    /// Goes as far as the end, or the first link.
    fn advance(&self, thread: u32, path: &Path, follows: bool) -> Result<Lead> {
        let mut parts = path.components();
        if !path.starts_with("/proc") && parts.clone().all(|part| part != Component::ParentDir) {
            match self.locate(parts.clone().collect()) {
                Err(Errno::LOOP) => {}
                Ok(place) if follows && place.is(FileType::Symlink) => return self.follow(thread, &place),
                place => return place.map(Lead::Open),
            }
        }
        let mut at = PathBuf::from("/");
        while let Some(part) = parts.next() {
            let Component::Normal(name) = part else {
                at.pop();
                continue;
            };
            at.push(name);
            let place =
                if at.starts_with("/proc") { self.locate_in_proc(thread, &at)? } else { self.locate(at.clone())? };
            let is_last = parts.clone().next().is_none();
            if place.is(FileType::Symlink) && (follows || !is_last) {
                return match self.follow(thread, &place)? {
                    Lead::To(target) if !is_last => Ok(Lead::To(target.join(parts.as_path()))),
                    lead => Some(lead).filter(|_| is_last).ok_or(Errno::NOTDIR),
                };
            }
            if is_last {
                return Ok(Lead::Open(place));
            }
            if !FileType::from_raw_mode(place.found()?.status.st_mode).is_dir() {
                return Err(Errno::NOTDIR);
            }
        }
        Ok(Lead::To(at))
    }

    fn follow(&self, thread: u32, link: &Place) -> Result<Lead> {
        let lead =
            if link.origin == Origin::Proc { self.follow_in_proc(thread, link)? } else { Lead::To(link.text()?) };
        Ok(match lead {
            Lead::To(target) => Lead::To(link.path.parent().unwrap_or(&link.path).join(target)),
            open => open,
        })
    }

    /// `path` has no `.` or `..` in it. `ELOOP` if it has a link before its last part.
    pub fn locate(&self, path: PathBuf) -> Result<Place> {
        let private = |path: &Path| {
            find_below(self.storage.folder.as_fd(), &Path::new(".").join(path.strip_prefix("/").unwrap_or(path)))
        };
        let (top, node) = self.built.governing(&path).ok_or(Errno::NOENT)?;
        let rest = path.strip_prefix(top).unwrap_or(&path);
        let (origin, access, handle) = match node {
            Node::Host { is_folder: false, access } if !access.write && path != top => return Err(Errno::NOTDIR),
            Node::Host { access, .. } => match self.covers.get(&path) {
                Some(file) => (Origin::Private, Access::READ, private(file)),
                None => (Origin::Host, *access, self.find_on_host(top, &path)),
            },
            Node::Device => (Origin::Device, Access::WRITE, find_below(CWD, &path)),
            Node::Hidden { is_folder } => {
                let mask = Path::new(if *is_folder { MASK_FOLDER } else { MASK_FILE });
                (
                    Origin::Private,
                    Access::READ,
                    private(&mask.components().chain(rest.components()).collect::<PathBuf>()),
                )
            }
            Node::Scratch => (Origin::Private, Access::WRITE, private(&path)),
            _ if path.parent() == Some("/dev/pts".as_ref()) => {
                (Origin::Device, Access::WRITE, self.devices.find(&path))
            }
            _ => (Origin::Private, Access::READ, private(&path)),
        };
        Place::new(path, origin, access, handle)
    }

    fn find_on_host(&self, top: &Path, path: &Path) -> Result<OwnedFd> {
        if is_storage(path) || self.anchors.iter().any(|anchors| anchors.is_misspelt(path)) {
            return Err(Errno::ACCESS);
        }
        let handle = match find_below(CWD, path) {
            // Root may grant what lies in another user's closed folder.
            Err(Errno::ACCESS) if self.privileges.exist() => {
                let (granted, rest) = (self.privileges.with(|| find_below(CWD, top))?, path.strip_prefix(top));
                rest.ok()
                    .filter(|_| path != top)
                    .map_or(Ok(None), |rest| find_below(granted.as_fd(), rest).map(Some))?
                    .unwrap_or(granted)
            }
            handle => handle?,
        };
        // Another mount of `/proc` would show the supervisor's own process.
        if crate::os::is_in_proc(&handle).unwrap_or(true) { Err(Errno::ACCESS) } else { Ok(handle) }
    }

    /// Where an open file is in the cell, and what may be done with what is there.
    pub fn identify(&self, handle: OwnedFd) -> Result<Place> {
        let status = rustix::fs::fstat(&handle)?;
        let name = PathBuf::from(OsString::from_vec(rustix::fs::readlink(name_of(&handle), Vec::new())?.into_bytes()));
        let private = name.strip_prefix(&self.storage.path).ok().map(|rest| Path::new("/").join(rest));
        let is_nameless =
            !name.is_absolute() || status.st_nlink == 0 && name.as_os_str().as_bytes().starts_with(b"/memfd:");
        let rights = |path: &Path| match self.built.governing(path).map(|(_, node)| node) {
            Some(Node::Scratch) if private.is_some() => (Origin::Private, Access::WRITE),
            _ if private.is_some() => (Origin::Private, Access::READ),
            _ if is_nameless => (Origin::Nameless, Access::WRITE),
            _ if self.devices.is_terminal(&status) => (Origin::Device, Access::WRITE),
            Some(Node::Device) => (Origin::Device, Access::WRITE),
            Some(Node::Host { access, .. }) if !self.anchors.iter().any(|anchors| anchors.is_misspelt(path)) => {
                (Origin::Host, *access)
            }
            _ => (Origin::Host, Access::LIST),
        };
        let path = private.clone().unwrap_or_else(|| name.clone());
        let (origin, mut access) = rights(&path);
        // The kernel adds this to a name that is gone, but a name may also end so.
        if let Some(earlier) = path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
            let (_, had) = rights(OsStr::from_bytes(earlier).as_ref());
            access = Access { read: access.read && had.read, run: false, write: access.write && had.write };
        }
        Ok(Place { path, origin, access, found: Some(Found { handle, status }) })
    }
}

impl Place {
    pub fn new(path: PathBuf, origin: Origin, access: Access, handle: Result<OwnedFd>) -> Result<Self> {
        let found = match handle {
            Ok(handle) => Some(Found { status: rustix::fs::fstat(&handle)?, handle }),
            Err(Errno::NOENT) => None,
            Err(errno) => return Err(errno),
        };
        Ok(Self { path, origin, access, found })
    }

    pub fn found(&self) -> Result<&Found> {
        self.found.as_ref().ok_or(Errno::NOENT)
    }

    pub fn is(&self, kind: FileType) -> bool {
        self.found.as_ref().is_some_and(|found| FileType::from_raw_mode(found.status.st_mode) == kind)
    }

    /// A name by which our own calls reach exactly this file.
    pub fn name(&self) -> Result<PathBuf> {
        Ok(name_of(&self.found()?.handle))
    }

    /// Of a link.
    pub fn text(&self) -> Result<PathBuf> {
        Ok(OsString::from_vec(rustix::fs::readlinkat(&self.found()?.handle, c"", Vec::new())?.into_bytes()).into())
    }
}

/// A link at the very end is found, not followed.
pub(super) fn find_below(from: BorrowedFd<'_>, path: &Path) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn ends_as_folder(path: &Path) -> bool {
    ["/", "/."].iter().any(|end| path.as_os_str().as_bytes().ends_with(end.as_bytes()))
}

/// Whether a host's path leads into the private files of any cell.
fn is_storage(path: &Path) -> bool {
    let prefix = STORAGE_PREFIX.as_bytes();
    let mut names = path.as_os_str().as_bytes().split(|byte| *byte == b'/');
    names.any(|name| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)))
}
