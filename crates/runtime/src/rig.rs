//! What a test or a debugger changes about a call. None of it lets the skill touch more than its permit does.

use std::collections::BTreeMap;
use std::path::Path;

use skillcell_contract::{Contract, Error, ErrorCode, Program, Result, RuntimeKind, Secret, SecretRequest};
use skillcell_egress::SharedTap;
use skillcell_sandbox::{Cancel, Node, OWN_FOLDER};

use crate::{Launch, Run};

#[derive(Clone, Default, PartialEq)]
pub struct Rig {
    /// The call gets none of the host's variables, no stored flags, and no stored approval to write.
    pub is_sealed: bool,
    /// A sealed call gets only those that it declares or is granted.
    pub variables: BTreeMap<String, String>,
    /// Values in place of the user's own secrets. One that is not listed gets `mock-NAME-value`.
    pub mock_secrets: Option<BTreeMap<String, String>>,
    pub tap: Option<SharedTap>,
    pub debugger: Option<Debugger>,
}

/// The skill waits for a debugger on a port of its own loopback.
///
/// Nothing can connect into a cell, so a bridge in there keeps a connection open to `relay_port` of the host's loopback,
/// which the call must be granted. One byte on it says that a debugger has come, and the rest is the debugger's.
#[derive(Clone, Copy, PartialEq)]
pub struct Debugger {
    pub port: u16,
    pub relay_port: u16,
}

impl Rig {
    /// `None` if the call gets the user's own.
    pub fn secrets(&self, requests: &[SecretRequest]) -> Option<Vec<Secret>> {
        let mocks = self.mock_secrets.as_ref()?;
        let mock = |SecretRequest { name, hosts }: &SecretRequest| Secret {
            value: mocks.get(name).cloned().unwrap_or_else(|| format!("mock-{name}-value")),
            name: name.clone(),
            hosts: hosts.clone(),
        };
        Some(requests.iter().map(mock).collect())
    }
}

/// What a call sees of a variable that it is granted.
pub(crate) fn variable(rig: Option<&Rig>, name: &str) -> Option<String> {
    let on_host = || std::env::var(name).ok().filter(|_| rig.is_none_or(|rig| !rig.is_sealed));
    rig.and_then(|rig| rig.variables.get(name)).cloned().or_else(on_host)
}

impl Run<'_> {
    pub(crate) fn launch(&self, cancel: Option<&Cancel>) -> Result<Launch> {
        let mut launch = Launch::new(self.permit, self.secrets, self.interpreters, cancel)?;
        let Some(rig) = self.rig else { return Ok(launch) };
        let environment = &mut launch.plan.process.environment;
        let is_free = |name: &str| self.secrets.iter().all(|secret| secret.name != name);
        // Those that no secret may be called are the cell's own, such as `PATH`.
        let is_withheld = |name: &str| rig.is_sealed && is_free(name) && Secret::check_name(name).is_ok();
        environment.retain(|name, _| !self.permit.variables.iter().any(|own| name == *own && is_withheld(own)));
        let is_given = |name: &str| is_free(name) && (!rig.is_sealed || self.permit.variables.contains(&name));
        let added = rig.variables.iter().filter(|(name, _)| is_given(name));
        environment.extend(added.map(|(name, value)| (name.into(), value.into())));
        if let Some(tap) = &rig.tap {
            launch.network = launch.network.tapped(tap);
            launch.network.prepare(&mut launch.plan)?;
        }
        rig.debugger.map_or(Ok(()), |debugger| debugger.add_to(&mut launch, self.permit.contract))?;
        Ok(launch)
    }
}

impl Debugger {
    /// Refuses a skill that no debugger can attach to.
    pub fn check(contract: &Contract) -> Result<()> {
        match (contract.runtime.kind, &contract.program) {
            (RuntimeKind::Node, _) | (RuntimeKind::Python, Program::File { .. }) => Ok(()),
            _ => Err(Error::new(
                ErrorCode::InvalidInput,
                "a debugger can attach only to Node, or to a Python file that is the entry point or starts the command",
            )),
        }
    }

    fn add_to(self, launch: &mut Launch, contract: &Contract) -> Result<()> {
        Self::check(contract)?;
        let (option, name, source) = match contract.runtime.kind {
            RuntimeKind::Node => ("--require=", "debugger.cjs", include_str!("../shims/debugger.cjs")),
            _ => ("", "debugger.py", include_str!("../shims/debugger.py")),
        };
        let (path, process) = (Path::new(OWN_FOLDER).join(name), &mut launch.plan.process);
        process.arguments.insert(launch.interpreter_word_count, format!("{option}{}", path.display()).into());
        process.environment.insert("SKILLCELL_DEBUGGER".into(), format!("{} {}", self.port, self.relay_port).into());
        launch.plan.view.add(path, Node::File(source.as_bytes().into()));
        Ok(())
    }
}
