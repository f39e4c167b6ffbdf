//! The `runtime` key: which interpreter, and which versions of it.

use std::fmt;

use semver::VersionReq;
use serde::{Serialize, Serializer};

use crate::document::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeKind {
    Node,
    Python,
    Shell,
    Native,
    Wasm,
    Workflow,
}

impl RuntimeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Python => "python",
            Self::Shell => "shell",
            Self::Native => "native",
            Self::Wasm => "wasm",
            Self::Workflow => "workflow",
        }
    }

    /// The runtime that a program of this name interprets.
    pub fn of_interpreter(program: &str) -> Option<Self> {
        match program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "node" | "nodejs" => Some(Self::Node),
            "python" | "pypy" => Some(Self::Python),
            "sh" | "bash" | "dash" | "ksh" | "zsh" => Some(Self::Shell),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Runtime {
    pub kind: RuntimeKind,
    pub version: Option<VersionReq>,
}

impl Runtime {
    pub(crate) fn parse(text: &str) -> Result<Self, Problem> {
        let text = text.trim().to_ascii_lowercase();
        let (name, version) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(text.len()));
        let kind = match name {
            "native" => RuntimeKind::Native,
            "shell" => RuntimeKind::Shell,
            "wasm" => RuntimeKind::Wasm,
            _ => RuntimeKind::of_interpreter(name).ok_or_else(|| {
                Problem::new(format!("unknown runtime `{text}`"), "Use `node`, `python`, `shell`, `native` or `wasm`.")
            })?,
        };
        let version = version.trim_start_matches(['-', '@', ' ']).replace("==", "=");
        if version.is_empty() {
            return Ok(Self { kind, version: None });
        }
        if matches!(kind, RuntimeKind::Shell | RuntimeKind::Native | RuntimeKind::Wasm) {
            let name = kind.name();
            return Err(Problem::new(format!("the {name} runtime has no version"), format!("Write just `{name}`.")));
        }
        let version = crate::text::version_range(&version).map_err(|error| {
            let fix = "Write it like `node>=20`, `nodejs-20` or `python>=3.10,<3.14`.";
            Problem::new(format!("`{text}` has no valid version: {error}"), fix)
        })?;
        Ok(Self { kind, version: Some(version) })
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.name())?;
        self.version.as_ref().map_or(Ok(()), |version| version.fmt(f))
    }
}

impl Serialize for Runtime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
