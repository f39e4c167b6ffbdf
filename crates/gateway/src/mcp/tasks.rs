//! The gateway's jobs as tasks: an extension of the stateless revision, and a part of the one before.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::content::{self, Ended};
use super::dispatch::Work;
use super::message::{Fault, INTERNAL_ERROR, INVALID_PARAMS, MISSING_CAPABILITY, Request};
use super::revision::{TASKS_EXTENSION, client_capabilities};
use crate::util::timestamp;
use crate::{Caller, JOB_LIFETIME, Job, Status};

pub(super) fn require_extension(request: &Request) -> Result<(), Fault> {
    if client_capabilities(request)["extensions"][TASKS_EXTENSION].is_object() {
        return Ok(());
    }
    let needed = json!({ "requiredCapabilities": { "extensions": { TASKS_EXTENSION: {} } } });
    Err(Fault::new(MISSING_CAPABILITY, format!("the client does not declare `{TASKS_EXTENSION}`")).with(needed))
}

pub(super) fn start(work: &mut Work, caller: &Caller, skill: &str, input: Value) -> Result<Value, Fault> {
    let gateway = &work.server.gateway;
    let job = match gateway.jobs.start(work.held.take(), caller, skill, input, work.origin.idempotency_key.as_deref()) {
        Ok(job) => job,
        // The client did not ask for a task, so it is refused as any call is.
        Err(error) if work.revision.is_stateless() => {
            let ended = Ended::of(&mut gateway.refuse(caller, skill, error), None, SystemTime::now());
            return Ok(content::tool_result(work, caller, ended));
        }
        Err(error) => return Err(Fault::new(INTERNAL_ERROR, &error.message).with(content::error_json(&error))),
    };
    if !caller.remote {
        work.server.tasks.insert(&job.id, caller.clone());
    }
    let mut task = describe(work, &job, Status::Running);
    if !work.revision.is_stateless() {
        return Ok(json!({ "task": task }));
    }
    task["resultType"] = "task".into();
    Ok(task)
}

fn find(work: &Work) -> Result<Arc<Job>, Fault> {
    if work.revision.is_stateless() {
        require_extension(&work.request)?;
    }
    let found = work.server.gateway.jobs.get(&work.origin.caller, work.request.text("taskId")?);
    found.map_err(|error| Fault::of(INVALID_PARAMS, &error))
}

fn describe(work: &Work, job: &Job, status: Status) -> Value {
    let is_stateless = work.revision.is_stateless();
    let name = match status {
        Status::Running => "working",
        Status::Cancelled => "cancelled",
        Status::Failed if !is_stateless => "failed",
        Status::Failed | Status::Succeeded => "completed",
    };
    let (ttl, interval) = if is_stateless { ("ttlMs", "pollIntervalMs") } else { ("ttl", "pollInterval") };
    // A time to live counts from the start, and a job's lifetime from its end.
    let end = if status == Status::Running { SystemTime::now() } else { job.updated() };
    let age = end.duration_since(job.created).unwrap_or_default();
    let mut task = json!({
        "taskId": job.id,
        "status": name,
        "createdAt": timestamp(job.created),
        "lastUpdatedAt": timestamp(job.updated()),
        ttl: (age + JOB_LIFETIME).as_millis(),
        interval: (age.as_millis() / 4).clamp(100, 2000),
    });
    if let Some(last) = job.progress().filter(|_| status == Status::Running) {
        let total = last.total.map(|total| format!("/{total}")).unwrap_or_default();
        task["statusMessage"] = format!("{}{total} {}", last.progress, last.message).trim_end().into();
    }
    task
}

/// Waits for the job to end.
fn ended(work: &Work, job: &Job) -> Result<Ended, Fault> {
    // Member by member, since a result may nest as deep as the parser allows.
    let read = || {
        let mut reply: std::collections::HashMap<&str, &serde_json::value::RawValue> =
            serde_json::from_str(job.wait().get())?;
        let mut take = |name| reply.remove(name).map(|member| serde_json::from_str::<Value>(member.get())).transpose();
        serde_json::Result::Ok((take("result")?, take("error")?, take("meta")?))
    };
    let (result, error, meta) = read().map_err(|error| Fault::new(INTERNAL_ERROR, error.to_string()))?;
    let skill = work.server.gateway.catalogue().get(&job.skill).ok();
    Ok(Ended {
        skill,
        outcome: result.ok_or(error.unwrap_or_default()),
        meta: meta.unwrap_or_default(),
        files: job.files().to_vec(),
        ran: job.created..=job.updated(),
    })
}

fn tool_result(work: &Work, job: &Job, ended: Ended) -> Value {
    let caller = work.server.tasks.get(&job.id).unwrap_or_else(|| work.origin.caller.clone());
    content::tool_result(work, &caller, ended)
}

pub(super) fn get(work: &mut Work) -> Result<Value, Fault> {
    let job = find(work)?;
    let status = job.status();
    let mut task = describe(work, &job, status);
    if work.revision.is_stateless() && matches!(status, Status::Succeeded | Status::Failed) {
        match ended(work, &job)? {
            // The extension keeps `failed` for a fault of the server's.
            Ended { outcome: Err(error), .. } if error["code"] == "UNEXPECTED_ERROR" => {
                task["status"] = "failed".into();
                task["error"] = json!({ "code": INTERNAL_ERROR, "message": error["message"], "data": error });
            }
            ended => task["result"] = work.revision.complete(tool_result(work, &job, ended)),
        }
    }
    Ok(task)
}

pub(super) fn result(work: &mut Work) -> Result<Value, Fault> {
    let job = find(work)?;
    if work.ticket.pending.is_abandoned_before(job.ended()) {
        return Err(Fault::new(INTERNAL_ERROR, "the request was cancelled"));
    }
    let mut result = tool_result(work, &job, ended(work, &job)?);
    result["_meta"]["io.modelcontextprotocol/related-task"] = json!({ "taskId": job.id });
    Ok(result)
}

pub(super) fn list(work: &mut Work) -> Result<Value, Fault> {
    if !work.request.params["cursor"].is_null() {
        return Err(Fault::params("tasks come on one page, so there is no such cursor"));
    }
    let jobs = work.server.gateway.jobs.list(&work.origin.caller).map_err(|error| Fault::of(INTERNAL_ERROR, &error))?;
    Ok(json!({ "tasks": jobs.iter().map(|job| describe(work, job, job.status())).collect::<Vec<_>>() }))
}

pub(super) fn cancel(work: &mut Work) -> Result<Value, Fault> {
    let job = find(work)?;
    let was_running = job.status() == Status::Running;
    job.cancel();
    job.wait();
    match work.revision.is_stateless() {
        true => Ok(json!({})),
        false if was_running && job.status() == Status::Cancelled => Ok(describe(work, &job, Status::Cancelled)),
        false => Err(Fault::params("the task has already ended")),
    }
}

/// A skill never asks for input, so there is nothing to update.
pub(super) fn update(work: &mut Work) -> Result<Value, Fault> {
    find(work).map(|_| json!({}))
}
