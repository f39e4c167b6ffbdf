//! Packages, and where they are kept: keys, the versions that are installed, and projects.
//!
//! Nothing here opens a socket or starts a process. A change is one rename, so a process can be killed at any moment.

mod archive;
mod attestation;
mod beside;
mod contents;
mod copy;
mod disk;
mod gather;
mod inventory;
mod keys;
mod load;
mod packages;
mod project;
mod shelf;
mod sieve;
mod trust;
mod unpack;
mod verify;
mod vigil;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skillcell_contract::{Error, ErrorCode, invalid};

pub use archive::{extract_foreign, is_archive, is_unpacked, may_overwrite};
pub use attestation::{Attestation, Facts};
pub use beside::{Beside, path_beside};
pub use copy::Copier;
pub use disk::{hash_file, lock_folder, read_stored, replace_all, write_stored};
pub use gather::{LeftOut, Packing};
pub use inventory::ListedFile;
pub use keys::{PublicKey, SigningKey};
pub use load::Choice;
pub use packages::{Package, Staging};
pub use project::{LOCK_FILE, Lock, PROJECT_FILE, Pin, Project, ProjectFile, Wanted};
pub use shelf::{Installation, Origin, Provenance, Record, Shelf};
pub use trust::Publisher;
pub use unpack::{Member, Unpacker};

/// Stands for the publisher of a package that has no signature.
pub const UNSIGNED: &str = "unsigned";

/// Can be shared between threads.
pub struct Store {
    home: PathBuf,
    vigil: vigil::Vigil,
}

/// Exactly which files, signed by whom. Both are `sha256:` and 64 digits, unless the publisher is [`UNSIGNED`].
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct PackageId {
    pub digest: String,
    pub publisher: String,
}

impl Store {
    /// `home` is skillcell's own folder. Nothing is read or made until it is needed.
    pub fn new(home: &Path) -> Self {
        Self { home: home.to_owned(), vigil: vigil::Vigil::default() }
    }

    fn folder(&self) -> PathBuf {
        self.home.join("store")
    }
}

/// The start of a digest or of a key's id, which is enough for people.
pub fn short(id: &str) -> &str {
    let digits = id.strip_prefix("sha256:").unwrap_or(id);
    digits.get(..16).unwrap_or(digits)
}

fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::SignatureInvalid, message)
}
