//! The manifest's keys. The published JSON Schema is generated from these types.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::binaries::BinaryPaths;
use crate::document::Problem;
use crate::packages::{PackageList, SetupCommand};
use crate::secret::WrittenSecret;
use crate::source::Source;
use crate::terms::{Fallback, MIN_CPU_MILLIS, RequiresAuth, Retry};
use crate::text::pointer_step;
use crate::typed::typed;
use crate::workflow::Written;
use crate::{Destination, HealthCheck, Result, SecretRequest};

/// The manifest of a skill: `skill.json` or `skill.yaml`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object")]
#[schemars(title = "skillcell manifest", transform = only_known_keys)]
pub(crate) struct Manifest {
    /// The JSON Schema that editors check this file against.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// Lower-case letters, digits, `_` and `-`.
    #[schemars(regex(pattern = "^[a-z0-9_-]{1,64}$"))]
    pub name: String,
    /// A full semantic version, such as `1.0.0`.
    #[schemars(regex(pattern = r"^\d+\.\d+\.\d+([-+].+)?$"))]
    pub version: String,
    /// The file to run. Default: the only one of `index.{js,cjs,mjs,ts,py}`, `main.py` and `skill.wasm` present.
    pub entry_point: Option<PathBuf>,
    /// `node`, `python`, `shell`, `native` or `wasm`, with an optional version: `node>=20`, `python-3.12`.
    pub runtime: Option<String>,
    pub protocol: Option<DeclaredProtocol>,
    /// A program and its arguments, in place of an entry point. `{{ .field }}` stands for a field of the input.
    #[schemars(length(min = 1), with = "Option<Vec<Argument>>")]
    pub command: Option<Vec<Value>>,
    /// How to read a command's standard output.
    pub stdout: Option<StdoutFormat>,
    /// The schema of the input, inline or as a file in the folder. Its root is an object.
    pub input_schema: SchemaSource,
    /// The schema of the result, inline or as a file in the folder.
    pub output_schema: Option<SchemaSource>,
    /// The time limit of a call, in milliseconds.
    #[serde(default = "default_limit::<15_000>")]
    pub timeout_ms: NonZeroU32,
    /// The memory limit of a call, and the size of its scratch space, in MiB.
    #[serde(default = "default_limit::<512>")]
    pub memory_mb: NonZeroU32,
    /// The most processor time that a call gets, in thousandths of a core. It needs a delegated cgroup.
    #[schemars(range(min = MIN_CPU_MILLIS))]
    pub cpu_millis: Option<NonZeroU32>,
    /// The most calls that a server runs at once. Default: eight for each core.
    pub concurrency: Option<NonZeroU32>,
    /// Let one handler process answer many calls of one caller.
    #[serde(default)]
    pub reuse: bool,
    /// `false` starts every call cold.
    pub warm: Option<bool>,
    /// The scopes that a caller must hold.
    #[serde(default)]
    pub permissions: Vec<String>,
    /// `true` keeps out callers that have no token. A list adds to `permissions`.
    pub requires_auth: Option<RequiresAuth>,
    pub retry: Option<Retry>,
    /// What answers when the skill fails.
    pub fallback: Option<Fallback>,
    /// The skills that a handler may call with `context.call`, each as `name[@range]`.
    #[serde(default)]
    pub calls: Vec<String>,
    /// What `install` calls, to see that the skill works.
    pub health_check: Option<HealthCheck>,
    /// How long a server may answer the same input with the same result, in milliseconds.
    #[serde(default)]
    pub cache_ttl_ms: u32,
    /// What the skill changes or reaches. Default: what its permissions imply.
    pub side_effects: Option<SideEffects>,
    #[serde(default)]
    pub sandbox: Sandbox,
    /// npm or Python packages to install, by name and version range: `{requests: ">=2.31"}`.
    #[schemars(with = "Option<PackageList>")]
    pub runtime_dependencies: Option<Value>,
    /// The same as `runtimeDependencies`.
    #[serde(rename = "dependencies")]
    #[schemars(with = "Option<PackageList>")]
    _dependencies: Option<Value>,
    /// A command that runs once, after the packages are installed, and can write in `$SKILL_ENV`.
    #[schemars(with = "Option<SetupCommand>")]
    pub setup: Option<Value>,
    /// Programs of the skill's own, or folders of them, to put on its `PATH`.
    #[schemars(with = "Option<BinaryPaths>")]
    pub binary_paths: Option<Value>,
    /// Keep each call's log in a file.
    #[serde(default)]
    pub debug: bool,
    // Read separately, because `flatten` would hide which key an error is about.
    #[serde(skip)]
    #[schemars(!skip, flatten)]
    pub about: About,
    #[serde(skip)]
    #[schemars(!skip, flatten)]
    _workflow: Written,
}

