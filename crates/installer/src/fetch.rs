//! Brings a source into the store, verified but not yet installed.

use std::path::Path;
use std::rc::Rc;

use semver::Version;
use skillcell_contract::{Contract, Error, ErrorCode, Range, Result};
use skillcell_harness::{Skill, path_of};
use skillcell_registry::{Registry, TARBALL};
use skillcell_store::{
    Beside, Choice, Installation, LeftOut, Origin, Package, Project, SigningKey, Staging, is_archive, is_unpacked,
};

use crate::{Installer, invalid, not_found, parse, registries};

/// Each holds two descriptors open.
const MAX_STAGED: usize = 64;

/// Its package stays in the store for as long as this does, or the installer that admitted it.
pub(crate) struct Candidate {
    pub choice: Choice,
    pub left_out: Vec<LeftOut>,
    /// Its own name, if another skill had that.
    pub own_name: Option<String>,
    /// If it has been loaded already.
    pub loaded: Option<Skill>,
    pub _package: Option<Package>,
}

/// Pre-releases count for a range that names one, and for a skill that has nothing else.
pub(crate) fn best<'v>(versions: &'v [Version], range: &Range) -> Option<&'v Version> {
    let has_only_previews = *range == Range::any() && versions.iter().all(|version| !version.pre.is_empty());
    versions.iter().filter(|version| has_only_previews || range.matches(version)).max()
}

pub(crate) fn is_in_unpacked(real: &Path) -> bool {
    real.ancestors().take(3).any(|folder| is_unpacked(folder, real))
}

pub(crate) fn read_folder(path: &Path) -> Result<Contract> {
    // Or unpacking a package would be a way round its signature.
    if is_in_unpacked(&path.canonicalize().unwrap_or_default()) {
        let message = format!("{} is an unpacked package, which your own key does not sign", path.display());
        return Err(Error::new(ErrorCode::SignatureInvalid, message).with_hint("Name the package itself."));
    }
    Contract::load(path)
}

