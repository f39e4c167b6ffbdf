//! Keeps the skills in agents' folders the same as those that are installed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use skillcell_contract::folders::names_in;
use skillcell_contract::{Error, ErrorCode, Reader, Result, SKILL_MD};
use skillcell_harness::Harness;
use skillcell_store::Project;

use super::copy::{Marker, readable_files};
use super::library::{Entry, Library, MOST_SHOWN};
use super::quote;
use super::state::{Agent, Connections};
use crate::output;

/// One pass over the folders.
struct Pass<'a> {
    harness: &'a Harness,
    connections: &'a mut Connections,
    /// Writes even what looks current, which repairs it.
    is_thorough: bool,
    problems: Vec<String>,
}

/// For after anything that may have changed what is installed. That stands even if this fails.
pub fn refresh(harness: &Harness) {
    if !Connections::file(harness).exists() {
        return;
    }
    let problems = Connections::open(harness).and_then(|mut connections| {
        let mut pass = Pass { harness, connections: &mut connections, is_thorough: false, problems: Vec::new() };
        pass.show_to_all();
        let problems = pass.problems;
        connections.save().map(|()| problems)
    });
    for problem in problems.unwrap_or_else(|error| vec![error.message]) {
        output::tell(&format!("warning: {}\n", output::printable(&problem)));
    }
}

/// Returns lines for the person.
pub fn show_to(harness: &Harness, connections: &mut Connections, agent: &Agent) -> Vec<String> {
    let mut pass = Pass { harness, connections, is_thorough: true, problems: Vec::new() };
    // An agent watches only the folders that it finds as it starts.
    pass.make(&agent.skills);
    let mut lines = pass.show_to_one(agent, harness.project().as_ref());
    pass.is_thorough = false;
    lines.append(&mut pass.problems);
    pass.show_to_all();
    lines
}

/// The agent is no longer among the connections. Returns lines for the person.
pub fn withdraw(harness: &Harness, connections: &mut Connections, agent: &Agent) -> Vec<String> {
    let stored = connections.stored.clone();
    let folders_of = |agent: &Agent| {
        let in_projects = stored.projects.iter().map(|project| project.join(&agent.in_project));
        Vec::from_iter(in_projects.chain([agent.skills.clone()]).filter_map(|it| it.canonicalize().ok()))
    };
    let shared = BTreeSet::from_iter(stored.agents.values().flat_map(folders_of));
    let mut pass = Pass { harness, connections, is_thorough: false, problems: Vec::new() };
    let mut lines = Vec::new();
    for folder in folders_of(agent).into_iter().filter(|folder| !ours_in(harness, folder).is_empty()) {
        if shared.contains(&folder) {
            lines.push(format!("The skills in {} stay, for another connected agent.", folder.display()));
        } else {
            pass.fill(&folder, &BTreeMap::new());
            lines.push(format!("Removed its skills from {}.", folder.display()));
        }
    }
    lines.append(&mut pass.problems);
    if stored.agents.is_empty() {
        connections.stored.projects.clear();
    }
    connections.tidy();
    lines
}

fn ours_in(harness: &Harness, folder: &Path) -> BTreeMap<String, Marker> {
    let ours =
        |name: String| Some((name.clone(), Marker::read(&folder.join(name)).filter(|it| it.home == harness.home())?));
    names_in(folder).into_iter().filter_map(ours).collect()
}

