//! Which files changed while a script ran.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use skillcell_contract::{Result, Stamp};
use skillcell_sandbox::Scratch;

use crate::sensitive::name_of;
use crate::{git, search};

/// In each list.
const MOST_LISTED: usize = 200;

/// The files that a call can write. A folder of packages counts as one.
pub struct Snapshot {
    roots: Vec<PathBuf>,
    stamps: HashMap<PathBuf, Option<Stamp>>,
}

/// Paths are relative where they are in the workspace.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Changes {
    pub created: Vec<String>,
    pub modified: Vec<String>,
    pub deleted: Vec<String>,
    /// What it left in its private `/tmp` and home, which is gone.
    pub discarded: Vec<String>,
    /// How many the lists leave out.
    pub more: usize,
}

fn each_file(roots: &[PathBuf], mut visit: impl FnMut(&Path, Option<Stamp>)) -> Result<()> {
    roots.iter().try_for_each(|root| {
        let walked = search::walk(root, |path, kind| {
            let enters = kind.is_dir() && !search::is_package_folder(path);
            if !enters {
                visit(path, path.symlink_metadata().ok().as_ref().map(Stamp::of));
            }
            enters && !git::is_object_store(path)
        });
        walked.map(drop)
    })
}

/// What a run made at the top of its private folders. Programs' own state is under names with a dot.
pub fn left_in_scratch(scratch: &Scratch, home: &Path) -> Vec<String> {
    let folders = ["/tmp", "/var/tmp"].map(Path::new).into_iter().chain([home]);
    let entries = folders.flat_map(|folder| scratch.list(folder).unwrap_or_default());
    // One that only leads to a grant was there before.
    let is_new = |path: &Path| scratch.view.get(path).is_none() && scratch.view.inside(path).next().is_none();
    let is_work = |(path, kind): &(PathBuf, FileType)| {
        let has_contents = kind.is_file() || kind.is_dir() && scratch.list(path).is_ok_and(|inside| !inside.is_empty());
        has_contents && !name_of(path).starts_with(b".") && is_new(path)
    };
    entries.filter(is_work).map(|(path, _)| path.display().to_string()).collect()
}

impl Snapshot {
    pub(crate) fn of(roots: &[PathBuf]) -> Result<Self> {
        let is_inside_another = |root: &&PathBuf| roots.iter().any(|other| other != *root && root.starts_with(other));
        let roots = Vec::from_iter(roots.iter().filter(|root| !is_inside_another(root)).cloned());
        let mut stamps = HashMap::new();
        each_file(&roots, |path, stamp| _ = stamps.insert(path.to_owned(), stamp))?;
        Ok(Self { roots, stamps })
    }

    /// What another process changed meanwhile is among them.
    pub fn changes(mut self, workspace: &Path, discarded: Vec<String>) -> Result<Changes> {
        let shown = |path: &Path| path.strip_prefix(workspace).unwrap_or(path).display().to_string();
        let mut changes = Changes { discarded, ..Changes::default() };
        each_file(&self.roots, |path, stamp| match self.stamps.remove(path) {
            None => changes.created.push(shown(path)),
            Some(before) if before != stamp => changes.modified.push(shown(path)),
            Some(_) => {}
        })?;
        changes.deleted.extend(self.stamps.keys().map(|path| shown(path)));
        for list in [&mut changes.created, &mut changes.modified, &mut changes.deleted, &mut changes.discarded] {
            list.sort_unstable();
            changes.more += list.len().saturating_sub(MOST_LISTED);
            list.truncate(MOST_LISTED);
        }
        Ok(changes)
    }
}
