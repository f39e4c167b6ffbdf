//! An S3 bucket with the folder's layout. Writes are conditional, so no publisher undoes another's.

pub mod objects;
mod settings;

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::blocking::Response;
use reqwest::{Method, StatusCode};
use rusty_s3::S3Action;
use semver::Version;
use skillcell_contract::{Error, ErrorCode, Result};
use url::Url;

use crate::download::{published, read_small, sha256};
use crate::environment::Environment;
use crate::errors::{invalid, unavailable};
use crate::index::Index;
use crate::parcel::{Parcel, Part};
use crate::release::Id;
use crate::web::client::{self, Client, Request, header};
use crate::web::site::{self, Site};
use crate::{Files, Kind, MANIFEST, Published, TARBALL};
use settings::Settings;

const SIGNATURE_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// Each round that is lost is another publisher's success.
const MAX_INDEX_ROUNDS: u32 = 50;
const IF_ABSENT: (&str, &str) = ("if-none-match", "*");
/// A tarball says whose it is, so that a publish that was cut short can be finished.
const CLAIM: &str = "x-amz-meta-claim";
const SHA256: &str = "x-amz-meta-sha256";
const CREDENTIALS: &str =
    "Set $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY, or $AWS_PROFILE, to keys for this bucket.";

pub struct Bucket {
    name: String,
    prefix: String,
    environment: Environment,
    settings: OnceLock<Result<Settings>>,
    client: Client,
}

impl Kind for Bucket {
    fn versions(&self, name: &str) -> Result<Vec<Version>> {
        site::versions(self, name)
    }

    fn files<'a>(&'a self, id: Id<'a>) -> Result<Files<'a>> {
        Ok(site::files(self, id))
    }

    fn publish(&self, parcel: &Parcel) -> Result<Published> {
        let id = parcel.id();
        let existing = || published(&self.files(id)?, id)?.map(|release| parcel.compare(&release)).transpose();
        let outcome = match existing()? {
            Some(outcome) => outcome,
            None if self.put_release(parcel)? => Published::New,
            None => existing()?.ok_or_else(|| unavailable(format!("{id} is being published by someone else")))?,
        };
        self.add_to(&Index::of_versions(id.name), &id.version.to_string())?;
        self.add_to(&Index::of_names(), id.name)?;
        Ok(outcome)
    }
}

impl Site for Bucket {
    fn get(&self, path: &str) -> Result<Option<Response>> {
        let response = self.send(Method::GET, path, &[], None)?;
        match response.status() {
            StatusCode::OK => Ok(Some(response)),
            _ => refusal(path, response).map_or(Ok(None), Err),
        }
    }
}

impl Bucket {
    pub fn new(name: String, prefix: String, environment: Environment) -> Self {
        Self { name, prefix, environment, settings: OnceLock::new(), client: Client::default() }
    }

    /// The first tarball claims the version, and the manifest completes it. False if another's manifest came first.
    fn put_release(&self, parcel: &Parcel) -> Result<bool> {
        let (id, path) = (parcel.id(), parcel.id().path(TARBALL));
        let claim = sha256(format!("{}\n{}", parcel.release.digest, parcel.release.publisher));
        let look = || self.send(Method::HEAD, &path, &[], None);
        let mut tarball = look()?;
        if tarball.status() != StatusCode::OK {
            self.put(&path, &[IF_ABSENT, (CLAIM, &claim), (SHA256, &parcel.tarball.sha256)], &parcel.tarball)?;
            tarball = look()?;
        }
        let size = header(&tarball, "content-length").and_then(|size| size.parse().ok());
        let manifest = match (tarball.status(), header(&tarball, CLAIM), header(&tarball, SHA256).zip(size)) {
            (StatusCode::OK, Some(found), Some((hash, size))) if found == claim => parcel.manifest_for(hash, size)?,
            (StatusCode::OK, ..) => {
                return Err(invalid(format!("someone began to publish {id} with other content"))
                    .with_hint(format!("Raise the version, or remove {} if they gave up.", id.folder())));
            }
            _ => return Err(failure(&path, tarball)),
        };
        for part in &parcel.beside {
            // The claim is ours, and these may be newer than those of an attempt that was cut short.
            self.put(&id.path(part.name), &[], part)?;
        }
        self.put(&id.path(MANIFEST), &[IF_ABSENT], &manifest)
    }

