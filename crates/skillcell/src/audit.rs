//! `skillcell audit`.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::Args;
use serde::Deserialize;
use skillcell_contract::{Result, text};
use skillcell_harness::{AuditReader, Harness, Verified};

use crate::output::{self, printable};

const POLL: Duration = Duration::from_millis(100);
const LINES_BEFORE_FOLLOWING: usize = 10;

#[derive(Args)]
pub struct AuditArguments {
    #[command(flatten)]
    filter: Filter,
    /// Only the last lines that match [default: all, or 10 with `--follow`]
    #[arg(short = 'n', long, value_name = "COUNT")]
    last: Option<usize>,
    /// Go on printing lines as they are written
    #[arg(short, long, conflicts_with = "unfinished")]
    follow: bool,
    /// Check the hash chain, and print the newest line's hash
    #[arg(long, conflicts_with_all = ["Filter", "last", "follow"])]
    verify: bool,
    /// With `--verify`: a hash that an earlier check printed, which must still be in the chain
    #[arg(long, value_name = "HASH", requires = "verify", value_parser = parse_hash)]
    expect: Option<String>,
    /// Print the lines as they are stored
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Filter {
    /// Only calls of this skill
    #[arg(long, value_name = "NAME[@VERSION]")]
    skill: Option<String>,
    /// Only this caller's: `token:ci`, `uid:1000`
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// `OK`, an error's code, or `error` for any
    #[arg(long, value_name = "CODE")]
    outcome: Option<String>,
    /// Only calls that a rule refused, or that the sandbox denied something
    #[arg(long)]
    denied: bool,
    /// Only calls with side effects that started, and have no end in the log
    #[arg(long, conflicts_with = "outcome")]
    unfinished: bool,
    /// A call's or a trace's id, or its start. The calls that came of it count too
    #[arg(long, value_name = "ID")]
    id: Option<String>,
    /// From a time in UTC, or so long ago: `2027-01-02`, `2027-01-02T09:30:00Z`, `2h`
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Up to such a time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    time: String,
    call_id: String,
    skill: String,
    version: Option<String>,
    caller: String,
    /// `None` in the line before a run.
    outcome: Option<String>,
    duration_ms: Option<f64>,
    trace_id: Option<String>,
    parent_id: Option<String>,
    #[serde(default)]
    violations: Vec<Violation>,
    #[serde(default)]
    policy: Vec<Decision>,
}

#[derive(Deserialize)]
struct Violation {
    kind: String,
    target: String,
}

#[derive(Deserialize)]
struct Decision {
    decision: String,
    rule: String,
    subject: Option<String>,
}

fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
    let at =
        ["", ":00", "T00:00:00"].iter().find_map(|rest| humantime::parse_rfc3339_weak(&format!("{text}{rest}")).ok());
    at.or_else(ago).ok_or("give a time in UTC, such as `2027-01-02T09:30:00Z`, or an age, such as `2h`")
}

fn parse_hash(text: &str) -> Result<String, &'static str> {
    let is_hash = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| text.to_ascii_lowercase()).ok_or("a hash has 64 hex digits")
}

impl Line {
    fn denials(&self) -> impl Iterator<Item = String> {
        let rules = self.policy.iter().filter(|it| it.decision == "deny").map(|Decision { rule, subject, .. }| {
            subject.as_ref().map_or_else(|| rule.clone(), |subject| format!("{rule}: {subject}"))
        });
        rules.chain(self.violations.iter().map(|it| format!("sandbox: {} {}", it.kind, it.target)))
    }

    fn skill_and_version(&self) -> String {
        self.version.as_ref().map_or_else(|| self.skill.clone(), |version| format!("{}@{version}", self.skill))
    }

    fn text(&self) -> String {
        let Self { time, call_id, caller, .. } = self;
        let (outcome, skill) = (self.outcome.as_deref().unwrap_or("started"), self.skill_and_version());
        let took = self.duration_ms.map(|time| format!("{time:.1} ms")).unwrap_or_default();
        let denials: String = self.denials().map(|denial| format!("  [{denial}]")).collect();
        printable(&format!("{time}  {call_id:.12}  {outcome:19} {took:>10}  {skill}  {caller}{denials}"))
    }
}

