//! The workspace that tests run in, and the files that are put there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use skillcell_contract::{Error, Result};
use skillcell_policy::is_credential;
use walkdir::WalkDir;

use crate::{cannot, invalid};

const MAX_FILES: usize = 20_000;
pub(crate) const MAX_BYTES: usize = 256 << 20;
/// Every file has the same time, so that a result which shows it stays the same.
const MODIFIED: Duration = Duration::from_secs(1_700_000_000);

#[derive(Clone, Default)]
pub(crate) struct Files {
    /// By relative path. `None` is a folder.
    pub entries: BTreeMap<PathBuf, Option<Arc<[u8]>>>,
    /// A folder whose other files appear as links. They cannot be followed in a cell, so trying is a violation.
    pub shadowed: Option<PathBuf>,
    bytes: usize,
}

/// The path without `./`, if it cannot lead out of the folder that it starts in.
pub(crate) fn below(path: &Path) -> Option<PathBuf> {
    let steps = path.components().filter(|step| *step != Component::CurDir);
    steps.map(|step| if let Component::Normal(name) = step { Some(name) } else { None }).collect()
}

/// Whether a manifest's path may lead out of the workspace.
pub(crate) fn is_outside(path: &str) -> bool {
    path.starts_with('~') || below(path.as_ref()).is_none()
}

/// As a manifest or an input has it, where the workspace itself is `.`.
pub(crate) fn spelt(path: &Path) -> String {
    if path.as_os_str().is_empty() { ".".into() } else { path.display().to_string() }
}

impl Files {
    pub fn add(&mut self, path: &Path, contents: Option<&[u8]>) -> Result<()> {
        self.bytes += contents.map_or(0, <[u8]>::len);
        if self.bytes > MAX_BYTES || self.entries.len() >= MAX_FILES {
            let limits = format!("{MAX_FILES} files or {} MiB", MAX_BYTES >> 20);
            return Err(invalid(format!("with {}, a test's files are past the limit of {limits}", path.display()))
                .with_hint("Test with a smaller sample."));
        }
        for folder in path.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
            self.entries.insert(folder.to_owned(), None);
        }
        self.entries.extend(path.file_name().map(|_| (path.to_owned(), contents.map(Arc::from))));
        Ok(())
    }

    /// Adds the host's file or folder `from` as `name`, without credentials or links. Does nothing if there is none.
    pub fn copy(&mut self, from: &Path, name: &Path, is_hidden: &dyn Fn(&Path) -> bool) -> Result<()> {
        let is_open = |path: &Path| !is_credential(path) && !is_hidden(path);
        let Some(from) = from.canonicalize().ok().filter(|real| real.ancestors().all(is_open)) else { return Ok(()) };
        for entry in WalkDir::new(&from).into_iter().filter_entry(|entry| is_open(entry.path())) {
            let entry = entry.map_err(|error| invalid(format!("cannot copy a test's files: {error}")))?;
            let to: PathBuf = name.iter().chain(entry.path().strip_prefix(&from).unwrap_or(name)).collect();
            if entry.file_type().is_dir() {
                self.add(&to, None)?;
            } else if entry.file_type().is_file() {
                self.add(&to, Some(&read_at_most(entry.path(), MAX_BYTES + 1).map_err(cannot("read", entry.path()))?))?;
            }
        }
        Ok(())
    }
}

fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::Read::take(File::open(path)?, limit as u64), &mut bytes).map(|_| bytes)
}

pub(crate) struct Scratch {
    _folder: tempfile::TempDir,
    /// Holds the other two.
    pub root: PathBuf,
    pub workspace: PathBuf,
    pub exports: PathBuf,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let make = || {
            let private = PermissionsExt::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix("skillcell-test-").permissions(private).tempdir()?;
            let root = folder.path().canonicalize()?;
            let (workspace, exports) = (root.join("workspace"), root.join("outputs"));
            fs::create_dir(&workspace).map(|()| Self { _folder: folder, root, workspace, exports })
        };
        make().map_err(|error| Error::unexpected("make a scratch workspace", error))
    }

    /// Makes the workspace hold `files` and nothing else. The folder itself stays, since warm cells have it mounted.
    pub fn lay(&self, files: &Files) -> Result<()> {
        let lay = || {
            for folder in [&self.workspace, &self.root] {
                fs::set_permissions(folder, PermissionsExt::from_mode(0o700))?;
                let paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
                paths.iter().filter(|path| **path != self.workspace).try_for_each(|path| remove(path))?;
            }
            for (name, contents) in &files.entries {
                let Some(contents) = contents else {
                    fs::create_dir(self.workspace.join(name))?;
                    continue;
                };
                let mut file = File::create_new(self.workspace.join(name))?;
                file.write_all(contents).and_then(|()| file.set_modified(SystemTime::UNIX_EPOCH + MODIFIED))?;
            }
            io::Result::Ok(())
        };
        lay().map_err(|error| Error::unexpected("fill the scratch workspace", error))?;
        files.shadowed.iter().for_each(|origin| self.shadow(origin, files));
        Ok(())
    }

    fn shadow(&self, origin: &Path, files: &Files) {
        let folders = files.entries.iter().filter(|(_, contents)| contents.is_none()).map(|(name, _)| name.as_path());
        for folder in folders.chain([Path::new("")]) {
            for entry in origin.join(folder).read_dir().into_iter().flatten().flatten().take(MAX_FILES) {
                // It fails where the name is taken.
                let _ = std::os::unix::fs::symlink(entry.path(), self.workspace.join(folder).join(entry.file_name()));
            }
        }
    }

    /// The regular files that differ from `before`, each up to a size. A link that the skill made is never followed.
    pub fn written(&self, before: &Files) -> BTreeMap<PathBuf, Vec<u8>> {
        let read = |entry: walkdir::DirEntry| {
            let name = entry.path().strip_prefix(&self.workspace).ok()?.to_owned();
            let contents = read_at_most(entry.path(), MAX_BYTES).ok()?;
            (before.entries.get(&name).and_then(Option::as_deref) != Some(&contents)).then_some((name, contents))
        };
        self.regular_files().filter_map(read).collect()
    }

    pub fn read(&self, name: &Path) -> Option<Vec<u8>> {
        let path = self.workspace.join(below(name)?);
        let is_plain = path.is_file() && path.canonicalize().is_ok_and(|real| real == path);
        is_plain.then(|| read_at_most(&path, MAX_BYTES).ok()).flatten()
    }

    pub fn names(&self) -> BTreeSet<PathBuf> {
        self.regular_files().map(walkdir::DirEntry::into_path).collect()
    }

    fn regular_files(&self) -> impl Iterator<Item = walkdir::DirEntry> {
        WalkDir::new(&self.workspace).into_iter().flatten().filter(|entry| entry.file_type().is_file()).take(MAX_FILES)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove(&self.root);
    }
}

/// A skill may leave a folder that its owner cannot enter.
fn remove(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    fs::remove_dir_all(path).or_else(|_| {
        fs::set_permissions(path, PermissionsExt::from_mode(0o700))?;
        path.read_dir()?.try_for_each(|entry| remove(&entry?.path())).and_then(|()| fs::remove_dir(path))
    })
}
