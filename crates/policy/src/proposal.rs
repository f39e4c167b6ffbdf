//! What a call asks for, resolved, before anyone has approved it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use skillcell_contract::{
    Contract, Error, ErrorCode, PathAccess, PathValue, Result, defines_skill, is_listed_entry_point, text,
};

use crate::pattern::Pattern;
use crate::{Grants, MAX_MOUNTS, Need, Permit, Scope, Surroundings};

pub struct Proposal<'a> {
    pub(crate) contract: &'a Contract,
    pub(crate) surroundings: &'a Surroundings,
    pub(crate) grants: &'a Grants,
    pub(crate) input: Value,
    /// The user's own, then the declared ones, then the path arguments.
    pub(crate) patterns: Vec<Pattern>,
    pub(crate) path_arguments: Vec<PathBuf>,
    needs: BTreeSet<Need>,
}

impl<'a> Proposal<'a> {
    /// Checks `input` against the contract, and resolves what the call would touch.
    pub fn new(
        contract: &'a Contract,
        mut input: Value,
        grants: &'a Grants,
        surroundings: &'a Surroundings,
    ) -> Result<Self> {
        let paths = contract.input_schema.admit(&mut input)?;
        if paths.len() > MAX_MOUNTS {
            return Err(crate::too_many_mounts("the input names", "Pass a folder instead."));
        }
        let mut proposal = Self::without_input(contract, grants, surroundings)?;
        proposal.input = input;
        let from_user = grants.read.len() + grants.write.len();
        let standing = proposal.patterns.len();
        for path in &paths {
            let pattern = Pattern::literal(&path.path, path.access, contract, surroundings)
                .map_err(|cause| bad_path(path, &cause))?;
            if path.from_default {
                proposal.declare(&path.path, pattern, from_user)?;
            } else {
                proposal.path_arguments.push(pattern.base.path.clone());
                proposal.pass(path, pattern, standing)?;
            }
            // Only shells expand `~`.
            if Path::new(&path.path).starts_with("~")
                && let Some(value) = proposal.input.pointer_mut(&path.pointer)
            {
                *value = surroundings.absolute(&path.path).to_string_lossy().into();
            }
        }
        Ok(proposal)
    }

    /// What every call of the skill would touch, whatever its input.
    fn without_input(contract: &'a Contract, grants: &'a Grants, surroundings: &'a Surroundings) -> Result<Self> {
        crate::installed::check_ceiling(contract, grants)?;
        let mut proposal = Self {
            contract,
            surroundings,
            grants,
            input: Value::Null,
            patterns: Vec::new(),
            path_arguments: Vec::new(),
            needs: BTreeSet::new(),
        };
        for (text, access) in by_access(&grants.read, &grants.write) {
            let pattern = Pattern::parse(text, access, contract, surroundings)
                .and_then(|pattern| pattern.check_grantable().map(|()| pattern));
            proposal.patterns.push(pattern.map_err(|cause| cannot_grant(ErrorCode::InvalidInput, text, &cause))?);
        }
        crate::installed::check_seal(contract, &proposal.patterns)?;
        let from_user = proposal.patterns.len();
        for (text, access) in by_access(&contract.sandbox.allowed_read_paths, &contract.sandbox.allowed_write_paths) {
            let pattern = Pattern::parse(text, access, contract, surroundings);
            proposal.declare(
                text,
                pattern.map_err(|cause| cannot_grant(ErrorCode::InvalidManifest, text, &cause))?,
                from_user,
            )?;
        }
        let variables = contract.sandbox.env.iter().filter(|name| !grants.env.contains(name));
        proposal.needs.extend(variables.cloned().map(Need::Env));
        proposal.needs.extend(crate::reach::needs(&contract.sandbox, grants));
        proposal.needs.extend(crate::packages::needs(contract, grants)?);
        proposal.needs.extend(contract.calls.iter().map(|skill| Need::Call(text::name_and_range(skill).0.into())));
        proposal.needs.extend(crate::installed::widened(contract));
        Ok(proposal)
    }

