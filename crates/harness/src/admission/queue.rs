//! Counts running calls, and hands free slots to waiting ones: by turns among skills, and among each skill's callers.
//!
//! A limit that skills share never holds back a skill that has no part in it. So slow skills can fill the server's
//! or a caller's limit, and every other skill still runs.

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroU32;
use std::sync::Arc;

use skillcell_contract::{ErrorCode, Result};

use crate::Limits;
use crate::wait::overloaded;

/// Between two calls of its methods, no call that waits could run.
pub(super) struct Queue<W> {
    pub limits: Arc<Limits>,
    pub waiting: u32,
    running: Tally,
    /// Only of skills with a call that runs or waits.
    lanes: HashMap<String, Lane<W>>,
    /// The skills with a waiting call, next first.
    turns: VecDeque<String>,
    /// Tells a waiter that it has a slot, or that it lost its place.
    tell: fn(W, bool),
}

struct Lane<W> {
    /// The concurrency in the manifest of the latest call.
    declared: Option<NonZeroU32>,
    running: Tally,
    waiting: u32,
    /// The callers with a waiting call, next first.
    turns: VecDeque<(String, VecDeque<W>)>,
}

#[derive(Default)]
struct Tally {
    all: u32,
    by_caller: HashMap<String, u32>,
}

impl Tally {
    fn of(&self, caller: &str) -> u32 {
        self.by_caller.get(caller).copied().unwrap_or_default()
    }

    fn add(&mut self, caller: &str) {
        self.all += 1;
        *self.by_caller.entry(caller.to_owned()).or_default() += 1;
    }

    fn remove(&mut self, caller: &str) {
        self.all -= 1;
        match self.by_caller.get_mut(caller) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.by_caller.remove(caller)),
        }
    }
}

impl<W> Lane<W> {
    fn has_room(&self, skill: &str, server: &Tally, limits: &Limits) -> bool {
        self.running.all == 0
            || self.running.all < limits.skill_concurrency(skill, self.declared)
                && server.all < limits.server_concurrency()
    }

    fn has_room_for(&self, caller: &str, server: &Tally, limits: &Limits) -> bool {
        self.running.of(caller) == 0 || server.of(caller) < limits.caller_concurrency(caller)
    }
}

impl<W> Queue<W> {
    pub fn new(limits: Arc<Limits>, tell: fn(W, bool)) -> Self {
        Self { limits, waiting: 0, running: Tally::default(), lanes: HashMap::new(), turns: VecDeque::new(), tell }
    }

    pub fn set_limits(&mut self, limits: Arc<Limits>) {
        self.limits = limits;
        self.hand_out();
    }

    /// Each skill that has calls, with how many run and how many wait.
    pub fn loads(&self) -> Vec<(String, u32, u32)> {
        self.lanes.iter().map(|(skill, lane)| (skill.clone(), lane.running.all, lane.waiting)).collect()
    }

    /// Whether the call got a slot without waiting.
    pub fn start(&mut self, skill: &str, declared: Option<NonZeroU32>, caller: &str) -> bool {
        if self.lanes.get_mut(skill).is_some_and(|lane| std::mem::replace(&mut lane.declared, declared) != declared) {
            self.hand_out();
        }
        let empty = || Lane { declared, running: Tally::default(), waiting: 0, turns: VecDeque::new() };
        let lane = self.lanes.entry(skill.to_owned()).or_insert_with(empty);
        let may_start =
            lane.has_room(skill, &self.running, &self.limits) && lane.has_room_for(caller, &self.running, &self.limits);
        if may_start {
            lane.running.add(caller);
            self.running.add(caller);
        }
        may_start
    }

    /// Queues a call that could not start. In a full queue it takes the last place of a caller that has many more.
    pub fn join(&mut self, skill: &str, caller: &str, waiter: W) -> Result<()> {
        let lane = &self.lanes[skill];
        let is_server_full = self.waiting >= self.limits.server_queue() && lane.waiting > 0;
        if is_server_full || lane.waiting >= self.limits.skill_queue(skill) || self.limits.server_queue() == 0 {
            let own = lane.turns.iter().find(|(name, _)| name == caller).map_or(0, |(_, calls)| calls.len());
            let longest = lane.turns.iter().enumerate().max_by_key(|(_, (_, calls))| calls.len());
            let full = if lane.waiting >= self.limits.skill_queue(skill) { lane.waiting } else { self.waiting };
            match longest.map(|(turn, (_, calls))| (turn, calls.len())) {
                Some((turn, length)) if length > own + 1 => (self.tell)(self.take(skill, turn, length - 1), false),
                _ if 2 * own > full as usize => return Err(super::crowded_out(skill)),
                _ if lane.has_room(skill, &self.running, &self.limits) => {
                    let message = format!("this caller has too many calls running, and the queue for {skill} is full");
                    return Err(overloaded(ErrorCode::RateLimitExceeded, message));
                }
                _ => return Err(overloaded(ErrorCode::ServiceUnavailable, format!("the queue for {skill} is full"))),
            }
        }
        let lane = self.lanes.get_mut(skill).expect("a call waits only behind one of its skill");
        match lane.turns.iter_mut().find(|(name, _)| name == caller) {
            Some((_, calls)) => calls.push_back(waiter),
            None => lane.turns.push_back((caller.to_owned(), [waiter].into())),
        }
        self.turns.extend((lane.waiting == 0).then(|| skill.to_owned()));
        lane.waiting += 1;
        self.waiting += 1;
        Ok(())
    }

