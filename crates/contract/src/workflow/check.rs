//! Checks every reference against the schemas on both sides. It refuses what is sure or very likely to be wrong, and
//! leaves the rest to each call's own check.

use serde_json::Value;

use super::expression::{Expression, Operator, follow, spell};
use super::read::flaw;
use super::shape::Shape;
use super::{Action, ERROR, INDEX, Step, Template, Workflow, lone_field};
use crate::schema::{Flaw, canonical};
use crate::text::{self, pointer_step};
use crate::{Contract, Error, ErrorCode, Result, Schema};

/// How far into two schemas a mismatch is sought.
const DEPTH: usize = 3;

/// The contract of an action's skill, if that is at hand.
type Skills<'a> = dyn Fn(&Action) -> Option<&'a Contract> + 'a;

#[derive(Clone)]
struct Checker<'a> {
    contract: &'a Contract,
    workflow: &'a Workflow,
    skills: &'a Skills<'a>,
    input: Option<&'a Value>,
    /// The item, its index, an error, or the result that is being undone.
    locals: Vec<(&'a str, Shape<'a>)>,
}

impl Contract {
    /// With an `input`, its values are checked too.
    pub fn check_steps<'a>(&'a self, skills: &'a Skills<'a>, input: Option<&'a Value>) -> Result<()> {
        let Some(workflow) = self.workflow() else { return Ok(()) };
        let check = |input| Checker { contract: self, workflow, skills, input, locals: Vec::new() }.all();
        let Err(found) = check(input) else { return Ok(()) };
        let (code, (at, problem)) =
            check(None).map_or_else(|own| (ErrorCode::InvalidManifest, own), |()| (ErrorCode::InvalidInput, found));
        Err(self.locate(&at, Error::new(code, problem.message).with_hint(problem.fix)))
    }
}

impl<'a> Checker<'a> {
    fn all(&self) -> Result<(), Flaw> {
        let fields = self.contract.input_schema.fields();
        for (index, step) in self.workflow.steps.iter().enumerate() {
            if let Some(field) = fields.iter().find(|field| Some(&field.name) == step.output.as_ref()) {
                let message = format!("`{}` is both an output and a field of the input", field.name);
                return flaw(format!("/steps/{index}/output"), message, "Rename the output.");
            }
            self.step(step, &format!("/steps/{index}"))?;
        }
        let (wanted, receiver) = (Shape::of_schema(self.contract.output_schema.as_ref()), "the output schema");
        if let Some(result) = &self.workflow.result {
            return self.fit(result, &wanted, receiver, "/result");
        }
        let named = self.workflow.steps.iter().filter_map(|step| step.output.clone());
        let outputs = named.map(|name| (name.clone(), Template::Whole(Expression::Read(vec![name])))).collect();
        self.fit(&Template::Object(outputs), &wanted, receiver, "/outputSchema")
    }

    fn with(&self, name: &'a str, shape: Shape<'a>) -> Self {
        let mut checker = self.clone();
        checker.locals.push((name, shape));
        checker
    }

    fn step(&self, step: &'a Step, at: &str) -> Result<(), Flaw> {
        let mut inner = self.clone();
        if let Some(list) = &step.for_each {
            let (at, any_list) = (format!("{at}/for_each"), Shape::named("array"));
            self.fit(list, &any_list, "`for_each`", &at)?;
            let item =
                if let Template::Whole(list) = list { self.shape(list, false, &at)?.item(None) } else { Shape::ANY };
            inner = inner.with(&step.item, item).with(INDEX, Shape::named("number"));
        }
        if let Some(condition) = &step.condition {
            inner.fit(condition, &Shape::ANY, "`if`", &format!("{at}/if"))?;
        }
        inner.action(&step.action)?;
        step.stand_in.iter().try_for_each(|action| inner.with(ERROR, Shape::named("object")).action(action))?;
        let own = step.output.as_deref().unwrap_or_default();
        step.undo.iter().try_for_each(|action| inner.with(own, self.result_of(step)).action(action))
    }

