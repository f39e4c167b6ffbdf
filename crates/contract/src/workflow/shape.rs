//! What is known of a value before anything has run.

use std::collections::HashSet;

use serde_json::Value;

use crate::schema::{NodeId, Outline};
use crate::{JsonTypes, Schema, text};

#[derive(Clone)]
pub(super) enum Shape<'a> {
    Typed(JsonTypes),
    Described(&'a Outline, NodeId),
    List(Box<Self>),
    Either(Vec<Self>),
}

/// A key that a shape does not have.
#[derive(Default)]
pub(super) struct Unlisted<'a> {
    /// Whether a value could not have it either.
    pub is_closed: bool,
    pub listed: Vec<&'a str>,
}

impl<'a> Unlisted<'a> {
    pub fn nearest(&self, key: &str) -> Option<&'a str> {
        text::nearest(key, self.listed.iter().copied())
    }

    pub fn advice(&self, key: &str) -> String {
        match self.nearest(key) {
            Some(nearest) => format!("Did you mean `{nearest}`?"),
            None if self.listed.is_empty() => "It has no fields.".into(),
            None => format!("Its fields are {}.", text::shorten(&self.listed.join(", "), 500)),
        }
    }
}

impl<'a> Shape<'a> {
    pub const ANY: Self = Self::Typed(JsonTypes::ANY);

    pub fn named(name: &str) -> Self {
        Self::Typed(JsonTypes::from_names(|other| other == name))
    }

    pub fn of_value(value: &Value) -> Self {
        Self::named(crate::schema::type_name(value))
    }

    pub fn of_schema(schema: Option<&'a Schema>) -> Self {
        schema.map_or(Self::ANY, |schema| Self::Described(&schema.outline, Outline::ROOT))
    }

    fn either(mut shapes: Vec<Self>) -> Self {
        // Or the alternatives of a recursive schema would multiply with each key.
        let mut seen = HashSet::new();
        shapes = (shapes.into_iter().flat_map(|it| if let Self::Either(inner) = it { inner } else { vec![it] }))
            .filter(|shape| shape.identity().is_none_or(|identity| seen.insert(identity)))
            .collect();
        if shapes.len() == 1 { shapes.remove(0) } else { Self::Either(shapes) }
    }

    fn identity(&self) -> Option<(*const Outline, NodeId)> {
        if let Self::Described(outline, id) = self { Some((*outline, *id)) } else { None }
    }

    pub fn types(&self) -> JsonTypes {
        match self {
            Self::Typed(types) => *types,
            Self::Described(outline, id) => outline.types(*id),
            Self::List(_) => Self::named("array").types(),
            Self::Either(shapes) => {
                let names: Vec<&str> = shapes.iter().flat_map(|shape| shape.types().names()).collect();
                JsonTypes::from_names(|name| names.contains(&name))
            }
        }
    }

    /// As in "it is a string or null".
    pub fn describe(&self) -> String {
        let with_article = |name: &str| match name {
            "null" => name.into(),
            "array" => "a list".into(),
            "object" => "an object".into(),
            _ => format!("a {name}"),
        };
        self.types().names().into_iter().map(with_article).collect::<Vec<String>>().join(" or ")
    }

    pub fn overlaps(&self, other: &Shape<'_>) -> bool {
        let theirs = other.types().names();
        self.types().names().iter().any(|name| theirs.contains(name))
    }

