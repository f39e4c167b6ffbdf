//! What a person has granted a skill for all its calls.

mod borrowed;
mod store;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use skillcell_contract::{Contract, Error, ErrorCode, Installed, Result, SecretRequest};
use skillcell_policy::{Grants, Need, Proposal, Surroundings, added_package};
use skillcell_sandbox::resolve;
use skillcell_store::UNSIGNED;

pub(crate) use store::GrantStore;

use crate::course::Course;
use crate::{CALLERS, Call, Harness};

pub(crate) const COMMAND: &str = "skillcell grant ";
pub(crate) const RESTART: &str = "Start the server with ";

/// As on the command line: `["--allow-env", "EDITOR"]`.
type Flag = [String; 2];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Granted {
    pub skill: String,
    /// The skill's folder or manifest, with links resolved, its name and publisher, or the name of a bundled skill.
    pub source: String,
    /// What the manifest asked for. Each counts only while it still does. `.` is the workspace of each call.
    pub approved: BTreeSet<Flag>,
    /// Added to every call. Paths are absolute, with links resolved.
    pub added: BTreeSet<Flag>,
    /// For a workflow that was just granted, what its steps' skills hold. It is not stored.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Granted>,
}

/// What to type for it in a command.
fn spelling(contract: &Contract) -> String {
    match &contract.installed {
        Some(Installed { seal: Some(seal), .. }) if seal.publisher != UNSIGNED => {
            format!("{}@{}", contract.name, contract.version)
        }
        Some(_) => contract.name.clone(),
        None => contract.source(),
    }
}

fn flag_of(need: &Need) -> Flag {
    need.flag().map(str::to_owned)
}

fn relative(path: &str, surroundings: &Surroundings) -> String {
    match surroundings.workspace().map(|folder| Path::new(path).strip_prefix(folder)) {
        Some(Ok(rest)) if rest.as_os_str().is_empty() => ".".into(),
        Some(Ok(rest)) => format!("./{}", rest.display()),
        _ => path.to_owned(),
    }
}

/// The same need in whichever workspace a call has.
fn in_any_workspace(need: &Need, surroundings: &Surroundings) -> Need {
    match need {
        Need::Read(path) => Need::Read(relative(path, surroundings)),
        Need::Write(path) => Need::Write(relative(path, surroundings)),
        _ => need.clone(),
    }
}

fn real_path(path: &Path) -> String {
    resolve(path).map_or_else(|_| path.to_owned(), |resolved| resolved.path).display().to_string()
}

pub(crate) fn callers_folder(home: &Path) -> String {
    real_path(&home.join(CALLERS))
}

fn flags_of(grants: &Grants, surroundings: &Surroundings) -> BTreeSet<Flag> {
    let path = |path: &String| real_path(&surroundings.absolute(path));
    let read = grants.read.iter().map(|text| ("--allow-read", path(text)));
    let write = grants.write.iter().map(|text| ("--allow-write", path(text)));
    let commands = grants.commands.iter().map(|name| ("--allow-command", name.clone()));
    let variables = grants.env.iter().map(|name| ("--allow-env", name.clone()));
    let hosts = grants.hosts.iter().map(|host| ("--allow-net", host.to_string()));
    let secrets = grants.secrets.iter().flat_map(SecretRequest::spellings).map(|secret| ("--allow-secret", secret));
    let packages = grants.packages.iter().map(|package| ("--with", package.clone()));
    read.chain(write)
        .chain(commands)
        .chain(variables)
        .chain(hosts)
        .chain(secrets)
        .chain(packages)
        .map(|(flag, value)| [flag.to_owned(), value])
        .collect()
}

impl Granted {
    pub fn holds_any(&self) -> bool {
        !self.approved.is_empty() || !self.added.is_empty()
    }

