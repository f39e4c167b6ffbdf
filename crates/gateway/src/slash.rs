//! Slash commands on a server. It asks nobody, so a shortcut adds nothing to what its skill has been granted.

use serde_json::Value;
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_harness::slash::{Shortcut, Slash, Sources, Variable};
use skillcell_harness::{Call, Catalogue, Skill};

use crate::gateway::find;
use crate::util::invalid;
use crate::{Caller, Gateway};

/// Those whose skills the caller may call.
pub(crate) fn shortcuts_for(catalogue: &Catalogue, caller: &Caller) -> Vec<(Shortcut, Skill)> {
    let with_skill = |shortcut: &Shortcut| Some((shortcut.clone(), find(catalogue, caller, &shortcut.skill).ok()?));
    catalogue.shortcuts().iter().filter_map(with_skill).collect()
}

pub(crate) fn describe<'a>(shortcut: &'a Shortcut, skill: &'a Skill) -> &'a str {
    shortcut.description.as_deref().unwrap_or(&skill.about.description).trim()
}

impl Gateway {
    /// The client has `sent` its own clipboard and standard input. The server's are never read.
    pub(crate) fn slash_input(
        &self,
        caller: &Caller,
        slash: &Slash,
        skill: &Skill,
        sent: &dyn Fn(Variable) -> Option<String>,
    ) -> Result<Value> {
        if let Some(shortcut) = &slash.shortcut {
            let (catalogue, grants) = (self.catalogue(), self.options.grants.clone());
            let call = Call {
                grants,
                scopes: caller.scopes.as_deref(),
                catalogue: Some(&catalogue),
                ..Call::new(&caller.name)
            };
            self.harness.check_shortcut(shortcut, skill, &call)?;
            let asks = self.harness.unapproved_call(shortcut, skill, &call)?;
            if !asks.is_empty() {
                let message = format!("/{} needs approval to {}", shortcut.name, asks.join(", and to "));
                let hint = format!("In the project, run `skillcell slash --approve /{}`.", shortcut.name);
                return Err(Error::new(ErrorCode::PermissionDenied, message).with_hint(hint));
            }
        }
        let read = |variable: Variable| match variable {
            Variable::Cwd if caller.remote => Ok(".".into()),
            Variable::Cwd => skillcell_harness::slash::folder(caller.workspace.as_deref()),
            _ => sent(variable)
                .ok_or_else(|| invalid(format!("the command uses `${0}`, so send `{0}` with it", variable.name()))),
        };
        slash.input(skill, &Sources { read: &read, is_local: !caller.remote })
    }
}
