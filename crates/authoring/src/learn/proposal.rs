//! A change to a manifest, to be shown and perhaps accepted.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Map, Value, json};
use skillcell_contract::{Contract, DataFile, Destination, PathAccess, Permission, Protocol, Result};

use super::{Lesson, input_schema, output_schema};
use crate::cases::Case;
use crate::sources::Sources;
use crate::{cannot, invalid, own_folder, write_file, yaml};

#[derive(Serialize)]
pub struct Proposal {
    pub file: PathBuf,
    /// In the unified format. Empty if the manifest fits the samples already.
    pub diff: String,
    /// What the samples could not show.
    pub notes: Vec<String>,
    #[serde(skip)]
    before: Vec<u8>,
    #[serde(skip)]
    after: String,
}

/// Its list in `sandbox`, and its entry there.
fn entry(permission: &Permission) -> Option<(&'static str, Value)> {
    Some(match permission {
        Permission::Read(path) => ("allowedReadPaths", json!(path)),
        Permission::Write(path) => ("allowedWritePaths", json!(path)),
        Permission::Command(name) => ("allowedCommands", json!(name.rsplit('/').next())),
        Permission::Net(host) => ("allowedNetwork", json!(host)),
        Permission::Env(name) => ("env", json!(name)),
        Permission::Secret(secret) => (
            "secrets",
            secret.split_once('=').map_or(json!(secret), |(name, host)| json!({ "name": name, "hosts": [host] })),
        ),
        _ => return None,
    })
}

impl Lesson {
    /// Also says what it cannot change.
    pub fn change_schemas(
        &self,
        manifest: &mut Map<String, Value>,
        contract: &Contract,
        cases: &[Case],
    ) -> Vec<String> {
        let succeeded =
            cases.iter().zip(&self.ends).filter_map(|(case, seen)| Some((&case.input, seen.outcome.as_ref().ok()?)));
        let (inputs, results): (Vec<_>, Vec<_>) = succeeded.unzip();
        if manifest.get("inputSchema") == Some(&json!({ "type": "object" })) && !inputs.is_empty() {
            manifest["inputSchema"] = input_schema(&inputs);
        }
        let is_text = matches!(contract.protocol, Protocol::Command { json_output: false, .. });
        if contract.output_schema.is_none() && !is_text && !results.is_empty() {
            manifest.insert("outputSchema".into(), output_schema(&results, &Sources::read(contract), true));
        }
        let mut notes = Vec::new();
        for (field, access) in &self.path_fields {
            let writes = *access == PathAccess::Write;
            let property =
                manifest.get_mut("inputSchema").and_then(|schema| schema.get_mut("properties")?.get_mut(field));
            let text = property.and_then(|property| {
                if property["items"].is_object() { property.get_mut("items") } else { Some(property) }
            });
            let Some(keywords) = text.and_then(Value::as_object_mut) else {
                notes.push(format!(
                    "`{field}` names a file, so give it `format: path`{}",
                    if writes { " and `x-access: write`" } else { "" }
                ));
                continue;
            };
            keywords.shift_remove("maxLength");
            keywords.insert("format".into(), "path".into());
            keywords.extend(writes.then(|| ("x-access".into(), "write".into())));
        }
        notes
    }

    fn change_permissions(&self, manifest: &mut Map<String, Value>) -> Vec<String> {
        let mut sandbox = manifest.get("sandbox").and_then(Value::as_object).cloned().unwrap_or_default();
        for (key, gone) in self.removed.iter().filter_map(entry) {
            let as_host = |written: &Value| {
                written
                    .as_str()
                    .filter(|_| key == "allowedNetwork")?
                    .parse::<Destination>()
                    .ok()
                    .map(|host| json!(host))
            };
            if let Some(Value::Array(list)) = sandbox.get_mut(key) {
                list.retain(|written| *as_host(written).as_ref().unwrap_or(written) != gone);
            }
            sandbox.retain(|name, list| name != key || *list != json!([]));
        }
        for (key, added) in self.added.iter().filter_map(entry) {
            // `allowedNetwork: true` leaves the hosts to the user.
            if sandbox.get(key).is_some_and(|list| list == true) {
                continue;
            }
            let list = sandbox.get(key).and_then(Value::as_array).cloned().unwrap_or_default();
            sandbox.insert(key.into(), list.iter().cloned().chain((!list.contains(&added)).then_some(added)).collect());
        }
        match sandbox.is_empty() {
            true if self.removed.is_empty() => {}
            true => drop(manifest.shift_remove("sandbox")),
            false => drop(manifest.insert("sandbox".into(), sandbox.into())),
        }
        let packages = Vec::from_iter(
            self.added
                .iter()
                .filter_map(|added| if let Permission::Package(package) = added { Some(package) } else { None }),
        );
        if packages.is_empty() || manifest.contains_key("runtimeDependencies") || manifest.contains_key("dependencies")
        {
            return packages.iter().map(|package| format!("add {package} to its dependencies")).collect();
        }
        manifest.insert("runtimeDependencies".into(), json!(packages));
        Vec::new()
    }

