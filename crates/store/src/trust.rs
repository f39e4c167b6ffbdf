//! The publishers whose packages may be installed and run.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skillcell_contract::{Result, text};

use crate::disk::{self, digits, read_stored, write_stored};
use crate::{PublicKey, Shelf, Store, UNSIGNED, invalid, refused, short};

const SHORTEST_PREFIX: usize = 8;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Publisher {
    pub id: String,
    pub name: String,
    pub revoked: bool,
    /// In PEM. `None` for one that was revoked by its id alone.
    pub public_key: Option<String>,
    /// The folder of the project that it is trusted for, if only for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
}

impl Store {
    pub fn trust_folder(&self) -> PathBuf {
        self.home.join("trust")
    }

    fn trust_file(&self, id: &str) -> PathBuf {
        self.trust_folder().join(digits(id).unwrap_or(if id == UNSIGNED { id } else { "none" })).with_extension("json")
    }

    pub fn publisher(&self, id: &str) -> Result<Option<Publisher>> {
        read_stored(&self.trust_file(id))
    }

    /// The user's, and then those that were accepted for projects.
    pub fn publishers(&self) -> Result<Vec<Publisher>> {
        let files = disk::names_in(&self.trust_folder());
        let stems = files.iter().filter_map(|file| file.strip_suffix(".json"));
        let ids = stems.map(|stem| if stem == UNSIGNED { stem.into() } else { format!("sha256:{stem}") });
        let mut all: Vec<Publisher> = ids.filter_map(|id| self.publisher(&id).transpose()).collect::<Result<_>>()?;
        for shelf in self.project_shelves() {
            let accepted = shelf.accepted()?;
            for (id, name) in accepted.publishers.into_iter().filter(|(id, _)| !self.trust_file(id).exists()) {
                all.push(Publisher {
                    id,
                    name,
                    revoked: false,
                    public_key: None,
                    project: Some(accepted.project.clone()),
                });
            }
        }
        Ok(all)
    }

    /// Its name if it has one, and the start of its id.
    pub fn describe_publisher(&self, id: &str) -> String {
        let known = self.publisher(id).ok().flatten().filter(|known| known.name != short(id));
        known.map_or_else(|| format!("the key {}", short(id)), |known| format!("{} ({})", known.name, short(id)))
    }

    pub fn trust(&self, key: &PublicKey, name: Option<&str>) -> Result<Publisher> {
        let (id, _turn) = (key.id(), disk::lock_folder(&self.trust_folder())?);
        let known = self.publisher(&id)?;
        if known.as_ref().is_some_and(|known| known.revoked) {
            let hint = format!("To trust it again, first run `skillcell trust remove {}`.", short(&id));
            return Err(invalid(format!("{} has been revoked", self.describe_publisher(&id))).with_hint(hint));
        }
        let name = name.map(str::to_owned).or(known.map(|known| known.name)).unwrap_or_else(|| short(&id).into());
        let publisher = Publisher { id, name, revoked: false, public_key: Some(key.to_pem()), project: None };
        write_stored(&self.trust_file(&publisher.id), &publisher).map(|()| publisher)
    }

    /// From then on nothing that it signed loads, whatever a project says.
    pub fn revoke(&self, key: &str) -> Result<Publisher> {
        let _turn = disk::lock_folder(&self.trust_folder())?;
        let publisher = Publisher { revoked: true, project: None, ..self.find_publisher(key)? };
        write_stored(&self.trust_file(&publisher.id), &publisher).map(|()| publisher)
    }

    /// Forgets a key, for projects too, and its revocation.
    pub fn forget(&self, key: &str) -> Result<Publisher> {
        let publisher = self.find_publisher(key)?;
        let is_held = |shelf: &Shelf| shelf.accepted().is_ok_and(|it| it.publishers.contains_key(&publisher.id));
        for shelf in self.project_shelves().filter(is_held) {
            let _turn = shelf.lock()?;
            shelf.accept(|accepted| drop(accepted.publishers.remove(&publisher.id)))?;
        }
        disk::remove(&self.trust_file(&publisher.id)).map(|()| publisher)
    }

    /// By its name, its file, its id or the start of that. The whole id or the file will do for one never seen.
    fn find_publisher(&self, key: &str) -> Result<Publisher> {
        let start = format!("sha256:{}", key.strip_prefix("sha256:").unwrap_or(key).to_ascii_lowercase());
        let has_start = |id: &str| start.len() >= "sha256:".len() + SHORTEST_PREFIX && id.starts_with(&start);
        let mut found = self.publishers()?;
        found.retain(|publisher| key != UNSIGNED && publisher.name == key || has_start(&publisher.id));
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|a, b| a.id == b.id);
        let id = match &found[..] {
            [one] => return Ok(one.clone()),
            [] if key == UNSIGNED => key.into(),
            [] if digits(&start).is_some() => start,
            [] if Path::new(key).is_file() => PublicKey::read(key.as_ref())?.id(),
            other => {
                let count = if other.is_empty() { "no key" } else { "more than one key" };
                return Err(invalid(format!("{count} is called `{}`", text::shorten(key, 80)))
                    .with_hint("Give an id that `skillcell trust list` shows, or the key's file."));
            }
        };
        let unknown = Publisher { name: short(&id).into(), id, revoked: false, public_key: None, project: None };
        Ok(self.publisher(&unknown.id)?.unwrap_or(unknown))
    }

    pub fn check_not_revoked(&self, subject: &str, publisher: &str) -> Result<Option<Publisher>> {
        match self.publisher(publisher)? {
            Some(_) if publisher == UNSIGNED => {
                Err(refused(format!("{subject} has no signature, and unsigned skills are forbidden"))
                    .with_hint("`skillcell trust remove unsigned` allows them again."))
            }
            Some(Publisher { revoked: true, .. }) => {
                Err(refused(format!("{subject} is signed by {}, which is revoked", self.describe_publisher(publisher))))
            }
            known => Ok(known),
        }
    }

    /// `is_projects` says whether a project trusts it, where the user does not.
    pub fn check_trust(
        &self,
        subject: &str,
        publisher: &str,
        is_projects: impl FnOnce() -> Result<bool>,
    ) -> Result<()> {
        if self.check_not_revoked(subject, publisher)?.is_some() || publisher == UNSIGNED || is_projects()? {
            return Ok(());
        }
        Err(refused(format!("{subject} is signed by the key {publisher}, which is not trusted")).with_hint(
            "If you trust its publisher, get their public key from them and run `skillcell trust add KEY.pem`.",
        ))
    }

    pub fn check_trust_on(&self, shelf: &Shelf, subject: &str, publisher: &str) -> Result<()> {
        self.check_trust(subject, publisher, || Ok(shelf.accepted()?.publishers.contains_key(publisher)))
    }
}
