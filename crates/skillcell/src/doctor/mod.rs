//! `skillcell doctor`: finds out what works on this host by doing it, and says how to mend what does not.

mod runtimes;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use serde::{Serialize, Serializer};
use serde_json::json;
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_harness::Harness;
use skillcell_sandbox::remedies::{self, Remedy, remedy};
use skillcell_sandbox::{Cell, Host, Isolation, Protection, Verdict, delegated_cgroup};

use crate::output::{self, printable};

#[derive(Args)]
pub struct DoctorArguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// What this program does when it runs itself in a cell.
    #[arg(long, hide = true, num_args = 2)]
    attempt: Vec<OsString>,
}

#[derive(Serialize)]
struct Report {
    /// Whether no check failed.
    ok: bool,
    version: &'static str,
    kernel: String,
    architecture: &'static str,
    /// The level that calls get.
    isolation: Option<&'static str>,
    levels: Vec<Check>,
    protections: Vec<Check>,
    runtimes: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
    #[serde(serialize_with = "write_remedies")]
    remedies: Vec<Remedy>,
}

fn write_remedies<S: Serializer>(all: &[Remedy], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(all.iter().map(|Remedy { text, lines }| json!({ "text": text, "lines": lines })))
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Skills run, and safely, without it.
    Warning,
    Failed,
}

impl Check {
    fn new(name: &'static str, status: Status, detail: impl ToString) -> Self {
        Self { name, status, detail: detail.to_string(), remedies: Vec::new() }
    }

    fn with(self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        Self { remedies: remedies.into_iter().collect(), ..self }
    }
}

pub fn main(harness: &Harness, arguments: &DoctorArguments) -> ExitCode {
    if let [name, target] = &arguments.attempt[..] {
        let protection = Protection::ALL.iter().find(|(_, known, _)| name == known);
        return match protection.map(|(protection, ..)| protection.attempt(target)) {
            Some(outcome) => output::print_text(&outcome.err().map(|error| error.to_string()).unwrap_or_default(), 0),
            None => ExitCode::from(64),
        };
    }
    let report = match examine(harness) {
        Ok(report) => report,
        Err(error) => return output::fail(&error, arguments.json),
    };
    let status = if report.ok { 0 } else { ErrorCode::SandboxUnavailable.exit_status() };
    if arguments.json {
        output::print_json(&report, false, status)
    } else {
        output::print_text(&describe(&report), status)
    }
}

fn examine(harness: &Harness) -> Result<Report> {
    let host = Host::read();
    let program = std::env::current_exe().map_err(|error| Error::unexpected("find this program's file", error))?;
    let folder = tempfile::Builder::new().prefix("skillcell-doctor").tempdir();
    let folder =
        folder.map_err(|error| Error::unexpected("make a temporary folder", error).with_hint("Set TMPDIR."))?;
    let (isolation, levels) = levels(&host, &program);
    let (mut protections, mut runtimes) = (Vec::new(), Vec::new());
    if let Some(level) = isolation {
        protections = try_protections(level, &program, folder.path());
        protections.push(cgroup(&host, &program));
        runtimes = runtimes::check_all(harness, folder.path());
    }
    Ok(Report {
        ok: levels.iter().chain(&protections).chain(&runtimes).all(|check| check.status != Status::Failed),
        version: env!("CARGO_PKG_VERSION"),
        kernel: host.kernel,
        architecture: std::env::consts::ARCH,
        isolation: isolation.map(Isolation::name),
        levels,
        protections,
        runtimes,
    })
}

/// The one that calls get, and each one's check.
fn levels(host: &Host, program: &Path) -> (Option<Isolation>, Vec<Check>) {
    let probes = Isolation::ALL.map(|level| (level, level.probe()));
    let is_allowed = |level| Isolation::demanded().is_none_or(|demanded| demanded == level);
    let chosen = probes.iter().find(|(level, probe)| probe.is_ok() && is_allowed(*level)).map(|(level, _)| *level);
    let check = |(level, probe): (Isolation, Result<(), _>)| {
        let Err(error) = probe else {
            let but = if is_allowed(level) { "" } else { ", but the policy demands the other level" };
            return Check::new(level.name(), Status::Ok, format_args!("a cell was built, and ran{but}"));
        };
        let mut remedies = Vec::from_iter(remedies::for_landlock(host));
        if level == Isolation::Namespaces {
            remedies.extend(remedies::for_namespaces(host, program));
        } else if let (true, skillcell_sandbox::Error::Unavailable { action, .. }) = (remedies.is_empty(), &error) {
            remedies.push(remedy(skillcell_harness::sandbox_hint(level, action), &[]));
        }
        Check::new(level.name(), if chosen.is_some() { Status::Warning } else { Status::Failed }, error).with(remedies)
    };
    (chosen, probes.map(check).into())
}

fn try_protections(level: Isolation, program: &Path, folder: &Path) -> Vec<Check> {
    let command = [program.into(), "doctor".into(), "--attempt".into()];
    let check = |(protection, name, attempt): (Protection, _, _)| {
        let verdict = Cell::start_at(level).map(|cell| protection.try_in(cell, &command, folder));
        match verdict.unwrap_or_else(|error| Verdict::Broken(error.to_string())) {
            Verdict::Holds(met) => Check::new(name, Status::Ok, format_args!("{attempt}: {met}")),
            Verdict::Broken(instead) => Check::new(name, Status::Failed, format_args!("{attempt}: {instead}")),
            Verdict::Untried(cause) => Check::new(name, Status::Warning, format_args!("cannot try {attempt}: {cause}")),
        }
    };
    Protection::ALL.map(check).into()
}

fn cgroup(host: &Host, program: &Path) -> Check {
    match delegated_cgroup() {
        Ok(folder) => Check::new("cgroup", Status::Ok, format_args!("each cell gets one in {}", folder.display())),
        Err(why) => {
            let path = program.to_string_lossy();
            let word = shlex::try_quote(&path).unwrap_or("skillcell".into());
            Check::new(
                "cgroup",
                Status::Warning,
                format_args!("{why}, so memory that only the kernel sees has no limit"),
            )
            .with(remedies::for_cgroup(host, why, &word))
        }
    }
}

fn describe(report: &Report) -> String {
    let Report { version, kernel, architecture, .. } = report;
    let mut lines = vec![format!("skillcell {version} on Linux {kernel}, {architecture}")];
    let sections = [("Levels", &report.levels), ("Protections", &report.protections), ("Runtimes", &report.runtimes)];
    for (title, checks) in sections.into_iter().filter(|(_, checks)| !checks.is_empty()) {
        lines.extend([String::new(), title.into()]);
        for Check { name, status, detail, remedies } in checks {
            let status = match status {
                Status::Ok => "ok",
                Status::Warning => "warning",
                Status::Failed => "FAILED",
            };
            lines.push(format!("  {status:8} {name:13} {detail}"));
            for remedy in remedies {
                lines.push(format!("    {}", remedy.text));
                lines.extend(remedy.lines.iter().map(|line| format!("      {line}")));
            }
        }
    }
    lines.push(String::new());
    lines.push(match report.isolation {
        Some(level) if report.ok => format!("Skills run here, at the {level} level."),
        Some(level) => format!("Calls get the {level} level, but a check failed."),
        None => "No skill can run here. skillcell never runs one unconfined.".into(),
    });
    lines.iter().map(|line| printable(line) + "\n").collect()
}
