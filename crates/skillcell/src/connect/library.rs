//! Which skills an agent is shown, and under which names.

use std::collections::BTreeMap;
use std::path::Path;

use skillcell_contract::{Result, standard_name, text};
use skillcell_harness::Harness;
use skillcell_store::{Choice, Project};

use super::NAME;

/// An agent holds every description in its context. Past this many, it is shown one skill that has it search.
pub const MOST_SHOWN: usize = 50;

pub enum Entry {
    Skill(Box<Choice>),
    /// With its instructions.
    Search(String),
}

/// The user's skills or a project's, by the names of their folders.
pub struct Library {
    pub entries: BTreeMap<String, Entry>,
    pub count: usize,
}

impl Library {
    pub fn new(harness: &Harness, project: Option<&Project>, program: &str) -> Result<Self> {
        let store = harness.store();
        let mut names = match project {
            Some(project) => project.lock()?.skills.keys().cloned().collect(),
            None => store.user_shelf().names(),
        };
        // A lock alone approves nothing.
        names.retain(|name| project.is_none_or(|it| store.project_shelf(&it.folder).file(name).exists()));
        if names.len() > MOST_SHOWN {
            let name = if project.is_some() { format!("{NAME}-project") } else { NAME.into() };
            let search = Entry::Search(how_to_search(&name, &names, program));
            return Ok(Self { entries: [(name, search)].into(), count: names.len() });
        }
        let is_trusted = |it: &Choice| {
            it.installation.package.iter().all(|id| store.check_trust_on(&it.shelf, &it.name, &id.publisher).is_ok())
        };
        // `a_b` is shown as `a-b`, unless that is another's own name.
        names.sort_by_key(|name| standard_name(name) != *name);
        let mut entries = BTreeMap::new();
        for choice in names.iter().filter_map(|name| store.choose(name, project).ok()?).filter(is_trusted) {
            let own = standard_name(&choice.name);
            let numbered = (2..).map(|number| standard_name(&format!("{own:.60}-{number}")));
            let free = std::iter::once(own.clone()).chain(numbered).find(|name| !entries.contains_key(name));
            entries.insert(free.expect("numbers do not run out"), Entry::Skill(choice.into()));
        }
        Ok(Self { count: entries.len(), entries })
    }

    pub fn describe(&self, shown: usize, whose: &str, folder: &Path) -> String {
        let (folder, count) = (folder.display(), self.count);
        match count {
            0 => format!("The skills that you add will be shown in {folder}."),
            _ if count > MOST_SHOWN && shown > 0 => {
                format!("{whose} {count} skills are more than {MOST_SHOWN}, so {folder} has one that searches them.")
            }
            _ => format!("{whose} skills are shown in {folder}: {shown} of {count}."),
        }
    }
}

fn how_to_search(name: &str, names: &[String], program: &str) -> String {
    let description = format!(
        "Finds the right one of {} installed skills, and gives its instructions. Use it before any specialised task. \
        They include {}",
        names.len(),
        text::shorten(&names.join(", "), 850)
    );
    format!(
        "---\nname: {name}\ndescription: {}\n---\n\nThere are too many skills to list. From the folder that you work in:\n\n\
        1. Find one: `{program} search WORDS…`, with a few words for the task. The best comes first.\n\
        2. Read its instructions: `{program} show NAME`.\n\
        3. Follow them. They say how to run it in skillcell's sandbox.\n",
        serde_json::Value::from(description)
    )
}
