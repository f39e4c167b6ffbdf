//! What is installed for the user, or for one project: a file for each name, so that finding one never reads the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use semver::Version;
use serde::{Deserialize, Serialize};
use skillcell_contract::{Contract, Permission, Policy, Range, Result, is_valid_name, text};

use crate::disk::{self, read_stored, replace_all, write_stored};
use crate::{Attestation, Beside, Package, PackageId, Store, short};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shelf {
    pub(crate) folder: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Record {
    /// From the lowest up.
    pub versions: Vec<Installation>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installation {
    pub version: Version,
    /// `None` if it is editable.
    pub package: Option<PackageId>,
    /// The folder or manifest that is the skill, within the package.
    pub skill: String,
    pub origin: Origin,
    pub description: String,
    /// As they were shown when it was installed.
    pub permissions: BTreeSet<Permission>,
    pub policy: Policy,
    pub attestation: Option<Attestation>,
    /// Then only its exact version names it, and `update` passes it over.
    pub rolled_back: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// `range` is what `update` stays within.
    Registry {
        address: String,
        range: String,
    },
    File(PathBuf),
    /// Signed with the user's own key on the way in.
    Folder(PathBuf),
    Editable(PathBuf),
    Unsigned(Provenance),
}

/// Where an unsigned skill was found.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Provenance {
    /// The absolute path of a folder or archive, or the address of a repository, site or download.
    pub source: String,
    /// The branch, tag or commit that was asked for.
    pub reference: Option<String>,
    pub commit: Option<String>,
    /// The skill's folder in the source. Empty for the source itself.
    pub path: String,
}

impl Provenance {
    pub fn place(&self) -> String {
        if self.path.is_empty() { self.source.clone() } else { format!("{}/{}", self.source, self.path) }
    }

    pub fn is_local(&self) -> bool {
        self.source.starts_with('/')
    }
}

/// What a project's shelf knows of its project.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Accepted {
    pub project: PathBuf,
    /// The names of the keys that the user has accepted for this project alone, by their ids.
    pub publishers: BTreeMap<String, String>,
}

impl Installation {
    pub fn new(contract: &Contract, package: Option<&Package>, origin: Origin, beside: Beside) -> Self {
        Self {
            version: contract.version.clone(),
            package: package.map(|package| package.id.clone()),
            skill: package.map_or_else(|| ".".into(), |package| package.skill.clone()),
            origin,
            description: text::shorten(contract.about.description.trim(), 1024).into(),
            permissions: contract.asks(),
            policy: beside.policy,
            attestation: beside.attestation,
            rolled_back: false,
        }
    }

    /// What its approvals belong to. The user's own key signs whatever folder they install, so it does not tell those apart.
    pub fn source(&self, name: &str) -> String {
        match (&self.origin, &self.package) {
            (Origin::Folder(path) | Origin::Editable(path), _) => path.display().to_string(),
            (Origin::Unsigned(found), _) => format!("{name} from {}", found.place()),
            (_, id) => format!("{name} by {}", id.as_ref().map_or("", |id| &id.publisher)),
        }
    }

    pub fn rank(&self) -> (bool, bool, &Version) {
        Self::rank_of(&self.version, self.is_editable())
    }

    /// A bare name means the version that ranks highest: an editable one, or else the highest, with pre-releases last.
    pub fn rank_of(version: &Version, is_editable: bool) -> (bool, bool, &Version) {
        (is_editable, version.pre.is_empty(), version)
    }

    pub fn is_offered_for(&self, range: &Range) -> bool {
        !self.rolled_back || range.exact().is_some()
    }

    pub fn provenance(&self) -> Option<&Provenance> {
        if let Origin::Unsigned(found) = &self.origin { Some(found) } else { None }
    }

    pub fn is_unsigned(&self) -> bool {
        self.provenance().is_some()
    }

    pub fn is_editable(&self) -> bool {
        matches!(self.origin, Origin::Editable(_))
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Registry { address, .. } => f.write_str(address),
            Self::File(path) | Self::Folder(path) => path.display().fmt(f),
            Self::Editable(path) => write!(f, "{} (editable)", path.display()),
            Self::Unsigned(found) => f.write_str(&found.place()),
        }
    }
}

impl Record {
    /// The version that a bare name means.
    pub fn current(&self) -> Option<&Installation> {
        let active = self.versions.iter().filter(|installation| !installation.rolled_back);
        active.max_by_key(|installation| installation.rank())
    }

    pub fn highest(&self, range: &Range) -> Option<&Installation> {
        self.versions
            .iter()
            .rev()
            .find(|it| !it.is_editable() && it.is_offered_for(range) && range.matches(&it.version))
    }

