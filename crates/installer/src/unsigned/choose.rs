//! Which of a source's skills are taken, and under which names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use skillcell_contract::folders::names_in;
use skillcell_contract::{Result, is_valid_name, name_from, text};
use skillcell_store::{Provenance, hash_file};

use super::discover::Found;
use super::{Opened, Skipped};
use crate::{Installer, invalid, not_found};

impl Found {
    fn answers_to(&self, word: &str) -> bool {
        let word = word.trim_start_matches("./").trim_end_matches('/');
        self.contract.name == name_from(word) && !word.contains('/') || self.path == word
    }
}

/// Links count by their targets' text.
fn have_same_files(one: &Path, other: &Path) -> bool {
    match (one.read_link(), other.read_link()) {
        (Ok(one), Ok(other)) => one == other,
        (Err(_), Err(_)) if one.is_dir() => {
            let names = names_in(one);
            names == names_in(other) && names.iter().all(|name| have_same_files(&one.join(name), &other.join(name)))
        }
        (Err(_), Err(_)) if one.is_file() && other.is_file() => {
            hash_file(one).is_ok_and(|one| hash_file(other).is_ok_and(|other| one == other))
        }
        _ => false,
    }
}

impl Opened {
    /// With no `wanted`, all of them.
    pub fn select(&self, wanted: &[String]) -> Result<(Vec<Found>, Vec<Skipped>)> {
        let (mut found, mut skipped) = self.tree.discover(&self.within)?;
        let place = self.provenance(&self.within).place();
        let excuses = |skipped: &[Skipped]| skipped.iter().take(10).map(|it| format!("; {it}")).collect::<String>();
        if found.is_empty() {
            return Err(not_found(format!("{place} has no skill{}", excuses(&skipped)))
                .with_hint("A skill is a folder with a SKILL.md, skill.yaml or skill.json in it."));
        }
        if wanted.is_empty() || wanted.iter().any(|word| word == "*") {
            return Ok((found, skipped));
        }
        let mut is_chosen = vec![false; found.len()];
        for word in wanted {
            let by_folder = || found.iter().position(|it| Path::new(&it.path).ends_with(word));
            let index = found.iter().position(|it| it.answers_to(word)).or_else(by_folder).ok_or_else(|| {
                skipped.retain(|it| Path::new(&it.path).ends_with(word));
                let nearest = text::nearest(word, found.iter().map(|it| it.contract.name.as_str()));
                not_found(format!("{place} has no skill called `{}`{}", text::shorten(word, 80), excuses(&skipped)))
                    .with_hint(
                        nearest.map_or("`--list` shows what it has.".into(), |name| format!("Did you mean `{name}`?")),
                    )
            })?;
            is_chosen[index] = true;
        }
        let mut is_chosen = is_chosen.into_iter();
        found.retain(|_| is_chosen.next() == Some(true));
        Ok((found, Vec::new()))
    }
}

/// What tells a source from others: its owner, or else its own name.
fn label(source: &Provenance) -> &str {
    let mut steps = source.source.trim_end_matches(".git").rsplit(['/', ':']);
    let own = steps.next().unwrap_or_default();
    let is_skills_own = source.is_local() && source.path.is_empty();
    steps.next().filter(|owner| (is_skills_own || source.commit.is_some()) && !owner.is_empty()).unwrap_or(own)
}

fn joined(name: &str, suffix: &str) -> String {
    let suffix = name_from(&text::shorten(suffix, 24));
    name_from(&format!("{}-{suffix}", &name[..name.len().min(63 - suffix.len())]))
}

impl Installer<'_> {
    /// Where several are taken at once, one whose name is taken gets another, so that none is lost or overwritten.
    /// `given` has the names that this command has given out, each with its skill's folder.
    pub(super) fn name_each(
        &self,
        opened: &Opened,
        found: Vec<Found>,
        given: &mut HashMap<String, PathBuf>,
        skipped: &mut Vec<Skipped>,
    ) -> Result<Vec<(String, Found)>> {
        match (&self.options.alias, found.len() + given.len()) {
            (Some(alias), _) if !is_valid_name(alias) => {
                return Err(invalid("`--as` takes 1 to 64 lower-case letters, digits, `_` and `-`"));
            }
            (Some(_), count @ 2..) => {
                return Err(invalid(format!("`--as` names one skill, and there are {count}"))
                    .with_hint("Choose one with `--skill`."));
            }
            _ => {}
        }
        let (is_alone, mut named) = (found.len() == 1 && given.is_empty(), Vec::new());
        for skill in found {
            let (own, provenance) =
                (self.options.alias.clone().unwrap_or(skill.contract.name.clone()), opened.provenance(&skill.path));
            if given.get(&own).is_some_and(|first| have_same_files(first, &skill.folder)) {
                skipped.push(Skipped::new(
                    &skill.path,
                    &format!("it is a copy of {own}; `--skill` with this path takes it"),
                ));
                continue;
            }
            let is_free = |name: &String| {
                let is_ours = |old: &skillcell_store::Installation| {
                    old.provenance().is_some_and(|it| it.place() == provenance.place())
                };
                let is_vacant = || self.shelf().record(name).is_ok_and(|record| record.versions.iter().all(is_ours));
                !given.contains_key(name) && (is_alone || self.options.may_replace || is_vacant())
            };
            let around = skill.path.rsplit('/').skip(1).find(|step| !step.starts_with('.') && *step != "skills");
            let suffix = around.filter(|_| given.contains_key(&own)).unwrap_or(label(&provenance));
            let numbered = (2..1000).map(|number| joined(&own, &number.to_string()));
            let name = [own.clone(), joined(&own, suffix)].into_iter().chain(numbered).find(is_free).unwrap_or(own);
            given.insert(name.clone(), skill.folder.clone());
            named.push((name, skill));
        }
        Ok(named)
    }
}
