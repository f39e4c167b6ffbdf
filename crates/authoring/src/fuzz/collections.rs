//! Arrays and objects for a schema.

use serde_json::{Map, Value};
use skillcell_contract::text::pointer_step;

use super::generate::{AMPLE_VALUES, Generator, Part, Style, limits};
use crate::graph::{list, members};

impl<'a> Generator<'a> {
    pub fn array(&mut self, parts: &[Part<'a>], pointer: &str, style: Style) -> Value {
        let is_unique = parts.iter().any(|part| part.schema["uniqueItems"] == true);
        let leading = |schema: &'a Value| {
            Some(list(schema, "prefixItems")).filter(|it| !it.is_empty()).unwrap_or(list(schema, "items"))
        };
        let (least, most) = limits(parts, "minItems", "maxItems");
        let needs_one = parts.iter().any(|part| part.schema.get("contains").is_some());
        let length = self.size((least.max(needs_one.into()), most), 4, 200, style);
        let mut items = Vec::new();
        for _ in 0..length * if is_unique { 4 } else { 1 } {
            let (index, sites) = (items.len(), self.sites.len());
            let of_item = |&Part { schema, is_certain }: &Part<'a>| {
                let other = ["items", "additionalItems", "unevaluatedItems"]
                    .iter()
                    .filter_map(|key| schema.get(key))
                    .find(|it| !it.is_array());
                let own = leading(schema).get(index).or(other).map(|schema| Part { schema, is_certain });
                own.into_iter().chain(
                    schema.get("contains").filter(|_| index == 0).map(|schema| Part { schema, is_certain: false }),
                )
            };
            let below: Vec<_> = parts.iter().flat_map(of_item).collect();
            if index == length || below.iter().any(|part| *part.schema == false) {
                break;
            }
            let item = self.value(below, format!("{pointer}/{index}"), if index == 0 { style } else { Style::Any });
            if is_unique && items.contains(&item) { self.sites.truncate(sites) } else { items.push(item) }
        }
        items.into()
    }

    pub fn object(&mut self, parts: &[Part<'a>], pointer: &str, style: Style) -> Value {
        let names_in = |list: &[Value]| Vec::from_iter(list.iter().filter_map(Value::as_str).map(str::to_owned));
        let mut names: Vec<String> = parts.iter().flat_map(|part| names_in(list(part.schema, "required"))).collect();
        let (least, most) = limits(parts, "minProperties", "maxProperties");
        let declared =
            Vec::from_iter(parts.iter().flat_map(|part| members(part.schema, "properties")).map(|(name, _)| name));
        for name in &declared {
            let is_wanted = style == Style::Most || style == Style::Any && self.random.bool() || names.len() < least;
            names.extend(
                (is_wanted && !names.contains(name) && most.is_none_or(|most| names.len() < most))
                    .then(|| (*name).clone()),
            );
        }
        let is_map = declared.is_empty() && !pointer.is_empty()
            || parts.iter().any(|part| part.schema["additionalProperties"].is_object());
        let patterns = Vec::from_iter(
            parts.iter().flat_map(|part| members(part.schema, "patternProperties")).map(|(pattern, _)| pattern),
        );
        let room = (least.saturating_sub(names.len()), most.map(|most| most.saturating_sub(names.len())));
        for _ in
            0..if is_map || !patterns.is_empty() { self.size(room, 3, 20, style) } else { room.0.min(AMPLE_VALUES) }
        {
            let naming = Vec::from_iter(
                parts.iter().filter_map(|part| Some(Part { schema: part.schema.get("propertyNames")?, ..*part })),
            );
            let by_pattern =
                self.random.choice(&patterns).and_then(|pattern| self.patterns.make(pattern, 6, &mut self.random));
            let listed = naming
                .iter()
                .find_map(|part| self.random.choice(list(part.schema, "enum"))?.as_str())
                .map(str::to_owned);
            names.push(by_pattern.or(listed).unwrap_or_else(|| self.string(&naming, Style::Any)));
        }
        let dependents = parts
            .iter()
            .flat_map(|part| members(part.schema, "dependentRequired").chain(members(part.schema, "dependencies")));
        for (name, needed) in dependents {
            names.extend(
                needed.as_array().filter(|_| names.contains(name)).map(|needed| names_in(needed)).unwrap_or_default(),
            );
        }
        let mut object = Map::new();
        for name in names {
            let below: Vec<_> = parts.iter().flat_map(|part| self.of_member(*part, &name)).collect();
            if !object.contains_key(&name) && below.iter().all(|part| *part.schema != false) {
                let member = self.value(below, format!("{pointer}{}", pointer_step(&name)), style);
                object.insert(name, member);
            }
        }
        object.into()
    }

    fn of_member(&mut self, Part { schema, is_certain }: Part<'a>, name: &str) -> Vec<Part<'a>> {
        let matching = members(schema, "patternProperties")
            .filter(|(pattern, _)| self.patterns.matches(pattern, name) == Some(true));
        let mut schemas =
            Vec::from_iter(schema["properties"].get(name).into_iter().chain(matching.map(|(_, schema)| schema)));
        schemas.extend(schema.get("additionalProperties").filter(|_| schemas.is_empty()));
        schemas.into_iter().map(|schema| Part { schema, is_certain }).collect()
    }
}
