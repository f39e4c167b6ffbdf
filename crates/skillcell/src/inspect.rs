//! `skillcell inspect`.

use std::process::ExitCode;

use serde_json::json;
use skillcell_contract::{Contract, Result, SecretRequest};
use skillcell_harness::{Harness, Preview};

use crate::arguments::InspectArguments;
use crate::fields;
use crate::output::{self, printable};
use crate::run::with_command_hint;

pub fn main(harness: &Harness, arguments: &InspectArguments) -> ExitCode {
    let report = || -> Result<ExitCode> {
        let contract = crate::arguments::resolve(harness, &arguments.skill)?;
        if contract.workflow().is_some() {
            return crate::workflow::inspect(harness, &contract, arguments);
        }
        // The contract is worth showing even where the skill cannot run.
        let rules = harness.preview(&contract, None, &arguments.permissions.call("")).map_err(with_command_hint);
        if arguments.json {
            let report = match &rules {
                Ok(rules) => json!({ "contract": contract, "sandbox": rules }),
                Err(error) => json!({ "contract": contract, "error": error }),
            };
            return Ok(output::print_json(&report, false, rules.map_or_else(|error| error.code.exit_status(), |_| 0)));
        }
        output::print_text(&describe_contract(&contract), 0);
        Ok(output::print_text(&describe_rules(&rules?), 0))
    };
    report().unwrap_or_else(|error| output::fail(&error, arguments.json))
}

pub fn describe_contract(contract: &Contract) -> String {
    let mut resolved = json!(contract);
    contract.workflow().inspect(|_| drop(resolved["protocol"].take()));
    let shown = [
        "type",
        "entryPoint",
        "program",
        "arguments",
        "runtime",
        "protocol",
        "sideEffects",
        "calls",
        "tags",
        "deprecated",
    ];
    let rows = shown.into_iter().filter(|key| !resolved[key].is_null() && resolved[key] != json!([]));
    let rows = rows.map(|key| (key, resolved[key].as_str().map_or_else(|| resolved[key].to_string(), str::to_owned)));
    let mut text =
        format!("{} {}\n{}\n", contract.name, contract.version, printable(contract.about.description.trim()));
    text += &section("Contract", rows);
    let hosts = contract.sandbox.leaves_hosts_to_user.then(|| ("--allow-net", "HOST".to_owned()));
    let secrets = contract.sandbox.optional_secrets.iter().map(|name| ("--allow-secret", format!("{name}[=HOST]")));
    text += &section("Left to you to grant", hosts.into_iter().chain(secrets));
    text += &format!("\nInput\n{}", fields::describe(&contract.input_schema.fields()));
    let results = contract.output_schema.iter().flat_map(|schema| schema.fields());
    text + &section("Result", results.map(|field| (field.name, field.types.spelling())))
}

fn describe_rules(rules: &Preview) -> String {
    let limits = &rules.limits;
    let listed =
        |words: Vec<String>, otherwise: &str| if words.is_empty() { otherwise.into() } else { words.join(" ") };
    let share =
        limits.cpu_millis.map(|millis| format!(", at {} of a core", f64::from(millis) / 1000.0)).unwrap_or_default();
    let summary = [
        ("workspace", rules.workspace.clone().unwrap_or_else(|| "none; name one with --workspace".into())),
        ("command", rules.command.join(" ")),
        ("variables", rules.environment.join(" ")),
        ("network", listed(rules.network.iter().map(ToString::to_string).collect(), "its own loopback only")),
        ("secrets", listed(rules.secrets.iter().flat_map(SecretRequest::spellings).collect(), "none")),
        ("time", format!("{} ms{share}", limits.timeout_ms)),
        ("memory", format!("{} MiB, and {} MiB of scratch space", limits.memory_mb, limits.scratch_mb)),
        ("processes", format!("{} with threads", limits.tasks)),
        ("output", format!("{} MiB", limits.output_mb)),
    ];
    let paths = |title, rules: &[skillcell_harness::Rule]| {
        section(title, rules.iter().map(|rule| (rule.access, rule.path.clone())))
    };
    let packages = rules.packages.iter().flat_map(|packages| {
        let installed = packages.installed.clone().map_or("not yet".into(), |versions| listed(versions, "none"));
        let wanted = packages.wanted.iter().map(|package| ("wanted", package.spelt_for(None)));
        wanted.chain([("installed", installed), ("folder", packages.environment.clone())])
    });
    let needs = rules.needs_approval.iter().map(|need| (need.flag()[0], need.flag()[1].to_owned()));
    [
        section("Sandbox", summary),
        section("Packages", packages),
        section("Needs approval, by --yes or by", needs),
        paths("Paths, besides those passed as arguments", &rules.paths),
        paths("Paths of every cell", &rules.system_paths),
    ]
    .concat()
}

/// A titled table, or nothing if there are no rows.
pub fn section(title: &str, rows: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let Some(width) = rows.iter().map(|(name, _)| name.as_ref().len()).max() else { return String::new() };
    let lines = rows.iter().map(|(name, value)| printable(&format!("  {:width$}  {value}", name.as_ref())) + "\n");
    format!("\n{title}\n{}", lines.collect::<String>())
}
