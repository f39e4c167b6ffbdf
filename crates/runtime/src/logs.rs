//! Turns what a skill writes to standard error into structured lines.

use serde::Serialize;
use serde_json::{Map, Value};
use skillcell_contract::Mask;

/// Past these, a call's log is no longer passed on.
const MAX_LINES: usize = 10_000;
const MAX_PASSED_BYTES: usize = 4 << 20;
/// A longer line is split.
const MAX_LINE_BYTES: usize = 64 << 10;
/// How much of the end is kept to explain a failure.
pub(crate) const TAIL_BYTES: usize = 4 << 10;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogLine {
    pub level: &'static str,
    pub message: String,
    /// The other members of a line that was a JSON object.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
}

impl LogLine {
    pub fn new(level: &'static str, message: impl Into<String>) -> Self {
        Self { level, message: message.into(), fields: Map::new() }
    }

    fn parse(line: &str, mask: &Mask) -> Self {
        let mut object = serde_json::from_str::<Map<String, Value>>(line).map_or(Value::Null, Value::Object);
        // Again, since JSON has many ways to spell one character.
        mask.value(&mut object);
        let Value::Object(mut fields) = object else { return Self::new("info", line) };
        let mut take_text = |keys: [&str; 2]| {
            let key = keys.into_iter().find(|key| fields.get(*key).is_some_and(Value::is_string))?;
            fields.shift_remove(key)?.as_str().map(str::to_owned)
        };
        let level = match take_text(["level", "severity"]).unwrap_or_default().to_ascii_lowercase().as_str() {
            "trace" | "debug" => "debug",
            "warn" | "warning" => "warn",
            "error" | "exception" | "fatal" | "critical" => "error",
            _ => "info",
        };
        Self { level, message: take_text(["message", "msg"]).unwrap_or_default(), fields }
    }
}

pub(crate) struct Log<'a> {
    on_line: &'a mut dyn FnMut(LogLine),
    mask: &'a Mask,
    /// What may be the start of a secret.
    held: Vec<u8>,
    line: Vec<u8>,
    passed: (usize, usize),
    kept: Vec<u8>,
    /// A command's standard error is part of its result.
    keep_all: bool,
}

impl<'a> Log<'a> {
    pub fn new(on_line: &'a mut dyn FnMut(LogLine), mask: &'a Mask, keep_all: bool) -> Self {
        Self { on_line, mask, held: Vec::new(), line: Vec::new(), passed: (0, 0), kept: Vec::new(), keep_all }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let masked = self.mask.chunk(&mut self.held, chunk);
        self.push_masked(&masked);
    }

    fn push_masked(&mut self, chunk: &[u8]) {
        self.kept.extend_from_slice(chunk);
        if !self.keep_all {
            self.kept.drain(..self.kept.len().saturating_sub(TAIL_BYTES));
        }
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.is_full() {
                return;
            }
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= MAX_LINE_BYTES {
                self.pass_line();
            }
        }
    }

    /// The end of the log, or all of a command's.
    pub fn finish(mut self) -> String {
        let held = std::mem::take(&mut self.held);
        self.push_masked(&self.mask.bytes(&held));
        self.pass_line();
        String::from_utf8_lossy(&self.kept).into_owned()
    }

    fn is_full(&self) -> bool {
        self.passed.0 >= MAX_LINES || self.passed.1 >= MAX_PASSED_BYTES
    }

    fn pass_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if line.trim_ascii().is_empty() {
            return;
        }
        (self.on_line)(LogLine::parse(String::from_utf8_lossy(&line).trim_end(), self.mask));
        self.passed = (self.passed.0 + 1, self.passed.1 + line.len());
        if self.is_full() {
            let limits = format!("{MAX_LINES} lines or {} MiB", MAX_PASSED_BYTES >> 20);
            (self.on_line)(LogLine::new("warn", format!("the log has reached {limits}; the rest is not shown")));
        }
    }
}

/// The last few kilobytes of `text`.
pub(crate) fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..]
}
