//! `init`: a new skill, from a template or around a script.

mod arguments;
mod templates;
mod wrap;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;
use skillcell_contract::{Error, ErrorCode, Result, SkillType, is_valid_name, manifest_schema, text};
use walkdir::WalkDir;

pub use templates::Language;
pub use wrap::{Script, wrap};

use crate::{cannot, invalid, write_file};

const MANIFEST: &str = "skill.yaml";
const SCHEMA_FILE: &str = "skill.schema.json";
/// Editors with a YAML language server complete and check the file by this.
const MODELINE: &str = "# yaml-language-server: $schema=./skill.schema.json\n";
/// Puts the program in `bin/`.
const BUILD: &str = "cargo install --path . --root . --force --no-track";

#[derive(Serialize)]
pub struct Created {
    pub name: String,
    pub folder: PathBuf,
    pub files: Vec<PathBuf>,
}

/// A folder that was new or empty, and is left so unless it is finished.
struct Draft {
    name: String,
    folder: PathBuf,
    /// The folders that were made for it, innermost first.
    made: Vec<PathBuf>,
    is_finished: bool,
}

impl Draft {
    fn begin(folder: &Path) -> Result<Self> {
        let real = folder.canonicalize().or_else(|_| std::path::absolute(folder)).map_err(cannot("use", folder))?;
        let name = real.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // With `..` after a folder that is still to be made, a path could come to name one that is in use.
        if !is_valid_name(&name) || real.ancestors().any(|step| step.ends_with("..") && !step.exists()) {
            return Err(invalid(format!("`{}` is not a valid name", folder.display()))
                .with_hint("Use 1 to 64 lower-case letters, digits, `_` and `-`, as in `word-count`."));
        }
        if real.symlink_metadata().is_ok() && !real.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(invalid(format!("{} exists, and is not an empty folder", folder.display()))
                .with_hint("Choose another name."));
        }
        let made = real.ancestors().take_while(|folder| !folder.exists()).map(Path::to_owned).collect();
        let draft = Self { name, folder: folder.to_owned(), made, is_finished: false };
        let owner =
            ["USER", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()));
        draft.write(
            "OWNERS",
            &format!(
                "# Who maintains this skill: a name or address on each line.\n{}\n",
                owner.as_deref().unwrap_or("its author")
            ),
        )?;
        draft.write(SCHEMA_FILE, &format!("{:#}\n", manifest_schema()))?;
        draft.write(".skillignore", &format!("/{SCHEMA_FILE}\n"))?;
        Ok(draft)
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        write_file(&self.folder.join(name), text.as_bytes())
    }

    fn finish(mut self) -> Created {
        self.is_finished = true;
        let entries = WalkDir::new(&self.folder)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.depth() != 1 || entry.file_name() != "target");
        let files = entries.flatten().filter(|entry| entry.file_type().is_file());
        let files = files.filter_map(|entry| Some(entry.path().strip_prefix(&self.folder).ok()?.to_owned())).collect();
        Created { name: self.name.clone(), folder: self.folder.clone(), files }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_finished {
            for entry in self.folder.read_dir().into_iter().flatten().flatten() {
                let _ = std::fs::remove_dir_all(entry.path()).or_else(|_| std::fs::remove_file(entry.path()));
            }
            let _ = self.made.iter().try_for_each(std::fs::remove_dir);
        }
    }
}

/// The skill is named after its folder, which must be new or empty.
pub fn init(folder: &Path, language: Language, skill_type: SkillType) -> Result<Created> {
    let draft = Draft::begin(folder)?;
    templates::files(&draft.name, language, skill_type).iter().try_for_each(|(name, text)| draft.write(name, text))?;
    if language == Language::Rust {
        build(folder)?;
    }
    Ok(draft.finish())
}

/// Compiles the template, which is ours and has no dependencies.
fn build(folder: &Path) -> Result<()> {
    let missing = |cause: &str| {
        Error::new(
            ErrorCode::DependencyMissing,
            format!("cannot build a Rust skill: {}", text::shorten(cause.trim(), 2000)),
        )
        .with_hint("Install Rust, with cargo on PATH.")
    };
    let mut cargo = Command::new("cargo");
    cargo
        .args(BUILD.split(' ').skip(1))
        .args(["--offline", "--target-dir", "target"])
        .current_dir(folder)
        .stdin(Stdio::null());
    let output = cargo.output().map_err(|error| missing(&format!("cargo: {error}")))?;
    if output.status.success() { Ok(()) } else { Err(missing(&String::from_utf8_lossy(&output.stderr))) }
}
