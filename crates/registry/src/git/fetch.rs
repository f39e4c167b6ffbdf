//! Brings the clone up to the remote's branch.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use skillcell_contract::Result;
use skillcell_contract::folders::{lock_file, make_folder};

use super::Repository;
use super::program::{run, run_remote};
use crate::errors::{cannot, invalid};

const FETCHED: &str = "refs/fetched";

#[derive(Clone, PartialEq)]
pub struct Tip {
    /// As `refs/heads/NAME`.
    pub branch: String,
    /// `None` until the first release makes the branch.
    pub commit: Option<String>,
}

impl Repository {
    /// Whoever changes the clone holds this. Its objects are never removed, so readers need not.
    pub(super) fn take_turn(&self) -> Result<File> {
        let (folder, failed) = (&self.git.folder, cannot("use the cache of clones"));
        let cache = folder.parent().unwrap_or(folder);
        make_folder(cache).map_err(&failed)?;
        let turn = lock_file(&folder.with_extension("lock")).map_err(&failed)?;
        // A git that was killed leaves these behind.
        for stale in ["shallow", "index", FETCHED] {
            let _ = std::fs::remove_file(folder.join(stale).with_extension("lock"));
        }
        Ok(turn)
    }

    pub(super) fn fetch(&self, _turn: &File) -> Result<Tip> {
        let listing = ["ls-remote", "--symref", "--", &self.remote, "HEAD", "refs/heads/*", "refs/tags/*"];
        let listing = run_remote(&mut self.git.outside(&listing))?;
        let (mut default, mut branches) = (None, BTreeMap::new());
        for (target, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            match target.strip_prefix("ref: ") {
                Some(branch) if name == "HEAD" => default = Some(branch),
                None if name.starts_with("refs/heads/") => _ = branches.insert(name, target),
                _ => {}
            }
        }
        if !self.git.folder.exists() {
            self.create_clone(branches.values().next().copied())?;
        }
        let usual = ["refs/heads/main", "refs/heads/master"].into_iter().find(|name| branches.contains_key(name));
        let only = branches.keys().next().copied().filter(|_| branches.len() == 1);
        let branch = match (&self.branch, default.filter(|name| branches.contains_key(name)).or(usual).or(only)) {
            (Some(name), _) => format!("refs/heads/{name}"),
            (None, Some(branch)) => branch.to_owned(),
            (None, None) if branches.is_empty() => self.git.run(&["symbolic-ref", "HEAD"])?,
            (None, None) => {
                return Err(invalid("it has no default branch").with_hint("End the address with `#BRANCH`."));
            }
        };
        let tag = format!("\t{}", branch.replacen("refs/heads/", "refs/tags/", 1));
        if !branches.contains_key(branch.as_str()) && listing.lines().any(|line| line.ends_with(&tag)) {
            return Err(invalid("its address ends with a tag").with_hint("A registry follows a branch."));
        }
        let Some(&wanted) = branches.get(branch.as_str()) else { return Ok(Tip { branch, commit: None }) };
        let fetched = || self.git.run(&["rev-parse", "--verify", FETCHED]);
        let earlier = fetched().ok();
        if earlier.as_deref() != Some(wanted) {
            let refspec = format!("+{branch}:{FETCHED}");
            let fetch = |depth: &[&str]| {
                let mut command = self.git.command(&["fetch", "--progress", "--no-tags", "--no-recurse-submodules"]);
                run_remote(command.args(depth).args(["--", &self.remote, &refspec]))
            };
            // History is left out, but later fetches follow on from what is here.
            match fetch(if earlier.is_none() { &["--depth=1"] } else { &[] }) {
                Err(error) if error.message.contains("does not support shallow") => fetch(&[]),
                outcome => outcome,
            }?;
        }
        Ok(Tip { branch, commit: Some(fetched()?) })
    }

    fn create_clone(&self, any_commit: Option<&str>) -> Result<()> {
        let (draft, failed) = (self.git.folder.with_extension("draft"), cannot("create the clone"));
        if draft.exists() {
            std::fs::remove_dir_all(&draft).map_err(&failed)?;
        }
        match any_commit {
            // Only a clone learns what an empty repository calls its first branch.
            None => run_remote(self.git.outside(&["clone", "--bare", "--template=", "--", &self.remote]).arg(&draft)),
            Some(commit) => {
                let mut command = self.git.outside(&["init", "--bare", "--template="]);
                command.env("GIT_DEFAULT_HASH", if commit.len() == 64 { "sha256" } else { "sha1" });
                run(command.arg(&draft), io::empty())
            }
        }?;
        std::fs::rename(draft, &self.git.folder).map_err(failed)
    }
}
