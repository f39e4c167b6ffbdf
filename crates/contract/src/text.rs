//! Small helpers for users' text.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

use crate::Range;

/// In a path.
pub const ESCAPED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Decodes a file as editors save it: UTF-8, or whatever its byte-order mark says.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
        return Err(format!("line {line} is not valid {}", encoding.name()));
    }
    Ok(text)
}

/// That of the first line, for lines that are added.
pub fn line_end(text: &str) -> &'static str {
    if text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) { "\r\n" } else { "\n" }
}

/// A variable of the environment, trimmed. `None` if it is blank.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The known name that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| shorten(name, 80).to_lowercase().replace(['_', '-'], "");
    let name = fold(name);
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&name, &fold(candidate)), candidate))
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// At most `limit` bytes of `text`, with an ellipsis where it was cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(limit)]).into() }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Characters that move the cursor, start an escape sequence or reorder what is shown.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes those as `\u001b`, but for the ones to `keep`.
pub fn escape(text: &str, keep: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) && !keep.contains(&c) { shown.push_str(&format!("\\u{:04x}", c as u32)) } else { shown.push(c) }
    }
    shown
}

/// One line of someone else's text, safe for a terminal.
pub fn printable(text: &str) -> String {
    escape(text, &['\t'])
}

/// What follows the scheme and `localhost` in a `file:` URL, still escaped. It is not absolute if another host is named.
pub fn file_url_path(url: &str) -> Option<&str> {
    ["file://localhost", "file://", "file:"].iter().find_map(|start| url.strip_prefix(start))
}

/// One step of a JSON pointer.
pub fn pointer_step(key: &str) -> String {
    format!("/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Splits `name[@range]`. No range, like `*`, leaves out pre-releases.
pub fn name_and_range(text: &str) -> (&str, Result<Range, String>) {
    text.split_once('@').map_or((text, Ok(Range::any())), |(name, range)| (name, range.parse()))
}

/// Reads a range of an interpreter's versions. A bare `3.12` means that series, not Cargo's "3.12 or any later 3".
pub fn version_range(text: &str) -> Result<semver::VersionReq, semver::Error> {
    let exact = if text.starts_with(|c: char| c.is_ascii_digit()) { "=" } else { "" };
    semver::VersionReq::parse(&format!("{exact}{text}"))
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = |byte: &u8| [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
    String::from_utf8(bytes.iter().flat_map(digits).collect()).expect("digits are ASCII")
}

/// Whether it has the form of a call's or a run's id.
pub fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
