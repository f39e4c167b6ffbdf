//! The commands and their flags.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser};
use serde_json::Value;
use skillcell_contract::{Destination, Error, ErrorCode, SecretRequest, json, text};
use skillcell_harness::{Call, Grants, Harness, Isolation, Skill};
use skillcell_installer::{Installer, Options};

/// A mistake on the command line, or a request for help.
pub type Usage = clap::Error;

/// Runs AI agent skills under a checked contract, in a kernel sandbox.
#[derive(Parser)]
#[command(name = "skillcell", version, defer = true)]
pub enum Command {
    /// Call a skill once
    #[command(disable_help_flag = true, override_usage = "skillcell run [OPTIONS] <SKILL> [--FIELD VALUE]...")]
    Run(RunArguments),
    /// Run a skill's script, or your own code with its libraries, in the sandbox
    Exec(Box<crate::exec::ExecArguments>),
    /// Run a slash command: a skill with its arguments, or a shortcut from skills.yaml
    Slash(Box<crate::slash::SlashArguments>),
    /// Serve skills over MCP, on standard input and output
    Mcp(Box<crate::gateway::GatewayArguments>),
    /// Serve skills over HTTP, and over MCP at /mcp
    Serve(Box<crate::serve::ServeArguments>),
    /// Change which versions `serve` gives the traffic to: at once, or by a canary
    Deploy(Box<crate::deploy::DeployArguments>),
    /// Create, list and revoke the tokens that `serve` accepts
    Token(crate::token::TokenArguments),
    /// Set, list and remove the secrets that skills can be given
    Secret(crate::secret::SecretArguments),
    /// Check a skill's manifest, and perhaps an input, without running anything
    Validate(ValidateArguments),
    /// Start a skill from a template, or around a script
    Init(Box<crate::init::InitArguments>),
    /// Find what is loose, unused or unsafe in a skill, without running it
    Lint(crate::lint::LintArguments),
    /// Run a skill's cases and scenarios, fuzz it, or learn its permissions
    Test(Box<crate::test::TestArguments>),
    /// Print completions for a shell
    Completions(crate::completions::CompletionsArguments),
    /// Compare two versions of a skill, and check that the version bump is large enough
    Diff(crate::diff::DiffArguments),
    /// Show a skill's resolved contract and sandbox rules
    Inspect(InspectArguments),
    /// Approve what a skill asks for, and store any `--allow` flags, for all its later calls
    Grant(crate::grant::GrantArguments),
    /// Take back all that was granted to a skill, or just the `--allow` flags given
    Revoke(crate::grant::RevokeArguments),
    /// List, follow or verify the record of calls
    Audit(Box<crate::audit::AuditArguments>),
    /// Install skills, or what a project's lock pins
    #[command(visible_aliases = ["add", "register"])]
    Install(crate::install::InstallArguments),
    /// Install the newest versions within their ranges
    Update(crate::update::UpdateArguments),
    /// Go back to an installed skill's earlier version
    Rollback(crate::install::RollbackArguments),
    /// Remove installed skills, with their grants
    #[command(visible_alias = "remove")]
    Uninstall(crate::install::UninstallArguments),
    /// List the skills that can be run by name
    List(crate::list::ListArguments),
    /// Find the skills that suit some words, the best first
    Search(crate::search::SearchArguments),
    /// Check installed skills, or a package, against their signatures
    Verify(crate::list::VerifyArguments),
    /// Make a signed package of a skill
    Pack(crate::publish::PackArguments),
    /// Put a skill in a registry
    Publish(crate::publish::PublishArguments),
    /// Make your signing key, unless you have one, and print the public key's path
    InitKeypair(crate::trust::KeypairArguments),
    /// Add, list and revoke the keys of publishers
    Trust(crate::trust::TrustArguments),
    /// Set an agent up to see the installed skills, and to run them in the sandbox
    Connect(crate::connect::ConnectArguments),
    /// Check a shell command for an agent. `connect` sets this up
    #[command(hide = true)]
    Hook(crate::hook::HookArguments),
    /// Print a skill's instructions as an agent is shown them, or one of its files
    Show(crate::show::ShowArguments),
    /// Try each protection and runtime on this host, and say how to mend what fails
    Doctor(crate::doctor::DoctorArguments),
    /// Add, list and remove registries, or serve one
    Registry(crate::registry::RegistryArguments),
}

