//! What a call starts, and which runtime that needs.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::document::Problem;
use crate::{Runtime, RuntimeKind, SkillFiles};

const DEFAULT_ENTRY_POINTS: &[&str] =
    &["index.js", "index.cjs", "index.mjs", "index.ts", "index.py", "main.py", "skill.wasm"];

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Program {
    /// A file of the skill.
    File {
        #[serde(rename = "entryPoint")]
        path: PathBuf,
        /// Its first line, when that names an interpreter of the skill's runtime.
        #[serde(skip)]
        shebang: Option<Shebang>,
    },
    /// A program on `PATH`, perhaps with a file of the skill as its first operand.
    Installed {
        #[serde(rename = "program")]
        name: String,
        #[serde(rename = "entryPoint", skip_serializing_if = "Option::is_none")]
        script: Option<PathBuf>,
    },
    /// Nothing of its own: only other skills.
    Workflow(Box<crate::workflow::Workflow>),
}

/// A `#!` line, seen through `env`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shebang {
    /// An absolute path, or a name that `env` would look up.
    pub interpreter: String,
    pub arguments: Vec<String>,
}

impl Shebang {
    pub fn parse(head: &[u8]) -> Option<Self> {
        let head = String::from_utf8_lossy(head);
        let mut words = head.trim_start_matches('\u{feff}').strip_prefix("#!")?.lines().next()?.split_whitespace();
        let mut interpreter = words.next()?;
        if interpreter.ends_with("/env") {
            interpreter = words.find(|word| !word.starts_with('-') && !word.contains('='))?;
        }
        Some(Self { interpreter: interpreter.to_owned(), arguments: words.map(str::to_owned).collect() })
    }

    pub fn name(&self) -> &str {
        self.interpreter.rsplit('/').next().unwrap_or_default()
    }
}

impl Program {
    /// The file of the skill that the call starts from.
    pub fn entry_point(&self) -> Option<&Path> {
        match self {
            Self::File { path, .. } => Some(path),
            Self::Installed { script, .. } => script.as_deref(),
            Self::Workflow(_) => None,
        }
    }

    pub(crate) fn default_entry_point(files: &SkillFiles) -> Result<PathBuf, Problem> {
        let present: Vec<&str> = DEFAULT_ENTRY_POINTS.iter().copied().filter(|name| files.has(name)).collect();
        let fix = "Name the file to run in `entryPoint`.";
        match present[..] {
            [only] => Ok(only.into()),
            [] => {
                Err(Problem::new(format!("no entry point: none of {} is here", DEFAULT_ENTRY_POINTS.join(", ")), fix))
            }
            _ => Err(Problem::new(format!("more than one entry point: {}", present.join(", ")), fix)),
        }
    }

    /// Checks a file of the skill, and finds its runtime unless that is `declared`.
    pub(crate) fn file(files: &SkillFiles, name: &Path, declared: Option<Runtime>) -> Result<(Self, Runtime), Problem> {
        let shown = name.display();
        let unreadable = |error: std::io::Error| {
            let cause =
                if error.kind() == ErrorKind::NotFound { "it does not exist".into() } else { error.to_string() };
            Problem::new(format!("cannot run `{shown}`: {cause}"), "Name a file in the skill's folder.")
        };
        let path = files.resolve(name).map_err(unreadable)?;
        let head = files.read(&path, 256).map_err(unreadable)?;
        let extension = name.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        let shebang = Shebang::parse(&head);
        let by_shebang = shebang.as_ref().and_then(|line| RuntimeKind::of_interpreter(line.name()));
        let detected = by_shebang.or(match extension {
            _ if head.starts_with(b"\x7fELF") => Some(RuntimeKind::Native),
            _ if head.starts_with(b"\0asm") => Some(RuntimeKind::Wasm),
            "wasm" => Some(RuntimeKind::Wasm),
            "py" => Some(RuntimeKind::Python),
            "js" | "cjs" | "mjs" | "ts" | "cts" | "mts" => Some(RuntimeKind::Node),
            "sh" | "bash" => Some(RuntimeKind::Shell),
            _ => None,
        });
        let runtime = match (declared, detected) {
            (Some(declared), Some(kind)) if declared.kind != kind => {
                let message = format!("`{shown}` is a {} program, but the runtime is `{declared}`", kind.name());
                return Err(Problem::new(message, format!("Set `runtime: {}`, or name another file.", kind.name())));
            }
            (Some(declared), _) => declared,
            (None, Some(kind)) => Runtime { kind, version: None },
            (None, None) => {
                let fix = format!("Set `runtime`, or name its interpreter first: `command: [perl, {shown}]`.");
                return Err(Problem::new(format!("cannot tell what runs `{shown}`"), fix));
            }
        };
        let is_executable =
            || files.display_path(&path).metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0);
        if runtime.kind == RuntimeKind::Native && !is_executable() {
            return Err(Problem::new(format!("`{shown}` is not executable"), format!("Run `chmod +x {shown}`.")));
        }
        let saved_for_windows = head.starts_with("\u{feff}".as_bytes()) || head.windows(2).any(|pair| pair == b"\r\n");
        if runtime.kind == RuntimeKind::Shell && saved_for_windows {
            let message = format!("`{shown}` has Windows line endings or a byte-order mark, which shells misread");
            return Err(Problem::new(message, "Save it as plain UTF-8 with LF line endings, or run `dos2unix` on it."));
        }
        Ok((Self::File { path, shebang: shebang.filter(|_| by_shebang.is_some()) }, runtime))
    }
}
