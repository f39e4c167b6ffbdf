//! Checks an unpacked package against its signature.

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use skillcell_contract::{Result, Stamp, is_valid_name, text};

use crate::contents::{self, CONTENTS, Contents, Entry, Files, PUBLISHER, SIGNATURE};
use crate::disk::{self, read_limited};
use crate::{PackageId, PublicKey, UNSIGNED, refused};

const MAX_LISTING_BYTES: u64 = 128 << 20;
const MAX_SIGNATURE_BYTES: u64 = 1024;

pub(crate) struct Verified {
    pub contents: Contents,
    pub id: PackageId,
    /// `None` if it is unsigned.
    pub key: Option<PublicKey>,
}

/// With this many entries behind it and more to come, a walk is worth another thread.
const ENTRIES_ALONE: usize = 200;

/// A number that changes when anything below `folder` does. `None` if something changed too lately to tell.
/// `enter` hears of each folder before it is read.
pub(crate) fn stamp_tree(folder: &Path, enter: &(dyn Fn(&Path) + Sync)) -> Option<u64> {
    stamp_folders(vec![folder.to_owned()], enter, SystemTime::now(), None)
}

fn stamp_folders(
    mut pending: Vec<PathBuf>,
    enter: &(dyn Fn(&Path) + Sync),
    now: SystemTime,
    mut cores: Option<usize>,
) -> Option<u64> {
    let (mut sum, mut count, mut is_settled) = (0u64, 0, true);
    while let Some(folder) = pending.pop() {
        enter(&folder);
        for entry in folder.read_dir().ok()? {
            let (entry, mut hasher) = (entry.ok()?, DefaultHasher::new());
            let metadata = entry.metadata().ok()?;
            // Renaming a file changes its stamp, so its name adds nothing.
            let stamp = Stamp::of(&metadata);
            stamp.hash(&mut hasher);
            (sum, count) = (sum.wrapping_add(hasher.finish()), count + 1);
            is_settled &= stamp.is_settled(now);
            pending.extend(metadata.is_dir().then(|| entry.path()));
        }
        let available = || std::thread::available_parallelism().map_or(1, usize::from).min(8);
        if count > ENTRIES_ALONE && pending.len() > 1 && *cores.get_or_insert_with(available) > 1 {
            let (theirs, half) = (pending.split_off(pending.len() / 2), cores.map(|cores| cores / 2));
            let rest = std::thread::scope(|scope| {
                let helper =
                    std::thread::Builder::new().spawn_scoped(scope, || stamp_folders(theirs, enter, now, half));
                stamp_folders(pending, enter, now, half).zip(helper.ok()?.join().ok()?)
            });
            return rest.filter(|_| is_settled).map(|(ours, theirs)| sum.wrapping_add(ours).wrapping_add(theirs));
        }
    }
    is_settled.then_some(sum)
}

/// All that is below `folder`, following no link.
fn list(folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let (mut pending, mut found) = (vec![folder.to_owned()], Vec::new());
    while let Some(folder) = pending.pop() {
        for entry in folder.read_dir()? {
            let entry = entry?;
            let metadata = entry.metadata()?;
            pending.extend(metadata.is_dir().then(|| entry.path()));
            found.push((entry.path(), metadata));
        }
    }
    Ok(found)
}

/// Reads every byte. Whether the key is trusted, or an unsigned package's digest is the right one, is for the caller to ask.
pub(crate) fn verify(folder: &Path, subject: &str, is_signed: bool) -> Result<Verified> {
    let altered = |cause: &dyn std::fmt::Display| refused(format!("{subject} has been altered: {cause}"));
    let read = |name: &str, limit| match folder.join(name).symlink_metadata() {
        Err(_) => Err(refused(format!("{subject} is not a signed package: it has no {name}"))),
        Ok(file) if !file.is_file() => Err(altered(&format_args!("{name} is not a regular file"))),
        Ok(_) => read_limited(&folder.join(name), limit).map_err(|error| altered(&format_args!("{name}: {error}"))),
    };
    let signature = is_signed.then(|| read(SIGNATURE, MAX_SIGNATURE_BYTES)).transpose()?;
    let listing = read(CONTENTS, MAX_LISTING_BYTES)?;
    let signer = |signature: Vec<u8>| {
        let key = PublicKey::from_pem(&String::from_utf8_lossy(&read(PUBLISHER, 64 << 10)?));
        let key = key.map_err(|cause| altered(&format_args!("{PUBLISHER}: {cause}")))?;
        if key.has_signed(&listing, &signature) { Ok(key) } else { Err(altered(&"its signature does not match")) }
    };
    let key = signature.map(signer).transpose()?;
    let bad = |cause: &dyn std::fmt::Display| refused(format!("{subject} is refused: {cause}"));
    let contents: Contents = disk::from_text(&listing).map_err(|cause| bad(&format_args!("{CONTENTS}: {cause}")))?;
    let Contents { name, skill, files, .. } = &contents;
    if !is_valid_name(name) || skill != "." && !files.contains_key(skill) && !contents::is_folder(files, skill) {
        return Err(bad(&format_args!("{CONTENTS} does not name a skill")));
    }
    contents::check_links(files).map_err(|cause| bad(&text::shorten(&cause, 400)))?;
    compare(folder, &folder.join(name), files).map_err(|cause| altered(&text::shorten(&cause, 400)))?;
    Ok(Verified::new(contents, &listing, key))
}

impl Verified {
    pub fn new(contents: Contents, listing: &[u8], key: Option<PublicKey>) -> Self {
        let publisher = key.as_ref().map_or_else(|| UNSIGNED.into(), PublicKey::id);
        Self { id: PackageId { digest: disk::id_of(listing), publisher }, contents, key }
    }
}

fn compare(folder: &Path, root: &Path, signed: &Files) -> Result<(), String> {
    let found = list(folder).map_err(|error| format!("its files cannot be listed: {error}"))?;
    let own = [CONTENTS, SIGNATURE, PUBLISHER].map(|name| folder.join(name));
    let mut missing: std::collections::BTreeSet<&str> = signed.keys().map(String::as_str).collect();
    for (path, metadata) in found.iter().filter(|(path, _)| !own.contains(path)) {
        let inside = path.strip_prefix(root).ok().and_then(Path::to_str);
        let shown = inside.map_or_else(|| path.strip_prefix(folder).unwrap_or(path).to_string_lossy(), Into::into);
        if metadata.is_dir() && inside.is_some_and(|name| contents::is_folder(signed, name)) {
            continue;
        }
        let (name, expected) =
            inside.and_then(|name| signed.get_key_value(name)).ok_or(format!("`{shown}` was added"))?;
        missing.remove(name.as_str());
        let actual = match metadata.file_type() {
            kind if kind.is_symlink() => path.read_link().map(|target| Entry::link(target.to_string_lossy().into())),
            kind if kind.is_file() => disk::hash_file(path).map(|hash| Entry::file(metadata.mode() & 0o7777, hash)),
            _ => Ok(Entry::default()),
        };
        match actual.map_err(|error| format!("`{shown}` cannot be read: {error}"))? {
            actual if actual == *expected && actual != Entry::default() => {}
            actual if actual.sha256.is_some() && actual.sha256 == expected.sha256 => {
                return Err(format!("the mode of `{shown}` was changed"));
            }
            _ => return Err(format!("`{shown}` was changed")),
        }
    }
    missing.first().map_or(Ok(()), |name| Err(format!("`{name}` is missing")))
}
