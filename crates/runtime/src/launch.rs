//! Completes a call's scope into a plan: the program, its arguments, its environment and its limits.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value, json};
use skillcell_contract::{
    Ceiling, Contract, Ecosystem, Mask, Program, Protocol, Result, RuntimeKind, Secret, Shebang, Template, json,
};
use skillcell_policy::Scope;
use skillcell_sandbox::{Cancel, Limits, Node, OWN_FOLDER, PROGRAM_FOLDERS, Plan, Process};

use crate::interpreter::on_path;
use crate::network::Network;
use crate::packages::Environment;
use crate::programs::Programs;
use crate::{Interpreters, Run, numbers, typescript};

/// Processes and threads. A browser needs a few hundred.
const MAX_TASKS: u32 = 1024;

pub struct Launch {
    pub plan: Plan,
    /// The interpreter and the allowed commands.
    pub programs: Vec<PathBuf>,
    pub environment: Option<Environment>,
    /// How many of the plan's first arguments are the interpreter and its options.
    pub(crate) interpreter_word_count: usize,
    /// How many of its last ones come from the input.
    pub(crate) call_argument_count: usize,
    pub(crate) sources: typescript::Sources,
    pub(crate) network: Network,
    pub(crate) mask: Mask,
}

impl Launch {
    /// `cancel` stops the compiling of WebAssembly or TypeScript. A server lets that finish, for the next call.
    pub fn new(
        scope: &Scope<'_>,
        secrets: &[Secret],
        interpreters: &Interpreters,
        cancel: Option<&Cancel>,
    ) -> Result<Self> {
        let contract = scope.contract;
        check_input(scope)?;
        let mut programs = Programs::new(scope, interpreters);
        let (mut arguments, environment) = interpreter_and_environment(scope, interpreters, &mut programs)?;
        let sources = typescript::prepare(scope, interpreters, cancel, &mut arguments, &mut programs.view)?;
        let interpreter_word_count = arguments.len();
        if let Some((name, source)) = shim(contract) {
            let path = Path::new(OWN_FOLDER).join(name);
            programs.view.add(&path, Node::File(source.as_bytes().into()));
            arguments.push(path.into());
        }
        if contract.runs_scripts() {
            let source = include_bytes!("../shims/sitecustomize.py");
            programs.view.add(Path::new(OWN_FOLDER).join("python/sitecustomize.py"), Node::File(source.into()));
        }
        if let Program::File { path, .. } = &contract.program {
            arguments.push(scope.skill_folder.join(path).into());
        }
        let from_call = call_arguments(scope)?;
        let call_argument_count = from_call.len();
        arguments.extend(from_call);
        if contract.runtime.kind == RuntimeKind::Wasm {
            arguments = crate::wasm::command(
                arguments,
                contract.memory_mb,
                &interpreters.compiled("wasm"),
                cancel,
                &mut programs.view,
            )?;
        }
        for command in &scope.commands {
            programs.add_command(command)?;
        }

        scope.stage_outputs(&mut programs.view)?;

        let memory_bytes = u64::from(contract.memory_mb) << 20;
        let limits = Limits {
            memory_bytes,
            scratch_bytes: memory_bytes,
            tasks: MAX_TASKS,
            output_bytes: json::MAX_BYTES,
            cpu_millis: contract.cpu_millis.map(u32::from),
        };
        let process = Process {
            arguments,
            environment: variables(scope, secrets, &programs),
            folder: scope.surroundings.folder().to_owned(),
            output_on_descriptor_3: contract.protocol == Protocol::Handler
                || contract.attached_call().is_some() && crate::attach::outputs_are_one(),
        };
        let home = scope.surroundings.home().to_owned();
        let mut plan = Plan { view: programs.view, home, process, limits, listeners: Vec::new() };
        let only_get = contract.ceiling().is_some_and(Ceiling::allows_only_get);
        let (network, mask) = (Network::new(&scope.reach.hosts, secrets, only_get), Mask::new(secrets));
        network.prepare(&mut plan)?;
        plan.listeners.extend((!contract.calls.is_empty()).then_some(crate::calls::ADDRESS));
        Ok(Self {
            plan,
            programs: programs.allowed,
            environment,
            interpreter_word_count,
            call_argument_count,
            sources,
            network,
            mask,
        })
    }

