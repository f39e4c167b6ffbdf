//! All that a contract asks for, as people are shown it and as two versions are compared.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Contract, Destination, Fallback, PathAccess, SecretRequest, text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(tag = "kind", content = "target", rename_all = "kebab-case")]
pub enum Permission {
    Read(String),
    Write(String),
    /// A field of the input that has paths in it. `*` stands for those that the schema does not name.
    ReadArgument(String),
    WriteArgument(String),
    Command(String),
    Env(String),
    Net(Destination),
    /// `NAME`, or `NAME=HOST`.
    Secret(String),
    Package(String),
    Setup(String),
    /// Another skill, from a handler or a step, or as the fallback.
    Call(String),
}

impl Permission {
    /// Whether to hold this is to hold `other` too.
    pub fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Net(held), Self::Net(asked)) => held.includes(asked),
            (Self::Write(held), Self::Read(asked)) | (Self::WriteArgument(held), Self::ReadArgument(asked)) => {
                held == asked
            }
            _ => self == other,
        }
    }

    /// Those of `asked` that `held` does not cover.
    pub fn beyond<'a>(asked: &'a BTreeSet<Self>, held: &'a BTreeSet<Self>) -> impl Iterator<Item = &'a Self> {
        asked.difference(held).filter(|asked| !held.iter().any(|held| held.includes(asked)))
    }
}

impl Contract {
    pub fn asks(&self) -> BTreeSet<Permission> {
        let (sandbox, dependencies) = (&self.sandbox, &self.dependencies);
        let named = [
            (&sandbox.allowed_read_paths, Permission::Read as fn(String) -> Permission),
            (&sandbox.allowed_write_paths, Permission::Write),
            (&sandbox.allowed_commands, Permission::Command),
            (&sandbox.env, Permission::Env),
        ];
        let mut all: BTreeSet<_> =
            named.into_iter().flat_map(|(names, kind)| names.iter().cloned().map(kind)).collect();
        all.extend(self.input_schema.path_fields().into_iter().map(|(field, access)| match access {
            PathAccess::Read => Permission::ReadArgument(field),
            PathAccess::Write => Permission::WriteArgument(field),
        }));
        all.extend(self.input_schema.default_paths().into_iter().map(|default| match default.access {
            PathAccess::Read => Permission::Read(default.path),
            PathAccess::Write => Permission::Write(default.path),
        }));
        let bound = sandbox.secrets.iter().flat_map(|secret| &secret.hosts);
        all.extend(sandbox.allowed_network.iter().chain(bound).cloned().map(Permission::Net));
        all.extend(sandbox.secrets.iter().flat_map(SecretRequest::spellings).map(Permission::Secret));
        all.extend(dependencies.packages.iter().map(|it| Permission::Package(it.spelt_for(dependencies.usual))));
        all.extend(Some(dependencies.setup.join(" ")).filter(|command| !command.is_empty()).map(Permission::Setup));
        let steps = self.workflow().into_iter().flat_map(|workflow| workflow.actions()).map(|action| &action.skill);
        let others = self.calls.iter().chain(steps).chain(self.fallback_skill());
        // Without its range, so that following another skill's versions asks nothing anew.
        all.extend(others.map(|skill| Permission::Call(text::name_and_range(skill).0.into())));
        all
    }

    pub fn fallback_skill(&self) -> Option<&String> {
        if let Some(Fallback::Skill(name)) = &self.fallback { Some(name) } else { None }
    }
}

/// Completes "it asks to ".
impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(path) => write!(f, "read {path}"),
            Self::Write(path) => write!(f, "write {path}"),
            Self::ReadArgument(field) => write!(f, "read the paths passed as `{field}`"),
            Self::WriteArgument(field) => write!(f, "write the paths passed as `{field}`"),
            Self::Command(name) if name == crate::ANY_PROGRAM => f.write_str("run the system's programs"),
            Self::Command(name) => write!(f, "run {name}"),
            Self::Env(name) => write!(f, "see the variable {name}"),
            Self::Net(host) if host.hosts == crate::Hosts::AnyPublic => write!(f, "reach any public host ({host})"),
            Self::Net(host) => write!(f, "reach {host}"),
            Self::Package(package) => write!(f, "install the package {package}"),
            Self::Setup(command) => write!(f, "run its setup command: {command}"),
            Self::Call(skill) => write!(f, "call the skill {skill}"),
            Self::Secret(secret) => match secret.split_once('=') {
                Some((name, host)) => write!(f, "send the secret {name} to {host}, without seeing it"),
                None => write!(f, "see the secret {secret}"),
            },
        }
    }
}
