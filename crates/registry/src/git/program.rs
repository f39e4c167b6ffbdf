//! Runs the user's `git` on a bare clone. Nothing is checked out, so no filter, attribute or link has any effect.

use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use skillcell_contract::{Error, ErrorCode, Result};

use crate::environment::Environment;
use crate::errors::{cannot, quoted, unavailable};

/// Longer than for HTTP, since `ssh` may be asking for a passphrase.
const SILENCE: Duration = Duration::from_secs(120);
const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "protocol.ext.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    "http.lowSpeedLimit=1",
];
/// A hook that runs skillcell has these set for its own repository.
const INHERITED: [&str; 9] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
];

pub struct Git {
    pub folder: PathBuf,
    pub environment: Environment,
}

impl Git {
    /// For a command that needs no clone.
    pub fn outside(&self, arguments: &[&str]) -> Command {
        let mut command = self.environment.command("git");
        for name in INHERITED {
            command.env_remove(name);
        }
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C").current_dir("/").stdin(Stdio::null());
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.arg("-c").arg(format!("http.lowSpeedTime={}", crate::STALL.as_secs())).args(arguments);
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.outside(arguments);
        command.env("GIT_DIR", &self.folder);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        run(&mut self.command(arguments), io::empty())
    }

    pub fn blob(&self, object: &str) -> Result<Blob> {
        spawn(self.command(&["cat-file", "blob", object]).stdout(Stdio::piped()).stderr(Stdio::null())).map(Blob)
    }

    /// For each object on a line of `objects`: a header that ends with its size, its contents, and a line break.
    pub fn batch(&self, objects: std::fs::File) -> Result<Blob> {
        let mut command = self.command(&["cat-file", "--batch", "--buffer"]);
        spawn(command.stdin(objects).stdout(Stdio::piped()).stderr(Stdio::null())).map(Blob)
    }
}

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::new(ErrorCode::DependencyMissing, "`git` is not installed"),
        _ => Error::unexpected("start git", error),
    })
}

/// Runs a command that stays on this machine, and returns what it printed.
pub fn run(command: &mut Command, mut input: impl Read) -> Result<String> {
    let mut child = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let fed = child.stdin.take().map_or(Ok(0), |mut stdin| io::copy(&mut input, &mut stdin));
    let output = child.wait_with_output().map_err(cannot("wait for git"))?;
    if !output.status.success() {
        return Err(Error::unexpected("use the clone", complaint(&String::from_utf8_lossy(&output.stderr))));
    }
    fed.map_err(cannot("write to git"))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

/// Runs a command that reaches the remote, and ends it if it stops reporting progress.
pub fn run_remote(command: &mut Command) -> Result<String> {
    let failed = cannot("run git");
    let (stdout, stderr) = (tempfile::tempfile().map_err(&failed)?, tempfile::tempfile().map_err(&failed)?);
    command.stdout(stdout.try_clone().map_err(&failed)?).stderr(stderr.try_clone().map_err(&failed)?);
    let (mut child, mut heard) = (spawn(command)?, (0, Instant::now()));
    let status = loop {
        if let Some(status) = child.try_wait().map_err(&failed)? {
            break status;
        }
        let said = stderr.metadata().map_or(0, |file| file.len());
        if said != heard.0 {
            heard = (said, Instant::now());
        } else if heard.1.elapsed() > SILENCE {
            child.kill().and_then(|()| child.wait()).map_err(&failed)?;
            return Err(unavailable(format!("git made no progress for {} seconds", SILENCE.as_secs())));
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    let (mut file, mut bytes) = (if status.success() { stdout } else { stderr }, Vec::new());
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map_err(&failed)?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    if status.success() { Ok(text) } else { Err(refusal(&text)) }
}

fn refusal(stderr: &str) -> Error {
    let has = |signs: &[&str]| signs.iter().any(|sign| stderr.contains(sign));
    let code = if has(&["Authentication failed", "could not read Username", "Permission denied (", "error: 401"]) {
        ErrorCode::Unauthenticated
    } else if has(&["error: 403", "Permission to ", "hook declined", "insufficient permission"]) {
        ErrorCode::PermissionDenied
    } else {
        return unavailable(complaint(stderr));
    };
    Error::new(code, complaint(stderr)).with_hint("It takes the same credentials and rights as your own `git` does.")
}

/// What git said, less its progress reports.
fn complaint(stderr: &str) -> String {
    let is_progress = |line: &str| ["% (", ", done", "(delta ", "Delta compression"].iter().any(|x| line.contains(x));
    let lines = stderr.split(['\n', '\r']).map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with("hint:") && !is_progress(line));
    format!("git says: {}", quoted(lines.collect::<Vec<_>>().join(" ")))
}

/// A file as git prints it.
pub struct Blob(Child);

impl Read for Blob {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.stdout.as_mut().map_or(Ok(0), |stdout| stdout.read(buffer))? {
            0 if !buffer.is_empty() && !self.0.wait()?.success() => Err(io::Error::other("git cannot read it")),
            length => Ok(length),
        }
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        // It has usually ended already.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
