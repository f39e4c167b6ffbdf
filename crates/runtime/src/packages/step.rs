//! One cell of an installation. It has either a registry's credentials or a package's code, never both.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::json;
use skillcell_contract::{Destination, Error, ErrorCode, Mask, Result, text};
use skillcell_egress::{Note, Rules};
use skillcell_sandbox::{Access, Call, Cell, Denial, End, Limits, Node, OWN_FOLDER, Plan, Process, View};

use super::Installation;
use super::install::{cancelled, timed_out};
use super::registry::{MORE_HOSTS, Registry};
use crate::LogLine;
use crate::failure::{sandbox_error, stopped};
use crate::logs::{Log, tail};
use crate::network::Network;
use crate::programs::Programs;

const LIMITS: Limits =
    Limits { memory_bytes: 8 << 30, scratch_bytes: 2 << 30, tasks: 2048, output_bytes: 64 << 20, cpu_millis: None };
/// Compilers, and whatever else the system has for building.
const TOOLS: &[&str] = &[
    "/bin",
    "/usr/bin",
    "/usr/include",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local/bin",
    "/usr/local/include",
    "/usr/local/lib",
    "/usr/share",
];

pub(super) struct Step<'a> {
    installation: &'a Installation<'a>,
    pub programs: Programs<'a>,
    folder: PathBuf,
    hosts: &'a [Destination],
    registry: Option<&'a Registry>,
}

impl<'a> Step<'a> {
    /// With the environment's interpreters, no network, and nothing of the skill's or the user's.
    pub fn new(installation: &'a Installation<'a>, folder: &Path) -> Result<Self> {
        let mut programs = Programs::new(installation.scope, installation.interpreters);
        programs.view = View::default();
        for interpreter in installation.environment.interpreters.values() {
            programs.add_interpreter(&interpreter.to_string_lossy())?;
        }
        Ok(Self { installation, programs, folder: folder.to_owned(), hosts: &[], registry: None })
    }

    /// The caller sees to it that the installer runs no package's code.
    pub fn for_fetching(installation: &'a Installation<'a>, folder: &Path, registry: &'a Registry) -> Result<Self> {
        let mut step = Self::new(installation, folder)?;
        registry.files.iter().for_each(|path| drop(step.programs.add(path, Access::READ)));
        Ok(Self { hosts: &installation.scope.reach.hosts, registry: Some(registry), ..step })
    }

    /// With the system's tools, and the hosts that the skill itself may reach.
    pub fn for_scripts(installation: &'a Installation<'a>, folder: &Path) -> Result<Self> {
        let mut step = Self::new(installation, folder)?;
        TOOLS.iter().for_each(|folder| drop(step.programs.add(folder.as_ref(), Access::RUN)));
        for interpreter in installation.environment.interpreters.values() {
            prefix_of(interpreter).map(|prefix| step.programs.add(&prefix.join("include"), Access::READ));
        }
        // Builds run what they have just compiled, which `/tmp` does not allow.
        let temporary = installation.new_folder("tmp")?;
        step.write(&temporary);
        step.set("TMPDIR", temporary);
        Ok(Self { hosts: &installation.scope.reach.hosts, ..step })
    }

    pub fn read(&mut self, folder: &Path) {
        self.programs.view.add(folder, Node::Host { access: Access::RUN, is_folder: true });
    }

    pub fn write(&mut self, folder: &Path) {
        // Whoever holds the credentials cannot start what it has fetched.
        let access = Access { run: self.registry.is_none(), ..Access::WRITE };
        self.programs.view.add(folder, Node::Host { access, is_folder: true });
    }

    /// A file that exists only in this cell.
    pub fn file(&mut self, name: &str, contents: impl Into<Vec<u8>>) -> PathBuf {
        let path = Path::new(OWN_FOLDER).join(name);
        self.programs.view.add(&path, Node::File(contents.into().into()));
        path
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.programs.environment.push((name, value.into()));
    }

