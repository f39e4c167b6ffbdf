//! The Model Context Protocol: one synchronous dispatcher, under two transports.

mod attachments;
mod content;
mod dispatch;
mod fixed_tools;
mod http;
mod library;
mod listeners;
mod message;
mod pending;
mod preview;
mod prompts;
mod recent;
mod resources;
mod results;
mod revision;
mod roots;
mod schema;
mod skills;
mod stdio;
mod tasks;
mod templates;
mod tools;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

pub(crate) use http::router;
pub use stdio::serve_stdio;

use crate::{Caller, Gateway};
use listeners::Listeners;
use pending::Requests;
use recent::Recent;
use revision::Revision;
use roots::Roots;

struct Server {
    gateway: Arc<Gateway>,
    requests: Arc<Requests>,
    listeners: Arc<Listeners>,
    /// The local caller, with the workspace that it had then, by each link that it was given.
    links: Recent<Caller>,
    /// The same by each task.
    tasks: Recent<Caller>,
}

impl Server {
    fn new(gateway: Arc<Gateway>) -> Arc<Self> {
        let listeners = Arc::new(Listeners::new(prompts::are_offered(&gateway)));
        let told = Arc::clone(&listeners);
        gateway.on_change(move |change| told.announce(change));
        Arc::new(Self {
            gateway,
            requests: Arc::default(),
            listeners,
            links: Recent::default(),
            tasks: Recent::default(),
        })
    }
}

/// The way back to a client, for all but a request's reply.
trait Sink: Send + Sync {
    /// Never blocks. A client that does not read loses messages.
    fn send(&self, message: String);

    fn is_closed(&self) -> bool {
        false
    }
}

/// What a client's request ids are unique within: a process on stdio, and a session or one request over HTTP.
struct Session {
    number: u64,
    /// What `initialize` agreed on.
    revision: Mutex<Revision>,
    /// Only a client on stdio shares the server's files.
    roots: Option<Roots>,
    is_stdio: bool,
}

impl Session {
    fn new(revision: Revision) -> Self {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        Self { number, revision: Mutex::new(revision), roots: None, is_stdio: false }
    }
}

/// Where a message came from.
struct Origin {
    caller: Caller,
    session: Arc<Session>,
    sink: Arc<dyn Sink>,
    idempotency_key: Option<String>,
}
