//! `skillcell validate`.

use std::path::Path;
use std::process::ExitCode;

use serde_json::{Value, json};
use skillcell_contract::{Contract, Result, SkillMd, check_strictly, is_skill_md};
use skillcell_harness::{Harness, Skill, path_of};

use crate::arguments::{ValidateArguments, read_input};
use crate::output;

pub fn main(harness: &Harness, arguments: &ValidateArguments) -> ExitCode {
    match check(harness, arguments).as_deref() {
        Ok(Contract { name, version, .. }) if arguments.json => {
            output::print_json(&json!({ "valid": true, "name": name, "version": version }), false, 0)
        }
        Ok(skill) if skill.is_only_instructions() => {
            output::print_text(&format!("{} is a valid Agent Skill, with no contract\n", skill.name), 0)
        }
        Ok(Contract { name, version, .. }) => {
            let input = if arguments.input.is_some() { ", and so is the input" } else { "" };
            output::print_text(&format!("{name} {version} is valid{input}\n"), 0)
        }
        Err(error) => output::fail(error, arguments.json),
    }
}

fn check(harness: &Harness, arguments: &ValidateArguments) -> Result<Skill> {
    let given = path_of(&arguments.skill).and_then(|path| std::path::absolute(path).ok());
    let given = given.as_deref().and_then(|path| if is_skill_md(path) { path.parent() } else { Some(path) });
    let folder = given.and_then(|path| path.canonicalize().ok()).filter(|real| real.is_dir());
    // First, since a lenient reading would name fewer faults.
    if let Some(folder) = &folder {
        let called = given.and_then(Path::file_name).or(folder.file_name()).unwrap_or_default();
        check_strictly(folder, &called.to_string_lossy())?;
    }
    let contract = crate::arguments::resolve(harness, &arguments.skill)?;
    // An installed copy's folder is ours, and may have an alias for its name.
    if let (None, Some(root), Some(own)) = (&folder, contract.files.root(), SkillMd::of(&contract.files)?) {
        check_strictly(root, own.keys.get("name").and_then(Value::as_str).unwrap_or_default())?;
    }
    harness.check_usable(&contract)?;
    let mut input = arguments.input.as_deref().map(read_input).transpose()?;
    input.as_mut().map(|input| contract.input_schema.admit(input)).transpose()?;
    harness.check_workflow(&contract, input.as_ref(), &skillcell_harness::Call::new(""))?;
    Ok(contract)
}
