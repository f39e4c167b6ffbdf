//! A JSON value with `{{ … }}` in its texts. It is read once, so the data that fills it is never expanded.

use serde_json::{Map, Value};

use super::expression::{Expression, Names, spell};
use super::{parse, unusable};
use crate::document::Problem;
use crate::schema::Flaw;
use crate::text::{pointer_step, shorten};
use crate::{Result, json};

/// What each value counts towards the size of a rendered template, besides its text.
const VALUE_BYTES: usize = 2;

#[derive(Clone, Debug)]
pub enum Template {
    /// A literal, or a text that is one expression. It keeps its JSON type.
    Whole(Expression),
    Text(Vec<Expression>),
    List(Vec<Self>),
    Object(Vec<(String, Self)>),
}

/// One reference.
pub(super) struct Read<'t> {
    pub keys: &'t [String],
    /// Whether the template has a value without it.
    pub is_optional: bool,
    /// The JSON pointer of the text that it is in.
    pub at: String,
}

fn malformed(text: &str, cause: String, at: &str) -> Flaw {
    let fix = "Write a reference as \"{{ .name.field }}\", and the braces themselves as {{ '{{' }}.";
    (at.to_owned(), Problem::new(format!("`{}` is not a valid template: {cause}", shorten(text, 200)), fix))
}

impl Template {
    pub(super) fn parse(value: &Value, at: &str) -> Result<Self, Flaw> {
        let inner = |key: &str, value| Self::parse(value, &format!("{at}{}", pointer_step(key)));
        Ok(match value {
            Value::String(text) => Self::parse_text(text).map_err(|cause| malformed(text, cause, at))?,
            Value::Array(items) => {
                let items = items.iter().enumerate().map(|(index, item)| inner(&index.to_string(), item));
                Self::List(items.collect::<Result<_, _>>()?)
            }
            Value::Object(members) => {
                if let Some(key) = members.keys().find(|key| key.contains("{{")) {
                    return Err(malformed(key, "a key cannot be a template".into(), at));
                }
                let members = members.iter().map(|(key, member)| Ok((key.clone(), inner(key, member)?)));
                Self::Object(members.collect::<Result<_, Flaw>>()?)
            }
            scalar => Self::Whole(Expression::Literal(scalar.clone())),
        })
    }

    /// For `if` and `for_each`, whose text is one expression, with or without its braces.
    pub(super) fn parse_expression(value: &Value, at: &str) -> Result<Self, Flaw> {
        let Some(text) = value.as_str().map(str::trim) else { return Self::parse(value, at) };
        let parsed = match text.contains("{{") {
            true => Self::parse_text(text),
            false => parse::expression(text, "").map(|(expression, _)| Self::Whole(expression)),
        };
        match parsed.map_err(|cause| malformed(text, cause, at))? {
            Self::Text(_) => {
                let fix = "Put all of it between one pair of braces, as in \"{{ .count > 3 }}\".";
                Err((at.to_owned(), Problem::new("this makes a text, which is always true and never a list", fix)))
            }
            whole => Ok(whole),
        }
    }

