//! Decides what one call may touch.
//!
//! A [`Proposal`] resolves what the manifest, the input and the user's flags ask for. Only approving it makes a
//! [`Permit`], and only a permit can be run.

mod changes;
mod delivery;
mod export;
mod git;
mod grants;
mod guard;
mod installed;
mod memo;
mod named;
mod packages;
mod pattern;
mod proposal;
mod reach;
mod scope;
mod search;
mod sensitive;
mod staging;
mod standing;
mod surroundings;
mod sweep;

use skillcell_contract::{Error, ErrorCode};

pub use changes::{Changes, Snapshot, left_in_scratch};
pub use grants::{Grants, Need};
pub use installed::{SEALED, check_below};
pub use named::NamedFile;
pub use packages::{added_package, npm_overrides};
pub use proposal::{Proposal, unapproved};
pub use reach::Reach;
pub use scope::{Permit, Scope};
pub use sensitive::is_credential;
pub use standing::StandingPermit;
pub use surroundings::{Surroundings, mounted_secrets, search_path};

/// The most files and folders that a call's grants may come to, since each is a mount.
const MAX_MOUNTS: usize = 10_000;

fn too_many_mounts(subject: &str, hint: &str) -> Error {
    let message = format!("{subject} more than the limit of {MAX_MOUNTS} separate paths");
    Error::new(ErrorCode::ResourceExhausted, message).with_hint(hint)
}