pub const SKILL_HELP: &str =
    "A folder or archive (starting with `.`, `/` or `~`), `name[@range]`, or `owner/repo@skill`";

#[derive(Args)]
pub struct RunArguments {
    #[arg(help = SKILL_HELP, required_unless_present = "help")]
    pub skill: Option<String>,
    /// The input, as JSON, a file, or `-` for standard input. Field flags override it
    #[arg(long, value_name = "JSON|FILE|-")]
    pub input: Option<String>,
    /// The time limit, in place of the manifest's: `500ms`, `30s`, `2m`
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Check the input and print the sandbox rules, but run nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub resuming: crate::workflow::Resuming,
    /// Also log the call's command and rules, its violations, and its time and memory
    #[arg(long)]
    pub debug: bool,
    /// Wait for a debugger on this port of 127.0.0.1 [default: 9229 for Node, 5678 for Python's debugpy]
    #[arg(long, value_name = "PORT", require_equals = true)]
    pub inspect: Option<Option<u16>>,
    /// Approve whatever the call asks for
    #[arg(short, long)]
    pub yes: bool,
    /// Print the reply on one line, even on a terminal
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub permissions: Permissions,
    #[command(flatten)]
    _isolation: IsolationFlag,
    /// Print help, with the skill's fields if one is named
    #[arg(short, long)]
    pub help: bool,
    /// The words that are not our own flags.
    #[arg(skip)]
    pub fields: Vec<String>,
}