    fn parse_text(text: &str) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, opened)) = rest.split_once("{{") {
            parts.extend((!before.is_empty()).then(|| Expression::Literal(before.into())));
            let expression;
            (expression, rest) = parse::expression(opened, "}}")?;
            parts.push(expression);
        }
        parts.extend((!rest.is_empty() || parts.is_empty()).then(|| Expression::Literal(rest.into())));
        Ok(if parts.len() == 1 { Self::Whole(parts.remove(0)) } else { Self::Text(parts) })
    }

    pub(super) fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    /// The templates in a list or an object, each with its key.
    pub(super) fn children(&self) -> Vec<(String, &Self)> {
        match self {
            Self::List(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
            Self::Object(members) => members.iter().map(|(key, member)| (key.clone(), member)).collect(),
            Self::Whole(_) | Self::Text(_) => Vec::new(),
        }
    }

    pub(super) fn reads(&self, at: &str) -> Vec<Read<'_>> {
        let mut reads = Vec::new();
        let mut note = |keys, is_optional| reads.push(Read { keys, is_optional, at: at.to_owned() });
        match self {
            Self::Whole(expression) => expression.reads(false, &mut note),
            Self::Text(parts) => parts.iter().for_each(|part| part.reads(false, &mut note)),
            Self::List(_) | Self::Object(_) => {}
        }
        let inside = |(key, child): (String, _)| Self::reads(child, &format!("{at}{}", pointer_step(&key)));
        reads.extend(self.children().into_iter().flat_map(inside));
        reads
    }

    /// `None` if it is one reference to something that is not there. An object leaves such a member out.
    pub fn render(&self, names: &Names<'_, '_>) -> Result<Option<Value>> {
        self.render_within(names, &mut { json::MAX_BYTES })
    }

    fn render_within(&self, names: &Names<'_, '_>, room: &mut usize) -> Result<Option<Value>> {
        Ok(match self {
            Self::Whole(expression) => {
                let value = expression.value(names)?;
                value.as_deref().map_or(Ok(()), |value| spend(value, room))?;
                value.map(|value| value.into_owned())
            }
            Self::Text(parts) => {
                let mut text = String::new();
                for part in parts {
                    let value = part.value(names)?.filter(|value| !value.is_null()).ok_or_else(|| absent(part))?;
                    spend(&value, room)?;
                    match value.as_str() {
                        Some(own) => text += own,
                        None => text += &value.to_string(),
                    }
                }
                Some(text.into())
            }
            Self::List(items) => {
                let items = items.iter().map(|item| item.render_within(names, room).map(Option::unwrap_or_default));
                Some(items.collect::<Result<_>>()?)
            }
            Self::Object(members) => {
                let mut object = Map::new();
                for (key, member) in members {
                    object.extend(member.render_within(names, room)?.map(|value| (key.clone(), value)));
                }
                Some(object.into())
            }
        })
    }
}

fn absent(part: &Expression) -> crate::Error {
    let mut missing = Vec::new();
    part.reads(false, &mut |keys, _| missing.push(spell(keys)));
    unusable(format!("{} has no value to put in a text", missing.last().map_or("null", String::as_str)))
        .with_hint("Give it a default, as in {{ .name ?? 'none' }}.")
}

