//! An OCI registry: a repository for each skill, a tag for each version, and a layer for each file.

mod credentials;
mod names;
mod session;

use std::collections::HashSet;
use std::io::Cursor;
use std::sync::OnceLock;

use reqwest::blocking::Response;
use reqwest::{Method, StatusCode};
use semver::Version;
use serde_json::{Value, json};
use skillcell_contract::{Error, ErrorCode, Result};
use url::Url;

use crate::download::{published, read_small, sha256};
use crate::environment::Environment;
use crate::errors::{malformed, unavailable};
use crate::parcel::{Parcel, Part};
use crate::release::Id;
use crate::web::client::{self, Client, Request, header};
use crate::{Files, Kind, Published, Reader, TARBALL};
pub use names::is_path_component;
use session::Session;

/// Not `application/vnd.agentskills.skill.v1`, which promises a single layer with a SKILL.md in a folder of its name.
const ARTIFACT_TYPE: &str = "application/vnd.skillcell.release.v1";
const IMAGE_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// A registry answers 404 for a tag whose type is not accepted, and we would then write over it.
const ANY_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const TITLE: &str = "org.opencontainers.image.title";
const MAX_PAGES: usize = 1000;

pub struct Oci {
    host: String,
    prefix: String,
    environment: Environment,
    client: Client,
    origin: OnceLock<Url>,
}

impl Kind for Oci {
    fn versions(&self, name: &str) -> Result<Vec<Version>> {
        self.tagged_versions(name, "pull").or_else(|error| match error.code {
            // Docker Hub refuses to let anyone pull from a repository that is yet to be made by its first push.
            ErrorCode::Unauthenticated | ErrorCode::PermissionDenied => {
                self.tagged_versions(name, "pull,push").or(Err(error))
            }
            _ => Err(error),
        })
    }

    fn files<'a>(&'a self, id: Id<'a>) -> Result<Files<'a>> {
        let session = Session::new(self, id.name, "pull")?;
        let layers = layers(&session, id)?;
        Ok(Box::new(move |file| open_layer(&session, &layers, file)))
    }

    fn publish(&self, parcel: &Parcel) -> Result<Published> {
        let (id, session) = (parcel.id(), Session::new(self, parcel.id().name, "pull,push")?);
        let existing = || {
            let (layers, session) = (layers(&session, id)?, &session);
            let files: Files = Box::new(move |file| open_layer(session, &layers, file));
            published(&files, id)?.map(|release| parcel.compare(&release)).transpose()
        };
        if let Some(outcome) = existing()? {
            return Ok(outcome);
        }
        parcel.parts().try_for_each(|part| push_blob(&session, part))?;
        // A tag cannot be written on a condition, so the best that can be done is to look just before and after.
        if let Some(outcome) = existing()? {
            return Ok(outcome);
        }
        let manifest = Part::new("manifest", image_manifest(parcel).to_string().into());
        let (url, headers) = (manifest_url(&session, id), [("content-type", IMAGE_MANIFEST)]);
        session.send(Method::PUT, &url, &headers, Some(&manifest))?.ok_or_else(no_repository)?;
        existing().map(|_| Published::New)
    }
}

fn is_docker_hub(host: &str) -> bool {
    matches!(host, "docker.io" | "index.docker.io" | "registry-1.docker.io")
}

impl Oci {
    pub fn new(host: String, prefix: String, environment: Environment) -> Self {
        Self { host, prefix, environment, client: Client::default(), origin: OnceLock::new() }
    }

    fn tagged_versions(&self, name: &str, actions: &str) -> Result<Vec<Version>> {
        let session = Session::new(self, name, actions)?;
        let (mut url, mut seen, mut versions) = (session.url("tags/list"), HashSet::new(), Vec::new());
        while seen.len() < MAX_PAGES && seen.insert(url.clone()) {
            let Some(response) = session.send(Method::GET, &url, &[], None)? else {
                return if seen.len() == 1 { Ok(versions) } else { Err(unavailable("a page of its tags is missing")) };
            };
            let next = next_page(&response);
            let page = read_json("the list of tags", response)?;
            let tags = page["tags"].as_array().into_iter().flatten();
            versions.extend(tags.filter_map(|tag| names::version(tag.as_str()?)));
            let Some(next) = next else { return Ok(versions) };
            url = next;
        }
        Err(malformed("the list of tags", "it has no end"))
    }

