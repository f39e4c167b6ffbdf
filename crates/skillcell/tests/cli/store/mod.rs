//! Packing, signing, installing and serving what is installed.

mod beside;
mod health;
mod installing;
mod packing;
mod projects;
mod publishing;
mod serving;
mod signatures;
mod survival;

use std::process::Command;
use std::sync::LazyLock;

use crate::support::*;

/// Making a key takes longer than all else in a test.
static KEYS: LazyLock<[String; 3]> = LazyLock::new(|| {
    [(); 3].map(|()| World::new().sh("openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:2048"))
});

/// Someone with a skillcell folder and a key of their own, working in one folder of the world.
#[derive(Clone)]
pub struct Person<'a> {
    world: &'a World,
    state: String,
    folder: String,
    pub env: Vec<(String, String)>,
}

impl World {
    fn person(&self, state: &str, key: usize) -> Person<'_> {
        self.write(&format!("{state}/keys/private.pem"), &KEYS[key]);
        Person { world: self, state: state.into(), folder: "work".into(), env: Vec::new() }
    }

    /// The one whose folder the world's other commands use.
    pub fn user(&self) -> Person<'_> {
        self.person("state", 0)
    }

    pub fn author(&self) -> Person<'_> {
        self.person("author", 1)
    }

    pub fn stranger(&self) -> Person<'_> {
        self.person("stranger", 2)
    }

    /// Makes `skill` a version of `sample` that answers with that version.
    pub fn version(&self, version: &str, keys: &str) -> &Self {
        self.shell(keys, &format!("echo '\"{version}\"'")).renumber(version)
    }

    pub fn renumber(&self, version: &str) -> &Self {
        self.write("skill/skill.yaml", self.read("skill/skill.yaml").replacen("1.0.0", version, 1));
        self
    }

    /// The user trusts the author, and both use the folder `registry`.
    pub fn team(&self) -> (Person<'_>, Person<'_>) {
        let (mut author, mut user) = (self.author(), self.user());
        for person in [&mut author, &mut user] {
            person.env.push(("SKILLCELL_REGISTRY".into(), self.path("registry")));
        }
        user.trust(&author);
        (author, user)
    }

    /// The folder of the one installed package of `sample` that has this version.
    pub fn package_folder(&self, version: &str) -> String {
        let found =
            self.sh(&format!("grep -l '\"version\": \"{version}\"' ../state/store/packages/sample/*/contents.json"));
        found.trim().trim_start_matches("../").trim_end_matches("/contents.json").into()
    }
}

impl Person<'_> {
    pub fn at(&self, folder: &str) -> Self {
        std::fs::create_dir_all(self.world.path(folder)).unwrap();
        Self { folder: folder.into(), ..self.clone() }
    }

    /// The line is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.world.command(&[]);
        command.args(shlex::split(line).unwrap()).current_dir(self.world.path(&self.folder));
        command.env("SKILLCELL_HOME", self.world.path(&self.state)).envs(self.env.clone());
        command
    }

    pub fn cli(&self, line: &str) -> Ran {
        finish(&mut self.command(line))
    }

    /// All that it printed.
    #[track_caller]
    pub fn does(&self, line: &str) -> String {
        let Ran { status, stdout, stderr } = self.cli(line);
        assert_eq!(status, 0, "{line}\n{stdout}{stderr}");
        stderr + &stdout
    }

    /// Its row in `list`.
    #[track_caller]
    pub fn listed(&self, name: &str) -> Value {
        self.gets("list").as_array().unwrap().iter().find(|row| row["name"] == name).expect("it is listed").clone()
    }

    #[track_caller]
    pub fn gets(&self, line: &str) -> Value {
        let ran = self.cli(&format!("{line} --json"));
        assert_eq!(ran.status, 0, "{line}\n{}{}", ran.stdout, ran.stderr);
        ran.json()
    }

    /// The error's message, and its hint.
    #[track_caller]
    pub fn fails(&self, line: &str, code: &str) -> String {
        let status = skillcell_contract::ErrorCode::parse(code).unwrap().exit_status();
        let error = self.cli(&format!("{line} --json")).error(status.into(), code);
        format!("{} | {}", error["message"].as_str().unwrap(), error["hint"].as_str().unwrap_or_default())
    }

    #[track_caller]
    pub fn runs(&self, skill: &str) -> Value {
        self.cli(&format!("run {skill}")).clean()
    }

    pub fn key_file(&self) -> String {
        self.does("init-keypair").trim().into()
    }

    pub fn key_id(&self) -> String {
        self.gets("init-keypair")["id"].as_str().unwrap().into()
    }

    pub fn trust(&self, other: &Self) {
        self.does(&format!("trust add {} --name {}", other.key_file(), other.state));
    }

    #[track_caller]
    pub fn publish(&self, version: &str, keys: &str) {
        self.world.version(version, keys);
        self.does("publish ../skill");
    }
}
