//! The files that a result names, as content.

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_encode;
use serde_json::{Value, json};
use skillcell_contract::PathAccess;
use skillcell_contract::text::ESCAPED_IN_URL;
use skillcell_harness::NamedFile;

use super::dispatch::Work;
use super::{Revision, content};
use crate::Caller;
use crate::files::OUTPUTS;

/// A remote caller's files go by this and their path in its workspace.
pub const WORKSPACE_URI: &str = "skillcell://workspace/";
/// For all of one result's images and sounds. In base64 it stays under the 5 MB that model APIs take.
const MAX_MEDIA_BYTES: u64 = 3 << 20;
/// For all of its text files, as JSON.
const MAX_TEXT_BYTES: u64 = 16 << 10;
/// File times come from a clock that lags by up to a tick.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub(super) struct Link {
    pub uri: String,
    pub name: String,
    pub mime_type: &'static str,
    pub size: u64,
}

pub(super) struct Attachment {
    pub link: Link,
    pub file: File,
    /// As in [`NamedFile`].
    pub granted: Option<PathAccess>,
}

pub(super) fn file_uri(path: &Path) -> String {
    format!("file://{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_URL))
}

impl Link {
    pub fn block(&self, revision: Revision) -> Value {
        if revision < Revision::WITH_LINKS {
            return content::text(format!("A resource of {} bytes: {}", self.size, self.uri));
        }
        let Self { uri, name, mime_type, size } = self;
        json!({ "type": "resource_link", "uri": uri, "name": name, "mimeType": mime_type, "size": size })
    }
}

/// `None` unless it is a regular file of the caller's.
pub(super) fn open(work: &Work, caller: &Caller, named: &NamedFile) -> Option<Attachment> {
    let NamedFile { path, granted } = named;
    let uri = match caller.workspace.as_deref().zip(caller.exports()) {
        Some((workspace, exports)) => {
            let moved = path.strip_prefix(exports).map(|export| Path::new(OUTPUTS).join(export));
            let relative = moved.or_else(|_| path.strip_prefix(workspace).map(Path::to_owned)).ok()?;
            format!("{WORKSPACE_URI}{}", percent_encode(relative.as_os_str().as_bytes(), ESCAPED_IN_URL))
        }
        None => file_uri(&path.components().collect::<PathBuf>()),
    };
    let file = work.server.gateway.files.open(caller, &uri.replacen(WORKSPACE_URI, "file:", 1)).ok()?;
    if !caller.remote {
        work.server.links.insert(&uri, caller.clone());
    }
    let name = path.file_name()?.to_string_lossy().into_owned();
    let link = Link { uri, mime_type: mime_type(&name), name, size: file.metadata().ok()?.len() };
    Some(Attachment { link, file, granted: *granted })
}

pub(super) fn mime_type(name: &str) -> &'static str {
    mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream")
}

/// Only what the call itself can have written, while it `ran`, is sent along.
pub(super) fn blocks(
    files: impl Iterator<Item = Attachment>,
    revision: Revision,
    ran: &RangeInclusive<SystemTime>,
) -> Vec<Value> {
    let (mut media_room, mut text_room, mut blocks) = (MAX_MEDIA_BYTES, MAX_TEXT_BYTES, Vec::new());
    for Attachment { link, file, granted } in files {
        let changed = file.metadata().ok().and_then(|file| {
            SystemTime::UNIX_EPOCH.checked_add(Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32))
        });
        let is_new = changed.filter(|changed| changed <= ran.end()).is_some_and(|changed| {
            granted.is_none_or(|access| access == PathAccess::Write && changed + CLOCK_TICK >= *ran.start())
        });
        let mut bytes = Vec::new();
        if is_new && link.size <= media_room.max(text_room) && file.take(link.size).read_to_end(&mut bytes).is_ok() {
            let is_audio = link.mime_type.starts_with("audio/") && revision >= Revision::WITH_AUDIO;
            let media =
                image_type(&bytes).map(|image| ("image", image)).or(is_audio.then_some(("audio", link.mime_type)));
            if let Some((kind, mime_type)) = media.filter(|_| link.size <= media_room) {
                media_room -= link.size;
                blocks.push(json!({ "type": kind, "data": BASE64_STANDARD.encode(&bytes), "mimeType": mime_type }));
            } else if link.size <= text_room
                && let Some(left) =
                    as_text(&bytes).and_then(|text| text_room.checked_sub(json!(text).to_string().len() as u64))
            {
                text_room = left;
                blocks.push(json!({ "type": "resource", "resource": contents(&link.uri, link.mime_type, &bytes) }));
                continue;
            }
        }
        blocks.push(link.block(revision));
    }
    blocks
}

/// By its first bytes: model APIs take only these kinds, and refuse a whole conversation over a wrong label.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// A resource's contents.
pub(super) fn contents(uri: &str, mime_type: &str, bytes: &[u8]) -> Value {
    match as_text(bytes) {
        Some(text) => json!({ "uri": uri, "mimeType": mime_type, "text": text }),
        None => json!({ "uri": uri, "mimeType": mime_type, "blob": BASE64_STANDARD.encode(bytes) }),
    }
}
