//! `skillcell test`, and the tests that `publish` runs.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use skillcell_authoring::{Fuzzing, Load, Plan, Proposal, Report, Sample, Tester, Verdict};
use skillcell_contract::{Contract, Error, ErrorCode, Result, text};
use skillcell_harness::{Call, Cancel, Harness, Need};

use crate::arguments::{IsolationFlag, Permissions, SKILL_HELP, parse_duration, read_input, resolve};
use crate::run::{at_terminal, local_caller, with_command_hint};
use crate::{output, prompt};

#[derive(Args)]
pub struct TestArguments {
    #[arg(help = SKILL_HELP, default_value = ".")]
    skill: String,
    /// Try this input in place of the cases: JSON, a file, or `-`. The files that it names are copied
    #[arg(long, value_name = "JSON|FILE|-")]
    input: Option<String>,
    /// A declared variable's value, for `--input`
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment, requires = "input")]
    env: Vec<(String, String)>,
    /// Call the real hosts, and keep `--input` as a case. Without one, record the cases' exchanges anew
    #[arg(long, conflicts_with = "live")]
    record: bool,
    /// The name of the case that `--input` makes
    #[arg(long, requires = "input")]
    name: Option<String>,
    /// Give cases and scenarios the real hosts and secrets, in place of recordings and mocks
    #[arg(long)]
    live: bool,
    /// Also try inputs made from the schema, valid and invalid
    #[arg(long)]
    fuzz_input: bool,
    /// How many valid inputs to run
    #[arg(long, value_name = "N", default_value_t = 200, requires = "fuzz_input", value_parser = clap::value_parser!(u32).range(1..))]
    cases: u32,
    /// The same seed makes the same inputs
    #[arg(long, value_name = "N", default_value_t = 0, requires = "fuzz_input")]
    seed: u64,
    /// Run these scenarios, in place of those in the test folder
    #[arg(long, value_name = "FILE")]
    scenarios: Option<PathBuf>,
    /// Propose schemas and the smallest permissions, from what the cases and `--input` try
    #[arg(long, conflicts_with_all = ["record", "fuzz_input", "scenarios", "junit", "strict"])]
    learn: bool,
    /// Each call's time limit, in place of the manifest's
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Approve what the tests ask for, and accept what `--learn` proposes
    #[arg(short, long)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    permissions: Permissions,
    #[command(flatten)]
    _isolation: IsolationFlag,
}

pub fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    let split = text.split_once('=').filter(|(name, _)| !name.is_empty());
    split.map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

/// A contract of the caller's own, to change.
pub fn load(harness: &Harness, skill: &str) -> Result<Contract> {
    let loaded = resolve(harness, skill)?;
    if loaded.is_only_instructions() {
        let message = format!("{} has only a SKILL.md, so there is no contract to check", loaded.name);
        let hint =
            "`skillcell validate` checks a SKILL.md. `skillcell init NAME --from SCRIPT` gives a script a contract.";
        return Err(Error::new(ErrorCode::InvalidInput, message).with_hint(hint));
    }
    std::sync::Arc::into_inner(loaded).ok_or_else(|| Error::unexpected("read the skill", "it is in use"))
}

pub fn main(harness: &Harness, arguments: &TestArguments) -> ExitCode {
    let finished = arguments.input.as_deref().map(read_input).transpose().and_then(|input| {
        let sample = input.map(|input| Sample {
            name: arguments.name.clone(),
            input,
            env: arguments.env.iter().cloned().collect(),
        });
        at_terminal(arguments.permissions.call(&local_caller()), arguments.yes, |call, _| {
            let (load, call) = (|| load(harness, &arguments.skill), Call { timeout: arguments.timeout, ..call });
            let tester = Tester::new(harness, &load, &call, arguments.live)?;
            if arguments.learn {
                learn(&tester, sample, arguments, call.cancel)
            } else {
                test(&tester, sample, arguments)
            }
        })
    });
    finished.map_err(with_command_hint).unwrap_or_else(|error| {
        // Or else a CI server would show the last run's.
        if let Some(file) = &arguments.junit {
            let _ = write_report(file, &Report::aborted(&arguments.skill, error.clone()).junit());
        }
        output::fail(&error, arguments.json)
    })
}