/// What the manifest says about a skill without changing how it runs.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct About {
    pub description: String,
    #[serde(rename = "type")]
    pub skill_type: SkillType,
    pub tags: Vec<String>,
    /// Sample calls.
    pub examples: Vec<Value>,
    /// The cost of a call when the skill reports none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_estimate: Option<Value>,
    /// `true`, or a note on what to use instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<Value>,
    /// The versions of the agent that the skill was written for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatible_with_agent: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
    /// Numbers in the result that a server exports as metrics, each by its name or dotted path: `{usage.tokens: counter}`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "few_metrics")]
    pub metrics: BTreeMap<String, MetricKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MetricKind {
    /// The sum over all calls.
    Counter,
    /// The value in the latest call.
    Gauge,
}

fn few_metrics<'de, D: Deserializer<'de>>(written: D) -> Result<BTreeMap<String, MetricKind>, D::Error> {
    let metrics = BTreeMap::<String, MetricKind>::deserialize(written)?;
    let is_few = metrics.len() <= 16 && metrics.keys().all(|field| (1..=100).contains(&field.len()));
    is_few.then_some(metrics).ok_or_else(|| de::Error::custom("give at most 16 fields, each of 1 to 100 characters"))
}

/// What the skill asks to touch, beyond its own folder and its path arguments.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
#[schemars(transform = only_known_keys)]
pub struct Sandbox {
    /// Paths or globs to read, relative to the workspace. `~` is the user's home.
    pub allowed_read_paths: Vec<String>,
    /// Paths or globs to write, relative to the workspace. `~` is the user's home.
    pub allowed_write_paths: Vec<String>,
    /// Programs that it may start besides its interpreter, by their names on `PATH`.
    pub allowed_commands: Vec<String>,
    /// Hosts that it may connect to, or `true` for only those that the user grants.
    #[schemars(with = "WrittenNetwork")]
    pub allowed_network: Vec<Destination>,
    /// Whether `allowedNetwork` is `true`. That asks for nothing.
    #[serde(skip)]
    pub leaves_hosts_to_user: bool,
    /// Variables of the host to pass in.
    pub env: Vec<String>,
    /// Secrets to pass in as variables, which are masked in all that comes out.
    #[schemars(with = "Vec<WrittenSecret>")]
    pub secrets: Vec<SecretRequest>,
    /// Secrets that it uses if the user grants them, and otherwise does without. They ask for nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub optional_secrets: Vec<String>,
    /// Any name here means `reuse: true`.
    #[serde(rename = "cacheKey", skip_serializing)]
    _cache_key: Option<String>,
}

impl Sandbox {
    /// Whether it asks for a host, by itself or as a secret's.
    pub fn names_hosts(&self) -> bool {
        !self.allowed_network.is_empty() || self.secrets.iter().any(|secret| !secret.hosts.is_empty())
    }

