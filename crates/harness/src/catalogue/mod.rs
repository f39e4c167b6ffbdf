//! The skills that a server offers.

mod cores;
mod effects;
mod entry;
mod index;
mod installed;
mod listing;
mod ranking;
mod search;
mod tree;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell_contract::{Contract, Error, ErrorCode, Result, text};
use skillcell_store::Choice;

pub use effects::Effects;
use entry::Entry;
use index::{Index, Record};
pub use installed::Served;
pub use listing::Listing;
pub use ranking::{Fit, Found, Intent, Suggestions};
use search::{Known, Place, search};

use crate::{Call, Harness, Skill, bundled, scopes};

/// The previous snapshot's entries, by their paths.
type Before<'a> = HashMap<&'a Path, &'a Entry>;

/// A snapshot, which never changes.
#[derive(Default)]
pub struct Catalogue {
    /// By name, and then from the highest version down, with pre-releases last.
    entries: Vec<Entry>,
    listings: Vec<Listing>,
    problems: Vec<(PathBuf, Error)>,
    /// Those that lost a clash of names. The next search need not read them again.
    shadowed: Vec<Arc<Record>>,
    /// The folders that were searched.
    searched: Vec<PathBuf>,
    /// The places of skills that could not be read.
    broken: Vec<PathBuf>,
    /// The names that a skill of lower precedence cannot have.
    claimed: HashSet<String>,
    /// Installed skills that could not even be listed. A call to one is told why.
    refused: Vec<(Choice, Error)>,
    home: PathBuf,
    /// The project's slash commands.
    shortcuts: Vec<crate::slash::Shortcut>,
    /// For each listing. Made by the first search.
    profiles: std::sync::OnceLock<Vec<ranking::Profile>>,
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn with_real_folders(served: &Served) -> Served {
    Served { folders: served.folders.iter().map(|folder| real(folder)).collect(), ..served.clone() }
}

impl Catalogue {
    /// A skill that `previous` had, and that is now broken, stays as it was.
    pub fn load(harness: &Harness, served: &Served, previous: Option<&Self>) -> Self {
        let served = with_real_folders(served);
        let index = Index::new(&harness.home, &served);
        let (bundled, records) =
            previous.map_or_else(|| index.read(), |previous| (Some(Vec::new()), previous.records().cloned().collect()));
        let known: Known<'_> = records.iter().map(|record| (record.path.as_path(), record)).collect();
        let mut catalogue = Self::default();
        catalogue.fill(harness, &served, previous, &known, bundled.as_deref().unwrap_or_default());

        let is_known = |record: &Arc<Record>| known.get(&*record.path).is_some_and(|old| Arc::ptr_eq(old, record));
        if bundled.is_none() || catalogue.records().count() != records.len() || !catalogue.records().all(is_known) {
            let bundled = catalogue.entries.iter().filter(|entry| entry.record().is_none()).map(Entry::listing);
            index.write(&bundled.collect::<Vec<_>>(), catalogue.records().map(Arc::as_ref));
        }
        catalogue
    }

    /// Passes over the installed and bundled skills that have these names.
    fn load_except(harness: &Harness, served: &Served, names: HashSet<String>) -> Self {
        let mut catalogue = Self { claimed: names, ..Self::default() };
        catalogue.fill(harness, &with_real_folders(served), None, &Known::new(), &[]);
        catalogue
    }

    fn fill(
        &mut self,
        harness: &Harness,
        served: &Served,
        previous: Option<&Self>,
        known: &Known<'_>,
        bundled: &[Listing],
    ) {
        self.home = real(&harness.home);
        let places: Vec<Place> = served.folders.iter().flat_map(|root| search(root, &self.home, known)).collect();
        let before = previous.iter().flat_map(|previous| &previous.entries);
        let before: Before<'_> = before.filter_map(|entry| Some((&*entry.record()?.path, entry))).collect();
        self.take_in(places, &before);
        self.add_installed(harness, served, known, &before);
        if !served.is_locked && !served.omits_bundled {
            self.add_bundled(previous, bundled);
        }
        self.entries.sort_by(|a, b| a.listing().name.cmp(&b.listing().name).then(b.rank().cmp(&a.rank())));
        let versions = self.entries.chunk_by(|a, b| a.listing().name == b.listing().name);
        let offered = versions.map(|versions| &versions[0]).filter(|entry| !entry.is_rolled_back());
        self.listings = offered.map(|entry| entry.listing().clone()).collect();
        self.check_fallbacks();
        self.add_shortcuts(served, previous);
    }

