//! A candidate between its plan and its switch. Nothing that it runs gets more than the plan showed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell_contract::folders::make_folder;
use skillcell_contract::{Contract, Error, Permission, Result};
use skillcell_harness::{Call, Need, Skill};
use skillcell_store::{Choice, Staging};

use crate::Installer;

pub(crate) struct Pending<'a> {
    pub choice: Choice,
    pub contract: Arc<Contract>,
    /// What the plan asks for. A path above the workspace is not among them: only a call can tell where that is.
    pub needs: Vec<Need>,
    /// Empty, so that nothing depends on the folder that the user happens to be in.
    workspace: PathBuf,
    scratch: &'a Staging,
}

fn is_inside(need: &Need, scratch: &Staging) -> bool {
    matches!(need, Need::Read(path) | Need::Write(path) if Path::new(path).starts_with(scratch.path()))
}

impl Installer<'_> {
    pub(crate) fn pending<'s>(
        &self,
        choice: &Choice,
        loaded: Option<Skill>,
        scratch: &'s Staging,
    ) -> Result<Pending<'s>> {
        let contract = loaded.map_or_else(|| self.store().load_before_trust(choice).map(Arc::new), Ok)?;
        let climbs = |asked: &Permission| match asked {
            Permission::Read(path) | Permission::Write(path) => path.split('/').filter(|step| *step == "..").count(),
            _ => 0,
        };
        // Only a health check leaves anything there.
        let own = contract.health_check.as_ref().map(|_| format!("{}-{}", contract.name, contract.version));
        // Deep enough that `..` stays inside.
        let workspace = scratch
            .path()
            .join(own.unwrap_or("empty".into()))
            .join("w/".repeat(contract.asks().iter().map(climbs).max().unwrap_or(0)));
        make_folder(&workspace).map_err(|error| Error::unexpected("make a workspace", error))?;
        let mut needs = self.harness.unapproved(&contract, &Call { workspace: Some(&workspace), ..Call::new("") })?;
        needs.retain(|need| !is_inside(need, scratch));
        Ok(Pending { choice: choice.clone(), contract, needs, workspace, scratch })
    }

    /// Call it only once the plan is approved.
    pub(crate) fn prepare(&self, pending: &Pending<'_>, checks_health: bool) -> Result<()> {
        // Most are never run, and which packages one needs depends on the script.
        if pending.contract.runs_scripts() {
            return Ok(());
        }
        let was_shown = |need: &Need| pending.needs.contains(need) || is_inside(need, pending.scratch);
        let approve = |_: &str, needs: &[Need]| Ok(needs.iter().all(was_shown));
        let call = Call {
            workspace: Some(&pending.workspace),
            approve: &approve,
            on_log: self.on_log,
            ..Call::new("install")
        };
        let without_flags = |error| Error { remedy: Box::default(), ..error };
        self.harness.prepare(&pending.contract, &call).map_err(without_flags)?;
        if !checks_health {
            return Ok(());
        }
        let (contract, Contract { name, version, .. }) =
            (self.store().load_before_trust(&pending.choice)?, &*pending.contract);
        self.harness.check_health(contract, &call).map_err(without_flags).map_err(|error| Error {
            message: format!("{name} {version} was not installed, because its health check failed: {}", error.message),
            hint: error.hint.or_else(|| Some("`--skip-health-check` installs it anyway.".into())),
            ..error
        })
    }
}
