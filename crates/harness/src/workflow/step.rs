//! One step, or one item of a step: whether it runs, its attempts, and its lines in the journal.

use std::time::Instant;

use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use skillcell_contract::workflow::{Action, ERROR, INDEX, OnFailure, Step, Template, is_truthy};
use skillcell_contract::{Error, ErrorCode, Result};

use super::StepReport;
use super::journal::{Effects, Entry};
use super::schedule::Schedule;
use crate::lock;
use crate::nest::{Callee, Terms};
use crate::recovery::{back_off, is_worth_retrying};
use crate::wait::{past_deadline, wait};

const MAX_ITEMS: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) struct Task {
    pub step: usize,
    pub item: Option<usize>,
}

pub(super) enum Ending {
    Done(Value),
    Skipped,
    /// The step has this many items, which are yet to run.
    Items(usize),
    /// It `is_handled` if the step's `on_failure` applies, rather than the run just stopping.
    Failed {
        error: Error,
        is_handled: bool,
        effects: Effects,
    },
    /// Another step has failed.
    NotRun,
}

/// Which of a step's calls.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Own,
    StandIn,
    Undo,
}

/// What a template can read besides the input and the outputs.
type Locals<'v> = Vec<(&'v str, &'v Value)>;

impl Task {
    pub fn whole(step: usize) -> Self {
        Self { step, item: None }
    }
}

fn stopped_by(error: Error) -> Ending {
    Ending::Failed { error, is_handled: false, effects: Effects::default() }
}

