//! `skills.lock`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use semver::Version;
use serde::{Deserialize, Serialize};
use skillcell_contract::{Permission, Policy, Result, is_valid_name, text};

use super::{LOCK_FILE, Project};
use crate::{Installation, Origin, disk, invalid};

const MAX_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Lock {
    pub skills: BTreeMap<String, Pin>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Pin {
    pub version: Version,
    pub digest: String,
    /// `None` for a folder, which each user signs with their own key, and for an unsigned source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publisher: Option<String>,
    /// A path or a registry's address, as `skills.yaml` has it.
    pub source: String,
    /// The skill's folder in an unsigned source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub permissions: BTreeSet<Permission>,
    #[serde(default, skip_serializing_if = "Policy::is_empty")]
    pub policy: Policy,
}

impl Pin {
    /// `None` if it is editable.
    pub fn of(installation: &Installation, source: String) -> Option<Self> {
        let Installation { version, package, origin, permissions, policy, .. } = installation.clone();
        let (package, is_own) = (package?, matches!(origin, Origin::Folder(_) | Origin::Unsigned(_)));
        let (path, commit) = installation.provenance().map(|found| (found.path.clone(), found.commit.clone())).unzip();
        let publisher = Some(package.publisher).filter(|_| !is_own);
        Some(Self {
            version,
            digest: package.digest,
            publisher,
            source,
            path,
            commit: commit.flatten(),
            permissions,
            policy,
        })
    }

    pub fn is_of(&self, installation: &Installation) -> bool {
        Self::of(installation, self.source.clone()).as_ref() == Some(self)
    }
}

impl Lock {
    pub(super) fn read(file: &Path) -> Result<Self> {
        let bytes = match disk::read_limited(file, MAX_BYTES) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(|error| error.to_string()),
        };
        let lock = bytes.and_then(|bytes| match text::decode(&bytes)? {
            text if text.lines().any(|line| line.starts_with("<<<<<<<")) => Err("it has a merge conflict".into()),
            text => disk::from_text::<Self>(text.as_bytes()),
        });
        let lock = lock.and_then(|lock| match lock.skills.keys().find(|name| !is_valid_name(name)) {
            Some(name) => Err(format!("`{}` is no skill's name", text::shorten(name, 80))),
            None => Ok(lock),
        });
        lock.map_err(|cause| {
            invalid(format!("cannot read {}: {cause}", file.display()))
                .with_hint("Restore it, or delete it and run `skillcell install` to pin the versions anew.")
        })
    }
}

impl Project {
    pub fn write_lock(&self, lock: &Lock) -> Result<()> {
        let file = self.own_file(LOCK_FILE)?;
        if file.exists() && self.lock()? == lock {
            return Ok(());
        }
        disk::replace(&file, &disk::to_text(lock)?, 0o666, |_| Ok(()))
    }
}
