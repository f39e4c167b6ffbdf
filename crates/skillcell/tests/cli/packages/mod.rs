//! Packages, from registries that the tests start.

mod browsers;
mod confinement;
mod declaring;
mod imports;
mod installing;
mod npm;
mod programs;
mod scripts;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tool {
    Npm,
    Pip,
    Uv,
}

/// `registry.py`, in a folder of its own. Killed when dropped.
struct Registry {
    child: Child,
    files: World,
    /// `127.0.0.1:PORT`.
    address: String,
}

/// What `scripts/fetch-test-packages` fetched.
fn published() -> PathBuf {
    let usual = || PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("test-packages");
    let folder = std::env::var_os("SKILLCELL_TEST_PACKAGES").map_or_else(usual, PathBuf::from);
    assert!(folder.join("complete").exists(), "run `scripts/fetch-test-packages {}` first", folder.display());
    folder
}

impl Registry {
    fn start() -> Self {
        Self::start_with(&[])
    }

    fn start_with(certificate_and_key: &[String]) -> Self {
        let files = World::new();
        let script = files.write("registry.py", include_str!("registry.py"));
        let mut command = files.host_command("/usr/bin/python3");
        let mut child = command
            .arg(script)
            .arg(published())
            .args(certificate_and_key)
            .current_dir(&files.root)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, files, address: format!("127.0.0.1:{port}") }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    fn python(&self, name_and_version: &str, files: &[(&str, &str)]) {
        files.iter().for_each(|(file, text)| drop(self.files.write(&format!("pypi/{name_and_version}/{file}"), text)));
    }

    fn npm(&self, manifest: Value, files: &[(&str, &str)]) {
        let folder =
            format!("npm/{}", format!("{}-{}", manifest["name"], manifest["version"]).replace(['"', '@', '/'], ""));
        self.files.write(&format!("{folder}/package.json"), manifest.to_string());
        files.iter().for_each(|(file, text)| drop(self.files.write(&format!("{folder}/{file}"), text)));
    }

    /// A package of both kinds, whose `version` is its version.
    fn publish(&self, name: &str, version: &str) -> &Self {
        self.python(&format!("{name}-{version}"), &[(&format!("{name}.py"), &format!("version = '{version}'"))]);
        self.npm(
            json!({ "name": name, "version": version }),
            &[("index.js", &format!("exports.version = '{version}'"))],
        );
        self
    }

    /// A line for each: the path, the client's name, and the password or token.
    fn requests(&self) -> String {
        if self.files.has("requests") { self.files.read("requests") } else { String::new() }
    }

    /// Chooses the tool, and leaves the settings to the test.
    fn unset(&self, tool: Tool, mut command: Command) -> Command {
        let found = |folder: &PathBuf| folder.join("node").exists();
        let node = std::env::split_paths(&search_path()).find(found).unwrap();
        let uv = if tool == Tool::Uv { format!("{}/uv/bin:", published().display()) } else { String::new() };
        command.env("PATH", format!("{uv}/usr/bin:/bin:{}", node.display()));
        command
    }

    /// Has a command of skillcell's install from here, with that tool.
    fn with(&self, tool: Tool, command: Command) -> Command {
        let mut command = self.unset(tool, command);
        command.env("PIP_INDEX_URL", self.url("simple")).env("npm_config_registry", self.url("npm/"));
        command
    }

    fn run(&self, tool: Tool, world: &World, arguments: &[&str]) -> Ran {
        finish(&mut self.with(tool, world.run_command(arguments)))
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl World {
    /// A skill that replies with the version of the package `greeting`.
    fn greeter(&self, tool: Tool, keys: &str) -> &Self {
        match tool {
            Tool::Npm => self.skill(keys, "index.js", "console.log(JSON.stringify(require('greeting').version))"),
            Tool::Pip | Tool::Uv => self.python(keys, "import greeting\nreply(greeting.version)"),
        }
    }

    /// The folders of its environments, finished or not.
    fn environments(&self) -> Vec<PathBuf> {
        let inside = |folder: PathBuf| folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
        inside(self.root.join("state/environments")).flat_map(inside).collect()
    }
}
