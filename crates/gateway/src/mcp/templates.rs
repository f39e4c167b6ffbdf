//! Skills that are also resources: reading the URI in their input schema's `x-mcp-resource` calls them.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use skillcell_harness::{Catalogue, Listing};

use super::dispatch::Work;
use super::message::Fault;
use super::{attachments, resources, roots, skills, tools};

const KEYWORD: &str = "x-mcp-resource";

/// Clients read resources without asking their user, so a skill with side effects is never one.
fn offered<'a>(catalogue: &'a Catalogue, work: &Work) -> impl Iterator<Item = (&'a Listing, String)> {
    let template = |listing: &Listing| {
        let schema = Some(listing.input_schema.get()).filter(|schema| schema.contains(KEYWORD))?;
        let schema: Value = serde_json::from_str(schema).ok()?;
        schema[KEYWORD].as_str().filter(|template| is_template(template)).map(str::to_owned)
    };
    let (caller, effects) = (&work.origin.caller, work.server.gateway.effects(catalogue));
    let allowed =
        catalogue.listings().iter().filter(move |listing| caller.may_call(listing) && !effects(&listing.name).any);
    allowed.filter_map(move |listing| Some((listing, template(listing)?)))
}

/// `scheme://name/...`. One that a client cannot parse would hide the others.
fn is_template(template: &str) -> bool {
    let is_plain = |text: &str, others: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
    template.split_once("://").is_some_and(|(scheme, rest)| {
        scheme.starts_with(|c: char| c.is_ascii_lowercase())
            && is_plain(scheme, "+.-")
            && !["file", "skill", "skillcell"].contains(&scheme)
            && rest.split('/').all(|segment| is_plain(variable(segment).unwrap_or(segment), "._-"))
    })
}

fn variable(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

/// The fields that `uri` gives the template's variables, each of which is a whole segment.
fn fill(template: &str, uri: &str) -> Option<Map<String, Value>> {
    let (mut fields, mut given) = (Map::new(), uri.split('/'));
    for segment in template.split('/') {
        match (variable(segment), given.next()?) {
            (Some(name), value) => _ = fields.insert(name.into(), percent_decode_str(value).decode_utf8().ok()?.into()),
            (None, value) if value == segment => {}
            (None, _) => return None,
        }
    }
    given.next().is_none().then_some(fields)
}

fn describe(work: &Work, key: &str, has_variables: bool) -> Vec<Value> {
    offered(&work.server.gateway.catalogue(), work)
        .filter(|(_, template)| template.contains('{') == has_variables)
        .map(|(skill, uri)| json!({ key: uri, "name": skill.name, "description": tools::description(skill) }))
        .collect()
}

pub(super) fn list_fixed(work: &mut Work) -> Result<Value, Fault> {
    skills::list_resources(work, describe(work, "uri", false))
}

pub(super) fn list(work: &mut Work) -> Result<Value, Fault> {
    Ok(work.revision.cacheable(json!({ "resourceTemplates": describe(work, "uriTemplate", true) })))
}

/// `None` if no skill has that URI.
pub(super) fn read(work: &mut Work, uri: &str) -> Option<Result<Value, Fault>> {
    let catalogue = work.server.gateway.catalogue();
    let (name, fields) =
        offered(&catalogue, work).find_map(|(listing, template)| Some((&listing.name, fill(&template, uri)?)))?;
    let (skill, mut input) = (catalogue.get(name).ok()?, fields.into());
    skill.input_schema.unquote(&mut input);
    let caller = match roots::locate(work) {
        Ok(caller) => caller,
        Err(question) => return Some(Ok(question)),
    };
    Some(tools::invoke(work, &caller, name, Some(skill), input).and_then(|ended| {
        let result = ended.outcome.map_err(Fault::of_call)?;
        let Value::String(text) = &result else {
            return resources::answer(work, uri, "application/json", result.to_string().as_bytes());
        };
        let export = ended.files.first().filter(|named| named.granted.is_none());
        match export.and_then(|named| attachments::open(work, &caller, named)) {
            Some(named) => resources::answer_with_file(work, uri, named.link.mime_type, named.file),
            None => resources::answer(work, uri, "text/plain", text.as_bytes()),
        }
    }))
}
