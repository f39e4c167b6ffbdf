//! `skillcell lint`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use skillcell_authoring::{Finding, Level, Linter, RULES};
use skillcell_contract::Result;
use skillcell_harness::Harness;

use crate::arguments::{SKILL_HELP, parse_duration};
use crate::output::{self, printable};

#[derive(Args)]
pub struct LintArguments {
    #[arg(help = format!("{SKILL_HELP} [default: .]"), value_name = "SKILL")]
    skills: Vec<String>,
    /// Also lint every skill that you have installed
    #[arg(long)]
    installed: bool,
    /// Set one rule's level
    #[arg(long, value_name = "RULE=off|warn|error", value_parser = parse_level)]
    rule: Vec<(String, Level)>,
    /// The settings [default: the nearest .skillcell-lint.yaml at or above the skill]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How long your gateway or client waits for a call [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    gateway_timeout: Option<Duration>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// List the rules, with what each finds and its fix
    #[arg(long, conflicts_with_all = ["skills", "installed"])]
    rules: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_level(text: &str) -> Result<(String, Level), &'static str> {
    let parts =
        text.split_once('=').and_then(|(rule, level)| Some((rule.into(), serde_json::from_value(level.into()).ok()?)));
    parts.ok_or("write it as RULE=off, RULE=warn or RULE=error")
}

fn word(level: Level) -> &'static str {
    if level == Level::Error { "error" } else { "warning" }
}

pub fn main(harness: &Harness, arguments: &LintArguments) -> ExitCode {
    if arguments.rules {
        return output::report(Ok(RULES), arguments.json, |rules| {
            rules
                .iter()
                .map(|rule| format!("{} ({})\n  {}.\n  fix: {}\n", rule.name, word(rule.level), rule.finds, rule.fix))
                .collect()
        });
    }
    let mut skills = arguments.skills.clone();
    if arguments.installed {
        skills.extend(harness.store().user_shelf().names());
    } else if skills.is_empty() {
        skills.push(".".into());
    }
    let linter = Linter {
        settings: arguments.config.clone(),
        levels: arguments.rule.clone(),
        gateway_timeout: arguments.gateway_timeout,
        home: harness.home().to_owned(),
        ..Linter::default()
    };
    let lint = |skill: &String| {
        let contract = crate::test::load(harness, skill)?;
        harness.check_usable(&contract).and_then(|()| linter.lint(&contract))
    };
    let findings: Vec<Finding> = match skills.iter().map(lint).collect::<Result<Vec<_>>>() {
        Ok(findings) => findings.into_iter().flatten().collect(),
        Err(error) => return output::fail(&error, arguments.json),
    };
    let errors = findings.iter().filter(|finding| finding.level == Level::Error).count();
    let warnings = findings.len() - errors;
    let status = u8::from(errors > 0 || arguments.strict && warnings > 0);
    if arguments.json {
        return output::print_json(
            &json!({ "findings": findings, "errors": errors, "warnings": warnings }),
            false,
            status,
        );
    }
    let here = std::env::current_dir().unwrap_or_default();
    let describe = |Finding { rule, level, file, line, message, fix, .. }: &Finding| {
        let (file, line) =
            (file.strip_prefix(&here).unwrap_or(file), line.map(|line| format!(":{line}")).unwrap_or_default());
        printable(&format!("{}{line}: {}[{rule}]: {message}", file.display(), word(*level)))
            + &format!("\n  fix: {fix}\n")
    };
    let summary = if findings.is_empty() {
        "no problems found\n".into()
    } else {
        format!("errors: {errors}, warnings: {warnings}\n")
    };
    output::print_text(&findings.iter().map(describe).chain([summary]).collect::<String>(), status)
}
