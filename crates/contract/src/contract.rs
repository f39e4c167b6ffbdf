//! The one model that every layout is read into.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::Problem;
use crate::layouts::{self, Layout};
use crate::manifest::{DeclaredProtocol, Manifest, SchemaSource, StdoutFormat};
use crate::source::Source;
use crate::workflow::Workflow;
use crate::{
    ANY_PROGRAM, About, Ceiling, Dependencies, EmbeddedFiles, Fallback, HealthCheck, Installed, PathAccess, Program,
    Result, Retry, Runtime, RuntimeKind, Sandbox, Schema, ScriptCall, Seal, Secret, SideEffects, SkillFiles, Template,
    binaries, health, is_skill_md, script, terms, text,
};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Contract {
    pub name: String,
    pub version: Version,
    #[serde(flatten)]
    pub about: About,
    #[serde(flatten)]
    pub program: Program,
    pub runtime: Runtime,
    #[serde(flatten)]
    pub protocol: Protocol,
    #[serde(skip)]
    pub replies: Replies,
    pub input_schema: Schema,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Schema>,
    pub timeout_ms: u32,
    pub memory_mb: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_millis: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<NonZeroU32>,
    /// Whether one process may answer many calls of one caller. Only a handler's can.
    pub reuse: bool,
    /// Whether a cell may be built ahead of its call.
    pub warm: bool,
    /// The scopes that a caller must hold.
    pub permissions: Vec<String>,
    pub requires_auth: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Fallback>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check: Option<HealthCheck>,
    /// Whether a call goes to the handler's `healthCheck`, in place of its `invoke`.
    #[serde(skip)]
    pub calls_health_export: bool,
    /// Zero if results are not cached.
    pub cache_ttl_ms: u32,
    pub side_effects: SideEffects,
    /// The skills that a handler may call, each as `name[@range]`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
    pub sandbox: Sandbox,
    #[serde(skip_serializing_if = "Dependencies::is_empty")]
    pub dependencies: Dependencies,
    /// The skill's own programs, by their names on its `PATH`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub binary_paths: BTreeMap<String, PathBuf>,
    /// Whether a handler also finds its `sandbox.env` variables in `context.secrets`.
    #[serde(skip)]
    pub env_as_secrets: bool,
    pub debug: bool,
    #[serde(skip)]
    pub files: SkillFiles,
    /// The files that the manifest was read from.
    pub manifest_files: Vec<PathBuf>,
    #[serde(skip)]
    pub installed: Option<Installed>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "protocol", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Protocol {
    Stdio,
    Handler,
    /// A Python script that finds its input in `sys.argv[1]`.
    Argument,
    Command {
        arguments: Vec<Template>,
        json_output: bool,
    },
    /// The input names a script, and the result is what that printed.
    Script {
        #[serde(skip)]
        call: ScriptCall,
    },
}

/// How a skill's reply tells a result from a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Replies {
    /// `{result}` or `{error}`, or else the result itself. A handler just returns or throws.
    Envelope,
    /// The result itself, or `{"status": "error"}`.
    Status,
    /// `{"success": true, "data"}` or `{"success": false, "error"}`.
    Success,
}

/// Makes the schema that the manifest has at a JSON pointer.
type LoadSchema<'a> = dyn Fn(&SchemaSource, &str, &Source, &SkillFiles) -> Result<Schema> + 'a;

