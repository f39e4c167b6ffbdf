//! The skills extension (SEP-2640): each file of a skill is a resource under `skill://`.

use std::collections::BTreeMap;

use percent_encoding::{percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use skillcell_contract::text::ESCAPED_IN_URL;
use skillcell_contract::text::shorten;
use skillcell_contract::{ErrorCode, SKILL_MD, standard_description, standard_name};
use skillcell_harness::Listing;

use super::attachments::mime_type;
use super::dispatch::Work;
use super::library::Book;
use super::message::{Fault, INTERNAL_ERROR};
use super::resources;

pub(super) const EXTENSION: &str = "io.modelcontextprotocol/skills";
const FOLDER: &str = "inode/directory";
const SKILLS_PER_PAGE: usize = 250;
const RESOURCES_PER_PAGE: usize = 2000;

/// Its last step must be a name that the Agent Skills format allows, which ours need not be.
fn root_of(name: &str) -> String {
    match standard_name(name) {
        standard if standard == name => format!("skill://{name}"),
        standard => format!("skill://{name}/{standard}"),
    }
}

fn uri_of(name: &str, path: &str) -> String {
    format!("{}/{}", root_of(name), utf8_percent_encode(path, ESCAPED_IN_URL))
}

/// The skill that a URI is in, and the path there. `None` if the caller has no such skill.
fn locate(work: &Work, uri: &str) -> Result<Option<(Book, String)>, Fault> {
    let name = uri.strip_prefix("skill://").and_then(|rest| rest.split('/').next()).unwrap_or_default();
    let rest = uri.strip_prefix(&root_of(name)).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let Some(path) = rest.map(|rest| percent_decode_str(rest.trim_matches('/')).decode_utf8_lossy()) else {
        return Ok(None);
    };
    match Book::open(work, name) {
        Err(error) if error.code == ErrorCode::SkillNotFound => Ok(None),
        opened => opened.map(|book| Some((book, path.into()))).map_err(|error| Fault::of(INTERNAL_ERROR, &error)),
    }
}

/// Of the caller's skills that have instructions, those from the request's cursor on. The others are tools.
fn page(work: &Work, size: usize, describe: impl Fn(&Listing) -> Option<Value>) -> Result<(Vec<Value>, Value), Fault> {
    let catalogue = work.server.gateway.catalogue();
    let first = work.request.cursor()?;
    let is_listed = |it: &&Listing| it.has_instructions && it.name.as_str() >= first && work.origin.caller.may_call(it);
    let mut listings = catalogue.listings().iter().filter(is_listed);
    let entries = listings.by_ref().take(size).filter_map(describe).collect();
    Ok((entries, listings.next().map_or(json!({}), |next| json!({ "nextCursor": next.name }))))
}

fn entry(Book { skill, shown, files }: &Book) -> Value {
    let resource = |it: &skillcell_store::ListedFile| json!({ "uri": uri_of(&skill.name, &it.path), "digest": format!("sha256:{}", it.sha256), "size": it.size });
    let resources = Vec::from_iter(files.iter().map(resource));
    json!({ "uri": uri_of(&skill.name, SKILL_MD), "frontmatter": shown.front_matter, "resources": resources })
}

/// One that cannot be read is left out. `skills/get` says why.
pub(super) fn list(work: &mut Work) -> Result<Value, Fault> {
    let (skills, mut result) = page(work, SKILLS_PER_PAGE, |it| Book::open(work, &it.name).ok().as_ref().map(entry))?;
    result["skills"] = skills.into();
    Ok(work.revision.cacheable(result))
}

pub(super) fn get(work: &mut Work) -> Result<Value, Fault> {
    let uri = work.request.text("uri")?;
    let found = locate(work, uri)?.filter(|(_, path)| path == SKILL_MD);
    let (book, _) = found.ok_or_else(|| Fault::params(format!("there is no skill at {}", shorten(uri, 2000))))?;
    Ok(work.revision.cacheable(json!({ "skill": entry(&book) })))
}

/// The page of `resources/list`, after the `fixed` ones.
pub(super) fn list_resources(work: &Work, mut fixed: Vec<Value>) -> Result<Value, Fault> {
    let resource = |Listing { name, description, .. }: &Listing| {
        let (uri, description) = (uri_of(name, SKILL_MD), standard_description(name, description));
        Some(
            json!({ "uri": uri, "name": standard_name(name), "description": description, "mimeType": "text/markdown" }),
        )
    };
    let (mut resources, mut result) = page(work, RESOURCES_PER_PAGE, resource)?;
    fixed.truncate(if work.request.cursor()?.is_empty() { usize::MAX } else { 0 });
    fixed.append(&mut resources);
    result["resources"] = fixed.into();
    Ok(work.revision.cacheable(result))
}

/// `None` if no skill has that file.
pub(super) fn read(work: &Work, uri: &str) -> Result<Option<Value>, Fault> {
    let found = locate(work, uri)?.filter(|(book, path)| book.files.iter().any(|file| file.path == *path));
    let answer = |(book, path): (Book, String)| {
        let bytes = book.read(&path, resources::limit(work) + 1).map_err(|error| Fault::of(INTERNAL_ERROR, &error))?;
        resources::answer(work, uri, mime_type(&path), &bytes)
    };
    found.map(answer).transpose()
}

pub(super) fn read_folder(work: &mut Work) -> Result<Value, Fault> {
    let uri = work.request.text("uri")?;
    let absent = || Fault::params(format!("there is no folder {}", shorten(uri, 2000)));
    let (book, folder) = locate(work, uri)?.ok_or_else(absent)?;
    let prefix = if folder.is_empty() { folder } else { folder + "/" };
    let mut children = BTreeMap::new();
    for (file, inside) in book.files.iter().filter_map(|file| Some((file, file.path.strip_prefix(&prefix)?))) {
        let name = inside.split('/').next().unwrap_or_default();
        let mut child =
            json!({ "uri": uri_of(&book.skill.name, &format!("{prefix}{name}")), "name": name, "mimeType": FOLDER });
        if name == inside {
            (child["mimeType"], child["size"]) = (mime_type(name).into(), file.size.into());
        }
        children.insert(name, child);
    }
    if children.is_empty() {
        return Err(absent());
    }
    Ok(work.revision.cacheable(json!({ "resources": Vec::from_iter(children.into_values()) })))
}