impl Filter {
    fn passes(&self, line: &Line) -> bool {
        let time = || humantime::parse_rfc3339(&line.time).ok();
        let ids = [Some(&line.call_id), line.trace_id.as_ref(), line.parent_id.as_ref()];
        let is_outcome = |wanted: &String, found: &String| {
            wanted.eq_ignore_ascii_case(found) || wanted.eq_ignore_ascii_case("error") && found != "OK"
        };
        self.skill.as_ref().is_none_or(|skill| *skill == line.skill || *skill == line.skill_and_version())
            && self.caller.as_ref().is_none_or(|caller| *caller == line.caller)
            && self.outcome.as_ref().is_none_or(|wanted| line.outcome.as_ref().is_some_and(|it| is_outcome(wanted, it)))
            && (!self.denied || line.denials().next().is_some())
            && self.id.as_ref().is_none_or(|start| ids.into_iter().flatten().any(|id| id.starts_with(start)))
            && self.since.is_none_or(|since| time() >= Some(since))
            && self.until.is_none_or(|until| time() < Some(until))
    }
}

pub fn main(harness: &Harness, arguments: &AuditArguments) -> ExitCode {
    if arguments.verify {
        return output::report(harness.verify_audit(arguments.expect.as_deref()), arguments.json, describe);
    }
    let mut stdout = BufWriter::new(io::stdout().lock());
    match list(&mut AuditReader::new(harness.home()), arguments, &mut stdout) {
        Ok(written) => output::finish(written, 0),
        Err(error) => output::fail(&error, false),
    }
}

fn describe(Verified { lines, first, head, torn }: &Verified) -> String {
    let Some((first, head)) = first.zip(head.as_ref()) else { return "the audit log has no lines\n".into() };
    let torn: String = torn.iter().map(|place| format!("{place}: a line was cut short, and is no record\n")).collect();
    format!("{torn}the chain holds from record {first} to record {}\nhead {head}\n", first + lines - 1)
}

/// The outer error is the log's, and the inner one the output's.
fn list(reader: &mut AuditReader, arguments: &AuditArguments, out: &mut impl Write) -> Result<io::Result<()>> {
    let AuditArguments { filter, follow, json, .. } = arguments;
    let mut last = arguments.last.or(follow.then_some(LINES_BEFORE_FOLLOWING));
    let (mut held, mut unfinished) = (VecDeque::new(), HashMap::new());
    for number in 0u64.. {
        let Some(bytes) = reader.next().transpose()? else {
            let mut open: Vec<(u64, String)> = unfinished.drain().map(|(_, line)| line).collect();
            open.sort_unstable();
            held.extend(open.into_iter().map(|(_, text)| text));
            let skipped = last.take().map_or(0, |last| held.len().saturating_sub(last));
            let written =
                held.drain(..).skip(skipped).try_for_each(|text| writeln!(out, "{text}")).and_then(|()| out.flush());
            if written.is_err() || !follow {
                return Ok(written);
            }
            std::thread::sleep(POLL);
            continue;
        };
        let Ok(line) = serde_json::from_slice::<Line>(&bytes) else {
            output::tell(&format!("warning: {} is no record, and is left out\n", reader.place()));
            continue;
        };
        if filter.unfinished && line.outcome.is_some() {
            unfinished.remove(&line.call_id);
        } else if filter.passes(&line) {
            let text = if *json { text::escape(String::from_utf8_lossy(&bytes).trim_end(), &[]) } else { line.text() };
            if filter.unfinished {
                unfinished.insert(line.call_id, (number, text));
            } else if let Some(last) = last {
                held.push_back(text);
                held.drain(..held.len().saturating_sub(last));
            } else if let Err(error) = writeln!(out, "{text}") {
                return Ok(Err(error));
            }
        }
    }
    Ok(Ok(()))
}
