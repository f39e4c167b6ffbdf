//! `init --from`: a manifest around a script that stays as it is, learnt from a confined run.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use skillcell_contract::{
    Contract, Error, ErrorCode, Permission, Result, RuntimeKind, Shebang, SideEffects, SkillType, text,
};
use skillcell_harness::{Call, Harness};

use super::arguments::Signature;
use super::{Created, Draft, MANIFEST, MODELINE};
use crate::cases::{Case, TestFolder};
use crate::learn::{Lesson, Proposal, add_to, input_schema, output_schema};
use crate::record::refuse_credentials;
use crate::scratch::Files;
use crate::sources::{Sources, has_word};
use crate::suite::Suite;
use crate::tape::mask_credentials;
use crate::{Sample, Tester, Verdict, cannot, invalid, write_file, yaml};

pub struct Script {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    /// For a script that reads JSON from standard input, in place of arguments.
    pub input: Option<Value>,
    pub env: BTreeMap<String, String>,
    pub skill_type: SkillType,
}

/// The new skill has its schemas and a case. The permissions that it needs are in the proposal.
pub fn wrap(harness: &Harness, user: &Call<'_>, folder: &Path, script: &Script) -> Result<(Created, Proposal)> {
    let bytes = std::fs::read(&script.path).map_err(cannot("read", &script.path))?;
    let (code, draft) = (String::from_utf8_lossy(&bytes), Draft::begin(folder)?);
    let load = || Contract::load(folder);
    let tester = Tester::new(harness, &load, user, false)?;
    let file = copy_code(&tester, &script.path, folder)?;
    let (mut manifest, input) = first_manifest(&draft.name, script, &file, &code, &tester.origin()?)?;
    let save =
        |manifest: &Map<String, Value>| draft.write(MANIFEST, &(MODELINE.to_owned() + &yaml::document(manifest)));
    save(&manifest)?;

    let contract = load()?;
    let mut cases =
        [tester.gather(&contract, &Sample { name: None, input, env: script.env.clone() }, &Files::default())?];
    refuse_credentials(&cases[0])?;
    cases[0].given.files.shadowed = tester.shadowed()?;
    let mut lesson = tester.study(&contract, &mut cases)?;
    let result = lesson.ends[0].outcome.clone().map_err(|error| sample_failed(error, &lesson))?;
    let printed = serde_json::from_str::<Value>(result["stdout"].as_str().unwrap_or_default()).ok();
    if let Some(printed) =
        printed.filter(|printed| script.input.is_none() && (printed.is_object() || printed.is_array()))
    {
        manifest.shift_insert(manifest.len() - 1, "stdout".into(), "json".into());
        manifest.insert("outputSchema".into(), output_schema(&[&printed], &Sources::read(&contract), true));
    }
    cases[0].given.files.shadowed = None;
    mask_credentials(&mut cases[0].recorded);
    lesson.change_schemas(&mut manifest, &contract, &cases);
    lesson.change_side_effects(&mut manifest);
    manifest.insert("examples".into(), json!([{ "input": cases[0].input }]));
    save(&manifest)?;
    record(harness, user, folder, &lesson, &cases[0])?;
    lesson.path_fields.clear();
    let proposal = Proposal::new(&load()?, &lesson, &[])?;
    Ok((draft.finish(), proposal))
}

