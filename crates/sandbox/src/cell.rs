//! A cell for one call.

use std::os::fd::OwnedFd;

use crate::init::Init;
use crate::script::{Action, Script};
use crate::seccomp::Filter;
use crate::streams::Pipes;
use crate::supervise::{Supervisor, Until};
use crate::tree::Tree;
use crate::{Call, Error, Finished, Plan};

/// Fresh namespaces with the system view in them, waiting for one program. Dropping it ends everything inside.
pub struct Cell {
    supervisor: Supervisor,
    tree: Tree,
}

impl Cell {
    /// Returns at once. The cell goes on building itself while the caller works out the plan.
    pub fn start() -> Result<Self, Error> {
        let init = Init::start()?;
        let mut tree = Tree::new();
        // First, so that the program's process confines itself while the tree is being built.
        let mut script = Script::default();
        script.push(Action::Spawn, "", Filter::OneCall.program(), 0, 0);
        script.0.extend(tree.take_script().0);
        let pipes = Pipes::new()?;
        init.send(&script, &pipes.inner());
        Ok(Self { supervisor: Supervisor::new(init, pipes.into_streams())?, tree })
    }

    /// Takes over feeding the program. The pipe does not block.
    pub fn take_input(&mut self) -> Option<OwnedFd> {
        self.supervisor.streams.input.take()
    }

    /// Takes over reading its output and its log, which then have no limit. The pipes do not block.
    pub fn take_outputs(&mut self) -> [Option<OwnedFd>; 2] {
        [self.supervisor.streams.output.take(), self.supervisor.streams.log.take()]
    }

    /// Runs the plan to its end. Dropping the cell afterwards waits for the kernel to take it down.
    pub fn run(&mut self, plan: &Plan, call: Call<'_>) -> Result<Finished, Error> {
        let Self { supervisor, tree } = self;
        let (mut script, environment) = tree.complete(plan);
        script.push(Action::Enter, "", &[], 0, 0);
        script.start(&plan.process, &[], &environment, &plan.limits, false)?;
        supervisor.init.send(&script, &[]);
        supervisor.denials.built = std::mem::take(&mut tree.built).into();
        let finished = supervisor.run(Until::End, &plan.limits, call)?;
        supervisor.init.dismiss();
        Ok(finished)
    }
}
