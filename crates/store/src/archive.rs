//! A package as one file, which is a tar archive compressed with gzip, and the archives that other tools write.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use flate2::{Compression, GzBuilder};
use skillcell_contract::{Result, is_skill_md};
use tar::{EntryType, Header};
use zip::ZipArchive;
use zip::result::ZipError;

use crate::contents::{self, CONTENTS, MAX_BYTES, PUBLISHER, SIGNATURE};
use crate::disk::failed;
use crate::unpack::{Member, Unpacker, bad, damaged};
use crate::{Packing, SigningKey, invalid};

const GZIP: &[u8] = b"\x1f\x8b";
/// The gzip comment, which follows a header of ten bytes.
const MARK: &[u8] = b"skillcell package";
/// Any archive may expand to this much, and a larger one by `MAX_RATIO`.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 200;
/// What tar's headers and the list of files may add to the files themselves.
const OVERHEAD_BYTES: u64 = 1 << 30;
/// Between two files' contents. Long names and the like are held in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub(crate) fn is_ours(head: &[u8]) -> bool {
    head.starts_with(GZIP) && head.get(10..).is_some_and(|rest| rest.starts_with(MARK))
}

/// Whether a file is meant as a package, rather than as a manifest.
pub fn is_archive(path: &Path) -> bool {
    !path.extension().is_some_and(|end| end == "json" || end == "yaml" || end == "yml")
        && !is_skill_md(path)
        && path.is_file()
}

/// Whether `path` is an unpacked package's `folder`, or the skill in it.
pub fn is_unpacked(folder: &Path, path: &Path) -> bool {
    let listing = crate::disk::read_limited(&folder.join(CONTENTS), 128 << 20).unwrap_or_default();
    crate::disk::from_text::<contents::Contents>(&listing)
        .is_ok_and(|it| path == folder || path.starts_with(folder.join(it.name)))
}

/// Whether a file is empty, or a package that an earlier `pack` wrote.
pub fn may_overwrite(path: &Path) -> bool {
    let mut head = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(64).read_to_end(&mut head)).is_ok()
        && (head.is_empty() || is_ours(&head))
}

impl Packing {
    pub fn write(&self, key: &SigningKey, out: &Path, is_compressed: bool) -> Result<()> {
        let (signature, publisher) = (key.sign(&self.listing)?, key.public.to_pem());
        let level = if is_compressed { Compression::default() } else { Compression::none() };
        let file = BufWriter::with_capacity(1 << 18, File::create(out).map_err(failed("write", out))?);
        let mut tar = tar::Builder::new(GzBuilder::new().comment(MARK).write(file, level));
        let header = |kind, mode, size| {
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_size(size);
            header.set_uid(0);
            header.set_gid(0);
            header
        };
        for (name, bytes) in [(CONTENTS, &self.listing[..]), (SIGNATURE, &signature), (PUBLISHER, publisher.as_bytes())]
        {
            let mut header = header(EntryType::Regular, 0o644, bytes.len() as u64);
            tar.append_data(&mut header, name, bytes).map_err(failed("write", out))?;
        }
        for (path, entry) in &self.contents.files {
            let (name, source) = (format!("{}/{path}", self.contents.name), self.base.join(path));
            let (size, mode) =
                (entry.size.unwrap_or(0), if entry.mode.as_deref() == Some("755") { 0o755 } else { 0o644 });
            match &entry.link {
                Some(target) => {
                    let mut header = header(EntryType::Symlink, 0o777, 0);
                    // The usual way tidies a short target, which would then not be the one that is signed.
                    match header.set_link_name_literal(target) {
                        Ok(()) => tar.append_data(&mut header, name, io::empty()),
                        Err(_) => tar.append_link(&mut header, name, target),
                    }
                }
                None => {
                    let file = File::open(&source).map_err(failed("read", &source))?;
                    tar.append_data(&mut header(EntryType::Regular, mode, size), name, file.take(size))
                }
            }
            .map_err(failed("write", out))?;
        }
        tar.into_inner().and_then(|gzip| gzip.finish()?.flush()).map_err(failed("write", out))
    }
}

