//! Idempotency keys that hold across replicas.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use skillcell_contract::{Contract, Error, ErrorCode, Result};

use super::{Redis, key, script};
use crate::home::{hex, random_bytes};
use crate::idempotency::{Answer, LIFE, Turn, answer_gone, reused};
use crate::server::Server;
use crate::wait::{past_deadline, wait};
use crate::{Call, Carried, Meta};

const MAX_ANSWER_BYTES: usize = 8 << 20;
const POLL: Duration = Duration::from_millis(50);

/// Gets the request, who claims it, its lifetime, and the holder that has stopped, if one has.
const CLAIM: &str = "
local request, holder, head, body = unpack(redis.call('HMGET', KEYS[1], 'request', 'holder', 'head', 'body'))
if (head or request or ARGV[1]) ~= ARGV[1] then return {'reused', ''} end
if head then return {'done', body or ''} end
if holder and holder ~= ARGV[2] and holder ~= ARGV[4] then return {'running', holder} end
redis.call('HSET', KEYS[1], 'request', ARGV[1], 'holder', ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])
return {'first', ''}";

const RELEASE: &str = "
local holder, head = unpack(redis.call('HMGET', KEYS[1], 'holder', 'head'))
if holder == ARGV[1] and not head then redis.call('DEL', KEYS[1]) end";

/// Given up when it is dropped, unless an answer was kept.
pub(crate) struct SharedClaim<'a> {
    redis: &'a Redis,
    server: &'a Server,
    key: String,
    request: String,
    /// `REPLICA NONCE EFFECTS`.
    holder: String,
    is_settled: bool,
}

#[derive(Deserialize)]
struct Stored {
    outcome: Result<String>,
    meta: Carried,
    /// Where that replica keeps callers' files, which a result may name.
    callers: PathBuf,
}

impl Server {
    /// Twins on one replica wait for each other there, so only one of them asks Redis.
    pub fn claim<'a>(
        &'a self,
        idempotency_key: &str,
        skill: &Contract,
        input: &Value,
        call: &Call<'a>,
        deadline: Option<Instant>,
        has_effects: impl FnOnce() -> bool,
    ) -> Result<Turn<'a>> {
        let turn = self.idempotency.claim(idempotency_key, &skill.name, input, call, deadline)?;
        let (redis, mut claim) = match (&self.redis, turn) {
            (Some(redis), Turn::First(claim)) => (&**redis, claim),
            (_, turn) => return Ok(turn),
        };
        let (key, request) = (key("idempotency", &[&hex(&claim.key)]), hex(&claim.request));
        let holder = format!("{} {} {}", redis.replica, hex(&random_bytes::<8>()), has_effects());
        redis.check()?;
        // Made first, since a claim can take hold even though its answer is lost.
        let mut shared = SharedClaim { redis, server: self, key, request, holder, is_settled: false };
        let mut stopped = String::new();
        loop {
            let mut command = script(CLAIM, &[&shared.key]);
            command.arg(&shared.request).arg(&shared.holder).arg(LIFE.as_secs()).arg(&stopped);
            let (state, value): (String, String) = redis.run(&command)?;
            shared.is_settled = matches!(state.as_str(), "reused" | "done");
            match state.as_str() {
                "first" => break,
                "reused" => return Err(reused()),
                "done" => return self.read_answer(&value).map(|answer| Turn::Again(answer.into())),
                _ if redis.has_stopped(value.split(' ').next().unwrap_or_default())? => match value.ends_with("true") {
                    true => return Err(unknown_outcome()),
                    false => stopped = value,
                },
                _ if deadline.is_some_and(|deadline| deadline <= Instant::now()) => {
                    return Err(Error { retryable: true, ..past_deadline("waiting for the first call with its key") });
                }
                _ => _ = wait(None, call.cancel, Some(Instant::now() + POLL))?,
            }
        }
        claim.shared = Some(shared);
        Ok(Turn::First(claim))
    }

    fn read_answer(&self, body: &str) -> Result<Answer> {
        let Stored { outcome, meta, callers } = serde_json::from_str(body).map_err(|_| answer_gone())?;
        let outcome = outcome.map(|text| text.replace(&*callers.to_string_lossy(), &self.callers.to_string_lossy()));
        let Carried { version, violations, fallback, changed, .. } = meta;
        Ok(Answer { outcome, meta: Meta { version, violations, fallback, changed, ..Meta::default() } })
    }
}

fn unknown_outcome() -> Error {
    let message = "the gateway that ran the call with this idempotency key has stopped, perhaps after a side effect";
    Error::new(ErrorCode::ExecutionFailed, message).with_hint("It was not run again. To do that, use a new key.")
}

impl SharedClaim<'_> {
    pub fn keep(&mut self, caller: &str, answer: &Answer) {
        let callers = self.server.callers.to_string_lossy();
        let body = json!({ "outcome": answer.outcome, "meta": answer.meta, "callers": callers }).to_string();
        let body = if body.len() <= MAX_ANSWER_BYTES { &body } else { "" };
        self.redis.keep("answers", caller, &self.key, [&self.request, body], LIFE);
        self.is_settled = true;
    }
}

impl Drop for SharedClaim<'_> {
    fn drop(&mut self) {
        if !self.is_settled {
            let mut command = script(RELEASE, &[&self.key]);
            command.arg(&self.holder);
            self.redis.deliver(command);
        }
    }
}
