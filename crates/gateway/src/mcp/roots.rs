//! The client's root, which is the workspace unless the server was given one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use skillcell_contract::PathAccess;
use skillcell_contract::text::file_url_path;
use skillcell_policy::Surroundings;

use super::Sink;
use super::dispatch::Work;
use super::revision::client_capabilities;
use crate::Caller;
use crate::util::lock;

/// How long a call waits for a client that offers roots and does not name them.
const PATIENCE: Duration = Duration::from_secs(10);
const INPUT_KEY: &str = "roots";

/// What a client that made a handshake has said.
#[derive(Default)]
pub(super) struct Roots {
    state: Mutex<State>,
    answered: Condvar,
}

#[derive(Default)]
struct State {
    is_offered: bool,
    /// The id of our last `roots/list`.
    asked: u64,
    is_awaited: bool,
    root: Option<PathBuf>,
}

impl Roots {
    pub fn set_offered(&self, is_offered: bool) {
        lock(&self.state).is_offered = is_offered;
    }

    pub fn ask(&self, sink: &dyn Sink) {
        let mut state = lock(&self.state);
        if state.is_offered {
            (state.asked, state.is_awaited) = (state.asked + 1, true);
            sink.send(json!({ "jsonrpc": "2.0", "id": state.asked, "method": "roots/list" }).to_string());
        }
    }

    pub fn answered(&self, id: &Value, result: &Value, own_folder: &Path) {
        let mut state = lock(&self.state);
        if state.asked > 0 && *id == state.asked {
            (state.root, state.is_awaited) = (choose(result, own_folder), false);
            self.answered.notify_all();
        }
    }

    /// The client can no longer answer.
    pub fn give_up(&self) {
        lock(&self.state).is_awaited = false;
        self.answered.notify_all();
    }

    fn current(&self) -> Option<PathBuf> {
        let waited = self.answered.wait_timeout_while(lock(&self.state), PATIENCE, |state| state.is_awaited);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.is_awaited = false;
        state.root.clone()
    }
}

/// The caller in its workspace, or the result that asks a stateless client for its roots.
pub(super) fn locate(work: &Work) -> Result<Caller, Value> {
    let root = match &work.origin.session.roots {
        None => None,
        Some(roots) if !work.revision.is_stateless() => roots.current(),
        Some(_) if !client_capabilities(&work.request)["roots"].is_object() => None,
        Some(_) => choose(
            work.request.params["inputResponses"].get(INPUT_KEY).ok_or_else(|| {
                let question = json!({ "method": "roots/list", "params": {} });
                json!({ "resultType": "input_required", "inputRequests": { INPUT_KEY: question } })
            })?,
            &work.server.gateway.home,
        ),
    };
    Ok(root.map_or_else(|| work.origin.caller.clone(), |root| work.origin.caller.with_root(&root)))
}

/// The first root that is a folder here. Home, what is above it and credential stores are a workspace only when the user
/// names them.
fn choose(result: &Value, own_folder: &Path) -> Option<PathBuf> {
    let everything = Surroundings::new(Some("/".as_ref()), own_folder).ok()?;
    let is_open = |path: &Path| path.is_absolute() && !everything.guards(path, PathAccess::Read);
    let folder = |root: &Value| {
        let path: Vec<u8> = percent_decode_str(file_url_path(root["uri"].as_str()?)?).collect();
        let path: PathBuf = Path::new(OsStr::from_bytes(&path)).components().collect();
        is_open(&path).then(|| path.join("").canonicalize().ok())?
    };
    let mut folders = result["roots"].as_array()?.iter().filter_map(folder);
    folders.find(|folder| is_open(folder) && !everything.home().starts_with(folder))
}
