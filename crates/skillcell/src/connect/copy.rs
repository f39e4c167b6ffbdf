//! A skill's folder among an agent's: the instructions that it is shown, and a copy of the other files to read.
//!
//! It has no link to the store, so nothing that happens to it changes what runs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skillcell_contract::{Contract, Result, SKILL_MD, is_skill_md, is_valid_name, skill_md_in};
use skillcell_harness::Harness;
use skillcell_store::read_stored;

const MARKER: &str = ".skillcell.json";
/// A copy has paths of this machine in it, so git must pass over it.
const GIT_IGNORE: &str = ".gitignore";

/// What makes a folder ours. It is written first and `SKILL.md` last, so a folder that has both is whole.
#[derive(Deserialize, Serialize)]
pub struct Marker {
    format: u32,
    /// The skillcell folder that it came from.
    pub home: PathBuf,
    skill: String,
    /// All that the contents depend on. `None` if that is not known.
    pub stamp: Option<String>,
    files: BTreeSet<String>,
}

/// A place in an installed skill.
#[derive(Clone)]
pub struct Inside {
    pub skill: String,
    /// From the skill's folder.
    pub path: String,
}

/// Those that an agent may read besides the instructions. A skill that has no `SKILL.md` keeps its code to itself.
pub fn readable_files(harness: &Harness, skill: &Contract) -> Result<Vec<String>> {
    let has_instructions = skill.files.root().and_then(skill_md_in).is_some();
    let files = if has_instructions { harness.store().files_of(skill)? } else { Vec::new() };
    Ok(files.into_iter().map(|file| file.path).filter(|it| it.contains('/') || !is_skill_md(it.as_ref())).collect())
}

/// Whether an agent would act on the file by itself: as another skill, as a plugin with hooks and servers
/// (`.claude-plugin`, `.mcp.json`), or as a list of servers to install.
fn is_active(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let is_hidden = path.starts_with('.') || folder.contains("/.");
    is_hidden || name == "skill.md" || name == "plugin.json" && folder.is_empty() || path == "agents/openai.yaml"
}

impl Marker {
    pub fn new(home: &Path, skill: &str, stamp: Option<String>, files: Vec<String>) -> Self {
        let files = files.into_iter().filter(|path| !is_active(path)).collect();
        Self { format: 1, home: home.to_owned(), skill: skill.to_owned(), stamp, files }
    }

    /// It may have come with a cloned project, so nothing in it is trusted to stay within the folder.
    pub fn read(folder: &Path) -> Option<Self> {
        let file = folder.join(MARKER);
        let is_plain = file.symlink_metadata().is_ok_and(|it| it.is_file()) && !folder.is_symlink();
        is_plain.then(|| read_stored(&file).ok()?).flatten()
    }

    /// Fills a folder that is absent or has been cleared. `source` has the files.
    pub fn write(mut self, folder: &Path, source: &Path, instructions: &str) -> io::Result<()> {
        let create = |name: &str| File::options().write(true).create_new(true).mode(0o444).open(folder.join(name));
        if fs::create_dir(folder).is_err() {
            self.files.retain(|path| !folder.join(path).exists());
            let _ = fs::remove_file(folder.join(MARKER));
        }
        create(MARKER)?.write_all(&serde_json::to_vec(&self)?)?;
        create(GIT_IGNORE)?.write_all(b"*\n")?;
        let mut made = Path::new("");
        for path in &self.files {
            if let Some(parent) = Path::new(path).parent().filter(|it| !made.starts_with(it)) {
                fs::create_dir_all(folder.join(parent))?;
                made = parent;
            }
            io::copy(&mut File::open(source.join(path))?, &mut create(path)?)?;
        }
        create(SKILL_MD)?.write_all(instructions.as_bytes())
    }

    /// Deletes what was written. What someone else put in the folder stays, and then so does the marker.
    pub fn clear(&self, folder: &Path) -> io::Result<()> {
        for name in [SKILL_MD, GIT_IGNORE] {
            let _ = fs::remove_file(folder.join(name));
        }
        self.clear_below(folder, "")?;
        if folder.read_dir()?.count() > 1 {
            return Ok(());
        }
        fs::remove_file(folder.join(MARKER)).and_then(|()| fs::remove_dir(folder))
    }

    /// Links go too, so that nothing is ever written through one.
    fn clear_below(&self, folder: &Path, prefix: &str) -> io::Result<()> {
        for entry in folder.read_dir()? {
            let entry = entry?;
            let (kind, name) = (entry.file_type()?, format!("{prefix}{}", entry.file_name().display()));
            if kind.is_dir() {
                self.clear_below(&entry.path(), &format!("{name}/"))?;
                let _ = fs::remove_dir(entry.path());
            } else if kind.is_symlink() || self.files.contains(&name) || prefix.ends_with("__pycache__/") {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

impl Inside {
    /// `real` is absolute, and has no link in it.
    pub fn of_copy(real: &Path) -> Option<Self> {
        let (folder, marker) = real.ancestors().find_map(|folder| Some((folder, Marker::read(folder)?)))?;
        let path = real.strip_prefix(folder).ok()?.to_str()?.to_owned();
        is_valid_name(&marker.skill).then_some(Self { skill: marker.skill, path })
    }

    /// As an argument of `exec`.
    pub fn as_argument(&self) -> String {
        format!("{{baseDir}}/{}", self.path)
    }
}

/// Agents name a skill's files where they see them. Makes such words after `exec SKILL --` mean the skill's own.
pub fn point_into_skill(words: &mut [String]) {
    let (own, scripts) = words.split_at_mut(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let is_called = |it: &Inside| own.iter().any(|word| word.split('@').next() == Some(&it.skill));
    for word in scripts.iter_mut().filter(|word| word.contains("skills/")) {
        let inside = Path::new(word).canonicalize().ok().and_then(|real| Inside::of_copy(&real));
        if let Some(inside) = inside.filter(is_called) {
            *word = inside.as_argument();
        }
    }
}
