//! Chooses the files of a folder that go into its package.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use skillcell_contract::{Contract, Error, ErrorCode, Result};

use crate::contents::{self, Contents, Entry, Files, MAX_BYTES, MAX_FILES};
use crate::disk::{self, failed};
use crate::sieve::{SKILL_IGNORE, Sieve};
use crate::{Store, invalid};

const MOST_EXAMINED: usize = 50;

/// A skill's files, before they are signed.
pub struct Packing {
    pub(crate) contents: Contents,
    /// The very bytes that are signed.
    pub(crate) listing: Vec<u8>,
    /// Where the package's paths start from.
    pub(crate) base: PathBuf,
    pub digest: String,
    pub left_out: Vec<LeftOut>,
}

#[derive(Clone, Serialize)]
pub struct LeftOut {
    pub path: String,
    pub reason: &'static str,
}

impl LeftOut {
    /// Whether its author may have counted on it.
    pub fn is_notable(&self) -> bool {
        [crate::sieve::CREDENTIAL, crate::sieve::GIT_IGNORE, crate::copy::STRAY_LINK].contains(&self.reason)
    }
}

impl std::fmt::Display for LeftOut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "left out {}: {}", self.path, self.reason)
    }
}

impl Packing {
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.contents.files.keys().map(|path| self.base.join(path))
    }

    /// What is in each place that was left out and could hold the skill's own code.
    pub fn files_left_out(&self) -> impl Iterator<Item = (&LeftOut, Vec<PathBuf>)> {
        let may_hold_code = |it: &&LeftOut| {
            let is_code = |end: &std::ffi::OsStr| {
                ["py", "js", "cjs", "mjs", "ts", "json", "so", "node"].iter().any(|it| end == *it)
            };
            let path = self.base.join(&it.path);
            (it.is_notable() || it.reason == SKILL_IGNORE)
                && !path.ends_with("node_modules")
                && (path.is_dir() || path.extension().is_some_and(is_code))
        };
        self.left_out.iter().filter(may_hold_code).take(MOST_EXAMINED).map(|left_out| {
            let all = ignore::WalkBuilder::new(self.base.join(&left_out.path)).standard_filters(false).build();
            (left_out, all.flatten().take(MAX_FILES / 10).map(|it| it.into_path()).filter(|it| it.is_file()).collect())
        })
    }

    pub fn size(&self) -> u64 {
        self.contents.files.values().filter_map(|entry| entry.size).sum()
    }
}

impl Store {
    pub fn gather(&self, contract: &Contract) -> Result<Packing> {
        let (Some(root), Some(location)) = (contract.files.root(), contract.location()) else {
            return Err(invalid(format!("{} is built into skillcell, and has no folder", contract.name)));
        };
        // A catalogue is above the skills that it lists.
        let folders = contract.manifest_files.iter().filter_map(|file| file.parent());
        let base = folders.fold(root, |base, folder| if base.starts_with(folder) { folder } else { base });
        let mut needed: BTreeSet<PathBuf> = contract.read_from().into_iter().collect();
        needed.extend(contract.binary_paths.values().chain(&contract.dependencies.setup_files).map(|it| root.join(it)));
        needed.extend(needed.iter().filter_map(|file| file.canonicalize().ok()).collect::<Vec<_>>());
        let is_part = |file: &PathBuf| file.starts_with(root) || contract.manifest_files.contains(file);
        // One that is named through a link to a folder is packed where it really is.
        let is_direct = |file: &Path| file.parent().is_some_and(|it| it.canonicalize().is_ok_and(|real| real == it));
        needed.retain(|file| is_part(file) && file.is_file() && is_direct(file));

        let start = contract.files.parts().iter().chain(&needed).cloned().collect();
        let (found, left_out) = walk(base, start, Sieve::new(root, &self.home, &needed)?)?;
        let mut files = Files::new();
        for (path, metadata) in found {
            let name = name_in(base, &path)?;
            let entry = match metadata.is_symlink() {
                true => std::fs::read_link(&path).map(|target| Entry::link(target.to_string_lossy().into())),
                false => disk::hash_file(&path).map(|hash| Entry::file(contents::plain_mode(metadata.mode()), hash)),
            };
            files.insert(name, entry.map_err(failed("read", &path))?);
        }
        contents::check_links(&files).map_err(|cause| {
            let hint =
                format!("Make it a relative link to a packed file, copy the file in, or list it in {SKILL_IGNORE}.");
            invalid(format!("cannot pack {}: {cause}", contract.name)).with_hint(hint)
        })?;
        let skill = if location == base { ".".into() } else { name_in(base, location)? };
        let contents = Contents { name: contract.name.clone(), version: contract.version.clone(), skill, files };
        let listing = disk::to_text(&contents)?;
        Ok(Packing { digest: disk::id_of(&listing), listing, contents, base: base.to_owned(), left_out })
    }
}

fn name_in(base: &Path, path: &Path) -> Result<String> {
    let relative = path.strip_prefix(base).unwrap_or(path);
    let name = relative.to_str().ok_or("is not UTF-8").and_then(|name| contents::check_path(name).map(|()| name));
    name.map(str::to_owned).map_err(|cause| invalid(format!("cannot pack {relative:?}: its path {cause}")))
}

fn walk(
    base: &Path,
    mut pending: BTreeSet<PathBuf>,
    mut sieve: Sieve<'_>,
) -> Result<(BTreeMap<PathBuf, Metadata>, Vec<LeftOut>)> {
    let (mut found, mut left_out, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
    while let Some(path) = pending.pop_first() {
        let metadata = path.symlink_metadata().map_err(failed("read", &path))?;
        match sieve.reason_against(&path, &metadata)? {
            Some(reason) => {
                let path = path.strip_prefix(base).unwrap_or(&path).to_string_lossy().into();
                left_out.push(LeftOut { path, reason });
            }
            None if metadata.is_dir() => {
                for entry in path.read_dir().map_err(failed("list", &path))? {
                    pending.insert(entry.map_err(failed("list", &path))?.path());
                }
            }
            None => {
                bytes += metadata.len();
                found.insert(path, metadata);
            }
        }
        if found.len() > MAX_FILES || bytes > MAX_BYTES {
            let message = format!("a package holds at most {MAX_FILES} files and {} GiB", MAX_BYTES >> 30);
            return Err(Error::new(ErrorCode::ResourceExhausted, message)
                .with_hint(format!("List what it does not need in {SKILL_IGNORE}.")));
        }
    }
    Ok((found, left_out))
}
