//! Schemas from samples. A few samples show little, so a result's schema claims only what the code bears out too.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use skillcell_contract::JsonTypes;

use crate::sources::Sources;

const USUAL_LENGTH: usize = 4096;

fn items<'a>(values: &[&'a Value]) -> Vec<&'a Value> {
    values.iter().filter_map(|value| value.as_array()).flatten().collect()
}

/// Each key of any of them, in order, with its values.
fn by_key<'a>(values: &[&'a Value]) -> Vec<(&'a String, Vec<&'a Value>)> {
    let mut seen = BTreeSet::new();
    let keys = values.iter().filter_map(|value| value.as_object()).flat_map(Map::keys).filter(|key| seen.insert(*key));
    keys.map(|key| (key, values.iter().filter_map(|value| value.get(key)).collect())).collect()
}

/// `None` if they have several, or one is `null`, which may stand in for anything.
fn one_type(values: &[&Value]) -> Option<&'static str> {
    let first = JsonTypes::name_of(values.first()?);
    (first != "null" && values.iter().all(|value| JsonTypes::name_of(value) == first)).then_some(first)
}

pub(crate) fn closed_object(properties: Map<String, Value>, required: &[&String]) -> Value {
    let required = (!required.is_empty()).then(|| ("required", json!(required)));
    [("type", json!("object")), ("properties", properties.into())]
        .into_iter()
        .chain(required)
        .chain([("additionalProperties", json!(false))])
        .collect()
}

/// Closed and bounded. The author widens it.
pub(crate) fn input_schema(values: &[&Value]) -> Value {
    match one_type(values) {
        Some("object") => {
            let members = by_key(values);
            let required =
                Vec::from_iter(members.iter().filter(|(_, all)| all.len() == values.len()).map(|(key, _)| *key));
            closed_object(members.iter().map(|(key, all)| ((*key).clone(), input_schema(all))).collect(), &required)
        }
        Some("array") => json!({ "type": "array", "items": input_schema(&items(values)) }),
        Some("string") => {
            let longest = values.iter().filter_map(|value| value.as_str()).map(str::len).max().unwrap_or(0);
            json!({ "type": "string", "maxLength": (2 * longest).next_power_of_two().max(USUAL_LENGTH) })
        }
        Some("number") if values.iter().all(|value| value.is_i64()) => json!({ "type": "integer" }),
        Some(kind) => json!({ "type": kind }),
        None => json!({}),
    }
}

/// A key that the code does not have in it came from the data, and the next result has others.
pub(crate) fn output_schema(values: &[&Value], sources: &Sources, is_root: bool) -> Value {
    let mut schema = one_type(values).map_or_else(|| json!({}), |kind| json!({ "type": kind }));
    let members = by_key(values);
    match one_type(values) {
        Some("object") if !members.is_empty() && members.iter().all(|(key, _)| sources.mention(key)) => {
            schema["properties"] =
                members.iter().map(|(key, all)| ((*key).clone(), output_schema(all, sources, false))).collect();
            let required =
                Vec::from_iter(members.iter().filter(|(_, all)| all.len() == values.len()).map(|(key, _)| *key));
            if is_root && !required.is_empty() {
                schema["required"] = json!(required);
            }
        }
        Some("array") if one_type(&items(values)).is_some() => {
            schema["items"] = output_schema(&items(values), sources, false)
        }
        _ => {}
    }
    schema
}
