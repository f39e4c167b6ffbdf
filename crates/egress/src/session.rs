//! What the connections of one call share.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub(crate) use skillcell_contract::threads::lock;
use tokio::sync::{OnceCell, watch};

use crate::rules::{Host, Rules, Target};

const MAX_NOTES: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    Refused(Refusal),
    /// What went wrong with a granted host. It goes on from "skillcell".
    Failed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// The host and port.
    pub target: String,
    /// Goes on from "not allowed to reach the target".
    pub reason: &'static str,
    /// The host and port whose grant would allow it.
    pub grant: Option<(String, u16)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Open,
    Paused { from: Instant },
    Closing,
}

/// Connections to one name at one time share it.
type Lookup = Arc<OnceCell<Vec<IpAddr>>>;

pub(crate) struct Session {
    pub rules: Arc<Rules>,
    pub resolved: Mutex<HashMap<String, (Instant, Lookup)>>,
    notes: Mutex<Vec<Note>>,
    state: watch::Sender<State>,
    has_sent: Arc<AtomicBool>,
}

/// Why a connection is cut.
pub(crate) enum Fault {
    Refused(Refusal),
    Failed(String),
    /// One of its ends broke it off.
    Broken,
}

impl From<std::io::Error> for Fault {
    fn from(_: std::io::Error) -> Self {
        Self::Broken
    }
}

pub(crate) fn failed(cause: impl std::fmt::Display) -> Fault {
    Fault::Failed(cause.to_string())
}

impl Session {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self {
            rules,
            resolved: Mutex::default(),
            notes: Mutex::default(),
            state: watch::Sender::new(State::Open),
            has_sent: Arc::default(),
        }
    }

    pub fn note(&self, note: Note) {
        let mut notes = lock(&self.notes);
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn note_fault(&self, target: &Target, fault: Fault) {
        match fault {
            Fault::Refused(refusal) => self.note(Note::Refused(refusal)),
            Fault::Failed(cause) => self.note(Note::Failed(format!("cannot reach {target}: {cause}"))),
            Fault::Broken => {}
        }
    }

    pub fn take_notes(&self) -> Vec<Note> {
        std::mem::take(&mut lock(&self.notes))
    }

    pub fn set_state(&self, state: State) {
        self.state.send_replace(state);
    }

    /// Whether anything has left since the last time.
    pub fn take_has_sent(&self) -> bool {
        self.has_sent.swap(false, Relaxed)
    }

    /// For a request's body to call as it leaves.
    pub fn on_sending(&self) -> impl Fn() + Send + use<> {
        let has_sent = self.has_sent.clone();
        move || has_sent.store(true, Relaxed)
    }

    pub async fn may_send(&self) {
        self.has_sent.store(true, Relaxed);
        let is_paused = |state: &State| matches!(state, State::Paused { from } if Instant::now() >= *from);
        let _ = self.state.subscribe().wait_for(|state| !is_paused(state)).await;
    }

    /// Ends once nothing more may be sent.
    pub async fn paused(&self) {
        let mut states = self.state.subscribe();
        loop {
            let state = *states.borrow_and_update();
            match state {
                State::Paused { from } if tokio::time::timeout_at(from.into(), states.changed()).await.is_err() => {
                    return;
                }
                State::Paused { .. } => {}
                State::Open | State::Closing => drop(states.changed().await),
            }
        }
    }

    pub async fn closing(&self) {
        let _ = self.state.subscribe().wait_for(|state| *state == State::Closing).await;
    }

    /// One address often serves many sites, so a connection to a name may ask only for granted ones.
    pub fn check_site(&self, target: &Target, site: &str) -> Result<(), Fault> {
        let asked = target.renamed(site);
        match (&target.host, &asked.host) {
            (Host::Name(_), Host::Name(name)) if !self.rules.allow(&asked) => Err(Fault::Refused(Refusal {
                target: skillcell_contract::text::shorten(&asked.to_string(), 300).into_owned(),
                reason: ", which it asked for on a connection to another host",
                grant: Some((name.clone(), asked.port)),
            })),
            _ => Ok(()),
        }
    }
}
