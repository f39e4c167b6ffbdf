//! Makes inputs that are likely to fit a schema. The real validator has the last word.

use fastrand::Rng;
use serde_json::{Value, json};
use skillcell_contract::{Contract, Destination, Hosts};

use super::numbers;
use super::paths::Paths;
use super::strings::{self, Patterns};
use crate::graph::{Graph, list, members, types};

const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "array", "object", "null"];
/// Past these, a value has only what it must.
const AMPLE_DEPTH: usize = 5;
pub(super) const AMPLE_VALUES: usize = 2000;
/// Past these, a schema is taken to have no value that fits.
const MAX_DEPTH: usize = 40;
const MAX_VALUES: usize = 50_000;
const LONGEST_TEXT: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Least,
    Most,
    Any,
}

/// A subschema that a value was made to fit.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub schema: &'a Value,
    /// False below an alternative or a condition, where a value that breaks it may still be valid.
    pub is_certain: bool,
}

/// A value of the input.
pub(super) struct Site<'a> {
    pub pointer: String,
    pub parts: Vec<Part<'a>>,
}

pub(super) struct Generator<'a> {
    graph: &'a Graph<'a>,
    pub random: Rng,
    pub patterns: Patterns,
    /// The inputs of cases and examples, whose values lead further into the skill than random ones.
    known: &'a [Value],
    paths: Paths,
    host: String,
    pub sites: Vec<Site<'a>>,
}

