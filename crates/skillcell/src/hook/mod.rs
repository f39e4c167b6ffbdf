//! `skillcell hook`, which an agent runs before each shell command. It is a guard rail: it sees only the command's text.

mod consent;
mod launch;
mod reroute;
mod shell;
mod walk;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::{Value, json};
use skillcell_contract::{Result, json::read_input};
use skillcell_harness::Harness;

use crate::connect::{self, Client};
use crate::output;
use walk::Walk;

#[derive(Args)]
pub struct HookArguments {
    /// The agent whose request is on standard input
    client: Client,
}

pub fn main(harness: &Harness, HookArguments { client }: &HookArguments) -> ExitCode {
    match read_input(std::io::stdin().lock()).and_then(|request| answer(harness, *client, &request)) {
        Ok(answer) => output::print_json(&answer, true, 0),
        Err(error) => {
            output::explain(&error);
            // To an agent, 2 would forbid the command, and every later one.
            ExitCode::FAILURE
        }
    }
}

/// It never says "allow", which would skip the agent's own prompt.
fn answer(harness: &Harness, client: Client, request: &Value) -> Result<Value> {
    let input = if client == Client::Cursor { request } else { &request["tool_input"] };
    // VS Code and Cursor also run Claude Code's hooks, for tools of their own.
    let is_for_us = client != Client::Claude || matches!(request["tool_name"].as_str(), Some("Bash" | "Monitor"));
    let Some(command) = input["command"].as_str().filter(|_| is_for_us) else { return Ok(json!({})) };
    let mut folder = std::env::current_dir().unwrap_or_else(|_| PathBuf::from("/"));
    folder.extend(
        [&request["workspace_roots"][0], &request["cwd"], &input["workdir"]].into_iter().filter_map(Value::as_str),
    );

    let program = connect::program()?;
    let judge = |command: &str| Walk::new(harness.home(), &program, &folder).judge(command);
    let verdict = judge(command);
    // The new command may have flags that take consent.
    let consent = verdict.rewritten.as_deref().map_or(verdict.consent, |command| judge(command).consent);
    let can_ask = client != Client::Codex && request["permission_mode"] != "bypassPermissions";
    let instead = "A skill's code runs in skillcell's sandbox. If a sandbox of your own keeps skillcell from starting, \
        use its MCP tool `run_skill_script`. Otherwise run this instead:";
    let (decision, reason) = match (verdict.refusal, consent, &verdict.rewritten) {
        (Some(refusal), ..) => (Some("deny"), refusal),
        (_, Some(consent), rewritten) if !can_ask => {
            let command = rewritten.as_deref().unwrap_or(command);
            (
                Some("deny"),
                format!("{consent} Only the person may do that. Ask them to run this themselves:\n{command}"),
            )
        }
        (.., Some(rewritten)) if client != Client::Claude => (Some("deny"), format!("{instead}\n{rewritten}")),
        (_, Some(consent), _) => (Some("ask"), consent),
        (.., Some(_)) => (None, String::new()),
        _ => return Ok(json!({})),
    };
    if client == Client::Cursor {
        return Ok(json!({ "permission": decision, "user_message": reason, "agent_message": reason }));
    }
    let mut answer = json!({ "hookEventName": "PreToolUse" });
    if let Some(decision) = decision {
        (answer["permissionDecision"], answer["permissionDecisionReason"]) = (decision.into(), reason.into());
    }
    if let Some(rewritten) = verdict.rewritten.filter(|_| decision != Some("deny")) {
        answer["additionalContext"] =
            format!("A skill's code runs in skillcell's sandbox, so the command became:\n{rewritten}").into();
        answer["updatedInput"] = input.clone();
        answer["updatedInput"]["command"] = rewritten.into();
    }
    Ok(json!({ "hookSpecificOutput": answer }))
}
