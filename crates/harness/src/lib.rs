//! The one path of a skillcell call: resolve, check the input, grant, run, check the result, record.
//!
//! ```no_run
//! use skillcell_harness::{Call, Harness};
//!
//! let harness = Harness::new(skillcell_harness::default_home()?);
//! let skill = harness.resolve("git-diff-stats")?;
//! let reply = harness.call(&skill, serde_json::json!({ "commit": "HEAD" }), &Call::new("my-program"));
//! println!("{}", reply.outcome?["linesAdded"]);
//! # Ok::<(), skillcell_harness::Error>(())
//! ```

mod admission;
mod attempt;
mod audit;
mod bundled;
mod caches;
mod call;
mod catalogue;
mod course;
mod decisions;
mod grants;
mod health;
mod home;
mod idempotency;
mod isolation;
mod limits;
mod named;
mod nest;
mod pool;
mod preview;
mod rates;
mod recovery;
mod remote;
mod reply;
mod resolve;
mod routing;
mod scopes;
mod secrets;
mod server;
pub mod shared;
mod shares;
pub mod slash;
mod table;
mod trace;
mod wait;
mod workflow;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use skillcell_contract::Result;
use skillcell_contract::threads::{STACK_BYTES, lock};
use skillcell_runtime::{Cells, Interpreters};
use skillcell_store::Store;

use audit::AuditLog;
use grants::GrantStore;
use server::Server;

pub use audit::{AuditReader, Verified};
pub use bundled::Bundled;
pub use call::{Approve, Call, Screen};
pub use catalogue::{Catalogue, Effects, Listing, Served};
pub use catalogue::{Fit, Found, Intent, Suggestions};
pub use decisions::Decision;
pub use grants::Granted;
pub use home::default_home;
pub use limits::Limits;
pub use nest::Parent;
pub use preview::{Preview, Rule};
pub use remote::ELSEWHERE;
pub use reply::{FallbackUsed, Meta, Nested, Reply};
pub use resolve::path_of;
pub use routing::{Carried, Forwarded, Routing};
pub use scopes::ANONYMOUS;
pub use secrets::{SecretSource, Secrets};
pub use skillcell_contract::{Contract, Error};
pub use skillcell_policy::{Changes, Grants, NamedFile, Need};
pub use skillcell_runtime::sandbox_hint;
pub use skillcell_runtime::{Debugger, Rig};
pub use skillcell_runtime::{LogLine, UndeclaredImport, serve_if_helper, undeclared_imports};
pub use skillcell_sandbox::{Cancel, Isolation};
pub use trace::{Ended, Observer, Span};
pub use workflow::{Resume, StepReport};

/// The folder in skillcell's own that holds a folder for each remote caller.
pub const CALLERS: &str = "callers";

/// The caller of a gateway's own health checks.
pub const HEALTH_CALLER: &str = "health";

/// What the gateway needs too.
#[doc(hidden)]
pub mod plumbing {
    pub use skillcell_contract::threads::lock;

    pub use crate::home::random_bytes;
    pub use crate::limits::or_default;
    pub use crate::pool::{Place, Pool};
    pub use crate::wait::{overloaded, wait};
}

/// Warm cells and caches belong to one `Arc`, so keep it for as long as the skill's files do not change.
pub type Skill = Arc<Contract>;

/// The settings of a harness that answers many calls.
#[derive(Default)]
pub struct Serving {
    /// What warm cells may use in all.
    pub warm_memory_bytes: Option<u64>,
    pub limits: Limits,
}

/// Can be shared between threads.
pub struct Harness {
    home: PathBuf,
    interpreters: Interpreters,
    cells: Cells,
    audit: AuditLog,
    grants: GrantStore,
    secrets: Secrets,
    store: Store,
    server: Option<Server>,
    observers: Vec<Arc<dyn Observer>>,
    span: Option<Span>,
}

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

impl Harness {
    /// `home` holds the audit log and other state. It is created on the first call.
    pub fn new(home: PathBuf) -> Self {
        Self {
            interpreters: Interpreters::new(home.join("cache/interpreters")),
            cells: Cells::default(),
            audit: AuditLog::new(&home),
            grants: GrantStore::new(&home),
            secrets: Secrets::in_home(&home),
            store: Store::new(&home),
            server: None,
            observers: Vec::new(),
            span: None,
            home,
        }
    }

    /// A harness with warm cells, a queue, rate limits and caches. Make it before starting any thread.
    pub fn serving(home: PathBuf, serving: Serving) -> Result<Self> {
        let cells = Cells::keeping_warm(serving.warm_memory_bytes)?;
        Ok(Self { server: Some(Server::new(serving.limits, &home)), cells, ..Self::new(home) })
    }

    /// Has a serving harness keep its rate limits and idempotency keys in Redis, together with other replicas.
    pub fn sharing(mut self, redis: Option<Arc<shared::Redis>>) -> Self {
        self.server.iter_mut().for_each(|server| server.redis.clone_from(&redis));
        self
    }

    /// Has each call start as it would in a server's warm cell, though no sooner.
    pub fn rehearsing(self) -> Self {
        Self { cells: Cells::rehearsing(), ..self }
    }

    /// Has it keep warm cells, with none of a server's limits or caches.
    pub fn keeping_warm(self) -> Result<Self> {
        Ok(Self { cells: Cells::keeping_warm(None)?, ..self })
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Starts building the next call's cell in the background. Any failure shows in that call.
    pub fn warm_up(&self) {
        self.cells.start_spare();
    }
}
