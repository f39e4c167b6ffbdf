//! A schema with its references resolved, to be walked keyword by keyword.

use std::collections::{HashMap, HashSet};
use std::ptr::from_ref;

use referencing::{Draft, Registry};
use serde_json::Value;
use skillcell_contract::Schema;
use skillcell_contract::text::pointer_step;

/// Keywords with a subschema, or a list of them, that describes a value or a part of it.
const DESCRIBING: [&str; 12] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "else",
    "if",
    "items",
    "oneOf",
    "prefixItems",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// The same, with a subschema for each name.
const BY_NAME: [&str; 3] = ["properties", "patternProperties", "dependentSchemas"];

pub(crate) struct Graph<'a> {
    pub root: &'a Value,
    /// Every subschema that a value can meet, but for the conditions of `if`.
    pub reachable: Vec<&'a Value>,
    places: HashMap<*const Value, (String, &'a Value)>,
    targets: HashMap<*const Value, &'a Value>,
}

pub(crate) fn list<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn members<'a>(schema: &'a Value, keyword: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    schema[keyword].as_object().into_iter().flatten()
}

/// The types that a subschema states itself.
pub(crate) fn types(schema: &Value) -> Vec<&str> {
    schema["type"].as_str().into_iter().chain(list(schema, "type").iter().filter_map(Value::as_str)).collect()
}

impl<'a> Graph<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        let root = schema.document();
        let mut graph = Self { root, reachable: Vec::new(), places: HashMap::new(), targets: HashMap::new() };
        graph.index(root, String::new());
        graph.follow(&schema.base_uri()).expect("a schema that was compiled has valid references");
        graph
    }

    pub fn pointer(&self, schema: &Value) -> &str {
        self.places.get(&from_ref(schema)).map_or("", |(pointer, _)| pointer)
    }

    pub fn target(&self, schema: &Value) -> Option<&'a Value> {
        self.targets.get(&from_ref(schema)).copied()
    }

    /// It, and what its references and `allOf` add.
    pub fn with_all(&self, schema: &'a Value) -> Vec<&'a Value> {
        let (mut all, mut next) = (vec![schema], 0);
        while let Some(&schema) = all.get(next) {
            for added in self.target(schema).into_iter().chain(list(schema, "allOf")) {
                all.extend(all.iter().all(|known| !std::ptr::eq(*known, added)).then_some(added));
            }
            next += 1;
        }
        all
    }

    fn index(&mut self, value: &'a Value, pointer: String) {
        match value {
            Value::Object(members) => {
                members.iter().for_each(|(key, member)| self.index(member, pointer.clone() + &pointer_step(key)))
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(at, item)| self.index(item, format!("{pointer}/{at}")))
            }
            Value::Bool(_) => {}
            _ => return,
        }
        self.places.insert(from_ref(value), (pointer, value));
    }

    fn follow(&mut self, base: &str) -> Result<(), referencing::Error> {
        let draft = Draft::default().detect(self.root);
        let registry = Registry::new().draft(draft).add(base, self.root)?.prepare()?;
        let resolver = registry
            .resolver(referencing::uri::from_str(base)?)
            .in_subresource(draft.create_resource_ref(self.root))?;
        let (mut pending, mut seen) = (vec![(self.root, resolver, false)], HashSet::new());
        while let Some((schema, resolver, is_condition)) = pending.pop() {
            if !schema.is_object() || !seen.insert((from_ref(schema), is_condition)) {
                continue;
            }
            self.reachable.extend((!is_condition).then_some(schema));
            let reference =
                ["$ref", "$dynamicRef", "$recursiveRef"].iter().find_map(|keyword| schema[keyword].as_str());
            if let Some((target, resolver, _)) = reference.and_then(|to| resolver.lookup(to).ok()).map(|found| found.into_inner())
                // A reference to a meta-schema leads out of the document.
                && let Some(&(_, target)) = self.places.get(&from_ref(target))
            {
                self.targets.insert(from_ref(schema), target);
                pending.push((target, resolver, is_condition));
            }
            for (keyword, value) in schema.as_object().into_iter().flatten().rev() {
                let children: Vec<&Value> = match value {
                    Value::Object(named) if BY_NAME.contains(&keyword.as_str()) => named.values().collect(),
                    Value::Array(items) if DESCRIBING.contains(&keyword.as_str()) => items.iter().collect(),
                    _ => DESCRIBING.contains(&keyword.as_str()).then_some(value).into_iter().collect(),
                };
                for child in children.into_iter().rev() {
                    let nested =
                        resolver.in_subresource(draft.create_resource_ref(child)).unwrap_or_else(|_| resolver.clone());
                    pending.push((child, nested, is_condition || keyword == "if"));
                }
            }
        }
        Ok(())
    }
}
