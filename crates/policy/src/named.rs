//! The files that a result names, among those that the call had to do with.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::Value;
use skillcell_contract::text::file_url_path;
use skillcell_contract::{PathAccess, PathValue};
use skillcell_sandbox::Node;

use crate::Scope;

const MAX_FILES: usize = 32;
const MAX_NAMES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedFile {
    /// It may not exist, or lead through a link.
    pub path: PathBuf,
    /// `None` if it was copied out of the scratch space.
    pub granted: Option<PathAccess>,
}

impl Scope<'_> {
    /// The first of a delivered result's `paths` and `file:` URLs that are granted to the call, or in its `exports`.
    pub fn named_files(&self, result: &Value, paths: &[PathValue], exports: &Path) -> Vec<NamedFile> {
        let mut files = Vec::new();
        // Each name is compared with each grant, and a result can hold millions.
        let mut left = MAX_NAMES;
        let mut add = |name: &str| {
            if left > 0 && files.len() < MAX_FILES {
                left -= 1;
                files.extend(self.named_file(name, exports).filter(|file| !files.contains(file)));
            }
        };
        paths.iter().take(MAX_NAMES).filter_map(|path| result.pointer(&path.pointer)?.as_str()).for_each(&mut add);
        each_url(result, &mut add);
        files
    }

    fn named_file(&self, name: &str, exports: &Path) -> Option<NamedFile> {
        let path = self.surroundings.absolute(name);
        if path.components().any(|step| step == Component::ParentDir) {
            return None;
        }
        if path.starts_with(exports) {
            return Some(NamedFile { path, granted: None });
        }
        let access =
            self.patterns.iter().filter(|pattern| pattern.covers(&path)).map(|pattern| pattern.access).max()?;
        let is_hidden = matches!(self.view.governing(&path), Some((_, Node::Hidden { .. })));
        (!is_hidden).then_some(NamedFile { path, granted: Some(access) })
    }
}

fn each_url(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => {
            if let Some(path) = file_url_path(text) {
                visit(&percent_decode_str(path).decode_utf8_lossy());
            }
        }
        Value::Array(items) => items.iter().for_each(|item| each_url(item, visit)),
        Value::Object(members) => members.values().for_each(|member| each_url(member, visit)),
        _ => {}
    }
}
