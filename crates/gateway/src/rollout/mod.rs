//! Which version of a skill gets a call, and where it runs.

mod canary;
mod choice;
mod client;
mod file;
mod follow;
pub(crate) mod forward;
mod health;
mod notice;
mod source;
mod standing;
mod steps;
mod table;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use semver::Version;
use serde::Serialize;
use skillcell_contract::Result;

pub(crate) use choice::Routed;
pub use notice::{Event, Notice, Webhook};
pub use source::Source;
pub use standing::{Breaker, Health};
pub use steps::Step;
pub use table::{Route, Table, Versions};

use crate::Gateway;
use crate::util::lock;
use standing::Standing;
use table::{Settings, main_version};

/// Installs a version that the table names, given the skill and its route.
pub type Install = dyn Fn(&str, &Version, &Route) -> Result<()> + Send + Sync;

pub struct Rollouts {
    pub source: Source,
    pub webhook: Option<Webhook>,
    pub install: Option<Box<Install>>,
}

/// One version in the table, as this replica sees it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RouteState {
    pub skill: String,
    pub version: Version,
    pub weight: u32,
    pub canary: bool,
    pub rolled_back: bool,
    pub endpoint: Option<String>,
    pub health: Health,
    pub breaker: Breaker,
    pub calls: u64,
    pub errors: u64,
}

impl RouteState {
    pub fn is_up(&self) -> bool {
        self.breaker != Breaker::Open
    }
}

#[derive(Default)]
pub(crate) struct Router {
    routes: Mutex<Arc<Routes>>,
    problem: Mutex<Option<String>>,
    /// The registry has not answered since the start. A version that it refuses holds nothing up.
    pub is_filling: AtomicBool,
}

/// The table that is in force.
#[derive(Default)]
struct Routes {
    settings: Settings,
    skills: BTreeMap<String, Arc<Routing>>,
}

/// One skill's part of it.
struct Routing {
    written: Versions,
    /// From the lowest version up.
    routes: Vec<Arc<Live>>,
}

struct Live {
    skill: String,
    version: Version,
    /// `skill@version`.
    exact: String,
    route: Route,
    /// When this replica first saw the route as it is.
    since: Instant,
    standing: Arc<Mutex<Standing>>,
}

impl Router {
    fn current(&self) -> Arc<Routes> {
        Arc::clone(&lock(&self.routes))
    }

    /// The version that stands for each skill in listings.
    pub fn preferred(&self) -> Vec<(String, Version)> {
        let routes = self.current();
        routes.skills.iter().filter_map(|(name, it)| Some((name.clone(), main_version(&it.written)?.clone()))).collect()
    }
}

impl Routes {
    fn all(&self) -> impl Iterator<Item = &Arc<Live>> {
        self.skills.values().flat_map(|skill| &skill.routes)
    }
}

impl Routing {
    /// A version keeps its standing, unless it has moved or starts as a canary.
    fn after(before: Option<&Self>, skill: &str, written: &Versions) -> Self {
        let live = |(version, route): (&Version, &Route)| {
            let old = before.and_then(|before| before.get(version));
            let is_same = |old: &&Arc<Live>| old.route.endpoint == route.endpoint && old.route.canary >= route.canary;
            let standing: Arc<Mutex<Standing>> =
                old.filter(is_same).map(|old| Arc::clone(&old.standing)).unwrap_or_default();
            {
                let mut standing = lock(&standing);
                (standing.trial, standing.condemned) = Default::default();
            }
            let (skill, exact) = (skill.to_owned(), format!("{skill}@{version}"));
            let (version, route) = (version.clone(), route.clone());
            Arc::new(Live { skill, version, exact, route, since: Instant::now(), standing })
        };
        Self { written: written.clone(), routes: written.iter().map(live).collect() }
    }

    fn get(&self, version: &Version) -> Option<&Arc<Live>> {
        self.routes.iter().find(|live| live.version == *version)
    }
}

impl Gateway {
    pub fn routes(&self) -> Vec<RouteState> {
        let (routes, now) = (self.router.current(), Instant::now());
        let state = |live: &Arc<Live>| {
            let standing = lock(&live.standing);
            RouteState {
                skill: live.skill.clone(),
                version: live.version.clone(),
                weight: live.route.weight,
                canary: live.route.canary,
                rolled_back: live.route.rolled_back,
                endpoint: live.route.endpoint.clone(),
                health: standing.health,
                breaker: standing.breaker(&routes.settings, now),
                calls: standing.total.calls,
                errors: standing.total.errors,
            }
        };
        routes.all().map(state).collect()
    }

    /// Why the table in force is not the one that was last written.
    pub fn routes_problem(&self) -> Option<String> {
        lock(&self.router.problem).clone()
    }
}
