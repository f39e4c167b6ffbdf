//! Skills as tools.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::value::to_raw_value;
use serde_json::{Map, Value, json};
use skillcell_contract::ErrorCode;
use skillcell_harness::{Effects, Listing, LogLine, Skill};

use super::content::{self, Ended};
use super::dispatch::Work;
use super::fixed_tools::{self, Turn};
use super::message::{Fault, INTERNAL_ERROR, INVALID_PARAMS};
use super::{Revision, roots, schema, tasks};
use crate::{Caller, Invocation, Progress};

/// Many clients read only the first page, so there is a second only before their buffers would overflow.
const PAGE_BYTES: usize = 4 << 20;
/// Clients give up on a request after this long.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tool<'a> {
    name: &'a str,
    description: String,
    input_schema: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<Value>,
    annotations: Annotations,
    #[serde(skip_serializing_if = "Option::is_none")]
    execution: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Annotations {
    read_only_hint: bool,
    destructive_hint: bool,
    idempotent_hint: bool,
    open_world_hint: bool,
}

pub(super) fn list(work: &mut Work) -> Result<Value, Fault> {
    let catalogue = work.server.gateway.catalogue();
    let effects = work.server.gateway.effects(&catalogue);
    let first = work.request.cursor()?;
    let mut listings =
        Vec::from_iter(catalogue.listings().iter().filter(|listing| work.origin.caller.may_call(listing)));
    let has_own_tool =
        |listing: &&Listing| !listing.runs_scripts && !fixed_tools::NAMES.contains(&listing.name.as_str());
    let is_large = listings.iter().copied().filter(has_own_tool).count() > work.server.gateway.options.max_tools;
    let unlisted = is_large || listings.iter().any(|listing| !listing.runs_scripts && !has_own_tool(listing));
    let fixed = if first.is_empty() { fixed_tools::describe(&listings, unlisted) } else { Vec::new() };
    let (mut tools, mut bytes, mut page) = (Vec::from_iter(fixed.iter().flat_map(to_raw_value)), 0, json!({}));
    listings.retain(|listing| !is_large && has_own_tool(listing));
    for listing in listings.into_iter().skip_while(|listing| listing.name.as_str() < first) {
        if bytes > PAGE_BYTES {
            page["nextCursor"] = listing.name.as_str().into();
            break;
        }
        let tool = to_raw_value(&describe(work, listing, effects(&listing.name)));
        let tool = tool.map_err(|error| Fault::new(INTERNAL_ERROR, error.to_string()))?;
        bytes += tool.get().len();
        tools.push(tool);
    }
    work.tools = Some(tools);
    Ok(work.revision.cacheable(page))
}

fn describe<'a>(work: &Work, listing: &'a Listing, effects: Effects) -> Tool<'a> {
    let may_be_task = work.revision == Revision::LAST_HANDSHAKE && may_outlast_client(work, listing.timeout_ms);
    Tool {
        name: &listing.name,
        description: description(listing),
        input_schema: schema::input(listing.input_schema.get(), work.revision.is_stateless()),
        output_schema: listing.output_schema.as_ref().map(|original| schema::output(original.get())),
        annotations: Annotations {
            read_only_hint: !effects.any,
            destructive_hint: effects.any,
            idempotent_hint: !effects.any,
            open_world_hint: effects.beyond_files,
        },
        execution: may_be_task.then(|| json!({ "taskSupport": "optional" })),
    }
}

/// Some clients refuse a tool that has none.
pub(super) fn description(listing: &Listing) -> String {
    let own = match listing.description.trim() {
        "" => format!("Runs the skill {}.", listing.name),
        own => own.to_owned(),
    };
    match listing.deprecated.as_ref().map(Value::as_str) {
        None => own,
        Some(None) => format!("{own}\n\nDeprecated."),
        Some(Some(note)) => format!("{own}\n\nDeprecated: {note}"),
    }
}

fn may_outlast_client(work: &Work, timeout_ms: u32) -> bool {
    work.server.gateway.options.timeout.unwrap_or(Duration::from_millis(timeout_ms.into())) >= CLIENT_TIMEOUT
}

pub(super) fn call(work: &mut Work) -> Result<Value, Fault> {
    let mut name = work.request.text("name")?.to_owned();
    let mut caller = match roots::locate(work) {
        Ok(caller) => caller,
        Err(question) => return Ok(question),
    };
    // One HTTP request is not one call, so the message's own trace comes first.
    let traced = |key: &str| work.request.params["_meta"][key].as_str();
    let span = traced("traceparent").and_then(|parent| skillcell_harness::Span::parse(parent, traced("tracestate")));
    caller.span = span.or(caller.span);
    let mut input = match work.request.params["arguments"].take() {
        Value::Null => Map::new().into(),
        arguments => arguments,
    };
    if fixed_tools::NAMES.contains(&name.as_str()) {
        match fixed_tools::call(work, &name, input) {
            Ok(Turn::Call(skill, its_input)) => (name, input) = (skill, its_input),
            Ok(Turn::Answer(result)) => return Ok(result),
            Err(error) => {
                return Ok(
                    json!({ "content": [content::text(json!({ "error": error }).to_string())], "isError": true }),
                );
            }
        }
    }
    let skill = work.server.gateway.catalogue().get_for(&name, caller.scopes.as_deref()).ok();
    if let Some(skill) = &skill {
        skill.input_schema.unquote(&mut input);
        let is_task = match work.revision.is_stateless() {
            true => may_outlast_client(work, skill.timeout_ms) && tasks::require_extension(&work.request).is_ok(),
            false => work.request.params["task"].is_object(),
        };
        if is_task {
            return tasks::start(work, &caller, &name, input);
        }
    }
    let ended = invoke(work, &caller, &name, skill, input)?;
    Ok(content::tool_result(work, &caller, ended))
}

/// Calls a skill on the request's behalf, with its cancellation and progress.
pub(super) fn invoke(
    work: &mut Work,
    caller: &Caller,
    name: &str,
    skill: Option<Skill>,
    input: Value,
) -> Result<Ended, Fault> {
    let pending = &work.ticket.pending;
    let on_log = |line: &LogLine| Progress::of(line).into_iter().for_each(|news| pending.report(Some(news)));
    let invocation = Invocation {
        cancel: Some(&pending.cancel),
        on_log: Some(&on_log),
        idempotency_key: work.origin.idempotency_key.as_deref(),
    };
    let started = SystemTime::now();
    let reply = work.spent.insert(work.server.gateway.invoke(caller, name, input, invocation));
    match &reply.outcome {
        Err(error) if error.code == ErrorCode::SkillNotFound && skill.is_none() => {
            Err(Fault::of(INVALID_PARAMS, error))
        }
        _ => Ok(Ended::of(reply, skill, started)),
    }
}
