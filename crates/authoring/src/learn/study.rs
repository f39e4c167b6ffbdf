//! Finds what samples need: adds permissions until they have no violation, and then takes away each that they can do without.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use skillcell_contract::{Contract, Hosts, PathAccess, Permission, Result, Secret, Violation};

use super::trial::{Print, observable};
use crate::Tester;
use crate::cases::Case;
use crate::scratch::is_outside;
use crate::sources::{Sources, is_secret_name};
use crate::suite::let_clock_move;
use crate::tester::Seen;

/// A script that stops at its first denial shows one need in each.
const MAX_ROUNDS: usize = 60;

#[derive(Default)]
pub(crate) struct Lesson {
    pub added: BTreeSet<Permission>,
    pub removed: BTreeSet<Permission>,
    /// What only the user can let a sample have.
    pub untried: BTreeSet<Permission>,
    /// The fields that turned out to name files.
    pub path_fields: BTreeMap<String, PathAccess>,
    /// What a trial is given for those, which is no part of the proposal.
    pub of_fields: BTreeSet<Permission>,
    /// How each sample ended, at last.
    pub ends: Vec<Seen>,
    /// Whether the same input gave two results.
    pub varies: bool,
    pub notes: BTreeSet<String>,
}

impl Tester<'_> {
    pub(crate) fn study(&self, contract: &Contract, cases: &mut [Case]) -> Result<Lesson> {
        let (mut lesson, sources) = (Lesson::default(), Sources::read(contract));
        self.add_what_is_stated(contract, &sources, cases, &mut lesson);
        let guesses = self.guess_reads(contract, &sources, cases);
        lesson.added.extend(guesses.0.keys().cloned());
        let any_host = contract
            .sandbox
            .allowed_network
            .iter()
            .filter(|host| host.hosts == Hosts::AnyPublic && !self.reaches_out());
        lesson.removed.extend(any_host.cloned().map(Permission::Net));
        if self.reaches_out() {
            cases.iter_mut().for_each(|case| case.recorded.clear());
        }

        let mut print = Print::new();
        for _ in 0..MAX_ROUNDS {
            let (ends, known) =
                (self.round(&lesson, cases, &mut print)?, (lesson.added.clone(), lesson.of_fields.clone()));
            for (case, seen) in cases.iter_mut().zip(&ends) {
                // A refused write to a file is blamed on its folder too, which only a rename or a removal needs.
                let all = &seen.meta.violations;
                let is_blamed = |folder: &Violation| {
                    all.iter().any(|file| {
                        file.kind == folder.kind && Path::new(&file.target).parent() == Some(folder.target.as_ref())
                    })
                };
                all.iter()
                    .filter(|it| !is_blamed(it))
                    .try_for_each(|it| self.take_in(contract, it, case, &mut lesson))?;
            }
            lesson.ends = ends;
            if (&lesson.added, &lesson.of_fields) == (&known.0, &known.1) {
                break;
            }
        }
        for violation in lesson.ends.iter().flat_map(|seen| &seen.meta.violations).filter(|_| lesson.untried.is_empty())
        {
            lesson.notes.insert(format!("no permission is proposed for its try to {}", self.describe(violation)));
        }
        for (case, seen) in cases.iter().zip(&lesson.ends).filter(|(case, _)| !case.expect.wants_failure()) {
            lesson.notes.extend(
                seen.outcome
                    .as_ref()
                    .err()
                    .map(|error| format!("`{}` ended in {error}, so it may need more", case.name)),
            );
        }

        let_clock_move(&lesson.ends);
        let mut again = Print::new();
        self.round(&lesson, cases, &mut again)?;
        lesson.varies = print.iter().zip(&again).any(|(first, second)| first.0.is_ok() && first.0 != second.0);
        // A sample that stopped early says nothing of what the rest of the skill needs.
        let is_complete =
            lesson.notes.is_empty() && lesson.untried.is_empty() && lesson.ends.iter().any(|seen| seen.outcome.is_ok());
        if !is_complete {
            lesson.removed.clear();
        }
        let was_tried =
            |permission: &Permission| is_complete && !matches!(permission, Permission::Write(path) if is_outside(path));
        // Guesses first, so that none takes the place of a declared glob.
        for permission in guesses.0.keys().cloned().chain(observable(&contract.sandbox).into_iter().filter(was_tried)) {
            let was_added = lesson.added.remove(&permission);
            if !was_added && !lesson.removed.insert(permission.clone()) {
                continue;
            }
            self.round(&lesson, cases, &mut again)?;
            match (print == again, was_added) {
                (true, _) => {}
                (false, true) => drop(lesson.added.insert(permission)),
                (false, false) => drop(lesson.removed.remove(&permission)),
            }
        }
        for files in cases.iter_mut().map(|case| &mut case.given.files).filter(|files| files.shadowed.is_some()) {
            guesses.tidy(&lesson.added, files);
        }
        let all = lesson.added.clone();
        lesson.added.retain(|one| !all.iter().any(|other| other != one && makes_needless(other, one)));
        Ok(lesson)
    }

    /// The user's own flags, and the variables in the code, whose reading cannot be observed.
    fn add_what_is_stated(&self, contract: &Contract, sources: &Sources, cases: &[Case], lesson: &mut Lesson) {
        let (grants, sandbox) = (&self.user.grants, &contract.sandbox);
        let secrets: Vec<_> = grants
            .secrets
            .iter()
            .filter(|secret| !sandbox.optional_secrets.contains(&secret.name))
            .flat_map(|secret| secret.spellings())
            .collect();
        let flags = [
            (&grants.read, Permission::Read as fn(String) -> Permission),
            (&grants.write, Permission::Write),
            (&grants.commands, Permission::Command),
            (&grants.env, Permission::Env),
            (&secrets, Permission::Secret),
            (&grants.packages, Permission::Package),
        ];
        let flags = flags.into_iter().flat_map(|(values, kind)| values.iter().cloned().map(kind));
        let asked = contract.asks();
        let hosts = grants.hosts.iter().cloned().map(Permission::Net);
        lesson.added.extend(flags.chain(hosts).filter(|flag| !asked.contains(flag)));
        let is_known = |name: &String| {
            sandbox.declares(name) || grants.env.contains(name) || grants.secrets.iter().any(|own| own.name == *name)
        };
        let given = cases.iter().flat_map(|case| case.given.env.keys().cloned());
        for name in sources
            .variables()
            .into_keys()
            .chain(given)
            .filter(|name| !is_known(name) && Secret::check_name(name).is_ok())
        {
            let is_secret = is_secret_name(&name);
            let permission = if is_secret { Permission::Secret(name) } else { Permission::Env(name) };
            lesson.untried.extend((is_secret && self.reaches_out()).then(|| permission.clone()));
            lesson.added.insert(permission);
        }
    }
}

fn makes_needless(wider: &Permission, other: &Permission) -> bool {
    let holds = |folder: &str, path: &str| folder == "." && !is_outside(path) || Path::new(path).starts_with(folder);
    match (wider, other) {
        (Permission::Write(folder), Permission::Write(path) | Permission::Read(path))
        | (Permission::Read(folder), Permission::Read(path)) => holds(folder, path),
        // A look-up of the name came first, and did not tell the port.
        (Permission::Net(with_port), Permission::Net(bare)) => with_port.hosts == bare.hosts && bare.port.is_none(),
        _ => false,
    }
}
