//! One line for each call. It holds keyed hashes of the input and the result, never their content.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use serde_json::Value;
use sha2::Sha256;
use skillcell_contract::{Error, Result, Violation};

use crate::home::{append_to, hex, random_bytes, write_whole};
use crate::{FallbackUsed, Reply, lock};

const FORMAT_VERSION: u32 = 1;
const KEY_BYTES: usize = 32;

/// Keeps the log open for as long as its name leads to the same file.
pub(crate) struct AuditLog {
    path: PathBuf,
    open: Mutex<Option<Arc<Audit>>>,
}

pub(crate) struct Audit {
    log: File,
    /// Its device and inode.
    identity: (u64, u64),
    keyed: Hmac<Sha256>,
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
    time: String,
    call_id: &'a str,
    skill: &'a str,
    version: Option<&'a str>,
    caller: &'a str,
    duration_ms: f64,
    outcome: &'a str,
    violations: &'a [Violation],
    input_hash: Option<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_id: Option<&'a str>,
}

impl AuditLog {
    pub fn new(home: &Path) -> Self {
        Self { path: home.join("audit.jsonl"), open: Mutex::default() }
    }

    pub fn current(&self) -> Result<Arc<Audit>> {
        let named = self.path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let mut open = lock(&self.open);
        match &*open {
            Some(audit) if Some(audit.identity) == named => Ok(Arc::clone(audit)),
            _ => Ok(Arc::clone(open.insert(Audit::open(&self.path)?.into()))),
        }
    }
}

impl Audit {
    fn open(path: &Path) -> Result<Self> {
        let failed = |path: &Path, error| {
            Error::unexpected(format_args!("open {}", path.display()), error)
                .with_hint("A call does not run unless it can be recorded. SKILLCELL_HOME names the folder.")
        };
        let log = append_to(path).map_err(|error| failed(path, error))?;
        let file = log.metadata().map_err(|error| failed(path, error))?;
        let key_path = path.with_extension("key");
        let key = read_or_create_key(&key_path).map_err(|error| failed(&key_path, error))?;
        let keyed = Hmac::new_from_slice(&key).expect("HMAC takes a key of any length");
        Ok(Self { log, identity: (file.dev(), file.ino()), keyed })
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

    pub fn record(&self, started: SystemTime, caller: &str, input: Option<Digest>, reply: &Reply) -> Result<()> {
        let Reply { outcome, meta, .. } = reply;
        let output = outcome.as_ref().ok().map(|result| self.digest(result));
        let line = Line {
            format: FORMAT_VERSION,
            time: humantime::format_rfc3339_millis(started).to_string(),
            call_id: &meta.call_id,
            skill: &meta.skill,
            version: meta.version.as_deref(),
            caller,
            duration_ms: meta.duration_ms,
            outcome: outcome.as_ref().map_or_else(|error| error.code.as_str(), |_| "OK"),
            violations: &meta.violations,
            input_hash: input.map(|input| hex(&input.hash)),
            output_hash: output.map(|output| hex(&output.hash)),
            output_bytes: output.map_or(0, |output| output.bytes),
            cost_used: meta.cost_used.as_ref(),
            attempts: meta.attempts,
            cached: meta.cached,
            replayed: meta.replayed,
            fallback: meta.fallback.as_ref(),
            trace_id: meta.trace_id.as_deref(),
            parent_id: meta.parent_id.as_deref(),
        };
        let mut text = Vec::with_capacity(512);
        serde_json::to_writer(&mut text, &line).expect("a line is JSON");
        text.push(b'\n');
        // One appending write, so that lines from concurrent calls never mix.
        (&self.log).write_all(&text).map_err(|error| Error::unexpected("write the audit log", error))
    }
}

fn read_or_create_key(path: &Path) -> io::Result<Vec<u8>> {
    if !path.exists() {
        // Linked, so never put over another call's key.
        let link = |file: &File, draft: &Path| file.sync_all().and_then(|()| std::fs::hard_link(draft, path));
        write_whole(path, &random_bytes::<KEY_BYTES>(), link)
            .or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
    }
    Some(std::fs::read(path)?)
        .filter(|key| key.len() == KEY_BYTES)
        .ok_or_else(|| io::Error::other("it is not a 32-byte key"))
}
