//! Writes a stranger's files into an empty folder. Links are made last, so that nothing is written through one.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use skillcell_contract::{Error, Result, text};

use crate::contents::{self, MAX_FILES};
use crate::disk::failed;
use crate::refused;

pub enum Member<'a> {
    Folder,
    /// With its mode.
    File(u32, &'a mut dyn Read),
    Link(&'a [u8]),
    Other,
}

pub struct Unpacker<'a> {
    into: &'a Path,
    subject: &'a str,
    /// Passes over a name that no skill could use, such as macOS's `Icon\r`.
    is_lenient: bool,
    bytes_left: u64,
    count: usize,
    seen: BTreeSet<String>,
    folders: BTreeSet<String>,
    links: Vec<(PathBuf, String)>,
}

pub(crate) fn bad(subject: &str, cause: impl Display) -> Error {
    refused(format!("{subject} is refused: {cause}"))
}

pub(crate) fn damaged(subject: &str, error: &io::Error) -> Error {
    let cause = text::shorten(&error.to_string(), 200).into_owned();
    match error.kind() {
        ErrorKind::UnexpectedEof => bad(subject, "it is cut short"),
        ErrorKind::Other => bad(subject, cause),
        _ => bad(subject, format_args!("it is damaged, or no tar.gz archive ({cause})")),
    }
}

impl<'a> Unpacker<'a> {
    /// For the files of a repository.
    pub fn lenient(into: &'a Path, subject: &'a str) -> Self {
        Self::new(into, subject, true, contents::MAX_BYTES)
    }

    pub(crate) fn new(into: &'a Path, subject: &'a str, is_lenient: bool, bytes_left: u64) -> Self {
        let (seen, folders, links) = Default::default();
        Self { into, subject, is_lenient, bytes_left, count: 0, seen, folders, links }
    }

    pub fn add(&mut self, name: &[u8], member: Member<'_>) -> Result<()> {
        let subject = self.subject;
        self.count += 1;
        if self.count.max(self.folders.len()) > 2 * MAX_FILES {
            return Err(bad(subject, format_args!("it has more than {MAX_FILES} files")));
        }
        let name = match std::str::from_utf8(name) {
            name if self.is_lenient && name.is_err() | name.is_ok_and(|it| it.contains(char::is_control)) => {
                return Ok(());
            }
            name => name.map_err(|_| bad(subject, "it has a path that is not UTF-8"))?,
        };
        let bad_path = |cause: &str| bad(subject, format_args!("the path `{}` {cause}", text::shorten(name, 200)));
        let (is_folder, path) = (matches!(member, Member::Folder), name.trim_start_matches("./").trim_end_matches('/'));
        if is_folder && matches!(path, "" | ".") {
            return Ok(());
        }
        contents::check_path(path).map_err(bad_path)?;
        if is_folder {
            return Ok(());
        }
        if !self.seen.insert(path.to_owned()) || self.folders.contains(path) {
            return Err(bad_path("is in it twice"));
        }
        for folder in path.match_indices('/').map(|(end, _)| &path[..end]) {
            if self.seen.contains(folder) {
                return Err(bad_path("lies inside a link or a file"));
            }
            if self.folders.insert(folder.to_owned()) {
                make_open_folder(&self.into.join(folder))?;
            }
        }
        match member {
            Member::File(mode, contents) => self.write(contents, &self.into.join(path), contents::plain_mode(mode)),
            Member::Link(target) => {
                let target =
                    std::str::from_utf8(target).ok().filter(|it| (1..4096).contains(&it.len()) && !it.contains('\0'));
                let target = target.ok_or_else(|| bad_path("is a link with no valid target"))?;
                self.links.push((self.into.join(path), target.to_owned()));
                Ok(())
            }
            Member::Folder | Member::Other => Err(bad_path("is a hard link, a device or a sparse file")),
        }
    }

    fn write(&mut self, from: &mut dyn Read, path: &Path, mode: u32) -> Result<()> {
        let (mut file, mut piece) = (create(path, mode)?, [0; 1 << 16]);
        loop {
            let length = from.read(&mut piece).map_err(|error| damaged(self.subject, &error))?;
            if length == 0 {
                return Ok(());
            }
            let left = self.bytes_left.checked_sub(length as u64);
            self.bytes_left = left.ok_or_else(|| bad(self.subject, "it expands to an absurd size"))?;
            file.write_all(&piece[..length]).map_err(failed("write", path))?;
        }
    }

    pub fn finish(self) -> Result<()> {
        self.links
            .iter()
            .try_for_each(|(path, target)| std::os::unix::fs::symlink(target, path).map_err(failed("make", path)))
    }
}

/// With exactly this mode, whatever the umask.
pub(crate) fn create(path: &Path, mode: u32) -> Result<File> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|file| file.set_permissions(Permissions::from_mode(mode)).map(|()| file))
        .map_err(failed("write", path))
}

pub(crate) fn make_open_folder(path: &Path) -> Result<()> {
    fs::create_dir(path)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
        .map_err(failed("make", path))
}
