//! Runs each step once those before it have ended. Whichever thread ends a step starts the next, so a chain of steps
//! needs no second thread.

use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};
use std::thread::Scope;
use std::time::{Duration, Instant};

use serde_json::Value;
use skillcell_contract::workflow::{OnFailure, Workflow};
use skillcell_contract::{Error, Result};
use skillcell_runtime::LogLine;

use super::StepReport;
use super::journal::Journal;
use super::link::Callees;
use super::step::{Ending, Task};
use crate::nest::Nest;
use crate::{Meta, STACK_BYTES, lock};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Setting<'a> {
    pub nest: &'a Nest<'a>,
    pub workflow: &'a Workflow,
    pub callees: Callees,
    pub input: Value,
    pub journal: &'a Journal,
    /// Of its keys in the journal.
    pub prefix: String,
    /// For its log lines.
    pub meta: Meta,
}

pub(super) struct Schedule<'a> {
    pub setting: Setting<'a>,
    /// For the steps, and for undoing them, which the workflow's own time limit does not cut short.
    pub deadlines: (Instant, Option<Instant>),
    /// By step. Never set for one that has no result.
    pub results: Vec<OnceLock<Value>>,
    /// By step, the list of its `for_each`.
    pub items: Vec<OnceLock<Vec<Value>>>,
    followers: Vec<Vec<usize>>,
    pub state: Mutex<State>,
}

pub(super) struct State {
    ready: VecDeque<Task>,
    /// By step, how many it still waits for.
    waiting: Vec<usize>,
    /// By step, how many items are still open, and the results of the others.
    batches: Vec<(usize, Vec<Option<Value>>)>,
    workers: usize,
    /// Workers that have been started, and have yet to take a task.
    starting: usize,
    ended: usize,
    told: Instant,
    failure: Option<Error>,
    /// No call starts any more, though the journal is still read to its end.
    pub is_stopped: bool,
    must_undo: bool,
    /// What has an `undo`, with its result.
    pub undoable: Vec<(Task, Value)>,
    /// The calls with side effects that finished and have no `undo`, and those that failed and may have had theirs.
    pub lasting: Vec<String>,
    pub in_doubt: Vec<String>,
    pub reports: Vec<StepReport>,
}

pub(super) struct Ended {
    pub outcome: Result<Value>,
    pub reports: Vec<StepReport>,
    pub is_undone: bool,
}

impl<'a> Schedule<'a> {
    pub fn new(setting: Setting<'a>, limit: Instant, deadline: Option<Instant>) -> Self {
        let steps = &setting.workflow.steps;
        let waiting: Vec<usize> = steps.iter().map(|step| step.waits_for.len()).collect();
        let state = State {
            ready: (0..steps.len()).filter(|step| waiting[*step] == 0).map(Task::whole).collect(),
            waiting,
            batches: vec![(0, Vec::new()); steps.len()],
            workers: 1,
            starting: 1,
            ended: 0,
            told: Instant::now(),
            failure: None,
            is_stopped: false,
            must_undo: false,
            undoable: Vec::new(),
            lasting: Vec::new(),
            in_doubt: Vec::new(),
            reports: Vec::new(),
        };
        Self {
            deadlines: (deadline.map_or(limit, |deadline| deadline.min(limit)), deadline),
            results: vec![OnceLock::new(); steps.len()],
            items: vec![OnceLock::new(); steps.len()],
            followers: setting.workflow.followers(),
            state: state.into(),
            setting,
        }
    }

    pub fn run(self, is_undoing: bool) -> Ended {
        {
            let mut state = lock(&self.state);
            (state.is_stopped, state.must_undo) = (is_undoing, is_undoing);
        }
        std::thread::scope(|scope| self.work(scope));
        let mut state = lock(&self.state);
        let (failure, must_undo) = (state.failure.take(), state.must_undo);
        drop(state);
        let (outcome, is_undone) = match failure {
            None if !is_undoing => (self.result(), false),
            Some(error) if !must_undo => (Err(error), false),
            failure => {
                let mut error = failure.unwrap_or_else(|| Error::unexpected("go on", "the run was being undone"));
                let is_undone = self.undo_all(&mut error);
                (Err(error), is_undone)
            }
        };
        Ended { outcome, reports: std::mem::take(&mut lock(&self.state).reports), is_undone }
    }

