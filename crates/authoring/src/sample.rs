//! Makes a case of an input that the user gives.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use skillcell_contract::{Contract, PathAccess, Result};
use skillcell_harness::Call;

use crate::cases::{Case, Given};
use crate::scratch::{Files, below, spelt};
use crate::{Tester, cannot};

/// An input, whose files are in the user's own workspace.
#[derive(Clone, Default)]
pub struct Sample {
    pub name: Option<String>,
    pub input: Value,
    pub env: BTreeMap<String, String>,
}

impl Tester<'_> {
    /// The user's own workspace.
    pub(crate) fn origin(&self) -> Result<PathBuf> {
        let named = self.user.workspace.unwrap_or(Path::new("."));
        named.canonicalize().map_err(cannot("use the workspace", named))
    }

    /// Adds the host's `from`, unless it is or holds what no skill may see.
    pub(crate) fn copy(&self, files: &mut Files, from: &Path, name: &Path) -> Result<()> {
        let own = [self.harness.home(), &skillcell_policy::mounted_secrets(), &self.scratch.root]
            .map(|it| it.canonicalize().ok());
        files.copy(from, name, &|path| own.iter().flatten().any(|own| own == path))
    }

    /// Makes a case of a sample, with copies of the files that the call would be given in the user's workspace.
    pub(crate) fn gather(&self, contract: &Contract, sample: &Sample, fixtures: &Files) -> Result<Case> {
        let (origin, mut input, mut files) = (self.origin()?, sample.input.clone(), fixtures.clone());
        // An input that does not fit is the call's to refuse.
        for argument in contract.input_schema.admit(&mut input.clone()).unwrap_or_default() {
            let given = Path::new(&argument.path);
            let inside = below(given.strip_prefix(&origin).unwrap_or(given));
            let (from, is_inside) = (origin.join(given), inside.is_some());
            // The user named it. What a default names is the skill's choice, and may lie anywhere.
            let is_own = from.canonicalize().ok().is_none_or(|real| real.starts_with(&origin));
            let Some(name) = inside
                .or_else(|| given.file_name().map(PathBuf::from))
                .filter(|_| !argument.from_default || is_inside && is_own)
            else {
                continue;
            };
            self.copy(&mut files, &from, &name)?;
            if let Some(folder) =
                name.parent().filter(|folder| argument.access == PathAccess::Write && origin.join(folder).is_dir())
            {
                files.add(folder, None)?;
            }
            if let Some(value) = input.pointer_mut(&argument.pointer).filter(|_| below(given).is_none()) {
                *value = spelt(&name).into();
            }
        }
        let call = Call { workspace: self.user.workspace, grants: self.user.grants.clone(), ..Call::new("") };
        for rule in self.harness.preview(contract, None, &call).map(|preview| preview.paths).unwrap_or_default() {
            match (Path::new(&rule.path).strip_prefix(&origin), rule.access) {
                (Ok(name), "read") => self.copy(&mut files, rule.path.as_ref(), name)?,
                (Ok(name), "write") => files.add(name, None)?,
                _ => {}
            }
        }
        let given = Given { files, env: sample.env.clone(), ..Given::default() };
        Ok(Case::new(sample.name.clone().unwrap_or_else(|| "sample".into()), input, given))
    }
}
