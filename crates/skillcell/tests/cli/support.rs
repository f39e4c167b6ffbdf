use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

/// Gives a Python skill its `input`, `reply(value)`, and `attempt(action)`: the action's value, or its errno's name.
const PRELUDE: &str = "import errno, json, os, subprocess, sys
input = json.load(sys.stdin)
def reply(value): json.dump({'result': value}, sys.stdout)
def attempt(action, *arguments):
    try: return action(*arguments)
    except OSError as error: return errno.errorcode[error.errno]
def read(path):
    with open(path) as file: return file.read()
def write(path, text='written'):
    with open(path, 'w') as file: file.write(text)
";

/// A folder with `home`, `state`, `outside`, the workspace `work`, and the skill `skill`.
pub struct World {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn program() -> PathBuf {
    std::env::var_os("SKILLCELL_UNDER_TEST").map_or(env!("CARGO_BIN_EXE_skillcell").into(), PathBuf::from)
}

/// Whether this pass of the suite has `run` use warm cells.
pub fn is_warm() -> bool {
    std::env::var_os("SKILLCELL_WARM").is_some()
}

/// The level that this pass of the suite must come to, on the host that `scripts/test` makes for it.
pub fn isolation() -> String {
    std::env::var("SKILLCELL_TEST_ISOLATION").unwrap_or("namespaces".into())
}

pub fn has_namespaces() -> bool {
    isolation() == "namespaces"
}

pub fn search_path() -> String {
    format!("/usr/local/bin:/usr/bin:/bin:{}", std::env::var("PATH").unwrap())
}

impl World {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("world").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["home", "outside", "work", "skill"] {
            std::fs::create_dir(root.join(name)).unwrap();
        }
        Self { _folder: folder, root }
    }

    pub fn path(&self, name: &str) -> String {
        self.root.join(name).display().to_string()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.root.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        self.path(name)
    }

    pub fn write_program(&self, name: &str, contents: &str) {
        // Another thread's fork could hold a file that we wrote open for a moment, and it could then not be run.
        let draft = self.write(&format!("{name}.draft"), contents);
        assert!(Command::new("cp").args([&draft, &self.path(name)]).status().unwrap().success());
        std::fs::remove_file(draft).unwrap();
        self.chmod(name, 0o755);
    }

    pub fn chmod(&self, name: &str, mode: u32) {
        std::fs::set_permissions(self.root.join(name), std::fs::Permissions::from_mode(mode)).unwrap();
    }

    pub fn link(&self, name: &str, target: &str) {
        std::fs::create_dir_all(self.root.join(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.root.join(name)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.root.join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn has(&self, name: &str) -> bool {
        self.root.join(name).symlink_metadata().is_ok()
    }

    /// Writes the manifest: `keys` as YAML, and whatever required key they leave out.
    pub fn manifest(&self, keys: &str) -> &Self {
        let schema = if keys.contains("inputSchema:") { "" } else { "inputSchema: {type: object}\n" };
        self.write("skill/skill.yaml", format!("name: sample\nversion: 1.0.0\n{schema}{keys}\n"));
        self
    }

    pub fn skill(&self, keys: &str, entry_point: &str, code: &str) -> &Self {
        self.write(&format!("skill/{entry_point}"), code);
        self.manifest(&format!("entryPoint: {entry_point}\n{keys}"))
    }

    pub fn python(&self, keys: &str, code: &str) -> &Self {
        self.skill(keys, "main.py", &format!("{PRELUDE}{code}\n"))
    }

    pub fn shell(&self, keys: &str, code: &str) -> &Self {
        self.skill(keys, "main.sh", &format!("#!/bin/sh\n{code}\n"))
    }

    /// Any program, started in the workspace with a clean environment.
    pub fn host_command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.root.join("work")).env_clear().env("PATH", search_path());
        command.env("HOME", self.root.join("home")).env("SKILLCELL_HOME", self.root.join("state"));
        command.envs(is_warm().then_some(("SKILLCELL_WARM", "1")));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.host_command(program());
        command.args(arguments);
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        finish(&mut self.command(arguments))
    }

    pub fn run_command(&self, arguments: &[&str]) -> Command {
        self.command(&[&["run", "../skill"], arguments].concat())
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        finish(&mut self.run_command(arguments))
    }

    pub fn run_piped(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.run_command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        // A refusal may come before all of it is read.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        wait(child)
    }

    /// Runs a shell script on the host, in the workspace, and returns what it printed.
    pub fn sh(&self, script: &str) -> String {
        let mut command = self.host_command("sh");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Test").env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        let ran = finish(command.args(["-ec", script]));
        assert_eq!(ran.status, 0, "{script}\n{}", ran.stderr);
        ran.stdout
    }

    /// Every path but skillcell's own, with its mode and contents.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let mut files = BTreeMap::new();
        let mut pending = vec![self.root.clone()];
        while let Some(folder) = pending.pop() {
            for entry in folder.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != "state") {
                let metadata = entry.metadata().unwrap();
                let contents = if metadata.is_file() { std::fs::read(entry.path()).unwrap() } else { Vec::new() };
                files.insert(entry.path(), (metadata.permissions().mode(), contents));
                pending.extend(metadata.is_dir().then(|| entry.path()));
            }
        }
        files
    }

    /// The processes on the host whose command line has this world's folder in it.
    pub fn processes(&self) -> Vec<String> {
        let command_lines = Path::new("/proc")
            .read_dir()
            .unwrap()
            .filter_map(|entry| std::fs::read(entry.ok()?.path().join("cmdline")).ok());
        command_lines
            .map(|line| String::from_utf8_lossy(&line).into_owned())
            .filter(|line| line.contains(&self.path("")))
            .collect()
    }

    /// The lines of the calls that have ended.
    pub fn audit(&self) -> Vec<Value> {
        let log = self.read("state/audit.jsonl");
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|line| line["event"] == "end")
            .collect()
    }
}

