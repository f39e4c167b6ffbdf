//! The sandbox rules of a call, worked out without running it.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use skillcell_contract::{Contract, Destination, Package, Result, SecretRequest};
use skillcell_policy::{Need, Proposal, Surroundings};
use skillcell_runtime::{Launch, time_limit};
use skillcell_sandbox::{Access, Node, View, system_view};

use crate::attempt::script_of;
use crate::{Call, Harness};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// With its defaults filled in. `None` when the rules are for any call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    pub workspace: Option<String>,
    pub command: Vec<String>,
    pub needs_approval: Vec<Need>,
    /// This call's own.
    pub paths: Vec<Rule>,
    /// Those of every cell on this host.
    pub system_paths: Vec<Rule>,
    /// Names only.
    pub environment: Vec<String>,
    /// The hosts that it may reach.
    pub network: Vec<Destination>,
    pub secrets: Vec<SecretRequest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packages: Option<Packages>,
    pub limits: Limits,
}

#[derive(Debug, Serialize)]
pub struct Packages {
    pub wanted: Vec<Package>,
    pub environment: String,
    /// With their exact versions. `None` until a call has installed them.
    pub installed: Option<Vec<String>>,
}

#[derive(Debug, Serialize)]
pub struct Rule {
    pub path: String,
    /// `list`, `read`, `run`, `write`, `output`, `scratch`, `device` or `hidden`.
    pub access: &'static str,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub timeout_ms: u128,
    pub memory_mb: u64,
    pub scratch_mb: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_millis: Option<u32>,
    pub tasks: u32,
    pub output_mb: usize,
}

impl Harness {
    /// Takes a call up to the point of running it. Without `input`, shows what holds for every call.
    pub fn preview(&self, contract: &Contract, input: Option<Value>, call: &Call<'_>) -> Result<Preview> {
        let surroundings = Surroundings::new(call.workspace, &self.home)?;
        let script = input.as_ref().filter(|_| contract.runs_scripts()).map(|input| script_of(contract, input));
        let script = script.transpose()?;
        let contract = script.as_ref().unwrap_or(contract);
        let granted = self.granted(contract)?;
        let grants = granted.with(&call.grants);
        let scope = match input {
            Some(input) => Proposal::new(contract, input, &grants, &surroundings)?.preview()?,
            None => Proposal::standing(contract, &grants, &surroundings)?,
        };
        let Launch { plan, environment, .. } = Launch::new(&scope, &[], &self.interpreters, call.cancel)?;
        let mut system = system_view();
        system.add(&plan.home, Node::Scratch);
        // The private folders in a call's own view only stand in for those of its outputs.
        let own = rules(&plan.view).filter(|rule| rule.access != "scratch");
        let paths = own.chain(scope.outputs().map(|path| Rule { path, access: "output" })).collect();
        Ok(Preview {
            workspace: surroundings.workspace().map(shown),
            command: plan.process.arguments.iter().map(shown).collect(),
            paths,
            system_paths: rules(&system).collect(),
            environment: ["HOME", "LOGNAME", "USER"]
                .map(String::from)
                .into_iter()
                .chain(plan.process.environment.keys().map(shown))
                .collect(),
            network: scope.reach.hosts.clone(),
            secrets: scope.reach.secrets.clone(),
            packages: environment.map(|environment| Packages {
                wanted: scope.packages.to_vec(),
                environment: shown(environment.folder),
                installed: environment.record.map(|record| record.packages),
            }),
            limits: Limits {
                timeout_ms: time_limit(contract, call.timeout).as_millis(),
                memory_mb: plan.limits.memory_bytes >> 20,
                cpu_millis: plan.limits.cpu_millis,
                scratch_mb: plan.limits.scratch_bytes >> 20,
                tasks: plan.limits.tasks,
                output_mb: plan.limits.output_bytes >> 20,
            },
            input: Some(scope.input).filter(|input| !input.is_null()),
            needs_approval: granted.unapproved(&scope.needs, &surroundings),
        })
    }
}

fn rules(view: &View) -> impl Iterator<Item = Rule> {
    view.iter().filter_map(|(path, node)| {
        let access = match node {
            Node::Host { access: Access { write: true, .. }, .. } => "write",
            Node::Host { access: Access { run: true, .. }, .. } => "run",
            Node::Host { access: Access { read: true, .. }, .. } | Node::File(_) => "read",
            Node::Host { .. } => "list",
            Node::Hidden { .. } => "hidden",
            Node::Device => "device",
            Node::Scratch => "scratch",
            Node::Pinned | Node::Empty | Node::Folder | Node::Link(_) | Node::Copy | Node::Cover(_) => return None,
        };
        Some(Rule { path: shown(path), access })
    })
}

fn shown(path: impl AsRef<Path>) -> String {
    path.as_ref().display().to_string()
}
