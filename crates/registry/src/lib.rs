//! Moves releases to and from registries: a folder, an S3 bucket, an HTTP host, a git repository or an OCI registry.
//!
//! It knows nothing of signatures or of what a tarball holds. Every call blocks, so none may be made in async code.

mod address;
mod download;
mod environment;
mod errors;
mod folder;
mod git;
mod index;
mod oci;
mod parcel;
mod release;
mod s3;
mod served;
pub mod source;
mod web;

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use semver::Version;
use skillcell_contract::Result;

use address::Address;
use environment::Environment;
pub use errors::root_cause;
use parcel::Parcel;
pub use release::Release;
use release::{Id, check_name};
pub use s3::objects::{Object, Objects};
pub use served::{FILES_HEADER, Served};
pub use skillcell_contract::release_files::{BESIDE, MAX_FILE_BYTES, TARBALL};

pub const MANIFEST: &str = "manifest.json";

pub const MAX_TARBALL_BYTES: u64 = 2 << 30;

/// How long a registry may stay silent.
const STALL: Duration = Duration::from_secs(30);
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

pub struct Registry {
    address: String,
    kind: Box<dyn Kind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Published {
    New,
    Already,
}

type Reader = Box<dyn Read>;

/// Opens a file of one release by its name. `None` means that it is plainly absent.
type Files<'a> = Box<dyn Fn(&str) -> Result<Option<Reader>> + 'a>;

/// Any call may be made again after a retryable error.
trait Kind: Send + Sync {
    fn versions(&self, name: &str) -> Result<Vec<Version>>;
    fn files<'a>(&'a self, id: Id<'a>) -> Result<Files<'a>>;
    fn publish(&self, parcel: &Parcel) -> Result<Published>;
    fn set_token(&mut self, _token: String) {}
    fn retry_pauses(&self) -> &[Duration] {
        &RETRY_PAUSES
    }
}

impl Registry {
    /// Reaches nothing yet. `cache` is a private folder for clones, and a relative path starts from `base`.
    pub fn open(address: &str, base: &Path, cache: &Path) -> Result<Self> {
        Self::open_with(address, base, cache, std::env::vars_os())
    }

    /// Finds credentials by these variables, and gives them to `git` and credential helpers, in place of the process's.
    pub fn open_with(
        address: &str,
        base: &Path,
        cache: &Path,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self> {
        let environment = Environment(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        let parsed = Address::parse(address, base, environment.path("HOME").as_deref())?;
        let address = parsed.to_string();
        let kind: Box<dyn Kind> = match parsed {
            Address::Folder(path) => Box::new(folder::Folder(path)),
            Address::Http(url) => Box::new(web::Host::new(url)),
            Address::S3 { bucket, prefix } => Box::new(s3::Bucket::new(bucket, prefix, environment)),
            Address::Git { remote, branch } => Box::new(git::Repository::new(remote, branch, cache, environment)?),
            Address::Oci { host, prefix } => Box::new(oci::Oci::new(host, prefix, environment)),
        };
        Ok(Self { address, kind })
    }

    /// A bearer token for an `http(s)://` registry. Other kinds ignore it. It goes only to that origin, and over plain
    /// HTTP only to loopback.
    pub fn with_token(mut self, token: String) -> Self {
        self.kind.set_token(token);
        self
    }

    /// Canonical and absolute, with no credentials.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Ascending, and empty if the registry has no such skill.
    pub fn versions(&self, name: &str) -> Result<Vec<Version>> {
        check_name(name)?;
        let mut versions = self.retrying(|| self.kind.versions(name))?;
        versions.sort();
        versions.dedup();
        Ok(versions)
    }

    /// Writes the release's files into an empty folder, which a failure leaves empty.
    pub fn download(&self, name: &str, version: &Version, folder: &Path) -> Result<()> {
        let id = Id::new(name, version)?;
        self.retrying(|| download::download(&self.kind.files(id)?, id, folder))
    }

    /// Publishes a folder of the shape that `download` writes. A published version never changes.
    pub fn publish(&self, name: &str, version: &Version, folder: &Path) -> Result<Published> {
        let parcel = Parcel::read(Id::new(name, version)?, folder)?;
        self.retrying(|| self.kind.publish(&parcel))
    }

    fn retrying<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        let mut pauses = self.kind.retry_pauses().iter().copied();
        loop {
            let started = Instant::now();
            let mut error = match attempt() {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            match pauses.next().filter(|_| error.retryable && started.elapsed() < STALL) {
                Some(pause) => std::thread::sleep(pause),
                None => {
                    error.message = format!("registry {}: {}", self.address, error.message);
                    return Err(error);
                }
            }
        }
    }
}
