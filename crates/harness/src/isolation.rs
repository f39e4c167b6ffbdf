//! The user's own `policy.yaml`, which can demand one level of isolation for everything that runs.

use serde::Deserialize;
use skillcell_contract::{Error, ErrorCode, Result, read_settings};
use skillcell_sandbox::Isolation;

use crate::Harness;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    isolation: Option<Level>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Auto,
    Namespaces,
    Landlock,
}

impl Harness {
    /// Demands the level that `policy.yaml` in the home folder names, for the whole process. Call it before any call.
    pub fn follow_policy(&self) -> Result<()> {
        let path = self.home.join("policy.yaml");
        if path.symlink_metadata().is_err() {
            return Ok(());
        }
        let level = match read_settings::<Policy>(&path)?.isolation {
            None | Some(Level::Auto) => return Ok(()),
            Some(Level::Namespaces) => Isolation::Namespaces,
            Some(Level::Landlock) => Isolation::Landlock,
        };
        level.demand().map_err(|other| {
            let message = format!("{} demands `{}` isolation, not `{}`", path.display(), level.name(), other.name());
            Error::new(ErrorCode::PermissionDenied, message).with_hint("Leave out `--isolation`, or change the policy.")
        })
    }
}
