//! Exports spans over OTLP, in batches and from a thread of its own. No call waits for the collector.

mod encode;
mod settings;

use std::sync::{Arc, Condvar, Mutex, Once};
use std::time::{Duration, Instant};

use reqwest::blocking::Client;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use skillcell_harness::{Ended, Harness, Observer, Span};
use skillcell_registry::root_cause;

use crate::LogPrinter;
use crate::util::lock;
use settings::Settings;

/// What a process that is ending waits for the collector.
const FLUSH_TIME: Duration = Duration::from_secs(3);
const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];
const MAX_PAUSE: Duration = Duration::from_secs(30);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

struct Exporter {
    /// The thread starts with the first span.
    start: Once,
    queue: Arc<Queue>,
}

struct Queue {
    settings: Settings,
    waiting: Mutex<Waiting>,
    changed: Condvar,
    logs: LogPrinter,
}

#[derive(Default)]
struct Waiting {
    spans: Vec<Vec<u8>>,
    /// Since the last warning.
    lost: usize,
    is_sending: bool,
    is_flushing: bool,
}

/// Why a batch was not taken, and the least pause before it is worth sending again.
struct Refusal(String, Option<Duration>);

/// Has the harness's spans exported, if the `OTEL_` variables ask for it. A mistake in them costs only the spans.
pub fn export_traces(harness: Harness) -> Harness {
    match Settings::read() {
        Ok(None) => harness,
        Ok(Some(settings)) => {
            let queue =
                Queue { settings, waiting: Mutex::default(), changed: Condvar::new(), logs: LogPrinter::default() };
            harness.observed_by(Arc::new(Exporter { start: Once::new(), queue: queue.into() }))
        }
        Err(mistake) => {
            let logs = LogPrinter::default();
            logs.note("warn", format!("no traces are exported: {mistake}"));
            logs.flush(FLUSH_TIME);
            harness
        }
    }
}

impl Observer for Exporter {
    fn samples(&self, trace: u128, parent: Option<&Span>) -> Option<bool> {
        Some(self.queue.settings.samples(trace, parent))
    }

    fn ended(&self, call: &Ended<'_>) {
        let Some(own) = call.reply.meta.span.as_ref().filter(|span| span.is_sampled) else { return };
        let (span, Queue { settings, waiting, changed, .. }) = (encode::span(call, own), &*self.queue);
        self.start.call_once(|| {
            let queue = Arc::clone(&self.queue);
            // Without it the queue fills, and calls go on.
            let _ = std::thread::Builder::new().spawn(move || queue.send_forever());
        });
        let mut waiting = lock(waiting);
        if waiting.spans.len() < settings.max_waiting {
            waiting.spans.push(span);
        } else {
            waiting.lost += 1;
        }
        if waiting.spans.len() == settings.max_batch.min(settings.max_waiting) {
            changed.notify_all();
        }
    }

    fn flush(&self) {
        let Queue { waiting, changed, logs, .. } = &*self.queue;
        let mut waiting = lock(waiting);
        waiting.is_flushing = true;
        changed.notify_all();
        let waited = changed.wait_timeout_while(waiting, FLUSH_TIME, |it| it.is_sending || !it.spans.is_empty());
        if waited.is_ok_and(|(_, time)| time.timed_out()) {
            logs.note("warn", format!("spans were lost: the collector did not answer in {FLUSH_TIME:?}"));
        }
        logs.flush(Duration::from_secs(1));
    }
}

impl Queue {
    fn send_forever(&self) {
        let (client, mut warned) = (self.client(), None::<Instant>);
        let batch_size = self.settings.max_batch.min(self.settings.max_waiting);
        let can_wait = |it: &mut Waiting| it.spans.len() < batch_size && (!it.is_flushing || it.spans.is_empty());
        while let Ok((mut waiting, _)) =
            self.changed.wait_timeout_while(lock(&self.waiting), self.settings.delay, can_wait)
        {
            let count = waiting.spans.len().min(batch_size);
            if count == 0 {
                continue;
            }
            let spans: Vec<_> = waiting.spans.drain(..count).collect();
            waiting.is_sending = true;
            drop(waiting);
            let failure = client.as_ref().map_err(String::clone).and_then(|client| self.deliver(client, &spans)).err();
            let mut waiting = lock(&self.waiting);
            waiting.lost += failure.as_ref().map_or(0, |_| count);
            if waiting.lost > 0 && warned.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
                let cause = failure.as_deref().unwrap_or("they came faster than the collector took them");
                let (lost, collector) = (std::mem::take(&mut waiting.lost), self.settings.url.origin());
                self.logs
                    .note("warn", format!("{lost} spans did not reach {}: {cause}", collector.ascii_serialization()));
                warned = Some(Instant::now());
            }
            waiting.is_sending = false;
            self.changed.notify_all();
        }
    }

    fn client(&self) -> Result<Client, String> {
        let Settings { url, headers, certificates, timeout, .. } = &self.settings;
        let build = || {
            // A redirect would take the headers, and so the collector's key, elsewhere.
            let client = Client::builder().user_agent("skillcell").redirect(reqwest::redirect::Policy::none());
            let client = client.default_headers(headers.clone()).timeout(*timeout);
            let client = if url.host_str().is_some_and(crate::http::is_loopback) { client.no_proxy() } else { client };
            let own = reqwest::Certificate::from_pem_bundle(certificates)?;
            if url.scheme() == "http" { client.tls_certs_only([]) } else { client.tls_certs_merge(own) }.build()
        };
        build().map_err(|error| root_cause(&error))
    }

    fn deliver(&self, client: &Client, spans: &[Vec<u8>]) -> Result<(), String> {
        let (body, mut pauses) = (bytes::Bytes::from(encode::request(&self.settings.resource, spans)), PAUSES.iter());
        loop {
            let Err(Refusal(cause, asked)) = self.post(client, body.clone()) else { return Ok(()) };
            let (Some((asked, own)), waiting) = (asked.zip(pauses.next()), lock(&self.waiting)) else {
                return Err(cause);
            };
            if waiting.is_flushing {
                return Err(cause);
            }
            drop(self.changed.wait_timeout_while(waiting, asked.clamp(*own, MAX_PAUSE), |it| !it.is_flushing));
        }
    }

    fn post(&self, client: &Client, body: bytes::Bytes) -> Result<(), Refusal> {
        let request = client.post(self.settings.url.clone()).header(CONTENT_TYPE, "application/x-protobuf").body(body);
        let response =
            request.send().map_err(|error| Refusal(root_cause(&error.without_url()), Some(Duration::ZERO)))?;
        let status = response.status();
        let asked = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let pause = matches!(status.as_u16(), 429 | 502..=504).then(|| Duration::from_secs(asked.unwrap_or(0)));
        if status.is_success() { Ok(()) } else { Err(Refusal(format!("it answered {status}"), pause)) }
    }
}
