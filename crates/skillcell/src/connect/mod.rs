//! `skillcell connect`: an agent gets the MCP server, the installed skills and the hook.

mod client;
mod copy;
mod folders;
mod hooks;
mod json;
mod library;
mod settings;
mod state;
mod toml;
mod unconfined;

use std::process::ExitCode;

use clap::Args;
use skillcell_contract::text::line_end;
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_harness::Harness;

use crate::output;
use client::TOKEN_VARIABLE;
pub use client::{Client, program, quote};
pub use copy::{Inside, point_into_skill, readable_files};
pub use folders::refresh;
use settings::Change;
use state::{Agent, Connections};

/// The server's name in a client's settings.
const NAME: &str = "skillcell";

#[derive(Args)]
pub struct ConnectArguments {
    /// The agent whose settings to change
    client: Client,
    /// Folders of skills to serve over MCP, besides the installed and bundled ones
    #[arg(value_name = "DIR", value_parser = parse_folder, conflicts_with_all = ["url", "remove"])]
    folders: Vec<String>,
    /// Use only the gateway at this address, with the token in $SKILLCELL_TOKEN
    #[arg(long, conflicts_with = "remove")]
    url: Option<String>,
    /// Take the server, the skills and the hook away again
    #[arg(long)]
    remove: bool,
}

pub fn main(harness: &Harness, arguments: &ConnectArguments) -> ExitCode {
    match connect(harness, arguments) {
        Ok(lines) => output::print_text(&String::from_iter(lines.iter().map(|it| output::printable(it) + "\n")), 0),
        Err(error) => output::fail(&error, false),
    }
}

fn connect(
    harness: &Harness,
    ConnectArguments { client, folders, url, remove }: &ConnectArguments,
) -> Result<Vec<String>> {
    let (is_local, program) = (url.is_none() && !remove, program()?);
    let entry = match url {
        _ if *remove => None,
        Some(url) => Some(client.remote_entry(&endpoint(url)?)),
        None => Some(client.local_entry(folders)?),
    };
    let edit = if *client == Client::Codex { toml::edit } else { json::edit };
    let server = Change::new(client.settings()?, |text| edit(text, client.section(), entry))?;
    let hook = Change::new(client.hooks()?, |text| hooks::edit(text, *client, &program, is_local))?;
    let agent = Agent { skills: client.skills()?, in_project: client.project_skills().into() };

    let mut connections = Connections::open(harness)?;
    [&server, &hook].into_iter().filter(|it| it.is_needed()).for_each(|it| connections.will_make(&it.path));
    connections.save()?;
    server.save().and_then(|()| hook.save())?;
    let path = server.path.display();
    let mut lines = vec![match (server.is_needed(), remove) {
        (true, true) => format!("Removed {NAME} from {path}."),
        (false, true) => format!("{NAME} is not in {path}."),
        (true, false) => format!("Added {NAME} to {path}."),
        (false, false) => format!("{NAME} is already in {path}."),
    }];
    let path = hook.path.display();
    lines.extend(match (hook.is_needed(), is_local) {
        (true, true) => Some(format!("Added the hook to {path}.")),
        (false, true) => Some(format!("The hook is already in {path}.")),
        (true, false) => Some(format!("Removed the hook from {path}.")),
        (false, false) => None,
    });
    if is_local {
        connections.stored.program = program;
        connections.stored.agents.insert(server.path.clone(), agent.clone());
        lines.extend(folders::show_to(harness, &mut connections, &agent));
        lines.push(client.next_step().into());
    } else {
        let former = connections.stored.agents.remove(&server.path).unwrap_or(agent);
        lines.extend(folders::withdraw(harness, &mut connections, &former));
    }
    connections.save()?;
    if url.is_some() {
        lines.push(
            "Only the remote server is set up: the agent is shown no skill installed here, and has no hook.".into(),
        );
        lines.push(format!("Restart the agent with {TOKEN_VARIABLE} set to your token."));
    }
    if !remove {
        lines.extend(unconfined::describe(harness, *client, is_local));
    }
    Ok(lines)
}

fn parse_folder(text: &str) -> Result<String, String> {
    let path = std::path::absolute(text).and_then(|path| path.read_dir().map(|_| path));
    let path = path.map_err(|error| error.to_string())?;
    // A link may be moved to a newer version, so it is kept. A way through `..` would need the current folder.
    let is_plain = path.components().all(|part| part != std::path::Component::ParentDir);
    let path = if is_plain { path } else { path.canonicalize().map_err(|error| error.to_string())? };
    path.into_os_string().into_string().map_err(|_| "its full path is not UTF-8".into())
}

/// The address of a gateway's MCP endpoint. An error never repeats the text, which may hold a secret.
fn endpoint(url: &str) -> Result<String> {
    let refuse = |problem: &str| Err(Error::new(ErrorCode::InvalidInput, format!("`--url` {problem}")));
    let rest = ["https://", "http://"].iter().find_map(|scheme| url.strip_prefix(scheme)).unwrap_or_default();
    if url.contains(['@', '?', '#']) {
        return refuse(&format!("may have no user, password or query: the token comes from {TOKEN_VARIABLE}"));
    }
    let is_address = |c: char| c.is_alphanumeric() || "-._~:/[]%".contains(c);
    if rest.is_empty() || rest.starts_with(['/', ':']) || !rest.chars().all(is_address) {
        return refuse("must look like https://skills.example.com or http://127.0.0.1:3001");
    }
    let has_endpoint = rest.trim_end_matches('/').ends_with("/mcp");
    Ok(format!("{}{}", url.trim_end_matches('/'), if has_endpoint { "" } else { "/mcp" }))
}
