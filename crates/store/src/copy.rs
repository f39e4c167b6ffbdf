//! Makes an unsigned package of a skill in someone's folder, repository or archive.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use skillcell_contract::{Contract, Error, ErrorCode, Result};

use crate::contents::{self, CONTENTS, Contents, Entry, Files, MAX_BYTES, MAX_FILES};
use crate::disk::{self, failed};
use crate::sieve::{CREDENTIAL, Sieve};
use crate::unpack::{create, make_open_folder};
use crate::{LeftOut, Package, Staging, Store};

pub(crate) const STRAY_LINK: &str = "a link that leads out of the source, or nowhere";

/// Copies skills out of one source. The limits hold for all of them together.
pub struct Copier<'a> {
    store: &'a Store,
    staging: Arc<Staging>,
    /// A link is followed only within this folder.
    source: &'a Path,
    /// Whether it is a folder of the user's, which may hold their credentials.
    is_users: bool,
    copied: usize,
    entries: usize,
    bytes: u64,
}

/// One skill's files, each with where it is read from.
#[derive(Default)]
struct Gathered {
    files: Vec<(String, PathBuf, u32)>,
    links: Files,
    left_out: Vec<LeftOut>,
}

impl Store {
    /// `source` has no link in it.
    pub fn copier<'a>(&'a self, source: &'a Path, is_users: bool) -> Result<Copier<'a>> {
        Ok(Copier { store: self, staging: self.staging()?.into(), source, is_users, copied: 0, entries: 0, bytes: 0 })
    }
}

/// Whether a link's target, from the link's own place in the skill, names a place in it without leaving it.
fn stays_inside(link: &str, target: &Path) -> bool {
    let step = |depth: usize, step| match step {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    target.components().try_fold(link.matches('/').count(), step).is_some()
}

impl Copier<'_> {
    /// The package is called `name`, whatever the skill calls itself.
    pub fn copy(&mut self, contract: &Contract, root: &Path, name: &str) -> Result<(Package, Vec<LeftOut>)> {
        let Gathered { files: found, links, mut left_out } = self.gather(contract, root)?;
        self.copied += 1;
        let folder = self.staging.path().join(self.copied.to_string());
        let (inside, mut files, mut folders) = (folder.join(name), links.clone(), BTreeSet::new());
        disk::make_private(&folder).and_then(|()| make_open_folder(&inside))?;
        let mut place_of = |path: &str| {
            let above = path.match_indices('/').map(|(end, _)| &path[..end]);
            above
                .filter(|it| folders.insert((*it).to_owned()))
                .try_for_each(|it| make_open_folder(&inside.join(it)))?;
            Ok::<_, Error>(inside.join(path))
        };
        for (path, from, mode) in found {
            let copy = create(&place_of(&path)?, mode)?;
            let hash =
                File::open(&from).and_then(|file| disk::copy_and_hash(file, copy)).map_err(failed("copy", &from))?;
            files.insert(path, Entry::file(mode, hash));
        }
        // Dropping one can strand another.
        while let Some(stray) =
            links.keys().find(|link| files.contains_key(*link) && contents::follow(&files, link).is_err())
        {
            files.remove(stray);
            left_out.push(LeftOut { path: stray.clone(), reason: STRAY_LINK });
        }
        for (path, target) in files.iter().filter_map(|(path, entry)| Some((path, entry.link.as_ref()?))) {
            let place = place_of(path)?;
            std::os::unix::fs::symlink(target, &place).map_err(failed("make", &place))?;
        }
        let contents = Contents { name: name.to_owned(), version: contract.version.clone(), skill: ".".into(), files };
        let listing = disk::to_text(&contents)?;
        std::fs::write(folder.join(CONTENTS), &listing).map_err(failed("write", &folder))?;
        Ok((Package::unsigned(folder, contents, &listing, Arc::clone(&self.staging))?, left_out))
    }

    fn gather(&mut self, contract: &Contract, root: &Path) -> Result<Gathered> {
        let needed = BTreeSet::from_iter(contract.manifest_files.iter().cloned());
        let mut sieve = self.is_users.then(|| Sieve::ignoring_git(root, &self.store.home, &needed));
        let mut gathered = Gathered::default();
        // Each with its name in the skill, and the folders that links have led through to get there.
        let mut pending = vec![(root.to_owned(), String::new(), Vec::<PathBuf>::new())];
        while let Some((folder, prefix, way)) = pending.pop() {
            for entry in folder.read_dir().map_err(failed("list", &folder))? {
                let entry = entry.map_err(failed("list", &folder))?;
                let (mut path, mut way) = (entry.path(), way.clone());
                let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
                let mut metadata = entry.metadata().map_err(failed("read", &path))?;
                let mut against = |path: &Path, metadata: &Metadata| match &mut sieve {
                    _ if path.ends_with(".git") => Ok(Some("version control")),
                    Some(_) if !path.starts_with(root) && path.ancestors().any(is_private) => Ok(Some(CREDENTIAL)),
                    Some(sieve) => sieve.reason_against(path, metadata),
                    None => Ok(None),
                };
                let is_odd = entry.file_name().to_str().is_none() || contents::check_path(&name).is_err();
                let mut reason = if is_odd { Some("a name that cannot be stored") } else { against(&path, &metadata)? };
                if reason.is_none() && metadata.is_symlink() {
                    let target = path.read_link().map_err(failed("read", &path))?;
                    let is_near = |real: &PathBuf| real.starts_with(self.source) || real.starts_with(root);
                    match path.canonicalize().ok().filter(is_near) {
                        Some(real) if way.is_empty() && real.starts_with(root) && stays_inside(&name, &target) => {
                            gathered.links.insert(name, Entry::link(target.to_string_lossy().into()));
                            continue;
                        }
                        Some(real) if !way.iter().chain([&folder]).any(|passed| passed.starts_with(&real)) => {
                            metadata = real.metadata().map_err(failed("read", &real))?;
                            reason = against(&real, &metadata)?;
                            way.push(folder.clone());
                            path = real;
                        }
                        _ => reason = Some(STRAY_LINK),
                    }
                }
                match reason.or((!metadata.is_dir() && !metadata.is_file()).then_some("not a regular file")) {
                    Some(reason) => gathered.left_out.push(LeftOut { path: name, reason }),
                    None if metadata.is_dir() => pending.push((path, name + "/", way)),
                    None => {
                        self.bytes += metadata.len();
                        gathered.files.push((name, path, contents::plain_mode(metadata.mode())));
                    }
                }
                self.entries += 1;
                if self.entries > MAX_FILES || self.bytes > MAX_BYTES {
                    let message = format!("the skills come to more than {MAX_FILES} files or {} GiB", MAX_BYTES >> 30);
                    return Err(
                        Error::new(ErrorCode::ResourceExhausted, message).with_hint("Choose fewer with `--skill`.")
                    );
                }
            }
        }
        gathered.left_out.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(gathered)
    }
}

fn is_private(path: &Path) -> bool {
    path.ends_with(".git") || skillcell_policy::is_credential(path)
}
