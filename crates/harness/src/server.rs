//! What only a serving harness keeps between calls.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use skillcell_contract::{Error, ErrorCode, Result, Stamp};
use skillcell_policy::{Permit, Surroundings};
use skillcell_sandbox::Node;

use crate::admission::Admission;
use crate::caches::{HandlerCaches, Results};
use crate::idempotency::Idempotency;
use crate::rates::Rates;
use crate::table::Table;
use crate::{Harness, Limits, lock};

const MAX_WORKSPACES: usize = 4096;
/// How long the real paths of a workspace, of home and of our own folder are taken as known.
const SURROUNDINGS_LIFE: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    pub admission: Admission,
    pub rates: Rates,
    pub results: Results,
    pub handler_caches: HandlerCaches,
    pub idempotency: Idempotency,
    pub redis: Option<Arc<crate::shared::Redis>>,
    /// Holds the remote callers' workspaces. Its links are resolved.
    pub callers: PathBuf,
    surroundings: Mutex<Table<Option<PathBuf>, (Surroundings, Instant)>>,
}

impl Server {
    pub fn new(limits: Limits, home: &Path) -> Self {
        Self {
            admission: Admission::new(limits),
            rates: Rates::new(),
            results: Results::new(),
            handler_caches: HandlerCaches::new(),
            idempotency: Idempotency::new(),
            redis: None,
            callers: crate::grants::callers_folder(home).into(),
            surroundings: Mutex::new(Table::new(MAX_WORKSPACES)),
        }
    }

    /// However it was granted, no call reaches a caller's workspace other than its own.
    pub fn keep_callers_apart(&self, permit: &Permit<'_>, exports: Option<&Path>) -> Result<()> {
        let own = permit.surroundings.folder();
        // A step reads there what an earlier one returned.
        let is_export = |path: &Path| exports.is_some_and(|exports| path.starts_with(exports));
        let is_own = |path: &Path| (path.starts_with(own) || is_export(path)) && own.starts_with(&self.callers);
        let is_foreign = |path: &Path| path.starts_with(&self.callers) && !is_own(path);
        if permit.view.host_access(&self.callers).is_some()
            || permit.view.iter().any(|(path, node)| matches!(node, Node::Host { .. }) && is_foreign(path))
            || permit.outputs().any(|output| is_foreign(output.as_ref()))
        {
            let message = format!("a grant reaches other callers' workspaces, in {}", self.callers.display());
            return Err(Error::new(ErrorCode::PermissionDenied, message)
                .with_hint("The server's operator must take that flag or stored grant back."));
        }
        Ok(())
    }
}

impl Harness {
    /// The calls that wait for a slot, or for an earlier call with their idempotency key.
    pub fn waiting(&self) -> u32 {
        self.server.as_ref().map_or(0, |server| server.admission.waiting() + server.idempotency.waiting())
    }

    /// Each skill that has calls, with how many run and how many wait for a slot.
    pub fn loads(&self) -> Vec<(String, u32, u32)> {
        self.server.as_ref().map(|server| server.admission.loads()).unwrap_or_default()
    }

    pub fn limits(&self) -> Arc<Limits> {
        self.server.as_ref().map(|server| server.admission.limits()).unwrap_or_default()
    }

    /// Reads the limits again from their file, and says whether they changed. On an error, which may be that of
    /// `check`, they stay as they were.
    pub fn reload_limits(&self, check: impl Fn(&Limits) -> Result<()>) -> Result<bool> {
        let old = self.limits();
        let Some((server, file)) = self.server.as_ref().zip(old.file()) else { return Ok(false) };
        let (stamp, new) = (Stamp::at(file), Limits::read(file)?);
        let is_blank = std::fs::read(file).is_ok_and(|text| text.trim_ascii().is_empty());
        // A file that is being written is read again after its last change.
        if new == *old || Stamp::at(file) != stamp {
            return Ok(false);
        }
        if is_blank {
            let message = format!("{} is empty; to lift every limit, write `{{}}` in it", file.display());
            return Err(Error::new(ErrorCode::InvalidInput, message));
        }
        check(&new)?;
        server.admission.set_limits(new);
        Ok(true)
    }

    /// Each call gets an unused copy, so that what it finds out about credentials and protected files is fresh.
    pub(crate) fn surroundings(&self, workspace: Option<&Path>) -> Result<Surroundings> {
        let Some(server) = &self.server else { return Surroundings::new(workspace, &self.home) };
        let (key, now) = (workspace.map(Path::to_owned), Instant::now());
        if let Some((known, _)) = lock(&server.surroundings).get(&key).filter(|(_, expiry)| now < *expiry) {
            return Ok(known.clone());
        }
        let found = Surroundings::new(workspace, &self.home)?;
        lock(&server.surroundings).insert(key, (found.clone(), now + SURROUNDINGS_LIFE), 1);
        Ok(found)
    }
}
