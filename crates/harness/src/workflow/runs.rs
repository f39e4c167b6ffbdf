//! One caller's unfinished runs of one workflow.

use std::cmp::Reverse;
use std::fs::{File, TryLockError};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use sha2::{Digest, Sha256};
use skillcell_contract::{Contract, Error, ErrorCode, Result, folders, invalid, text};

use super::journal::{Entry, Header, Journal};
use crate::home::hex;
use crate::{Call, Harness};

/// Journals hold inputs and results as they are, so they do not stay for ever.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_KEPT: usize = 100;
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// How to go on with an unfinished run.
#[derive(Debug, Default)]
pub struct Resume {
    /// From [`Harness::unfinished_run`].
    pub run: String,
    /// Steps that may have had their side effects: those to run again, and those to go on without.
    pub repeat: Vec<String>,
    pub skip: Vec<String>,
}

pub(super) struct Runs<'a> {
    call: &'a Call<'a>,
    home: PathBuf,
    folder: PathBuf,
    workspace: PathBuf,
    exports: PathBuf,
}

fn id_of(text: &str) -> String {
    hex(&Sha256::digest(text)[..16])
}

impl<'a> Runs<'a> {
    pub fn of(harness: &Harness, skill: &Contract, call: &'a Call<'a>) -> Result<Self> {
        let folder = harness.home.join("runs").join(id_of(&format!("{}\0{}", skill.source(), call.caller)));
        let workspace = harness.surroundings(call.workspace)?.folder().to_string_lossy().into_owned().into();
        Ok(Self { call, home: harness.home.clone(), folder, workspace, exports: harness.exports_of(call) })
    }

    fn path(&self, run: &str) -> PathBuf {
        self.folder.join(format!("{run}.jsonl"))
    }

    /// A call with an idempotency key goes on with the run that the key began.
    fn keyed(&self) -> Option<String> {
        self.call.idempotency_key.map(id_of)
    }

    pub fn begin(&self, call_id: &str, trace: &str, input: &Value) -> Result<Journal> {
        let header = Header::new(trace, &self.workspace, &self.exports);
        Journal::create(self.path(self.keyed().as_deref().unwrap_or(call_id)), header, input)
    }

    /// The journal of the run that the call is to go on with, if any.
    pub fn reopen(&self, input: &Value) -> Result<Option<Journal>> {
        let Some(run) = self.call.resume.map(|resume| resume.run.clone()).or_else(|| self.keyed()) else {
            return Ok(None);
        };
        let (path, gone) = (self.path(&run), || invalid(format!("the run {run} has ended")));
        if self.call.resume.is_none() && !path.metadata().is_ok_and(|file| file.len() > 0) {
            return Ok(None);
        }
        let file = File::options().read(true).append(true).open(&path).map_err(|_| gone())?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                crate::wait::overloaded(ErrorCode::ServiceUnavailable, "that run is still going")
            }
            TryLockError::Error(error) => Error::unexpected("lock the journal", error),
        })?;
        // Its process may have finished it just before letting go.
        let (journal, first_input) = Journal::reopen(Some(path).filter(|it| it.exists()).ok_or_else(gone)?, file)?;
        if first_input != *input || journal.header.workspace != self.workspace {
            return Err(invalid("that run began with another input, or in another workspace"));
        }
        self.settle_doubts(&journal).map(|()| Some(journal))
    }

    fn settle_doubts(&self, journal: &Journal) -> Result<()> {
        let (unsure, nothing) = (journal.unsure(), Resume::default());
        let Resume { repeat, skip, .. } = self.call.resume.unwrap_or(&nothing);
        // A step's name stands for all its items.
        let names = |step: &String, key: &str| {
            key.strip_prefix(step).is_some_and(|it| it.is_empty() || it.starts_with(['[', '/']))
        };
        if let Some(step) = repeat.iter().chain(skip).find(|step| !unsure.iter().any(|key| names(step, key))) {
            return Err(invalid(format!("the step `{}` is not in doubt", text::shorten(step, 200))));
        }
        let decision = |key: &str| match [repeat, skip].map(|steps| steps.iter().any(|step| names(step, key))) {
            [true, false] => Some(Entry::Cleared),
            [false, true] => Some(Entry::Skipped),
            _ => None,
        };
        let open: Vec<&str> = unsure.iter().map(String::as_str).filter(|key| decision(key).is_none()).collect();
        if let Some(first) = open.first() {
            let message =
                format!("`{}` started and did not finish, so it may have had its side effect", open.join("`, `"));
            let first = shlex::try_quote(first).unwrap_or_default();
            let hint = match self.call.resume {
                Some(_) => format!("If it did not, add `--repeat-step {first}`. If it did, add `--skip-step {first}`."),
                None => "Find out whether it did. A call with a new idempotency key runs every step again.".into(),
            };
            let error = Error::new(ErrorCode::Custom("STEP_IN_DOUBT".into()), message);
            return Err(error.with_hint(hint).with_details(serde_json::json!({ "steps": open })));
        }
        unsure.iter().filter_map(|key| Some((key, decision(key)?))).try_for_each(|(key, it)| journal.decide(key, it))
    }

    pub fn finish(&self, journal: Journal) {
        // While it is locked, so that nobody takes it up.
        let _ = std::fs::remove_file(&journal.path);
        self.prune();
    }

    /// Returns the run's id.
    pub fn keep(&self, journal: Journal) -> String {
        self.prune();
        journal.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Now and then, also the runs of workflows and callers that may never come back.
    fn prune(&self) {
        prune(&self.folder);
        let (all, marker) = (self.home.join("runs"), self.home.join("cache/runs-swept"));
        let age = marker.metadata().and_then(|marker| marker.modified()).ok().and_then(|at| at.elapsed().ok());
        if age.is_none_or(|age| age > SWEEP_INTERVAL) {
            let _ = crate::home::append_to(&marker).and_then(|marker| marker.set_modified(SystemTime::now()));
            folders::names_in(&all).iter().for_each(|name| prune(&all.join(name)));
        }
    }
}

