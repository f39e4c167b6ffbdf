//! `commands` in `skills.yaml`.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::{self, Deserializer};
use serde_json::{Map, Value};
use skillcell_contract::flags::Word;
use skillcell_contract::{Ceiling, Field, Result, is_skill_name, json, read_settings, text};
use skillcell_store::{PROJECT_FILE, Project};

use super::permissions::Permissions;
use super::{Sources, arguments, invalid, words};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a command such as `{name: /count, skill: word-count}`")]
pub struct Shortcut {
    /// Without its slash.
    #[serde(deserialize_with = "name")]
    pub name: String,
    #[serde(deserialize_with = "skill")]
    pub skill: String,
    pub description: Option<String>,
    #[serde(default)]
    args: Arguments,
    #[serde(default, deserialize_with = "permissions")]
    pub(super) permissions: Option<Permissions>,
    #[serde(skip)]
    pub(super) project: PathBuf,
    /// The project's `requires`.
    #[serde(skip)]
    pub(super) ceiling: Option<Ceiling>,
}

#[derive(Clone, Debug)]
enum Arguments {
    Fields(Map<String, Value>),
    Words(Vec<Word>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variable {
    Clipboard,
    Cwd,
    Stdin,
}

impl Variable {
    const ALL: [Self; 3] = [Self::Clipboard, Self::Cwd, Self::Stdin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Clipboard => "clipboard",
            Self::Cwd => "cwd",
            Self::Stdin => "stdin",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|variable| variable.name() == name)
    }
}

pub(super) struct Variables<'a> {
    sources: &'a Sources<'a>,
    known: HashMap<Variable, String>,
    /// A short command can repeat a large variable any number of times.
    bytes_left: usize,
}

impl<'a> Variables<'a> {
    pub fn new(sources: &'a Sources<'a>) -> Self {
        Self { sources, known: HashMap::new(), bytes_left: json::MAX_BYTES }
    }

    pub fn read(&mut self, variable: Variable) -> Result<String> {
        if !self.known.contains_key(&variable) {
            self.known.insert(variable, (self.sources.read)(variable)?);
        }
        let text = &self.known[&variable];
        self.bytes_left = self.bytes_left.checked_sub(text.len()).ok_or_else(|| json::too_large("input"))?;
        Ok(text.clone())
    }

    /// In one pass, so that what a variable holds stays as it is.
    fn expand(&mut self, word: &Word) -> Result<Word> {
        let (mut expanded, mut rest) = (Word { text: String::new(), ..*word }, word.text.as_str());
        while let Some((before, after)) = rest.split_once('$') {
            expanded.text += before;
            let plain =
                after.split_at(after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len()));
            let (name, left) = after.strip_prefix('{').and_then(|inner| inner.split_once('}')).unwrap_or(plain);
            if let Some(variable) = Variable::named(name) {
                (expanded.quoted_from, expanded.is_data) = (expanded.quoted_from.min(expanded.text.len()), true);
                (expanded.text, rest) = (expanded.text + &self.read(variable)?, left);
            } else if name.starts_with(char::is_alphabetic) {
                let hint = "The variables are `$clipboard`, `$cwd` and `$stdin`. Write a dollar sign as `$$`.";
                return Err(invalid(format!("`${}` is no variable", text::shorten(name, 80))).with_hint(hint));
            } else {
                expanded.text.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
        expanded.text += rest;
        Ok(expanded)
    }

    fn expand_within(&mut self, value: &mut Value) -> Result<()> {
        match value {
            Value::String(text) => self.expand(&Word::bare(text)).map(|word| *text = word.text),
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.expand_within(item)),
            Value::Object(members) => members.values_mut().try_for_each(|member| self.expand_within(member)),
            _ => Ok(()),
        }
    }
}

