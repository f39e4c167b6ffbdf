//! What HTTP and MCP share: the catalogue, and the way into the harness.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use skillcell_contract::folders::make_folder;
use skillcell_contract::{Error, ErrorCode, Result, text};
use skillcell_harness::Routing;
use skillcell_harness::shared::Redis;
use skillcell_harness::{Call, Cancel, Catalogue, Effects, Grants, Harness, LogLine, Meta, Reply, Served, Skill};

use crate::caller::check_callers;
use crate::calls::{Calls, Running};
use crate::monitor::{Monitor, Outcome};
use crate::rollout::{Routed, Router};
use crate::util::{invalid, lock};
use crate::{Caller, Files, Jobs, LogPrinter, remote};

pub struct Options {
    pub served: Served,
    /// The local caller's. Default: the current folder.
    pub workspace: Option<PathBuf>,
    /// Added to every call.
    pub grants: Grants,
    /// In place of each manifest's.
    pub timeout: Option<Duration>,
    /// How long a drain lets running calls go on.
    pub drain_timeout: Duration,
    /// What each remote caller's workspace may hold.
    pub quota_bytes: u64,
    /// The most skills that are listed as one MCP tool each.
    pub max_tools: usize,
    /// Where jobs and MCP sessions are shared with other replicas.
    pub redis: Option<Arc<Redis>>,
    /// Where remote callers' files are.
    pub bucket: Option<Arc<skillcell_registry::Objects>>,
    /// Lets gateways forward calls to each other, in their callers' names.
    pub peer_token: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            served: Served::default(),
            workspace: None,
            grants: Grants::default(),
            timeout: None,
            drain_timeout: Duration::from_secs(25),
            quota_bytes: 1 << 30,
            max_tools: 100,
            redis: None,
            bucket: None,
            peer_token: None,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Invocation<'a> {
    pub cancel: Option<&'a Arc<Cancel>>,
    /// Gets each line of the skill's log, which is printed too. It must not block.
    pub on_log: Option<&'a (dyn Fn(&LogLine) + Sync)>,
    pub idempotency_key: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A listing was added, changed or removed.
    Catalogue,
    /// The last call has ended, and streams that are still open should close.
    Stopped,
}

type Subscriber = Box<dyn Fn(Change) + Send>;

pub struct Gateway {
    pub options: Options,
    pub jobs: Jobs,
    pub files: Files,
    pub logs: LogPrinter,
    pub(crate) home: PathBuf,
    pub(crate) calls: Arc<Calls>,
    pub(crate) harness: Harness,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) router: Router,
    catalogue: Mutex<Arc<Catalogue>>,
    /// Held through a reload, so that an older snapshot never replaces a newer one. It has the last one's warnings.
    reloading: Mutex<BTreeSet<String>>,
    subscribers: Mutex<Vec<Subscriber>>,
}

impl Gateway {
    pub fn new(harness: Harness, mut options: Options) -> Result<Arc<Self>> {
        let unusable = |path: &Path, what, error| invalid(format!("cannot use {} as {what}: {error}", path.display()));
        for folder in &options.served.folders {
            folder.metadata().map_err(|error| unusable(folder, "a folder of skills", error))?;
        }
        if let Some(workspace) = &mut options.workspace {
            let real = workspace.join("").canonicalize();
            *workspace = real.map_err(|error| unusable(workspace, "the workspace", error))?;
        }
        let home = make_folder(harness.home()).and_then(|()| harness.home().canonicalize());
        let home = home.map_err(|error| Error::unexpected(format_args!("use {}", harness.home().display()), error))?;
        check_callers(&harness.limits())?;
        let catalogue = Arc::new(Catalogue::load(&harness, &options.served, None));
        if let Some((_, error)) = catalogue.problems().first().filter(|_| options.served.is_locked) {
            return Err(error.clone());
        }
        let monitor = Arc::new(Monitor::default());
        let harness = harness.observed_by(monitor.clone());
        let gateway = Arc::new_cyclic(|gateway| Self {
            monitor,
            jobs: Jobs::new(gateway.clone(), options.redis.clone()),
            files: Files::new(home.clone(), options.quota_bytes, options.bucket.clone()),
            logs: LogPrinter::default(),
            calls: Arc::default(),
            router: Router::default(),
            catalogue: Mutex::new(Arc::clone(&catalogue)),
            reloading: Mutex::default(),
            subscribers: Mutex::default(),
            options,
            home,
            harness,
        });
        gateway.warn_anew(&catalogue, None, &mut lock(&gateway.reloading));
        Ok(gateway)
    }

    pub fn catalogue(&self) -> Arc<Catalogue> {
        Arc::clone(&lock(&self.catalogue))
    }

    /// By a skill's name, with the grants as they are now.
    pub(crate) fn effects(&self, catalogue: &Catalogue) -> impl Fn(&str) -> Effects {
        catalogue.effects(&self.harness, &self.options.grants)
    }

    /// `subscriber` stays for the gateway's life, and must not block.
    pub fn on_change(&self, subscriber: impl Fn(Change) + Send + 'static) {
        lock(&self.subscribers).push(Box::new(subscriber));
    }

    pub(crate) fn announce(&self, change: Change) {
        lock(&self.subscribers).iter().for_each(|subscriber| subscriber(change));
    }

