//! Which code answers which message.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use skillcell_harness::Reply;

use super::message::{Fault, INTERNAL_ERROR, Message, Request, Response};
use super::pending::Ticket;
use super::{Origin, Revision, Server, prompts, resources, skills, tasks, templates, tools};
use crate::http::Held;
use crate::util::lock;

pub(super) enum Step {
    /// A notification, which has no reply.
    Accepted,
    Reply(Response),
    /// It may block, so the transport gives it a thread.
    Run(Box<Work>),
    /// The reply comes through the sink, when the subscription ends.
    Subscribed,
}

type Handler = fn(&mut Work) -> Result<Value, Fault>;

/// A request that is being answered.
pub(super) struct Work {
    pub server: Arc<Server>,
    pub origin: Arc<Origin>,
    pub request: Request,
    pub revision: Revision,
    pub ticket: Ticket,
    /// Dropping it recycles the call's cell, which waits until the answer is out.
    pub spent: Option<Reply>,
    /// Its share of the memory for HTTP bodies, which a task takes along.
    pub held: Option<Held>,
    /// The result's `tools`, as text: a tree of them all would take longer to build than the server takes to start.
    pub tools: Option<Vec<Box<RawValue>>>,
    handler: Handler,
}

#[derive(Serialize)]
struct Listed<'a> {
    tools: &'a [Box<RawValue>],
    #[serde(flatten)]
    rest: Value,
}

fn handler(method: &str, revision: Revision) -> Option<Handler> {
    Some(match (method, revision.is_stateless()) {
        ("tools/call", _) => tools::call,
        ("tools/list", _) => tools::list,
        ("resources/list", _) => templates::list_fixed,
        ("resources/templates/list", _) => templates::list,
        ("resources/read", _) => resources::read,
        ("resources/directory/read", _) => skills::read_folder,
        ("skills/list", _) => skills::list,
        ("skills/get", _) => skills::get,
        ("prompts/list", _) => prompts::list,
        ("prompts/get", _) => prompts::get,
        ("tasks/get", _) => tasks::get,
        ("tasks/cancel", _) => tasks::cancel,
        ("tasks/update", true) => tasks::update,
        ("tasks/result", false) => tasks::result,
        ("tasks/list", false) => tasks::list,
        _ => return None,
    })
}

impl Server {
    /// Never blocks. Messages take effect in the order of these calls, so a cancellation finds its request.
    pub(super) fn receive(self: &Arc<Self>, origin: &Arc<Origin>, message: Message) -> Step {
        let roots = origin.session.roots.as_ref();
        match message {
            Message::Request(request) => {
                let id = request.id.clone();
                return self.begin(origin, request).unwrap_or_else(|fault| Step::Reply(fault.to(&id)));
            }
            Message::Response { id, result } => {
                roots.into_iter().for_each(|roots| roots.answered(&id, &result, &self.gateway.home));
            }
            Message::Notification { method, params } => match method.as_str() {
                "notifications/cancelled" => {
                    self.requests.abandon(&origin.caller, &origin.session, Some(&params["requestId"]));
                    self.listeners.end(&origin.session, Some(&params["requestId"]));
                }
                "notifications/initialized" | "notifications/roots/list_changed" => {
                    roots.into_iter().for_each(|roots| roots.ask(&*origin.sink));
                }
                _ => {}
            },
        }
        Step::Accepted
    }

    fn begin(self: &Arc<Self>, origin: &Arc<Origin>, request: Request) -> Result<Step, Fault> {
        let revision = Revision::of(&request, *lock(&origin.session.revision))?;
        let result = match (request.method.as_str(), revision.is_stateless()) {
            ("initialize", false) => self.initialize(origin, &request)?,
            ("ping", false) => json!({}),
            ("server/discover", true) => prompts::introduce(&self.gateway, revision.introduction()),
            ("subscriptions/listen", true) => {
                return self.listeners.subscribe(origin, &request).map(|()| Step::Subscribed);
            }
            (method, _) => {
                let is_offered = !method.starts_with("prompts/") || prompts::are_offered(&self.gateway);
                let handler =
                    handler(method, revision).filter(|_| is_offered).ok_or_else(|| request.unknown_method())?;
                let ticket = self.requests.enter(origin, &request)?;
                let (server, origin) = (Arc::clone(self), Arc::clone(origin));
                return Ok(Step::Run(Box::new(Work {
                    server,
                    origin,
                    request,
                    revision,
                    ticket,
                    spent: None,
                    held: None,
                    tools: None,
                    handler,
                })));
            }
        };
        Ok(Step::Reply(Response::new(&request.id, &revision.complete(result))))
    }

    fn initialize(&self, origin: &Arc<Origin>, request: &Request) -> Result<Value, Fault> {
        let revision = Revision::negotiate(request.text("protocolVersion")?);
        *lock(&origin.session.revision) = revision;
        if let Some(roots) = &origin.session.roots {
            roots.set_offered(request.params["capabilities"]["roots"].is_object());
        }
        if origin.session.is_stdio {
            self.listeners.follow(origin)?;
        }
        Ok(prompts::introduce(&self.gateway, revision.introduction()))
    }
}

impl Work {
    /// Blocks. `respond` is not called if the client has given up.
    pub fn run(mut self: Box<Self>, respond: impl FnOnce(Response)) {
        let handler = self.handler;
        let outcome = catch_unwind(AssertUnwindSafe(|| handler(&mut self)))
            .unwrap_or_else(|_| Err(Fault::new(INTERNAL_ERROR, "the server failed; its log says why")));
        if self.ticket.finish() {
            respond(match (outcome.map(|result| self.revision.complete(result)), &self.tools) {
                (Ok(result), None) => Response::new(&self.request.id, &result),
                (Ok(rest), Some(tools)) => Response::new(&self.request.id, &Listed { tools, rest }),
                (Err(fault), _) => fault.to(&self.request.id),
            });
        }
    }
}