    /// Returns what the program wrote to descriptor 3. `action` completes "cannot …".
    pub fn run(self, action: &str, command: impl IntoIterator<Item: AsRef<OsStr>>, input: &[u8]) -> Result<Vec<u8>> {
        let Installation { scope, cancel, deadline, on_log, .. } = self.installation;
        let path = std::env::join_paths(self.programs.search_path()).unwrap_or_default();
        let usual = [("LANG", "C.UTF-8".into()), ("NO_COLOR", "1".into()), ("PATH", path)];
        let environment = usual.into_iter().chain(self.programs.environment).map(|(name, value)| (name.into(), value));
        let process = Process {
            arguments: command.into_iter().map(|word| word.as_ref().to_owned()).collect(),
            environment: environment.collect(),
            folder: self.folder,
            output_on_descriptor_3: true,
        };
        let home = scope.surroundings.home().to_owned();
        let mut plan = Plan { view: self.programs.view, home, process, limits: LIMITS, listeners: Vec::new() };
        let trusted = self.registry.map(|registry| registry.hosts.clone()).unwrap_or_default();
        let network = Network::of(Rules { hosts: [&trusted, self.hosts].concat(), trusted, ..Rules::default() });
        network.prepare(&mut plan)?;
        self.registry.map(|registry| registry.complete(&mut plan)).transpose()?;

        let mask = self.registry.map_or_else(Mask::default, Registry::mask);
        let mut on_log =
            |line: LogLine| on_log(LogLine { level: if line.level == "info" { "debug" } else { line.level }, ..line });
        let mut log = Log::new(&mut on_log, &mask, false);
        let mut egress = network.open();
        let call = Call {
            input,
            time: deadline.saturating_duration_since(Instant::now()),
            awaits_end: true,
            cancel: *cancel,
            on_log: &mut |chunk| log.push(chunk),
            network: egress.as_mut().map(|egress| egress as _),
        };
        let finished = Cell::start().and_then(|mut cell| cell.run(&plan, call)).map_err(sandbox_error)?;
        let log = log.finish();
        let notes = egress.map(|egress| egress.take_notes()).unwrap_or_default();
        let refused = refused_host(&finished.denials, &notes, &log);
        let error = match (finished.end, refused) {
            (End::Exited(0), _) => return Ok(finished.output),
            (End::Cancelled, _) => return Err(cancelled()),
            (End::TimedOut, _) => return Err(timed_out()),
            (End::Exhausted(_), _) => {
                let Error { code, message, .. } = stopped(finished.end, &LIMITS, Default::default(), &log);
                Error::new(code, message.replacen("the skill", "it", 1))
            }
            (_, Some(host)) => not_granted(&host, self.registry.is_some()),
            (_, None) => {
                // The installer saw only that its connection broke.
                let failed =
                    notes.iter().find_map(|note| if let Note::Failed(what) = note { Some(what) } else { None });
                let message = failed.map_or_else(|| cause(&log), |what| format!("skillcell {what}"));
                Error { retryable: failed.is_some(), ..Error::new(ErrorCode::DependencyMissing, message) }
            }
        };
        let message = format!("cannot {action}: {}", error.message);
        Err(mask.error(Error { message, ..error }.with_details(json!({ "stderr": tail(&log) }))))
    }
}

/// The folder above the real program's `bin`.
pub(super) fn prefix_of(program: &Path) -> Option<PathBuf> {
    program.canonicalize().ok()?.ancestors().nth(2).map(Path::to_owned)
}

/// As `--allow-net` takes it.
fn refused_host(denials: &[Denial], notes: &[Note], log: &str) -> Option<String> {
    let by_egress = notes.iter().filter_map(|note| match note {
        Note::Refused(refusal) => refusal.grant.as_ref().map(|(host, port)| Destination::spell(host, *port)),
        _ => None,
    });
    let by_cell = denials.iter().filter_map(|denial| match denial {
        Denial::Network(host) => Some(host.clone()),
        Denial::Loopback(port) if log.to_lowercase().contains("refused") => Some(format!("127.0.0.1:{port}")),
        _ => None,
    });
    by_egress.chain(by_cell).find(|host| !host.contains('*') && host.parse::<Destination>().is_ok())
}

pub(super) fn not_granted(host: &str, may_be_the_registrys: bool) -> Error {
    let note = if may_be_the_registrys {
        format!(" (if your registry uses it, add it to {MORE_HOSTS})")
    } else {
        String::new()
    };
    Error::new(ErrorCode::NetworkDenied, format!("the skill is not allowed to reach {host}{note}"))
        .with_remedy(["--allow-net", host])
}

/// The installer's own account of what went wrong, or else its last line.
fn cause(log: &str) -> String {
    const NOISE: [&str; 6] = ["A complete log", "Log files were", "code ", "errno ", "path ", "syscall "];
    let lines: Vec<&str> = tail(log).lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let starts = ["ERROR:", "error:", "×", "npm error", "npm ERR!"];
    let told = lines.iter().position(|line| starts.iter().any(|start| line.starts_with(start)));
    let bare = lines[told.unwrap_or(lines.len().saturating_sub(1))..]
        .iter()
        .map(|line| starts.iter().fold(*line, |line, start| line.trim_start_matches(start)).trim())
        .filter(|line| !line.is_empty() && !NOISE.iter().any(|noise| line.starts_with(noise)));
    let cause = bare.take(4).collect::<Vec<_>>().join(" ");
    if cause.is_empty() { "it failed, and did not say why".into() } else { text::shorten(&cause, 500).into_owned() }
}
