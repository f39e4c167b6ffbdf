//! Writes YAML as a person would, and changes a file's keys without touching its other lines.

use std::path::Path;

use serde_json::{Map, Value};
use skillcell_contract::DataFile;

const LINE_WIDTH: usize = 100;

pub(crate) fn document(members: &Map<String, Value>) -> String {
    members.iter().flat_map(|(key, value)| member(key, value, 0)).map(|line| line + "\n").collect()
}

fn member(key: &str, value: &Value, indent: usize) -> Vec<String> {
    let start = format!("{:indent$}{}:", "", text(key));
    match block(value, indent + 2) {
        Some(lines) => [start].into_iter().chain(lines).collect(),
        None => vec![format!("{start} {}", flow(value))],
    }
}

/// `None` for what is best on one line.
fn block(value: &Value, indent: usize) -> Option<Vec<String>> {
    let is_flat = |value: &Value| {
        !value.is_object() && value.as_array().is_none_or(|items| items.iter().all(|it| !it.is_object()))
    };
    let is_short = || indent + flow(value).len() < LINE_WIDTH - 20;
    match value {
        Value::Object(members)
            if !(members.is_empty() || indent > 2 && members.values().all(is_flat) && is_short()) =>
        {
            Some(members.iter().flat_map(|(key, value)| member(key, value, indent)).collect())
        }
        Value::Array(items) if !(items.is_empty() || is_flat(value) && is_short()) => {
            let item = |item| {
                let mut lines =
                    block(item, indent + 2).unwrap_or_else(|| vec![format!("{:indent$}  {}", "", flow(item))]);
                lines[0].replace_range(indent..=indent, "-");
                lines
            };
            Some(items.iter().flat_map(item).collect())
        }
        _ => None,
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(string) => text(string),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| format!("{}: {}", text(key), flow(value)));
            format!("{{{}}}", Vec::from_iter(members).join(", "))
        }
        other => other.to_string(),
    }
}

pub(crate) fn text(string: &str) -> String {
    const WORDS: [&str; 12] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n", "nan", "inf", "infinity"];
    let is_plain = string.starts_with(|c: char| c.is_ascii_alphabetic())
        && !string.ends_with(' ')
        && string.chars().all(|c| c.is_ascii_alphanumeric() || " _-./".contains(c))
        && !WORDS.contains(&string.to_ascii_lowercase().as_str());
    let is_version = string.split('.').count() == 3 && string.split('.').all(|part| part.parse::<u8>().is_ok());
    if is_plain || is_version {
        return string.to_owned();
    }
    // JSON leaves these as they are, but YAML takes them for line ends or forbids them.
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", c as u32)
        }
        _ => c.to_string(),
    };
    Value::from(string).to_string().chars().map(escape).collect()
}

/// The text of `file`, changed to hold `new`.
pub(crate) fn rewrite(file: &DataFile, path: &Path, new: &Map<String, Value>) -> String {
    let rewritten = if path.extension().is_some_and(|end| end == "json") {
        format!("{:#}\n", Value::from(new.clone()))
    } else {
        let mut lines: Vec<String> = file.text().lines().map(str::to_owned).collect();
        patch(&mut lines, file.value().as_object().unwrap_or(&Map::new()), new);
        let patched = lines.join("\n") + "\n";
        // Anchors, and a whole file in braces, defeat a patch.
        let is_right = DataFile::parse(path, patched.clone()).is_ok_and(|read| read.value().as_object() == Some(new));
        if is_right { patched } else { document(new) }
    };
    if file.text().contains("\r\n") { rewritten.replace('\n', "\r\n") } else { rewritten }
}

/// `None` for a blank line or a comment.
fn indent_of(line: &str) -> Option<usize> {
    let content = line.trim_start();
    (!content.is_empty() && !content.starts_with('#')).then(|| line.len() - content.len())
}

/// `lines` are a block mapping.
fn patch(lines: &mut Vec<String>, old: &Map<String, Value>, new: &Map<String, Value>) {
    let indent = lines.iter().find_map(|line| indent_of(line)).unwrap_or(0);
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    for key in new.keys().filter(|key| old.get(*key) != new.get(*key)).chain(removed) {
        let written = new.get(key).map(|value| member(key, value, indent)).unwrap_or_default();
        let is_start = |line: &String| {
            let name = line.split_once(':').map(|(name, _)| name.trim().trim_matches(['"', '\'']));
            indent_of(line) == Some(indent) && name == Some(key)
        };
        let Some(start) = lines.iter().position(is_start) else {
            lines.extend(written);
            continue;
        };
        let is_inside =
            |line: &&String| indent_of(line).is_none_or(|own| own > indent || line[own..].starts_with("- "));
        let inside: Vec<_> = lines[start + 1..].iter().take_while(is_inside).collect();
        let end = start + 1 + inside.iter().rposition(|line| indent_of(line).is_some()).map_or(0, |last| last + 1);
        let is_block = lines[start].split_once(':').is_some_and(|(_, rest)| indent_of(rest).is_none());
        match (old.get(key), new.get(key)) {
            (Some(Value::Object(old)), Some(Value::Object(new))) if is_block && !new.is_empty() => {
                let mut below = lines[start + 1..end].to_vec();
                patch(&mut below, old, new);
                lines.splice(start + 1..end, below);
            }
            _ => drop(lines.splice(start..end, written)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn any_value() -> impl Strategy<Value = Value> {
        let text = || prop_oneof!["(?s).{0,6}", "[a-z0-9 .:#-]{0,8}", "null|No|1e3|0x1f|1\\.0\\.0|~|<<|[a-z ]{90}"];
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            text().prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 30, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::with_cases(500) })]

        #[test]
        fn what_is_written_is_read_back_the_same(value in any_value()) {
            let whole = json!({ "value": value });
            let written = document(whole.as_object().unwrap());
            let read = DataFile::parse("a.yaml".as_ref(), written.clone()).unwrap();
            prop_assert_eq!(read.value(), &whole, "{}", written);
        }
    }

    #[test]
    fn a_change_leaves_the_other_lines_as_they_were() {
        let before = "# top\r\nname:  a  # why\r\nsandbox:\r\n    # kept\r\n    env:\r\n    - A\r\n    secrets: [B]\r\n\r\n# last\r\nwarm: false\r\n";
        let file = DataFile::parse("a.yaml".as_ref(), before.into()).unwrap();
        let new = json!({ "name": "a", "sandbox": { "secrets": ["B"], "allowedCommands": ["git"] }, "warm": false });
        let after = "# top\r\nname:  a  # why\r\nsandbox:\r\n    # kept\r\n    secrets: [B]\r\n    allowedCommands: [git]\r\n\r\n# last\r\nwarm: false\r\n";
        assert_eq!(rewrite(&file, "a.yaml".as_ref(), new.as_object().unwrap()), after);
    }
}
