//! A skill as an agent is shown it: a valid `SKILL.md` that says how to run it confined. The skill's own is not changed.

mod inert;

use serde_json::{Map, Value};

use super::{PLACEHOLDERS, SkillMd, name_from};
use crate::{Contract, Result, text};

/// Other keys, such as `allowed-tools` and `hooks`, would have the agent approve or run things outside the sandbox.
const HARMLESS_KEYS: [&str; 6] =
    ["license", "compatibility", "metadata", "argument-hint", "disable-model-invocation", "user-invocable"];

#[derive(Clone, Copy)]
pub enum Reader<'a> {
    /// An agent with a shell. `program` is skillcell as it would type that, `name` is what it knows the skill by, and
    /// `folder` has a copy of the skill's files.
    Shell { program: &'a str, name: &'a str, folder: Option<&'a str> },
    /// A client of the MCP server.
    Mcp,
}

pub struct Shown {
    pub front_matter: Map<String, Value>,
    /// The whole file.
    pub text: String,
}

/// The format allows no `_`, and hyphens only between words.
pub fn standard_name(name: &str) -> String {
    Some(name_from(&format!(" {name}"))).filter(|name| !name.is_empty()).unwrap_or_else(|| "skill".into())
}

/// Within the format's limit, and never empty.
pub fn standard_description(name: &str, description: &str) -> String {
    match description.trim() {
        "" => format!("Runs the skill {name}."),
        own if own.chars().count() > 1024 => own.chars().take(1023).chain(['…']).collect(),
        own => own.to_owned(),
    }
}

impl Contract {
    pub fn shown(&self, reader: Reader<'_>) -> Result<Shown> {
        let own = SkillMd::of(&self.files)?;
        let mut front_matter = Map::new();
        let name = if let Reader::Shell { name, .. } = reader { name } else { &self.name };
        front_matter.insert("name".into(), standard_name(name).into());
        front_matter.insert("description".into(), standard_description(&self.name, &self.about.description).into());
        let kept = own.iter().flat_map(|own| &own.keys).filter(|(key, _)| HARMLESS_KEYS.contains(&key.as_str()));
        front_matter.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
        // JSON is YAML. Some parsers end the front matter at the first three hyphens, wherever they are.
        let line = |(key, value): (&String, &Value)| {
            let value = text::escape(&value.to_string(), &[]).replace("---", "--\\u002d");
            format!("{key}: {}\n", value.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029"))
        };
        let mut text = if self.runs_scripts() { self.how_to_run_scripts(reader) } else { self.how_to_call(reader) };
        text += match reader {
            Reader::Shell { .. } => {
                "If the sandbox denies something, show the person the hint. Do not work around it.\n"
            }
            Reader::Mcp => "If the sandbox denies something, show the person the hint: only they can allow it.\n",
        };
        let mut placeholder = ".";
        if let Reader::Shell { program, folder, .. } = reader {
            text += &self.how_to_reach(program, folder, own.is_some());
            placeholder = folder.unwrap_or(PLACEHOLDERS[0]);
        }
        if let Some(own) = own {
            text += &format!("\n---\n\n{}", with_folder(own.body.trim_start_matches(['\r', '\n']), placeholder));
        }
        let body = if matches!(reader, Reader::Shell { .. }) { inert::inert(&text) } else { text };
        let text = format!("---\n{}---\n\n{body}", front_matter.iter().map(line).collect::<String>());
        Ok(Shown { front_matter, text })
    }

    fn how_to_reach(&self, program: &str, folder: Option<&str>, has_files: bool) -> String {
        let (name, tool) = (&self.name, if self.runs_scripts() { "run_skill_script" } else { "call_skill" });
        let files = match folder {
            _ if !has_files => String::new(),
            Some(folder) => format!(
                "{folder} has a read-only copy of the skill's files. `{program} show {name} FILE` prints one that is not there.\n"
            ),
            None => format!("`{program} show {name} FILE` prints one of the skill's other files.\n"),
        };
        format!("If your own sandbox keeps skillcell from starting, use its MCP tool `{tool}`.\n{files}")
    }

    fn how_to_run_scripts(&self, reader: Reader<'_>) -> String {
        let name = &self.name;
        let ways = match reader {
            Reader::Shell { program, .. } => format!(
                "From the folder that you work in:\n\n\
                - One of its scripts: `{program} exec {name} scripts/NAME.py ARGS…`\n\
                - A Python module, or a program: `{program} exec {name} -m MODULE ARGS…`, `{program} exec {name} PROGRAM ARGS…`\n\
                - Code that you write for it: `{program} exec {name} ./FILE.py`, or pipe it to `{program} exec --lang python {name} -` \
                (or `node`, or `shell`)\n\n\
                There, the skill's folder is `{{baseDir}}` at the start of an argument, and the variable `SKILL_DIR` in code.\n"
            ),
            Reader::Mcp => format!(
                "Use the tool `run_skill_script`, with `skill: \"{name}\"`, `args`, and one of:\n\n\
                - `script`: one of its scripts, such as `scripts/NAME.py`, or a program\n\
                - `module`: a Python module\n\
                - `code`: code that you write for it, with its `language`\n\n\
                The tool `read_skill` reads its other files.\n"
            ),
        };
        format!(
            "This skill runs in skillcell's sandbox. Wherever its instructions have you run a script, a program or code of \
            your own, run that there, and never directly. {ways}\n\
            Keep inputs and results in your workspace, where relative paths start: `/tmp` is private to each run. The skill's packages are installed for you, so skip any \
            `pip install` or `npm install`. Nothing that a run starts outlives it.\n"
        )
    }

    fn how_to_call(&self, reader: Reader<'_>) -> String {
        let (name, fields) = (&self.name, self.input_schema.fields());
        let is_flag = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        let required = fields.iter().filter(|field| field.required && is_flag(&field.name));
        let flags: String = required.map(|field| format!(" --{} VALUE", field.name)).collect();
        let mut text = match reader {
            Reader::Shell { program, .. } => format!(
                "Call this skill through skillcell, which runs it in a sandbox. Never run its files directly. Pass the input \
                as JSON, or each field as a flag:\n\n```sh\n{program} run {name} --input '{{…}}'\n{program} run {name} --{flags}\n```\n\n\
                It prints one line of JSON, with `result`, or with an `error` that has a `code`, a `message` and often a `hint`.\n"
            ),
            Reader::Mcp => {
                format!("Call the tool `{name}`, or else `call_skill` with `skill: \"{name}\"` and an `input`.\n")
            }
        };
        let examples = Some(&self.about.examples).filter(|examples| !examples.is_empty());
        let parts = [
            ("The input's JSON Schema", Some(serde_json::json!(self.input_schema))),
            ("The result's", self.output_schema.as_ref().map(|schema| serde_json::json!(schema))),
            ("Examples", examples.map(|examples| serde_json::json!(examples))),
        ];
        for (title, value) in parts {
            text.extend(value.map(|value| format!("\n{title}:\n\n```json\n{value}\n```\n")));
        }
        text + "\n"
    }
}

fn with_folder(body: &str, folder: &str) -> String {
    let (mut text, mut rest) = (String::with_capacity(body.len()), body);
    while let Some(at) = rest.find(['{', '$']) {
        let is_whole = |name: &str, after: &str| {
            name.ends_with('}') || !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        };
        let after = PLACEHOLDERS.iter().find_map(|name| rest[at..].strip_prefix(name).filter(|it| is_whole(name, it)));
        text += &rest[..at];
        text += if after.is_some() { folder } else { &rest[at..=at] };
        rest = after.unwrap_or(&rest[at + 1..]);
    }
    text + rest
}
