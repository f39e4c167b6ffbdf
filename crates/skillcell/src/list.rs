//! `skillcell list` and `skillcell verify`.

use std::process::ExitCode;

use clap::Args;
use skillcell_harness::Harness;
use skillcell_installer::{Installer, Listed, Options, Verdict};
use skillcell_store::UNSIGNED;

use crate::install::Place;
use crate::output::{self, printable};

#[derive(Args)]
pub struct ListArguments {
    /// Only those of which a registry has a higher version
    #[arg(long)]
    outdated: bool,
    /// The registry to ask [default: the one that each came from]
    #[arg(long, value_name = "NAME|ADDRESS", requires = "outdated")]
    registry: Option<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct VerifyArguments {
    /// An installed skill, or a package [default: all that are installed]
    #[arg(value_name = "NAME[@RANGE]|FILE")]
    skill: Option<String>,
    #[command(flatten)]
    place: Place,
}

pub fn list(harness: &Harness, ListArguments { outdated, registry, place }: &ListArguments) -> ExitCode {
    let installer = Installer::new(harness, Options { registry: registry.clone(), ..place.options() });
    let all = match if *outdated { installer.outdated() } else { installer.list() } {
        Ok(all) => all,
        Err(error) => return output::fail(&error, place.json),
    };
    let failures = all.iter().filter_map(|listed| listed.error.as_ref()).filter(|_| *outdated);
    let status = failures.map(|error| error.code.exit_status()).max().unwrap_or(0);
    match () {
        () if place.json => output::print_json(&all, false, status),
        () if all.is_empty() => output::print_text("nothing is outdated\n", 0),
        () => output::print_text(&output::table(all.iter().map(row).collect()), status),
    }
}

fn row(listed: &Listed) -> [String; 4] {
    let is_unsigned = listed.publisher.as_deref() == Some(UNSIGNED);
    let version = listed.version.as_ref().map(ToString::to_string).filter(|it| !is_unsigned || it != "0.0.0");
    let mut versions = version.unwrap_or_else(|| if is_unsigned { UNSIGNED } else { "-" }.into());
    let others = listed.versions.iter().rev().filter(|version| Some(*version) != listed.version.as_ref());
    let others = others.map(|it| format!("{it}{}", if listed.rolled_back.contains(it) { " rolled back" } else { "" }));
    match Vec::from_iter(others).as_slice() {
        [] => {}
        few @ ([_] | [_, _]) => versions += &format!(" ({})", few.join(", ")),
        many => versions += &format!(" ({} and {} more)", many[0], many.len() - 1),
    }
    let remark = match (&listed.error, &listed.wanted, &listed.latest) {
        (Some(error), ..) => error.message.clone(),
        (_, Some(wanted), Some(latest)) => format!("wanted {wanted}, latest {latest}"),
        _ => output::summary(&listed.description),
    };
    [listed.name.clone(), versions, if listed.editable { "editable" } else { listed.scope }.into(), remark]
}

pub fn verify(harness: &Harness, VerifyArguments { skill, place }: &VerifyArguments) -> ExitCode {
    let verdicts = match Installer::new(harness, place.options()).verify(skill.as_deref()) {
        Ok(verdicts) => verdicts,
        Err(error) => return output::fail(&error, place.json),
    };
    let errors = || verdicts.iter().filter_map(|verdict| verdict.error.as_ref());
    let status = errors().map(|error| error.code.exit_status()).max().unwrap_or(0);
    if place.json {
        return output::print_json(&verdicts, false, status);
    }
    errors().for_each(output::explain);
    let line = |Verdict { name, version, publisher, error, .. }: &Verdict| {
        let state = match publisher {
            Some(id) if id == UNSIGNED => "intact, and has no signature".into(),
            Some(id) => format!("intact, and signed by {}", harness.store().describe_publisher(id)),
            None => "editable, and has no signature".into(),
        };
        Some(printable(&format!("{name} {} is {state}", version.as_ref().filter(|_| error.is_none())?)) + "\n")
    };
    let text: String = verdicts.iter().filter_map(line).collect();
    output::print_text(if verdicts.is_empty() { "nothing is installed\n" } else { &text }, status)
}
