//! What replicas share through Redis or Valkey. They know nothing of each other but what they find there.

mod claims;
mod rates;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use redis::{Client, Cmd, Connection, FromRedisValue, RedisResult};
use sha2::{Digest, Sha256};
use skillcell_contract::{Error, ErrorCode, Result};

pub(crate) use claims::SharedClaim;

use crate::home::{hex, random_bytes};
use crate::lock;
use crate::wait::overloaded;

/// The number is the version of all that is stored.
const PREFIX: &str = "skillcell:1";
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_IDLE_CONNECTIONS: usize = 64;
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A replica that has been silent this long has stopped.
const LEASE: Duration = Duration::from_secs(5);
const MAX_UNSENT: usize = 10_000;
/// Of each kind of body, for each caller.
const KEPT_BYTES: usize = 64 << 20;

/// Stores a head and a body, and takes the bodies of the caller's oldest once they weigh too much.
const KEEP: &str = "
redis.call('HSET', KEYS[1], 'head', ARGV[1], 'body', ARGV[2])
local weight = math.max(#ARGV[2], 1024)
local count = redis.call('RPUSH', KEYS[2], weight .. ' ' .. KEYS[1])
local total = redis.call('INCRBY', KEYS[3], weight)
while total > tonumber(ARGV[4]) and count > 1 do
  local freed, oldest = string.match(redis.call('LPOP', KEYS[2]), '(%d+) (.*)')
  redis.call('HDEL', oldest, 'body')
  total, count = redis.call('DECRBY', KEYS[3], freed), count - 1
end
for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, ARGV[3]) end";

pub struct Redis {
    /// Names this process among the replicas.
    pub replica: String,
    client: Client,
    idle: Mutex<Vec<Connection>>,
    last_failure: Mutex<Option<Instant>>,
    unsent: Mutex<VecDeque<Cmd>>,
}

/// The key for something of a kind. `names` may be anyone's text, so they are hashed.
pub fn key(kind: &str, names: &[&str]) -> String {
    format!("{PREFIX}:{kind}:{}", hex(&Sha256::digest(serde_json::json!(names).to_string())[..16]))
}

/// A Lua script, which Redis runs as one step. Its other arguments are added to it.
pub fn script(code: &str, keys: &[&str]) -> Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg(code).arg(keys.len()).arg(keys);
    command
}

impl Redis {
    /// No error repeats the URL, which may hold a password.
    pub fn connect(url: &str) -> Result<Arc<Self>> {
        let client = Client::open(url).map_err(|error| {
            Error::new(ErrorCode::InvalidInput, format!("cannot use the Redis URL: {error}"))
                .with_hint("Write `redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]`, or `rediss://` for TLS.")
        })?;
        let (idle, last_failure, unsent) = Default::default();
        let redis = Self { replica: hex(&random_bytes::<16>()), client, idle, last_failure, unsent };
        redis.beat().map(|()| redis.into())
    }

    /// Tells the others that this replica lives, from now until the process ends.
    pub fn keep_alive(self: &Arc<Self>) {
        let redis = Arc::clone(self);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(HEARTBEAT);
                let _ = redis.beat();
            }
        });
    }

    fn beat(&self) -> Result<()> {
        let lease = key("replica", &[&self.replica]);
        self.run::<()>(redis::cmd("SET").arg(lease).arg(1).arg("EX").arg(LEASE.as_secs()))?;
        let unsent = std::mem::take(&mut *lock(&self.unsent));
        for command in unsent {
            self.deliver(command);
        }
        Ok(())
    }

    /// Whether the others have had time to be heard since Redis was last out of reach.
    pub fn is_steady(&self) -> bool {
        lock(&self.last_failure).is_none_or(|failure| failure.elapsed() > LEASE)
    }

    /// Call it before a write that must be undone if it fails, so that an outage does not pile those up.
    pub fn check(&self) -> Result<()> {
        if self.is_steady() { Ok(()) } else { self.run(&redis::cmd("PING")) }
    }

    pub fn has_stopped(&self, replica: &str) -> Result<bool> {
        Ok(!self.run::<bool>(redis::cmd("EXISTS").arg(key("replica", &[replica])))? && self.is_steady())
    }

    pub fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.with(|connection| command.query(connection))
    }

    /// `act` runs a second time if a connection had gone stale, so it must be safe to repeat.
    pub fn with<T>(&self, act: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let attempt = |mut connection: Connection| {
            let answer = act(&mut connection)?;
            let mut idle = lock(&self.idle);
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push(connection);
            }
            RedisResult::Ok(answer)
        };
        let idle = lock(&self.idle).pop();
        let answer = match idle.map(attempt) {
            Some(Err(error)) if error.is_io_error() && !error.is_timeout() => {
                *lock(&self.last_failure) = Some(Instant::now());
                self.open().and_then(attempt)
            }
            Some(answer) => answer,
            None => self.open().and_then(attempt),
        };
        answer.map_err(|error| {
            *lock(&self.last_failure) = Some(Instant::now());
            overloaded(ErrorCode::ServiceUnavailable, format!("cannot use Redis: {error}"))
        })
    }

    fn open(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }

    /// Sends it now, or else once Redis is back.
    pub fn deliver(&self, command: Cmd) {
        let is_behind = !lock(&self.unsent).is_empty();
        if is_behind || self.run::<()>(&command).is_err() {
            let mut unsent = lock(&self.unsent);
            if unsent.len() < MAX_UNSENT {
                unsent.push_back(command);
            }
        }
    }

    /// Sets the fields `head` and `body` of `item`. A caller with too many bodies of that kind loses its oldest.
    pub fn keep(&self, kind: &str, caller: &str, item: &str, [head, body]: [&str; 2], life: Duration) {
        let mut command = script(KEEP, &[item, &key("kept", &[kind, caller]), &key("weight", &[kind, caller])]);
        command.arg(head).arg(body).arg(life.as_secs()).arg(KEPT_BYTES);
        self.deliver(command);
    }
}