pub(super) fn limits(parts: &[Part<'_>], least: &str, most: &str) -> (usize, Option<usize>) {
    let all = |keyword| parts.iter().filter_map(move |part| part.schema[keyword].as_f64()).map(|limit| limit as usize);
    (all(least).max().unwrap_or(0), all(most).min())
}

impl<'a> Generator<'a> {
    /// `granted` are the hosts that the test adds to the manifest's.
    pub fn new(
        graph: &'a Graph<'a>,
        contract: &Contract,
        granted: &[Destination],
        seed: u64,
        known: &'a [Value],
        paths: Paths,
    ) -> Self {
        let bound = contract.sandbox.secrets.iter().flat_map(|secret| &secret.hosts);
        let host = contract
            .sandbox
            .allowed_network
            .iter()
            .chain(bound)
            .chain(granted)
            .find(|host| host.hosts != Hosts::AnyPublic);
        let host = host.map_or("example.com".into(), |host| host.to_string().replace('*', "www"));
        Self {
            graph,
            random: Rng::with_seed(seed),
            patterns: Patterns::default(),
            known,
            paths,
            host,
            sites: Vec::new(),
        }
    }

    pub fn input(&mut self, style: Style) -> (Value, Vec<Site<'a>>) {
        let input = self.value(vec![Part { schema: self.graph.root, is_certain: true }], String::new(), style);
        (input, std::mem::take(&mut self.sites))
    }

    /// Adds what applies beside `parts`, taking one way through their alternatives.
    fn expand(&mut self, parts: &mut Vec<Part<'a>>) {
        let mut next = 0;
        while let Some(&Part { schema, is_certain }) = parts.get(next) {
            let always = self.graph.target(schema).into_iter().chain(list(schema, "allOf"));
            let mut taken: Vec<_> =
                ["anyOf", "oneOf"].iter().filter_map(|keyword| self.random.choice(list(schema, keyword))).collect();
            let branch: &[&str] = if self.random.bool() { &["if", "then"] } else { &["else"] };
            taken.extend(branch.iter().filter_map(|keyword| schema.get(keyword)));
            taken.extend(members(schema, "dependentSchemas").map(|(_, schema)| schema).filter(|_| self.random.bool()));
            let taken = taken.into_iter().map(|schema| Part { schema, is_certain: false });
            for part in always.map(|schema| Part { schema, is_certain }).chain(taken) {
                parts.extend(parts.iter().all(|known| !std::ptr::eq(known.schema, part.schema)).then_some(part));
            }
            next += 1;
        }
    }

    pub fn value(&mut self, mut parts: Vec<Part<'a>>, pointer: String, style: Style) -> Value {
        let depth = pointer.matches('/').count();
        if depth > MAX_DEPTH || self.sites.len() > MAX_VALUES {
            return Value::Null;
        }
        let style = if depth > AMPLE_DEPTH || self.sites.len() > AMPLE_VALUES { Style::Least } else { style };
        self.expand(&mut parts);
        self.sites.push(Site { pointer: pointer.clone(), parts: parts.clone() });
        let first = |keyword: &str| parts.iter().find_map(|part| part.schema.get(keyword));
        if let Some(fixed) = first("const").or_else(|| self.random.choice(first("enum")?.as_array()?)) {
            return fixed.clone();
        }
        let kind = if pointer.is_empty() { "object" } else { self.choose_type(&parts) };
        if kind == "string" && first("format").is_some_and(|format| format == "path") {
            let writes = first("x-access").is_some_and(|access| access == "write");
            return self
                .paths
                .choose(&pointer, first("default").and_then(Value::as_str), writes, &mut self.random)
                .into();
        }
        if !pointer.is_empty() && style == Style::Any && self.random.u8(..4) == 0 {
            let known = self.known.iter().filter_map(|input| input.pointer(&pointer));
            let given =
                known.chain(first("default")).chain(parts.iter().flat_map(|part| list(part.schema, "examples")));
            if let Some(value) = self.random.choice(Vec::from_iter(given)) {
                return value.clone();
            }
        }
        match kind {
            "string" => self.string(&parts, style).into(),
            "integer" => numbers::integer(&parts, style, &mut self.random),
            "number" => numbers::decimal(&parts, style, &mut self.random),
            "boolean" => self.random.bool().into(),
            // Nothing limits its depth but the reader.
            "array"
                if parts.iter().all(|part| part.schema.get("type").is_none())
                    && style == Style::Any
                    && self.random.u8(..8) == 0 =>
            {
                nested(60)
            }
            "array" => self.array(&parts, &pointer, style),
            "object" => self.object(&parts, &pointer, style),
            _ => Value::Null,
        }
    }

    fn choose_type(&mut self, parts: &[Part<'_>]) -> &'static str {
        let allows = |part: &Part<'_>, kind: &str| {
            let stated = types(part.schema);
            stated.is_empty() || stated.contains(&kind) || kind == "integer" && stated.contains(&"number")
        };
        let mut kinds = Vec::from_iter(TYPES.into_iter().filter(|kind| parts.iter().all(|part| allows(part, kind))));
        // With no `type`, the other keywords tell what the author has in mind.
        let signs = [
            ("properties", "object"),
            ("required", "object"),
            ("items", "array"),
            ("pattern", "string"),
            ("format", "string"),
        ];
        let meant = signs.iter().find(|(keyword, _)| parts.iter().any(|part| part.schema.get(keyword).is_some()));
        if let Some((_, meant)) = meant.filter(|_| kinds.len() == TYPES.len() && self.random.u8(..10) > 0) {
            kinds = vec![meant];
        }
        self.random.choice(kinds).unwrap_or("null")
    }

    /// `usual` bounds most choices, and `cap` all of them.
    pub fn size(&mut self, (least, most): (usize, Option<usize>), usual: usize, cap: usize, style: Style) -> usize {
        let least = least.min(LONGEST_TEXT);
        let edge = most.unwrap_or(usual * 50).min(cap).max(least);
        match (style, self.random.u8(..12)) {
            (Style::Least, _) | (Style::Any, 0) => least,
            (Style::Most, _) if most.is_none() => least + 2,
            (Style::Most, _) | (_, 1) => edge,
            _ => self.random.usize(least..=edge.min(least + usual)),
        }
    }

    pub fn string(&mut self, parts: &[Part<'a>], style: Style) -> String {
        let text_of = |keyword: &'static str| parts.iter().filter_map(move |part| part.schema[keyword].as_str());
        let (least, most) = limits(parts, "minLength", "maxLength");
        let mut text = String::new();
        for _ in 0..20 {
            let length = self.size((least, most), 12, LONGEST_TEXT, style);
            let by_format =
                text_of("format").find_map(|format| strings::of_format(format, &self.host, &mut self.random));
            let by_pattern =
                || text_of("pattern").find_map(|pattern| self.patterns.make(pattern, length, &mut self.random));
            text = match by_format.or_else(by_pattern) {
                Some(text) => text,
                None if style == Style::Any && self.random.u8(..5) == 0 => strings::word(&mut self.random),
                None => strings::of_length(length, style != Style::Any, &mut self.random),
            };
            let has_length = (least..=most.unwrap_or(usize::MAX)).contains(&text.chars().count());
            if has_length && text_of("pattern").all(|pattern| self.patterns.matches(pattern, &text) != Some(false)) {
                break;
            }
        }
        text
    }
}

pub(super) fn nested(depth: usize) -> Value {
    (0..depth).fold(json!([]), |inner, _| Value::Array(vec![inner]))
}
