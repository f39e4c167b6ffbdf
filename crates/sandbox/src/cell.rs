//! A cell for one call.

use std::os::fd::{AsFd, OwnedFd};

use crate::init::Init;
use crate::script::{Action, Script};
use crate::seccomp::Filter;
use crate::streams::{Pipes, Streams};
use crate::supervise::{Supervisor, Until};
use crate::tree::Tree;
use crate::{Call, Error, Finished, Isolation, Plan};

/// A confined process with the system view around it, waiting for one program. Dropping it ends everything inside.
pub struct Cell {
    supervisor: Supervisor,
    tree: Tree,
    /// The program's ends of its streams, in case the cell has to be built again at the other level.
    inner_streams: Vec<OwnedFd>,
    /// Whether it keeps its level, whatever the other cells have.
    is_fixed: bool,
    /// The first process of an attempt at the other level. The kernel takes it down while the call runs.
    _abandoned: Option<Init>,
}

impl Cell {
    /// Returns at once. The cell goes on building itself while the caller works out the plan.
    pub fn start() -> Result<Self, Error> {
        let (streams, inner_streams) = Pipes::new()?.split();
        let (supervisor, tree) = begin_at_current_level(&inner_streams, streams)?;
        Ok(Self { supervisor, tree, inner_streams, is_fixed: false, _abandoned: None })
    }

    /// At this level and no other, whatever was demanded.
    pub fn start_at(isolation: Isolation) -> Result<Self, Error> {
        let (streams, inner_streams) = Pipes::new()?.split();
        let (supervisor, tree) = begin(Init::start(isolation)?, &inner_streams, streams)?;
        Ok(Self { supervisor, tree, inner_streams, is_fixed: true, _abandoned: None })
    }

    /// Takes over feeding the program. The pipe does not block.
    pub fn take_input(&mut self) -> Option<OwnedFd> {
        self.supervisor.streams.input.take()
    }

    /// Takes over reading its output and its log, which then have no limit. The pipes do not block.
    /// A signal that cancels the call is then passed on first, and the program has a moment to end by itself.
    pub fn take_outputs(&mut self) -> [Option<OwnedFd>; 2] {
        self.supervisor.streams.are_taken = true;
        [self.supervisor.streams.output.take(), self.supervisor.streams.log.take()]
    }

    /// Runs the plan to its end. Dropping the cell afterwards waits for the kernel to take it down.
    pub fn run(&mut self, plan: &Plan, mut call: Call<'_>) -> Result<Finished, Error> {
        if !self.is_fixed && self.supervisor.init.isolation != Isolation::current() {
            let streams = std::mem::take(&mut self.supervisor.streams);
            self.supervisor.init.dismiss();
            let supervisor;
            (supervisor, self.tree) = begin_at_current_level(&self.inner_streams, streams)?;
            self._abandoned = Some(std::mem::replace(&mut self.supervisor, supervisor).init);
        }
        let isolation = self.supervisor.init.isolation;
        let finished = match self.run_here(plan, call.again()) {
            Err(error) if !self.is_fixed && isolation.gives_way(&error, self.supervisor.handles.is_none()) => {
                // What was written of the input is still in the pipe.
                call.input = call.input.get(self.supervisor.streams.input_bytes..).unwrap_or_default();
                return self.run(plan, call);
            }
            finished => finished,
        };
        if !self.is_fixed && finished.as_ref().is_ok_and(|finished| finished.end.is_by_itself()) {
            isolation.settle();
        }
        self.inner_streams.clear();
        finished
    }

    fn run_here(&mut self, plan: &Plan, call: Call<'_>) -> Result<Finished, Error> {
        let Self { supervisor, tree, .. } = self;
        let (steps, environment) = tree.complete(plan);
        let mut script = supervisor.lay_out(plan, steps, std::mem::take(&mut tree.built).into())?;
        script.start(&plan.process, &[], &environment, &plan.limits, false)?;
        supervisor.init.send(&script, &[]);
        let finished = supervisor.run(Until::End, &plan.limits, call)?;
        supervisor.init.dismiss();
        Ok(finished)
    }
}

fn begin_at_current_level(inner_streams: &[OwnedFd], streams: Streams) -> Result<(Supervisor, Tree), Error> {
    let isolation = Isolation::current();
    match Init::start(isolation) {
        Err(error) if isolation.gives_way(&error, true) => begin_at_current_level(inner_streams, streams),
        init => begin(init?, inner_streams, streams),
    }
}

fn begin(init: Init, inner_streams: &[OwnedFd], streams: Streams) -> Result<(Supervisor, Tree), Error> {
    let mut tree = Tree::new();
    // First, so that the program's process confines itself while the tree is being built.
    let mut script = Script::default();
    script.push(Action::Spawn, "", Filter::OneCall.program(init.isolation), 0, 0);
    if init.isolation == Isolation::Namespaces {
        script.0.extend(tree.take_script().0);
    }
    init.send(&script, &inner_streams.iter().map(AsFd::as_fd).collect::<Vec<_>>());
    Ok((Supervisor::new(init, streams)?, tree))
}
