//! The top-level fields of a schema, for interfaces that take input as text.

use std::collections::HashSet;

use serde_json::Value;

use super::PathAccess;
use super::outline::{NodeId, Outline};

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub types: JsonTypes,
    /// The types of its items, if it is an array.
    pub item_types: JsonTypes,
    pub description: Option<String>,
    pub default: Option<Value>,
    pub required: bool,
    /// What it, or each of its items, grants.
    pub path: Option<PathAccess>,
}

/// The types that a schema may accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JsonTypes {
    pub null: bool,
    pub boolean: bool,
    pub number: bool,
    /// Whether those numbers must be integers.
    pub is_whole: bool,
    pub string: bool,
    pub array: bool,
    pub object: bool,
}

impl JsonTypes {
    pub const ANY: Self =
        Self { null: true, boolean: true, number: true, is_whole: false, string: true, array: true, object: true };

    pub(crate) fn from_names(has: impl Fn(&str) -> bool) -> Self {
        Self {
            null: has("null"),
            boolean: has("boolean"),
            number: has("number") || has("integer"),
            is_whole: has("integer") && !has("number"),
            string: has("string"),
            array: has("array"),
            object: has("object"),
        }
    }

    pub fn names(self) -> Vec<&'static str> {
        let all = [
            (self.string, "string"),
            (self.number, "number"),
            (self.boolean, "boolean"),
            (self.array, "array"),
            (self.object, "object"),
            (self.null, "null"),
        ];
        all.into_iter().filter(|(accepted, _)| *accepted).map(|(_, name)| name).collect()
    }

    /// For people, as in `string|integer`.
    pub fn spelling(self) -> String {
        self.names().join("|").replace("number", if self.is_whole { "integer" } else { "number" })
    }

    pub fn name_of(value: &Value) -> &'static str {
        type_name(value)
    }

    pub fn accepts(self, value: &Value) -> bool {
        self.names().contains(&type_name(value))
    }

    /// What the schema's own `type`, `enum` or `const` allows.
    pub(super) fn of_schema(schema: &Value) -> Option<Self> {
        let names: Vec<&str> = match (&schema["type"], &schema["enum"], schema.get("const")) {
            (Value::String(name), ..) => vec![name],
            (Value::Array(names), ..) => names.iter().filter_map(Value::as_str).collect(),
            (_, Value::Array(values), _) => values.iter().map(type_name).collect(),
            (.., constant) => vec![type_name(constant?)],
        };
        Some(Self::from_names(|name| names.contains(&name)))
    }
}

pub(crate) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

impl Outline {
    /// The types that a subschema states itself, or else those that its alternatives state.
    pub fn types(&self, id: NodeId) -> JsonTypes {
        let stated = |alternatives: bool| {
            let nodes = self.applying(&[id], |branch| alternatives && branch.is_alternative());
            nodes.into_iter().filter_map(|node| node.types).collect::<Vec<_>>()
        };
        stated(false).first().copied().unwrap_or_else(|| {
            let names: Vec<&str> = stated(true).into_iter().flat_map(JsonTypes::names).collect();
            JsonTypes::from_names(|name| names.is_empty() || names.contains(&name))
        })
    }

    pub fn path_fields(&self) -> Vec<(String, PathAccess)> {
        let widest = |id: NodeId| {
            let (mut pending, mut seen) = (vec![id], HashSet::from([id]));
            let mut access = None;
            while let Some(node) = pending.pop().map(|id| &self.nodes[id]) {
                access = access.max(node.path);
                pending.extend(node.children().filter(|child| self.nodes[*child].leads_to_path && seen.insert(*child)));
            }
            access
        };
        let members = self.applying(&[Self::ROOT], |_| true).into_iter().flat_map(|node| {
            let unnamed = node.pattern_properties.iter().map(|(_, id)| *id).chain(node.other_properties);
            node.properties.iter().map(|(name, id)| (name.as_str(), *id)).chain(unnamed.map(|id| ("*", id)))
        });
        members.filter_map(|(name, id)| Some((name.to_owned(), widest(id)?))).collect()
    }

    pub fn fields(&self) -> Vec<Field> {
        let unconditional = self.applying(&[Self::ROOT], |_| false);
        let mut fields: Vec<Field> = Vec::new();
        for (name, id) in self.applying(&[Self::ROOT], |_| true).into_iter().flat_map(|node| &node.properties) {
            if fields.iter().any(|field| field.name == *name) {
                continue;
            }
            let nodes = self.applying(&[*id], |_| true);
            let items = nodes.iter().find_map(|node| node.other_items);
            let item_nodes = self.applying(items.as_slice(), |_| true);
            let default = self.default_of(*id).cloned();
            fields.push(Field {
                name: name.clone(),
                types: self.types(*id),
                item_types: items.map_or(JsonTypes::ANY, |items| self.types(items)),
                description: nodes.iter().find_map(|node| node.description.clone()),
                required: default.is_none() && unconditional.iter().any(|node| node.required.contains(name)),
                default,
                path: nodes.iter().chain(&item_nodes).filter_map(|node| node.path).max(),
            });
        }
        fields
    }
}
