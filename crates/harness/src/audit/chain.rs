//! Each line ends with its number, the hash of the line before it, and its own keyed hash.

use std::fs::Metadata;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hmac::Mac;
use skillcell_contract::folders::names_in;

use super::Key;
use crate::home::hex;

/// More than all that [`seal`] adds.
pub(super) const SEAL_BYTES: u64 = 256;

pub(super) type Hash = [u8; 64];

/// A line's place in the chain.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Link {
    pub number: u64,
    pub hash: Hash,
}

pub(super) struct Sealed<'a> {
    pub link: Link,
    pub previous: Hash,
    /// All that the hash covers.
    body: &'a [u8],
}

impl Link {
    /// What the first line follows.
    pub const ORIGIN: Self = Self { number: 0, hash: [b'0'; 64] };
}

/// No input or result has the same hash, since `body` lacks the end of its JSON.
fn hash(body: &[u8], key: &Key) -> Hash {
    hex(&key.clone().chain_update(body).finalize().into_bytes()).as_bytes().try_into().expect("it has 64 digits")
}

/// Makes a JSON object the line that follows `last`.
pub(super) fn seal(object: &mut Vec<u8>, last: Link, key: &Key) -> Link {
    let number = last.number.saturating_add(1);
    object.pop();
    write!(object, r#","seq":{number},"prev":""#).expect("memory can be written");
    object.extend_from_slice(&last.hash);
    object.push(b'"');
    let hash = hash(object, key);
    for part in [br#","hash":""#.as_slice(), &hash, b"\"}\n"] {
        object.extend_from_slice(part);
    }
    Link { number, hash }
}

impl<'a> Sealed<'a> {
    /// Reads the end of a line, with or without its line break.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (rest, hash) = line.trim_ascii_end().strip_suffix(b"\"}")?.split_last_chunk()?;
        let body = rest.strip_suffix(br#","hash":""#)?;
        let (rest, previous) = body.strip_suffix(b"\"")?.split_last_chunk()?;
        let digits = rest.strip_suffix(br#","prev":""#)?.rsplit(|byte| *byte == b':').next()?;
        let number = str::from_utf8(digits).ok()?.parse().ok()?;
        Some(Self { link: Link { number, hash: *hash }, previous: *previous, body })
    }

    pub fn is_genuine(&self, key: &Key) -> bool {
        hash(self.body, key) == self.link.hash
    }
}

/// A full log is named by the number of its last line.
pub(super) fn archive_path(home: &Path, number: u64) -> PathBuf {
    home.join(format!("audit-{number:012}.jsonl"))
}

/// The oldest first.
pub(super) fn archives(home: &Path) -> Vec<(u64, PathBuf)> {
    let numbered =
        |name: &String| Some((name.strip_prefix("audit-")?.strip_suffix(".jsonl")?.parse().ok()?, home.join(name)));
    let mut all: Vec<_> = names_in(home).iter().filter_map(numbered).collect();
    all.sort_unstable();
    all
}

pub(super) fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}
