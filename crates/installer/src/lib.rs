//! Moves skills between folders, registries and the store: verify, validate, ask, prepare, check, and only then switch.

mod apply;
mod fetch;
mod install;
mod inventory;
mod pack;
mod pending;
mod plan;
mod project;
mod publish;
mod registries;
mod remove;
mod review;
mod switch;
mod unsigned;
mod update;

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::rc::Rc;

use skillcell_contract::{Error, ErrorCode, Range, Result, invalid, is_valid_name, text};
use skillcell_harness::{Harness, LogLine, Meta};
use skillcell_registry::Registry;
use skillcell_store::{Installation, Package, Project, Shelf, SigningKey, Store, Wanted};

pub use inventory::{Listed, Verdict};
pub use pack::{Packed, Signing};
pub use plan::{Plan, Step};
pub use publish::Publication;
pub use registries::{Named, Registries};
pub use remove::Removed;
pub use unsigned::{Available, Skipped};

#[derive(Clone, Default)]
pub struct Options {
    /// A name or an address, in place of any other.
    pub registry: Option<String>,
    /// Acts on the user's own skills, even in a project.
    pub is_global: bool,
    /// A skill may take the place of another publisher's of the same name.
    pub may_replace: bool,
    pub skips_health_check: bool,
    /// Which of an unsigned source's skills to take, by name or path. Default: all.
    pub skills: Vec<String>,
    /// Another name for the one skill that is taken.
    pub alias: Option<String>,
}

/// For one command. It reads a project's files once, so make another after a change.
pub struct Installer<'a> {
    harness: &'a Harness,
    options: Options,
    /// Gets every plan that takes approval, before any of it happens.
    pub confirm: &'a dyn Fn(&Plan) -> Result<bool>,
    pub on_log: &'a (dyn Fn(&Meta, &LogLine) + Sync),
    project: Option<Project>,
    opened: RefCell<HashMap<String, Rc<Registry>>>,
    fetched: unsigned::Fetched,
    /// The names of packages that were put in the store, and are not installed yet.
    unsettled: RefCell<HashSet<String>>,
    /// Admitted packages, before and after they are moved into the store.
    staged: RefCell<Vec<Package>>,
    kept: RefCell<Vec<Package>>,
    own_key: OnceCell<Result<SigningKey>>,
}

impl Drop for Installer<'_> {
    fn drop(&mut self) {
        self.kept.take();
        // What cannot be removed now goes with the next install of that name.
        self.unsettled.take().iter().for_each(|name| drop(self.store().collect(name)));
    }
}

impl<'a> Installer<'a> {
    pub fn new(harness: &'a Harness, options: Options) -> Self {
        let project = harness.project().filter(|_| !options.is_global);
        Self {
            harness,
            options,
            confirm: &|_| Ok(false),
            on_log: &|_, _| {},
            project,
            opened: RefCell::default(),
            fetched: unsigned::Fetched::default(),
            unsettled: RefCell::default(),
            staged: RefCell::default(),
            kept: RefCell::default(),
            own_key: OnceCell::new(),
        }
    }

    fn store(&self) -> &'a Store {
        self.harness.store()
    }

    fn shelf(&self) -> Shelf {
        self.project.as_ref().map_or_else(|| self.store().user_shelf(), |it| self.store().project_shelf(&it.folder))
    }

    /// In a project, waits for other commands to finish with it. Call it before the project's files are read.
    fn take_turn(&self) -> Result<Option<File>> {
        let Some(project) = &self.project else { return Ok(None) };
        let (shelf, turn) = (self.shelf(), self.shelf().lock()?);
        // A key that the project no longer lists is no longer accepted for it.
        let listed = project.publishers()?;
        shelf.accept(|accepted| {
            accepted.project.clone_from(&project.folder);
            accepted.publishers.retain(|id, _| listed.contains_key(id));
        })?;
        Ok(Some(turn))
    }

    /// What the project's file says of a name.
    fn wanted(&self, name: &str) -> Result<Option<&Wanted>> {
        Ok(self.project.as_ref().map(Project::file).transpose()?.and_then(|file| file.skills.get(name)))
    }

    /// What the name means now, here.
    fn current(&self, name: &str) -> Result<Option<Installation>> {
        let record = self.shelf().record(name)?;
        Ok(match &self.project {
            Some(project) => {
                project.lock()?.skills.get(name).and_then(|pin| record.versions.into_iter().find(|it| pin.is_of(it)))
            }
            None => record.current().cloned(),
        })
    }

    fn not_installed(&self, name: &str) -> Error {
        let name = text::shorten(name, 80);
        let Some(project) = &self.project else { return not_found(format!("{name} is not installed")) };
        not_found(format!("{name} is not installed for the project in {}", project.folder.display()))
            .with_hint("`skillcell install` installs the project's skills, and `-g` acts on your own.")
    }
}

fn not_found(message: String) -> Error {
    Error::new(ErrorCode::SkillNotFound, message)
}

/// Reads `name[@range]`.
fn parse(skill: &str) -> Result<(&str, Range)> {
    let (name, range) = text::name_and_range(skill);
    if !is_valid_name(name) {
        return Err(not_found(format!("`{}` is not the name of a skill", text::shorten(skill, 200))).with_hint(
            "Write `name`, or `name@1.x`. A path starts with `.`, `/` or `~`, and `--registry` takes an address.",
        ));
    }
    Ok((name, range.map_err(invalid)?))
}
