//! The Agent Skills rules, as their reference validator applies them. Its YAML has no types, and no flow style.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};
use icu_normalizer::ComposingNormalizerBorrowed;
use serde_json::json;

use super::{SPELLINGS, skill_md_in};
use crate::document::Document;
use crate::{Error, ErrorCode, Result, SkillFiles, text};

const KEYS: [&str; 6] = ["name", "description", "license", "compatibility", "metadata", "allowed-tools"];
const MOST_SHOWN: usize = 20;

/// A line, and what is wrong there.
type Fault = (usize, String);
/// Each top-level key's line, and its value if that is text.
type Keys = BTreeMap<String, (usize, Option<String>)>;

/// Passes a folder that has no `SKILL.md`. `called` is the name that the folder goes by.
pub fn check_strictly(folder: &Path, called: &str) -> Result<()> {
    let Some(file) = skill_md_in(folder) else { return Ok(()) };
    let files = SkillFiles::Folder(folder.to_owned());
    let text = Document::read_text(&files, file.as_ref())?.replace("\r\n", "\n").replace('\r', "\n");
    let is_plain = files.read(file.as_ref(), 3).is_ok_and(|start| *start == *b"---");
    let mut faults = match text.strip_prefix("---").map(|rest| rest.split_once("---")) {
        _ if !SPELLINGS[..2].contains(&file) => vec![(1, "the file must be called SKILL.md".into())],
        None => vec![(1, "it must start with `---`, and then its front matter".into())],
        Some(_) if !is_plain => vec![(1, "it must be saved as UTF-8, with no byte-order mark".into())],
        Some(None) => vec![(1, "its front matter has no closing `---`".into())],
        Some(Some((yaml, _))) => read(yaml).map_or_else(|fault| vec![fault], |keys| check(&keys, called)),
    };
    if faults.is_empty() {
        return Ok(());
    }
    faults.sort();
    faults.truncate(MOST_SHOWN);
    let path = folder.join(file).display().to_string();
    let detail = |(line, message): &Fault| {
        let source = text::shorten(text.lines().nth(line - 1).unwrap_or_default(), 200);
        json!({ "file": path, "line": line, "source": source, "message": message })
    };
    let said = Vec::from_iter(faults.iter().map(|(line, message)| format!("line {line}: {message}"))).join("; ");
    Err(Error::new(ErrorCode::InvalidManifest, format!("{path}: {said}"))
        .with_hint("These are the rules of the Agent Skills format. `skillcell add` takes most skills that break them.")
        .with_details(faults.iter().map(detail).collect()))
}

/// A mapping that is being read.
#[derive(Default)]
struct Mapping {
    seen: HashSet<String>,
    /// The key whose value comes next, with its line.
    key: Option<(String, usize)>,
    /// Where the mappings in it start.
    inner_column: Option<usize>,
}

