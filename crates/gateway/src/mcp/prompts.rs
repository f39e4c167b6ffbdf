//! A project's slash commands as prompts.

use serde_json::{Value, json};
use skillcell_harness::Skill;
use skillcell_harness::slash::{Shortcut, Slash, Variable, markdown};

use super::dispatch::Work;
use super::message::{Fault, INVALID_PARAMS};
use super::{content, roots, tools};
use crate::Gateway;
use crate::slash::{describe, shortcuts_for};

/// Clients cut off a message that is much longer.
const MAX_RESULT_BYTES: usize = 64 << 10;

/// Only a project can have any, and a server's project is settled when it starts.
pub(super) fn are_offered(gateway: &Gateway) -> bool {
    gateway.options.served.project.is_some()
}

/// Adds the capability to the result of `initialize` or `server/discover`.
pub(super) fn introduce(gateway: &Gateway, mut introduction: Value) -> Value {
    if are_offered(gateway) {
        introduction["capabilities"]["prompts"] = json!({ "listChanged": true });
    }
    introduction
}

pub(super) fn list(work: &mut Work) -> Result<Value, Fault> {
    let all = shortcuts_for(&work.server.gateway.catalogue(), &work.origin.caller);
    let prompts: Vec<Value> = all.iter().filter_map(|(shortcut, skill)| prompt(shortcut, skill)).collect();
    Ok(work.revision.cacheable(json!({ "prompts": prompts })))
}

fn prompt(shortcut: &Shortcut, skill: &Skill) -> Option<Value> {
    let mut fields = skill.input_schema.fields();
    let (variables, set) = shortcut.survey(&fields).ok()?;
    fields.retain(|field| !set.contains(&field.name));
    // Some clients fill them in order, from the words after the command.
    fields.sort_by_key(|field| !field.required);
    let variables = variables.into_iter().filter(|variable| *variable != Variable::Cwd).map(|variable| {
        json!({ "name": variable.name(), "description": format!("The text for ${}", variable.name()), "required": true })
    });
    let fields = fields.into_iter().map(|field| {
        json!({ "name": field.name, "description": field.description.unwrap_or_default(), "required": field.required })
    });
    let description = Some(describe(shortcut, skill)).filter(|own| !own.is_empty()).unwrap_or(&skill.name);
    Some(
        json!({ "name": shortcut.name, "description": description, "arguments": Vec::from_iter(variables.chain(fields)) }),
    )
}

/// Clients may get a prompt without asking their user, so a skill with side effects is left for the model to call.
pub(super) fn get(work: &mut Work) -> Result<Value, Fault> {
    let (gateway, name) = (work.server.gateway.clone(), work.request.text("name")?.trim_start_matches('/').to_owned());
    let catalogue = gateway.catalogue();
    let found = shortcuts_for(&catalogue, &work.origin.caller).into_iter().find(|(shortcut, _)| shortcut.name == name);
    let (shortcut, skill) = found.ok_or_else(|| Fault::params("no prompt has that name"))?;
    let caller = match roots::locate(work) {
        Ok(caller) => caller,
        Err(question) => return Ok(question),
    };
    let refused = |error| Fault::of(INVALID_PARAMS, &error);
    let (variables, _) = shortcut.survey(&skill.input_schema.fields()).map_err(refused)?;
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let given = &work.request.params["arguments"];
    // A form sends the boxes that were left blank too.
    let is_field = |(name, value): &(&String, &Value)| *value != "" && variables.iter().all(|it| it.name() != *name);
    let fields = given.as_object().into_iter().flatten().filter(is_field).map(|(name, it)| (name.clone(), text(it)));
    let slash = Slash::with_fields(&shortcut, fields);
    let input = gateway.slash_input(&caller, &slash, &skill, &|it| given.get(it.name()).map(text)).map_err(refused)?;
    skill.input_schema.admit(&mut input.clone()).map_err(refused)?;

    let message = if gateway.effects(&catalogue)(&shortcut.skill).any {
        format!("Call the skill `{}` with exactly this input, and show me its result:\n\n{input}", skill.name)
    } else {
        let ended = tools::invoke(work, &caller, &shortcut.skill, Some(skill.clone()), input)?;
        let page = markdown(&Ok(ended.outcome.map_err(Fault::of_call)?));
        format!("I ran /{name}. It answered:\n\n{}", skillcell_contract::text::shorten(&page, MAX_RESULT_BYTES))
    };
    let messages = json!([{ "role": "user", "content": content::text(message) }]);
    Ok(json!({ "description": describe(&shortcut, &skill), "messages": messages }))
}
