//! A skill that is made of calls to other skills.

mod check;
mod expression;
mod graph;
mod inputs;
mod parse;
mod read;
mod shape;
mod template;

use std::collections::HashMap;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::Value;

pub use expression::{Names, is_truthy};
pub(crate) use read::Written;
pub use template::Template;

use crate::document::{Document, Problem};
use crate::{Contract, Error, ErrorCode, Field, Result, Retry, Schema};

/// In a step with `for_each`, the item's place in its list.
pub const INDEX: &str = "index";
/// In the input of `on_failure`, what went wrong.
pub const ERROR: &str = "error";

#[derive(Clone, Debug)]
pub struct Workflow {
    pub steps: Vec<Step>,
    /// Default: an object of the named outputs.
    pub result: Option<Template>,
    pub max_parallel: usize,
    /// The step that has each output.
    pub outputs: HashMap<String, usize>,
    /// Its keys as they were written, which is what a run is resumed against.
    pub written: Value,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub name: String,
    pub action: Action,
    pub output: Option<String>,
    pub condition: Option<Template>,
    pub for_each: Option<Template>,
    /// What `for_each` calls each item.
    pub item: String,
    pub retry: Option<Retry>,
    pub timeout: Option<Duration>,
    /// Its author says that running it twice does no harm.
    pub is_idempotent: bool,
    /// Tried before `on_failure` applies.
    pub stand_in: Option<Action>,
    pub on_failure: OnFailure,
    pub undo: Option<Action>,
    /// The steps that end before it starts.
    pub waits_for: Vec<usize>,
    /// Those of them without whose result it is skipped.
    pub needs: Vec<usize>,
    /// The most steps that come one after another before it.
    pub stage: usize,
}

/// A call of one skill.
#[derive(Clone, Debug)]
pub struct Action {
    /// `name[@range]`, or a path from the workflow's folder.
    pub skill: String,
    pub input: Template,
    /// Where each of the two is written, as a JSON pointer.
    pub skill_at: String,
    pub input_at: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    Fail,
    Continue,
    Undo,
}

impl Workflow {
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.steps.iter().flat_map(|step| std::iter::once(&step.action).chain(&step.stand_in).chain(&step.undo))
    }
}

impl Serialize for Workflow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.written.serialize(serializer)
    }
}

impl Step {
    /// Whether `name` is the item or its index, and not an input or an output.
    fn is_local(&self, name: &str) -> bool {
        self.for_each.is_some() && (name == self.item || name == INDEX)
    }

    /// Whether `if` is decided for each item, and not once.
    pub fn filters_items(&self) -> bool {
        let mut reads = self.condition.iter().flat_map(|condition| condition.reads(""));
        reads.any(|read| read.keys.first().is_some_and(|name| self.is_local(name)))
    }
}

impl Action {
    pub fn is_by_path(&self) -> bool {
        self.skill.starts_with('.')
    }

    /// The input for a skill with this schema. A lone value goes into the skill's one required field.
    pub fn input_for(&self, schema: &Schema, names: &Names<'_, '_>) -> Result<Value> {
        let value = self.input.render(names)?.unwrap_or_else(|| serde_json::json!({}));
        let field = (!self.input.is_object()).then(|| lone_field(schema)).flatten();
        Ok(match field.filter(|field| !value.is_object() || field.types.object) {
            Some(field) => Value::Object([(field.name, value)].into_iter().collect()),
            None => value,
        })
    }
}

/// The one required field, or else the only field.
fn lone_field(schema: &Schema) -> Option<Field> {
    let mut fields = schema.fields();
    if fields.len() > 1 {
        fields.retain(|field| field.required);
    }
    fields.pop().filter(|_| fields.is_empty())
}

impl Contract {
    pub fn workflow(&self) -> Option<&Workflow> {
        if let crate::Program::Workflow(workflow) = &self.program { Some(workflow) } else { None }
    }

    /// Adds to an error the line of the manifest that has the value at `pointer`.
    pub fn locate(&self, pointer: &str, error: Error) -> Error {
        // Read again, since a contract may come from an index.
        let name = self.manifest_files.first().and_then(|file| file.file_name()).unwrap_or_default();
        let Ok(document) = Document::read(&self.files, name.as_ref()) else { return error };
        let Error { message, details, .. } = document.error(pointer, Problem::new(&error.message, ""));
        Error { message, details, ..error }
    }
}

fn unusable(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidInput, message)
}
