//! The keys of `skills.yaml`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{self, Deserializer};
use serde_json::Value;
use skillcell_contract::{Ceiling, Range, Result, is_valid_name, text};

use super::{PROJECT_FILE, Project};
use crate::disk::digits;
use crate::{Installation, PublicKey, invalid, refused};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectFile {
    #[serde(deserialize_with = "skills")]
    pub skills: BTreeMap<String, Wanted>,
    /// Names and addresses, in the order in which they are asked.
    #[serde(deserialize_with = "texts")]
    pub registries: Vec<(String, String)>,
    /// Names, each with a key's id, its file, or the key itself.
    #[serde(deserialize_with = "texts")]
    pub publishers: Vec<(String, String)>,
    #[serde(deserialize_with = "ceiling")]
    pub requires: Option<Ceiling>,
    #[serde(rename = "signedOnly")]
    signed_only: bool,
    /// Slash commands, which are read only when one is used.
    #[serde(rename = "commands")]
    _commands: Option<de::IgnoredAny>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// A folder or a package, from the project's folder.
    Path(String),
    /// A source with no signature, and the skill's folder in it. Without that, the skill is found by its name.
    Unsigned {
        source: String,
        path: Option<String>,
    },
    Published {
        version: String,
        registry: Option<String>,
    },
}

impl<'de> Deserialize<'de> for Wanted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "expected a range such as `^1.2.0`, a path such as `./skills/x`, `owner/repo`, `{version: …, registry: …}` or `{source: …, path: …}`";
        let (version, registry) = match Value::deserialize(deserializer)? {
            Value::String(path) if path.starts_with(['.', '/']) => return Ok(Self::Path(path)),
            Value::String(source) if source.contains(['/', ':']) => return Ok(Self::Unsigned { source, path: None }),
            Value::Object(mut keys) if keys.contains_key("source") => {
                let path = serde_json::from_value(keys.shift_remove("path").unwrap_or_default());
                return match (keys.shift_remove("source"), path) {
                    (Some(Value::String(source)), Ok(path)) if keys.is_empty() => Ok(Self::Unsigned { source, path }),
                    _ => Err(de::Error::custom(expected)),
                };
            }
            Value::Object(mut keys) => match (keys.shift_remove("version"), keys.shift_remove("registry")) {
                (version, Some(Value::String(registry))) if keys.is_empty() => {
                    (version.unwrap_or_default(), Some(registry))
                }
                (version, None) if keys.is_empty() => (version.unwrap_or_default(), None),
                _ => return Err(de::Error::custom(expected)),
            },
            version => (version, None),
        };
        let version = match version {
            Value::Null => "*".into(),
            Value::String(range) => range,
            Value::Number(major) if major.is_u64() => major.to_string(),
            // YAML has already made 1.1 of 1.10.
            Value::Number(_) => return Err(de::Error::custom("expected text: put the range in quotes")),
            _ => return Err(de::Error::custom(expected)),
        };
        version.parse::<Range>().map_err(|cause| de::Error::custom(format!("{cause}; {expected}")))?;
        Ok(Self::Published { version, registry })
    }
}

/// YAML reads a key whose entries are all commented out as null.
fn skills<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Wanted>, D::Error> {
    let skills: BTreeMap<String, Wanted> = Option::deserialize(deserializer)?.unwrap_or_default();
    match skills.keys().find(|name| !is_valid_name(name)) {
        Some(name) => {
            let name = text::shorten(name, 80);
            Err(de::Error::custom(format!(
                "`{name}` is no skill's name; expected entries such as `word-count: ^1.0.0`"
            )))
        }
        None => Ok(skills),
    }
}

fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, String)>, D::Error> {
    let entries: serde_json::Map<String, Value> = Option::deserialize(deserializer)?.unwrap_or_default();
    let entry = |(name, value): (String, Value)| Some((name, value.as_str()?.to_owned()));
    entries
        .into_iter()
        .map(entry)
        .collect::<Option<_>>()
        .ok_or_else(|| de::Error::custom("expected `name: text` entries"))
}

/// With every entry commented out, it allows nothing rather than everything.
fn ceiling<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Ceiling>, D::Error> {
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

impl Project {
    /// A `skills.yaml` that cannot be read may be another tool's, and forbids nothing.
    pub fn admit(&self, name: &str, installation: &Installation) -> Result<()> {
        if installation.is_unsigned() && self.file().is_ok() { self.check_unsigned(name) } else { Ok(()) }
    }

    pub fn check_unsigned(&self, subject: &str) -> Result<()> {
        if !self.file()?.signed_only {
            return Ok(());
        }
        Err(refused(format!("{subject} has no signature, and {PROJECT_FILE} says `signedOnly`")))
    }

    /// Their names by their keys' ids.
    pub fn publishers(&self) -> Result<BTreeMap<String, String>> {
        let id = |(name, key): &(String, String)| {
            let bad = |cause: String| invalid(format!("{PROJECT_FILE}: cannot use the key of `{name}`: {cause}"));
            let id = match key.trim() {
                id if id.starts_with("sha256:") => {
                    digits(id).map(|_| id.to_owned()).ok_or_else(|| bad("an id has 64 digits, in lower case".into()))?
                }
                pem if pem.starts_with("-----") => PublicKey::from_pem(pem).map_err(bad)?.id(),
                file => PublicKey::read(&self.folder.join(file)).map_err(|error| bad(error.message))?.id(),
            };
            Ok((id, name.clone()))
        };
        self.file()?.publishers.iter().map(id).collect()
    }
}