    /// Returns what it takes the place of: the same version, an editable one, and whatever `clashes`. `spared` stays.
    pub fn put(
        &mut self,
        new: Installation,
        clashes: impl Fn(&Installation) -> bool,
        spared: Option<&Installation>,
    ) -> Vec<Installation> {
        let goes =
            |old: &Installation| old.is_editable() || !new.is_editable() && old.version == new.version || clashes(old);
        let replaced = self.versions.extract_if(.., |old| *old == new || goes(old) && Some(&*old) != spared).collect();
        self.versions.push(new);
        self.versions.sort_by(|a, b| a.version.cmp(&b.version));
        replaced
    }
}

impl Shelf {
    pub fn records_folder(&self) -> PathBuf {
        self.folder.join("skills")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.records_folder().join(format!("{name}.json"))
    }

    pub fn names(&self) -> Vec<String> {
        let files = disk::names_in(&self.records_folder());
        files.iter().filter_map(|file| file.strip_suffix(".json")).map(str::to_owned).collect()
    }

    /// Empty if nothing of that name is installed.
    pub fn record(&self, name: &str) -> Result<Record> {
        Ok(is_valid_name(name).then(|| read_stored(&self.file(name))).transpose()?.flatten().unwrap_or_default())
    }

    /// Changes a record while no other process changes any on this shelf.
    pub fn change<T>(&self, name: &str, edit: impl FnOnce(&mut Record) -> Result<T>) -> Result<T> {
        let mut edit = Some(edit);
        Ok(self.change_all(&[name], |_, record| edit.take().expect("there is one name")(record))?.remove(0))
    }

    /// The same for each name, by its index. If one edit fails, none is stored.
    pub fn change_all<T>(
        &self,
        names: &[&str],
        mut edit: impl FnMut(usize, &mut Record) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (folder, mut records, mut outcomes) = (self.records_folder(), BTreeMap::new(), Vec::new());
        let _turn = disk::lock_folder(&folder)?;
        for (index, name) in names.iter().enumerate() {
            let before = self.record(name)?;
            outcomes.push(edit(index, &mut records.entry(name).or_insert((before.clone(), before)).1)?);
        }
        let file = |(name, (_, record)): (&&&str, &(Record, Record))| {
            Ok((self.file(name), (!record.versions.is_empty()).then(|| disk::to_text(record)).transpose()?))
        };
        let changed = records.iter().filter(|(_, (before, after))| before != after);
        replace_all(&folder, &changed.map(file).collect::<Result<Vec<_>>>()?)
            .map_err(disk::failed("write in", &folder))?;
        Ok(outcomes)
    }

    /// For one that cannot be read.
    pub fn discard(&self, name: &str) -> Result<()> {
        disk::remove(&self.file(name))
    }

    /// For changes that span several files. Others wait until the lock is dropped.
    pub fn lock(&self) -> Result<File> {
        disk::lock_folder(&self.folder)
    }

    pub fn accepted(&self) -> Result<Accepted> {
        Ok(read_stored(&self.folder.join("project.json"))?.unwrap_or_default())
    }

    /// Call it with the shelf's lock.
    pub fn accept(&self, edit: impl FnOnce(&mut Accepted)) -> Result<()> {
        let before = self.accepted()?;
        let mut after = before.clone();
        edit(&mut after);
        if after == before { Ok(()) } else { write_stored(&self.folder.join("project.json"), &after) }
    }

    /// Has servers look at a skill again, as after a repair.
    pub fn touch(&self, name: &str) {
        let _ = File::open(self.file(name)).and_then(|file| file.set_modified(std::time::SystemTime::now()));
    }

    /// Makes it, and returns the folders in which a change bears on what it offers.
    pub fn watched(&self) -> [PathBuf; 2] {
        // If it cannot be made, nothing can be installed there either.
        let _ = disk::make_private(&self.records_folder());
        [self.folder.clone(), self.records_folder()]
    }
}

impl Store {
    pub fn user_shelf(&self) -> Shelf {
        Shelf { folder: self.folder().join("user") }
    }

    pub fn project_shelf(&self, project: &Path) -> Shelf {
        let id = disk::id_of(project.as_os_str().as_encoded_bytes());
        Shelf { folder: self.folder().join("projects").join(short(&id)) }
    }

    pub(crate) fn project_shelves(&self) -> impl Iterator<Item = Shelf> {
        let projects = self.folder().join("projects");
        disk::names_in(&projects).into_iter().map(move |own| Shelf { folder: projects.join(own) })
    }

    /// For the user, and for every project that still exists.
    pub fn installations_anywhere(&self, name: &str) -> Result<Vec<Installation>> {
        let is_gone =
            |accepted: Accepted| accepted.project.join(crate::PROJECT_FILE).try_exists().is_ok_and(|exists| !exists);
        let shelves =
            self.project_shelves().filter(|shelf| shelf.file(name).exists() && !shelf.accepted().is_ok_and(is_gone));
        let records: Result<Vec<Record>> = shelves.chain([self.user_shelf()]).map(|shelf| shelf.record(name)).collect();
        Ok(records?.into_iter().flat_map(|record| record.versions).collect())
    }
}
