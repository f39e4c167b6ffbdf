//! How often a caller may call, and a skill be called.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use skillcell_contract::{Error, ErrorCode, Rate, Result};

use crate::server::Server;
use crate::table::Table;
use crate::{Call, lock};

const MAX_COUNTERS: usize = 100_000;

/// With the rate in it, so that reloading the limits starts afresh only those that changed.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    skill: Option<Box<str>>,
    caller: Option<Box<str>>,
    rate: Rate,
}

pub(crate) struct Rates(Mutex<Table<Key, Arc<DefaultDirectRateLimiter>>>);

fn quota(rate: Rate) -> Quota {
    let period = (rate.window / rate.limit.get()).max(Duration::from_nanos(1));
    Quota::with_period(period).expect("the period is not zero").allow_burst(rate.limit)
}

impl Rates {
    pub fn new() -> Self {
        Self(Mutex::new(Table::new(MAX_COUNTERS)))
    }

    /// Counts one call, or says how long it is until one is allowed.
    fn count(&self, rate: Rate, skill: Option<&str>, caller: Option<&str>) -> Option<Duration> {
        let key = Key { skill: skill.map(Into::into), caller: caller.map(Into::into), rate };
        let mut counters = lock(&self.0);
        let counter = counters.get(&key).cloned().unwrap_or_else(|| {
            let counter = Arc::new(RateLimiter::direct(quota(rate)));
            counters.insert(key, Arc::clone(&counter), 1);
            counter
        });
        drop(counters);
        counter.check().err().map(|refusal| refusal.wait_time_from(counter.clock().now()))
    }
}

impl Server {
    /// Counts one call, of any skill or by any caller where that is `None`.
    pub fn count(&self, call: &Call<'_>, rate: Option<Rate>, skill: Option<&str>, caller: Option<&str>) -> Result<()> {
        let Some(rate) = rate.filter(|_| !call.is_unmetered || call.parent.is_some()) else { return Ok(()) };
        let wait = match &self.redis {
            Some(redis) => redis.count(rate, skill, caller)?,
            None => self.rates.count(rate, skill, caller),
        };
        let Some(wait) = wait else { return Ok(()) };
        let subject = match (skill, caller) {
            (Some(skill), None) => format!("{skill} is limited to"),
            (Some(skill), Some(_)) => format!("each caller of {skill} is limited to"),
            (None, _) => "this caller is limited to".into(),
        };
        let message = format!("{subject} {} calls in {}", rate.limit, humantime::format_duration(rate.window));
        Err(Error::new(ErrorCode::RateLimitExceeded, message).with_retry_after(wait))
    }
}
