//! Changes entries of `skills.yaml`, and leaves the rest as it was typed.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::{Value, json};
use skillcell_contract::yaml_lines::{depth_of, entry, has_content};
use skillcell_contract::{Result, read_settings, text};

use super::{PROJECT_FILE, Project};
use crate::disk::{self, failed};
use crate::invalid;

impl Project {
    /// A cloned project must not have us write through a link to somewhere else.
    pub(super) fn own_file(&self, name: &str) -> Result<PathBuf> {
        let file = self.folder.join(name);
        if file.canonicalize().is_ok_and(|real| !real.starts_with(&self.folder)) {
            return Err(invalid(format!("{} is a link that leads out of the project", file.display())));
        }
        Ok(file)
    }

    /// Each edit is a section, a key in it, and the key's value, or `None` to remove it.
    pub fn edit(&self, edits: &[(&str, String, Option<Value>)]) -> Result<()> {
        let Some((first, ..)) = edits.first() else { return Ok(()) };
        let file = self.own_file(PROJECT_FILE)?;
        let mut meant: Value = read_settings(&file)?;
        let bytes = std::fs::read(&file).map_err(failed("read", &file))?;
        let mut written = text::decode(&bytes).map_err(invalid)?.into_owned();
        for (section, key, value) in edits {
            written = set_entry(&written, section, &meant[section], key, value.as_ref());
            match value {
                Some(value) => meant[section][key] = value.clone(),
                None => drop(meant[section].as_object_mut().map(|entries| entries.shift_remove(key))),
            }
        }
        let plain = |mut keys: Value| {
            keys.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, it| !it.is_null() && *it != json!({})));
            keys
        };
        disk::replace(&file, written.as_bytes(), 0o666, |draft| {
            read_settings(draft).ok().map(plain).filter(|read| *read == plain(meant)).map(drop).ok_or_else(|| {
                invalid(format!("cannot change `{first}` in {} without disturbing the rest", file.display()))
                    .with_hint("Change it by hand, and run `skillcell install`.")
            })
        })
    }
}

fn scalar(text: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "^~./_-:+".contains(c);
    let is_other_type = text.parse::<f64>().is_ok()
        || text.starts_with("0x") | text.starts_with("0o")
        || ["", "~", "null", "true", "false"].contains(&text.to_lowercase().as_str());
    let is_plain = text.chars().all(is_word) && !text.starts_with(['-', ':']) && !text.ends_with(':') && !is_other_type;
    if is_plain { text.into() } else { json!(text).to_string() }
}

fn render(key: &str, value: &Value) -> String {
    let value = match value {
        Value::String(text) => scalar(text),
        Value::Object(keys) => {
            format!("{{{}}}", Vec::from_iter(keys.iter().map(|(key, it)| render(key, it))).join(", "))
        }
        other => other.to_string(),
    };
    format!("{}: {value}", scalar(key))
}

fn comment(line: &str) -> &str {
    line.find(" #").map_or("", |at| &line[line[..at].trim_end().len()..])
}

fn set_entry(text: &str, section: &str, entries: &Value, key: &str, value: Option<&Value>) -> String {
    let mut lines: Vec<String> = text.lines().filter(|line| line.trim_end() != "{}").map(str::to_owned).collect();
    let Range { start, mut end } = entry(&lines, 0..lines.len(), 0, section).unwrap_or_else(|| {
        lines.push(format!("{section}:"));
        lines.len() - 1..lines.len()
    });
    // Entries in braces get a line each.
    if lines[start].split_once(':').is_some_and(|(_, rest)| has_content(rest)) {
        let entries = entries.as_object().into_iter().flatten().map(|(key, it)| format!("  {}", render(key, it)));
        let block: Vec<_> = [format!("{section}:{}", comment(&lines[start]))].into_iter().chain(entries).collect();
        let replaced = start..end;
        end = start + block.len();
        lines.splice(replaced, block);
    }
    let depth = depth_of(&lines[start + 1..end]);
    let old = entry(&lines, start + 1..end, depth, key);
    let kept = old.as_ref().map_or("", |old| comment(&lines[old.start]));
    let line = value.map(|value| format!("{:depth$}{}{kept}", "", render(key, value)));
    lines.splice(old.unwrap_or(end..end), line);
    let ending = text::line_end(text);
    lines.join(ending) + ending
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, key: &str, value: Option<Value>) -> Result<String> {
        let folder = tempfile::tempdir().unwrap();
        let project = Project::at(&folder.path().canonicalize().unwrap());
        let file = project.folder.join(PROJECT_FILE);
        std::fs::write(&file, text).unwrap();
        let outcome = project.edit(&[("skills", key.into(), value)]);
        let after = std::fs::read_to_string(file).unwrap();
        assert!(outcome.is_ok() || after == text);
        outcome.map(|()| after)
    }

    #[test]
    fn only_the_entry_changes() {
        for (before, key, value, after) in [
            ("", "a", Some(json!("^1.0.0")), "skills:\n  a: ^1.0.0\n"),
            ("{}", "1", Some(json!("1.2")), "skills:\n  \"1\": \"1.2\"\n"),
            ("# ours\r\nskills: {} # none\r\n", "a", Some(json!("*")), "# ours\r\nskills: # none\r\n  a: \"*\"\r\n"),
            ("skills: {a: 1.x}", "b", Some(json!("./b")), "skills:\n  a: 1.x\n  b: ./b\n"),
            ("skills:\n    a: 1.x  # why\n", "a", Some(json!("2.x")), "skills:\n    a: 2.x  # why\n"),
            ("skills:\n  a:\n    version: 1.x\n  # b\n  b: 1\n", "a", None, "skills:\n  # b\n  b: 1\n"),
            ("skills:\n  a: 1\n\n# all\nrequires: []\n", "a", None, "skills:\n\n# all\nrequires: []\n"),
            (
                "skills:\n  a: 1\n\nrequires:\n- file-read\n",
                "b",
                Some(json!({ "version": ">=1 <3", "registry": "https://example.com/x" })),
                "skills:\n  a: 1\n  b: {version: \">=1 <3\", registry: https://example.com/x}\n\nrequires:\n- file-read\n",
            ),
        ] {
            assert_eq!(edited(before, key, value).unwrap(), after);
        }
    }

    #[test]
    fn a_file_that_cannot_be_edited_by_lines_is_left_alone() {
        let error = edited("{\"skills\": {\"a\": \"1.x\"}}", "b", Some(json!("1.x"))).unwrap_err();
        assert!(error.message.contains("without disturbing the rest"), "{error}");
    }
}
