//! What a skill needs installed, gathered from its manifest and from the files of its ecosystem.

mod npm;
mod package;
mod pyproject;
mod python_range;
mod python_sources;
mod requirements;
mod scripts;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use semver::VersionReq;
use serde::Serialize;
use serde_json::Value;

pub use package::{Ecosystem, Origin, Package};

use crate::document::Problem;
use crate::manifest::Manifest;
use crate::source::Source;
use crate::text::pointer_step;
use crate::{Program, Result, RuntimeKind, SkillFiles};

const KEY: &str = "/runtimeDependencies";
const MAX_PACKAGES: usize = 5000;

/// Paths are those of the skill's files, from its root.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Dependencies {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Package>,
    /// The program and arguments that finish an installation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<String>,
    /// Where a package comes from unless it says otherwise.
    #[serde(skip)]
    pub usual: Option<Ecosystem>,
    /// Each `Origin::Archive`, and the file that it is.
    #[serde(skip)]
    pub archives: Vec<(String, PathBuf)>,
    #[serde(skip)]
    pub python: PythonOptions,
    #[serde(skip)]
    pub npm_overrides: Option<Value>,
    #[serde(skip)]
    pub npm_lock: Option<PathBuf>,
    /// The files that `setup` names.
    #[serde(skip)]
    pub setup_files: Vec<PathBuf>,
    #[serde(skip)]
    pub(crate) read_from: Vec<PathBuf>,
    /// What the entry point's own block, or else `pyproject.toml`, says of its interpreter.
    #[serde(skip)]
    pub(crate) python_version: Option<VersionReq>,
}

/// What `requirements.txt` says besides its packages.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PythonOptions {
    pub constraints: Vec<Package>,
    /// URLs of indexes, and of pages of links.
    pub indexes: Vec<String>,
    pub link_pages: Vec<String>,
    /// Whether `indexes` take the place of the user's.
    pub replaces_registry: bool,
    /// The archives in the skill's own `--find-links` folders.
    pub vendored: Vec<PathBuf>,
    pub no_index: bool,
    pub prereleases: bool,
}

/// For the published schema. The keys are read from the `Value`, so that an error can point at one package.
#[derive(JsonSchema)]
#[schemars(extend("type" = ["object", "array"]))]
pub(crate) struct PackageList;

#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "array"]))]
pub(crate) struct SetupCommand;

impl Dependencies {
    pub(crate) fn read(
        manifest: &Manifest,
        source: &Source,
        files: &SkillFiles,
        program: &Program,
        runtime: RuntimeKind,
    ) -> Result<Self> {
        let commands = manifest.sandbox.allowed_commands.iter().filter_map(|name| RuntimeKind::of_interpreter(name));
        let mut ecosystems: Vec<Ecosystem> = commands.chain([runtime]).filter_map(Ecosystem::of).collect();
        ecosystems.sort();
        ecosystems.dedup();
        let only = ecosystems.first().copied().filter(|_| ecosystems.len() == 1);
        let mut all = Self { usual: Ecosystem::of(runtime).or(only), ..Self::default() };

        if let Some(declared) = &manifest.runtime_dependencies {
            let packages = all.declared(declared, KEY, all.usual, source, files)?;
            all.add(packages);
        }
        let script = program.entry_point().filter(|_| runtime == RuntimeKind::Python);
        all.read_files(files, &folders_to_search(files, program), &ecosystems, script)?;
        all.python_version.take_if(|_| runtime != RuntimeKind::Python);
        if all.packages.len() > MAX_PACKAGES {
            let message = format!("the skill names more than the limit of {MAX_PACKAGES} packages");
            return Err(source.error(KEY, Problem::new(message, "List only those that it imports.")));
        }
        manifest.setup.as_ref().map(|setup| all.read_setup(setup, source, files)).transpose()?;
        Ok(all)
    }