    pub(crate) fn plan_with(&self, variables: &[(&str, String)]) -> Cow<'_, Plan> {
        let mut plan = Cow::Borrowed(&self.plan);
        for (name, value) in variables {
            plan.to_mut().process.environment.insert(name.into(), value.into());
        }
        plan
    }
}

/// `timeout` takes the place of the manifest's.
pub fn time_limit(contract: &Contract, timeout: Option<Duration>) -> Duration {
    timeout.unwrap_or(Duration::from_millis(contract.timeout_ms.into()))
}

pub(crate) fn check_input(scope: &Scope<'_>) -> Result<()> {
    if scope.contract.protocol == Protocol::Handler { numbers::check_range(&scope.input) } else { Ok(()) }
}

/// A command's arguments.
pub(crate) fn call_arguments(scope: &Scope<'_>) -> Result<Vec<OsString>> {
    let words = match &scope.contract.protocol {
        Protocol::Command { arguments, .. } => Template::render_all(arguments, &scope.input, &scope.skill_folder)?,
        Protocol::Script { call } => call.arguments.clone(),
        _ => Vec::new(),
    };
    Ok(words.into_iter().map(OsString::from).collect())
}

/// An environment is made for its Python or Node, while any other program may be one of its packages'.
fn interpreter_and_environment(
    scope: &Scope<'_>,
    interpreters: &Interpreters,
    programs: &mut Programs<'_>,
) -> Result<(Vec<OsString>, Option<Environment>)> {
    let ecosystem = Ecosystem::of(scope.contract.runtime.kind);
    let runtime = ecosystem.map(|_| interpreter_arguments(scope, interpreters, programs)).transpose()?;
    let environment = Environment::find(scope, interpreters, runtime.as_ref().map(|words| words[0].as_ref()))?;
    programs.add_bundled()?;
    environment.iter().try_for_each(|environment| environment.add_to(programs))?;
    let mut arguments = runtime.map_or_else(|| interpreter_arguments(scope, interpreters, programs), Ok)?;
    if let (Some(python), Some(Ecosystem::Python)) = (environment.as_ref().and_then(Environment::python), ecosystem) {
        arguments[0] = python.into();
    }
    Ok((arguments, environment))
}

/// The interpreter and its options. Empty for a native program of the skill's own.
fn interpreter_arguments(
    scope: &Scope<'_>,
    interpreters: &Interpreters,
    programs: &mut Programs<'_>,
) -> Result<Vec<OsString>> {
    let (contract, matching) = (scope.contract, |name| interpreters.matching(name, scope));
    let shebang = match &contract.program {
        Program::Installed { name, .. } => return Ok(vec![programs.add_command(&matching(name)?)?.into()]),
        Program::File { shebang, .. } => shebang.as_ref(),
        Program::Workflow(_) => None,
    };
    let usual: &[&str] = match contract.runtime.kind {
        RuntimeKind::Native | RuntimeKind::Wasm => return Ok(Vec::new()),
        RuntimeKind::Workflow => {
            let message = format!("{} is a workflow, and has no program of its own", contract.name);
            return Err(skillcell_contract::Error::new(skillcell_contract::ErrorCode::InvalidInput, message));
        }
        RuntimeKind::Node => &["node"],
        RuntimeKind::Python => &["python3"],
        RuntimeKind::Shell => &["bash", "sh"],
    };
    // A path is honoured only in the system's folders, or a skill could have its own program asked for its version.
    let is_system = |path: &&str| PROGRAM_FOLDERS.iter().any(|bin| Path::new(path).parent() == Some(bin.as_ref()));
    let by_path = shebang.map(|line| line.interpreter.as_str()).filter(is_system);
    let by_name = shebang.map(Shebang::name);
    let is_generic = by_name.is_none_or(|name| matches!(name, "python" | "nodejs"));
    let names: Vec<&str> =
        by_path.into_iter().chain(by_name).chain(usual.iter().copied().filter(|_| is_generic)).collect();
    let (last, preferred) = names.split_last().expect("a script has a shebang or a usual interpreter");
    let name = preferred.iter().find(|name| on_path(name.as_ref()).is_some()).unwrap_or(last);
    let options = shebang.into_iter().flat_map(|line| &line.arguments).map(OsString::from);
    Ok([programs.add_interpreter(&matching(name)?)?.into()].into_iter().chain(options).collect())
}

