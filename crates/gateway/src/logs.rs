//! Prints to standard error from a thread of its own. A call that waited for a slow reader would not be watching its
//! limits.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::json;
use skillcell_contract::text::printable;
use skillcell_harness::{LogLine, Meta};

use crate::util::{lock, timestamp};

/// More than one call's whole log, with every character escaped.
const MAX_WAITING_BYTES: usize = 32 << 20;

/// The thread starts with the first line.
#[derive(Default)]
pub struct LogPrinter(OnceLock<Arc<Queue>>);

struct Queue {
    is_terminal: bool,
    waiting: Mutex<Waiting>,
    changed: Condvar,
}

#[derive(Default)]
struct Waiting {
    text: String,
    dropped_lines: usize,
    is_writing: bool,
    is_closed: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    skill: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    span_id: Option<String>,
    #[serde(flatten)]
    line: &'a LogLine,
}

impl LogPrinter {
    /// A line of a skill's: readable on a terminal, and JSON anywhere else.
    pub fn print(&self, meta: &Meta, line: &LogLine) {
        self.queue().push(Some(meta), line);
    }

    /// A line of our own.
    pub fn note(&self, level: &'static str, message: impl Into<String>) {
        self.queue().push(None, &LogLine::new(level, message));
    }

    /// Waits for what is still to be printed.
    pub fn flush(&self, at_most: Duration) {
        if let Some(queue) = self.0.get() {
            let is_busy = |waiting: &mut Waiting| waiting.is_writing || !waiting.text.is_empty();
            drop(queue.changed.wait_timeout_while(lock(&queue.waiting), at_most, is_busy));
        }
    }

    fn queue(&self) -> &Queue {
        self.0.get_or_init(|| {
            let is_terminal = io::stderr().is_terminal();
            let queue = Arc::new(Queue { is_terminal, waiting: Mutex::default(), changed: Condvar::new() });
            let shared = Arc::clone(&queue);
            std::thread::spawn(move || while shared.write_some() {});
            queue
        })
    }
}

impl Drop for LogPrinter {
    fn drop(&mut self) {
        if let Some(queue) = self.0.get() {
            lock(&queue.waiting).is_closed = true;
            queue.changed.notify_all();
        }
    }
}

impl Queue {
    fn format(&self, meta: Option<&Meta>, line: &LogLine) -> String {
        let skill = meta.map(|meta| meta.skill.as_str());
        let text = if self.is_terminal {
            let fields: String = line.fields.iter().map(|(name, value)| format!(" {name}={value}")).collect();
            format!("{} {}: {}{fields}", skill.unwrap_or("skillcell"), line.level, line.message)
        } else {
            let call_id = meta.map(|meta| meta.call_id.as_str());
            let span = meta.and_then(|meta| meta.span.as_ref());
            let (trace_id, span_id) = span.map(|span| (span.trace_id(), format!("{:016x}", span.id))).unzip();
            json!(Record { time: timestamp(SystemTime::now()), skill, call_id, trace_id, span_id, line }).to_string()
        };
        printable(&text) + "\n"
    }

    fn push(&self, meta: Option<&Meta>, line: &LogLine) {
        let text = self.format(meta, line);
        let mut waiting = lock(&self.waiting);
        if waiting.text.len() + text.len() > MAX_WAITING_BYTES {
            waiting.dropped_lines += 1;
        } else {
            waiting.text += &text;
        }
        self.changed.notify_all();
    }

    /// False once there will be nothing more.
    fn write_some(&self) -> bool {
        let is_idle = |waiting: &mut Waiting| waiting.text.is_empty() && !waiting.is_closed;
        let Ok(mut waiting) = self.changed.wait_while(lock(&self.waiting), is_idle) else { return false };
        let (mut text, dropped) = (std::mem::take(&mut waiting.text), std::mem::take(&mut waiting.dropped_lines));
        waiting.is_writing = true;
        drop(waiting);
        if dropped > 0 {
            let message = format!("{dropped} log lines were dropped, since standard error is not being read");
            text += &self.format(None, &LogLine::new("warn", message));
        }
        // There is nowhere to report a failure.
        let _ = io::stderr().write_all(text.as_bytes());
        lock(&self.waiting).is_writing = false;
        self.changed.notify_all();
        !text.is_empty()
    }
}
