//! One parsed JSON, YAML or TOML file, and errors that point into it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::locate::{self, Position};
use crate::{Error, ErrorCode, Result, SkillFiles, text};

const MAX_BYTES: usize = 4 << 20;

pub(crate) struct Document {
    pub path: PathBuf,
    pub value: Value,
    text: String,
    is_toml: bool,
}

/// What is wrong with a manifest, and how to put it right.
pub(crate) struct Problem {
    pub message: String,
    pub fix: String,
}

impl Problem {
    pub fn new(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { message: message.into(), fix: fix.into() }
    }
}

impl Document {
    pub fn read(files: &SkillFiles, name: &Path) -> Result<Self> {
        let extension = name.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        Self::parse(files.display_path(name), Self::read_text(files, name)?, extension)
    }

    pub fn read_text(files: &SkillFiles, name: &Path) -> Result<String> {
        let whole_file = |message: String, fix: &str| {
            let message = format!("{}: {message}", files.display_path(name).display());
            Error::new(ErrorCode::InvalidManifest, message).with_hint(fix)
        };
        let bytes = files.read(name, MAX_BYTES + 1).map_err(|error| {
            whole_file(error.to_string(), "Keep a readable file of that name in the skill's folder.")
        })?;
        if bytes.len() > MAX_BYTES {
            let message = format!("larger than the limit of {} MiB", MAX_BYTES >> 20);
            return Err(whole_file(message, "Move data out of the manifest and its schemas."));
        }
        Ok(text::decode(&bytes).map_err(|problem| whole_file(problem, "Save the file as UTF-8."))?.into())
    }

    pub fn parse(path: PathBuf, text: String, extension: &str) -> Result<Self> {
        let mut document = Self { path, value: Value::Null, text, is_toml: extension == "toml" };
        document.value = match extension {
            "yaml" | "yml" => document.parse_yaml()?,
            "toml" => document.parse_toml()?,
            _ => document.parse_json()?,
        };
        Ok(document)
    }

    /// One that stands for a file in another format.
    pub fn made(path: PathBuf, value: Value) -> Self {
        Self { path, value, text: String::new(), is_toml: false }
    }

    fn parse_json(&self) -> Result<Value> {
        let value = serde_json::from_str(&self.text).map_err(|error| {
            let fix = "Correct the JSON here. It takes double quotes, and no comments or trailing commas.";
            self.error_at((error.line(), error.column()), Problem::new(without_position(&error.to_string()), fix))
        })?;
        match locate::repeated_key(&self.text) {
            Some((pointer, position)) => {
                let message = format!("`{}` is given twice", dotted(&pointer));
                Err(self.error_at(position, Problem::new(message, "Keep one of the two.")))
            }
            None => Ok(value),
        }
    }

    fn parse_yaml(&self) -> Result<Value> {
        // As in YAML 1.2, `no`, `y` and `on` are text.
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let mut value = serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| {
            let position = error.location().map_or((1, 1), |at| (at.line() as usize, at.column() as usize));
            let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let mut before = self.text.lines().take(position.0);
            let fix = match before
                .position(|line| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}'))
            {
                Some(index) => {
                    format!("Line {} has a no-break space, which YAML does not take for a space.", index + 1)
                }
                None => {
                    "Correct the YAML here. Indent with spaces, and quote text that has `: `, ` #`, `*` or `{{` in it."
                        .into()
                }
            };
            self.error_at(position, Problem::new(without_position(&message), fix))
        })?;
        locate::restore_digits(&self.text, &mut value);
        Ok(value)
    }

    fn parse_toml(&self) -> Result<Value> {
        toml::from_str(&self.text).map_err(|error| {
            let before = error.span().and_then(|span| self.text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            self.error_at((line, 1), Problem::new(error.message(), "Correct the TOML here."))
        })
    }

    /// An error about the value at a JSON pointer.
    pub fn error(&self, pointer: &str, problem: Problem) -> Error {
        let position = if self.is_toml {
            let key = pointer.rsplit('/').next().unwrap_or_default();
            let sets_key = |line: &str| line.split('=').next().is_some_and(|name| name.trim() == key);
            (self.text.lines().position(sets_key).map_or(1, |index| index + 1), 1)
        } else {
            locate::position(&self.text, pointer)
        };
        self.error_at(position, problem)
    }

    fn error_at(&self, (line, column): Position, problem: Problem) -> Error {
        let (file, line, column) = (self.path.display().to_string(), line.max(1), column.max(1));
        let source = text::shorten(self.text.lines().nth(line - 1).unwrap_or_default(), 200);
        let message = format!("{file}:{line}:{column}: {}", text::shorten(&problem.message, 1000));
        Error::new(ErrorCode::InvalidManifest, message)
            .with_hint(problem.fix)
            .with_details(json!([{ "file": file, "line": line, "column": column, "source": source }]))
    }
}

/// A JSON pointer as people write it: `sandbox.env`.
pub(crate) fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".").replace("~1", "/").replace("~0", "~")
}

fn without_position(message: &str) -> &str {
    message.rsplit_once(" at line ").map_or(message, |(cause, _)| cause)
}
