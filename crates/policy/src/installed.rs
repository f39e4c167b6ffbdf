//! What holds for a skill because of how it was installed.

use skillcell_contract::{Ceiling, Contract, Error, ErrorCode, PathAccess, Permission, Result, text};

use crate::pattern::Pattern;
use crate::{Grants, Need};

/// Neither the manifest nor any grant goes past a project's `requires`.
pub(crate) fn check_ceiling(contract: &Contract, grants: &Grants) -> Result<()> {
    contract.ceiling().map_or(Ok(()), |ceiling| check_below(ceiling, contract, grants))
}

pub fn check_below(ceiling: &Ceiling, contract: &Contract, grants: &Grants) -> Result<()> {
    let hosts = grants.hosts.iter().chain(grants.secrets.iter().flat_map(|secret| &secret.hosts));
    let all = (contract.asks().into_iter())
        .chain(grants.read.iter().cloned().map(Permission::Read))
        .chain(grants.write.iter().cloned().map(Permission::Write))
        .chain(hosts.cloned().map(Permission::Net));
    all.into_iter().find_map(|asked| Some((ceiling.lacks(&asked)?, asked))).map_or(Ok(()), |(lacking, asked)| {
        let message = format!("{} would {asked}, which the project's `requires` does not allow", contract.name);
        Err(Error::new(ErrorCode::PermissionDenied, message)
            .with_hint(format!("To allow it, add `{lacking}` to `requires` in skills.yaml.")))
    })
}

/// Of an editable skill's new permissions, those that are no need already.
pub(crate) fn widened(contract: &Contract) -> impl Iterator<Item = Need> {
    let is_in_calls = |name: &str| contract.calls.iter().any(|skill| text::name_and_range(skill).0 == name);
    let is_free = move |permission: &&Permission| {
        matches!(permission, Permission::Read(_) | Permission::Command(_) | Permission::WriteArgument(_))
            || matches!(permission, Permission::Call(name) if !is_in_calls(name))
    };
    let widened = contract.installed.iter().flat_map(|installed| &installed.widened);
    widened.filter(is_free).map(|permission| Need::Widened(permission.to_string()))
}

/// Why no grant helps a skill that writes in its own folder.
pub const SEALED: &str =
    "An installed skill's files never change. To let it keep data there, run a copy of it by its path.";

/// The next load would find the package altered.
pub(crate) fn check_seal(contract: &Contract, granted: &[Pattern]) -> Result<()> {
    let root = contract.files.root().filter(|_| contract.seal().is_some());
    match granted
        .iter()
        .find(|it| it.access == PathAccess::Write && root.is_some_and(|root| it.base.path.starts_with(root)))
    {
        Some(pattern) => {
            let message = format!("cannot grant writing {}", pattern.base.path.display());
            Err(Error::new(ErrorCode::InvalidInput, message).with_hint(SEALED))
        }
        None => Ok(()),
    }
}
