//! Leaves out of a new case the user's files that its call does as well without, since `test/` is published.

use std::path::PathBuf;

use skillcell_contract::Result;

use crate::scratch::Files;

/// A call that needs more trials than this depends on most of what it was given.
const MAX_TRIALS: usize = 200;

/// Tries to do without all of `candidates`, and then without each half of what it could not.
pub(crate) fn prune(
    mut files: Files,
    candidates: &[PathBuf],
    mut suffices: impl FnMut(&Files) -> Result<bool>,
) -> Result<Files> {
    let (mut pending, mut trials) = (vec![candidates], 0);
    while let Some(part) = pending.pop().filter(|_| trials < MAX_TRIALS) {
        let mut fewer = files.clone();
        fewer.entries.retain(|name, _| !name.ancestors().any(|step| part.binary_search(&step.to_owned()).is_ok()));
        if fewer.entries.len() == files.entries.len() {
            continue;
        }
        trials += 1;
        if suffices(&fewer)? {
            files = fewer;
        } else if part.len() > 1 {
            let (first, second) = part.split_at(part.len() / 2);
            pending.extend([second, first]);
        }
    }
    Ok(files)
}
