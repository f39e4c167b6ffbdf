//! Rate limits that hold across replicas.

use std::time::Duration;

use skillcell_contract::{Rate, Result};

use super::{Redis, key, script};

/// The algorithm of one machine's limits (GCRA), by Redis's clock, in microseconds. The key holds when the caller will
/// have its whole burst again.
const COUNT: &str = "
local time = redis.call('TIME')
local now, period = time[1] * 1000000 + time[2], tonumber(ARGV[1])
local ahead = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, 0) + period
if ahead > period * ARGV[2] then return ahead - period * ARGV[2] end
redis.call('SET', KEYS[1], string.format('%.0f', now + ahead), 'PX', string.format('%.0f', ahead / 1000 + 1))
return 0";

impl Redis {
    /// Counts one call, or says how long it is until one is allowed.
    pub(crate) fn count(&self, rate: Rate, skill: Option<&str>, caller: Option<&str>) -> Result<Option<Duration>> {
        let period = (rate.window / rate.limit.get()).as_micros().max(1) as u64;
        let terms = format!("{}/{period}", rate.limit);
        let counter = key("rate", &[skill.unwrap_or_default(), caller.unwrap_or_default(), &terms]);
        let wait: u64 = self.run(script(COUNT, &[&counter]).arg(period).arg(rate.limit.get()))?;
        Ok((wait > 0).then(|| Duration::from_micros(wait)))
    }
}
