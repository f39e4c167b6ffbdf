//! Why a call was let through or refused, for the audit log.

use serde::Serialize;
use skillcell_contract::{Contract, ErrorCode, text};
use skillcell_policy::{Grants, Need};

use crate::{Meta, Reply};

const MAX_DECISIONS: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Decision {
    /// `allow` or `deny`.
    pub decision: &'static str,
    /// `grant`, `approval`, `scope`, `rate-limit`, `signature` or `permission`.
    pub rule: &'static str,
    /// What was decided on, as in `write /srv/out`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

impl Decision {
    pub fn is_denial(&self) -> bool {
        self.decision == "deny"
    }
}

impl Meta {
    fn decide(&mut self, is_allowed: bool, rule: &'static str, subject: Option<[&str; 2]>) {
        let subject = subject.map(|[kind, target]| format!("{kind} {}", text::shorten(target, 300)));
        let decision = Decision { decision: if is_allowed { "allow" } else { "deny" }, rule, subject };
        // Grants never crowd out a denial.
        let room = if is_allowed { MAX_DECISIONS } else { 2 * MAX_DECISIONS };
        if self.decisions.len() < room && !self.decisions.contains(&decision) {
            self.decisions.push(decision);
        }
    }

    pub(crate) fn decide_needs<'a>(
        &mut self,
        is_allowed: bool,
        rule: &'static str,
        needs: impl IntoIterator<Item = &'a Need>,
    ) {
        for [flag, target] in needs.into_iter().map(Need::flag) {
            let kind = if flag == "--with" { "package" } else { flag.trim_start_matches("--allow-") };
            self.decide(is_allowed, rule, Some([kind, target]));
        }
    }

    /// What the user added to what the manifest asks for.
    pub(crate) fn note_grants(&mut self, grants: &Grants) {
        let Grants { read, write, commands, env, hosts, secrets, packages, shared_packages: _ } = grants;
        let hosts = hosts.iter().map(ToString::to_string).collect();
        let secrets = secrets.iter().map(|secret| secret.name.clone()).collect();
        let kinds = ["read", "write", "command", "env", "net", "secret", "package"];
        for (kind, targets) in kinds.into_iter().zip([read, write, commands, env, &hosts, &secrets, packages]) {
            targets.iter().for_each(|target| self.decide(true, "grant", Some([kind, target])));
        }
    }

    pub(crate) fn deny_scopes(&mut self, skill: &Contract) {
        let needed = if skill.permissions.is_empty() { "a token".into() } else { skill.permissions.join(" ") };
        self.decide(false, "scope", Some(["needs", &needed]));
    }
}

impl Reply {
    /// Names the rule behind a refusal that no other decision explains. Its message could quote the input.
    pub(crate) fn note_refusal(&mut self) {
        let rule = match self.outcome.as_ref().map_err(|error| &error.code) {
            _ if self.meta.has_run || self.meta.decisions.iter().any(Decision::is_denial) => return,
            Err(ErrorCode::RateLimitExceeded) => "rate-limit",
            Err(ErrorCode::SignatureInvalid) => "signature",
            Err(code) if code.exit_status() == 3 => "permission",
            _ => return,
        };
        self.meta.decide(false, rule, None);
    }
}
