//! A git repository with the folder's layout. A release is one commit, and a push that loses a race is made anew.

mod fetch;
pub(crate) mod program;

use std::io::{self, Read};
use std::path::Path;
use std::sync::Mutex;

use semver::Version;
use skillcell_contract::Result;
use skillcell_contract::threads::lock;

use crate::download::{published, sha256};
use crate::environment::Environment;
use crate::errors::{cannot, malformed, unavailable};
use crate::index::{self, Index};
use crate::parcel::Parcel;
use crate::release::{Id, check_name};
use crate::{Files, Kind, MANIFEST, Published, Reader};
use fetch::Tip;
use program::{Git, run, run_remote};

/// Each push that is lost is another publisher's success.
const MAX_PUSHES: usize = 50;

pub struct Repository {
    remote: String,
    branch: Option<String>,
    git: Git,
    /// Reading fetches once.
    tip: Mutex<Option<Tip>>,
}

struct Entry {
    mode: String,
    object: String,
    path: String,
}

impl Kind for Repository {
    fn versions(&self, name: &str) -> Result<Vec<Version>> {
        self.versions_at(&self.tip()?, name)
    }

    fn files<'a>(&'a self, id: Id<'a>) -> Result<Files<'a>> {
        self.files_at(&self.tip()?, id)
    }

    fn publish(&self, parcel: &Parcel) -> Result<Published> {
        let mut known = lock(&self.tip);
        *known = None;
        let (id, turn) = (parcel.id(), self.take_turn()?);
        let mut tip = self.fetch(&turn)?;
        for _ in 0..MAX_PUSHES {
            let existing = published(&self.files_at(&tip, id)?, id)?;
            let outcome = existing.map_or(Ok(Published::New), |release| parcel.compare(&release))?;
            let Some(commit) = self.commit(&tip, parcel, outcome)? else { return Ok(outcome) };
            let refspec = format!("{commit}:{}", tip.branch);
            let push =
                ["push", "--progress", "--no-follow-tags", "--recurse-submodules=no", "--", &self.remote, &refspec];
            let Err(error) = run_remote(&mut self.git.command(&push)) else { return Ok(outcome) };
            let earlier = std::mem::replace(&mut tip, self.fetch(&turn)?);
            if earlier == tip {
                return Err(error);
            }
        }
        Err(unavailable("its branch keeps changing"))
    }
}

impl Repository {
    pub fn new(remote: String, branch: Option<String>, cache: &Path, environment: Environment) -> Result<Self> {
        let name = sha256(format!("{remote}#{}", branch.as_deref().unwrap_or_default()));
        let folder = std::path::absolute(cache.join(&name[..32])).map_err(cannot("find the cache of clones"))?;
        Ok(Self { remote, branch, git: Git { folder, environment }, tip: Mutex::default() })
    }

    fn tip(&self) -> Result<Tip> {
        let mut known = lock(&self.tip);
        match &*known {
            Some(tip) => Ok(tip.clone()),
            None => Ok(known.insert(self.fetch(&self.take_turn()?)?).clone()),
        }
    }

    /// What lies in a folder, with paths from there. `flags` are those of `ls-tree`.
    fn list(&self, tip: &Tip, folder: &str, flags: &str) -> Result<Vec<Entry>> {
        let (Some(commit), folder) = (&tip.commit, format!("{folder}/")) else { return Ok(Vec::new()) };
        let entry = |line: &str| {
            let (about, path) = line.split_once('\t')?;
            let (mode, object) = (about.split(' ').next()?.into(), about.rsplit(' ').next()?.into());
            Some(Entry { mode, object, path: path.strip_prefix(&folder)?.into() })
        };
        Ok(self.git.run(&["ls-tree", flags, commit, "--", &folder])?.split('\0').filter_map(entry).collect())
    }

    fn versions_at(&self, tip: &Tip, name: &str) -> Result<Vec<Version>> {
        let entries = self.list(tip, &format!("skills/{name}"), "-zr")?;
        Ok(index::versions(entries.iter().filter_map(|entry| entry.path.strip_suffix(MANIFEST)?.strip_suffix('/'))))
    }

    fn files_at<'a>(&'a self, tip: &Tip, id: Id<'a>) -> Result<Files<'a>> {
        let entries = self.list(tip, &id.folder(), "-z")?;
        Ok(Box::new(move |file| match entries.iter().find(|entry| entry.path == file) {
            Some(entry) if entry.mode.starts_with("100") => Ok(Some(Box::new(self.git.blob(&entry.object)?) as Reader)),
            Some(_) => Err(malformed(id.path(file), "it is not a plain file")),
            None => Ok(None),
        }))
    }

    /// Adds the release if it is new, and rewrites the indexes. `None` if that changes nothing.
    fn commit(&self, tip: &Tip, parcel: &Parcel, outcome: Published) -> Result<Option<String>> {
        let (id, mut changes, names) = (parcel.id(), String::new(), Index::of_names());
        let present = tip
            .commit
            .as_ref()
            .and_then(|it| self.git.run(&["cat-file", "blob", &format!("{it}:{}", names.path)]).ok());
        names.check_replaceable(present.map(String::into_bytes))?;
        let mut add = |path: &str, content: &mut dyn Read| {
            let store = ["-c", "core.looseCompression=0", "hash-object", "-w", "--no-filters", "--stdin"];
            run(&mut self.git.command(&store), content).map(|object| changes += &format!("100644 {object}\t{path}\n"))
        };
        for part in parcel.parts().filter(|_| outcome == Published::New) {
            add(&id.path(part.name), &mut part.open()?)?;
        }
        let versions = Index::of_versions(id.name);
        add(&versions.path, &mut &*versions.write(self.versions_at(tip, id.name)?.iter().chain([id.version])))?;
        let skills = self.list(tip, "skills", "-zd")?;
        let skills = skills.iter().map(|entry| entry.path.as_str()).filter(|name| check_name(name).is_ok());
        add(&names.path, &mut &*names.write(skills.chain([id.name])))?;

        self.git.run(&["read-tree", tip.commit.as_deref().unwrap_or("--empty")])?;
        let before = self.git.run(&["write-tree"])?;
        run(&mut self.git.command(&["update-index", "--add", "--index-info"]), changes.as_bytes())?;
        let tree = self.git.run(&["write-tree"])?;
        if tree == before {
            return Ok(None);
        }
        let mut command = self.git.command(&["commit-tree", &tree, "-m", &format!("Publish {id}")]);
        command.args(tip.commit.iter().flat_map(|parent| ["-p", parent]));
        for role in ["AUTHOR", "COMMITTER"] {
            if self.git.run(&["var", &format!("GIT_{role}_IDENT")]).is_err() {
                command.env(format!("GIT_{role}_NAME"), "skillcell");
                command.env(format!("GIT_{role}_EMAIL"), "skillcell@localhost");
            }
        }
        run(&mut command, io::empty()).map(Some)
    }
}
