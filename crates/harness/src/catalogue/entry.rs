//! One version of one skill in a catalogue.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use skillcell_contract::{Contract, EmbeddedFiles, Range, Result};
use skillcell_store::{Choice, Installation, Store};

use super::Listing;
use super::index::Record;
use super::tree::TreeStamp;
use crate::Skill;

#[derive(Clone)]
pub(super) enum Entry {
    Bundled(EmbeddedFiles, Arc<Listing>, Arc<OnceLock<Result<Skill>>>),
    /// Its schemas are compiled, and all its files stamped, when it is first asked for.
    /// An installed one is loaded through the store, which checks it.
    Found(Arc<Record>, Option<Arc<Choice>>, Arc<OnceLock<(Skill, TreeStamp)>>),
}

impl Entry {
    pub fn listing(&self) -> &Listing {
        match self {
            Self::Bundled(_, listing, _) => listing,
            Self::Found(record, ..) => &record.listing,
        }
    }

    pub fn record(&self) -> Option<&Arc<Record>> {
        match self {
            Self::Bundled(..) => None,
            Self::Found(record, ..) => Some(record),
        }
    }

    pub fn choice(&self) -> Option<&Choice> {
        if let Self::Found(_, choice, _) = self { choice.as_deref() } else { None }
    }

    pub fn is_rolled_back(&self) -> bool {
        self.choice().is_some_and(|choice| choice.installation.rolled_back)
    }

    pub fn is_offered_for(&self, range: &Range) -> bool {
        self.choice().is_none_or(|choice| choice.installation.is_offered_for(range))
    }

    /// By its listing's version, since an editable skill's may have changed since it was installed.
    pub fn rank(&self) -> impl Ord {
        let is_editable = self.choice().is_some_and(|it| it.installation.is_editable());
        (!self.is_rolled_back(), Installation::rank_of(&self.listing().version, is_editable))
    }

    /// The same as its contract's.
    pub fn source(&self) -> String {
        let place =
            || self.record().map_or_else(|| self.listing().name.clone(), |it| it.location.display().to_string());
        self.choice().map_or_else(place, |choice| choice.installation.source(&choice.name))
    }

    /// The files whose edits it follows.
    pub fn live_parts(&self) -> &[PathBuf] {
        let is_sealed = self.choice().is_some_and(|choice| choice.installation.package.is_some());
        self.record().filter(|_| !is_sealed).map_or(&[], |record| &record.parts)
    }

    pub fn skill(&self, home: &Path) -> Result<Skill> {
        let (record, compiled) = match self {
            Self::Bundled(files, _, compiled) => {
                return compiled.get_or_init(|| Contract::embedded(files).map(Arc::new)).clone();
            }
            Self::Found(record, _, compiled) => (record, compiled),
        };
        if let Some((skill, _)) = compiled.get() {
            return Ok(Arc::clone(skill));
        }
        let stamp = TreeStamp::of(self.live_parts(), home);
        let skill = self.choice().map_or_else(|| record.restore(), |choice| Store::new(home).load(choice))?;
        Ok(Arc::clone(&compiled.get_or_init(|| (skill.into(), stamp)).0))
    }

    /// With the same `Skill` as `before`, unless anything about it has changed.
    pub fn after(before: Option<&Self>, record: Arc<Record>, choice: Option<Choice>, home: &Path) -> Self {
        let compiled = match before {
            Some(before @ Self::Found(old, _, compiled))
                if old.definition() == record.definition()
                    && before.choice() == choice.as_ref()
                    && compiled.get().is_none_or(|(_, stamp)| stamp.is_current(before.live_parts(), home)) =>
            {
                Arc::clone(compiled)
            }
            _ => Arc::default(),
        };
        Self::Found(record, choice.map(Arc::new), compiled)
    }
}
