//! The one check of a caller's scopes.

use skillcell_contract::{Error, ErrorCode, text};

/// The only scope of a caller that has shown no token. No token can carry it, since it has a space in it.
pub const ANONYMOUS: &str = "no token";
const EVERY_SCOPE: &str = "*";

pub(crate) fn allow(held: Option<&[String]>, needed: &[String], requires_auth: bool) -> bool {
    let Some(held) = held else { return true };
    let holds = |scope: &str| held.iter().any(|own| own == scope);
    !(requires_auth && holds(ANONYMOUS)) && (holds(EVERY_SCOPE) || needed.iter().all(|scope| holds(scope)))
}

/// Also the answer for a skill that the caller may not call, so that the two cannot be told apart.
pub(crate) fn not_found(skill: &str) -> Error {
    Error::new(ErrorCode::SkillNotFound, format!("no skill is called `{}`", text::shorten(skill, 200)))
}

/// A script has no contract, and can be the caller's own code, with all that was granted to the skill.
pub(crate) fn check_exec(held: Option<&[String]>) -> Result<(), Error> {
    if allow(held, &["exec".into()], true) {
        return Ok(());
    }
    Err(Error::new(ErrorCode::PermissionDenied, "running a skill's scripts takes a token with the scope `exec`"))
}
