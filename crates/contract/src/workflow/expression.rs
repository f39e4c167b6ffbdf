//! What stands between `{{` and `}}`, and its value.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::unusable;
use crate::{Result, text};

/// Gives the value of an input's field, an output or an item. Without a name, the whole input.
pub type Names<'f, 'v> = dyn Fn(Option<&str>) -> Option<&'v Value> + 'f;

#[derive(Clone, Debug)]
pub enum Expression {
    Literal(Value),
    /// The keys of `.a.b[0]`.
    Read(Vec<String>),
    Not(Box<Self>),
    Pair(Operator, Box<[Self; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    /// `==`, or with false `!=`.
    Equal(bool),
    /// The first holds if the left side compares so, and the second if the sides are equal.
    Order(Ordering, bool),
    /// `??`.
    Otherwise,
}

/// Nothing, null, false, zero and whatever is empty are false.
pub fn is_truthy(value: Option<&Value>) -> bool {
    match value {
        None | Some(Value::Null) => false,
        Some(Value::Bool(truth)) => *truth,
        Some(Value::Number(number)) => number.as_f64() != Some(0.0),
        Some(Value::String(text)) => !text.is_empty(),
        Some(Value::Array(items)) => !items.is_empty(),
        Some(Value::Object(members)) => !members.is_empty(),
    }
}

pub(super) fn follow<'v>(value: &'v Value, keys: &[String]) -> Option<&'v Value> {
    keys.iter().try_fold(value, |value, key| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        value => value.get(key),
    })
}

pub(super) fn spell(keys: &[String]) -> String {
    format!("`.{}`", keys.join("."))
}

impl Expression {
    /// `None` if it reads something that is not there.
    pub(super) fn value<'v: 'e, 'e>(&'e self, names: &Names<'_, 'v>) -> Result<Option<Cow<'e, Value>>> {
        let holds = |side: &Self| side.value(names).map(|value| is_truthy(value.as_deref()));
        let truth = match self {
            Self::Literal(value) => return Ok(Some(Cow::Borrowed(value))),
            Self::Read(keys) => {
                let root = names(keys.first().map(String::as_str));
                return Ok(root.and_then(|root| follow(root, keys.get(1..).unwrap_or_default())).map(Cow::Borrowed));
            }
            Self::Not(inner) => !holds(inner)?,
            Self::Pair(operator, sides) => {
                let [left, right] = &**sides;
                let present = |side: &'e Self| side.value(names).map(|value| value.filter(|value| !value.is_null()));
                match *operator {
                    Operator::Otherwise => return present(left)?.map_or_else(|| right.value(names), |it| Ok(Some(it))),
                    Operator::Or => holds(left)? || holds(right)?,
                    Operator::And => holds(left)? && holds(right)?,
                    Operator::Equal(wanted) => {
                        let canonical = |side| present(side).map(|it| it.as_deref().map(crate::schema::canonical));
                        wanted == (canonical(left)? == canonical(right)?)
                    }
                    Operator::Order(wanted, or_equal) => match present(left)?.zip(present(right)?) {
                        Some((left, right)) => {
                            compare(&left, &right).map(|it| it == wanted || or_equal && it.is_eq())?
                        }
                        None => false,
                    },
                }
            }
        };
        Ok(Some(Cow::Owned(truth.into())))
    }

    /// Each reference, and whether the expression has a value without it.
    pub(super) fn reads<'e>(&'e self, is_optional: bool, visit: &mut dyn FnMut(&'e [String], bool)) {
        match self {
            Self::Literal(_) => {}
            Self::Read(keys) => visit(keys, is_optional),
            Self::Not(inner) => inner.reads(true, visit),
            Self::Pair(_, sides) => sides.iter().for_each(|side| side.reads(true, visit)),
        }
    }
}

fn compare(left: &Value, right: &Value) -> Result<Ordering> {
    let order = match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Number(left), Value::Number(right)) => {
            let whole = |number: &Number| number.as_i128();
            whole(left)
                .zip(whole(right))
                .map(|(a, b)| a.cmp(&b))
                .or_else(|| left.as_f64()?.partial_cmp(&right.as_f64()?))
        }
        _ => None,
    };
    order.ok_or_else(|| {
        let [left, right] = [left, right].map(|value| text::shorten(&value.to_string(), 80).into_owned());
        unusable(format!("{left} and {right} cannot be put in order: that takes two numbers or two texts"))
    })
}
