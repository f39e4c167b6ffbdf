//! Runs a workflow. Each step is an ordinary call.

mod journal;
mod link;
mod runs;
mod schedule;
mod step;
mod undo;

use std::time::Instant;

use serde::Serialize;
use serde_json::Value;
use skillcell_contract::workflow::Workflow;
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_runtime::time_limit;

pub(crate) use journal::Journal;
pub use runs::Resume;
use runs::Runs;
use schedule::Schedule;

use crate::course::Course;
use crate::nest::Nest;
use crate::{Meta, Skill};

/// What became of a step, of one of its items, or of its `on_failure` or `undo`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepReport {
    /// `send`, `send[2]`, `send:on_failure` or `send:undo`.
    pub name: String,
    /// `succeeded`, `failed` or `skipped`.
    pub status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorCode>,
    /// Of its last attempt. `None` if it made no call this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// Its outcome came from the journal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resumed: bool,
}

impl Course<'_> {
    pub(crate) fn run_workflow(&mut self, skill: &Skill, workflow: &Workflow, mut input: Value) -> Result<Value> {
        let Self { harness, call, .. } = *self;
        let limit = Instant::now() + time_limit(skill, call.timeout);
        let (shared, call_id) = (call.parent.and_then(|parent| parent.journal), self.reply.meta.call_id.clone());
        // A fallback is not the step, and must not take the step's outcomes for its own.
        let shared = shared.filter(|_| self.failed.is_empty());
        skill.input_schema.admit(&mut input)?;
        let runs = shared.is_none().then(|| Runs::of(harness, skill, call)).transpose()?;
        let earlier = runs.as_ref().map(|runs| runs.reopen(&input)).transpose()?.flatten();

        let nest = Nest::new(harness, call, skill, &call_id, earlier.as_ref().map_or(&call_id, |it| &it.header.trace));
        let callees = nest.link(skill, Some(&input))?;
        if shared.is_none() {
            self.approve_steps(skill, &nest)?;
        }
        let begin = |runs: &Runs<'_>| earlier.map_or_else(|| runs.begin(&call_id, &nest.trace.id, &input), Ok);
        let own = runs.as_ref().map(begin).transpose()?;
        let (journal, key) = own.as_ref().map(|own| (own, "")).or(shared).expect("it has one of the two");
        let prefix = if key.is_empty() { String::new() } else { format!("{key}/") };
        let is_undoing = journal.enter(&prefix, skill, workflow)?;

        self.runs += 1;
        self.reply.meta.has_run = true;
        let meta = Meta { trace_id: Some(nest.trace.id.clone()), ..self.reply.meta.clone() };
        let setting = schedule::Setting { nest: &nest, workflow, callees, input, journal, prefix, meta };
        let ended = Schedule::new(setting, limit, self.deadline).run(is_undoing);
        let checked =
            |result: Value| skill.output_schema.as_ref().map(|it| it.release(&result)).transpose().map(|_| result);
        let mut outcome = ended.outcome.and_then(checked);
        self.reply.meta.steps = ended.reports;
        nest.settle(self, &mut outcome);

        let (Some(runs), Some(journal)) = (runs, own) else { return outcome };
        // Only a person at the command line resumes a run that has done nothing.
        let is_attended = harness.server.is_none() && call.parent.is_none();
        let can_be_resumed = call.parent.is_none() && (!call.remote || call.idempotency_key.is_some());
        // Resuming a test's run would do its other steps for real.
        let is_test = call.rig.is_some_and(|rig| rig.is_sealed);
        match outcome {
            Err(error) if !ended.is_undone && !is_test && (is_attended || can_be_resumed && journal.has_progress()) => {
                self.reply.meta.run_id = Some(runs.keep(journal));
                Err(if is_attended && call.resume.is_none() { with_resume_hint(error) } else { error })
            }
            outcome => {
                runs.finish(journal);
                nest.tidy(outcome.as_ref().ok());
                outcome
            }
        }
    }
}

/// A hint of the skill's own says more.
fn with_resume_hint(error: Error) -> Error {
    if error.remedy.is_empty() && error.hint.is_some() {
        return error;
    }
    let flags: Vec<String> = error.remedy.iter().cloned().chain(["--resume".into()]).collect();
    error.with_remedy(flags)
}
