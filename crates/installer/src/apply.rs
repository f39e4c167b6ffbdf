//! Takes verified candidates the rest of the way. Until the last step, what was installed is untouched.

use std::collections::BTreeSet;

use skillcell_contract::{Error, ErrorCode, Permission, Result, text};
use skillcell_harness::Need;
use skillcell_store::{Choice, Installation};

use crate::fetch::Candidate;
use crate::pending::Pending;
use crate::review::Review;
use crate::{Installer, Plan, Skipped, Step};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Install,
    /// The lock has decided whose skill has each name.
    Reproduce,
    RollBack,
}

impl Installer<'_> {
    /// `pin` writes a project's files, once the versions are on its shelf.
    pub(crate) fn apply(
        &self,
        candidates: &[Candidate],
        skipped: Vec<Skipped>,
        purpose: Purpose,
        pin: impl FnOnce() -> Result<()>,
    ) -> Result<Plan> {
        let plan = self.shelve(candidates, skipped, purpose)?;
        pin()?;
        self.settle(&Vec::from_iter(candidates.iter().map(|it| &it.choice)), purpose)?;
        Ok(plan)
    }

    /// Installs them for a user. A project goes on using what its lock pins.
    pub(crate) fn shelve(&self, candidates: &[Candidate], skipped: Vec<Skipped>, purpose: Purpose) -> Result<Plan> {
        self.keep_staged()?;
        let mut plan = Plan { publishers: self.new_publishers(candidates)?, skipped, steps: Vec::new() };
        let (scratch, mut all) = (self.store().staging()?, Vec::new());
        for Candidate { choice, left_out, own_name, loaded, .. } in candidates {
            let pending = self.pending(choice, loaded.clone(), &scratch)?;
            let mut step = Step { left_out: left_out.clone(), ..self.step(&pending, purpose)? };
            step.warnings.extend(own_name.iter().map(|own| format!("its own name, {own}, is another skill's")));
            plan.steps.push(step);
            all.push(pending);
        }
        if plan.takes_approval() && !(self.confirm)(&plan)? {
            let names = Vec::from_iter(
                plan.steps.iter().filter(|it| it.changed || it.takes_approval).map(|it| it.name.as_str()),
            );
            let message =
                format!("nothing was changed, for want of approval for {}", text::shorten(&names.join(", "), 300));
            let error = Error::new(ErrorCode::PermissionDenied, message).with_remedy(["--yes"]);
            return Err(error.with_details(serde_json::json!({ "skills": plan.steps })));
        }
        for (pending, step) in all.iter().zip(&plan.steps) {
            // A rollback is for when things are failing, which the old version's check may notice too.
            self.prepare(pending, step.changed && purpose != Purpose::RollBack && !self.options.skips_health_check)?;
        }
        if !plan.publishers.is_empty() {
            self.shelf().accept(|accepted| accepted.publishers.extend(plan.publishers.clone()))?;
        }
        self.harness.approve(all.iter().map(|pending| (&*pending.contract, &pending.needs[..])))?;
        // Before the switch, so that a server that has not heard of it yet still finds what it replaces.
        plan.steps.iter().try_for_each(|step| self.store().collect(&step.name))?;
        // Until the lock is written, what it pins must stay.
        let pinned = plan.steps.iter().filter(|_| self.project.is_some()).map(|step| self.current(&step.name));
        let (pinned, choices) = (pinned.collect::<Result<Vec<_>>>()?, Vec::from_iter(all.iter().map(|it| &it.choice)));
        self.switch(&choices, purpose, &pinned, &mut plan.steps)?;
        Ok(plan)
    }

    /// Once a project's lock pins them, what they replace need not stay.
    pub(crate) fn settle(&self, choices: &[&Choice], purpose: Purpose) -> Result<()> {
        if self.project.is_some() { self.switch(choices, purpose, &[], &mut []) } else { Ok(()) }
    }

    fn new_publishers(&self, candidates: &[Candidate]) -> Result<Vec<(String, String)>> {
        let Some(project) = &self.project else { return Ok(Vec::new()) };
        let (accepted, mut new) = (self.shelf().accepted()?.publishers, Vec::new());
        let signers = || candidates.iter().filter_map(|candidate| candidate.choice.installation.package.as_ref());
        for (id, name) in project.publishers()? {
            if signers().any(|it| it.publisher == id)
                && !accepted.contains_key(&id)
                && self.store().publisher(&id)?.is_none()
            {
                new.push((id, name));
            }
        }
        Ok(new)
    }

    fn step(&self, pending: &Pending<'_>, purpose: Purpose) -> Result<Step> {
        let Choice { name, installation: new, shelf, .. } = &pending.choice;
        let (record, current) = (shelf.record(name)?, self.current(name)?);
        self.check_clash(name, &record, new, purpose)?;
        // A lock that a teammate has changed no longer names what is here.
        let previous = current.as_ref().or(record.current());
        // What one source was allowed says nothing of another.
        let is_kin = |old: &&Installation| old.source(name) == new.source(name);
        let held: BTreeSet<Permission> =
            previous.into_iter().filter(is_kin).flat_map(|it| it.permissions.clone()).collect();
        let added: Vec<Permission> = Permission::beyond(&new.permissions, &held).cloned().collect();
        let was_approved =
            record.versions.iter().filter(is_kin).any(|old| old.package.is_some() && old.package == new.package);
        let widens = !was_approved && added.iter().any(|added| !matches!(added, Permission::ReadArgument(_)));

        // No signature vouches for what a changed lock brings in, and it would have the grants of what it replaces.
        let is_only_pinned = purpose == Purpose::Reproduce && new.is_unsigned() && !was_approved;

        let needs = &pending.needs;
        let Review { warnings, hidden } =
            if was_approved { Review::default() } else { Review::of(&pending.contract, self.store())? };
        let plain = |text: String| text.replacen(" ./", " ", 1).trim_end_matches(['/', '*']).to_owned();
        let shown: BTreeSet<String> = added.iter().map(|added| plain(added.to_string())).collect();
        let becomes_current = self.project.is_some() || purpose == Purpose::RollBack;
        Ok(Step {
            name: name.clone(),
            version: new.version.clone(),
            current: new.version.clone(),
            changed: !record.versions.contains(new) || becomes_current && current.as_ref() != Some(new),
            previous: previous.map(|previous| previous.version.clone()),
            digest: new.package.as_ref().map(|id| id.digest.clone()),
            publisher: new.package.as_ref().map(|id| id.publisher.clone()),
            signer: new
                .package
                .as_ref()
                .filter(|_| !new.is_unsigned())
                .map(|id| self.store().describe_publisher(&id.publisher)),
            source: new.origin.to_string(),
            attestation: new.attestation.clone(),
            removed: Permission::beyond(&held, &new.permissions).cloned().collect(),
            kept: new.permissions.iter().filter(|permission| !added.contains(permission)).cloned().collect(),
            also_needs: needs
                .iter()
                .map(Need::to_string)
                .filter(|need| !shown.contains(&plain(need.clone())))
                .collect(),
            takes_approval: widens || !needs.is_empty() || !hidden.is_empty() || is_only_pinned,
            provenance: new.provenance().cloned(),
            is_new_content: previous.is_none_or(|previous| previous.package != new.package),
            script_limits: Some((pending.contract.timeout_ms, pending.contract.memory_mb))
                .filter(|_| pending.contract.runs_scripts()),
            warnings,
            hidden_characters: hidden,
            added,
            left_out: Vec::new(),
            granted: self.harness.granted(&pending.contract)?.added.iter().map(|flag| flag.join(" ")).collect(),
        })
    }
}
