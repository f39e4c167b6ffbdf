//! The flags for the route table, and for what replicas share.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use clap::Args;
use skillcell_contract::text::variable;
use skillcell_contract::{Error, Result, invalid};
use skillcell_gateway::Options;
use skillcell_gateway::rollout::{Install, Rollouts, Source, Webhook};
use skillcell_harness::shared::Redis;
use skillcell_registry::Objects;

/// It lets its holder call as anyone.
const MIN_PEER_TOKEN_BYTES: usize = 16;

// The flags that `serve` and `deploy` share.
#[derive(Args)]
pub struct RouteArguments {
    /// The route table [default: $SKILLCELL_ROUTES, or routes.yaml in $SKILLCELL_HOME]
    #[arg(long, value_name = "FILE")]
    routes: Option<PathBuf>,
    /// The Redis or Valkey where replicas share routes, limits, idempotency keys and jobs [default: $SKILLCELL_REDIS_URL]
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Where to post a notice of each deploy, promotion and rollback [default: $SKILLCELL_WEBHOOK_URL]
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
}

#[derive(Args)]
pub struct ReplicaArguments {
    #[command(flatten)]
    routing: RouteArguments,
    /// The bucket where replicas share callers' files [default: $SKILLCELL_FILES]
    #[arg(long, value_name = "s3://BUCKET/PREFIX")]
    files: Option<String>,
    /// Install the versions that the route table names from here [default: $SKILLCELL_REGISTRY]
    #[arg(long, value_name = "NAME|ADDRESS")]
    registry: Option<String>,
    /// Approve what those versions ask for. It never overrides a signature
    #[arg(long)]
    yes: bool,
}

impl RouteArguments {
    fn named_file(&self) -> Option<PathBuf> {
        self.routes.clone().or_else(|| variable("SKILLCELL_ROUTES").map(PathBuf::from))
    }

    /// Only the default file may be missing, since another's name may be mistyped.
    pub fn check_named_file(&self) -> Result<()> {
        let Some(file) = self.named_file() else { return Ok(()) };
        file.metadata().map(drop).map_err(|error| invalid(format!("cannot read {}: {error}", file.display())))
    }

    pub fn open(&self, home: &Path) -> Result<Rollouts> {
        let webhook = self.webhook.clone().or_else(|| variable("SKILLCELL_WEBHOOK_URL"));
        let webhook = webhook.as_deref().map(Webhook::new).transpose()?;
        let redis = self.redis.clone().or_else(|| variable("SKILLCELL_REDIS_URL"));
        let redis = redis.as_deref().map(Redis::connect).transpose()?;
        let file = self.named_file().unwrap_or_else(|| home.join("routes.yaml"));
        Ok(Rollouts { source: Source { file, redis }, webhook, install: None })
    }
}

impl ReplicaArguments {
    /// Starts no thread.
    pub fn open(&self, home: &Path) -> Result<(Options, Rollouts)> {
        self.routing.check_named_file()?;
        let peer_token = variable("SKILLCELL_PEER_TOKEN");
        let is_fit =
            |token: &String| token.len() >= MIN_PEER_TOKEN_BYTES && token.bytes().all(|b| b.is_ascii_graphic());
        if !peer_token.as_ref().is_none_or(is_fit) {
            let form = format!("at least {MIN_PEER_TOKEN_BYTES} characters of printable ASCII, without spaces");
            return Err(invalid(format!("$SKILLCELL_PEER_TOKEN must have {form}")));
        }
        let files = self.files.clone().or_else(|| variable("SKILLCELL_FILES"));
        let bucket = files.as_deref().map(Objects::open).transpose()?.map(Arc::new);
        let registry = self.registry.clone().or_else(|| variable("SKILLCELL_REGISTRY"));
        let install = registry.map(|registry| installer(registry, self.yes));
        let rollouts = Rollouts { install, ..self.routing.open(home)? };
        Ok((Options { redis: rollouts.source.redis.clone(), bucket, peer_token, ..Options::default() }, rollouts))
    }
}

/// In a process of its own, since an install starts cells, and the gateway's memory holds callers' secrets.
fn installer(registry: String, approves: bool) -> Box<Install> {
    Box::new(move |name, version, route| {
        let failed = |error| Error::unexpected("start the install", error);
        let mut command = Command::new(std::env::current_exe().map_err(failed)?);
        command.args(["install", "--global", "--json"]).env("SKILLCELL_REGISTRY", &registry);
        command.args(approves.then_some("--yes")).args(route.endpoint.as_ref().map(|_| "--skip-health-check"));
        let output =
            command.arg("--").arg(format!("{name}@{version}")).stdin(Stdio::null()).output().map_err(failed)?;
        if output.status.success() {
            return Ok(());
        }
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let error = serde_json::from_value(report["error"].clone());
        Err(error.unwrap_or_else(|_| Error::unexpected("install", output.status)))
    })
}
