//! Slash commands: `/name arguments`, where the name is a project's shortcut or a skill.

mod approval;
mod arguments;
mod markdown;
mod permissions;
mod shortcut;
mod windows;
mod words;

use serde_json::{Map, Value};
use skillcell_contract::flags::Word;
use skillcell_contract::{Contract, Error, ErrorCode, Result, text};

pub use approval::Approval;
pub use markdown::markdown;
pub use permissions::Asks;
pub use shortcut::{Shortcut, Variable};

/// What a command can draw on besides its text.
pub struct Sources<'a> {
    /// Asked at most once for each variable, and only if it is used.
    pub read: &'a dyn Fn(Variable) -> Result<String>,
    /// Whether `~` and Windows paths mean this machine's.
    pub is_local: bool,
}

pub struct Slash {
    /// `name[@range]`.
    pub skill: String,
    pub shortcut: Option<Shortcut>,
    words: Vec<Word>,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidInput, message)
}

/// What `$cwd` is: the workspace if one was named, or else the current folder.
pub fn folder(workspace: Option<&std::path::Path>) -> Result<String> {
    let folder = workspace.unwrap_or(".".as_ref()).canonicalize();
    folder.map(|it| it.display().to_string()).map_err(|error| invalid(format!("cannot find `$cwd`: {error}")))
}

impl Slash {
    pub fn parse(line: &str, shortcuts: &[Shortcut]) -> Result<Self> {
        Self::of_words(words::split(line)?, shortcuts)
    }

    /// For a command that has been split already.
    pub fn of_words(mut words: Vec<Word>, shortcuts: &[Shortcut]) -> Result<Self> {
        let first = if words.is_empty() { String::new() } else { words.remove(0).text };
        let name = first.strip_prefix(['/', '／']).unwrap_or(&first);
        let shortcut = shortcuts.iter().find(|shortcut| shortcut.name == name).cloned();
        if shortcut.is_none() && !skillcell_contract::is_valid_name(text::name_and_range(name).0) {
            let message = format!("`{}` is not the name of a command or a skill", text::shorten(&first, 100));
            return Err(invalid(message).with_hint("Write it as \"/word-count notes.txt\"."));
        }
        Ok(Self { skill: shortcut.as_ref().map_or(name, |it| &it.skill).to_owned(), shortcut, words })
    }

    /// Points an error about a name that nothing has to the shortcut that may have been meant.
    pub fn explain(&self, error: Error, shortcuts: &[Shortcut]) -> Error {
        let is_unknown = error.code == ErrorCode::SkillNotFound && self.shortcut.is_none();
        match text::nearest(&self.skill, shortcuts.iter().map(|it| it.name.as_str())).filter(|_| is_unknown) {
            Some(nearest) => error.with_hint(format!("Did you mean `/{nearest}`?")),
            None if is_unknown && error.hint.as_ref().is_some_and(|hint| hint.starts_with("A path")) => {
                error.with_hint("`skillcell slash` lists the shortcuts, and `skillcell list` the skills.")
            }
            None => error,
        }
    }

    /// The shortcut's own arguments come first, and those that were typed can replace them.
    pub fn input(&self, skill: &Contract, sources: &Sources<'_>) -> Result<Value> {
        let (fields, mut variables) = (skill.input_schema.fields(), shortcut::Variables::new(sources));
        let mut input = Map::new();
        if let Some(shortcut) = &self.shortcut {
            let in_shortcut = |error: Error| Error {
                message: format!("in `args` of /{}: {}", shortcut.name, error.message),
                ..error
            };
            input = shortcut.input(&fields, &mut variables).map_err(in_shortcut)?;
        }
        let typed = |word: &Word| match Variable::named(word.text.strip_prefix('$').unwrap_or_default()) {
            Some(variable) if word.is_bare() => variables.read(variable).map(Word::data),
            _ => Ok(word.clone()),
        };
        let words = self.words.iter().map(typed).collect::<Result<Vec<_>>>()?;
        let name = self.shortcut.as_ref().map_or(&skill.name, |shortcut| &shortcut.name);
        let usage = format!("Usage: /{name} {}", arguments::usage(&fields, &input));
        arguments::fill(&mut input, &words, &fields, sources.is_local).map_err(|error| match error.hint {
            Some(_) => error,
            None => error.with_hint(usage.trim_end()),
        })?;
        Ok(input.into())
    }

    /// The same as `/name --field=text …`.
    pub fn with_fields(shortcut: &Shortcut, fields: impl Iterator<Item = (String, String)>) -> Self {
        let flag = |(name, text): (String, String)| Word {
            quoted_from: name.len() + 3,
            ..Word::data(format!("--{name}={text}"))
        };
        Self { skill: shortcut.skill.clone(), shortcut: Some(shortcut.clone()), words: fields.map(flag).collect() }
    }
}
