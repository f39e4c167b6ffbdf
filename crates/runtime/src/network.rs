//! Gives a plan its way to granted hosts, and its secrets.

use std::path::Path;
use std::sync::Arc;

use skillcell_contract::{Destination, Error, Result, Secret};
use skillcell_egress::{Egress, Rules, SharedTap, Trust};
use skillcell_sandbox::{Node, OWN_FOLDER, Plan};

const BUNDLE: &str = "ca-bundle.pem";

#[derive(Clone, PartialEq)]
pub(crate) struct Network {
    /// `None` without any host.
    rules: Option<Arc<Rules>>,
}

impl Network {
    /// `hosts` has those of the bound `secrets` too.
    pub fn new(hosts: &[Destination], secrets: &[Secret], only_get: bool) -> Self {
        Self::of(Rules { hosts: hosts.into(), secrets: secrets.into(), only_get, ..Rules::default() })
    }

    pub fn of(rules: Rules) -> Self {
        Self { rules: (!rules.hosts.is_empty()).then(|| rules.into()) }
    }

    pub fn tapped(&self, tap: &SharedTap) -> Self {
        Self { rules: self.rules.as_deref().map(|rules| Rules { tap: Some(tap.clone()), ..rules.clone() }.into()) }
    }

    /// Adds the listeners, and the certificates that clients should trust.
    pub fn prepare(&self, plan: &mut Plan) -> Result<()> {
        let Some(rules) = &self.rules else { return Ok(()) };
        plan.listeners = rules.listeners();
        let trust = Trust::new(rules).map_err(|error| Error::unexpected("make a certificate authority", error))?;
        let Some(Trust { bundle, additions, system_file }) = trust else { return Ok(()) };
        system_file.into_iter().for_each(|file| plan.view.add(file, Node::Cover(Path::new(OWN_FOLDER).join(BUNDLE))));
        let files =
            [(BUNDLE, bundle, &Trust::BUNDLE_VARIABLES[..]), ("ca-additions.pem", additions, &[Trust::NODE_VARIABLE])];
        for (name, text, variables) in files.into_iter().filter(|(_, text, _)| !text.is_empty()) {
            let path = Path::new(OWN_FOLDER).join(name);
            plan.process.environment.extend(variables.iter().map(|variable| (variable.into(), path.clone().into())));
            plan.view.replace(path, Node::File(text.into_bytes().into()));
        }
        Ok(())
    }

    /// For `Call::network`.
    pub fn open(&self) -> Option<Egress> {
        self.rules.clone().map(Egress::new)
    }
}