impl Schedule<'_> {
    fn step(&self, task: Task) -> &Step {
        &self.setting.workflow.steps[task.step]
    }

    pub fn name(&self, task: Task) -> String {
        let name = &self.step(task).name;
        task.item.map_or_else(|| name.clone(), |item| format!("{name}[{item}]"))
    }

    fn locals<'v>(&'v self, task: Task, index: &'v Value) -> Locals<'v> {
        let item = task.item.and_then(|item| self.items[task.step].get()?.get(item));
        item.map(|item| vec![(self.step(task).item.as_str(), item), (INDEX, index)]).unwrap_or_default()
    }

    fn lookup<'v>(&'v self, locals: &Locals<'v>, name: Option<&str>) -> Option<&'v Value> {
        locals.iter().rev().find(|(own, _)| Some(*own) == name).map(|(_, value)| *value).or_else(|| self.named(name))
    }

    pub fn perform(&self, task: Task) -> Ending {
        let (step, index) = (self.step(task), task.item.into());
        let mut locals = self.locals(task, &index);
        let failed = |error| Some(Ending::Failed { error, is_handled: true, effects: Effects::default() });
        let decided = self.decide(task, &locals).unwrap_or_else(failed);
        if let Some(ending) = decided {
            self.report(StepReport { name: self.name(task), ..StepReport::default() }, &ending);
            return ending;
        }
        match (self.call(task, &step.action, Role::Own, &locals), &step.stand_in) {
            (Ending::Done(result), _) if step.undo.is_some() => {
                lock(&self.state).undoable.push((task, result.clone()));
                Ending::Done(result)
            }
            (Ending::Failed { error, is_handled: true, effects }, Some(action))
                if self.may_stand_in(action, effects) =>
            {
                let cause = json!({ "code": error.code, "message": error.message });
                locals.push((ERROR, &cause));
                match self.call(task, action, Role::StandIn, &locals) {
                    Ending::Failed { error: second, is_handled, effects } => {
                        let message = format!("{}; and so did {}: {}", error.message, action.skill, second.message);
                        Ending::Failed { error: Error { message, ..error }, is_handled, effects }
                    }
                    ending => ending,
                }
            }
            (ending, _) => ending,
        }
    }

    fn may_stand_in(&self, action: &Action, before: Effects) -> bool {
        !(before.is_spent && self.setting.callees[&action.skill].has_effects)
    }

    /// `None` if the task is to make its call.
    fn decide(&self, task: Task, locals: &Locals<'_>) -> Result<Option<Ending>> {
        let step = self.step(task);
        let render = |template: &Template| template.render(&|name| self.lookup(locals, name));
        if task.item.is_none() && step.needs.iter().any(|source| self.results[*source].get().is_none()) {
            return Ok(Some(Ending::Skipped));
        }
        if let Some(condition) = step.condition.as_ref().filter(|_| step.filters_items() == task.item.is_some())
            && !is_truthy(render(condition)?.as_ref())
        {
            return Ok(Some(Ending::Skipped));
        }
        let Some(list) = step.for_each.as_ref().filter(|_| task.item.is_none()) else { return Ok(None) };
        match render(list)? {
            Some(Value::Array(items)) if items.len() <= MAX_ITEMS => {
                Ok(Some(Ending::Items(self.items[task.step].get_or_init(|| items).len())))
            }
            Some(Value::Array(_)) => {
                Err(Error::new(ErrorCode::ResourceExhausted, format!("`for_each` takes at most {MAX_ITEMS} items")))
            }
            _ => Err(Error::new(ErrorCode::InvalidInput, "what `for_each` was given is not a list")
                .with_hint("If the list may be absent, write {{ .name ?? [] }}.")),
        }
    }

    pub fn undo(&self, task: Task, result: &Value) -> Result<()> {
        let (step, index) = (self.step(task), task.item.into());
        let mut locals = self.locals(task, &index);
        locals.extend(step.output.as_deref().map(|name| (name, result)));
        match step.undo.as_ref().map(|action| self.call(task, action, Role::Undo, &locals)) {
            Some(Ending::Failed { error, .. }) => Err(self.of_step(&(self.name(task) + ":undo"), error)),
            _ => Ok(()),
        }
    }

    /// Takes the outcome from the journal, or else makes the call and writes it there.
    fn call(&self, task: Task, action: &Action, role: Role, locals: &Locals<'_>) -> Ending {
        let suffix = match role {
            Role::Own => "",
            Role::StandIn => ":on_failure",
            Role::Undo => ":undo",
        };
        let mut report = StepReport { name: self.name(task) + suffix, ..StepReport::default() };
        let key = format!("{}{}", self.setting.prefix, report.name);
        let past = self.setting.journal.recall(&key);
        let callee = &self.setting.callees[&action.skill];
        report.resumed = past.is_some();
        if report.resumed && callee.has_effects {
            self.setting.nest.count_as_spent();
        }
        let ending = match past {
            Some(Entry::Done(result)) => serde_json::from_str(result.get())
                .map_or_else(|error| stopped_by(Error::unexpected("read the journal", error)), Ending::Done),
            Some(Entry::Failed { code, message, effects }) => {
                let error = Error::new(ErrorCode::parse(&code).unwrap_or(ErrorCode::ExecutionFailed), message);
                Ending::Failed { error, is_handled: true, effects }
            }
            Some(_) => Ending::Skipped,
            None if role != Role::Undo && lock(&self.state).is_stopped => Ending::NotRun,
            None => {
                let input = action.input_for(&callee.skill.input_schema, &|name| self.lookup(locals, name));
                self.call_anew(self.step(task), role, &key, callee, input, &mut report).unwrap_or_else(stopped_by)
            }
        };
        let can_be_undone = role == Role::Own && self.step(task).undo.is_some();
        match &ending {
            _ if role == Role::Undo => {}
            Ending::Done(_) if callee.has_effects && !can_be_undone => {
                lock(&self.state).lasting.push(report.name.clone());
            }
            Ending::Failed { effects, .. } if effects.is_in_doubt => {
                lock(&self.state).in_doubt.push(report.name.clone());
            }
            _ => {}
        }
        self.report(report, &ending);
        ending
    }

    /// An error is the journal's.
    fn call_anew(
        &self,
        step: &Step,
        role: Role,
        key: &str,
        Callee { skill, has_effects }: &Callee,
        input: Result<Value>,
        report: &mut StepReport,
    ) -> Result<Ending> {
        let (nest, journal) = (self.setting.nest, self.setting.journal);
        let is_idempotent = step.is_idempotent && role == Role::Own;
        // A workflow's own steps are in the journal.
        let is_risky = *has_effects && !is_idempotent && skill.workflow().is_none();
        let deadline = if role == Role::Undo { self.deadlines.1 } else { Some(self.deadlines.0) };
        let is_late = |at: Instant| deadline.is_some_and(|deadline| deadline <= at);
        let timeout = step.timeout.filter(|_| role == Role::Own);
        let terms = Terms { timeout, deadline, cancel: None, journal: Some((journal, key)) };
        let retry = step.retry.filter(|_| role == Role::Own);
        let (mut input, mut attempts, mut effects, mut has_started) = (input, 0, Effects::default(), false);
        let mut error = loop {
            let given = match &mut input {
                _ if is_late(Instant::now()) => break past_deadline("before the step could start"),
                Err(error) => break error.clone(),
                Ok(input) if retry.is_some() => input.clone(),
                Ok(input) => input.take(),
            };
            if is_risky && !std::mem::replace(&mut has_started, true) {
                journal.write(key, &Entry::Started)?;
            }
            let mut reply = nest.call(skill, given, terms);
            attempts += 1;
            effects.is_spent = reply.meta.is_spent && !is_idempotent;
            effects.is_in_doubt |= reply.meta.is_spent && !(skill.workflow().is_some() && journal.take_undone(key));
            report.call_id = Some(std::mem::take(&mut reply.meta.call_id));
            (report.duration_ms, report.attempts) = (Some(reply.meta.duration_ms), (attempts > 1).then_some(attempts));
            let error = match std::mem::replace(&mut reply.outcome, Ok(Value::Null)) {
                // Before the reply is dropped, which waits for its cell.
                Ok(result) => {
                    journal.write(key, &Entry::Done(to_raw_value(&result).expect("a result is JSON")))?;
                    return Ok(Ending::Done(result));
                }
                Err(error) => error,
            };
            drop(reply);
            let again = retry.filter(|retry| attempts < retry.attempts.get() && is_worth_retrying(&error));
            match again.map(|retry| Instant::now() + back_off(retry, attempts)).filter(|at| !is_late(*at)) {
                Some(_) if effects.is_spent => {
                    let hint =
                        "It may have had its side effect, so it was not tried again. `idempotent: true` allows that.";
                    break Error { hint: error.hint.clone().or(Some(hint.into())), ..error };
                }
                Some(at) if !lock(&self.state).is_stopped => {
                    if let Err(cancelled) = wait(None, nest.call.cancel, Some(at)) {
                        break cancelled;
                    }
                }
                _ => break error,
            }
        };
        let is_cancelled = nest.call.cancel.is_some_and(|cancel| cancel.is_set());
        let is_over = error.code == ErrorCode::Timeout && is_late(Instant::now() + crate::attempt::TIMER_STEP);
        let stand_in = step.stand_in.as_ref().filter(|_| role == Role::Own);
        let stands_in = stand_in.is_some_and(|action| self.may_stand_in(action, effects));
        if let Some(action) = stand_in.filter(|_| !stands_in) {
            error.message +=
                &format!("; {} was not called in its place, since it may have had its side effect", action.skill);
            error.hint.get_or_insert_with(|| "`idempotent: true` allows that.".into());
        }
        let is_handled = match role {
            _ if is_cancelled => false,
            Role::Undo => false,
            _ if is_over => step.on_failure == OnFailure::Undo,
            _ => step.on_failure != OnFailure::Fail || stands_in,
        };
        if is_handled {
            let (code, message) = (error.code.as_str().into(), error.message.clone());
            journal.write(key, &Entry::Failed { code, message, effects })?;
        } else if has_started && !effects.is_spent {
            journal.write(key, &Entry::Cleared)?;
        }
        Ok(Ending::Failed { error, is_handled, effects })
    }

    fn report(&self, mut report: StepReport, ending: &Ending) {
        (report.status, report.error) = match ending {
            Ending::Done(_) => ("succeeded", None),
            Ending::Skipped => ("skipped", None),
            Ending::Failed { error, .. } => ("failed", Some(error.code.clone())),
            Ending::Items(_) | Ending::NotRun => return,
        };
        lock(&self.state).reports.push(report);
    }
}
