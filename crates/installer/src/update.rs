//! `update` and `rollback`.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::slice;

use semver::Version;
use skillcell_contract::{ErrorCode, Permission, Range, Result};
use skillcell_registry::Registry;
use skillcell_store::{Choice, Installation, Origin, Project, Wanted};

use crate::apply::Purpose;
use crate::fetch::{Candidate, best};
use crate::{Installer, Plan, invalid, not_found, parse};

/// What a registry has for an installed skill.
pub(crate) struct Offer {
    pub registry: Rc<Registry>,
    pub range: Range,
    /// The highest within the range, if that is an upgrade.
    pub wanted: Option<Version>,
    pub latest: Version,
}

/// What is on a project's shelf and not yet in its lock, by name.
type Unpinned = BTreeMap<String, Choice>;

/// A workflow's steps and a health check's calls are checked against what the lock pins.
fn depends_on_pins(fetched: &Result<Option<Candidate>>) -> bool {
    let is_call = |permission: &Permission| matches!(permission, Permission::Call(_));
    match fetched {
        Ok(update) => update.as_ref().is_some_and(|it| it.choice.installation.permissions.iter().any(is_call)),
        Err(error) => error.code == ErrorCode::InvalidManifest,
    }
}

impl Installer<'_> {
    /// The project's skills, or else the user's.
    pub fn names(&self) -> Result<Vec<String>> {
        self.project
            .as_ref()
            .map_or_else(|| Ok(self.shelf().names()), |it| Ok(it.file()?.skills.keys().cloned().collect()))
    }

    /// `None` if it is a folder, an unsigned source, or a package file that no registry has.
    pub(crate) fn offer(&self, name: &str, current: &Installation, range: Option<Range>) -> Result<Option<Offer>> {
        let own = match (self.wanted(name)?, &current.origin) {
            (Some(Wanted::Path(_) | Wanted::Unsigned { .. }), _)
            | (_, Origin::Folder(_) | Origin::Editable(_) | Origin::Unsigned(_)) => return Ok(None),
            (Some(Wanted::Published { version: range, .. }), _) | (_, Origin::Registry { range, .. }) => range,
            (_, Origin::File(_)) => "*",
        };
        let range = range.map_or_else(|| own.parse().map_err(invalid), Ok)?;
        for registry in self.registries_for(name)? {
            let mut versions = registry.versions(name)?;
            let Some(latest) = best(&versions, &Range::any()).cloned() else { continue };
            let record = self.shelf().record(name)?;
            versions.retain(|version| !record.versions.iter().any(|it| it.rolled_back && it.version == *version));
            // A project's range may have been changed to leave its version out.
            let is_outside = self.project.is_some() && !range.matches(&current.version);
            let wanted =
                best(&versions, &range).filter(|it| is_outside || it.cmp_precedence(&current.version).is_gt()).cloned();
            return Ok(Some(Offer { registry, range, wanted, latest }));
        }
        match &current.origin {
            Origin::Registry { address, .. } => {
                let asked = self.flagged()?.map_or_else(|| address.clone(), |flagged| flagged.address().to_owned());
                Err(not_found(format!("{asked} does not have {name}, so it cannot be updated")))
            }
            _ => Ok(None),
        }
    }

    /// The version that `update` would install from a registry, if there is one.
    pub fn upgrade_of(&self, skill: &str) -> Result<Option<Version>> {
        let (name, range) = parse(skill)?;
        let current = self.current(name)?.ok_or_else(|| self.not_installed(name))?;
        Ok(self.offer(name, &current, Some(range).filter(|_| name != skill))?.and_then(|offer| offer.wanted))
    }

    /// Takes the highest version within each one's range, or a folder as it is now. One that fails does not hold up the
    /// others. `on_outcome` hears of each in turn, perhaps before a project's lock has it: writing that for each would take
    /// time that grows with the square of their number.
    pub fn update(&mut self, skills: &[String], mut on_outcome: impl FnMut(Result<Plan>)) -> Result<()> {
        let (_turn, mut unpinned) = (self.take_turn()?, Unpinned::new());
        for skill in skills {
            on_outcome(self.update_one(skill, &mut unpinned));
            self.release_packages();
        }
        self.pin_updates(&mut unpinned)
    }

    fn update_one(&mut self, skill: &str, unpinned: &mut Unpinned) -> Result<Plan> {
        let (name, range) = parse(skill)?;
        let range = Some(range).filter(|_| name != skill);
        let mut fetched = self.fetch_update(name, range.clone());
        if unpinned.contains_key(name) || !unpinned.is_empty() && depends_on_pins(&fetched) {
            self.release_packages();
            self.pin_updates(unpinned)?;
            fetched = self.fetch_update(name, range.clone());
        }
        let Some(candidate) = fetched? else { return Ok(Plan::default()) };
        // A range changes `skills.yaml` too, which can fail for this skill alone.
        if self.project.is_none() || range.is_some() {
            let pin = || self.pin([(&candidate.choice, range)]);
            let plan = self.apply(slice::from_ref(&candidate), Vec::new(), Purpose::Install, pin);
            self.read_project_again();
            return plan;
        }
        let plan = self.shelve(slice::from_ref(&candidate), Vec::new(), Purpose::Install)?;
        unpinned.insert(name.to_owned(), candidate.choice);
        Ok(plan)
    }

    fn pin_updates(&mut self, unpinned: &mut Unpinned) -> Result<()> {
        if unpinned.is_empty() {
            return Ok(());
        }
        self.pin(unpinned.values().map(|choice| (choice, None)))?;
        self.read_project_again();
        self.settle(&Vec::from_iter(std::mem::take(unpinned).values()), Purpose::Install)
    }

    fn read_project_again(&mut self) {
        self.project = self.project.as_ref().map(|project| Project::at(&project.folder));
    }

    /// Each holds descriptors. What is not on a shelf by now is not wanted.
    fn release_packages(&self) {
        drop((self.staged.take(), self.kept.take()));
    }

    fn fetch_update(&self, name: &str, range: Option<Range>) -> Result<Option<Candidate>> {
        let candidate = match (self.project.as_ref().zip(self.wanted(name)?), self.current(name)?) {
            (Some((project, wanted @ (Wanted::Path(_) | Wanted::Unsigned { .. }))), _) => {
                self.fetch_wanted(project, name, wanted)?
            }
            (_, None) => return Err(self.not_installed(name)),
            (_, Some(Installation { origin: Origin::Folder(path), .. })) => self.fetch_path(&path)?,
            (_, Some(Installation { origin: Origin::Unsigned(from), .. })) => self.fetch_again(name, &from, None)?,
            (_, Some(current)) => match self.offer(name, &current, range)? {
                Some(Offer { registry, range, wanted: Some(version), .. }) => {
                    self.fetch_published(&registry, name, &version, &range)?
                }
                _ => return Ok(None),
            },
        };
        let Candidate { choice, .. } = &candidate;
        if choice.name != name {
            return Err(invalid(format!(
                "the skill in {} is no longer called {name}, but {}",
                choice.installation.origin, choice.name
            )));
        }
        let record = self.shelf().record(name)?;
        // A commit that leaves a skill as it was is no update to it.
        let is_same = |old: &Installation| {
            let (new, is_kin) = (&choice.installation, old.source(name) == choice.installation.source(name));
            old.package == new.package && (old.rolled_back || is_kin && new.is_unsigned() && self.is_pinned(name, old))
        };
        if record.versions.iter().any(is_same) {
            return Ok(None);
        }
        Ok(Some(candidate))
    }

    fn is_pinned(&self, name: &str, installation: &Installation) -> bool {
        self.current(name).is_ok_and(|current| current.as_ref() == Some(installation))
    }

    /// Goes back to the version before, or to the highest that `name@range` matches. It needs no registry.
    pub fn roll_back(&self, skill: &str) -> Result<Plan> {
        let ((name, range), _turn) = (parse(skill)?, self.take_turn()?);
        let current = self.current(name)?.ok_or_else(|| self.not_installed(name))?;
        let record = self.shelf().record(name)?;
        let is_earlier = |it: &&Installation| !it.rolled_back && it.rank() < current.rank();
        let earlier =
            record.versions.iter().filter(is_earlier).filter(|it| name == skill || range.matches(&it.version));
        let exact = range.exact().and_then(|_| record.highest(&range));
        let target = exact.or_else(|| earlier.max_by_key(|it| it.rank())).ok_or_else(|| {
            let matching = if name == skill { String::new() } else { format!(" that matches `{range}`") };
            let hint = match current.is_unsigned() {
                true => "Only one copy of an unsigned skill is kept. Add its source again, with `#COMMIT`.".into(),
                false => format!("`skillcell install {name}@VERSION` fetches one."),
            };
            not_found(format!("no version of {name} below {}{matching} is installed", current.version)).with_hint(hint)
        })?;
        let candidate = self.candidate(name, Installation { rolled_back: false, ..target.clone() }, None)?;
        let _held = self.store().load(&candidate.choice)?;
        self.apply(slice::from_ref(&candidate), Vec::new(), Purpose::RollBack, || self.pin([(&candidate.choice, None)]))
    }
}