    fn records(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.entries.iter().filter_map(Entry::record).chain(&self.shadowed)
    }

    fn take_in(&mut self, places: Vec<Place>, before: &Before<'_>) {
        let (mut owners, mut messages) = (HashMap::new(), HashSet::new());
        for Place { path, skill, is_searched, .. } in places {
            let before = before.get(path.as_path()).copied();
            self.searched.extend(is_searched.then(|| path.clone()));
            let record = match skill {
                None => continue,
                Some(Ok(record)) => record,
                Some(Err(mut error)) => {
                    let last_good = before.and_then(Entry::record).filter(|_| error.code != ErrorCode::SkillNotFound);
                    if let Some(Record { listing: Listing { name, version, .. }, .. }) = last_good.map(Arc::as_ref) {
                        error.message += &format!(" ({name} {version} is still served, by its last good manifest)");
                    }
                    self.broken.extend((!is_searched).then(|| path.clone()));
                    // A broken `skills-catalog.yaml` is the same problem for every folder under it.
                    self.problems.extend(messages.insert(error.message.clone()).then(|| (path.clone(), error)));
                    let Some(record) = last_good else { continue };
                    Arc::clone(record)
                }
            };
            let Listing { name, version, .. } = &record.listing;
            match owners.get(&(name.clone(), version.clone())) {
                None => {
                    owners.insert((name.clone(), version.clone()), record.location.clone());
                    self.claimed.insert(name.clone());
                    self.entries.push(Entry::after(before, record, None, &self.home));
                }
                Some(owner) => {
                    if *owner != record.location {
                        let message = format!("{name} {version} is also at {}, which is served", owner.display());
                        let error = Error::new(ErrorCode::InvalidManifest, message);
                        self.problems.push((path, error.with_hint("Give one of the two another name or version.")));
                    }
                    self.shadowed.push(record);
                }
            }
        }
    }

    fn add_bundled(&mut self, previous: Option<&Self>, indexed: &[Listing]) {
        for (name, files) in bundled::SKILLS {
            // One of the user's that cannot be read must not be answered by ours, on other terms.
            let is_broken = self.broken.iter().any(|path| path.file_stem().is_some_and(|stem| stem == *name));
            if !self.claimed.contains(*name) && !is_broken {
                let before = previous.and_then(|previous| previous.versions(name).first());
                self.entries.extend(before.filter(|entry| entry.record().is_none()).cloned().or_else(|| {
                    let known = indexed.iter().find(|listing| listing.name == *name).cloned();
                    let listing = known.or_else(|| Some(Listing::of(&Contract::embedded(files).ok()?)))?;
                    Some(Entry::Bundled(files, listing.into(), Arc::default()))
                }));
            }
        }
    }

    /// Or a missing one would show only when it is needed.
    fn check_fallbacks(&mut self) {
        let missing = self.entries.iter().filter_map(Entry::record).filter_map(|record| {
            let fallback = record.fallback.as_ref().filter(|fallback| self.highest(fallback).is_none())?;
            let message =
                format!("its fallback `{fallback}` is not served, so {} runs without it", record.listing.name);
            Some((record.path.clone(), Error::new(ErrorCode::SkillNotFound, message)))
        });
        self.problems.extend(missing.collect::<Vec<_>>());
    }

    fn highest(&self, skill: &str) -> Option<&Entry> {
        let (name, range) = text::name_and_range(skill);
        let range = range.ok()?;
        let mut offered = self.versions(name).iter().filter(|entry| entry.is_offered_for(&range));
        if name == skill {
            return offered.next();
        }
        // Pre-releases rank last, but a range that admits a higher one means it.
        let mut matching = offered.filter(|entry| range.matches(&entry.listing().version));
        let first = matching.next()?;
        let is_higher_preview =
            |version: &semver::Version| !version.pre.is_empty() && *version > first.listing().version;
        matching.find(|entry| is_higher_preview(&entry.listing().version)).or(Some(first))
    }

    fn versions(&self, name: &str) -> &[Entry] {
        let rest = &self.entries[self.entries.partition_point(|entry| entry.listing().name.as_str() < name)..];
        &rest[..rest.iter().take_while(|entry| entry.listing().name == name).count()]
    }

