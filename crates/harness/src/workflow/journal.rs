//! The record of one run: a header, the input, and a line for each thing that happened.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use skillcell_contract::workflow::Workflow;
use skillcell_contract::{Contract, Error, ErrorCode, Result};

use crate::home::hex;
use crate::lock;

const FORMAT_VERSION: u32 = 1;
/// A run holds its results in memory too.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Deserialize, Serialize)]
pub(super) struct Header {
    format: u32,
    pub trace: String,
    pub workspace: PathBuf,
    /// Has the trace's scratch files, in a folder of its name.
    pub exports: PathBuf,
}

/// What is known of a key. A workflow's is the prefix of its steps' keys.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Entry {
    /// With the digest of its steps.
    Running(String),
    Undoing(String),
    /// It has side effects, and may have had them.
    Started,
    Done(Box<RawValue>),
    /// The run went on from there, so this is not tried again.
    Failed {
        code: String,
        message: String,
        effects: Effects,
    },
    Skipped,
    /// As if it had never started.
    Cleared,
}

/// What a call that failed may have done all the same.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Effects {
    /// Another call in its place could repeat a side effect.
    pub is_spent: bool,
    /// It may have left one behind, which undoing the run does not take back.
    pub is_in_doubt: bool,
}

pub(crate) struct Journal {
    pub(super) path: PathBuf,
    pub(super) header: Header,
    /// Locked for as long as the run lasts.
    file: File,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// From before this process took the run up.
    past: BTreeMap<String, Entry>,
    /// Where in the file each result is.
    places: HashMap<String, u64>,
    /// The prefixes of the workflows that this process has undone.
    undone: HashSet<String>,
    bytes: u64,
    has_progress: bool,
    is_in_folder: bool,
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::unexpected(format_args!("use the journal {}", path.display()), error)
}

/// `None` at the end, where a crash may have left part of a line.
fn read_line<T: for<'a> Deserialize<'a>>(reader: &mut impl BufRead, bytes: &mut u64) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line)?;
    if !line.ends_with(b"\n") {
        return Ok(None);
    }
    let value = serde_json::from_slice(&line)?;
    *bytes += line.len() as u64;
    Ok(Some(value))
}

impl Header {
    pub fn new(trace: &str, workspace: &Path, exports: &Path) -> Self {
        Self { format: FORMAT_VERSION, trace: trace.into(), workspace: workspace.into(), exports: exports.into() }
    }

    /// With the run's input, and their length.
    pub fn read(reader: &mut impl BufRead) -> io::Result<(Self, Value, u64)> {
        let (mut bytes, cut_short) = (0, || io::Error::other("it is cut short"));
        let header: Self = read_line(reader, &mut bytes)?.ok_or_else(cut_short)?;
        if header.format != FORMAT_VERSION {
            return Err(io::Error::other(format!("it has format {}, which takes a later skillcell", header.format)));
        }
        Ok((header, read_line(reader, &mut bytes)?.ok_or_else(cut_short)?, bytes))
    }
}

impl Journal {
    pub(super) fn create(path: PathBuf, header: Header, input: &Value) -> Result<Self> {
        let begin = || {
            let file = crate::home::append_to(&path)?;
            file.try_lock()?;
            // What a crash left before the header was whole.
            file.set_len(0)?;
            (&file).write_all(format!("{}\n{input}\n", serde_json::to_string(&header)?).as_bytes()).map(|()| file)
        };
        let file = begin().map_err(failed(&path))?;
        Ok(Self { path, header, file, state: Mutex::default() })
    }

    /// Takes up a run whose `file` is locked. Also returns its input.
    pub(super) fn reopen(path: PathBuf, file: File) -> Result<(Self, Value)> {
        let read = || {
            let mut reader = BufReader::new(&file);
            let (header, input, bytes) = Header::read(&mut reader)?;
            let mut state = State { bytes, has_progress: true, ..State::default() };
            while let Some((key, entry)) = read_line::<(String, Entry)>(&mut reader, &mut state.bytes)? {
                state.learn(key, entry);
            }
            file.set_len(state.bytes).map(|()| (header, input, state))
        };
        let (header, input, state) = read().map_err(failed(&path))?;
        Ok((Self { path, header, file, state: state.into() }, input))
    }

    pub(super) fn has_progress(&self) -> bool {
        lock(&self.state).has_progress
    }

