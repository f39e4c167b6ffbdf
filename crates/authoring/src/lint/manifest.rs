//! Rules about the manifest's keys and the skill's files.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use skillcell_contract::Hosts;
use walkdir::WalkDir;

use super::Pass;
use super::rules::{ANY_HOST, LONG_TIMEOUT, MISSING_OWNERS, VAGUE_NAME, WORLD_WRITABLE};
use super::schemas::words;

/// Where common MCP clients and proxies give up.
const GATEWAY_TIMEOUT: Duration = Duration::from_secs(60);
const VAGUE_WORDS: &str = "a action agent all app common core data default demo do example execute foo bar general generic handle handler \
    helper helpers it main manager misc my new process processor run runner sample script service skill stuff task temp test the thing \
    things tmp tool tools util utility utils v work worker";
const OWNERS_FILES: [&str; 3] = ["OWNERS", "CODEOWNERS", ".github/CODEOWNERS"];
const MAX_LISTED: usize = 10;

impl Pass<'_> {
    pub(super) fn check_manifest(&mut self) {
        let contract = self.contract;
        let is_any = |host: &skillcell_contract::Destination| host.hosts == Hosts::AnyPublic;
        if let Some(at) = contract.sandbox.allowed_network.iter().position(is_any) {
            self.report_key(
                &ANY_HOST,
                &format!("/sandbox/allowedNetwork/{at}"),
                "`*` lets the skill send what it sees to any host".into(),
            );
        }
        for (at, secret) in
            contract.sandbox.secrets.iter().enumerate().filter(|(_, secret)| secret.hosts.iter().any(is_any))
        {
            self.report_key(
                &ANY_HOST,
                &format!("/sandbox/secrets/{at}"),
                format!("`*` lets the skill send {} to any host", secret.name),
            );
        }
        let gateway = self.settings.gateway_timeout.map_or(GATEWAY_TIMEOUT, |time| time.0).as_millis();
        // A workflow is expected to run as a job.
        if contract.workflow().is_none() && u128::from(contract.timeout_ms) * 5 > gateway * 4 {
            let message =
                format!("the time limit, {} ms, is above 80% of the gateway's {gateway} ms", contract.timeout_ms);
            self.report_key(&LONG_TIMEOUT, "/timeoutMs", message);
        }
        if words(&contract.name).iter().all(|word| VAGUE_WORDS.split_whitespace().any(|vague| vague == word)) {
            self.report_key(&VAGUE_NAME, "/name", format!("`{}` does not say what the skill does", contract.name));
        }
        let description = contract.about.description.trim();
        if description.chars().count() < 10
            || description.to_uppercase().starts_with("TODO ")
            || description.starts_with("TODO")
        {
            self.report_key(&VAGUE_NAME, "/description", "there is no description for an agent to choose it by".into());
        }
    }

    pub(super) fn check_files(&mut self) {
        let files = &self.contract.files;
        let names_someone = |text: &[u8]| {
            String::from_utf8_lossy(text).lines().any(|line| !line.trim().is_empty() && !line.trim().starts_with('#'))
        };
        let root = files.root().unwrap_or(Path::new(""));
        let repository =
            root.ancestors().find(|folder| folder.join(".git").exists()).filter(|_| self.contract.seal().is_none());
        let above = root.ancestors().take_while(|folder| repository.is_some_and(|top| folder.starts_with(top)));
        let mut shared =
            above.flat_map(|folder| OWNERS_FILES.map(|name| folder.join(name))).filter(|file| file.is_file());
        let has_own = files.read(Path::new(OWNERS_FILES[0]), 1 << 16).is_ok_and(|text| names_someone(&text));
        if !has_own && !shared.any(|file| std::fs::read(file).is_ok_and(|text| names_someone(&text))) {
            self.report(
                &MISSING_OWNERS,
                Path::new(OWNERS_FILES[0]),
                None,
                "no OWNERS file says who maintains the skill".into(),
            );
        }
        let entries = files.parts().iter().flat_map(|part| {
            WalkDir::new(part).sort_by_file_name().into_iter().filter_entry(|entry| entry.file_name() != ".git")
        });
        let is_open = |entry: &walkdir::DirEntry| {
            !entry.path_is_symlink() && entry.metadata().is_ok_and(|file| file.mode() & 0o002 != 0)
        };
        for entry in entries.flatten().filter(is_open).take(MAX_LISTED) {
            self.report(&WORLD_WRITABLE, entry.path(), None, "any user of this machine can change it".into());
        }
    }
}
