//! From the words after the skill's name to a call's input.

use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};
use skillcell_contract::{
    Contract, Ecosystem, Error, Package, Result, RuntimeKind, Shebang, invalid, json::MAX_BYTES, text,
};
use skillcell_harness::Call;

use super::{ExecArguments, Language};

/// It may add to the call's grants what the words themselves name.
pub fn read(skill: &Contract, arguments: &ExecArguments, call: &mut Call<'_>) -> Result<Value> {
    let workspace = call.workspace.unwrap_or(Path::new("."));
    // A bare word is a program, whatever the workspace has.
    let is_file = |word: &str| word.contains(['/', '.']) && workspace.join(word).is_file();
    let is_anothers =
        |word: &str| skill.own_file(word).is_some() && skill.files.root() != workspace.canonicalize().ok().as_deref();
    let mut kind = arguments.language.map(|language| match language {
        Language::Python => RuntimeKind::Python,
        Language::Node => RuntimeKind::Node,
        Language::Shell => RuntimeKind::Shell,
    });
    let mut words = &arguments.words[..];
    if let [interpreter, next, ..] = words
        && let Some(named) = RuntimeKind::of_interpreter(interpreter)
        && (next == "-" || next == "-m" || is_file(next) && skill.own_file(next).is_none())
    {
        (kind, words) = (kind.or(Some(named)), &words[1..]);
    }
    let (mut input, rest) = match words {
        [first, rest @ ..] if first == "-" => (json!({ "code": read_code()? }), rest),
        [first, code, rest @ ..] if first == "-c" => (json!({ "code": code }), rest),
        [first, module, rest @ ..] if first == "-m" => (json!({ "module": module }), rest),
        [first, ..] if first.starts_with("./") && is_file(first) && is_anothers(first) => {
            return Err(invalid(format!("both the skill and the workspace have {first}"))
                .with_hint(format!("Write `{}` for the skill's, or \"$PWD/{0}\" for your own.", &first[2..])));
        }
        [first, rest @ ..] if skill.own_file(first).is_none() && is_file(first) => {
            let file = workspace.join(first);
            kind = kind.or_else(|| language_by_first_line(&file));
            (json!({ "file": own_file(&file, first, workspace, call) }), rest)
        }
        [first, rest @ ..] if !first.starts_with('-') => (json!({ "script": first }), rest),
        _ => return Err(invalid("name a script, `-m MODULE`, or `-` for code on standard input")),
    };
    input["args"] = rest.into();
    if let Some(kind) = kind {
        input["language"] = kind.name().into();
    }
    name_registries(skill, &input, call);
    Ok(input)
}

fn read_code() -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::io::stdin().lock().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| Error::unexpected("read the code", error))?;
    match bytes.len() {
        0 => Err(invalid("there is no code on standard input")),
        length if length > MAX_BYTES => Err(skillcell_contract::json::too_large("code")),
        _ => text::decode(&bytes).map(Into::into).map_err(|cause| invalid(format!("cannot read the code: {cause}"))),
    }
}

fn language_by_first_line(file: &Path) -> Option<RuntimeKind> {
    let mut head = Vec::new();
    std::fs::File::open(file).ok()?.take(256).read_to_end(&mut head).ok()?;
    RuntimeKind::of_interpreter(Shebang::parse(&head)?.name())
}

/// To name a file outside the workspace, such as one in `/tmp`, is to let the run read it. A link that leads out is not.
fn own_file(file: &Path, typed: &str, workspace: &Path, call: &mut Call<'_>) -> String {
    let real = |path: &Path| path.canonicalize().unwrap_or_default();
    let is_named_outside = Path::new(typed).is_absolute() || typed.starts_with("../");
    if is_named_outside && !real(file).starts_with(real(workspace)) && !file.is_symlink() {
        call.grants.read.push(real(file).display().to_string());
    }
    typed.to_owned()
}

/// Where the skill has no one language, a bare `--with` name is in the registry of what runs.
fn name_registries(skill: &Contract, input: &Value, call: &mut Call<'_>) {
    if call.grants.packages.is_empty() {
        return;
    }
    let running = skill.for_script(input, &|_| false).ok().and_then(|script| Ecosystem::of(script.runtime.kind));
    for text in &mut call.grants.packages {
        if let Some(Ok(package)) = running.map(|ecosystem| Package::parse(text, Some(ecosystem))) {
            *text = package.spelt_for(None);
        }
    }
}
