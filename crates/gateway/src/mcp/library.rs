//! A skill's instructions and files, as a client may read them.

use std::borrow::Cow;

use skillcell_contract::text::shorten;
use skillcell_contract::{Error, ErrorCode, Reader, Result, SKILL_MD, Shown, is_skill_md, skill_md_in};
use skillcell_harness::Skill;
use skillcell_store::ListedFile;

use super::dispatch::Work;
use crate::gateway::{find, hide_cause};
use crate::util::invalid;

pub(super) struct Book {
    pub skill: Skill,
    pub shown: Shown,
    /// `SKILL.md` first. A skill that has none of its own keeps its code to itself.
    pub files: Vec<ListedFile>,
}

impl Book {
    pub fn open(work: &Work, name: &str) -> Result<Self> {
        let (gateway, caller) = (&work.server.gateway, &work.origin.caller);
        let (skill, store) = (find(&gateway.catalogue(), caller, name)?, gateway.harness.store());
        let read = || {
            store.recheck(&skill)?;
            let has_own = skill.files.root().and_then(skill_md_in).is_some();
            Ok((skill.shown(Reader::Mcp)?, if has_own { store.files_of(&skill)? } else { Vec::new() }))
        };
        let (shown, mut files) = read().map_err(|error| hide_cause(error, caller))?;
        files.retain(|file| file.path.contains('/') || !is_skill_md(file.path.as_ref()));
        let (size, sha256) = (shown.text.len() as u64, crate::util::sha256(&shown.text));
        files.insert(0, ListedFile { path: SKILL_MD.into(), size, sha256 });
        Ok(Self { skill, shown, files })
    }

    /// Up to `limit` bytes.
    pub fn read(&self, path: &str, limit: usize) -> Result<Cow<'_, [u8]>> {
        match self.files.iter().position(|file| file.path == path) {
            Some(0) => Ok(self.shown.text.as_bytes().into()),
            Some(_) => (self.skill.files.read(path.as_ref(), limit))
                .map_err(|error| Error::new(ErrorCode::UnexpectedError, format!("cannot read {path}: {error}"))),
            None => {
                let nearest = skillcell_contract::text::nearest(path, self.files.iter().map(|file| file.path.as_str()));
                let error = invalid(format!("{} has no file `{}`", self.skill.name, shorten(path, 200)));
                Err(Error { hint: nearest.map(|nearest| format!("Did you mean `{nearest}`?")), ..error })
            }
        }
    }
}
