//! A folder with a `SKILL.md` and no contract. Its calls run its scripts.

use std::path::Path;

use serde_json::json;

use super::Layout;
use crate::document::Document;
use crate::source::Source;
use crate::{Program, Result, SkillFiles, SkillMd};

/// Other tools have a `skill.json` too. One with none of these is theirs.
const OWN_KEYS: [&str; 8] =
    ["inputSchema", "input_schema", "outputSchema", "entryPoint", "command", "sandbox", "protocol", "steps"];

pub(super) fn read(files: SkillFiles, file: &Path) -> Result<Layout> {
    let read = SkillMd::read(&files, file)?;
    let manifest = json!({
        "name": read.name,
        "version": read.version().unwrap_or("0.0.0"),
        "description": read.description,
        "license": read.keys.get("license").filter(|license| license.is_string()),
        "inputSchema": {},
        "timeoutMs": 600_000,
        "memoryMb": 4096,
        "warm": false,
        "sandbox": { "allowedWritePaths": ["."] },
    });
    Ok(Layout::new(Source::new(Document::made(files.display_path(file), manifest), "")?, files))
}

pub(super) fn is_meant_as_ours(layout: &Layout) -> bool {
    OWN_KEYS.iter().any(|key| layout.source.value.get(key).is_some())
}

/// Beside a `SKILL.md`, a `manifest.json` or `schema.json` is more often the skill's data.
pub(super) fn is_runnable(layout: &Layout) -> bool {
    let has = |key| layout.source.get(key).is_some();
    has("/inputSchema")
        && (has("/entryPoint") || has("/command") || Program::default_entry_point(&layout.files).is_ok())
}
