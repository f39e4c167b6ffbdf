//! The `command` protocol's argument templates. No shell is involved: a template makes whole arguments.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::document::Problem;
use crate::{Error, ErrorCode, Result};

/// The kernel's limit on one argument, less its terminator.
const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;
/// Its limit on all of them, however large the stack.
const MAX_COMMAND_BYTES: usize = 6 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    /// Keys from the root of the input.
    Field(Vec<String>),
    SkillFile(PathBuf),
}

impl Template {
    pub(crate) fn parse(argument: &Value) -> Result<Self, Problem> {
        let fix = "Write a field as \"{{ .name }}\", in quotes.";
        let text = match argument {
            Value::String(text) if !text.contains('\0') => text.clone(),
            Value::Number(_) | Value::Bool(_) => argument.to_string(),
            _ => return Err(Problem::new("an argument must be text", fix)),
        };
        let mut parts = Vec::new();
        let mut rest = text.as_str();
        while let Some((before, opened)) = rest.split_once("{{") {
            let malformed = || Problem::new(format!("`{text}` is not a valid template"), fix);
            let (reference, after) = opened.split_once("}}").ok_or_else(malformed)?;
            let keys: Vec<&str> = reference.trim().strip_prefix('.').ok_or_else(malformed)?.split('.').collect();
            if keys.iter().any(|key| key.is_empty() || key.contains(char::is_whitespace)) {
                return Err(malformed());
            }
            parts.extend([Part::Text(before.to_owned()), Part::Field(keys.into_iter().map(str::to_owned).collect())]);
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        Ok(Self(parts))
    }

    pub(crate) fn skill_file(name: PathBuf) -> Self {
        Self(vec![Part::SkillFile(name)])
    }

    /// The argument, if it has no field in it.
    pub(crate) fn literal(&self) -> Option<&str> {
        if let [Part::Text(text)] = &self.0[..] { Some(text) } else { None }
    }

    /// The top-level fields that it reads.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| if let Part::Field(keys) = part { Some(keys[0].as_str()) } else { None })
    }

    /// The arguments that `templates` make from `input`.
    pub fn render_all(templates: &[Self], input: &Value, skill_folder: &Path) -> Result<Vec<String>> {
        let (mut arguments, mut bytes) = (Vec::new(), 0);
        let mut options_ended = false;
        for template in templates {
            let invalid = |problem: &str| Error::new(ErrorCode::InvalidInput, format!("`{template}` {problem}"));
            let starts_as_option = matches!(template.0.first(), Some(Part::Text(text)) if text.starts_with('-'));
            for argument in
                template.render(input, skill_folder).ok_or_else(|| invalid("is given two arrays for one argument"))?
            {
                if argument.starts_with('-') && !starts_as_option && !options_ended {
                    return Err(invalid("is given a value that starts with `-`, which would be read as an option")
                        .with_hint("A path can start with `./`. The manifest can take other values as `--name={{ .field }}`, or after `--`."));
                }
                if argument.contains('\0') {
                    return Err(invalid("is given a NUL character, which no argument can hold"));
                }
                if argument.len() > MAX_ARGUMENT_BYTES {
                    return Err(invalid("is given more than the 128 KiB that one argument can hold"));
                }
                bytes += argument.len() + 1;
                if bytes > MAX_COMMAND_BYTES {
                    return Err(invalid("is given more than the 6 MiB that a command's arguments can hold"));
                }
                arguments.push(argument);
            }
            options_ended |= template.literal() == Some("--");
        }
        Ok(arguments)
    }

    /// No argument for an absent field, one for each item of an array, and `None` for two arrays. They are made one at
    /// a time, since each repeats the other fields.
    fn render(&self, input: &Value, skill_folder: &Path) -> Option<impl Iterator<Item = String>> {
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let (mut before, mut items, mut after) = (String::new(), None, String::new());
        for part in &self.0 {
            let text = match part {
                Part::Text(text) => text.clone(),
                Part::SkillFile(name) => skill_folder.join(name).display().to_string(),
                Part::Field(keys) => match keys.iter().try_fold(input, |value, key| value.get(key)) {
                    None | Some(Value::Null) => {
                        items = Some(Vec::new());
                        break;
                    }
                    Some(Value::Array(_)) if items.is_some() => return None,
                    Some(Value::Array(all)) => {
                        items = Some(all.iter().map(as_text).collect());
                        continue;
                    }
                    Some(value) => as_text(value),
                },
            };
            if items.is_some() { &mut after } else { &mut before }.push_str(&text);
        }
        Some(items.unwrap_or_else(|| vec![String::new()]).into_iter().map(move |item| format!("{before}{item}{after}")))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::SkillFile(name) => name.display().fmt(f),
            Part::Field(keys) => write!(f, "{{{{ .{} }}}}", keys.join(".")),
        })
    }
}

impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn render(text: &str, input: &Value) -> Result<Vec<String>> {
        Template::render_all(&[Template::parse(&text.into()).ok().unwrap()], input, "/".as_ref())
    }

    #[test]
    fn an_array_cannot_multiply_another_field_without_end() {
        let input = json!({ "a": "x".repeat(100_000), "list": vec![0; 1000] });
        assert!(render("{{ .a }}{{ .list }}", &input).unwrap_err().message.contains("6 MiB"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(512) })]

        #[test]
        fn any_text_is_refused_or_written_back_as_the_same_template(text in r"(\{\{ ?\.a ?\}\}|\{\{\.|\}\}|[{}. aé]){0,8}") {
            if let Ok(template) = Template::parse(&text.into()) {
                prop_assert_eq!(Template::parse(&template.to_string().into()).ok(), Some(template));
            }
        }

        #[test]
        fn an_array_repeats_what_is_around_it(a in r"(\{\{ \.a \}\}|[ é])*", list in prop::collection::vec("[^\0]{0,3}", 0..4)) {
            let expected = Vec::from_iter(list.iter().map(|item| format!("<{a}{item}|{a}>")));
            prop_assert_eq!(render("<{{ .a }}{{ .list }}|{{ .a }}>", &json!({ "a": a, "list": list })).unwrap(), expected);
        }
    }
}
