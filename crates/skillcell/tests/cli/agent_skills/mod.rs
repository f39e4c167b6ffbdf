//! Skills that have a SKILL.md and no contract.

mod adding;
mod exec;
mod front_matter;
mod pinning;
mod sources;
mod streams;

use crate::store::Person;
use crate::support::*;

impl World {
    /// Writes a sound SKILL.md in `folder`, named after it, and a script that prints the folder.
    pub fn agent_skill(&self, folder: &str) -> &Self {
        self.agent_skill_called(folder, folder.rsplit('/').next().unwrap())
    }

    fn agent_skill_called(&self, folder: &str, name: &str) -> &Self {
        self.write(
            &format!("{folder}/SKILL.md"),
            format!("---\nname: {name}\ndescription: Does {name}.\n---\nSee {folder}.\n"),
        );
        self.write(&format!("{folder}/scripts/where.sh"), format!("echo {folder}\n"));
        self
    }

    /// Installs `tool`, with these files.
    pub fn tool(&self, files: &[(&str, &str)]) -> &Self {
        self.agent_skill("source/tool");
        files.iter().for_each(|(name, text)| drop(self.write(&format!("source/tool/{name}"), text)));
        assert_eq!(self.cli(&["add", "../source/tool", "--yes"]).status, 0);
        self
    }

    /// Commits `repository`, which GitHub's `acme/kit` stands for, and returns the commit.
    fn commit(&self) -> String {
        let alias =
            format!("[url \"file://{}\"]\ninsteadOf = https://github.com/acme/kit.git\n", self.path("repository"));
        self.write("home/.gitconfig", alias);
        self.sh("cd ../repository; git init -q -b main; git add -Af; git commit -qm change; git rev-parse HEAD")
            .trim()
            .into()
    }
}

impl Person<'_> {
    fn installed(&self) -> Vec<String> {
        let all = self.gets("list");
        let own = all.as_array().unwrap().iter().filter(|listed| listed["scope"] != "bundled");
        own.map(|listed| listed["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The folder that the skill was written in.
    #[track_caller]
    fn origin_of(&self, skill: &str) -> String {
        self.does(&format!("exec {skill} where.sh")).trim().into()
    }
}