    /// A call's own grants, and the stored ones.
    pub(crate) fn with<'a>(&self, own: &'a Grants) -> Cow<'a, Grants> {
        let mut grants = Cow::Borrowed(own);
        for [flag, value] in &self.added {
            // Whoever granted a path did not grant wherever a link that was put there since leads.
            let is_in_place = || real_path(value.as_ref()) == *value;
            match flag.as_str() {
                "--allow-read" if is_in_place() => grants.to_mut().read.push(value.clone()),
                "--allow-write" if is_in_place() => grants.to_mut().write.push(value.clone()),
                "--allow-command" => grants.to_mut().commands.push(value.clone()),
                "--allow-env" => grants.to_mut().env.push(value.clone()),
                "--allow-net" => grants.to_mut().hosts.extend(value.parse()),
                "--allow-secret" => grants.to_mut().secrets.extend(value.parse()),
                // Before the call's own, which then take their place.
                "--with" => grants.to_mut().packages.insert(0, value.clone()),
                _ => {}
            }
        }
        grants
    }

    /// What holds in a test, which is of the manifest alone and must not change the user's files unasked.
    pub(crate) fn sealed(&self) -> Self {
        let approved = self.approved.iter().filter(|[flag, _]| flag != "--allow-write").cloned().collect();
        Self { approved, ..Self::default() }
    }

    pub(crate) fn unapproved(&self, needs: &[Need], surroundings: &Surroundings) -> Vec<Need> {
        let is_approved = |need: &Need| self.approved.contains(&flag_of(need));
        let is_open = |need: &&Need| !is_approved(need) && !is_approved(&in_any_workspace(need, surroundings));
        needs.iter().filter(is_open).cloned().collect()
    }
}

impl Harness {
    pub fn granted(&self, contract: &Contract) -> Result<Granted> {
        self.grants.read(&contract.source(), &contract.name)
    }

    /// What the manifest asks for that takes an approval which it does not have. `.` is the workspace of each call.
    pub fn unapproved(&self, contract: &Contract, call: &Call<'_>) -> Result<Vec<Need>> {
        let (surroundings, granted) = (Surroundings::new(call.workspace, &self.home)?, self.granted(contract)?);
        let mut needs = Proposal::declared_needs(contract, &granted.with(&call.grants), &surroundings)?;
        needs.extend(self.borrowed(contract, call, &|name| self.find_named(contract, name, call).ok())?);
        Ok(granted.unapproved(&needs, &surroundings).iter().map(|need| in_any_workspace(need, &surroundings)).collect())
    }