    /// Of one call.
    fn result_of(&self, step: &Step) -> Shape<'a> {
        let of = |action| Shape::of_schema((self.skills)(action).and_then(|skill| skill.output_schema.as_ref()));
        match &step.stand_in {
            Some(other) => Shape::Either(vec![of(&step.action), of(other)]),
            None => of(&step.action),
        }
    }

    fn action(&self, action: &Action) -> Result<(), Flaw> {
        let Action { input, input_at: at, .. } = action;
        let Some(Contract { name, input_schema, .. }) = (self.skills)(action) else {
            return self.fit(input, &Shape::ANY, "", at);
        };
        let (whole, given) = (Shape::of_schema(Some(input_schema)), self.outer_shape(input, at)?);
        let field = (!input.is_object()).then(|| lone_field(input_schema)).flatten();
        let field = field.map(|field| (whole.member(&field.name).unwrap_or(Shape::ANY), field.name));
        match field.filter(|(wanted, _)| given.overlaps(wanted) || !given.types().object) {
            Some((wanted, field)) => {
                self.fit(input, &wanted, &format!("`{field}` of {name}"), at)?;
                check_literals(input, input_schema, Some(&field), at)
            }
            None if given.types().object => {
                self.fit(input, &whole, name, at)?;
                check_literals(input, input_schema, None, at)
            }
            None => {
                let message = format!("{name} has no one required field for a lone value to fill");
                flaw(at, message, "Write its input as fields and values.")
            }
        }
    }

    fn outer_shape(&self, template: &Template, at: &str) -> Result<Shape<'a>, Flaw> {
        Ok(match template {
            Template::Whole(expression) => self.shape(expression, false, at)?,
            Template::Text(_) => Shape::named("string"),
            Template::List(_) => Shape::named("array"),
            Template::Object(_) => Shape::named("object"),
        })
    }

    /// `receiver` is whose shape `wanted` is.
    fn fit(&self, template: &Template, wanted: &Shape<'_>, receiver: &str, at: &str) -> Result<(), Flaw> {
        if let Some(why) = self.outer_shape(template, at)?.clash(wanted, DEPTH) {
            let given = if let Template::Whole(Expression::Read(keys)) = template { spell(keys) } else { "it".into() };
            let fix = "Pass a value of that kind. A template with any text around it makes a string.";
            return flaw(at, format!("for {receiver}, {given} {why}"), fix);
        }
        if let Template::Text(parts) = template {
            parts.iter().try_for_each(|part| self.shape(part, false, at).map(drop))?;
        }
        let children = template.children();
        let is_given = |name: &str| children.iter().any(|(key, _)| key == name);
        for (key, child) in &children {
            let at = format!("{at}{}", pointer_step(key));
            let inner = match wanted.member(key) {
                Err(unlisted) if unlisted.is_closed || unlisted.nearest(key).is_some_and(|it| !is_given(it)) => {
                    return flaw(at, format!("{receiver} has no field `{key}`"), unlisted.advice(key));
                }
                inner => inner.unwrap_or(Shape::ANY),
            };
            self.fit(child, &inner, &format!("`{key}` of {receiver}"), &at)?;
        }
        match wanted.required().into_iter().find(|name| template.is_object() && !is_given(name)) {
            Some(name) => flaw(at, format!("{receiver} requires `{name}`"), "Add it here."),
            None => Ok(()),
        }
    }

    /// With `has_default`, a field that an open schema leaves out can be read.
    fn shape(&self, expression: &Expression, has_default: bool, at: &str) -> Result<Shape<'a>, Flaw> {
        let (operator, [left, right]) = match expression {
            Expression::Literal(value) => return Ok(Shape::of_value(value)),
            Expression::Read(keys) => return self.read(keys, has_default, at),
            Expression::Not(inner) => return self.shape(inner, false, at).map(|_| Shape::named("boolean")),
            Expression::Pair(operator, sides) => (*operator, &**sides),
        };
        let shapes = [self.shape(left, operator == Operator::Otherwise, at)?, self.shape(right, has_default, at)?];
        match operator {
            Operator::Otherwise => return Ok(Shape::Either(shapes.into())),
            Operator::Or | Operator::And => {}
            _ if shapes.iter().any(|shape| shape.types().names() == ["null"]) => {}
            _ if !shapes[0].overlaps(&shapes[1]) => {
                let message = format!("this compares {} with {}", shapes[0].describe(), shapes[1].describe());
                return flaw(at, message, "Write text in quotes, and numbers without.");
            }
            Operator::Order(..) => {}
            Operator::Equal(_) => check_choice(&shapes[0], right, at).and(check_choice(&shapes[1], left, at))?,
        }
        Ok(Shape::named("boolean"))
    }

    fn read(&self, keys: &[String], has_default: bool, at: &str) -> Result<Shape<'a>, Flaw> {
        let (root, outputs) = (keys.first().map(String::as_str), &self.workflow.outputs);
        let local = self.locals.iter().rev().find(|(name, _)| Some(*name) == root).map(|(_, shape)| shape.clone());
        let output = root.and_then(|name| outputs.get(name)).map(|index| match &self.workflow.steps[*index] {
            step if step.for_each.is_some() => Shape::List(self.result_of(step).into()),
            step => self.result_of(step),
        });
        let (mut shape, start) = match local.or(output) {
            Some(shape) => (shape, 1),
            None => (Shape::of_schema(Some(&self.contract.input_schema)), 0),
        };
        for (place, key) in keys.iter().enumerate().skip(start) {
            shape = match shape.member(key) {
                Ok(inner) => inner,
                Err(unlisted) if has_default && !unlisted.is_closed && unlisted.nearest(key).is_none() => Shape::ANY,
                Err(mut unlisted) if place == 0 => {
                    unlisted.listed.extend(self.workflow.steps.iter().filter_map(|step| step.output.as_deref()));
                    unlisted.listed.extend(self.locals.iter().map(|(name, _)| *name).filter(|name| !name.is_empty()));
                    let message = format!("`{key}` is neither a field of the input nor an output");
                    return flaw(at, message, unlisted.advice(key).replace("Its fields", "The names"));
                }
                Err(_) if !shape.types().object => {
                    let message = format!("{} is {}, which has no `{key}`", spell(&keys[..place]), shape.describe());
                    return flaw(at, message, "Read an item of a list as `[0]`, or each of them with `for_each`.");
                }
                Err(unlisted) => {
                    return flaw(at, format!("{} has no field `{key}`", spell(&keys[..place])), unlisted.advice(key));
                }
            };
        }
        let given = self.input.filter(|_| start == 0).and_then(|input| follow(input, keys));
        // Null is often what a default or a condition is there for.
        let given = given.filter(|value| !value.is_null() && shape.types() == crate::JsonTypes::ANY);
        Ok(given.map_or(shape, Shape::of_value))
    }
}

