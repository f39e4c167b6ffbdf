//! Where a skill's files are: a folder, or the program itself.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

/// Relative paths with their contents.
pub type EmbeddedFiles = &'static [(&'static str, &'static [u8])];

#[derive(Clone, Debug)]
pub enum SkillFiles {
    /// A folder, with links resolved.
    Folder(PathBuf),
    /// Only `parts` of `root` are the skill; the rest is the project around it.
    Parts {
        root: PathBuf,
        parts: Vec<PathBuf>,
    },
    Embedded(EmbeddedFiles),
}

impl SkillFiles {
    /// The folder that the skill's relative paths start from, if it is on disk.
    pub fn root(&self) -> Option<&Path> {
        match self {
            Self::Folder(root) | Self::Parts { root, .. } => Some(root),
            Self::Embedded(_) => None,
        }
    }

    /// The files and folders on disk that are the skill.
    pub fn parts(&self) -> &[PathBuf] {
        match self {
            Self::Folder(root) => std::slice::from_ref(root),
            Self::Parts { parts, .. } => parts,
            Self::Embedded(_) => &[],
        }
    }

    pub(crate) fn has(&self, name: impl AsRef<Path>) -> bool {
        self.resolve(name.as_ref()).is_ok()
    }

    /// The relative path of a regular file of the skill, after following links. Nothing outside it resolves.
    pub(crate) fn resolve(&self, name: &Path) -> io::Result<PathBuf> {
        let root = match self {
            Self::Folder(root) | Self::Parts { root, .. } => root,
            Self::Embedded(_) => {
                let name: PathBuf = name.components().filter(|part| *part != Component::CurDir).collect();
                return self.embedded(&name).map(|_| name).ok_or_else(|| io::ErrorKind::NotFound.into());
            }
        };
        // The usual case: right in the root, which has no link in it, and no link itself.
        if name.file_name() == Some(name.as_os_str()) && root.join(name).symlink_metadata()?.is_file() {
            return Ok(name.to_owned());
        }
        if !root.join(name).metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let real = root.join(name).canonicalize()?;
        let relative = real.strip_prefix(root).map_err(|_| io::Error::other("it is outside the skill's folder"))?;
        Ok(relative.to_owned())
    }

    /// Up to `limit` bytes of a file of the skill.
    pub fn read(&self, name: &Path, limit: usize) -> io::Result<Cow<'static, [u8]>> {
        let name = self.resolve(name)?;
        if let Some(bytes) = self.embedded(&name) {
            return Ok(bytes[..bytes.len().min(limit)].into());
        }
        let mut bytes = Vec::with_capacity(limit.min(4096));
        File::open(self.display_path(&name))?.take(limit as u64).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    /// The scripts in the skill's own folder and in `scripts`.
    pub(crate) fn usual_scripts(&self) -> Vec<PathBuf> {
        let inside = |folder: &'static str| {
            let names = self.root().map(|root| crate::folders::names_in(&root.join(folder))).unwrap_or_default();
            names.into_iter().map(move |name| Path::new(folder).join(name))
        };
        inside("")
            .chain(inside("scripts"))
            .filter(|path| crate::script::interpreter_by_extension(path).is_some())
            .collect()
    }

    pub(crate) fn display_path(&self, name: &Path) -> PathBuf {
        self.root().map_or_else(|| name.to_owned(), |root| root.join(name))
    }

    fn embedded(&self, name: &Path) -> Option<&'static [u8]> {
        let Self::Embedded(files) = self else { return None };
        files.iter().find(|(path, _)| Path::new(path) == name).map(|(_, bytes)| *bytes)
    }
}
