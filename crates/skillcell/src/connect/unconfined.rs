//! What an agent can still run outside the sandbox.

use std::collections::BTreeSet;
use std::path::Path;

use skillcell_contract::folders::names_in;
use skillcell_contract::{skill_md_in, text};
use skillcell_harness::Harness;

use super::copy::Marker;
use super::{Client, quote};

/// Lines for the person.
pub fn describe(harness: &Harness, client: Client, has_hook: bool) -> Vec<String> {
    let mut lines = vec![
        String::new(),
        "What stays unconfined:".into(),
        "- The agent's own commands and edits, even those that a skill's instructions ask for.".into(),
        "- Its plugins with their skills, and its other MCP servers.".into(),
    ];
    if has_hook {
        lines.push(
            "- Whatever gets past the hook. It is a guard rail, not a boundary: it reads only a command's text.".into(),
        );
    }
    let (here, project) = (std::env::current_dir().unwrap_or_default(), harness.project());
    // Agents look from the current folder up to the top of the repository.
    let depth = here.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let around = Vec::from_iter(here.ancestors().take(depth + 1).chain(project.as_ref().map(|it| &*it.folder)));
    let folders = client.all_skill_folders(&around).into_iter().filter_map(|folder| folder.canonicalize().ok());
    for folder in BTreeSet::from_iter(folders) {
        let is_foreign =
            |it: &Path| skill_md_in(it).is_some() && Marker::read(&it.canonicalize().unwrap_or_default()).is_none();
        let names = Vec::from_iter(names_in(&folder).into_iter().filter(|name| is_foreign(&folder.join(name))));
        if names.is_empty() {
            continue;
        }
        let is_projects = project.as_ref().is_some_and(|project| folder.starts_with(&project.folder));
        let paths = Vec::from_iter(names.iter().map(|name| quote(&folder.join(name).to_string_lossy())));
        lines.extend([
            format!("- The skills in {}: {}.", folder.display(), text::shorten(&names.join(", "), 2000)),
            "  To confine them, run this, move their folders away, and connect again:".into(),
            format!("    skillcell add {}{}", if is_projects { "" } else { "-g " }, paths.join(" ")),
        ]);
    }
    lines
}
