//! Makes a call that is sent again with the same key run once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use sha2::{Digest, Sha256};
use skillcell_contract::{Error, ErrorCode, Result};

use crate::caches::ENTRY_BYTES;
use crate::pool::Pool;
use crate::shares::Shares;
use crate::wait::{Signal, new_signal, overloaded, past_deadline, wait};
use crate::{Call, Meta, lock};

const MAX_KEY_BYTES: usize = 255;
pub(crate) const LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_KEYS: usize = 100_000;
const ANSWER_BYTES: usize = 64 << 20;
/// Each holds a thread.
const MAX_WAITING: u32 = 256;

type Hash = [u8; 32];

pub(crate) struct Idempotency(Mutex<State>);

/// Everything is by the hash of a caller and its key, and has the hash of the request that first came with that.
struct State {
    /// With a signal once a twin waits.
    running: HashMap<Hash, (Hash, Option<Arc<Signal>>)>,
    /// Apart from the answers, so that large ones cannot make us forget that a call was made.
    done: Shares<Hash, Hash>,
    answers: Shares<Hash, Arc<Answer>>,
    waiting: Pool,
}

pub(crate) struct Answer {
    /// As JSON.
    pub outcome: Result<String>,
    pub meta: Meta,
}

pub(crate) enum Turn<'a> {
    First(Claim<'a>),
    Again(Arc<Answer>),
}

/// Twins wait until it is dropped. Unless an answer was kept by then, one of them runs.
pub(crate) struct Claim<'a> {
    idempotency: &'a Idempotency,
    caller: &'a str,
    pub key: Hash,
    pub request: Hash,
    /// The same claim among all replicas.
    pub shared: Option<crate::shared::SharedClaim<'a>>,
}

fn hash(name: &str, text: &str) -> Hash {
    Sha256::new().chain_update(name.len().to_le_bytes()).chain_update(name).chain_update(text).finalize().into()
}

impl Idempotency {
    pub fn new() -> Self {
        let (done, answers) = (Shares::new(MAX_KEYS, LIFE), Shares::new(ANSWER_BYTES, LIFE));
        Self(Mutex::new(State { running: HashMap::new(), done, answers, waiting: Pool::new(MAX_WAITING) }))
    }

    pub fn waiting(&self) -> u32 {
        MAX_WAITING - lock(&self.0).waiting.free()
    }

    pub fn claim<'a>(
        &'a self,
        key: &str,
        skill: &str,
        input: &Value,
        call: &Call<'a>,
        deadline: Option<Instant>,
    ) -> Result<Turn<'a>> {
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            let message = format!("an idempotency key must have 1 to {MAX_KEY_BYTES} bytes");
            return Err(Error::new(ErrorCode::InvalidInput, message));
        }
        let mut input = input.clone();
        input.sort_all_objects();
        let (key, request) = (hash(call.caller, key), hash(skill, &input.to_string()));
        drop(input);
        loop {
            let mut guard = lock(&self.0);
            let state = &mut *guard;
            let (caller, now) = (call.caller, Instant::now());
            match state.done.get(caller, &key, now) {
                Some(first) if *first != request => return Err(reused()),
                Some(_) => {
                    return state.answers.get(caller, &key, now).cloned().map(Turn::Again).ok_or_else(answer_gone);
                }
                None => {}
            }
            let signal = match state.running.get_mut(&key) {
                None => {
                    state.running.insert(key, (request, None));
                    return Ok(Turn::First(Claim { idempotency: self, caller, key, request, shared: None }));
                }
                Some((first, _)) if *first != request => return Err(reused()),
                Some((_, Some(signal))) => Arc::clone(signal),
                Some((_, none)) => Arc::clone(none.insert(new_signal()?.into())),
            };
            let refusal = |code| overloaded(code, "the first call with this idempotency key is still running");
            let _place = state.waiting.take(caller).map_err(refusal)?;
            drop(guard);
            if !wait(Some(&signal), call.cancel, deadline)? {
                return Err(Error { retryable: true, ..past_deadline("waiting for the first call with its key") });
            }
        }
    }
}

pub(crate) fn reused() -> Error {
    Error::new(ErrorCode::InvalidInput, "the idempotency key was used with another skill or input")
        .with_hint("Use a new key for each new call, and the same one only to repeat it.")
}

pub(crate) fn answer_gone() -> Error {
    Error::new(ErrorCode::ResourceExhausted, "the call with this idempotency key has run, but its answer was not kept")
        .with_hint("It was not run again. To do that, use a new key.")
}

impl Answer {
    pub fn outcome(&self) -> Result<Value> {
        serde_json::from_str(self.outcome.as_ref().map_err(Error::clone)?).map_err(|_| answer_gone())
    }
}

impl Claim<'_> {
    pub fn keep(mut self, outcome: &Result<Value>, meta: &Meta) {
        let outcome = outcome.as_ref().map(Value::to_string).map_err(Error::clone);
        // An error's details stay a tree, which takes several times its JSON.
        let bytes = outcome.as_ref().map_or_else(|error| 8 * serde_json::json!(error).to_string().len(), String::len);
        let violations: usize = meta.violations.iter().map(|violation| 2 * violation.target.len() + 64).sum();
        let answer = Arc::new(Answer { outcome, meta: meta.clone() });
        self.shared.iter_mut().for_each(|shared| shared.keep(self.caller, &answer));
        let mut state = lock(&self.idempotency.0);
        let now = Instant::now();
        state.done.insert(self.caller, self.key, self.request, 1, now);
        state.answers.insert(self.caller, self.key, answer, bytes + violations + ENTRY_BYTES, now);
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        drop(self.shared.take());
        if let Some((_, Some(signal))) = lock(&self.idempotency.0).running.remove(&self.key) {
            signal.cancel();
        }
    }
}
