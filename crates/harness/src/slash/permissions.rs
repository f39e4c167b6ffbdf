//! A shortcut's `permissions`: the only hosts that it may come to reach, and what it asks for beyond its skill.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use skillcell_contract::{Destination, Error, ErrorCode, Fallback, Permission, Result};
use skillcell_policy::{Grants, Need};
use skillcell_store::{Project, read_stored, write_stored};

use super::{Shortcut, Variable};
use crate::home::hex;
use crate::{Call, Harness, Skill};

#[derive(Clone, Debug, Default)]
pub(super) struct Permissions {
    clipboard: bool,
    read: Vec<String>,
    write: Vec<String>,
    hosts: Vec<Destination>,
}

/// What takes a person's approval, since a project's files approve nothing.
#[derive(Default)]
pub struct Asks {
    pub needs: Vec<Need>,
    grants: Grants,
    /// Where their approval is kept. Any change to the shortcut names another file.
    approval: PathBuf,
}

#[derive(Deserialize, Serialize)]
struct Approval {
    project: PathBuf,
    command: String,
}

impl Permissions {
    /// From `[{read: clipboard}, {network: a.com}]`, or `{read: clipboard, network: [a.com]}`.
    pub fn read(written: Value) -> Result<Self, String> {
        let expected = "expected entries such as `read: clipboard`, `read: PATH`, `write: PATH` or `network: HOST`";
        let mut all = Self::default();
        for entry in skillcell_contract::flags::items(written).into_iter().filter(|entry| !entry.is_null()) {
            let Value::Object(entry) = entry else { return Err(expected.into()) };
            for (kind, targets) in entry {
                for target in skillcell_contract::flags::items(targets) {
                    match (kind.as_str(), target.as_str().filter(|target| !target.is_empty()).ok_or(expected)?) {
                        ("read", "clipboard") => all.clipboard = true,
                        // Whoever runs the command gives it these.
                        ("read", "stdin" | "cwd") => {}
                        ("read", path) => all.read.push(path.into()),
                        ("write", path) if path != "clipboard" => all.write.push(path.into()),
                        ("network", host) => {
                            all.hosts.push(host.parse().map_err(|cause| format!("{cause}; {expected}"))?)
                        }
                        _ => return Err(expected.into()),
                    }
                }
            }
        }
        Ok(all)
    }
}

fn denied(shortcut: &Shortcut, what: String, entry: String) -> Error {
    Error::new(
        ErrorCode::PermissionDenied,
        format!("/{} would {what}, which its `permissions` do not list", shortcut.name),
    )
    .with_hint(format!("To allow it, add `{entry}` to them in skills.yaml."))
}

impl Harness {
    /// Refuses a shortcut that would go beyond its `permissions`, through its skill or any that this may come to call.
    pub fn check_shortcut(&self, shortcut: &Shortcut, skill: &Skill, call: &Call<'_>) -> Result<()> {
        let uses_clipboard = shortcut.survey(&skill.input_schema.fields())?.0.contains(&Variable::Clipboard);
        if uses_clipboard && !shortcut.permissions.as_ref().is_some_and(|listed| listed.clipboard) {
            return Err(denied(shortcut, "read the clipboard".into(), "read: clipboard".into()));
        }
        let Some(listed) = &shortcut.permissions else { return Ok(()) };
        let (mut pending, mut seen) = (vec![skill.clone()], HashSet::new());
        while let Some(skill) = pending.pop() {
            let granted = self.grants.current(&skill)?;
            let grants = granted.with(&call.grants);
            let granted = grants.hosts.iter().chain(grants.secrets.iter().flat_map(|secret| &secret.hosts)).cloned();
            let mut hosts = declared_hosts(&skill).chain(granted);
            if let Some(host) = hosts.find(|host| !listed.hosts.iter().any(|listed| listed.includes(host))) {
                return Err(denied(shortcut, format!("let {} reach {host}", skill.name), format!("network: {host}")));
            }
            let steps = skill.workflow().into_iter().flat_map(|it| it.actions()).map(|action| &action.skill);
            let fallback = if let Some(Fallback::Skill(name)) = &skill.fallback { Some(name) } else { None };
            // One that cannot be found cannot be called either.
            let others =
                steps.chain(&skill.calls).chain(fallback).filter_map(|it| self.find_named(&skill, it, call).ok());
            pending.extend(others.filter(|other| seen.insert((other.source(), other.version.clone()))));
        }
        Ok(())
    }

    /// What a shortcut asks for that its skill does not. A workflow's steps get nothing from it.
    pub fn asks_of(&self, project: &Project, shortcut: &Shortcut, skill: &Skill) -> Asks {
        let Some(listed) = &shortcut.permissions else { return Asks::default() };
        let mut grants = Grants::default();
        if skill.workflow().is_none() {
            let declared: BTreeSet<Destination> = declared_hosts(skill).collect();
            // A wider entry that covers what the skill declares is a limit, and no request.
            let is_new = |host: &&Destination| !declared.iter().any(|own| host.includes(own) || own.includes(host));
            grants.hosts = listed.hosts.iter().filter(is_new).cloned().collect();
            (grants.read, grants.write) = (listed.read.clone(), listed.write.clone());
        }
        let needs = (listed.clipboard.then(|| Need::Read("the clipboard".into())).into_iter())
            .chain(grants.read.iter().cloned().map(Need::Read))
            .chain(grants.write.iter().cloned().map(Need::Write))
            .chain(grants.hosts.iter().map(|host| Need::Net(host.to_string())));
        let needs: Vec<Need> = needs.collect();
        let id = Sha256::digest(format!("{:?}", (&project.folder, shortcut, skill.source(), &needs)));
        Asks { needs, grants, approval: self.home.join(format!("commands/{}.json", hex(&id[..16]))) }
    }
}

fn declared_hosts(skill: &Skill) -> impl Iterator<Item = Destination> + use<> {
    skill.asks().into_iter().filter_map(|asked| if let Permission::Net(host) = asked { Some(host) } else { None })
}

impl Asks {
    pub fn is_approved(&self) -> bool {
        self.needs.is_empty() || read_stored::<Approval>(&self.approval).is_ok_and(|stored| stored.is_some())
    }

    pub fn remember(&self, project: &Project, shortcut: &Shortcut) -> Result<()> {
        write_stored(&self.approval, &Approval { project: project.folder.clone(), command: shortcut.name.clone() })
    }

    /// Call it only once they are approved.
    pub fn add_to(self, grants: &mut Grants) {
        grants.read.extend(self.grants.read);
        grants.write.extend(self.grants.write);
        grants.hosts.extend(self.grants.hosts);
    }
}
