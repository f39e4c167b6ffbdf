//! Keeps `skills.yaml` and `skills.lock` in step with what is installed.

mod reproduce;
mod unsigned;

use std::path::{Path, PathBuf};

use semver::Version;
use serde_json::{Value, json};
use skillcell_contract::{Range, Result};
use skillcell_store::{Choice, Installation, Lock, Origin, Pin, Project, Wanted, short};

use crate::{Installer, invalid};

fn real(project: &Project, path: &str) -> PathBuf {
    let path = project.folder.join(path);
    path.canonicalize().unwrap_or(path)
}

/// Relative if it is inside the project, so that it holds in every clone.
fn portable(project: &Project, path: &Path) -> String {
    path.strip_prefix(&project.folder)
        .map_or_else(|_| path.display().to_string(), |rest| format!("./{}", rest.display()))
}

impl Installer<'_> {
    /// An origin as the project's file has it, or would.
    fn written(&self, project: &Project, name: &str, origin: &Origin) -> Result<String> {
        Ok(match (origin, self.wanted(name)?) {
            (Origin::Registry { address, .. }, wanted) => {
                let own = if let Some(Wanted::Published { registry, .. }) = wanted { registry.as_ref() } else { None };
                let is_it = |text: &&String| self.of_project(text).is_ok_and(|it| it.address() == address);
                let known = project.file()?.registries.iter().map(|(_, address)| address).chain(own).find(is_it);
                known.cloned().unwrap_or_else(|| portable(project, address.as_ref()))
            }
            (Origin::File(path) | Origin::Folder(path), Some(Wanted::Path(written)))
                if real(project, written) == *path =>
            {
                written.clone()
            }
            (Origin::File(path) | Origin::Folder(path) | Origin::Editable(path), _) => portable(project, path),
            (Origin::Unsigned(found), _) => unsigned::written(project, found),
        })
    }

    fn pin_of(&self, project: &Project, name: &str, installation: &Installation) -> Result<Pin> {
        let pin = Pin::of(installation, self.written(project, name, &installation.origin)?);
        pin.ok_or_else(|| invalid("a project's lock cannot pin a folder that follows its edits"))
    }

    /// Records what was just installed, each with the range that the user typed. Outside a project it does nothing.
    pub(crate) fn pin<'c>(&self, choices: impl IntoIterator<Item = (&'c Choice, Option<Range>)>) -> Result<()> {
        let Some(project) = &self.project else { return Ok(()) };
        let (mut lock, mut edits) = (project.lock()?.clone(), Vec::new());
        for (Choice { name, installation, .. }, typed) in choices {
            let pin = self.pin_of(project, name, installation)?;
            let wanted = match &installation.origin {
                Origin::Unsigned(_) => {
                    match self.wanted(name)?.filter(|wanted| unsigned::fits(project, &pin, wanted)) {
                        Some(wanted) => wanted.clone(),
                        None => Wanted::Unsigned {
                            source: pin.source.clone(),
                            path: pin.path.clone().filter(|it| !it.is_empty()),
                        },
                    }
                }
                Origin::Registry { .. } => published(project, name, &pin, typed.as_ref())?,
                _ => Wanted::Path(pin.source.clone()),
            };
            if self.wanted(name)? != Some(&wanted) {
                edits.push(("skills", name.clone(), Some(entry(wanted))));
            }
            lock.skills.insert(name.clone(), pin);
        }
        self.write(project, edits, &lock)
    }

    /// Lists the publishers of new pins too, so that a fresh clone needs no key from anywhere else.
    fn write(&self, project: &Project, mut edits: Vec<(&str, String, Option<Value>)>, lock: &Lock) -> Result<()> {
        let (mut listed, old) = (project.publishers()?, project.lock()?);
        let new = lock.skills.iter().filter(|(name, pin)| old.skills.get(*name) != Some(pin));
        for id in new.filter_map(|(_, pin)| pin.publisher.as_ref()) {
            if !listed.contains_key(id) {
                let known = self.store().publisher(id)?.map(|publisher| publisher.name);
                let is_free =
                    |name: &String| name != "you" && name != short(id) && listed.values().all(|other| other != name);
                let label = known.filter(is_free).unwrap_or_else(|| format!("key-{}", short(id)));
                edits.push(("publishers", label.clone(), Some(id.clone().into())));
                listed.insert(id.clone(), label);
            }
        }
        project.edit(&edits)?;
        project.write_lock(lock)
    }

    /// Takes a skill out of the project, if its pinned version is meant. Says whether it did.
    pub(crate) fn unpin(&self, name: &str, is_meant: &dyn Fn(&Version) -> bool) -> Result<bool> {
        let Some(project) = &self.project else { return Ok(false) };
        let (mut lock, is_listed) = (project.lock()?.clone(), self.wanted(name)?.is_some());
        if !lock.skills.remove(name).map_or(is_listed, |pin| is_meant(&pin.version)) {
            return Ok(false);
        }
        project.edit(is_listed.then(|| ("skills", name.to_owned(), None)).as_slice())?;
        project.write_lock(&lock).map(|()| true)
    }
}

fn published(project: &Project, name: &str, pin: &Pin, typed: Option<&Range>) -> Result<Wanted> {
    let file = project.file()?;
    let fits = |range: &&String| range.parse::<Range>().is_ok_and(|range| range.matches(&pin.version));
    let (range, registry, is_new) = match file.skills.get(name) {
        Some(Wanted::Published { version, registry }) => (Some(version).filter(fits), registry.as_ref(), false),
        _ => (None, None, true),
    };
    let typed = typed.filter(|typed| typed.exact().is_none() && typed.matches(&pin.version)).map(Range::to_string);
    let version = typed.or(range.cloned()).unwrap_or_else(|| format!("^{}", pin.version));
    let registry = match file.registries.iter().find(|(_, address)| *address == pin.source) {
        Some((label, _)) if registry.is_some() || is_new && file.registries.len() > 1 => Some(label.clone()),
        Some(_) => None,
        None => Some(pin.source.clone()),
    };
    Ok(Wanted::Published { version, registry })
}

fn entry(wanted: Wanted) -> Value {
    match wanted {
        Wanted::Path(text) | Wanted::Published { version: text, registry: None } => text.into(),
        Wanted::Unsigned { source, path: None } => json!({ "source": source }),
        Wanted::Unsigned { source, path } => json!({ "source": source, "path": path }),
        Wanted::Published { version, registry } => json!({ "version": version, "registry": registry }),
    }
}
