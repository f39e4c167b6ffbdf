//! The files that go beside a package. None of them can widen what it may do.

use std::path::{Path, PathBuf};

use serde_json::Value;
use skillcell_contract::release_files::{ATTESTATION, BESIDE, MAX_FILE_BYTES, POLICY, REPORT, TARBALL};
use skillcell_contract::{Contract, Error, ErrorCode, Policy, Result, json, read_settings, text};

use crate::disk::read_limited;
use crate::{Attestation, Package, Store, invalid, is_archive};

const POLICY_KEYS: [&str; 2] = ["maxconcurrency", "ratelimit"];
const SEVERITIES: [&str; 5] = ["UNKNOWN", "LOW", "MEDIUM", "HIGH", "CRITICAL"];
const MAX_NAMED_FINDINGS: usize = 5;

#[derive(Default)]
pub struct Beside {
    pub has_report: bool,
    pub policy: Policy,
    pub attestation: Option<Attestation>,
    /// The report's critical findings.
    pub critical: Vec<String>,
}

/// In a registry each package has a folder. Elsewhere these files take the package's name in front of theirs.
pub fn path_beside(package: &Path, name: &str) -> PathBuf {
    if package.ends_with(TARBALL) { package.with_file_name(name) } else { package.with_added_extension(name) }
}

pub(crate) fn is_beside_package(file: &Path) -> bool {
    let package = |name| file.to_str()?.strip_suffix(name)?.strip_suffix('.');
    BESIDE.into_iter().filter_map(package).any(|package| is_archive(package.as_ref()))
}

fn read_json(file: &Path, shown: &str) -> Result<Value> {
    let bytes = read_limited(file, MAX_FILE_BYTES).map_err(|error| error.to_string());
    let value = bytes.and_then(|bytes| json::parse(&bytes).map_err(|problem| format!("it {problem}")));
    value
        .and_then(|value| value.ok_or("it is empty".into()))
        .map_err(|cause| invalid(format!("cannot read {shown}: {cause}")))
}

impl Beside {
    /// The `policy.json` among a skill's own files. One with neither of our keys is the skill's data.
    pub fn policy_within(contract: &Contract) -> Result<Policy> {
        let Some(file) = contract.files.root().map(|root| root.join(POLICY)) else { return Ok(Policy::default()) };
        let bytes = read_limited(&file, 64 << 10).unwrap_or_default();
        let plain = |text: &str| text.to_lowercase().replace(['_', '-'], "");
        // A misspelt key or a syntax error must not make it pass for data.
        let is_ours = match json::parse(&bytes) {
            Ok(Some(Value::Object(keys))) => keys.keys().any(|key| POLICY_KEYS.contains(&plain(key).as_str())),
            Ok(_) => false,
            Err(_) => POLICY_KEYS.iter().any(|key| plain(&String::from_utf8_lossy(&bytes)).contains(key)),
        };
        if is_ours { read_settings(&file) } else { Ok(Policy::default()) }
    }

    /// Its critical findings.
    pub fn read_report(file: &Path, shown: &str) -> Result<Vec<String>> {
        critical_findings(&read_json(file, shown)?).ok_or_else(|| {
            invalid(format!("{shown} is not a report of Trivy's, or has a finding with no known `Severity`"))
                .with_hint("Make it with `trivy fs --format json`.")
        })
    }

    pub fn refuse_critical(&self, package: &Package) -> Result<()> {
        if self.critical.is_empty() {
            return Ok(());
        }
        let more = self.critical.len().saturating_sub(MAX_NAMED_FINDINGS);
        let mut named = self.critical[..self.critical.len() - more].join(", ");
        named.extend((more > 0).then(|| format!(", and {more} more")));
        let message =
            format!("{} is refused: its vulnerability report has critical findings: {named}", package.subject());
        Err(Error::new(ErrorCode::PermissionDenied, message).with_hint("Install a version that fixes them."))
    }
}

impl Store {
    /// What is beside `archive`, which `package` came from.
    pub fn beside(&self, archive: &Path, package: &Package) -> Result<Beside> {
        let present = |name| Some(path_beside(archive, name)).filter(|file| file.symlink_metadata().is_ok());
        let read = |name| {
            present(name).map(|file| read_json(&file, &format!("the {name} of {}", package.subject()))).transpose()
        };
        let policy =
            present(POLICY).map_or_else(|| Beside::policy_within(&package.contract()?), |it| read_settings(&it))?;
        let attestation = read(ATTESTATION)?.map(|envelope| self.read_attestation(&envelope, package)).transpose()?;
        let critical =
            present(REPORT).map(|file| Beside::read_report(&file, &format!("the {REPORT} of {}", package.subject())));
        let critical = critical.transpose()?.unwrap_or_default();
        Ok(Beside { has_report: present(REPORT).is_some(), policy, attestation, critical })
    }
}

/// `None` if it is some other report, whose findings would all be missed.
fn critical_findings(report: &Value) -> Option<Vec<String>> {
    let list = |value: &'_ Value| if value.is_null() { Some(Vec::new()) } else { value.as_array().cloned() };
    let results = match report {
        // Trivy's first format.
        Value::Array(results) if results.iter().all(|result| result.get("Target").is_some()) => results.clone(),
        _ => report.get("SchemaVersion").or(report.get("Results")).and(list(&report["Results"]))?,
    };
    let mut critical = Vec::new();
    for (result, kind) in
        results.iter().flat_map(|it| ["Vulnerabilities", "Misconfigurations", "Secrets"].map(|kind| (it, kind)))
    {
        for finding in list(&result[kind])? {
            let severity = finding["Severity"].as_str()?.trim().to_uppercase();
            if SEVERITIES.into_iter().find(|known| *known == severity)? != "CRITICAL" || finding["Status"] == "PASS" {
                continue;
            }
            let id = ["VulnerabilityID", "ID", "RuleID"].iter().find_map(|key| finding[key].as_str());
            let place = finding["PkgName"].as_str().or(result["Target"].as_str()).unwrap_or("the package");
            critical.push(text::shorten(&format!("{} in {place}", id.unwrap_or("one")), 200).into_owned());
        }
    }
    Some(critical)
}
