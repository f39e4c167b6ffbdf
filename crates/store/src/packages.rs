//! The unpacked packages: how one gets in, is checked again, and goes.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, RenameFlags};
use semver::Version;
use skillcell_contract::{Contract, Error, Result};
use tempfile::TempDir;

use crate::contents::{CONTENTS, Contents};
use crate::disk::{self, digits, failed};
use crate::verify::{Verified, stamp_tree, verify};
use crate::{PackageId, PublicKey, Store, UNSIGNED, archive, refused, short};

/// Up to this many files are synced one by one. Syncing the whole file system waits for other programs' writes too.
const FEW_FILES: usize = 64;

/// A private folder on the store's file system. What a killed process leaves is removed by a later one.
pub struct Staging {
    folder: TempDir,
    _in_use: File,
}

/// Its files are as listed, and any signature holds. Whether its publisher is trusted is another matter.
pub struct Package {
    pub name: String,
    pub version: Version,
    pub id: PackageId,
    /// The folder or manifest that is the skill, from the package's own folder.
    pub skill: String,
    pub(crate) key: Option<PublicKey>,
    pub(crate) folder: PathBuf,
    file_count: usize,
    pub(crate) in_use: Arc<File>,
    /// `None` once it is in the store.
    staging: Option<Arc<Staging>>,
}

impl Staging {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Package {
    fn new(folder: PathBuf, verified: Verified, in_use: File, staging: Option<Arc<Staging>>) -> Self {
        let Verified { contents, id, key } = verified;
        let (name, version, skill, file_count) =
            (contents.name, contents.version, contents.skill, contents.files.len());
        Self { name, version, id, skill, key, folder, file_count, in_use: in_use.into(), staging }
    }

    pub(crate) fn unsigned(folder: PathBuf, contents: Contents, listing: &[u8], staging: Arc<Staging>) -> Result<Self> {
        let in_use = hold(&folder).map_err(failed("lock", &folder))?;
        Ok(Self::new(folder, Verified::new(contents, listing, None), in_use, Some(staging)))
    }

    /// For looking at. To run it, keep it and load it.
    pub fn contract(&self) -> Result<Contract> {
        read_contract(&self.folder, &self.id, &self.name, &self.version, &self.skill)
    }

    pub fn subject(&self) -> String {
        format!("{} {}", self.name, self.version)
    }
}

pub(crate) fn read_contract(
    folder: &Path,
    id: &PackageId,
    name: &str,
    version: &Version,
    skill: &str,
) -> Result<Contract> {
    let mut contract = Contract::load(&folder.join(name).join(skill))?;
    // No signature binds it to its own name.
    if id.publisher == UNSIGNED {
        name.clone_into(&mut contract.name);
    }
    if contract.name != name || contract.version != *version {
        let message = format!("the package of {name} {version} holds {} {}", contract.name, contract.version);
        return Err(refused(message));
    }
    Ok(contract)
}

/// Keeps a package from being deleted.
pub(crate) fn hold(folder: &Path) -> io::Result<File> {
    let file = File::open(folder.join(CONTENTS))?;
    file.lock_shared().map(|()| file)
}

impl Store {
    pub fn staging(&self) -> Result<Staging> {
        let all = self.folder().join("staging");
        disk::make_private(&all)?;
        let make = || {
            let in_use = File::open(&all)?;
            if in_use.try_lock().is_ok() {
                disk::names_in(&all).iter().for_each(|name| drop(fs::remove_dir_all(all.join(name))));
            }
            in_use.lock_shared()?;
            Ok(Staging { folder: tempfile::tempdir_in(all.canonicalize()?)?, _in_use: in_use })
        };
        make().map_err(failed("make a folder in", &all))
    }

    pub(crate) fn package_folder(&self, name: &str, id: &PackageId) -> PathBuf {
        let own = format!(
            "{}-{}",
            digits(&id.digest).map_or("none", |it| &it[..32]),
            digits(&id.publisher).map_or(UNSIGNED, short)
        );
        self.folder().join("packages").join(name).join(own)
    }

    /// Unpacks and verifies an archive, which leaves no trace unless it is kept. `subject` is for messages.
    pub fn unpack(&self, archive: &Path, subject: &str) -> Result<Package> {
        let staging = self.staging()?;
        let folder = staging.path().join("package");
        disk::make_private(&folder)?;
        let is_other_file = archive.extension().is_some_and(|end| end != "gz" && end != "tgz");
        let hint =
            "A file must be a package. Name a skill's folder, or wrap a script: `skillcell init NAME --from SCRIPT`.";
        archive::extract(archive, subject, &folder)
            .map_err(|error| if is_other_file { error.with_hint(hint) } else { error })?;
        let verified = verify(&folder, subject, true)?;
        let in_use = hold(&folder).map_err(failed("lock", &folder))?;
        Ok(Package::new(folder, verified, in_use, Some(staging.into())))
    }

    /// One that the store has, with every byte checked.
    pub fn kept(&self, name: &str, id: &PackageId, subject: &str) -> Result<Package> {
        let folder = self.package_folder(name, id);
        let in_use = hold(&folder).map_err(|_| missing(subject))?;
        let verified = verify(&folder, subject, id.publisher != UNSIGNED)?;
        if verified.id != *id || verified.contents.name != name {
            return Err(refused(format!("{subject} has been replaced by another package")));
        }
        Ok(Package::new(folder, verified, in_use, None))
    }

