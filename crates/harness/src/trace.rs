//! W3C trace context, and those who watch calls end.

use std::sync::Arc;
use std::time::SystemTime;

use skillcell_contract::Contract;

use crate::{Call, Harness, Reply};

/// The standard lets a longer `tracestate` be dropped.
const MAX_STATE_BYTES: usize = 512;

/// A place in a trace.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub trace: u128,
    pub id: u64,
    pub is_sampled: bool,
    pub state: Option<Arc<str>>,
}

/// A call that has been recorded, with its error as the local user would get it.
pub struct Ended<'a> {
    pub call: &'a Call<'a>,
    /// The span that it was made in.
    pub parent: Option<&'a Span>,
    /// `None` if no skill of that name could be read, or the caller may not know of it.
    pub skill: Option<&'a Contract>,
    pub reply: &'a Reply,
    pub started: SystemTime,
}

/// Hears of every call, steps and handlers' calls too, on that call's thread. It must not block.
pub trait Observer: Send + Sync {
    fn ended(&self, call: &Ended<'_>);

    /// One that exports spans says whether it wants this trace's.
    fn samples(&self, _trace: u128, _parent: Option<&Span>) -> Option<bool> {
        None
    }

    /// The process is about to end.
    fn flush(&self) {}
}

fn digits(text: &str, count: usize) -> Option<u128> {
    let is_hex = text.len() == count && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    u128::from_str_radix(text, 16).ok().filter(|_| is_hex)
}

impl Span {
    /// `None` for a malformed `traceparent`, which the standard has start a new trace.
    pub fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<Self> {
        let mut parts = traceparent.trim().split('-');
        let mut next = |count| digits(parts.next()?, count);
        let (version, trace, id, flags) = (next(2)?, next(32)?, next(16)? as u64, next(2)?);
        let is_valid = version != 0xff && trace != 0 && id != 0 && (version != 0 || parts.next().is_none());
        let is_plain = |state: &&str| {
            (1..=MAX_STATE_BYTES).contains(&state.len()) && state.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        };
        let state = tracestate.map(str::trim).filter(is_plain).map(Arc::from);
        is_valid.then_some(Self { trace, id, is_sampled: flags & 1 == 1, state })
    }

    /// From `$TRACEPARENT` and `$TRACESTATE`.
    pub fn from_environment() -> Option<Self> {
        Self::parse(&std::env::var("TRACEPARENT").ok()?, std::env::var("TRACESTATE").ok().as_deref())
    }

    pub fn trace_id(&self) -> String {
        format!("{:032x}", self.trace)
    }

    pub fn traceparent(&self) -> String {
        format!("00-{:032x}-{:016x}-{:02x}", self.trace, self.id, u8::from(self.is_sampled))
    }

    pub(crate) fn variables(&self) -> Vec<(&'static str, String)> {
        let state = self.state.as_deref().map(|state| ("TRACESTATE", state.to_owned()));
        [("TRACEPARENT", self.traceparent())].into_iter().chain(state).collect()
    }
}

impl Ended<'_> {
    /// Its name in the workflow that called it.
    pub fn step(&self) -> Option<&str> {
        Some(self.call.parent?.journal?.1)
    }
}

impl Harness {
    pub fn observed_by(mut self, observer: Arc<dyn Observer>) -> Self {
        self.observers.push(observer);
        self
    }

    /// Makes calls that name no span of their own part of this one.
    pub fn within(self, span: Option<Span>) -> Self {
        Self { span, ..self }
    }

    pub fn flush_observers(&self) {
        self.observers.iter().for_each(|observer| observer.flush());
    }

    /// A call's id gives its span's, and that of a trace that it begins. Where no span is exported the caller's
    /// stands, so that the skill's own spans are not left without a parent.
    pub(crate) fn span_of(&self, call: &Call<'_>, call_id: &str) -> Option<Span> {
        let parent = call.span.or(self.span.as_ref());
        let own = || {
            let id = digits(call_id, 32)?;
            let trace = parent.map_or(id, |parent| parent.trace);
            let is_sampled = self.observers.iter().find_map(|observer| observer.samples(trace, parent))?;
            Some(Span { trace, id: (id >> 64) as u64, is_sampled, state: parent.and_then(|it| it.state.clone()) })
        };
        own().or_else(|| parent.cloned())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Span;

    const GOOD: &str = "00-0123456789abcdef0123456789abcdef-00000000000000ff-01";

    #[test]
    fn only_a_well_formed_traceparent_is_followed() {
        assert_eq!(Span::parse(&format!("cc{}-more", &GOOD[2..]), None).unwrap().traceparent(), GOOD);
        let zeroes = [GOOD.replace("ff", "00"), GOOD.replace("0123456789abcdef", &"0".repeat(16))];
        let others =
            [GOOD.to_uppercase(), format!("ff{}", &GOOD[2..]), format!("{GOOD}-more"), GOOD.replace("-01", "-+1")];
        for bad in zeroes.iter().chain(&others) {
            assert_eq!(Span::parse(bad, None), None, "{bad}");
        }
        assert_eq!(Span::parse(GOOD, Some("a=1\0")).unwrap().state, None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_span_is_read_as_it_was_written(trace in 1..u128::MAX, id in 1..u64::MAX, is_sampled: bool) {
            let span = Span { trace, id, is_sampled, state: Some("a=1,b=2".into()) };
            prop_assert_eq!(Span::parse(&span.traceparent(), span.state.as_deref()), Some(span));
        }
    }
}
