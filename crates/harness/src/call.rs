//! The two ends of a call: who makes it, and its record.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use skillcell_contract::{Contract, Error, ErrorCode, Result};
use skillcell_policy::{Grants, Need};
use skillcell_runtime::{LogLine, MAX_VIOLATIONS};
use skillcell_sandbox::{Cancel, Isolation};

use crate::audit::{Audit, Digest};
use crate::course::Course;
use crate::home::{hex, random_bytes};
use crate::{Catalogue, Ended, Harness, Listing, Meta, Reply, Skill, Span, remote, scopes};

/// Gets the name of the skill that asks, which may be a fallback, and what it asks for.
pub type Approve<'a> = dyn Fn(&str, &[Need]) -> Result<bool> + Sync + 'a;

/// Gets a skill that is about to run, which may be a fallback, with its input and its grants.
pub type Screen<'a> = dyn Fn(&Contract, &Value, &Grants) -> Result<()> + Sync + 'a;

/// Who calls, and on what terms. A workflow's steps share it between threads.
pub struct Call<'a> {
    /// As the audit log will name them.
    pub caller: &'a str,
    /// Default: the current folder, unless that is home or above it.
    pub workspace: Option<&'a Path>,
    pub grants: Grants,
    /// Decides on what takes approval and was not granted. Default: no.
    pub approve: &'a Approve<'a>,
    /// Can refuse any run of the call, before a path of its input is looked up.
    pub screen: &'a Screen<'a>,
    /// In place of the manifest's.
    pub timeout: Option<Duration>,
    pub cancel: Option<&'a Cancel>,
    /// Whether a cancellation is the server's doing, not the caller's.
    pub is_shutting_down: &'a (dyn Fn() -> bool + Sync),
    /// Gets each line of the skill's log as it comes. It must not block, since the call's limits wait for it.
    pub on_log: &'a (dyn Fn(&Meta, &LogLine) + Sync),
    /// What the caller holds. `None` is the local user, who holds everything.
    pub scopes: Option<&'a [String]>,
    /// For the whole call: the queue, retries and the fallback.
    pub deadline: Option<Instant>,
    /// A serving harness answers the caller's later calls with this key as it did the first.
    pub idempotency_key: Option<&'a str>,
    /// Where to find a fallback. Default: beside the skill.
    pub catalogue: Option<&'a Catalogue>,
    /// Chooses the version of a fallback or a step, and may run a skill elsewhere.
    pub routing: Option<&'a dyn crate::Routing>,
    /// Rate limits pass over it, though not over the calls that it makes. It is a health check, or was counted already.
    pub is_unmetered: bool,
    /// The caller must not see the host's paths, or stack traces.
    pub remote: bool,
    /// Scratch files that the result names are copied to a folder in this one, named by the call's id.
    pub exports: Option<&'a Path>,
    /// The caller's place in a trace.
    pub span: Option<&'a Span>,
    /// Goes on with a workflow's unfinished run.
    pub resume: Option<&'a crate::Resume>,
    /// Set by the harness, for a step or a handler's call.
    pub parent: Option<&'a crate::Parent<'a>>,
    /// For a test or a debugger.
    pub rig: Option<&'a skillcell_runtime::Rig>,
}

impl<'a> Call<'a> {
    pub fn new(caller: &'a str) -> Self {
        Self {
            caller,
            workspace: None,
            grants: Grants::default(),
            approve: &|_, _| Ok(false),
            screen: &|_, _, _| Ok(()),
            timeout: None,
            cancel: None,
            is_shutting_down: &|| false,
            on_log: &|_, _| {},
            scopes: None,
            deadline: None,
            idempotency_key: None,
            catalogue: None,
            routing: None,
            is_unmetered: false,
            remote: false,
            exports: None,
            span: None,
            resume: None,
            parent: None,
            rig: None,
        }
    }

    /// Whether a caller with these scopes may call the skill, or even know of it.
    pub fn may_call(scopes: Option<&[String]>, listing: &Listing) -> bool {
        scopes::allow(scopes, &listing.permissions, listing.requires_auth)
    }
}