    /// A manifest that lists its side effects must list all that its permissions imply.
    pub fn change_side_effects(&self, manifest: &mut Map<String, Value>) {
        let has = |key: &str| {
            manifest.get("sandbox").and_then(|sandbox| sandbox[key].as_array()).is_some_and(|list| !list.is_empty())
        };
        let has_member =
            |key: &str, member: &str| manifest.get(key).is_some_and(|value| value.to_string().contains(member));
        let implied = [
            (has("allowedWritePaths") || has_member("inputSchema", r#""x-access":"write""#), "file-write"),
            (has("allowedNetwork") || has_member("sandbox", r#""hosts":"#), "network"),
        ];
        let implied =
            Vec::from_iter(implied.into_iter().filter(|(is_implied, _)| *is_implied).map(|(_, name)| json!(name)));
        let declared = manifest.get("sideEffects");
        let mut names: Vec<Value> =
            declared.and_then(Value::as_array).into_iter().flatten().filter(|name| *name != "none").cloned().collect();
        let missing =
            Vec::from_iter(implied.iter().filter(|name| declared.is_some() && !names.contains(name)).cloned());
        let varying = (self.varies && names.is_empty() && implied.is_empty()).then(|| json!("nondeterministic"));
        if declared != Some(&json!(true)) && (!missing.is_empty() || varying.is_some()) {
            names.extend(missing.into_iter().chain(varying));
            manifest.insert("sideEffects".into(), names.into());
        }
    }
}

impl Proposal {
    pub(crate) fn new(contract: &Contract, lesson: &Lesson, cases: &[Case]) -> Result<Self> {
        let file = own_folder(contract)?.join(contract.manifest_files.first().cloned().unwrap_or_default());
        let (written, before) = (DataFile::open(&file)?, std::fs::read(&file).map_err(cannot("read", &file))?);
        let old = written.value().as_object().cloned().unwrap_or_default();
        let (mut manifest, mut notes) = (old.clone(), Vec::from_iter(lesson.notes.iter().cloned()));
        // Other layouts keep their schemas under other keys.
        if manifest.contains_key("inputSchema") {
            notes.extend(lesson.change_schemas(&mut manifest, contract, cases));
        }
        notes.extend(lesson.change_permissions(&mut manifest));
        lesson.change_side_effects(&mut manifest);
        notes.extend(
            lesson
                .untried
                .iter()
                .map(|permission| format!("no sample was allowed to {permission}, so what follows that was not seen")),
        );
        let after = if manifest == old { written.text().to_owned() } else { yaml::rewrite(&written, &file, &manifest) };
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let diff = similar::TextDiff::from_lines(written.text(), after.as_str())
            .unified_diff()
            .header(&format!("a/{name}"), &format!("b/{name}"))
            .to_string();
        Ok(Self { file, diff, notes, before, after })
    }

    /// Changes the manifest, which only asks. Whatever takes approval still does.
    pub fn accept(&self) -> Result<()> {
        if self.file.is_symlink() || std::fs::read(&self.file).map_err(cannot("read", &self.file))? != self.before {
            return Err(invalid(format!("{} is a link, or has changed since the samples ran", self.file.display())));
        }
        write_file(&self.file, self.after.as_bytes())?;
        Contract::load(&self.file).map(drop).or_else(|error| {
            write_file(&self.file, &self.before)?;
            Err(invalid(format!("nothing was changed, since the manifest would not load: {}", error.message))
                .with_hint("Make the change by hand."))
        })
    }
}
