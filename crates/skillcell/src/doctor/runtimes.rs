//! Calls a tiny skill in each runtime, as `run` would.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_harness::{Call, Harness};
use skillcell_sandbox::remedies::remedy;

use super::{Check, Status};

/// A module whose `_start` returns at once.
const MODULE: &[u8] = b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x05\x03\x01\0\0\
    \x07\x13\x02\x06_start\0\0\x06memory\x02\0\x0a\x04\x01\x02\0\x0b";

/// Each runtime's name, a file for it, and code that says what runs it.
const SKILLS: [(&str, &str, &[u8]); 5] = [
    ("python", "main.py", b"import json, sys\nprint(json.dumps(sys.version.split()[0] + ' at ' + sys.executable))"),
    ("node", "index.cjs", b"console.log(JSON.stringify(`${process.versions.node} at ${process.execPath}`))"),
    ("typescript", "index.ts", b"const node: string = process.versions.node\nconsole.log(`\"on Node ${node}\"`)"),
    ("shell", "main.sh", b"echo \"\\\"${BASH_VERSION:+bash }${BASH_VERSION:-sh}\\\"\""),
    ("wasm", "skill.wasm", MODULE),
];

pub fn check_all(harness: &Harness, folder: &Path) -> Vec<Check> {
    let check = |(name, file, code)| match call(harness, &folder.join(name), name, file, code) {
        Ok(said) => Check::new(name, Status::Ok, said.as_str().unwrap_or("built in")),
        Err(error) => {
            // Nobody needs every runtime, but one that is there should work.
            let status = if error.code == ErrorCode::DependencyMissing { Status::Warning } else { Status::Failed };
            Check::new(name, status, &error.message).with(error.hint.map(|hint| remedy(&hint, &[])))
        }
    };
    SKILLS.map(check).into()
}

fn call(harness: &Harness, folder: &Path, name: &str, file: &str, code: &[u8]) -> Result<Value> {
    let mut manifest =
        json!({ "name": format!("doctor-{name}"), "version": "1.0.0", "inputSchema": { "type": "object" } });
    // As a command, the module need not answer.
    let (key, program) = if code == MODULE { ("command", json!([file])) } else { ("entryPoint", json!(file)) };
    manifest[key] = program;
    let written = std::fs::create_dir(folder)
        .and_then(|()| std::fs::write(folder.join("skill.json"), manifest.to_string()))
        .and_then(|()| std::fs::write(folder.join(file), code));
    written.map_err(|error| Error::unexpected(format_args!("write to {}", folder.display()), error))?;
    let skill = skillcell_contract::Contract::load(folder)?.into();
    let call = Call { workspace: Some(folder), timeout: Some(Duration::from_secs(60)), ..Call::new("doctor") };
    harness.call(&skill, json!({}), &call).outcome
}
