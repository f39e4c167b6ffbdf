//! The calls that a skill makes to others: the same caller and the same terms, in one trace.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use skillcell_contract::{Contract, Error, ErrorCode, PathAccess, Result, folders};
use skillcell_policy::Need;
use skillcell_runtime::MAX_VIOLATIONS;
use skillcell_sandbox::Cancel;

use crate::attempt::{add_costs, has_effects};
use crate::course::Course;
use crate::workflow::Journal;
use crate::{Call, Harness, Meta, Reply, Skill, Span, lock};

/// How many calls can lead to one.
pub(crate) const MAX_DEPTH: usize = 8;
/// At once in one trace, which would otherwise multiply with each level.
const MAX_RUNNING: usize = 256;
const MAX_FILES: usize = 32;

/// What a call shares with all the calls below it.
pub(crate) struct Trace {
    pub id: String,
    /// Has a folder for each of those that returned a scratch file.
    pub files: PathBuf,
    running: AtomicUsize,
    /// By the source of the skill that names it, and that name. So a name means one version throughout.
    found: Mutex<HashMap<(String, String), Callee>>,
    approved: Mutex<Vec<(String, Need)>>,
}

/// The call that made this one.
pub struct Parent<'a> {
    pub(crate) trace: &'a Arc<Trace>,
    pub(crate) call_id: &'a str,
    depth: usize,
    /// A workflow that is a step writes in its parent's journal, under that step's key.
    pub(crate) journal: Option<(&'a Journal, &'a str)>,
}

#[derive(Clone)]
pub(crate) struct Callee {
    pub skill: Skill,
    pub has_effects: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Terms<'a> {
    pub timeout: Option<Duration>,
    pub deadline: Option<Instant>,
    /// In place of the caller's.
    pub cancel: Option<&'a Cancel>,
    pub journal: Option<(&'a Journal, &'a str)>,
}

pub(crate) struct Nest<'a> {
    pub harness: &'a Harness,
    pub call: &'a Call<'a>,
    pub owner: &'a Contract,
    pub trace: Arc<Trace>,
    pub depth: usize,
    call_id: String,
    span: Option<Span>,
    /// Of the calls so far, with the first error that a remote caller got less of.
    tally: Mutex<(Meta, Option<Error>)>,
}

impl<'a> Nest<'a> {
    /// `trace_id` counts only if `call` has no parent.
    pub fn new(harness: &'a Harness, call: &'a Call<'a>, owner: &'a Contract, call_id: &str, trace_id: &str) -> Self {
        let begin = || Trace {
            id: trace_id.to_owned(),
            files: harness.exports_of(call).join(trace_id),
            running: AtomicUsize::new(0),
            found: Mutex::default(),
            approved: Mutex::default(),
        };
        let trace = call.parent.map_or_else(|| Arc::new(begin()), |parent| Arc::clone(parent.trace));
        let depth = call.parent.map_or(0, |parent| parent.depth + 1);
        let span = harness.span_of(call, call_id);
        Self { harness, call, owner, trace, depth, call_id: call_id.to_owned(), span, tally: Mutex::default() }
    }

    /// What `name` means in the manifest of `owner`.
    pub fn find(&self, owner: &Contract, name: &str) -> Result<Callee> {
        let key = (owner.source(), name.to_owned());
        if let Some(known) = lock(&self.trace.found).get(&key) {
            return Ok(known.clone());
        }
        let skill = self.harness.find_named(owner, name, self.call)?;
        let granted = self.harness.grants.current(&skill)?;
        let has_effects = has_effects(&skill.side_effects, &granted.with(&self.call.grants));
        let is_unknown = skill.runs_scripts() || skill.fallback_skill().is_some();
        let is_free = !skill.side_effects.any() && !is_unknown;
        if !is_free && !owner.side_effects.any() {
            let message = format!("{} declares no side effects, but {name} may have some", owner.name);
            return Err(Error::new(ErrorCode::InvalidManifest, message).with_hint("Remove `sideEffects`."));
        }
        let callee = Callee { skill, has_effects: has_effects || !is_free };
        Ok(lock(&self.trace.found).entry(key).or_insert(callee).clone())
    }

    /// The caller is asked one question at a time, and each once.
    pub fn approve(&self, skill: &str, needs: &[Need]) -> Result<bool> {
        if self.depth > 0 {
            return (self.call.approve)(skill, needs);
        }
        let mut approved = lock(&self.trace.approved);
        let is_open = |need: &&Need| !approved.iter().any(|(name, known)| name == skill && known == *need);
        let open: Vec<Need> = needs.iter().filter(is_open).cloned().collect();
        let is_approved = open.is_empty() || (self.call.approve)(skill, &open)?;
        approved.extend(open.into_iter().filter(|_| is_approved).map(|need| (skill.to_owned(), need)));
        Ok(is_approved)
    }

    /// Whether the trace can bear another thread that is only there for speed.
    pub fn has_room(&self, workers: usize) -> bool {
        self.trace.running.load(Ordering::Relaxed) + workers < MAX_RUNNING / 2
    }

