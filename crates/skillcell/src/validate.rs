//! `skillcell validate`.

use std::process::ExitCode;

use serde_json::json;
use skillcell_contract::{Contract, Result, check_strictly, is_skill_md};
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
    let folder = path_of(&arguments.skill).and_then(|path| path.canonicalize().ok());
    let folder = folder.as_deref().and_then(|path| if is_skill_md(path) { path.parent() } else { Some(path) });
    // First, since a lenient reading would name fewer faults.
    folder.map(check_strictly).transpose()?;
    let contract = crate::arguments::resolve(harness, &arguments.skill)?;
    contract.files.root().filter(|root| Some(*root) != folder).map(check_strictly).transpose()?;
    harness.check_usable(&contract)?;
    let mut input = arguments.input.as_deref().map(read_input).transpose()?;
    input.as_mut().map(|input| contract.input_schema.admit(input)).transpose()?;
    harness.check_workflow(&contract, input.as_ref(), &skillcell_harness::Call::new(""))?;
    Ok(contract)
}
