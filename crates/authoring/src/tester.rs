//! Makes a test's calls: through the harness, in a scratch workspace, with none of the user's secrets or network.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use skillcell_contract::{
    Contract, Error, ErrorCode, Mask, Result, Secret, SecretRequest, Violation, ViolationKind, text,
};
use skillcell_egress::SharedTap;
use skillcell_harness::plumbing::lock;
use skillcell_harness::{Call, Grants, Harness, LogLine, Meta, Need, Rig, Skill};
use skillcell_policy::Surroundings;

use crate::cases::Given;
use crate::scratch::{Files, Scratch, is_outside, spelt};
use crate::tape::{Exchange, Tape};
use crate::{TEST_CALLER, with_peak_memory};

const LOG_LINES: usize = 8;

/// Reads the skill. A tester does so once, when it first needs it.
pub type Load<'a> = dyn Fn() -> Result<Contract> + Sync + 'a;

pub struct Tester<'a> {
    pub(crate) harness: &'a Harness,
    load: &'a Load<'a>,
    loaded: OnceLock<Result<Contract>>,
    /// Its workspace is where a sample's files are copied from.
    pub(crate) user: &'a Call<'a>,
    /// Whether cases and scenarios get the real hosts and secrets.
    pub(crate) is_live: bool,
    pub(crate) scratch: Scratch,
    caller: String,
    approved: Mutex<BTreeSet<Need>>,
}

/// The terms of some calls.
pub(crate) struct Setting {
    pub skill: Skill,
    pub tape: Arc<Tape>,
    pub grants: Grants,
    /// Whether the user may be asked to allow a write outside the scratch workspace.
    pub may_write_outside: bool,
    rig: Rig,
}

/// What became of one call.
pub(crate) struct Seen {
    /// With `{workspace}`, `{outputs}` and `{skill}` in place of those folders.
    pub outcome: Result<Value>,
    pub meta: Meta,
    pub duration_ms: f64,
    pub peak_bytes: Option<u64>,
    pub log: Vec<String>,
    /// The requests that nothing answered.
    pub missed: Vec<String>,
}

impl Seen {
    pub fn hidden_failure(&self) -> Option<String> {
        let cause = self.meta.fallback.as_ref()?.cause.as_str();
        Some(format!("the skill failed with {cause}, and its fallback answered"))
    }
}

impl<'a> Tester<'a> {
    /// `user` gives the caller, the grants, the time limit, and who approves what could have a real effect.
    pub fn new(harness: &'a Harness, load: &'a Load<'a>, user: &'a Call<'a>, is_live: bool) -> Result<Self> {
        let caller = format!("{TEST_CALLER}{}", user.caller);
        Ok(Self {
            harness,
            load,
            loaded: OnceLock::new(),
            user,
            is_live,
            scratch: Scratch::new()?,
            caller,
            approved: Mutex::default(),
        })
    }

    /// A copy for the caller to change.
    pub(crate) fn contract(&self) -> Result<Contract> {
        self.loaded.get_or_init(self.load).clone()
    }

    pub(crate) fn lay(&self, files: &Files) -> Result<()> {
        self.scratch.lay(files)
    }

    /// It starts cold unless `change` says otherwise, as the slowest call of a server does.
    pub(crate) fn skill(&self, given: &Given, change: impl FnOnce(&mut Contract)) -> Result<Skill> {
        let mut skill = Contract { warm: false, ..self.contract()? };
        if skill.env_as_secrets {
            let is_secret = |name: &mut String| !given.env.contains_key(name) && Secret::check_name(name).is_ok();
            let names: Vec<_> = skill.sandbox.env.extract_if(.., is_secret).collect();
            skill.sandbox.secrets.extend(names.into_iter().map(|name| SecretRequest { name, hosts: Vec::new() }));
        }
        change(&mut skill);
        Ok(skill.into())
    }

    pub(crate) fn setting(
        &self,
        given: &Given,
        exchanges: &[Exchange],
        is_live: bool,
        change: impl FnOnce(&mut Contract),
    ) -> Result<Setting> {
        let (skill, tape) = (self.skill(given, change)?, Arc::new(Tape::new(exchanges, is_live)));
        let rig = Rig {
            is_sealed: true,
            variables: given.env.clone(),
            mock_secrets: (!is_live).then(|| given.secrets.clone()),
            tap: Some(SharedTap(tape.clone())),
            debugger: None,
        };
        let mut grants = self.user.grants.clone();
        // With mocks, a case stands in for the user who would grant these.
        if !is_live {
            let named = skill.sandbox.optional_secrets.iter().filter(|name| given.secrets.contains_key(*name));
            grants.secrets.extend(named.map(|name| SecretRequest { name: name.clone(), hosts: Vec::new() }));
            if skill.sandbox.leaves_hosts_to_user {
                grants.hosts.extend(exchanges.iter().filter_map(|exchange| exchange.request.host()));
            }
        }
        Ok(Setting { skill, tape, grants, may_write_outside: true, rig })
    }

