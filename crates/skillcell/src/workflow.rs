//! What `run` and `inspect` do differently for a workflow.

use std::process::ExitCode;

use clap::Args;
use serde_json::{Value, json};
use skillcell_contract::workflow::Workflow;
use skillcell_contract::{Contract, Result};
use skillcell_harness::{Call, Harness, Resume};

use crate::arguments::InspectArguments;
use crate::inspect::{describe_contract, section};
use crate::{graph, output};

#[derive(Args)]
pub struct Resuming {
    /// Go on with a workflow's latest unfinished run, or with the one that has this id
    #[arg(long, value_name = "RUN", num_args = 0..=1, require_equals = true)]
    resume: Option<Option<String>>,
    /// Run a step again although it may have had its side effect
    #[arg(long, value_name = "STEP", requires = "resume")]
    repeat_step: Vec<String>,
    /// Go on without such a step
    #[arg(long, value_name = "STEP", requires = "resume")]
    skip_step: Vec<String>,
}

impl Resuming {
    /// The input to call with, which on resuming is the run's own.
    pub fn find(
        &self,
        harness: &Harness,
        skill: &Contract,
        input: Value,
        call: &Call<'_>,
    ) -> Result<(Value, Option<Resume>)> {
        let Some(run) = &self.resume else { return Ok((input, None)) };
        let (run, input) =
            harness.unfinished_run(skill, call, run.as_deref(), Some(input).filter(|it| *it != json!({})))?;
        Ok((input, Some(Resume { run, repeat: self.repeat_step.clone(), skip: self.skip_step.clone() })))
    }
}

/// Each skill that the workflow may come to call, with what it asks for.
fn skills(harness: &Harness, contract: &Contract, input: Option<&Value>, call: &Call<'_>) -> Result<Vec<Value>> {
    let describe = |skill: &Contract| {
        let asks: Vec<String> = skill.asks().iter().map(ToString::to_string).collect();
        let needs = harness.unapproved(skill, call)?;
        Ok(json!({ "name": skill.name, "version": skill.version, "asks": asks, "needsApproval": needs }))
    };
    harness.check_workflow(contract, input, call)?.iter().map(|skill| describe(skill)).collect()
}

fn steps(workflow: &Workflow) -> Value {
    let describe = |step: &skillcell_contract::workflow::Step| {
        let after: Vec<&str> = step.waits_for.iter().map(|source| workflow.steps[*source].name.as_str()).collect();
        json!({ "name": step.name, "skill": step.action.skill, "after": after, "stage": step.stage })
    };
    workflow.steps.iter().map(describe).collect()
}

pub fn dry_run(
    harness: &Harness,
    contract: &Contract,
    mut input: Value,
    call: &Call<'_>,
    compact: bool,
) -> Result<ExitCode> {
    contract.input_schema.admit(&mut input)?;
    let skills = skills(harness, contract, Some(&input), call)?;
    let preview = json!({ "input": input, "graph": contract.workflow().map(steps), "skills": skills });
    let meta = json!({ "skill": contract.name, "version": contract.version });
    Ok(output::print_json(&json!({ "dryRun": preview, "meta": meta }), compact, 0))
}

pub fn inspect(harness: &Harness, contract: &Contract, arguments: &InspectArguments) -> Result<ExitCode> {
    // The graph is worth showing even where a skill is missing.
    let skills = skills(harness, contract, None, &arguments.permissions.call(""));
    if arguments.json {
        let mut report = json!({ "contract": contract, "graph": contract.workflow().map(steps) });
        match &skills {
            Ok(skills) => report["skills"] = json!(skills),
            Err(error) => report["error"] = json!(error),
        }
        return Ok(output::print_json(&report, false, skills.map_or_else(|error| error.code.exit_status(), |_| 0)));
    }
    let graph = contract.workflow().map(graph::draw).unwrap_or_default();
    output::print_text(&format!("{}\nSteps\n{graph}", describe_contract(contract)), 0);
    let row = |skill: &Value| {
        let asks: Vec<&str> = skill["asks"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let open = if skill["needsApproval"] == json!([]) { "" } else { " (needs approval)" };
        let name = ["name", "version"].map(|key| skill[key].as_str().unwrap_or_default()).join(" ");
        (name, if asks.is_empty() { "nothing".into() } else { asks.join("; ") + open })
    };
    Ok(output::print_text(&section("Their skills ask to", skills?.iter().map(row)), 0))
}
