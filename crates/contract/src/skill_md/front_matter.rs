//! Front matter as people type it, which is often not quite YAML.

use serde_json::{Map, Value};

use crate::document::Document;
use crate::text;

const MAX_BYTES: usize = 256 << 10;

/// The text up to the closing line, and the body. `None` if there is no front matter.
pub(super) fn split(text: &str) -> Result<Option<(&str, &str)>, &'static str> {
    let is_fence = |line: &str| line.trim_end().len() >= 3 && line.trim_end().bytes().all(|byte| byte == b'-');
    let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((line, *end))
    });
    let Some((_, start)) = lines.find(|(line, _)| !line.trim().is_empty()).filter(|(it, _)| is_fence(it.trim_start()))
    else {
        return Ok(None);
    };
    match lines.find(|(line, _)| is_fence(line)) {
        None => Err("its front matter has no closing `---`"),
        Some((_, end)) if end - start > MAX_BYTES => Err("its front matter is larger than the limit of 256 KiB"),
        Some((line, end)) => Ok(Some((&text[..end - line.len()], &text[end..]))),
    }
}

fn as_yaml(text: &str) -> Option<Map<String, Value>> {
    match Document::parse(Default::default(), text.to_owned(), "yaml").ok()?.value {
        Value::Object(keys) => Some(keys),
        _ => None,
    }
}

/// The key that a line sets, and the rest of the line.
fn key_of(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.split_once([':', '：'])?;
    let key = key.trim_end();
    let is_word = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    (is_word && key.starts_with(|c: char| c.is_ascii_alphabetic())).then_some((key, rest))
}

/// Where the whole is not YAML, each key is read by itself, and one that is still not YAML is plain text.
pub(super) fn read(text: &str, warnings: &mut Vec<String>) -> Map<String, Value> {
    if let Some(keys) = as_yaml(text) {
        return keys;
    }
    let (lines, mut keys) = (Vec::from_iter(text.lines().zip(1..)), Map::new());
    for entry in lines.chunk_by(|_, (next, _)| key_of(next).is_none()) {
        let (first, number) = entry[0];
        let Some((key, start)) = key_of(first) else { continue };
        let mut warn = |what: &str| warnings.push(format!("line {number}: `{}` {what}", text::shorten(key, 80)));
        let yaml: String = entry.iter().flat_map(|(line, _)| [*line, "\n"]).collect();
        let value = as_yaml(&yaml).and_then(|mut one| one.shift_remove(key)).unwrap_or_else(|| {
            warn("is not valid YAML, and was read as plain text");
            let start = Some(start).filter(|start| !["|", ">", "|-", ">-"].contains(&start.trim()));
            let parts = start.into_iter().chain(entry[1..].iter().map(|(line, _)| *line)).map(str::trim);
            let whole = Vec::from_iter(parts.filter(|part| !part.is_empty())).join(" ");
            let unquoted = ['"', '\''].into_iter().find_map(|mark| whole.strip_prefix(mark)?.strip_suffix(mark));
            unquoted.unwrap_or(&whole).into()
        });
        if keys.insert(key.to_owned(), value).is_some() {
            warn("is given again, and this one counts");
        }
    }
    keys
}
