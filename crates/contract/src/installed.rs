//! What installing adds to a contract.

use std::fs::File;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize, Serializer};

use crate::{Ceiling, Permission};

#[derive(Clone, Debug)]
pub struct Installed {
    /// Where the skill came from. Its grants and environments belong to that, whatever its version.
    pub source: String,
    /// `None` if it follows the edits of a folder.
    pub seal: Option<Seal>,
    pub rate_limit: Option<Rate>,
    /// Its project's.
    pub ceiling: Option<Ceiling>,
    /// What an editable skill has come to ask for since it was installed.
    pub widened: Vec<Permission>,
}

/// The package that a contract was read from.
#[derive(Clone, Debug)]
pub struct Seal {
    pub folder: PathBuf,
    pub digest: String,
    pub publisher: String,
    /// Where it is installed, which may trust more publishers than the user does.
    pub shelf: PathBuf,
    /// A package is not deleted while this is locked.
    pub in_use: Arc<File>,
}

/// A package's `policy.json`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct Policy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrency: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<Rate>,
}

impl Policy {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// `limit` calls at once, and then one more for each `window / limit` that passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object such as `{limit: 100, window: 1m}`")]
pub struct Rate {
    pub limit: NonZeroU32,
    #[serde(deserialize_with = "read_window", serialize_with = "write_window")]
    pub window: Duration,
}

fn read_window<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let window = String::deserialize(deserializer).ok().and_then(|text| humantime::parse_duration(&text).ok());
    window
        .filter(|window| (1..=u32::MAX.into()).contains(&window.as_millis()))
        .ok_or_else(|| de::Error::custom("expected a time with its unit, such as `10s` or `1m`, of up to 49 days"))
}

fn write_window<S: Serializer>(window: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_duration(*window))
}
