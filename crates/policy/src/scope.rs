//! The files, commands, variables, hosts and secrets that a call is given.

use std::borrow::Cow;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;
use skillcell_contract::{Contract, Error, ErrorCode, Package, PathAccess, PathValue, Result, SkillFiles, Violation};
use skillcell_sandbox::{Access, Node, OWN_FOLDER, Resolved, Scratch, View, resolve};

use crate::delivery::Budget;
use crate::export::Exporter;
use crate::guard::Guards;
use crate::pattern::Pattern;
use crate::staging::Staging;
use crate::{Grants, MAX_MOUNTS, Need, Proposal, Reach, Snapshot, Surroundings, sensitive};

pub struct Scope<'a> {
    pub contract: &'a Contract,
    pub surroundings: &'a Surroundings,
    /// Checked, with its defaults filled in.
    pub input: Value,
    /// The skill's own files and its grants. Programs are the runtime's to add.
    pub view: View,
    /// The paths that the caller chose, resolved.
    pub path_arguments: Vec<PathBuf>,
    /// Where the skill's files are in the cell.
    pub skill_folder: PathBuf,
    pub commands: Vec<&'a str>,
    /// The names of the host's variables to pass in.
    pub variables: Vec<&'a str>,
    pub reach: Reach,
    pub packages: Cow<'a, [Package]>,
    /// What takes approval.
    pub needs: Vec<Need>,
    pub(crate) grants: &'a Grants,
    pub(crate) patterns: Vec<Pattern>,
    guards: Guards,
    staging: Staging,
}

/// An approved scope. It is the only thing that can be run.
pub struct Permit<'a>(Scope<'a>);

impl<'a> Deref for Permit<'a> {
    type Target = Scope<'a>;

    fn deref(&self) -> &Scope<'a> {
        &self.0
    }
}

impl<'a> Scope<'a> {
    pub(crate) fn new(proposal: Proposal<'a>, needs: Vec<Need>) -> Result<Self> {
        let Proposal { contract, surroundings, grants, input, patterns, path_arguments, .. } = proposal;
        let names = |declared: &'a [String], granted: &'a [String]| {
            declared.iter().chain(granted).map(String::as_str).collect()
        };
        let mut scope = Self {
            contract,
            surroundings,
            input,
            view: View::default(),
            path_arguments,
            skill_folder: contract.files.root().map_or_else(|| Path::new(OWN_FOLDER).join("skill"), Path::to_owned),
            commands: names(&contract.sandbox.allowed_commands, &grants.commands),
            variables: names(&contract.sandbox.env, &grants.env),
            reach: Reach::new(&contract.sandbox, grants)?,
            packages: crate::packages::of_call(contract, grants)?,
            needs,
            grants,
            patterns: Vec::new(),
            guards: Guards::default(),
            staging: Staging::default(),
        };
        let is_alone = patterns.is_empty() && matches!(contract.files, SkillFiles::Folder(_));
        if let Some(view) = is_alone.then(|| surroundings.memo.recall(&scope.skill_folder)).flatten() {
            return Ok(Self { view, ..scope });
        }
        let began = SystemTime::now();
        scope.guards.listed = is_alone.then(|| vec![scope.skill_folder.clone()]);
        scope.view.add(&surroundings.folder, Node::Folder);

        add_embedded(contract, &scope.skill_folder, &mut scope.view);
        let mut present = scope.own_files()?;
        let mut outputs = Vec::new();
        for pattern in &patterns {
            scope.view.add_trail(&pattern.base);
            let writes = pattern.access == PathAccess::Write;
            let mut matches = match &pattern.glob {
                Some(glob) if pattern.base.is_folder() => pattern.expand(glob, surroundings)?,
                _ => Default::default(),
            };
            if pattern.glob.is_none() && pattern.base.kind.is_some() {
                matches.paths.push(pattern.base.clone());
            } else if pattern.base.is_folder() {
                scope.view.add(&pattern.base.path, Node::Folder);
            }
            matches.paths.iter().for_each(|path| scope.view.add_trail(path));
            let access = if writes { Access::WRITE } else { Access::READ };
            present.extend(matches.paths.extract_if(.., |path| !writes || path.is_folder()).map(|path| (path, access)));
            if writes && (pattern.glob.is_some() || !pattern.base.is_folder()) {
                outputs.push((pattern, matches));
            }
        }

        // Folders before what is in them, and writes before reads of the same path.
        present.sort_by(|(a, a_access), (b, b_access)| a.path.cmp(&b.path).then(b_access.write.cmp(&a_access.write)));
        for (path, access) in &present {
            scope.add_present(path, *access)?;
        }
        // A link can come to lead elsewhere with no change in these folders.
        let listed = scope.guards.listed.take().filter(|_| scope.guards.indirect.is_empty());
        scope.guards.guard_targets(&mut scope.view, &patterns, surroundings);
        let written = patterns.iter().filter(|pattern| pattern.access == PathAccess::Write);
        written.for_each(|pattern| scope.guards.sweep.allow(&pattern.base.path));
        for (pattern, matches) in outputs {
            scope.staging.add(pattern, &matches, &mut scope.view)?;
        }
        if scope.view.iter().filter(|(_, node)| matches!(node, Node::Host { .. } | Node::Hidden { .. })).count()
            > MAX_MOUNTS
        {
            return Err(crate::too_many_mounts("the call's grants come to", "Grant whole folders instead."));
        }
        listed.into_iter().for_each(|listed| surroundings.memo.keep(&scope.skill_folder, &scope.view, &listed, began));
        Ok(Self { patterns, ..scope })
    }

