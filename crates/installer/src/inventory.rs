//! `list` and `verify`.

use std::collections::BTreeMap;
use std::path::Path;

use semver::Version;
use serde::Serialize;
use skillcell_contract::{Error, Result};
use skillcell_harness::{Bundled, path_of};
use skillcell_store::{Choice, Installation, Shelf, is_archive};

use crate::{Installer, invalid, parse};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub name: String,
    /// What the bare name means. `None` if it cannot be used.
    pub version: Option<Version>,
    pub description: String,
    /// `project`, `user` or `bundled`.
    pub scope: &'static str,
    pub editable: bool,
    pub source: Option<String>,
    pub digest: Option<String>,
    pub publisher: Option<String>,
    /// All that are installed, from the lowest up.
    pub versions: Vec<Version>,
    pub rolled_back: Vec<Version>,
    /// What `update` would install, and the highest that the registry has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<Version>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<Version>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    pub version: Option<Version>,
    pub digest: Option<String>,
    /// `None` for an editable skill, which has no signature.
    pub publisher: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Listed {
    fn new(name: &str, scope: &'static str, found: Result<(Option<Installation>, Vec<Installation>)>) -> Self {
        let listed = Self { name: name.to_owned(), scope, ..Self::default() };
        let (current, all) = match found {
            Ok((Some(current), all)) => (current, all),
            found => return Self { error: found.err(), ..listed },
        };
        let (digest, publisher) = current.package.clone().map(|id| (id.digest, id.publisher)).unzip();
        Self {
            editable: current.is_editable(),
            version: Some(current.version),
            description: current.description,
            source: Some(current.origin.to_string()),
            digest,
            publisher,
            rolled_back: all.iter().filter(|it| it.rolled_back).map(|it| it.version.clone()).collect(),
            versions: all.into_iter().map(|it| it.version).collect(),
            ..listed
        }
    }
}

impl Verdict {
    fn new(name: &str, installation: Option<&Installation>, error: Option<Error>) -> Self {
        let (digest, publisher) =
            installation.and_then(|it| it.package.clone()).map(|id| (id.digest, id.publisher)).unzip();
        Self { name: name.to_owned(), version: installation.map(|it| it.version.clone()), digest, publisher, error }
    }
}

impl Installer<'_> {
    /// Every name that can be run from here.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let mut all = BTreeMap::new();
        for Bundled { name, version, description } in Bundled::all() {
            let (version, versions) = (Some(version.clone()), vec![version]);
            all.insert(
                name.clone(),
                Listed { name, version, versions, description, scope: "bundled", ..Listed::default() },
            );
        }
        let shelf = self.store().user_shelf();
        for name in shelf.names() {
            let found = shelf.record(&name).map(|record| (record.current().cloned(), record.versions));
            all.insert(name.clone(), self.with_trust(Listed::new(&name, "user", found), &shelf));
        }
        for name in if self.project.is_some() { self.names()? } else { Vec::new() } {
            let pinned = self.store().choose(&name, self.project.as_ref()).map(|it| it.map(|it| it.installation));
            let found = pinned.and_then(|pinned| Ok((pinned, self.shelf().record(&name)?.versions)));
            all.insert(name.clone(), self.with_trust(Listed::new(&name, "project", found), &self.shelf()));
        }
        Ok(all.into_values().collect())
    }

    fn with_trust(&self, listed: Listed, shelf: &Shelf) -> Listed {
        let distrust =
            listed.publisher.as_ref().and_then(|id| self.store().check_trust_on(shelf, &listed.name, id).err());
        Listed { error: listed.error.or(distrust), ..listed }
    }

    /// The project's skills, or else the user's, of which a registry has a higher version or cannot say.
    pub fn outdated(&self) -> Result<Vec<Listed>> {
        let scope = if self.project.is_some() { "project" } else { "user" };
        let mut all = self.list()?;
        all.retain(|listed| listed.scope == scope);
        for listed in &mut all {
            let Ok(Some(current)) = self.current(&listed.name) else { continue };
            match self.offer(&listed.name, &current, None) {
                Ok(Some(offer)) if offer.latest > current.version || offer.wanted.is_some() => {
                    (listed.wanted, listed.latest) = (offer.wanted.or(Some(current.version)), Some(offer.latest));
                }
                offer => listed.error = listed.error.take().or(offer.err()),
            }
        }
        all.retain(|listed| listed.latest.is_some() || listed.error.is_some());
        Ok(all)
    }

    /// Reads every byte again: of a package, of the installed versions that `name[@range]` matches, or of all.
    pub fn verify(&self, skill: Option<&str>) -> Result<Vec<Verdict>> {
        if let Some(path) = skill.and_then(path_of) {
            return self.verify_package(&path).map(|verdict| vec![verdict]);
        }
        let (name, range) = skill.map(parse).transpose()?.unzip();
        let (range, mut verdicts) = (range.filter(|_| name != skill), Vec::new());
        let listed =
            self.list()?.into_iter().filter(|it| it.scope != "bundled" && name.is_none_or(|name| it.name == name));
        for Listed { name, scope, error, version, .. } in listed {
            if version.is_none() {
                verdicts.push(Verdict::new(&name, None, error));
                continue;
            }
            let shelf = self.store().user_shelf();
            let choice =
                |installation| Choice { name: name.clone(), installation, shelf: shelf.clone(), ceiling: None };
            let choices = match scope {
                "project" => Vec::from_iter(self.store().choose(&name, self.project.as_ref())?),
                _ => shelf.record(&name)?.versions.into_iter().map(choice).collect(),
            };
            for choice in
                choices.iter().filter(|it| range.as_ref().is_none_or(|range| range.matches(&it.installation.version)))
            {
                let (installation, subject) = (&choice.installation, format!("{name} {}", choice.installation.version));
                let read = installation.package.as_ref().map(|id| self.store().kept(&name, id, &subject)).transpose();
                verdicts.push(Verdict::new(
                    &name,
                    Some(installation),
                    read.and_then(|_| self.store().load(choice)).err(),
                ));
            }
        }
        skill.filter(|_| verdicts.is_empty()).map_or(Ok(verdicts), |skill| Err(self.not_installed(skill)))
    }

    fn verify_package(&self, path: &Path) -> Result<Verdict> {
        if !is_archive(path) {
            return Err(invalid(format!("{} is not a package, so it has no signature to verify", path.display())));
        }
        let package = self.store().unpack(path, &path.display().to_string())?;
        let trusted = self.store().check_trust(&package.subject(), &package.id.publisher, || Ok(false));
        let checked = trusted.and_then(|()| self.store().beside(path, &package)?.refuse_critical(&package));
        let error = checked.and_then(|()| package.contract()).err();
        let (digest, publisher) = (Some(package.id.digest), Some(package.id.publisher));
        Ok(Verdict { name: package.name, version: Some(package.version), digest, publisher, error })
    }
}
