//! What a cell holds and runs. Every path is absolute with links resolved, and the same inside and outside.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::Resolved;

/// A folder inside the cell for files that have no place on the host.
pub const OWN_FOLDER: &str = "/.skillcell";

#[derive(Clone, PartialEq)]
pub struct Plan {
    /// Laid over the [system view](crate::system_view).
    pub view: View,
    /// A private, empty folder unless the view puts something there.
    pub home: PathBuf,
    pub process: Process,
    pub limits: Limits,
    /// Where in the cell connections are taken, for the call's [`Outside`](crate::Outside).
    pub listeners: Vec<SocketAddr>,
}

#[derive(Clone, PartialEq)]
pub struct Process {
    /// The program's path, then its arguments.
    pub arguments: Vec<OsString>,
    pub environment: BTreeMap<OsString, OsString>,
    pub folder: PathBuf,
    /// Takes the output from descriptor 3, and joins standard output to the log.
    pub output_on_descriptor_3: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub memory_bytes: u64,
    pub scratch_bytes: u64,
    /// Processes and threads together.
    pub tasks: u32,
    /// For the output, and again for the log.
    pub output_bytes: usize,
    /// Thousandths of a core. Only a cell with a cgroup can have this limit.
    pub cpu_millis: Option<u32>,
}

impl Limits {
    /// The supervisor's count names the cause. The kernel's limit, further out, bounds a burst between two counts.
    pub(crate) fn task_backstop(&self) -> u64 {
        u64::from(self.tasks) * 2
    }
}

/// What may be done with a host file or folder. Its name and size are always visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub read: bool,
    pub run: bool,
    pub write: bool,
}

impl Access {
    pub const LIST: Self = Self { read: false, run: false, write: false };
    pub const READ: Self = Self { read: true, ..Self::LIST };
    pub const RUN: Self = Self { run: true, ..Self::READ };
    pub const WRITE: Self = Self { write: true, ..Self::READ };

    pub fn with(self, other: Self) -> Self {
        Self { read: self.read || other.read, run: self.run || other.run, write: self.write || other.write }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    /// The host's file or folder. Inside a writable one, one that is not writable stays so.
    Host {
        access: Access,
        is_folder: bool,
    },
    /// The host's device. Only the system view has these.
    Device,
    /// Covers what a `Host` folder around it would show.
    Hidden {
        is_folder: bool,
    },
    /// A link inside a writable `Host` folder that cannot be replaced.
    Pinned,
    /// A private, writable folder.
    Scratch,
    /// A private, read-only folder.
    Empty,
    /// A folder that exists: the host's if that is visible, else an empty, read-only one.
    Folder,
    Link(PathBuf),
    /// A private file with these contents.
    File(Cow<'static, [u8]>),
    /// A private copy of the host's file.
    Copy,
    /// The private file at this path, in place of a file that the system view shows.
    Cover(PathBuf),
}

/// A file tree, with folders before what is in them. Keyed by bytes, which compare much faster than paths.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View(BTreeMap<OsString, Node>);

impl View {
    /// Adds a node. Access to one host path adds up; otherwise the first node that is more than a folder stays.
    pub fn add(&mut self, path: impl Into<PathBuf>, node: Node) {
        match self.0.entry(path.into().into()) {
            Entry::Vacant(slot) => drop(slot.insert(node)),
            Entry::Occupied(slot) => match (slot.into_mut(), node) {
                (Node::Host { access, .. }, Node::Host { access: more, .. }) => *access = access.with(more),
                (existing @ Node::Folder, node) => *existing = node,
                _ => {}
            },
        }
    }

    /// Adds what `resolved` leads to, if it exists, and the links on the way.
    pub fn add_host(&mut self, resolved: &Resolved, access: Access) {
        if let Some(kind) = resolved.kind {
            self.add_trail(resolved);
            self.add(&resolved.path, Node::Host { access, is_folder: kind.is_dir() });
        }
    }

    /// Adds the links and folders that make the path work as it was spelt.
    pub fn add_trail(&mut self, resolved: &Resolved) {
        for (path, node) in &resolved.trail {
            self.add(path, node.clone());
        }
    }

    pub fn replace(&mut self, path: impl Into<PathBuf>, node: Node) {
        self.0.insert(path.into().into(), node);
    }

    pub fn remove(&mut self, path: &Path) -> Option<Node> {
        self.0.remove(path.as_os_str())
    }

    pub fn get(&self, path: &Path) -> Option<&Node> {
        self.0.get(path.as_os_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Node)> {
        self.0.iter().map(|(path, node)| (Path::new(path), node))
    }

    /// The nodes strictly inside `folder`.
    pub fn inside(&self, folder: &Path) -> impl Iterator<Item = (&Path, &Node)> {
        // `0` is the byte after `/`.
        let [first, end] = ["/", "0"].map(|next| [folder.as_os_str(), next.as_ref()].join(OsStr::new("")));
        self.0.range(first..end).map(|(path, node)| (Path::new(path), node))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What may be done with the host's `path`, if that is what is there.
    pub fn host_access(&self, path: &Path) -> Option<Access> {
        if let (_, Node::Host { access, .. }) = self.governing(path)? { Some(*access) } else { None }
    }

    /// Whether writing `path` changes the host at once.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.host_access(path).is_some_and(|access| access.write)
    }

    /// The closest node at or above `path` that decides what is there.
    pub fn governing<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Node)> {
        let governs =
            |node: &&Node| !matches!(node, Node::Folder | Node::Link(_) | Node::Pinned | Node::Copy | Node::Cover(_));
        path.ancestors().find_map(|above| Some((above, self.get(above).filter(governs)?)))
    }
}
