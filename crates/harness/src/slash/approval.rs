//! A project's files approve nothing, so a shortcut that could do harm takes a person's yes.

use std::fmt::Debug;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use skillcell_contract::{PathAccess, Result, is_valid_name};
use skillcell_policy::Need;
use skillcell_store::{read_stored, write_stored};

use super::Shortcut;
use crate::attempt::has_effects;
use crate::home::hex;
use crate::{Call, Harness, Skill};

pub struct Approval {
    /// Any change to the shortcut names another file.
    file: PathBuf,
    stored: Stored,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    project: PathBuf,
    command: String,
}

impl Approval {
    pub fn is_given(&self) -> bool {
        read_stored::<Stored>(&self.file).is_ok_and(|stored| stored.is_some())
    }

    pub fn remember(&self) -> Result<()> {
        write_stored(&self.file, &self.stored)
    }
}

impl Harness {
    pub(super) fn approval(&self, shortcut: &Shortcut, terms: impl Debug) -> Approval {
        let id = Sha256::digest(format!("{:?}", (shortcut, terms)));
        let stored = Stored { project: shortcut.project.clone(), command: shortcut.name.clone() };
        Approval { file: self.home.join(format!("commands/{}.json", hex(&id[..16]))), stored }
    }

    /// Of the call that it makes. It holds wherever its skill is found, since only a server may have that.
    pub fn call_approval(&self, shortcut: &Shortcut) -> Approval {
        self.approval(shortcut, ())
    }

    /// What that call has yet to be approved for. Each completes "it asks to ".
    pub fn unapproved_call(&self, shortcut: &Shortcut, skill: &Skill, call: &Call<'_>) -> Result<Vec<String>> {
        if self.call_approval(shortcut).is_given() {
            return Ok(Vec::new());
        }
        let (name, mut asks, mut has_power) = (&shortcut.name, Vec::new(), false);
        for skill in self.reachable(skill, call) {
            asks.extend(skill.runs_scripts().then(|| Need::Code(skill.name.clone()).to_string()));
            has_power |= has_effects(&skill.side_effects, &call.grants)
                || skill.input_schema.has_paths(PathAccess::Write)
                || self.holds_grants(&skill)?;
        }
        let find = || call.catalogue.map_or_else(|| self.resolve(name), |all| all.get_for(name, call.scopes));
        if *name != skill.name && is_valid_name(name) && find().is_ok() {
            asks.push(format!("take the place of the skill {name}"));
        }
        if has_power || !asks.is_empty() {
            asks.insert(0, shortcut.describe_call());
        }
        Ok(asks)
    }
}
