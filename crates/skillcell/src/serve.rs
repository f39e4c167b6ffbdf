//! `skillcell serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use skillcell_contract::Result;
use skillcell_gateway::Options;
use skillcell_gateway::auth::{self, Access, Provider, TokenFile};
use skillcell_gateway::http::{self, PublicUrl, Settings};
use skillcell_harness::default_home;

use crate::arguments::{Usage, parse_duration, usage};
use crate::gateway::{GatewayArguments, parse_size};
use crate::output;
use crate::token::TokenFileArgument;

#[derive(Args)]
pub struct ServeArguments {
    /// The address to listen on. Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address, default_value = "127.0.0.1:3001")]
    listen: SocketAddr,
    /// Where clients reach it through a proxy. Requests for any other host but loopback are refused
    #[arg(long, value_name = "URL")]
    public_url: Vec<PublicUrl>,
    /// Ask for no token. On loopback only
    #[arg(long, conflicts_with_all = ["jwt_issuer", "tokens"])]
    no_auth: bool,
    #[command(flatten)]
    token_file: TokenFileArgument,
    /// Also accept JWTs that this identity provider signed
    #[arg(long, value_name = "URL", requires = "jwt_audience")]
    jwt_issuer: Option<String>,
    /// What a JWT's `aud` must name
    #[arg(long, value_name = "AUDIENCE", requires = "jwt_issuer")]
    jwt_audience: Vec<String>,
    /// The provider's keys [default: where its metadata says]
    #[arg(long, value_name = "URL|FILE", requires = "jwt_issuer")]
    jwks: Option<String>,
    /// What each remote caller's workspace may hold
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "1GiB")]
    quota: u64,
    /// How long a client may stall, or leave its connection idle
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "75s")]
    client_timeout: Duration,
    #[command(flatten)]
    replica: crate::replicas::ReplicaArguments,
    #[command(flatten)]
    gateway: GatewayArguments,
}

pub fn main(arguments: ServeArguments) -> Result<ExitCode, Usage> {
    if arguments.no_auth && Settings::is_exposed(arguments.listen, &arguments.public_url) {
        return Err(usage("`--no-auth` is accepted only when `--listen` and any `--public-url` are on loopback"));
    }
    Ok(serve(arguments).map_or_else(|error| output::fail(&error, false), |()| ExitCode::SUCCESS))
}

fn serve(arguments: ServeArguments) -> Result<()> {
    let (options, rollouts) = arguments.replica.open(&default_home()?)?;
    let gateway = arguments.gateway.start(Options { quota_bytes: arguments.quota, ..options })?;
    gateway.options.redis.iter().for_each(|redis| redis.keep_alive());
    gateway.follow_routes(rollouts)?;
    let ServeArguments { listen, public_url: public_urls, client_timeout, jwt_audience: audiences, jwks, .. } =
        arguments;
    let home = default_home()?;
    let access = if arguments.no_auth {
        Access::Open
    } else {
        let owner_token = auth::owner_token(&home)?;
        if let Some(path) = auth::owner_token_path(&home) {
            gateway.logs.note("info", format!("your token is in {}", path.display()));
        }
        let provider = arguments.jwt_issuer.map(|issuer| Provider { issuer, audiences, jwks });
        let tokens = arguments.token_file.or_in(&home);
        if !tokens.0.exists() && tokens.0 != TokenFile::in_home(&home).0 {
            gateway.logs.note("warn", format!("there is no token file {} yet", tokens.0.display()));
        }
        Access::Bearer { owner_token, tokens, provider }
    };
    let served = http::serve(&gateway, Settings { listen, public_urls, access, client_timeout });
    served.inspect_err(|_| gateway.logs.flush(Duration::from_secs(1)))
}

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().map_err(|error| format!("{error}; write it as `127.0.0.1:3001`"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "it has no address".into())
}