    /// The keys of the calls that may or may not have had their side effects.
    pub(super) fn unsure(&self) -> Vec<String> {
        let state = lock(&self.state);
        let undoing = Vec::from_iter(state.past.iter().filter(|(_, entry)| matches!(entry, Entry::Undoing(_))));
        let is_unsure = |(key, entry): &(&String, &Entry)| match entry {
            Entry::Failed { effects, .. } => {
                effects.is_in_doubt && undoing.iter().any(|(prefix, _)| key.starts_with(*prefix))
            }
            _ => matches!(entry, Entry::Started),
        };
        state.past.iter().filter(is_unsure).map(|(key, _)| key.clone()).collect()
    }

    /// Says what to make of one of those. One that failed stays so.
    pub(super) fn decide(&self, key: &str, entry: Entry) -> Result<()> {
        let entry = match self.recall(key) {
            Some(Entry::Failed { code, message, effects }) => {
                Entry::Failed { code, message, effects: Effects { is_in_doubt: false, ..effects } }
            }
            _ => entry,
        };
        self.write(key, &entry).map(|()| lock(&self.state).learn(key.to_owned(), entry))
    }

    /// Orders the calls by when they finished, in whichever process that was.
    pub(super) fn place_of(&self, key: &str) -> Option<u64> {
        lock(&self.state).places.get(key).copied()
    }

    /// Whether the call was to a workflow that has just undone itself.
    pub(super) fn take_undone(&self, key: &str) -> bool {
        lock(&self.state).undone.remove(&format!("{key}/"))
    }

    pub(super) fn recall(&self, key: &str) -> Option<Entry> {
        lock(&self.state).past.remove(key)
    }

    /// Starts or goes on with a workflow. Returns whether it was being undone.
    pub(super) fn enter(&self, prefix: &str, skill: &Contract, workflow: &Workflow) -> Result<bool> {
        let digest = digest(workflow);
        match self.recall(prefix) {
            Some(Entry::Running(old) | Entry::Undoing(old)) if old != digest => {
                let message = format!("the steps of {} have changed since this run began", skill.name);
                Err(Error::new(ErrorCode::InvalidInput, message).with_hint("Change them back, or start a new run."))
            }
            Some(entry) => Ok(matches!(entry, Entry::Undoing(_))),
            None => self.write(prefix, &Entry::Running(digest)).map(|()| false),
        }
    }

    /// Only the start of a side effect waits for the disk. Whatever else a power cut loses is found out or done again.
    pub(super) fn write(&self, key: &str, entry: &Entry) -> Result<()> {
        let line = serde_json::to_string(&(key, entry)).expect("an entry is JSON") + "\n";
        let mut state = lock(&self.state);
        if state.bytes + line.len() as u64 > MAX_BYTES {
            let message = format!("the steps' results come to more than the limit of {} MiB", MAX_BYTES >> 20);
            return Err(Error::new(ErrorCode::ResourceExhausted, message).with_hint("Pass large data as files."));
        }
        // After part of a line, no other could be read.
        (&self.file).write_all(line.as_bytes()).inspect_err(|_| state.bytes = MAX_BYTES).map_err(failed(&self.path))?;
        state.bytes += line.len() as u64;
        state.has_progress |= !matches!(entry, Entry::Running(_));
        state.note_place(key, entry);
        state.undone.extend((matches!(entry, Entry::Cleared) && key.ends_with('/')).then(|| key.to_owned()));
        if !matches!(entry, Entry::Started) {
            return Ok(());
        }
        if !state.is_in_folder {
            let mut folders = self.path.ancestors().skip(1).take(3);
            folders.try_for_each(|folder| File::open(folder)?.sync_all()).map_err(failed(&self.path))?;
            state.is_in_folder = true;
        }
        drop(state);
        self.file.sync_data().map_err(failed(&self.path))
    }
}

pub(super) fn digest(workflow: &Workflow) -> String {
    hex(&Sha256::digest(workflow.written.to_string()))
}

impl State {
    fn note_place(&mut self, key: &str, entry: &Entry) {
        self.places.extend(matches!(entry, Entry::Done(_)).then(|| (key.to_owned(), self.bytes)));
    }

    fn learn(&mut self, key: String, entry: Entry) {
        self.note_place(&key, &entry);
        if !matches!(entry, Entry::Running(_) | Entry::Undoing(_) | Entry::Started) {
            // What happened inside a workflow no longer matters.
            let prefix = if key.is_empty() || key.ends_with('/') { key.clone() } else { format!("{key}/") };
            let inside = self.past.range(prefix.clone()..).map(|(key, _)| key).take_while(|it| it.starts_with(&prefix));
            for key in inside.cloned().collect::<Vec<_>>() {
                self.past.remove(&key);
            }
        }
        match entry {
            Entry::Cleared => self.past.remove(&key),
            entry => self.past.insert(key, entry),
        };
    }
}
