//! The files of a skill that may be shown to an agent.

use std::path::Path;

use skillcell_contract::{Contract, Result};

use crate::contents::{self, CONTENTS, Contents};
use crate::{Store, disk};

pub struct ListedFile {
    /// From the skill's folder.
    pub path: String,
    pub size: u64,
    pub sha256: String,
}

impl Store {
    /// Those of its package, or those that would be packed, so never a credential. A link to a file counts as that file.
    pub fn files_of(&self, contract: &Contract) -> Result<Vec<ListedFile>> {
        let Some(root) = contract.files.root() else { return Ok(Vec::new()) };
        let (base, files) = match contract.seal() {
            Some(seal) => {
                let listing = disk::read_stored::<Contents>(&seal.folder.join(CONTENTS))?;
                let base = seal.folder.join(&contract.name);
                (base.canonicalize().unwrap_or(base), listing.map(|listing| listing.files).unwrap_or_default())
            }
            None => self.gather(contract).map(|packing| (packing.base, packing.contents.files))?,
        };
        let inside = root.strip_prefix(&base).unwrap_or(Path::new(""));
        let listed = |path: &String| {
            let entry = files.get(&contents::follow(&files, path).ok()?)?;
            let path = Path::new(path).strip_prefix(inside).ok()?.to_str()?.to_owned();
            Some(ListedFile { path, size: entry.size?, sha256: entry.sha256.clone()? })
        };
        Ok(files.keys().filter_map(listed).collect())
    }
}
