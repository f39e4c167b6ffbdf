//! One file for each skill that holds a grant, named after where the skill is.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use skillcell_contract::folders::lock_folder;
use skillcell_contract::{Error, Result, Stamp};
use skillcell_store::replace_all;

use super::Granted;
use crate::home::hex;
use crate::table::{Identity, Table};
use crate::{Skill, lock};

const FORMAT_VERSION: u32 = 1;
const MAX_KNOWN_SKILLS: usize = 4096;

pub(crate) struct GrantStore {
    folder: PathBuf,
    known: Mutex<Table<Identity, Arc<Known>>>,
}

struct Known {
    file: PathBuf,
    stamp: Option<Stamp>,
    granted: Arc<Granted>,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    granted: Granted,
}

impl GrantStore {
    pub fn new(home: &Path) -> Self {
        Self { folder: home.join("grants"), known: Mutex::new(Table::new(MAX_KNOWN_SKILLS)) }
    }

    fn file(&self, source: &str) -> PathBuf {
        self.folder.join(hex(&Sha256::digest(source)) + ".json")
    }

    pub fn has(&self, source: &str) -> bool {
        self.file(source).exists()
    }

    /// By source. A file that cannot be read is left out, since it fails its skill's calls.
    pub fn all(&self) -> HashMap<String, Granted> {
        let files = self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let read = |file: PathBuf| {
            let Stored { granted, .. } = serde_json::from_slice(&std::fs::read(&file).ok()?).ok()?;
            (file == self.file(&granted.source)).then(|| (granted.source.clone(), granted))
        };
        files.filter_map(read).collect()
    }

    /// What the skill holds at this moment, for the price of one `stat`.
    pub fn current(&self, skill: &Skill) -> Result<Arc<Granted>> {
        let identity = Identity::of(skill);
        let known = lock(&self.known).get(&identity).cloned();
        if let Some(known) = known.filter(|known| Stamp::at(&known.file) == known.stamp) {
            return Ok(Arc::clone(&known.granted));
        }
        let source = skill.source();
        let (file, now) = (self.file(&source), SystemTime::now());
        let stamp = Stamp::at(&file);
        let granted = Arc::new(if stamp.is_some() { self.read(&source, &skill.name)? } else { Granted::default() });
        if stamp.is_none_or(|stamp| stamp.is_settled(now)) {
            lock(&self.known).insert(identity, Arc::new(Known { file, stamp, granted: Arc::clone(&granted) }), 1);
        }
        Ok(granted)
    }

    /// Another skill that was put in the same place holds nothing.
    pub fn read(&self, source: &str, skill: &str) -> Result<Granted> {
        let file = self.file(source);
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::unexpected(format_args!("read the grants in {}", file.display()), cause)
                .with_hint("`skillcell revoke` removes them, and then they can be granted anew.")
        };
        let stored: Option<Stored> = match std::fs::read(&file) {
            Ok(bytes) => Some(serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
            Err(error) => return Err(unreadable(&error)),
        };
        match stored {
            Some(Stored { format, .. }) if format != FORMAT_VERSION => {
                Err(unreadable(&format!("it has format {format}")))
            }
            Some(Stored { granted, .. }) if granted.skill == skill && granted.source == source => Ok(granted),
            _ => Ok(Granted { skill: skill.to_owned(), source: source.to_owned(), ..Granted::default() }),
        }
    }

    /// Stores what `change` returns, while no other process changes any grant.
    pub fn update(&self, change: impl FnOnce() -> Result<Granted>) -> Result<Granted> {
        Ok(self.update_all(|| Ok(vec![change()?]))?.remove(0))
    }

    /// Each must be of another source.
    pub fn update_all(&self, change: impl FnOnce() -> Result<Vec<Granted>>) -> Result<Vec<Granted>> {
        let failed = |error| Error::unexpected(format_args!("store the grant in {}", self.folder.display()), error);
        let _turn = lock_folder(&self.folder).map_err(failed)?;
        let all = change()?;
        let text = |granted: &Granted| {
            let stored = Stored { format: FORMAT_VERSION, granted: granted.clone() };
            granted.holds_any().then(|| serde_json::to_vec_pretty(&stored).expect("a grant is JSON"))
        };
        let files = Vec::from_iter(all.iter().map(|granted| (self.file(&granted.source), text(granted))));
        replace_all(&self.folder, &files).map_err(failed).map(|()| all)
    }
}
