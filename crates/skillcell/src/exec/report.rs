//! What `exec` adds on standard error once the script has ended, and its exit status.

use std::path::Path;

use skillcell_contract::{ErrorCode, Violation, ViolationKind};
use skillcell_harness::{Changes, Reply};

use super::{ExecArguments, OWN_FAILURE, tell};
use crate::run::with_command_hint;

const MOST_NAMED: usize = 20;
const INTERRUPTED: u8 = 130;

pub fn finish(Reply { outcome, meta, .. }: Reply, arguments: &ExecArguments) -> u8 {
    meta.violations.iter().take(MOST_NAMED).for_each(|violation| tell(&describe(violation)));
    if let Some(changes) = meta.changed {
        warn_of_lost_outputs(&arguments.words[1..]);
        if !arguments.quiet {
            list(changes);
        }
    }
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

fn list(Changes { created, modified, deleted, mut more }: Changes) {
    for (verb, paths) in [("created", created), ("modified", modified), ("deleted", deleted)] {
        paths.iter().take(MOST_NAMED).for_each(|path| tell(&format!("{verb} {path}")));
        more += paths.len().saturating_sub(MOST_NAMED);
    }
    if more > 0 {
        tell(&format!("and {more} more files changed"));
    }
}

/// A write to the run's own `/tmp` or home succeeds, so nothing else would tell.
fn warn_of_lost_outputs(words: &[String]) {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    let private = Vec::from_iter(["/tmp".into(), "/var/tmp".into()].into_iter().chain(home));
    let here = std::env::current_dir().unwrap_or_default();
    for path in words.iter().filter_map(|word| word.rsplit('=').next()).map(Path::new) {
        if private.iter().any(|folder| path.starts_with(folder)) && !path.starts_with(&here) && !path.exists() {
            tell(&format!(
                "{} is outside the workspace, so nothing written there is kept without --allow-write",
                path.display()
            ));
        }
    }
}
