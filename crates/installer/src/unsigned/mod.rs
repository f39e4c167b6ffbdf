//! Skills from sources that have no signature. Each is pinned by its digest, and by its commit where it has one.

mod choose;
mod discover;
mod tree;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;
use skillcell_contract::{Contract, Result, has_own_manifest, is_skill_md};
use skillcell_harness::{Skill, path_of};
use skillcell_registry::source::Source;
use skillcell_store::{Beside, Choice, Installation, Origin, Provenance, UNSIGNED, is_archive, is_unpacked};

use crate::fetch::Candidate;
use crate::{Installer, invalid, not_found};
use discover::Found;
pub(crate) use tree::Fetched;
use tree::{Kind, Tree};

#[derive(Clone, Serialize)]
pub struct Skipped {
    pub path: String,
    pub reason: String,
}

/// One skill of a source, as `--list` shows it.
#[derive(Serialize)]
pub struct Available {
    pub name: String,
    pub description: String,
    pub path: String,
}

/// A source, and the part of it that was named.
pub(crate) struct Opened {
    tree: Rc<Tree>,
    reference: Option<String>,
    within: String,
    skill: Option<String>,
}

/// What one `install` has taken from its unsigned sources so far.
#[derive(Default)]
pub(crate) struct Taken {
    names: HashMap<String, PathBuf>,
    pub skipped: Vec<Skipped>,
}

impl Skipped {
    fn new(path: &str, reason: &str) -> Self {
        Self { path: if path.is_empty() { "." } else { path }.into(), reason: reason.into() }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "skipped {}: {}", self.path, self.reason)
    }
}

impl Opened {
    fn whole(tree: Tree) -> Self {
        Self { tree: tree.into(), reference: None, within: String::new(), skill: None }
    }

    fn provenance(&self, path: &str) -> Provenance {
        Provenance { path: path.to_owned(), reference: self.reference.clone(), ..self.tree.provenance.clone() }
    }
}