/// `.priority == "hihg"` would be false for ever.
fn check_choice(shape: &Shape<'_>, other: &Expression, at: &str) -> Result<(), Flaw> {
    match (shape.choices(), other) {
        (Some(choices), Expression::Literal(value)) if choices.iter().all(|it| canonical(it) != canonical(value)) => {
            let choices = Value::from(choices).to_string();
            flaw(at, format!("it is never {value}"), format!("It is one of {}.", text::shorten(&choices, 300)))
        }
        _ => Ok(()),
    }
}

/// Puts the values that are written out to the schema itself, with null in place of the rest.
fn check_literals(input: &Template, schema: &Schema, field: Option<&str>, at: &str) -> Result<(), Flaw> {
    fn sketch(template: &Template) -> Value {
        match template {
            Template::Whole(Expression::Literal(value)) => value.clone(),
            Template::List(items) => items.iter().map(sketch).collect(),
            Template::Object(members) => members.iter().map(|(key, member)| (key.clone(), sketch(member))).collect(),
            Template::Whole(_) | Template::Text(_) => Value::Null,
        }
    }
    let sketch = field.map_or_else(|| sketch(input), |field| serde_json::json!({ field: sketch(input) }));
    schema.misfit_scalar(&sketch).map_or(Ok(()), |(pointer, message)| {
        let inside = &pointer[field.map_or(0, |field| pointer_step(field).len())..];
        flaw(format!("{at}{inside}"), message, "Make it fit the skill's input schema.")
    })
}
