//! Runs a permitted call: finds its interpreter, speaks its protocol, and says what became of it.

mod attach;
mod calls;
mod cells;
mod compiled;
mod failure;
mod helper;
mod interpreter;
mod last_words;
mod launch;
mod logs;
mod missing;
mod network;
mod numbers;
mod packages;
mod programs;
mod reply;
mod rig;
mod typescript;
mod violations;
mod warm;
mod wasm;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};
use skillcell_contract::threads::lock;
use skillcell_contract::{Contract, Protocol, Result, Secret, Violation};
use skillcell_egress::{Egress, Note};
use skillcell_policy::Permit;
use skillcell_sandbox::{Call, Cancel, End, Finished, Outside};

pub use calls::CallSkill;
pub use cells::{Cells, Spent};
pub use failure::sandbox_hint;
pub use interpreter::Interpreters;
pub use launch::{Launch, time_limit};
pub use logs::LogLine;
pub use packages::{Environment, UndeclaredImport, remove_environments, undeclared_imports};
pub use rig::{Debugger, Rig};
pub use skillcell_sandbox::serve_if_helper;
pub use violations::MAX_VIOLATIONS;

use calls::Calls;
use logs::Log;
use violations::Violations;
use warm::Warm;

pub struct Run<'a> {
    pub permit: &'a Permit<'a>,
    /// The permit's contract. Warm cells belong to one `Arc` and one caller.
    pub skill: &'a Arc<Contract>,
    pub caller: &'a str,
    /// Those that the permit asks for.
    pub secrets: &'a [Secret],
    pub interpreters: &'a Interpreters,
    pub call_id: &'a str,
    /// For this call alone, in a warm cell too.
    pub variables: &'a [(&'static str, String)],
    /// In place of the manifest's.
    pub timeout: Option<Duration>,
    /// For the whole call. Unlike the time limit, it counts the installing of packages.
    pub deadline: Option<Instant>,
    pub cancel: Option<&'a Cancel>,
    /// Whether an installation goes on when this call ends, for the calls after it.
    pub is_served: bool,
    /// What a handler finds in `context.cache`.
    pub cache: Option<&'a Map<String, Value>>,
    /// What answers a handler's `context.call`.
    pub call_skill: Option<&'a CallSkill<'a>>,
    pub rig: Option<&'a Rig>,
}

/// A call whose program has answered or ended.
pub struct Outcome {
    /// Not yet checked against the output schema.
    pub result: Result<Value>,
    pub cost: Option<Value>,
    pub violations: Vec<Violation>,
    /// The keys of `context.cache` that the handler set, or deleted.
    pub cache_changes: Vec<(String, Option<Value>)>,
    pub cell: Spent,
}