pub fn finish(command: &mut Command) -> Ran {
    wait(command.spawn().unwrap())
}

pub fn wait(child: Child) -> Ran {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: status.code().unwrap_or(-1), stdout: text(stdout), stderr: text(stderr) }
}

/// Waits until the skill has logged a line.
pub fn await_log(child: &mut Child) {
    let mut line = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(child.stderr.as_mut().unwrap()), &mut line).unwrap();
    assert!(line.contains("ready"), "{line}");
}

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_has(text: impl std::fmt::Display, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in: {text:.3000}");
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.stdout.lines().count(), 1, "not one line: {:.2000}\n{:.2000}", self.stdout, self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The result of a call that succeeded, whatever it was denied on the way.
    #[track_caller]
    pub fn result(&self) -> Value {
        assert_eq!(self.status, 0, "{:.3000}\n{:.3000}", self.stdout, self.stderr);
        let mut reply = self.json();
        // Or a warm cell that failed to start would go unnoticed, since the call then starts cold.
        assert!(!is_warm() || reply["meta"].is_null() || reply["meta"]["warm"] == true, "{}", reply["meta"]);
        reply["result"].take()
    }

    /// The result of a call that succeeded with no violation.
    #[track_caller]
    pub fn clean(&self) -> Value {
        let result = self.result();
        assert_eq!(self.violations(), [""; 0]);
        result
    }

    #[track_caller]
    pub fn error(&self, status: i32, code: &str) -> Value {
        let error = self.json()["error"].take();
        assert_eq!(
            (self.status, error["code"].as_str()),
            (status, Some(code)),
            "{:.3000}\n{:.3000}",
            self.stdout,
            self.stderr
        );
        error
    }

    /// The message of the expected error.
    #[track_caller]
    pub fn message(&self, status: i32, code: &str) -> String {
        self.error(status, code)["message"].as_str().unwrap().to_owned()
    }

    /// Each as `kind target`.
    pub fn violations(&self) -> Vec<String> {
        let describe = |violation: &Value| {
            format!("{} {}", violation["kind"].as_str().unwrap(), violation["target"].as_str().unwrap())
        };
        self.json()["meta"]["violations"].as_array().unwrap().iter().map(describe).collect()
    }

    pub fn logs(&self) -> Vec<Value> {
        self.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// An input schema with the read path `file`, the list of them `files`, and the write path `out`.
pub const PATHS: &str = "inputSchema:
  type: object
  properties:
    file: {type: string, format: path}
    files: {type: array, items: {type: string, format: path}}
    out: {type: string, format: path, x-access: write}";
