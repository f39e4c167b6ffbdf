//! A reply as Markdown, for people. A skill's text stays text: it makes no link, image or HTML, and controls no terminal.

use serde_json::{Map, Value};
use skillcell_contract::{Result, text};

const MAX_COLUMNS: usize = 12;

pub fn markdown(outcome: &Result<Value>) -> String {
    let mut page = String::new();
    match outcome {
        Ok(result) => block(result, "", &mut page),
        Err(error) => {
            page = format!("**{}**: {}\n", error.code.as_str(), inline(&error.message));
            page.extend(error.hint.iter().map(|hint| format!("\n{}\n", inline(hint))));
        }
    }
    page.trim_matches('\n').to_owned() + "\n"
}

fn inline(text: &str) -> String {
    let (text, mut shown) = (text::escape(text.trim(), &[]), String::new());
    let number = text.find(|c: char| !c.is_ascii_digit()).unwrap_or_default();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let is_in_word = before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        let starts_block = match c {
            '>' => at == 0,
            '#' | '-' | '+' | '=' => at == 0 && !after.starts_with(char::is_alphanumeric),
            '.' | ')' => at == number && at > 0 && !after.starts_with(char::is_alphanumeric),
            _ => false,
        };
        let is_entity = c == '&' && after.starts_with(|c: char| c.is_alphabetic() || c == '#');
        shown.extend((starts_block || is_entity || "\\`*[]<|~".contains(c) || c == '_' && !is_in_word).then_some('\\'));
        shown.push(c);
    }
    shown
}

/// `None` if it takes more than part of a line.
fn brief(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if text.trim().contains('\n') => None,
        Value::String(text) if text.trim().is_empty() => Some("*empty*".into()),
        Value::String(text) => Some(inline(text)),
        Value::Array(items) if !items.is_empty() => None,
        Value::Object(members) if !members.is_empty() => None,
        Value::Array(_) | Value::Object(_) | Value::Null => Some("*none*".into()),
        scalar => Some(scalar.to_string()),
    }
}

fn block(value: &Value, indent: &str, page: &mut String) {
    let mut entry = |label: String, inner: &Value| match brief(inner) {
        Some(text) => {
            *page += &format!("{indent}- {label} {text}\n").replacen("-  ", "- ", usize::from(label.is_empty()))
        }
        None => {
            *page += &format!("{indent}- {}\n", if label.is_empty() { "•" } else { &label });
            block(inner, &format!("{indent}  "), page);
        }
    };
    match value {
        _ if let Some(text) = brief(value) => *page += &format!("{indent}{text}\n"),
        Value::Object(members) => members.iter().for_each(|(key, it)| entry(format!("**{}**:", inline(key)), it)),
        Value::Array(items) => match table(items) {
            Some(rows) => {
                *page += &format!("\n{}\n", String::from_iter(rows.iter().map(|row| format!("{indent}{row}\n"))))
            }
            None => items.iter().for_each(|item| entry(String::new(), item)),
        },
        text => {
            let text = text::escape(&text.as_str().unwrap_or_default().replace("\r\n", "\n"), &['\n', '\t']);
            let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or_default().max(2) + 1);
            let lines = [fence.as_str()].into_iter().chain(text.lines()).chain([fence.as_str()]);
            page.extend(lines.map(|line| format!("{indent}{line}\n")));
        }
    }
}

/// For a list of flat objects.
fn table(items: &[Value]) -> Option<Vec<String>> {
    let objects: Vec<&Map<String, Value>> = items.iter().map(Value::as_object).collect::<Option<_>>()?;
    let mut columns: Vec<&String> = Vec::new();
    for key in objects.iter().flat_map(|object| object.keys()) {
        columns.extend(Some(key).filter(|key| !columns.contains(key)));
        (columns.len() <= MAX_COLUMNS).then_some(())?;
    }
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cells = |object: &&Map<String, Value>| {
        columns.iter().map(|key| object.get(*key).map_or(Some(String::new()), brief)).collect()
    };
    let head = [columns.iter().map(|key| inline(key)).collect(), vec!["---".into(); columns.len()]];
    let rows = head.into_iter().map(Some).chain(objects.iter().map(cells));
    rows.map(|cells| cells.map(row)).collect::<Option<_>>().filter(|_| !columns.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_value_has_its_form_and_text_stays_text() {
        let result = json!({
            "word_count": 3,
            "title": "![x](http://a/b) <img> \u{1b}[2J",
            "tags": ["# one", "1. two", "-3", { "deep": [] }],
            "rows": [{ "a": "x|y" }, { "a": null, "b": 1.5 }],
            "body": "first\r\n```\nlast\n",
        });
        let expected = r"- **word_count**: 3
- **title**: !\[x\](http://a/b) \<img> \\u001b\[2J
- **tags**:
  - \# one
  - 1\. two
  - -3
  - •
    - **deep**: *none*
- **rows**:

  | a | b |
  | --- | --- |
  | x\|y |  |
  | *none* | 1.5 |

- **body**:
  ````
  first
  ```
  last
  ````
";
        assert_eq!(markdown(&Ok(result)), expected);
    }
}
