//! The sessions of clients that make a handshake. Each is known only to its caller.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use skillcell_harness::shared::{Redis, key};
use tokio::task::block_in_place;

use crate::mcp::{Revision, Session};
use crate::util::{lock, random_id};

const MAX_FOR_CALLER: usize = 256;
const MAX_CALLERS: usize = 1024;
const SHARED_SECONDS: u64 = 24 * 3600;

type Owned = HashMap<String, (Arc<Session>, Instant)>;

/// Clients seldom end their sessions, so the one that was used longest ago makes room. Its client starts another.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Arc<str>, Owned>>, Option<Arc<Redis>>);

impl Sessions {
    pub fn new(redis: Option<Arc<Redis>>) -> Self {
        Self(Mutex::default(), redis)
    }

    /// Returns its id.
    pub fn add(&self, caller: &Arc<str>, session: Arc<Session>) -> String {
        let id = random_id();
        if let Some(redis) = &self.1 {
            let (key, Revision(revision)) = (key("session", &[caller, &id]), *lock(&session.revision));
            // Without Redis it still works here, and elsewhere its client starts another.
            let _ = block_in_place(|| redis.run::<()>(&redis::Cmd::set_ex(key, revision, SHARED_SECONDS)));
        }
        self.insert(caller, id.clone(), session);
        id
    }

    fn insert(&self, caller: &Arc<str>, id: String, session: Arc<Session>) {
        let mut callers = lock(&self.0);
        if callers.len() >= MAX_CALLERS && !callers.contains_key(caller) {
            forget_oldest(&mut callers, |owned| owned.values().map(|(_, used)| *used).max());
        }
        let owned = callers.entry(Arc::clone(caller)).or_default();
        if owned.len() >= MAX_FOR_CALLER {
            forget_oldest(owned, |(_, used)| Some(*used));
        }
        owned.insert(id, (session, Instant::now()));
    }

    /// One that another replica began is taken up here.
    pub fn get(&self, caller: &str, id: &str) -> Option<Arc<Session>> {
        self.get_own(caller, id).or_else(|| {
            let (redis, read) = (self.1.as_ref()?, redis::Cmd::get(key("session", &[caller, id])));
            let revision = block_in_place(|| redis.run::<Option<String>>(&read)).ok()??;
            let session = Arc::new(Session::new(Revision::parse(&revision).ok()?));
            self.insert(&caller.into(), id.to_owned(), Arc::clone(&session));
            Some(session)
        })
    }

    fn get_own(&self, caller: &str, id: &str) -> Option<Arc<Session>> {
        let mut callers = lock(&self.0);
        let (session, used) = callers.get_mut(caller)?.get_mut(id)?;
        *used = Instant::now();
        Some(Arc::clone(session))
    }

    pub fn remove(&self, caller: &str, id: &str) {
        lock(&self.0).get_mut(caller).map(|owned| owned.remove(id));
        if let Some(redis) = &self.1 {
            block_in_place(|| redis.deliver(redis::Cmd::del(key("session", &[caller, id]))));
        }
    }
}

fn forget_oldest<K: Clone + Eq + std::hash::Hash, V>(table: &mut HashMap<K, V>, used: impl Fn(&V) -> Option<Instant>) {
    let oldest = table.iter().min_by_key(|(_, value)| used(value)).map(|(key, _)| key.clone());
    oldest.map(|key| table.remove(&key));
}

#[test]
fn a_caller_with_many_sessions_loses_only_its_own() {
    let (sessions, session) = (Sessions::default(), Arc::new(Session::new(Revision::LAST_HANDSHAKE)));
    let add = |caller: &str| sessions.add(&caller.into(), Arc::clone(&session));
    let modest = add("modest");
    let greedy: Vec<String> = (0..MAX_FOR_CALLER * 2).map(|_| add("greedy")).collect();
    assert_eq!(greedy.iter().filter(|id| sessions.get("greedy", id).is_some()).count(), MAX_FOR_CALLER);
    assert!(sessions.get("modest", &modest).is_some() && sessions.get("greedy", &modest).is_none());
    (0..MAX_CALLERS * 2).for_each(|caller| _ = add(&caller.to_string()));
    assert_eq!(lock(&sessions.0).len(), MAX_CALLERS);
}
