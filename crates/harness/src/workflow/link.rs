//! What is done before any step runs: its skill is found, its references are checked, and what it asks for is approved.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use skillcell_contract::workflow::Action;
use skillcell_contract::{Contract, Error, ErrorCode, Result};
use skillcell_policy::{Proposal, unapproved};

use crate::course::Course;
use crate::nest::{Callee, MAX_DEPTH, Nest};
use crate::{Call, Harness, Skill};

/// By what the steps call them.
pub(super) type Callees = HashMap<String, Callee>;

impl Nest<'_> {
    pub(super) fn link(&self, owner: &Contract, input: Option<&Value>) -> Result<Callees> {
        let mut callees = Callees::new();
        for action in owner.workflow().into_iter().flat_map(|workflow| workflow.actions()) {
            if !callees.contains_key(&action.skill) {
                let callee = self.find(owner, &action.skill).map_err(|error| owner.locate(&action.skill_at, error))?;
                callees.insert(action.skill.clone(), callee);
            }
        }
        owner.check_steps(&|action: &Action| callees.get(&action.skill).map(|it| &*it.skill), input)?;
        Ok(callees)
    }

    /// Every skill below the owner, by its source and version. The workflows among them are checked on the way.
    fn survey(&self) -> Result<BTreeMap<String, Skill>> {
        let mut all = BTreeMap::new();
        self.descend(self.owner, &mut vec![identity(self.owner)], &mut all).map(|()| all)
    }

    fn descend(&self, owner: &Contract, above: &mut Vec<String>, all: &mut BTreeMap<String, Skill>) -> Result<()> {
        for action in owner.workflow().into_iter().flat_map(|workflow| workflow.actions()) {
            let skill = self.find(owner, &action.skill)?.skill;
            let refuse = |why: String| Err(owner.locate(&action.skill_at, Error::new(ErrorCode::InvalidManifest, why)));
            if above.contains(&identity(&skill)) {
                return refuse(format!("a cycle: {} comes to call itself", skill.name));
            }
            if self.depth + above.len() > MAX_DEPTH {
                return refuse(format!("workflows are nested deeper than the limit of {MAX_DEPTH}"));
            }
            if all.insert(identity(&skill), skill.clone()).is_none() && skill.workflow().is_some() {
                self.link(&skill, None)?;
                above.push(identity(&skill));
                self.descend(&skill, above, all)?;
                above.pop();
            }
        }
        Ok(())
    }
}

fn identity(skill: &Contract) -> String {
    format!("{} {}", skill.source(), skill.version)
}

impl Course<'_> {
    /// Or a workflow would stop halfway, for want of an answer that could have been had at its start.
    pub(super) fn approve_steps(&self, owner: &Skill, nest: &Nest<'_>) -> Result<()> {
        let surroundings = self.harness.surroundings(self.call.workspace)?;
        let skills = nest.survey()?;
        // An editable workflow may have come to call more than it did when it was installed.
        for skill in std::iter::once(owner).chain(skills.values()) {
            let granted = self.harness.grants.current(skill)?;
            let needs = Proposal::standing_needs(skill, &granted.with(&self.call.grants), &surroundings);
            let mut needs = needs.map_err(|error| self.with_grant_hint(error, skill, &[], &surroundings))?;
            // A fallback is asked about when it is needed.
            let is_called = |name: &String| skill.fallback_skill() != Some(name) || skill.calls.contains(name);
            let find = |name: &String| Some(is_called(name).then(|| nest.find(skill, name).ok())??.skill);
            needs.extend(self.harness.borrowed(skill, self.call, &find)?);
            let needs = granted.unapproved(&needs, &surroundings);
            if !needs.is_empty() && !nest.approve(&skill.name, &needs)? {
                return Err(self.with_grant_hint(unapproved(skill, &needs), skill, &needs, &surroundings));
            }
        }
        Ok(())
    }
}

impl Harness {
    /// Checks a workflow as a call would before its first step, and returns every skill that it may come to call.
    pub fn check_workflow(&self, workflow: &Contract, input: Option<&Value>, call: &Call<'_>) -> Result<Vec<Skill>> {
        let nest = Nest::new(self, call, workflow, "", "");
        nest.link(workflow, input)?;
        Ok(nest.survey()?.into_values().collect())
    }

    /// Refuses what works in a workflow's folder, and would not in its package.
    pub fn check_packable(&self, contract: &Contract) -> Result<()> {
        let by_path = contract.workflow().and_then(|workflow| workflow.actions().find(|action| action.is_by_path()));
        by_path.map_or(Ok(()), |it| Err(contract.locate(&it.skill_at, crate::named::path_in_package(&it.skill))))
    }

    /// A workflow's skills may be installed only where it will run, so only those that are here are looked at.
    pub(crate) fn check_steps_at_hand(&self, contract: &Contract) -> Result<()> {
        let Some(workflow) = contract.workflow() else { return Ok(()) };
        let call = Call::new("");
        let nest = Nest::new(self, &call, contract, "", "");
        let found: Callees = workflow
            .actions()
            .filter_map(|it| Some((it.skill.clone(), nest.find(contract, &it.skill).ok()?)))
            .collect();
        contract.check_steps(&|action: &Action| found.get(&action.skill).map(|it| &*it.skill), None)
    }
}
