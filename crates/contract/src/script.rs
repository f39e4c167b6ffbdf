//! Calls that run a script as it is: one of the skill's, a module, or the caller's own code.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::skill_md::PLACEHOLDERS;
use crate::{
    Contract, Dependencies, Ecosystem, Error, Program, Protocol, Result, Runtime, RuntimeKind, Schema, Shebang,
    invalid, is_skill_md, text,
};

/// As a command, it stands for all of the system's programs.
pub const ANY_PROGRAM: &str = "*";
/// `python -m`, but with the workspace last on the path, where its own `scripts` cannot stand in for the skill's.
const RUN_MODULE: &str = "import runpy, sys; sys.path[0] or sys.path.append(sys.path.pop(0)); \
    runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)";
/// Linux takes up to 128 KiB in one.
const MAX_ARGUMENT_BYTES: usize = 100_000;
const INTERPRETERS: [(&str, &[&str]); 9] = [
    ("python3", &["py"]),
    ("node", &["js", "cjs", "mjs", "ts", "cts", "mts"]),
    ("bash", &["sh", "bash"]),
    ("Rscript", &["R", "r"]),
    ("lua", &["lua"]),
    ("perl", &["pl"]),
    ("php", &["php"]),
    ("pwsh", &["ps1"]),
    ("ruby", &["rb"]),
];

pub(crate) static INPUT: LazyLock<Schema> = LazyLock::new(|| {
    let text = |description: &str| json!({ "type": "string", "minLength": 1, "description": description });
    let schema = json!({
        "type": "object",
        "properties": {
            "script": text("One of the skill's scripts, such as `scripts/convert.py`, or the name of a program"),
            "module": text("A Python module to run, as with `python -m`"),
            "code": text("Your own code. It can import the skill's libraries and packages"),
            "file": { "type": "string", "format": "path", "description": "A file of your own code, in the workspace" },
            "language": { "type": "string", "enum": ["python", "node", "shell"], "description": "Of `code` or `file`" },
            "args": { "type": "array", "items": { "type": "string" }, "description": "No shell reads them" },
            "stdin": { "type": "string" },
        },
        "additionalProperties": false,
    });
    Schema::from_bundle(schema, "manifest").ok().expect("it is a valid schema")
});

/// The part of a script's call that is not its program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScriptCall {
    pub arguments: Vec<String>,
    pub stdin: Option<String>,
    /// Whether it has this process's standard streams, in place of a result.
    pub is_attached: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    script: Option<String>,
    module: Option<String>,
    code: Option<String>,
    file: Option<String>,
    language: Option<String>,
    args: Vec<String>,
    stdin: Option<String>,
}

/// What to start, and the arguments that come before the caller's.
type Start = (Program, RuntimeKind, Vec<String>);

fn installed(name: &str, arguments: &[&str]) -> Start {
    let kind = RuntimeKind::of_interpreter(name).unwrap_or(RuntimeKind::Native);
    (
        Program::Installed { name: name.to_owned(), script: None },
        kind,
        arguments.iter().map(|it| (*it).into()).collect(),
    )
}

pub(crate) fn interpreter_by_extension(file: &Path) -> Option<&'static str> {
    let extension = file.extension()?.to_str()?;
    INTERPRETERS.into_iter().find(|(_, extensions)| extensions.contains(&extension)).map(|(name, _)| name)
}

fn interpreter_of(language: &str) -> &'static str {
    match language {
        "node" => "node",
        "shell" => "bash",
        _ => "python3",
    }
}

/// What follows a placeholder for the skill's folder.
fn after_placeholder(word: &str) -> Option<&str> {
    PLACEHOLDERS.iter().find_map(|name| word.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('/')))
}

