//! Where the route table is kept: in a file, or in Redis, which then takes in each change to the file.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use skillcell_contract::{Error, ErrorCode, Result};
use skillcell_harness::shared::{Redis, key, script};

use super::notice::Notice;
use super::steps::Step;
use super::table::Table;
use crate::util::{busy, invalid, random_id};

/// Each round that is lost is another writer's success.
const MAX_ROUNDS: usize = 100;

const REPLACE: &str = "
local edition = redis.call('HGET', KEYS[1], 'edition') or ''
if edition ~= ARGV[1] then return edition == ARGV[2] end
redis.call('HSET', KEYS[1], 'edition', ARGV[2], 'text', ARGV[3])
return true";

#[derive(Clone)]
pub struct Source {
    pub file: PathBuf,
    pub redis: Option<Arc<Redis>>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Stored {
    pub table: Table,
    /// The file as it was last taken in.
    pub file: Table,
    /// When Redis first got this table, in milliseconds since 1970.
    pub begun: Option<u128>,
}

impl Stored {
    /// A replica that starts, or a `deploy`, begins a new table if Redis has lost its data.
    pub fn predates(&self, other: &Self) -> bool {
        self.begun.is_some() && self.begun < other.begun
    }

    /// Goes back to `older`, but for what has been changed since.
    pub fn restore(&mut self, older: &Self) {
        let mut restored = older.clone();
        if !self.file.skills.is_empty() {
            restored.table.take_changes(&older.file, &self.file);
            restored.file = self.file.clone();
        }
        restored.table.take_changes(&self.file, &self.table);
        *self = restored;
    }
}

impl Source {
    pub fn read(&self) -> Result<Table> {
        match &self.redis {
            Some(redis) => Ok(read(redis)?.map(|(_, stored)| stored.table).unwrap_or_default()),
            None if self.file.exists() => Table::read(&self.file),
            None => Ok(Table::default()),
        }
    }

    pub fn take(&self, skill: &str, step: &Step) -> Result<Notice> {
        match &self.redis {
            Some(redis) => change(redis, &Stored::default(), |stored| stored.table.take(skill, step)),
            None => super::file::edit(&self.file, skill, step),
        }
    }
}

pub(super) fn edition(redis: &Redis) -> Result<Option<String>> {
    redis.run(redis::cmd("HGET").arg(key("routes", &[])).arg("edition"))
}

pub(super) fn read(redis: &Redis) -> Result<Option<(String, Stored)>> {
    let found: (Option<String>, Option<String>) =
        redis.run(redis::cmd("HMGET").arg(key("routes", &[])).arg(&["edition", "text"]))?;
    let (Some(edition), Some(text)) = found else { return Ok(None) };
    let stored: Stored =
        serde_json::from_str(&text).map_err(|error| invalid(format!("the route table in Redis is broken: {error}")))?;
    stored.table.check().map(|()| Some((edition, stored)))
}

/// Changes the table, starting again if another writer came between. `otherwise` stands in if Redis has none.
pub(super) fn change<T>(redis: &Redis, otherwise: &Stored, act: impl Fn(&mut Stored) -> Result<T>) -> Result<T> {
    for _ in 0..MAX_ROUNDS {
        let (edition, mut stored) = read(redis)?.unwrap_or_else(|| (String::new(), otherwise.clone()));
        stored.begun.get_or_insert_with(|| UNIX_EPOCH.elapsed().unwrap_or_default().as_millis());
        let done = act(&mut stored)?;
        let text = serde_json::to_string(&stored).map_err(|error| Error::unexpected("store the table", error))?;
        // Its own each time, so that of two writers with the same change only one is told that it made it.
        let next = random_id();
        if redis.run::<bool>(script(REPLACE, &[&key("routes", &[])]).arg(edition).arg(next).arg(text))? {
            return Ok(done);
        }
    }
    Err(busy(ErrorCode::ServiceUnavailable, "the route table keeps changing"))
}
