//! A shortcut's `permissions`: the only hosts that it may come to reach, and what it asks for beyond its skill.

use std::collections::BTreeSet;

use serde_json::Value;
use skillcell_contract::{Destination, Error, ErrorCode, Permission, Result};
use skillcell_policy::{Grants, Need, check_below};

use super::{Approval, Shortcut, Variable};
use crate::{Call, Harness, Skill};

#[derive(Clone, Debug, Default)]
pub(super) struct Permissions {
    clipboard: bool,
    read: Vec<String>,
    write: Vec<String>,
    hosts: Vec<Destination>,
}

/// What takes a person's approval, since a project's files approve nothing.
pub struct Asks {
    pub needs: Vec<Need>,
    grants: Grants,
    pub approval: Approval,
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
    /// Refuses a shortcut that would go beyond its `permissions` or its project's `requires`, through its skill or any
    /// that this may come to call.
    pub fn check_shortcut(&self, shortcut: &Shortcut, skill: &Skill, call: &Call<'_>) -> Result<()> {
        let uses_clipboard = shortcut.survey(&skill.input_schema.fields())?.0.contains(&Variable::Clipboard);
        if uses_clipboard && !shortcut.permissions.as_ref().is_some_and(|listed| listed.clipboard) {
            return Err(denied(shortcut, "read the clipboard".into(), "read: clipboard".into()));
        }
        if shortcut.permissions.is_none() && shortcut.ceiling.is_none() {
            return Ok(());
        }
        for skill in self.reachable(skill, call) {
            let granted = self.grants.current(&skill)?;
            let grants = granted.with(&call.grants);
            let granted = grants.hosts.iter().chain(grants.secrets.iter().flat_map(|secret| &secret.hosts)).cloned();
            let hosts: Vec<Destination> = declared_hosts(&skill).chain(granted).collect();
            if let Some(listed) = &shortcut.permissions
                && let Some(host) = hosts.iter().find(|host| !listed.hosts.iter().any(|listed| listed.includes(host)))
            {
                return Err(denied(shortcut, format!("let {} reach {host}", skill.name), format!("network: {host}")));
            }
            let Some(ceiling) = &shortcut.ceiling else { continue };
            check_below(ceiling, &skill, &grants)?;
            if ceiling.allows_only_get() && !hosts.is_empty() && skill.ceiling() != Some(ceiling) {
                let message =
                    format!("{} is not one of the project's skills, so `http-get` would not hold", skill.name);
                return Err(Error::new(ErrorCode::PermissionDenied, message).with_hint("Install it in the project."));
            }
        }
        Ok(())
    }

    /// What a shortcut asks for that its skill does not. A workflow's steps get nothing from it.
    pub fn asks_of(&self, shortcut: &Shortcut, skill: &Skill) -> Asks {
        let listed = shortcut.permissions.clone().unwrap_or_default();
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
        Asks { approval: self.approval(shortcut, (skill.source(), &needs)), needs, grants }
    }
}

fn declared_hosts(skill: &Skill) -> impl Iterator<Item = Destination> + use<> {
    skill.asks().into_iter().filter_map(|asked| if let Permission::Net(host) = asked { Some(host) } else { None })
}

impl Asks {
    /// For a call only once they are approved.
    pub fn added_to(&self, own: &Grants) -> Grants {
        let mut grants = own.clone();
        grants.read.extend_from_slice(&self.grants.read);
        grants.write.extend_from_slice(&self.grants.write);
        grants.hosts.extend_from_slice(&self.grants.hosts);
        grants
    }
}