    pub fn leave(&mut self, skill: &str, caller: &str, is_it: impl Fn(&W) -> bool) {
        let turns = &self.lanes[skill].turns;
        if let Some(turn) = turns.iter().position(|(name, _)| name == caller)
            && let Some(place) = turns[turn].1.iter().position(is_it)
        {
            self.take(skill, turn, place);
        }
    }

    pub fn finish(&mut self, skill: &str, caller: &str) {
        let lane = self.lanes.get_mut(skill).expect("a running call has a lane");
        lane.running.remove(caller);
        self.running.remove(caller);
        if lane.running.all == 0 && lane.waiting == 0 {
            self.lanes.remove(skill);
        }
        self.hand_out();
    }

    fn hand_out(&mut self) {
        while let Some((skill_turn, turn)) = self.next() {
            let skill = self.turns.remove(skill_turn).expect("it was just found");
            let lane = self.lanes.get_mut(&skill).expect("a waiting call has a lane");
            let (caller, calls) = lane.turns.remove(turn).expect("it was just found");
            lane.running.add(&caller);
            self.running.add(&caller);
            let last = lane.turns.len();
            lane.turns.push_back((caller, calls));
            self.turns.push_back(skill.clone());
            (self.tell)(self.take(&skill, last, 0), true);
        }
    }

    /// The turns of the skill and the caller whose call can start.
    fn next(&self) -> Option<(usize, usize)> {
        self.turns.iter().enumerate().find_map(|(skill_turn, skill)| {
            let lane = Some(&self.lanes[skill]).filter(|lane| lane.has_room(skill, &self.running, &self.limits))?;
            let turn = lane.turns.iter().position(|(caller, _)| lane.has_room_for(caller, &self.running, &self.limits));
            Some((skill_turn, turn?))
        })
    }

    fn take(&mut self, skill: &str, turn: usize, place: usize) -> W {
        let lane = self.lanes.get_mut(skill).expect("a waiting call has a lane");
        let waiter = lane.turns[turn].1.remove(place).expect("it was just found");
        if lane.turns[turn].1.is_empty() {
            lane.turns.remove(turn);
        }
        lane.waiting -= 1;
        self.waiting -= 1;
        if lane.waiting == 0 {
            self.turns.retain(|other| other != skill);
        }
        waiter
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    type Verdict = Rc<Cell<Option<bool>>>;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

        #[test]
        fn limits_hold_and_no_skill_starves(steps in prop::collection::vec((0..5, 0..3usize, 0..3usize, 0..99usize), 0..200)) {
            let limits = r#"{"server": {"concurrency": 5, "queue": 6},
                "defaults": {"skill": {"concurrency": 3, "queue": 4}, "caller": {"concurrency": 2}}}"#;
            let limits = Arc::new(serde_json::from_str(limits).unwrap());
            let mut queue = Queue::new(limits, |verdict: Verdict, is_admitted| assert!(verdict.replace(Some(is_admitted)).is_none()));
            let mut calls: Vec<(&str, &str, Verdict)> = Vec::new();
            let ends = std::iter::repeat_n((0, 0, 0, 0), steps.len());
            for (action, skill, caller, which) in steps.into_iter().chain(ends) {
                if action > 1 {
                    let (skill, caller, verdict) = (["a", "b", "c"][skill], ["x", "y", "z"][caller], Verdict::default());
                    verdict.set(queue.start(skill, None, caller).then_some(true));
                    if verdict.get().is_some() || queue.join(skill, caller, Rc::clone(&verdict)).is_ok() {
                        calls.push((skill, caller, verdict));
                    }
                } else if !calls.is_empty() {
                    let (skill, caller, verdict) = calls.remove(which % calls.len());
                    match verdict.get() {
                        Some(_) => queue.finish(skill, caller),
                        None => queue.leave(skill, caller, |other| Rc::ptr_eq(other, &verdict)),
                    }
                }
                calls.retain(|call| call.2.get() != Some(false));
                let count = |skill, state| calls.iter().filter(|call| call.0 == skill && call.2.get() == state).count();
                let counts = ["a", "b", "c"].map(|skill| (count(skill, Some(true)), count(skill, None)));
                for (running, waiting) in counts {
                    prop_assert!(running <= 3 && waiting <= 4 && (waiting == 0 || running > 0));
                }
                prop_assert_eq!(counts.iter().map(|count| count.0).sum::<usize>(), queue.running.all as usize);
                prop_assert_eq!(counts.iter().map(|count| count.1).sum::<usize>(), queue.waiting as usize);
                prop_assert!(queue.running.all <= 5 + 2 && queue.waiting <= 6 + 2 && queue.next().is_none());
            }
            prop_assert!(queue.lanes.is_empty() && queue.turns.is_empty() && queue.running.by_caller.is_empty());
        }
    }
}