/// Fails past what is left of either allowance.
struct Bounded<'a, R> {
    inner: R,
    in_all: u64,
    for_entry: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let rest = self.in_all.checked_sub(length as u64).zip(self.for_entry.get().checked_sub(length as u64));
        let (in_all, for_entry) = rest.ok_or_else(|| io::Error::other("it expands to an absurd size"))?;
        self.in_all = in_all;
        self.for_entry.set(for_entry);
        Ok(length)
    }
}

fn open(archive: &Path) -> Result<(BufReader<File>, u64)> {
    let opened = File::open(archive).and_then(|file| Ok((file.metadata()?.len(), file)));
    let (size, file) = opened.map_err(|error| invalid(format!("cannot read {}: {error}", archive.display())))?;
    Ok((BufReader::with_capacity(1 << 18, file), size))
}

fn allowance(size: u64) -> u64 {
    size.saturating_mul(MAX_RATIO).clamp(FREE_BYTES, MAX_BYTES + OVERHEAD_BYTES)
}

/// A package, into an empty folder.
pub(crate) fn extract(archive: &Path, subject: &str, into: &Path) -> Result<()> {
    let (file, size) = open(archive)?;
    extract_tar(MultiGzDecoder::new(file), size, subject, Unpacker::new(into, subject, false, u64::MAX))
}

/// A zip, tar or tar.gz archive that `pack` did not write, into an empty folder. False if it is none of those.
pub fn extract_foreign(archive: &Path, subject: &str, into: &Path) -> Result<bool> {
    let (mut file, size) = open(archive)?;
    let unpacker = Unpacker::new(into, subject, true, allowance(size));
    match file.fill_buf().map_err(|error| damaged(subject, &error))? {
        head if is_ours(head) => return Ok(false),
        // A tar archive starts with a file's name, such as `PKG-INFO`.
        [b'P', b'K', ..=8, ..] => extract_zip(file, subject, unpacker),
        head if head.starts_with(GZIP) => extract_tar(MultiGzDecoder::new(file), size, subject, unpacker),
        head if head.get(257..262) == Some(b"ustar") => extract_tar(file, size, subject, unpacker),
        _ => return Ok(false),
    }
    .map(|()| true)
}

fn extract_tar(inner: impl Read, size: u64, subject: &str, mut unpacker: Unpacker<'_>) -> Result<()> {
    let (allowed, damaged) = (allowance(size), |error| damaged(subject, &error));
    let for_entry = &std::cell::Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(Bounded { inner, in_all: allowed, for_entry });
    for entry in tar.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        if entry.size() > allowed {
            let cause = format!("it expands to an absurd size, from {size} bytes to over {} MiB", allowed >> 20);
            return Err(bad(subject, cause));
        }
        for_entry.set(entry.size() + MAX_HEADER_BYTES);
        let (name, target) =
            (entry.path_bytes().into_owned(), entry.link_name_bytes().unwrap_or_default().into_owned());
        let member = match entry.header().entry_type() {
            // `git archive` notes its commit there.
            EntryType::XGlobalHeader => continue,
            EntryType::Directory => Member::Folder,
            EntryType::Regular => Member::File(entry.header().mode().map_err(damaged)?, &mut entry),
            EntryType::Symlink => Member::Link(&target),
            _ => Member::Other,
        };
        unpacker.add(&name, member)?;
    }
    // Only at its end is the archive's checksum compared.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(damaged)?;
    unpacker.finish()
}

fn extract_zip(file: BufReader<File>, subject: &str, mut unpacker: Unpacker<'_>) -> Result<()> {
    let unreadable = |error: ZipError| bad(subject, format_args!("it cannot be read as a zip archive ({error})"));
    let mut zip = ZipArchive::new(file).map_err(unreadable)?;
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index).map_err(unreadable)?;
        // Windows writes names in a code page, and some of its programs write its own separator.
        let name = entry.name().map_err(unreadable)?.replace('\\', "/");
        let mut target = Vec::new();
        let member = match () {
            () if name.ends_with('/') => Member::Folder,
            () if entry.is_symlink() => {
                entry.by_ref().take(4096).read_to_end(&mut target).map_err(|error| damaged(subject, &error))?;
                Member::Link(&target)
            }
            () => Member::File(entry.unix_mode().unwrap_or(0), &mut entry),
        };
        unpacker.add(name.as_bytes(), member)?;
    }
    unpacker.finish()
}

#[cfg(test)]
mod tests;
