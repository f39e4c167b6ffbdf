//! Moving releases to and from each kind of registry.

mod addresses;
mod every_kind;
mod git;
mod hosts;
pub mod mock;
mod oci;
mod own;
mod s3;
pub mod servers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use semver::Version;
use skillcell_contract::{Error, Result};
use skillcell_registry::{MANIFEST, Published, Registry, Release, TARBALL};

use crate::support::*;

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    digest(&SHA256, bytes.as_ref()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn new_folder(world: &World) -> PathBuf {
    tempfile::tempdir_in(world.root.join("work")).unwrap().keep()
}

/// Each has a cache of its own, as on another machine.
fn open(world: &World, address: &str, env: &[(String, String)]) -> Registry {
    let usual = [("PATH".to_owned(), search_path()), ("HOME".to_owned(), world.path("home"))];
    let variables = usual.into_iter().chain(env.iter().cloned());
    let registry = Registry::open_with(address, &world.root, &new_folder(world), variables).unwrap();
    match env.iter().find(|(name, _)| name == "SKILLCELL_REGISTRY_TOKEN") {
        Some((_, token)) => registry.with_token(token.clone()),
        None => registry,
    }
}

/// A release's files, in a folder.
struct Sample {
    name: String,
    version: Version,
    folder: PathBuf,
}

impl Sample {
    /// Like a signed one, each tarball of the same content differs.
    fn new(world: &World, id: &str, content: &str) -> Self {
        let ((name, version), folder) = (id.split_once('@').unwrap(), new_folder(world));
        let tarball = [content.as_bytes(), b"\r\n\0\xff\n$Id$", folder.as_os_str().as_encoded_bytes()].concat();
        let release = Release {
            format: 1,
            name: name.into(),
            version: version.parse().unwrap(),
            description: "Größe".into(),
            digest: format!("sha256:{}", sha256(content)),
            publisher: "ann".into(),
            tarball_sha256: sha256(&tarball),
            tarball_size: tarball.len() as u64,
        };
        let sample = Self { name: name.into(), version: release.version.clone(), folder };
        sample.with(MANIFEST, serde_json::to_vec(&release).unwrap()).with(TARBALL, tarball)
    }

    fn with(self, file: &str, contents: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.folder.join(file), contents).unwrap();
        self
    }

    fn publish(&self, registry: &Registry) -> Result<Published> {
        registry.publish(&self.name, &self.version, &self.folder)
    }

    fn download(&self, world: &World, registry: &Registry) -> Result<Contents> {
        let folder = new_folder(world);
        let outcome = registry.download(&self.name, &self.version, &folder);
        assert!(outcome.is_ok() || folder.read_dir().unwrap().count() == 0, "a failed download left files");
        outcome.map(|()| contents(&folder))
    }

    fn contents(&self) -> Contents {
        contents(&self.folder)
    }
}

/// The manifest, and each other file's hash.
type Contents = (Release, BTreeMap<String, String>);

fn contents(folder: &Path) -> Contents {
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let read = |name: &str| std::fs::read(folder.join(name)).unwrap();
    let hashes = names.filter(|name| name != MANIFEST).map(|name| (name.clone(), sha256(read(&name))));
    (serde_json::from_slice(&read(MANIFEST)).unwrap(), hashes.collect())
}

#[track_caller]
fn versions(registry: &Registry, name: &str) -> Vec<String> {
    registry.versions(name).unwrap().iter().map(Version::to_string).collect()
}

#[track_caller]
fn refused<T>(outcome: Result<T>, code: &str, part: &str) -> Error {
    let error = outcome.err().expect("it succeeded");
    assert_eq!(error.code.as_str(), code, "{error}");
    assert_has(format!("{} {}", error.message, error.hint.as_deref().unwrap_or_default()), part);
    error
}