    fn approve(&self, setting: &Setting, skill: &str, needs: &[Need]) -> Result<bool> {
        let is_harmless = |need: &Need| match need {
            Need::Read(path) | Need::Write(path) => Path::new(path).starts_with(&self.scratch.root),
            Need::Net(_) | Need::Secret(_) => setting.rig.mock_secrets.is_some(),
            Need::Env(_) => true,
            _ => false,
        };
        let open: Vec<Need> = needs.iter().filter(|need| !is_harmless(need)).cloned().collect();
        if let Some(write) = open.iter().find(|need| matches!(need, Need::Write(_)) && !setting.may_write_outside) {
            return Err(Error::new(ErrorCode::PermissionDenied, format!("this test never lets a skill {write}")));
        }
        let open: Vec<Need> = open.into_iter().filter(|need| !lock(&self.approved).contains(need)).collect();
        if !open.is_empty() && !(self.user.approve)(skill, &open)? {
            let needs = Vec::from_iter(open.iter().map(Need::to_string)).join(", and to ");
            let message = format!("to be tested, {skill} needs approval to {needs}");
            return Err(Error::new(ErrorCode::PermissionDenied, message).with_remedy(["--yes"]));
        }
        lock(&self.approved).extend(open);
        Ok(true)
    }

    fn with_call<T>(
        &self,
        setting: &Setting,
        on_log: &(dyn Fn(&Meta, &LogLine) + Sync),
        act: impl FnOnce(&Call<'_>) -> T,
    ) -> T {
        act(&Call {
            workspace: Some(&self.scratch.workspace),
            exports: Some(&self.scratch.exports),
            grants: setting.grants.clone(),
            approve: &|skill, needs| self.approve(setting, skill, needs),
            timeout: self.user.timeout,
            cancel: self.user.cancel,
            on_log,
            rig: Some(&setting.rig),
            ..Call::new(&self.caller)
        })
    }

    /// Installs and compiles what the skill needs, which is no part of any call's time or memory.
    pub(crate) fn prepare(&self, setting: &Setting) -> Result<()> {
        self.with_call(setting, self.user.on_log, |call| self.harness.prepare(&setting.skill, call))
    }

    pub(crate) fn measure(&self, setting: &Setting, input: &Value) -> Result<Seen> {
        let (seen, peak_bytes) = with_peak_memory(|| self.call(self.harness, setting, input));
        Ok(Seen { peak_bytes, ..seen? })
    }

    /// An error is the host's or the user's, and ends the whole run.
    pub(crate) fn call(&self, harness: &Harness, setting: &Setting, input: &Value) -> Result<Seen> {
        let log = Mutex::new(VecDeque::new());
        let on_log = |_: &Meta, line: &LogLine| {
            let mut log = lock(&log);
            log.push_back(text::shorten(&line.message, 300).into_owned());
            if log.len() > LOG_LINES {
                log.pop_front();
            }
        };
        let mut reply = self.with_call(setting, &on_log, |call| harness.call(&setting.skill, input.clone(), call));
        let (outcome, meta) = (std::mem::replace(&mut reply.outcome, Ok(Value::Null)), std::mem::take(&mut reply.meta));
        drop(reply);
        if self.user.cancel.is_some_and(|cancel| cancel.is_set()) {
            return Err(Error::new(ErrorCode::Cancelled, "the test was cancelled"));
        }
        let ends_run = |error: &Error| {
            matches!(error.code, ErrorCode::SandboxUnavailable | ErrorCode::UnexpectedError)
                || *error.remedy == ["--yes"]
        };
        let outcome = match outcome {
            Err(error) if !meta.has_run && ends_run(&error) => return Err(error),
            outcome => self.without_folders(outcome, &setting.skill, &meta.call_id),
        };
        let missed = std::mem::take(&mut setting.tape.state().missed);
        Ok(Seen {
            outcome,
            duration_ms: meta.duration_ms,
            meta,
            peak_bytes: None,
            log: std::mem::take(&mut *lock(&log)).into(),
            missed,
        })
    }

    fn without_folders(&self, outcome: Result<Value>, skill: &Contract, call_id: &str) -> Result<Value> {
        let exports = self.scratch.exports.join(call_id);
        let folders = [
            (Some(&*self.scratch.workspace), "{workspace}"),
            (Some(&*exports), "{outputs}"),
            (skill.files.root(), "{skill}"),
        ];
        let text = outcome.as_ref().map_or_else(|error| error.message.clone(), Value::to_string);
        let pairs =
            folders.into_iter().filter_map(|(folder, name)| Some((folder?.display().to_string(), name.to_owned())));
        // Building a mask takes longer than a warm call.
        let mask = Mask::replacing(pairs.filter(|_| text.contains('/')));
        outcome.map_err(|error| mask.error(error)).map(|mut result| {
            mask.value(&mut result);
            result
        })
    }

    /// As a manifest would name it.
    pub(crate) fn describe(&self, Violation { kind, target, .. }: &Violation) -> String {
        let target = Path::new(target).strip_prefix(&self.scratch.workspace).map_or(target.clone(), spelt);
        let action = match kind {
            ViolationKind::Read => "read",
            ViolationKind::Write => "write",
            ViolationKind::Exec => "run",
            ViolationKind::Network => "reach",
        };
        format!("{action} {target}")
    }

    /// Takes away the writes that would leave the scratch workspace, and returns where each starts.
    pub(crate) fn withhold_outside_writes(&self, paths: &mut Vec<String>) -> Vec<PathBuf> {
        let surroundings = Surroundings::new(Some(&self.scratch.workspace), self.harness.home()).ok();
        let start = |path: String| {
            let fixed = path.split('/').take_while(|step| !step.contains(['*', '?', '[', '{']));
            Some(surroundings.as_ref()?.absolute(&Vec::from_iter(fixed).join("/")))
        };
        paths.extract_if(.., |path| is_outside(path)).filter_map(start).collect()
    }
}
