//! Where secrets' values come from: the environment, a mounted folder, or skillcell's own store.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skillcell_contract::folders::sync_folder_of;
use skillcell_contract::{Error, ErrorCode, Result, Secret, SecretRequest, invalid, text};
use skillcell_policy::mounted_secrets;

use crate::home::draft_of;

const FORMAT_VERSION: u32 = 1;

/// One file for each secret, readable by its owner alone. The values are not encrypted.
pub struct Secrets {
    folder: PathBuf,
}

/// In the order in which they are asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretSource {
    Environment,
    Mounted,
    Stored,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    format: u32,
    value: String,
}

impl Secrets {
    pub fn in_home(home: &Path) -> Self {
        Self { folder: home.join("secrets") }
    }

    /// Reads a value as people pipe or save it, without the line end that editors and `echo` add.
    pub fn read_value(source: impl Read) -> io::Result<String> {
        let mut bytes = Vec::new();
        // Enough to tell that it is too large, in any encoding.
        source.take(4 * Secret::MAX_BYTES as u64).read_to_end(&mut bytes)?;
        let value =
            text::decode(&bytes).map_err(|_| io::Error::other("it is not text; encode it, as with `base64`"))?;
        Ok(value.trim_end_matches(['\r', '\n']).to_owned())
    }

    pub fn set(&self, name: &str, value: String) -> Result<()> {
        let file = self.file(name)?;
        Secret::check_value(&value).map_err(|problem| invalid(format!("nothing was stored: the value {problem}")))?;
        let store = || draft_of(&file, &serde_json::to_vec(&Stored { format: FORMAT_VERSION, value })?)?.commit();
        store().map_err(|error| Error::unexpected(format_args!("write {}", file.display()), error))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let file = self.file(name)?;
        std::fs::remove_file(&file).and_then(|()| sync_folder_of(&file)).map_err(|error| match error.kind() {
            ErrorKind::NotFound => invalid(format!("no stored secret is called `{name}`")),
            _ => Error::unexpected(format_args!("remove {}", file.display()), error),
        })
    }

    /// The stored and the mounted ones, each with the source that a call would get it from.
    pub fn list(&self) -> BTreeMap<String, SecretSource> {
        let names = |folder: &Path, ending: &'static str| {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            entries.filter_map(move |entry| Some(entry.file_name().to_str()?.strip_suffix(ending)?.to_owned()))
        };
        let all = names(&self.folder, ".json").chain(names(&mounted_secrets(), ""));
        all.filter(|name| Secret::check_name(name).is_ok()).map(|name| (name.clone(), source_of(&name))).collect()
    }

    /// Looked up for every call, so that a new value takes effect at once.
    pub(crate) fn resolve(&self, skill: &str, requests: &[SecretRequest]) -> Result<Vec<Secret>> {
        let (mut secrets, mut missing) = (Vec::new(), Vec::new());
        for SecretRequest { name, hosts } in requests {
            let unusable =
                |problem: String| Error::new(ErrorCode::DependencyMissing, format!("the secret {name} {problem}"));
            match self.value_of(name).map_err(unusable)? {
                Some(value) => {
                    Secret::check_value(&value).map_err(unusable)?;
                    secrets.push(Secret { name: name.clone(), value, hosts: hosts.clone() });
                }
                None => missing.push(name.as_str()),
            }
        }
        let message = match missing[..] {
            [] => return Ok(secrets),
            [name] => format!("{skill} needs the secret {name}, which is not set"),
            _ => format!("{skill} needs the secrets {}, which are not set", missing.join(", ")),
        };
        let commands: Vec<_> = missing.iter().map(|name| format!("skillcell secret set {name}")).collect();
        Err(Error::new(ErrorCode::DependencyMissing, message).with_hint(commands.join(" && ")))
    }

    fn value_of(&self, name: &str) -> Result<Option<String>, String> {
        let source = source_of(name);
        let path = match source {
            SecretSource::Environment => return std::env::var(name).map(Some).map_err(|_| "is not UTF-8".into()),
            SecretSource::Mounted => mounted_file(name).unwrap_or_default(),
            SecretSource::Stored => self.file(name).map_err(|error| error.message)?,
        };
        let read = |file: File| {
            if source == SecretSource::Mounted {
                return Self::read_value(file);
            }
            // A restored backup or a mounted volume may have lost the mode.
            if file.metadata()?.permissions().mode() & 0o077 != 0 {
                file.set_permissions(PermissionsExt::from_mode(0o600))?;
            }
            match serde_json::from_reader(io::BufReader::new(file)) {
                Ok(Stored { format: FORMAT_VERSION, value }) => Ok(value),
                // Not the parser's words, which may quote the value.
                _ => Err(io::Error::other("it is damaged, or from a later version")),
            }
        };
        match File::open(&path).and_then(read) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| format!("cannot be read from {}: {error}", path.display())),
        }
    }

    fn file(&self, name: &str) -> Result<PathBuf> {
        // The name is not quoted, since a value may have been typed in its place.
        Secret::check_name(name).map_err(|cause| invalid(format!("that is not a secret's name: {cause}")))?;
        Ok(self.folder.join(format!("{name}.json")))
    }
}

/// An empty variable is how CI systems pass a secret that is not set.
fn source_of(name: &str) -> SecretSource {
    match std::env::var_os(name) {
        Some(value) if !value.is_empty() => SecretSource::Environment,
        _ if mounted_file(name).is_some() => SecretSource::Mounted,
        _ => SecretSource::Stored,
    }
}

/// Docker and Kubernetes secrets are often named in lower case.
fn mounted_file(name: &str) -> Option<PathBuf> {
    [name, &name.to_lowercase()].into_iter().map(|name| mounted_secrets().join(name)).find(|file| file.is_file())
}
