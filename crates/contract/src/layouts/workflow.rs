//! A manifest with `steps`: a file by itself, or a folder's `skill.yaml` or `workflow.yaml`.

use std::path::Path;

use super::{Layout, OWN_MANIFESTS, has_own_manifest};
use crate::document::Document;
use crate::source::Source;
use crate::workflow::Workflow;
use crate::{Result, SkillFiles, folders};

const IN_FOLDER: &str = "workflow.yaml";
/// An hour. Each step has its own limit too.
const TIMEOUT_MS: u32 = 3_600_000;

pub(super) fn read(mut source: Source, files: SkillFiles, manifest: &Path) -> Result<Layout> {
    source.rename("/input_schema", "/inputSchema")?;
    source.rename("/output_schema", "/outputSchema")?;
    source.or_insert("/version", "0.0.0");
    source.or_insert("/timeoutMs", TIMEOUT_MS);
    if let Some(workflow) =
        source.get("/inputSchema").is_none().then(|| Workflow::read(&mut source)).transpose()?.flatten()
    {
        let schema = workflow.inferred_input_schema().map_err(|(at, problem)| source.error(&at, problem))?;
        source.or_insert("/inputSchema", schema);
    }
    let files = match files {
        SkillFiles::Folder(root) if !OWN_MANIFESTS.iter().any(|name| manifest == *name) => {
            SkillFiles::Parts { parts: vec![root.join(manifest)], root }
        }
        files => files,
    };
    Ok(Layout::new(source, files))
}

/// Other tools' files have `steps` too, but mostly nested, and with no `skill` in them.
pub(super) fn is_workflow(file: &Path) -> bool {
    let text = file.parent().zip(file.file_name()).and_then(|(folder, name)| {
        Document::read_text(&SkillFiles::Folder(folder.canonicalize().ok()?), name.as_ref()).ok()
    });
    let unquoted = text.map(|text| text.replace(['"', '\''], ""));
    unquoted.is_some_and(|text| text.contains("skill:") && text.lines().any(|line| line.starts_with("steps:")))
}

/// The workflow that a folder stands for. One that has skills in it stays a folder of skills.
pub(super) fn of_folder(folder: &Path) -> Option<&'static str> {
    let has_skills = || folders::names_in(folder).iter().any(|name| has_own_manifest(&folder.join(name)));
    Some(IN_FOLDER).filter(|name| folder.join(name).exists() && is_workflow(&folder.join(name)) && !has_skills())
}
