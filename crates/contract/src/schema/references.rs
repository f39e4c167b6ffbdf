//! `$ref`s to other files, which never leave the skill's folder.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jsonschema::{Draft, Registry, Retrieve, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value};

use super::Flaw;
use crate::SkillFiles;
use crate::document::{Document, Problem};
use crate::text::pointer_step;
use crate::threads::lock;

// One level down, so that a `../` out of the folder is not quietly clamped back into it.
const FOLDER: &str = "skill://skill/folder/";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub(super) fn base_uri(file: &str) -> String {
    format!("{FOLDER}{}", encode(file))
}

pub(super) fn encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Embeds the files that `document` refers to, and names them.
///
/// The library's own bundler loses all of a file but the first part used.
pub(super) fn bundle(
    mut document: Value,
    base: &str,
    draft: Draft,
    files: &SkillFiles,
) -> Result<(Value, Vec<PathBuf>), Flaw> {
    let external = |value: &Value| value["$ref"].as_str().is_some_and(|target| !target.starts_with('#'));
    let Some(first_reference) = find(&document, &external) else { return Ok((document, Vec::new())) };

    let id_key = if draft == Draft::Draft4 { "id" } else { "$id" };
    let parent = |uri: &str| uri.rsplit_once('/').map(|(parent, _)| format!("{parent}/"));
    let alias = document[id_key].as_str().filter(|id| id.contains("://")).and_then(parent).zip(parent(base));
    let retrieved = Arc::default();
    let folder = Folder { files: files.clone(), alias, id_key, retrieved: Arc::clone(&retrieved) };
    let registry = Registry::new().draft(draft).retriever(folder).add(base, &document);
    registry.and_then(|registry| registry.prepare()).map_err(|error| {
        let message = error.to_string();
        let named = |value: &Value| {
            external(value)
                && value["$ref"].as_str().is_some_and(|to| message.contains(to.trim_start_matches(['.', '/'])))
        };
        flaw(find(&document, &named).unwrap_or(first_reference) + "/$ref", &error)
    })?;

    let (mut schemas, names) = std::mem::take(&mut *lock(&retrieved));
    let definitions = if draft <= Draft::Draft7 { "definitions" } else { "$defs" };
    if let Value::Object(root) = &mut document {
        root.entry(id_key).or_insert_with(|| base.into());
        if let Value::Object(definitions) = root.entry(definitions).or_insert_with(|| Map::new().into()) {
            definitions.append(&mut schemas);
        }
    }
    Ok((document, names))
}

pub(super) fn flaw(pointer: String, error: &referencing::Error) -> Flaw {
    let message = error.to_string().replace(FOLDER, "");
    (pointer, Problem::new(message, "Point `$ref` at a part of this schema, or at a file in the skill's folder."))
}

/// The pointer to the first value that `is_wanted`.
pub(super) fn find(value: &Value, is_wanted: &dyn Fn(&Value) -> bool) -> Option<String> {
    match value {
        _ if is_wanted(value) => Some(String::new()),
        Value::Object(members) => {
            members.iter().find_map(|(key, member)| find(member, is_wanted).map(|rest| pointer_step(key) + &rest))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| find(item, is_wanted).map(|rest| format!("/{index}{rest}"))),
        _ => None,
    }
}

struct Folder {
    files: SkillFiles,
    /// A schema's `$id` may give its folder a web address. This maps that address back.
    alias: Option<(String, String)>,
    id_key: &'static str,
    retrieved: Arc<Mutex<Retrieved>>,
}

/// Schemas by the address that each was asked for under, which becomes its id, and the files that they came from.
type Retrieved = (Map<String, Value>, Vec<PathBuf>);

impl Retrieve for Folder {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let uri = uri.as_str();
        let unaliased = self.alias.as_ref().and_then(|(public, ours)| Some(ours.clone() + uri.strip_prefix(public)?));
        let name =
            unaliased.as_deref().unwrap_or(uri).strip_prefix(FOLDER).ok_or("it is outside the skill's folder")?;
        let name = percent_decode_str(name).decode_utf8()?;
        let mut schema = Document::read(&self.files, Path::new(&*name)).map_err(|error| error.message)?.value;
        schema.as_object_mut().ok_or("it is not a schema object")?.insert(self.id_key.into(), uri.into());
        let (schemas, names) = &mut *lock(&self.retrieved);
        schemas.insert(uri.into(), schema.clone());
        names.push(name.into_owned().into());
        Ok(schema)
    }
}
