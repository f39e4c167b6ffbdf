//! A project's unsigned skills.

use std::path::Path;

use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_registry::source::Source;
use skillcell_store::{Beside, LOCK_FILE, Origin, PackageId, Pin, Project, Provenance, UNSIGNED, Wanted};

use super::{portable, real};
use crate::fetch::Candidate;
use crate::unsigned::not_a_collection;
use crate::{Installer, invalid};

/// As a project's files have it.
pub(super) fn written(project: &Project, found: &Provenance) -> String {
    match &found.reference {
        _ if found.is_local() => portable(project, found.source.as_ref()),
        Some(reference) => format!("{}#{reference}", found.source),
        None => found.source.clone(),
    }
}

/// The reverse, with the folder that the text names within the source.
fn read(project: &Project, text: &str) -> Result<Provenance> {
    let (source, reference, path) = match text.starts_with(['.', '/']) {
        true => (real(project, text).display().to_string(), None, String::new()),
        false => Source::parse(text).map(|source| (source.address(), source.reference, source.path))?,
    };
    Ok(Provenance { source, reference, commit: None, path })
}

pub(super) fn fits(project: &Project, pin: &Pin, wanted: &Wanted) -> bool {
    let (source, path) = match wanted {
        Wanted::Unsigned { source, path } => (source, path.as_deref()),
        Wanted::Path(source) => (source, None),
        Wanted::Published { .. } => return false,
    };
    let (Ok(asked), Ok(pinned), Some(place)) = (read(project, source), read(project, &pin.source), &pin.path) else {
        return false;
    };
    let (place, is_same) = (Path::new(place), (asked.source, asked.reference) == (pinned.source, pinned.reference));
    is_same && path.map_or(place.starts_with(asked.path), |path| place == Path::new(path.trim_start_matches("./")))
}

impl Installer<'_> {
    pub(super) fn fetch_unpinned(
        &self,
        project: &Project,
        name: &str,
        source: &str,
        path: Option<&str>,
    ) -> Result<Candidate> {
        let opened = match source.starts_with(['.', '/']) {
            true => self.open_path(&real(project, source), true)?,
            false => Some(self.open_remote(source, None, &[path.unwrap_or(name).to_owned()])?),
        };
        self.fetch_one(&opened.ok_or_else(|| not_a_collection(source))?, name, path)
    }

    /// From the store if it is there, so that this works offline. A folder is read anew, so that an edit is noticed.
    pub(super) fn fetch_pinned_unsigned(&self, project: &Project, name: &str, pin: &Pin) -> Result<Candidate> {
        let (commit, path) = (pin.commit.clone(), pin.path.clone().unwrap_or_default());
        if commit
            .as_ref()
            .is_some_and(|it| ![40, 64].contains(&it.len()) || !it.bytes().all(|byte| byte.is_ascii_hexdigit()))
        {
            return Err(invalid(format!("{LOCK_FILE} has no valid commit for {name}")));
        }
        let from = Provenance { commit, path, ..read(project, &pin.source)? };
        let id = PackageId { digest: pin.digest.clone(), publisher: UNSIGNED.into() };
        // Only if it is known to have come from there, or a lock could pass one source's files off as another's.
        let is_known =
            |it: &skillcell_store::Installation| it.package.as_ref() == Some(&id) && it.provenance() == Some(&from);
        let is_kept = !from.is_local() && self.store().installations_anywhere(name)?.iter().any(is_known);
        let candidate = match is_kept.then(|| self.store().kept(name, &id, name).ok()).flatten() {
            Some(package) => {
                project.check_unsigned(name)?;
                self.admit(package, Origin::Unsigned(from.clone()), |_| {
                    Ok(Beside { policy: pin.policy, ..Beside::default() })
                })?
            }
            None => self.fetch_again(name, &from, from.commit.as_deref())?,
        };
        if pin.is_of(&candidate.choice.installation) {
            return Ok(candidate);
        }
        let code = if from.is_local() { ErrorCode::InvalidInput } else { ErrorCode::SignatureInvalid };
        Err(Error::new(
            code,
            format!("{name}, from {}, does not have the files and permissions that {LOCK_FILE} pins", pin.source),
        )
        .with_hint(format!("To pin it as it is now, run `skillcell update {name}`.")))
    }
}
