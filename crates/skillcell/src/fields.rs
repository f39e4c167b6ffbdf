//! `run`'s field flags, and their help.

use std::fmt::Write;

use serde_json::{Map, Value};
use skillcell_contract::flags::{self, Word, kebab_case};
use skillcell_contract::{Field, JsonTypes};

use crate::arguments::{Usage, usage};

pub fn parse(words: &[String], fields: &[Field]) -> Result<Map<String, Value>, Usage> {
    let words: Vec<Word> = words.iter().map(|word| Word::bare(word)).collect();
    let parsed = flags::parse(&words, fields, &|word, field| Ok(flags::convert(&word.text, field)));
    let (input, others) = parsed.map_err(|error| usage(error.message))?;
    let advice = "give a field as `--name value`, after `--` if one of our options has its name";
    others.first().map_or(Ok(input), |word| Err(usage(format!("unexpected `{}`; {advice}", word.text))))
}

/// One line for each field.
pub fn describe(fields: &[Field]) -> String {
    let flag = |field: &Field| {
        let is_list = field.types.array && !field.types.string;
        let kind = match if is_list { field.item_types } else { field.types } {
            _ if field.path.is_some() => "path".to_owned(),
            JsonTypes::ANY => "json".to_owned(),
            types => JsonTypes { null: false, ..types }.spelling(),
        };
        format!("--{} <{kind}>{}", kebab_case(&field.name), if is_list { "..." } else { "" })
    };
    let width = fields.iter().map(|field| flag(field).chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for field in fields {
        let notes = [
            field.description.as_ref().map(|description| description.trim().to_owned()),
            field.required.then(|| "[required]".to_owned()),
            field.default.as_ref().map(|default| format!("[default: {default}]")),
            (field.path == Some(skillcell_contract::PathAccess::Write)).then(|| "[written]".to_owned()),
        ];
        let line = format!("  {:width$}  {}", flag(field), notes.into_iter().flatten().collect::<Vec<_>>().join(" "));
        let _ = writeln!(text, "{}", crate::output::printable(line.trim_end()));
    }
    text
}