    /// The rules that hold for every call of a skill, and what they need approval for.
    pub fn standing(contract: &'a Contract, grants: &'a Grants, surroundings: &'a Surroundings) -> Result<Scope<'a>> {
        Self::without_input(contract, grants, surroundings)?.preview()
    }

    /// What every call of a skill needs approval for.
    pub fn standing_needs(
        contract: &'a Contract,
        grants: &'a Grants,
        surroundings: &'a Surroundings,
    ) -> Result<Vec<Need>> {
        Ok(Self::without_input(contract, grants, surroundings)?.needs.into_iter().collect())
    }

    /// All that takes approval whatever the input, with the paths that the schema's defaults name.
    pub fn declared_needs(
        contract: &'a Contract,
        grants: &'a Grants,
        surroundings: &'a Surroundings,
    ) -> Result<Vec<Need>> {
        let mut proposal = Self::without_input(contract, grants, surroundings)?;
        for default in contract.input_schema.default_paths() {
            // One that cannot be granted fails only the calls that leave it to the default.
            if let Ok(pattern) = Pattern::literal(&default.path, default.access, contract, surroundings) {
                let _ = proposal.declare(&default.path, pattern, grants.read.len() + grants.write.len());
            }
        }
        Ok(proposal.needs.into_iter().collect())
    }

    /// Refuses a manifest with a path or glob that no call could be given.
    pub fn check_patterns(contract: &'a Contract, surroundings: &'a Surroundings) -> Result<()> {
        by_access(&contract.sandbox.allowed_read_paths, &contract.sandbox.allowed_write_paths).try_for_each(
            |(text, access)| {
                let checked = Pattern::parse(text, access, contract, surroundings)
                    .and_then(|pattern| if text.starts_with('/') { pattern.check_grantable() } else { Ok(()) });
                checked.map_err(|cause| cannot_grant(ErrorCode::InvalidManifest, text, &cause))
            },
        )
    }

    /// A permit with no input, which is good for installing the skill's packages.
    pub fn approve_standing(
        contract: &'a Contract,
        grants: &'a Grants,
        surroundings: &'a Surroundings,
        ask: &dyn Fn(&[Need]) -> Result<bool>,
    ) -> Result<Permit<'a>> {
        Self::without_input(contract, grants, surroundings)?.approve(ask)
    }

