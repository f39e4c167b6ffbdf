//! Reads a document into Rust types, with errors that name the key and its line.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::document::{Document, Problem};
use crate::source::Source;
use crate::text::{self, pointer_step};
use crate::{Error, ErrorCode, Result, SkillFiles};

/// Reads a JSON or YAML file of settings. One with nothing in it is the empty object.
pub fn read_settings<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let mut document = Document::parse(path.to_owned(), read_any_text(path)?, "yaml").map_err(as_bad_input)?;
    if document.value.is_null() {
        document.value = Map::new().into();
    }
    if !document.value.is_object() {
        return Err(as_bad_input(document.error("", Problem::new("expected an object", "Write keys and values."))));
    }
    Source::new(document, "").and_then(|source| typed(&source)).map_err(as_bad_input)
}

pub(crate) fn as_bad_input(error: Error) -> Error {
    Error { code: ErrorCode::InvalidInput, ..error }
}

/// Of a file that is no skill's.
pub(crate) fn read_any_text(path: &Path) -> Result<String> {
    let real = path
        .canonicalize()
        .map_err(|error| Error::new(ErrorCode::InvalidInput, format!("cannot read {}: {error}", path.display())))?;
    let text = Document::read_text(&SkillFiles::Folder("/".into()), &real);
    text.map_err(|error| as_bad_input(Error { hint: None, ..error }))
}

pub(crate) fn typed<T: DeserializeOwned>(source: &Source) -> Result<T> {
    serde_path_to_error::deserialize(&source.value).map_err(|error| {
        let steps = error.path().iter().map(|step| pointer_step(step.to_string().trim_matches(['[', ']'])));
        let pointer: String = steps.collect();
        source.error(&pointer, explain(&error.inner().to_string(), &pointer, source))
    })
}

/// Puts serde's `cause` in the author's terms.
fn explain(cause: &str, pointer: &str, source: &Source) -> Problem {
    let key = source.spelling(pointer);
    if let Some(missing) = cause.strip_prefix("missing field ") {
        let fix = match missing {
            "`name`" => "Add it: `name: my-skill`.".into(),
            "`version`" => "Add it: `version: 1.0.0`.".into(),
            "`inputSchema`" => "Add it: `inputSchema: {type: object}`.".into(),
            _ => format!("Add it to `{key}`."),
        };
        return Problem::new(format!("{missing} is missing"), fix);
    }
    let expected = cause.rsplit_once("expected ").map(|(_, expected)| expected);
    if cause.starts_with("unknown field ") {
        let known = expected.unwrap_or_default();
        let fix = text::nearest(pointer.rsplit('/').next().unwrap_or_default(), known.split('`').skip(1).step_by(2))
            .map_or_else(|| format!("Use {known}."), |nearest| format!("Did you mean `{nearest}`?"));
        return Problem::new(format!("unknown key `{key}`"), fix);
    }
    let is_limit = matches!(pointer, "/timeoutMs" | "/memoryMb" | "/concurrency");
    let expected = match expected {
        _ if pointer == "/cpuMillis" => "a whole number of thousandths of a core, such as 500, with no unit",
        _ if is_limit || expected == Some("a nonzero u32") => "a whole number from 1 to 4294967295, with no unit",
        _ if pointer == "/version" => "a full version such as `1.0.0`",
        _ if pointer == "/permissions" => "a list of the scopes that a caller must hold, such as `[reports:read]`",
        _ if cause == "invalid number" || expected == Some("u32") => "a whole number up to 4294967295, with no unit",
        Some("a sequence") => "a list, such as `[one, two]`",
        Some("a map") => "an object",
        Some("a string" | "path string") => "text; put it in quotes",
        Some("a boolean") => "`true` or `false`",
        Some(expected) => expected,
        None => "one of the documented values",
    };
    let found = source.value.pointer(pointer).unwrap_or(&Value::Null).to_string();
    let why = cause.split_once("; expected ").map(|(why, _)| format!(": {why}")).unwrap_or_default();
    Problem::new(format!("`{key}` cannot be {}{why}", text::shorten(&found, 80)), format!("Make `{key}` {expected}."))
}
