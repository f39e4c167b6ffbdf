//! A few tools that reach every skill: for those that are only instructions, and for catalogues too large to list.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use skillcell_contract::{Contract, Result, SKILL_MD, text};
use skillcell_harness::Listing;

use super::content;
use super::dispatch::Work;
use super::library::Book;
use crate::gateway::find;
use crate::util::invalid;

const SEARCH: &str = "search_skills";
const READ: &str = "read_skill";
const RUN: &str = "run_skill_script";
const CALL: &str = "call_skill";
pub(super) const NAMES: [&str; 4] = [SEARCH, READ, RUN, CALL];

/// Well within what clients show a model.
const PAGE_BYTES: usize = 32 << 10;
const MAX_FILE_BYTES: usize = 64 << 20;
const MOST_FILES_NAMED: usize = 100;
/// Some clients cut a description off at 2,048 characters.
const NAMES_BYTES: usize = 1500;

/// What a fixed tool's call comes to.
pub(super) enum Turn {
    Answer(Value),
    /// A call to this skill, with this input.
    Call(String, Value),
}

/// Those that the caller's `listings` need. `call_skill` stands in for the tools that are `unlisted`.
pub(super) fn describe(listings: &[&Listing], unlisted: bool) -> Vec<Value> {
    if !unlisted && !listings.iter().any(|listing| listing.has_instructions) {
        return Vec::new();
    }
    let tool = |name: &str, description: &str, properties: Value, required: &[&str], is_read_only: bool| {
        let hints = json!({
            "readOnlyHint": is_read_only, "destructiveHint": !is_read_only, "idempotentHint": is_read_only, "openWorldHint": !is_read_only,
        });
        let schema =
            json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        json!({ "name": name, "description": description, "inputSchema": schema, "annotations": hints })
    };
    let skill = json!({ "type": "string", "description": "The skill's name" });
    let names = listings.iter().filter(|it| unlisted || it.has_instructions).map(|it| it.name.as_str());
    let names = Vec::from_iter(names.take(NAMES_BYTES / 2)).join(", ");
    let search = format!(
        "Finds the skills that fit a task. Search before you start on one, and then read the best with {READ}. There are {}, such as: {}",
        listings.len(),
        text::shorten(&names, NAMES_BYTES)
    );
    let query = json!({
        "query": { "type": "string", "description": "The task, in a few words" },
        "limit": { "type": "integer", "minimum": 1, "maximum": 50, "description": "Default: 10" },
    });
    let page = json!({
        "skill": skill,
        "path": { "type": "string", "description": "One of its files. Default: its instructions" },
        "offset": { "type": "integer", "minimum": 0, "description": "Where to go on, as the last page said" },
    });
    let read =
        "Reads a skill's instructions, which say how to use it, or another of its files. A long one comes in pages.";
    let mut tools = vec![tool(SEARCH, &search, query, &["query"], true), tool(READ, read, page, &["skill"], true)];
    if listings.iter().any(|listing| listing.runs_scripts) {
        let mut properties = Map::from_iter([("skill".to_owned(), skill.clone())]);
        properties.extend(json!(Contract::script_input())["properties"].as_object().cloned().unwrap_or_default());
        properties["file"].as_object_mut().map(|file| file.shift_remove("format"));
        let run = "Runs one of a skill's scripts, a Python module, or your own code with the skill's libraries, in a sandbox \
            that can change the workspace. Give one of `script`, `module`, `code` and `file`.";
        tools.push(tool(RUN, run, properties.into(), &["skill"], false));
    }
    if unlisted {
        let input = json!({ "type": "object", "properties": {}, "additionalProperties": true, "description": "As its schema asks" });
        let call = format!("Calls a skill that has a contract. {READ} gives the schema of its input.");
        tools.push(tool(CALL, &call, json!({ "skill": skill, "input": input }), &["skill"], false));
    }
    tools
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    query: String,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Page {
    skill: String,
    path: Option<String>,
    offset: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    skill: String,
    #[serde(default)]
    input: Value,
}

/// Some clients send numbers and objects as text.
fn parse<T: DeserializeOwned>(mut arguments: Value) -> Result<T> {
    for (_, value) in arguments
        .as_object_mut()
        .into_iter()
        .flatten()
        .filter(|(key, _)| ["limit", "offset", "input"].contains(&key.as_str()))
    {
        *value = value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value.take());
    }
    T::deserialize(arguments).map_err(|error| invalid(format!("the arguments do not fit the tool: {error}")))
}

