//! The profiles on disk, so that a search from the command line reads one file, however many skills there are.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use skillcell_contract::{Draft, Stamp};
use skillcell_store::{LOCK_FILE, PROJECT_FILE};

use super::{Found, Profile, rank};
use crate::catalogue::index::hash;
use crate::home::draft_of;
use crate::{Catalogue, Harness, Served};

const FORMAT_VERSION: u8 = 1;

/// Whatever is wrong with the file only costs time.
#[derive(Deserialize, Serialize)]
struct Saved {
    format: u8,
    /// Where a change would show. Installing, removing or trusting anything renames a file in one of these folders.
    sources: Vec<PathBuf>,
    stamp: u64,
    profiles: Vec<Profile>,
}

fn stamps(sources: &[PathBuf]) -> Vec<Option<Stamp>> {
    sources.iter().map(|path| Stamp::at(path)).collect()
}

impl Harness {
    /// [`Catalogue::find`] for the local user, without loading a catalogue unless it has changed.
    pub fn search(&self, served: &Served, query: &str, limit: usize) -> Vec<Found> {
        let file = self.home.join(format!("cache/search/{:016x}", hash(served)));
        let saved = std::fs::read(&file).ok().and_then(|bytes| postcard::from_bytes::<Saved>(&bytes).ok());
        let saved = saved.filter(|saved| saved.format == FORMAT_VERSION && saved.stamp == hash(stamps(&saved.sources)));
        let profiles = saved.unwrap_or_else(|| self.profile_anew(served, &file)).profiles;
        rank(&profiles.iter().collect::<Vec<_>>(), query, limit)
    }

    fn profile_anew(&self, served: &Served, file: &Path) -> Saved {
        let started = SystemTime::now();
        let catalogue = Catalogue::load(self, served, None);
        let live = catalogue.entries.iter().filter(|entry| !entry.live_parts().is_empty());
        let mut sources: Vec<PathBuf> = live.filter_map(|it| it.record()).flat_map(|it| it.read_from.clone()).collect();
        // A project's folder changes all day, and only two of its files matter.
        sources.extend(catalogue.searched.iter().filter(|folder| Some(*folder) != served.project.as_ref()).cloned());
        sources.extend(served.project.iter().flat_map(|folder| [PROJECT_FILE, LOCK_FILE].map(|it| folder.join(it))));
        for broken in &catalogue.broken {
            let inside = skillcell_contract::folders::names_in(broken).into_iter().map(|name| broken.join(name));
            sources.extend(inside.chain([broken.clone()]));
        }
        sources.extend(catalogue.refused.iter().map(|(choice, _)| choice.shelf.file(&choice.name)));
        // Another build may cut words differently.
        sources.push(skillcell_sandbox::os::OWN_PROGRAM.into());
        let (stamps, profiles) = (stamps(&sources), Profile::of_all(&catalogue.listings));
        let saved = Saved { format: FORMAT_VERSION, sources, stamp: hash(&stamps), profiles };
        if stamps.iter().flatten().all(|stamp| stamp.is_settled(started))
            && let Ok(bytes) = postcard::to_allocvec(&saved)
        {
            let _ = draft_of(file, &bytes).and_then(Draft::commit_unsynced);
        }
        saved
    }
}
