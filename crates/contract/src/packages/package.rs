//! One package to install, in a form that neither pip nor npm can read as anything else.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::RuntimeKind;
use crate::text::shorten;

const MAX_BYTES: usize = 2048;
const PYTHON_ARCHIVES: [&str; 3] = [".whl", ".tar.gz", ".zip"];
const NPM_ARCHIVES: [&str; 3] = [".tgz", ".tar.gz", ".tar"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    Npm,
    Python,
}

impl Ecosystem {
    pub fn of(runtime: RuntimeKind) -> Option<Self> {
        match runtime {
            RuntimeKind::Node => Some(Self::Npm),
            RuntimeKind::Python => Some(Self::Python),
            RuntimeKind::Shell | RuntimeKind::Native | RuntimeKind::Wasm | RuntimeKind::Workflow => None,
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "npm" | "node" => Some(Self::Npm),
            "pypi" | "pip" | "python" => Some(Self::Python),
            _ => None,
        }
    }

    /// What marks a package as this ecosystem's, in a skill that has another or none.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Npm => "npm:",
            Self::Python => "pypi:",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A range of versions, which is empty for any.
    Registry(String),
    Url(String),
    /// A file of the skill, from the folder of the file that names it.
    Archive(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Package {
    pub ecosystem: Ecosystem,
    /// A Python name is normalised.
    pub name: String,
    pub origin: Origin,
    /// Python's, with their brackets.
    pub extras: String,
    /// Python's condition, such as `python_version < "3.11"`.
    pub marker: String,
    /// Python's, as `sha256:…`.
    pub hashes: Vec<String>,
    /// npm goes on without it if it does not install.
    pub is_optional: bool,
}

impl Package {
    fn new(ecosystem: Ecosystem, name: String, origin: Origin) -> Self {
        let (extras, marker, hashes) = Default::default();
        Self { ecosystem, name, origin, extras, marker, hashes, is_optional: false }
    }

    /// Reads `requests>=2`, `lodash@^4`, or either after `pypi:` or `npm:`.
    pub fn parse(text: &str, usual: Option<Ecosystem>) -> Result<Self, String> {
        let prefixed = text.split_once(':').and_then(|(prefix, rest)| Some((Ecosystem::named(prefix)?, rest)));
        let Some((ecosystem, text)) = prefixed.or(usual.map(|usual| (usual, text))) else {
            let text = shorten(text, 100);
            return Err(format!("cannot tell which registry has `{text}`: write `npm:{text}` or `pypi:{text}`"));
        };
        let text = text.trim();
        let at = text.char_indices().skip(1).find(|(_, c)| *c == '@').map(|(at, _)| (&text[..at], &text[at + 1..]));
        match (ecosystem, at) {
            (Ecosystem::Npm, None) => Self::npm(text, ""),
            (Ecosystem::Npm, Some((name, range))) => Self::npm(name, range),
            (Ecosystem::Python, Some((name, range))) if !text.contains('/') && !is_python_archive(range) => {
                Self::python_range(name, range)
            }
            (Ecosystem::Python, _) => Self::python(text),
        }
    }

    pub(crate) fn npm(name: &str, range: &str) -> Result<Self, String> {
        let (range, shown) = (range.trim(), format!("{name}@{range}"));
        check_text(&shown)?;
        if !is_npm_name(name) {
            return Err(format!("`{name}` is not the name of an npm package"));
        }
        let is_range = |text: &str| !text.contains([':', '/', '\\']) && !text.starts_with('.');
        let is_alias = |alias: &str| match alias.rsplit_once('@').filter(|(name, _)| !name.is_empty()) {
            Some((name, range)) => is_npm_name(name) && is_range(range),
            None => is_npm_name(alias),
        };
        let path = range.strip_prefix("file:").unwrap_or(range);
        let is_repository =
            range.split(['#', '?']).next().is_some_and(|url| url.trim_end_matches('/').ends_with(".git"));
        let origin = if is_url(range) && !is_repository {
            Origin::Url(range.to_owned())
        } else if !path.contains(':') && NPM_ARCHIVES.iter().any(|end| path.ends_with(end)) {
            archive(path)?
        } else if is_range(range) || range.strip_prefix("npm:").is_some_and(is_alias) {
            Origin::Registry(if range == "*" { String::new() } else { range.to_owned() })
        } else {
            return Err(format!("`{shown}` is neither a version range, nor the URL or path of an archive"));
        };
        Ok(Self::new(Ecosystem::Npm, name.to_owned(), origin))
    }

    /// Reads a requirement (PEP 508), or the URL or path of an archive. The installer checks versions and markers.
    pub fn python(text: &str) -> Result<Self, String> {
        check_text(text)?;
        let invalid = || format!("`{text}` is not a requirement such as `requests>=2.31`");
        let (head, marker) = text.split_once(';').unwrap_or((text, ""));
        let (head, marker) = (head.trim(), marker.trim());
        let (name, rest) = head.split_at(head.find(|c| !is_name_character(c)).unwrap_or(head.len()));
        let (extras, rest) = match rest.trim_start() {
            rest if rest.starts_with('[') => rest.split_at(rest.find(']').ok_or_else(invalid)? + 1),
            rest => ("", rest),
        };
        let (name, origin) = match rest.trim_start().strip_prefix('@') {
            Some(place) => (name, python_place(place.trim())?),
            None if head.contains('/') || is_python_archive(head) => {
                let place = python_place(head)?;
                let unnamed = || format!("`{head}` does not say which package it is: write `NAME @ {head}`");
                (name_in_place(head).ok_or_else(unnamed)?, place)
            }
            None => (name, Origin::Registry(rest.replace([' ', '\t', '(', ')'], ""))),
        };
        let only = |text: &str, signs: &str| text.chars().all(|c| is_name_character(c) || signs.contains(c));
        let is_range = |range: &str| range.is_empty() || range.starts_with(['<', '>', '=', '!', '~']);
        let is_sound = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && only(name, "")
            && only(extras, "[], ")
            && only(marker, "<>=!~()'\"*+, \t")
            && !marker.split_whitespace().any(|word| word.starts_with('-'))
            && !matches!(&origin, Origin::Registry(range) if !is_range(range) || !only(range, "<>=!~,*+"));
        let package = Self::new(Ecosystem::Python, Self::python_name(name), origin);
        is_sound.then(|| Self { extras: extras.replace(' ', ""), marker: marker.into(), ..package }).ok_or_else(invalid)
    }

    /// The one spelling of a Python package's name (PEP 503).
    pub fn python_name(name: &str) -> String {
        name.split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-").to_ascii_lowercase()
    }

    /// As `--with` takes it, for a skill whose packages come from `usual`.
    pub fn spelt_for(&self, usual: Option<Ecosystem>) -> String {
        format!("{}{self}", if usual == Some(self.ecosystem) { "" } else { self.ecosystem.prefix() })
    }
}

/// Without its hashes.
impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.extras)?;
        match (self.ecosystem, &self.origin) {
            (_, Origin::Registry(range)) if range.is_empty() => Ok(()),
            (Ecosystem::Python, Origin::Registry(range)) => f.write_str(range),
            (Ecosystem::Python, Origin::Url(place) | Origin::Archive(place)) => write!(f, " @ {place}"),
            (Ecosystem::Npm, Origin::Archive(path)) => write!(f, "@file:{path}"),
            (Ecosystem::Npm, Origin::Registry(wanted) | Origin::Url(wanted)) => write!(f, "@{wanted}"),
        }?;
        if self.marker.is_empty() { Ok(()) } else { write!(f, " ; {}", self.marker) }
    }
}

