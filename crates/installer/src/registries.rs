//! Which registry to ask, and which of them gets a token.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use skillcell_contract::text::variable;
use skillcell_contract::{Error, Result, is_valid_name, text};
use skillcell_registry::Registry;
use skillcell_store::{Origin, Wanted, lock_folder, read_stored, write_stored};

use crate::{Installer, invalid};

const CHOICE: &str = "SKILLCELL_REGISTRY";
const TOKEN: &str = "SKILLCELL_REGISTRY_TOKEN";

/// The user's own, in the order in which they are asked.
#[derive(Default, Deserialize, Serialize)]
pub struct Registries {
    pub registries: Vec<Named>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Named {
    pub name: String,
    pub address: String,
}

fn here() -> PathBuf {
    std::env::current_dir().unwrap_or_default()
}

fn open(home: &Path, address: &str, base: &Path) -> Result<Registry> {
    Registry::open(address, base, &home.join("cache/registries"))
}

impl Registries {
    pub fn read(home: &Path) -> Result<Self> {
        Ok(read_stored(&home.join("registries.json"))?.unwrap_or_default())
    }

    /// In place of one of the same name.
    pub fn add(home: &Path, name: Option<&str>, address: &str) -> Result<Named> {
        let address = open(home, address, &here())?.address().to_owned();
        if name.is_some_and(|name| !is_valid_name(name)) {
            return Err(invalid("a registry's name is 1 to 64 lower-case letters, digits, `_` and `-`"));
        }
        Self::change(home, |all| {
            let numbered = (2..).map(|number| format!("registry-{number}"));
            let free =
                ["default".into()].into_iter().chain(numbered).find(|name| all.iter().all(|it| it.name != *name));
            let known = all.iter().find(|known| known.address == address).map(|known| known.name.clone());
            let new = Named { name: name.map(str::to_owned).or(known).or(free).unwrap_or_default(), address };
            match all.iter_mut().find(|known| known.name == new.name) {
                Some(known) => *known = new.clone(),
                None => all.push(new.clone()),
            }
            Ok(new)
        })
    }

    pub fn remove(home: &Path, name: &str) -> Result<Named> {
        Self::change(home, |all| {
            let removed = all.extract_if(.., |known| known.name == name || known.address == name).last();
            removed.ok_or_else(|| invalid(format!("no registry is called `{}`", text::shorten(name, 80))))
        })
    }

    fn change<T>(home: &Path, edit: impl FnOnce(&mut Vec<Named>) -> Result<T>) -> Result<T> {
        let _turn = lock_folder(home)?;
        let mut all = Self::read(home)?;
        let outcome = edit(&mut all.registries)?;
        write_stored(&home.join("registries.json"), &all).map(|()| outcome)
    }
}

impl Installer<'_> {
    fn users(&self) -> Result<Vec<Named>> {
        Registries::read(self.harness.home()).map(|all| all.registries)
    }

    /// What the user typed: the name of one of their registries or the project's, or an address.
    fn typed(&self, text: &str) -> Result<Rc<Registry>> {
        let mut projects =
            self.project.iter().filter_map(|project| project.file().ok()).flat_map(|file| &file.registries);
        match self.users()?.into_iter().find(|known| known.name == text) {
            Some(known) => self.registry(&known.address),
            None if projects.any(|(name, _)| name == text) => self.of_project(text),
            None if is_valid_name(text) && !Path::new(text).exists() => Err(invalid(format!(
                "no registry is called `{text}`"
            ))
            .with_hint(format!("`skillcell registry list` shows the names. For a new folder, write `./{text}`."))),
            None => self.registry(open(self.harness.home(), text, &here())?.address()),
        }
    }

    /// What `skills.yaml` says: one of its own names, or an address.
    pub(crate) fn of_project(&self, text: &str) -> Result<Rc<Registry>> {
        let Some(project) = &self.project else { return self.registry(text) };
        let named = project.file()?.registries.iter().find(|(name, _)| name == text);
        self.registry(open(self.harness.home(), named.map_or(text, |(_, address)| address), &project.folder)?.address())
    }

    /// By its own address.
    fn registry(&self, address: &str) -> Result<Rc<Registry>> {
        if let Some(opened) = self.opened.borrow().get(address) {
            return Ok(Rc::clone(opened));
        }
        let registry = open(self.harness.home(), address, Path::new("/"))?;
        let registry = Rc::new(match self.token_for(address)? {
            Some(token) => registry.with_token(token),
            None => registry,
        });
        self.opened.borrow_mut().insert(address.to_owned(), Rc::clone(&registry));
        Ok(registry)
    }

    /// A project's files can name any address, so only one that the user gave gets a token.
    fn token_for(&self, address: &str) -> Result<Option<String>> {
        let users = self.users()?;
        let own = |known: &Named| variable(&format!("{TOKEN}_{}", known.name.to_uppercase().replace('-', "_")));
        let own = users.iter().filter(|known| known.address == address).find_map(own);
        let address_of = |text: String| match users.iter().find(|known| known.name == text) {
            Some(known) => Some(known.address.clone()),
            None => open(self.harness.home(), &text, &here()).ok().map(|it| it.address().to_owned()),
        };
        let typed = self.options.registry.clone().or_else(|| variable(CHOICE));
        let hosts: Vec<_> = users.iter().filter(|known| known.address.starts_with("http")).collect();
        let only_host = if let [only] = hosts[..] { Some(only.address.clone()) } else { None };
        let usual = typed.map_or(only_host, address_of);
        Ok(own.or_else(|| variable(TOKEN).filter(|_| usual.as_deref() == Some(address))))
    }

    /// The one that `--registry` gives.
    pub(crate) fn flagged(&self) -> Result<Option<Rc<Registry>>> {
        self.options.registry.as_deref().map(|text| self.typed(text)).transpose()
    }

    pub(crate) fn projects(&self) -> Result<Vec<Rc<Registry>>> {
        let Some(project) = &self.project else { return Ok(Vec::new()) };
        project.file()?.registries.iter().map(|(name, _)| self.of_project(name)).collect()
    }

    /// Where to seek a name that has no registry yet, in order. It may be empty.
    pub(crate) fn usual(&self) -> Result<Vec<Rc<Registry>>> {
        if let Some(typed) = self.options.registry.clone().or_else(|| variable(CHOICE)) {
            return Ok(vec![self.typed(&typed)?]);
        }
        let users = self.users()?.into_iter().map(|known| self.registry(&known.address));
        self.projects()?.into_iter().map(Ok).chain(users).collect()
    }

    /// Where an installed name came from, unless the user says otherwise.
    pub(crate) fn registries_for(&self, name: &str) -> Result<Vec<Rc<Registry>>> {
        let only = match (self.flagged()?, self.wanted(name)?, self.current(name)?.map(|current| current.origin)) {
            (Some(flagged), ..) => flagged,
            (None, Some(Wanted::Published { registry: Some(registry), .. }), _) => self.of_project(registry)?,
            (None, _, Some(Origin::Registry { address, .. })) => self.registry(&address)?,
            _ => return self.usual(),
        };
        Ok(vec![only])
    }
}

pub(crate) fn none_is_set() -> Error {
    invalid("no registry is set")
        .with_hint(format!("Give `--registry ADDRESS`, set ${CHOICE}, or run `skillcell registry add`."))
}
