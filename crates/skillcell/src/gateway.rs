//! The flags that `serve` and `mcp` share, and the gateway that they describe.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use skillcell_contract::{Error, ErrorCode, Package, Result};
use skillcell_gateway::{Gateway, Options};
use skillcell_harness::{Call, Harness, Limits, Served, Serving, default_home};
use skillcell_store::LOCK_FILE;

use crate::arguments::{IsolationFlag, Permissions, parse_duration};

#[derive(Args)]
pub struct GatewayArguments {
    /// Skills, or folders of them, to serve besides the installed and bundled ones
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Serve only what the project's skills.lock pins
    #[arg(long, conflicts_with = "folders")]
    locked: bool,
    /// Leave out the bundled skills
    #[arg(long)]
    no_bundled: bool,
    /// Each call's time limit, in place of its manifest's: `500ms`, `30s`, `2m`
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// A YAML or JSON file of concurrency, queue, rate and deadline limits
    #[arg(long, value_name = "FILE")]
    limits: Option<PathBuf>,
    /// What warm cells may use in all: `512MiB`, `2GiB`. With 0 every call starts cold
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    warm_memory: Option<u64>,
    /// With more skills than this, MCP clients get tools to search and call them, in place of one tool each
    #[arg(long, value_name = "COUNT", default_value_t = Options::default().max_tools)]
    max_tools: usize,
    /// How long running calls may go on after SIGTERM
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "25s")]
    drain_timeout: Duration,
    #[command(flatten)]
    permissions: Permissions,
    #[command(flatten)]
    _isolation: IsolationFlag,
}

impl GatewayArguments {
    /// Call it before starting any thread. `options` gives what these flags do not.
    pub fn start(&self, options: Options) -> Result<Arc<Gateway>> {
        let limits = self.limits.as_deref().map(Limits::read).transpose()?.unwrap_or_default();
        let harness = Harness::serving(default_home()?, Serving { warm_memory_bytes: self.warm_memory, limits })?;
        let harness = harness.sharing(options.redis.clone());
        // Only now, so that skills keep the limit that we were given.
        allow_many_files();
        let Call { workspace, mut grants, .. } = self.permissions.call("");
        // A server has skills of both kinds, and the other registry's package of that name is a stranger's.
        let shared: Result<_, String> = grants.packages.drain(..).map(|text| Package::parse(&text, None)).collect();
        grants.shared_packages =
            shared.map_err(|cause| Error::new(ErrorCode::InvalidInput, format!("cannot use `--with`: {cause}")))?;
        let project = harness.project().map(|project| project.folder);
        if self.locked && !project.as_ref().is_some_and(|folder| folder.join(LOCK_FILE).exists()) {
            let message = format!("`--locked` needs a project with a {LOCK_FILE}, in this folder or one above it");
            return Err(Error::new(ErrorCode::InvalidInput, message));
        }
        let options = Options {
            served: Served {
                folders: self.folders.clone(),
                project,
                is_locked: self.locked,
                omits_bundled: self.no_bundled,
            },
            workspace: workspace.map(PathBuf::from),
            grants,
            timeout: self.timeout,
            drain_timeout: self.drain_timeout,
            max_tools: self.max_tools,
            ..options
        };
        Gateway::new(skillcell_gateway::export_traces(harness), options)
    }
}

/// If it fails, the limit stays as it was.
pub fn allow_many_files() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    // A bare `512` more likely means megabytes than bytes.
    let has_unit = text == "0" || text.ends_with(char::is_alphabetic);
    let size = text.parse::<bytesize::ByteSize>().ok().filter(|_| has_unit);
    size.map(|size| size.as_u64()).ok_or("give a size with its unit, such as `512MiB` or `2GiB`")
}
