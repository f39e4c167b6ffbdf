//! What the user gives a call, and what a call still needs from them.

use std::fmt;

use serde::Serialize;
use skillcell_contract::{Destination, Package, Permission, SecretRequest};

/// Added to one call, beyond what the manifest declares.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Grants {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub commands: Vec<String>,
    pub env: Vec<String>,
    pub hosts: Vec<Destination>,
    pub secrets: Vec<SecretRequest>,
    /// As `--with` takes them. Which registry a bare name is in depends on the skill.
    pub packages: Vec<String>,
    /// For many skills at once. Each gets those for the interpreters that it runs.
    pub shared_packages: Vec<Package>,
}

impl Grants {
    pub fn reach_network(&self) -> bool {
        !self.hosts.is_empty() || self.secrets.iter().any(|secret| !secret.hosts.is_empty())
    }
}

/// Something that takes the user's approval.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", content = "target", rename_all = "lowercase")]
pub enum Need {
    Read(String),
    Write(String),
    Env(String),
    Net(String),
    /// `NAME`, or `NAME=HOST`.
    Secret(String),
    Package(String),
    /// Something to install in the place of what a registry has.
    Substitute(String),
    Setup(String),
    /// A handler could send what it reads through another skill.
    Call(String),
    /// A call to a skill whose input is code.
    Code(String),
    /// What an editable skill did not ask for when it was installed, and would otherwise get unasked.
    Widened(String),
}

impl Need {
    /// The flag that grants it, and its value.
    pub fn flag(&self) -> [&str; 2] {
        match self {
            Self::Read(path) => ["--allow-read", path],
            Self::Write(path) => ["--allow-write", path],
            Self::Env(name) => ["--allow-env", name],
            Self::Net(host) => ["--allow-net", host],
            Self::Secret(name) => ["--allow-secret", name],
            Self::Package(package) => ["--with", package],
            // Nothing but approval grants these.
            Self::Substitute(what) => ["substitute", what],
            Self::Setup(command) => ["setup", command],
            Self::Call(skill) => ["call", skill],
            Self::Code(skill) => ["run-code", skill],
            Self::Widened(what) => ["may", what],
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let permission = match self.clone() {
            Self::Read(path) => Permission::Read(path),
            Self::Write(path) => Permission::Write(path),
            Self::Env(name) => Permission::Env(name),
            Self::Net(host) => Permission::Net(host.parse().map_err(|_| fmt::Error)?),
            Self::Secret(secret) => Permission::Secret(secret),
            Self::Package(package) => Permission::Package(package),
            Self::Setup(command) => Permission::Setup(command),
            Self::Call(skill) => Permission::Call(skill),
            Self::Substitute(what) => return write!(f, "use {what} in place of the registry's"),
            Self::Code(skill) => return write!(f, "run any code with what {skill} was granted"),
            Self::Widened(what) => return f.write_str(&what),
        };
        permission.fmt(f)
    }
}