impl Pass<'_> {
    fn show_to_all(&mut self) {
        let (mut done, project) = (Vec::new(), self.harness.project());
        for agent in self.connections.stored.agents.clone().into_values() {
            if !done.contains(&agent) {
                self.show_to_one(&agent, project.as_ref());
                done.push(agent);
            }
        }
    }

    fn show_to_one(&mut self, agent: &Agent, project: Option<&Project>) -> Vec<String> {
        let mut lines = Vec::new();
        let program = self.connections.stored.program.clone();
        for project in [None].into_iter().chain(project.map(Some)) {
            // A project whose files cannot be read says so at every use.
            let Ok(library) = Library::new(self.harness, project, &program) else { continue };
            let folder = project.map_or(agent.skills.clone(), |project| project.folder.join(&agent.in_project));
            if let Some(project) = project {
                if !is_its_own(&folder, &project.folder, &agent.skills) {
                    let problem =
                        format!("the project's skills are not shown, since {} is not its alone", folder.display());
                    self.problems.extend((library.count > 0).then_some(problem));
                    continue;
                }
                self.connections.stored.projects.extend((library.count > 0).then(|| project.folder.clone()));
            }
            let shown = self.fill(&folder, &library.entries);
            let whose = if project.is_some() { "This project's" } else { "Your" };
            lines.extend((project.is_none() || library.count > 0).then(|| library.describe(shown, whose, &folder)));
        }
        lines
    }

    /// If it fails, so does writing there, which is reported.
    fn make(&mut self, folder: &Path) {
        self.connections.will_make(folder);
        let _ = std::fs::create_dir_all(folder);
    }

    /// Returns how many of the entries the folder now has.
    fn fill(&mut self, folder: &Path, entries: &BTreeMap<String, Entry>) -> usize {
        let mut ours = ours_in(self.harness, folder);
        if !entries.is_empty() {
            self.make(folder);
        }
        let is_new_search =
            |(name, entry): (&String, &Entry)| matches!(entry, Entry::Search(_)) && !ours.contains_key(name);
        if !self.is_thorough && entries.iter().any(is_new_search) {
            self.problems.push(format!("past {MOST_SHOWN} skills, {} has one that searches them", folder.display()));
        }
        let put = |(name, entry): (&String, &Entry)| {
            let error = self.put(&folder.join(name), name, entry, ours.get(name)).err()?;
            Some(format!("{name} is not shown to the agent: {}", error.message))
        };
        let failures = Vec::from_iter(entries.iter().filter_map(put));
        let shown = entries.len() - failures.len();
        self.problems.extend(failures);
        ours.retain(|name, _| !entries.contains_key(name));
        for (place, marker) in ours.into_iter().map(|(name, marker)| (folder.join(name), marker)) {
            self.problems
                .extend(marker.clear(&place).err().map(|it| format!("cannot remove {}: {it}", place.display())));
        }
        shown
    }

    fn put(&self, place: &Path, name: &str, entry: &Entry, old: Option<&Marker>) -> Result<()> {
        let (harness, program, folder) = (self.harness, &self.connections.stored.program, place.to_string_lossy());
        let failed = |error| Error::unexpected(format_args!("write {folder}"), error);
        let (skill, contents) = match entry {
            Entry::Skill(choice) => (&*choice.name, choice.installation.package.as_ref().map(|id| &id.digest)),
            Entry::Search(instructions) => ("", Some(instructions)),
        };
        let stamp =
            contents.map(|contents| format!("{} {program} {folder} {skill} {contents}", env!("CARGO_PKG_VERSION")));
        match old {
            Some(old)
                if !self.is_thorough && stamp.is_some() && old.stamp == stamp && place.join(SKILL_MD).exists() =>
            {
                return Ok(());
            }
            Some(old) => old.clear(place).map_err(failed)?,
            None if place.symlink_metadata().is_ok() && std::fs::remove_dir(place).is_err() => {
                let advice = "and the agent uses that instead. Move it away, and connect again";
                let message = format!("{} is not skillcell's, {advice}", quote(&folder));
                return Err(Error::new(ErrorCode::InvalidInput, message));
            }
            None => {}
        }
        let (instructions, source, files) = match entry {
            Entry::Skill(choice) => {
                let contract = harness.store().load(choice)?;
                let shown = contract.shown(Reader::Shell { program, name, folder: Some(&folder) })?;
                (shown.text, contract.files.root().map(PathBuf::from), readable_files(harness, &contract)?)
            }
            Entry::Search(instructions) => (instructions.clone(), None, Vec::new()),
        };
        Marker::new(harness.home(), skill, stamp, files)
            .write(place, &source.unwrap_or_default(), &instructions)
            .map_err(failed)
    }
}

/// A link, or a project at home, could make a project's folder of skills one that other projects see.
fn is_its_own(folder: &Path, project: &Path, users: &Path) -> bool {
    let real = folder.ancestors().find_map(|it| it.canonicalize().ok()).unwrap_or_default();
    real.starts_with(project) && folder != users && users.canonicalize().ok() != Some(real)
}
