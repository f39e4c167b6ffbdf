//! Tells which attempts the cell denies: those that fail because of it, and would have worked outside.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::observe::Use;
use crate::{Access, KERNEL_FOLDERS, Node, View, resolve};

const MAX_DENIALS: usize = 1000;
/// Readable in every cell.
const LIBRARY_FOLDERS: [&str; 3] = ["/usr/lib/", "/lib/", "/usr/local/lib/"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Denial {
    Read(PathBuf),
    Write(PathBuf),
    Run(PathBuf),
    /// A program that was sought where the host has none either. It may be elsewhere on the host's `PATH`.
    NotFound(OsString),
    /// An address with its port, or a name that was looked up.
    Network(String),
    /// A port of the cell's own loopback, in a call that never listened. The host's may have been meant.
    Loopback(u16),
    /// A Unix socket of the host.
    Socket(PathBuf),
}

/// Says whether a path leads anywhere in the cell. With `NO_SYMLINKS` it may fail for any link.
pub(crate) type Lookup<'a> = &'a dyn Fn(&Path, ResolveFlags) -> rustix::io::Result<()>;

#[derive(Default)]
pub(crate) struct Denials {
    pub built: Arc<View>,
    seen: HashSet<Denial>,
    list: Vec<Denial>,
}

impl Denials {
    /// Those since the last time.
    pub fn take(&mut self) -> Vec<Denial> {
        self.seen.clear();
        std::mem::take(&mut self.list)
    }

    pub fn record(&mut self, denial: Denial) {
        if self.list.len() < MAX_DENIALS && self.seen.insert(denial.clone()) {
            self.list.push(denial);
        }
    }

    pub fn judge(&mut self, purpose: Use, path: &Path, root: BorrowedFd<'_>) {
        self.judge_by(purpose, path, &|path, resolve| {
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            rustix::fs::openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT | resolve).map(drop)
        });
    }

    pub fn judge_by(&mut self, purpose: Use, path: &Path, lookup: Lookup<'_>) {
        self.judge_file(purpose, path, lookup).into_iter().for_each(|denial| self.record(denial));
    }

    fn judge_file(&self, purpose: Use, path: &Path, lookup: Lookup<'_>) -> Option<Denial> {
        // On bytes, since an interpreter comes through here dozens of times as it starts.
        let bytes = path.as_os_str().as_bytes();
        let is_plain = !bytes.windows(3).any(|part| part == b"/..");
        let is_in = |folders: &[&str]| is_plain && folders.iter().any(|folder| bytes.starts_with(folder.as_bytes()));
        if is_in(&KERNEL_FOLDERS) || purpose == Use::Read && is_in(&LIBRARY_FOLDERS) {
            return None;
        }
        if purpose == Use::Read && !path.exists() {
            return None;
        }
        // Most others end here: within a grant, by no link that could lead out of it.
        if is_plain && self.allows(purpose, path) {
            match (lookup(path, ResolveFlags::NO_SYMLINKS), self.node(path)) {
                (Ok(()), _) | (Err(Errno::NOENT), Node::Host { .. }) => return None,
                _ => {}
            }
        }

        let is_in_cell =
            |path: &Path| !matches!(lookup(path, ResolveFlags::empty()), Err(Errno::NOENT | Errno::NOTDIR));
        let in_cell = is_in_cell(path);
        let folder = resolve(path.parent()?).ok()?;
        let named = folder.path.join(path.components().next_back()?);
        let real = resolve(&named).ok()?;
        let (target, on_host) = (real.path, real.kind.is_some());
        // A private file has nothing to do with the host's of the same name.
        let is_private = in_cell && matches!(self.node(&named), Node::Scratch | Node::Empty) && !named.is_symlink();
        let allowed = self.allows(purpose, if is_private { &named } else { &target });
        let denied = match purpose {
            Use::Read if in_cell => !allowed && self.hides_contents(&target),
            Use::Create if !in_cell && is_in_cell(path.parent()?) => !allowed,
            Use::Create if !in_cell => folder.kind.is_some(),
            Use::Run if !in_cell && !on_host => return Some(Denial::NotFound(path.file_name()?.to_owned())),
            // Only the cell knows where its own link leads, and a virtual environment's leads to an allowed program.
            Use::Run if is_private && lookup(&named, ResolveFlags::NO_SYMLINKS).is_err() => false,
            _ if in_cell => !allowed,
            _ => on_host,
        };
        let is_own = KERNEL_FOLDERS.iter().any(|folder| target.starts_with(folder));
        (denied && !is_own).then_some(match purpose {
            Use::Read => Denial::Read(target),
            Use::Run => Denial::Run(named),
            Use::Connect => Denial::Socket(target),
            Use::Change | Use::Create => Denial::Write(target),
        })
    }

    fn node(&self, path: &Path) -> &Node {
        self.built.governing(path).map_or(&Node::Empty, |(_, node)| node)
    }

    fn allows(&self, purpose: Use, path: &Path) -> bool {
        let access = match self.node(path) {
            Node::Host { access, .. } => *access,
            Node::Scratch | Node::Device => Access::WRITE,
            _ => Access::LIST,
        };
        match purpose {
            Use::Read => access.read,
            Use::Run => access.run,
            Use::Change | Use::Create | Use::Connect => access.write,
        }
    }

    /// Whether something that exists in the cell cannot be read there.
    fn hides_contents(&self, path: &Path) -> bool {
        match self.node(path) {
            Node::Hidden { .. } => true,
            Node::Host { .. } => !path.is_dir(),
            _ => false,
        }
    }
}
