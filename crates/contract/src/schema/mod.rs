//! JSON Schemas: checking values, filling in defaults and finding path arguments.

mod fields;
mod outline;
mod references;
mod unique;
mod unquote;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, Registry, ValidationError, Validator};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

pub(crate) use fields::type_name;
pub use fields::{Field, JsonTypes};
pub(crate) use outline::{Node, NodeId, Outline};
pub(crate) use unique::canonical;
pub use walk::PathValue;

use crate::document::{Document, Problem};
use crate::manifest::SchemaSource;
use crate::source::Source;
use crate::{Error, ErrorCode, Result, SkillFiles, text};

const MAX_REPORTED_ERRORS: usize = 20;

/// What a `format: path` string grants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PathAccess {
    Read,
    Write,
}

#[derive(Clone)]
pub struct Schema {
    /// Self-contained: the files that it refers to are bundled in.
    pub(crate) document: Value,
    validator: Validator,
    pub(crate) outline: Arc<Outline>,
    /// The name that its relative references start from.
    file: String,
    read_from: Vec<PathBuf>,
}

/// A mistake in a schema, at a JSON pointer.
pub(crate) type Flaw = (String, Problem);

impl Schema {
    pub(crate) fn load(schema: &SchemaSource, key: &str, source: &Source, files: &SkillFiles) -> Result<Self> {
        match schema {
            SchemaSource::Inline(schema) => Self::compile(schema.clone().into(), "manifest", files)
                .map_err(|(pointer, problem)| source.error(&format!("{key}{pointer}"), problem)),
            SchemaSource::File(given) => {
                let name = files.resolve(given).map_err(|error| {
                    let fix = "Name a JSON or YAML file in the skill's folder, or write the schema inline.";
                    source.error(key, Problem::new(format!("cannot read `{}`: {error}", given.display()), fix))
                })?;
                let document = Document::read(files, &name)?;
                let mut schema = Self::compile(document.value.clone(), &name.to_string_lossy(), files)
                    .map_err(|(pointer, problem)| document.error(&pointer, problem))?;
                schema.read_from.push(given.clone());
                Ok(schema)
            }
        }
    }

    fn compile(document: Value, file: &str, files: &SkillFiles) -> Result<Self, Flaw> {
        let draft = Draft::default().detect(&document);
        if draft == Draft::Unknown {
            let fix = "Remove it to use 2020-12, or name draft 4, 6, 7, 2019-09 or 2020-12 by its URI.";
            return Err(("/$schema".into(), Problem::new("`$schema` names an unknown draft", fix)));
        }
        let (document, read_from) = references::bundle(document, &references::base_uri(file), draft, files)?;
        Ok(Self { read_from, ..Self::from_bundle(document, file)? })
    }

    pub(crate) fn from_bundle(document: Value, file: &str) -> Result<Self, Flaw> {
        let (draft, base) = (Draft::default().detect(&document), references::base_uri(file));
        let options = jsonschema::options()
            .with_draft(draft)
            .should_validate_formats(true)
            .with_keyword("uniqueItems", |_, is_required, _| {
                Ok(Box::new(unique::UniqueItems { is_required: *is_required == true }))
            });
        let validator = options.clone().with_base_uri(&base).build(&document).map_err(|error| {
            let problem = Problem::new(format!("invalid schema: {}", describe(&error)), schema_fix(&error));
            (error.instance_path().to_string(), problem)
        })?;
        let registry = Registry::new().draft(draft).add(&base, &document).and_then(|registry| registry.prepare());
        let registry = registry.map_err(|error| references::flaw(String::new(), &error))?;
        let outline = Outline::new(&document, &base, draft, &registry, &options.with_registry(&registry))?;
        drop(registry);
        Ok(Self { document, validator, outline: outline.into(), file: file.to_owned(), read_from: Vec::new() })
    }

    /// With the files that it refers to bundled in.
    pub fn document(&self) -> &Value {
        &self.document
    }

    pub(crate) fn file(&self) -> &str {
        &self.file
    }

    /// The address that its references start from.
    pub fn base_uri(&self) -> String {
        references::base_uri(&self.file)
    }

    /// The files of the skill that went into it, besides the manifest.
    pub(crate) fn read_from(&self) -> &[PathBuf] {
        &self.read_from
    }

    /// Fills in defaults, checks the input, and returns its path arguments.
    pub fn admit(&self, input: &mut Value) -> Result<Vec<PathValue>> {
        if !input.is_object() {
            let message = format!("the input must be a JSON object, not {}", preview(input));
            return Err(Error::new(ErrorCode::InvalidInput, message));
        }
        let given = input.as_object().map_or(0, |members| members.len());
        let defaulted = self.outline.fill_defaults(input);
        self.check(input, ErrorCode::InvalidInput, "input").map_err(|error| {
            let at = error.details.as_ref().and_then(|details| details[0]["instancePath"].as_str()).unwrap_or_default();
            let mut filled_in = input.as_object().into_iter().flatten().skip(given);
            if filled_in.any(|(name, _)| Path::new(at).starts_with(text::pointer_step(name))) {
                let hint = "That value is the schema's own default. Correct it there, or pass the field.";
                return Error { code: ErrorCode::InvalidManifest, ..error }.with_hint(hint);
            }
            error
        })?;
        Ok(self.outline.paths(input, &defaulted))
    }

