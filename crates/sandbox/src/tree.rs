//! Turns views into the fewest mounts and rules, and remembers what the cell then holds.
//!
//! One tmpfs holds everything private, each file at the path that it has in the cell. Files are only ever created
//! there, through a handle that sees no other mount, so nothing can be created on the host.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};

use crate::landlock::{self, rights};
use crate::script::{Action, Script};
use crate::{Access, Node, OWN_FOLDER, Plan, View, system};

const WRITABLE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = WRITABLE | MOUNT_ATTR_RDONLY;
pub(crate) const MASK_FILE: &str = "/.skillcell/hidden";
pub(crate) const MASK_FOLDER: &str = "/.skillcell/hidden.d";
/// Where programs keep their own state. These stay writable even on the way to a host path.
const STATE_FOLDERS: [&str; 4] = [".cache", ".config", ".local", ".local/share"];

#[derive(Clone)]
pub(crate) struct Tree {
    /// What has been mounted or allowed. The root is `Empty`.
    pub built: View,
    folders: HashSet<PathBuf>,
    script: Script,
}

impl Tree {
    /// A tree with the system view in it.
    pub fn new() -> Self {
        let mut tree = Self { built: View::default(), folders: HashSet::from(["/".into()]), script: Script::default() };
        tree.built.add("/", Node::Empty);
        tree.script.push(Action::AllowPrivate, "/", &[], 0, landlock::READ_DIR);
        for folder in [OWN_FOLDER, "/etc", "/dev", "/dev/pts", "/proc"] {
            tree.make_folder(Path::new(folder));
        }
        let rules = [(OWN_FOLDER, Access::READ), ("/etc", Access::READ), ("/dev", Access::WRITE)];
        for (folder, access) in rules {
            tree.script.push(Action::AllowPrivate, folder, &[], 0, rights(access, false));
        }
        tree.script.push(Action::MakeFile, MASK_FILE, &[], 0, 0);
        tree.script.push(Action::MakeFolder, MASK_FOLDER, &[], 0, 0);
        tree.script.push(Action::MountProc, "/proc", &[], READ_ONLY, rights(Access::READ, true));
        for secret in system::proc_secrets() {
            tree.script.push(Action::MountByName, secret, &c_string(Path::new(&MASK_FILE[1..])), 0, 0);
        }

        let system = system::system_view();
        for (path, node) in system.iter() {
            let Node::Host { access, is_folder } = node else { continue };
            if !matches!(tree.around(path), Node::Host { .. }) {
                tree.mount_by_name(path, node, *is_folder);
                if !path.starts_with("/etc") {
                    tree.script.push(Action::AllowHost, path, &[], 0, rights(*access, *is_folder));
                }
            }
        }
        tree.script.push(Action::Restrict, "/", &[], READ_ONLY, 0);
        system
            .iter()
            .filter(|(_, node)| **node == Node::Device)
            .for_each(|(path, node)| tree.mount_by_name(path, node, false));
        // Read-only guards the host's node, such as its mode. The device still takes writes.
        tree.script.push(Action::Restrict, "/", &[], READ_ONLY & !MOUNT_ATTR_NODEV, 0);
        tree.script.push(Action::MountTerminals, "/dev/pts", &[], MOUNT_ATTR_NOSUID, 0);
        tree.add(&system);
        tree
    }

    fn mount_by_name(&mut self, path: &Path, node: &Node, is_folder: bool) {
        self.make_mount_point(path, is_folder);
        self.script.push(Action::MountByName, path, &c_string(path), 0, 0);
        self.built.replace(path, node.clone());
    }

    /// The steps since the last call.
    pub fn take_script(&mut self) -> Script {
        std::mem::take(&mut self.script)
    }

    /// The steps that add a plan's view and limits, and the program's variables.
    pub fn complete(&mut self, plan: &Plan) -> (Script, Vec<OsString>) {
        self.script.push(Action::ResizeScratch, plan.limits.scratch_bytes.to_string(), &[], 0, 0);
        if !plan.listeners.is_empty() {
            self.script.push(Action::RouteAll, "", &[], 0, 0);
        }
        plan.listeners.iter().for_each(|address| self.script.push(Action::Listen, address.to_string(), &[], 0, 0));
        // RLIMIT_NPROC does not bind root. Before Linux 6.14, `pid_max` is the whole machine's and must not be touched.
        if rustix::process::geteuid().is_root() && system::kernel_version() >= (6, 14) {
            self.script.push(Action::LimitPids, plan.limits.task_backstop().max(512).to_string(), &[], 0, 0);
        }
        let (user, account) = system::account(&plan.home);
        self.add(&account);
        self.add(&plan.view);
        let mut environment = plan.process.environment.clone();
        for (name, value) in [("HOME", plan.home.as_os_str()), ("USER", user.as_ref()), ("LOGNAME", user.as_ref())] {
            environment.entry(name.into()).or_insert_with(|| value.into());
        }
        (self.take_script(), environment.into_iter().map(|(name, value)| [name, value].join("=".as_ref())).collect())
    }

