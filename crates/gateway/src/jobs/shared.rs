//! Jobs that every replica can read and cancel. Each runs where it was started.
//!
//! A job is a hash in Redis: `live` while it runs, `cancel` once someone asks, and `head` and `body` when it has ended.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_harness::Meta;
use skillcell_harness::shared::{Redis, key};

use super::job::Finished;
use super::{JOB_LIFETIME, Job, Progress, Status};
use crate::util::lock;

const POLL: Duration = Duration::from_millis(100);
/// Of a caller's jobs, the newest.
const MAX_LISTED: isize = 1000;
/// For the keys that lead to a job, which may run for long.
const INDEX_SECONDS: i64 = 24 * 3600;

pub(super) struct SharedJobs {
    redis: Arc<Redis>,
    own: Mutex<Vec<Weak<Published>>>,
    /// Other replicas' jobs that someone here is looking at, with their keys.
    watched: Mutex<Vec<(String, Weak<Job>)>>,
}

/// A job that runs here.
pub(super) struct Published {
    redis: Arc<Redis>,
    caller: Arc<str>,
    key: String,
    job: Arc<Job>,
    is_repeatable: bool,
    has_ended: std::sync::OnceLock<()>,
}

#[derive(Deserialize, Serialize)]
struct Head {
    skill: String,
    status: Status,
    created: SystemTime,
    updated: SystemTime,
    progress: Option<Progress>,
    replica: String,
    is_repeatable: bool,
}

type Fields = (Option<String>, Option<String>, Option<String>);

fn job_key(caller: &str, id: &str) -> String {
    key("job", &[caller, id])
}

/// The last word on it.
fn head_of((live, head, _): &Fields) -> Option<Head> {
    serde_json::from_str(head.as_ref().or(live.as_ref())?).ok()
}

impl SharedJobs {
    pub fn start(redis: Arc<Redis>) -> Arc<Self> {
        let jobs = Arc::new(Self { redis, own: Mutex::default(), watched: Mutex::default() });
        let weak = Arc::downgrade(&jobs);
        std::thread::spawn(move || {
            while let Some(jobs) = weak.upgrade() {
                // Whatever fails now is done in a later round.
                let _ = (jobs.sync_own(), jobs.sync_watched());
                std::thread::sleep(POLL);
            }
        });
        jobs
    }

    /// The job that a retry asks for again.
    pub fn repeated(&self, caller: &str, retry: &Job) -> Result<Option<Arc<Job>>> {
        let Some(order) = &retry.order else { return Ok(None) };
        let id: Option<String> = self.redis.run(redis::cmd("GET").arg(key("order", &[caller, order])))?;
        let job = id.map(|id| self.get(caller, &id)).transpose()?.flatten();
        Ok(job.filter(|job| matches!(job.status(), Status::Running | Status::Succeeded)))
    }

    pub fn publish(&self, caller: &Arc<str>, job: &Arc<Job>, is_repeatable: bool) -> Result<Arc<Published>> {
        self.redis.check()?;
        let (redis, job, has_ended) = (Arc::clone(&self.redis), Arc::clone(job), Default::default());
        let key = job_key(caller, &job.id);
        let published = Arc::new(Published { redis, caller: Arc::clone(caller), key, job, is_repeatable, has_ended });
        published.announce()?;
        lock(&self.own).push(Arc::downgrade(&published));
        Ok(published)
    }

    pub fn get(&self, caller: &str, id: &str) -> Result<Option<Arc<Job>>> {
        let key = job_key(caller, id);
        let job = self.mirror(id, self.fields(&key)?)?;
        let running = job.iter().filter(|job| job.status() == Status::Running);
        lock(&self.watched).extend(running.map(|job| (key.clone(), Arc::downgrade(job))));
        Ok(job)
    }

    /// Without their replies.
    pub fn list(&self, caller: &str) -> Result<Vec<Arc<Job>>> {
        let ids: Vec<String> = self.redis.run(redis::cmd("ZRANGE").arg(key("jobs", &[caller])).arg(0).arg(-1))?;
        let mut reads = redis::pipe();
        for key in ids.iter().map(|id| job_key(caller, id)) {
            reads.hget(&key, "live").hget(&key, "head").hexists(&key, "body");
        }
        let found: Vec<(Option<String>, Option<String>, bool)> =
            if ids.is_empty() { Vec::new() } else { self.redis.with(|connection| reads.query(connection))? };
        let fields = found.into_iter().map(|(live, head, has_body)| (live, head, has_body.then(|| "null".into())));
        ids.iter().zip(fields).filter_map(|(id, fields)| self.mirror(id, fields).transpose()).collect()
    }

    fn fields(&self, key: &str) -> Result<Fields> {
        self.redis.run(redis::cmd("HMGET").arg(key).arg(&["live", "head", "body"]))
    }

