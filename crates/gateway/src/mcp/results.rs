//! Results that were too large to send, kept in a folder for each caller.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use skillcell_contract::folders::make_folder;
use skillcell_contract::{Draft, Error, Result};

use super::attachments::{Link, file_uri, mime_type};
use crate::util::sha256;
use crate::{Caller, Gateway};

const MAX_KEPT: usize = 256;
const MAX_KEPT_BYTES: u64 = 256 << 20;

fn folder(gateway: &Gateway, caller: &Caller) -> PathBuf {
    gateway.home.join("results").join(&sha256(&caller.name)[..32])
}

/// A local agent gets the path, so that it can search the file with its own tools.
fn base_uri(gateway: &Gateway, caller: &Caller) -> String {
    if caller.remote { "skillcell://results/".into() } else { file_uri(&folder(gateway, caller).join("")) }
}

pub(super) fn keep(gateway: &Gateway, caller: &Caller, call_id: &str, whole: &str, is_text: bool) -> Result<Link> {
    let (folder, name) = (folder(gateway, caller), format!("{call_id}.{}", if is_text { "txt" } else { "json" }));
    let write = || {
        make_folder(&folder)?;
        make_room(&folder, whole.len() as u64)?;
        // A task's result is kept again each time that it is fetched, perhaps while it is being read.
        Draft::new(&folder.join(&name), 0o600)?.write(whole.as_bytes())?.commit_unsynced()
    };
    if !folder.join(&name).exists() {
        write().map_err(|error| Error::unexpected("keep the result", error))?;
    }
    Ok(Link { uri: base_uri(gateway, caller) + &name, mime_type: mime_type(&name), name, size: whole.len() as u64 })
}

/// Deletes the oldest.
fn make_room(folder: &Path, mut bytes: u64) -> io::Result<()> {
    let describe = |entry: std::fs::DirEntry| {
        let file = entry.metadata().ok()?;
        Some((file.modified().ok()?, file.len(), entry.path()))
    };
    let mut kept: Vec<_> = folder.read_dir()?.flatten().filter_map(describe).collect();
    kept.sort_unstable_by(|a, b| b.cmp(a));
    for (newer, (_, size, path)) in kept.into_iter().enumerate() {
        bytes += size;
        if newer + 1 >= MAX_KEPT || bytes > MAX_KEPT_BYTES {
            // Another gateway may have been quicker.
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}

pub(super) fn open(gateway: &Gateway, caller: &Caller, uri: &str) -> Option<File> {
    let name = uri.strip_prefix(&base_uri(gateway, caller))?;
    let (call_id, extension) = name.split_once('.')?;
    let is_ours = call_id.bytes().all(|byte| byte.is_ascii_hexdigit()) && ["json", "txt"].contains(&extension);
    is_ours.then(|| File::open(folder(gateway, caller).join(name)).ok())?
}

#[test]
fn old_results_make_room_by_count_and_by_size() {
    let folder = tempfile::tempdir().unwrap();
    for age in 0..MAX_KEPT as u64 + 5 {
        let file = File::create(folder.path().join(age.to_string())).unwrap();
        file.set_len(1 << 10).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1000 - age)).unwrap();
    }
    make_room(folder.path(), 0).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), MAX_KEPT - 1);
    make_room(folder.path(), MAX_KEPT_BYTES - (1 << 10)).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["0"]);
}
