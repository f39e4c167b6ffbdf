//! One run of one skill: check the input, grant, run, check the result.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use skillcell_contract::{Contract, Error, ErrorCode, Protocol, Result, Secret, SideEffects, Violation};
use skillcell_policy::{Grants, Need, Permit, Proposal, Surroundings, left_in_scratch, search_path};
use skillcell_runtime::{LogLine, Outcome, Run, time_limit};
use skillcell_store::UNSIGNED;

use crate::course::Course;
use crate::home::append_to;
use crate::nest::{Nest, Terms};
use crate::wait::past_deadline;
use crate::{Cancel, Granted, Skill, Span, scopes};

/// A time limit may be rounded down by this much.
pub(crate) const TIMER_STEP: Duration = Duration::from_millis(10);

/// What the user grants counts as well as what the manifest declares.
pub(crate) fn has_effects(declared: &SideEffects, grants: &Grants) -> bool {
    declared.any() || !grants.write.is_empty() || grants.reach_network()
}

/// The skill, with the script that the input names as its program.
pub(crate) fn script_of(skill: &Contract, input: &Value) -> Result<Contract> {
    skill.for_script(input, &|name| search_path().iter().any(|folder| folder.join(name).is_file()))
}

impl Course<'_> {
    pub fn attempt(&mut self, skill: &Skill, input: Value, granted: &Granted) -> Result<Value> {
        let script = || scopes::check_exec(self.call.scopes).and_then(|()| script_of(skill, &input)).map(Skill::new);
        let script = skill.runs_scripts().then(script).transpose()?;
        let (declaring, skill) = (skill, script.as_ref().unwrap_or(skill));
        if skill.is_only_instructions() && skill.seal().is_none() {
            self.harness.store.check_not_revoked(&skill.name, UNSIGNED)?;
        }
        let grants = granted.with(&self.call.grants);
        (self.call.screen)(skill, &input, &grants)?;
        if let Some(workflow) = skill.workflow() {
            return self.run_workflow(skill, workflow, input);
        }
        if !skill.calls.is_empty() {
            self.approve_borrowed(skill, &skill.calls, granted)?;
        }
        let surroundings = self.harness.surroundings(self.call.workspace)?;
        let permit = self.permit(skill, declaring, input, granted, &grants, &surroundings)?;
        let mocks = self.call.rig.and_then(|rig| rig.secrets(&permit.reach.secrets));
        let secrets = mocks.map_or_else(|| self.harness.secrets.resolve(&skill.name, &permit.reach.secrets), Ok)?;
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Err(Error { retryable: !self.is_spent, ..past_deadline("before the skill could start") });
        }
        let left = left.filter(|left| *left < time_limit(skill, self.call.timeout));

        let before = script.is_some().then(|| permit.snapshot()).transpose()?;
        if has_effects(&skill.side_effects, &grants) {
            self.record_start(skill)?;
        }
        self.runs += 1;
        let id = &self.reply.meta.call_id;
        let nest = (!skill.calls.is_empty()).then(|| Nest::new(self.harness, self.call, skill, id, id));
        let outcome = self.run(skill, &permit, &secrets, left.or(self.call.timeout), nest.as_ref());
        let is_repeatable = match &outcome {
            Ok(outcome) => outcome.result.as_ref().is_err_and(|error| error.retryable),
            // The runtime finds these out before it starts anything.
            Err(error) => {
                error.retryable || matches!(error.code, ErrorCode::DependencyMissing | ErrorCode::InvalidInput)
            }
        };
        self.is_spent |= !is_repeatable && has_effects(&skill.side_effects, &grants);
        self.reply.meta.is_spent = self.is_spent;

        let (has_run, mut violations) = (outcome.is_ok(), Vec::new());
        let scratch =
            outcome.as_ref().ok().and_then(|outcome| outcome.cell.scratch.as_ref()).filter(|_| script.is_some());
        let discarded = scratch.map(|scratch| left_in_scratch(scratch, surroundings.home())).unwrap_or_default();
        let mut result = self.conclude(&permit, outcome, &mut violations);
        if let Some(nest) = nest {
            nest.settle(self, &mut result);
            nest.tidy(result.as_ref().ok());
        }
        self.reply.meta.changed = before.and_then(|before| before.changes(surroundings.folder(), discarded).ok());
        let earlier = &mut self.reply.meta.violations;
        violations.retain(|violation| !earlier.contains(violation));
        earlier.append(&mut violations);
        result.map_err(|error| match error.code {
            ErrorCode::Timeout
                if has_run && self.deadline.is_some_and(|deadline| deadline <= Instant::now() + TIMER_STEP) =>
            {
                past_deadline("while running")
            }
            _ => self.with_grant_hint(error, skill, &[], &surroundings),
        })
    }

    /// A script can need more than the skill that is `declaring` shows to `grant`.
    fn permit<'p>(
        &mut self,
        skill: &'p Contract,
        declaring: &Contract,
        input: Value,
        granted: &Granted,
        grants: &'p Grants,
        surroundings: &'p Surroundings,
    ) -> Result<Permit<'p>> {
        let (asked, is_approved) = (RefCell::new(Vec::new()), Cell::new(false));
        let approve = |needs: &[Need]| {
            let mut needs = granted.unapproved(needs, surroundings);
            needs.retain(|need| !self.approved.contains(need));
            asked.replace(needs.clone());
            is_approved.set(needs.is_empty() || (self.call.approve)(&skill.name, &needs)?);
            Ok(is_approved.get())
        };
        let permit = Proposal::new(skill, input, grants, surroundings).and_then(|proposal| proposal.approve(&approve));
        let asked = asked.into_inner();
        let meta = &mut self.reply.meta;
        meta.decide_needs(is_approved.get(), "approval", &asked);
        if let Ok(permit) = &permit {
            let is_standing = |need: &&Need| !asked.contains(need) && !self.approved.contains(need);
            meta.decide_needs(true, "grant", permit.needs.iter().filter(is_standing));
            meta.note_grants(grants);
        }
        let permit = permit.map_err(|error| self.with_grant_hint(error, declaring, &asked, surroundings))?;
        self.harness
            .server
            .as_ref()
            .map_or(Ok(()), |server| server.keep_callers_apart(&permit, self.call.parent.and(self.call.exports)))?;
        self.approved.extend(asked);
        Ok(permit)
    }

    /// Hands the call to the runtime.
    fn run(
        &mut self,
        skill: &Skill,
        permit: &Permit<'_>,
        secrets: &[Secret],
        timeout: Option<Duration>,
        nest: Option<&Nest<'_>>,
    ) -> Result<Outcome> {
        let Self { harness, call, .. } = *self;
        let meta = &self.reply.meta;
        let log_file = skill.debug.then(|| {
            let path = harness.home.join(format!("logs/{}.jsonl", meta.call_id));
            append_to(&path).map_err(|error| Error::unexpected(format_args!("open {}", path.display()), error))
        });
        let mut log_file = log_file.transpose()?;
        let mut on_log = |line: LogLine| {
            (call.on_log)(meta, &line);
            if let Some(file) = &mut log_file {
                // A full disk costs the debug log, not the call.
                let _ = file.write_all(format!("{}\n", json!(line)).as_bytes());
            }
        };
        if let Some(warning) = skill.about.deprecation(&skill.name) {
            on_log(LogLine::new("warn", warning));
        }
        let caches = harness.server.as_ref().map(|server| &server.handler_caches);
        let caches = caches.filter(|_| skill.protocol == Protocol::Handler);
        let cache = caches.map(|caches| caches.get(skill, call.caller));
        let call_skill = nest.map(|nest| {
            move |name: &str, input, ended: &Cancel, deadline| {
                nest.answer(name, input, Terms { cancel: Some(ended), deadline: Some(deadline), ..Terms::default() })
            }
        });
        let variables = meta.span.as_ref().map(Span::variables).unwrap_or_default();
        let run = Run {
            permit,
            skill,
            caller: call.caller,
            secrets,
            interpreters: &harness.interpreters,
            call_id: &meta.call_id,
            variables: &variables,
            timeout,
            deadline: self.deadline,
            cancel: call.cancel,
            is_served: harness.server.is_some(),
            cache: cache.as_deref(),
            call_skill: call_skill.as_ref().map(|call_skill| call_skill as _),
            rig: call.rig,
        };
        let mut outcome = run.in_cell(&harness.cells, &mut on_log)?;
        drop(cache);
        if let Some(caches) = caches {
            caches.change(skill, call.caller, std::mem::take(&mut outcome.cache_changes));
        }
        self.reply.meta.warm = outcome.cell.is_warm();
        self.reply.meta.has_run = true;
        Ok(outcome)
    }

    fn conclude(
        &mut self,
        permit: &Permit<'_>,
        mut outcome: Result<Outcome>,
        violations: &mut Vec<Violation>,
    ) -> Result<Value> {
        let contract = permit.contract;
        *violations = outcome.as_mut().map(|outcome| std::mem::take(&mut outcome.violations)).unwrap_or_default();
        permit.sweep(violations)?;
        let outcome = outcome?;
        let spent = &mut self.reply.meta.cost_used;
        *spent = add_costs(spent.take(), outcome.cost.or_else(|| contract.about.cost_estimate.clone()));
        let mut result = outcome.result?;
        let paths = contract.output_schema.as_ref().map_or(Ok(Vec::new()), |schema| schema.release(&result))?;
        let exports = self.exports();
        let cell = self.reply._cell.insert(outcome.cell);
        let deliver = |scratch| permit.deliver(scratch, &mut result, &paths, &exports, violations);
        let delivered = cell.scratch.as_ref().map_or(Ok(()), deliver);
        cell.release();
        delivered?;
        self.reply.meta.files = permit.named_files(&result, &paths, &exports);
        Ok(result)
    }
}

/// Every run is paid for, the failed ones too.
pub(crate) fn add_costs(earlier: Option<Value>, cost: Option<Value>) -> Option<Value> {
    match (earlier.as_ref().and_then(Value::as_f64), cost.as_ref().and_then(Value::as_f64)) {
        (Some(earlier), Some(cost)) => Some((earlier + cost).into()),
        _ => cost.or(earlier),
    }
}
