//! The keys of a workflow.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Action, ERROR, INDEX, OnFailure, Step, Template, Workflow, parse};
use crate::document::Problem;
use crate::manifest::{keys_of, only_known_keys};
use crate::schema::Flaw;
use crate::source::Source;
use crate::terms::{MAX_ATTEMPTS, is_skill_name};
use crate::typed::typed;
use crate::{Program, Protocol, Result, Retry, Runtime, RuntimeKind};

const MAX_STEPS: usize = 1000;
const MAX_PARALLEL: u32 = 64;
const ONLY_FOR_CODE: &str = "entryPoint command stdout runtime protocol memoryMb cpuMillis reuse warm retry fallback \
    cacheTtlMs calls sandbox runtimeDependencies setup binaryPaths";

#[derive(Default, Deserialize, JsonSchema)]
#[schemars(rename = "Workflow")]
pub(crate) struct Written {
    /// Calls of other skills, in place of an entry point. They make this skill a workflow.
    #[schemars(length(min = 1, max = MAX_STEPS))]
    steps: Option<Vec<WrittenStep>>,
    /// A template for a workflow's result. Default: an object of the named outputs.
    result: Option<Value>,
    /// What a step's failure does, unless the step says.
    on_failure: Option<Rule>,
    /// The most steps that run at once. Default: 16.
    #[serde(rename = "maxParallel")]
    #[schemars(range(max = MAX_PARALLEL))]
    max_parallel: Option<NonZeroU32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "a step such as `{name: count, skill: word-count, input: …}`")]
#[schemars(rename = "Step", transform = only_known_keys)]
struct WrittenStep {
    name: String,
    /// `name[@range]`, or a path that starts with `.`.
    skill: String,
    /// The skill's input, with templates such as `{{ .ticket.id }}`. A lone value fills its one required field.
    input: Option<Value>,
    /// A name for its result.
    output: Option<String>,
    /// It is skipped unless this holds.
    #[serde(rename = "if")]
    condition: Option<Value>,
    /// A list. The step runs for each item, and its result is the list of their results.
    for_each: Option<Value>,
    /// What `for_each` calls each item. Default: `item`.
    #[serde(rename = "as")]
    item: Option<String>,
    /// Steps to wait for, besides those whose outputs it reads.
    #[serde(default)]
    after: Vec<String>,
    retry: Option<Retry>,
    /// The time limit of each attempt, in place of the skill's.
    #[serde(rename = "timeoutMs")]
    timeout_ms: Option<NonZeroU32>,
    /// Running it twice does no harm, although its skill has side effects.
    #[serde(default)]
    idempotent: bool,
    #[schemars(with = "Option<Handling>")]
    on_failure: Option<Value>,
    /// The call that takes back what it did.
    undo: Option<WrittenAction>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "a call such as `{skill: notify, input: …}`")]
