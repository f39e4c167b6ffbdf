//! A folder. Its own listing says what is published, and its index files are for the hosts that serve it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use semver::Version;
use skillcell_contract::folders::lock_file;
use skillcell_contract::{Draft, Error, Result};
use tempfile::TempDir;

use crate::download::published;
use crate::errors::{cannot, invalid, unavailable};
use crate::index::{self, Index};
use crate::parcel::{self, Parcel};
use crate::release::{Id, check_name};
use crate::{BESIDE, Files, Kind, MANIFEST, Published, Reader, TARBALL};

const DRAFT: &str = ".draft-";
/// A draft this old was left by a publisher that was killed.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Folder(pub PathBuf);

impl Kind for Folder {
    fn versions(&self, name: &str) -> Result<Vec<Version>> {
        let folder = format!("skills/{name}");
        let is_unfinished =
            |entry: &String| matches!(self.0.join(&folder).join(entry).join(MANIFEST).try_exists(), Ok(false));
        Ok(index::versions(self.list(&folder)?.into_iter().filter(|entry| !is_unfinished(entry))))
    }

    fn files<'a>(&'a self, id: Id<'a>) -> Result<Files<'a>> {
        self.check_exists()?;
        Ok(Box::new(move |file| Ok(parcel::open(&self.0.join(id.path(file)))?.map(|file| Box::new(file) as Reader))))
    }

    fn publish(&self, parcel: &Parcel) -> Result<Published> {
        let draft = self.draft()?;
        for part in parcel.parts() {
            write(&draft.path().join(part.name), part.open()?).map_err(self.unwritable())?;
        }
        self.commit(parcel, draft)
    }

    fn retry_pauses(&self) -> &[Duration] {
        &[]
    }
}

impl Folder {
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.list("skills")?.into_iter().filter(|name| check_name(name).is_ok()).collect())
    }

    /// An empty folder that `commit` can rename into place.
    pub fn draft(&self) -> Result<TempDir> {
        if self.0.join("HEAD").is_file() && self.0.join("objects").is_dir() {
            return Err(invalid("it is a bare git repository").with_hint("Write it as `git+file:///PATH`."));
        }
        let names = Index::of_names();
        names.check_replaceable(fs::read(self.0.join(&names.path)).ok())?;
        let skills = self.0.join("skills");
        fs::create_dir_all(&skills).map_err(self.unwritable())?;
        for name in self.list("skills")?.iter().filter(|name| name.starts_with(DRAFT)) {
            let age = skills.join(name).metadata().and_then(|draft| draft.modified()).map(|time| time.elapsed());
            if matches!(age, Ok(Ok(age)) if age > ABANDONED) {
                // It may be another user's.
                let _ = fs::remove_dir_all(skills.join(name));
            }
        }
        let mode = Permissions::from_mode(0o777);
        tempfile::Builder::new().prefix(DRAFT).permissions(mode).tempdir_in(skills).map_err(self.unwritable())
    }

    /// Publishers take turns by a lock, and readers see all of a release or none.
    pub fn commit(&self, parcel: &Parcel, draft: TempDir) -> Result<Published> {
        let id = parcel.id();
        let _turn = lock_file(&self.0.join(".lock")).map_err(self.unwritable())?;
        let outcome = match published(&self.files(id)?, id)? {
            Some(release) => parcel.compare(&release)?,
            None => self.place(id, draft).map(|()| Published::New).map_err(self.unwritable())?,
        };
        let (versions, names) = (Index::of_versions(id.name), Index::of_names());
        self.replace(&versions.path, &versions.write(self.versions(id.name)?)).map_err(self.unwritable())?;
        self.replace(&names.path, &names.write(self.names()?)).map_err(self.unwritable())?;
        Ok(outcome)
    }

    fn place(&self, id: Id, mut draft: TempDir) -> io::Result<()> {
        let (skill, target) = (self.0.join("skills").join(id.name), self.0.join(id.folder()));
        fs::create_dir_all(&skill)?;
        // A copy of the registry that was cut short may have left these without their manifest.
        BESIDE.iter().chain(&[TARBALL]).for_each(|file| _ = fs::remove_file(target.join(file)));
        File::open(&draft)?.sync_all()?;
        fs::rename(&draft, target)?;
        draft.disable_cleanup(true);
        File::open(skill)?.sync_all()
    }

    fn replace(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        Draft::new(&self.0.join(path), 0o666)?.write(bytes)?.commit()
    }

    /// The names of the folders in it.
    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.check_exists()?;
        let entries = match self.0.join(folder).read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>),
        };
        let entries = entries.map_err(cannot(format!("list {folder}")))?.into_iter();
        Ok(entries
            .filter(|entry| entry.path().is_dir())
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect())
    }

    fn check_exists(&self) -> Result<()> {
        match self.0.metadata() {
            Ok(found) if found.is_dir() => Ok(()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(cannot("open the folder")(error)),
            _ => Err(unavailable("there is no such folder")),
        }
    }

    pub fn unwritable(&self) -> impl Fn(io::Error) -> Error {
        cannot("write to the registry's folder")
    }
}

/// Returns how many bytes there were.
pub fn write(path: &Path, mut content: impl Read) -> io::Result<u64> {
    let mut writer = io::BufWriter::with_capacity(256 << 10, File::create(path)?);
    let size = io::copy(&mut content, &mut writer)?;
    writer.into_inner()?.sync_all().map(|()| size)
}
