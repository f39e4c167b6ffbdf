//! Cells that are built before their calls, each for one skill and one caller.

mod blueprint;
mod budget;
mod pool;
mod shelf;

use std::time::Instant;

use skillcell_contract::Result;
use skillcell_sandbox::{Call, Finished};

pub(crate) use pool::Pool;
pub(crate) use shelf::Lease;

use crate::failure::sandbox_error;
use crate::{Launch, Run, launch};
use pool::Choice;

/// A call that may be served warm.
pub(crate) struct Warm(Choice);

impl Warm {
    pub fn new(run: &Run<'_>, pool: &std::sync::Arc<Pool>) -> Result<Self> {
        pool.choose(run).map(Self)
    }

    pub fn launch(&self) -> &Launch {
        &self.0.launch
    }

    /// A cell with the call's paths in it. `None` sends the call to a cold cell, which names whatever is wrong.
    pub fn take(&self, run: &Run<'_>, deadline: Instant) -> Option<Lease> {
        let Choice { shelf, layer, .. } = &self.0;
        let mut lease = shelf.take(deadline, run.cancel)?;
        if !layer.is_empty() {
            let time = deadline.saturating_duration_since(Instant::now());
            if lease.cell().attach(layer, time, run.cancel).is_err() {
                lease.retire();
                return None;
            }
        }
        Some(lease)
    }

    pub fn run(&self, run: &Run<'_>, lease: &mut Lease, call: Call<'_>) -> Result<Finished> {
        let arguments = launch::call_arguments(run.permit)?;
        let header = self.0.shelf.blueprint.header(&arguments, run.variables);
        let joined = (!header.is_empty()).then(|| [&header, call.input].concat());
        let input = joined.as_deref().unwrap_or(call.input);
        lease
            .cell()
            .run(&arguments, run.variables, Call { input, on_log: &mut *call.on_log, ..call })
            .map_err(sandbox_error)
    }
}
