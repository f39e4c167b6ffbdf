//! `skillcell deploy`.

use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgGroup, Args};
use semver::Version;
use skillcell_contract::{Error, ErrorCode, Result, text};
use skillcell_gateway::rollout::{Notice, Route, Step, Table, Versions};
use skillcell_harness::Harness;

use crate::arguments::parse_duration;
use crate::output;
use crate::replicas::RouteArguments;

#[derive(Args)]
#[command(group(ArgGroup::new("step").args(["canary", "promote", "rollback", "status"])))]
pub struct DeployArguments {
    /// `name@1.2.3`. Without another flag, that version gets all the traffic
    #[arg(value_name = "SKILL[@VERSION]", required_unless_present = "status")]
    skill: Option<String>,
    /// Give it only this much of the traffic, and roll it back if it fails
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    canary: Option<u32>,
    /// Give the canary all the traffic
    #[arg(long)]
    promote: bool,
    /// Take the traffic from the canary, or else go back to the version before
    #[arg(long)]
    rollback: bool,
    /// Show the route table
    #[arg(long)]
    status: bool,
    /// The gateway that runs this version, or `none` to bring it back
    #[arg(long, value_name = "URL", conflicts_with_all = ["promote", "rollback", "status"])]
    endpoint: Option<String>,
    /// How much more often than the other versions the canary may fail: `0.1` or `10%`. With 1 it stays [default: 0.1]
    #[arg(long, value_name = "RATE", value_parser = parse_rate, requires = "canary")]
    max_error_rate: Option<f64>,
    /// The fewest calls that the canary's rate is taken over [default: 20]
    #[arg(long, value_name = "COUNT", requires = "canary")]
    min_calls: Option<NonZeroU32>,
    /// Promote the canary once it has had those calls, and this much time
    #[arg(long, value_name = "TIME", value_parser = parse_duration, requires = "canary")]
    promote_after: Option<Duration>,
    #[command(flatten)]
    routing: RouteArguments,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_share(text: &str) -> Result<u32, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|percent| (1..=99).contains(percent));
    percent.ok_or("give a whole percentage from 1 to 99")
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.strip_suffix('%').map_or(text.parse(), |percent| percent.parse().map(|it: f64| it / 100.0));
    rate.ok().filter(|rate| (0.0..=1.0).contains(rate)).ok_or("give a rate from 0 to 1, or a percentage such as `10%`")
}

pub fn main(harness: &Harness, arguments: &DeployArguments) -> ExitCode {
    if arguments.status {
        let opened = arguments.routing.check_named_file().and_then(|()| arguments.routing.open(harness.home()));
        let table = opened.and_then(|rollouts| rollouts.source.read());
        let table = table.map(|mut table| {
            table.skills.retain(|name, _| arguments.skill.iter().all(|it| text::name_and_range(it).0 == name));
            table
        });
        return output::report(table, arguments.json, |table: &Table| describe(&table.skills));
    }
    let as_text = |done: &Notice| format!("{}\n{}", done.text, describe([(&done.skill, &done.routes)]));
    output::report(deploy(harness, arguments), arguments.json, as_text)
}

fn deploy(harness: &Harness, arguments: &DeployArguments) -> Result<Notice> {
    let skill = arguments.skill.as_deref().unwrap_or_default();
    let (name, range) = text::name_and_range(skill);
    let step = match range.ok().and_then(|range| range.exact().cloned()) {
        version if arguments.promote && (version.is_some() || name == skill) => Step::Promote(version),
        version if arguments.rollback && (version.is_some() || name == skill) => Step::RollBack(version),
        Some(version) => {
            Step::Deploy { current: installed_beside(harness, name, &version), route: route(arguments), version }
        }
        None => {
            let message = format!("`{}` does not name one version", text::shorten(skill, 200));
            return Err(Error::new(ErrorCode::InvalidInput, message).with_hint("Write it in full, as in `name@1.2.3`."));
        }
    };
    let rollouts = arguments.routing.open(harness.home())?;
    let notice = rollouts.source.take(name, &step)?;
    if let Some(Err(error)) = rollouts.webhook.map(|webhook| webhook.send(&notice)) {
        output::tell(&format!("warning: {}\n", output::printable(&error.message)));
    }
    Ok(notice)
}

fn route(arguments: &DeployArguments) -> Route {
    Route {
        weight: arguments.canary.unwrap_or(100),
        canary: arguments.canary.is_some(),
        endpoint: arguments.endpoint.clone(),
        max_error_rate: arguments.max_error_rate,
        min_calls: arguments.min_calls,
        promote_after_ms: arguments.promote_after.map(|time| time.as_millis().try_into().unwrap_or(u32::MAX)),
        ..Route::default()
    }
}

/// The version that the name would mean here, but for this one.
fn installed_beside(harness: &Harness, name: &str, version: &Version) -> Option<Version> {
    let mut record = harness.store().user_shelf().record(name).ok()?;
    record.versions.retain(|installed| installed.version != *version);
    record.current().map(|installed| installed.version.clone())
}

fn describe<'a>(skills: impl IntoIterator<Item = (&'a String, &'a Versions)>) -> String {
    let mut rows = vec![["SKILL", "VERSION", "WEIGHT", "ROLE", "ENDPOINT"].map(String::from)];
    for (name, versions) in skills {
        rows.extend(versions.iter().map(|(version, route)| {
            let role = match route {
                Route { canary: true, .. } => "canary",
                Route { rolled_back: true, .. } => "rolled back",
                Route { weight: 0, .. } => "standby",
                _ => "stable",
            };
            let endpoint = route.endpoint.clone().unwrap_or_default();
            [name.clone(), version.to_string(), route.weight.to_string(), role.into(), endpoint]
        }));
    }
    output::table(rows)
}