    /// Moves a package into the store, in place of a damaged copy if there is one.
    pub fn keep(&self, package: Package) -> Result<Package> {
        self.move_in(package, true)
    }

    /// The same, for the price of two syncs in all.
    pub fn keep_all(&self, packages: Vec<Package>) -> Result<Vec<Package>> {
        let is_new = |package: &&Package| !self.package_folder(&package.name, &package.id).exists();
        let (store, is_one) = (self.folder(), packages.iter().filter(is_new).count() <= 1);
        let sync = || if is_one { Ok(()) } else { sync_tree(&store, usize::MAX).map_err(failed("write", &store)) };
        sync()?;
        let kept = packages.into_iter().map(|package| self.move_in(package, is_one)).collect::<Result<_>>()?;
        sync().map(|()| kept)
    }

    fn move_in(&self, package: Package, syncs: bool) -> Result<Package> {
        let (staged, folder) = (&package.folder, self.package_folder(&package.name, &package.id));
        if package.staging.is_none() {
            return Ok(package);
        }
        if let Ok(kept) = self.kept(&package.name, &package.id, "") {
            return Ok(kept);
        }
        if syncs {
            sync_tree(staged, package.file_count).map_err(failed("write", staged))?;
        }
        let all = folder.parent().expect("it is in the store");
        let _turn = disk::lock_folder(all)?;
        // Another process may have been quicker, and be running it by now.
        if let Ok(kept) = self.kept(&package.name, &package.id, "") {
            return Ok(kept);
        }
        let flags = if folder.symlink_metadata().is_ok() { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
        let moved = rustix::fs::renameat_with(CWD, staged, CWD, &folder, flags).map_err(io::Error::from);
        let sync = |()| [&*folder, all].into_iter().filter(|_| syncs).try_for_each(disk::sync_folder_of);
        moved.and_then(sync).map_err(failed("write", &folder))?;
        let Package { name, version, id, skill, key, file_count, in_use, .. } = package;
        Ok(Package { name, version, id, skill, key, folder, file_count, in_use, staging: None })
    }

    /// Reads the files only if their stamps are not those of the last time that they were right.
    pub(crate) fn check_unchanged(
        &self,
        name: &str,
        id: &PackageId,
        subject: &str,
        enter: &(dyn Fn(&Path) + Sync),
    ) -> Result<()> {
        let folder = self.package_folder(name, id);
        let note = self.note_of(&folder);
        let stamp = stamp_tree(&folder, enter).map(|stamp| format!("{stamp:016x} {}", id.publisher));
        if stamp.is_some() && stamp == fs::read_to_string(&note).ok() {
            return Ok(());
        }
        self.kept(name, id, subject).map_err(|error| error.with_hint("Installing it again repairs it."))?;
        // Without the note, the next load only reads the files again.
        let _ =
            stamp.map(|stamp| disk::make_private(&self.home.join("cache/verified")).map(|()| fs::write(note, stamp)));
        Ok(())
    }

    fn note_of(&self, package: &Path) -> PathBuf {
        self.home.join("cache/verified").join(package.file_name().unwrap_or_default())
    }

    /// Deletes the packages of this name that are neither installed anywhere nor in use.
    pub fn collect(&self, name: &str) -> Result<()> {
        let all = self.folder().join("packages").join(name);
        if !all.exists() {
            return Ok(());
        }
        let _turn = disk::lock_folder(&all)?;
        let folders = disk::names_in(&all).into_iter().map(|own| all.join(own));
        // Locks come first: whoever installs one holds it until its record is written.
        let lock = |folder: PathBuf| {
            let file = File::open(folder.join(CONTENTS)).ok();
            file.as_ref().is_none_or(|file| file.try_lock().is_ok()).then_some((folder, file))
        };
        let mut idle: Vec<_> = folders.filter_map(lock).collect();
        for installation in self.installations_anywhere(name)? {
            let used = installation.package.map(|id| self.package_folder(name, &id));
            idle.retain(|(folder, _)| Some(folder) != used.as_ref());
        }
        if idle.is_empty() {
            return Ok(());
        }
        let staging = self.staging()?;
        idle.iter().try_for_each(|(folder, _)| {
            let _ = fs::remove_file(self.note_of(folder));
            fs::rename(folder, staging.path().join(folder.file_name().unwrap_or_default()))
                .map_err(failed("remove", folder))
        })
    }
}

pub(crate) fn missing(subject: &str) -> Error {
    refused(format!("the files of {subject} are missing from the store")).with_hint("Installing it again repairs it.")
}

fn sync_tree(path: &Path, file_count: usize) -> io::Result<()> {
    if file_count > FEW_FILES {
        return skillcell_sandbox::os::sync_file_system(path);
    }
    if path.is_symlink() {
        return Ok(());
    }
    path.read_dir().into_iter().flatten().try_for_each(|entry| sync_tree(&entry?.path(), file_count))?;
    File::open(path)?.sync_all()
}
