//! Reads a skill's `test` folder: cases, scenarios, recordings and the files of the workspace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use skillcell_contract::{Contract, DataFile, Result, Secret, SkillFiles, json};
use walkdir::WalkDir;

use crate::expect::Expect;
use crate::report::{Check, Layer, Verdict};
use crate::scenarios::{self, Scenario};
use crate::scratch::{Files, MAX_BYTES, below};
use crate::tape::{Exchange, Recording};
use crate::{cannot, invalid};

pub(crate) const FIXTURES: &str = "workspace";
const RECORDINGS: &str = "recordings";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a case, with `input` and `expect`")]
struct WrittenCase {
    name: Option<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
    input: Option<Value>,
    expect: Option<Expect>,
    files: Option<BTreeMap<PathBuf, String>>,
    secrets: Option<BTreeMap<String, String>>,
    env: Option<BTreeMap<String, String>>,
    http: Option<Vec<Exchange>>,
}

/// What a call finds around it.
#[derive(Clone, Default)]
pub(crate) struct Given {
    pub files: Files,
    pub secrets: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    pub http: Vec<Exchange>,
}

#[derive(Clone)]
pub(crate) struct Case {
    pub name: String,
    pub input: Value,
    pub expect: Expect,
    pub given: Given,
    /// Where its recording is or would be, in the skill's folder, and what that holds.
    pub recording: PathBuf,
    pub recorded: Vec<Exchange>,
}

#[derive(Default)]
pub(crate) struct TestFolder {
    pub fixtures: Files,
    pub cases: Vec<Case>,
    pub scenarios: Vec<Scenario>,
    /// About the files that could not be used.
    pub problems: Vec<Check>,
}

impl Given {
    /// Adds the files and checks the secrets, which are written at `at` in `file`.
    pub fn complete(mut self, texts: Option<BTreeMap<PathBuf, String>>, file: &DataFile, at: &str) -> Result<Self> {
        for (name, text) in texts.unwrap_or_default() {
            let path = below(&name).filter(|path| path.file_name().is_some()).ok_or_else(|| {
                let message = format!("`{}` is not a file in the workspace", name.display());
                file.error(&format!("{at}/files"), message, "Write a relative path, with no `..` in it.")
            })?;
            self.files.add(&path, Some(text.as_bytes()))?;
        }
        for (name, value) in &self.secrets {
            let unusable = |problem| {
                file.error(&format!("{at}/secrets/{name}"), format!("the mock {name} {problem}"), "Make up another.")
            };
            Secret::check_value(value).map_err(unusable)?;
        }
        Ok(self)
    }
}

/// Where the tests are in the skill's folder. Skills that share a project's folder have one each.
pub(crate) fn place(contract: &Contract) -> PathBuf {
    let is_shared = matches!(contract.files, SkillFiles::Parts { .. });
    ["test"].into_iter().chain(is_shared.then_some(contract.name.as_str())).collect()
}

pub(crate) fn recording_of(contract: &Contract, file_stem: &str) -> PathBuf {
    place(contract).join(RECORDINGS).join(format!("{file_stem}.json"))
}

/// Lower-case words with dashes between them.
pub(crate) fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_lowercase().chars().take(50).collect()
}

/// The files and folders below one of the skill's, from its root, each with whether it is a file.
fn listing(files: &SkillFiles, folder: &Path, depth: usize) -> Vec<(PathBuf, bool)> {
    if let SkillFiles::Embedded(embedded) = files {
        let is_below = |name: &PathBuf| name.strip_prefix(folder).is_ok_and(|rest| rest.iter().count() <= depth);
        return embedded
            .iter()
            .map(|(name, _)| PathBuf::from(name))
            .filter(is_below)
            .map(|name| (name, true))
            .collect();
    }
    let root = files.root().unwrap_or(folder);
    let entries =
        WalkDir::new(root.join(folder)).min_depth(1).max_depth(depth).sort_by_file_name().into_iter().flatten();
    let entries = entries.filter(|entry| entry.path().is_file() || entry.file_type().is_dir());
    entries
        .filter_map(|entry| Some((entry.path().strip_prefix(root).ok()?.to_owned(), !entry.file_type().is_dir())))
        .collect()
}