/// Each with its age, the newest first.
fn journals_in(folder: &Path) -> Vec<(PathBuf, Duration)> {
    let aged = |path: PathBuf| {
        let changed = path.metadata().ok()?.modified().ok()?;
        Some((path, changed))
    };
    let mut all: Vec<_> = folders::names_in(folder).iter().filter_map(|it| aged(folder.join(it))).collect();
    all.sort_by_key(|(_, changed)| Reverse(*changed));
    all.into_iter().map(|(path, changed)| (path, changed.elapsed().unwrap_or_default())).collect()
}

fn prune(folder: &Path) {
    for (place, (path, age)) in journals_in(folder).into_iter().enumerate() {
        let old = (place >= MOST_KEPT || age > KEPT_FOR).then(|| File::open(&path).ok()).flatten();
        if let Some(file) = old.filter(|file| file.try_lock().is_ok()) {
            let header = Header::read(&mut BufReader::new(&file)).ok().map(|(header, ..)| header);
            let trace = header.filter(|header| text::is_id(&header.trace)).map(|it| it.exports.join(it.trace));
            let _ = (trace.map(std::fs::remove_dir_all), std::fs::remove_file(&path));
        }
    }
}

impl Harness {
    /// The id and the input of the caller's latest unfinished run in this workspace. `run` and `input` narrow it down.
    pub fn unfinished_run(
        &self,
        skill: &Contract,
        call: &Call<'_>,
        run: Option<&str>,
        mut input: Option<Value>,
    ) -> Result<(String, Value)> {
        if skill.workflow().is_none() {
            return Err(invalid(format!("{} is not a workflow, so it has no run to resume", skill.name))
                .with_hint("A field called `resume` goes after `--`."));
        }
        input.as_mut().map(|input| skill.input_schema.admit(input)).transpose()?;
        let runs = Runs::of(self, skill, call)?;
        let suits = |path: &Path| {
            let id = path.file_stem()?.to_str().filter(|id| run.is_none_or(|run| run == *id))?;
            let (header, own, _) = Header::read(&mut BufReader::new(File::open(path).ok()?)).ok()?;
            let is_same = header.workspace == runs.workspace && input.as_ref().is_none_or(|input| *input == own);
            is_same.then(|| (id.to_owned(), own))
        };
        journals_in(&runs.folder).iter().find_map(|(path, _)| suits(path)).ok_or_else(|| {
            let which = [run.map(|_| " with that id"), input.as_ref().map(|_| " with that input")];
            let which: String = which.into_iter().flatten().collect();
            invalid(format!("{} has no unfinished run{which} in {}", skill.name, runs.workspace.display()))
                .with_hint("A run that succeeded or was undone is over. Leave out `--resume` to start a new one.")
        })
    }
}
