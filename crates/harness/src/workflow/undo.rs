//! Takes back what a failed run has done, and says what is left.

use std::mem::take;

use skillcell_contract::{Error, text};

use super::journal::{Entry, digest};
use super::schedule::{Schedule, Setting};
use crate::lock;

const MAX_LIST_LENGTH: usize = 1000;

impl Schedule<'_> {
    /// Adds the account to `error`, and returns whether the run is over. It stops at the first failure, since an earlier
    /// step may be safe to undo only after the later ones.
    pub fn undo_all(&self, error: &mut Error) -> bool {
        let Setting { journal, prefix, workflow, .. } = &self.setting;
        let mut state = lock(&self.state);
        let (mut undoable, lasting, in_doubt) =
            (take(&mut state.undoable), take(&mut state.lasting), take(&mut state.in_doubt));
        drop(state);
        undoable.sort_by_cached_key(|(task, _)| journal.place_of(&format!("{prefix}{}", self.name(*task))));

        let mut undone = Vec::new();
        let mut undo = || {
            journal.write(prefix, &Entry::Undoing(digest(workflow)))?;
            for (task, result) in undoable.iter().rev() {
                self.undo(*task, result)?;
                undone.push(self.name(*task));
            }
            if in_doubt.is_empty() { journal.write(prefix, &Entry::Cleared) } else { Ok(()) }
        };
        let outcome = undo();

        if undone.is_empty() {
            error.message += "; no step was undone";
        }
        let lists =
            [("undone", &undone), ("left as done, with no `undo`", &lasting), ("in doubt, and not undone", &in_doubt)];
        for (what, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
            error.message += &format!("; {what}: `{}`", text::shorten(&names.join("`, `"), MAX_LIST_LENGTH));
        }
        if let Err(second) = &outcome {
            error.message += &format!("; undoing stopped, because {}", second.message);
        } else if !in_doubt.is_empty() {
            let hint = "A step in doubt may have had side effects. Take them back by hand, and then end the run with \
                `--resume --skip-step STEP`.";
            (error.hint, error.remedy) = (Some(hint.into()), Box::default());
        }
        outcome.is_ok() && in_doubt.is_empty()
    }
}