    /// Lists these versions, and has a name mean them, in place of the highest.
    pub fn preferring(mut self, preferred: impl IntoIterator<Item = (String, semver::Version)>) -> Self {
        for (name, version) in preferred {
            let first = self.entries.partition_point(|entry| entry.listing().name < name);
            let Some(at) = self.versions(&name).iter().position(|it| it.listing().version == version) else { continue };
            self.entries[first..=first + at].rotate_right(1);
            if let Ok(listed) = self.listings.binary_search_by_key(&&name, |listing| &listing.name) {
                self.listings[listed] = self.entries[first].listing().clone();
            }
        }
        self
    }

    /// The versions that a range chooses from, the first choice first.
    pub fn offered(&self, name: &str) -> impl Iterator<Item = &semver::Version> {
        self.versions(name).iter().filter(|entry| !entry.is_rolled_back()).map(|entry| &entry.listing().version)
    }

    pub fn has(&self, name: &str, version: &semver::Version) -> bool {
        self.versions(name).iter().any(|entry| entry.listing().version == *version)
    }

    /// By name, the highest version of each skill. A pre-release counts only if there is no release.
    pub fn listings(&self) -> &[Listing] {
        &self.listings
    }

    /// Why each skill that was left out, or kept as it last worked, could not be read.
    pub fn problems(&self) -> &[(PathBuf, Error)] {
        &self.problems
    }

    /// The folders in which a change calls for a reload. Watch each by itself, not recursively.
    pub fn watched(&self) -> Vec<PathBuf> {
        let mut folders: BTreeSet<PathBuf> = self.searched.iter().cloned().collect();
        let parts: Vec<PathBuf> = self
            .entries
            .iter()
            .flat_map(Entry::live_parts)
            .chain(self.shadowed.iter().flat_map(|it| &it.parts))
            .chain(&self.broken)
            .cloned()
            .collect();
        tree::walk(&parts, &self.home, |path, file| {
            folders.extend(if file.is_dir() { Some(path) } else { path.parent() }.map(Path::to_owned));
            !tree::is_bulk(path)
        });
        let live = self.entries.iter().filter(|entry| !entry.live_parts().is_empty()).filter_map(Entry::record);
        for record in live.chain(&self.shadowed) {
            let outside = record.read_from.iter().filter(|file| !file.starts_with(&record.location) && file.is_file());
            folders.extend(outside.filter_map(|file| file.parent()).map(Path::to_owned));
        }
        folders.into_iter().collect()
    }

    /// The highest version that matches `name[@range]`, for the local user.
    pub fn get(&self, skill: &str) -> Result<Skill> {
        self.get_for(skill, None)
    }

    /// The same for a caller with these scopes, to whom a skill that it may not call does not exist.
    pub fn get_for(&self, skill: &str, scopes: Option<&[String]>) -> Result<Skill> {
        let is_allowed = |entry: &&Entry| Call::may_call(scopes, entry.listing());
        let (name, range) = text::name_and_range(skill);
        // Or a lower version would answer in the place of one that was tampered with.
        let is_meant = |(choice, _): &&(Choice, Error)| {
            let Choice { name: own, installation, .. } = choice;
            let is_higher = |entry: &Entry| entry.listing().version > installation.version;
            own == name
                && range.as_ref().is_ok_and(|it| it.matches(&installation.version) && installation.is_offered_for(it))
                && !self.highest(skill).is_some_and(is_higher)
        };
        if let Some((_, error)) = self.refused.iter().find(is_meant) {
            return Err(error.clone());
        }
        // A caller that may not call the highest match does not get a lower one without asking for it.
        if let Some(entry) = self.highest(skill).filter(is_allowed) {
            return entry.skill(&self.home);
        }
        let mut error = scopes::not_found(skill);
        let versions = self.versions(name);
        let known: Vec<String> =
            versions.iter().filter(is_allowed).map(|entry| entry.listing().version.to_string()).collect();
        error.hint = if known.is_empty() {
            let allowed = self.listings.iter().filter(|listing| Call::may_call(scopes, listing));
            text::nearest(name, allowed.map(|listing| listing.name.as_str()))
                .map(|name| format!("Did you mean `{name}`?"))
        } else {
            Some(format!("Ask for one of its versions, as in `{name}@{}`: {}.", known[0], known.join(", ")))
        };
        Err(error)
    }

    /// Changes when any listing or slash command does.
    pub fn fingerprint(&self) -> u64 {
        index::hash((serde_json::to_vec(&self.listings).expect("a listing is JSON"), format!("{:?}", self.shortcuts)))
    }
}
