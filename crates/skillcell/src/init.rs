//! `skillcell init`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde_json::json;
use skillcell_authoring::{Created, Language, Script};
use skillcell_contract::{Result, SkillType};
use skillcell_harness::Harness;

use crate::arguments::{IsolationFlag, Permissions, read_input};
use crate::output::{self, printable};
use crate::run::{at_terminal, local_caller, with_command_hint};
use crate::test::{offer, parse_assignment};

#[derive(Args)]
pub struct InitArguments {
    /// The new folder, whose name is the skill's
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// The language of the template
    #[arg(long, value_enum, default_value_t = Runtime::Python, ignore_case = true, conflicts_with = "from")]
    runtime: Runtime,
    /// What kind of skill it is
    #[arg(long = "type", value_name = "TYPE", value_enum, default_value_t = Kind::Action)]
    kind: Kind,
    /// Wrap a copy of this script, and learn its contract from a confined run with the arguments after `--`
    #[arg(long, value_name = "SCRIPT")]
    from: Option<PathBuf>,
    /// The sample, for a script that reads JSON from standard input
    #[arg(long, value_name = "JSON|FILE|-", requires = "from", conflicts_with = "arguments")]
    input: Option<String>,
    /// A variable's value, for the sample
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment, requires = "from")]
    env: Vec<(String, String)>,
    /// Accept the permissions that are proposed for the manifest
    #[arg(short, long)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    permissions: Permissions,
    #[command(flatten)]
    _isolation: IsolationFlag,
    /// The script's sample arguments
    #[arg(last = true, value_name = "ARGS", requires = "from")]
    arguments: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Runtime {
    Python,
    #[value(aliases = ["nodejs", "javascript", "js"])]
    Node,
    #[value(alias = "ts")]
    Typescript,
    #[value(aliases = ["bash", "sh"])]
    Shell,
    #[value(alias = "native")]
    Rust,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Action,
    Validator,
    Transformer,
}

pub fn main(harness: &Harness, arguments: &InitArguments) -> ExitCode {
    create(harness, arguments).unwrap_or_else(|error| output::fail(&with_command_hint(error), arguments.json))
}

fn create(harness: &Harness, arguments: &InitArguments) -> Result<ExitCode> {
    let skill_type = [SkillType::Action, SkillType::Validator, SkillType::Transformer][arguments.kind as usize];
    let Some(path) = arguments.from.clone() else {
        let language = [Language::Python, Language::Node, Language::TypeScript, Language::Shell, Language::Rust]
            [arguments.runtime as usize];
        let created = skillcell_authoring::init(&arguments.folder, language, skill_type);
        return Ok(output::report(created, arguments.json, |created| listing(created) + &next_step(created, "")));
    };
    let input = arguments.input.as_deref().map(read_input).transpose()?;
    let script = Script {
        path,
        arguments: arguments.arguments.clone(),
        input,
        env: arguments.env.iter().cloned().collect(),
        skill_type,
    };
    at_terminal(arguments.permissions.call(&local_caller()), arguments.yes, |call, _| {
        let (created, proposal) = skillcell_authoring::wrap(harness, &call, &arguments.folder, &script)?;
        if !arguments.json {
            output::print_text(&listing(&created), 0);
        }
        let is_accepted = offer(&proposal, arguments.yes, arguments.json, call.cancel)?;
        let mut all = json!(created);
        (all["proposal"], all["accepted"]) = (json!(proposal), is_accepted.into());
        Ok(match arguments.json {
            true => output::print_json(&all, false, 0),
            false if is_accepted || proposal.diff.is_empty() => output::print_text(&next_step(&created, ""), 0),
            false => output::print_text(
                &("the manifest does not ask for these yet\n".to_owned() + &next_step(&created, " --learn --yes")),
                0,
            ),
        })
    })
}

fn listing(Created { name, folder, files }: &Created) -> String {
    let lines = [format!("created {name} in {}", folder.display())]
        .into_iter()
        .chain(files.iter().map(|file| format!("  {}", file.display())));
    lines.map(|line| printable(&line) + "\n").collect()
}

fn next_step(created: &Created, flags: &str) -> String {
    let folder = created.folder.to_string_lossy();
    let skill = if folder.starts_with(['.', '/']) { folder.into_owned() } else { format!("./{folder}") };
    format!("next: skillcell test {}{flags}\n", printable(&shlex::try_quote(&skill).unwrap_or_default()))
}
