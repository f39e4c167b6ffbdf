//! The installed skills that a server offers.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use skillcell_contract::Result;
use skillcell_store::{Choice, LOCK_FILE, PROJECT_FILE, Project, Store};

use super::cores::on_all_cores;
use super::index::Record;
use super::search::{Known, read_unless_known};
use super::{Before, Catalogue, Entry};
use crate::Harness;
use crate::slash::Shortcut;

/// What a catalogue is made of.
#[derive(Clone, Debug, Default, Hash)]
pub struct Served {
    /// Their skills take the place of installed and bundled ones of the same name.
    pub folders: Vec<PathBuf>,
    /// The folder of a project, whose pinned skills come before the user's.
    pub project: Option<PathBuf>,
    /// Only what the project's lock pins.
    pub is_locked: bool,
    pub omits_bundled: bool,
}

impl Catalogue {
    pub(super) fn add_installed(&mut self, harness: &Harness, served: &Served, known: &Known<'_>, before: &Before<'_>) {
        let project = served.project.as_deref().map(Project::at);
        let mut choices = project.as_ref().map_or_else(Vec::new, |project| self.pinned(harness, project, before));
        if !served.is_locked {
            let shelf = harness.store.user_shelf();
            self.searched.extend(shelf.watched());
            let mut names = shelf.names();
            names.retain(|name| !self.claimed.contains(name));
            for (name, record) in names.iter().zip(on_all_cores(&names, |name| shelf.record(name))) {
                let record = record.map_err(|error| self.problems.push((shelf.records_folder(), error)));
                let choice =
                    |installation| Choice { name: name.clone(), installation, shelf: shelf.clone(), ceiling: None };
                choices.extend(record.into_iter().flat_map(|record| record.versions).map(choice));
            }
            self.claimed.extend(names);
        }
        let _ = crate::home::make_folder(&harness.store.trust_folder());
        self.searched.push(harness.store.trust_folder());
        let mut trusted = HashMap::new();
        let found = on_all_cores(&choices, |choice| read_checked(&harness.store, choice, known));
        for (choice, (path, record)) in choices.into_iter().zip(found) {
            let before = before.get(path.as_path()).copied();
            let record = record.or_else(|error| {
                self.broken.extend(choice.installation.is_editable().then(|| path.clone()));
                self.problems.push((path.clone(), error.clone()));
                before.and_then(Entry::record).cloned().ok_or(error)
            });
            let trust = choice.installation.package.as_ref().map_or(Ok(()), |id| {
                let check = || harness.store.check_trust_on(&choice.shelf, &choice.name, &id.publisher);
                let is_trusted =
                    *trusted.entry((id.publisher.clone(), choice.shelf.clone())).or_insert_with(|| check().is_ok());
                if is_trusted { Ok(()) } else { check().inspect_err(|error| self.problems.push((path, error.clone()))) }
            });
            let admitted = project.as_ref().map_or(Ok(()), |project| project.admit(&choice.name, &choice.installation));
            match trust.and(admitted).and(record) {
                Ok(record) => self.entries.push(Entry::after(before, record, Some(choice), &self.home)),
                Err(error) => self.refused.push((choice, error)),
            }
        }
    }

    pub fn shortcuts(&self) -> &[Shortcut] {
        &self.shortcuts
    }

    /// While they cannot be read, they stay as they were.
    pub(super) fn add_shortcuts(&mut self, served: &Served, previous: Option<&Self>) {
        let Some(project) = served.project.as_deref().map(Project::at) else { return };
        self.shortcuts = Shortcut::all_of(&project).unwrap_or_else(|error| {
            self.problems.extend(project.file().is_ok().then(|| (project.folder.join(PROJECT_FILE), error)));
            previous.map(|previous| previous.shortcuts.clone()).unwrap_or_default()
        });
    }

    /// While the project's files are broken or ahead of what is installed, its skills stay as they were.
    fn pinned(&mut self, harness: &Harness, project: &Project, before: &Before<'_>) -> Vec<Choice> {
        let shelf = harness.store.project_shelf(&project.folder);
        self.searched.extend(shelf.watched());
        self.searched.push(project.folder.clone());
        let earlier = || before.values().filter_map(|entry| entry.choice()).filter(|choice| choice.shelf == shelf);
        let mut names: Vec<String> = match project.lock() {
            Ok(lock) => lock.skills.keys().cloned().collect(),
            Err(error) => {
                self.problems.push((project.folder.join(LOCK_FILE), error));
                earlier().map(|choice| choice.name.clone()).collect()
            }
        };
        names.extend(project.file().iter().flat_map(|file| file.skills.keys().cloned()));
        names.retain(|name| self.claimed.insert(name.clone()));
        let choose = |name: String| {
            harness.store.pinned(project, &name).unwrap_or_else(|error| {
                self.problems.push((project.folder.join(PROJECT_FILE), error));
                let earlier = earlier().find(|choice| choice.name == name)?.clone();
                let ceiling = project.file().map_or(earlier.ceiling, |file| file.requires.clone());
                Some(Choice { ceiling, ..earlier })
            })
        };
        names.into_iter().filter_map(choose).collect()
    }
}

/// An agent reads a listing, so one is made only of files that are as they were signed.
fn read_checked(store: &Store, choice: &Choice, known: &Known<'_>) -> (PathBuf, Result<Arc<Record>>) {
    let path = store.location(choice);
    let alias = choice.installation.is_unsigned().then_some(choice.name.as_str());
    let record = read_unless_known(&path, alias, known);
    let is_known = record.as_ref().is_ok_and(|record| known.get(&*path).is_some_and(|old| Arc::ptr_eq(old, record)));
    let checked = if is_known { Ok(()) } else { store.load_before_trust(choice).map(drop) };
    (path, checked.and(record))
}