impl Contract {
    /// Reads the skill at `path`: its folder, or its manifest.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_layout(&mut layouts::find(path)?, &Schema::load)
    }

    /// Reads a skill that is built into the program.
    pub fn embedded(files: EmbeddedFiles) -> Result<Self> {
        Self::from_layout(&mut layouts::read(SkillFiles::Embedded(files), Path::new("skill.yaml"))?, &Schema::load)
    }

    /// The path that names this skill and no other: its folder if that is enough, or else its manifest.
    pub fn location(&self) -> Option<&Path> {
        let (root, manifest) = (self.files.root()?, self.manifest_files.first()?);
        Some(if layouts::is_found_from(root, manifest) { root } else { manifest })
    }

    /// What its grants and environments belong to: where it was installed from, its place, or a bundled skill's name.
    pub fn source(&self) -> String {
        let place = || self.location().map_or_else(|| self.name.clone(), |path| path.display().to_string());
        self.installed.as_ref().map_or_else(place, |installed| installed.source.clone())
    }

    pub fn seal(&self) -> Option<&Seal> {
        self.installed.as_ref()?.seal.as_ref()
    }

    pub fn ceiling(&self) -> Option<&Ceiling> {
        self.installed.as_ref()?.ceiling.as_ref()
    }

    /// The files on disk that say what the skill asks for and runs.
    pub fn definition_files(&self) -> impl Iterator<Item = PathBuf> {
        let entry_point = self.files.root().zip(self.program.entry_point()).map(|(root, name)| root.join(name));
        self.manifest_files.iter().filter(|file| file.is_absolute()).cloned().chain(entry_point)
    }

    pub(crate) fn from_layout(layout: &mut Layout, load_schema: &LoadSchema<'_>) -> Result<Self> {
        let mut manifest = Manifest::read(&mut layout.source)?;
        let workflow = Workflow::read(&mut layout.source)?;
        let Layout { ref source, ref files, replies, python_takes_argument, env_as_secrets } = *layout;
        let version = check_identity(&manifest, source)?;
        check_sandbox(&manifest.sandbox, source)?;
        let manifest_files = source.paths();
        let is_only_instructions = is_skill_md(&manifest_files[0]);
        let input_schema = match is_only_instructions {
            true => script::INPUT.clone(),
            false => load_schema(&manifest.input_schema, "/inputSchema", source, files)?,
        };
        if !input_schema.root_is_object() {
            let problem = Problem::new("the input schema must describe an object", "Give its root `type: object`.");
            return Err(source.error("/inputSchema/type", problem));
        }
        let output_schema =
            manifest.output_schema.as_ref().map(|at| load_schema(at, "/outputSchema", source, files)).transpose()?;

        let declared = manifest.runtime.as_deref().map(Runtime::parse).transpose();
        let declared = declared.map_err(|problem| source.error("/runtime", problem))?;
        let (program, runtime, mut protocol) = match &manifest.command {
            _ if let Some(workflow) = workflow => workflow.into_program(source)?,
            _ if is_only_instructions => {
                manifest.sandbox.allowed_commands.push(ANY_PROGRAM.into());
                let (program, call) = (Program::Installed { name: "sh".into(), script: None }, ScriptCall::default());
                (program, Runtime { kind: RuntimeKind::Shell, version: None }, Protocol::Script { call })
            }
            Some(command) => read_command(command, &manifest, declared, &input_schema, source, files)?,
            None => read_entry_point(&manifest, declared, source, files)?,
        };
        if python_takes_argument && manifest.protocol.is_none() && protocol == Protocol::Stdio {
            protocol = match runtime.kind {
                RuntimeKind::Python => Protocol::Argument,
                RuntimeKind::Node => Protocol::Handler,
                RuntimeKind::Shell | RuntimeKind::Native | RuntimeKind::Wasm | RuntimeKind::Workflow => Protocol::Stdio,
            };
        }
        let dependencies = match is_only_instructions {
            true => Dependencies::of_all_scripts(files),
            false if runtime.kind == RuntimeKind::Workflow => Dependencies::default(),
            false => Dependencies::read(&manifest, source, files, &program, runtime.kind)?,
        };
        let runtime = Runtime { version: runtime.version.or(dependencies.python_version.clone()), ..runtime };
        let (permissions, requires_auth) = terms::access(&manifest, source)?;
        let contract = Self {
            side_effects: side_effects(&manifest, &input_schema, source)?,
            dependencies,
            binary_paths: binaries::read(manifest.binary_paths.as_ref(), source, files)?,
            name: manifest.name,
            version,
            about: manifest.about,
            program,
            runtime,
            protocol,
            replies,
            input_schema,
            output_schema,
            timeout_ms: manifest.timeout_ms.get(),
            memory_mb: manifest.memory_mb.get(),
            cpu_millis: manifest.cpu_millis,
            concurrency: manifest.concurrency,
            reuse: manifest.reuse,
            warm: manifest.warm.unwrap_or(true),
            permissions,
            requires_auth,
            retry: manifest.retry,
            fallback: manifest.fallback,
            health_check: manifest.health_check,
            calls_health_export: false,
            cache_ttl_ms: manifest.cache_ttl_ms,
            calls: manifest.calls,
            sandbox: manifest.sandbox,
            env_as_secrets,
            debug: manifest.debug,
            files: files.clone(),
            manifest_files,
            installed: None,
        };
        crate::agent::check(&contract.about, source)?;
        terms::check(&contract, source).and_then(|()| health::check(&contract, source)).map(|()| contract)
    }
}

