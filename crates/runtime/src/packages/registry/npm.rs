//! The user's `.npmrc` files and `npm_config_` variables. Never the skill's, or the workspace's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use skillcell_contract::Result;
use url::{Position, Url};

use super::{Registry, local_path, read_settings, variables};
use crate::packages::step::prefix_of;

const PUBLIC: &str = "https://registry.npmjs.org/";
/// By itself, npm waits 70 seconds to say that a registry is down.
const DEFAULTS: [(&str, &str); 3] =
    [("registry", PUBLIC), ("fetch-retry-mintimeout", "500"), ("fetch-retry-factor", "4")];
/// Besides registries, credentials and certificates. Others say where to install, or name programs to run.
const PASSED: &[&str] = &[
    "before",
    "ca",
    "ca[]",
    "fetch-retries",
    "fetch-retry-factor",
    "fetch-retry-maxtimeout",
    "fetch-retry-mintimeout",
    "fetch-timeout",
    "legacy-peer-deps",
    "maxsockets",
    "min-release-age",
    "offline",
    "replace-registry-host",
    "strict-ssl",
];

pub(in crate::packages) struct NpmSettings {
    pub registry: Registry,
    /// With the credentials.
    pub npmrc: String,
    pub ignores_scripts: bool,
}

impl NpmSettings {
    pub fn read(node: &Path) -> Result<Self> {
        let spelt = |key: String| if key.starts_with("//") { key } else { key.to_lowercase().replace('_', "-") };
        let passed: BTreeMap<_, _> = variables("npm_config_").map(|(key, value)| (spelt(key), value)).collect();
        let named = |key: &str| passed.get(key).map(|path| local_path(path));
        let prefix = named("prefix").or_else(|| prefix_of(node)).unwrap_or_default();
        let global =
            named("globalconfig").map_or_else(|| vec!["/etc/npmrc".into(), prefix.join("etc/npmrc")], |it| vec![it]);
        let files: Vec<PathBuf> =
            global.into_iter().chain([named("userconfig").unwrap_or_else(|| local_path("~/.npmrc"))]).collect();
        // For npm too, the last of two lines with one key counts.
        let mut settings = Vec::from(DEFAULTS.map(|(key, value)| (key.to_owned(), value.to_owned())));
        for file in files {
            settings.extend(read_settings(&file)?.lines().filter_map(setting));
        }
        settings.extend(passed);
        let last: BTreeMap<_, _> = settings.iter().cloned().collect();

        let (mut registry, mut npmrc) = (Registry::new()?, String::new());
        for (key, mut value) in settings.into_iter().filter(|(key, value)| key.ends_with("[]") || last[key] == *value) {
            match key.rsplit(':').next().unwrap_or_default() {
                "registry" => npmrc.extend(registry.admit(&value)?.as_ref().and_then(login)),
                "certfile" | "keyfile" => value = registry.admit_file(&value),
                _ if key.starts_with("//") => registry.credentials.extend(key.contains(":_").then(|| value.clone())),
                _ if PASSED.contains(&key.as_str()) => {}
                _ => continue,
            }
            // npm reads a quoted value as JSON, so `;` and `#` in it start no comment.
            npmrc += &format!("{key}={}\n", serde_json::Value::from(value));
        }
        // npm passes over one that is not there.
        registry.authorities = last.get("cafile").map(|path| local_path(path)).filter(|file| file.exists());
        // Mirrors often leave the public registry's URLs in what they serve. Lock files have them too.
        registry.admit(PUBLIC)?;
        Ok(Self { registry, npmrc, ignores_scripts: last.get("ignore-scripts").is_some_and(|value| value == "true") })
    }
}

/// npm gives the password in a registry's URL to no other URL, and so not to its archives'.
fn login(url: &Url) -> Option<String> {
    let pair: Vec<u8> = percent_decode_str(&format!("{}:{}", url.username(), url.password()?)).collect();
    Some(format!("//{}/:_auth=\"{}\"\n", &url[Position::BeforeHost..Position::AfterPort], STANDARD.encode(pair)))
}

fn setting(line: &str) -> Option<(String, String)> {
    let line = Some(line.trim()).filter(|line| !line.is_empty() && !line.starts_with([';', '#', '[']))?;
    let (key, value) = line.split_once('=').map_or((line, "true"), |(key, value)| (key.trim(), value.trim()));
    let quoted = serde_json::from_str::<String>(value)
        .ok()
        .or_else(|| Some(value.strip_prefix('\'')?.strip_suffix('\'')?.into()));
    let value = quoted.unwrap_or_else(|| unescaped(value).trim().to_owned());
    Some((expand(key), expand(&value))).filter(|(_, value)| !value.is_empty())
}

/// Up to a comment. `npm config set` writes a value's own `;` and `#` after a backslash.
fn unescaped(value: &str) -> String {
    let mut characters = value.chars().peekable();
    let next = || match characters.next()? {
        ';' | '#' => None,
        '\\' => characters.next_if(|next| r"\;#".contains(*next)).or(Some('\\')),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}

/// `${NAME}` stays as it is if there is no such variable, and `${NAME?}` becomes nothing.
fn expand(text: &str) -> String {
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, part| {
        let filled = part.split_once('}').and_then(|(name, rest)| {
            let value = std::env::var(name.trim_end_matches('?')).ok().or(name.ends_with('?').then(String::new));
            Some(value? + rest)
        });
        done + &filled.unwrap_or_else(|| format!("${{{part}"))
    })
}

#[test]
fn an_escaped_comment_sign_is_part_of_the_value() {
    assert_eq!(setting(r"//a.test/:_authToken = a\#b\;c\d\\ # mine").unwrap().1, r"a#b;c\d\");
}
