//! Finds a skill's manifest, and translates the layouts of other tools into ours.

mod contract_json;
mod manifest_json;
mod schema_json;
mod skill_md;
mod snake_case;
mod workflow;

use std::ffi::OsStr;
use std::path::Path;

use crate::document::Document;
use crate::source::Source;
use crate::{Error, ErrorCode, Replies, Result, SkillFiles, is_skill_md, skill_md_in};

pub(crate) use schema_json::possible_catalogues;
pub use snake_case::is_listed_entry_point;

const OWN_MANIFESTS: [&str; 3] = ["skill.json", "skill.yaml", "skill.yml"];
const OTHER_MANIFESTS: [&str; 3] = ["manifest.json", "contract.json", "schema.json"];

pub(crate) struct Layout {
    pub source: Source,
    pub files: SkillFiles,
    pub replies: Replies,
    /// Without a `protocol`, Python gets its input as an argument and Node is a handler.
    pub python_takes_argument: bool,
    pub env_as_secrets: bool,
}

impl Layout {
    fn new(source: Source, files: SkillFiles) -> Self {
        Self { source, files, replies: Replies::Envelope, python_takes_argument: false, env_as_secrets: false }
    }

    /// Other layouts often leave the name to the folder, keep a package's scope in it, or have no version.
    fn with_identity(mut self, default_name: Option<&OsStr>) -> Self {
        self.source.or_insert("/name", default_name.unwrap_or_default().to_string_lossy());
        self.source.or_insert("/version", "0.0.0");
        let scoped = self.source.value["name"].as_str().and_then(|name| name.strip_prefix('@')?.split_once('/'));
        if let Some((_, name)) = scoped {
            self.source.value["name"] = name.into();
        }
        self
    }

    fn named_after_folder(self) -> Self {
        let folder = self.files.root().and_then(Path::file_name).map(OsStr::to_owned);
        self.with_identity(folder.as_deref())
    }
}

/// Whether a folder is meant as a skill. Other layouts' manifests have names that much else has too.
pub fn has_own_manifest(folder: &Path) -> bool {
    OWN_MANIFESTS.iter().any(|name| folder.join(name).symlink_metadata().is_ok())
}

/// Whether a file is a skill by itself: `skills/NAME.yaml`, or a workflow.
pub fn is_listed_manifest(file: &Path) -> bool {
    file.extension().is_some_and(|end| end == "yaml" || end == "yml")
        && (file.parent().is_some_and(|folder| folder.ends_with("skills")) || workflow::is_workflow(file))
        && ![schema_json::CATALOGUE, "skills.yaml"].iter().any(|name| file.ends_with(name))
}

/// Whether writing at or below `place` could change what a skill runs. It compiles no schema, since anyone may have
/// put the files there.
pub fn defines_skill(place: &Path) -> bool {
    // These two need not exist yet: a new one would come before the skill's own files.
    let lists_skills = |folder: &Path| folder.ends_with("skills") || folder.join("skills").is_dir();
    let is_executors = place.ends_with(snake_case::EXECUTORS) && place.parent().is_some_and(lists_skills);
    let is_other_layout = || place.is_dir() && find(place).is_ok_and(|layout| skill_md::is_runnable(&layout));
    is_executors
        || place.ends_with(schema_json::CATALOGUE)
        || place.is_file() && is_listed_manifest(place)
        || has_own_manifest(place)
        || skill_md_in(place).is_some()
        || is_other_layout()
}

/// Whether naming `folder` leads to `manifest`.
pub(crate) fn is_found_from(folder: &Path, manifest: &Path) -> bool {
    let is_usual = OWN_MANIFESTS.iter().chain(&OTHER_MANIFESTS).any(|name| manifest.ends_with(name));
    (is_usual || is_skill_md(manifest)) && manifest.parent() == Some(folder)
        || manifest.ends_with(schema_json::CATALOGUE)
}

pub(crate) fn find(path: &Path) -> Result<Layout> {
    let not_found = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorCode::SkillNotFound, format!("no skill at {}: {cause}", path.display()))
            .with_hint("A skill is a folder with a skill.yaml, skill.json or SKILL.md in it.")
    };
    let real = path.canonicalize().map_err(|error| not_found(&error))?;
    if let (false, Some(folder), Some(name)) = (real.is_dir(), real.parent(), real.file_name()) {
        let is_manifest = real.extension().is_some_and(|end| end == "json" || end == "yaml" || end == "yml");
        return if is_skill_md(&real) {
            find(folder)
        } else if is_manifest {
            read(SkillFiles::Folder(folder.to_owned()), Path::new(name))
        } else {
            Err(not_found(&"it is neither a folder nor a manifest"))
        };
    }

    let present = |name: &&str| real.join(name).symlink_metadata().is_ok();
    let own: Vec<&str> = OWN_MANIFESTS.into_iter().filter(present).collect();
    if own.len() > 1 {
        let message = format!("{} has both {}", real.display(), own.join(" and "));
        return Err(Error::new(ErrorCode::InvalidManifest, message).with_hint("Keep one of them."));
    }
    let files = || SkillFiles::Folder(real.clone());
    let other = || OTHER_MANIFESTS.into_iter().find(present).or_else(|| workflow::of_folder(&real));
    let no_manifest = || not_found(&"the folder has no manifest (if skills lie below it, name one of them)");
    let found = match own.first().copied().or_else(other) {
        Some(name) => read(files(), Path::new(name)),
        None => schema_json::read(files()).and_then(|it| it.ok_or_else(no_manifest)),
    };
    let is_contract = match &found {
        Ok(layout) if own.is_empty() => skill_md::is_runnable(layout),
        Ok(layout) => skill_md::is_meant_as_ours(layout),
        Err(_) => !own.is_empty(),
    };
    match (!is_contract).then(|| skill_md_in(&real)).flatten() {
        Some(file) => skill_md::read(files(), file.as_ref()),
        None => found,
    }
}

pub(crate) fn read(files: SkillFiles, manifest: &Path) -> Result<Layout> {
    if manifest == Path::new("schema.json") {
        let path = files.display_path(manifest);
        return schema_json::read(files)?.ok_or_else(|| {
            Error::new(ErrorCode::InvalidManifest, format!("{} alone does not make a skill", path.display()))
                .with_hint("Add a skill.yaml, package.json or pyproject.toml, or list it in skills-catalog.yaml.")
        });
    }
    let source = Source::new(Document::read(&files, manifest)?, "")?;
    match manifest.to_str() {
        Some("manifest.json") => manifest_json::read(source, files),
        Some("contract.json") => contract_json::read(source, files),
        _ if source.get("/steps").is_some() => workflow::read(source, files, manifest),
        _ if source.get("/input_schema").is_some() => snake_case::read(source, &files.display_path(manifest)),
        _ => Ok(Layout::new(source, files)),
    }
}
