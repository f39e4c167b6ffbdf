//! Finds each call its shelf of warm cells, and keeps all of them within the budget.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};

use skillcell_contract::{Contract, Destination, Package, Protocol, Result, RuntimeKind, Secret};
use skillcell_policy::Scope;
use skillcell_sandbox::View;

use super::blueprint::{Blueprint, Stamp, stamps};
use super::budget::{Budget, Claim};
use super::shelf::{IDLE_LIFE, Kept, Shelf};
use crate::{Environment, Launch, Run, launch, lock};

/// Pairs of a skill and a caller. Further ones stay cold.
const MAX_PAIRS: usize = 10_000;
const MAX_SHELVES_A_PAIR: usize = 8;
/// How long the programs that a call was given are trusted to be the same, when all that it was granted is.
const PROGRAMS_LIFE: Duration = Duration::from_secs(1);
const TENDING_INTERVAL: Duration = Duration::from_millis(250);
/// A cell is evicted only for one that is worth this much more, since building is not free.
const EVICTION_MARGIN: f64 = 1.5;

pub(crate) struct Pool {
    pub(super) is_rehearsal: bool,
    budget: Arc<Budget>,
    /// By the contract's address and the caller.
    pairs: Mutex<HashMap<(usize, String), Pair>>,
    /// The shelves that have cells.
    stocked: Mutex<Vec<Weak<Shelf>>>,
    tending: Once,
}

struct Pair {
    /// Keeps the address from being given out again.
    skill: Weak<Contract>,
    /// The last used comes last.
    shelves: Vec<Arc<Shelf>>,
    recent: Option<Arc<Recent>>,
}

/// What the pair's last call came to, if its input had no part in that.
struct Recent {
    made: Instant,
    had_variables: bool,
    view: View,
    folder: PathBuf,
    names: [Vec<String>; 2],
    hosts: Vec<Destination>,
    secrets: Vec<Secret>,
    rig: Option<crate::Rig>,
    packages: Vec<Package>,
    stamps: Vec<Stamp>,
    launch: Arc<Launch>,
    shelf: Arc<Shelf>,
}

pub(super) struct Choice {
    pub launch: Arc<Launch>,
    pub shelf: Arc<Shelf>,
    pub layer: View,
}

impl Pool {
    pub fn new(memory_bytes: Option<u64>, is_rehearsal: bool) -> Arc<Self> {
        let budget = Budget::new(memory_bytes);
        Arc::new(Self {
            is_rehearsal,
            budget,
            pairs: Mutex::default(),
            stocked: Mutex::default(),
            tending: Once::new(),
        })
    }

    pub(super) fn choose(self: &Arc<Self>, run: &Run<'_>) -> Result<Choice> {
        self.tending.call_once(|| self.start_tending());
        let scope: &Scope<'_> = run.permit;
        let key = (Arc::as_ptr(run.skill).addr(), run.caller.to_owned());
        let is_command = matches!(scope.contract.protocol, Protocol::Command { .. });
        let is_plain = scope.path_arguments.is_empty() && !scope.may_write() && !is_command;
        let recent = lock(&self.pairs).get(&key).and_then(|pair| pair.recent.clone());
        if let Some(recent) = recent.filter(|recent| is_plain && recent.fits(run)) {
            launch::check_input(scope)?;
            return Ok(Choice { launch: recent.launch.clone(), shelf: recent.shelf.clone(), layer: View::default() });
        }

        let launch = Arc::new(run.launch(run.cancel.filter(|_| self.is_rehearsal))?);
        // Before the blueprint's, so that a change in between is seen by the next call.
        let scope_stamps = is_plain.then(|| checked_each_call(scope, &launch));
        let (blueprint, layer) = Blueprint::new(scope, &launch, !run.variables.is_empty());
        let mut pairs = lock(&self.pairs);
        if pairs.len() >= MAX_PAIRS && !pairs.contains_key(&key) {
            return Ok(Choice { launch, shelf: Shelf::new(blueprint, self), layer });
        }
        let new_pair = || Pair { skill: Arc::downgrade(run.skill), shelves: Vec::new(), recent: None };
        let pair = pairs.entry(key).or_insert_with(new_pair);
        let shelf = match pair.shelves.iter().rposition(|shelf| shelf.blueprint == blueprint) {
            Some(index) => pair.shelves.remove(index),
            None => Shelf::new(blueprint, self),
        };
        pair.shelves.push(shelf.clone());
        let displaced = (pair.shelves.len() > MAX_SHELVES_A_PAIR).then(|| pair.shelves.remove(0));
        let recent = scope_stamps.map(|stamps| Recent::new(run, stamps, launch.clone(), shelf.clone()));
        let earlier = std::mem::replace(&mut pair.recent, recent.map(Arc::new));
        drop(pairs);
        displaced.iter().flat_map(|shelf| std::iter::from_fn(|| shelf.evict())).for_each(Kept::discard);
        drop(earlier);
        Ok(Choice { launch, shelf, layer })
    }

