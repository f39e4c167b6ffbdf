//! From what a user calls a skill to its contract.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell_contract::{Contract, Error, ErrorCode, Result, text};
use skillcell_store::{Choice, Installation, Origin, Package, Project, is_archive};

use crate::{Harness, Skill, bundled};

/// The path that `skill` is, unless it is a name.
pub fn path_of(skill: &str) -> Option<PathBuf> {
    let in_home = Path::new(skill).strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    in_home.or_else(|| skill.starts_with(['.', '/', '~']).then(|| skill.into()))
}

impl Harness {
    /// The one that the current folder is in.
    pub fn project(&self) -> Option<Project> {
        Project::around(&std::env::current_dir().ok()?)
    }

    /// Reads a skill: a path, which starts with `.`, `/` or `~`, or a `name[@range]`. A name is sought in the project,
    /// then among the user's installed skills, and then among the bundled ones.
    pub fn resolve(&self, skill: &str) -> Result<Skill> {
        let contract = match path_of(skill) {
            Some(path) if is_archive(&path) => {
                let package = self.store.unpack(&path, &path.display().to_string())?;
                return self.borrow(package, &path, Origin::File(path.clone()));
            }
            Some(path) => Contract::load(&path),
            None => match self.store.choose(skill, self.project().as_ref())? {
                Some(choice) => self.store.load(&choice),
                None => self.bundled(skill),
            },
        };
        contract.map(Arc::new)
    }

    /// Loads a package without installing it. It must pass the same checks.
    pub fn borrow(&self, package: Package, archive: &Path, origin: Origin) -> Result<Skill> {
        self.store.check_trust(&package.subject(), &package.id.publisher, || Ok(false))?;
        let beside = self.store.beside(archive, &package)?;
        beside.refuse_critical(&package)?;
        let package = self.store.keep(package)?;
        let installation = Installation::new(&package.contract()?, Some(&package), origin, beside);
        let choice = Choice { name: package.name.clone(), installation, shelf: self.store.user_shelf(), ceiling: None };
        self.store.load(&choice).map(Arc::new)
    }

    fn bundled(&self, skill: &str) -> Result<Contract> {
        let (name, range) = text::name_and_range(skill);
        let not_found = |message: String| Error::new(ErrorCode::SkillNotFound, message);
        let Some((_, files)) = bundled::SKILLS.iter().find(|(bundled, _)| *bundled == name) else {
            let mut names = self.store.user_shelf().names();
            names.extend(
                self.project().iter().flat_map(|project| project.lock()).flat_map(|it| it.skills.keys().cloned()),
            );
            let known = names.iter().map(String::as_str).chain(bundled::SKILLS.iter().map(|(name, _)| *name));
            let hint = match text::nearest(name, known) {
                _ if Path::new(skill).exists() => format!("For the folder or file of that name, write `./{skill}`."),
                Some(nearest) => format!("Did you mean `{nearest}`?"),
                None => "A path starts with `.`, `/` or `~`. `skillcell list` shows the names.".into(),
            };
            return Err(not_found(format!("no skill is called `{name}`")).with_hint(hint));
        };
        let contract = Contract::embedded(files)?;
        match range {
            Ok(range) if !range.matches(&contract.version) => {
                Err(not_found(format!("{name} is at version {}, which `{range}` does not match", contract.version)))
            }
            range => range.map(|_| contract).map_err(not_found),
        }
    }
}