impl Installer<'_> {
    /// `None` for a name in a registry, a signed package, or one skill with a contract, unless that `must` be unsigned.
    pub(crate) fn open_unsigned(&self, source: &str, must: bool, wanted: &[String]) -> Result<Option<Opened>> {
        match path_of(source) {
            Some(path) => self.open_path(&path, must),
            None if !Source::is_meant(source) => Ok(None),
            None if Path::new(source).exists() => {
                Err(invalid(format!("`{source}` could be a repository, or the path here"))
                    .with_hint(format!("Write `./{source}`, or `github:{source}`.")))
            }
            None => self.open_remote(source, None, wanted).map(Some),
        }
    }

    pub(crate) fn open_path(&self, path: &Path, must: bool) -> Result<Option<Opened>> {
        let Ok(real) = path.canonicalize() else { return Ok(None) };
        if is_archive(&real) {
            // With no SKILL.md, or with a list of signed files, a tar archive is a package that has been tampered with.
            let is_zip = || real.extension().is_some_and(|end| end == "zip" || end == "skill");
            let has_skills = |tree: &Tree| tree.discover("").map_or(true, |(found, _)| !found.is_empty()) || is_zip();
            let tree = Tree::archive(self.store(), &real)?;
            return Ok(tree.filter(|tree| !is_unpacked(&tree.root, &tree.root) && has_skills(tree)).map(Opened::whole));
        }
        let folder = real.parent().filter(|_| is_skill_md(&real)).unwrap_or(&real);
        let is_one_contract = match Contract::load(folder) {
            Ok(contract) => !contract.is_only_instructions(),
            Err(_) => has_own_manifest(folder) || crate::fetch::is_in_unpacked(folder),
        };
        let tree = Tree::folder(folder.to_owned());
        // A broken manifest of another layout is explained by whoever reads it as one skill.
        let is_empty = || tree.discover("").is_ok_and(|(found, skipped)| found.is_empty() && skipped.is_empty());
        let has_other = ["manifest.json", "contract.json", "schema.json"].iter().any(|name| folder.join(name).exists());
        let is_ours = folder.is_dir() && (must || !(is_one_contract || has_other && is_empty()));
        Ok(is_ours.then(|| Opened::whole(tree)))
    }

    pub(crate) fn open_remote(&self, source: &str, commit: Option<&str>, wanted: &[String]) -> Result<Opened> {
        let source = Source::parse(source)?;
        self.check_unsigned(&source.address())?;
        // A site's skills are in folders of their names.
        let wanted =
            Vec::from_iter(wanted.iter().chain(&source.skill).filter_map(|it| it.split('/').next()).map(str::to_owned));
        let tree = Tree::remote(self.store(), &self.fetched, &source, commit, &wanted)?;
        Ok(Opened { tree, reference: source.reference, within: source.path, skill: source.skill })
    }

    pub(crate) fn check_unsigned(&self, subject: &str) -> Result<()> {
        self.store().check_not_revoked(subject, UNSIGNED)?;
        self.project.as_ref().map_or(Ok(()), |project| project.check_unsigned(subject))
    }

    /// What a source has. It installs nothing.
    pub fn available(&self, source: &str) -> Result<(Vec<Available>, Vec<Skipped>)> {
        let opened = self.open_unsigned(source, true, &self.options.skills)?.ok_or_else(|| not_a_collection(source))?;
        let (found, skipped) = self.select(&opened)?;
        let describe = |Found { path, contract, .. }| Available {
            name: contract.name,
            description: contract.about.description,
            path,
        };
        Ok((found.into_iter().map(describe).collect(), skipped))
    }

    fn select(&self, opened: &Opened) -> Result<(Vec<Found>, Vec<Skipped>)> {
        opened.select(&Vec::from_iter(self.options.skills.iter().chain(&opened.skill).cloned()))
    }

    /// The skills that the options select, in the store but not yet installed.
    pub(crate) fn fetch_unsigned(&self, opened: &Opened, taken: &mut Taken) -> Result<Vec<Candidate>> {
        let (found, mut skipped) = self.select(opened)?;
        let named = self.name_each(opened, found, &mut taken.names, &mut skipped)?;
        taken.skipped.append(&mut skipped);
        self.copy_in(opened, named)
    }

    /// One skill, as `name`: the one at `path`, or else the only one, or else the one of that name.
    pub(crate) fn fetch_one(&self, opened: &Opened, name: &str, path: Option<&str>) -> Result<Candidate> {
        let skill = match path {
            Some(path) if path.starts_with('/') || path.split('/').any(|step| step == "..") => {
                return Err(invalid(format!("the path of {name} leads out of its source")));
            }
            Some(path) => {
                opened.tree.skill_at(path.trim_start_matches("./").trim_end_matches('/')).map_err(|cause| {
                    not_found(format!("cannot get {name} from {}: {cause}", opened.provenance(path).place()))
                })?
            }
            None => match self.select(opened)?.0 {
                mut found if found.len() == 1 || found[0].path == opened.within => found.remove(0),
                _ => opened.select(&[name.to_owned()])?.0.remove(0),
            },
        };
        Ok(self.copy_in(opened, vec![(name.to_owned(), skill)])?.remove(0))
    }

    /// The same place again: at `commit`, or as it is now.
    pub(crate) fn fetch_again(&self, name: &str, from: &Provenance, commit: Option<&str>) -> Result<Candidate> {
        let opened = match (from.is_local(), &from.reference) {
            (true, _) => self.open_path(from.source.as_ref(), true)?,
            (false, reference) => {
                let source = format!("{}#{}", from.source, reference.as_deref().unwrap_or_default());
                Some(self.open_remote(&source, commit, std::slice::from_ref(&from.path))?)
            }
        };
        let opened = opened.ok_or_else(|| not_found(format!("{name} came from {}, which is gone", from.source)))?;
        self.fetch_one(&opened, name, Some(&from.path))
    }

    /// The one skill that a source names, for use without installing it.
    pub(crate) fn borrow_unsigned(&self, opened: &Opened) -> Result<Skill> {
        let (mut found, _) = self.select(opened)?;
        if found.len() > 1 && found[0].path != opened.within {
            let message = format!("{} has {} skills", opened.provenance(&opened.within).place(), found.len());
            return Err(invalid(message).with_hint("Name one, as in `owner/repo@skill`, or add them first."));
        }
        let skill = found.remove(0);
        let candidate = self.copy_in(opened, vec![(skill.contract.name.clone(), skill)])?.remove(0);
        let Choice { name, installation: own, .. } = &candidate.choice;
        let mut contract = self.store().load(&candidate.choice)?;
        // What was granted to an installed skill was not granted to whatever its source has now, or on another branch.
        let is_installed = self
            .store()
            .installations_anywhere(name)?
            .iter()
            .any(|it| it.package == own.package && it.source(name) == own.source(name));
        if let (false, Some(installed), Some(id)) = (is_installed, &mut contract.installed, &own.package) {
            installed.source += &format!(" with the digest {}", id.digest);
        }
        Ok(contract.into())
    }

    fn copy_in(&self, opened: &Opened, named: Vec<(String, Found)>) -> Result<Vec<Candidate>> {
        self.check_unsigned(&opened.tree.provenance.source)?;
        let mut copier = self.store().copier(&opened.tree.root, opened.tree.kind == Kind::Folder)?;
        let copies = named.iter().map(|(name, skill)| copier.copy(&skill.contract, &skill.folder, name));
        let (packages, left_out): (Vec<_>, Vec<_>) = copies.collect::<Result<_>>()?;
        self.unsettled.borrow_mut().extend(named.iter().map(|(name, _)| name.clone()));
        let mut candidates = Vec::new();
        for (((name, skill), package), left_out) in
            named.into_iter().zip(self.store().keep_all(packages)?).zip(left_out)
        {
            // What is approved is the copy, which may differ by a link that was followed or a file that was left out.
            let copy = package.contract()?;
            let policy = if copy.is_only_instructions() { Default::default() } else { Beside::policy_within(&copy)? };
            let (origin, beside) =
                (Origin::Unsigned(opened.provenance(&skill.path)), Beside { policy, ..Beside::default() });
            let candidate = self.candidate(&name, Installation::new(&copy, Some(&package), origin, beside), None)?;
            let is_renamed =
                name != skill.contract.name && self.options.alias.is_none() && self.wanted(&name)?.is_none();
            let loaded = Some(candidate.choice.with_package(&package, copy)?.into());
            candidates.push(Candidate {
                left_out,
                own_name: is_renamed.then_some(skill.contract.name),
                loaded,
                ..candidate
            });
        }
        Ok(candidates)
    }
}

pub(crate) fn not_a_collection(source: &str) -> skillcell_contract::Error {
    match path_of(source).filter(|path| !path.exists()) {
        Some(path) => not_found(format!("there is no {}", path.display())),
        None => invalid("`--list`, `--skill` and `--as` are for folders, archives, repositories and sites")
            .with_hint("A signed package holds one skill, under the name that it was signed with."),
    }
}