fn first_manifest(
    name: &str,
    script: &Script,
    file: &str,
    code: &str,
    workspace: &Path,
) -> Result<(Map<String, Value>, Value)> {
    let description = summary(code).unwrap_or_else(|| format!("Runs {file}."));
    let start = json!({ "name": name, "version": "0.1.0", "description": description, "type": script.skill_type });
    let mut manifest = start.as_object().cloned().unwrap_or_default();
    if let Some(input) = &script.input {
        let (mut schema, fields) =
            (input_schema(&[input]), input.as_object().ok_or_else(|| invalid("the input must be a JSON object"))?);
        let is_path = |value: &Value| {
            value.as_str().is_some_and(|path| path.contains(['.', '/']) && path != "/" && workspace.join(path).exists())
        };
        for (field, _) in fields.iter().filter(|(_, value)| is_path(value)) {
            schema["properties"][field] = json!({ "type": "string", "format": "path" });
        }
        manifest.extend([("entryPoint".into(), file.into()), ("inputSchema".into(), schema)]);
        return Ok((manifest, input.clone()));
    }
    if script.arguments.is_empty()
        && ["sys.stdin", "process.stdin", "readFileSync(0", "/dev/stdin"].iter().any(|sign| code.contains(sign))
    {
        let hint =
            "If it reads JSON, give a sample with `--input`. For other data, have it take a file as an argument.";
        return Err(invalid(format!("{file} reads standard input, and a command is given none")).with_hint(hint));
    }
    // An interpreter that is no runtime of ours is a command like any other.
    let foreign = Shebang::parse(code.as_bytes())
        .filter(|line| RuntimeKind::of_interpreter(line.name()).is_none() && !file.ends_with("ts"));
    let interpreter = foreign.into_iter().flat_map(|line| [line.name().to_owned()].into_iter().chain(line.arguments));
    let signature = Signature::new(&script.arguments, code, workspace);
    let command = interpreter.chain([file.to_owned()]).chain(signature.templates.iter().cloned());
    manifest.extend([("command".into(), command.collect()), ("inputSchema".into(), signature.schema())]);
    Ok((manifest, signature.input.into()))
}

/// The first line of the comment or docstring that the script starts with.
fn summary(code: &str) -> Option<String> {
    let is_noise = |line: &str| {
        line.is_empty()
            || ["#!", "-*-", "shellcheck", "SPDX", "Copyright", "use strict", "///"]
                .iter()
                .any(|sign| line.contains(sign))
    };
    let mut lines = code.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !is_noise(line));
    let first = lines.next().filter(|line| line.starts_with(['#', '/', '"', '\'']))?;
    let words = |line: &str| line.trim_matches(['#', '/', '*', '"', '\'', ' ']).to_owned();
    let line = Some(words(first)).filter(|line| !line.is_empty()).or_else(|| lines.next().map(words))?;
    line.contains(' ').then(|| text::shorten(&line, 300).into_owned())
}

/// Copies the script byte for byte, with the modules beside it that it loads. Returns its name.
fn copy_code(tester: &Tester<'_>, script: &Path, folder: &Path) -> Result<String> {
    let real = script.canonicalize().map_err(cannot("read", script))?;
    let name =
        real.file_name().and_then(|name| name.to_str()).ok_or_else(|| invalid("the script's name is not UTF-8"))?;
    let own = folder.canonicalize().map_err(cannot("use", folder))?;
    let is_module = |path: &PathBuf| {
        let is_code = path
            .extension()
            .is_some_and(|end| ["py", "js", "mjs", "cjs", "ts", "sh", "bash"].iter().any(|known| end == *known));
        *path != real && !own.starts_with(path) && !path.is_symlink() && (is_code || path.join("__init__.py").exists())
    };
    let mut siblings: Vec<_> = real
        .with_file_name("")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(is_module)
        .collect();
    let (mut files, mut pending) = (Files::default(), vec![real.clone()]);
    while let Some(path) = pending.pop() {
        tester.copy(&mut files, &path, path.file_name().unwrap_or_default().as_ref())?;
        let code =
            Vec::from_iter(files.entries.values().flatten().map(|bytes| String::from_utf8_lossy(bytes))).join("\n");
        pending.extend(siblings.extract_if(.., |sibling| code.lines().any(|line| loads(line.trim_start(), sibling))));
    }
    for (path, contents) in files.entries.iter().filter(|(path, _)| !path.iter().any(|step| step == "__pycache__")) {
        contents.iter().try_for_each(|contents| write_file(&folder.join(path), contents))?;
    }
    let keep_mode =
        || std::fs::set_permissions(folder.join(name), PermissionsExt::from_mode(real.metadata()?.mode() & 0o755));
    keep_mode().map(|()| name.to_owned()).map_err(cannot("copy", script))
}

