//! What `exec` adds on standard error once the script has ended, and its exit status.

use skillcell_contract::{ErrorCode, Violation, ViolationKind, text};
use skillcell_harness::{Changes, Reply};

use super::{ExecArguments, OWN_FAILURE, tell};
use crate::run::with_command_hint;

const MOST_NAMED: usize = 20;
const INTERRUPTED: u8 = 130;

pub fn finish(Reply { outcome, meta, .. }: Reply, arguments: &ExecArguments) -> u8 {
    meta.violations.iter().take(MOST_NAMED).for_each(|violation| tell(&describe(violation)));
    meta.changed.filter(|_| !arguments.quiet).into_iter().for_each(list);
    let Err(error) = outcome.map_err(with_command_hint) else { return 0 };
    let detail = |key: &str| error.details.as_ref().and_then(|details| u8::try_from(details[key].as_u64()?).ok());
    let own = detail("exitCode").or(detail("signal").map(|signal| 128 + signal));
    // A plain failure has spoken for itself.
    if own.is_none() || error.code != ErrorCode::ExecutionFailed {
        tell(&format!("error[{}]: {}", error.code.as_str(), error.message));
        error.hint.iter().for_each(|hint| tell(&format!("hint: {hint}")));
    }
    own.unwrap_or(if error.code == ErrorCode::Cancelled { INTERRUPTED } else { OWN_FAILURE })
}

fn describe(Violation { kind, target, moved_to }: &Violation) -> String {
    let action = match kind {
        ViolationKind::Read => "reading",
        ViolationKind::Write => "writing",
        ViolationKind::Exec => "running",
        ViolationKind::Network => "reaching",
    };
    let moved = moved_to.as_ref().map(|place| format!(", and moved it to {place}")).unwrap_or_default();
    format!("denied {action} {target}{moved}")
}

fn list(Changes { created, modified, deleted, discarded, mut more }: Changes) {
    for (verb, paths) in [("created", created), ("modified", modified), ("deleted", deleted)] {
        paths.iter().take(MOST_NAMED).for_each(|path| tell(&format!("{verb} {path}")));
        more += paths.len().saturating_sub(MOST_NAMED);
    }
    if !discarded.is_empty() {
        let paths = text::shorten(&discarded.join(", "), 500).into_owned();
        tell(&format!("discarded {paths}: outside the workspace, only what --allow-write names is kept"));
    }
    if more > 0 {
        tell(&format!("and {more} more files changed"));
    }
}
