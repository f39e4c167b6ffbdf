//! The skills that are built into the program: each folder of `skills/`.

use semver::Version;
use serde::Deserialize;
use skillcell_contract::{DataFile, EmbeddedFiles};

pub(crate) const SKILLS: &[(&str, EmbeddedFiles)] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// What can be known of a bundled skill without compiling its schemas.
#[derive(Deserialize)]
pub struct Bundled {
    pub name: String,
    pub version: Version,
    pub description: String,
}

impl Bundled {
    pub fn all() -> impl Iterator<Item = Self> {
        SKILLS.iter().filter_map(|(_, files)| {
            let (name, manifest) = files.iter().find(|(name, _)| *name == "skill.yaml")?;
            // Each starts with these three keys. Reading the rest would double the time of `list`.
            let head = str::from_utf8(manifest).ok()?.split_inclusive('\n').take(3).collect();
            DataFile::parse(name.as_ref(), head).and_then(|head| head.typed()).ok()
        })
    }

    pub fn has(name: &str) -> bool {
        SKILLS.iter().any(|(bundled, _)| *bundled == name)
    }
}

#[cfg(test)]
mod tests {
    use skillcell_contract::Contract;

    use super::*;

    #[test]
    fn each_loads_under_its_folders_name() {
        for ((folder, files), listed) in SKILLS.iter().zip(Bundled::all()) {
            let contract = Contract::embedded(files).unwrap();
            assert_eq!([&contract.name, &listed.name], [folder, folder]);
            assert_eq!((contract.version, contract.about.description), (listed.version, listed.description));
        }
        assert_eq!(Bundled::all().count(), SKILLS.len());
    }
}
