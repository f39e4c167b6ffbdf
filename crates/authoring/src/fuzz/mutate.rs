//! Changes a value so that it breaks one keyword.

use serde_json::{Value, json};

use super::generate::Generator;
use crate::graph::{list, members, types};

pub(super) const UNKNOWN_FIELD: &str = "unknown field";
/// A limit beyond this is not put to the test.
const LARGEST: usize = 1 << 20;
/// Valid in no format.
const JUNK: &str = "( \\ {";

pub(super) fn replaced(input: &Value, pointer: &str, value: Value) -> Value {
    let mut input = input.clone();
    input.pointer_mut(pointer).into_iter().zip([value]).for_each(|(slot, value)| *slot = value);
    input
}

fn resized<T: Clone>(items: impl IntoIterator<Item = T>, filler: T, length: usize) -> Vec<T> {
    let items = Vec::from_iter(items);
    items.iter().cycle().cloned().chain(std::iter::repeat(filler)).take(length).collect()
}

/// Also says whether the new value is sure to break it. `None` if this value cannot be made to.
pub(super) fn broken(
    keyword: &str,
    limit: &Value,
    schema: &Value,
    value: &Value,
    generator: &mut Generator<'_>,
) -> Option<(Value, bool)> {
    let size = limit.as_f64().map(|size| size as usize).filter(|size| *size < LARGEST);
    let size = || if keyword.starts_with("min") { size?.checked_sub(1) } else { Some(size? + 1) };
    let beyond = |direction: f64| match limit.as_i64() {
        Some(whole) if whole.unsigned_abs() < 1 << 53 => Some(json!(whole + direction as i64)),
        _ => limit
            .as_f64()
            .map(|bound| json!(bound + direction * (bound.abs() * 1e-6).max(1.0)))
            .filter(Value::is_number),
    };
    let mut is_sure = true;
    let broken = match (keyword, value) {
        ("type", _) => {
            let others = [
                ("string", json!("text")),
                ("number", json!(0.5)),
                ("array", json!([])),
                ("boolean", json!(true)),
                ("object", json!({})),
            ];
            let stated = types(&json!({ "type": limit })).join(" ");
            generator.random.choice(Vec::from_iter(others.into_iter().filter(|(kind, _)| !stated.contains(kind))))?.1
        }
        ("enum" | "const", _) => {
            let allowed = if keyword == "enum" { limit.as_array()?.as_slice() } else { std::slice::from_ref(limit) };
            let near = [
                value.as_str().map(|text| json!(format!("{text}x"))),
                value.as_f64().map(|_| json!(-987_654)),
                value.as_bool().map(|it| json!(!it)),
            ];
            near.into_iter().flatten().chain([json!(JUNK)]).find(|other| !allowed.contains(other))?
        }
        ("not", _) => {
            is_sure = false;
            let mut filled = value.clone();
            let names = list(limit, "required").iter().filter_map(Value::as_str);
            filled
                .as_object_mut()
                .into_iter()
                .zip([names])
                .for_each(|(members, names)| members.extend(names.map(|name| (name.to_owned(), json!(1)))));
            limit.get("const").or(list(limit, "enum").first()).cloned().unwrap_or(filled)
        }
        ("minimum", Value::Number(_)) => beyond(-1.0)?,
        ("maximum", Value::Number(_)) => beyond(1.0)?,
        ("exclusiveMinimum" | "exclusiveMaximum", Value::Number(_)) => limit.as_number()?.clone().into(),
        ("multipleOf", Value::Number(_)) => json!(limit.as_f64()? * 1.5),
        ("minLength" | "maxLength", Value::String(text)) => {
            String::from_iter(resized(text.chars(), 'a', size()?)).into()
        }
        ("pattern", Value::String(text)) => {
            let others = [
                format!("{text} !"),
                format!("! {text}"),
                format!("{text}\0"),
                format!("{text}\n"),
                JUNK.into(),
                "a".into(),
                "0".into(),
                String::new(),
            ];
            let known = others
                .iter()
                .find(|other| generator.patterns.matches(limit.as_str().unwrap_or_default(), other) == Some(false));
            // The library here and the validator's differ in small things, such as what `.` matches.
            is_sure = known.is_some() && schema.get("pattern").is_none();
            known.or_else(|| generator.random.choice(&others))?.as_str().into()
        }
        ("format", Value::String(_)) => JUNK.into(),
        ("minItems" | "maxItems", Value::Array(items)) => {
            resized(items.iter().take(1).cloned(), json!(1), size().filter(|size| *size < 20_000)?).into()
        }
        ("uniqueItems", Value::Array(items)) => {
            resized([items.first()?.clone()], Value::Null, items.len().max(2)).into()
        }
        ("contains", Value::Array(_)) if schema["minContains"] != 0 => json!([]),
        (_, Value::Object(object)) => {
            let mut object = object.clone();
            match keyword {
                // A default in another part of the schema would fill the gap.
                "required" => {
                    is_sure = object.shift_remove(limit.as_str()?).is_some() && schema.get("required").is_none()
                }
                "dependentRequired" => {
                    let (_, needed) = members(schema, keyword).find(|(name, _)| object.contains_key(*name))?;
                    object.shift_remove(needed[0].as_str()?);
                    is_sure = false;
                }
                "minProperties" => (object, is_sure) = (object.into_iter().take(size()?).collect(), false),
                "maxProperties" => object.extend(
                    (0..size().filter(|size| *size < 20_000)?).map(|number| (format!("field{number}"), json!(1))),
                ),
                "additionalProperties" | "unevaluatedProperties" | "propertyNames" => {
                    is_sure = keyword == "additionalProperties" && schema.get("patternProperties").is_none();
                    object.insert(
                        if keyword == "propertyNames" { JUNK.repeat(60) } else { UNKNOWN_FIELD.into() },
                        json!(1),
                    );
                }
                _ => return None,
            }
            object.into()
        }
        _ => return None,
    };
    Some((broken, is_sure))
}
