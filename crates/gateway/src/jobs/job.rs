//! One job.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Number;
use serde_json::value::{RawValue, to_raw_value};
use skillcell_contract::{ErrorCode, text};
use skillcell_harness::{Cancel, LogLine, NamedFile, Reply};
use tokio::sync::Notify;

use crate::util::{lock, random_id, timestamp};

pub struct Job {
    pub id: String,
    pub skill: String,
    pub created: SystemTime,
    /// A hash of its idempotency key, skill and input.
    pub(super) order: Option<String>,
    /// Weak, so that a finished job holds no descriptor.
    cancel: Weak<Cancel>,
    /// For one that another replica runs.
    pub(super) wants_cancel: AtomicBool,
    pub(super) progress: Mutex<Option<(Progress, SystemTime)>>,
    finished: OnceLock<Finished>,
    ended: Notify,
    is_fetched: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Progress {
    pub progress: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Number>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Progress {
    /// Progress is a log line with a number called `progress`.
    pub fn of(line: &LogLine) -> Option<Self> {
        let number = |name| line.fields.get(name)?.as_number().cloned();
        let progress = number("progress")?;
        Some(Self { progress, total: number("total"), message: text::shorten(&line.message, 1000).into() })
    }
}

pub(super) struct Finished {
    pub status: Status,
    pub at: SystemTime,
    /// As text, which takes a fraction of a parsed value's memory.
    pub reply: Box<RawValue>,
    pub files: Vec<NamedFile>,
}

impl Finished {
    pub fn new(reply: &Reply) -> Self {
        let status = match &reply.outcome {
            Ok(_) => Status::Succeeded,
            Err(error) if error.code == ErrorCode::Cancelled => Status::Cancelled,
            Err(_) => Status::Failed,
        };
        let files = reply.meta.files.clone();
        Self { status, at: SystemTime::now(), reply: to_raw_value(reply).expect("a reply is JSON"), files }
    }

    pub fn bytes(&self) -> usize {
        self.reply.get().len()
    }
}

impl Job {
    pub(super) fn new(skill: String, order: Option<String>, cancel: &Arc<Cancel>) -> Self {
        Self { order, cancel: Arc::downgrade(cancel), ..Self::elsewhere(random_id(), skill, SystemTime::now()) }
    }

    /// Stands for a job that this process does not run.
    pub(super) fn elsewhere(id: String, skill: String, created: SystemTime) -> Self {
        Self {
            id,
            skill,
            created,
            order: None,
            cancel: Weak::new(),
            wants_cancel: AtomicBool::new(false),
            progress: Mutex::default(),
            finished: OnceLock::new(),
            ended: Notify::new(),
            is_fetched: AtomicBool::new(false),
        }
    }

    pub fn status(&self) -> Status {
        self.finished.get().map_or(Status::Running, |finished| finished.status)
    }

    /// The last that the skill reported.
    pub fn progress(&self) -> Option<Progress> {
        lock(&self.progress).as_ref().map(|(progress, _)| progress.clone())
    }

    pub fn updated(&self) -> SystemTime {
        let progressed = || lock(&self.progress).as_ref().map_or(self.created, |(_, at)| *at);
        self.finished.get().map_or_else(progressed, |finished| finished.at)
    }

    /// Once it has finished: `result` or `error`, and `meta`.
    pub fn reply(&self) -> Option<&RawValue> {
        self.finished.get().map(|_| self.wait())
    }

    /// Once it has finished: its reply's `Meta::files`.
    pub fn files(&self) -> &[NamedFile] {
        self.finished.get().map_or(&[], |finished| &finished.files)
    }

    /// It ends soon after. One that has finished keeps its reply.
    pub fn cancel(&self) {
        self.wants_cancel.store(true, Ordering::Relaxed);
        if let Some(cancel) = self.cancel.upgrade() {
            cancel.cancel();
        }
    }

    /// Blocks until it has finished.
    pub fn wait(&self) -> &RawValue {
        let finished = self.finished.wait();
        self.is_fetched.store(true, Ordering::Relaxed);
        &finished.reply
    }

    /// Whether it ended less than `patience` ago, and its reply has not been read.
    pub(super) fn awaits_fetch(&self, patience: Duration) -> bool {
        let is_recent = |finished: &Finished| finished.at.elapsed().unwrap_or_default() < patience;
        self.finished.get().is_some_and(is_recent) && !self.is_fetched.load(Ordering::Relaxed)
    }

    /// Waits until it has finished.
    pub async fn ended(&self) {
        let ended = self.ended.notified();
        if self.finished.get().is_none() {
            ended.await;
        }
    }

    pub(super) fn note(&self, line: &LogLine) {
        if let Some(progress) = Progress::of(line) {
            *lock(&self.progress) = Some((progress, SystemTime::now()));
        }
    }

    pub(super) fn finish(&self, finished: Finished) {
        self.finished.get_or_init(|| finished);
        self.ended.notify_waiters();
    }

    /// As HTTP shows it.
    pub(crate) fn view(&self, with_reply: bool) -> impl Serialize {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct View<'a> {
            id: &'a str,
            skill: &'a str,
            status: Status,
            created_at: String,
            updated_at: String,
            #[serde(skip_serializing_if = "Option::is_none")]
            progress: Option<Progress>,
            #[serde(skip_serializing_if = "Option::is_none")]
            reply: Option<&'a RawValue>,
        }
        let status = self.status();
        View {
            id: &self.id,
            skill: &self.skill,
            status,
            created_at: timestamp(self.created),
            updated_at: timestamp(self.updated()),
            progress: self.progress(),
            reply: (with_reply && status != Status::Running).then(|| self.wait()),
        }
    }
}
