//! What a skill promises: its manifest, schemas and permissions, and the errors of a call.
//!
//! Every manifest layout ends here, as a [`Contract`]. This crate starts no process and opens no socket.

mod agent;
mod binaries;
mod ceiling;
mod command;
mod contract;
mod data_file;
mod destination;
mod diff;
mod document;
mod draft;
mod error;
mod files;
pub mod flags;
pub mod folders;
mod health;
mod installed;
pub mod json;
mod layouts;
mod locate;
mod manifest;
mod mask;
mod packages;
mod permission;
mod program;
mod range;
pub mod release_files;
mod runtime;
mod saved;
mod schema;
mod script;
mod secret;
mod skill_md;
mod source;
mod stamp;
mod terms;
pub mod text;
pub mod threads;
mod typed;
pub mod workflow;
pub mod yaml_lines;

pub use agent::Agent;
pub use ceiling::Ceiling;
pub use command::Template;
pub use contract::{Contract, Protocol, Replies, is_valid_name};
pub use data_file::DataFile;
pub use destination::{Destination, Hosts};
pub use diff::{Bump, Change, Diff};
pub use draft::Draft;
pub use error::{Error, ErrorCode, Result, Violation, ViolationKind, invalid};
pub use files::{EmbeddedFiles, SkillFiles};
pub use health::HealthCheck;
pub use installed::{Installed, Policy, Rate, Seal};
pub use layouts::{defines_skill, has_own_manifest, is_listed_entry_point, is_listed_manifest};
pub use manifest::{About, MetricKind, Sandbox, SideEffects, SkillType, manifest_schema};
pub use mask::Mask;
pub use packages::{Dependencies, Ecosystem, Origin, Package, PythonOptions};
pub use permission::Permission;
pub use program::{Program, Shebang};
pub use range::Range;
pub use runtime::{Runtime, RuntimeKind};
pub use schema::{Field, JsonTypes, PathAccess, PathValue, Schema};
pub use script::{ANY_PROGRAM, ScriptCall};
pub use secret::{Secret, SecretRequest};
pub use skill_md::{
    Reader, SKILL_MD, Shown, SkillMd, check_strictly, hidden_characters, is_skill_md, name_from, skill_md_in,
    standard_description, standard_name,
};
pub use stamp::Stamp;
pub use terms::{Fallback, Retry, is_skill_name};
pub use typed::read_settings;
