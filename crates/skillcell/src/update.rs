//! `skillcell update`.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use skillcell_contract::{Error, Result};
use skillcell_harness::Harness;
use skillcell_installer::{Installer, Plan, Step};

use crate::arguments::parse_duration;
use crate::install::{Approver, Changing, change_many, describe};
use crate::output;
use crate::run::with_command_hint;

/// A version that failed is tried again after this many rounds, in case the cause was the machine's.
const ROUNDS_OF_REST: u32 = 20;

#[derive(Args)]
pub struct UpdateArguments {
    /// With a range, in place of the one that it was installed with [default: all]
    #[arg(value_name = "NAME[@RANGE]")]
    skills: Vec<String>,
    /// Keep following the registry. Without `--yes`, a version that asks for more is left
    #[arg(long)]
    watch: bool,
    /// How often `--watch` looks
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "1m", requires = "watch")]
    interval: Duration,
    #[command(flatten)]
    changing: Changing,
}

impl UpdateArguments {
    fn names(&self, installer: &Installer<'_>) -> Result<Vec<String>> {
        if self.skills.is_empty() { installer.names() } else { Ok(self.skills.clone()) }
    }

    /// For each skill, the steps that changed something.
    fn update(&self, harness: &Harness, skills: &[String], approver: Approver) -> Result<Vec<Result<Vec<Step>>>> {
        let (approver, mut outcomes) = (approver.unless(self.changing.yes), Vec::new());
        let changed = |plan: Plan| Vec::from_iter(plan.steps.into_iter().filter(|step| step.changed));
        let pinned = change_many(harness, self.changing.options(), approver, |installer, show| {
            installer.update(skills, |plan| outcomes.push(show(plan).map(changed)))
        });
        if pinned.is_err() {
            outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).for_each(output::explain);
        }
        pinned.map(|()| outcomes)
    }
}

/// One that fails does not hold up the others.
pub fn main(harness: &Harness, arguments: &UpdateArguments) -> ExitCode {
    let as_json = arguments.changing.place.json;
    let names = match arguments.names(&Installer::new(harness, arguments.changing.options())) {
        Ok(_) if arguments.watch => watch(harness, arguments),
        Ok(names) => names,
        Err(error) => return output::fail(&error, as_json),
    };
    let outcomes = match arguments.update(harness, &names, Approver::Person) {
        Ok(outcomes) => outcomes,
        Err(error) => return output::fail(&error, as_json),
    };
    let (mut reports, mut text, mut status) = (Vec::new(), String::new(), 0);
    for (name, outcome) in names.iter().zip(outcomes) {
        match outcome.map_err(with_command_hint) {
            Ok(steps) => {
                text.extend(steps.iter().map(describe));
                reports.extend(steps.iter().map(|step| json!(step)));
            }
            Err(error) if names.len() == 1 => return output::fail(&error, as_json),
            Err(error) => {
                status = status.max(error.code.exit_status());
                output::explain(&error);
                reports.push(json!({ "name": name, "error": error }));
            }
        }
    }
    match () {
        () if as_json => output::print_json(&reports, false, status),
        () if reports.is_empty() => output::print_text("nothing to update\n", 0),
        () => output::print_text(&text, status),
    }
}

/// Until a signal ends it, which is safe at any moment.
fn watch(harness: &Harness, arguments: &UpdateArguments) -> ! {
    let (mut complaints, mut resting) = (HashMap::new(), HashMap::new());
    let mut complain = |subject: &str, error: Option<Error>| {
        let said = complaints.insert(subject.to_owned(), error.as_ref().map(|error| error.message.clone())).flatten();
        error.iter().filter(|error| said.as_ref() != Some(&error.message)).for_each(output::explain);
    };
    loop {
        let installer = Installer::new(harness, arguments.changing.options());
        let names = arguments.names(&installer);
        complain("", names.as_ref().err().cloned());
        resting.values_mut().for_each(|rounds: &mut u32| *rounds -= 1);
        resting.retain(|_, rounds| *rounds > 0);
        for name in names.unwrap_or_default() {
            let version = match installer.upgrade_of(&name) {
                Ok(Some(version)) if resting.contains_key(&(name.clone(), version.clone())) => continue,
                Ok(Some(version)) => version,
                other => {
                    complain(&name, other.err());
                    continue;
                }
            };
            let outcomes = arguments.update(harness, std::slice::from_ref(&name), Approver::Nobody);
            let updated =
                outcomes.and_then(|mut outcomes| outcomes.remove(0)).map_err(|error| match &error.remedy[..] {
                    [] => error,
                    flags => Error { hint: Some(format!("skillcell update {name} {}", flags.join(" "))), ..error },
                });
            for step in updated.iter().flatten() {
                crate::connect::refresh(harness);
                output::report(Ok(step), arguments.changing.place.json, |step| describe(step));
            }
            resting.extend(
                updated
                    .as_ref()
                    .is_err_and(|error| !error.retryable)
                    .then(|| ((name.clone(), version), ROUNDS_OF_REST)),
            );
            complain(&name, updated.err());
        }
        std::thread::sleep(arguments.interval);
    }
}