    pub fn add(&mut self, view: &View) {
        for (path, node) in view.iter() {
            if !matches!(
                node,
                Node::Cover(_) | Node::Link(_) | Node::File(_) | Node::Copy | Node::Hidden { .. } | Node::Pinned
            ) {
                self.seal_way_to(path, node);
            }
            match (node, self.around(path)) {
                (Node::Host { access, is_folder }, around) => self.host(path, *access, *is_folder, &around, view),
                (Node::Hidden { .. }, _) if view.inside(path).next().is_some() => self.private(path, Node::Empty),
                (Node::Hidden { is_folder }, _) => {
                    self.make_mount_point(path, *is_folder);
                    self.mask(path, *is_folder);
                    self.record(path, node.clone());
                }
                (Node::Scratch, Node::Scratch) => {
                    self.make_folder(path);
                    self.built.add(path, Node::Scratch);
                }
                (Node::Empty | Node::Folder, Node::Empty | Node::Scratch) => self.make_folder(path),
                (Node::Scratch | Node::Empty, _) => self.private(path, node.clone()),
                (Node::Cover(file), Node::Host { access: Access::READ, .. }) => {
                    self.script.push(Action::MountPrivate, path, &c_string(file), READ_ONLY, 0);
                }
                (Node::Pinned | Node::Device | Node::Cover(_), _)
                | (_, Node::Host { .. } | Node::Device | Node::Hidden { .. })
                | (Node::Folder, _) => {}
                (Node::Link(target), _) => self.make(Action::MakeLink, path, &c_string(target)),
                (Node::File(contents), _) => self.make(Action::MakeFile, path, contents),
                (Node::Copy, _) => self.make(Action::CopyFile, path, &[]),
            }
        }
    }

    fn around(&self, path: &Path) -> Node {
        self.built.governing(path).map_or(Node::Empty, |(_, node)| node.clone())
    }

    fn host(&mut self, path: &Path, access: Access, is_folder: bool, around: &Node, view: &View) {
        // Landlock's rights reach down through mounts, so only writing can be taken away again.
        let inherited = if let Node::Host { access, .. } = around { Some(*access) } else { None };
        let effective = Access { write: access.write, ..access.with(inherited.unwrap_or(Access::LIST)) };
        let node = Node::Host { access: effective, is_folder };
        if inherited.is_some_and(|inherited| inherited.write == access.write) {
            if inherited != Some(effective) {
                self.script.push(Action::AllowHost, path, &[], 0, rights(access, is_folder));
                self.built.replace(path, node);
            }
            return;
        }
        self.make_mount_point(path, is_folder);
        let attributes = if access.write { WRITABLE } else { READ_ONLY };
        if access.write && is_folder {
            self.pin_inside(path, view);
        }
        self.script.push(Action::MountHost, path, &[], attributes, rights(access, is_folder));
        self.record(path, node);
    }

    /// Stops the folders above a guarded path from being renamed, which would carry the guard away.
    ///
    /// The kernel refuses to rename a mount point under any of its names. So the pins go on a first mount of the
    /// folder and a second covers them: no mount boundary shows, and files still move freely between folders.
    fn pin_inside(&mut self, folder: &Path, view: &View) {
        let mut pins = BTreeSet::new();
        for (path, node) in view.inside(folder) {
            match node {
                Node::Pinned => drop(pins.insert((path, false))),
                Node::Hidden { .. } | Node::Host { access: Access { write: false, .. }, .. } => {}
                _ => continue,
            }
            pins.extend(path.ancestors().skip(1).take_while(|above| *above != folder).map(|above| (above, true)));
        }
        if !pins.is_empty() {
            self.script.push(Action::MountHost, folder, &[], READ_ONLY, 0);
            pins.into_iter().rev().for_each(|(path, is_folder)| self.mask(path, is_folder));
        }
    }

    /// Makes the folders that lead through scratch space to `path` read-only.
    /// They stand for host folders, where a write that seemed to work would be lost.
    fn seal_way_to(&mut self, path: &Path, node: &Node) {
        let Some((scratch, Node::Scratch)) = self.built.governing(path) else { return };
        let way =
            path.ancestors().skip(usize::from(*node != Node::Folder)).take_while(|above| above.starts_with(scratch));
        let is_state = |above: &Path| STATE_FOLDERS.iter().any(|state| above == scratch.join(state));
        let is_own = |above: &Path| above == scratch || is_state(above);
        if let Some(first) = way.filter(|above| !is_own(above)).last() {
            self.private(first, Node::Empty);
        }
    }

    fn private(&mut self, path: &Path, node: Node) {
        let (attributes, access) =
            if node == Node::Scratch { (WRITABLE, Access::WRITE) } else { (READ_ONLY, Access::LIST) };
        self.make_folder(path);
        self.script.push(Action::MountPrivate, path, &c_string(path), attributes, rights(access, true));
        self.record(path, node);
    }

    fn mask(&mut self, path: &Path, is_folder: bool) {
        let mask = Path::new(if is_folder { MASK_FOLDER } else { MASK_FILE });
        self.script.push(Action::MountPrivate, path, &c_string(mask), READ_ONLY, 0);
    }

    /// Notes a new mount, which covers whatever was inside.
    fn record(&mut self, path: &Path, node: Node) {
        let covered: Vec<PathBuf> = self.built.inside(path).map(|(path, _)| path.to_owned()).collect();
        covered.iter().for_each(|path| drop(self.built.remove(path)));
        self.built.replace(path, node);
    }

    fn make_mount_point(&mut self, path: &Path, is_folder: bool) {
        match self.around(path) {
            Node::Host { .. } | Node::Device => {}
            _ if is_folder => self.make_folder(path),
            _ => self.make(Action::MakeFile, path, &[]),
        }
    }

    fn make(&mut self, action: Action, path: &Path, data: &[u8]) {
        self.make_folder(path.parent().unwrap_or(path));
        self.script.push(action, path, data, 0o644, 0);
    }

    fn make_folder(&mut self, path: &Path) {
        if !self.folders.contains(path) {
            self.make_folder(path.parent().unwrap_or(Path::new("/")));
            self.script.push(Action::MakeFolder, path, &[], 0o755, 0);
            self.folders.insert(path.to_owned());
        }
    }
}

fn c_string(path: &Path) -> Vec<u8> {
    [path.as_os_str().as_bytes(), b"\0"].concat()
}