/// A template can repeat a large value any number of times.
fn spend(value: &Value, room: &mut usize) -> Result<()> {
    let own = match value {
        Value::String(text) => text.len(),
        Value::Number(number) => number.as_str().len(),
        Value::Array(items) => items.iter().try_for_each(|item| spend(item, room)).map(|()| 0)?,
        Value::Object(members) => {
            members.iter().map(|(key, it)| spend(it, room).map(|()| key.len())).sum::<Result<_>>()?
        }
        _ => 0,
    };
    *room = room.checked_sub(own + VALUE_BYTES).ok_or_else(|| json::too_large("value that a template makes"))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn render(template: Value, data: &Value) -> Result<Option<Value>, String> {
        let template = Template::parse(&template, "").map_err(|(_, problem)| problem.message)?;
        template.render(&|name| name.map_or(Some(data), |name| data.get(name))).map_err(|error| error.message)
    }

    #[test]
    fn expressions_have_these_values() {
        let data = json!({ "n": 3, "big": u64::MAX, "none": null, "a": { "b-c": [1, { "d e": "x" }] }, "名字": "李" });
        for (text, expected) in [
            ("{{.n}}", json!(3)),
            (" {{ .n }}", json!(" 3")),
            ("{{ .a.b-c[1]['d e'] }}{{ .a.b-c.0 }}{{ .名字 }}", json!("x1李")),
            ("is {{ .a.b-c[1] }}", json!(r#"is {"d e":"x"}"#)),
            ("{{ . }}", data.clone()),
            ("{{ .gone ?? .none ?? [] }}", json!([])),
            ("{{ '{{' }} {{ \"}}\" }}", json!("{{ }}")),
            ("{{ .n == 3.0 and not .gone.deeper }}", json!(true)),
            ("{{ .big > 18446744073709551614 }}", json!(true)),
            ("{{ .gone > 1 or .n != 3 or .gone != null }}", json!(false)),
            ("{{ !(.n >= 3 && .n <= 3) || (.gone ?? 0) < -1 }}", json!(false)),
        ] {
            assert_eq!(render(text.into(), &data), Ok(Some(expected)), "{text}");
        }
        let sparse = render(json!({ "a": "{{ .gone }}", "b": ["{{ .gone }}"] }), &data);
        assert_eq!(sparse, Ok(Some(json!({ "b": [null] }))));
        for (text, cause) in [
            ("{{ n }}", "starts with `.`"),
            ("{{ .n", "expected `}}` at its end"),
            ("{{ .n. }}", "a field's name"),
            ("{{ 1 < .n < 5 }}", "expected `}}` at `< 5"),
            ("{{ .n > 'a' }}", "cannot be put in order"),
            ("dear {{ .gone }}", "`.gone` has no value"),
            (&format!("{{{{ {} }}}}", "(".repeat(9999)), "more than 64 terms"),
        ] {
            let error = render(text.into(), &data).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
        for large in ["x".repeat(1 << 20).into(), Value::Number("1".repeat(1 << 20).parse().unwrap())] {
            let repeated = render(json!(vec!["{{ .a }}"; 65]), &json!({ "a": large }));
            assert!(repeated.is_err_and(|error| error.contains("limit of 64 MiB")));
        }
    }

    /// With no more brackets than it needs: its text, how tightly that binds, and its truth where `.n` is 1.
    fn condition() -> impl Strategy<Value = (String, u8, bool)> {
        let simple = [("true", true), (".gone", false), (".n>=1", true), ("2 < .n", false), (".gone ?? 1 == .n", true)];
        let simple = prop::sample::select(simple.to_vec()).prop_map(|(text, truth)| (text.to_owned(), 2, truth));
        simple.prop_recursive(4, 8, 2, |inner| {
            let operator = prop::sample::select(vec![" or ", "||", " and ", "&&", "not ", "!"]);
            (operator, inner.clone(), inner).prop_map(|(operator, left, right)| {
                let at = |level, (text, own, _): &(String, u8, bool)| match *own < level {
                    true => format!("({text})"),
                    false => text.clone(),
                };
                match operator.trim() {
                    "or" | "||" => (at(0, &left) + operator + &at(0, &right), 0, left.2 || right.2),
                    "and" | "&&" => (at(1, &left) + operator + &at(1, &right), 1, left.2 && right.2),
                    _ => (format!("{operator}{}", at(2, &left)), 2, !left.2),
                }
            })
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn operators_bind_in_their_order((text, _, truth) in condition()) {
            match render(format!("{{{{ {text} }}}}").into(), &json!({ "n": 1 })) {
                Ok(value) => prop_assert_eq!(crate::workflow::expression::is_truthy(value.as_ref()), truth),
                Err(error) => prop_assert!(error.contains("more than 64 terms"), "{error}"),
            }
        }

        #[test]
        fn any_text_is_read_or_refused_and_as_data_stays_as_it_is(text in r#"(\{\{|\}\}|\.a|\?\?|[ .\[\]()'"<=!0é])*"#) {
            let data = json!({ "a": text });
            let _ = render(data["a"].clone(), &data);
            let rendered = render(json!(["{{ .a }}", "<{{ .a }}>"]), &data);
            prop_assert_eq!(rendered, Ok(Some(json!([text, format!("<{text}>")]))));
        }
    }
}
