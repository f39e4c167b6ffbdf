//! What a failed skill said, as evidence of why it failed. It decides only how the failure is reported.

use std::path::Path;

use skillcell_contract::Error;
use skillcell_sandbox::{Denial, Node, View, resolve};

use crate::logs::tail;
use crate::missing::unknown_command;

const MISSING: &str = "no such file";
const READ_ONLY: [&str; 2] = ["read-only file system", "resource busy"];
/// How programs word the other errors that a denial causes.
const SYMPTOMS: &[&str] = &[
    "permission denied",
    "not found",
    "cannot open",
    "cannot create",
    "unreachable",
    "not known",
    "could not resolve host",
    "fetch failed",
];
/// How clients word a connection that was never made, or was cut.
const LOST_CONNECTION: &[&str] = &[
    "broken pipe",
    "connect to",
    "connection aborted",
    "connection closed",
    "connection failed",
    "connection refused",
    "connection reset",
    "connection unexpectedly",
    "connectionerror",
    "err_connection",
    "econn",
    "enetunreach",
    "enotfound",
    "eof occurred",
    "fetch failed",
    "not known",
    "name resolution",
    "not_resolved",
    "resolve host",
    "without response",
    "socket hang up",
    "unreachable",
];
/// How Python and Node say that a program failed, whose own words came earlier or were captured.
const CHILD_FAILED: [&str; 2] = ["CalledProcessError", "Command failed"];

pub(crate) struct LastWords {
    text: String,
    lower_case: String,
    /// It exited with a failure and said nothing at all.
    is_silent: bool,
    child_failed: bool,
}

impl LastWords {
    pub fn new(error: &Error, log: &str) -> Self {
        let child_failed = CHILD_FAILED.iter().any(|sign| error.message.contains(sign));
        // A traceback quotes source lines, which may name a file that has nothing to do with the failure.
        let lines = tail(log)
            .lines()
            .rev()
            .filter(|line| !line.starts_with([' ', '\t']) && !line.is_empty())
            .take(if child_failed { 12 } else { 4 });
        let text = [error.message.as_str()].into_iter().chain(lines).collect::<Vec<_>>().join("\n");
        let is_silent = log.trim().is_empty() && error.message.starts_with("the skill exited");
        Self { lower_case: text.to_lowercase(), text, is_silent, child_failed }
    }

    /// The error's message, and then the log from its end.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.lines()
    }

    pub fn tell_of_exhaustion(&self) -> bool {
        self.lower_case.contains("no space left on device") || self.text.contains("MemoryError")
    }

    pub fn tell_of_missing_package(&self) -> bool {
        ["ModuleNotFoundError", "Cannot find module", "Cannot find package"].iter().any(|sign| self.text.contains(sign))
    }

    pub fn tell_of_lost_connection(&self) -> bool {
        self.is_silent || LOST_CONNECTION.iter().any(|sign| self.lower_case.contains(sign))
    }

    pub fn child_failed(&self) -> bool {
        self.child_failed
    }

    /// Whether they have the last part of `target` as a whole word.
    pub fn name(&self, target: &str) -> bool {
        let name = target.rsplit('/').next().unwrap_or_default();
        let is_edge = |next: Option<char>| next.is_none_or(|c| !c.is_alphanumeric());
        let is_whole = |(at, _)| {
            let (before, after) = (&self.text[..at], &self.text[at + name.len()..]);
            // The commands of a pipeline write their errors in pieces, which may run together.
            (is_edge(before.chars().next_back()) || before.ends_with("denied")) && is_edge(after.chars().next())
        };
        self.text.match_indices(name).any(is_whole)
    }

    /// Whether they could be about a denial that they do not name.
    pub fn fit_any_denial(&self) -> bool {
        let has_symptom =
            SYMPTOMS.iter().chain(&READ_ONLY).chain([&MISSING]).any(|symptom| self.lower_case.contains(symptom));
        self.is_silent || has_symptom && self.named_paths().next().is_none()
    }

    /// The denials behind errors of calls that the cell does not observe, such as `stat`, `mkdir` and listing a folder.
    pub fn unobserved_denials(&self, folder: &Path, view: &View) -> Vec<Denial> {
        let judge = |(name, line): (&str, String)| {
            let path = resolve(&folder.join(name)).ok()?;
            let (is_shown, is_writable) = match view.governing(&path.path)? {
                (_, Node::Host { access, .. }) => (true, access.write),
                (_, node) => (false, *node == Node::Scratch),
            };
            if READ_ONLY.iter().any(|symptom| line.contains(symptom)) {
                // Removing or renaming a file writes its folder.
                let folder = path.path.parent().filter(|folder| path.is_file() && !view.is_writable(folder));
                (!is_writable).then(|| Denial::Write(folder.unwrap_or(&path.path).to_owned()))
            } else {
                let was_refused = line.contains(MISSING) || line.contains("permission denied") && !is_writable;
                (was_refused && !is_shown && path.kind.is_some()).then_some(Denial::Read(path.path))
            }
        };
        // Shells search PATH with `stat`.
        let commands = self.lines().filter_map(unknown_command).filter(|name| !name.contains('/'));
        self.named_paths().filter_map(judge).chain(commands.map(|name| Denial::NotFound(name.into()))).collect()
    }

    /// The names on each line that tells of an error with a file, and that line in lower case.
    fn named_paths(&self) -> impl Iterator<Item = (&str, String)> {
        self.text.lines().flat_map(|line| {
            let lower_case = line.to_lowercase();
            let is_about_file =
                [MISSING, SYMPTOMS[0]].iter().chain(&READ_ONLY).any(|symptom| lower_case.contains(symptom));
            let quoted = line
                .split(['\'', '"', '‘', '’'])
                .skip(1)
                .step_by(2)
                .filter(move |name| is_about_file && !name.is_empty());
            // C programs write `name: cause`.
            let bare = line.rsplit_once(": ").and_then(|(before, _)| before.rsplit(' ').next());
            let bare =
                bare.filter(|name| is_about_file && name.contains(['/', '.']) && !line.contains(['\'', '"', '‘']));
            quoted.chain(bare).map(move |name| (name, lower_case.clone()))
        })
    }
}
