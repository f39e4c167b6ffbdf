//! Edits JSON with comments by splicing its text. The parser's own editor lays out a one-line object anew.

use jsonc_parser::ast::{self, Array, Object, ObjectProp};
use jsonc_parser::common::{Range, Ranged};
use jsonc_parser::tokens::{Token, TokenAndRange};
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions, parse_to_ast};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use super::{NAME, line_end};

const AS_EDITORS_READ: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Has `change` edit the object that the text is. With `is_adding`, a text that has none gets one first.
pub fn edit_object(
    text: &str,
    is_adding: bool,
    change: impl FnOnce(&Document<'_>, &Object<'_>) -> Result<String, String>,
) -> Result<String, String> {
    let collect = CollectOptions { comments: CommentCollectionStrategy::Off, tokens: true };
    let parsed = parse_to_ast(text, &collect, &AS_EDITORS_READ).map_err(|error| error.to_string())?;
    let root = match &parsed.value {
        Some(ast::Value::Object(root)) => root,
        Some(_) => return Err("it is not a JSON object".into()),
        None if !is_adding => return Ok(text.into()),
        None => {
            let newline = line_end(text);
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { newline };
            return edit_object(&format!("{text}{gap}{{}}{newline}"), is_adding, change);
        }
    };
    let step = root.properties.first().and_then(|first| own_indent(text, first.start())).unwrap_or("  ");
    change(&Document { text, step, tokens: parsed.tokens.as_deref().unwrap_or_default() }, root)
}

/// Sets our entry in `section`, or removes it.
pub fn edit(text: &str, section: &str, entry: Option<Value>) -> Result<String, String> {
    edit_object(text, entry.is_some(), |document, root| edit_servers(document, root, section, entry))
}

fn edit_servers(
    document: &Document<'_>,
    root: &Object<'_>,
    section: &str,
    entry: Option<Value>,
) -> Result<String, String> {
    let text = document.text;
    let servers = match only(root, section)?.map(|servers| &servers.value) {
        Some(ast::Value::Object(servers)) => servers,
        Some(_) => return Err(format!("`{section}` is not an object")),
        None => return Ok(entry.map_or(text.into(), |entry| document.insert(root, section, &json!({ NAME: entry })))),
    };
    Ok(match (only(servers, NAME)?, entry) {
        (None, None) => text.into(),
        (None, Some(entry)) => document.insert(servers, NAME, &entry),
        (Some(ours), None) => document.remove(ours.range()),
        (Some(ours), Some(entry)) => {
            let old = Value::from(ours.value.clone());
            // What the user added to it stays, unless it changes between a program and an address.
            let is_same_kind = old.get("url").is_some() == entry.get("url").is_some();
            let entry = if is_same_kind { overlaid(old.clone(), entry) } else { entry };
            let shown = document.show(&entry, own_indent(text, ours.start()));
            if entry == old { text.into() } else { splice(text, ours.value.start(), ours.value.end(), &shown) }
        }
    })
}

fn overlaid(old: Value, new: Value) -> Value {
    match (old, new) {
        (Value::Object(mut old), Value::Object(new)) => {
            for (key, value) in new {
                let slot = old.entry(key).or_insert(Value::Null);
                *slot = overlaid(slot.take(), value);
            }
            old.into()
        }
        (_, new) => new,
    }
}

pub fn only<'a>(object: &'a Object<'a>, name: &str) -> Result<Option<&'a ObjectProp<'a>>, String> {
    let mut named = object.properties.iter().filter(|property| property.name.as_str() == name);
    let first = named.next();
    named.next().map_or(Ok(first), |_| Err(format!("it has `{name}` twice")))
}

pub struct Document<'a> {
    pub text: &'a str,
    tokens: &'a [TokenAndRange<'a>],
    /// One level of indentation.
    step: &'a str,
}

impl Document<'_> {
    pub fn insert(&self, object: &Object<'_>, name: &str, value: &Value) -> String {
        self.put_first(object.range, object.properties.first().map(Ranged::range), &format!("\"{name}\": "), value)
    }

    pub fn prepend(&self, list: &Array<'_>, value: &Value) -> String {
        self.put_first(list.range, list.elements.first().map(Ranged::range), "", value)
    }

    /// First, so that no other member needs a comma.
    fn put_first(&self, object: Range, first: Option<Range>, label: &str, value: &Value) -> String {
        let (text, newline, inside) = (self.text, line_end(self.text), object.start() + 1);
        let comma = if first.is_some() { "," } else { "" };
        let outer = indent(text, object.start());
        let deeper = [outer, self.step].concat();
        let Some(indent) = first.map_or(Some(&*deeper), |first| own_indent(text, first.start())) else {
            return splice(text, inside, inside, &format!("{}{value}{comma}", label.trim_end()));
        };
        let line = format!("{newline}{indent}{label}{}{comma}", self.show(value, Some(indent)));
        // A comment beside the brace stays there.
        let rest = text[inside..].lines().next().unwrap_or_default();
        let at =
            if rest.trim().is_empty() || rest.trim_start().starts_with("//") { inside + rest.len() } else { inside };
        let closing = if object.end() == inside + 1 { [newline, outer].concat() } else { String::new() };
        splice(text, at, at, &(line + &closing))
    }

    /// With one comma, and with its line if it has that to itself.
    pub fn remove(&self, member: Range) -> String {
        let (text, tokens, mut start) = (self.text, self.tokens, member.start);
        let before = tokens.iter().rfind(|token| token.range.end <= start);
        let after = tokens.iter().find(|token| token.range.start >= member.end);
        let comma = [after, before].into_iter().flatten().find(|token| token.token == Token::Comma);
        let rest = text[member.end..].lines().next().unwrap_or_default();
        if let (Some(indent), "" | ",") = (own_indent(text, start), rest.trim()) {
            let line = &text[..start - indent.len() - 1];
            start = line.strip_suffix('\r').unwrap_or(line).len();
        }
        let mut cuts: Vec<_> = comma.map(|comma| (comma.range.start, comma.range.end)).into_iter().collect();
        cuts.push((start, member.end));
        cuts.sort_unstable();
        cuts.into_iter().rev().fold(text.to_owned(), |text, (start, end)| splice(&text, start, end, ""))
    }

    /// On one line, or on lines that start with `indent`.
    fn show(&self, value: &Value, indent: Option<&str>) -> String {
        let Some(indent) = indent else { return value.to_string() };
        let mut serializer = Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(self.step.as_bytes()));
        value.serialize(&mut serializer).expect("a value can be written to memory");
        String::from_utf8_lossy(&serializer.into_inner()).replace('\n', &[line_end(self.text), indent].concat())
    }
}

/// The blanks that start the line which `at` is on.
fn indent(text: &str, at: usize) -> &str {
    let line = text[..at].rsplit('\n').next().unwrap_or_default();
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// The same, if nothing else comes before `at`.
fn own_indent(text: &str, at: usize) -> Option<&str> {
    Some(indent(text, at)).filter(|indent| text[..at].strip_suffix(indent).is_some_and(|rest| rest.ends_with('\n')))
}

pub fn splice(text: &str, start: usize, end: usize, new: &str) -> String {
    [&text[..start], new, &text[end..]].concat()
}
