//! Reads a registry's address, and writes it back in one form. No error repeats it, since it may hold a password.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use skillcell_contract::{Error, Result};
use url::Url;

use crate::errors::{cannot, invalid, quoted};
use crate::oci;

#[derive(Debug, PartialEq)]
pub enum Address {
    Folder(PathBuf),
    /// Its path ends with a slash.
    Http(Url),
    /// A prefix is empty, or ends with a slash.
    S3 {
        bucket: String,
        prefix: String,
    },
    Git {
        remote: String,
        branch: Option<String>,
    },
    Oci {
        host: String,
        prefix: String,
    },
}

fn bad(problem: impl fmt::Display) -> Error {
    invalid(format!("the registry's address {problem}")).with_hint(
        "It is a folder, `https://HOST/PATH`, `s3://BUCKET/PREFIX`, `git+https://HOST/REPOSITORY` or `oci://HOST/PREFIX`.",
    )
}

impl Address {
    pub fn parse(text: &str, base: &Path, home: Option<&Path>) -> Result<Self> {
        if text.trim().is_empty() || text.contains(char::is_control) {
            return Err(bad("is empty, or holds a control character"));
        }
        let (location, branch) = text.split_once('#').map_or((text, None), |(start, end)| (start, Some(end)));
        let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) else {
            return match (text.split('/').next().unwrap_or_default(), home) {
                (start, _) if start.contains('@') && start.contains(':') => git(scp_remote(location)?, branch),
                ("~", Some(home)) => folder(&home.join(text[1..].trim_start_matches('/'))),
                // Or a host with no scheme would be published to as a new folder.
                (start, _) if start.contains(['.', ':']) && !start.starts_with('.') && !base.join(start).exists() => {
                    Err(bad("has no scheme. A new folder starts with `./`"))
                }
                _ => folder(&base.join(text)),
            };
        };
        let scheme = scheme.to_ascii_lowercase();
        let is_git = scheme.starts_with("git+") || location.trim_end_matches('/').ends_with(".git");
        match scheme.strip_prefix("git+").unwrap_or(&scheme) {
            plain @ ("https" | "http" | "file" | "ssh" | "git") if is_git || matches!(plain, "ssh" | "git") => {
                let url = url(&format!("{plain}://{}", rest.split('#').next().unwrap_or_default()))?;
                if url.scheme() == "file" && url.path().trim_matches('/').is_empty() {
                    return Err(bad("does not name a repository"));
                }
                git(url.as_str().trim_end_matches('/').to_owned(), branch)
            }
            "file" => folder(&url(text)?.to_file_path().map_err(|()| bad("names another machine's file"))?),
            "http" | "https" => {
                let mut url = url(text)?;
                url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
                // Tidying the URL may bring `.git` to its end.
                if url.as_str().ends_with(".git/") {
                    Self::parse(url.as_str(), base, home)
                } else {
                    Ok(Self::Http(url))
                }
            }
            "s3" if scheme == "s3" => {
                let (bucket, prefix) = host_and_prefix(rest)?;
                let is_bucket = bucket.starts_with(char::is_alphanumeric) && is_made_of(&bucket, "._-");
                is_bucket.then_some(Self::S3 { bucket, prefix }).ok_or_else(|| bad("does not name a bucket"))
            }
            "oci" if scheme == "oci" => {
                let (host, prefix) = host_and_prefix(rest)?;
                url(&format!("https://{host}"))?;
                if !prefix.split_terminator('/').all(oci::is_path_component) {
                    return Err(bad("has a prefix that is not lower-case words joined by `.`, `_`, `-` or `/`"));
                }
                Ok(Self::Oci { host: host.to_ascii_lowercase(), prefix })
            }
            _ => Err(bad("has an unknown scheme")),
        }
    }
}

fn is_made_of(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn has_credentials() -> Error {
    invalid("the registry's address holds a user name or password").with_hint(
        "Addresses are stored and shown. Use $SKILLCELL_REGISTRY_TOKEN, the AWS variables, `docker login` or git's \
         credential helper.",
    )
}

fn url(text: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|problem| bad(format!("is not a URL: {problem}")))?;
    if url.password().is_some() || !url.username().is_empty() && url.scheme() != "ssh" {
        return Err(has_credentials());
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err(bad("has a `?` or `#` part"));
    }
    let looks_like_option = url.username().starts_with('-') || url.host_str().is_some_and(|host| host.starts_with('-'));
    if looks_like_option || url.scheme() != "file" && !url.has_host() {
        return Err(bad("does not name a host"));
    }
    Ok(url)
}

fn folder(path: &Path) -> Result<Address> {
    let path = std::path::absolute(path).map_err(cannot("find the registry's folder"))?;
    // Links stay as they were written, but only the file system knows where `..` leads from one.
    let mut plain = PathBuf::new();
    for step in path.components() {
        if step != Component::ParentDir {
            plain.push(step);
            continue;
        }
        if plain.is_symlink() {
            plain = plain.canonicalize().map_err(cannot(format!("follow {}", plain.display())))?;
        }
        plain.pop();
    }
    plain.to_str().ok_or_else(|| bad("is not UTF-8"))?;
    Ok(Address::Folder(plain))
}

fn host_and_prefix(text: &str) -> Result<(String, String)> {
    let (host, path) = text.split_once('/').unwrap_or((text, ""));
    if host.contains('@') {
        return Err(has_credentials());
    }
    let steps = path.split('/').filter(|step| !step.is_empty());
    if steps.clone().any(|step| matches!(step, "." | "..")) {
        return Err(bad("has a `.` or `..` in its prefix"));
    }
    Ok((host.to_owned(), steps.map(|step| format!("{step}/")).collect()))
}

/// `user@host:path`.
fn scp_remote(text: &str) -> Result<String> {
    let (login, path) = text.split_once(':').unwrap_or_default();
    let (user, host) = login.split_once('@').ok_or_else(has_credentials)?;
    let is_word = |word: &str| word.starts_with(char::is_alphanumeric) && is_made_of(word, "._-");
    let is_plain = is_word(user) && is_word(host) && !path.is_empty() && !path.starts_with(['-', ':']);
    is_plain.then(|| text.to_owned()).ok_or_else(|| bad("is not `user@host:path`"))
}

pub fn is_branch(name: &str) -> bool {
    let is_step = |step: &str| {
        !step.is_empty() && !step.starts_with(['.', '-']) && !step.ends_with('.') && !step.ends_with(".lock")
    };
    is_made_of(name, "._-/+") && !name.contains("..") && name.split('/').all(is_step)
}

fn git(remote: String, branch: Option<&str>) -> Result<Address> {
    match branch {
        Some(name) if !is_branch(name) => Err(bad(format!("ends with `{}`, which is not a branch", quoted(name)))),
        _ => Ok(Address::Git { remote, branch: branch.map(Into::into) }),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = |text: String| text.trim_end_matches('/').to_owned();
        f.write_str(&match self {
            Self::Folder(path) => path.display().to_string(),
            Self::Http(url) => bare(url.to_string()),
            Self::S3 { bucket, prefix } => bare(format!("s3://{bucket}/{prefix}")),
            Self::Oci { host, prefix } => bare(format!("oci://{host}/{prefix}")),
            Self::Git { remote, branch } => {
                let is_url = remote.split(':').next().is_some_and(|start| !start.contains('@'));
                let branch = branch.as_ref().map(|name| format!("#{name}")).unwrap_or_default();
                format!("{}{remote}{branch}", if is_url { "git+" } else { "" })
            }
        })
    }
}
