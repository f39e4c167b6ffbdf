//! The places in a call where a server's route table has a say.

use std::time::Instant;

use serde::Deserialize;
use serde_json::Value;
use skillcell_contract::{Error, Result, Violation};
use skillcell_policy::Changes;

use crate::attempt::{add_costs, has_effects};
use crate::course::Course;
use crate::{Call, FallbackUsed, Granted, Skill};

pub trait Routing: Sync {
    /// The version that `name[@range]` means for this call. `None` leaves that to the catalogue.
    fn choose(&self, name: &str) -> Option<Result<Skill>>;

    fn is_remote(&self, skill: &Skill) -> bool;

    /// Has a remote skill's gateway run it. An error means that no reply came, and is `retryable` if it did not run.
    fn forward(&self, skill: &Skill, input: &Value, call: &Call<'_>, deadline: Option<Instant>) -> Result<Forwarded>;

    /// Hears how a run ended, before a fallback hides that. A call that was refused did not run.
    fn observe(&self, skill: &Skill, failure: Option<&Error>);
}

/// Another gateway's reply.
pub struct Forwarded {
    pub outcome: Result<Value>,
    pub meta: Carried,
}

/// The part of a reply's `meta` that goes with its outcome from one gateway to another.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Carried {
    pub version: Option<String>,
    pub violations: Vec<Violation>,
    pub cost_used: Option<Value>,
    pub attempts: Option<u32>,
    pub fallback: Option<FallbackUsed>,
    pub changed: Option<Changes>,
    pub spent: bool,
}

impl Course<'_> {
    pub fn run_where_routed(&mut self, skill: &Skill, input: Value, granted: &Granted) -> Result<Value> {
        let Some(routing) = self.call.routing else { return self.run_with_retries(skill, input, granted) };
        if routing.is_remote(skill) {
            return self.run_remotely(routing, skill, &input, granted);
        }
        let runs = self.runs;
        let outcome = self.run_with_retries(skill, input, granted);
        if self.runs > runs {
            routing.observe(skill, outcome.as_ref().err());
        }
        outcome
    }

    /// Retries and the fallback are the other gateway's job, unless it does not answer.
    fn run_remotely(
        &mut self,
        routing: &dyn Routing,
        skill: &Skill,
        input: &Value,
        granted: &Granted,
    ) -> Result<Value> {
        skill.input_schema.admit(&mut input.clone())?;
        if has_effects(&skill.side_effects, &granted.with(&self.call.grants)) {
            self.record_start(skill)?;
        }
        let span = self.reply.meta.span.clone();
        let call = Call { span: span.as_ref(), grants: self.call.grants.clone(), ..*self.call };
        let outcome = match routing.forward(skill, input, &call, self.deadline) {
            Ok(Forwarded { outcome, meta: theirs }) => {
                let hidden = theirs.fallback.as_ref().map(|used| Error::new(used.cause.clone(), ""));
                let outcome = outcome.and_then(|result| {
                    skill.output_schema.as_ref().map(|schema| schema.release(&result)).transpose()?;
                    Ok(result)
                });
                routing.observe(skill, hidden.as_ref().or(outcome.as_ref().err()));
                let meta = &mut self.reply.meta;
                meta.nested.add(theirs.cost_used.as_ref(), &theirs.violations);
                meta.violations.extend(theirs.violations);
                meta.cost_used = add_costs(meta.cost_used.take(), theirs.cost_used);
                (meta.attempts, meta.fallback, meta.changed) = (theirs.attempts, theirs.fallback, theirs.changed);
                self.is_spent |= theirs.spent;
                outcome
            }
            Err(error) if error.code.exit_status() != 2 => Err(error),
            Err(error) => {
                self.runs += 1;
                routing.observe(skill, Some(&error));
                self.is_spent |= !error.retryable && self.may_have_effects(skill, 0);
                Err(Error { retryable: !self.is_spent, ..error })
            }
        };
        self.reply.meta.is_spent = self.is_spent;
        outcome
    }
}
