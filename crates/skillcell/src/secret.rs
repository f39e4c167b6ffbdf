//! `skillcell secret`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::builder::TypedValueParser;
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use skillcell_contract::{Error, ErrorCode, Result, Secret, SecretRequest};
use skillcell_harness::{Harness, SecretSource, Secrets};

use crate::arguments::{Usage, usage};
use crate::{output, prompt};

#[derive(Args)]
pub struct SecretArguments {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Store a secret, from standard input or a prompt that does not echo
    Set {
        /// The variable that skills find it in, such as API_KEY
        name: String,
        /// Taken here so that the usual error does not print it.
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// List the stored and mounted secrets' names, and where each value comes from
    List,
    /// Remove a stored secret
    Remove { name: String },
}

/// Reads `--allow-secret` without quoting it in an error, since a value may have been typed after the `=`.
#[derive(Clone)]
pub struct RequestParser;

impl TypedValueParser for RequestParser {
    type Value = SecretRequest;

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        text: &std::ffi::OsStr,
    ) -> Result<SecretRequest, Usage> {
        let text = text.to_string_lossy();
        let (name, hosts) = text.split_once('=').map_or((&*text, None), |(name, hosts)| (name, Some(hosts)));
        let read_host = |host: &str| {
            let is_plain = host.contains(['.', ':', '*']) && host == host.to_lowercase() || host == "localhost";
            if is_plain {
                host.parse()
            } else {
                Err("write the host in lower case, with a dot or a port. A value is given to `skillcell secret set`"
                    .to_owned())
            }
        };
        let hosts = hosts.into_iter().flat_map(|hosts| hosts.split(',')).map(read_host).collect();
        let request = Secret::check_name(name).and(hosts).map(|hosts| SecretRequest { name: name.into(), hosts });
        request.map_err(|cause| usage(format!("`--allow-secret` takes NAME or NAME=HOST: {cause}")))
    }
}

pub fn main(harness: &Harness, SecretArguments { action, json }: SecretArguments) -> ExitCode {
    output::report_either(act(action, &Secrets::in_home(harness.home())), json)
}

/// The report, as JSON and as text.
fn act(action: Action, secrets: &Secrets) -> Result<(Value, String)> {
    Ok(match action {
        Action::Set { name, value } => {
            let invalid = |cause: &str| Error::new(ErrorCode::InvalidInput, format!("nothing was stored: {cause}"));
            if !value.is_empty() || name.contains('=') {
                return Err(invalid("a value on the command line shows in the process list and the shell's history")
                    .with_hint("Give only the name, and type the value at the prompt or pipe it in."));
            }
            Secret::check_name(&name).map_err(|cause| invalid(&cause))?;
            let value = match io::stdin().is_terminal() {
                true => Secrets::read_value(&prompt::read_unseen(&format!("Value of {name}: "))?[..]),
                false => Secrets::read_value(io::stdin().lock()),
            };
            secrets.set(&name, value.map_err(|error| invalid(&error.to_string()))?)?;
            let source = secrets.list().get(&name).copied().unwrap_or(SecretSource::Stored);
            let note = if source == SecretSource::Stored {
                String::new()
            } else {
                format!(", but calls get it {}", place(source))
            };
            (json!({ "name": name, "source": source }), format!("stored {name}{note}\n"))
        }
        Action::Remove { name } => {
            secrets.remove(&name)?;
            (json!({ "removed": name }), format!("removed {name}\n"))
        }
        Action::List => {
            let all = secrets.list();
            let width = all.keys().map(String::len).max().unwrap_or(0);
            let report = all.iter().map(|(name, source)| json!({ "name": name, "source": source }));
            (
                report.collect(),
                all.iter().map(|(name, source)| format!("{name:width$}  {}\n", place(*source))).collect(),
            )
        }
    })
}

fn place(source: SecretSource) -> &'static str {
    match source {
        SecretSource::Environment => "from the environment",
        SecretSource::Mounted => "from a mounted file",
        SecretSource::Stored => "from the store",
    }
}
