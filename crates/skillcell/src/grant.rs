//! `skillcell grant` and `skillcell revoke`.

use std::process::ExitCode;

use clap::Args;
use skillcell_contract::Error;
use skillcell_harness::{Call, Cancel, Granted, Harness, Need};

use crate::arguments::{Permissions, SKILL_HELP, resolve};
use crate::output::{self, printable};
use crate::prompt;

const WORKSPACE_NOTE: &str = "A path that starts with `.` is in the workspace of each call.\n";

#[derive(Args)]
pub struct GrantArguments {
    #[command(flatten)]
    common: RevokeArguments,
    /// Approve what the manifest asks for, without a prompt
    #[arg(short, long)]
    yes: bool,
}

#[derive(Args)]
pub struct RevokeArguments {
    #[arg(help = SKILL_HELP)]
    skill: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    permissions: Permissions,
}

pub fn grant(harness: &Harness, GrantArguments { common: arguments, yes }: &GrantArguments) -> ExitCode {
    let ask = |skill: &str, needs: &[Need]| {
        let cancel = Cancel::on_signals().map_err(|error| Error::unexpected("handle signals", error))?;
        let note = if needs.iter().any(|need| need.flag()[1].starts_with('.')) { WORKSPACE_NOTE } else { "" };
        Ok(*yes || prompt::ask(skill, needs, &format!("{note}Allow this from now on?"), cancel)?)
    };
    let call = Call { approve: &ask, ..arguments.permissions.call("") };
    let granted = resolve(harness, &arguments.skill).and_then(|skill| harness.grant(&skill, &call));
    output::report(granted, arguments.json, describe)
}

pub fn revoke(harness: &Harness, arguments: &RevokeArguments) -> ExitCode {
    output::report(harness.revoke(&arguments.skill, &arguments.permissions.call("")), arguments.json, describe)
}

/// What the skill holds now.
fn describe(granted: &Granted) -> String {
    let holders = std::iter::once(granted).chain(&granted.steps).filter(|it| it.holds_any());
    let text: String = holders.map(describe_own).collect();
    if text.is_empty() { printable(&granted.source) + " holds no grant\n" } else { text }
}

fn describe_own(granted: &Granted) -> String {
    let flags: Vec<_> = granted.approved.union(&granted.added).collect();
    let mut text = printable(&granted.source) + " holds:\n";
    text.extend(flags.iter().map(|[flag, value]| printable(&format!("  {flag} {value}")) + "\n"));
    text.extend(flags.iter().any(|[_, value]| value.starts_with('.')).then_some(WORKSPACE_NOTE));
    text
}
