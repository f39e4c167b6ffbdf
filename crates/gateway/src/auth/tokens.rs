//! Created tokens, stored as hashes in a file that several gateways can read and several people can write.

use std::collections::HashMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use skillcell_contract::folders::{lock_file, make_folder};
use skillcell_contract::{Draft, Error, ErrorCode, Result, Stamp, json, text};

use super::unauthenticated;
use crate::LogPrinter;
use crate::util::{busy, invalid, lock, sha256, timestamp};

const FORMAT_VERSION: u32 = 1;

pub struct TokenFile(pub PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: String,
    pub scopes: Vec<String>,
    pub created_at: String,
    pub expires_at: Option<String>,
    sha256: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    tokens: Vec<Token>,
}

impl Token {
    /// A date that cannot be read has passed.
    pub fn has_expired(&self) -> bool {
        let is_ahead = |date: &String| humantime::parse_rfc3339(date).is_ok_and(|date| date > SystemTime::now());
        !self.expires_at.as_ref().is_none_or(is_ahead)
    }
}

impl TokenFile {
    pub fn in_home(home: &Path) -> Self {
        Self(home.join("tokens.json"))
    }

    pub fn list(&self) -> Result<Vec<Token>> {
        self.read(self.open()?.as_ref())
    }

    /// Returns the token itself, which is not stored.
    pub fn create(&self, name: &str, scopes: Vec<String>, lifetime: Option<Duration>) -> Result<String> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._@-".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(is_plain) {
            return Err(invalid("a token's name is 1 to 64 letters, digits, `.`, `_`, `@` or `-`"));
        }
        let (secret, now) = (super::new_token(), SystemTime::now());
        let expiry =
            |lifetime| now.checked_add(lifetime).map(timestamp).ok_or_else(|| invalid("the expiry is too far off"));
        let expires_at = lifetime.map(expiry).transpose()?;
        let token =
            Token { name: name.into(), scopes, created_at: timestamp(now), expires_at, sha256: sha256(&secret) };
        self.change(|tokens| {
            tokens.retain(|token| token.name != name || !token.has_expired());
            if tokens.iter().any(|token| token.name == name) {
                let hint = format!("To replace it, first run `skillcell token revoke {name}`.");
                return Err(invalid(format!("there is already a token called `{name}`")).with_hint(hint));
            }
            tokens.push(token);
            Ok(())
        })?;
        Ok(secret)
    }

    pub fn revoke(&self, name: &str) -> Result<()> {
        self.change(|tokens| match tokens.extract_if(.., |token| token.name == name).count() {
            0 => Err(invalid(format!("there is no token called `{}`", text::shorten(name, 80)))
                .with_hint("`skillcell token list` shows them.")),
            _ => Ok(()),
        })
    }

    fn open(&self) -> Result<Option<File>> {
        match File::open(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some).map_err(|error| self.unusable(error)),
        }
    }

    fn read(&self, file: Option<&File>) -> Result<Vec<Token>> {
        let mut bytes = Vec::new();
        file.map(|mut file| file.read_to_end(&mut bytes)).transpose().map_err(|error| self.unusable(error))?;
        let stored = json::parse(&bytes).map_err(|problem| self.unusable(format!("it {problem}")))?;
        let Some(stored) = stored else { return Ok(Vec::new()) };
        if stored["format"] != FORMAT_VERSION {
            return Err(self.unusable(format!("its format is {}, not {FORMAT_VERSION}", stored["format"])));
        }
        serde_json::from_value(stored).map(|stored: Stored| stored.tokens).map_err(|error| self.unusable(error))
    }

    fn unusable(&self, cause: impl std::fmt::Display) -> Error {
        invalid(format!("cannot use the token file {}: {cause}", self.0.display()))
    }

    /// Writers take turns by a lock, and readers see the old file or the new.
    fn change(&self, edit: impl FnOnce(&mut Vec<Token>) -> Result<()>) -> Result<()> {
        // A link to a shared file stays a link.
        let path =
            self.0.canonicalize().or_else(|_| std::path::absolute(&self.0)).map_err(|error| self.unusable(error))?;
        let take_turn =
            || make_folder(path.parent().unwrap_or(&path)).and_then(|()| lock_file(&path.with_added_extension("lock")));
        let _turn = take_turn().map_err(|error| self.unusable(error))?;
        let mut tokens = self.list()?;
        edit(&mut tokens)?;
        let write = || {
            let text = serde_json::to_vec_pretty(&Stored { format: FORMAT_VERSION, tokens })?;
            // The gateways that read it may be other users.
            Draft::new(&path, 0o600)?.inheriting()?.write(&text)?.commit()
        };
        write().map_err(|error| self.unusable(error))
    }
}

/// A gateway's view of the file. Each request checks that it is current.
pub(crate) struct Accepted {
    file: TokenFile,
    snapshot: Mutex<Snapshot>,
}

#[derive(Default)]
struct Snapshot {
    stamp: Option<Stamp>,
    by_hash: HashMap<String, (Token, Arc<[String]>)>,
    /// Kept open, so that no later file can have its inode.
    _file: Option<File>,
    has_warned: bool,
}

impl Snapshot {
    fn of(tokens: &TokenFile) -> Result<Self> {
        let file = tokens.open()?;
        let stamp = file.as_ref().and_then(|file| Some(Stamp::of(&file.metadata().ok()?)));
        let entry = |token: Token| {
            let scopes = token.scopes.as_slice().into();
            (token.sha256.clone(), (token, scopes))
        };
        let by_hash = tokens.read(file.as_ref())?.into_iter().map(entry).collect();
        Ok(Self { stamp, by_hash, _file: file, has_warned: false })
    }
}

impl Accepted {
    pub fn new(file: TokenFile) -> Result<Self> {
        Ok(Self { snapshot: Mutex::new(Snapshot::of(&file)?), file })
    }

    /// The caller's name and scopes.
    pub fn holder(&self, hash: &str, logs: &LogPrinter) -> Result<(String, Arc<[String]>)> {
        let current = Stamp::at(&self.file.0);
        let mut snapshot = lock(&self.snapshot);
        if snapshot.stamp != current {
            // The old snapshot may hold a token that was revoked since, so it does not stand in.
            *snapshot = Snapshot::of(&self.file).map_err(|error| {
                if !std::mem::replace(&mut snapshot.has_warned, true) {
                    logs.note("error", error.message);
                }
                busy(ErrorCode::ServiceUnavailable, "the gateway cannot read its token file")
            })?;
        }
        match snapshot.by_hash.get(hash) {
            None => Err(unauthenticated("the token is unknown, or was revoked")),
            Some((token, _)) if token.has_expired() => Err(unauthenticated("the token has expired")),
            Some((token, scopes)) => Ok((format!("token:{}", token.name), Arc::clone(scopes))),
        }
    }
}
