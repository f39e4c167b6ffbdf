//! `skillcell init-keypair` and `skillcell trust`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use serde_json::json;
use skillcell_harness::Harness;
use skillcell_store::{PublicKey, Publisher, short};

use crate::output::{self, printable};

#[derive(Args)]
pub struct KeypairArguments {
    /// Make another key. The present one is kept, and stays trusted
    #[arg(long)]
    new: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct TrustArguments {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

const KEY_HELP: &str = "The key's name, id or file, or `unsigned` for all skills that have no signature";

#[derive(Subcommand)]
enum Action {
    /// Trust the packages that a key signs
    Add {
        /// The publisher's public key
        #[arg(value_name = "KEY.pem")]
        file: PathBuf,
        /// What to call its publisher
        #[arg(long)]
        name: Option<String>,
    },
    /// List the trusted and revoked keys
    List,
    /// Refuse all that a key signed, installed or not, whatever a project says
    Revoke {
        #[arg(help = KEY_HELP)]
        key: String,
    },
    /// Forget a key, or its revocation
    Remove {
        #[arg(help = KEY_HELP)]
        key: String,
    },
}

pub fn init_keypair(harness: &Harness, KeypairArguments { new, json }: &KeypairArguments) -> ExitCode {
    let path = harness.store().own_public_key_path();
    let made = harness.store().own_key(*new).map(|key| json!({ "publicKey": path, "id": key.public.id() }));
    output::report(made, *json, |_| format!("{}\n", path.display()))
}

pub fn main(harness: &Harness, TrustArguments { action, json }: &TrustArguments) -> ExitCode {
    let store = harness.store();
    let (verb, publisher) = match action {
        Action::Add { file, name } => {
            ("trusted", PublicKey::read(file).and_then(|key| store.trust(&key, name.as_deref())))
        }
        Action::Revoke { key } => ("revoked", store.revoke(key)),
        Action::Remove { key } => ("forgot", store.forget(key)),
        Action::List => {
            let row = |it: &Publisher| {
                let scope = it.project.iter().map(|project| format!("for {}", project.display())).collect();
                [it.name.clone(), if it.revoked { "revoked" } else { "trusted" }.into(), it.id.clone(), scope]
            };
            return output::report(store.publishers(), *json, |all| output::table(all.iter().map(row).collect()));
        }
    };
    output::report(publisher, *json, |Publisher { name, id, .. }| match name == short(id) {
        true => format!("{verb} {id}\n"),
        false => format!("{verb} {} ({id})\n", printable(name)),
    })
}
