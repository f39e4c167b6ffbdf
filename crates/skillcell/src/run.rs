//! `skillcell run`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::CommandFactory;
use serde_json::{Map, Value, json};
use skillcell_contract::{Contract, Error, ErrorCode, text};
use skillcell_gateway::LogPrinter;
use skillcell_harness::{Call, Cancel, Harness, Need, Reply, Skill};

use crate::arguments::{Command, RunArguments, Usage, read_input, resolve};
use crate::{fields, output, prompt, workflow};

pub fn main(harness: &Harness, arguments: &RunArguments) -> Result<ExitCode, Usage> {
    let Some(skill) = &arguments.skill else { return Ok(output::print_text(&help(None), 0)) };
    let is_call = !arguments.dry_run && !arguments.help;
    let caller = local_caller();
    let refuse = |contract: Option<&Contract>, error: Error| match is_call {
        true => answer(harness.refuse(skill, contract, &caller, error), arguments.json),
        false => output::fail(&with_command_hint(error), !arguments.help),
    };
    let contract = match resolve(harness, skill) {
        Ok(contract) if arguments.help => return Ok(output::print_text(&help(Some(&contract)), 0)),
        Ok(contract) => contract,
        Err(error) => return Ok(refuse(None, error)),
    };
    let fields = match arguments.fields.is_empty() {
        true => Map::new(),
        false => fields::parse(&arguments.fields, &contract.input_schema.fields())?,
    };
    let call = Call { timeout: arguments.timeout, ..arguments.permissions.call(&caller) };
    let finished = gather_input(arguments.input.as_deref(), fields).and_then(|input| {
        let (input, resume) = arguments.resuming.find(harness, &contract, input, &call)?;
        if arguments.dry_run && contract.workflow().is_some() {
            return workflow::dry_run(harness, &contract, input, &call, arguments.json);
        }
        if arguments.dry_run {
            let preview = harness.preview(&contract, Some(input), &call)?;
            let meta = json!({ "skill": contract.name, "version": contract.version });
            return Ok(output::print_json(&json!({ "dryRun": preview, "meta": meta }), arguments.json, 0));
        }
        let call = Call { resume: resume.as_ref(), ..call };
        let reply =
            at_terminal(call, arguments.yes, |call, logs| match arguments.debug || arguments.inspect.is_some() {
                true => crate::debug::call(harness, &contract, input, call, arguments, logs),
                false => Ok(harness.call(&contract, input, &call)),
            });
        let mut reply = reply?;
        if let (Err(error), false) = (&mut reply.outcome, reply.meta.has_run) {
            point_to_usage(error, skill, &contract);
        }
        Ok(answer(reply, arguments.json))
    });
    Ok(finished.unwrap_or_else(|error| refuse(Some(&contract), error)))
}

fn point_to_usage(error: &mut Error, skill: &str, contract: &Contract) {
    let Ok(skill) = shlex::try_quote(skill) else { return };
    let lacks_field = error.details.as_ref().is_some_and(|details| details[0]["keyword"] == "required");
    if error.code == ErrorCode::InvalidInput && error.hint.is_none() && (lacks_field || contract.is_only_instructions())
    {
        error.hint = Some(match contract.is_only_instructions() {
            true => format!("It has no contract. `skillcell exec {skill} SCRIPT` runs one of its scripts."),
            false => format!("`skillcell run {skill} --help` lists its fields."),
        });
    }
}

/// With prompts, the skill's log, and Ctrl-C to cancel it.
pub fn call_at_terminal(
    harness: &Harness,
    skill: &Skill,
    input: Value,
    call: Call<'_>,
    yes: bool,
) -> Result<Reply, Error> {
    at_terminal(call, yes, |call, _| Ok(harness.call(skill, input, &call)))
}

/// Runs `act` with a call that has those.
pub fn at_terminal<T>(
    call: Call<'_>,
    yes: bool,
    act: impl FnOnce(Call<'_>, &LogPrinter) -> Result<T, Error>,
) -> Result<T, Error> {
    // Only now, so that Ctrl-C still ends a wait for standard input.
    let cancel = Cancel::on_signals().map_err(|error| Error::unexpected("handle signals", error))?;
    let approve = |skill: &str, needs: &[Need]| Ok(yes || prompt::ask(skill, needs, "Allow this call?", cancel)?);
    let logs = LogPrinter::default();
    let on_log = |meta: &_, line: &_| logs.print(meta, line);
    let done = act(Call { approve: &approve, cancel: Some(cancel), on_log: &on_log, ..call }, &logs);
    logs.flush(std::time::Duration::MAX);
    done
}

pub fn local_caller() -> String {
    format!("uid:{}", rustix::process::getuid().as_raw())
}

fn gather_input(source: Option<&str>, fields: Map<String, Value>) -> Result<Value, Error> {
    let is_piped = || fields.is_empty() && !io::stdin().is_terminal();
    let mut input = source.or_else(|| is_piped().then_some("-")).map_or(Ok(Map::new().into()), read_input)?;
    if let Value::Object(members) = &mut input {
        members.extend(fields);
    }
    Ok(input)
}

pub fn answer(mut reply: Reply, compact: bool) -> ExitCode {
    reply.outcome = reply.outcome.map_err(with_command_hint);
    let status = output::print_json(
        &reply,
        compact,
        reply.outcome.as_ref().map_or_else(|error| error.code.exit_status(), |_| 0),
    );
    if let Err(error) = &reply.outcome
        && io::stderr().is_terminal()
    {
        output::explain(error);
    }
    // The process is about to end, and freeing a large result takes a while.
    std::mem::forget(reply.outcome);
    status
}

/// Makes the hint this very command, with the flags that would let it through.
pub fn with_command_hint(error: Error) -> Error {
    if error.remedy.is_empty() {
        return error;
    }
    let mut words: Vec<String> = std::env::args().collect();
    words[0] = "skillcell".into();
    // After a script's name, every word is the script's.
    let is_exec = words.get(1).is_some_and(|command| command == "exec");
    let end_of_options = if is_exec { 2 } else { words.iter().position(|word| word == "--").unwrap_or(words.len()) };
    words.splice(end_of_options..end_of_options, error.remedy.iter().cloned());
    match shlex::try_join(words.iter().map(String::as_str)) {
        Ok(command) => error.with_hint(command),
        Err(_) => error,
    }
}

fn help(contract: Option<&Contract>) -> String {
    let mut definition = Command::command();
    let general = definition.find_subcommand_mut("run").map(|run| run.render_help().to_string()).unwrap_or_default();
    let Some(contract) = contract else { return general };
    let description = output::printable(&text::shorten(contract.about.description.trim(), 1024));
    let fields = fields::describe(&contract.input_schema.fields());
    format!(
        "{general}\n{} {}: {description}\n\nFields (after `--`, every flag is a field):\n{fields}",
        contract.name, contract.version
    )
}
