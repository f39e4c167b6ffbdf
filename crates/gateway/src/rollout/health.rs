//! Periodic health checks of the versions in the table.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use skillcell_contract::{Contract, Error, ErrorCode, HealthCheck, Result};
use skillcell_harness::Call;

use super::table::milliseconds;
use super::{Live, Routes, client, forward};
use crate::Gateway;
use crate::util::{STACK_BYTES, lock};

const CHECKS_AT_ONCE: usize = 4;
const HTTP_TIMEOUT: Duration = Duration::from_secs(2);

/// Its threads start with the first check.
#[derive(Default)]
pub(super) struct Checks(Option<Sender<Arc<Live>>>);

impl Checks {
    pub fn start_due(&mut self, gateway: &Arc<Gateway>, routes: &Routes) {
        let (interval, catalogue) = (milliseconds(routes.settings.health_interval_ms), gateway.catalogue());
        for live in routes.all().filter(|live| !live.route.rolled_back) {
            let mut standing = lock(&live.standing);
            let is_due = !standing.is_being_checked && standing.checked.is_none_or(|last| last.elapsed() >= interval);
            if is_due && catalogue.has(&live.skill, &live.version) {
                standing.is_being_checked = self.0.get_or_insert_with(|| spawn(gateway)).send(Arc::clone(live)).is_ok();
            }
        }
    }
}

fn spawn(gateway: &Arc<Gateway>) -> Sender<Arc<Live>> {
    let (sender, due) = mpsc::channel::<Arc<Live>>();
    let due = Arc::new(Mutex::new(due));
    for _ in 0..CHECKS_AT_ONCE {
        let (gateway, due) = (Arc::clone(gateway), Arc::clone(&due));
        let next = move || lock(&due).recv().ok();
        let work = move || std::iter::from_fn(next).for_each(|live| gateway.check_route(&live));
        // With no thread, health stays unknown.
        let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
    }
    sender
}

impl Gateway {
    fn check_route(&self, live: &Live) {
        let checked = self.catalogue().get(&live.exact).and_then(|skill| match &live.route.endpoint {
            Some(endpoint) => check_remote(endpoint, &skill),
            None => self.check_local(&skill),
        });
        let (mut standing, now) = (lock(&live.standing), Instant::now());
        (standing.is_being_checked, standing.checked) = (false, Some(now));
        // A gateway that is too busy to run the check has learnt nothing.
        let is_moot = checked.as_ref().is_err_and(|error| error.retry_after.is_some()) || self.is_draining();
        if !is_moot && standing.note_check(checked.is_ok(), now) {
            match checked {
                Ok(()) => self.logs.note("info", format!("{} is healthy again", live.exact)),
                Err(error) => self.logs.note("warn", format!("{} fails its health check: {error}", live.exact)),
            }
        }
    }

    /// In an empty workspace, with no more than any caller's call is granted.
    fn check_local(&self, skill: &Contract) -> Result<()> {
        let running = self.calls.enter(None)?;
        let workspace = tempfile::tempdir().map_err(|error| Error::unexpected("make a workspace", error))?;
        let (catalogue, exports) = (self.catalogue(), workspace.path().join(crate::files::OUTPUTS));
        let call = Call {
            workspace: Some(workspace.path()),
            grants: self.options.grants.clone(),
            timeout: self.options.timeout,
            cancel: Some(&running.cancel),
            on_log: &|meta, line| self.logs.print(meta, line),
            catalogue: Some(&catalogue),
            exports: Some(&exports),
            is_unmetered: true,
            ..Call::new(skillcell_harness::HEALTH_CALLER)
        };
        if !skill.runs_scripts()
            && let Some(need) = self.harness.unapproved(skill, &call)?.first()
        {
            return Err(Error::new(ErrorCode::PermissionDenied, format!("it has not been approved to {need}")));
        }
        let mut uncached = skill.clone();
        (uncached.cache_ttl_ms, uncached.warm) = (0, false);
        self.harness.check_health(uncached, &call)
    }
}

fn check_remote(endpoint: &str, skill: &Contract) -> Result<()> {
    let own = if let Some(HealthCheck::Http(check)) = &skill.health_check { Some(check) } else { None };
    let path = own.and_then(|check| check.path()).unwrap_or("/readyz");
    let timeout = own.and_then(|check| check.timeout_ms).map_or(HTTP_TIMEOUT, milliseconds);
    let url = forward::url(endpoint, path)?;
    match client::send(client::to(&url)?.get(url).timeout(timeout), None)?.status {
        status if status.is_success() => Ok(()),
        status => Err(Error::new(ErrorCode::ServiceUnavailable, format!("its endpoint answered {status}"))),
    }
}