pub fn is_valid_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || c == '-';
    (1..=64).contains(&name.len()) && name.chars().all(allowed)
}

fn check_identity(manifest: &Manifest, source: &Source) -> Result<Version> {
    if !is_valid_name(&manifest.name) {
        let fix = "Use 1 to 64 lower-case letters, digits, `_` and `-`, as in `word-count`.";
        return Err(source.error("/name", Problem::new(format!("`{}` is not a valid name", manifest.name), fix)));
    }
    Version::parse(&manifest.version).map_err(|_| {
        let message = format!("`{}` is not a full semantic version", manifest.version);
        source.error("/version", Problem::new(message, "Write major, minor and patch, as in `1.0.0`."))
    })
}

fn check_sandbox(sandbox: &Sandbox, source: &Source) -> Result<()> {
    let path_fix = "Write a path or glob with forward slashes, such as `data/*.csv`.";
    let lists: [(&str, &[String], &[char], &str); 4] = [
        ("allowedReadPaths", &sandbox.allowed_read_paths, &['\\'], path_fix),
        ("allowedWritePaths", &sandbox.allowed_write_paths, &['\\'], path_fix),
        ("allowedCommands", &sandbox.allowed_commands, &['/', ' ', '*'], "Write just its name on PATH, such as `git`."),
        ("env", &sandbox.env, &['=', ' ', '*', '$'], "Write just the variable's name, such as `EDITOR`."),
    ];
    for (key, entries, forbidden, fix) in lists {
        let is_malformed = |entry: &String| entry.is_empty() || entry.contains(forbidden) || entry.contains('\0');
        if let Some(index) = entries.iter().position(is_malformed) {
            let message = format!("`{}` is not valid in `{key}`", entries[index]);
            return Err(source.error(&format!("/sandbox/{key}/{index}"), Problem::new(message, fix)));
        }
    }
    if let Some(index) = sandbox.secrets.iter().position(|secret| sandbox.env.contains(&secret.name)) {
        let message = format!("`{}` is both a secret and a plain variable", sandbox.secrets[index].name);
        return Err(source.error(&format!("/sandbox/secrets/{index}"), Problem::new(message, "Remove it from `env`.")));
    }
    for (index, name) in sandbox.optional_secrets.iter().enumerate() {
        let at =
            |message, fix: &str| source.error(&format!("/sandbox/optionalSecrets/{index}"), Problem::new(message, fix));
        Secret::check_name(name)
            .map_err(|cause| at(format!("`{name}` cannot be a secret: {cause}"), "Write just its name."))?;
        if sandbox.env.contains(name) || sandbox.secrets.iter().any(|secret| secret.name == *name) {
            return Err(at(format!("`{name}` is optional, and is also asked for"), "List it in one place."));
        }
    }
    Ok(())
}

fn side_effects(manifest: &Manifest, input_schema: &Schema, source: &Source) -> Result<SideEffects> {
    let sandbox = &manifest.sandbox;
    let writes = !sandbox.allowed_write_paths.is_empty() || input_schema.has_paths(PathAccess::Write);
    let connects = sandbox.names_hosts() || sandbox.leaves_hosts_to_user && manifest.side_effects.is_none();
    let effects = [(writes, "file-write", "write files"), (connects, "network", "reach the network")];
    let mut implied = effects.into_iter().filter(|(is_implied, ..)| *is_implied);
    let Some(declared) = &manifest.side_effects else {
        // What other skills will do is not known here.
        if !manifest.calls.is_empty() || source.get("/steps").is_some() {
            return Ok(SideEffects::Any(true));
        }
        return Ok(SideEffects::Named(implied.map(|(_, name, _)| name.to_owned()).collect()));
    };
    let admits = |name: &str| match declared {
        SideEffects::Any(any) => *any,
        SideEffects::Named(names) => names.iter().any(|declared| declared == name),
    };
    implied.find(|(_, name, _)| !admits(name)).map_or(Ok(declared.clone()), |(_, name, action)| {
        let message = format!("the skill asks to {action}, but its side effects leave that out");
        Err(source.error("/sideEffects", Problem::new(message, format!("List `{name}` there, or remove the key."))))
    })
}

