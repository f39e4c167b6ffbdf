//! `skill.yaml` or `skills/<name>.yaml` in snake case, with a handler in `executors/`.

use std::path::Path;

use super::Layout;
use crate::source::Source;
use crate::{Result, SkillFiles};

pub(super) const EXECUTORS: &str = "executors";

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
    let named_file = source.get("/entryPoint").or(source.get("/command/0")).and_then(|file| file.as_str());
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