    fn work<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let mut state = lock(&self.state);
        state.starting -= 1;
        while let Some(task) = state.ready.pop_front() {
            let most = self.setting.workflow.max_parallel;
            while state.starting < state.ready.len()
                && state.workers < most
                && self.setting.nest.has_room(state.workers)
            {
                // Without another thread the steps only take longer.
                let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
                let Ok(_) = builder.spawn_scoped(scope, || self.work(scope)) else { break };
                (state.workers, state.starting) = (state.workers + 1, state.starting + 1);
            }
            drop(state);
            let ending = self.perform(task);
            state = lock(&self.state);
            self.record(&mut state, task, ending);
        }
        state.workers -= 1;
    }

    fn record(&self, state: &mut State, task: Task, ending: Ending) {
        let rule = self.setting.workflow.steps[task.step].on_failure;
        let result = match ending {
            Ending::Done(result) => Some(result),
            Ending::Skipped => None,
            Ending::Items(0) => Some(Value::Array(Vec::new())),
            Ending::Items(count) => {
                state.batches[task.step] = (count, vec![None; count]);
                return state.ready.extend((0..count).map(|item| Task { item: Some(item), ..task }));
            }
            Ending::Failed { is_handled: true, .. } if rule == OnFailure::Continue => task.item.map(|_| Value::Null),
            Ending::Failed { error, is_handled, .. } => {
                state.must_undo |= is_handled && rule == OnFailure::Undo;
                state.failure.get_or_insert_with(|| self.of_step(&self.name(task), error));
                state.is_stopped = true;
                return;
            }
            Ending::NotRun => return,
        };
        let result = match (task.item, &mut state.batches[task.step]) {
            (None, _) => result,
            (Some(item), (open, results)) => {
                (results[item], *open) = (result, *open - 1);
                if *open > 0 {
                    return;
                }
                Some(results.drain(..).flatten().collect())
            }
        };
        if let Some(result) = result.filter(|_| self.setting.workflow.steps[task.step].output.is_some()) {
            self.results[task.step].get_or_init(|| result);
        }
        for &follower in &self.followers[task.step] {
            state.waiting[follower] -= 1;
            state.ready.extend((state.waiting[follower] == 0).then(|| Task::whole(follower)));
        }
        state.ended += 1;
        self.tell_progress(state, task);
    }

    /// For MCP clients and jobs.
    fn tell_progress(&self, state: &mut State, task: Task) {
        let Setting { nest, workflow, meta, .. } = &self.setting;
        if nest.depth == 0 && nest.harness.server.is_some() && state.told.elapsed() >= PROGRESS_INTERVAL {
            state.told = Instant::now();
            let mut line = LogLine::new("info", format!("step {} has ended", workflow.steps[task.step].name));
            line.fields.extend(
                [("progress", state.ended), ("total", workflow.steps.len())]
                    .map(|(key, count)| (key.into(), count.into())),
            );
            (nest.call.on_log)(meta, &line);
        }
    }

    pub fn of_step(&self, name: &str, error: Error) -> Error {
        Error { message: format!("step `{name}` failed: {}", error.message), ..error }
    }

    fn result(&self) -> Result<Value> {
        let Some(template) = &self.setting.workflow.result else {
            let named = self.setting.workflow.steps.iter().zip(&self.results);
            return Ok(named
                .filter_map(|(step, result)| Some((step.output.clone()?, result.get()?.clone())))
                .collect());
        };
        let unfit = |error: Error| {
            let code = skillcell_contract::ErrorCode::InvalidOutput;
            self.setting.nest.owner.locate("/result", Error { code, ..error })
        };
        template.render(&|name| self.named(name)).map(Option::unwrap_or_default).map_err(unfit)
    }

    /// An output, or else a field of the input.
    pub fn named(&self, name: Option<&str>) -> Option<&Value> {
        let Setting { workflow, input, .. } = &self.setting;
        let Some(name) = name else { return Some(input) };
        workflow.outputs.get(name).map_or_else(|| input.get(name), |step| self.results[*step].get())
    }
}