fn read_entry_point(
    manifest: &Manifest,
    declared: Option<Runtime>,
    source: &Source,
    files: &SkillFiles,
) -> Result<(Program, Runtime, Protocol)> {
    if manifest.stdout.is_some() {
        return Err(source.error("/stdout", Problem::new("`stdout` belongs with `command`", "Remove the key.")));
    }
    let (program, runtime) = manifest
        .entry_point
        .clone()
        .map_or_else(|| Program::default_entry_point(files), Ok)
        .and_then(|name| Program::file(files, &name, declared))
        .map_err(|problem| source.error("/entryPoint", problem))?;
    let protocol = match (manifest.protocol, runtime.kind) {
        (Some(DeclaredProtocol::Handler), RuntimeKind::Node | RuntimeKind::Python) => Protocol::Handler,
        (Some(DeclaredProtocol::Handler), kind) => {
            let message = format!("a {} program cannot be a handler", kind.name());
            return Err(source.error("/protocol", Problem::new(message, "Use `protocol: stdio`.")));
        }
        (Some(DeclaredProtocol::Stdio) | None, _) => Protocol::Stdio,
    };
    Ok((program, runtime, protocol))
}

fn read_command(
    command: &[Value],
    manifest: &Manifest,
    declared: Option<Runtime>,
    input_schema: &Schema,
    source: &Source,
    files: &SkillFiles,
) -> Result<(Program, Runtime, Protocol)> {
    if let Some(key) = ["/entryPoint", "/protocol"].into_iter().find(|key| source.get(key).is_some()) {
        let message = format!("`command` takes the place of `{}`", &key[1..]);
        return Err(source.error(key, Problem::new(message, "Keep one of the two.")));
    }
    let fields = input_schema.fields();
    let mut arguments = Vec::new();
    for (index, argument) in command.iter().enumerate() {
        let at = |problem| source.error(&format!("/command/{index}"), problem);
        let template = Template::parse(argument).map_err(at)?;
        if let Some(unknown) = template.fields().find(|name| fields.iter().all(|field| field.name != *name)) {
            let fix = text::nearest(unknown, fields.iter().map(|field| field.name.as_str())).map_or_else(
                || "Add it to the schema's `properties`.".into(),
                |name| format!("Did you mean `.{name}`?"),
            );
            return Err(at(Problem::new(format!("the input schema has no field `{unknown}`"), fix)));
        }
        arguments.push(template);
    }

    let at = |problem| source.error("/command/0", problem);
    let name = arguments.first().and_then(Template::literal).filter(|name| !name.is_empty()).map(str::to_owned);
    let name = name.ok_or_else(|| {
        at(Problem::new("a command must start with a fixed program", "Name a file of the skill or a program on PATH."))
    })?;
    arguments.remove(0);
    let (program, runtime) = if name.contains('/') || name.ends_with(".wasm") || files.has(&name) {
        Program::file(files, Path::new(&name), declared).map_err(at)?
    } else {
        let kind = RuntimeKind::of_interpreter(&name).unwrap_or(RuntimeKind::Native);
        let runtime = declared.unwrap_or(Runtime { kind, version: None });
        if runtime.kind != kind {
            return Err(at(Problem::new(format!("`{name}` is not the runtime `{runtime}`"), "Remove `runtime`.")));
        }
        let operand =
            arguments.iter_mut().find(|argument| !argument.literal().is_some_and(|text| text.starts_with('-')));
        let script = operand.and_then(|operand| {
            let script = files.resolve(Path::new(operand.literal()?)).ok()?;
            *operand = Template::skill_file(script.clone());
            Some(script)
        });
        (Program::Installed { name, script }, runtime)
    };
    Ok((program, runtime, Protocol::Command { arguments, json_output: manifest.stdout == Some(StdoutFormat::Json) }))
}