    /// The paths and globs whose files are moved into place after a successful call.
    pub fn outputs(&self) -> impl Iterator<Item = String> {
        self.staging.outputs.iter().map(|output| output.text())
    }

    /// Whether the call can change the host's files, in place or through an output.
    pub fn may_write(&self) -> bool {
        !self.guards.sweep.writable_roots.is_empty() || !self.staging.outputs.is_empty()
    }

    /// Hides the credentials in a read-only folder that has been added to `view`, unless a grant shows that anyway.
    pub fn hide_credentials(&self, folder: &Path, view: &mut View) -> Result<()> {
        if self.view.host_access(folder).is_some() {
            return Ok(());
        }
        Guards::default().search(folder, false, view, self.surroundings)
    }

    /// Makes room for the outputs in `view`, which is this scope's with the programs added.
    pub fn stage_outputs(&self, view: &mut View) -> Result<()> {
        self.staging.lay_over(view)
    }

    /// Shows the skill's files in another view, with none of the call's grants.
    pub fn add_own_files(&self, view: &mut View) -> Result<()> {
        add_embedded(self.contract, &self.skill_folder, view);
        for (part, access) in self.own_files()? {
            view.add_host(&part, access);
            if part.is_folder() {
                let mut guards = Guards::default();
                guards.search(&part.path, false, view, self.surroundings)?;
                guards.guard_targets(view, &[], self.surroundings);
            }
        }
        Ok(())
    }

    fn own_files(&self) -> Result<Vec<(Resolved, Access)>> {
        let parts = self.contract.files.parts();
        if let Some(part) = parts.iter().find(|part| self.surroundings.home.starts_with(part)) {
            let message = format!("the skill's folder, {}, would show it all of home", part.display());
            return Err(
                Error::new(ErrorCode::PermissionDenied, message).with_hint("Give the skill a folder of its own.")
            );
        }
        let is_open =
            |part: &&PathBuf| !sensitive::is_guarded(part, &self.skill_folder, PathAccess::Read, self.surroundings);
        let resolved =
            |part: &PathBuf| resolve(part).map_err(|error| Error::unexpected("find the skill's files", error));
        parts.iter().filter(is_open).map(|part| Ok((resolved(part)?, Access::RUN))).collect()
    }

    fn add_present(&mut self, present: &Resolved, access: Access) -> Result<()> {
        let (path, is_folder) = (&present.path, present.is_folder());
        let node = Node::Host { access, is_folder };
        match self.view.governing(path) {
            Some((_, Node::Host { access: around, .. })) if around.write || !access.write => {
                // These stay apart from the grant around them: the skill's folder, to be read-only, and a named write,
                // to stay writable if it is also a program's library.
                if access != Access::READ {
                    self.view.add(path, node);
                }
                // The search of that grant may have skipped the skill, as a package.
                return if access.run && is_folder {
                    self.guards.search(path, false, &mut self.view, self.surroundings)
                } else {
                    Ok(())
                };
            }
            _ => self.view.replace(path, node),
        }
        // An installed package holds nothing of the user's.
        if !is_folder || access.run && self.contract.seal().is_some() {
            return Ok(());
        }
        self.guards.search(path, access.write, &mut self.view, self.surroundings)
    }
}

fn add_embedded(contract: &Contract, folder: &Path, view: &mut View) {
    if let SkillFiles::Embedded(files) = contract.files {
        files.iter().for_each(|(name, bytes)| view.add(folder.join(name), Node::File((*bytes).into())));
    }
}

impl<'a> Permit<'a> {
    pub(crate) fn new(scope: Scope<'a>) -> Self {
        Self(scope)
    }

    /// Of the folders that the call writes in place.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::of(&self.guards.sweep.writable_roots)
    }

    /// Moves aside the protected files that the call created. Call this however the call ended.
    pub fn sweep(&self, violations: &mut Vec<Violation>) -> Result<()> {
        self.guards.sweep.run(violations)
    }

    /// After a successful call: moves its outputs into place, and copies the scratch files that `result` names to
    /// `exports`. `paths` are the result's `format: path` values.
    pub fn deliver(
        &self,
        scratch: &Scratch,
        result: &mut Value,
        paths: &[PathValue],
        exports: &Path,
        violations: &mut Vec<Violation>,
    ) -> Result<()> {
        let mut budget = Budget(u64::from(self.contract.memory_mb) << 20);
        let changes = self.staging.changes(scratch, self.surroundings, &mut budget, violations)?;
        let is_output = |path: &Path| {
            self.staging.outputs.iter().any(|output| output.covers(path) || output.base.path.starts_with(path))
        };
        Exporter::new(scratch, self.surroundings, &is_output, exports, budget).rewrite(result, paths)?;
        changes.apply(scratch)?;
        self.guards.sweep.run_on(changes.new_paths(), violations)
    }
}
