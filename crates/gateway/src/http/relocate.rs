//! Makes a schema work as a part of a larger document. Few OpenAPI tools follow `$id` or anchors, so every reference
//! becomes a pointer from that document's root.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, utf8_percent_encode};
use reqwest::Url;
use serde_json::{Map, Value};
use skillcell_contract::text::pointer_step;

const ESCAPED: &AsciiSet = &skillcell_contract::text::ESCAPED_IN_URL.remove(b'$').remove(b'~');
/// Their values are data, whatever keys they have.
const DATA: [&str; 6] = ["const", "default", "dependentRequired", "enum", "example", "examples"];
/// Their keys are names, and their values schemas.
const NAMED: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];
const ANCHORS: [&str; 2] = ["$anchor", "$dynamicAnchor"];
const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

type Visit<'a> = dyn FnMut(&mut Map<String, Value>, &Url, &str) + 'a;

/// `place` is the pointer to where `schema` will be.
pub(super) fn relocate(schema: &mut Value, place: &str) {
    let id_key = if schema["$schema"].as_str().is_some_and(|draft| draft.contains("draft-04")) { "id" } else { "$id" };
    let base = Url::parse("skill://skill/folder/manifest").expect("it is a URL");
    let mut places = HashMap::new();
    walk(schema, &base, place, id_key, &mut |schema, base, pointer| {
        crate::drafts::respell(schema);
        let id = schema.get(id_key).and_then(Value::as_str);
        // Older drafts write an anchor as an id's fragment.
        let old_anchor = id.and_then(|id| Some(id.split_once('#')?.1));
        let anchors = ANCHORS.iter().filter_map(|key| schema.get(*key)?.as_str()).chain(old_anchor);
        for anchor in anchors.chain([""]) {
            places.entry((base.clone(), anchor.to_owned())).or_insert_with(|| pointer.to_owned());
        }
    });
    walk(schema, &base, place, id_key, &mut |schema, base, _| {
        for key in REFERENCES {
            let Some(mut target) = schema.get(key).and_then(|target| base.join(target.as_str()?).ok()) else {
                continue;
            };
            let fragment = target.fragment().unwrap_or_default().to_owned();
            target.set_fragment(None);
            let (anchor, rest) =
                if fragment.starts_with('/') { ("", fragment.as_str()) } else { (fragment.as_str(), "") };
            if let Some(found) = places.get(&(target, anchor.to_owned())) {
                schema.shift_remove(key);
                let rest = respelled(rest);
                schema.insert("$ref".into(), format!("#{}{rest}", utf8_percent_encode(found, ESCAPED)).into());
            }
        }
        let is_spent = |key: &str| key == id_key || ANCHORS.contains(&key) || key == "$schema";
        schema.retain(|key, value| !(value.is_string() && is_spent(key)));
    });
}

/// A pointer to an item of an older draft's tuple, which has moved.
fn respelled(pointer: &str) -> String {
    let mut steps: Vec<&str> = pointer.split('/').collect();
    for index in 1..steps.len() {
        if steps[index - 1] == "items" && steps[index].parse::<usize>().is_ok() {
            steps[index - 1] = "prefixItems";
        }
    }
    steps.join("/")
}

/// Visits each schema before those in it, with the address that its references start from.
fn walk(value: &mut Value, base: &Url, pointer: &str, id_key: &str, visit: &mut Visit<'_>) {
    if let Value::Array(items) = value {
        let items = items.iter_mut().enumerate();
        return items.for_each(|(index, item)| walk(item, base, &format!("{pointer}/{index}"), id_key, visit));
    }
    let Value::Object(schema) = value else { return };
    let mut base = schema.get(id_key).and_then(|id| base.join(id.as_str()?).ok()).unwrap_or_else(|| base.clone());
    base.set_fragment(None);
    visit(schema, &base, pointer);
    for (key, member) in schema.iter_mut().filter(|(key, _)| !DATA.contains(&key.as_str())) {
        let pointer = format!("{pointer}{}", pointer_step(key));
        match member {
            Value::Object(named) if NAMED.contains(&key.as_str()) => {
                for (name, schema) in named {
                    walk(schema, &base, &format!("{pointer}{}", pointer_step(name)), id_key, visit);
                }
            }
            _ => walk(member, &base, &pointer, id_key, visit),
        }
    }
}
