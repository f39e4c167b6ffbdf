//! `install` with no source: what the lock pins, and whatever `skills.yaml` has gained.

use std::rc::Rc;

use skillcell_contract::{Error, ErrorCode, Range, Result};
use skillcell_registry::Registry;
use skillcell_store::{Beside, LOCK_FILE, Lock, Origin, PROJECT_FILE, PackageId, Pin, Project, Wanted};

use super::real;
use crate::apply::Purpose;
use crate::fetch::Candidate;
use crate::{Installer, Plan, invalid};

fn out_of_date(cause: String) -> Error {
    invalid(format!("{LOCK_FILE} does not match {PROJECT_FILE}: {cause}"))
        .with_hint("Run `skillcell install` without `--locked`, and commit the lock.")
}

fn still_fits(project: &Project, pin: &Pin, wanted: &Wanted) -> bool {
    match wanted {
        _ if pin.path.is_some() => super::unsigned::fits(project, pin, wanted),
        Wanted::Unsigned { .. } => false,
        Wanted::Path(path) => real(project, path) == real(project, &pin.source),
        Wanted::Published { version, .. } => {
            let fits = |range: Range| range.matches(&pin.version) || range == Range::any();
            pin.publisher.is_some() && version.parse().is_ok_and(fits)
        }
    }
}

impl Installer<'_> {
    /// With `is_locked`, anything that would change the lock is an error.
    pub fn reproduce(&self, is_locked: bool) -> Result<Plan> {
        let project = self.project.as_ref().ok_or_else(|| {
            invalid(format!("there is no {PROJECT_FILE} in this folder or above it"))
                .with_hint(format!("Name what to install, or start a project with an empty {PROJECT_FILE}."))
        })?;
        let _turn = self.take_turn()?;
        let (file, old) = (project.file()?, project.lock()?);
        if let Some(name) = old.skills.keys().find(|name| is_locked && !file.skills.contains_key(*name)) {
            return Err(out_of_date(format!("it pins {name}, which is no longer wanted")));
        }
        let (mut candidates, mut lock) = (Vec::new(), Lock::default());
        for (name, wanted) in &file.skills {
            let pin = old.skills.get(name).filter(|pin| still_fits(project, pin, wanted));
            let candidate = match pin {
                Some(pin) if pin.path.is_some() => self.fetch_pinned_unsigned(project, name, pin)?,
                Some(pin) => self.fetch_pinned(project, name, wanted, pin)?,
                None if is_locked => return Err(out_of_date(format!("it pins no {name} that fits"))),
                None => self.fetch_wanted(project, name, wanted)?,
            };
            let new = self.pin_of(project, name, &candidate.choice.installation)?;
            if is_locked && Some(&new) != pin {
                return Err(out_of_date(format!("{name} now comes from {}", new.source)));
            }
            lock.skills.insert(name.clone(), new);
            candidates.push(candidate);
        }
        self.apply(&candidates, Vec::new(), Purpose::Reproduce, || {
            if is_locked { Ok(()) } else { self.write(project, Vec::new(), &lock) }
        })
    }

    pub(crate) fn fetch_wanted(&self, project: &Project, name: &str, wanted: &Wanted) -> Result<Candidate> {
        let candidate = match wanted {
            Wanted::Unsigned { source, path } => self.fetch_unpinned(project, name, source, path.as_deref())?,
            Wanted::Path(path) => match self.open_path(&real(project, path), false)? {
                Some(opened) => self.fetch_one(&opened, name, None)?,
                None => self.fetch_path(&real(project, path))?,
            },
            Wanted::Published { version, .. } => {
                let range: Range = version.parse().map_err(invalid)?;
                let (registry, version) = self.locate(name, &range, &self.registries_for(name)?)?;
                self.fetch_published(&registry, name, &version, &range)?
            }
        };
        if candidate.choice.name != name {
            return Err(invalid(format!("{PROJECT_FILE} lists {} as `{name}`", candidate.choice.name)));
        }
        Ok(candidate)
    }

    /// The registries that the project's file gives for one skill.
    fn named_by(&self, registry: Option<&str>) -> Result<Vec<Rc<Registry>>> {
        registry.map_or_else(|| self.projects(), |registry| Ok(vec![self.of_project(registry)?]))
    }

    /// From the store if it is there, so that this works offline.
    fn fetch_pinned(&self, project: &Project, name: &str, wanted: &Wanted, pin: &Pin) -> Result<Candidate> {
        let subject = format!("{name} {}", pin.version);
        let (origin, registry) = match wanted {
            Wanted::Path(path) if pin.publisher.is_none() => (Origin::Folder(real(project, path)), None),
            Wanted::Path(path) | Wanted::Unsigned { source: path, .. } => (Origin::File(real(project, path)), None),
            Wanted::Published { registry, .. } => {
                let (among, pinned) = (self.named_by(registry.as_deref())?, self.of_project(&pin.source)?);
                // The digest is what is pinned, so a project can move its registry.
                let has_moved = among.iter().all(|it| it.address() != pinned.address());
                let registry = among.into_iter().next().filter(|_| has_moved).unwrap_or(pinned);
                (
                    Origin::Registry { address: registry.address().to_owned(), range: Range::any().to_string() },
                    Some(registry),
                )
            }
        };
        // A folder has no publisher, so it is read anew, and an edit to it is not passed over in silence.
        let id = pin.publisher.clone().map(|publisher| PackageId { digest: pin.digest.clone(), publisher });
        let mut candidate = match (id.and_then(|id| self.store().kept(name, &id, &subject).ok()), registry) {
            (Some(package), _) => {
                let others = self.store().installations_anywhere(name)?.into_iter();
                let attestation =
                    others.filter(|it| it.package.as_ref() == Some(&package.id)).find_map(|it| it.attestation);
                self.admit(package, origin.clone(), |_| Ok(Beside { attestation, ..Beside::default() }))?
            }
            (None, Some(registry)) => {
                self.fetch_published(&self.flagged()?.unwrap_or(registry), name, &pin.version, &Range::any())?
            }
            (None, None) => self.fetch_wanted(project, name, wanted)?,
        };
        let found = &mut candidate.choice.installation;
        let is_folder = matches!(found.origin, Origin::Folder(_));
        (found.origin, found.policy) = (origin, pin.policy);
        let actual = self.pin_of(project, name, found)?;
        let mismatch = |what: &str| {
            let message = format!("{subject}, from {}, does not have the {what} that {LOCK_FILE} pins", pin.source);
            match is_folder && pin.publisher.is_none() {
                true => {
                    Err(invalid(message).with_hint(format!("To pin it as it is now, run `skillcell update {name}`.")))
                }
                false => Err(Error::new(ErrorCode::SignatureInvalid, message)),
            }
        };
        match () {
            () if actual.digest != pin.digest || actual.version != pin.version => mismatch("files"),
            () if actual.publisher != pin.publisher || is_folder != pin.publisher.is_none() => mismatch("publisher"),
            () if actual.permissions != pin.permissions => mismatch("permissions"),
            () => Ok(candidate),
        }
    }
}
