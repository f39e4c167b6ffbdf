//! What callers are told about a skill.

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use skillcell_contract::{Contract, PathAccess, Schema, SideEffects, SkillType, skill_md_in};

/// It names no file of the host, and having one takes no compiled schema.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    pub name: String,
    pub version: Version,
    pub description: String,
    #[serde(rename = "type")]
    pub skill_type: SkillType,
    /// Self-contained, like the output schema: the files that it refers to are bundled in.
    pub input_schema: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Box<RawValue>>,
    pub permissions: Vec<String>,
    pub requires_auth: bool,
    pub side_effects: SideEffects,
    pub has_path_arguments: bool,
    /// Whether it has a `SKILL.md`.
    pub has_instructions: bool,
    /// Whether it has no contract, so that a call runs one of its scripts.
    pub runs_scripts: bool,
    pub timeout_ms: u32,
    pub tags: Vec<String>,
    pub examples: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_estimate: Option<Value>,
    /// `true`, or a note on what to use instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<Value>,
}

impl Listing {
    pub fn of(contract: &Contract) -> Self {
        let raw = |schema: &Schema| to_raw_value(schema).expect("a schema is JSON");
        let about = contract.about.clone();
        Self {
            name: contract.name.clone(),
            version: contract.version.clone(),
            description: about.description,
            skill_type: about.skill_type,
            input_schema: raw(&contract.input_schema),
            output_schema: contract.output_schema.as_ref().map(raw),
            permissions: contract.permissions.clone(),
            requires_auth: contract.requires_auth,
            side_effects: contract.side_effects.clone(),
            has_path_arguments: [PathAccess::Read, PathAccess::Write]
                .into_iter()
                .any(|access| contract.input_schema.has_paths(access)),
            has_instructions: contract.files.root().and_then(skill_md_in).is_some(),
            runs_scripts: contract.runs_scripts(),
            timeout_ms: contract.timeout_ms,
            tags: about.tags,
            examples: about.examples,
            cost_estimate: about.cost_estimate,
            deprecated: about.deprecated.filter(|note| *note != false),
        }
    }
}