impl Contract {
    /// The schema of a call that runs a script.
    pub fn script_input() -> &'static Schema {
        &INPUT
    }

    pub fn runs_scripts(&self) -> bool {
        matches!(self.protocol, Protocol::Script { .. })
    }

    pub fn attached_call(&self) -> Option<&ScriptCall> {
        if let Protocol::Script { call } = &self.protocol { Some(call).filter(|call| call.is_attached) } else { None }
    }

    /// Whether it has a `SKILL.md` and no contract.
    pub fn is_only_instructions(&self) -> bool {
        self.manifest_files.first().is_some_and(|file| is_skill_md(file))
    }

    /// The same skill with the same permissions, whose call runs a script on this process's standard streams.
    pub fn attached(&self) -> Self {
        Self {
            protocol: Protocol::Script { call: ScriptCall { is_attached: true, ..ScriptCall::default() } },
            input_schema: INPUT.clone(),
            output_schema: None,
            reuse: false,
            warm: false,
            retry: None,
            fallback: None,
            cache_ttl_ms: 0,
            ..self.clone()
        }
    }

    /// The skill's file at exactly that path, which may start with its folder or a placeholder for that.
    pub fn own_file(&self, path: &str) -> Option<PathBuf> {
        self.files.resolve(after_placeholder(path).map_or(path, |rest| rest.trim_start_matches('/')).as_ref()).ok()
    }

    /// Instructions also name a script by where their author had it, or by its file name alone.
    pub fn find_script(&self, path: &str) -> Option<PathBuf> {
        let is_ours =
            |start: &str| start.is_empty() || Path::new(start).parent().is_some_and(|it| it.ends_with("skills"));
        let mut ends = path.match_indices('/').map(|(at, _)| (&path[..at], &path[at + 1..]));
        self.own_file(path).or_else(|| self.own_file(&format!("scripts/{path}"))).or_else(|| {
            ends.find_map(|(start, end)| self.own_file(end).filter(|_| is_ours(start) || start == self.name))
        })
    }

    /// The contract of one call to a skill that runs scripts. `is_installed` tells of the host's programs.
    pub fn for_script(&self, input: &Value, is_installed: &dyn Fn(&str) -> bool) -> Result<Self> {
        let mut input = input.clone();
        self.input_schema.admit(&mut input)?;
        let Request { script, module, code, file, language, mut args, mut stdin } =
            Request::deserialize(input).map_err(|error| invalid(error.to_string()))?;
        let named = language.as_deref().map(interpreter_of);
        let (program, kind, mut arguments) = match (script, module, code, file) {
            (Some(script), None, None, None) => {
                self.start_of_script(&self.past_launcher(script, &mut args), is_installed)?
            }
            (None, Some(module), None, None) => installed("python3", &["-c", RUN_MODULE, &module]),
            (None, None, Some(code), None) if code.len() <= MAX_ARGUMENT_BYTES => {
                self.start_of_code(&code, named, true)
            }
            (None, None, Some(_), None) if stdin.is_some() => {
                return Err(invalid("`code` of over 100 KB takes the place of `stdin`")
                    .with_hint("Put one of the two in a file."));
            }
            (None, None, Some(code), None) => self.start_of_code(stdin.insert(code), named, false),
            (None, None, None, Some(file)) => {
                // So that it is never taken for an option.
                let path = Path::new(".").join(file);
                installed(
                    named.or_else(|| interpreter_by_extension(&path)).unwrap_or("env"),
                    &[&path.to_string_lossy()],
                )
            }
            _ => return Err(invalid("give exactly one of `script`, `module`, `code` and `file`")),
        };
        let root = self.files.root().map(Path::to_string_lossy);
        arguments.extend(args.into_iter().map(|word| match root.as_ref().zip(after_placeholder(&word)) {
            Some((root, rest)) => format!("{root}{rest}"),
            None => word,
        }));
        if arguments.iter().any(|word| word.contains('\0')) {
            return Err(invalid("an argument cannot hold a NUL character"));
        }
        let mut contract = self.clone();
        let mut version = self.runtime.version.clone().filter(|_| self.runtime.kind == kind);
        if let Some(script) = program.entry_point().filter(|_| self.is_only_instructions()) {
            let found = Dependencies::of_script(&self.files, script, kind)?;
            version = found.python_version.clone().filter(|_| kind == RuntimeKind::Python);
            contract.dependencies = Dependencies { usual: self.dependencies.usual, ..found };
        }
        let is_attached = self.attached_call().is_some();
        let protocol = Protocol::Script { call: ScriptCall { arguments, stdin, is_attached } };
        Ok(Self { program, runtime: Runtime { kind, version }, protocol, ..contract })
    }

    /// Instructions say `python scripts/x.py`, or `npx tsx scripts/x.ts`. Returns what to start.
    fn past_launcher(&self, first: String, arguments: &mut Vec<String>) -> String {
        let is_launcher = |word: &str| {
            RuntimeKind::of_interpreter(word).is_some()
                || ["bun", "deno", "npx", "run", "ts-node", "tsx", "uv"].contains(&word)
        };
        let is_option = |word: &str| word.starts_with('-') && !["-", "-c", "-e", "-m", "-p"].contains(&word);
        let at =
            arguments.iter().position(|word| !is_launcher(word) && !is_option(word)).filter(|_| is_launcher(&first));
        let Some((at, script)) = at.and_then(|at| Some((at, self.find_script(&arguments[at])?))) else { return first };
        // An interpreter keeps its options, and is needed for a script that does not say what runs it.
        if RuntimeKind::of_interpreter(&first).is_some() && (at > 0 || interpreter_by_extension(&script).is_none()) {
            arguments[at] = self.files.display_path(&script).display().to_string();
            return first;
        }
        arguments.drain(..=at).next_back().unwrap_or(first)
    }

    fn start_of_script(&self, script: &str, is_installed: &dyn Fn(&str) -> bool) -> Result<Start> {
        let Some(path) = self.find_script(script) else {
            let is_program = !script.contains(['/', '=']) && !script.starts_with(['-', '.']);
            // Through `env`, which finds only what the cell has.
            return match is_program && interpreter_by_extension(script.as_ref()).is_none() {
                true => Ok(installed("env", &[script])),
                false => Err(self.no_such_script(script)),
            };
        };
        let shebang = Shebang::parse(&self.files.read(&path, 256).unwrap_or_default());
        let words =
            Vec::from_iter(shebang.iter().flat_map(|it| it.arguments.iter().map(String::as_str).chain([it.name()])));
        let with = |name: &str, options: &[String]| {
            let file = self.files.display_path(&path).display().to_string();
            let program = Program::Installed { name: name.to_owned(), script: Some(path.clone()) };
            Ok((program, RuntimeKind::Native, options.iter().cloned().chain([file]).collect()))
        };
        if let Some(name) = ["bun", "deno"].into_iter().find(|name| words.contains(name) && is_installed(name)) {
            return with(name, shebang.as_ref().filter(|it| it.name() == name).map_or(&[], |it| &it.arguments));
        }
        // What these would set up is set up here.
        let is_for_python = ["uv", "uvx", "pipx"].iter().any(|name| words.contains(name));
        let declared = is_for_python.then_some(Runtime { kind: RuntimeKind::Python, version: None });
        let by_extension = interpreter_by_extension(&path);
        let is_known = |name: &str| RuntimeKind::of_interpreter(name).is_some();
        match (&shebang, by_extension) {
            _ if is_for_python || by_extension.is_some_and(is_known) => {}
            (Some(line), _) if !is_known(line.name()) => return with(line.name(), &line.arguments),
            (None, Some(name)) => return with(name, &[]),
            _ => {}
        }
        let (program, runtime) = Program::file(&self.files, &path, declared).map_err(|problem| match shebang {
            None if problem.fix.contains("`runtime`") => {
                invalid(problem.message).with_hint("It has no `#!` line or known extension.")
            }
            _ => invalid(problem.message).with_hint(problem.fix),
        })?;
        Ok((program, runtime.kind, Vec::new()))
    }

    /// Code that is not an argument comes on standard input. Either way, the caller's arguments have their usual places.
    fn start_of_code(&self, code: &str, named: Option<&str>, is_argument: bool) -> Start {
        let by_shebang = Shebang::parse(code.as_bytes()).and_then(|line| RuntimeKind::of_interpreter(line.name()));
        let usual = if self.dependencies.usual == Some(Ecosystem::Npm) { "node" } else { "python3" };
        let is_module =
            || code.lines().any(|line| ["import ", "import{", "export "].iter().any(|it| line.starts_with(it)));
        let (name, eval) =
            (named.or(by_shebang.map(|kind| interpreter_of(kind.name()))).unwrap_or(usual), format!("--eval={code}"));
        let words: &[&str] = match (name, is_argument) {
            ("node", true) => &[&eval, "--", "-"],
            ("bash", true) => &["-c", "--", code, "bash"],
            ("bash", false) => &["-s", "--"],
            (_, true) => &["-c", code],
            (_, false) => &["-"],
        };
        installed(
            name,
            &Vec::from_iter(
                (name == "node" && is_module())
                    .then_some("--input-type=module")
                    .into_iter()
                    .chain(words.iter().copied()),
            ),
        )
    }

    fn no_such_script(&self, script: &str) -> Error {
        let known = Vec::from_iter(self.files.usual_scripts().into_iter().map(|path| path.display().to_string()));
        let hint = match text::nearest(script, known.iter().map(String::as_str)) {
            Some(nearest) => format!("Did you mean `{nearest}`?"),
            None if known.is_empty() => "It has none in its own folder or in `scripts`.".into(),
            None => format!("It has {}.", text::shorten(&known.join(", "), 600)),
        };
        invalid(format!("{} has no script `{}`", self.name, text::shorten(script, 200))).with_hint(hint)
    }
}
