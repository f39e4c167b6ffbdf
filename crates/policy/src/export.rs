//! Copies out the scratch files that a result names, which would otherwise vanish with the cell.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use percent_encoding::{percent_decode_str, utf8_percent_encode};
use rustix::fs::FileType;
use serde_json::Value;
use skillcell_contract::folders::make_folder;
use skillcell_contract::text::{ESCAPED_IN_URL, file_url_path};
use skillcell_contract::{Error, PathValue, Result};
use skillcell_sandbox::Scratch;

use crate::Surroundings;
use crate::delivery::Budget;

const FOLDER_BYTES: u64 = 4096;

pub(crate) struct Exporter<'a> {
    scratch: &'a Scratch,
    surroundings: &'a Surroundings,
    /// Outputs, and the folders that lead to them, have their own place on the host.
    is_output: &'a dyn Fn(&Path) -> bool,
    folder: &'a Path,
    budget: Budget,
    copies: HashMap<PathBuf, String>,
}

impl<'a> Exporter<'a> {
    pub fn new(
        scratch: &'a Scratch,
        surroundings: &'a Surroundings,
        is_output: &'a dyn Fn(&Path) -> bool,
        folder: &'a Path,
        budget: Budget,
    ) -> Self {
        Self { scratch, surroundings, is_output, folder, budget, copies: HashMap::new() }
    }

    /// `paths` are the result's `format: path` values.
    pub fn rewrite(mut self, result: &mut Value, paths: &[PathValue]) -> Result<()> {
        for path in paths {
            if let (Some(copy), Some(value)) = (self.copy(&path.path)?, result.pointer_mut(&path.pointer)) {
                *value = copy.into();
            }
        }
        self.rewrite_urls(result)
    }

    fn rewrite_urls(&mut self, value: &mut Value) -> Result<()> {
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.rewrite_urls(item))?,
            Value::Object(members) => members.values_mut().try_for_each(|member| self.rewrite_urls(member))?,
            Value::String(text) => {
                if let Some(path) = file_url_path(text).filter(|path| path.starts_with('/'))
                    && let Some(copy) = self.copy(&percent_decode_str(path).decode_utf8_lossy())?
                {
                    *text = format!("file://{}", utf8_percent_encode(&copy, ESCAPED_IN_URL));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The path of the copy, if `name` is a file or folder that the call made in its scratch space.
    fn copy(&mut self, name: &str) -> Result<Option<String>> {
        let mut path = PathBuf::new();
        for step in self.surroundings.absolute(name).components() {
            if step == Component::ParentDir {
                path.pop();
            } else {
                path.push(step);
            }
        }
        if let Some(copy) = self.copies.get(&path) {
            return Ok(Some(copy.clone()));
        }
        let kind = self
            .scratch
            .open(&path)
            .and_then(|source| source.metadata())
            .map(|file| FileType::from_raw_mode(file.mode()));
        let (true, Ok(kind @ (FileType::RegularFile | FileType::Directory))) =
            (self.scratch.is_inside(&path) && !(self.is_output)(&path), kind)
        else {
            return Ok(None);
        };
        // A folder each, since two may share a name.
        let copy = self.folder.join(self.copies.len().to_string()).join(path.file_name().unwrap_or_default());
        let mut pending = vec![(path.clone(), kind)];
        while let Some((source, kind)) = pending.pop() {
            let target: PathBuf =
                copy.components().chain(source.components().skip(path.components().count())).collect();
            let failed =
                |error| Error::unexpected(format_args!("copy {} to {}", source.display(), target.display()), error);
            let make_folder = |folder: &Path| make_folder(folder).map_err(failed);
            if kind == FileType::Directory {
                self.budget.spend(FOLDER_BYTES, &source)?;
                make_folder(&target)?;
                pending.extend(self.scratch.list(&source).map_err(failed)?);
            } else if kind == FileType::RegularFile {
                let mut file = self.scratch.open(&source).map_err(failed)?;
                self.budget.spend(file.metadata().map_err(failed)?.len(), &source)?;
                make_folder(target.parent().unwrap_or(&target))?;
                File::create_new(&target)
                    .and_then(|mut target| std::io::copy(&mut file, &mut target))
                    .map_err(failed)?;
            }
        }
        Ok(Some(self.copies.entry(path).or_insert(copy.display().to_string()).clone()))
    }
}
