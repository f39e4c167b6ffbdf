//! The path of a call, from its caller's check to its answer.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use skillcell_contract::Result;
use skillcell_policy::{Need, Proposal};
use skillcell_runtime::LogLine;

use crate::audit::Digest;
use crate::caches::ResultKey;
use crate::idempotency::Turn;
use crate::server::Server;
use crate::{Call, Granted, Harness, Limits, Meta, Reply, Skill, remote};

/// One call, which may come to several runs, of several skills.
pub(crate) struct Course<'a> {
    pub harness: &'a Harness,
    pub call: &'a Call<'a>,
    /// Its outcome is set last, from what [`Course::answer`] returns.
    pub reply: &'a mut Reply,
    pub deadline: Option<Instant>,
    /// How many times a skill was handed to the runtime.
    pub runs: u32,
    /// Whether a run may have changed something, and did not say that it can be repeated.
    pub is_spent: bool,
    /// What `call.approve` said yes to for the present skill, which a retry need not ask again.
    pub approved: Vec<Need>,
    /// The skills that failed, and are waiting for their fallback.
    pub failed: Vec<Skill>,
    input: Digest,
}

impl<'a> Course<'a> {
    pub fn new(harness: &'a Harness, call: &'a Call<'a>, input: Digest, reply: &'a mut Reply) -> Self {
        let (approved, failed) = (Vec::new(), Vec::new());
        Self { harness, call, reply, deadline: call.deadline, runs: 0, is_spent: false, approved, failed, input }
    }

    pub fn answer(mut self, skill: &Skill, input: Value) -> Result<Value> {
        self.reply.meta.deprecated = skill.about.deprecation(&skill.name);
        let Some(server) = &self.harness.server else { return self.ask(skill, input, None) };
        let (call, limits) = (self.call, server.admission.limits());
        let allowed = limits.deadline(&skill.name, call.caller).map(|time| Instant::now() + time);
        self.deadline = self.deadline.into_iter().chain(allowed).min();

        let has_effects = || self.may_have_effects(skill, 0);
        let turn = call.idempotency_key.map(|key| server.claim(key, skill, &input, call, self.deadline, has_effects));
        let claim = match turn.transpose()? {
            Some(Turn::Again(first)) => {
                let Meta { version, violations, fallback, files, changed, .. } = first.meta.clone();
                let meta = &mut self.reply.meta;
                (meta.replayed, meta.version, meta.violations, meta.fallback) = (true, version, violations, fallback);
                (meta.files, meta.changed) = (files, changed);
                return first.outcome();
            }
            Some(Turn::First(claim)) => Some(claim),
            None => None,
        };
        server.count(call, limits.caller_rate(call.caller), None, Some(call.caller))?;
        let outcome = self.ask(skill, input, Some((server, &limits)));
        // A failure that changed nothing is the very thing that a client's retry is for.
        if let Some(claim) = claim.filter(|_| outcome.is_ok() || self.is_spent) {
            claim.keep(&outcome, &self.reply.meta);
        }
        outcome
    }

    /// Gets one skill's answer: from its cache, from running it, or from its fallback.
    pub fn ask(&mut self, skill: &Skill, input: Value, serving: Serving<'_>) -> Result<Value> {
        let mut result = self.obtain(skill, input, serving)?;
        if let Some(schema) = skill.output_schema.as_ref().filter(|_| self.call.remote) {
            remote::hide_paths(&mut result, schema, [self.call.workspace, self.call.exports]);
        }
        Ok(result)
    }

    fn obtain(&mut self, skill: &Skill, input: Value, serving: Serving<'_>) -> Result<Value> {
        let call = self.call;
        let mut granted = self.standing(skill)?;
        let (mut slot, mut cache) = (None, None);
        if let Some((server, limits)) = serving {
            let name = skill.name.as_str();
            server.count(call, limits.skill_rate_per_caller(name), Some(name), Some(call.caller))?;
            let shared_rate = limits.skill_rate(name);
            let own_rate =
                skill.installed.as_ref().and_then(|it| it.rate_limit).filter(|own| Some(*own) != shared_rate);
            if shared_rate.or(own_rate).is_some() {
                self.check(skill, &input, &granted)?;
            }
            server.count(call, own_rate, Some(name), None)?;
            server.count(call, shared_rate, Some(name), None)?;
            let key = ResultKey::new(skill, self.input, call, &granted);
            if let Some(result) = key.as_ref().and_then(|key| server.results.get(key)) {
                self.reply.meta.cached = true;
                return Ok(result);
            }
            cache = key.map(|key| (&server.results, key));
            slot = server.admission.enter_now(skill, call.caller);
            if slot.is_none() {
                self.check(skill, &input, &granted)?;
                slot = Some(server.admission.enter(skill, call.caller, call.cancel, self.deadline)?);
                granted = self.standing(skill)?;
                cache = ResultKey::new(skill, self.input, call, &granted).map(|key| (&server.results, key));
            }
        }

        let (spare, runs) = (skill.fallback_skill().map(|_| input.clone()), self.runs);
        let outcome = self.run_where_routed(skill, input, &granted);
        drop(slot);
        match (outcome, cache) {
            // An approval may have been for this call alone, and an exported file may be gone by the next.
            (Ok(result), Some((results, key))) if self.approved.is_empty() && !self.exports().exists() => {
                results.insert(key, &result, skill.cache_ttl_ms);
                Ok(result)
            }
            (Err(error), _) if self.runs > runs => self.fall_back(skill, spare, error, serving),
            (outcome, _) => outcome,
        }
    }

    /// What the skill holds at this moment. A server may have loaded it long ago, so its files are checked too.
    pub fn standing(&self, skill: &Skill) -> Result<Arc<Granted>> {
        self.harness.server.as_ref().map_or(Ok(()), |_| self.harness.store.recheck(skill))?;
        let granted = self.harness.grants.current(skill)?;
        Ok(if self.call.rig.is_some_and(|rig| rig.is_sealed) { granted.sealed().into() } else { granted })
    }

    /// A call with bad input takes nothing that callers share. Its paths are resolved again when it runs.
    fn check(&self, skill: &Skill, input: &Value, granted: &Granted) -> Result<()> {
        let grants = granted.with(&self.call.grants);
        (self.call.screen)(skill, input, &grants)?;
        let surroundings = self.harness.surroundings(self.call.workspace)?;
        let proposal = Proposal::new(skill, input.clone(), &grants, &surroundings).map(drop);
        proposal.map_err(|error| self.with_grant_hint(error, skill, &[], &surroundings))
    }

    /// Before a run with side effects, which must not start if this fails.
    pub fn record_start(&self, skill: &Skill) -> Result<()> {
        self.harness.audit.current()?.record_start(skill, self.call.caller, self.input, &self.reply.meta)
    }

    pub fn exports(&self) -> PathBuf {
        self.harness.exports_of(self.call).join(&self.reply.meta.call_id)
    }

    pub fn warn(&self, message: String) {
        (self.call.on_log)(&self.reply.meta, &LogLine::new("warn", message));
    }
}

/// The server, if there is one, and its limits as they were when the call came.
pub(crate) type Serving<'a> = Option<(&'a Server, &'a Limits)>;