    /// `None` also if its reply has made room for others.
    fn mirror(&self, id: &str, fields: Fields) -> Result<Option<Arc<Job>>> {
        let Some(head) = head_of(&fields).filter(|_| fields.1.is_some() == fields.2.is_some()) else { return Ok(None) };
        let job = Job::elsewhere(id.to_owned(), head.skill, head.created);
        self.update(&job, fields).map(|()| Some(job.into()))
    }

    fn update(&self, job: &Job, fields: Fields) -> Result<()> {
        let Some(head) = head_of(&fields) else {
            // If Redis has lost it, the job's own replica is about to put it back.
            if self.redis.is_steady() {
                job.finish(lost(job, false));
            }
            return Ok(());
        };
        *lock(&job.progress) = head.progress.map(|progress| (progress, head.updated));
        match fields.2.and_then(|body| RawValue::from_string(body).ok()) {
            Some(reply) => job.finish(Finished { status: head.status, at: head.updated, reply, files: Vec::new() }),
            None if fields.1.is_some() || self.redis.has_stopped(&head.replica)? => {
                job.finish(Finished { at: head.updated, ..lost(job, head.is_repeatable) });
            }
            None => {}
        }
        Ok(())
    }

    fn sync_own(&self) -> Result<()> {
        lock(&self.own).retain(|published| published.strong_count() > 0);
        let own: Vec<_> = lock(&self.own).iter().filter_map(Weak::upgrade).collect();
        if own.is_empty() {
            return Ok(());
        }
        let mut reads = redis::pipe();
        for Published { key, .. } in own.iter().map(Arc::as_ref) {
            reads.hget(key, "live").hexists(key, "cancel").expire(key, JOB_LIFETIME.as_secs() as i64).ignore();
        }
        let found: Vec<(Option<String>, bool)> = self.redis.with(|connection| reads.query(connection))?;
        for (published, (live, wants_cancel)) in own.iter().zip(found) {
            if wants_cancel {
                published.job.cancel();
            }
            if live != Some(published.head(None)) {
                published.announce()?;
            }
        }
        Ok(())
    }

    fn sync_watched(&self) -> Result<()> {
        lock(&self.watched).retain(|(_, job)| job.upgrade().is_some_and(|job| job.status() == Status::Running));
        let watched = lock(&self.watched).clone();
        for (key, job) in watched.iter().filter_map(|(key, job)| Some((key, job.upgrade()?))) {
            let fields = self.fields(key)?;
            if fields.0.is_some() && job.wants_cancel.load(Ordering::Relaxed) {
                self.redis.run::<()>(redis::cmd("HSET").arg(key).arg("cancel").arg(1))?;
            }
            self.update(&job, fields)?;
        }
        Ok(())
    }
}

fn lost(job: &Job, is_repeatable: bool) -> Finished {
    let error = Error::new(ErrorCode::ServiceUnavailable, "the gateway that ran the job stopped before it finished");
    let error = match is_repeatable {
        true => Error { retryable: true, ..error },
        false => error.with_hint("It may have had a side effect. Check that before you start it again."),
    };
    let reply = json!({ "error": error, "meta": Meta { skill: job.skill.clone(), ..Meta::default() } });
    let reply = to_raw_value(&reply).expect("a reply is JSON");
    Finished { status: Status::Failed, at: SystemTime::now(), reply, files: Vec::new() }
}

impl Published {
    fn head(&self, finished: Option<&Finished>) -> String {
        let Self { job, is_repeatable, redis, .. } = self;
        let (status, updated) = finished.map_or((Status::Running, job.updated()), |it| (it.status, it.at));
        let (skill, replica, is_repeatable) = (job.skill.clone(), redis.replica.clone(), *is_repeatable);
        json!(Head { skill, status, created: job.created, updated, progress: job.progress(), replica, is_repeatable })
            .to_string()
    }

    fn announce(&self) -> Result<()> {
        let (index, job) = (key("jobs", &[&self.caller]), &self.job);
        let created = job.created.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let mut writes = redis::pipe();
        writes.hset(&self.key, "live", self.head(None)).expire(&self.key, JOB_LIFETIME.as_secs() as i64);
        writes.zadd(&index, &job.id, created).zremrangebyrank(&index, 0, -MAX_LISTED - 1).expire(&index, INDEX_SECONDS);
        if let Some(order) = &job.order {
            writes.set_ex(key("order", &[&self.caller, order]), &job.id, INDEX_SECONDS as u64);
        }
        self.redis.with(|connection| writes.query(connection))
    }

    pub fn finish(&self, finished: &Finished) {
        self.has_ended.get_or_init(|| ());
        let head = self.head(Some(finished));
        self.redis.keep("replies", &self.caller, &self.key, [&head, finished.reply.get()], JOB_LIFETIME);
    }
}

/// A job that was refused after all must not seem to be running.
impl Drop for Published {
    fn drop(&mut self) {
        if self.has_ended.get().is_none() {
            let mut command = redis::cmd("DEL");
            command.arg(&self.key);
            self.redis.deliver(command);
        }
    }
}
