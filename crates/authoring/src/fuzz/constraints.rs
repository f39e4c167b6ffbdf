//! What a schema means to rule out, and which of that an invalid input has put to the test.

use std::collections::HashMap;
use std::ptr::from_ref;

use serde_json::Value;
use skillcell_contract::{json, text};

use super::generate::{Generator, Part, Site, nested};
use super::mutate::{self, UNKNOWN_FIELD, replaced};
use super::strings::known_formats;
use crate::brief;
use crate::graph::{Graph, list, types};
use crate::report::{Check, Layer, Verdict};

/// Each with the type that it is for, if it is for one.
const KEYWORDS: [(&str, &str); 24] = [
    ("type", ""),
    ("enum", ""),
    ("const", ""),
    ("not", ""),
    ("minimum", "number"),
    ("maximum", "number"),
    ("exclusiveMinimum", "number"),
    ("exclusiveMaximum", "number"),
    ("multipleOf", "number"),
    ("minLength", "string"),
    ("maxLength", "string"),
    ("pattern", "string"),
    ("format", "string"),
    ("minItems", "array"),
    ("maxItems", "array"),
    ("uniqueItems", "array"),
    ("contains", "array"),
    ("required", "object"),
    ("minProperties", "object"),
    ("maxProperties", "object"),
    ("additionalProperties", "object"),
    ("unevaluatedProperties", "object"),
    ("propertyNames", "object"),
    ("dependentRequired", "object"),
];
const MAX_TRIES: usize = 20;

struct Constraint<'a> {
    /// Into the schema.
    pointer: String,
    written: &'a str,
    /// Another keyword, if the one that is written is misspelt or is for another type.
    meant: &'static str,
    /// The keyword's value, or one name of `required`.
    limit: &'a Value,
    tries: usize,
    is_exercised: bool,
}

pub(super) struct Constraints<'a> {
    all: Vec<Constraint<'a>>,
    by_schema: HashMap<*const Value, Vec<usize>>,
    has_tried_depth: bool,
}

/// An input that should be refused.
pub(super) struct Mutant {
    pub input: Value,
    /// What it means if it is not.
    pub finding: Option<Check>,
    constraint: Option<usize>,
}

fn meant(written: &str, schema: &Value) -> Option<&'static str> {
    let folded = written.to_lowercase().replace(['_', '-'], "");
    let is_near = |known: &str| {
        known.to_lowercase() == folded
            || known.len() > 6 && strsim::damerau_levenshtein(&known.to_lowercase(), &folded) == 1
    };
    let (keyword, kind) = match KEYWORDS
        .iter()
        .find(|(known, _)| *known == written)
        .or_else(|| KEYWORDS.iter().find(|(known, _)| is_near(known)))
    {
        Some(found) => *found,
        None => [("minimum", "number"), ("maximum", "number")].into_iter().find(|(known, _)| known[..3] == folded)?,
    };
    let stated = Vec::from_iter(types(schema).into_iter().map(|kind| if kind == "integer" { "number" } else { kind }));
    if kind.is_empty() || stated.is_empty() || stated.contains(&kind) {
        return Some(keyword);
    }
    let for_stated = KEYWORDS.iter().filter(|(known, kind)| stated.contains(kind) && known[..3] == keyword[..3]);
    for_stated.map(|(known, _)| *known).find(|known| known.starts_with("min") || known.starts_with("max"))
}

