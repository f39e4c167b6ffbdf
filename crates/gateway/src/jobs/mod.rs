//! Calls that go on in the background, each on a thread of its own, and private to their caller.

mod job;
mod shared;

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;
use skillcell_contract::{Error, ErrorCode, Result, text};
use skillcell_harness::LogLine;
use skillcell_harness::shared::Redis;

pub use job::{Job, Progress, Status};

use crate::util::{STACK_BYTES, busy, lock, not_found, sha256};
use crate::{Caller, Gateway, Invocation};

/// How long a finished job is kept, unless its room is needed.
pub const JOB_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_RUNNING_FOR_CALLER: usize = 64;
const MAX_RUNNING: usize = 1024;
/// The replies that are kept. Each counts as at least `MIN_WEIGHT`, which bounds their number too.
const MAX_KEPT_BYTES: usize = 256 << 20;
const MIN_WEIGHT: usize = 16 << 10;

pub struct Jobs {
    gateway: Weak<Gateway>,
    table: Mutex<Table>,
    shared: Option<Arc<shared::SharedJobs>>,
}

#[derive(Default)]
struct Table {
    callers: HashMap<Arc<str>, Owned>,
    running: usize,
    kept_bytes: usize,
    swept: Option<Instant>,
}

#[derive(Default)]
struct Owned {
    jobs: HashMap<String, Arc<Job>>,
    /// The oldest first.
    finished: VecDeque<Kept>,
    kept_bytes: usize,
}

struct Kept {
    id: String,
    expires: Instant,
    weight: usize,
}

impl Jobs {
    pub(crate) fn new(gateway: Weak<Gateway>, redis: Option<Arc<Redis>>) -> Self {
        Self { gateway, table: Mutex::default(), shared: redis.map(shared::SharedJobs::start) }
    }

    /// Returns at once. An error means that there is no job; what goes wrong later is the job's reply.
    /// `held` is dropped when the job ends.
    pub(crate) fn start(
        &self,
        held: impl Send + 'static,
        caller: &Caller,
        skill: &str,
        input: Value,
        idempotency_key: Option<&str>,
    ) -> Result<Arc<Job>> {
        let gateway = self.gateway.upgrade().ok_or_else(crate::calls::shutting_down)?;
        let catalogue = gateway.catalogue();
        let name = crate::gateway::find(&catalogue, caller, skill)?.name.clone();
        let order = idempotency_key.map(|key| sha256(&serde_json::json!([key, skill, input]).to_string()));
        let running = gateway.calls.enter(None)?;
        let job = Arc::new(Job::new(name, order, &running.cancel));
        let mut published = None;
        if let Some(shared) = &self.shared {
            if let Some(same) = shared.repeated(&caller.name, &job)? {
                return Ok(same);
            }
            published = Some(shared.publish(&caller.name, &job, !gateway.effects(&catalogue)(skill).any)?);
        }
        let (started, owner) = (Arc::clone(&job), Arc::clone(&caller.name));
        let (caller, skill, key) = (caller.clone(), skill.to_owned(), idempotency_key.map(str::to_owned));
        let work = move || {
            let on_log = |line: &LogLine| job.note(line);
            let invocation = Invocation { on_log: Some(&on_log), idempotency_key: key.as_deref(), cancel: None };
            let reply =
                catch_unwind(AssertUnwindSafe(|| gateway.perform(&running, &caller, &skill, input, invocation)))
                    .unwrap_or_else(|_| {
                        gateway.refuse(&caller, &skill, Error::unexpected("finish the job", "a panic"))
                    });
            drop(held);
            let finished = job::Finished::new(&reply);
            // Before anyone hears of the end, so that they find room for their next job.
            gateway.jobs.table().retire(&caller.name, &job.id, finished.bytes(), Instant::now());
            published.into_iter().for_each(|published| published.finish(&finished));
            job.finish(finished);
        };
        let mut table = self.table();
        if let Some(same) = table.repeated(&owner, &started) {
            return Ok(same);
        }
        table.check_room(&owner)?;
        let spawned = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
        spawned.map_err(|error| busy(ErrorCode::ServiceUnavailable, format!("cannot start a job: {error}")))?;
        table.add(owner, Arc::clone(&started));
        Ok(started)
    }

    pub fn get(&self, caller: &Caller, id: &str) -> Result<Arc<Job>> {
        let job = match (self.table().callers.get(&caller.name).and_then(|owned| owned.jobs.get(id)), &self.shared) {
            (None, Some(shared)) => Err(shared),
            (own, _) => Ok(own.cloned()),
        };
        job.or_else(|shared| shared.get(&caller.name, id))?.ok_or_else(|| {
            not_found(format!("you have no job `{}`", text::shorten(id, 80)))
                .with_hint("A finished job is kept for up to an hour, and not across a restart.")
        })
    }