    /// Checks a result, and returns the paths that it names.
    pub fn release(&self, result: &Value) -> Result<Vec<PathValue>> {
        self.check(result, ErrorCode::InvalidOutput, "result")?;
        Ok(self.paths(result))
    }

    pub fn paths(&self, result: &Value) -> Vec<PathValue> {
        self.outline.paths(result, &Default::default())
    }

    fn check(&self, value: &Value, code: ErrorCode, what: &str) -> Result<()> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        // The library explains every alternative, and in a recursive schema that doubles with each level of the value.
        let details: Vec<Value> = match self.outline.failed_recursive_choice(value) {
            Some((at, schema_path)) => {
                let keyword = schema_path.rsplit('/').next().unwrap_or_default();
                vec![detail(&at, schema_path, keyword, format!("it does not fit the alternatives in `{keyword}`"))]
            }
            None => (self.validator.iter_errors(value).take(MAX_REPORTED_ERRORS))
                .map(|error| {
                    detail(
                        error.instance_path().as_str(),
                        error.schema_path().as_str(),
                        error.kind().keyword(),
                        describe(&error),
                    )
                })
                .collect(),
        };
        let first = |key: &str| details.first().and_then(|detail| detail[key].as_str()).unwrap_or_default();
        let place = if first("instancePath").is_empty() {
            String::new()
        } else {
            format!("{}: ", text::shorten(first("instancePath"), 200))
        };
        Err(Error::new(code, format!("the {what} does not fit its schema: {place}{}", first("message")))
            .with_details(details.into()))
    }

    /// The properties of the root object.
    pub fn fields(&self) -> Vec<Field> {
        self.outline.fields()
    }

    /// The root's fields that have paths anywhere in them, each with the most that one of those grants.
    pub(crate) fn path_fields(&self) -> Vec<(String, PathAccess)> {
        self.outline.path_fields()
    }

    /// The paths that a call may get from the schema's defaults.
    pub fn default_paths(&self) -> Vec<PathValue> {
        self.outline.default_paths()
    }

    /// Fails if a default would fail every call that leaves its field out. `null` often stands for no default.
    pub fn check_defaults(&self) -> Result<()> {
        let mut input = json!({});
        self.outline.fill_defaults(&mut input);
        self.validator.iter_errors(&input).find(is_of_the_value_alone).map_or(Ok(()), |error| {
            let message =
                format!("the default of {} does not fit its schema: {}", error.instance_path(), describe(&error));
            Err(Error::new(ErrorCode::InvalidManifest, message))
        })
    }

    /// The pointer and the fault of a scalar that is wrong whatever is put in place of the nulls around it.
    pub(crate) fn misfit_scalar(&self, sketch: &Value) -> Option<(String, String)> {
        if self.outline.nodes[Outline::ROOT].leads_to_recursive_choice {
            return None;
        }
        let is_scalar = |value: &Value| !value.is_array() && !value.is_object();
        let mut errors = self.validator.iter_errors(sketch).filter(is_of_the_value_alone);
        let error = errors.find(|error| sketch.pointer(error.instance_path().as_str()).is_some_and(is_scalar))?;
        Some((error.instance_path().to_string(), describe(&error)))
    }

    pub fn has_paths(&self, access: PathAccess) -> bool {
        self.outline.nodes.iter().any(|node| node.path == Some(access))
    }

    pub(crate) fn root_is_object(&self) -> bool {
        self.document.is_object() && self.outline.types(Outline::ROOT).object
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.document.serialize(serializer)
    }
}

fn is_of_the_value_alone(error: &ValidationError<'_>) -> bool {
    let is_conditional = error.schema_path().as_str().split('/').any(|step| matches!(step, "then" | "else"));
    !is_conditional && !error.instance_path().as_str().is_empty() && !error.instance().is_null()
}

fn detail(at: &str, schema_path: &str, keyword: &str, message: String) -> Value {
    json!({ "instancePath": text::shorten(at, 1000), "schemaPath": schema_path, "keyword": keyword, "message": message })
}

/// The library's message, without repeating a value that may be megabytes long.
fn describe(error: &ValidationError<'_>) -> String {
    let message = match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            let reason = |inner: &ValidationError<'_>| match inner
                .instance_path()
                .as_str()
                .strip_prefix(error.instance_path().as_str())
            {
                Some("") | None => describe(inner),
                Some(below) => format!("{below}: {}", describe(inner)),
            };
            let reasons: Vec<String> = context.iter().filter_map(|errors| errors.first()).take(5).map(reason).collect();
            format!("no alternative fits ({})", reasons.join("; "))
        }
        _ => error.masked_with(preview(error.instance())).to_string(),
    };
    text::shorten(&message, 500).into_owned()
}

fn preview(value: &Value) -> String {
    match value {
        Value::Array(_) => "an array".into(),
        Value::Object(_) => "an object".into(),
        Value::String(string) => Value::from(text::shorten(string, 80)).to_string(),
        scalar => text::shorten(&scalar.to_string(), 80).into_owned(),
    }
}

fn schema_fix(error: &ValidationError<'_>) -> &'static str {
    match error.instance_path().as_str().rsplit('/').next() {
        Some("type") => "Use `object`, `array`, `string`, `integer`, `number`, `boolean` or `\"null\"`.",
        Some("required") => "List the required names on the object around them, as in `required: [file]`.",
        Some("items") => "Give `items` one schema. A list of schemas goes in `prefixItems`.",
        _ => "Correct the keyword here to follow JSON Schema.",
    }
}
