//! Tools for a skill's author: starting one, linting it, and testing it.
//!
//! A skill is only ever run through the harness, confined like any other call.

mod cases;
mod expect;
mod fuzz;
mod graph;
mod init;
mod inspector;
mod learn;
mod lint;
mod prune;
mod record;
mod report;
mod sample;
mod scenarios;
mod scratch;
mod sources;
mod suite;
mod tape;
mod tester;
mod yaml;

use std::path::Path;

use skillcell_contract::text::counted;
use skillcell_contract::{Draft, Error, invalid};

pub use fuzz::Fuzzing;
pub use init::{Created, Language, Script, init, wrap};
pub use inspector::Inspector;
pub use learn::Proposal;
pub use lint::{Finding, Level, Linter, RULES, Rule};
pub use report::{Report, Verdict};
pub use sample::Sample;
pub use skillcell_sandbox::os::with_peak_memory;
pub use suite::Plan;
pub use tester::{Load, Tester};

/// The start of the caller's name in the audit lines of tests.
const TEST_CALLER: &str = "test ";

fn cannot(action: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| invalid(format!("cannot {action} {}: {error}", path.display()))
}

/// The folder of a skill that can be changed.
fn own_folder(contract: &skillcell_contract::Contract) -> Result<&Path, Error> {
    let root = contract.files.root().filter(|_| contract.seal().is_none());
    root.ok_or_else(|| {
        invalid("a bundled or packaged skill cannot be changed").with_hint("Do this in its source folder.")
    })
}

/// Creates its folders too, and never leaves half a file.
fn write_file(path: &Path, contents: &[u8]) -> Result<(), Error> {
    let write = || {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        Draft::new(path, 0o644)?.inheriting()?.write(contents)?.commit()
    };
    write().map_err(cannot("write", path))
}

/// A value on one short line.
fn brief(value: &serde_json::Value) -> String {
    skillcell_contract::text::shorten(&value.to_string(), 300).into_owned()
}