    /// Reads the folders again. Running calls keep the snapshot that they started with.
    pub fn reload(&self) {
        let mut warned = lock(&self.reloading);
        let limits = self.harness.reload_limits(check_callers);
        if matches!(limits, Ok(true)) {
            self.logs.note("info", "reloaded: the limits have changed");
        }
        let previous = self.catalogue();
        let catalogue = Catalogue::load(&self.harness, &self.options.served, Some(&previous));
        let catalogue = Arc::new(catalogue.preferring(self.router.preferred()));
        *lock(&self.catalogue) = Arc::clone(&catalogue);
        self.warn_anew(&catalogue, limits.err(), &mut warned);
        if catalogue.fingerprint() != previous.fingerprint() {
            self.announce(Change::Catalogue);
            self.logs.note("info", format!("reloaded: {} skills", catalogue.listings().len()));
        }
    }

    /// Logs what is wrong now, and was not when it last `warned`.
    fn warn_anew(&self, catalogue: &Catalogue, bad_limits: Option<Error>, warned: &mut BTreeSet<String>) {
        let broken = catalogue.problems().iter();
        let broken = broken.map(|(path, error)| format!("cannot load {}: {}", path.display(), error.message));
        let mut warnings: BTreeSet<_> = broken.collect();
        warnings.extend(bad_limits.map(|error| format!("the limits stay as they were: {}", error.message)));
        let is_unserved =
            |name: &&String| catalogue.listings().binary_search_by_key(name, |found| &found.name).is_err();
        for name in self.harness.limits().named_skills().filter(is_unserved) {
            warnings.insert(format!("the limits name the skill `{name}`, which is not served"));
        }
        warnings.difference(warned).for_each(|warning| self.logs.note("warn", warning));
        *warned = warnings;
    }

    /// Makes a call, and blocks until it ends. Dropping the reply recycles its cell, so send the answer first.
    pub fn invoke(&self, caller: &Caller, skill: &str, input: Value, invocation: Invocation<'_>) -> Reply {
        match self.calls.enter(invocation.cancel) {
            Ok(running) => self.perform(&running, caller, skill, input, invocation),
            Err(error) => self.refuse(caller, skill, error),
        }
    }

    /// Records and answers a call that could not be made.
    pub fn refuse(&self, caller: &Caller, skill: &str, error: Error) -> Reply {
        let found = self.catalogue().get(skill).ok();
        let call = Call { scopes: caller.scopes.as_deref(), span: caller.span.as_ref(), ..Call::new(&caller.name) };
        let mut reply = self.harness.refuse_call(&text::shorten(skill, 200), found.as_deref(), &call, error);
        self.present(caller, &mut reply);
        reply
    }

    pub(crate) fn perform(
        &self,
        running: &Running,
        caller: &Caller,
        name: &str,
        input: Value,
        invocation: Invocation<'_>,
    ) -> Reply {
        let catalogue = self.catalogue();
        let routed = Routed::of(self, &catalogue, caller);
        let chosen = routed.as_ref().and_then(|routed| routed.choose(name));
        let skill = match chosen.unwrap_or_else(|| find(&catalogue, caller, name)) {
            Ok(skill) => skill,
            Err(error) => return self.refuse(caller, name, error),
        };
        let on_log = |meta: &Meta, line: &LogLine| {
            self.logs.print(meta, line);
            match invocation.on_log {
                Some(on_log) if caller.remote => on_log(&remote::log_line(caller, line)),
                Some(on_log) => on_log(line),
                None => {}
            }
        };
        let (exports, writes) = (caller.exports(), std::sync::atomic::AtomicBool::new(false));
        let call = Call {
            workspace: caller.workspace.as_deref(),
            grants: self.options.grants.clone(),
            timeout: self.options.timeout,
            screen: &|skill, input, grants| remote::screen(&self.files, caller, skill, input, grants, &writes),
            cancel: Some(&running.cancel),
            is_shutting_down: &|| running.was_cut_short(),
            on_log: &on_log,
            scopes: caller.scopes.as_deref(),
            idempotency_key: invocation.idempotency_key,
            catalogue: Some(&catalogue),
            routing: routed.as_ref().map(|routed| routed as _),
            is_unmetered: caller.is_forwarded,
            remote: caller.remote,
            span: caller.span.as_ref(),
            exports: exports.as_deref(),
            ..Call::new(&caller.name)
        };
        let mut reply = self.harness.call(&skill, input, &call);
        self.present(caller, &mut reply);
        self.files.store_outputs(caller, writes.into_inner(), &mut reply);
        reply.meta.spent = caller.is_forwarded && reply.meta.is_spent;
        reply
    }

    fn present(&self, caller: &Caller, reply: &mut Reply) {
        let failure = reply.outcome.as_ref().err().filter(|_| Outcome::of(reply) == Outcome::Failed);
        if let Some(error) = reply.withheld.as_ref().or(failure) {
            let mut line = LogLine::new("error", &error.message);
            // Only what the caller did not get is worth the room.
            let known = reply.withheld.as_ref().map_or_else(|| json!({ "code": error.code }), |error| json!(error));
            line.fields.insert("error".into(), known);
            self.logs.print(&reply.meta, &line);
        }
        if caller.remote {
            remote::present(&self.files, caller, reply);
        }
    }
}

/// A skill that the caller may not call does not exist.
pub(crate) fn find(catalogue: &Catalogue, caller: &Caller, name: &str) -> Result<Skill> {
    catalogue.get_for(name, caller.scopes.as_deref()).map_err(|error| match error.code {
        ErrorCode::SkillNotFound if caller.scopes.is_some() && error.hint.is_none() => {
            error.with_hint("A caller has only the skills whose `permissions` its token holds as scopes.")
        }
        _ => hide_cause(error, caller),
    })
}

/// Why a skill does not load may name the server's files.
pub(crate) fn hide_cause(error: Error, caller: &Caller) -> Error {
    if !caller.remote || error.code == ErrorCode::SkillNotFound {
        return error;
    }
    Error::new(error.code, "the skill cannot be loaded").with_hint("`skillcell validate` on the server says why.")
}