    /// Whether it names this as a variable or as any kind of secret.
    pub fn declares(&self, name: &str) -> bool {
        let secrets = self.secrets.iter().map(|secret| &secret.name);
        self.env.iter().chain(&self.optional_secrets).chain(secrets).any(|declared| declared == name)
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only its schema is used")]
enum WrittenNetwork {
    Hosts(Vec<Destination>),
    Granted(bool),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SkillType {
    #[default]
    Action,
    Validator,
    Transformer,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a list such as [file-write]")]
pub enum SideEffects {
    Any(bool),
    Named(Vec<String>),
}

impl SideEffects {
    pub fn any(&self) -> bool {
        match self {
            Self::Any(any) => *any,
            Self::Named(names) => names.iter().any(|name| name != "none"),
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Protocol")]
pub(crate) enum DeclaredProtocol {
    /// One JSON object on standard input, one JSON value on standard output.
    Stdio,
    /// A function that gets the input and a context, and returns the result.
    Handler,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StdoutFormat {
    /// The result is `{stdout, stderr, exitCode}`.
    Text,
    /// The result is the parsed output.
    Json,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub(crate) enum SchemaSource {
    File(PathBuf),
    Inline(Map<String, Value>),
}

// Not derived: serde's untagged enums buffer numbers in a way that loses their precision.
impl<'de> Deserialize<'de> for SchemaSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(name) => Ok(Self::File(name.into())),
            Value::Object(schema) => Ok(Self::Inline(schema)),
            _ => Err(de::Error::custom("expected a schema object or the name of a schema file")),
        }
    }
}

#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "number", "boolean"]))]
struct Argument;

const fn default_limit<const LIMIT: u32>() -> NonZeroU32 {
    NonZeroU32::new(LIMIT).expect("default limits are positive")
}

pub(crate) fn only_known_keys(schema: &mut schemars::Schema) {
    schema.insert("patternProperties".into(), json!({ "^x-": true }));
    schema.insert("additionalProperties".into(), false.into());
}

/// The JSON Schema of `skill.json` and `skill.yaml`.
pub fn manifest_schema() -> Value {
    let mut schema: Value = schemars::schema_for!(Manifest).into();
    // A workflow needs only a name.
    schema["else"] = json!({ "required": std::mem::replace(&mut schema["required"], json!(["name"])) });
    schema["if"] = json!({ "required": ["steps"] });
    schema
}

impl Manifest {
    pub fn read(source: &mut Source) -> Result<Self> {
        if source.get("/healthCheck").is_some_and(|check| *check == json!({})) {
            source.take("/healthCheck");
        }
        if source.get("/reuse").is_some_and(|reuse| reuse == true) {
            source.take("/sandbox/cacheKey");
        }
        if let Some(key) = source.value.pointer_mut("/sandbox/cacheKey").filter(|key| key.is_string()) {
            *key = (*key != "").into();
        }
        source.rename("/sandbox/cacheKey", "/reuse")?;
        source.rename("/dependencies", "/runtimeDependencies")?;
        let leaves_hosts_to_user = source.get("/sandbox/allowedNetwork").and_then(Value::as_bool);
        if leaves_hosts_to_user.is_some() {
            source.take("/sandbox/allowedNetwork");
        }
        let sandbox_keys = keys_of::<Sandbox>();
        if let Some(key) = sandbox_keys.iter().find(|key| source.value.get(key).is_some()) {
            let problem = Problem::new(format!("unknown key `{key}`"), format!("Did you mean `sandbox.{key}`?"));
            return Err(source.error(&pointer_step(key), problem));
        }
        let known = [keys_of::<Self>(), keys_of::<About>(), keys_of::<Written>()].concat();
        source.allow_only("", &known)?;
        source.allow_only("/sandbox", sandbox_keys)?;
        source.allow_only("/retry", keys_of::<Retry>())?;
        let mut manifest = Self { about: typed(source)?, ..typed(source)? };
        if leaves_hosts_to_user == Some(true) {
            manifest.sandbox.leaves_hosts_to_user = true;
            // The source is saved, to be read again.
            source.or_insert("/sandbox/allowedNetwork", true);
        }
        Ok(manifest)
    }

    /// Every top-level key of the format.
    pub fn keys() -> impl Iterator<Item = &'static str> {
        keys_of::<Self>().iter().chain(keys_of::<About>()).copied()
    }
}

/// The keys of a struct, which its `Deserialize` implementation announces.
pub(crate) fn keys_of<T: de::DeserializeOwned>() -> &'static [&'static str] {
    struct Listener<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Listener<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only listening"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            keys: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = keys;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut keys: &[&str] = &[];
    let _ = T::deserialize(Listener(&mut keys));
    keys
}
