//! Keeps the table in force the same as the one that is written.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant, SystemTime};

use skillcell_contract::{Error, ErrorCode, Result, Stamp};

use super::health::Checks;
use super::source::{self, Stored};
use super::{Install, Rollouts, Routes, Routing, Table, Versions, forward};
use crate::Gateway;
use crate::util::{STACK_BYTES, lock};

/// Looking, rather than watching, also sees a ConfigMap's swapped links and a network file system.
const TICK: Duration = Duration::from_millis(100);
/// While there is no table.
const IDLE_TICK: Duration = Duration::from_millis(500);
const INSTALL_RETRY: Duration = Duration::from_secs(10);

struct Follower {
    gateway: Arc<Gateway>,
    rollouts: Rollouts,
    stored: Stored,
    /// Of what was last read from Redis.
    edition: Option<String>,
    /// Of the file when it was last read, and when it was last looked at.
    stamps: [Option<Stamp>; 2],
    file_problem: Option<Error>,
    /// Whether `stored` has a change that is not in force.
    is_behind: bool,
    reported: BTreeSet<String>,
    checks: Checks,
}

impl Gateway {
    /// Returns once the table is in force, with what it names installed.
    pub fn follow_routes(self: &Arc<Self>, mut rollouts: Rollouts) -> Result<()> {
        let install = rollouts.install.take();
        let mut follower = Follower {
            gateway: Arc::clone(self),
            stamps: [None, Stamp::at(&rollouts.source.file)],
            rollouts,
            stored: Stored::default(),
            edition: None,
            file_problem: None,
            is_behind: false,
            reported: BTreeSet::new(),
            checks: Checks::default(),
        };
        follower.read()?;
        if let Some(problem) = follower.file_problem.clone().filter(|_| follower.stored.table.skills.is_empty()) {
            return Err(problem);
        }
        let installer = install.map(|install| {
            // What is missing after this is reported, and tried again.
            self.router.is_filling.store(true, Relaxed);
            self.install_missing(&install, &follower.stored.table);
            self.spawn_installer(install)
        });
        let held = follower.adopt();
        follower.report(held);
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let following = thread.spawn(move || follower.follow(installer.as_ref()));
        following.map(drop).map_err(|error| Error::unexpected("follow the route table", error))
    }

    fn install_missing(&self, install: &Install, table: &Table) {
        let (catalogue, mut has_installed, mut is_cut_off) = (self.catalogue(), false, false);
        for (name, versions) in &table.skills {
            for (version, route) in versions.iter().filter(|(it, route)| !route.rolled_back && !catalogue.has(name, it))
            {
                match install(name, version, route) {
                    Ok(()) => has_installed = true,
                    Err(error) => {
                        is_cut_off |= route.weight > 0 && error.code == ErrorCode::ServiceUnavailable;
                        self.logs.note("warn", format!("cannot install {name}@{version}: {error}"));
                    }
                }
            }
        }
        if has_installed {
            self.reload();
        }
        self.router.is_filling.fetch_and(is_cut_off, Relaxed);
    }

    /// It takes a table only while it is idle.
    fn spawn_installer(self: &Arc<Self>, install: Box<Install>) -> SyncSender<Table> {
        let (gateway, (sender, tables)) = (Arc::clone(self), mpsc::sync_channel(0));
        let work = move || tables.iter().for_each(|table| gateway.install_missing(&install, &table));
        let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
        sender
    }
}

impl Follower {
    fn follow(mut self, installer: Option<&SyncSender<Table>>) {
        let mut next_install = Instant::now() + INSTALL_RETRY;
        while !self.gateway.is_draining() {
            let routes = self.gateway.router.current();
            self.checks.start_due(&self.gateway, &routes);
            let judge = |(name, skill): (&String, &Arc<Routing>)| {
                let error = self.gateway.judge(&self.rollouts, name, skill).err()?;
                // Any other means that someone else has ended the canary.
                (error.code.exit_status() == 2).then(|| format!("cannot end the canary of {name}: {}", error.message))
            };
            let mut problems: Vec<String> = routes.skills.iter().filter_map(judge).collect();
            std::thread::sleep(if routes.skills.is_empty() && self.stamps[1].is_none() { IDLE_TICK } else { TICK });
            match self.read() {
                Ok(true) => next_install = Instant::now(),
                Ok(false) => {}
                Err(error) => problems.push(format!("the routes stay as they were: {}", error.message)),
            }
            if let Some(installer) = installer.filter(|_| Instant::now() >= next_install)
                && installer.try_send(self.stored.table.clone()).is_ok()
            {
                next_install = Instant::now() + INSTALL_RETRY;
            }
            problems.extend(self.adopt());
            self.report(problems);
        }
    }

