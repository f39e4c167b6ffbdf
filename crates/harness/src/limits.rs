//! What an operator lets each skill and caller use of a server.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::Deserializer;
use skillcell_contract::{Rate, Result, read_settings};

/// Skills mostly wait, for a child or a file, so many more of them than cores can run.
const SKILL_CALLS_PER_CORE: u32 = 8;
const SERVER_CALLS_PER_CORE: u32 = 64;
const SKILL_QUEUE: u32 = 512;
const SERVER_QUEUE: u32 = 2048;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(60);

/// The contents of a `--limits` file. Whatever it leaves out has a default.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(skip)]
    file: Option<PathBuf>,
    #[serde(deserialize_with = "or_default")]
    server: ServerLimits,
    #[serde(deserialize_with = "or_default")]
    defaults: Defaults,
    #[serde(deserialize_with = "or_default")]
    skills: BTreeMap<String, Option<SkillLimits>>,
    #[serde(deserialize_with = "or_default")]
    callers: BTreeMap<String, Option<CallerLimits>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct ServerLimits {
    concurrency: Option<NonZeroU32>,
    queue: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with `skill` and `caller`")]
struct Defaults {
    #[serde(deserialize_with = "or_default")]
    skill: SkillLimits,
    #[serde(deserialize_with = "or_default")]
    caller: CallerLimits,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
struct SkillLimits {
    concurrency: Option<NonZeroU32>,
    queue: Option<u32>,
    queue_timeout_ms: Option<NonZeroU32>,
    deadline_ms: Option<NonZeroU32>,
    rate_limit: Option<Rate>,
    rate_limit_per_caller: Option<Rate>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
struct CallerLimits {
    concurrency: Option<NonZeroU32>,
    deadline_ms: Option<NonZeroU32>,
    rate_limit: Option<Rate>,
}

/// YAML reads a key whose entries are all commented out as null.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn per_core(calls: u32) -> u32 {
    calls * (*crate::CORES).max(2) as u32
}

fn milliseconds(count: NonZeroU32) -> Duration {
    Duration::from_millis(count.get().into())
}

impl Limits {
    pub fn read(file: &Path) -> Result<Self> {
        Ok(Self { file: Some(file.to_owned()), ..read_settings(file)? })
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub fn named_skills(&self) -> impl Iterator<Item = &String> {
        self.skills.keys()
    }

    pub fn named_callers(&self) -> impl Iterator<Item = &String> {
        self.callers.keys()
    }

    fn of_skill<T>(&self, skill: &str, key: impl Fn(&SkillLimits) -> Option<T>) -> Option<T> {
        self.skills.get(skill).and_then(|limits| key(limits.as_ref()?)).or_else(|| key(&self.defaults.skill))
    }

    fn of_caller<T>(&self, caller: &str, key: impl Fn(&CallerLimits) -> Option<T>) -> Option<T> {
        self.callers.get(caller).and_then(|limits| key(limits.as_ref()?)).or_else(|| key(&self.defaults.caller))
    }

    pub(crate) fn server_concurrency(&self) -> u32 {
        self.server.concurrency.map_or_else(|| per_core(SERVER_CALLS_PER_CORE), NonZeroU32::get)
    }

    pub(crate) fn server_queue(&self) -> u32 {
        self.server.queue.unwrap_or(SERVER_QUEUE)
    }

    /// What the operator says of this skill, else what its manifest `declared`, else the default.
    pub(crate) fn skill_concurrency(&self, skill: &str, declared: Option<NonZeroU32>) -> u32 {
        let named = self.skills.get(skill).and_then(|limits| limits.as_ref()?.concurrency);
        let limit = named.or(declared).or(self.defaults.skill.concurrency);
        limit.map_or_else(|| per_core(SKILL_CALLS_PER_CORE), NonZeroU32::get)
    }

    pub(crate) fn caller_concurrency(&self, caller: &str) -> u32 {
        self.of_caller(caller, |limits| limits.concurrency).map_or(u32::MAX, NonZeroU32::get)
    }

    pub(crate) fn skill_queue(&self, skill: &str) -> u32 {
        self.of_skill(skill, |limits| limits.queue).unwrap_or(SKILL_QUEUE)
    }

    pub(crate) fn queue_timeout(&self, skill: &str) -> Duration {
        self.of_skill(skill, |limits| limits.queue_timeout_ms).map_or(QUEUE_TIMEOUT, milliseconds)
    }

    pub(crate) fn deadline(&self, skill: &str, caller: &str) -> Option<Duration> {
        let of_skill = self.of_skill(skill, |limits| limits.deadline_ms);
        of_skill.into_iter().chain(self.of_caller(caller, |limits| limits.deadline_ms)).min().map(milliseconds)
    }

    pub(crate) fn caller_rate(&self, caller: &str) -> Option<Rate> {
        self.of_caller(caller, |limits| limits.rate_limit)
    }

    pub(crate) fn skill_rate(&self, skill: &str) -> Option<Rate> {
        self.of_skill(skill, |limits| limits.rate_limit)
    }

    pub(crate) fn skill_rate_per_caller(&self, skill: &str) -> Option<Rate> {
        self.of_skill(skill, |limits| limits.rate_limit_per_caller)
    }
}
