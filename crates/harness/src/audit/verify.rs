//! Checks the chain.

use serde::Serialize;
use serde::de::IgnoredAny;
use skillcell_contract::{Error, ErrorCode, Result};

use super::chain::{Link, Sealed};
use super::{AuditReader, KEY, read_key};
use crate::Harness;

const MAX_TORN: usize = 20;

#[derive(Default, Serialize)]
pub struct Verified {
    pub lines: u64,
    /// The number of the oldest line that is kept.
    pub first: Option<u64>,
    /// The hash of the newest.
    pub head: Option<String>,
    /// Where a crash left a part of a line, which is no record and has no place in the chain.
    pub torn: Vec<String>,
}

fn broken(message: String) -> Error {
    Error::new(ErrorCode::SignatureInvalid, message)
}

/// The start of a record, perhaps with the zeros that a file system leaves after a crash.
fn is_torn(line: &[u8]) -> bool {
    let end = line.iter().rposition(|byte| !matches!(byte, b'\0' | b'\n')).map_or(0, |last| last + 1);
    serde_json::from_slice::<IgnoredAny>(&line[..end]).is_err_and(|error| error.is_eof())
}

impl Harness {
    /// `expected` is a head from an earlier check. Only that shows that the log's end was cut off.
    pub fn verify_audit(&self, expected: Option<&str>) -> Result<Verified> {
        let key_path = self.home.join(KEY);
        let key =
            read_key(&key_path).map_err(|error| Error::unexpected(format_args!("read {}", key_path.display()), error));
        let (mut reader, mut verified) = (AuditReader::new(&self.home), Verified::default());
        let (mut last, mut missing) = (None::<Link>, expected);
        while let Some(line) = reader.next().transpose()? {
            let at = |problem: &str| broken(format!("{}: {problem}", reader.place()));
            let Some(sealed) = Sealed::parse(&line) else {
                if !is_torn(&line) || verified.torn.len() == MAX_TORN {
                    return Err(at("the line is no part of the chain"));
                }
                verified.torn.push(reader.place());
                continue;
            };
            let Link { number, hash } = sealed.link;
            if !sealed.is_genuine(key.as_ref().map_err(Error::clone)?) {
                return Err(at("the line was changed, or was not written with this key"));
            }
            match last {
                Some(last) if number.checked_sub(1) != Some(last.number) => {
                    return Err(at(&format!("record {number} follows record {}", last.number)));
                }
                Some(last) if sealed.previous != last.hash => {
                    return Err(at("the line follows another in its own chain"));
                }
                _ => last = Some(sealed.link),
            }
            verified.lines += 1;
            verified.first.get_or_insert(number);
            missing = missing.filter(|expected| ![hash, sealed.previous].iter().any(|it| it == expected.as_bytes()));
        }
        if let Some(expected) = missing {
            return Err(broken(format!("no line has the hash {expected}, so the log was cut short or replaced")));
        }
        Ok(Verified { head: last.map(|last| String::from_utf8_lossy(&last.hash).into()), ..verified })
    }
}
