//! `install SOURCE…`.

use skillcell_contract::Result;
use skillcell_harness::path_of;

use crate::apply::Purpose;
use crate::fetch::Candidate;
use crate::unsigned::{Taken, not_a_collection};
use crate::{Installer, Plan, invalid, parse};

impl Installer<'_> {
    /// Each source is a folder, an archive, a repository, a site, or `name[@range]` in a registry.
    /// If one fails a check, none is installed.
    pub fn install(&self, sources: &[String], is_editable: bool) -> Result<Plan> {
        let _turn = self.take_turn()?;
        let (mut candidates, mut ranges) = (Vec::<Candidate>::new(), Vec::new());
        let (mut taken, selects) = (Taken::default(), self.options.alias.is_some() || !self.options.skills.is_empty());
        for source in sources {
            match if is_editable { None } else { self.open_unsigned(source, selects, &self.options.skills)? } {
                Some(opened) => {
                    candidates.extend(self.fetch_unsigned(&opened, &mut taken)?);
                    ranges.resize(candidates.len(), None);
                    continue;
                }
                None if selects => return Err(not_a_collection(source)),
                None => {}
            }
            let (candidate, range) = match path_of(source) {
                Some(path) if is_editable => (self.fetch_editable(&path)?, None),
                Some(path) => (self.fetch_path(&path)?, None),
                None if is_editable => {
                    return Err(invalid("`--editable` takes a folder, which starts with `.`, `/` or `~`"));
                }
                None => {
                    let (name, range) = parse(source)?;
                    let (registry, version) = self.locate(name, &range, &self.registries_for(name)?)?;
                    (self.fetch_published(&registry, name, &version, &range)?, Some(range).filter(|_| name != source))
                }
            };
            if self.project.is_some() && candidates.iter().any(|other| other.choice.name == candidate.choice.name) {
                return Err(invalid(format!(
                    "a project has one version of {}, and two were given",
                    candidate.choice.name
                )));
            }
            candidates.push(candidate);
            ranges.push(range);
        }
        self.apply(&candidates, taken.skipped, Purpose::Install, || {
            self.pin(candidates.iter().map(|it| &it.choice).zip(ranges))
        })
    }
}
