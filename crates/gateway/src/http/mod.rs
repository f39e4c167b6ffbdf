//! The HTTP server.

mod answer;
mod body;
mod connections;
mod console;
mod files;
mod gate;
mod hosts;
mod intent;
mod jobs;
mod openapi;
mod pages;
pub mod registry;
mod relocate;
mod routes;
mod skills;
mod slash;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use axum::routing::{get, post};
use serde_json::json;
use skillcell_contract::{Error, ErrorCode, Result, text};

pub(crate) use body::{Budget, Held};
pub use hosts::PublicUrl;
pub(crate) use hosts::is_loopback;
pub(crate) use skills::idempotency_key;

use crate::Gateway;
use crate::auth::{Access, Authenticator};
use crate::calls::{MAX_CALLS, shutting_down};
use crate::util::{STACK_BYTES, not_found};
use answer::Failure;

/// tokio's own default, kept free for files however many calls block a thread.
const SPARE_THREADS: usize = 512;

pub struct Settings {
    pub listen: SocketAddr,
    pub public_urls: Vec<PublicUrl>,
    pub access: Access,
    /// How long a client may stall, or leave its connection idle.
    pub client_timeout: Duration,
}

struct Server {
    gateway: Arc<Gateway>,
    authenticator: Authenticator,
    public_urls: Vec<PublicUrl>,
    client_timeout: Duration,
    bodies: body::Budget,
}

type Shared = State<Arc<Server>>;

impl Settings {
    /// Whether other machines are meant to reach it.
    pub fn is_exposed(listen: SocketAddr, public_urls: &[PublicUrl]) -> bool {
        !listen.ip().to_canonical().is_loopback() || public_urls.iter().any(|url| !url.is_loopback())
    }
}

/// Serves until a signal has drained the gateway.
pub fn serve(gateway: &Arc<Gateway>, settings: Settings) -> Result<()> {
    let Settings { listen, public_urls, access, client_timeout } = settings;
    let is_exposed = Settings::is_exposed(listen, &public_urls);
    if is_exposed && matches!(access, Access::Open) {
        return Err(Error::new(ErrorCode::PermissionDenied, "a gateway that other machines reach must ask for tokens"));
    }
    let mut owner = gateway.local_caller();
    // The folder that a service happens to start in is not one to show to the network.
    if (is_exposed || gateway.files.are_shared()) && owner.workspace.is_none() {
        owner = gateway.remote_caller(&owner.name, None);
    }
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    // A thread for every call that can be admitted, so that none waits here behind another skill's.
    runtime
        .worker_threads(workers)
        .max_blocking_threads(MAX_CALLS + SPARE_THREADS)
        .thread_stack_size(STACK_BYTES)
        .enable_all();
    let runtime = runtime.build().map_err(|error| Error::unexpected("start the server", error))?;
    let served = runtime.block_on(async {
        let authenticator = Authenticator::new(gateway, owner, access)?;
        let (listener, address) = connections::listen(listen)?;
        let (drained, stop) = tokio::sync::oneshot::channel();
        gateway.drain_on_signals(|| _ = drained.send(()))?;
        gateway.watch()?;
        let bodies = body::Budget::default();
        let server =
            Arc::new(Server { gateway: Arc::clone(gateway), authenticator, public_urls, client_timeout, bodies });
        gateway.logs.note("info", format!("listening on http://{address}"));
        connections::accept(listener, router(&server), client_timeout, stop).await;
        Ok(())
    });
    runtime.shutdown_background();
    served
}

fn router(server: &Arc<Server>) -> Router {
    let private = Router::new()
        .route("/v1/skills", get(skills::list))
        .route("/v1/skills/{skill}", get(skills::describe))
        .route("/v1/skills/{skill}/invoke", post(skills::invoke))
        .route("/v1/skills/{skill}/permissions", get(console::permissions))
        .route("/v1/activity", get(console::activity))
        .route("/metrics", get(console::metrics))
        .route("/v1/intent", post(intent::suggest))
        .route("/v1/slash", get(slash::list).post(slash::run))
        .route("/v1/routes", get(routes::list))
        .route("/v1/jobs", get(jobs::list).post(jobs::start))
        .route("/v1/jobs/{id}", get(jobs::poll))
        .route("/v1/jobs/{id}/cancel", post(jobs::cancel))
        .route("/v1/files", get(files::list))
        .route("/v1/files/{*path}", get(files::download).put(files::upload).delete(files::delete))
        .route("/openapi.json", get(openapi::document))
        .with_state(Arc::clone(server))
        .merge(crate::mcp::router(Arc::clone(&server.gateway), server.bodies.clone()))
        .layer(axum::middleware::from_fn_with_state(Arc::clone(server), gate::authenticate));
    Router::new()
        .route("/healthz", get(async || answer::ok(&json!({ "status": "ok" }))))
        .route("/readyz", get(readiness))
        .route("/", get(console::page))
        .route("/console/{file}", get(console::file))
        .route("/docs", get(pages::docs))
        .route("/docs/{file}", get(pages::asset))
        .route(gate::METADATA, get(gate::resource_metadata))
        .route(&format!("{}/mcp", gate::METADATA), get(gate::resource_metadata))
        .with_state(Arc::clone(server))
        .merge(private)
        .fallback(no_route)
        .layer(axum::middleware::from_fn_with_state(Arc::clone(server), gate::screen))
}

async fn readiness(State(server): Shared) -> Result<Response, Failure> {
    if server.gateway.is_draining() {
        Err(shutting_down().into())
    } else if server.gateway.router.is_filling.load(std::sync::atomic::Ordering::Relaxed) {
        let message = "the skills of the route table cannot be fetched yet";
        Err(crate::util::busy(skillcell_contract::ErrorCode::ServiceUnavailable, message).into())
    } else {
        Ok(answer::ok(&json!({ "status": "ready" })))
    }
}

async fn no_route(uri: Uri) -> Failure {
    not_found(format!("there is nothing at {}", text::shorten(uri.path(), 200)))
        .with_hint("/docs lists the routes.")
        .into()
}

/// Runs work that blocks, or takes long, off the threads that serve connections.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(panicked()))
}

fn panicked() -> Error {
    Error::unexpected("answer", "the request's thread panicked")
}
