//! From a command's words to the fields of an input.

use serde_json::{Map, Value};
use skillcell_contract::flags::{self, Word};
use skillcell_contract::{Field, JsonTypes, Result, text};

use super::words::{broken_json, starts_as_json};
use super::{invalid, windows};

/// The fields that are not `given`, in the order in which bare arguments fill them.
fn open_fields<'f>(fields: &'f [Field], given: &Map<String, Value>) -> Vec<&'f Field> {
    let mut open: Vec<&Field> = fields.iter().filter(|field| !given.contains_key(&field.name)).collect();
    open.retain(|field| field.required || !field.is_switch());
    open.sort_by_key(|field| !field.required);
    open
}

fn is_list(field: &Field) -> bool {
    field.types.array && !field.types.string
}

pub(super) fn usage(fields: &[Field], given: &Map<String, Value>) -> String {
    let bare = open_fields(fields, given).into_iter().map(|field| {
        let name = format!("{}{}", flags::kebab_case(&field.name), if is_list(field) { "…" } else { "" });
        if field.required { format!("<{name}>") } else { format!("[{name}]") }
    });
    let switches = fields.iter().filter(|field| field.is_switch() && !field.required);
    Vec::from_iter(bare.chain(switches.map(|field| format!("[--{}]", flags::kebab_case(&field.name))))).join(" ")
}

pub(super) fn value_of(word: &Word, field: &Field, is_local: bool) -> Result<Value> {
    let takes_text = field.types.string || is_list(field) && field.item_types.string && !word.text.starts_with('[');
    let is_typed_json = field.types == JsonTypes::ANY && !word.is_data && starts_as_json(&word.text);
    if (is_typed_json || !takes_text && (starts_as_json(&word.text) || field.types.object))
        && let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(&word.text)
    {
        return Err(broken_json(&word.text, &error));
    }
    let home = word.text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let path = match home.zip(std::env::home_dir()) {
        _ if !is_local => None,
        Some((rest, home)) if word.quoted_from > 1 => Some(format!("{}{rest}", home.display())),
        _ if !windows::is_path(&word.text) => None,
        _ if field.path.is_none() => windows::to_linux(&word.text).ok().filter(|_| word.is_bare()),
        _ => Some(
            windows::to_linux(&word.text)
                .map_err(|cause| invalid(format!("cannot use `{}`: {cause}", text::shorten(&word.text, 200))))?,
        ),
    };
    Ok(flags::convert(path.as_deref().unwrap_or(&word.text), field))
}

/// Adds flags, `name=value` pairs, one JSON object, and then bare arguments.
pub(super) fn fill(input: &mut Map<String, Value>, words: &[Word], fields: &[Field], is_local: bool) -> Result<()> {
    let as_flag = |word: &Word| match word.text.split_once('=') {
        Some((name, _)) if word.quoted_from > name.len() && fields.iter().any(|field| field.name == name) => {
            Word { text: format!("--{}", word.text), quoted_from: word.quoted_from.saturating_add(2), ..*word }
        }
        _ => word.clone(),
    };
    let (before, after) =
        words.split_at(words.iter().position(|it| it.text == "--" && it.is_bare()).unwrap_or(words.len()));
    // A flag's value may look like a pair.
    let is_value = |at: usize| at > 0 && before[at - 1].is_flag() && !before[at - 1].text.contains('=');
    let before: Vec<Word> =
        before.iter().enumerate().map(|(at, it)| if is_value(at) { it.clone() } else { as_flag(it) }).collect();
    let (named, mut bare) = flags::parse(&before, fields, &|word, field| value_of(word, field, is_local))?;
    bare.extend(after.iter().skip(1));
    if let [only] = bare[..]
        && let Some(whole) = whole_input(only, fields, open_fields(fields, input).first().copied())?
    {
        input.extend(whole);
        bare.clear();
    }
    input.extend(named);

    let open = open_fields(fields, input);
    let mut rest = &bare[..];
    for (place, field) in open.iter().enumerate() {
        // A list leaves one argument for each required field after it.
        let reserved = open[place + 1..].iter().filter(|field| field.required).count();
        let is_sentence = open.len() == 1 && field.types.string && field.path.is_none();
        let count = if is_list(field) || is_sentence { rest.len().saturating_sub(reserved).max(1) } else { 1 };
        let Some((taken, left)) = rest.split_at_checked(count) else { break };
        let mut values = taken.iter().map(|word| value_of(word, field, is_local));
        let value = match taken {
            [_] => values.next().transpose()?.unwrap_or_default(),
            _ if is_list(field) => values.collect::<Result<Vec<_>>>()?.into_iter().flat_map(flags::items).collect(),
            _ => Vec::from_iter(taken.iter().map(|word| word.text.as_str())).join(" ").into(),
        };
        input.insert(field.name.clone(), value);
        rest = left;
    }
    rest.first().map_or(Ok(()), |extra| {
        Err(invalid(format!(
            "no field is left for `{}`; put text that has spaces in quotes",
            text::shorten(&extra.text, 80)
        )))
    })
}

