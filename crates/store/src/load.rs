//! From a name to a contract whose files and publisher have been checked.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use skillcell_contract::{Ceiling, Contract, Error, ErrorCode, Installed, Permission, Result, Seal, text};

use crate::packages::{hold, missing, read_contract};
use crate::{Installation, Origin, Package, PackageId, Project, Shelf, Store};

/// One installed version, as a user or a project has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub name: String,
    pub installation: Installation,
    pub shelf: Shelf,
    pub ceiling: Option<Ceiling>,
}

impl Store {
    /// What `name[@range]` means. `None` if nothing of that name is installed.
    pub fn choose(&self, skill: &str, project: Option<&Project>) -> Result<Option<Choice>> {
        let (name, range) = text::name_and_range(skill);
        let range =
            range.map_err(|cause| Error::new(ErrorCode::SkillNotFound, format!("cannot find {name}: {cause}")))?;
        let not_found = |message: String| Err(Error::new(ErrorCode::SkillNotFound, message));
        if let Some(pinned) = project.map(|project| self.pinned(project, name)).transpose()?.flatten() {
            let version = &pinned.installation.version;
            if name != skill && !range.matches(version) {
                return not_found(format!("this project pins {name} at {version}, which `{range}` does not match"));
            }
            return Ok(Some(pinned));
        }
        let (shelf, name) = (self.user_shelf(), name.to_owned());
        let record = shelf.record(&name)?;
        let current = record.current().filter(|current| match &current.origin {
            _ if name == skill => true,
            Origin::Editable(path) => Contract::load(path).is_ok_and(|now| range.matches(&now.version)),
            _ => false,
        });
        match current.or_else(|| record.highest(&range)).cloned() {
            Some(installation) => {
                project.map_or(Ok(()), |project| project.admit(&name, &installation))?;
                Ok(Some(Choice { name, installation, shelf, ceiling: None }))
            }
            None if record.versions.is_empty() => Ok(None),
            None => {
                let shown =
                    |it: &Installation| format!("{}{}", it.version, if it.rolled_back { " (rolled back)" } else { "" });
                let versions = record.versions.iter().map(shown).collect::<Vec<_>>().join(", ");
                not_found(format!("{name} is installed at {versions}, which `{range}` does not match"))
            }
        }
    }

    /// What the project's lock pins. `None` if the project does not use that skill.
    pub fn pinned(&self, project: &Project, name: &str) -> Result<Option<Choice>> {
        let pin = project.lock()?.skills.get(name);
        // A `skills.yaml` that pins nothing may well be another tool's.
        if pin.is_none() && !project.file().is_ok_and(|file| file.skills.contains_key(name)) {
            return Ok(None);
        }
        let shelf = self.project_shelf(&project.folder);
        let mut versions = shelf.record(name)?.versions.into_iter();
        let installation =
            pin.and_then(|pin| versions.find(|installation| pin.is_of(installation))).ok_or_else(|| {
                let wanted = pin.map_or_else(|| name.to_owned(), |pin| format!("{name} {}", pin.version));
                let message =
                    format!("the project in {} uses {wanted}, which is not installed", project.folder.display());
                Error::new(ErrorCode::SkillNotFound, message).with_hint("skillcell install")
            })?;
        project.admit(name, &installation)?;
        Ok(Some(Choice { name: name.to_owned(), installation, shelf, ceiling: project.file()?.requires.clone() }))
    }

    /// Where its manifest is, for a look that runs nothing.
    pub fn location(&self, Choice { name, installation, .. }: &Choice) -> PathBuf {
        match (&installation.origin, &installation.package) {
            (_, Some(id)) => self.package_folder(name, id).join(name).join(&installation.skill),
            (Origin::Editable(path), None) => path.clone(),
            (_, None) => PathBuf::new(),
        }
    }

    pub fn load(&self, choice: &Choice) -> Result<Contract> {
        if let Some(id) = &choice.installation.package {
            self.check_trust_on(&choice.shelf, &choice.subject(), &id.publisher)?;
        }
        self.load_before_trust(choice)
    }

    /// For showing the user what they are asked to trust.
    pub fn load_before_trust(&self, choice: &Choice) -> Result<Contract> {
        let (Choice { name, installation, .. }, subject) = (choice, choice.subject());
        let Some(id) = &installation.package else {
            return choice.adopt(Contract::load(&self.location(choice))?, None);
        };
        let folder = self.package_folder(name, id);
        let in_use = hold(&folder).map_err(|_| missing(&subject))?;
        self.check_unchanged(name, id, &subject, &|_| {})?;
        let contract = read_contract(&folder, id, name, &installation.version, &installation.skill)?;
        choice.adopt(contract, Some((folder, in_use.into())))
    }
}

impl Choice {
    fn subject(&self) -> String {
        format!("{} {}", self.name, self.installation.version)
    }

    /// Like [`Store::load_before_trust`], for the contract of a package that has only just been kept.
    pub fn with_package(&self, package: &Package, contract: Contract) -> Result<Contract> {
        self.adopt(contract, Some((package.folder.clone(), Arc::clone(&package.in_use))))
    }

    /// `held` is its package's folder, and the lock on that.
    fn adopt(&self, mut contract: Contract, held: Option<(PathBuf, Arc<File>)>) -> Result<Contract> {
        let Self { name, installation, shelf, ceiling } = self;
        let seal = held.zip(installation.package.clone()).map(|((folder, in_use), PackageId { digest, publisher })| {
            Seal { folder, digest, publisher, shelf: shelf.folder.clone(), in_use }
        });
        if contract.name != *name {
            let message =
                format!("the skill in {} is no longer called {name}, but {}", installation.origin, contract.name);
            return Err(Error::new(ErrorCode::SkillNotFound, message).with_hint("Install it again."));
        }
        let asks = if seal.is_none() { contract.asks() } else { Default::default() };
        let widened = Permission::beyond(&asks, &installation.permissions).cloned().collect();
        let (source, policy) = (installation.source(name), installation.policy);
        contract.concurrency = contract.concurrency.into_iter().chain(policy.max_concurrency).min();
        contract.installed =
            Some(Installed { source, seal, rate_limit: policy.rate_limit, ceiling: ceiling.clone(), widened });
        Ok(contract)
    }
}
