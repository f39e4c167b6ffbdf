//! Field flags: `--name value`, typed by the input schema.

use serde_json::{Map, Value};

use crate::{Error, Field, JsonTypes, Result, invalid, text};

#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    /// Where its first quoted part starts, if it has one. What is quoted is never a flag, a `~` or a variable.
    pub quoted_from: usize,
    /// It has text in it that nobody typed, such as the clipboard's.
    pub is_data: bool,
}

impl Word {
    pub fn bare(text: &str) -> Self {
        Self { text: text.to_owned(), quoted_from: usize::MAX, is_data: false }
    }

    pub fn data(text: String) -> Self {
        Self { text, quoted_from: 0, is_data: true }
    }

    pub fn is_bare(&self) -> bool {
        self.quoted_from > self.text.len()
    }

    pub fn is_flag(&self) -> bool {
        self.text.starts_with("--") && self.quoted_from > self.text.find('=').unwrap_or(self.text.len())
    }
}

impl Field {
    /// Whether its flag needs no value.
    pub fn is_switch(&self) -> bool {
        JsonTypes { null: false, ..self.types }.names() == ["boolean"]
    }
}

/// The fields that the flags set, and the other words.
pub fn parse<'w>(
    words: &'w [Word],
    fields: &[Field],
    value_of: &dyn Fn(&Word, &Field) -> Result<Value>,
) -> Result<(Map<String, Value>, Vec<&'w Word>)> {
    let (mut input, mut others) = (Map::new(), Vec::new());
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        let Some(flag) = word.text.get(2..).filter(|_| word.is_flag()) else {
            others.push(word);
            continue;
        };
        let (name, attached) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let negated = name.strip_prefix("no-").and_then(|name| find(name, fields)).filter(|field| field.types.boolean);
        let (field, value) = match (find(name, fields), negated, attached) {
            (Some(field), _, Some(value)) => {
                (field, &Word { text: value.into(), quoted_from: word.quoted_from - (name.len() + 3), ..*word })
            }
            (Some(field), _, None) if field.is_switch() => (
                field,
                &words
                    .next_if(|next| matches!(next.text.as_str(), "true" | "false"))
                    .map_or(Word::bare("true"), Word::clone),
            ),
            (Some(field), _, None) => {
                let word = &word.text;
                let missing =
                    || invalid(format!("`{word}` needs a value; write one that starts with `--` as `{word}=VALUE`"));
                (field, words.next_if(|next| !next.is_flag()).ok_or_else(missing)?)
            }
            (None, Some(field), None) => (field, &Word::bare("false")),
            (None, ..) => return Err(unknown(name, fields)),
        };
        match (input.get_mut(&field.name), value_of(value, field)?) {
            (None, value) => drop(input.insert(field.name.clone(), value)),
            (Some(Value::Array(all)), value) if value.is_array() || field.types.array => all.extend(items(value)),
            (Some(earlier), value) if field.types.array => {
                *earlier = [items(earlier.take()), items(value)].concat().into();
            }
            (Some(_), _) => return Err(invalid(format!("`--{name}` is given twice"))),
        }
    }
    Ok((input, others))
}

/// Those of a list. Any other value is the one item.
pub fn items(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { vec![value] }
}

fn find<'a>(name: &str, fields: &'a [Field]) -> Option<&'a Field> {
    fields
        .iter()
        .find(|field| field.name == name)
        .or_else(|| fields.iter().find(|field| kebab_case(&field.name) == name))
}

pub fn kebab_case(name: &str) -> String {
    let mut kebab = String::new();
    let mut after_lower = false;
    for c in name.chars() {
        kebab.extend((after_lower && c.is_uppercase()).then_some('-'));
        kebab.extend(if c == '_' { '-' } else { c }.to_lowercase());
        after_lower = c.is_lowercase();
    }
    kebab
}

/// Text stays text where the schema takes a string. Text of the wrong type is left for the schema to refuse.
pub fn convert(text: &str, field: &Field) -> Value {
    let typed = |types: JsonTypes| {
        let parsed = serde_json::from_str(text).ok().filter(|value| types.accepts(value));
        parsed.filter(|value: &Value| !value.is_string() && (!types.string || types == JsonTypes::ANY))
    };
    match typed(field.types) {
        Some(value) => value,
        None if field.types.array && !field.types.string => {
            [typed(field.item_types).unwrap_or_else(|| text.into())].into()
        }
        None => text.into(),
    }
}

fn unknown(name: &str, fields: &[Field]) -> Error {
    let advice = match text::nearest(name, fields.iter().map(|field| field.name.as_str())) {
        Some(nearest) => format!("did you mean `--{}`?", kebab_case(nearest)),
        None => "`skillcell run SKILL --help` lists its fields".to_owned(),
    };
    invalid(format!("`--{name}` is neither an option nor a field of the skill; {advice}"))
}
