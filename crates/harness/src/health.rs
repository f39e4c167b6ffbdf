//! What is done with a skill before it is installed: its packages, and its health check.

use std::path::{Component, Path};
use std::sync::Arc;

use serde_json::Value;
use skillcell_contract::{Contract, Error, PathAccess, Result};
use skillcell_policy::{Need, Proposal, Surroundings};
use skillcell_runtime::Run;

use crate::{Call, Harness, Meta, Skill};

impl Harness {
    /// Does now what the first call would: finds the interpreter and commands, compiles, and installs packages.
    pub fn prepare(&self, skill: &Skill, call: &Call<'_>) -> Result<()> {
        if skill.workflow().is_some() {
            return Ok(());
        }
        let (surroundings, granted) = (Surroundings::new(call.workspace, &self.home)?, self.granted(skill)?);
        let grants = granted.with(&call.grants);
        let approve = |needs: &[Need]| (call.approve)(&skill.name, &granted.unapproved(needs, &surroundings));
        let permit = &Proposal::approve_standing(skill, &grants, &surroundings, &approve)?;
        let meta = Meta { skill: skill.name.clone(), ..Meta::default() };
        let run = Run {
            permit,
            skill,
            caller: call.caller,
            secrets: &[],
            interpreters: &self.interpreters,
            call_id: "",
            variables: &[],
            timeout: None,
            deadline: call.deadline,
            cancel: call.cancel,
            is_served: false,
            cache: None,
            call_skill: None,
            rig: None,
        };
        run.prepare(&mut |line| (call.on_log)(&meta, &line))
    }

    /// Refuses a manifest that loads, but has a default, path or glob that no call could use.
    pub fn check_usable(&self, contract: &Contract) -> Result<()> {
        contract.input_schema.check_defaults()?;
        self.check_steps_at_hand(contract)?;
        Proposal::check_patterns(contract, &Surroundings::new(None, &self.home)?)
    }

    /// An ordinary call, if the skill has a health check. Its input is the author's, so `call.approve` must not be
    /// generous. The skill's files that the input names are copied to the workspace.
    pub fn check_health(&self, contract: Contract, call: &Call<'_>) -> Result<()> {
        let Some((contract, input)) = contract.into_health_check() else { return Ok(()) };
        call.workspace.map_or(Ok(()), |workspace| copy_samples(&contract, &input, workspace))?;
        self.call(&Arc::new(contract), input, call).outcome.map(drop)
    }

    /// Takes back the grants of a source that is no longer installed, and deletes its environments.
    pub fn forget(&self, name: &str, source: &str) -> Result<()> {
        skillcell_runtime::remove_environments(&self.home, name, source);
        self.revoke_all(source.to_owned()).map(drop)
    }
}

fn copy_samples(contract: &Contract, input: &Value, workspace: &Path) -> Result<()> {
    let paths = contract.input_schema.admit(&mut input.clone())?;
    let read = paths.iter().filter(|path| path.access == PathAccess::Read).map(|path| Path::new(&path.path));
    let is_below =
        |path: &&Path| path.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir));
    let Some(root) = contract.files.root() else { return Ok(()) };
    // Only a package is sure to hold neither a credential nor a link that leads out.
    let is_own = |path: &Path| {
        let real = root.join(path).canonicalize().unwrap_or_default();
        contract.seal().is_some() || real.starts_with(root) && !real.ancestors().any(skillcell_policy::is_credential)
    };
    let mut pending: Vec<_> =
        read.filter(is_below).filter(|path| path.file_name().is_some()).map(Path::to_owned).collect();
    while let Some(path) = pending.pop() {
        let (from, to) = (root.join(&path), workspace.join(&path));
        let copied = match from.symlink_metadata() {
            Ok(file) if file.is_dir() && is_own(&path) => std::fs::create_dir_all(to).and_then(|()| {
                from.read_dir()?.try_for_each(|entry| entry.map(|entry| pending.push(path.join(entry.file_name()))))
            }),
            Ok(_) if from.is_file() && is_own(&path) => std::fs::create_dir_all(to.parent().unwrap_or(workspace))
                .and_then(|()| std::fs::copy(&from, &to).map(drop)),
            _ => Ok(()),
        };
        copied
            .map_err(|error| Error::unexpected(format_args!("copy {} for the health check", path.display()), error))?;
    }
    Ok(())
}