    fn add_to(&self, index: &Index, entry: &str) -> Result<()> {
        for round in 0..MAX_INDEX_ROUNDS {
            let response = self.get(&index.path)?;
            let tag = response.as_ref().and_then(|response| header(response, "etag")).map(str::to_owned);
            let entries = response.map(|response| index.parse(&read_small(&index.path, response)?)).transpose()?;
            let entries = entries.unwrap_or_default();
            if entries.iter().any(|other| other == entry) {
                return Ok(());
            }
            let part = Part::new("index.json", index.write(entries.iter().map(String::as_str).chain([entry])));
            let condition = tag.as_deref().map_or(IF_ABSENT, |tag| ("if-match", tag));
            if self.put(&index.path, &[condition, ("cache-control", "no-cache")], &part)? {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(5) * round);
        }
        Err(unavailable(format!("{} keeps changing", index.path)))
    }

    /// False if the condition did not hold.
    fn put(&self, path: &str, headers: &[(&str, &str)], part: &Part) -> Result<bool> {
        let kind = if part.name == TARBALL { "application/octet-stream" } else { "application/json" };
        let response = self.send(Method::PUT, path, &[headers, &[("content-type", kind)]].concat(), Some(part))?;
        match response.status() {
            status if status.is_success() => Ok(true),
            StatusCode::PRECONDITION_FAILED => Ok(false),
            StatusCode::CONFLICT => Err(unavailable(format!("someone else is writing {path}"))),
            _ => Err(failure(path, response)),
        }
    }

    fn settings(&self) -> Result<&Settings> {
        self.settings.get_or_init(|| Settings::find(&self.name, &self.environment)).as_ref().map_err(Error::clone)
    }

    fn send(&self, method: Method, path: &str, headers: &[(&str, &str)], part: Option<&Part>) -> Result<Response> {
        let Settings { bucket, credentials } = self.settings()?;
        let (key, credentials) = (format!("{}{path}", self.prefix), credentials.as_ref());
        let url = match method {
            Method::PUT => sign(bucket.put_object(credentials, &key), headers),
            Method::DELETE => sign(bucket.delete_object(credentials, &key), headers),
            Method::HEAD => sign(bucket.head_object(credentials, &key), headers),
            _ => sign(bucket.get_object(credentials, &key), headers),
        };
        let body = part.map(|part| part.open().map(|content| (content, part.size))).transpose()?;
        self.client.send(Request { headers: headers.to_vec(), body, ..Request::new(method, url) })
    }
}

fn sign<'a>(mut action: impl S3Action<'a>, headers: &[(&'a str, &'a str)]) -> Url {
    headers.iter().for_each(|(name, value)| action.headers_mut().insert(*name, *value));
    action.sign(SIGNATURE_LIFETIME)
}

fn failure(path: &str, response: Response) -> Error {
    refusal(path, response).unwrap_or_else(|| unavailable(format!("{path} is missing")))
}

/// `None` if there is no such key. The rest of S3's answer may repeat the request's credentials, so only its code is told.
fn refusal(path: &str, response: Response) -> Option<Error> {
    let (status, region) = (response.status(), header(&response, "x-amz-bucket-region").map(str::to_owned));
    let answer = client::excuse(response);
    let element = |name: &str| Some(answer.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let error = client::refusal(status, path, element("Code"), CREDENTIALS);
    Some(match element("Code") {
        Some("NoSuchBucket") => unavailable("there is no such bucket"),
        _ if status == StatusCode::NOT_FOUND => return None,
        Some("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken") => {
            Error { code: ErrorCode::Unauthenticated, ..error }.with_hint(CREDENTIALS)
        }
        Some("PermanentRedirect" | "AuthorizationQueryParametersError") => {
            let region = region.as_deref().or(element("Region")).unwrap_or("the bucket's region");
            error.with_hint(format!("Set $AWS_REGION to {}.", crate::errors::quoted(region)))
        }
        // It comes with the status 400.
        Some("RequestTimeout") => Error { retryable: true, ..error },
        _ => error,
    })
}