/// Models fill in the fields that they do not use, and write numbers as such.
fn tidied(mut input: Value) -> Value {
    input.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null() && *value != ""));
    let arguments = input.get_mut("args").and_then(Value::as_array_mut).into_iter().flatten();
    arguments.filter(|word| word.is_number()).for_each(|word| *word = word.to_string().into());
    input
}

pub(super) fn call(work: &Work, tool: &str, mut arguments: Value) -> Result<Turn> {
    let (catalogue, caller) = (work.server.gateway.catalogue(), &work.origin.caller);
    let (name, input) = match tool {
        SEARCH => {
            let Query { query, limit } = parse(arguments)?;
            let found =
                json!({ "skills": catalogue.find(&query, caller.scopes.as_deref(), limit.unwrap_or(10).clamp(1, 50)) });
            return Ok(Turn::Answer(
                json!({ "content": [content::text(found.to_string())], "structuredContent": found }),
            ));
        }
        READ => {
            return read(work, parse(arguments)?).map(|page| Turn::Answer(json!({ "content": [content::text(page)] })));
        }
        RUN => match arguments.as_object_mut().and_then(|members| members.shift_remove("skill")) {
            Some(Value::String(name)) => (name, tidied(arguments)),
            _ => return Err(invalid("`skill` must name a skill")),
        },
        _ => parse(arguments).map(|Named { skill, input }| (skill, if input.is_null() { json!({}) } else { input }))?,
    };
    match (find(&catalogue, caller, &name)?.runs_scripts(), tool == RUN) {
        (false, true) => Err(invalid(format!("{name} has a contract, so only that can be called"))
            .with_hint(format!("{READ} says how."))),
        (true, false) => {
            Err(invalid(format!("{name} has no contract")).with_hint(format!("Read it with {READ}, and use {RUN}.")))
        }
        _ => Ok(Turn::Call(name, input)),
    }
}

fn read(work: &Work, Page { skill, path, offset }: Page) -> Result<String> {
    let book = Book::open(work, &skill)?;
    let path =
        path.as_deref().map(|path| path.trim_start_matches("./")).filter(|path| !path.is_empty()).unwrap_or(SKILL_MD);
    let inside = format!("{}/", path.trim_end_matches('/'));
    let listing = |prefix: &str, most: usize| {
        let mut files = book.files[1..].iter().filter(|file| file.path.starts_with(prefix));
        let named: String =
            files.by_ref().take(most).map(|file| format!("- {} ({} bytes)\n", file.path, file.size)).collect();
        named
            + &Some(files.count())
                .filter(|more| *more > 0)
                .map(|more| format!("- and {more} more: read `.`\n"))
                .unwrap_or_default()
    };
    let mut whole = match listing(if path == "." { "" } else { &inside }, usize::MAX) {
        files if files.is_empty() => {
            let bytes = book.read(path, MAX_FILE_BYTES + 1)?;
            let whole = text::decode(&bytes).ok().filter(|text| bytes.len() <= MAX_FILE_BYTES && !text.contains('\0'));
            let unfit = || {
                invalid(format!("{path} is not text, or is larger than 64 MiB"))
                    .with_hint("A script finds it under $SKILL_DIR.")
            };
            whole.ok_or_else(unfit)?.into_owned()
        }
        files => files,
    };
    if path == SKILL_MD && book.files.len() > 1 {
        whole += &format!("\n---\n\nIts other files:\n\n{}", listing("", MOST_FILES_NAMED));
    }
    page_of(&whole, offset.unwrap_or(0))
}

/// It ends with a line, unless that would halve it.
fn page_of(whole: &str, start: usize) -> Result<String> {
    let rest = whole
        .get(start..)
        .ok_or_else(|| invalid(format!("no page starts at {start}; there are {} bytes", whole.len())))?;
    if rest.len() <= PAGE_BYTES {
        return Ok(rest.to_owned());
    }
    let most = &rest[..rest.floor_char_boundary(PAGE_BYTES)];
    let page = most.rfind('\n').filter(|end| *end > PAGE_BYTES / 2).map_or(most, |end| &most[..=end]);
    Ok(format!("{page}\n[There is more. Read on with offset {}, of {}.]", start + page.len(), whole.len()))
}
