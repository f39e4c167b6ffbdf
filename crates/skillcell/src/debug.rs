//! `run --debug` and `run --inspect`.

use std::time::Duration;

use serde_json::Value;
use skillcell_authoring::{Inspector, with_peak_memory};
use skillcell_contract::{Result, RuntimeKind};
use skillcell_gateway::LogPrinter;
use skillcell_harness::{Call, Harness, Preview, Reply, Rig, Skill};

use crate::arguments::RunArguments;

/// Someone at a breakpoint is in no hurry.
const INSPECTING_TIME: Duration = Duration::from_secs(24 * 60 * 60);

pub fn call(
    harness: &Harness,
    skill: &Skill,
    input: Value,
    mut call: Call<'_>,
    arguments: &RunArguments,
    logs: &LogPrinter,
) -> Result<Reply> {
    let mut rig = Rig::default();
    if skill.runtime.kind == RuntimeKind::Python {
        // Or what a handler prints would come only at its end.
        rig.variables.insert("PYTHONUNBUFFERED".into(), "1".into());
    }
    if let Some(port) = arguments.inspect {
        let Inspector { debugger, relay } = Inspector::listen(skill, port)?;
        call.grants.hosts.push(relay);
        (call.timeout, rig.debugger) = (call.timeout.or(Some(INSPECTING_TIME)), Some(debugger));
        logs.note("info", format!("waiting for a debugger on 127.0.0.1:{}", debugger.port));
    }
    let call = Call { rig: Some(&rig), ..call };
    if !arguments.debug {
        return Ok(harness.call(skill, input, &call));
    }
    // The call itself reports whatever is wrong.
    if let Ok(preview) = harness.preview(skill, Some(input.clone()), &call) {
        describe(&preview).into_iter().for_each(|line| logs.note("debug", line));
    }
    let (reply, peak) = with_peak_memory(|| harness.call(skill, input, &call));
    for violation in &reply.meta.violations {
        logs.note(
            "warn",
            format!("violation: {} {}", format!("{:?}", violation.kind).to_lowercase(), violation.target),
        );
    }
    let outcome = reply.outcome.as_ref().map_or_else(|error| error.code.as_str(), |_| "OK");
    let memory = peak.map(|bytes| format!(", with a peak of {}", bytesize::ByteSize(bytes))).unwrap_or_default();
    logs.note("debug", format!("ended: {outcome} after {:.1} ms{memory}", reply.meta.duration_ms));
    Ok(reply)
}

fn describe(preview: &Preview) -> Vec<String> {
    let Preview { command, workspace, paths, environment, network, limits, .. } = preview;
    let mut lines = vec![
        format!("command: {}", shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default()),
        format!("workspace: {}", workspace.as_deref().unwrap_or("none")),
        format!("variables: {}", environment.join(" ")),
        format!("limits: {} ms, {} MiB", limits.timeout_ms, limits.memory_mb),
    ];
    lines.extend(paths.iter().map(|rule| format!("{}: {}", rule.access, rule.path)));
    lines.extend(network.iter().map(|host| format!("host: {host}")));
    lines
}