fn read(yaml: &str) -> Result<Keys, Fault> {
    // A list is `None`.
    let (mut keys, mut open, mut is_mapping) = (Keys::new(), Vec::<Option<Mapping>>::new(), false);
    let mut tabs = tabs_outside_comments(yaml);
    for parsed in Parser::new_from_str(yaml) {
        let (event, span) =
            parsed.map_err(|error| (error.marker().line().max(1), format!("invalid YAML: {}", error.info())))?;
        let line = span.start.line().max(1);
        let refuse = |what: &str| Err((line, what.to_owned()));
        let (text, opened, is_flow, has_extras) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                match style {
                    ScalarStyle::Plain { .. } if value == "<<" => return refuse("`<<` must be quoted"),
                    ScalarStyle::Plain { .. } => {}
                    _ => tabs.retain(|index, _| !(span.start.index()..span.end.index()).contains(index)),
                }
                // In YAML 1.1, a bare `=` is a value of its own kind.
                let is_text = value != "=" || !matches!(style, ScalarStyle::Plain { .. });
                // The parser gives `~` for a value that is left out.
                let text = if value == "~" && span.start.index() + 1 != span.end.index() { "" } else { &value };
                (Some(text.to_owned()).filter(|_| is_text), None, false, anchor_id > 0 || tag.is_some())
            }
            Event::MappingStart { style, anchor_id, tag, .. } => {
                (None, Some(Some(Mapping::default())), style == StructureStyle::Flow, anchor_id > 0 || tag.is_some())
            }
            Event::SequenceStart { style, anchor_id, tag, .. } => {
                (None, Some(None), style == StructureStyle::Flow, anchor_id > 0 || tag.is_some())
            }
            Event::Alias { .. } => (None, None, false, true),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        if is_flow {
            return refuse("`[…]` and `{…}` are not allowed: quote the value, or put each item on a line");
        }
        if has_extras {
            return refuse("anchors, aliases and tags are not allowed: quote the value");
        }
        let (opens_mapping, depth) = (matches!(opened, Some(Some(_))), open.len());
        is_mapping |= depth == 0 && opens_mapping;
        if let Some(Some(around)) = open.last_mut() {
            match (around.key.take(), text) {
                (None, Some(key)) if around.seen.insert(key.clone()) => around.key = Some((key, line)),
                (None, Some(key)) => return refuse(&format!("`{}` is given twice", text::shorten(&key, 80))),
                (None, None) => return refuse("a key must be text"),
                _ if opens_mapping && *around.inner_column.get_or_insert(span.start.col()) != span.start.col() => {
                    return refuse("it is indented unlike the section before it");
                }
                (Some((key, line)), text) if depth == 1 => drop(keys.insert(key, (line, text))),
                _ => {}
            }
        }
        open.extend(opened);
    }
    if let Some((_, line)) = tabs.pop_first() {
        return Err((line, "a tab is allowed only in quotes".into()));
    }
    if is_mapping { Ok(keys) } else { Err((1, "the front matter must be keys and values".into())) }
}

/// The line of each, by its index among the characters. Only the first few hundred.
fn tabs_outside_comments(yaml: &str) -> BTreeMap<usize, usize> {
    let (mut tabs, mut line, mut last, mut is_comment) = (BTreeMap::new(), 1, '\n', false);
    for (index, c) in yaml.chars().enumerate() {
        is_comment = c != '\n' && (is_comment || c == '#' && last.is_whitespace());
        tabs.extend((c == '\t' && !is_comment && tabs.len() < 500).then_some((index, line)));
        (line, last) = (line + usize::from(c == '\n'), c);
    }
    tabs
}

fn check(keys: &Keys, folder: &str) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (key, (line, _)) in keys.iter().filter(|(key, _)| !KEYS.contains(&key.as_str())) {
        let fix =
            text::nearest(key, KEYS).map_or("move it under `metadata`".into(), |it| format!("did you mean `{it}`?"));
        faults.push((*line, format!("unknown key `{}` ({fix})", text::shorten(key, 80))));
    }
    let normal = |text: &str| ComposingNormalizerBorrowed::new_nfkc().normalize(text).into_owned();
    for (key, limit, is_required) in [("name", 64, true), ("description", 1024, true), ("compatibility", 500, false)] {
        let (line, value) = match keys.get(key) {
            Some((line, Some(value))) if !is_required || !value.trim().is_empty() => (*line, value),
            None if !is_required => continue,
            found => {
                let (line, what) = found.map_or((1, "is missing"), |(line, _)| (*line, "must be some text"));
                faults.push((line, format!("`{key}` {what}")));
                continue;
            }
        };
        let value = if key == "name" { normal(value.trim()) } else { value.clone() };
        let length = value.chars().count();
        faults
            .extend((length > limit).then(|| (line, format!("`{key}` has {length} characters, and may have {limit}"))));
        if key == "name" {
            let folder = normal(folder);
            faults.extend(faults_of_name(&value, &folder).map(|fault| (line, format!("`name` {fault}"))));
        }
    }
    faults
}

fn faults_of_name(name: &str, folder: &str) -> impl Iterator<Item = String> {
    let rules = [
        (name == name.to_lowercase(), "must be in lower case".to_owned()),
        (!name.starts_with('-') && !name.ends_with('-'), "cannot start or end with a hyphen".into()),
        (!name.contains("--"), "cannot have two hyphens in a row".into()),
        (name.chars().all(|c| c.is_alphanumeric() || c == '-'), "may have only letters, digits and hyphens".into()),
        (name == folder, format!("must be that of its folder, `{folder}`")),
    ];
    rules.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault)
}
