//! `lint`: what is wrong with a skill that still loads. It runs nothing.

mod code;
mod history;
mod manifest;
mod rules;
mod schemas;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skillcell_contract::{Contract, DataFile, Result, text};

pub use rules::{RULES, Rule};

use crate::invalid;
use crate::scenarios::Time;
use crate::sources::Sources;

const SETTINGS_FILE: &str = ".skillcell-lint.yaml";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Off,
    #[serde(alias = "warning")]
    Warn,
    Error,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub skill: String,
    pub rule: &'static str,
    pub level: Level,
    pub file: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    pub message: String,
    pub fix: &'static str,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with `rules`")]
struct Settings {
    format: Option<u32>,
    rules: Option<BTreeMap<String, Level>>,
    gateway_timeout: Option<Time>,
    unused_days: Option<NonZeroU32>,
    cost_factor: Option<NonZeroU32>,
}

#[derive(Default)]
pub struct Linter {
    /// In place of the nearest `.skillcell-lint.yaml` at or above each skill.
    pub settings: Option<PathBuf>,
    /// These two come before the settings.
    pub levels: Vec<(String, Level)>,
    pub gateway_timeout: Option<Duration>,
    /// skillcell's own folder, which has the audit log.
    pub home: PathBuf,
    pub history: OnceCell<history::History>,
}

/// One skill being linted.
struct Pass<'a> {
    contract: &'a Contract,
    sources: Sources,
    manifest: Option<DataFile>,
    settings: Settings,
    findings: Vec<Finding>,
}

fn check_name(name: &str) -> Result<(), (String, String)> {
    let names = || RULES.iter().map(|rule| rule.name);
    let fix = || {
        text::nearest(name, names())
            .map_or("`skillcell lint --rules` lists them.".into(), |near| format!("Did you mean `{near}`?"))
    };
    if names().any(|known| known == name) { Ok(()) } else { Err((format!("no rule is called `{name}`"), fix())) }
}

impl Linter {
    pub fn lint(&self, contract: &Contract) -> Result<Vec<Finding>> {
        let manifest = contract.manifest_files.first().and_then(|file| DataFile::of_skill(&contract.files, file).ok());
        let mut pass = Pass {
            contract,
            sources: Sources::read(contract),
            manifest,
            settings: self.settings_for(contract)?,
            findings: Vec::new(),
        };
        pass.check_schemas();
        pass.check_manifest();
        pass.check_files();
        pass.check_code();
        pass.check_history(self.history.get_or_init(|| history::History::read(&self.home)));
        Ok(pass.findings)
    }

    fn settings_for(&self, contract: &Contract) -> Result<Settings> {
        let folders = contract.files.root().into_iter().flat_map(Path::ancestors);
        let nearest = || folders.into_iter().map(|folder| folder.join(SETTINGS_FILE)).find(|file| file.exists());
        let mut settings = Settings::default();
        if let Some(file) = self.settings.clone().or_else(nearest).map(|path| DataFile::open(&path)).transpose()? {
            settings = file.typed::<Option<Settings>>()?.unwrap_or_default();
            if settings.format.is_some_and(|format| format != 1) {
                return Err(file.error("/format", "this version of skillcell reads format 1", "Update skillcell."));
            }
            for name in settings.rules.iter().flat_map(BTreeMap::keys) {
                check_name(name).map_err(|(message, fix)| file.error(&format!("/rules/{name}"), message, fix))?;
            }
        }
        self.levels
            .iter()
            .try_for_each(|(name, _)| check_name(name))
            .map_err(|(message, fix)| invalid(message).with_hint(fix))?;
        settings.rules.get_or_insert_default().extend(self.levels.iter().cloned());
        settings.gateway_timeout = self.gateway_timeout.map(Time).or(settings.gateway_timeout);
        Ok(settings)
    }
}

impl Pass<'_> {
    /// `file` is from the skill's folder.
    fn report(&mut self, rule: &'static Rule, file: &Path, line: Option<usize>, message: String) {
        let level = self.settings.rules.as_ref().and_then(|rules| rules.get(rule.name)).copied().unwrap_or(rule.level);
        let file = self.contract.files.root().unwrap_or(Path::new(&self.contract.name)).join(file);
        let finding =
            Finding { skill: self.contract.name.clone(), rule: rule.name, level, file, line, message, fix: rule.fix };
        self.findings.extend((level != Level::Off).then_some(finding));
    }

    /// About the manifest's key at a JSON pointer.
    fn report_key(&mut self, rule: &'static Rule, pointer: &str, message: String) {
        let (file, line) =
            (self.contract.manifest_files.first().cloned(), self.manifest.as_ref().map(|file| file.line(pointer)));
        self.report(rule, &file.unwrap_or_default(), line, message);
    }
}
