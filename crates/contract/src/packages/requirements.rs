//! `requirements.txt`. It is never handed to pip as it is, since its options could redirect the user's credentials.

use std::path::{Path, PathBuf};

use super::package::{check_text, is_python_archive, is_url};
use super::pyproject::extra_names;
use super::{Dependencies, Package};
use crate::document::Document;
use crate::{Error, ErrorCode, Result, SkillFiles};

const MAX_FILES: usize = 64;
/// They choose how packages are fetched or built, which is not the skill's to say.
const IGNORED: &[&str] = &[
    "--no-binary",
    "--no-require-hashes",
    "--only-binary",
    "--only-final",
    "--prefer-binary",
    "--require-hashes",
    "--trusted-host",
    "--use-feature",
];

struct Reader<'a> {
    all: &'a mut Dependencies,
    files: &'a SkillFiles,
    packages: Vec<Package>,
    /// Each file once, and whether it holds constraints.
    queue: Vec<(PathBuf, bool)>,
    /// Those of the skill's own project, as in `.[all]`. `None` if it has no `pyproject.toml`.
    extras: Option<Vec<String>>,
    names_pypi: bool,
}

impl Dependencies {
    /// Returns the extras that it wants of the skill's own project.
    pub(super) fn read_requirements(
        &mut self,
        files: &SkillFiles,
        file: &Path,
        is_project: bool,
    ) -> Result<Vec<String>> {
        let (queue, extras) = (vec![(file.to_owned(), false)], is_project.then(Vec::new));
        let mut reader = Reader { all: self, files, packages: Vec::new(), queue, extras, names_pypi: false };
        let mut next = 0;
        while let Some((file, constrains)) = reader.queue.get(next).cloned() {
            for (number, line) in logical_lines(&Document::read_text(files, &file)?) {
                reader.read_line(&line, file.parent().unwrap_or(&file), constrains).map_err(|cause| {
                    let message = format!("{}:{number}: {cause}", files.display_path(&file).display());
                    Error::new(ErrorCode::InvalidManifest, message).with_hint("Correct or remove the line.")
                })?;
            }
            next += 1;
        }
        let Reader { packages, queue, extras, names_pypi, .. } = reader;
        self.python.replaces_registry &= !names_pypi;
        self.read_from.extend(queue.into_iter().map(|(file, _)| file));
        self.add(packages);
        Ok(extras.unwrap_or_default())
    }
}

