//! The route table, as it is written.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Not;
use std::path::Path;
use std::time::Duration;

use reqwest::Url;
use semver::Version;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use skillcell_contract::{Error, Result, is_valid_name, read_settings, text};
use skillcell_harness::plumbing::or_default;

use crate::util::invalid;

const FORMAT_VERSION: u32 = 1;

pub type Versions = BTreeMap<Version, Route>;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    /// Any value, so that a wrong one is told what to write.
    #[serde(default)]
    version: Value,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub settings: Settings,
    #[serde(default, deserialize_with = "read_skills")]
    pub skills: BTreeMap<String, Versions>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct Settings {
    pub health_interval_ms: NonZeroU32,
    /// How many in a row open a breaker.
    pub failures: NonZeroU32,
    pub open_ms: u32,
    pub recovery_ms: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object such as `{weight: 100}`")]
pub struct Route {
    /// With 0 it stands by.
    pub weight: u32,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub canary: bool,
    #[serde(default, deserialize_with = "read_endpoint", skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    #[serde(default, deserialize_with = "read_rate", skip_serializing_if = "Option::is_none")]
    pub max_error_rate: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_calls: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promote_after_ms: Option<u32>,
    /// What a rollback goes back to.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub previous: bool,
    /// Only a caller that names this very version gets it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rolled_back: bool,
}

impl Default for Table {
    fn default() -> Self {
        Self { version: FORMAT_VERSION.into(), settings: Settings::default(), skills: BTreeMap::new() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        let whole = |number| NonZeroU32::new(number).expect("it is not zero");
        Self { health_interval_ms: whole(30_000), failures: whole(5), open_ms: 10_000, recovery_ms: 30_000 }
    }
}

fn read_skills<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Versions>, D::Error> {
    #[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
    #[serde(try_from = "String")]
    struct Key(Version);
    impl TryFrom<String> for Key {
        type Error = &'static str;
        fn try_from(text: String) -> Result<Self, Self::Error> {
            text.parse().map(Self).map_err(|_| "its key is not a version; expected a full version such as `1.0.0`")
        }
    }
    let skills: BTreeMap<String, BTreeMap<Key, Route>> = or_default(deserializer)?;
    let unwrapped = |versions: BTreeMap<Key, Route>| versions.into_iter().map(|(Key(it), route)| (it, route)).collect();
    Ok(skills.into_iter().map(|(name, versions)| (name, unwrapped(versions))).collect())
}

/// One that a template left empty must not make the version run here.
fn read_endpoint<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    String::deserialize(deserializer).map(Some).map_err(|_| de::Error::custom("expected a URL"))
}

fn read_rate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    f64::deserialize(deserializer).map(Some).map_err(|_| de::Error::custom("expected a number from 0 to 1"))
}

fn is_default(settings: &Settings) -> bool {
    *settings == Settings::default()
}

pub(super) fn milliseconds(count: impl Into<u32>) -> Duration {
    Duration::from_millis(count.into().into())
}

/// As `^` has it: the first number that is not zero is the same.
pub(super) fn are_compatible(a: &Version, b: &Version) -> bool {
    a.major == b.major && (a.major > 0 || a.minor == b.minor && (a.minor > 0 || a.patch == b.patch))
}

/// The version that is listed: the heaviest that is no canary.
pub(super) fn main_version(versions: &Versions) -> Option<&Version> {
    let weighted = versions.iter().filter(|(_, route)| route.weight > 0);
    weighted.max_by_key(|(_, route)| (!route.canary, route.weight)).map(|(version, _)| version)
}

impl Table {
    pub fn read(file: &Path) -> Result<Self> {
        let table: Self = read_settings(file)?;
        let named = |error: Error| Error { message: format!("{}: {}", file.display(), error.message), ..error };
        table.check().map_err(named).map(|()| table)
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.version != FORMAT_VERSION {
            return Err(invalid(format!("a route table starts with `version: {FORMAT_VERSION}`")));
        }
        self.skills.iter().try_for_each(|(name, versions)| {
            check_skill(name, versions).map_err(|cause| invalid(format!("`{}` {cause}", text::shorten(name, 80))))
        })
    }

    /// Takes over what differs between two editions of a file, and leaves the rest as it is.
    pub(super) fn take_changes(&mut self, old: &Self, new: &Self) {
        if old.settings != new.settings {
            self.settings = new.settings;
        }
        self.skills.retain(|name, _| new.skills.contains_key(name) || !old.skills.contains_key(name));
        let changed = new.skills.iter().filter(|(name, versions)| old.skills.get(*name) != Some(versions));
        self.skills.extend(changed.map(|(name, versions)| (name.clone(), versions.clone())));
    }
}

fn check_skill(name: &str, versions: &Versions) -> Result<(), String> {
    if !is_valid_name(name) {
        return Err("is not the name of a skill".into());
    }
    if !versions.values().any(|route| route.weight > 0 && !route.canary) {
        return Err("needs a version that has a weight and is not a canary".into());
    }
    if versions.values().filter(|route| route.canary).count() > 1 {
        return Err("has more than one canary".into());
    }
    versions.iter().try_for_each(|(version, route)| route.check().map_err(|cause| format!("{version}: {cause}")))
}

impl Route {
    fn check(&self) -> Result<(), &'static str> {
        let is_plain = |url: Url| {
            let has_extras = url.authority().contains('@') || url.query().or(url.fragment()).is_some();
            matches!(url.scheme(), "http" | "https") && !has_extras
        };
        let has_terms = self.max_error_rate.is_some() || self.min_calls.is_some() || self.promote_after_ms.is_some();
        if self.endpoint.as_ref().is_some_and(|endpoint| !endpoint.parse().is_ok_and(is_plain)) {
            Err("`endpoint` must be a URL such as `http://heavy:3001`, with no password or query")
        } else if self.max_error_rate.is_some_and(|rate| !(0.0..=1.0).contains(&rate)) {
            Err("`maxErrorRate` must be from 0 to 1, where 0.1 is one call in ten")
        } else if has_terms && !self.canary {
            Err("only a canary has `maxErrorRate`, `minCalls` or `promoteAfterMs`")
        } else if self.rolled_back && (self.weight > 0 || self.canary) {
            Err("a version that is `rolledBack` has a weight of 0, and is not a canary")
        } else {
            Ok(())
        }
    }
}