fn loads(line: &str, module: &Path) -> bool {
    let [name, stem] = [module.file_name(), module.file_stem()].map(|name| name.unwrap_or_default().to_string_lossy());
    if module.extension().is_none_or(|end| end == "py") {
        return (line.starts_with("import ") || line.starts_with("from ")) && has_word(line, &stem);
    }
    let is_loading =
        line.starts_with(". ") || ["import", "require", "source", "from"].iter().any(|word| has_word(line, word));
    is_loading && (has_word(line, &name) || line.contains(&format!("./{stem}")))
}

/// Its remedy is the flags that only the user can give.
fn sample_failed(error: Error, lesson: &Lesson) -> Error {
    let needs_user = |permission: &&Permission| {
        lesson.untried.contains(permission)
            || matches!(permission, Permission::Net(_)) && !lesson.ends[0].missed.is_empty()
    };
    let wanted = Vec::from_iter(lesson.added.iter().filter(needs_user));
    let flag = |permission: &&Permission| match permission {
        Permission::Read(path) => vec!["--allow-read".to_owned(), path.clone()],
        Permission::Write(path) => vec!["--allow-write".to_owned(), path.clone()],
        Permission::Net(host) => vec!["--allow-net".to_owned(), host.to_string()],
        Permission::Secret(name) => vec!["--allow-secret".to_owned(), name.clone()],
        _ => Vec::new(),
    };
    if wanted.is_empty() {
        let hint = match error.message.contains("{skill}/") && error.message.to_lowercase().contains("no such file") {
            true => {
                "Only code is copied. Have the script take that file as an argument, or write the manifest beside it."
            }
            false => {
                "Give sample arguments after `--`. A script gets no variables but those of `--env NAME=VALUE`, and no \
                 standard input but the JSON of `--input`."
            }
        };
        return Error {
            message: format!("nothing was created, since the sample failed: {}", error.message),
            hint: error.hint.or(Some(hint.into())),
            ..error
        };
    }
    let needs = Vec::from_iter(wanted.iter().map(ToString::to_string)).join(", and to ");
    Error::new(
        ErrorCode::PermissionDenied,
        format!("nothing was created: the script needs to {needs}, which only you can allow"),
    )
    .with_remedy(wanted.iter().flat_map(flag))
}

/// With what was learnt, which is not in the manifest yet.
fn record(harness: &Harness, user: &Call<'_>, folder: &Path, lesson: &Lesson, case: &Case) -> Result<()> {
    let load = || {
        let mut contract = Contract::load(folder)?;
        lesson.added.difference(&lesson.untried).for_each(|permission| add_to(&mut contract.sandbox, permission));
        if lesson.added.iter().any(|permission| matches!(permission, Permission::Write(_) | Permission::Net(_))) {
            contract.side_effects = SideEffects::Any(true);
        }
        Ok(contract)
    };
    if !lesson.ends[0].missed.is_empty() || !lesson.untried.is_empty() && !lesson.ends[0].meta.violations.is_empty() {
        return Err(sample_failed(invalid("it was denied something on the way"), lesson));
    }
    let tester = Tester::new(harness, &load, user, false)?;
    let mut suite = Suite::new(&tester, load()?);
    suite.record_new(case, &TestFolder::default())?;
    suite.report.checks.into_iter().rfind(|check| check.verdict == Verdict::Fail).map_or(Ok(()), |failure| {
        let message = format!("nothing was created: {}", failure.message.trim_start_matches("nothing was recorded: "));
        Err(Error { hint: failure.hint, ..invalid(message) })
    })
}
