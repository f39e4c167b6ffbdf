//! Finds every skill in a source, and says why of each that it passes over.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use skillcell_contract::{Contract, Error, ErrorCode, Result, has_own_manifest, is_skill_md};

use super::Skipped;
use super::tree::{Kind, Tree};
use crate::fetch::read_folder;

const MAX_FOLDERS: usize = 100_000;
/// Other people's code, and what macOS adds to a zip archive.
const NOT_SEARCHED: [&str; 7] = [".git", ".hg", "node_modules", "site-packages", "__pycache__", "__MACOSX", ".venv"];

pub(crate) struct Found {
    /// From the source's root.
    pub path: String,
    /// With links resolved.
    pub folder: PathBuf,
    pub contract: Contract,
}

impl Tree {
    /// The skill at exactly that path.
    pub fn skill_at(&self, path: &str) -> Result<Found, String> {
        let folder = self.root.join(path).canonicalize().map_err(|_| "there is no such folder")?;
        // An agent's own folder of skills is often made of links.
        if !folder.starts_with(&self.root) && self.kind != Kind::Folder {
            return Err("it is a link that leads out of the source".into());
        }
        let contract = read_folder(&folder).map_err(|error| {
            let inside = error.message.replace(&format!("{}/", folder.display()), "");
            inside.replace(&folder.display().to_string(), "its folder")
        })?;
        if self.kind == Kind::Archive && !contract.is_only_instructions() {
            return Err("it has a contract, which comes in a signed package or from a repository".into());
        }
        Ok(Found { path: path.to_owned(), folder, contract })
    }

    /// Those in plain sight come first, then those in hidden folders, and then those behind links.
    pub fn discover(&self, within: &str) -> Result<(Vec<Found>, Vec<Skipped>)> {
        let (mut paths, mut links) = self.search(within)?;
        paths.sort_by_key(|path| path.split('/').any(|step| step.starts_with('.')));
        paths.append(&mut links);
        let is_within = |skipped: &&Skipped| Path::new(&skipped.path).starts_with(within);
        let (mut found, mut skipped) = (Vec::new(), Vec::from_iter(self.skipped.iter().filter(is_within).cloned()));
        let mut seen: HashMap<PathBuf, String> = HashMap::new();
        for path in paths {
            let folder = self.root.join(&path);
            // A folder of its own may hold no more than a link to another's SKILL.md.
            let file = skillcell_contract::skill_md_in(&folder).and_then(|file| folder.join(file).canonicalize().ok());
            let identity = file.or_else(|| folder.canonicalize().ok()).unwrap_or(folder);
            match seen
                .get(&identity)
                .map_or_else(|| self.skill_at(&path), |first| Err(format!("it is a link to {first}")))
            {
                Ok(skill) => {
                    seen.insert(identity, if path.is_empty() { ".".into() } else { path });
                    found.push(skill);
                }
                Err(reason) => skipped.push(Skipped::new(&path, &reason)),
            }
        }
        Ok((found, skipped))
    }

    /// The folders that look like skills, shallow ones first: those that are really there, and those that are links.
    fn search(&self, within: &str) -> Result<(Vec<String>, Vec<String>)> {
        let (mut real, mut links, mut count) = (Vec::new(), Vec::new(), 0);
        let start = self.root.join(within).canonicalize().ok().filter(|it| it.starts_with(&self.root) && it.is_dir());
        let mut pending = VecDeque::from_iter(start.map(|_| within.to_owned()));
        while let Some(path) = pending.pop_front() {
            let folder = self.root.join(&path);
            let mut entries = Vec::from_iter(folder.read_dir().into_iter().flatten().flatten());
            entries.sort_by_key(std::fs::DirEntry::file_name);
            let mut is_skill = false;
            for entry in entries {
                let (Ok(kind), Ok(name)) = (entry.file_type(), entry.file_name().into_string()) else { continue };
                let inner = if path.is_empty() { name.clone() } else { format!("{path}/{name}") };
                let leads_to_skill =
                    || skillcell_contract::skill_md_in(&entry.path()).is_some() || has_own_manifest(&entry.path());
                match () {
                    () if is_skill_md(name.as_ref()) && kind.is_symlink() => links.push(path.clone()),
                    () if is_skill_md(name.as_ref()) => is_skill = true,
                    () if name.starts_with("skill.") && kind.is_file() => is_skill |= has_own_manifest(&folder),
                    () if NOT_SEARCHED.contains(&name.as_str()) => {}
                    () if kind.is_dir() => pending.push_back(inner),
                    () => links.extend((kind.is_symlink() && leads_to_skill()).then_some(inner)),
                }
            }
            real.extend(is_skill.then_some(path));
            count += 1;
            if count > MAX_FOLDERS {
                let message = format!("{} has more than the limit of {MAX_FOLDERS} folders", self.provenance.source);
                return Err(Error::new(ErrorCode::ResourceExhausted, message).with_hint("Name the folder of skills."));
            }
        }
        Ok((real, links))
    }
}