impl Installer<'_> {
    pub(crate) fn candidate(
        &self,
        name: &str,
        installation: Installation,
        package: Option<Package>,
    ) -> Result<Candidate> {
        let ceiling = self.project.as_ref().map(Project::file).transpose()?.and_then(|it| it.requires.clone());
        Ok(Candidate {
            choice: Choice { name: name.to_owned(), installation, shelf: self.shelf(), ceiling },
            left_out: Vec::new(),
            own_name: None,
            loaded: None,
            _package: package,
        })
    }

    /// A key that the project lists will do for now. The plan then asks the user to accept it.
    pub(crate) fn admit(
        &self,
        package: Package,
        origin: Origin,
        beside: impl FnOnce(&Package) -> Result<Beside>,
    ) -> Result<Candidate> {
        let is_listed =
            || self.project.as_ref().map_or(Ok(false), |it| Ok(it.publishers()?.contains_key(&package.id.publisher)));
        self.store().check_trust(&package.subject(), &package.id.publisher, is_listed)?;
        let beside = beside(&package)?;
        beside.refuse_critical(&package)?;
        let installation = Installation::new(&package.contract()?, Some(&package), origin, beside);
        self.unsettled.borrow_mut().insert(package.name.clone());
        let candidate = self.candidate(&package.name, installation, None);
        self.staged.borrow_mut().push(package);
        if self.staged.borrow().len() >= MAX_STAGED {
            self.keep_staged()?;
        }
        candidate
    }

    /// Moves what was admitted into the store. Many at a time take far fewer syncs.
    pub(crate) fn keep_staged(&self) -> Result<()> {
        let kept = self.store().keep_all(self.staged.take())?;
        self.kept.borrow_mut().extend(kept);
        Ok(())
    }

    /// Reading it takes longer than signing with it.
    fn own_key(&self) -> Result<&SigningKey> {
        self.own_key.get_or_init(|| self.store().own_key(false)).as_ref().map_err(Clone::clone)
    }

    /// A package, or a folder, which the user's own key signs.
    pub(crate) fn fetch_path(&self, path: &Path) -> Result<Candidate> {
        let store = self.store();
        if is_archive(path) {
            let package = store.unpack(path, &path.display().to_string())?;
            let origin = Origin::File(path.canonicalize().unwrap_or_else(|_| path.to_owned()));
            return self.admit(package, origin, |package| store.beside(path, package));
        }
        let ((contract, packing, packed), staging) = (self.survey(path)?, store.staging()?);
        let archive = staging.path().join(TARBALL);
        packing.write(self.own_key()?, &archive, false)?;
        let origin = Origin::Folder(contract.location().unwrap_or(path).to_owned());
        let candidate =
            self.admit(self.unpack_own(&archive, &contract)?, origin, |package| store.beside(&archive, package))?;
        Ok(Candidate { left_out: packed.left_out, ..candidate })
    }

    pub(crate) fn fetch_editable(&self, path: &Path) -> Result<Candidate> {
        if self.project.is_some() {
            return Err(invalid("a project's lock cannot pin a folder that follows its edits").with_remedy(["-g"]));
        }
        if is_archive(path) {
            return Err(invalid(format!("{} is a package, and only a folder can be editable", path.display())));
        }
        let contract = read_folder(path)?;
        if contract.is_only_instructions() {
            self.check_unsigned(&contract.name)?;
        }
        let beside = Beside { policy: Beside::policy_within(&contract)?, ..Beside::default() };
        let origin = Origin::Editable(contract.location().unwrap_or(path).to_owned());
        self.candidate(&contract.name, Installation::new(&contract, None, origin, beside), None)
    }

    /// What was just written from a folder must hold the same skill.
    pub(crate) fn unpack_own(&self, archive: &Path, contract: &Contract) -> Result<Package> {
        let unpacked = self.store().unpack(archive, &format!("the package of {}", contract.name));
        let package = unpacked.map_err(|error| match error.code {
            ErrorCode::SignatureInvalid => {
                invalid(error.message).with_hint("Its files must not change while they are packed.")
            }
            _ => error,
        })?;
        package.contract().map_err(|error| {
            error.with_hint("It needs a file that was left out. `skillcell pack --dry-run` lists those.")
        })?;
        Ok(package)
    }

    /// The first registry that has the name answers for it, so that a later one cannot offer a higher version.
    pub(crate) fn locate(&self, name: &str, range: &Range, among: &[Rc<Registry>]) -> Result<(Rc<Registry>, Version)> {
        for registry in among {
            let versions = registry.versions(name)?;
            if let Some(version) = best(&versions, range) {
                return Ok((Rc::clone(registry), version.clone()));
            }
            if !versions.is_empty() {
                let newest = Vec::from_iter(versions.iter().rev().take(10).map(Version::to_string)).join(", ");
                let message = format!("{} has no version of {name} that matches `{range}`", registry.address());
                return Err(not_found(message).with_hint(format!("Its newest are {newest}.")));
            }
        }
        let mut error = match Vec::from_iter(among.iter().map(|registry| registry.address())).join(" or ") {
            addresses if addresses.is_empty() => Error { code: ErrorCode::SkillNotFound, ..registries::none_is_set() },
            addresses => not_found(format!("there is no skill called `{name}` in {addresses}")),
        };
        if Path::new(name).exists() {
            error.hint = Some(format!("For the folder or file of that name, write `./{name}`."));
        }
        Err(error)
    }

    /// The staging folder has its archive, and what is beside that.
    pub(crate) fn download(&self, registry: &Registry, name: &str, version: &Version) -> Result<(Package, Staging)> {
        let staging = self.store().staging()?;
        registry.download(name, version, staging.path())?;
        let subject = format!("{name} {version} from {}", registry.address());
        let package = self.store().unpack(&staging.path().join(TARBALL), &subject)?;
        if package.name != name || package.version != *version {
            return Err(Error::new(
                ErrorCode::SignatureInvalid,
                format!("{subject} is signed as {}", package.subject()),
            ));
        }
        Ok((package, staging))
    }

    /// `range` is what later updates stay within.
    pub(crate) fn fetch_published(
        &self,
        registry: &Registry,
        name: &str,
        version: &Version,
        range: &Range,
    ) -> Result<Candidate> {
        let (package, staging) = self.download(registry, name, version)?;
        let range = match (range.exact(), self.current(name)?.map(|current| current.origin)) {
            _ if self.project.is_some() => Range::any(),
            // To name one version is not to give up the range that it is within.
            (Some(_), Some(Origin::Registry { range, .. })) => {
                range.parse().ok().filter(|it: &Range| it.matches(version)).unwrap_or_else(Range::any)
            }
            (Some(_), _) => Range::any(),
            (None, _) => range.clone(),
        };
        let origin = Origin::Registry { address: registry.address().to_owned(), range: range.to_string() };
        self.admit(package, origin, |package| self.store().beside(&staging.path().join(TARBALL), package))
    }

    /// Like [`skillcell_harness::Harness::resolve`], but it fetches an unsigned source, and `name@range` if no version of it is installed.
    pub fn resolve(&self, skill: &str) -> Result<Skill> {
        let is_read_in_place = path_of(skill).is_some_and(|path| !is_archive(&path));
        if let Some(opened) = (!is_read_in_place).then(|| self.open_unsigned(skill, false, &[])).transpose()?.flatten()
        {
            return self.borrow_unsigned(&opened);
        }
        self.harness.resolve(skill).or_else(|error| {
            let is_absent = error.code == ErrorCode::SkillNotFound && skill.contains('@');
            let Some((name, range)) = parse(skill).ok().filter(|_| is_absent) else { return Err(error) };
            let is_here = self.wanted(name)?.is_some() || !self.store().user_shelf().record(name)?.versions.is_empty();
            let among = if is_here { Vec::new() } else { self.usual()? };
            if among.is_empty() {
                return Err(error);
            }
            let (registry, version) = self.locate(name, &range, &among)?;
            let (package, staging) = self.download(&registry, name, &version)?;
            let origin = Origin::Registry { address: registry.address().to_owned(), range: range.to_string() };
            self.harness.borrow(package, &staging.path().join(TARBALL), origin)
        })
    }
}
