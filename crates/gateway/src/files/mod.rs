//! Callers' files. A skill may leave a link anywhere in a workspace, so every path is opened beneath a descriptor.

mod bucket;
mod shared;
mod upload;
mod workspace;

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use percent_encoding::percent_decode_str;
use skillcell_contract::folders::make_folder;
use skillcell_contract::text::file_url_path;
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_policy::Surroundings;

pub(crate) use upload::Upload;
pub(crate) use workspace::Workspace;

use crate::Caller;
use crate::util::lock;

/// Holds the scratch files that results named: in a remote caller's workspace, and otherwise in skillcell's folder.
pub(crate) const OUTPUTS: &str = "outputs";

pub struct Files {
    home: PathBuf,
    quota_bytes: u64,
    /// The callers whose scratch files went past the quota. Any skill can return more, and only the result tells.
    overdrawn: Mutex<HashSet<Arc<str>>>,
    /// Where remote callers' files are, if not here.
    bucket: Option<shared::Shared>,
}

impl Files {
    pub(crate) fn new(home: PathBuf, quota_bytes: u64, bucket: Option<Arc<skillcell_registry::Objects>>) -> Self {
        Self { home, quota_bytes, overdrawn: Mutex::default(), bucket: bucket.map(shared::Shared::new) }
    }

    /// Opens a regular file as a result names it: by a path or a `file:` URL. It must be in the caller's workspace, or
    /// be a scratch file that was copied out.
    pub fn open(&self, caller: &Caller, name: &str) -> Result<File> {
        let url_path = file_url_path(name);
        let name = url_path.map_or(name.into(), |path| percent_decode_str(path).decode_utf8_lossy());
        let below = |root: &Path| Path::new(&*name).strip_prefix(root).ok()?.to_str().filter(|_| !caller.remote);
        let outputs = self.home.join(OUTPUTS);
        if let Some(name) = below(&outputs) {
            return Workspace::open(&outputs, None, self.quota_bytes)?.read(name);
        }
        let workspace = self.workspace(caller)?;
        self.read(caller, below(&workspace.path).unwrap_or(&name))
    }

    pub(crate) fn workspace(&self, caller: &Caller) -> Result<Workspace> {
        if let Some(path) = caller.workspace.as_deref().filter(|_| caller.remote) {
            let open = || Workspace::open(path, None, self.quota_bytes);
            let create = || make_folder(path).map_err(|error| Error::unexpected("create the workspace", error));
            return open().or_else(|_| create().and_then(|()| open()));
        }
        let surroundings = Surroundings::new(caller.workspace.as_deref(), &self.home)?;
        let path = surroundings.workspace().map(Path::to_owned).ok_or_else(|| {
            Error::new(ErrorCode::PermissionDenied, "home and the folders above it are a workspace only when named")
                .with_hint("Start the gateway with `--workspace DIR`.")
        })?;
        Workspace::open(&path, Some(surroundings), self.quota_bytes)
    }

    pub(crate) fn is_overdrawn(&self, caller: &Caller) -> bool {
        lock(&self.overdrawn).contains(&caller.name)
    }

    /// Refuses a run that could add to a workspace that is past its quota. Measuring is too slow for every run.
    pub(crate) fn check_room(&self, caller: &Caller, workspace: &Workspace, writes: bool) -> Result<()> {
        if writes || self.is_overdrawn(caller) {
            workspace.room()?;
            lock(&self.overdrawn).remove(&caller.name);
        }
        Ok(())
    }

    /// Moves entries of a remote caller's exports into its workspace, even past the quota, since the skill has run.
    /// What cannot be moved stays, for a replay of the result to try again.
    pub(crate) fn take_exports(&self, caller: &Caller, entries: &BTreeSet<String>) -> Result<()> {
        let Some(exports) = Some(caller).filter(|_| !entries.is_empty()).and_then(Caller::exports) else {
            return Ok(());
        };
        let workspace = self.workspace(caller)?;
        for entry in entries.iter().filter(|entry| exports.join(entry).exists()) {
            workspace.adopt(&exports.join(entry), entry)?;
        }
        if workspace.room().is_err() {
            lock(&self.overdrawn).insert(Arc::clone(&caller.name));
        }
        Ok(())
    }
}
