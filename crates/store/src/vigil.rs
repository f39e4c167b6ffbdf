//! Lets a server know before each call, for the price of one `read`, that a package is still as it was checked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use skillcell_contract::threads::lock;
use skillcell_contract::{Contract, Result};
use skillcell_sandbox::os::Changes;

use crate::{PackageId, Shelf, Store};

#[derive(Default)]
pub(crate) struct Vigil {
    events: OnceLock<Option<Changes>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The packages that have been checked and watched since the last event.
    sound: HashSet<PathBuf>,
    upsets: u64,
}

impl Vigil {
    fn events(&self) -> Option<&Changes> {
        self.events.get_or_init(|| Changes::new().ok()).as_ref()
    }

    fn catch_up(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        while self.events().is_some_and(Changes::take) {
            state.sound.clear();
            state.upsets += 1;
        }
        state
    }

    fn watch(&self, folder: &Path) -> bool {
        self.events().is_some_and(|events| events.watch(folder).is_ok())
    }
}

impl Store {
    /// Fails if a loaded skill's files have been altered since, or its publisher is no longer trusted.
    pub fn recheck(&self, contract: &Contract) -> Result<()> {
        let Some(seal) = contract.seal() else { return Ok(()) };
        let upsets = match self.vigil.catch_up() {
            state if state.sound.contains(&seal.folder) => return Ok(()),
            state => state.upsets,
        };
        let subject = format!("{} {}", contract.name, contract.version);
        let id = PackageId { digest: seal.digest.clone(), publisher: seal.publisher.clone() };
        let shelf = Shelf { folder: seal.shelf.clone() };
        // Where it cannot all be watched, it is looked at before each call.
        let is_watched = AtomicBool::new(crate::disk::make_private(&self.trust_folder()).is_ok());
        let watch = |folder: &Path| _ = is_watched.fetch_and(self.vigil.watch(folder), Ordering::Relaxed);
        [&*self.trust_folder(), &shelf.folder].into_iter().chain(seal.folder.parent()).for_each(watch);
        self.check_trust_on(&shelf, &subject, &seal.publisher)?;
        self.check_unchanged(&contract.name, &id, &subject, &watch)?;
        let mut state = self.vigil.catch_up();
        if is_watched.into_inner() && state.upsets == upsets {
            state.sound.insert(seal.folder.clone());
        }
        Ok(())
    }
}
