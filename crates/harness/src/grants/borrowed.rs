//! What a skill gains by calling others, whose grants were given for the user's own calls.

use std::collections::{BTreeSet, HashSet};

use skillcell_contract::{Contract, Result};
use skillcell_policy::{Need, unapproved};

use super::Granted;
use crate::course::Course;
use crate::recovery::MAX_FALLBACKS;
use crate::{Call, Harness, Skill};

fn callees(skill: &Contract) -> BTreeSet<&String> {
    let steps = skill.workflow().into_iter().flat_map(|it| it.actions()).map(|action| &action.skill);
    steps.chain(&skill.calls).chain(skill.fallback_skill()).collect()
}

impl Harness {
    /// The skill, and all that it may come to call. One that cannot be found cannot be called either.
    pub(crate) fn reachable(&self, skill: &Skill, call: &Call<'_>) -> Vec<Skill> {
        let (mut all, mut seen, mut next) = (vec![skill.clone()], HashSet::new(), 0);
        while let Some(skill) = all.get(next).cloned() {
            let others = callees(&skill).into_iter().filter_map(|name| self.find_named(&skill, name, call).ok());
            all.extend(others.filter(|other| seen.insert((other.source(), other.version.clone()))));
            next += 1;
        }
        all
    }

    pub(crate) fn holds_grants(&self, skill: &Skill) -> Result<bool> {
        self.grants.current(skill).map(|granted| granted.holds_any())
    }

    /// What the calls of `owner` take approval for, beyond what its manifest shows. `find` gives each callee
    /// that counts.
    pub(crate) fn borrowed(
        &self,
        owner: &Contract,
        call: &Call<'_>,
        find: &dyn Fn(&String) -> Option<Skill>,
    ) -> Result<Vec<Need>> {
        // Installing a skill takes approval for all that it calls, and a handler's `calls` always do.
        let is_unseen = |name: &String| owner.installed.is_none() && !owner.calls.contains(name);
        // A fallback gets the same input.
        let next = |skill: &Skill| self.find_named(skill, skill.fallback_skill()?, call).ok();
        let chain = |name: &String| std::iter::successors(find(name), next).take(1 + MAX_FALLBACKS);
        let mut needs = BTreeSet::new();
        for (name, skill) in callees(owner).into_iter().flat_map(|name| chain(name).map(move |it| (name, it))) {
            let is_installed_or_bundled = skill.installed.is_some() || skill.files.root().is_none();
            if skill.runs_scripts() {
                needs.insert(Need::Code(skill.name.clone()));
            } else if is_unseen(name) && is_installed_or_bundled {
                for below in self.reachable(&skill, call) {
                    needs.extend(self.holds_grants(&below)?.then(|| Need::Call(skill.name.clone())));
                }
            }
        }
        Ok(needs.into_iter().collect())
    }
}

impl Course<'_> {
    /// For a handler's `calls`, or a fallback.
    pub(crate) fn approve_borrowed(&mut self, skill: &Contract, names: &[String], granted: &Granted) -> Result<()> {
        let Self { harness, call, .. } = *self;
        let surroundings = harness.surroundings(call.workspace)?;
        let find = |name: &String| names.contains(name).then(|| harness.find_named(skill, name, call).ok())?;
        let needs = harness.borrowed(skill, call, &find)?;
        let mut needs = granted.unapproved(&needs, &surroundings);
        needs.retain(|need| !self.approved.contains(need));
        let is_approved = needs.is_empty() || (call.approve)(&skill.name, &needs)?;
        self.reply.meta.decide_needs(is_approved, "approval", &needs);
        if !is_approved {
            return Err(self.with_grant_hint(unapproved(skill, &needs), skill, &needs, &surroundings));
        }
        self.approved.extend(needs);
        Ok(())
    }
}