impl<'a> Constraints<'a> {
    pub fn new(graph: &Graph<'a>) -> Self {
        let mut constraints = Self { all: Vec::new(), by_schema: HashMap::new(), has_tried_depth: false };
        for &schema in &graph.reachable {
            for (written, limit) in schema.as_object().into_iter().flatten() {
                let Some(meant) = meant(written, schema) else { continue };
                let pointer = format!("{}{}", graph.pointer(schema), text::pointer_step(written));
                let has_default = |name: &Value| {
                    let property = name.as_str().and_then(|name| schema["properties"].get(name));
                    property
                        .is_some_and(|property| graph.with_all(property).iter().any(|part| !part["default"].is_null()))
                };
                let limits = match meant {
                    "required" => {
                        let names = list(schema, written).iter().enumerate().filter(|(_, name)| !has_default(name));
                        names.map(|(at, name)| (format!("{pointer}/{at}"), name)).collect()
                    }
                    "additionalProperties" | "unevaluatedProperties" if *limit != false => Vec::new(),
                    "format" if limit == "path" => Vec::new(),
                    "minLength" | "minItems" | "minProperties" if *limit == 0 => Vec::new(),
                    "uniqueItems" if *limit != true => Vec::new(),
                    "exclusiveMinimum" | "exclusiveMaximum" if limit.is_boolean() => Vec::new(),
                    _ => vec![(pointer, limit)],
                };
                for (pointer, limit) in limits {
                    constraints.by_schema.entry(from_ref(schema)).or_default().push(constraints.all.len());
                    constraints.all.push(Constraint { pointer, written, meant, limit, tries: 0, is_exercised: false });
                }
            }
        }
        constraints
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn unexercised(&self) -> Vec<String> {
        self.all
            .iter()
            .filter(|constraint| !constraint.is_exercised)
            .map(|constraint| constraint.pointer.clone())
            .collect()
    }

    pub fn mark_exercised(&mut self, mutant: &Mutant) {
        mutant.constraint.into_iter().for_each(|at| self.all[at].is_exercised = true);
    }

    pub fn mutants(
        &mut self,
        input: &Value,
        Site { pointer, parts }: &Site<'a>,
        generator: &mut Generator<'a>,
    ) -> Vec<Mutant> {
        let Some(value) = input.pointer(pointer) else { return Vec::new() };
        let place = if pointer.is_empty() { "the input" } else { pointer };
        let mut mutants = Vec::new();
        for part in parts {
            for &at in self.by_schema.get(&from_ref(part.schema)).into_iter().flatten() {
                let constraint = &mut self.all[at];
                let is_open = !constraint.is_exercised && constraint.tries < MAX_TRIES;
                if let Some((broken, is_sure)) = is_open
                    .then(|| mutate::broken(constraint.meant, constraint.limit, part.schema, value, generator))
                    .flatten()
                {
                    constraint.tries += 1;
                    let finding = (is_sure && part.is_certain).then(|| constraint.finding(place, part));
                    mutants.push(Mutant { input: replaced(input, pointer, broken), finding, constraint: Some(at) });
                }
            }
        }
        let Value::Object(members) = value else { return mutants };
        let with_unknown = |unknown| {
            replaced(input, pointer, members.clone().into_iter().chain([(UNKNOWN_FIELD.into(), unknown)]).collect())
        };
        let says = |keyword: &str| parts.iter().any(|part| part.schema.get(keyword).is_some());
        let is_decided =
            parts.iter().flat_map(|part| part.schema.as_object()).flat_map(|keywords| keywords.keys()).any(|keyword| {
                ["additionalprop", "unevaluatedprop", "patternprop", "propertynames"]
                    .iter()
                    .any(|start| keyword.to_lowercase().replace('_', "").starts_with(start))
            });
        if says("properties") && !is_decided {
            let name = format!("{} takes unknown fields", super::paths::without_indexes(place));
            let check =
                Check::new(Verdict::Warn, Layer::Fuzz, name, "so a caller's misspelt field is silently ignored");
            mutants.push(Mutant {
                input: with_unknown(1.into()),
                finding: Some(check.with_hint("Add `additionalProperties: false`.")),
                constraint: None,
            });
        }
        if !std::mem::replace(&mut self.has_tried_depth, true) {
            let check = Check::new(
                Verdict::Fail,
                Layer::Fuzz,
                "depth is not limited",
                "an input nested past the limit was accepted",
            );
            mutants.push(Mutant {
                input: with_unknown(nested(json::MAX_DEPTH)),
                finding: Some(check),
                constraint: None,
            });
        }
        mutants
    }
}

impl Constraint<'_> {
    fn finding(&self, place: &str, part: &Part<'_>) -> Check {
        let Self { written, meant, limit, pointer, .. } = self;
        let misspelt_format = limit.as_str().filter(|_| *meant == "format").map(|format| match format {
            "url" => Some("uri"),
            _ => known_formats()
                .find(|known| *known != format && strsim::damerau_levenshtein(known, &format.to_lowercase()) <= 1),
        });
        let (verdict, hint) = match misspelt_format {
            _ if written != meant => (Verdict::Fail, format!("Did you mean `{meant}`?")),
            Some(Some(known)) => (Verdict::Fail, format!("Did you mean `format: {known}`?")),
            Some(None) => (Verdict::Warn, "That format is only a note here. Add a `pattern` to enforce it.".into()),
            None if part.schema.get("$ref").is_some() => {
                (Verdict::Fail, "This draft ignores keywords beside `$ref`. Put both in `allOf`.".into())
            }
            None => (
                Verdict::Fail,
                "The schema's draft does not have this keyword. Remove `$schema` to use 2020-12.".into(),
            ),
        };
        let message = format!("an invalid input was accepted: {place} breaks `{written}: {}`", brief(limit));
        Check::new(verdict, Layer::Fuzz, format!("{pointer} has no effect"), message).with_hint(hint)
    }
}
