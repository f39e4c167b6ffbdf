//! The workspace's files that the code names. Asking whether one exists, or listing a folder, is not observed, so each is
//! granted on a guess, and kept only if that changes how a sample goes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use skillcell_contract::{Contract, Permission, Result};

use super::trial::field_naming;
use crate::Tester;
use crate::cases::Case;
use crate::scratch::{Files, below};
use crate::sources::{Sources, regex};

/// Each with what was copied for it. A folder comes before what is in it.
pub(super) struct Guesses(pub BTreeMap<Permission, BTreeSet<PathBuf>>);

/// Files, globs such as `data/*.csv`, and whatever stands alone in quotes.
fn names_in(sources: &Sources) -> BTreeSet<PathBuf> {
    let name = regex(r#"["']([A-Za-z0-9_./-]+)["']|((?:[A-Za-z0-9_.-]+/)*(?:\*|[A-Za-z0-9_.-]+)\.[A-Za-z0-9]+)"#);
    let lines = sources.0.iter().flat_map(|source| source.lines()).map(|(_, line)| line);
    let found = lines.flat_map(|line| name.captures_iter(line)).filter_map(|found| found.get(1).or(found.get(2)));
    found.filter_map(|name| below(name.as_str().as_ref())).filter(|name| name.file_name().is_some()).collect()
}

fn is_named(file: &Path, name: &Path) -> bool {
    let is_glob = name.file_stem().is_some_and(|stem| stem == "*");
    file == name || is_glob && (file.parent(), file.extension()) == (name.parent(), name.extension())
}

impl Tester<'_> {
    pub(super) fn guess_reads(&self, contract: &Contract, sources: &Sources, cases: &mut [Case]) -> Guesses {
        let (mut guesses, asked) = (BTreeMap::<_, BTreeSet<_>>::new(), contract.asks());
        let is_own = |name: &Path| contract.files.root().is_some_and(|root| root.join(name).exists());
        let names = Vec::from_iter(names_in(sources).into_iter().filter(|name| !is_own(name)));
        for Case { given, input, .. } in cases {
            let before = BTreeSet::from_iter(given.files.entries.keys().cloned());
            for name in names.iter().filter(|name| field_naming(input, name).is_none()) {
                let read = Permission::Read(name.display().to_string());
                // One that is too large to copy is no guess.
                let Ok(found) = self.find(&given.files, name) else { continue };
                let is_there = found.entries.keys().chain(&before).any(|file| is_named(file, name));
                let add = |(file, contents): (&PathBuf, &Option<_>)| given.files.add(file, contents.as_deref());
                if is_there
                    && !asked.contains(&read)
                    && found.entries.iter().filter(|(file, _)| !before.contains(*file)).try_for_each(add).is_ok()
                {
                    guesses
                        .entry(read)
                        .or_default()
                        .extend(found.entries.into_keys().filter(|file| !before.contains(file)));
                }
            }
        }
        Guesses(guesses)
    }

    fn find(&self, files: &Files, name: &Path) -> Result<Files> {
        let mut found = Files::default();
        let Some(origin) = &files.shadowed else { return Ok(found) };
        for entry in origin.join(name).with_file_name("").read_dir().into_iter().flatten().flatten() {
            let (real, file) = (entry.path(), name.with_file_name(entry.file_name()));
            if is_named(&file, name) && real.canonicalize().is_ok_and(|it| it == real) {
                self.copy(&mut found, &real, &file)?;
            }
        }
        Ok(found)
    }
}

impl Guesses {
    /// Takes away the copies that only a wrong guess brought.
    pub fn tidy(&self, kept: &BTreeSet<Permission>, files: &mut Files) {
        let copied = |is_kept: bool| -> BTreeSet<&PathBuf> {
            self.0.iter().filter(|(read, _)| kept.contains(read) == is_kept).flat_map(|(_, copied)| copied).collect()
        };
        for name in copied(false).difference(&copied(true)).collect::<Vec<_>>().into_iter().rev() {
            let holds_more =
                files.entries.range((*name).clone()..).nth(1).is_some_and(|(next, _)| next.starts_with(name));
            if !holds_more {
                files.entries.remove(*name);
            }
        }
    }
}
