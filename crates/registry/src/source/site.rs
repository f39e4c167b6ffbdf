//! A site's well-known index of skills, in its two versions, and plain downloads.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use skillcell_contract::{Error, ErrorCode, Result, is_valid_name};
use url::Url;

use crate::MAX_TARBALL_BYTES;
use crate::download::{read_small, too_large};
use crate::errors::{cannot, malformed, quoted, root_cause, unavailable};
use crate::web::client::{Client, Request, may_lead, refusal, unsafe_lead};

const INDEXES: [&str; 2] = [".well-known/agent-skills/index.json", ".well-known/skills/index.json"];
const SCHEMA: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";
const MAX_DOWNLOADS: usize = 100_000;

/// One skill of an index.
pub struct Offered {
    pub name: String,
    /// Or why it cannot be had.
    pub downloads: Result<Vec<Download>, String>,
}

pub struct Download {
    pub url: Url,
    /// Where it goes in the skill's folder. `None` for an archive of that folder.
    pub path: Option<String>,
    pub digest: Option<String>,
}

#[derive(Deserialize)]
struct Index {
    #[serde(rename = "$schema")]
    schema: Option<String>,
    skills: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", tag = "type")]
enum Artifact {
    SkillMd { url: String, digest: String },
    Archive { url: String, digest: String },
}

/// Its limits hold for all that it downloads together.
#[derive(Default)]
pub struct Downloader {
    client: Client,
    count: usize,
    bytes: u64,
}

impl Downloader {
    fn get(&self, url: &Url) -> Result<Option<impl Read>> {
        let response = self.client.send(Request::new(Method::GET, url.clone()))?;
        match response.status() {
            StatusCode::OK => Ok(Some(response)),
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(None),
            status => Err(refusal(status, url.path(), None, "skillcell sends no credentials to a site.")),
        }
    }

    /// The index under that page, or else the one of its whole site.
    pub fn index(&self, page: &Url) -> Result<Vec<Offered>> {
        let mut places = Vec::from_iter(["", "/"].iter().flat_map(|it| INDEXES.map(|index| format!("{it}{index}"))));
        places.truncate(if page.path() == "/" { 2 } else { 4 });
        let mut error = Error::new(ErrorCode::SkillNotFound, format!("it has no {}", INDEXES[0]))
            .with_hint("For a git repository, start the address with `git+`.");
        for url in places.iter().filter_map(|place| page.join(place).ok()) {
            let response = match self.get(&url) {
                // A site that is served from a bucket answers 403 for a file that it lacks.
                Err(refusal) if refusal.code == ErrorCode::PermissionDenied => {
                    error = refusal;
                    None
                }
                found => found?,
            };
            let Some(response) = response else { continue };
            let bytes = read_small("the index", response)?;
            let text = String::from_utf8_lossy(&bytes);
            // Many sites answer every address with their front page.
            if text.trim_start().starts_with('<') {
                continue;
            }
            let index: Index =
                serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| malformed(&url, error))?;
            if let Some(other) = index.schema.as_ref().filter(|schema| *schema != SCHEMA) {
                return Err(malformed(&url, format_args!("its `$schema`, {other}, is not one that skillcell knows")));
            }
            return Ok(index.skills.iter().map(|entry| offered(entry, &url, index.schema.is_some())).collect());
        }
        Err(error)
    }

    /// False if there is no such file.
    pub fn download(&mut self, url: &Url, to: &Path) -> Result<bool> {
        let Some(response) = self.get(url)? else { return Ok(false) };
        let mut file = File::create(to).map_err(cannot("store a download"))?;
        let copied = io::copy(&mut response.take(MAX_TARBALL_BYTES - self.bytes + 1), &mut file);
        self.bytes +=
            copied.map_err(|cause| unavailable(format!("cannot download {}: {}", url.path(), root_cause(&cause))))?;
        self.count += 1;
        match self.bytes > MAX_TARBALL_BYTES || self.count > MAX_DOWNLOADS {
            true => Err(too_large("the download", MAX_TARBALL_BYTES)),
            false => Ok(true),
        }
    }
}

fn offered(entry: &Value, index: &Url, has_digests: bool) -> Offered {
    let name = entry["name"].as_str().unwrap_or_default();
    let download = |url: Url, path: Option<&str>, digest| match may_lead(index, &url) {
        true => Ok(Download { url, path: path.map(str::to_owned), digest }),
        false => Err(unsafe_lead(&url).message),
    };
    let at = |url: &str| index.join(url).map_err(|error| format!("its `url` is not valid: {error}"));
    let listed = |file: &Value| {
        let (path, mut url) = (file.as_str().ok_or("its `files` must be paths")?, at(name)?);
        url.path_segments_mut().map_err(|()| "it has no address")?.extend(path.split('/'));
        download(url, Some(path), None)
    };
    let downloads = match Artifact::deserialize(entry) {
        _ if !is_valid_name(name) => Err("the index gives it no valid name".into()),
        _ if !has_digests => {
            entry["files"].as_array().map_or(Err("it has no `files`".into()), |it| it.iter().map(listed).collect())
        }
        Ok(Artifact::SkillMd { url, digest }) => {
            at(&url).and_then(|url| Ok(vec![download(url, Some("SKILL.md"), Some(digest))?]))
        }
        Ok(Artifact::Archive { url, digest }) => at(&url).and_then(|url| Ok(vec![download(url, None, Some(digest))?])),
        Err(error) => Err(format!("its entry in the index is not valid: {}", quoted(error))),
    };
    Offered { name: name.to_owned(), downloads }
}