fn test(tester: &Tester<'_>, sample: Option<Sample>, arguments: &TestArguments) -> Result<ExitCode> {
    let fuzzing = arguments.fuzz_input.then_some(Fuzzing { seed: arguments.seed, cases: arguments.cases as usize });
    let report = tester.test(
        &arguments.skill,
        &Plan { sample, records: arguments.record, scenarios: arguments.scenarios.clone(), fuzzing },
    )?;
    let status = u8::from(report.verdict >= if arguments.strict { Verdict::Warn } else { Verdict::Fail });
    let status = if arguments.json {
        output::print_json(&report, false, status)
    } else {
        output::print_text(&report.text(), status)
    };
    let written = arguments.junit.as_deref().map_or(Ok(()), |file| write_report(file, &report.junit()));
    Ok(written.map_or_else(|error| output::fail(&error, false), |()| status))
}

fn write_report(file: &Path, text: &str) -> Result<()> {
    let written = std::fs::create_dir_all(file.parent().unwrap_or(file)).and_then(|()| std::fs::write(file, text));
    written.map_err(|error| Error::unexpected(format_args!("write {}", file.display()), error))
}

fn learn(
    tester: &Tester<'_>,
    sample: Option<Sample>,
    arguments: &TestArguments,
    cancel: Option<&Cancel>,
) -> Result<ExitCode> {
    let proposal = tester.learn(sample.as_ref())?;
    let is_accepted = offer(&proposal, arguments.yes, arguments.json, cancel)?;
    Ok(match arguments.json {
        true => output::print_json(&json!({ "proposal": proposal, "accepted": is_accepted }), false, 0),
        false if proposal.diff.is_empty() => output::print_text("nothing to propose\n", 0),
        false if is_accepted => output::print_text("accepted\n", 0),
        false => output::print_text("nothing was changed; `--yes` accepts this\n", 0),
    })
}

/// Shows a proposal, and makes its change if the user says so.
pub fn offer(proposal: &Proposal, yes: bool, as_json: bool, cancel: Option<&Cancel>) -> Result<bool> {
    if !as_json {
        let notes: String = proposal.notes.iter().map(|note| format!("note: {}\n", output::printable(note))).collect();
        output::print_text(&(text::escape(&proposal.diff.replace("\r\n", "\n"), &['\n', '\t']) + &notes), 0);
    }
    let is_accepted = !proposal.diff.is_empty() && (yes || !as_json && prompt::confirm("Make this change?", cancel)?);
    is_accepted.then(|| proposal.accept()).transpose().map(|_| is_accepted)
}

/// Offline, with the report on standard error unless all passed.
pub fn before_publishing(harness: &Harness, load: &Load<'_>, yes: bool) -> Result<()> {
    if load()?.is_only_instructions() {
        return Ok(());
    }
    // No signal sets this, since Ctrl-C must still end the upload afterwards.
    let (never, caller) = (Cancel::new().map_err(|error| Error::unexpected("run the tests", error))?, local_caller());
    let approve = |skill: &str, needs: &[Need]| Ok(yes || prompt::ask(skill, needs, "Allow its tests that?", &never)?);
    let call = Call { approve: &approve, ..Call::new(&caller) };
    let report = Tester::new(harness, load, &call, false)?.test("the skill", &Plan::default())?;
    if report.verdict > Verdict::Pass {
        output::tell(&report.text());
    }
    if report.verdict < Verdict::Fail {
        return Ok(());
    }
    let message =
        format!("{} was not published, because {} of its tests failed", report.skill, report.count(Verdict::Fail));
    Err(Error::new(ErrorCode::InvalidInput, message)
        .with_hint("`--skip-tests` publishes it anyway.")
        .with_details(json!(report)))
}