impl Harness {
    /// Blocks until the call ends, which may include a wait in the queue.
    pub fn call(&self, skill: &Skill, input: Value, call: &Call<'_>) -> Reply {
        if !scopes::allow(call.scopes, &skill.permissions, skill.requires_auth) {
            return self.refuse_call(&skill.name, Some(skill), call, scopes::not_found(&skill.name));
        }
        let mut reply = self.recorded(&skill.name, Some(skill), call, |audit, reply| {
            let digest = audit.digest(&input);
            reply.outcome =
                Course::new(self, call, digest, reply).answer(skill, input).map_err(|error| match error.code {
                    ErrorCode::Cancelled if (call.is_shutting_down)() => {
                        Error::new(ErrorCode::ServiceUnavailable, "the server shut down before the call finished")
                    }
                    _ => error,
                });
            Some(digest)
        });
        if let (true, Err(error)) = (call.remote, &mut reply.outcome) {
            reply.withheld = reply.withheld.take().or(remote::censor(error, skill, call.workspace, &self.home));
        }
        reply
    }

    /// Records and answers a call that failed before it could be made: its skill or its input was unreadable.
    pub fn refuse(&self, skill: &str, contract: Option<&Contract>, caller: &str, error: Error) -> Reply {
        self.refuse_call(skill, contract, &Call::new(caller), error)
    }

    /// The same on a call's terms. A skill that its scopes hide is left out of the reply.
    pub fn refuse_call(&self, skill: &str, contract: Option<&Contract>, call: &Call<'_>, error: Error) -> Reply {
        let hidden = contract.filter(|it| !scopes::allow(call.scopes, &it.permissions, it.requires_auth));
        let contract = contract.filter(|_| hidden.is_none());
        self.recorded(contract.map_or(skill, |contract| &contract.name), contract, call, |_, reply| {
            hidden.into_iter().for_each(|skill| reply.meta.deny_scopes(skill));
            reply.outcome = Err(error);
            None
        })
    }

    /// The folder that has each call's scratch files, by its id.
    pub(crate) fn exports_of(&self, call: &Call<'_>) -> std::path::PathBuf {
        call.exports.map_or_else(|| self.home.join("outputs"), Path::to_owned)
    }

    /// `perform` fills in the reply, and returns the input's digest.
    fn recorded(
        &self,
        skill: &str,
        contract: Option<&Contract>,
        call: &Call<'_>,
        perform: impl FnOnce(&Audit, &mut Reply) -> Option<Digest>,
    ) -> Reply {
        let (started, clock) = (SystemTime::now(), Instant::now());
        let meta = Meta {
            skill: skill.to_owned(),
            version: contract.map(|contract| contract.version.to_string()),
            call_id: hex(&random_bytes::<16>()),
            isolation: Isolation::current().name(),
            ..Meta::default()
        };
        let mut reply = Reply { outcome: Ok(Value::Null), meta, withheld: None, _cell: None };
        let span = self.span_of(call, &reply.meta.call_id);
        let trace_id = span.as_ref().map(Span::trace_id);
        reply.meta.span = span;
        reply.meta.trace_id = trace_id.or_else(|| Some(call.parent?.trace.id.clone()));
        reply.meta.parent_id = call.parent.map(|parent| parent.call_id.to_owned());
        let observed = |reply: Reply| {
            let parent = call.span.or(self.span.as_ref());
            let ended = Ended { call, parent, skill: contract, reply: &reply, started };
            self.observers.iter().for_each(|observer| observer.ended(&ended));
            reply
        };
        let audit = match self.audit.current() {
            Ok(audit) => audit,
            Err(error) => return observed(Reply { outcome: Err(error), ..reply }),
        };
        let input = perform(&audit, &mut reply);
        reply.meta.isolation = Isolation::found().name();
        // What was moved aside on the host is never cut from the list.
        let violations = &mut reply.meta.violations;
        violations.sort_by_key(|violation| violation.moved_to.is_none());
        let moved = violations.partition_point(|violation| violation.moved_to.is_some());
        violations.truncate(MAX_VIOLATIONS.max(moved));
        reply.meta.duration_ms = clock.elapsed().as_micros() as f64 / 1000.0;
        reply.note_refusal();
        observed(match audit.record(started, call.caller, input, &reply) {
            Ok(()) => reply,
            Err(error) if reply.outcome.is_err() && !reply.meta.has_run => Reply { outcome: Err(error), ..reply },
            Err(error) => Reply { outcome: Err(error.with_details(json!({ "reply": reply }))), ..reply },
        })
    }
}
