//! What the supervisor does in one way with namespaces, and in another through a mediator.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use super::Supervisor;
use crate::cgroup::Cgroup;
use crate::mediate::Mediator;
use crate::script::{Action, Script};
use crate::usage::{self, Members};
use crate::{Error, Isolation, Limits, Plan, Resource, View};

impl Supervisor {
    /// Takes the steps that build the rest of the tree, and returns those that are the first process's to carry out.
    pub fn lay_out(&mut self, plan: &Plan, mut steps: Script, built: Arc<View>) -> Result<Script, Error> {
        Cgroup::limit(self.init.cgroup.as_mut(), &plan.limits)?;
        self.denials.built = built.clone();
        if self.init.isolation == Isolation::Namespaces {
            steps.push(Action::Enter, "", &[], 0, 0);
            return Ok(steps);
        }
        let mediator = self.mediator.insert(Mediator::new(&self.init, plan, &steps, built)?.into());
        if !plan.listeners.is_empty() {
            self.listeners.push(mediator.open_gate()?);
        }
        Ok(mediator.rules(&steps))
    }

    fn members(&self) -> Option<Members> {
        match &self.mediator {
            Some(mediator) => Some(mediator.members()),
            None => Some(Members::of_namespace(self.handles.as_ref()?.root.as_fd())),
        }
    }

    /// Besides the first.
    pub fn has_processes(&self, count: usize) -> bool {
        match &self.mediator {
            Some(mediator) => mediator.members().pids.len() == count,
            None => self.processes.as_ref().is_some_and(|processes| processes.count() == Ok(count)),
        }
    }

    pub(super) fn is_full(&self, limits: &Limits) -> bool {
        match &self.mediator {
            Some(mediator) => mediator.scratch_bytes() > limits.scratch_bytes,
            None => self.handles.as_ref().is_some_and(|handles| usage::is_full(handles.scratch.as_fd())),
        }
    }

    pub fn exceeded(&mut self, limits: &Limits) -> Option<Resource> {
        if self.is_full(limits) {
            return Some(Resource::Scratch);
        }
        let members = self.members()?;
        usage::exceeded(self.handles.as_ref()?, limits, members, self.parent.is_some(), &mut self.counted)
    }

    /// The private memory of the cell's processes, and the size of its private files.
    pub fn footprint(&self) -> u64 {
        let Some((handles, members)) = self.handles.as_ref().zip(self.members()) else { return 0 };
        let files = self.mediator.as_ref().map(|mediator| mediator.scratch_bytes());
        usage::footprint(handles.root.as_fd(), members)
            + files.unwrap_or_else(|| usage::used_bytes(handles.scratch.as_fd()))
    }

    pub fn program_time(&self) -> Option<Duration> {
        usage::processor_time(self.handles.as_ref()?.root.as_fd(), self.members()?.program)
    }
}