    /// The only values that it can have, if its schema lists them.
    pub fn choices(&self) -> Option<&'a [Value]> {
        let Self::Described(outline, id) = self else { return None };
        outline.applying(&[*id], |_| false).into_iter().find_map(|node| node.values.as_deref())
    }

    /// The fields that every value must be given.
    pub fn required(&self) -> Vec<&'a str> {
        let Self::Described(outline, id) = self else { return Vec::new() };
        let has_default = |name: &&str| {
            let mut fields = outline.applying(&[*id], |_| true).into_iter().flat_map(|node| &node.properties);
            fields.any(|(own, field)| own == name && outline.default_of(*field).is_some())
        };
        let required = outline.applying(&[*id], |_| false).into_iter().flat_map(|node| &node.required);
        required.map(String::as_str).filter(|name| !has_default(name)).collect()
    }

    /// At a place in a list, or with `None` at any.
    pub fn item(&self, place: Option<usize>) -> Self {
        match self {
            Self::Typed(_) => Self::ANY,
            Self::List(item) => (**item).clone(),
            Self::Either(shapes) => {
                Self::either(shapes.iter().filter(|it| it.types().array).map(|it| it.item(place)).collect())
            }
            Self::Described(outline, id) => {
                let items = outline.applying(&[*id], |_| true).into_iter().flat_map(|node| match place {
                    Some(place) => Vec::from_iter(node.leading_items.get(place).copied().or(node.other_items)),
                    None => node.leading_items.iter().copied().chain(node.other_items).collect(),
                });
                let items: Vec<Self> = items.map(|item| Self::Described(outline, item)).collect();
                if items.is_empty() { Self::ANY } else { Self::either(items) }
            }
        }
    }

    /// An object whose schema names no field at all may have any.
    pub fn member(&self, key: &str) -> Result<Self, Unlisted<'a>> {
        let types = self.types();
        if let Some(place) = key.parse().ok().filter(|_| types.array) {
            return Ok(self.item(Some(place)));
        }
        match self {
            _ if !types.object => Err(Unlisted { is_closed: true, listed: Vec::new() }),
            Self::Typed(_) | Self::List(_) => Ok(Self::ANY),
            Self::Either(shapes) => {
                let (mut found, mut all) = (Vec::new(), Unlisted { is_closed: true, listed: Vec::new() });
                for member in shapes.iter().map(|shape| shape.member(key)) {
                    match member {
                        Ok(shape) => found.push(shape),
                        Err(Unlisted { is_closed, listed }) => {
                            all.is_closed &= is_closed;
                            all.listed.extend(listed);
                        }
                    }
                }
                if found.is_empty() { Err(all) } else { Ok(Self::either(found)) }
            }
            Self::Described(outline, id) => Self::property(outline, *id, key),
        }
    }

    fn property(outline: &'a Outline, id: NodeId, key: &str) -> Result<Self, Unlisted<'a>> {
        let (nodes, name) = (outline.applying(&[id], |_| true), Value::from(key));
        let is_false = |id: &NodeId| outline.nodes[*id].values.as_ref().is_some_and(Vec::is_empty);
        let named = nodes.iter().flat_map(|node| &node.properties);
        let patterns = nodes.iter().flat_map(|node| &node.pattern_properties).filter(|(it, _)| it.is_valid(&name));
        let mut found: Vec<NodeId> =
            named.clone().filter(|(own, _)| own == key).map(|it| it.1).chain(patterns.map(|it| it.1)).collect();
        if found.is_empty() {
            found.extend(nodes.iter().filter_map(|node| node.other_properties).filter(|id| !is_false(id)));
        }
        if !found.is_empty() {
            return Ok(Self::either(found.into_iter().map(|id| Self::Described(outline, id)).collect()));
        }
        let always = outline.applying(&[id], |_| false);
        let is_closed = always.iter().any(|node| node.other_properties.as_ref().is_some_and(is_false));
        let listed: Vec<&str> = named.map(|(name, _)| name.as_str()).collect();
        let is_required = nodes.iter().flat_map(|node| &node.required).any(|name| name == key);
        if !is_closed && (listed.is_empty() || is_required) {
            Ok(Self::ANY)
        } else {
            Err(Unlisted { is_closed, listed })
        }
    }

    /// Why no value of this shape is one that `wanted` takes. It completes "`.x` ".
    pub fn clash(&self, wanted: &Shape<'_>, depth: usize) -> Option<String> {
        if !self.overlaps(wanted) {
            return Some(format!("is {}, where {} is needed", self.describe(), wanted.describe()));
        }
        if let Some((own, taken)) = self.choices().zip(wanted.choices())
            && !own
                .iter()
                .any(|value| taken.iter().any(|it| crate::schema::canonical(it) == crate::schema::canonical(value)))
        {
            return Some(format!("is never one of {}", text::shorten(&Value::from(taken).to_string(), 200)));
        }
        let depth = depth.checked_sub(1)?;
        match self.types().names()[..] {
            ["array"] => self.item(None).clash(&wanted.item(None), depth).map(|why| format!("has an item that {why}")),
            ["object"] => wanted.required().into_iter().find_map(|name| match self.member(name) {
                Ok(own) => own.clash(&wanted.member(name).ok()?, depth).map(|why| format!("has `{name}`, which {why}")),
                Err(_) => Some(format!("has no field `{name}`, which is required")),
            }),
            _ => None,
        }
    }
}
