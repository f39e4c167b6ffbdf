//! Stands between a skill and its hosts: replays exchanges, records them, and injects faults.

mod exchange;
mod scrub;

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use skillcell_egress::{Answer, Tap, TappedRequest, TappedResponse};
use skillcell_harness::plumbing::lock;

pub(crate) use exchange::{Exchange, Recording};
pub(crate) use scrub::{MIN_CREDENTIAL_BYTES, STAND_IN, mask_credentials};

/// Of all that one call records.
const MAX_RECORDED_BYTES: usize = 32 << 20;
const MAX_MISSED: usize = 100;

#[derive(Clone)]
pub(crate) enum Trouble {
    Latency { duration: Duration, jitter: Duration },
    Status(u16),
    Drop,
}

#[derive(Clone)]
pub(crate) struct Chaos {
    pub trouble: Trouble,
    /// Only requests to this host.
    pub host: Option<String>,
    /// Only this many more.
    pub times: Option<u32>,
}

pub(crate) struct Tape(Mutex<State>);

pub(crate) struct State {
    is_live: bool,
    /// Each with whether it has been played.
    exchanges: Vec<(Exchange, bool)>,
    pub chaos: Vec<Chaos>,
    /// How many requests met any of it.
    pub disturbed: usize,
    /// The requests that nothing answered.
    pub missed: Vec<String>,
    pub recorded: Vec<Exchange>,
    /// Why the recording is not all that the call did.
    pub gap: Option<String>,
    recorded_bytes: usize,
    random: fastrand::Rng,
}

impl Tape {
    /// With `is_live`, a request that no exchange answers goes to its host.
    pub fn new(exchanges: &[Exchange], is_live: bool) -> Self {
        Self(Mutex::new(State {
            is_live,
            exchanges: exchanges.iter().map(|exchange| (exchange.clone(), false)).collect(),
            chaos: Vec::new(),
            disturbed: 0,
            missed: Vec::new(),
            recorded: Vec::new(),
            gap: None,
            recorded_bytes: 0,
            random: fastrand::Rng::with_seed(0),
        }))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl State {
    pub fn unplayed(&self) -> Vec<String> {
        let unplayed = self.exchanges.iter().filter(|(_, is_played)| !is_played);
        unplayed.map(|(exchange, _)| exchange.request.to_string()).collect()
    }

    /// Like exchanges are played in their order, and then the last one repeats.
    fn play(&mut self, request: &TappedRequest) -> Option<TappedResponse> {
        let fitting: Vec<usize> =
            (0..self.exchanges.len()).filter(|at| self.exchanges[*at].0.request.fits(request)).collect();
        let at = *fitting.iter().find(|at| !self.exchanges[**at].1).or(fitting.last())?;
        self.exchanges[at].1 = true;
        Some(self.exchanges[at].0.response.to_tapped())
    }

    fn miss(&mut self, what: String) {
        if self.missed.len() < MAX_MISSED && !self.missed.contains(&what) {
            self.missed.push(what);
        }
    }

    fn disturb(&mut self, request: &TappedRequest) -> (Duration, Option<Answer>) {
        let url = url::Url::parse(&request.url).ok();
        let host = url.as_ref().and_then(url::Url::host_str);
        let (mut delay, mut answer) = (Duration::ZERO, None);
        for chaos in &mut self.chaos {
            if chaos.times == Some(0) || chaos.host.as_deref().is_some_and(|only| Some(only) != host) {
                continue;
            }
            match chaos.trouble {
                Trouble::Latency { duration, jitter } => {
                    delay += (duration + jitter.mul_f64(2.0 * self.random.f64())).saturating_sub(jitter);
                }
                _ if answer.is_some() => continue,
                Trouble::Status(status) => answer = Some(refusal(status, "skillcell injected this error")),
                Trouble::Drop => answer = Some(Answer::Drop),
            }
            chaos.times = chaos.times.map(|times| times - 1);
            self.disturbed += 1;
        }
        (delay, answer)
    }
}

fn refusal(status: u16, why: &str) -> Answer {
    let headers = vec![("content-type".into(), "application/json".into())];
    Answer::Give(TappedResponse { status, headers, body: serde_json::json!({ "error": why }).to_string().into() })
}

impl Tap for Tape {
    fn answer(&self, request: &TappedRequest) -> (Duration, Answer) {
        let mut state = self.state();
        let (delay, answer) = state.disturb(request);
        let answer = answer.or_else(|| state.play(request).map(Answer::Give)).unwrap_or_else(|| {
            if state.is_live {
                return Answer::Pass;
            }
            let has_place = state.exchanges.iter().any(|(exchange, _)| exchange.request.has_place_of(request));
            let body = String::from_utf8_lossy(&request.body);
            let body = has_place.then(|| format!(" with the body {}", skillcell_contract::text::shorten(&body, 200)));
            state.miss(format!("{} {}{}", request.method, request.url, body.unwrap_or_default()));
            refusal(503, "this test has no recording of the request")
        });
        (delay, answer)
    }

    fn saw(&self, request: TappedRequest, response: TappedResponse) {
        let mut state = self.state();
        state.recorded_bytes += request.url.len() + request.body.len() + response.body.len() + 200;
        if state.recorded_bytes > MAX_RECORDED_BYTES {
            state.gap = Some(format!("its exchanges are past the limit of {} MiB", MAX_RECORDED_BYTES >> 20));
        } else {
            state.recorded.push(Exchange::new(request, response));
        }
    }

    fn passes_other(&self, host_and_port: &str) -> bool {
        let mut state = self.state();
        let what = format!("a connection to {host_and_port} that is not HTTP");
        if state.is_live {
            state.gap = Some(format!("it made {what}"));
        } else {
            state.miss(what);
        }
        state.is_live
    }
}