    /// Stores the approval of exactly these, as [`Harness::unapproved`] gave them. Their paths may lead elsewhere by now.
    pub fn approve<'a>(&self, all: impl IntoIterator<Item = (&'a Contract, &'a [Need])>) -> Result<()> {
        let all = Vec::from_iter(all.into_iter().filter(|(_, needs)| !needs.is_empty()));
        let approved = || {
            let mut by_source = BTreeMap::new();
            for (contract, needs) in &all {
                let granted = by_source.entry(contract.source()).or_insert(self.granted(contract)?);
                granted.approved.extend(needs.iter().map(flag_of));
            }
            Ok(by_source.into_values().collect())
        };
        if all.is_empty() { Ok(()) } else { self.grants.update_all(approved).map(drop) }
    }

    pub(crate) fn revoke_all(&self, source: String) -> Result<Granted> {
        self.grants.update(|| Ok(Granted { source, ..Granted::default() }))
    }

    /// Stores `call.grants`, and the approval of all else that the manifest asks for, if `call.approve` gives it.
    pub fn grant(&self, contract: &Contract, call: &Call<'_>) -> Result<Granted> {
        let surroundings = Surroundings::new(call.workspace, &self.home)?;
        let (added, callers) = (flags_of(&call.grants, &surroundings), callers_folder(&self.home));
        if let Some([_, path]) = added.iter().find(|[_, path]| Path::new(path).starts_with(&callers)) {
            let message = format!("nothing was granted: {path} is one caller's, and a grant holds for every caller");
            return Err(Error::new(ErrorCode::PermissionDenied, message)
                .with_hint("Give the flag to `serve` with a relative path, which starts in each caller's workspace."));
        }
        let mut steps = Vec::new();
        if contract.workflow().is_some() {
            if !added.is_empty() {
                let message =
                    format!("nothing was granted: {} is a workflow, which holds nothing itself", contract.name);
                return Err(Error::new(ErrorCode::InvalidInput, message).with_hint("Grant it to the step's skill."));
            }
            for skill in self.check_workflow(contract, None, call)? {
                steps.push(self.grant_own(&skill, call, BTreeSet::new())?);
            }
        }
        Ok(Granted { steps, ..self.grant_own(contract, call, added)? })
    }

    fn grant_own(&self, contract: &Contract, call: &Call<'_>, added: BTreeSet<Flag>) -> Result<Granted> {
        let needs = self.unapproved(contract, call)?;
        if !needs.is_empty() && !(call.approve)(&contract.name, &needs)? {
            let needs: Vec<String> = needs.iter().map(Need::to_string).collect();
            let message = format!("nothing was granted: {} asks to {}", contract.name, needs.join(", and to "));
            return Err(Error::new(ErrorCode::PermissionDenied, message).with_remedy(["--yes"]));
        }
        self.grants.update(|| {
            let mut granted = self.granted(contract)?;
            granted.approved.extend(needs.iter().map(flag_of));
            // A package's new range takes the place of its old one.
            let name = |[flag, value]: &Flag| {
                added_package(value, contract).ok().filter(|_| flag == "--with").map(|it| (it.ecosystem, it.name))
            };
            granted.added.retain(|old| name(old).is_none() || added.iter().all(|new| name(new) != name(old)));
            granted.added.extend(added);
            Ok(granted)
        })
    }

    /// That of a skill that does not load.
    fn source_held(&self, skill: &str) -> Option<String> {
        if let Some(path) = crate::path_of(skill).and_then(|path| std::path::absolute(path).ok()) {
            return path
                .ancestors()
                .take(1 + usize::from(path.is_file()))
                .map(real_path)
                .find(|source| self.grants.has(source));
        }
        let chosen = self.store.choose(skill, self.project().as_ref()).ok().flatten();
        let name = skill.split('@').next()?;
        let never_installed =
            || self.grants.all().into_keys().find(|source| source.starts_with(&format!("{name} by ")));
        chosen.map(|choice| choice.installation.source(name)).or_else(never_installed)
    }

    /// Takes back `call.grants`, or everything if there are none. That much works on a skill that is broken or gone.
    pub fn revoke(&self, skill: &str, call: &Call<'_>) -> Result<Granted> {
        let surroundings = Surroundings::new(call.workspace, &self.home)?;
        let flags = flags_of(&call.grants, &surroundings);
        if flags.is_empty() {
            let source = self
                .resolve(skill)
                .map(|contract| contract.source())
                .or_else(|error| self.source_held(skill).ok_or(error))?;
            return self.revoke_all(source);
        }
        let contract = self.resolve(skill)?;
        self.grants.update(|| {
            let mut granted = self.granted(&contract)?;
            for flag @ [name, value] in &flags {
                let relative = [name.clone(), relative(value, &surroundings)];
                if !(granted.added.remove(flag) | granted.approved.remove(flag) | granted.approved.remove(&relative)) {
                    let message = format!("nothing was revoked: {} does not hold `{name} {value}`", contract.name);
                    return Err(Error::new(ErrorCode::InvalidInput, message));
                }
            }
            Ok(granted)
        })
    }
}

impl Course<'_> {
    /// A server never prompts, so its hint is the command for a person. `asked` is what was not approved.
    pub fn with_grant_hint(
        &self,
        mut error: Error,
        skill: &Contract,
        asked: &[Need],
        surroundings: &Surroundings,
    ) -> Error {
        let Some(server) = self.harness.server.as_ref().filter(|_| !error.remedy.is_empty()) else { return error };
        let mut flags = std::mem::take(&mut error.remedy).into_vec();
        if flags[0] == "--workspace" {
            return error.with_hint(format!("{RESTART}`--workspace DIR`."));
        }
        if flags[0] == "--yes" {
            // `grant` asks about what the manifest declares. What came with the input has to be named.
            let declared = Proposal::declared_needs(skill, &Grants::default(), surroundings).unwrap_or_default();
            let is_declared = |need: &Need| declared.contains(need) || matches!(need, Need::Call(_) | Need::Code(_));
            flags = asked.iter().filter(|need| !is_declared(need)).flat_map(flag_of).collect();
        }
        // A stored path is the same for every caller, while a flag's relative path starts in each one's workspace.
        let (start, words): (_, Vec<String>) = if flags.iter().any(|word| Path::new(word).starts_with(&server.callers))
        {
            (RESTART, flags.iter().map(|word| relative(word, surroundings)).collect())
        } else {
            let workspace = surroundings.workspace().map(|folder| ["--workspace".into(), folder.display().to_string()]);
            (COMMAND, [spelling(skill)].into_iter().chain(workspace.into_iter().flatten()).chain(flags).collect())
        };
        match shlex::try_join(words.iter().map(String::as_str)) {
            Ok(words) => error.with_hint(format!("{start}{words}")),
            Err(_) => error,
        }
    }
}
