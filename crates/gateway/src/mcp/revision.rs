//! The revisions of the protocol, and what each puts around a result.

use serde_json::{Value, json};
use skillcell_contract::text::shorten;

use super::message::{Fault, Request, UNSUPPORTED_VERSION};

pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

/// Its date, which also orders it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub &'static str);

impl Revision {
    /// Has no handshake: each request says what it speaks.
    pub const STATELESS: Self = Self("2026-07-28");
    pub const LAST_HANDSHAKE: Self = Self("2025-11-25");
    pub const WITH_LINKS: Self = Self("2025-06-18");
    pub const WITH_AUDIO: Self = Self("2025-03-26");
    const ALL: [Self; 5] =
        [Self::STATELESS, Self::LAST_HANDSHAKE, Self::WITH_LINKS, Self::WITH_AUDIO, Self("2024-11-05")];

    pub fn parse(date: &str) -> Result<Self, Fault> {
        Self::ALL.into_iter().find(|revision| revision.0 == date).ok_or_else(|| {
            let data = json!({ "supported": Self::ALL.map(|revision| revision.0), "requested": shorten(date, 100) });
            Fault::new(UNSUPPORTED_VERSION, "that revision of the protocol is not supported").with(data)
        })
    }

    /// The one that the request names, or else the one that was `agreed`.
    pub fn of(request: &Request, agreed: Self) -> Result<Self, Fault> {
        let missing = |key| Fault::params(format!("`_meta` lacks `{key}`"));
        match request.params["_meta"][VERSION_KEY].as_str().map(Self::parse).transpose()? {
            Some(named) if named.is_stateless() && !client_capabilities(request).is_object() => {
                Err(missing(CAPABILITIES_KEY))
            }
            Some(named) => Ok(named),
            None if agreed.is_stateless() || request.method == "server/discover" => Err(missing(VERSION_KEY)),
            None => Ok(agreed),
        }
    }

    /// The answer to a client that asks for `date` in `initialize`.
    pub fn negotiate(date: &str) -> Self {
        Self::parse(date).map_or(Self::LAST_HANDSHAKE, |asked| asked.min(Self::LAST_HANDSHAKE))
    }

    pub fn is_stateless(self) -> bool {
        self >= Self::STATELESS
    }

    /// The result of `initialize` or `server/discover`.
    pub fn introduction(self) -> Value {
        let mut capabilities = json!({ "tools": { "listChanged": true }, "resources": { "listChanged": true } });
        if self >= Self::LAST_HANDSHAKE {
            capabilities["extensions"] = json!({ super::skills::EXTENSION: { "directoryRead": true } });
        }
        if self.is_stateless() {
            capabilities["extensions"][TASKS_EXTENSION] = json!({});
            let versions = Self::ALL.map(|revision| revision.0);
            return self.cacheable(json!({ "supportedVersions": versions, "capabilities": capabilities }));
        }
        if self == Self::LAST_HANDSHAKE {
            capabilities["tasks"] = json!({ "list": {}, "cancel": {}, "requests": { "tools": { "call": {} } } });
        }
        json!({ "protocolVersion": self.0, "capabilities": capabilities, "serverInfo": server_info() })
    }

    /// Adds what every result has.
    pub fn complete(self, mut result: Value) -> Value {
        if self.is_stateless() {
            if result.get("resultType").is_none() {
                result["resultType"] = "complete".into();
            }
            result["_meta"]["io.modelcontextprotocol/serverInfo"] = server_info();
        }
        result
    }

    /// Skills change at any time, and what a caller sees depends on its scopes.
    pub fn cacheable(self, mut result: Value) -> Value {
        if self.is_stateless() {
            result["ttlMs"] = 0.into();
            result["cacheScope"] = "private".into();
        }
        result
    }
}

fn server_info() -> Value {
    json!({ "name": "skillcell", "version": env!("CARGO_PKG_VERSION") })
}

/// In a stateless request.
pub fn client_capabilities(request: &Request) -> &Value {
    &request.params["_meta"][CAPABILITIES_KEY]
}
