//! The profiles on disk, so that a search from the command line reads one file, however many skills there are.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use skillcell_contract::{Draft, Stamp};
use skillcell_store::{LOCK_FILE, PROJECT_FILE};

use super::{Found, Profile, rank};
use crate::catalogue::cores::on_all_cores;
use crate::catalogue::index::hash;
use crate::home::draft_of;
use crate::{Catalogue, Harness, Served};

const FORMAT_VERSION: u8 = 1;

/// Whatever is wrong with the file only costs time.
#[derive(Default, Deserialize, Serialize)]
struct Saved {
    format: u8,
    /// Where a change would show that may bear on any skill, such as a key that is no longer trusted.
    sources: Vec<PathBuf>,
    stamp: u64,
    /// Of the folder of the user's records. Installing or removing a skill renames a file there.
    shelf_stamp: u64,
    /// Each name that the user has installed, with the stamp of its record.
    records: Vec<(String, u64)>,
    /// By name.
    profiles: Vec<Profile>,
}

fn stamps(sources: &[PathBuf]) -> Vec<Option<Stamp>> {
    sources.iter().map(|path| Stamp::at(path)).collect()
}

impl Harness {
    /// [`Catalogue::find`] for the local user, without loading more of a catalogue than has changed.
    pub fn search(&self, served: &Served, query: &str, limit: usize) -> Vec<Found> {
        let (started, file) = (SystemTime::now(), self.home.join(format!("cache/search/{:016x}", hash(served))));
        let saved = std::fs::read(&file).ok().and_then(|bytes| postcard::from_bytes::<Saved>(&bytes).ok());
        let saved = saved.filter(|saved| saved.format == FORMAT_VERSION && saved.stamp == hash(stamps(&saved.sources)));
        let saved = match saved {
            Some(saved) if saved.shelf_stamp == hash(Stamp::at(&self.store.user_shelf().records_folder())) => saved,
            earlier => self.update(earlier, served, &file, started),
        };
        rank(&saved.profiles.iter().collect::<Vec<_>>(), query, limit)
    }

    fn update(&self, earlier: Option<Saved>, served: &Served, file: &Path, started: SystemTime) -> Saved {
        let shelf = self.store.user_shelf();
        let names = shelf.names();
        let record_stamps = on_all_cores(&names, |name| Stamp::at(&shelf.file(name)));
        let records: Vec<_> = names.into_iter().zip(record_stamps.iter().map(hash)).collect();
        let (catalogue, Saved { sources, mut profiles, .. }) = match earlier {
            Some(mut earlier) => {
                let unchanged = earlier.keep_unchanged(&records);
                (Catalogue::load_except(self, served, unchanged), earlier)
            }
            None => (Catalogue::load(self, served, None), Saved::default()),
        };
        let loaded = |name: &String| catalogue.listings.binary_search_by_key(&name, |listing| &listing.name).is_ok();
        profiles.retain(|profile| !loaded(&profile.name));
        profiles.extend(Profile::of_all(&catalogue.listings));
        profiles.sort_by(|a, b| a.name.cmp(&b.name));

        let mut sources = BTreeSet::from_iter(sources.into_iter().chain(catalogue.sources(served)));
        sources.remove(&shelf.records_folder());
        let sources = Vec::from_iter(sources);
        let (stamps, shelf_stamp) = (stamps(&sources), Stamp::at(&shelf.records_folder()));
        let is_settled =
            stamps.iter().chain(&record_stamps).chain([&shelf_stamp]).flatten().all(|it| it.is_settled(started));
        let (stamp, shelf_stamp) = (hash(stamps), hash(shelf_stamp));
        let saved = Saved { format: FORMAT_VERSION, sources, stamp, shelf_stamp, records, profiles };
        if is_settled && let Ok(bytes) = postcard::to_allocvec(&saved) {
            let _ = draft_of(file, &bytes).and_then(Draft::commit_unsynced);
        }
        saved
    }
}

impl Saved {
    /// Drops the profiles of the names whose records have come, gone or changed, and returns the other names.
    fn keep_unchanged(&mut self, records: &[(String, u64)]) -> HashSet<String> {
        let [before, now] = [&self.records, records].map(HashSet::<_>::from_iter);
        let changed: HashSet<&String> = before.symmetric_difference(&now).map(|(name, _)| name).collect();
        self.profiles.retain(|profile| !changed.contains(&profile.name));
        self.profiles.iter().map(|profile| profile.name.clone()).collect()
    }
}

impl Catalogue {
    /// The files and folders in which a change to it would show.
    fn sources(&self, served: &Served) -> Vec<PathBuf> {
        let live = self.entries.iter().filter(|entry| !entry.live_parts().is_empty());
        let mut sources: Vec<PathBuf> = live.filter_map(|it| it.record()).flat_map(|it| it.read_from.clone()).collect();
        // A project's folder changes all day, and only two of its files matter.
        sources.extend(self.searched.iter().filter(|folder| Some(*folder) != served.project.as_ref()).cloned());
        sources.extend(served.project.iter().flat_map(|folder| [PROJECT_FILE, LOCK_FILE].map(|it| folder.join(it))));
        for broken in &self.broken {
            let inside = skillcell_contract::folders::names_in(broken).into_iter().map(|name| broken.join(name));
            sources.extend(inside.chain([broken.clone()]));
        }
        sources.extend(self.refused.iter().map(|(choice, _)| choice.shelf.file(&choice.name)));
        // Another build may cut words differently.
        sources.push(skillcell_sandbox::os::OWN_PROGRAM.into());
        sources
    }
}
