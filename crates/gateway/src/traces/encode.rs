//! Spans as OTLP's protocol buffers. The numbers are those of the fields in `trace.proto` and `common.proto`.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use skillcell_harness::{Ended, Span};

use crate::monitor::Outcome;

const INTERNAL: u64 = 1;
const SERVER: u64 = 2;
const STATUS_ERROR: u64 = 2;
const MAX_EVENTS: usize = 32;

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(mut self, mut number: u64) -> Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.raw(&[number as u8])
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn integer(self, field: u64, number: u64) -> Self {
        self.varint(field << 3).varint(number)
    }

    fn fixed(self, field: u64, bits: u64) -> Self {
        self.varint(field << 3 | 1).raw(&bits.to_le_bytes())
    }

    fn time(self, field: u64, time: SystemTime) -> Self {
        self.fixed(field, time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64)
    }

    fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64).raw(bytes.as_ref())
    }

    /// A null is left out.
    fn attribute(self, field: u64, key: &str, value: &Value) -> Self {
        let any = match (value, value.as_i64(), value.as_f64()) {
            (Value::String(text), ..) => Self::default().bytes(1, text),
            (Value::Bool(truth), ..) => Self::default().integer(2, u64::from(*truth)),
            (_, Some(whole), _) => Self::default().integer(3, whole as u64),
            (_, _, Some(number)) => Self::default().fixed(4, number.to_bits()),
            _ => return self,
        };
        self.bytes(field, Self::default().bytes(1, key).bytes(2, any.0).0)
    }

    fn attributes(self, field: u64, all: &Value) -> Self {
        all.as_object().into_iter().flatten().fold(self, |message, (key, value)| message.attribute(field, key, value))
    }
}

/// It has nothing of the input, the result or an error's message.
pub(super) fn span(ended: &Ended<'_>, own: &Span) -> Vec<u8> {
    let (Ended { call, reply, started, .. }, meta) = (ended, &ended.reply.meta);
    let end = *started + Duration::from_secs_f64(meta.duration_ms / 1000.0);
    // Backends index names, so a caller must not be able to make them up.
    let name = ended.skill.map_or_else(|| "execute_tool".into(), |skill| format!("execute_tool {}", skill.name));
    let attributes = json!({
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": meta.skill,
        "error.type": reply.outcome.is_err().then(|| reply.code()),
        "skillcell.call_id": meta.call_id,
        "skillcell.version": meta.version,
        "skillcell.caller": call.caller,
        "skillcell.step": ended.step(),
        "skillcell.outcome": Outcome::of(reply).name(),
        "skillcell.isolation": meta.isolation,
        "skillcell.warm": meta.warm,
        "skillcell.cached": meta.cached || meta.replayed,
        "skillcell.attempts": meta.attempts,
        "skillcell.cost_used": meta.cost_used.as_ref().and_then(Value::as_f64),
        "skillcell.fallback.cause": meta.fallback.as_ref().map(|fallback| &fallback.cause),
    });
    let mut span = Message::default()
        .bytes(1, own.trace.to_be_bytes())
        .bytes(2, own.id.to_be_bytes())
        .bytes(3, own.state.as_deref().unwrap_or_default())
        .bytes(4, ended.parent.map(|parent| parent.id.to_be_bytes().to_vec()).unwrap_or_default())
        .bytes(5, name)
        .integer(6, if call.parent.is_some() { INTERNAL } else { SERVER })
        .time(7, *started)
        .time(8, end)
        .attributes(9, &attributes);
    let violations = meta.violations.iter().filter(|it| !meta.nested.violations.contains(it));
    let denials = meta.decisions.iter().filter(|it| it.is_denial()).map(|it| ("skillcell.denial", json!(it)));
    for (name, details) in denials.chain(violations.map(|it| ("skillcell.violation", json!(it)))).take(MAX_EVENTS) {
        span = span.bytes(11, Message::default().time(1, end).bytes(2, name).attributes(3, &details).0);
    }
    if reply.outcome.is_err() {
        span = span.bytes(15, Message::default().bytes(2, reply.code()).integer(3, STATUS_ERROR).0);
    }
    span.0
}

/// An `ExportTraceServiceRequest`.
pub(super) fn request(resource: &[(String, String)], spans: &[Vec<u8>]) -> Vec<u8> {
    let resource = resource.iter().fold(Message::default(), |all, (key, value)| all.attribute(1, key, &json!(value)));
    let scope = Message::default().bytes(1, "skillcell").bytes(2, env!("CARGO_PKG_VERSION"));
    let scoped = spans.iter().fold(Message::default().bytes(1, scope.0), |all, span| all.bytes(2, span));
    Message::default().bytes(1, Message::default().bytes(1, resource.0).bytes(2, scoped.0).0).0
}