    /// Says whether the table changed.
    fn read(&mut self) -> Result<bool> {
        let (file, redis) = (&self.rollouts.source.file, self.rollouts.source.redis.as_deref());
        let stamp = Stamp::at(file);
        // A file that is being written is read once it has rested.
        let has_rested = std::mem::replace(&mut self.stamps[1], stamp) == stamp;
        let mut has_changed = false;
        if has_rested && stamp != self.stamps[0] {
            let started = SystemTime::now();
            match (Table::read(file), redis) {
                (Err(error), _) => self.file_problem = Some(error),
                (Ok(table), None) => {
                    has_changed = table != self.stored.table;
                    (self.stored.table, self.file_problem) = (table, None);
                }
                (Ok(table), Some(redis)) => {
                    source::change(redis, &self.stored, |stored| {
                        stored.table.take_changes(&stored.file, &table);
                        stored.file = table.clone();
                        Ok(())
                    })?;
                    self.file_problem = None;
                }
            }
            if stamp.is_none_or(|stamp| stamp.is_settled(started)) {
                self.stamps[0] = stamp;
            }
        }
        if let Some(redis) = redis
            && source::edition(redis)? != self.edition
        {
            match source::read(redis)? {
                Some((_, stored)) if self.stored.predates(&stored) => source::change(redis, &self.stored, |stored| {
                    if self.stored.predates(stored) {
                        stored.restore(&self.stored);
                    }
                    Ok(())
                })?,
                Some((edition, stored)) => {
                    has_changed = stored.table != self.stored.table;
                    (self.edition, self.stored) = (Some(edition), stored);
                }
                // Redis has lost its data, and gets the table back from here.
                None => source::change(redis, &self.stored, |_| Ok(()))?,
            }
        }
        self.is_behind |= has_changed;
        Ok(has_changed)
    }

    /// Why this replica cannot serve a skill's routes yet.
    fn obstacle(&self, name: &str, versions: &Versions) -> Option<String> {
        let catalogue = self.gateway.catalogue();
        versions.iter().filter(|(_, route)| route.weight > 0).find_map(|(version, route)| match route.endpoint {
            _ if !catalogue.has(name, version) => Some(format!(
                "{name}@{version} is not served here: it is not installed, or a served folder has that name"
            )),
            Some(_) if self.gateway.options.peer_token.is_none() => Some(forward::NO_TOKEN.into()),
            _ => None,
        })
    }

    /// A skill keeps its old routes until the new ones can be served. Returns the reasons.
    fn adopt(&mut self) -> Vec<String> {
        if !self.is_behind {
            return Vec::new();
        }
        let (gateway, table) = (&self.gateway, &self.stored.table);
        let (old, listed) = (gateway.router.current(), gateway.router.preferred());
        let (mut new, mut held) = (Routes { settings: table.settings, ..Routes::default() }, Vec::new());
        let mut has_changed = old.settings != new.settings;
        for (name, versions) in &table.skills {
            let (before, obstacle) = (old.skills.get(name), self.obstacle(name, versions));
            let routing = match before {
                Some(before) if obstacle.is_some() || before.written == *versions => Arc::clone(before),
                _ => {
                    has_changed = true;
                    Arc::new(Routing::after(before.map(Arc::as_ref), name, versions))
                }
            };
            new.skills.insert(name.clone(), routing);
            held.extend(obstacle.map(|obstacle| format!("the routes of {name} wait: {obstacle}")));
        }
        if has_changed || new.skills.len() != old.skills.len() {
            let count = new.skills.len();
            *lock(&gateway.router.routes) = Arc::new(new);
            if gateway.router.preferred() != listed {
                gateway.reload();
            }
            gateway.logs.note("info", format!("routes loaded; skills in the table: {count}"));
        }
        self.is_behind = !held.is_empty();
        held
    }

    /// Logs each problem once.
    fn report(&mut self, problems: Vec<String>) {
        let refused = self.file_problem.iter().map(|error| format!("the routes stay as they were: {}", error.message));
        let problems: BTreeSet<String> = refused.chain(problems).collect();
        problems.difference(&self.reported).for_each(|problem| self.gateway.logs.note("warn", problem));
        let all = Vec::from_iter(problems.iter().map(String::as_str)).join("; ");
        *lock(&self.gateway.router.problem) = Some(all).filter(|all| !all.is_empty());
        self.reported = problems;
    }
}
