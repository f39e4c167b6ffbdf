//! `skillcell token`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use skillcell_contract::Result;
use skillcell_gateway::auth::{Token, TokenFile};
use skillcell_harness::default_home;

use crate::output::{self, printable};

#[derive(Args)]
pub struct TokenArguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    file: TokenFileArgument,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Args)]
pub struct TokenFileArgument {
    /// The file of created tokens, which gateways can share [default: tokens.json in $SKILLCELL_HOME]
    #[arg(long, value_name = "FILE", global = true)]
    tokens: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Create a token for a caller, and print it this once
    Create {
        /// The caller's name. A later token of the same name is the same caller, with the same files
        name: String,
        /// A scope that it holds, as skills' `permissions` name them, or `*` for all
        #[arg(long = "scope", alias = "scopes", value_name = "SCOPE", value_delimiter = ',', value_parser = parse_scope)]
        scopes: Vec<String>,
        /// How long it lasts: `12h`, `90d` [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        expires: Option<Duration>,
    },
    /// List the tokens' names, scopes and expiry
    List,
    /// Revoke a token. Gateways refuse it from their next request on
    Revoke { name: String },
}

impl TokenFileArgument {
    pub fn or_in(self, home: &Path) -> TokenFile {
        self.tokens.map_or_else(|| TokenFile::in_home(home), TokenFile)
    }
}

pub fn main(TokenArguments { action, file, json }: TokenArguments) -> ExitCode {
    output::report_either(default_home().and_then(|home| act(action, &file.or_in(&home))), json)
}

/// The report, as JSON and as text.
fn act(action: Action, file: &TokenFile) -> Result<(Value, String)> {
    Ok(match action {
        Action::Create { name, scopes, expires } => {
            let token = file.create(&name, scopes, expires)?;
            (json!({ "name": name, "token": token }), token + "\n")
        }
        Action::Revoke { name } => {
            file.revoke(&name)?;
            (json!({ "revoked": name }), format!("revoked {}\n", printable(&name)))
        }
        Action::List => {
            let tokens = file.list()?;
            let width = tokens.iter().map(|token| token.name.len()).max().unwrap_or(0);
            let report = |Token { name, scopes, created_at, expires_at, .. }: &Token| json!({ "name": name, "scopes": scopes, "createdAt": created_at, "expiresAt": expires_at });
            (tokens.iter().map(report).collect(), tokens.iter().map(|token| describe(token, width)).collect())
        }
    })
}

fn describe(token: &Token, width: usize) -> String {
    let verb = if token.has_expired() { "expired" } else { "expires" };
    let expiry = token.expires_at.as_ref().map_or_else(|| "never expires".into(), |date| format!("{verb} {date}"));
    let scopes = if token.scopes.is_empty() { "no scopes".into() } else { token.scopes.join(" ") };
    printable(&format!("{:width$}  {expiry:32}  {scopes}", token.name)) + "\n"
}

fn parse_scope(text: &str) -> Result<String, &'static str> {
    let is_word = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control());
    is_word.then(|| text.to_owned()).ok_or("a scope is one word; separate several with commas")
}