#[schemars(rename = "Call", transform = only_known_keys)]
struct WrittenAction {
    skill: String,
    /// Default: the step's own.
    input: Option<Value>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Rule {
    /// Start no more steps.
    Fail,
    /// Go on without its result.
    Continue,
    /// Take back the finished steps, the latest first.
    Undo,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only for the published schema")]
enum Handling {
    Rule(Rule),
    Call(WrittenAction),
}

pub(super) fn flaw<T>(at: impl Into<String>, message: impl Into<String>, fix: impl Into<String>) -> Result<T, Flaw> {
    Err((at.into(), Problem::new(message, fix)))
}

impl Workflow {
    /// `None` if the manifest has no steps.
    pub(crate) fn read(source: &mut Source) -> Result<Option<Self>> {
        let keys = keys_of::<Written>();
        if source.get("/steps").is_none() {
            let stray = keys.iter().find(|key| source.value.get(key).is_some_and(|value| !value.is_null()));
            let problem = |key| Problem::new(format!("`{key}` belongs with `steps`"), "Remove the key.");
            return stray.map_or(Ok(None), |key| Err(source.error(&format!("/{key}"), problem(key))));
        }
        let count = source.value["steps"].as_array().map_or(1, Vec::len);
        if !(1..=MAX_STEPS).contains(&count) {
            let problem = Problem::new(format!("a workflow has 1 to {MAX_STEPS} steps"), "Add a step, or split it up.");
            return Err(source.error("/steps", problem));
        }
        for index in 0..count {
            let action = keys_of::<WrittenAction>();
            let parts = [("", keys_of::<WrittenStep>()), ("/retry", keys_of::<Retry>()), ("/undo", action)];
            for (part, known) in parts.into_iter().chain([("/on_failure", action)]) {
                source.allow_only(&format!("/steps/{index}{part}"), known)?;
            }
        }
        let own = keys.iter().filter_map(|key| Some((*key, source.value.get(key)?.clone())));
        let read = typed::<Written>(source)?.into_workflow(own.collect());
        read.map(Some).map_err(|(at, problem)| source.error(&at, problem))
    }

    /// Refuses the keys that only a skill with code of its own has a use for.
    pub(crate) fn into_program(self, source: &Source) -> Result<(Program, Runtime, Protocol)> {
        if let Some(key) = ONLY_FOR_CODE.split(' ').find(|key| source.get(&format!("/{key}")).is_some()) {
            let fix =
                "Each step has its own skill's settings and permissions. A step can have `retry` and `on_failure`.";
            return Err(source.error(&format!("/{key}"), Problem::new(format!("a workflow has no `{key}`"), fix)));
        }
        Ok((Program::Workflow(self.into()), Runtime { kind: RuntimeKind::Workflow, version: None }, Protocol::Stdio))
    }
}

impl Written {
    fn into_workflow(self, written: Value) -> Result<Workflow, Flaw> {
        let max_parallel = self.max_parallel.map_or(16, NonZeroU32::get);
        if max_parallel > MAX_PARALLEL {
            return flaw(
                "/maxParallel",
                format!("`maxParallel` is more than the limit of {MAX_PARALLEL}"),
                "Lower it.",
            );
        }
        let (mut steps, mut afters) = (Vec::new(), Vec::new());
        let (mut names, mut outputs) = (HashSet::new(), HashMap::new());
        for (index, mut written) in self.steps.into_iter().flatten().enumerate() {
            let at = format!("/steps/{index}");
            afters.push(std::mem::take(&mut written.after));
            let step = written.into_step(&at, self.on_failure.unwrap_or(Rule::Fail))?;
            if !names.insert(step.name.clone()) {
                return flaw(at + "/name", format!("two steps are called `{}`", step.name), "Rename one of them.");
            }
            if let Some(output) = step.output.as_ref().filter(|it| outputs.insert((*it).clone(), index).is_some()) {
                let fix = "Rename one. To take whichever ran, write {{ .one ?? .other }}.";
                return flaw(at + "/output", format!("two steps have the output `{output}`"), fix);
            }
            steps.push(step);
        }
        let result = self.result.as_ref().map(|result| Template::parse(result, "/result")).transpose()?;
        let mut workflow = Workflow { steps, result, max_parallel: max_parallel as usize, outputs, written };
        workflow.connect(&afters).map(|()| workflow)
    }
}

impl WrittenStep {
    fn into_step(self, at: &str, usual: Rule) -> Result<Step, Flaw> {
        let key = |key: &str| format!("{at}/{key}");
        // Those mark the parts of a step in the journal.
        if !(1..=100).contains(&self.name.len()) || self.name.contains(|c: char| "/[]:".contains(c) || c.is_control()) {
            let fix = "Use up to 100 characters, without `/`, `:` or brackets.";
            return flaw(key("name"), format!("`{}` is not a valid name for a step", self.name), fix);
        }
        for (part, name) in [("output", &self.output), ("as", &self.item)] {
            if let Some(name) = name.as_ref().filter(|it| it.is_empty() || !it.chars().all(parse::is_name_character)) {
                return flaw(key(part), format!("`{name}` is not a valid name"), "Use letters, digits, `_` and `-`.");
            }
        }
        if self.item.as_ref().is_some_and(|item| self.for_each.is_none() || item == INDEX || item == ERROR) {
            let fix = "Add `for_each`, and use a name other than `index` or `error`.";
            return flaw(key("as"), "`as` names the items of `for_each`", fix);
        }
        if self.retry.is_some_and(|retry| retry.attempts.get() > MAX_ATTEMPTS) {
            return flaw(key("retry/attempts"), format!("that is more than {MAX_ATTEMPTS} attempts"), "Lower it.");
        }
        let own = WrittenAction { skill: self.skill, input: self.input };
        let nothing = Template::parse(&json!({}), at)?;
        let action = own.into_action(at, (&nothing, at))?;
        let usual_input = (&action.input, action.input_at.as_str());
        let (rule, stand_in) = match self.on_failure {
            None => (Some(usual), None),
            Some(Value::Object(mut call)) => {
                let skill = call.get("skill").and_then(Value::as_str).map(str::to_owned);
                let call = skill.map(|skill| WrittenAction { skill, input: call.shift_remove("input") });
                (call.is_some().then_some(usual), call)
            }
            Some(rule) => (Rule::deserialize(rule).ok(), None),
        };
        let on_failure = match rule {
            Some(Rule::Fail) => OnFailure::Fail,
            Some(Rule::Continue) => OnFailure::Continue,
            Some(Rule::Undo) => OnFailure::Undo,
            None => {
                let fix = "Write `fail`, `continue`, `undo`, or `{skill: NAME, input: …}`.";
                return flaw(key("on_failure"), "this is no way to handle a failure", fix);
            }
        };
        let expression = |part, value: Option<Value>| value.map(|it| Template::parse_expression(&it, &key(part)));
        Ok(Step {
            condition: expression("if", self.condition).transpose()?,
            for_each: expression("for_each", self.for_each).transpose()?,
            stand_in: stand_in.map(|call| call.into_action(&key("on_failure"), usual_input)).transpose()?,
            undo: self.undo.map(|call| call.into_action(&key("undo"), usual_input)).transpose()?,
            name: self.name,
            action,
            output: self.output,
            item: self.item.unwrap_or_else(|| "item".into()),
            retry: self.retry,
            timeout: self.timeout_ms.map(|time| Duration::from_millis(time.get().into())),
            is_idempotent: self.idempotent,
            on_failure,
            waits_for: Vec::new(),
            needs: Vec::new(),
            stage: 0,
        })
    }
}

impl WrittenAction {
    fn into_action(self, at: &str, usual_input: (&Template, &str)) -> Result<Action, Flaw> {
        let (skill_at, own_at) = (format!("{at}/skill"), format!("{at}/input"));
        if !is_skill_name(&self.skill) && !self.skill.starts_with("./") && !self.skill.starts_with("../") {
            let fix = "Write `name`, `name@1.x`, or a path that starts with `./`.";
            return flaw(skill_at, format!("`{}` is not a skill's name", self.skill), fix);
        }
        let (input, input_at) = match &self.input {
            Some(input) => (Template::parse(input, &own_at)?, own_at),
            None => (usual_input.0.clone(), usual_input.1.to_owned()),
        };
        Ok(Action { skill: self.skill, input, skill_at, input_at })
    }
}
