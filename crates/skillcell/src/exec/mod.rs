//! `skillcell exec`.

mod report;
mod request;

use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};
use skillcell_contract::{Error, Result};
use skillcell_harness::{Call, Cancel, Harness, LogLine, Need, Reply, Skill};

use crate::arguments::{IsolationFlag, Permissions, SKILL_HELP, parse_duration, resolve};
use crate::output::{self, printable};
use crate::{prompt, run};

/// As with `env` and `docker run`. Every other status is the script's.
pub const OWN_FAILURE: u8 = 125;

#[derive(Args)]
pub struct ExecArguments {
    #[arg(help = SKILL_HELP)]
    skill: String,
    /// One of its scripts, a file of your own, a program, `-m MODULE`, or `-` for code on standard input; then its arguments
    #[arg(value_name = "SCRIPT", required = true)]
    words: Vec<String>,
    /// The language of your own code [default: by its `#!` line or extension, or else the skill's]
    #[arg(long = "lang", value_name = "LANGUAGE")]
    language: Option<Language>,
    /// The time limit, in place of the skill's: `30s`, `1h`
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Approve whatever the skill asks for, for this run
    #[arg(short, long)]
    yes: bool,
    /// Do not list the files that changed
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    permissions: Permissions,
    #[command(flatten)]
    _isolation: IsolationFlag,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Python,
    Node,
    Shell,
}

/// Puts `--` before the script's name, so that a flag after it is the script's even if we have one like it.
pub fn end_own_flags(words: &mut Vec<String>) {
    let own = ExecArguments::augment_args(clap::Command::new("exec"));
    let (mut index, mut has_skill) = (2, false);
    while let Some(word) = words.get(index).filter(|word| *word != "--") {
        if has_skill && (!word.starts_with('-') || ["-", "-m", "-c"].contains(&word.as_str())) {
            return words.insert(index, "--".into());
        }
        let flag =
            own.get_arguments().find(|flag| flag.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long)));
        has_skill |= !word.starts_with('-');
        index += 1 + usize::from(flag.is_some_and(|flag| flag.get_action().takes_values()));
    }
}

pub fn main(harness: &Harness, arguments: &ExecArguments) -> ExitCode {
    let caller = run::local_caller();
    let refuse = |skill: Option<&Skill>, error| harness.refuse(&arguments.skill, skill.map(|it| &**it), &caller, error);
    let reply = match resolve(harness, &arguments.skill).map(|skill| Skill::new(skill.attached())) {
        Ok(skill) => call(harness, &skill, arguments, &caller).unwrap_or_else(|error| refuse(Some(&skill), error)),
        Err(error) => refuse(None, error),
    };
    ExitCode::from(report::finish(reply, arguments))
}

fn call(harness: &Harness, skill: &Skill, arguments: &ExecArguments, caller: &str) -> Result<Reply> {
    let mut call = Call { timeout: arguments.timeout, ..arguments.permissions.call(caller) };
    let input = request::read(skill, arguments, &mut call)?;
    // Only now, so that Ctrl-C still ends a wait for code.
    let cancel = Cancel::on_signals().map_err(|error| Error::unexpected("handle signals", error))?;
    let approve =
        |skill: &str, needs: &[Need]| Ok(arguments.yes || prompt::ask(skill, needs, "Allow this run?", cancel)?);
    let on_log = |_: &_, line: &LogLine| {
        Some(line).filter(|it| it.level != "debug").into_iter().for_each(|it| tell(&it.message))
    };
    Ok(harness.call(skill, input, &Call { approve: &approve, cancel: Some(cancel), on_log: &on_log, ..call }))
}

/// A line of ours, among the script's.
fn tell(line: &str) {
    output::tell(&format!("skillcell: {}\n", printable(line)));
}
