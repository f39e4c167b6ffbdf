//! Agent Skills: a folder with a `SKILL.md`, whose front matter names it and whose body instructs an agent.

mod front_matter;
mod hidden;
mod shown;
mod strict;

use std::path::Path;

use serde_json::{Map, Value};

pub use hidden::hidden_characters;
pub use shown::{Reader, Shown, standard_description, standard_name};
pub use strict::check_strictly;

use crate::document::Document;
use crate::{Error, ErrorCode, Result, SkillFiles, is_valid_name, text};

pub const SKILL_MD: &str = "SKILL.md";
const SPELLINGS: [&str; 4] = [SKILL_MD, "skill.md", "Skill.md", "SKILL.MD"];
/// What skills write for their own folder.
pub(crate) const PLACEHOLDERS: [&str; 5] =
    ["{baseDir}", "${CLAUDE_SKILL_DIR}", "$CLAUDE_SKILL_DIR", "${SKILL_DIR}", "$SKILL_DIR"];

/// A `SKILL.md`, read leniently.
pub struct SkillMd {
    /// One that we can install it under.
    pub name: String,
    pub description: String,
    pub keys: Map<String, Value>,
    pub body: String,
    /// What had to be repaired or guessed.
    pub warnings: Vec<String>,
}

pub fn is_skill_md(file: &Path) -> bool {
    SPELLINGS.iter().any(|name| file.ends_with(name))
}

/// The name that the folder's `SKILL.md` has, if it has one.
pub fn skill_md_in(folder: &Path) -> Option<&'static str> {
    SPELLINGS.into_iter().find(|name| folder.join(name).symlink_metadata().is_ok())
}

/// The nearest thing to `words` that is a skill's name. Empty if they have no ASCII letter or digit.
pub fn name_from(words: &str) -> String {
    if is_valid_name(words) && !words.starts_with('-') {
        return words.to_owned();
    }
    let parts = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
    let mut name = Vec::from_iter(parts).join("-").to_ascii_lowercase();
    name.truncate(64);
    name.trim_end_matches('-').to_owned()
}

impl SkillMd {
    /// `None` if the skill has none.
    pub fn of(files: &SkillFiles) -> Result<Option<Self>> {
        let SkillFiles::Folder(root) = files else { return Ok(None) };
        skill_md_in(root).map(|file| Self::read(files, file.as_ref())).transpose()
    }

    pub(crate) fn read(files: &SkillFiles, file: &Path) -> Result<Self> {
        let (text, path) = (Document::read_text(files, file)?, files.display_path(file));
        let text = if text.trim_end().contains('\n') { text } else { text.replace('\r', "\n") };
        let unusable = |cause: &str| {
            Error::new(ErrorCode::InvalidManifest, format!("{}: {cause}", path.display()))
                .with_hint("Start it with `name` and `description`, between two lines of `---`.")
        };
        let mut warnings = Vec::new();
        let (keys, body) = match front_matter::split(&text).map_err(unusable)? {
            Some((yaml, body)) => (front_matter::read(yaml, &mut warnings), body),
            // With another spelling it is more likely a page about skills.
            None if file != Path::new(SKILL_MD) => return Err(unusable("it has no front matter")),
            None => (Map::new(), text.as_str()),
        };
        let mut description = keys.get("description").map(as_text).unwrap_or_default();
        if description.is_empty() {
            let lines = || body.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
            let first = lines()
                .find(|line| !line.starts_with('#'))
                .or(lines().next())
                .or(keys.get("name").and_then(Value::as_str));
            let first = first.ok_or_else(|| unusable("it has neither a description nor instructions"))?;
            description = text::shorten(first.trim_start_matches(['#', ' ']), 300).into();
            warnings.push("it has no description, so its first line stands in".into());
        }
        let written = keys.get("name").map(as_text).unwrap_or_default();
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let name = [&*written, &*folder].into_iter().map(name_from).find(|name| !name.is_empty());
        let name = name
            .unwrap_or_else(|| name_from(&format!("skill-{}", text::hex([&*written, &*folder].concat().as_bytes()))));
        match written.as_str() {
            "" => warnings.push("it has no name, so it takes its folder's".into()),
            written if written != name => {
                warnings.push(format!("`{}` cannot be a name here, so it is `{name}`", text::shorten(written, 100)));
            }
            _ => {}
        }
        Ok(Self { name, description, keys, body: body.to_owned(), warnings })
    }

    /// The format has no key for it, so authors put it in one of two places.
    pub(crate) fn version(&self) -> Option<&str> {
        let written = [self.keys.get("metadata").and_then(|it| it.get("version")), self.keys.get("version")];
        written.into_iter().flatten().filter_map(Value::as_str).find(|it| semver::Version::parse(it).is_ok())
    }
}

/// YAML makes a number of `name: 2048`, and a list of `description: [TODO]`.
fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => Vec::from_iter(items.iter().map(as_text)).join(", "),
        Value::Object(members) => {
            Vec::from_iter(members.iter().map(|(key, value)| format!("{key}: {}", as_text(value)))).join(" ")
        }
        other => other.to_string(),
    }
}
