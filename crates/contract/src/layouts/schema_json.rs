//! `schema.json` beside `package.json` or `pyproject.toml`, or listed in `skills-catalog.yaml`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::Layout;
use crate::document::{Document, Problem};
use crate::manifest::Manifest;
use crate::source::Source;
use crate::text::pointer_step;
use crate::threads::lock;
use crate::{Replies, Result, SkillFiles};

pub(super) const CATALOGUE: &str = "skills-catalog.yaml";
const SCHEMA: &str = "schema.json";
/// In `schema.json` these are JSON Schema's keywords, not ours.
const SCHEMA_KEYWORDS: [&str; 3] = ["$schema", "dependencies", "type"];

/// `None` if the folder is not in this layout.
pub(super) fn read(files: SkillFiles) -> Result<Option<Layout>> {
    let Some(folder) = files.root() else { return Ok(None) };
    let package = ["package.json", "pyproject.toml"].into_iter().find(|name| files.has(name));
    let mut source = match catalogue_entry(folder)? {
        Some(entry) => entry,
        None if package.is_some() && files.has(SCHEMA) => {
            let mut source = Source::new(Document::read(&files, Path::new(SCHEMA))?, "")?;
            source.value = serde_json::Map::new().into();
            source
        }
        None => return Ok(None),
    };
    source.or_insert("/inputSchema", SCHEMA);
    if let Some(name) = source.value["inputSchema"].as_str().filter(|name| files.has(name)) {
        let schema = Document::read(&files, Path::new(name))?;
        let keys = Manifest::keys().filter(|key| !SCHEMA_KEYWORDS.contains(key));
        source.fill_from(schema, &keys.map(|key| (pointer_step(key), pointer_step(key))).collect::<Vec<_>>());
    }
    if let Some(name) = package {
        let mut package = Document::read(&files, Path::new(name))?;
        for table in ["/project", "/tool/poetry"] {
            package.value.pointer_mut(table).into_iter().for_each(translate_python_metadata);
        }
        let mut keys = Vec::new();
        for table in ["", "/project", "/tool/poetry"] {
            keys.extend(["/name", "/version", "/description"].map(|key| (format!("{table}{key}"), key)));
        }
        if source.get("/command").is_none() && package.value["main"].as_str().is_some_and(|main| files.has(main)) {
            keys.push(("/main".into(), "/entryPoint"));
        }
        source.fill_from(package, &keys);
    }
    Ok(Some(Layout { replies: Replies::Success, ..Layout::new(source, files) }.named_after_folder()))
}

/// `My.Skill` becomes `my-skill`, and `1.2rc1` becomes `1.2.0-rc1`.
fn translate_python_metadata(project: &mut Value) {
    if let Some(Value::String(name)) = project.get_mut("name") {
        *name = name.to_lowercase().replace('.', "-");
    }
    if let Some(Value::String(version)) = project.get_mut("version") {
        let (release, suffix) =
            version.split_at(version.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(version.len()));
        let numbers: Vec<&str> =
            release.split_terminator('.').chain(["0"; 2]).take(release.split_terminator('.').count().max(3)).collect();
        let dash = if suffix.starts_with(char::is_alphabetic) { "-" } else { "" };
        *version = format!("{}{dash}{suffix}", numbers.join("."));
    }
}

pub(crate) fn possible_catalogues(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.ancestors().skip(1).take(2).map(|project| project.join(CATALOGUE))
}

/// Every skill in a catalogue reads it, so parsing it each time would take quadratic time.
fn read_catalogue(project: &Path) -> Result<Arc<Document>> {
    type Parsed = (PathBuf, String, Result<Arc<Document>>);
    static LAST: Mutex<Option<Parsed>> = Mutex::new(None);
    let text = Document::read_text(&SkillFiles::Folder(project.to_owned()), Path::new(CATALOGUE))?;
    let mut last = lock(&LAST);
    last.take_if(|(folder, parsed, _)| folder != project || *parsed != text);
    let parse =
        || (project.to_owned(), text.clone(), Document::parse(project.join(CATALOGUE), text, "yaml").map(Arc::new));
    last.get_or_insert_with(parse).2.clone()
}

/// The folder's entry in a catalogue one or two folders up, with our keys.
fn catalogue_entry(folder: &Path) -> Result<Option<Source>> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let Some(file) = possible_catalogues(folder).find(|file| file.is_file()) else { return Ok(None) };
    let project = file.parent().unwrap_or(folder);
    let catalogue = read_catalogue(project)?;
    let pointers = [format!("/skills{}", pointer_step(&name)), pointer_step(&name)];
    let is_entry = |pointer: &&String| *pointer != "/skills" && catalogue.value.pointer(pointer).is_some();
    let Some(pointer) = pointers.iter().find(is_entry) else {
        return Ok(None);
    };
    let mut source = Source::new(catalogue, pointer)?;
    source.or_insert("/name", name);

    if let Some(timeout) = source.get("/timeout") {
        let seconds = timeout.as_f64().ok_or_else(|| {
            source.error("/timeout", Problem::new("`timeout` is not a number", "Give it in seconds, as in `30`."))
        })?;
        source.value["timeout"] = ((seconds * 1000.0).round() as u64).into();
    }
    if let Some(Value::String(language)) = source.value.get_mut("language") {
        match language.to_ascii_lowercase().as_str() {
            "javascript" | "typescript" | "js" | "ts" => *language = "node".into(),
            "go" | "rust" | "c" => *language = "native".into(),
            _ => {}
        }
    }
    for key in ["entrypoint", "schema"] {
        if let Some(Value::String(file)) = source.value.get_mut(key) {
            *file = local_name(file, project, folder);
        }
    }
    source.rename("/language", "/runtime")?;
    source.rename("/entrypoint", "/entryPoint")?;
    source.rename("/schema", "/inputSchema")?;
    source.rename("/timeout", "/timeoutMs")?;
    source.rename("/network", "/sandbox/allowedNetwork")?;
    Ok(Some(source))
}

/// A catalogue names a file from the skill's folder, from its own, or by a URL that stands for the local copy.
fn local_name(file: &str, project: &Path, folder: &Path) -> String {
    if file.contains("://") {
        let name = file.rsplit('/').next().filter(|name| folder.join(name).is_file());
        return name.unwrap_or(SCHEMA).to_owned();
    }
    project.join(file).strip_prefix(folder).map_or(file.into(), Path::to_string_lossy).into_owned()
}