    /// Reads the first file of each kind in `folders`, and a Python script's own block.
    fn read_files(
        &mut self,
        files: &SkillFiles,
        folders: &[&Path],
        ecosystems: &[Ecosystem],
        script: Option<&Path>,
    ) -> Result<()> {
        let find = |name: &str| folders.iter().map(|folder| folder.join(name)).find(|file| files.has(file));
        if ecosystems.contains(&Ecosystem::Npm) {
            find("package.json").map(|file| self.read_package_json(files, &file)).transpose()?;
        }
        if ecosystems.contains(&Ecosystem::Python) {
            let project = find("pyproject.toml");
            let read = |file: PathBuf| self.read_requirements(files, &file, project.is_some());
            let extras = find("requirements.txt").map(read).transpose()?.unwrap_or_default();
            script.map(|script| self.read_script_block(files, script)).transpose()?;
            project.map(|file| self.read_pyproject(files, &file, extras)).transpose()?;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.packages.is_empty() && self.setup.is_empty()
    }

    /// Adds the packages of one place. npm takes one range for a name, so the earlier counts. pip and uv meet them all.
    fn add(&mut self, mut packages: Vec<Package>) {
        let known: BTreeMap<_, _> = self.packages.iter().map(|it| ((it.ecosystem, &it.name), it)).collect();
        packages.retain(|later| {
            known.get(&(later.ecosystem, &later.name)).is_none_or(|earlier| {
                let is_bare = later.to_string() == later.name && earlier.marker.is_empty();
                later.ecosystem == Ecosystem::Python && later != *earlier && !is_bare
            })
        });
        self.packages.append(&mut packages);
    }

    /// Finds the archive that a package names, if it names one, from `folder`.
    fn located(&mut self, package: Package, files: &SkillFiles, folder: &Path) -> Result<Package, String> {
        if let Origin::Archive(path) = &package.origin {
            let file = files.resolve(&folder.join(path)).map_err(|error| format!("cannot use `{path}`: {error}"))?;
            self.archives.push((path.clone(), file));
        }
        Ok(package)
    }

    fn declared(
        &mut self,
        list: &Value,
        pointer: &str,
        usual: Option<Ecosystem>,
        source: &Source,
        files: &SkillFiles,
    ) -> Result<Vec<Package>> {
        let invalid = |at: &str, message: String| {
            let fix = "Write names and ranges in quotes, as in `{requests: \">=2.31\"}` or `{lodash: \"^4\"}`.";
            source.error(at, Problem::new(message, fix))
        };
        let entries: Vec<(String, &Value)> = match list {
            Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
            Value::Object(members) => members.iter().map(|(name, range)| (name.clone(), range)).collect(),
            _ => return Err(invalid(pointer, format!("`{}` must list packages", source.spelling(pointer)))),
        };
        let mut packages = Vec::new();
        for (name, value) in entries {
            let at = format!("{pointer}{}", pointer_step(&name));
            let package = match (value, Ecosystem::named(&name)) {
                (Value::Array(_) | Value::Object(_), Some(ecosystem)) if pointer == KEY => {
                    packages.extend(self.declared(value, &at, Some(ecosystem), source, files)?);
                    continue;
                }
                (Value::String(text), _) if list.is_array() => Package::parse(text, usual),
                (Value::String(_) | Value::Null, _) if list.is_object() => {
                    let range = value.as_str().unwrap_or_default();
                    Package::parse(&name, usual).and_then(|bare| match bare.ecosystem {
                        _ if range.is_empty() => Ok(bare),
                        Ecosystem::Npm => Package::npm(&bare.to_string(), range),
                        Ecosystem::Python => Package::python_range(&bare.to_string(), range),
                    })
                }
                // As a number, 1.10 is 1.1.
                _ => Err(format!("`{}` must be text", source.spelling(&at))),
            };
            let package = package.and_then(|package| self.located(package, files, Path::new("")));
            packages.push(package.map_err(|message| invalid(&at, message))?);
        }
        Ok(packages)
    }

    fn read_setup(&mut self, setup: &Value, source: &Source, files: &SkillFiles) -> Result<()> {
        let words = match setup {
            Value::String(line) if !line.trim().is_empty() => Some(["/bin/sh", "-c", line].map(String::from).into()),
            Value::Array(words) => words.iter().map(|word| word.as_str().map(String::from)).collect(),
            _ => None,
        };
        let is_sound = |words: &Vec<String>| !words.is_empty() && !words.iter().any(|word| word.contains('\0'));
        self.setup = words.filter(is_sound).ok_or_else(|| {
            let fix = "Write a shell command or a list of words, such as `[playwright, install, chromium]`.";
            source.error("/setup", Problem::new("`setup` is not a command", fix))
        })?;
        let words = self.setup.iter().flat_map(|word| word.split_whitespace());
        self.setup_files =
            words.filter_map(|word| files.resolve(word.trim_matches(['"', '\'']).as_ref()).ok()).collect();
        Ok(())
    }
}

/// The skill's root and its entry point's folder. A project with many skills in it keeps its dependencies to itself.
fn folders_to_search<'a>(files: &SkillFiles, program: &'a Program) -> Vec<&'a Path> {
    let has_own_root = match files {
        SkillFiles::Parts { root, parts } => parts.first().and_then(|manifest| manifest.parent()) == Some(root),
        SkillFiles::Folder(_) | SkillFiles::Embedded(_) => true,
    };
    let beside = program.entry_point().and_then(Path::parent).filter(|folder| !folder.as_os_str().is_empty());
    has_own_root.then_some(Path::new("")).into_iter().chain(beside).collect()
}
