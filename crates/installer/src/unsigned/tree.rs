//! An unsigned source, as a folder on this machine.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use skillcell_contract::folders::make_folder;
use skillcell_contract::{Error, ErrorCode, Result, SKILL_MD, name_from, text};
use skillcell_registry::source::{Blob, Download, Downloader, Offered, Place, Source, read_repository};
use skillcell_store::{Member, Provenance, Staging, Store, Unpacker, extract_foreign, hash_file};

use super::Skipped;
use crate::{invalid, not_found};

pub(crate) struct Tree {
    pub root: PathBuf,
    /// Of the root.
    pub provenance: Provenance,
    pub kind: Kind,
    /// What the source has and the folder lacks.
    pub skipped: Vec<Skipped>,
    _staging: Option<Staging>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Folder,
    Repository,
    /// Or a site's downloads.
    Archive,
}

/// The repositories that one command has fetched, so that all their skills come from one commit and one transfer.
#[derive(Default)]
pub(crate) struct Fetched(RefCell<Trees>);

/// By address and revision.
type Trees = HashMap<(String, Option<String>), Result<Rc<Tree>>>;

fn provenance(source: String) -> Provenance {
    Provenance { source, reference: None, commit: None, path: String::new() }
}

fn unwritable(error: std::io::Error) -> Error {
    Error::unexpected("stage the source", error)
}

impl Tree {
    pub fn folder(real: PathBuf) -> Self {
        let provenance = provenance(real.display().to_string());
        Self { root: real, provenance, kind: Kind::Folder, skipped: Vec::new(), _staging: None }
    }

    /// An empty one, in a folder that is named after the source, as a clone would be.
    fn staged(store: &Store, source: String, kind: Kind) -> Result<(Self, PathBuf)> {
        let last = source.trim_end_matches("/SKILL.md").rsplit(['/', ':']).next().unwrap_or_default();
        let (staging, name) = (store.staging()?, name_from(last.split('.').next().unwrap_or_default()));
        let (root, scratch) = (staging.path().join("source").join(name), staging.path().join("scratch"));
        make_folder(&root).map_err(unwritable)?;
        Ok((Self { root, provenance: provenance(source), kind, skipped: Vec::new(), _staging: Some(staging) }, scratch))
    }

    /// `None` if it is one of our packages, or no archive at all.
    pub fn archive(store: &Store, real: &Path) -> Result<Option<Self>> {
        let (tree, _) = Self::staged(store, real.display().to_string(), Kind::Archive)?;
        Ok(extract_foreign(real, &tree.provenance.source, &tree.root)?.then_some(tree))
    }

    /// `commit` takes the place of the source's reference. From a site, only the skills in `wanted` are fetched, if it has any.
    pub fn remote(
        store: &Store,
        fetched: &Fetched,
        source: &Source,
        commit: Option<&str>,
        wanted: &[String],
    ) -> Result<Rc<Self>> {
        let (address, revision) = (source.address(), commit.or(source.reference.as_deref()));
        let is_site = matches!(source.place, Place::Site(_));
        let fetch = || {
            let (mut tree, scratch) = Self::staged(store, address.clone(), Kind::Archive)?;
            let mut downloader = Downloader::default();
            match &source.place {
                Place::Git(remote) => tree.fill_from_git(remote, revision, &scratch),
                Place::Site(page) => tree.fill_from_site(downloader.index(page)?, wanted, &mut downloader, &scratch),
                Place::Download(url) => {
                    let path = url.path().ends_with(SKILL_MD).then(|| SKILL_MD.to_owned());
                    let download = Download { url: url.clone(), path, digest: None };
                    download_all(&[download], &tree.root, &mut downloader, &scratch)?.map_err(not_found)
                }
            }
            .map(|()| Rc::new(tree))
        };
        let named = || fetch().map_err(|error| Error { message: format!("{address}: {}", error.message), ..error });
        if is_site {
            return named();
        }
        fetched.0.borrow_mut().entry((address.clone(), revision.map(str::to_owned))).or_insert_with(named).clone()
    }

    fn fill_from_git(&mut self, remote: &str, revision: Option<&str>, scratch: &Path) -> Result<()> {
        let mut unpacker = Unpacker::lenient(&self.root, "the commit");
        let commit = read_repository(remote, revision, scratch, &mut |path, blob| match blob {
            Blob::File(mode, contents) => unpacker.add(path, Member::File(mode, contents)),
            Blob::Link(target) => unpacker.add(path, Member::Link(target)),
            Blob::Submodule => {
                self.skipped
                    .push(Skipped::new(&String::from_utf8_lossy(path), "it is a submodule; add its own repository"));
                Ok(())
            }
        })?;
        (self.kind, self.provenance.commit) = (Kind::Repository, Some(commit));
        unpacker.finish()
    }

    fn fill_from_site(
        &mut self,
        index: Vec<Offered>,
        wanted: &[String],
        downloader: &mut Downloader,
        scratch: &Path,
    ) -> Result<()> {
        // One may be wanted by a name that only its own files give.
        let takes_all = wanted.is_empty() || wanted.iter().any(|name| index.iter().all(|entry| entry.name != *name));
        let mut seen = BTreeSet::new();
        for Offered { name, downloads } in index.into_iter().filter(|entry| takes_all || wanted.contains(&entry.name)) {
            let outcome = match downloads {
                Ok(_) if !seen.insert(name.clone()) => Err("the index has it twice".into()),
                Ok(downloads) => {
                    let folder = self.root.join(&name);
                    make_folder(&folder).map_err(unwritable)?;
                    let outcome = match download_all(&downloads, &folder, downloader, scratch) {
                        // One bad entry does not hold up the rest, unless it was asked for.
                        Err(error) if error.code == ErrorCode::SignatureInvalid && !wanted.contains(&name) => {
                            Err(error.message)
                        }
                        outcome => outcome?,
                    };
                    outcome.inspect_err(|_| drop(std::fs::remove_dir_all(&folder)))
                }
                Err(reason) => Err(reason),
            };
            self.skipped.extend(outcome.err().map(|reason| Skipped::new(&text::shorten(&name, 80), &reason)));
        }
        Ok(())
    }
}

/// The inner error says which file is missing.
fn download_all(
    all: &[Download],
    into: &Path,
    downloader: &mut Downloader,
    scratch: &Path,
) -> Result<Result<(), String>> {
    let mut unpacker = Unpacker::lenient(into, "the download");
    for Download { url, path, digest } in all {
        if !downloader.download(url, scratch)? {
            return Ok(Err(format!("there is no {}", url.path())));
        }
        let actual = format!("sha256:{}", hash_file(scratch).map_err(unwritable)?.0);
        if digest.as_ref().is_some_and(|digest| !digest.eq_ignore_ascii_case(&actual)) {
            let message = format!("{} does not have the digest that the index gives", url.path());
            return Err(Error::new(ErrorCode::SignatureInvalid, message));
        }
        match path {
            Some(path) => {
                unpacker.add(path.as_bytes(), Member::File(0, &mut File::open(scratch).map_err(unwritable)?))?
            }
            None if extract_foreign(scratch, url.path(), into)? => {}
            None => {
                return Err(invalid(format!("{} is no zip or tar archive of a skill", url.path()))
                    .with_hint("A signed package is installed from a registry, or from its file."));
            }
        }
    }
    unpacker.finish().map(Ok)
}
