//! A call's reply as a tool's result.

use std::ops::RangeInclusive;
use std::time::SystemTime;

use serde_json::{Map, Value, json};
use skillcell_contract::Error;
use skillcell_harness::{NamedFile, Reply, Skill};

use super::attachments::{self, Link};
use super::dispatch::Work;
use super::preview::{self, MARKER, MAX_WHOLE_BYTES};
use super::{results, schema};
use crate::Caller;

/// A call that is over, with its reply as JSON, which is how jobs keep it.
pub(super) struct Ended {
    pub skill: Option<Skill>,
    pub outcome: Result<Value, Value>,
    pub meta: Value,
    pub files: Vec<NamedFile>,
    pub ran: RangeInclusive<SystemTime>,
}

impl Ended {
    /// Takes the result out of a `reply` that has just come.
    pub fn of(reply: &mut Reply, skill: Option<Skill>, started: SystemTime) -> Self {
        let outcome = reply.outcome.as_mut().map(Value::take).map_err(|error| error_json(error));
        let files = std::mem::take(&mut reply.meta.files);
        Self { skill, outcome, meta: json!(reply.meta), files, ran: started..=SystemTime::now() }
    }
}

/// With the wait that HTTP puts in a header.
pub(super) fn error_json(error: &Error) -> Value {
    let mut shown = json!(error);
    if let Some(wait) = error.retry_after {
        shown["retryAfterMs"] = json!(wait.as_millis());
    }
    shown
}

pub(super) fn text(text: String) -> Value {
    Map::from_iter([("type".to_owned(), "text".into()), ("text".to_owned(), text.into())]).into()
}

pub(super) fn tool_result(work: &Work, caller: &Caller, ended: Ended) -> Value {
    let mut reply = Map::with_capacity(5);
    let mut content = Vec::new();
    match ended.outcome {
        Ok(result) => {
            // Escaping can make a string six times as long.
            let json = result.to_string();
            let is_short = json.len() <= MAX_WHOLE_BYTES;
            let whole = result.as_str().map_or(json, str::to_owned);
            let structured = if is_short {
                content.push(text(whole));
                schema::wrap(result)
            } else {
                let call_id = ended.meta["callId"].as_str().unwrap_or_default();
                let link = results::keep(&work.server.gateway, caller, call_id, &whole, result.is_string());
                let preview = abridge(&schema::wrap(result), ended.skill.as_ref(), whole.len(), &link);
                content.push(text(preview.to_string()));
                content.extend(link.map(|link| link.block(work.revision)));
                preview
            };
            let files = ended.files.iter().filter_map(|named| attachments::open(work, caller, named));
            content.extend(attachments::blocks(files, work.revision, &ended.ran));
            reply.insert("structuredContent".into(), structured);
        }
        Err(mut error) => {
            if error.to_string().len() > MAX_WHOLE_BYTES {
                error = preview::shorten(
                    &error,
                    &json!(["code", "message", "retryable", "hint", "details", error["code"]]),
                );
            }
            content.push(text(json!({ "error": error }).to_string()));
            reply.insert("isError".into(), true.into());
        }
    }
    // A model sees no `_meta`, and these change what the result means.
    if ended.meta["violations"].get(0).is_some() {
        content
            .push(text(format!("The sandbox denied: {}", preview::shorten(&ended.meta["violations"], &Value::Null))));
    }
    if ["created", "modified", "deleted", "discarded"].iter().any(|kind| ended.meta["changed"][kind].get(0).is_some()) {
        content.push(text(format!("These files changed: {}", ended.meta["changed"])));
    }
    if let Some(fallback) = ended.meta.get("fallback") {
        content.push(text(format!("The skill failed, and this result is its fallback's: {fallback}")));
    }
    reply.insert("content".into(), content.into());
    reply.insert("_meta".into(), Map::from_iter([("skillcell/call".to_owned(), ended.meta)]).into());
    reply.into()
}

/// Says so in the value itself, since some clients show a model nothing else.
fn abridge(result: &Value, skill: Option<&Skill>, bytes: usize, link: &Result<Link, Error>) -> Value {
    let original = skill.and_then(|skill| skill.output_schema.as_ref());
    let published = original.map(|original| schema::output(&json!(original).to_string()));
    let mut preview = preview::shorten(result, &published.unwrap_or_default());
    let whereabouts = match link {
        Ok(link) => format!("The whole is at {}", link.uri),
        Err(error) => format!("The whole is lost: {}", error.message),
    };
    let count = |value: &Value| value.as_object().map_or(0, Map::len);
    let dropped = match count(result) - count(&preview) {
        0 => String::new(),
        dropped => format!(", and {dropped} of its {} members are left out", count(result)),
    };
    let cut = "its strings, lists and objects are cut short";
    let note = format!("This is a preview of a result of {bytes} bytes: {cut}{dropped}. {whereabouts}");
    if let Value::Object(members) = &mut preview {
        members.shift_insert(
            0,
            MARKER.into(),
            json!({ "note": note, "uri": link.as_ref().ok().map(|link| &link.uri) }),
        );
    }
    preview
}