    /// Claims room for a cell of `shelf`, if need be from cells that are worth less.
    pub(super) fn make_room(&self, shelf: &Arc<Shelf>, bytes: u64, worth: f64) -> Option<Claim> {
        let claim = loop {
            match self.budget.claim(bytes) {
                Some(claim) => break claim,
                None => self.evict_below(worth / EVICTION_MARGIN)?.discard(),
            }
        };
        let (mut stocked, shelf) = (lock(&self.stocked), Arc::downgrade(shelf));
        if !stocked.iter().any(|known| known.ptr_eq(&shelf)) {
            stocked.push(shelf);
        }
        Some(claim)
    }

    fn evict_below(&self, worth: f64) -> Option<Kept> {
        let with_worth = self.stocked().into_iter().filter_map(|shelf| Some((shelf.worth_of_idle()?, shelf)));
        with_worth.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|(least, _)| *least < worth)?.1.evict()
    }

    fn stocked(&self) -> Vec<Arc<Shelf>> {
        lock(&self.stocked).iter().filter_map(Weak::upgrade).collect()
    }

    fn start_tending(self: &Arc<Self>) {
        let pool = Arc::downgrade(self);
        std::thread::spawn(move || {
            while pool.upgrade().map(|pool| pool.tend()).is_some() {
                std::thread::sleep(TENDING_INTERVAL);
            }
        });
    }

    fn tend(&self) {
        self.stocked().iter().flat_map(|shelf| shelf.tend()).for_each(drop);
        while self.budget.is_exceeded() && self.evict_below(f64::INFINITY).is_some() {}
        let shelves = self.stocked();
        lock(&self.stocked).retain(|shelf| shelf.upgrade().is_some_and(|shelf| !shelf.is_empty()));
        drop(shelves);
        let is_over = |pair: &Pair| {
            pair.skill.strong_count() == 0
                || pair.shelves.last().is_none_or(|last| last.last_call().elapsed() > IDLE_LIFE)
        };
        // Their cells end after the lock is free again.
        let _over: Vec<_> = lock(&self.pairs).extract_if(|_, pair| is_over(pair)).collect();
    }
}

/// What was granted, and a compiled module, since its cache may be deleted at any time.
fn checked_each_call(scope: &Scope<'_>, launch: &Launch) -> Vec<Stamp> {
    stamps(scope, if scope.contract.runtime.kind == RuntimeKind::Wasm { &launch.plan.view } else { &scope.view })
}

impl Recent {
    fn new(
        &Run { permit: scope, secrets, variables, rig, .. }: &Run<'_>,
        stamps: Vec<Stamp>,
        launch: Arc<Launch>,
        shelf: Arc<Shelf>,
    ) -> Self {
        Self {
            made: Instant::now(),
            had_variables: !variables.is_empty(),
            view: scope.view.clone(),
            folder: scope.surroundings.folder().to_owned(),
            names: [&scope.commands, &scope.variables]
                .map(|names| names.iter().map(|name| (*name).to_owned()).collect()),
            hosts: scope.reach.hosts.clone(),
            secrets: secrets.into(),
            rig: rig.cloned(),
            packages: scope.packages.to_vec(),
            stamps,
            launch,
            shelf,
        }
    }

    fn fits(&self, &Run { permit: scope, secrets, variables, rig, .. }: &Run<'_>) -> bool {
        self.made.elapsed() < PROGRAMS_LIFE
            && self.had_variables != variables.is_empty()
            && self.view == scope.view
            && self.folder == scope.surroundings.folder()
            && self.names[0] == scope.commands
            && self.names[1] == scope.variables
            && self.hosts == scope.reach.hosts
            && self.secrets == secrets
            && self.rig.as_ref() == rig
            && self.packages == *scope.packages
            && self.launch.environment.as_ref().is_none_or(Environment::is_installed)
            && self.stamps == checked_each_call(scope, &self.launch)
            && self.launch.sources.are_unchanged()
    }
}
