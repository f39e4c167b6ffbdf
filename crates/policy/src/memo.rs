//! Remembers what a skill's own files come to, for as long as none of its folders has changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use skillcell_contract::Stamp;
use skillcell_contract::threads::lock;
use skillcell_sandbox::View;

/// By the skill's folder. Clones share what they remember.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memo(Arc<Mutex<HashMap<PathBuf, Arc<Found>>>>);

#[derive(Debug)]
struct Found {
    view: View,
    folders: Vec<(PathBuf, Stamp)>,
}

impl Memo {
    pub fn recall(&self, skill: &Path) -> Option<View> {
        let found = lock(&self.0).get(skill)?.clone();
        found.folders.iter().all(|(folder, known)| Stamp::at(folder) == Some(*known)).then(|| found.view.clone())
    }

    /// `folders` are those that were listed, from `began` on.
    pub fn keep(&self, skill: &Path, view: &View, folders: &[PathBuf], began: SystemTime) {
        let settled = |folder: &PathBuf| Some((folder.clone(), Stamp::at(folder).filter(|now| now.is_settled(began))?));
        // Nobody else could recall it.
        if Arc::strong_count(&self.0) > 1
            && let Some(folders) = folders.iter().map(settled).collect()
        {
            lock(&self.0).insert(skill.to_owned(), Arc::new(Found { view: view.clone(), folders }));
        }
    }
}