    pub fn call(&self, skill: &Skill, input: Value, terms: Terms<'_>) -> Reply {
        let Self { harness, call, trace, depth, call_id, .. } = self;
        let mut grants = call.grants.clone();
        grants.read.retain(|path| !Path::new(path).starts_with(&trace.files));
        grants.read.extend(self.handed_files(skill, &input));
        let inner = Call {
            grants,
            approve: &|skill, needs| self.approve(skill, needs),
            timeout: terms.timeout,
            cancel: terms.cancel.or(call.cancel),
            deadline: terms.deadline,
            idempotency_key: None,
            exports: Some(&trace.files),
            span: self.span.as_ref(),
            resume: None,
            // A debugger is for the skill that the user named.
            rig: call.rig.filter(|rig| rig.debugger.is_none()),
            parent: Some(&Parent { trace, call_id, depth: *depth, journal: terms.journal }),
            ..**call
        };
        let excess = match trace.running.fetch_add(1, Ordering::Relaxed) {
            MAX_RUNNING.. => Some(format!("more than {MAX_RUNNING} calls would run at once below one call")),
            _ => (*depth >= MAX_DEPTH).then(|| format!("calls are nested deeper than the limit of {MAX_DEPTH}")),
        };
        let reply = match excess {
            Some(why) => {
                harness.refuse_call(&skill.name, Some(skill), &inner, Error::new(ErrorCode::ResourceExhausted, why))
            }
            None => harness.call(skill, input, &inner),
        };
        trace.running.fetch_sub(1, Ordering::Relaxed);
        self.count(&reply);
        reply
    }

    /// The folders of the scratch files that earlier calls of the trace returned, and that `input` has as paths.
    fn handed_files(&self, skill: &Contract, input: &Value) -> Vec<String> {
        if !skill.input_schema.has_paths(PathAccess::Read) {
            return Vec::new();
        }
        let folder_of = |path: &str| {
            let below = Path::new(path).strip_prefix(&self.trace.files).ok()?;
            // The call, and the file's number among that call's.
            let folder: PathBuf = below.components().take(2).collect();
            let is_plain = below.components().all(|step| matches!(step, Component::Normal(_)));
            let folder = Some(self.trace.files.join(folder)).filter(|_| is_plain && below.components().count() > 2)?;
            folder.is_dir().then(|| folder.display().to_string())
        };
        skill.input_schema.paths(input).iter().filter_map(|named| folder_of(&named.path)).collect()
    }

    /// For a side effect that an earlier process had, so that nobody above tries the whole again.
    pub fn count_as_spent(&self) {
        lock(&self.tally).0.is_spent = true;
    }

    fn count(&self, reply: &Reply) {
        let (all, withheld) = &mut *lock(&self.tally);
        for violation in &reply.meta.violations {
            let has_room = all.violations.len() < MAX_VIOLATIONS && !all.violations.contains(violation);
            all.violations.extend((has_room || violation.moved_to.is_some()).then(|| violation.clone()));
        }
        all.cost_used = add_costs(all.cost_used.take(), reply.meta.cost_used.clone());
        all.is_spent |= reply.meta.is_spent;
        all.has_run |= reply.meta.has_run;
        all.files.extend_from_slice(&reply.meta.files);
        *withheld = withheld.take().or_else(|| reply.withheld.clone());
    }

    /// Adds all that the calls did to their owner's reply.
    pub fn settle(&self, course: &mut Course<'_>, outcome: &mut Result<Value>) {
        let (all, withheld) = std::mem::take(&mut *lock(&self.tally));
        course.is_spent |= all.is_spent;
        let meta = &mut course.reply.meta;
        (meta.is_spent, meta.has_run) = (course.is_spent, meta.has_run || all.has_run);
        meta.trace_id.get_or_insert_with(|| self.trace.id.clone());
        meta.nested.add(all.cost_used.as_ref(), &all.violations);
        meta.violations.extend(all.violations);
        meta.cost_used = add_costs(meta.cost_used.take(), all.cost_used);
        match outcome {
            Ok(result) if !all.files.is_empty() => {
                let text = result.to_string();
                let is_named = |path: &Path| match path.strip_prefix(&self.trace.files) {
                    Ok(below) => below.iter().next().is_some_and(|call| text.contains(&*call.to_string_lossy())),
                    Err(_) => path.file_name().is_some_and(|name| text.contains(&*name.to_string_lossy())),
                };
                for file in all.files.into_iter().filter(|file| is_named(&file.path)) {
                    if meta.files.len() < MAX_FILES && !meta.files.contains(&file) {
                        meta.files.push(file);
                    }
                }
            }
            Ok(_) => {}
            Err(error) => {
                error.retryable &= !all.is_spent;
                course.reply.withheld = withheld;
            }
        }
    }

    /// At the end of the trace, deletes the files that only passed from one call to another.
    pub fn tidy(&self, result: Option<&Value>) {
        if self.depth > 0 || !self.trace.files.exists() {
            return;
        }
        let text = result.map(Value::to_string).unwrap_or_default();
        let is_unused = |name: &&String| name.len() == self.call_id.len() && !text.contains(*name);
        for name in folders::names_in(&self.trace.files).iter().filter(is_unused) {
            let _ = std::fs::remove_dir_all(self.trace.files.join(name));
        }
        // Only if it is empty.
        let _ = std::fs::remove_dir(&self.trace.files);
    }

    /// A handler's `context.call`.
    pub fn answer(&self, name: &str, input: Value, terms: Terms<'_>) -> Result<Value> {
        let is_meant = |declared: &&String| *declared == name || declared.split('@').next() == Some(name);
        let declared = self.owner.calls.iter().find(is_meant).ok_or_else(|| {
            let name = skillcell_contract::text::shorten(name, 200);
            Error::new(ErrorCode::PermissionDenied, format!("{} does not declare a call to `{name}`", self.owner.name))
                .with_hint("List it under `calls` in the manifest.")
        })?;
        self.call(&self.find(self.owner, declared)?.skill, input, terms).outcome
    }
}