#[derive(Args)]
pub struct ValidateArguments {
    #[arg(help = SKILL_HELP, default_value = ".")]
    pub skill: String,
    /// An input to check, as JSON, a file, or `-` for standard input
    #[arg(long, value_name = "JSON|FILE|-")]
    pub input: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct InspectArguments {
    #[arg(help = SKILL_HELP, default_value = ".")]
    pub skill: String,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub permissions: Permissions,
}

#[derive(Args)]
pub struct Permissions {
    /// The folder that the skill starts in and that path arguments may name [default: the current folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Also let it read a path or glob
    #[arg(long, value_name = "PATH", value_parser = non_empty)]
    allow_read: Vec<String>,
    /// Also let it write a path or glob
    #[arg(long, value_name = "PATH", value_parser = non_empty)]
    allow_write: Vec<String>,
    /// Also let it start a program, by its name on PATH or its path
    #[arg(long, value_name = "NAME", value_parser = parse_program)]
    allow_command: Vec<String>,
    /// Also pass it a variable of the host
    #[arg(long, value_name = "NAME", value_parser = parse_variable)]
    allow_env: Vec<String>,
    /// Also let it reach `host`, `host:port`, `*.domain`, an address, or `*` for any public host
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    allow_net: Vec<Destination>,
    /// Also give it a secret. With a host, it can send the secret there but never sees it
    #[arg(long, value_name = "NAME[=HOST]", value_parser = crate::secret::RequestParser)]
    allow_secret: Vec<SecretRequest>,
    /// Also install a package for it: `requests`, `lodash@^4`, `pypi:black`, `npm:prettier`
    #[arg(long, value_name = "PACKAGE", value_parser = non_empty)]
    with: Vec<String>,
}

// `parse` acts on it, since it holds for the whole process.
#[derive(Args)]
pub struct IsolationFlag {
    /// Build cells at this level or not at all: `namespaces` or `landlock` [default: the first that works]
    #[arg(long, value_name = "LEVEL", value_parser = |name: &str| Isolation::named(name).ok_or("give `namespaces` or `landlock`"))]
    isolation: Option<Isolation>,
}

impl Permissions {
    pub fn call<'a>(&'a self, caller: &'a str) -> Call<'a> {
        let grants = Grants {
            read: self.allow_read.clone(),
            write: self.allow_write.clone(),
            commands: self.allow_command.clone(),
            env: self.allow_env.clone(),
            hosts: self.allow_net.clone(),
            secrets: self.allow_secret.clone(),
            packages: self.with.clone(),
            shared_packages: Vec::new(),
        };
        Call { workspace: self.workspace.as_deref(), grants, ..Call::new(caller) }
    }
}

/// Reads a `SKILL`. A `name@range` that is not installed comes from a registry, and an unsigned source is fetched.
pub fn resolve(harness: &Harness, skill: &str) -> Result<Skill, Error> {
    match skill.contains(['@', '/', ':']) {
        true => Installer::new(harness, Options::default()).resolve(skill),
        false => harness.resolve(skill),
    }
}

pub fn usage(message: impl AsRef<str>) -> Usage {
    Usage::raw(ErrorKind::InvalidValue, format!("{}\n", crate::output::printable(message.as_ref())))
}

pub fn parse() -> Result<Command, Usage> {
    let words =
        std::env::args_os().map(|word| word.into_string().map_err(|word| usage(format!("{word:?} is not UTF-8"))));
    let mut words = words.collect::<Result<Vec<_>, _>>()?;
    let mut fields = Vec::new();
    if words.get(1).is_some_and(|command| command == "run") {
        let own;
        (own, fields) = separate_fields(words.split_off(2), &RunArguments::augment_args(clap::Command::new("run")));
        words.extend(own);
    }
    if words.get(1).is_some_and(|command| command == "exec") {
        crate::exec::end_own_flags(&mut words);
        crate::connect::point_into_skill(&mut words);
    }
    let mut matches = Command::command().try_get_matches_from(words)?;
    let isolation = matches.subcommand().and_then(|(_, flags)| flags.try_get_one::<Isolation>("isolation").ok()?);
    isolation.into_iter().for_each(|level| level.demand().expect("nothing has demanded a level yet"));
    Ok(match Command::from_arg_matches_mut(&mut matches)? {
        Command::Run(arguments) => Command::Run(RunArguments { fields, ..arguments }),
        command => command,
    })
}

/// Splits the words after `run` into ours and the skill's. Before the skill's name, every word is ours.
pub fn separate_fields(words: Vec<String>, run: &clap::Command) -> (Vec<String>, Vec<String>) {
    let (mut own, mut fields) = (Vec::new(), Vec::new());
    let mut has_skill = false;
    let mut words = words.into_iter().peekable();
    while let Some(word) = words.next() {
        let name = word.split('=').next().unwrap_or_default();
        // A short flag right after a field's flag is that field's value.
        let is_value = fields.last().is_some_and(|flag: &String| flag.starts_with("--") && !flag.contains('='));
        let flag = run.get_arguments().find(|flag| match name.strip_prefix("--") {
            Some(long) => flag.get_long() == Some(long),
            None => !is_value && flag.get_short().is_some_and(|short| word == format!("-{short}")),
        });
        match flag {
            None if has_skill && word == "--" => fields.extend(&mut words),
            None if has_skill => fields.push(word),
            None => {
                has_skill = !word.starts_with('-');
                own.push(word);
            }
            Some(_) if word == "--resume" => {
                own.push(words.next_if(|next| text::is_id(next)).map_or(word, |run| format!("--resume={run}")));
            }
            Some(flag) => {
                let takes_next =
                    flag.get_action().takes_values() && !flag.is_require_equals_set() && !word.contains('=');
                own.push(word);
                own.extend(takes_next.then(|| words.next()).flatten());
            }
        }
    }
    (own, fields)
}

/// Reads the value of `--input`.
pub fn read_input(source: &str) -> Result<Value, Error> {
    if source == "-" {
        return json::read_input(std::io::stdin().lock());
    }
    let looks_inline = source.trim_start().starts_with(['{', '[']);
    match File::open(source) {
        Ok(file) => json::read_input(file),
        Err(_) if looks_inline || serde_json::from_str::<Value>(source).is_ok() => json::read_input(source.as_bytes()),
        Err(error) => {
            let message = format!("cannot open the input file `{}`: {error}", text::shorten(source, 200));
            Err(Error::new(ErrorCode::InvalidInput, message)
                .with_hint("`--input` takes a JSON object, a file, or `-`."))
        }
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let in_range = (1..=u32::MAX.into()).contains(&duration.as_millis());
    in_range.then_some(duration).ok_or_else(|| "it must be between 1ms and 49 days".into())
}

fn non_empty(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it is empty") } else { Ok(text.to_owned()) }
}

fn parse_program(text: &str) -> Result<String, String> {
    if !text.contains('/') {
        return Ok(non_empty(text)?);
    }
    std::path::absolute(Path::new(text)).map(|path| path.display().to_string()).map_err(|error| error.to_string())
}

fn parse_variable(text: &str) -> Result<String, &'static str> {
    if text.contains('=') { Err("give only the name; the value comes from the environment") } else { non_empty(text) }
}