    fn origin(&self) -> Result<Url> {
        if let Some(origin) = self.origin.get() {
            return Ok(origin.clone());
        }
        let host = if is_docker_hub(&self.host) { "registry-1.docker.io" } else { &self.host };
        let url = |scheme| Url::parse(&format!("{scheme}://{host}/v2/")).map_err(|problem| malformed(host, problem));
        let plain = url("http")?;
        // A server that speaks TLS answers plain HTTP with 400.
        let is_plain = client::is_loopback(&plain)
            && self.client.send(Request::new(Method::GET, plain.clone()))?.status() != StatusCode::BAD_REQUEST;
        let origin = if is_plain { plain } else { url("https")? };
        Ok(self.origin.get_or_init(|| origin).clone())
    }
}

fn read_json(what: &str, response: Response) -> Result<Value> {
    serde_json::from_slice(&read_small(what, response)?).map_err(|problem| malformed(what, problem))
}

fn next_page(response: &Response) -> Option<Url> {
    let links = header(response, "link")?.split('<').filter_map(|link| link.split_once('>'));
    response.url().join(links.into_iter().find(|(_, about)| about.contains("next"))?.0).ok()
}

fn manifest_url(session: &Session, id: Id) -> Url {
    session.url(&format!("manifests/{}", names::tag(id.version)))
}

/// Empty if there is no such tag.
fn layers(session: &Session, id: Id) -> Result<Vec<Value>> {
    let found = session.send(Method::GET, &manifest_url(session, id), &[("accept", ANY_MANIFEST)], None)?;
    match found.map(|response| read_json("the OCI manifest", response)).transpose()? {
        Some(manifest) if manifest["artifactType"] == ARTIFACT_TYPE => {
            Ok(manifest["layers"].as_array().cloned().unwrap_or_default())
        }
        Some(_) => Err(malformed(id, "its tag holds something other than a skillcell release")),
        None => Ok(Vec::new()),
    }
}

fn open_layer(session: &Session, layers: &[Value], file: &str) -> Result<Option<Reader>> {
    let Some(layer) = layers.iter().find(|layer| layer["annotations"][TITLE] == file) else { return Ok(None) };
    let hash = layer["digest"].as_str().and_then(|digest| digest.strip_prefix("sha256:"));
    let hash = hash.filter(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let hash = hash.ok_or_else(|| malformed(format!("the layer `{file}`"), "it has no SHA-256"))?;
    let blob = session.send(Method::GET, &session.url(&format!("blobs/sha256:{hash}")), &[], None)?;
    let blob = blob.ok_or_else(|| unavailable(format!("the layer `{file}` is missing")))?;
    if file == TARBALL {
        return Ok(Some(Box::new(blob)));
    }
    match read_small(file, blob)? {
        bytes if sha256(&bytes) == hash => Ok(Some(Box::new(Cursor::new(bytes)))),
        _ => Err(Error::new(ErrorCode::SignatureInvalid, format!("the layer `{file}` does not match its digest"))),
    }
}

fn no_repository() -> Error {
    Error::new(ErrorCode::ServiceUnavailable, "it takes no uploads under this name")
        .with_hint("Some registries need a repository to be created first.")
}

fn push_blob(session: &Session, part: &Part) -> Result<()> {
    let digest = format!("sha256:{}", part.sha256);
    if session.send(Method::HEAD, &session.url(&format!("blobs/{digest}")), &[], None)?.is_some() {
        return Ok(());
    }
    let started = session.send(Method::POST, &session.url("blobs/uploads/"), &[("content-length", "0")], None)?;
    let url = client::location(&started.ok_or_else(no_repository)?);
    let mut url = url.ok_or_else(|| malformed("the start of an upload", "it has no location"))?;
    url.query_pairs_mut().append_pair("digest", &digest);
    let stored = session.send(Method::PUT, &url, &[("content-type", "application/octet-stream")], Some(part))?;
    stored.map(drop).ok_or_else(|| unavailable("it lost the upload"))
}

fn image_manifest(parcel: &Parcel) -> Value {
    let describe = |kind: &str, part: &Part| json!({ "mediaType": kind, "digest": format!("sha256:{}", part.sha256), "size": part.size });
    let layer = |part: &Part| {
        let mut layer = describe(&format!("application/vnd.skillcell.{}.v1", part.name), part);
        layer["annotations"] = json!({ TITLE: part.name });
        layer
    };
    json!({
        "schemaVersion": 2,
        "mediaType": IMAGE_MANIFEST,
        "artifactType": ARTIFACT_TYPE,
        "config": describe(&format!("{ARTIFACT_TYPE}+json"), &parcel.manifest),
        "layers": parcel.parts().map(layer).collect::<Value>(),
        "annotations": { "org.opencontainers.image.version": parcel.release.version },
    })
}
