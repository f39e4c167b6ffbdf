//! Files for path arguments. A schema says nothing of what is in them, so they are the author's own where there are any.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;
use skillcell_contract::{Contract, PathAccess, Result};

use crate::scratch::{Files, below};

const AWKWARD_NAME: &str = "naïve 日本語 (copy)";
const PLAIN_FILES: [(&str, &str); 2] =
    [("fuzz.txt", "The first line.\nThe second one: naïve, 日本語.\n"), ("fuzz-empty.txt", "")];

/// By the pointer to the argument, with any index left out.
pub(super) struct Paths(HashMap<String, Vec<String>>);

pub(super) fn without_indexes(pointer: &str) -> String {
    pointer.split('/').filter(|step| step.parse::<usize>().is_err()).collect::<Vec<_>>().join("/")
}

impl Paths {
    /// Adds to `files` a copy of each under a name that is hard to quote.
    pub fn new(contract: &Contract, known: &[Value], files: &mut Files) -> Result<Self> {
        let mut paths: HashMap<_, Vec<String>> = HashMap::new();
        for argument in known.iter().flat_map(|input| contract.input_schema.admit(&mut input.clone())).flatten() {
            let Some(name) = below(argument.path.as_ref()) else { continue };
            let contents = files.entries.get(&name).cloned();
            if contents.is_none() && name.file_name().is_some() && argument.access == PathAccess::Read {
                continue;
            }
            let choices = paths.entry(without_indexes(&argument.pointer)).or_default();
            choices.push(argument.path);
            if let Some(Some(contents)) = contents {
                let copy =
                    name.with_file_name(format!("{AWKWARD_NAME} {}", name.file_name().unwrap_or_default().display()));
                files.add(&copy, Some(&contents))?;
                choices.push(copy.display().to_string());
            }
        }
        if contract.input_schema.has_paths(PathAccess::Read) {
            PLAIN_FILES.iter().try_for_each(|(name, text)| files.add(Path::new(name), Some(text.as_bytes())))?;
        }
        Ok(Self(paths))
    }

    pub fn choose(&self, pointer: &str, default: Option<&str>, writes: bool, random: &mut fastrand::Rng) -> String {
        let known =
            self.0.get(&without_indexes(pointer)).and_then(|choices| random.choice(choices)).map(String::as_str);
        let other = if writes { "fuzz-output.txt" } else { PLAIN_FILES[random.usize(..PLAIN_FILES.len())].0 };
        known.or(default.filter(|default| writes || *default == ".")).unwrap_or(other).to_owned()
    }
}
