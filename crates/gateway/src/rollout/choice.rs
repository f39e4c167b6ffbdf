//! Chooses a version for one call.

use std::sync::Arc;
use std::time::Instant;

use semver::Version;
use serde_json::Value;
use skillcell_contract::{Error, ErrorCode, Range, Result, text};
use skillcell_harness::plumbing::random_bytes;
use skillcell_harness::{Call, Catalogue, Forwarded, Routing, Skill};

use super::standing::{Health, is_fault};
use super::table::are_compatible;
use super::{Live, Routes, forward};
use crate::gateway::find;
use crate::util::{busy, lock};
use crate::{Caller, Gateway};

/// The table as one call, and all that it leads to, sees it.
pub(crate) struct Routed<'a> {
    gateway: &'a Gateway,
    catalogue: &'a Catalogue,
    caller: &'a Caller,
    routes: Arc<Routes>,
}

/// From 0 to below 1.
fn chance() -> f64 {
    f64::from(u32::from_le_bytes(random_bytes())) / (f64::from(u32::MAX) + 1.0)
}

impl<'a> Routed<'a> {
    /// `None` if there is nothing to decide.
    pub fn of(gateway: &'a Gateway, catalogue: &'a Catalogue, caller: &'a Caller) -> Option<Self> {
        let routes = gateway.router.current();
        (!routes.skills.is_empty() || caller.agent.is_some()).then_some(Self { gateway, catalogue, caller, routes })
    }

    fn live(&self, skill: &Skill) -> Option<&Arc<Live>> {
        self.routes.skills.get(&skill.name)?.get(&skill.version)
    }

    fn suits(&self, skill: &Skill) -> bool {
        self.caller.agent.as_ref().is_none_or(|agent| skill.about.suits(agent))
    }

    fn load(&self, exact: &str) -> Result<Skill> {
        let skill = find(self.catalogue, self.caller, exact)?;
        match (&self.caller.agent, &skill.about.compatible_with_agent) {
            (Some(agent), Some(needed)) if !self.suits(&skill) => {
                let message =
                    format!("{} {} is for agents {needed}, and this one is {agent}", skill.name, skill.version);
                Err(Error::new(ErrorCode::SkillNotFound, message))
            }
            _ => Ok(skill),
        }
    }

    /// For a skill that is not in the table, or one version by its number: the highest that suits the agent.
    fn by_catalogue(&self, wanted: &str, name: &str, matches: impl Fn(&Version) -> bool) -> Result<Skill> {
        let highest = find(self.catalogue, self.caller, wanted)?;
        if self.suits(&highest) {
            return Ok(highest);
        }
        let mut others = self.catalogue.offered(name).filter(|version| matches(version));
        others.find_map(|version| self.load(&format!("{name}@{version}")).ok()).map_or_else(|| self.load(wanted), Ok)
    }

    fn by_table(&self, wanted: &str, routes: &[Arc<Live>], matches: impl Fn(&Version) -> bool) -> Result<Skill> {
        let (mut usable, mut refusal) = (Vec::new(), None);
        for live in routes.iter().filter(|live| !live.route.rolled_back && matches(&live.version)) {
            match self.load(&live.exact) {
                Ok(skill) => usable.push((&**live, skill)),
                Err(_) if live.route.weight > 0 && !self.catalogue.has(&live.skill, &live.version) => {
                    let message = format!("{} is deployed, and is not served here yet", live.exact);
                    refusal = Some(busy(ErrorCode::ServiceUnavailable, message));
                }
                Err(error) => refusal = Some(error),
            }
        }
        let total: f64 = usable.iter().map(|(live, _)| f64::from(live.route.weight)).sum();
        let mut left = chance() * total;
        let drawn = usable.iter().find(|(live, _)| {
            left -= f64::from(live.route.weight);
            left < 0.0
        });
        let Some((drawn, skill)) = drawn.or(usable.last()) else {
            return Err(refusal.or_else(|| find(self.catalogue, self.caller, wanted).err()).unwrap_or_else(|| {
                Error::new(ErrorCode::SkillNotFound, format!("no version of `{wanted}` is deployed"))
                    .with_hint("Only a version's full number reaches one that is not.")
            }));
        };
        let now = Instant::now();
        let share = |live: &Live| match lock(&live.standing) {
            standing if live.route.canary && standing.health == Health::Unknown => 0.0,
            standing => standing.share(&self.routes.settings, now),
        };
        let own = share(drawn);
        if own >= 1.0 || chance() < own {
            return Ok(skill.clone());
        }
        // The caller could have drawn any version with a weight, so only one that stands by must be compatible.
        let fits = |live: &Live| live.route.weight > 0 || are_compatible(&live.version, &drawn.version);
        let healthier = usable.iter().filter(|(live, _)| live.version != drawn.version && fits(live));
        let healthier = healthier.map(|(live, skill)| (share(live), live, skill)).filter(|(share, ..)| *share > own);
        let best = healthier.max_by_key(|(share, live, _)| (*share >= 1.0, !live.route.canary, live.route.weight));
        // With nothing better it goes on serving, so that one caller's failures never shut out the others.
        Ok(best.map_or(skill, |(.., skill)| skill).clone())
    }
}

impl Routing for Routed<'_> {
    fn choose(&self, wanted: &str) -> Option<Result<Skill>> {
        let (name, range) = text::name_and_range(wanted);
        let range: Range = range.ok()?;
        match self.routes.skills.get(name).filter(|_| range.exact().is_none()) {
            Some(skill) => Some(self.by_table(wanted, &skill.routes, |it| name == wanted || range.matches(it))),
            None => self.caller.agent.as_ref().map(|_| self.by_catalogue(wanted, name, |it| range.matches(it))),
        }
    }

    /// What another gateway sent runs here, so that no table can make a loop.
    fn is_remote(&self, skill: &Skill) -> bool {
        !self.caller.is_forwarded && self.live(skill).is_some_and(|live| live.route.endpoint.is_some())
    }

    fn forward(&self, skill: &Skill, input: &Value, call: &Call<'_>, deadline: Option<Instant>) -> Result<Forwarded> {
        let endpoint = self.live(skill).and_then(|live| live.route.endpoint.as_deref()).unwrap_or_default();
        forward::call(self.gateway, endpoint, self.caller, skill, input, call, deadline)
    }

    fn observe(&self, skill: &Skill, failure: Option<&Error>) {
        let Some(live) = self.live(skill) else { return };
        if let Some(error) = failure.filter(|error| !is_fault(error)) {
            // A forgotten permission is a release's bug, if the other versions are not denied as often.
            if error.code.exit_status() == 3 {
                lock(&live.standing).trial.count(true);
            }
        } else if lock(&live.standing).count(failure.is_some(), &self.routes.settings, Instant::now()) {
            let code = failure.map_or("", |error| error.code.as_str());
            self.gateway.logs.note("warn", format!("the breaker of {} has opened, after {code}", live.exact));
        }
    }
}
