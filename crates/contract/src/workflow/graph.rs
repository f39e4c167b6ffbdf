//! The order of the steps, which comes from their references.

use std::collections::BTreeSet;

use super::read::flaw;
use super::template::Read;
use super::{Action, ERROR, Workflow};
use crate::schema::Flaw;
use crate::text;

impl Workflow {
    /// What a step reads of the input and of outputs. Each comes with whether the step's own call is made of it.
    pub(super) fn reads_of(&self, index: usize) -> Vec<(Read<'_>, bool)> {
        let (step, at) = (&self.steps[index], |key| format!("/steps/{index}/{key}"));
        let starts_with = |read: &Read<'_>, name: Option<&str>| name.is_some() && read.root() == name;
        let list = step.for_each.iter().flat_map(|list| list.reads(&at("for_each")));
        let condition = step.condition.iter().flat_map(|condition| condition.reads(&at("if")));
        let others = (condition.map(|read| Read { is_optional: true, ..read }))
            .chain(step.stand_in.iter().flat_map(Action::reads).filter(|read| !starts_with(read, Some(ERROR))))
            .chain(step.undo.iter().flat_map(Action::reads).filter(|read| !starts_with(read, step.output.as_deref())));
        let inner = step.action.reads().into_iter().map(|read| (read, true)).chain(others.map(|read| (read, false)));
        let inner = inner.filter(|(read, _)| !read.root().is_some_and(|name| step.is_local(name)));
        list.map(|read| (read, true)).chain(inner).collect()
    }

    /// `afters` has each step's `after`.
    pub(super) fn connect(&mut self, afters: &[Vec<String>]) -> Result<(), Flaw> {
        // For each step, those before it, and where that is said.
        let mut edges: Vec<Vec<(usize, String)>> = Vec::new();
        for (index, after) in afters.iter().enumerate() {
            let (mut before, mut needs) = (Vec::new(), BTreeSet::new());
            for (read, is_own) in self.reads_of(index) {
                if let Some(&source) = read.root().and_then(|name| self.outputs.get(name)) {
                    needs.extend((is_own && !read.is_optional).then_some(source));
                    before.push((source, read.at));
                }
            }
            for (place, name) in after.iter().enumerate() {
                let at = format!("/steps/{index}/after/{place}");
                let Some(source) = self.steps.iter().position(|step| step.name == *name) else {
                    let nearest = text::nearest(name, self.steps.iter().map(|step| step.name.as_str()));
                    let fix = nearest.map_or("Name one of the steps.".into(), |name| format!("Did you mean `{name}`?"));
                    return flaw(at, format!("no step is called `{name}`"), fix);
                };
                before.push((source, at));
            }
            let step = &mut self.steps[index];
            step.waits_for = Vec::from_iter(before.iter().map(|(source, _)| *source).collect::<BTreeSet<_>>());
            step.needs = Vec::from_iter(needs);
            edges.push(before);
        }
        self.set_stages().map_err(|waiting| self.describe_cycle(&waiting, &edges))
    }

    /// For each step, those that wait for it.
    pub fn followers(&self) -> Vec<Vec<usize>> {
        let mut followers = vec![Vec::new(); self.steps.len()];
        for (index, step) in self.steps.iter().enumerate() {
            step.waits_for.iter().for_each(|source| followers[*source].push(index));
        }
        followers
    }

    /// Fails with how many steps each would wait for for ever.
    fn set_stages(&mut self) -> Result<(), Vec<usize>> {
        let followers = self.followers();
        let mut waiting: Vec<usize> = self.steps.iter().map(|step| step.waits_for.len()).collect();
        let mut ready: Vec<usize> = (0..waiting.len()).filter(|index| waiting[*index] == 0).collect();
        while let Some(index) = ready.pop() {
            for &follower in &followers[index] {
                self.steps[follower].stage = self.steps[follower].stage.max(self.steps[index].stage + 1);
                waiting[follower] -= 1;
                ready.extend((waiting[follower] == 0).then_some(follower));
            }
        }
        if waiting.iter().all(|count| *count == 0) { Ok(()) } else { Err(waiting) }
    }

    /// Every step that is stuck waits for another that is, so following them comes round.
    fn describe_cycle(&self, waiting: &[usize], edges: &[Vec<(usize, String)>]) -> Flaw {
        let next = |index: usize| edges[index].iter().find(|(source, _)| waiting[*source] > 0).expect("it is stuck");
        let stuck = waiting.iter().position(|count| *count > 0).expect("one is stuck");
        let inside = (0..waiting.len()).fold(stuck, |index, _| next(index).0);
        let mut cycle: Vec<usize> =
            std::iter::successors(Some(inside), |index| Some(next(*index).0).filter(|it| *it != inside)).collect();
        let first = (0..cycle.len()).min_by_key(|place| cycle[*place]).unwrap_or_default();
        cycle.rotate_left(first);
        let name = |index: &usize| format!("`{}`", self.steps[*index].name);
        let others: Vec<String> = cycle[1..].iter().chain(&cycle[..1]).map(name).collect();
        let message = format!("a cycle: {} waits for {}", name(&cycle[0]), others.join(", which waits for "));
        let fix = "Remove one of these references. An output hides a field of the input that has the same name.";
        (next(cycle[0]).1.clone(), crate::document::Problem::new(message, fix))
    }
}

impl Action {
    fn reads(&self) -> Vec<Read<'_>> {
        self.input.reads(&self.input_at)
    }
}

impl Read<'_> {
    pub fn root(&self) -> Option<&str> {
        self.keys.first().map(String::as_str)
    }
}
