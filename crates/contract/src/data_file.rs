//! A JSON or YAML file of any shape that a user wrote, with errors that point into it.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::document::{Document, Problem};
use crate::source::Source;
use crate::typed::{as_bad_input, read_any_text, typed};
use crate::{Error, Result, SkillFiles, locate};

pub struct DataFile {
    source: Source,
    text: String,
}

impl DataFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::parse(path, read_any_text(path)?)
    }

    pub fn of_skill(files: &SkillFiles, name: &Path) -> Result<Self> {
        Self::parse(&files.display_path(name), Document::read_text(files, name).map_err(as_bad_input)?)
    }

    /// It is YAML unless `path` ends in `.json`.
    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let language = if path.extension().is_some_and(|end| end == "json") { "json" } else { "yaml" };
        let document = Document::parse(path.to_owned(), text.clone(), language).map_err(as_bad_input)?;
        Ok(Self { source: Source::whole(document), text })
    }

    pub fn value(&self) -> &Value {
        &self.source.value
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn typed<T: DeserializeOwned>(&self) -> Result<T> {
        typed(&self.source).map_err(as_bad_input)
    }

    /// That of the value at a JSON pointer, or of the closest one around it.
    pub fn line(&self, pointer: &str) -> usize {
        locate::position(&self.text, pointer).0
    }

    pub fn error(&self, pointer: &str, message: impl Into<String>, fix: impl Into<String>) -> Error {
        as_bad_input(self.source.error(pointer, Problem::new(message, fix)))
    }
}
