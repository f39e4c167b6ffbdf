//! Reading what a link points to.

use std::fs::File;
use std::io::Read;

use serde_json::{Value, json};
use skillcell_contract::json::MAX_BYTES;
use skillcell_contract::text::shorten;

use super::attachments::{WORKSPACE_URI, contents, mime_type};
use super::dispatch::Work;
use super::message::{Fault, INTERNAL_ERROR, INVALID_PARAMS, RESOURCE_NOT_FOUND};
use super::{results, skills, templates};

/// The TypeScript SDK hangs up on a line of 10 MiB.
const MAX_STDIO_BYTES: usize = 9 << 20;

pub(super) fn read(work: &mut Work) -> Result<Value, Fault> {
    let uri = work.request.text("uri")?.to_owned();
    if let Some(file) = open_link(work, &uri) {
        return answer_with_file(work, &uri, mime_type(&uri), file);
    }
    if let Some(answer) = skills::read(work, &uri)? {
        return Ok(answer);
    }
    templates::read(work, &uri).unwrap_or_else(|| {
        let code = if work.revision.is_stateless() { INVALID_PARAMS } else { RESOURCE_NOT_FOUND };
        let uri = shorten(&uri, 2000);
        Err(Fault::new(code, format!("there is no resource {uri}, or its link has expired"))
            .with(json!({ "uri": uri })))
    })
}

/// A remote caller's workspace is its own. The local one is a real project, where only what was linked can be read.
fn open_link(work: &Work, uri: &str) -> Option<File> {
    let (gateway, caller) = (&work.server.gateway, &work.origin.caller);
    results::open(gateway, caller, uri).or_else(|| match caller.remote {
        true => gateway.files.open(caller, &format!("file:{}", uri.strip_prefix(WORKSPACE_URI)?)).ok(),
        false => {
            let then = work.server.links.get(uri).filter(|then| then.name == caller.name)?;
            gateway.files.open(&then, uri).ok()
        }
    })
}

pub(super) fn answer_with_file(work: &Work, uri: &str, mime_type: &str, file: File) -> Result<Value, Fault> {
    let mut bytes = Vec::new();
    let read = file.take(limit(work) as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| Fault::new(INTERNAL_ERROR, format!("cannot read {uri}: {error}")))?;
    answer(work, uri, mime_type, &bytes)
}

pub(super) fn answer(work: &Work, uri: &str, mime_type: &str, bytes: &[u8]) -> Result<Value, Fault> {
    let contents = (bytes.len() <= limit(work)).then(|| contents(uri, mime_type, bytes));
    let fits = |contents: &Value| !work.origin.session.is_stdio || contents.to_string().len() <= limit(work);
    let contents = contents.filter(fits).ok_or_else(|| {
        let way = if work.origin.caller.remote { "Use GET /v1/files/PATH." } else { "Read the file itself." };
        Fault::params(format!("{uri} takes more than the {} MiB that one message may hold. {way}", limit(work) >> 20))
    })?;
    Ok(work.revision.cacheable(json!({ "contents": [contents] })))
}

pub(super) fn limit(work: &Work) -> usize {
    if work.origin.session.is_stdio { MAX_STDIO_BYTES } else { MAX_BYTES }
}
