//! Resolves a host path while remembering the way, so that a cell can offer it under the same spelling.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::FileType;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use crate::Node;

/// The kernel's own limit.
pub(crate) const MAX_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub struct Resolved {
    /// Absolute, with no link, `.` or `..` in it. Its last parts may not exist.
    pub path: PathBuf,
    /// What is there, if anything.
    pub kind: Option<FileType>,
    /// The links that were followed, and the folders that were left through `..`.
    pub trail: Vec<(PathBuf, Node)>,
}

impl Resolved {
    pub fn is_folder(&self) -> bool {
        self.kind.is_some_and(|kind| kind.is_dir())
    }

    pub fn is_file(&self) -> bool {
        self.kind.is_some_and(|kind| kind.is_file())
    }
}

/// Resolves an absolute path.
pub fn resolve(path: &Path) -> io::Result<Resolved> {
    resolve_with(path, &mut kind_of)
}

/// Resolves many paths, looking at the folders that they share only once.
pub(crate) fn resolver() -> impl FnMut(&Path) -> io::Result<Resolved> {
    let mut known = HashMap::<OsString, Option<FileType>>::new();
    move |path| {
        resolve_with(path, &mut |path| match known.get(path.as_os_str()) {
            Some(kind) => Ok(*kind),
            None => kind_of(path).inspect(|kind| _ = known.insert(path.into(), *kind)),
        })
    }
}

fn resolve_with(path: &Path, kind_of: &mut dyn FnMut(&Path) -> io::Result<Option<FileType>>) -> io::Result<Resolved> {
    let mut resolved = Resolved { path: "/".into(), kind: None, trail: Vec::new() };
    let mut pending: Vec<OsString> = steps(path).collect();
    let mut links = 0;
    let mut is_kind_current = false;
    while let Some(step) = pending.pop() {
        is_kind_current = false;
        if step == ".." {
            if !resolved.path.metadata()?.is_dir() {
                return Err(ErrorKind::NotADirectory.into());
            }
            resolved.trail.push((resolved.path.clone(), Node::Folder));
            resolved.path.pop();
            continue;
        }
        resolved.path.push(step);
        resolved.kind = kind_of(&resolved.path)?;
        if !resolved.kind.is_some_and(|kind| kind.is_symlink()) {
            is_kind_current = true;
            continue;
        }
        links += 1;
        if links > MAX_LINKS {
            return Err(rustix::io::Errno::LOOP.into());
        }
        let target = resolved.path.read_link()?;
        pending.extend(steps(&target));
        let folder = resolved.path.parent().filter(|_| target.is_relative()).unwrap_or(Path::new("/")).to_owned();
        resolved.trail.push((std::mem::replace(&mut resolved.path, folder), Node::Link(target)));
    }
    if !is_kind_current {
        resolved.kind = kind_of(&resolved.path)?;
    }
    Ok(resolved)
}

/// Last step first.
fn steps(path: &Path) -> impl Iterator<Item = OsString> {
    let moves = |part: &Component<'_>| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().rev().filter(moves).map(|part| part.as_os_str().to_owned())
}

fn kind_of(path: &Path) -> io::Result<Option<FileType>> {
    match path.symlink_metadata() {
        Ok(metadata) => Ok(Some(metadata.file_type())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
