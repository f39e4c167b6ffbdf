//! Rules about the input schema, which is all that stands between a caller and the skill.

use serde_json::Value;
use skillcell_contract::DataFile;

use super::Pass;
use super::rules::{OPEN_OBJECT, Rule, UNBOUNDED_STRING, UNFORMATTED_STRING};
use crate::graph::{Graph, list, types};

/// The last word of a field's name, and the format that it suggests.
const TELLING: [(&str, &str); 14] = [
    ("email", "email"),
    ("url", "uri"),
    ("uri", "uri"),
    ("date", "date"),
    ("datetime", "date-time"),
    ("timestamp", "date-time"),
    ("uuid", "uuid"),
    ("hostname", "hostname"),
    ("path", "path"),
    ("filepath", "path"),
    ("file", "path"),
    ("dir", "path"),
    ("directory", "path"),
    ("folder", "path"),
];
/// The validator, or for a path the kernel, bounds these.
const BOUNDED_FORMATS: [&str; 9] = ["path", "date", "date-time", "time", "uuid", "ipv4", "ipv6", "hostname", "email"];

/// The words of a name in any style, in lower case.
pub(super) fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut was_lower) = (String::new(), false);
    for c in name.chars() {
        spaced.extend((c.is_uppercase() && was_lower).then_some(' '));
        spaced.push(if c.is_alphabetic() { c } else { ' ' });
        was_lower = c.is_lowercase();
    }
    spaced.to_lowercase().split_whitespace().map(str::to_owned).collect()
}

/// What applies beside one subschema. Each is one of its alternatives, all of which must have a keyword to count.
fn holds<'a>(graph: &Graph<'a>, schema: &'a Value, depth: usize, test: &dyn Fn(&Value) -> bool) -> bool {
    graph.with_all(schema).into_iter().any(|part| {
        let in_every = |choices: &'a [Value]| {
            !choices.is_empty() && choices.iter().all(|choice| holds(graph, choice, depth + 1, test))
        };
        test(part) || depth < 4 && (in_every(list(part, "anyOf")) || in_every(list(part, "oneOf")))
    })
}

/// Whether a value of this type can meet it, by a `type` that it or an alternative states.
fn takes<'a>(graph: &Graph<'a>, schema: &'a Value, depth: usize, kind: &str) -> bool {
    graph.with_all(schema).into_iter().any(|part| {
        let mut choices = list(part, "anyOf").iter().chain(list(part, "oneOf"));
        types(part).contains(&kind)
            || kind == "object" && part.get("properties").is_some()
            || depth < 4 && choices.any(|choice| takes(graph, choice, depth + 1, kind))
    })
}

impl Pass<'_> {
    pub(super) fn check_schemas(&mut self) {
        let graph = Graph::new(&self.contract.input_schema);
        let file = self
            .manifest
            .as_ref()
            .and_then(|manifest| manifest.value()["inputSchema"].as_str())
            .map(std::path::PathBuf::from);
        let file = file.and_then(|name| Some((DataFile::of_skill(&self.contract.files, &name).ok()?, name)));
        for &schema in &graph.reachable {
            let pointer = graph.pointer(schema);
            let steps: Vec<&str> = pointer.split('/').collect();
            // Any other subschema is a piece of one of these.
            let is_whole = matches!(
                steps[..],
                [""] | [.., "properties" | "patternProperties" | "prefixItems", _]
                    | [.., "items" | "additionalProperties"]
            );
            let is_refinement = steps.iter().any(|step| ["then", "else", "dependentSchemas"].contains(step));
            if !is_whole || is_refinement {
                continue;
            }
            let name = steps.windows(2).rev().find(|pair| pair[0] == "properties").map(|pair| pair[1]);
            let subject = match (name, steps.len() > 1 && steps[steps.len() - 2] == "properties") {
                (Some(name), true) => format!("`{name}`"),
                (Some(name), false) => format!("an item of `{name}`"),
                (None, _) if pointer.is_empty() => "the input".into(),
                (None, _) => "a field of the input".into(),
            };
            let is_limited = |kind: &str, test: &dyn Fn(&Value) -> bool| {
                let rules_out = |part: &Value| !types(part).is_empty() && !types(part).contains(&kind);
                let is_listed = |part: &Value| part.get("enum").or(part.get("const")).is_some();
                !takes(&graph, schema, 0, kind)
                    || holds(&graph, schema, 0, &|part| rules_out(part) || is_listed(part) || test(part))
            };
            let mut found: Vec<(&'static Rule, String)> = Vec::new();
            let closes = |part: &Value| {
                let is_limit = |schema: &Value| {
                    *schema == false || schema.as_object().is_some_and(|keywords| !keywords.is_empty())
                };
                is_limit(&part["additionalProperties"])
                    || is_limit(&part["unevaluatedProperties"])
                    || part["maxProperties"] == 0
            };
            if !is_limited("object", &closes) {
                found.push((&OPEN_OBJECT, format!("{subject} takes any field, so a misspelt one is silently ignored")));
            }
            let is_bounded = |part: &Value| {
                part.get("maxLength").is_some()
                    || BOUNDED_FORMATS.iter().any(|format| part["format"] == *format)
                    || has_bounded_pattern(part)
            };
            if !is_limited("string", &is_bounded) {
                found.push((&UNBOUNDED_STRING, format!("{subject} is a string of any length")));
            }
            let last_word = name.and_then(|name| words(name).pop()).unwrap_or_default();
            if let Some((_, format)) =
                TELLING.iter().find(|(word, _)| *word == last_word || last_word.strip_suffix('s') == Some(word))
                && !is_limited("string", &|part| part.get("format").or(part.get("pattern")).is_some())
            {
                found.push((
                    &UNFORMATTED_STRING,
                    format!("{subject} takes any text, though its name suggests `format: {format}`"),
                ));
            }
            for (rule, message) in found
                .into_iter()
                .filter(|(rule, _)| !list(schema, "x-lint-ignore").iter().any(|name| name == rule.name))
            {
                match &file {
                    Some((file, name)) => self.report(rule, name, Some(file.line(pointer)), message),
                    None => self.report_key(rule, &format!("/inputSchema{pointer}"), message),
                }
            }
        }
    }
}

fn has_bounded_pattern(schema: &Value) -> bool {
    let pattern = schema["pattern"].as_str().filter(|pattern| pattern.starts_with('^') && pattern.ends_with('$'));
    pattern.and_then(|pattern| regex_syntax::parse(pattern).ok()?.properties().maximum_len()).is_some()
}