impl Run<'_> {
    /// Does what the first call would have to: finds the interpreter, compiles, and installs packages.
    pub fn prepare(self, on_log: &mut dyn FnMut(LogLine)) -> Result<()> {
        match Launch::new(self.permit, &[], self.interpreters, self.cancel)?.environment {
            Some(environment) if !environment.is_installed() => packages::install(&self, &environment, on_log),
            _ => Ok(()),
        }
    }

    /// An error is ours or the host's. The skill's own is in the outcome.
    pub fn in_cell(self, cells: &Cells, on_log: &mut dyn FnMut(LogLine)) -> Result<Outcome> {
        let contract = self.permit.contract;
        let may_be_warm = contract.warm && self.rig.is_none_or(|rig| rig.debugger.is_none());
        let warm = cells.pool.as_ref().filter(|_| may_be_warm).map(|pool| Warm::new(&self, pool)).transpose()?;
        let cold_launch;
        let launch = match &warm {
            Some(warm) => warm.launch(),
            None => {
                cold_launch = self.launch(self.cancel)?;
                &cold_launch
            }
        };
        if let Some(environment) = launch.environment.as_ref().filter(|environment| !environment.is_installed()) {
            packages::install(&self, environment, on_log)?;
            return self.in_cell(cells, on_log);
        }
        let input = launch::standard_input(&self);
        let time = launch::time_limit(contract, self.timeout);
        let deadline = self.deadline.into_iter().fold(Instant::now() + time, Instant::min);
        let lease = warm.as_ref().and_then(|warm| warm.take(&self, deadline));
        let mut cell = Spent { scratch: None, _cold: None, warm: lease };

        let kept = cell.warm.as_mut().and_then(|lease| lease.kept_egress()?.take());
        let mut egress = kept.inspect(Egress::resume).or_else(|| launch.network.open());
        let is_result = matches!(contract.protocol, Protocol::Command { .. } | Protocol::Script { .. });
        let (mut log, mut passed_log) = (Log::new(on_log, &launch.mask, is_result), None);
        let left = deadline.saturating_duration_since(Instant::now());
        let plan = || launch.plan_with(self.variables);
        let mut run = |network: Option<&mut (dyn Outside + 'static)>| {
            let call = Call {
                input: &input,
                time: left,
                awaits_end: self.permit.may_write(),
                cancel: self.cancel,
                network,
                on_log: &mut |chunk| log.push(chunk),
            };
            match warm.as_ref().zip(cell.warm.as_mut()) {
                Some((warm, lease)) => warm.run(&self, lease, call),
                None => match (cell._cold.insert(cells.cold()?), contract.attached_call()) {
                    (cold, Some(script)) => attach::run(cold, &plan(), call, &launch.mask, script.stdin.is_none()).map(
                        |(finished, tail)| {
                            passed_log = Some(tail);
                            finished
                        },
                    ),
                    (cold, None) => cold.run(&plan(), call).map_err(failure::sandbox_error),
                },
            }
        };
        let finished = match self.call_skill {
            Some(call_skill) => Calls::new(call_skill, &launch.mask, deadline)?.during(&mut egress, run),
            None => run(egress.as_mut().map(|egress| egress as _)),
        };
        let log = passed_log.unwrap_or(log.finish());
        let finished = finished.map_err(|error| missing::explain_start(error, &launch.plan))?;

        let network_notes =
            egress.map(|egress| cell.hang_up(egress, finished.end, deadline, self.cancel)).unwrap_or_default();
        for note in &network_notes {
            if let Note::Failed(what) = note {
                on_log(LogLine::new("warn", launch.mask.text(&format!("skillcell {what}"))));
            }
        }
        Ok(self.conclude(launch, finished, &log, &network_notes, time, cell))
    }

    fn conclude(
        &self,
        launch: &Launch,
        finished: Finished,
        log: &str,
        network_notes: &[Note],
        time: Duration,
        mut cell: Spent,
    ) -> Outcome {
        let mask = &launch.mask;
        let mut notes = reply::Notes::default();
        let mut read = |status, output: &[u8]| reply::read(self.permit, status, output, log, &mut notes);
        let result = match finished.end {
            // An error quotes the output only in part, and could cut a secret in two.
            End::Exited(status) => read(status, &finished.output).map_err(|error| match mask.bytes(&finished.output) {
                Cow::Owned(masked) => read(status, &masked).err().unwrap_or(error),
                Cow::Borrowed(_) => error,
            }),
            end => Err(failure::stopped(end, &launch.plan.limits, time, log)),
        };
        let mut violations = Violations::new(self.permit, launch, network_notes);
        violations.add(&finished.denials, true);
        let mut result = result.map_err(|error| match &finished.scratch {
            Some(scratch) if finished.end.is_by_itself() => mask.error(violations.explain(error, log, &scratch.view)),
            _ => mask.error(error),
        });
        if self.permit.contract.is_only_instructions() {
            result = result.map_err(failure::without_manifest);
        }
        let mut violations = violations.into_list();
        violations.iter_mut().for_each(|violation| mask.string(&mut violation.target));
        result.iter_mut().for_each(|result| mask.value(result));
        cell.scratch = finished.scratch;
        let reply::Notes { cost, cache_changes } = notes;
        Outcome { result, cost, violations, cache_changes, cell }
    }
}