impl Shortcut {
    /// Read apart from the project's other keys, so that a mistake here stops no other command.
    pub fn all_of(project: &Project) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct File {
            commands: Option<Vec<Shortcut>>,
        }
        let mut all = read_settings::<File>(&project.folder.join(PROJECT_FILE))?.commands.unwrap_or_default();
        let folder = project.folder.canonicalize().unwrap_or_else(|_| project.folder.clone());
        for shortcut in &mut all {
            (shortcut.project, shortcut.ceiling) = (folder.clone(), project.file()?.requires.clone());
        }
        let mut names = std::collections::HashSet::new();
        match all.iter().find(|shortcut| !names.insert(&shortcut.name)) {
            Some(twice) => Err(invalid(format!("{PROJECT_FILE} has two commands called /{}", twice.name))),
            None => Ok(all),
        }
    }

    /// Completes "it asks to ". The arguments are whole, since any part may be the one that matters.
    pub fn describe_call(&self) -> String {
        match &self.args {
            Arguments::Words(words) if words.is_empty() => format!("call {}", self.skill),
            Arguments::Words(words) => {
                format!("call {} with {}", self.skill, Value::from_iter(words.iter().map(|word| word.text.as_str())))
            }
            Arguments::Fields(fields) => format!("call {} with {}", self.skill, Value::from(fields.clone())),
        }
    }

    pub(super) fn input(&self, fields: &[Field], variables: &mut Variables<'_>) -> Result<Map<String, Value>> {
        let (mut input, is_local) = (Map::new(), variables.sources.is_local);
        match &self.args {
            Arguments::Words(words) => {
                let words = words.iter().map(|word| variables.expand(word)).collect::<Result<Vec<_>>>()?;
                arguments::fill(&mut input, &words, fields, is_local)?;
            }
            Arguments::Fields(given) => {
                for (name, mut value) in given.clone() {
                    match (&value, fields.iter().find(|field| field.name == name)) {
                        (Value::String(text), Some(field)) => {
                            value = arguments::value_of(&variables.expand(&Word::bare(text))?, field, is_local)?;
                        }
                        _ => variables.expand_within(&mut value)?,
                    }
                    input.insert(name, value);
                }
            }
        }
        Ok(input)
    }

    /// The variables that its `args` use, and the fields that they set. Nothing is read.
    pub fn survey(&self, fields: &[Field]) -> Result<(Vec<Variable>, Vec<String>)> {
        // Text that any field takes, as far as parsing goes.
        let sources = Sources { read: &|_| Ok("{}".into()), is_local: false };
        let mut variables = Variables::new(&sources);
        let set = self.input(fields, &mut variables)?.into_iter().map(|(name, _)| name).collect();
        Ok((Variable::ALL.into_iter().filter(|variable| variables.known.contains_key(variable)).collect(), set))
    }
}

impl Default for Arguments {
    fn default() -> Self {
        Self::Words(Vec::new())
    }
}

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = |item: Value| Word::bare(&item.as_str().map_or_else(|| item.to_string(), str::to_owned));
        let expected = "expected fields and values, a list of arguments, or a line of them";
        match Value::deserialize(deserializer)? {
            Value::Null => Ok(Self::default()),
            Value::Object(fields) => Ok(Self::Fields(fields)),
            Value::Array(items) => Ok(Self::Words(items.into_iter().map(word).collect())),
            Value::String(line) => (words::split(&line).map(Self::Words))
                .map_err(|error| de::Error::custom(format!("{}; {expected}", error.message))),
            _ => Err(de::Error::custom(expected)),
        }
    }
}

fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let written = String::deserialize(deserializer)?;
    let name = written.strip_prefix('/').unwrap_or(&written);
    let is_valid = (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
    is_valid.then(|| name.to_owned()).ok_or_else(|| de::Error::custom("expected one word, such as `/summarize`"))
}

fn skill<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let skill = Some(String::deserialize(deserializer)?).filter(|skill| is_skill_name(skill));
    skill.ok_or_else(|| de::Error::custom("expected a skill's name, perhaps with `@` and a range"))
}

/// With every entry commented out, it allows nothing rather than everything.
fn permissions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Permissions>, D::Error> {
    Permissions::read(Value::deserialize(deserializer)?).map(Some).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn expand(text: &str, stdin: &str) -> Result<String> {
        let sources = Sources { read: &|_| Ok(stdin.into()), is_local: false };
        Variables::new(&sources).expand(&Word::bare(text)).map(|word| word.text)
    }

    #[test]
    fn a_variable_cannot_be_repeated_past_the_limit_of_an_input() {
        let expanded = expand(&"$stdin".repeat(65), &"x".repeat(1 << 20));
        assert!(expanded.is_err_and(|error| error.message.contains("limit of 64 MiB")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(512) })]

        #[test]
        fn neither_a_variables_text_nor_a_doubled_dollar_is_expanded(text in r"(\$|stdin|[{} 1é]){0,8}") {
            let _ = expand(&text, &text);
            let written = text.replace('$', "$$") + "${stdin}";
            prop_assert_eq!(expand(&written, &text).unwrap(), text.repeat(2));
        }
    }
}
