//! `skill.yaml` or `skills/<name>.yaml` in snake case, with a handler in `executors/`.

use std::path::Path;

use serde_json::Value;

use super::{Layout, is_listed_manifest};
use crate::document::Document;
use crate::source::Source;
use crate::{Result, SkillFiles, folders};

pub(super) const EXECUTORS: &str = "executors";

fn named_file(manifest: &Value) -> Option<&str> {
    manifest.get("entryPoint").or(manifest.pointer("/command/0"))?.as_str()
}

/// Whether a `skills/NAME.yaml` runs `file`, or would once it is there.
pub fn is_listed_entry_point(file: &Path) -> bool {
    let own_name = file.file_name().unwrap_or_default().to_string_lossy();
    let runs_it = |root: &Path, folder: &Path, name: &Path| {
        let text = Document::read_text(&SkillFiles::Folder(folder.to_owned()), name).ok()?;
        let manifest =
            Document::parse(name.to_owned(), Some(text).filter(|it| it.contains(&*own_name))?, "yaml").ok()?;
        Some(root.join(named_file(&manifest.value)?) == file)
    };
    file.ancestors().skip(1).any(|root| {
        let folder = if root.ends_with("skills") { root.to_owned() } else { root.join("skills") };
        let mut names = folders::names_in(&folder).into_iter().filter(|name| is_listed_manifest(&folder.join(name)));
        names.any(|name| runs_it(root, &folder, name.as_ref()) == Some(true))
    })
}

pub(super) fn read(mut source: Source, manifest: &Path) -> Result<Layout> {
    source.rename("/input_schema", "/inputSchema")?;
    source.rename("/output_schema", "/outputSchema")?;
    source.rename("/execution_constraints/runtime", "/runtime")?;
    source.rename("/execution_constraints/timeout_ms", "/timeoutMs")?;
    source.rename("/execution_constraints/memory_mb", "/memoryMb")?;
    source.rename("/execution_constraints/allowed_network", "/sandbox/allowedNetwork")?;
    source.close_section("/execution_constraints")?;

    let folder = manifest.parent().unwrap_or(manifest);
    let stem = manifest.file_stem().unwrap_or_default();
    let default_name = if stem == "skill" { folder.file_name() } else { Some(stem) };
    let mut layout = Layout::new(source, SkillFiles::Folder(folder.to_owned())).with_identity(default_name);
    let source = &mut layout.source;

    let names = [source.value["name"].as_str().unwrap_or_default().into(), stem.to_string_lossy()];
    let executors = names.map(|name| format!("{EXECUTORS}/{name}.js"));
    let named_file = named_file(&source.value);
    let candidates = named_file.map_or_else(|| executors.to_vec(), |file| vec![file.to_owned()]);
    let project = folder.parent().filter(|_| folder.ends_with("skills"));
    let mut places =
        [folder].into_iter().chain(project).flat_map(|root| candidates.iter().map(move |file| (root, file)));
    let (root, file) = places.find(|(root, file)| root.join(file).is_file()).unwrap_or((folder, &candidates[0]));

    let mut parts = vec![manifest.to_owned(), root.join(EXECUTORS), root.join(file)];
    // A link would bring in whatever it points at.
    parts.retain(|part| part.canonicalize().is_ok_and(|real| real == *part && real.starts_with(root)));
    if source.get("/command").is_none() {
        source.or_insert("/entryPoint", file.as_str());
        source.or_insert("/protocol", "handler");
    }
    layout.files = SkillFiles::Parts { root: root.to_owned(), parts };
    Ok(layout)
}
