//! Finds the skill that another's manifest names: as its fallback, in `calls`, or in a step.

use std::path::{Path, PathBuf};

use skillcell_contract::{Contract, Error, ErrorCode, Result, is_listed_manifest, text};

use crate::{Call, Harness, Skill, scopes};

impl Harness {
    pub(crate) fn find_named(&self, owner: &Contract, name: &str, call: &Call<'_>) -> Result<Skill> {
        let other = match call.catalogue {
            _ if name.starts_with('.') => at_path(owner, name, call)?,
            _ if let Some(routed) = call.routing.and_then(|routing| routing.choose(name)) => routed?,
            Some(catalogue) => catalogue.get_for(name, call.scopes)?,
            None => beside(owner, name)?.map_or_else(|| self.resolve(name), Ok)?,
        };
        if !scopes::allow(call.scopes, &other.permissions, other.requires_auth) {
            return Err(scopes::not_found(name));
        }
        if owner.ceiling().is_some() && other.ceiling() != owner.ceiling() {
            let message = "it is not one of the project's skills, so its `requires` would not hold";
            return Err(Error::new(ErrorCode::InvalidManifest, message));
        }
        Ok(other)
    }
}

/// What a package names by a path would have no publisher, and nobody would have been shown what it asks for.
pub(crate) fn path_in_package(path: &str) -> Error {
    Error::new(ErrorCode::InvalidManifest, format!("a packed workflow cannot name a skill by a path, as in `{path}`"))
        .with_hint("Publish or install that skill by itself, and write its name.")
}

fn at_path(owner: &Contract, path: &str, call: &Call<'_>) -> Result<Skill> {
    let root = owner.files.root().filter(|_| owner.seal().is_none()).ok_or_else(|| path_in_package(path))?;
    let loaded = Contract::load(&root.join(path))?;
    // The server's own has warm cells.
    let served = call.catalogue.and_then(|it| it.get(&format!("{}@{}", loaded.name, loaded.version)).ok());
    Ok(served.filter(|served| served.source() == loaded.source()).unwrap_or_else(|| loaded.into()))
}

/// The skill whose folder or manifest has that name, next to this one's. A workflow's may also be in `skills` there.
fn beside(skill: &Contract, wanted: &str) -> Result<Option<Skill>> {
    let (name, range) = text::name_and_range(wanted);
    let Some(folder) = skill.location().filter(|_| skill.installed.is_none()).and_then(Path::parent) else {
        return Ok(None);
    };
    let shared = if folder.ends_with("workflows") { folder.with_file_name("skills") } else { folder.join("skills") };
    let places = |folder: PathBuf| {
        let manifests = ["yaml", "yml"].map(|end| folder.join(format!("{name}.{end}")));
        manifests.into_iter().filter(|file| is_listed_manifest(file)).chain([folder.join(name)])
    };
    let folders = [folder.to_owned()].into_iter().chain(skill.workflow().map(|_| shared));
    for place in folders.flat_map(places).filter(|place| place.exists()) {
        match Contract::load(&place) {
            Ok(other) if other.name == name && range.as_ref().is_ok_and(|range| range.matches(&other.version)) => {
                return Ok(Some(other.into()));
            }
            Err(error) if error.code != ErrorCode::SkillNotFound => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}