fn shim(contract: &Contract) -> Option<(&'static str, &'static str)> {
    match (&contract.protocol, contract.runtime.kind) {
        (Protocol::Handler, RuntimeKind::Node) => Some(("handler.cjs", include_str!("../shims/handler.cjs"))),
        (Protocol::Handler, _) => Some(("handler.py", include_str!("../shims/handler.py"))),
        (Protocol::Argument, _) => Some(("argument.py", include_str!("../shims/argument.py"))),
        (Protocol::Stdio | Protocol::Command { .. } | Protocol::Script { .. }, _) => None,
    }
}

fn variables(scope: &Scope<'_>, secrets: &[Secret], programs: &Programs<'_>) -> BTreeMap<OsString, OsString> {
    let tmp_is_read_only = matches!(scope.view.get("/tmp".as_ref()), Some(Node::Host { access, .. }) if !access.write);
    let fixed = [
        ("LANG", "C.UTF-8"),
        ("TMPDIR", if tmp_is_read_only { "/var/tmp" } else { "/tmp" }),
        // The skill's folder and the interpreter's are read-only.
        ("PYTHONDONTWRITEBYTECODE", "1"),
    ];
    let fixed = fixed.into_iter().map(|(name, value)| (name, value.into())).chain(programs.environment.clone());
    let paths = [
        ("PATH", std::env::join_paths(programs.search_path()).unwrap_or_default()),
        ("PWD", scope.surroundings.folder().into()),
        ("SKILL_DIR", scope.skill_folder.clone().into()),
    ];
    let passed = scope.variables.iter().filter_map(|name| Some((*name, std::env::var_os(name)?)));
    // Last, so that a bound secret's placeholder stands even if its variable was granted too.
    let secrets = secrets.iter().map(|secret| (secret.name.as_str(), secret.in_cell().into()));
    fixed
        .chain(paths)
        .chain(script_variables(scope))
        .chain(passed)
        .chain(secrets)
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// What published scripts, and an agent's code for them, take for granted.
fn script_variables(scope: &Scope<'_>) -> Vec<(&'static str, OsString)> {
    let (contract, folder) = (scope.contract, &scope.skill_folder);
    if !contract.runs_scripts() {
        return Vec::new();
    }
    let mut variables =
        vec![("CLAUDE_SKILL_DIR", folder.into()), ("PYTHONPATH", Path::new(OWN_FOLDER).join("python").into())];
    let is_watched = contract.attached_call().is_some() && std::io::stdout().is_terminal();
    variables.extend(is_watched.then(|| ("PYTHONUNBUFFERED", "1".into())));
    variables
}

pub(crate) fn standard_input(
    &Run { permit: scope, call_id, variables: own_variables, cache, secrets, rig, .. }: &Run<'_>,
) -> Vec<u8> {
    let contract = scope.contract;
    if let Protocol::Script { call } = &contract.protocol {
        return call.stdin.clone().unwrap_or_default().into_bytes();
    }
    let mut bytes = Vec::new();
    let mut write_line = |value: &Value| {
        serde_json::to_writer(&mut bytes, value).expect("a value can be written to memory");
        bytes.push(b'\n');
    };
    if contract.protocol == Protocol::Handler {
        let names = contract.sandbox.env.iter().filter(|_| contract.env_as_secrets);
        let variables = names.filter_map(|name| Some((name.clone(), crate::rig::variable(rig, name)?.into())));
        let secrets: Map<String, Value> =
            variables.chain(secrets.iter().map(|secret| (secret.name.clone(), secret.in_cell().into()))).collect();
        let big_integers = (contract.runtime.kind == RuntimeKind::Node).then(|| numbers::big_integers(&scope.input));
        let mut header = json!({ "callId": call_id, "secrets": secrets, "bigIntegers": big_integers, "cache": cache });
        if !own_variables.is_empty() {
            header["variables"] = json!(own_variables);
        }
        if contract.calls_health_export {
            header["isHealthCheck"] = true.into();
        }
        if !contract.calls.is_empty() {
            header["calls"] = json!([crate::calls::ADDRESS.ip(), crate::calls::ADDRESS.port()]);
        }
        write_line(&header);
    }
    if !matches!(contract.protocol, Protocol::Command { .. }) {
        write_line(&scope.input);
    }
    bytes
}
