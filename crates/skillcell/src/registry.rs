//! `skillcell registry`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use skillcell_harness::Harness;
use skillcell_installer::{Named, Registries};

use crate::output::{self, printable};

#[derive(Args)]
pub struct RegistryArguments {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Add a registry to those that are asked for a name: a folder, or an s3, http, git or oci address
    #[command(allow_missing_positional = true)]
    Add {
        /// What `--registry` can call it
        name: Option<String>,
        /// Its folder or address
        address: String,
    },
    /// List your registries, in the order in which they are asked
    List,
    /// Stop asking a registry. What was installed from it is still updated from it
    Remove {
        /// As `registry list` shows it
        name: String,
    },
    /// Serve a folder as a registry, with tokens for publishing
    Serve(crate::registry_serve::RegistryServeArguments),
}

pub fn main(harness: &Harness, RegistryArguments { action, json }: RegistryArguments) -> ExitCode {
    let (verb, changed) = match action {
        Action::Add { name, address } => ("added", Registries::add(harness.home(), name.as_deref(), &address)),
        Action::Remove { name } => ("removed", Registries::remove(harness.home(), &name)),
        Action::Serve(arguments) => return crate::registry_serve::main(arguments),
        Action::List => {
            let row = |known: &Named| [known.name.clone(), known.address.clone()];
            let all = Registries::read(harness.home()).map(|all| all.registries);
            return output::report(all, json, |all| output::table(all.iter().map(row).collect()));
        }
    };
    output::report(changed, json, |Named { name, address }| printable(&format!("{verb} {name}: {address}")) + "\n")
}