impl TestFolder {
    pub fn read(contract: &Contract) -> Result<Self> {
        let (mut folder, place) = (Self::default(), place(contract));
        let fixtures = place.join(FIXTURES);
        for (path, is_file) in listing(&contract.files, &fixtures, usize::MAX) {
            let contents = is_file.then(|| contract.files.read(&path, MAX_BYTES + 1).map_err(cannot("read", &path)));
            folder.fixtures.add(path.strip_prefix(&fixtures).unwrap_or(&path), contents.transpose()?.as_deref())?;
        }
        let recordings = place.join(RECORDINGS);
        let is_case_file = |(path, is_file): &(PathBuf, bool)| {
            *is_file && !path.starts_with(&fixtures) && !path.starts_with(&recordings)
        };
        for (path, _) in listing(&contract.files, &place, 2).into_iter().filter(is_case_file) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_data = !name.starts_with('.') && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
            if let Some(Err(error)) = is_data.then(|| folder.read_file(contract, &path)) {
                folder.problems.push(Check::failed(Layer::Case, path.display().to_string(), error));
            }
        }
        Ok(folder)
    }

    fn read_file(&mut self, contract: &Contract, path: &Path) -> Result<()> {
        let file = DataFile::of_skill(&contract.files, path)?;
        let items = file.value().as_array().map_or(std::slice::from_ref(file.value()), Vec::as_slice);
        let has = |key: &str| items.iter().any(|item| item.get(key).is_some());
        if has("steps") || has("scenarios") {
            self.scenarios.extend(scenarios::read(&file, &self.fixtures)?);
            return Ok(());
        }
        if !has("input") && !has("expect") {
            let message = "it was not run, since it has no `input`, `expect` or `steps`";
            let hint = format!("Files for the skill to read go in {}.", place(contract).join(FIXTURES).display());
            self.problems
                .push(Check::new(Verdict::Warn, Layer::Case, path.display().to_string(), message).with_hint(hint));
            return Ok(());
        }
        let is_list = file.value().is_array();
        let written: Vec<WrittenCase> = if is_list { file.typed()? } else { vec![file.typed()?] };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        for (index, WrittenCase { name, input, expect, files, secrets, env, http, .. }) in
            written.into_iter().enumerate()
        {
            let (at, expect) = (if is_list { format!("/{index}") } else { String::new() }, expect.unwrap_or_default());
            scenarios::check_expectation(&expect, &file, &at)?;
            let own_stem = match is_list {
                true => format!("{stem}.{}", name.as_deref().map_or_else(|| (index + 1).to_string(), slug)),
                false => stem.to_string(),
            };
            let recording = recording_of(contract, &own_stem);
            if self.cases.iter().any(|case| case.recording == recording) {
                return Err(file.error(
                    &at,
                    format!("another case is called `{own_stem}` too"),
                    "Give each its own name.",
                ));
            }
            let (secrets, env, http) = (secrets.unwrap_or_default(), env.unwrap_or_default(), http.unwrap_or_default());
            self.cases.push(Case {
                name: name.unwrap_or(own_stem),
                input: input.unwrap_or_else(|| Map::new().into()),
                expect,
                given: Given { files: self.fixtures.clone(), secrets, env, http }.complete(files, &file, &at)?,
                recorded: read_recording(&contract.files, &recording)?,
                recording,
            });
        }
        Ok(())
    }

    /// Those of every case, written or recorded.
    pub fn exchanges(&self) -> Vec<Exchange> {
        self.cases.iter().flat_map(Case::exchanges).collect()
    }
}

impl Case {
    /// It expects a result, and has no recording.
    pub fn new(name: String, input: Value, given: Given) -> Self {
        Self { name, input, expect: Expect::default(), given, recording: PathBuf::new(), recorded: Vec::new() }
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        [&self.given.http[..], &self.recorded].concat()
    }
}

fn read_recording(files: &SkillFiles, path: &Path) -> Result<Vec<Exchange>> {
    let unusable = |cause: String| {
        invalid(format!("{} {cause}", path.display())).with_hint("Delete it, and run `skillcell test --record`.")
    };
    let bytes = match files.read(path, MAX_BYTES) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => bytes.map_err(cannot("read", path))?,
    };
    let value = json::parse(&bytes).map_err(unusable)?.unwrap_or_default();
    if value["format"] != 1 {
        return Err(unusable("is not a recording of format 1".into()));
    }
    Recording::deserialize(&value)
        .map(|recording| recording.exchanges)
        .map_err(|error| unusable(format!("is damaged: {error}")))
}

/// The manifest's `examples`, each as its input and perhaps its output, and then those of the input schema.
pub(crate) fn examples(contract: &Contract) -> Vec<(Value, Option<Value>)> {
    let has_field = contract.input_schema.fields().iter().any(|field| field.name == "input");
    let fits = |input: &Value| contract.input_schema.admit(&mut input.clone()).is_ok();
    let split = |example: &Value| match example.get("input") {
        Some(input) if !has_field || input.is_object() && (fits(input) || !fits(example)) => {
            (input.clone(), example.get("output").or(example.get("result")).cloned())
        }
        _ => (example.clone(), None),
    };
    let in_schema = contract.input_schema.document()["examples"].as_array().into_iter().flatten();
    let in_schema = in_schema.filter(|example| !contract.about.examples.contains(example));
    // One in prose is for people.
    contract.about.examples.iter().chain(in_schema).filter(|example| !example.is_string()).map(split).collect()
}
