//! The changes that `deploy`, or a gateway's own verdict, makes to a skill's routes.

use semver::Version;
use skillcell_contract::Result;

use super::notice::{Event, Notice};
use super::table::{Route, Table, Versions, are_compatible, main_version};
use crate::util::invalid;

#[derive(Clone, Debug)]
pub enum Step {
    /// Gives a version all the traffic, or as a canary its `weight` in percent.
    Deploy {
        version: Version,
        route: Route,
        /// What has the rest, if the table does not know the skill yet.
        current: Option<Version>,
    },
    /// With a version, only if that is the canary.
    Promote(Option<Version>),
    RollBack(Option<Version>),
}

impl Table {
    pub(super) fn take(&mut self, skill: &str, step: &Step) -> Result<Notice> {
        let versions = self.skills.entry(skill.to_owned()).or_default();
        let canary = versions.iter().find(|(_, route)| route.canary).map(|(version, _)| version.clone());
        let (event, version) = match (step, canary) {
            (Step::Promote(Some(meant)) | Step::RollBack(Some(meant)), canary) if canary.as_ref() != Some(meant) => {
                return Err(invalid(format!("{skill} {meant} is not a canary")));
            }
            (Step::Deploy { version, route, .. }, Some(canary)) if route.canary && canary != *version => {
                return Err(invalid(format!("{skill} {canary} is a canary already"))
                    .with_hint(format!("End that first, with `skillcell deploy {skill} --promote` or `--rollback`.")));
            }
            (Step::Deploy { version, route, current }, _) if route.canary => {
                if let Some(current) = current.as_ref().filter(|_| versions.is_empty()) {
                    versions.insert(current.clone(), Route { weight: 100, ..Route::default() });
                }
                start_canary(versions, version, route).ok_or_else(|| {
                    invalid(format!("{skill} has no other version to take the rest of the traffic"))
                        .with_hint(format!("Name the one in use first: `skillcell deploy {skill}@VERSION`."))
                })?;
                (Event::Canary, version.clone())
            }
            (Step::Deploy { version, route, .. }, _) => {
                promote(versions, version, route.endpoint.clone());
                (Event::Deployed, version.clone())
            }
            (Step::Promote(_), Some(canary)) => {
                promote(versions, &canary, None);
                (Event::Promoted, canary)
            }
            (Step::Promote(_), None) => return Err(invalid(format!("{skill} has no canary to promote"))),
            (Step::RollBack(_), canary) => {
                let version = roll_back(versions, canary).ok_or_else(|| {
                    invalid(format!("the route table has no earlier version of {skill}"))
                        .with_hint(format!("Name one: `skillcell deploy {skill}@VERSION`."))
                })?;
                (Event::RolledBack, version)
            }
        };
        let notice = Notice::new(event, skill, version, versions.clone());
        self.check().map(|()| notice)
    }
}

/// A version stays where it runs, unless a step names another place.
fn moved(named: Option<String>, old: Option<String>) -> Option<String> {
    named.or(old).filter(|endpoint| endpoint != "none")
}

fn start_canary(versions: &mut Versions, version: &Version, route: &Route) -> Option<()> {
    let old = versions.remove(version).unwrap_or_default();
    share_out(versions, 100u32.checked_sub(route.weight)?)?;
    // Raising a canary's share keeps its terms.
    let route = Route {
        endpoint: moved(route.endpoint.clone(), old.endpoint),
        max_error_rate: route.max_error_rate.or(old.max_error_rate),
        min_calls: route.min_calls.or(old.min_calls),
        promote_after_ms: route.promote_after_ms.or(old.promote_after_ms),
        ..route.clone()
    };
    versions.insert(version.clone(), route);
    Some(())
}

/// What had the traffic stands by. So does each version that is the last for callers of its range.
fn promote(versions: &mut Versions, version: &Version, endpoint: Option<String>) {
    let main = main_version(versions).cloned();
    let endpoint = moved(endpoint, versions.remove(version).and_then(|old| old.endpoint));
    let marked = versions.iter().find(|(_, route)| route.previous).map(|(version, _)| version.clone());
    let previous = main.filter(|main| main != version).or(marked);
    versions.retain(|other, route| {
        let is_previous = previous.as_ref() == Some(other);
        let is_superseded = previous.iter().chain([version]).any(|kept| are_compatible(kept, other));
        let stays = is_previous || !(route.canary || route.rolled_back || is_superseded);
        *route = Route { endpoint: route.endpoint.take(), previous: is_previous, ..Route::default() };
        stays
    });
    versions.insert(version.clone(), Route { weight: 100, endpoint, ..Route::default() });
}

/// Returns the version that lost its traffic: the canary, or else the main one.
fn roll_back(versions: &mut Versions, canary: Option<Version>) -> Option<Version> {
    let version = canary.or_else(|| main_version(versions).cloned())?;
    let route = versions.get_mut(&version)?;
    *route = Route { endpoint: route.endpoint.take(), rolled_back: true, ..Route::default() };
    if share_out(versions, 100).is_none() {
        let earlier = versions.iter_mut().filter(|(other, it)| !it.rolled_back && (it.previous || **other < version));
        let (_, route) = earlier.max_by_key(|(_, route)| route.previous)?;
        (route.weight, route.previous) = (100, false);
    }
    Some(version)
}

/// Scales the weights to add up to `total`. `None` if there is no weight.
fn share_out(versions: &mut Versions, total: u32) -> Option<()> {
    let heaviest = main_version(versions)?.clone();
    let sum: u64 = versions.values().map(|route| u64::from(route.weight)).sum();
    let mut left = total;
    for route in versions.values_mut() {
        route.weight = (u64::from(route.weight) * u64::from(total) / sum) as u32;
        left -= route.weight;
    }
    versions.get_mut(&heaviest)?.weight += left;
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn step() -> impl Strategy<Value = Step> {
        let deploy = (1..3u64, 0..3u64, 0..100u32, any::<bool>()).prop_map(|(major, minor, weight, canary)| {
            let route = Route { weight, canary, ..Route::default() };
            Step::Deploy { version: Version::new(major, minor, 0), route, current: None }
        });
        prop_oneof![3 => deploy, 1 => Just(Step::Promote(None)), 1 => Just(Step::RollBack(None))]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn weights_add_up_and_a_rollback_undoes_a_deploy(steps in prop::collection::vec(step(), 1..20)) {
            let mut table = Table::default();
            for step in steps {
                let mut next = table.clone();
                let Ok(notice) = next.take("a", &step) else { continue };
                prop_assert_eq!(next.skills["a"].values().map(|route| route.weight).sum::<u32>(), 100);
                let before = table.skills.get("a").and_then(main_version).filter(|it| **it != notice.version);
                if before.is_some() && notice.event != Event::RolledBack {
                    let mut undone = next.clone();
                    undone.take("a", &Step::RollBack(None)).unwrap();
                    prop_assert_eq!(main_version(&undone.skills["a"]), before);
                }
                table = next;
            }
        }
    }
}