/// A lone JSON object is the input itself, unless it suits the first open field better.
fn whole_input(word: &Word, fields: &[Field], first: Option<&Field>) -> Result<Option<Map<String, Value>>> {
    if word.is_data || !word.text.starts_with('{') || !starts_as_json(&word.text) {
        return Ok(None);
    }
    let object: Map<String, Value> =
        serde_json::from_str(&word.text).map_err(|error| broken_json(&word.text, &error))?;
    let names_fields = object.keys().any(|key| fields.iter().any(|field| field.name == *key));
    Ok(Some(object).filter(|object| {
        names_fields || first.is_none_or(|it| !it.types.object && (object.is_empty() || word.is_bare()))
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn input_of(line: &str) -> Result<Value> {
        let none = JsonTypes {
            null: false,
            boolean: false,
            number: false,
            is_whole: false,
            string: false,
            array: false,
            object: false,
        };
        let text = JsonTypes { string: true, ..none };
        let fields = [
            ("text", text),
            ("maxCount", JsonTypes { number: true, ..none }),
            ("tags", JsonTypes { array: true, ..none }),
            ("loud", JsonTypes { boolean: true, ..none }),
            ("any", JsonTypes::ANY),
        ];
        let fields = fields.map(|(name, types)| {
            let (name, required) = (name.to_owned(), name == "text");
            Field { name, types, item_types: text, description: None, default: None, required, path: None }
        });
        let mut input = Map::new();
        fill(&mut input, &crate::slash::words::split(line)?, &fields, false)?;
        Ok(input.into())
    }

    #[test]
    fn a_repeated_flag_adds_to_its_list_without_copying_it() {
        assert_eq!(input_of(&"--any=x ".repeat(50_000)).unwrap()["any"], json!(vec!["x"; 50_000]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(512) })]

        #[test]
        fn every_way_to_write_an_input_gives_that_input(
            text in r#"x(--loud|tags=|[ \n'"\\$={}\[é]){0,5}"#,
            count: i32,
            tags in prop::collection::vec(r#"x[ '"\\=é]{0,3}"#, 1..4),
        ) {
            let input = json!({ "text": text, "maxCount": count, "tags": tags });
            let quote = |text: &String| format!("'{}'", text.replace('\'', r"'\''"));
            let each = |start: &str| String::from_iter(tags.iter().map(|tag| format!(" {start}{}", quote(tag))));
            let text = quote(&text);
            for line in [
                input.to_string(),
                format!("{text} {count}{}", each("")),
                format!("--max-count {count}{} \\\n --text {text}", each("--tags ")),
                format!("maxCount={count} --text={text} tags={}", input["tags"]),
                format!("{} -- {text} {count}", each("--tags=")),
            ] {
                prop_assert_eq!(&input_of(&line).unwrap(), &input, "{}", line);
            }
        }

        #[test]
        fn any_line_fills_fields_or_is_refused(line in r#"(--|no-|text|tags|loud|any|true|\{"text":1\}|\["a"\]|[ ='"\\{\[1é]){0,10}"#) {
            prop_assert!(input_of(&line).err().is_none_or(|error| error.code == skillcell_contract::ErrorCode::InvalidInput));
        }
    }
}
