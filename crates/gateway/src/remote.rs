//! Keeps a remote caller inside its own workspace, on the way into a call and on the way out.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use percent_encoding::utf8_percent_encode;
use serde_json::Value;
use skillcell_contract::text::ESCAPED_IN_URL;
use skillcell_contract::{Contract, Error, PathAccess, Result, Schema, ViolationKind};
use skillcell_harness::{Changes, ELSEWHERE, Grants, LogLine, Reply};

use crate::{Caller, Files};

/// Policy would let a path argument draw on the operator's and the manifest's grants too.
/// `may_write` is set if the run can change the workspace.
pub(crate) fn screen(
    files: &Files,
    caller: &Caller,
    skill: &Contract,
    input: &Value,
    grants: &Grants,
    may_write: &AtomicBool,
) -> Result<()> {
    if !caller.remote {
        return Ok(());
    }
    let workspace = files.workspace(caller)?;
    let mut writes = !skill.sandbox.allowed_write_paths.is_empty() || !grants.write.is_empty();
    // These may name scratch files.
    writes |= skill.output_schema.as_ref().is_some_and(has_paths);
    // An input that does not fit is the harness's to refuse.
    let paths = has_paths(&skill.input_schema).then(|| skill.input_schema.admit(&mut input.clone()).ok());
    let paths = paths.flatten().unwrap_or_default();
    for path in &paths {
        writes |= path.access == PathAccess::Write;
        if !path.from_default && !is_handed_on(caller, &path.path, grants) {
            let named = |error: Error| Error { message: format!("{}: {}", path.pointer, error.message), ..error };
            workspace.check_inside(&path.path).map_err(named)?;
        }
    }
    if files.are_shared() {
        let declared =
            [&skill.sandbox.allowed_read_paths, &skill.sandbox.allowed_write_paths, &grants.read, &grants.write];
        let declared = declared.into_iter().flatten().map(|pattern| before_glob(pattern));
        let wanted = declared.chain(paths.iter().map(|path| &*path.path)).chain(skill.runs_scripts().then_some(""));
        let wanted = Vec::from_iter(wanted.filter(|path| !path.starts_with(['/', '~'])));
        if writes || !wanted.is_empty() || files.is_overdrawn(caller) {
            files.fetch(caller, &wanted, writes)?;
        }
        may_write.fetch_or(writes || skill.runs_scripts(), Ordering::Relaxed);
    }
    files.check_room(caller, &workspace, writes)
}

/// The folder that holds all that a pattern matches.
fn before_glob(pattern: &str) -> &str {
    pattern
        .find(['*', '?', '[', '{'])
        .map_or(pattern, |at| &pattern[..pattern[..at].rfind('/').map_or(0, |end| end + 1)])
}

/// The harness grants a step the scratch files that earlier steps of its run returned.
fn is_handed_on(caller: &Caller, path: &str, grants: &Grants) -> bool {
    let is_export = |folder: &&String| caller.exports().is_some_and(|exports| Path::new(folder).starts_with(exports));
    !path.split('/').any(|step| step == "..")
        && grants.read.iter().filter(is_export).any(|it| Path::new(path).starts_with(it))
}

pub(crate) fn has_paths(schema: &Schema) -> bool {
    schema.has_paths(PathAccess::Read) || schema.has_paths(PathAccess::Write)
}

/// Makes the reply's paths relative, and moves the scratch files that it names into the workspace.
pub(crate) fn present(files: &Files, caller: &Caller, reply: &mut Reply) {
    let Some(mut paths) = Paths::of(caller) else { return };
    if let Ok(result) = &mut reply.outcome {
        paths.rewrite_all(result);
        if let Err(error) = files.take_exports(caller, &paths.exported) {
            reply.outcome = Err(error);
        }
    }
    if let Err(error) = &mut reply.outcome {
        std::iter::once(&mut error.message).chain(&mut error.hint).for_each(|text| paths.rewrite(text));
        error.details.iter_mut().for_each(|details| paths.rewrite_all(details));
    }
    if let Some(Changes { created, modified, deleted, discarded, .. }) = &mut reply.meta.changed {
        let outside =
            [created, modified, deleted, discarded].into_iter().flatten().filter(|path| path.starts_with('/'));
        outside.filter(|path| !path.starts_with("/tmp/")).for_each(|path| ELSEWHERE.clone_into(path));
    }
    for violation in &mut reply.meta.violations {
        for text in std::iter::once(&mut violation.target).chain(&mut violation.moved_to) {
            paths.rewrite(text);
            if text.starts_with('/') {
                let program = text.rsplit('/').next().filter(|_| violation.kind == ViolationKind::Exec);
                *text = program.unwrap_or(ELSEWHERE).to_owned();
            }
        }
    }
}

pub(crate) fn log_line(caller: &Caller, line: &LogLine) -> LogLine {
    let mut line = line.clone();
    if let Some(mut paths) = Paths::of(caller) {
        paths.rewrite(&mut line.message);
        line.fields.values_mut().for_each(|field| paths.rewrite_all(field));
    }
    line
}

/// Rewrites the paths under one caller's folder, which holds `workspace` and `exports`.
struct Paths<'a> {
    folder: &'a Path,
    /// The folder's name, which is in every such path however the rest is escaped.
    marker: &'a str,
    /// The entries of `exports` that were named.
    exported: BTreeSet<String>,
}

impl<'a> Paths<'a> {
    fn of(caller: &'a Caller) -> Option<Self> {
        let folder = caller.workspace.as_ref()?.parent()?;
        Some(Self { folder, marker: folder.file_name()?.to_str()?, exported: BTreeSet::new() })
    }

    fn rewrite_all(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => self.rewrite(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.rewrite_all(item)),
            Value::Object(members) => {
                if members.keys().any(|key| key.contains(self.marker)) {
                    for (mut key, member) in std::mem::take(members) {
                        self.rewrite(&mut key);
                        members.insert(key, member);
                    }
                }
                members.values_mut().for_each(|member| self.rewrite_all(member));
            }
            _ => {}
        }
    }

    fn rewrite(&mut self, text: &mut String) {
        if !text.contains(self.marker) {
            return;
        }
        let folder = self.folder.to_string_lossy();
        let escaped = utf8_percent_encode(&folder, ESCAPED_IN_URL);
        // `file:report.pdf` is still a URL, as an output schema may demand.
        let forms =
            [(format!("file://{escaped}"), "file:"), (format!("file://{folder}"), "file:"), (folder.to_string(), "")];
        for (folder, scheme) in forms {
            let exports = format!("{folder}/exports/");
            let entry = |rest: &str| rest.chars().take_while(char::is_ascii_hexdigit).collect::<String>();
            self.exported.extend(text.split(&exports).skip(1).map(entry).filter(|entry| !entry.is_empty()));
            *text = text
                .replace(&exports, &format!("{scheme}{}/", crate::files::OUTPUTS))
                .replace(&format!("{folder}/workspace/"), scheme)
                .replace(&format!("{folder}/workspace"), &format!("{scheme}."));
        }
    }
}