    /// What the call would be given, for showing. Nothing can run on this.
    pub fn preview(self) -> Result<Scope<'a>> {
        let needs = self.needs.iter().cloned().collect();
        Scope::new(self, needs)
    }

    /// Puts the needs, if there are any, to `ask`.
    pub fn approve(self, ask: &dyn Fn(&[Need]) -> Result<bool>) -> Result<Permit<'a>> {
        let needs: Vec<Need> = self.needs.iter().cloned().collect();
        if !needs.is_empty() && !ask(&needs)? {
            return Err(unapproved(self.contract, &needs));
        }
        self.preview().map(Permit::new)
    }

    /// Adds a path that the skill chose. The first `from_user` patterns are the user's own.
    fn declare(&mut self, text: &str, pattern: Pattern, from_user: usize) -> Result<()> {
        let Self { surroundings, .. } = *self;
        pattern.check_grantable().map_err(|cause| cannot_grant(ErrorCode::PermissionDenied, text, &cause))?;
        if !self.patterns[..from_user].iter().any(|granted| granted.includes(&pattern, surroundings)) {
            let is_relative = Path::new(text).is_relative() && !Path::new(text).starts_with("~");
            let workspace = surroundings.workspace().filter(|workspace| pattern.base.path.starts_with(workspace));
            if is_relative && surroundings.workspace().is_none() {
                let folder = surroundings.folder.display().to_string();
                let cause = format!("{folder} is a workspace only when named, since it holds the home folder");
                // No remedy to paste, since that would hand over all of home.
                return Err(cannot_grant(ErrorCode::PermissionDenied, text, &cause)
                    .with_hint("Change to a folder with only what the skill needs, or name one with `--workspace`."));
            }
            // Whoever approved `out` did not approve wherever a link called `out` leads.
            if is_relative && workspace.is_none() && !text.split('/').any(|step| step == "..") {
                let cause = format!("a link leads out of the workspace, to {}", pattern.base.path.display());
                return Err(cannot_grant(ErrorCode::PermissionDenied, text, &cause).with_remedy(pattern.need().flag()));
            }
            let is_free =
                |workspace| pattern.access == PathAccess::Read && !pattern.is_guarded_below(workspace, surroundings);
            if !workspace.is_some_and(is_free) {
                self.needs.insert(pattern.need());
            }
        }
        self.patterns.push(pattern);
        Ok(())
    }

    /// Adds a path that the caller chose. It may draw on the workspace, and on the first `standing` patterns.
    fn pass(&mut self, path: &PathValue, pattern: Pattern, standing: usize) -> Result<()> {
        let Self { surroundings, .. } = *self;
        if path.path.is_empty() {
            return Err(bad_path(path, "it is empty"));
        }
        let granted = self.patterns[..standing]
            .iter()
            .filter(|granted| granted.access >= path.access && granted.covers(&pattern.base.path));
        let workspace = surroundings.workspace().filter(|workspace| pattern.base.path.starts_with(workspace));
        let roots: Vec<&Path> = granted.map(|granted| granted.base.path.as_path()).chain(workspace).collect();
        if roots.is_empty() {
            let real = pattern.base.path.display();
            let message = match surroundings.workspace() {
                Some(workspace) => {
                    format!("{}: {real} is outside the workspace, {}", path.pointer, workspace.display())
                }
                None => format!("{}: {real} is not granted, and home is a workspace only when named", path.pointer),
            };
            return Err(Error::new(ErrorCode::PermissionDenied, message).with_remedy(pattern.need().flag()));
        }
        pattern.check_grantable().map_err(|cause| bad_path(path, &cause))?;
        if pattern.base.kind.is_none() && path.access == PathAccess::Read {
            return Err(bad_path(path, "it does not exist"));
        }
        // The input may come from an agent that was talked into it, so naming a credential there takes a person too.
        // So does changing another skill, whose code runs with its own grants.
        let changes_skill = |root: &Path| {
            let is_searched = |folder: &&Path| folder.starts_with(root) && (*folder != root || workspace == Some(root));
            let is_others = |place: &Path| Some(place) != self.contract.files.root() && defines_skill(place);
            let mut searched = pattern.base.path.ancestors().take_while(is_searched);
            let is_entry_point = || pattern.base.path != root && is_listed_entry_point(&pattern.base.path);
            path.access == PathAccess::Write && (searched.any(is_others) || is_entry_point())
        };
        if roots.iter().all(|root| pattern.is_guarded_below(root, surroundings) || changes_skill(root)) {
            self.needs.insert(pattern.need());
        }
        self.patterns.push(pattern);
        Ok(())
    }
}

pub fn unapproved(contract: &Contract, needs: &[Need]) -> Error {
    let needs: Vec<String> = needs.iter().map(Need::to_string).collect();
    let message = format!("{} needs approval to {}", contract.name, needs.join(", and to "));
    Error::new(ErrorCode::PermissionDenied, message).with_remedy(["--yes"])
}

fn by_access<'a>(read: &'a [String], write: &'a [String]) -> impl Iterator<Item = (&'a str, PathAccess)> {
    let with = |texts: &'a [String], access| texts.iter().map(move |text| (text.as_str(), access));
    with(read, PathAccess::Read).chain(with(write, PathAccess::Write))
}

fn cannot_grant(code: ErrorCode, text: &str, cause: &str) -> Error {
    Error::new(code, format!("cannot grant `{text}`: {cause}"))
}

fn bad_path(path: &PathValue, cause: &str) -> Error {
    let shown = text::shorten(&path.path, 200);
    Error::new(ErrorCode::InvalidInput, format!("{}: cannot use the path `{shown}`: {cause}", path.pointer))
}