impl Serialize for Package {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.spelt_for(None))
    }
}

/// pip would put the value of a variable in place of `${NAME}`, and join a line that ends in `\` to the next.
pub(super) fn check_text(text: &str) -> Result<(), String> {
    if text.len() > MAX_BYTES {
        return Err(format!("`{}` is longer than the limit of {MAX_BYTES} bytes", shorten(text, 100)));
    }
    match text.chars().find(|c| !(c.is_ascii_graphic() || matches!(c, ' ' | '\t')) || matches!(c, '$' | '\\')) {
        Some(c) => Err(format!("`{}` cannot have {c:?} in it", text.escape_debug())),
        None => Ok(()),
    }
}

pub(super) fn is_url(text: &str) -> bool {
    (text.starts_with("https://") || text.starts_with("http://")) && !text.contains([' ', '\t'])
}

pub(super) fn is_python_archive(name: &str) -> bool {
    PYTHON_ARCHIVES.iter().any(|end| name.ends_with(end))
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn is_npm_name(name: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with(['.', '-']) && part.chars().all(is_name_character);
    match name.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').is_some_and(|(scope, name)| is_part(scope) && is_part(name)),
        None => is_part(name),
    }
}

fn archive(path: &str) -> Result<Origin, String> {
    let path = path.trim_start_matches("./");
    let is_inside = path.split('/').all(|step| !["", ".."].contains(&step)) && !path.contains([' ', '\t', ':', '#']);
    is_inside.then(|| Origin::Archive(path.to_owned())).ok_or_else(|| format!("`{path}` is not a file of the skill"))
}

fn python_place(place: &str) -> Result<Origin, String> {
    if is_url(place.strip_prefix("git+").unwrap_or(place)) {
        Ok(Origin::Url(place.to_owned()))
    } else if is_python_archive(place) {
        archive(place.strip_prefix("file:").unwrap_or(place))
    } else {
        Err(format!("`{place}` is neither an http or https URL, nor a wheel or source archive"))
    }
}

fn name_in_place(place: &str) -> Option<&str> {
    let (path, fragment) = place.split_once('#').unwrap_or((place, ""));
    let file = path.rsplit('/').next().filter(|file| is_python_archive(file));
    let in_file =
        file.and_then(|file| if file.ends_with(".whl") { file.split_once('-') } else { file.rsplit_once('-') });
    fragment.split('&').find_map(|part| part.strip_prefix("egg=")).or(in_file.map(|(name, _)| name))
}