    /// The newest first.
    pub fn list(&self, caller: &Caller) -> Result<Vec<Arc<Job>>> {
        let owned = self.table().callers.get(&caller.name).map(|owned| owned.jobs.values().cloned().collect());
        let mut jobs: Vec<Arc<Job>> = owned.unwrap_or_default();
        if let Some(shared) = &self.shared {
            let mut others = shared.list(&caller.name)?;
            others.retain(|other| !jobs.iter().any(|own| own.id == other.id));
            jobs.append(&mut others);
        }
        jobs.sort_by_key(|job| std::cmp::Reverse(job.created));
        Ok(jobs)
    }

    pub(crate) fn any_awaits_fetch(&self, patience: Duration) -> bool {
        self.table().callers.values().flat_map(|owned| owned.jobs.values()).any(|job| job.awaits_fetch(patience))
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        let mut table = lock(&self.table);
        table.expire(Instant::now());
        table
    }
}

impl Table {
    /// The job that a retry asks for again. Whether one that failed may run again is the harness's to say.
    fn repeated(&self, caller: &str, retry: &Job) -> Option<Arc<Job>> {
        let order = retry.order.as_ref()?;
        let stands = |job: &Job| matches!(job.status(), Status::Running | Status::Succeeded);
        self.callers.get(caller)?.jobs.values().find(|job| job.order.as_ref() == Some(order) && stands(job)).cloned()
    }

    fn check_room(&self, caller: &str) -> Result<()> {
        let running = self.callers.get(caller).map_or(0, |owned| owned.jobs.len() - owned.finished.len());
        if running >= MAX_RUNNING_FOR_CALLER {
            return Err(busy(ErrorCode::RateLimitExceeded, format!("you have {running} unfinished jobs, the limit")));
        }
        if self.running >= MAX_RUNNING {
            return Err(busy(ErrorCode::ServiceUnavailable, format!("the gateway has {MAX_RUNNING} unfinished jobs")));
        }
        Ok(())
    }

    fn add(&mut self, caller: Arc<str>, job: Arc<Job>) {
        self.running += 1;
        self.callers.entry(caller).or_default().jobs.insert(job.id.clone(), job);
    }

    fn retire(&mut self, caller: &str, id: &str, bytes: usize, now: Instant) {
        let weight = bytes.max(MIN_WEIGHT);
        // Whoever keeps the most makes the room, so that one caller cannot push out another's replies.
        while self.kept_bytes + weight > MAX_KEPT_BYTES
            && let Some(freed) = self.callers.values_mut().max_by_key(|owned| owned.kept_bytes).and_then(Owned::forget)
        {
            self.kept_bytes -= freed;
        }
        if let Some(owned) = self.callers.get_mut(caller) {
            owned.finished.push_back(Kept { id: id.to_owned(), expires: now + JOB_LIFETIME, weight });
            owned.kept_bytes += weight;
            self.kept_bytes += weight;
            self.running -= 1;
        }
    }

    fn expire(&mut self, now: Instant) {
        if self.swept.is_some_and(|swept| now < swept + Duration::from_secs(1)) {
            return;
        }
        self.swept = Some(now);
        self.callers.retain(|_, owned| {
            while owned.finished.front().is_some_and(|oldest| oldest.expires <= now) {
                self.kept_bytes -= owned.forget().unwrap_or(0);
            }
            !owned.jobs.is_empty()
        });
    }
}

impl Owned {
    /// Drops the oldest finished job, and returns its weight.
    fn forget(&mut self) -> Option<usize> {
        let oldest = self.finished.pop_front()?;
        self.jobs.remove(&oldest.id);
        self.kept_bytes -= oldest.weight;
        Some(oldest.weight)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(table: &mut Table, caller: &str) -> String {
        let job = Arc::new(Job::new("sample".into(), None, &crate::calls::new_cancel().unwrap()));
        table.add(caller.into(), Arc::clone(&job));
        job.id.clone()
    }

    #[test]
    fn only_finished_jobs_expire() {
        let (mut table, now) = (Table::default(), Instant::now());
        let (finished, running) = (add(&mut table, "a"), add(&mut table, "b"));
        table.retire("a", &finished, 10, now);
        table.expire(now + JOB_LIFETIME / 2);
        assert!(table.callers["a"].jobs.contains_key(&finished));
        table.expire(now + JOB_LIFETIME);
        assert!(!table.callers.contains_key("a") && table.callers["b"].jobs.contains_key(&running));
        assert_eq!((table.kept_bytes, table.running), (0, 1));
    }

    #[test]
    fn a_caller_with_large_replies_pushes_out_only_its_own() {
        let (mut table, now) = (Table::default(), Instant::now());
        let modest = add(&mut table, "modest");
        table.retire("modest", &modest, 10, now);
        for _ in 0..20 {
            let id = add(&mut table, "greedy");
            table.retire("greedy", &id, 60 << 20, now);
            assert!(table.kept_bytes <= MAX_KEPT_BYTES && table.callers["greedy"].jobs.contains_key(&id));
        }
        assert!(table.callers["modest"].jobs.contains_key(&modest));
    }
}
