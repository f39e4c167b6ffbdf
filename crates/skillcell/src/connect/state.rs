//! Which agents are connected, and what was made for them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skillcell_contract::Result;
use skillcell_harness::Harness;
use skillcell_store::{lock_folder, read_stored, write_stored};

use super::settings::is_blank;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    /// Where it is shown the user's skills.
    pub skills: PathBuf,
    /// The same for a project's, from the project's folder.
    pub in_project: PathBuf,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Stored {
    /// skillcell, as the skills that are shown spell it.
    pub program: String,
    /// By their settings files, since one agent may have several profiles.
    pub agents: BTreeMap<PathBuf, Agent>,
    /// Those in which skills have been shown.
    pub projects: BTreeSet<PathBuf>,
    /// Files and folders that did not exist before.
    made: BTreeSet<PathBuf>,
}

/// Other processes wait for as long as this is held.
pub struct Connections {
    pub stored: Stored,
    saved: Stored,
    file: PathBuf,
    _turn: File,
}

impl Connections {
    pub fn file(harness: &Harness) -> PathBuf {
        harness.home().join("agents/connected.json")
    }

    pub fn open(harness: &Harness) -> Result<Self> {
        let file = Self::file(harness);
        let turn = lock_folder(file.parent().unwrap_or(&file))?;
        let stored: Stored = read_stored(&file)?.unwrap_or_default();
        Ok(Self { saved: stored.clone(), stored, file, _turn: turn })
    }

    pub fn save(&mut self) -> Result<()> {
        if self.stored != self.saved {
            write_stored(&self.file, &self.stored)?;
            self.saved = self.stored.clone();
        }
        Ok(())
    }

    pub fn will_make(&mut self, path: &Path) {
        self.stored.made.extend(path.ancestors().take_while(|it| it.symlink_metadata().is_err()).map(Path::to_owned));
    }

    /// Deletes what was made and has come to hold nothing.
    pub fn tidy(&mut self) {
        for path in self.stored.made.iter().rev().filter(|path| !path.is_symlink()) {
            // A folder that holds anything refuses.
            let _ = if path.is_file() && is_blank(path) { fs::remove_file(path) } else { fs::remove_dir(path) };
        }
        self.stored.made.retain(|path| path.exists());
    }
}
