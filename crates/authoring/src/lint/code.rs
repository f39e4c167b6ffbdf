//! Rules that compare the manifest with the code's text. They keep quiet where a library could be the user.

use std::sync::LazyLock;

use regex::Regex;
use skillcell_contract::{ErrorCode, Hosts, Protocol};

use super::Pass;
use super::rules::{ERROR_CODE_NAME, UNDECLARED_VARIABLE, UNUSED_PERMISSION};
use crate::sources::{has_word, regex};

static CODE: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?:^|[^A-Za-z0-9_$-])code\\?["']?\s*[:=]\s*\\?["']([^"'\\\n]{1,80})\\?["']"#));
static FAILURE: LazyLock<Regex> = LazyLock::new(|| regex(r"[eE]rr|Exception|throw|raise|fail"));
/// Interpreters and C libraries read variables that start so.
const READ_FOR_IT: [&str; 8] = ["TZ", "LANG", "LC_", "NODE_", "PYTHON", "PATH", "SSL_", "TERM"];

impl Pass<'_> {
    pub(super) fn check_code(&mut self) {
        let sandbox = &self.contract.sandbox;
        for (name, (file, line)) in self.sources.variables() {
            if !sandbox.declares(&name) {
                self.report(
                    &UNDECLARED_VARIABLE,
                    &file,
                    Some(line),
                    format!("the code reads {name}, which is never set in the sandbox"),
                );
            }
        }
        self.check_error_codes();
        self.check_permissions();
    }

    fn check_error_codes(&mut self) {
        let mut found = Vec::new();
        for source in &self.sources.0 {
            let lines: Vec<_> = source.lines().collect();
            for (at, (number, line)) in lines.iter().enumerate() {
                let is_failure = || lines[at.saturating_sub(2)..=at].iter().any(|(_, line)| FAILURE.is_match(line));
                let names = CODE.captures_iter(line).filter_map(|found| found.get(1)).map(|name| name.as_str());
                let is_wrong =
                    |name: &&str| ErrorCode::parse(name).is_none() && !name.contains(['{', '$', '%']) && is_failure();
                found.extend(names.filter(is_wrong).map(|name| (source.path.clone(), *number, name.to_owned())));
            }
        }
        for (file, line, name) in found {
            self.report(
                &ERROR_CODE_NAME,
                &file,
                Some(line),
                format!("`{name}` is not UPPER_SNAKE, so callers get EXECUTION_FAILED instead"),
            );
        }
    }

    fn check_permissions(&mut self) {
        let (contract, sandbox) = (self.contract, &self.contract.sandbox);
        let arguments = match &contract.protocol {
            Protocol::Command { arguments, .. } => Vec::from_iter(arguments.iter().map(ToString::to_string)).join(" "),
            _ => String::new(),
        };
        let own_program = if let skillcell_contract::Program::Installed { name, .. } = &contract.program {
            name.as_str()
        } else {
            ""
        };
        let elsewhere = format!("{own_program} {arguments} {}", contract.input_schema.document());
        let is_mentioned = |word: &str| self.sources.mention(word) || has_word(&elsewhere, word);
        let has_libraries = !contract.dependencies.is_empty()
            || contract.files.root().is_some_and(|root| root.join("node_modules").exists());
        let has_others = has_libraries
            || self.sources.0.is_empty()
            || sandbox.allowed_commands.iter().any(|name| is_mentioned(name));
        let takes_hosts =
            ["uri", "url", "host", "hostname", "endpoint"].iter().any(|word| elsewhere.to_lowercase().contains(word))
                || sandbox.env.iter().any(|name| is_mentioned(name));

        let mut unused = Vec::new();
        let mut check = |key: &str, at: usize, what: String, is_used: bool| {
            unused.extend((!is_used).then(|| (format!("/sandbox/{key}/{at}"), what)))
        };
        for (at, name) in sandbox.allowed_commands.iter().enumerate() {
            check("allowedCommands", at, format!("the command {name}"), has_libraries || is_mentioned(name));
        }
        for (at, name) in sandbox.env.iter().enumerate() {
            check(
                "env",
                at,
                format!("the variable {name}"),
                has_others || is_mentioned(name) || READ_FOR_IT.iter().any(|start| name.starts_with(start)),
            );
        }
        for (at, secret) in sandbox.secrets.iter().enumerate() {
            check("secrets", at, format!("the secret {}", secret.name), has_others || is_mentioned(&secret.name));
        }
        for (at, host) in sandbox.allowed_network.iter().enumerate() {
            let is_named = match &host.hosts {
                Hosts::Name(name) | Hosts::Below(name) => is_mentioned(name.trim_start_matches('.')),
                Hosts::Address(address) => {
                    is_mentioned(&address.to_string()) || address.is_loopback() && is_mentioned("localhost")
                }
                Hosts::Localhost => is_mentioned("localhost") || is_mentioned("127.0.0.1"),
                Hosts::AnyPublic => true,
            };
            check("allowedNetwork", at, format!("the host {host}"), has_libraries || takes_hosts || is_named);
        }
        for (key, paths) in
            [("allowedReadPaths", &sandbox.allowed_read_paths), ("allowedWritePaths", &sandbox.allowed_write_paths)]
        {
            for (at, path) in paths.iter().enumerate() {
                let mut names = path
                    .split('/')
                    .filter(|step| !step.contains(['*', '?', '[', '{']) && step.contains(char::is_alphanumeric))
                    .peekable();
                check(
                    key,
                    at,
                    format!("the path {path}"),
                    has_libraries
                        || names.peek().is_none()
                        || names.any(&is_mentioned)
                        || has_others && path.contains('.'),
                );
            }
        }
        for (pointer, what) in unused {
            self.report_key(&UNUSED_PERMISSION, &pointer, format!("the code never mentions {what}"));
        }
    }
}
