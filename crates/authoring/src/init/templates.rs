//! A small, whole skill for each language and type.

use skillcell_contract::SkillType;

use super::{BUILD, MANIFEST, MODELINE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    Node,
    TypeScript,
    Shell,
    Rust,
}

struct Job {
    name: &'static str,
    description: &'static str,
    /// The result's one field, its JSON type, and its values for `Ada` and for a space.
    field: &'static str,
    json_type: &'static str,
    answers: [&'static str; 2],
    /// What makes that value of `text`, in Python, JavaScript, Bash and Rust. The last two spell JSON.
    code: [&'static str; 4],
}

const ACTION: Job = Job {
    name: "action",
    description: "Greet someone by name.",
    field: "greeting",
    json_type: "string",
    answers: [r#""Hello, Ada!""#, r#""Hello,  !""#],
    code: [
        r#"f"Hello, {text}!""#,
        "`Hello, ${text}!`",
        r#""$(quoted "Hello, $text!")""#,
        r#"quoted(&format!("Hello, {text}!"))"#,
    ],
};
const VALIDATOR: Job = Job {
    name: "validator",
    description: "Check that a text is not blank.",
    field: "valid",
    json_type: "boolean",
    answers: ["true", "false"],
    code: [
        "bool(text.strip())",
        r#"text.trim() !== """#,
        r#""$([[ $text = *[![:space:]]* ]] && echo true || echo false)""#,
        "!text.trim().is_empty()",
    ],
};
const TRANSFORMER: Job = Job {
    name: "transformer",
    description: "Put a text in capital letters.",
    field: "text",
    json_type: "string",
    answers: ["ADA", r#"" ""#],
    code: ["text.upper()", "text.toUpperCase()", r#""$(quoted "${text^^}")""#, "quoted(&text.to_uppercase())"],
};

const MANIFEST_TEXT: &str = r#"name: <name>
version: 0.1.0
description: <description>
type: <type>
<program>
inputSchema:
  type: object
  properties:
    text:
      description: One line of text.
      type: string
      minLength: 1
      maxLength: 1000
      pattern: '^[^\x00-\x1f]*$'
  required: [text]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    <field>: {type: <json type>}
  required: [<field>]
  additionalProperties: false
examples:
  - input: {text: Ada}
    output: {<field>: <answer>}
"#;
const CASES: &str = r#"- name: a word
  input: {text: Ada}
  expect:
    output: {<field>: <answer>}
- name: only a space
  input: {text: " "}
  expect:
    output: {<field>: <blank answer>}
- name: no text
  input: {}
  expect:
    error: INVALID_INPUT
"#;
const PYTHON: &str = r#"from __future__ import annotations

from typing import Any


def invoke(input: dict[str, Any], context: Any) -> dict[str, Any]:
    """`input` fits inputSchema. To fail, raise an exception that has a `code` such as "NOT_FOUND"."""
    text: str = input["text"]
    context.logger.debug("called", {"length": len(text)})
    return {"<field>": <code>}
"#;
const NODE: &str = r#"/**
 * To fail, throw an error that has a `code` such as "NOT_FOUND".
 * @param {{text: string}} input It fits inputSchema.
 */
export async function invoke({ text }, context) {
  context.logger.debug("called", { length: text.length });
  return { <field>: <code> };
}
"#;
const TYPESCRIPT: &str = r#"interface Input {
  text: string;
}

interface Output {
  <field>: <json type>;
}

interface Context {
  logger: Record<"debug" | "info" | "warn" | "error", (message: string, fields?: object) => void>;
}

/** The input fits inputSchema. To fail, throw an error that has a `code` such as "NOT_FOUND". */
export async function invoke({ text }: Input, context: Context): Promise<Output> {
  context.logger.debug("called", { length: text.length });
  return { <field>: <code> };
}
"#;
const SHELL: &str = r#"#!/usr/bin/env bash
# The manifest's `command` gives the arguments. To fail, say why on standard error and exit 1.
set -euo pipefail
<quoted>
shift # past `--`
text=$1
printf '{"<field>": %s}\n' <code>
"#;
const SHELL_QUOTED: &str = r#"
# As a JSON string. The schema keeps control characters out.
quoted() {
  local escaped=${1//\\/\\\\}
  printf '"%s"' "${escaped//\"/\\\"}"
}
"#;
const RUST: &str = r##"//! The manifest's `command` gives the arguments. To fail, say why on standard error and exit 1.
//!
//! After a change: `<build>`

fn main() {
    let text = std::env::args().nth(2).expect("the text follows `--`");
    println!(r#"{{"<field>": {}}}"#, <code>);
}
<quoted>"##;
const RUST_QUOTED: &str = r#"
/// As a JSON string. The schema keeps control characters out.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
"#;
const CARGO: &str = r#"[package]
name = "skill"
version = "0.1.0"
edition = "2021"

[profile.release]
strip = true

# It is no part of any workspace around it.
[workspace]
"#;

pub(super) fn files(name: &str, language: Language, skill_type: SkillType) -> Vec<(&'static str, String)> {
    let job = match skill_type {
        SkillType::Action => &ACTION,
        SkillType::Validator => &VALIDATOR,
        SkillType::Transformer => &TRANSFORMER,
    };
    let handler = |file: &str| format!("entryPoint: {file}\nprotocol: handler");
    let command = |file: &str| format!("command: [{file}, --, \"{{{{ .text }}}}\"]\nstdout: json");
    let (file, source, program, code, quoted) = match language {
        Language::Python => ("main.py", PYTHON, handler("main.py"), job.code[0], ""),
        Language::Node => ("index.mjs", NODE, handler("index.mjs"), job.code[1], ""),
        Language::TypeScript => ("index.ts", TYPESCRIPT, handler("index.ts"), job.code[1], ""),
        Language::Shell => ("main.sh", SHELL, command("main.sh"), job.code[2], SHELL_QUOTED),
        Language::Rust => ("src/main.rs", RUST, command("bin/skill"), job.code[3], RUST_QUOTED),
    };
    let name = crate::yaml::text(name);
    let blanks = [
        ("<name>", name.as_str()),
        ("<description>", job.description),
        ("<type>", job.name),
        ("<program>", &program),
        ("<field>", job.field),
        ("<json type>", job.json_type),
        ("<answer>", job.answers[0]),
        ("<blank answer>", job.answers[1]),
        ("<code>", code),
        ("<quoted>", if job.json_type == "string" { quoted } else { "" }),
        ("<build>", BUILD),
    ];
    let fill = |text: &str| blanks.iter().fold(text.to_owned(), |text, (blank, value)| text.replace(blank, value));
    let mut files = vec![
        (MANIFEST, MODELINE.to_owned() + &fill(MANIFEST_TEXT)),
        (file, fill(source)),
        ("test/basics.yaml", fill(CASES)),
    ];
    if language == Language::Rust {
        files.extend([("Cargo.toml", CARGO.into()), (".gitignore", "/bin/\n/target/\n".into())]);
    }
    files
}
