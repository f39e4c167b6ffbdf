//! Tells a webhook of each step of a rollout.

use std::time::{Duration, SystemTime};

use reqwest::Url;
use semver::Version;
use serde::Serialize;
use skillcell_contract::{Error, ErrorCode, Result};

use super::client;
use super::table::Versions;
use crate::util::{invalid, timestamp};

const TIMEOUT: Duration = Duration::from_secs(5);
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(200), Duration::from_secs(1)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    Deployed,
    Canary,
    Promoted,
    RolledBack,
}

#[derive(Serialize)]
pub struct Notice {
    pub event: Event,
    pub skill: String,
    pub version: Version,
    /// Why a gateway did it by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The key that Slack and Mattermost show. Nothing in it is a skill's own text.
    pub text: String,
    pub routes: Versions,
    pub time: String,
}

#[derive(Clone)]
pub struct Webhook(Url);

impl Notice {
    pub(super) fn new(event: Event, skill: &str, version: Version, routes: Versions) -> Self {
        let what = match event {
            Event::Deployed => "was deployed".into(),
            Event::Canary => format!("is a canary, with {}% of the traffic", routes[&version].weight),
            Event::Promoted => "was promoted".into(),
            Event::RolledBack => "was rolled back".into(),
        };
        let (text, time) = (format!("{skill} {version} {what}"), timestamp(SystemTime::now()));
        Self { event, skill: skill.to_owned(), version, reason: None, text, routes, time }
    }

    pub(super) fn because(self, reason: String) -> Self {
        Self { text: format!("{}: {reason}", self.text), reason: Some(reason), ..self }
    }
}

impl Webhook {
    /// No error repeats the URL, which is often a secret.
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or_else(|| invalid("the webhook must be an http or https URL"))
    }

    pub fn send(&self, notice: &Notice) -> Result<()> {
        let body = serde_json::to_vec(notice).expect("a notice is JSON");
        let mut cause = String::new();
        for pause in PAUSES {
            std::thread::sleep(pause);
            let request = client::to(&self.0)?.post(self.0.clone()).header("content-type", "application/json");
            match client::send(request.body(body.clone()).timeout(TIMEOUT), None) {
                Ok(answer) if answer.status.is_success() => return Ok(()),
                Ok(answer) => cause = format!("it answered {}", answer.status),
                Err(error) => cause = error.message,
            }
        }
        Err(Error::new(ErrorCode::ServiceUnavailable, format!("the webhook was not told: {cause}")))
    }
}
