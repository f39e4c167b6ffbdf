//! Tells a skill that refused an input from one that the input broke.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use skillcell_contract::{Contract, Error, ErrorCode, Protocol, RuntimeKind, Violation, ViolationKind};

use super::Fuzzer;
use crate::report::{Check, Layer, Verdict};
use crate::tester::Seen;

/// The codes that Node puts on its own exceptions, which a handler's reply keeps.
const NODE_CODES: &str = "ERR_ASSERTION ERR_BUFFER_ ERR_CRYPTO_ ERR_ENCODING_ ERR_FS_ ERR_INVALID_ARG ERR_INVALID_CHAR \
    ERR_INVALID_URL ERR_MISSING_ARGS ERR_MODULE_NOT_FOUND ERR_OSSL_ ERR_OUT_OF_RANGE ERR_STREAM_ ERR_STRING_TOO_LONG \
    ERR_UNESCAPED_CHARACTERS ERR_UNKNOWN_ENCODING MODULE_NOT_FOUND";
pub(super) const OFFLINE: &str = "a failed request breaks the skill";
static STACK_TRACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"Traceback \(most recent call last\)|\n    at |panicked at|: line [0-9]+: ").expect("it is valid")
});
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Za-z]*(Error|Exception)").expect("it is valid"));

pub(super) struct Flaw {
    /// The same for inputs that meet the same bug.
    pub kind: String,
    pub check: Check,
}

/// Whether a skill that ran crashed, hung or broke its contract, rather than reporting an error.
pub(crate) fn is_defect(contract: &Contract, error: &Error) -> bool {
    let detail = |key: &str| error.details.as_ref().and_then(|details| details.get(key));
    let is_node_handler = contract.protocol == Protocol::Handler && contract.runtime.kind == RuntimeKind::Node;
    match (&error.code, &contract.protocol) {
        (ErrorCode::InvalidOutput | ErrorCode::ResourceExhausted | ErrorCode::DependencyMissing, _) => true,
        (ErrorCode::Timeout, _) => error.message.starts_with("the skill did not finish"),
        (ErrorCode::ExecutionFailed, Protocol::Handler) => true,
        // A command has no way to refuse but its exit status.
        (ErrorCode::ExecutionFailed, Protocol::Command { .. }) => {
            detail("signal").is_some()
                || detail("stderr").and_then(|log| log.as_str()).is_some_and(|log| STACK_TRACE.is_match(log))
        }
        (ErrorCode::ExecutionFailed, _) => {
            detail("stderr").is_some() && detail("exitCode").or(detail("signal")).is_some()
        }
        (ErrorCode::Custom(code), _) if is_node_handler => {
            let is_errno =
                code.starts_with('E') && !code.contains('_') && error.message.starts_with(&format!("{code}: "));
            is_errno || NODE_CODES.split_whitespace().any(|start| code.starts_with(start))
        }
        _ => false,
    }
}

impl Fuzzer<'_, '_> {
    pub(super) fn flaw(&self, seen: &Seen) -> Option<Flaw> {
        let flaw = |kind: &str, verdict, name: &str, message: String, hint: &str| {
            let log = if verdict == Verdict::Fail { seen.log.clone() } else { Vec::new() };
            Some(Flaw {
                kind: kind.to_owned(),
                check: Check { log, ..Check::new(verdict, Layer::Fuzz, name, message).with_hint(hint) },
            })
        };
        let is_withheld = |target: &str| {
            self.withheld.iter().any(|start| Path::new(target).starts_with(start) || start.starts_with(target))
        };
        // Its input names the host, so a refusal is the right answer.
        let is_ungranted = |violation: &Violation| {
            violation.kind == ViolationKind::Network && self.suite.contract.sandbox.leaves_hosts_to_user
        };
        let mut violations = seen.meta.violations.iter().filter(|violation| !is_ungranted(violation));
        if let Some(violation) = violations.clone().find(|violation| !is_withheld(&violation.target)) {
            return Some(Flaw {
                kind: format!("{:?}", violation.kind),
                check: self.suite.violations("fuzzing", seen)?,
            });
        }
        if let Some(violation) = violations.next() {
            let message = format!(
                "it tried to {}, and fuzzing never writes outside its workspace",
                self.suite.tester.describe(violation)
            );
            return flaw(
                "withheld",
                Verdict::Warn,
                "some inputs were not judged",
                message,
                "Take the place as a path argument.",
            );
        }
        let error = seen.outcome.as_ref().err().filter(|_| seen.meta.has_run)?;
        let contract = &self.suite.contract;
        if !is_defect(contract, error) {
            return match (&error.code, &contract.protocol) {
                (ErrorCode::InvalidInput, _) => flaw(
                    "stricter",
                    Verdict::Warn,
                    "the skill refuses an input that fits its schema",
                    error.to_string(),
                    "Put that rule in the schema, where callers can see it.",
                ),
                (ErrorCode::ExecutionFailed, Protocol::Stdio | Protocol::Argument) => flaw(
                    "uncoded",
                    Verdict::Warn,
                    "an error has no code",
                    error.to_string(),
                    "Give it an UPPER_SNAKE `code`, which callers can act on.",
                ),
                _ => None,
            };
        }
        if let Some(request) = seen.missed.first().filter(|_| !self.survives_offline) {
            let message = format!("{request} was answered with 503, and the call ended in {error}");
            return flaw(
                OFFLINE,
                Verdict::Warn,
                OFFLINE,
                message,
                "Catch the failure, and report an error with a code.",
            );
        }
        let (name, hint) = match error.code {
            ErrorCode::InvalidOutput => {
                ("a valid input gives a result that breaks the contract", "Correct the result, or `outputSchema`.")
            }
            ErrorCode::Timeout => {
                ("a valid input makes the skill hang", "Bound the input in the schema, or raise `timeoutMs`.")
            }
            ErrorCode::ResourceExhausted => {
                ("a valid input takes the skill past a limit", "Bound the input in the schema, or raise the limit.")
            }
            _ => (
                "a valid input crashes the skill",
                "Handle it, report an error with a `code`, or rule it out in the schema.",
            ),
        };
        let place = error.details.as_ref().and_then(|details| details[0]["schemaPath"].as_str());
        let cause = place.or_else(|| Some(EXCEPTION.find(&error.message)?.as_str())).unwrap_or_default();
        flaw(&format!("{} {cause}", error.code.as_str()), Verdict::Fail, name, error.to_string(), hint)
    }
}
