//! What was read of each skill, kept on disk so that the next start reads only those that changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use skillcell_contract::{Contract, Draft, Result, Stamp};

use super::cores::on_all_cores;
use super::{Listing, Served};
use crate::home::draft_of;

const FORMAT_VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
pub(super) struct Record {
    /// Where it was found, perhaps through links.
    pub path: PathBuf,
    pub location: PathBuf,
    /// The files and folders that are the skill.
    pub parts: Vec<PathBuf>,
    pub listing: Listing,
    /// The skill that it falls back on.
    pub fallback: Option<String>,
    saved: Box<RawValue>,
    pub read_from: Vec<PathBuf>,
    /// Of `read_from`. `None` if one of them changed about when it was read.
    stamp: Option<u64>,
}

pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn stamps(files: &[PathBuf]) -> Vec<Option<Stamp>> {
    files.iter().map(|file| Stamp::at(file)).collect()
}

impl Record {
    pub fn read(path: &Path, alias: Option<&str>) -> Result<Self> {
        let started = SystemTime::now();
        let (mut contract, saved) = Contract::load_and_save(path)?;
        contract.name = alias.map_or(contract.name, str::to_owned);
        let mut read_from = contract.read_from();
        if !read_from.iter().any(|file| file == path) {
            read_from.push(path.to_owned());
        }
        let stamps = stamps(&read_from);
        Ok(Self {
            path: path.to_owned(),
            location: contract.location().unwrap_or(path).to_owned(),
            parts: contract.files.parts().to_vec(),
            listing: Listing::of(&contract),
            fallback: contract.fallback_skill().cloned(),
            saved,
            read_from,
            stamp: stamps.iter().flatten().all(|stamp| stamp.is_settled(started)).then(|| hash(&stamps)),
        })
    }

    pub fn is_current(&self) -> bool {
        self.stamp.is_some_and(|stamp| stamp == hash(stamps(&self.read_from)))
    }

    pub fn restore(&self) -> Result<Contract> {
        Contract::restore(&self.saved, &self.listing.input_schema, self.listing.output_schema.as_deref())
    }

    /// All that [`Record::restore`] goes by.
    pub fn definition(&self) -> [&str; 3] {
        let output = self.listing.output_schema.as_deref();
        [self.saved.get(), self.listing.input_schema.get(), output.map_or("", RawValue::get)]
    }
}

/// A header line, the bundled skills' listings, and a line for each other skill.
/// Whatever is wrong with it only costs time.
pub(super) struct Index {
    file: PathBuf,
    header: String,
}

impl Index {
    pub fn new(home: &Path, served: &Served) -> Self {
        // Another build may read the same files differently.
        let program = hash(Stamp::at(skillcell_sandbox::os::OWN_PROGRAM.as_ref()));
        Self {
            file: home.join(format!("cache/catalogues/{:016x}.jsonl", hash(served))),
            header: format!("{{\"format\":{FORMAT_VERSION},\"program\":\"{program:016x}\"}}\n"),
        }
    }

    pub fn read(&self) -> (Option<Vec<Listing>>, Vec<Arc<Record>>) {
        let text = std::fs::read_to_string(&self.file).unwrap_or_default();
        let mut lines = text.strip_prefix(&self.header).unwrap_or_default().lines();
        let bundled = lines.next().and_then(|line| serde_json::from_str(line).ok());
        let records = on_all_cores(&lines.collect::<Vec<_>>(), |line| serde_json::from_str(line).ok().map(Arc::new));
        (bundled, records.into_iter().flatten().collect())
    }

    pub fn write<'a>(&self, bundled: &[&Listing], records: impl Iterator<Item = &'a Record>) {
        let mut text = format!("{}{}\n", self.header, serde_json::to_string(bundled).unwrap_or_default());
        text.extend(records.filter_map(|record| serde_json::to_string(record).ok()).map(|line| line + "\n"));
        let _ = draft_of(&self.file, text.as_bytes()).and_then(Draft::commit_unsynced);
    }
}
