//! One line for each call, and one before each run with side effects. They hold keyed hashes of the input and the
//! result, never their content.

mod chain;
mod read;
mod verify;
mod write;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use serde_json::Value;
use sha2::Sha256;
use skillcell_contract::{Contract, Error, Result, Violation};

pub use read::AuditReader;
pub use verify::Verified;

use crate::home::{draft_of, hex, random_bytes};
use crate::{Decision, FallbackUsed, Meta, Reply, lock};
use write::Writer;

const FORMAT_VERSION: u32 = 1;
const KEY_BYTES: usize = 32;
const LOG: &str = "audit.jsonl";
const KEY: &str = "audit.key";

type Key = Hmac<Sha256>;

/// Opens the log at the first call.
pub(crate) struct AuditLog {
    home: PathBuf,
    open: Mutex<Option<Arc<Audit>>>,
}

pub(crate) struct Audit {
    writer: Mutex<Writer>,
    keyed: Key,
}

/// A keyed hash of a value as compact JSON, and the length of that.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digest {
    hash: [u8; 32],
    bytes: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    format: u32,
    event: &'static str,
    time: String,
    call_id: &'a str,
    skill: &'a str,
    version: Option<&'a str>,
    caller: &'a str,
    input_hash: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    policy: &'a [Decision],
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_id: Option<&'a str>,
    #[serde(flatten)]
    end: Option<End<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct End<'a> {
    duration_ms: f64,
    outcome: &'a str,
    violations: &'a [Violation],
    output_hash: Option<String>,
    output_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_used: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cached: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    replayed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    fallback: Option<&'a FallbackUsed>,
}

impl<'a> Line<'a> {
    fn start(time: SystemTime, caller: &'a str, input: Option<Digest>, meta: &'a Meta) -> Self {
        Self {
            format: FORMAT_VERSION,
            event: "start",
            time: humantime::format_rfc3339_millis(time).to_string(),
            call_id: &meta.call_id,
            skill: &meta.skill,
            version: meta.version.as_deref(),
            caller,
            input_hash: input.map(|input| hex(&input.hash)),
            policy: &meta.decisions,
            trace_id: meta.trace_id.as_deref(),
            parent_id: meta.parent_id.as_deref(),
            end: None,
        }
    }
}

fn cannot(action: &str, path: &Path, error: io::Error) -> Error {
    Error::unexpected(format_args!("{action} {}", path.display()), error)
        .with_hint("A call does not run unless it can be recorded. SKILLCELL_HOME names the folder.")
}

impl AuditLog {
    pub fn new(home: &Path) -> Self {
        Self { home: home.to_owned(), open: Mutex::default() }
    }

    pub fn current(&self) -> Result<Arc<Audit>> {
        let mut open = lock(&self.open);
        match &*open {
            Some(audit) => Ok(Arc::clone(audit)),
            None => Ok(Arc::clone(open.insert(Audit::open(&self.home)?.into()))),
        }
    }
}

impl Audit {
    fn open(home: &Path) -> Result<Self> {
        let (writer, key_path) = (Writer::open(home)?, home.join(KEY));
        let keyed = create_key(&key_path).and_then(|()| read_key(&key_path));
        Ok(Self { writer: writer.into(), keyed: keyed.map_err(|error| cannot("open", &key_path, error))? })
    }

    pub fn digest(&self, value: &Value) -> Digest {
        struct Hasher(Hmac<Sha256>, usize);

        impl Write for Hasher {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.update(bytes);
                self.1 += bytes.len();
                Ok(bytes.len())
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }

        let mut hasher = Hasher(self.keyed.clone(), 0);
        serde_json::to_writer(BufWriter::with_capacity(1024, &mut hasher), value).expect("hashing cannot fail");
        Digest { hash: hasher.0.finalize().into_bytes().into(), bytes: hasher.1 }
    }

    /// `skill` is the one that is about to run, which may be a fallback.
    pub fn record_start(&self, skill: &Contract, caller: &str, input: Digest, meta: &Meta) -> Result<()> {
        let (version, line) = (skill.version.to_string(), Line::start(SystemTime::now(), caller, Some(input), meta));
        self.append(&Line { skill: &skill.name, version: Some(&version), ..line })
    }

    pub fn record(&self, started: SystemTime, caller: &str, input: Option<Digest>, reply: &Reply) -> Result<()> {
        let Reply { outcome, meta, .. } = reply;
        let output = outcome.as_ref().ok().map(|result| self.digest(result));
        let end = End {
            duration_ms: meta.duration_ms,
            outcome: reply.code(),
            violations: &meta.violations,
            output_hash: output.map(|output| hex(&output.hash)),
            output_bytes: output.map_or(0, |output| output.bytes),
            cost_used: meta.cost_used.as_ref(),
            attempts: meta.attempts,
            cached: meta.cached,
            replayed: meta.replayed,
            fallback: meta.fallback.as_ref(),
        };
        self.append(&Line { event: "end", end: Some(end), ..Line::start(started, caller, input, meta) })
    }

    fn append(&self, line: &Line<'_>) -> Result<()> {
        let mut text = Vec::with_capacity(1024);
        serde_json::to_writer(&mut text, line).expect("a line is JSON");
        let disk = lock(&self.writer).append(text, &self.keyed)?;
        // Outside the lock, so that concurrent calls wait for the disk together.
        disk.map_or(Ok(()), |file| file.sync_data()).map_err(|error| Error::unexpected("sync the audit log", error))
    }
}

fn create_key(path: &Path) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    draft_of(path, &random_bytes::<KEY_BYTES>())?.commit_if_absent()
}

fn read_key(path: &Path) -> io::Result<Key> {
    let key = Some(std::fs::read(path)?).filter(|key| key.len() == KEY_BYTES);
    let key = key.ok_or_else(|| io::Error::other("it is not a 32-byte key"))?;
    Ok(Hmac::new_from_slice(&key).expect("HMAC takes a key of any length"))
}
