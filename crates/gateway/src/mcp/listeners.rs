//! The clients that hear when the catalogue changes.

use std::sync::{Arc, Mutex};

use serde_json::{Map, Value, json};
use skillcell_contract::ErrorCode;

use super::message::{Fault, INTERNAL_ERROR, Request, Response, notification};
use super::{Origin, Revision, Session, tasks};
use crate::Change;
use crate::util::{busy, lock};

const MAX_FOR_CALLER: usize = 256;
/// Each by its name in a subscription's filter, and the notification.
const TOPICS: [(&str, &str); 3] = [
    ("toolsListChanged", "notifications/tools/list_changed"),
    ("resourcesListChanged", "notifications/resources/list_changed"),
    ("promptsListChanged", "notifications/prompts/list_changed"),
];

pub(super) struct Listeners {
    all: Mutex<Vec<Listener>>,
    topics: &'static [(&'static str, &'static str)],
}

struct Listener {
    origin: Arc<Origin>,
    /// The id of its `subscriptions/listen`. A client that made a handshake has none.
    subscription: Option<Value>,
    methods: Vec<&'static str>,
}

impl Listener {
    fn tagged(&self, mut params: Value) -> Value {
        if let Some(id) = &self.subscription {
            params["_meta"] = json!({ "io.modelcontextprotocol/subscriptionId": id });
        }
        params
    }

    fn notify(&self, method: &str, params: Value) {
        self.origin.sink.send(notification(method, self.tagged(params)));
    }
}

impl Listeners {
    pub fn new(has_prompts: bool) -> Self {
        Self { all: Mutex::default(), topics: if has_prompts { &TOPICS } else { &TOPICS[..2] } }
    }

    pub fn subscribe(&self, origin: &Arc<Origin>, request: &Request) -> Result<(), Fault> {
        let filter = Some(&request.params["notifications"]).filter(|filter| filter.is_object());
        let filter = filter.ok_or_else(|| Fault::params("subscriptions/listen needs the object `notifications`"))?;
        if filter.get("taskIds").is_some() {
            tasks::require_extension(request)?;
        }
        let wanted = || self.topics.iter().copied().filter(|(name, _)| filter[name] == true);
        let listener = Listener {
            origin: Arc::clone(origin),
            subscription: Some(request.id.clone()),
            methods: wanted().map(|(_, method)| method).collect(),
        };
        let agreed: Map<_, _> = wanted().map(|(name, _)| (name.to_owned(), true.into())).collect();
        self.add(listener, |listener| {
            listener.notify("notifications/subscriptions/acknowledged", json!({ "notifications": agreed }));
        })
    }

    /// Sends a session every change from now on, in place of the stream that it had.
    pub fn follow(&self, origin: &Arc<Origin>) -> Result<(), Fault> {
        self.end(&origin.session, None);
        let methods = self.topics.iter().map(|(_, method)| *method).collect();
        self.add(Listener { origin: Arc::clone(origin), subscription: None, methods }, |_| {})
    }

    fn add(&self, listener: Listener, greet: impl FnOnce(&Listener)) -> Result<(), Fault> {
        let mut listeners = lock(&self.all);
        listeners.retain(|other| !other.origin.sink.is_closed());
        if listeners.iter().filter(|other| other.origin.caller.name == listener.origin.caller.name).count()
            >= MAX_FOR_CALLER
        {
            let message = format!("you have {MAX_FOR_CALLER} open subscriptions, the limit");
            return Err(Fault::of(INTERNAL_ERROR, &busy(ErrorCode::RateLimitExceeded, message)));
        }
        greet(&listener);
        listeners.push(listener);
        Ok(())
    }

    pub fn end(&self, session: &Session, subscription: Option<&Value>) {
        lock(&self.all).retain(|listener| {
            listener.origin.session.number != session.number || listener.subscription.as_ref() != subscription
        });
    }

    pub fn announce(&self, change: Change) {
        let mut listeners = lock(&self.all);
        match change {
            Change::Catalogue => {
                for listener in listeners.iter() {
                    listener.methods.iter().for_each(|method| listener.notify(method, json!({})));
                }
            }
            Change::Stopped => {
                for listener in listeners.drain(..) {
                    if let Some(id) = &listener.subscription {
                        let result = Revision::STATELESS.complete(listener.tagged(json!({})));
                        listener.origin.sink.send(Response::new(id, &result).text);
                    }
                }
            }
        }
    }
}