impl Reader<'_> {
    fn read_line(&mut self, line: &str, folder: &Path, constrains: bool) -> Result<(), String> {
        if !line.starts_with('-') {
            return self.read_package(line, folder, constrains);
        }
        check_text(line)?;
        let length = if line.starts_with("--") { line.find([' ', '\t', '=']) } else { Some(2) };
        let (option, value) = line.split_at(length.unwrap_or(line.len()).min(line.len()));
        let value = value.trim_start_matches([' ', '\t', '=']).trim_matches(['"', '\'']);
        let python = &mut self.all.python;
        match option {
            "-r" | "--requirement" => self.include(&folder.join(value), constrains)?,
            "-c" | "--constraint" => self.include(&folder.join(value), true)?,
            "-e" | "--editable" => self.read_package(value, folder, constrains)?,
            // The user's own registry stands in for PyPI.
            "-i" | "--index-url" if is_pypi(value) => {}
            "--extra-index-url" if is_pypi(value) => self.names_pypi = true,
            "-i" | "--index-url" if is_url(value) => {
                python.indexes.insert(0, value.to_owned());
                python.replaces_registry = true;
            }
            "--extra-index-url" if is_url(value) => python.indexes.push(value.to_owned()),
            "-i" | "--index-url" | "--extra-index-url" => return Err(format!("`{value}` is not an http or https URL")),
            "-f" | "--find-links" if is_url(value) => python.link_pages.push(value.to_owned()),
            "-f" | "--find-links" => python.vendored.extend(archives_in(self.files, &folder.join(value))?),
            "--no-index" => python.no_index = true,
            "--pre" => python.prereleases = true,
            "--all-releases" if value == ":all:" => python.prereleases = true,
            "--all-releases" => return Err("to take a pre-release of one package, name one in its range".into()),
            _ if IGNORED.contains(&option) => {}
            _ => return Err(format!("`{option}` is not an option of a requirements file")),
        }
        Ok(())
    }

    fn read_package(&mut self, line: &str, folder: &Path, constrains: bool) -> Result<(), String> {
        // The skill itself, whose own dependencies are in its `pyproject.toml`.
        if [".", "./"].contains(&line) {
            return Ok(());
        }
        if let Some(extras) = line.strip_prefix(".[").or(line.strip_prefix("./[")).and_then(|it| it.strip_suffix(']')) {
            let missing = || format!("`{line}` takes its packages from a pyproject.toml, and the skill has none");
            self.extras.as_mut().ok_or_else(missing)?.extend(extra_names(extras));
            return Ok(());
        }
        let mut parts = line.split("--hash");
        let package = Package::python(parts.next().unwrap_or_default().trim())?;
        let hashes: Vec<String> = parts.map(|hash| hash.trim_matches([' ', '\t', '=']).to_owned()).collect();
        if let Some(hash) = hashes.iter().find(|hash| !hash.chars().all(|c| c.is_ascii_alphanumeric() || c == ':')) {
            return Err(format!("`{}` is not a hash such as `sha256:…`", hash.escape_debug()));
        }
        let package = self.all.located(Package { hashes, ..package }, self.files, folder)?;
        if constrains { &mut self.all.python.constraints } else { &mut self.packages }.push(package);
        Ok(())
    }

    fn include(&mut self, name: &Path, constrains: bool) -> Result<(), String> {
        let file = self.files.resolve(name).map_err(|error| format!("cannot read `{}`: {error}", name.display()))?;
        if !self.queue.contains(&(file.clone(), constrains)) {
            self.queue.push((file, constrains));
        }
        let is_within = self.queue.len() <= MAX_FILES;
        is_within.then_some(()).ok_or_else(|| format!("more than the limit of {MAX_FILES} files are included"))
    }
}

pub(super) fn is_pypi(url: &str) -> bool {
    ["https://pypi.org/simple", "https://pypi.python.org/simple"].contains(&url.trim_end_matches('/'))
}

fn archives_in(files: &SkillFiles, folder: &Path) -> Result<Vec<PathBuf>, String> {
    let entries = files.display_path(folder).read_dir();
    let entries = entries.map_err(|error| format!("cannot list `{}`: {error}", folder.display()))?;
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let archives = names.filter(|name| is_python_archive(name)).map(|name| files.resolve(&folder.join(name)));
    let archives: Result<Vec<_>, _> = archives.collect();
    let mut archives = archives.map_err(|error| format!("cannot use an archive in `{}`: {error}", folder.display()))?;
    archives.sort();
    Ok(archives)
}

/// With their numbers, continued lines joined, and no comments or empty ones.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let (mut lines, mut is_continued): (Vec<(usize, String)>, _) = (Vec::new(), false);
    for (index, line) in text.replace("\r\n", "\n").replace('\u{a0}', " ").split(['\n', '\r']).enumerate() {
        let starts_comment = |at: &usize| *at == 0 || line[..*at].ends_with(char::is_whitespace);
        let comment = line.match_indices('#').map(|(at, _)| at).find(starts_comment);
        let line = line[..comment.unwrap_or(line.len())].trim_end();
        let part = line.strip_suffix('\\').unwrap_or(line);
        match lines.last_mut().filter(|_| is_continued) {
            Some((_, joined)) => joined.push_str(part),
            None => lines.push((index + 1, part.to_owned())),
        }
        is_continued = part.len() < line.len();
    }
    lines.into_iter().map(|(at, line)| (at, line.trim().to_owned())).filter(|(_, line)| !line.is_empty()).collect()
}
