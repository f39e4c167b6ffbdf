//! The command line: parses, calls the harness, prints.

mod arguments;
mod audit;
mod completions;
mod connect;
mod debug;
mod deploy;
mod diff;
mod doctor;
mod exec;
mod fields;
mod gateway;
mod grant;
mod graph;
mod hook;
mod init;
mod inspect;
mod install;
mod lint;
mod list;
mod mcp;
mod output;
mod prompt;
mod publish;
mod registry;
mod registry_serve;
mod replicas;
mod run;
mod search;
mod secret;
mod serve;
mod show;
mod slash;
mod test;
mod token;
mod trust;
mod update;
mod validate;
mod workflow;

use std::process::ExitCode;

use arguments::Command;
use skillcell_harness::{Harness, default_home};

/// After these, connected agents may have to be shown other skills.
const CHANGE_SKILLS: [&str; 8] = ["install", "add", "register", "update", "rollback", "uninstall", "remove", "trust"];

fn main() -> ExitCode {
    skillcell_typescript::run_if_helper();
    skillcell_wasm::run_if_helper();
    skillcell_harness::serve_if_helper();
    if cfg!(target_feature = "crt-static") {
        skillcell_sandbox::os::use_built_in_name_services();
    }
    let harness = match default_home() {
        Ok(home) if std::env::var_os("SKILLCELL_WARM").is_some_and(|warm| warm == "1") => {
            Harness::new(home).rehearsing()
        }
        Ok(home) => Harness::new(home),
        Err(error) => return output::fail(&error, false),
    };
    // Before anything else, since building the cell takes longer than all the rest.
    if std::env::args_os().nth(1).is_some_and(|command| command == "run" || command == "exec") {
        harness.warm_up();
    }
    let parsed = arguments::parse();
    if let Some(error) = parsed.as_ref().ok().and_then(|_| harness.follow_policy().err()) {
        let status = output::fail(&error, matches!(parsed, Ok(Command::Run(_))));
        return if matches!(parsed, Ok(Command::Exec(_))) { exec::OWN_FAILURE.into() } else { status };
    }
    let harness = match parsed {
        Ok(Command::Run(_) | Command::Exec(_) | Command::Slash(_)) => {
            skillcell_gateway::export_traces(harness).within(skillcell_harness::Span::from_environment())
        }
        _ => harness,
    };
    let finished = parsed.and_then(|command| match command {
        Command::Run(arguments) => run::main(&harness, &arguments),
        Command::Exec(arguments) => Ok(exec::main(&harness, &arguments)),
        Command::Mcp(arguments) => Ok(mcp::main(&arguments)),
        Command::Serve(arguments) => serve::main(*arguments),
        Command::Registry(arguments) => Ok(registry::main(&harness, arguments)),
        Command::Audit(arguments) => Ok(audit::main(&harness, &arguments)),
        Command::Deploy(arguments) => Ok(deploy::main(&harness, &arguments)),
        Command::Token(arguments) => Ok(token::main(arguments)),
        Command::Secret(arguments) => Ok(secret::main(&harness, arguments)),
        Command::Validate(arguments) => Ok(validate::main(&harness, &arguments)),
        Command::Doctor(arguments) => Ok(doctor::main(&harness, &arguments)),
        Command::Init(arguments) => Ok(init::main(&harness, &arguments)),
        Command::Lint(arguments) => Ok(lint::main(&harness, &arguments)),
        Command::Test(arguments) => Ok(test::main(&harness, &arguments)),
        Command::Completions(arguments) => Ok(completions::main(&arguments)),
        Command::Diff(arguments) => Ok(diff::main(&harness, &arguments)),
        Command::Grant(arguments) => Ok(grant::grant(&harness, &arguments)),
        Command::Revoke(arguments) => Ok(grant::revoke(&harness, &arguments)),
        Command::Install(arguments) => Ok(install::install(&harness, &arguments)),
        Command::Update(arguments) => Ok(update::main(&harness, &arguments)),
        Command::Rollback(arguments) => Ok(install::rollback(&harness, &arguments)),
        Command::Uninstall(arguments) => Ok(install::uninstall(&harness, &arguments)),
        Command::List(arguments) => Ok(list::list(&harness, &arguments)),
        Command::Search(arguments) => Ok(search::main(&harness, &arguments)),
        Command::Slash(arguments) => Ok(slash::main(&harness, &arguments)),
        Command::Verify(arguments) => Ok(list::verify(&harness, &arguments)),
        Command::Pack(arguments) => Ok(publish::pack(&harness, &arguments)),
        Command::Publish(arguments) => Ok(publish::publish(&harness, &arguments)),
        Command::InitKeypair(arguments) => Ok(trust::init_keypair(&harness, &arguments)),
        Command::Trust(arguments) => Ok(trust::main(&harness, &arguments)),
        Command::Connect(arguments) => Ok(connect::main(&harness, &arguments)),
        Command::Hook(arguments) => Ok(hook::main(&harness, &arguments)),
        Command::Show(arguments) => Ok(show::main(&harness, &arguments)),
        Command::Inspect(arguments) => Ok(inspect::main(&harness, &arguments)),
    });
    if finished.is_ok() && std::env::args().nth(1).is_some_and(|command| CHANGE_SKILLS.contains(&command.as_str())) {
        connect::refresh(&harness);
    }
    harness.flush_observers();
    finished.unwrap_or_else(|usage| {
        // Nobody is left to tell if the message cannot be printed.
        let _ = usage.print();
        let is_exec = std::env::args_os().nth(1).is_some_and(|command| command == "exec");
        ExitCode::from(match usage.use_stderr() {
            true if is_exec => exec::OWN_FAILURE,
            true => 64,
            false => 0,
        })
    })
}
