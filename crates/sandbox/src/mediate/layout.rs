//! Reads the steps that would mount a cell's tree, so that both levels are built from the same ones.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::paths::{Files, Origin, Place};
use crate::inside::private;
use crate::script::{Action, Script, Step, Steps};
use crate::tree::{MASK_FILE, MASK_FOLDER};
use crate::{Access, Error, Node, landlock};

/// The paths that would be mount points. Neither they nor the folders above them can be moved or removed.
#[derive(Default)]
pub(super) struct Anchors {
    paths: BTreeSet<PathBuf>,
    /// Those where another mount would start. The others only keep a name in its place.
    mounts: HashSet<PathBuf>,
    /// The host's folders on the way to one that also take other spellings of a name, as `.ENV` for `.env`.
    lenient: HashSet<PathBuf>,
}

impl Anchors {
    pub fn holds(&self, path: &Path) -> bool {
        self.paths
            .range::<Path, _>((std::ops::Bound::Included(path), std::ops::Bound::Unbounded))
            .next()
            .is_some_and(|next| next.starts_with(path))
    }

    /// Whether a host's path gets to something by a name that its folder does not list.
    pub fn is_misspelt(&self, path: &Path) -> bool {
        let is_alias = |(named, folder): (&Path, &Path)| {
            let is_listed = || folder.read_dir().into_iter().flatten().flatten().any(|entry| entry.path() == named);
            self.lenient.contains(folder) && named.symlink_metadata().is_ok() && !is_listed()
        };
        !self.lenient.is_empty() && path.ancestors().zip(path.ancestors().skip(1)).any(is_alias)
    }
}

impl Files {
    /// Creates the private files, and notes the mounts. Those of a layer last until the cell is renewed.
    pub fn lay_out(&mut self, steps: &Script, is_layer: bool) -> Result<(), Error> {
        let mut room = self.storage.limit;
        let mut probed = HashSet::new();
        for step in Steps(&steps.0) {
            let (path, scratch) = (path_of(&step), self.storage.folder.as_fd());
            let done = match step.action {
                Action::MakeFolder | Action::MakeLink | Action::MakeFile => private::make(scratch, &step),
                Action::CopyFile => private::open_original(step.text).and_then(|original| {
                    room = room.checked_sub(rustix::fs::fstat(&original)?.st_size as u64).ok_or(Errno::NOSPC)?;
                    private::copy(&original, scratch, step.text)
                }),
                Action::MountHost | Action::MountPrivate | Action::MountByName => {
                    let anchors = &mut self.anchors[usize::from(is_layer)];
                    anchors.paths.insert(path.to_owned());
                    let is_mask = [MASK_FILE, MASK_FOLDER].iter().any(|mask| step.data.starts_with(mask.as_bytes()));
                    anchors.mounts.extend((!is_mask).then(|| path.to_owned()));
                    for (named, folder) in path.ancestors().zip(path.ancestors().skip(1)) {
                        if self.built.host_access(folder).is_some() && probed.insert(named) && may_have_aliases(named) {
                            anchors.lenient.insert(folder.to_owned());
                        }
                    }
                    Ok(())
                }
                _ => Ok(()),
            };
            let action = || format!("{}{}", step.action.description(), path.display());
            done.map_err(|errno| Error::Unavailable { action: action(), cause: errno.into() })?;
        }
        Ok(())
    }

    /// No file can be moved or linked from one mount to another.
    pub fn mount_of<'a>(&self, place: &'a Place) -> (Origin, Option<&'a Path>) {
        let is_mount = |path: &&Path| self.anchors.iter().any(|anchors| anchors.mounts.contains(*path));
        (place.origin, place.path.ancestors().find(is_mount))
    }

    /// The kernel opens a program itself, so Landlock decides which.
    pub fn rules(&self, steps: &Script) -> Script {
        let is_host = |step: &Step<'_>| matches!(step.action, Action::MountHost | Action::AllowHost);
        let runnable = Steps(&steps.0).filter(|step| is_host(step) && step.rights & landlock::EXECUTE != 0);
        let mut pending: Vec<PathBuf> = runnable.map(|step| path_of(&step).to_owned()).collect();
        let is_hidden = |node: &Node| matches!(node, Node::Hidden { .. } | Node::Empty | Node::Scratch);
        let mut script = Script::default();
        while let Some(path) = pending.pop() {
            if self.built.get(&path).is_some_and(is_hidden) {
                continue;
            }
            if self.built.inside(&path).any(|(_, node)| is_hidden(node)) {
                // A rule for the folder would reach what is hidden in it.
                let entries = path.read_dir().into_iter().flatten().flatten();
                let entries =
                    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file()));
                pending.extend(entries.map(|entry| entry.path()));
            } else {
                script.push(Action::AllowHost, path, &[], 0, landlock::rights(Access::RUN, false));
            }
        }
        script
    }
}

fn path_of<'a>(step: &Step<'a>) -> &'a Path {
    Path::new(OsStr::from_bytes(step.text.to_bytes()))
}

/// Tries the name in the other case. One without such a spelling may still have another.
fn may_have_aliases(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let other: Vec<u8> = name.iter().map(|byte| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { *byte }).collect();
    path.with_file_name(OsStr::from_bytes(&other)).symlink_metadata().is_ok()
}
