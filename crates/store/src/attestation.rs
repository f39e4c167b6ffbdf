//! A signed statement of how a package was built: an in-toto statement in a DSSE envelope.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value, json};
use skillcell_contract::{Result, text};

use crate::disk::digits;
use crate::{Package, PublicKey, SigningKey, Store, refused};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:skillcell:build:1";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Facts {
    pub commit: Option<String>,
    pub build: Option<String>,
    /// In per cent.
    pub coverage: Option<Number>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Attestation {
    pub signer: String,
    pub facts: Facts,
}

/// DSSE's "pre-authentication encoding", which no list of a package's files can be mistaken for.
fn signed_form(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

fn decode(value: &Value) -> Option<Vec<u8>> {
    let text = value.as_str()?;
    STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok()
}

impl Facts {
    /// The text of `attestation.json`.
    pub fn attest(&self, package: &Package, key: &SigningKey) -> Result<String> {
        let subject = json!({ "name": format!("{}@{}", package.name, package.version), "digest": { "sha256": digits(&package.id.digest) } });
        let statement = json!({ "_type": STATEMENT_TYPE, "subject": [subject], "predicateType": PREDICATE_TYPE, "predicate": self });
        let payload = statement.to_string().into_bytes();
        let signature = json!({ "keyid": key.public.id(), "sig": STANDARD.encode(key.sign(&signed_form(&payload))?) });
        Ok(format!(
            "{:#}\n",
            json!({ "payloadType": PAYLOAD_TYPE, "payload": STANDARD.encode(payload), "signatures": [signature] })
        ))
    }
}

impl Store {
    /// It must be about this very package, and signed by its publisher or by a key that the user trusts.
    pub(crate) fn read_attestation(&self, envelope: &Value, package: &Package) -> Result<Attestation> {
        let bad = |cause: &str| refused(format!("the attestation of {} {cause}", package.subject()));
        let payload = decode(&envelope["payload"]).filter(|_| envelope["payloadType"] == PAYLOAD_TYPE);
        let payload = payload.ok_or_else(|| bad("is not an in-toto statement in a DSSE envelope"))?;
        let signer = |signature: &Value| {
            let named = signature["keyid"].as_str().and_then(|id| self.publisher(id).ok()?).filter(|it| !it.revoked);
            let trusted = named.and_then(|publisher| PublicKey::from_pem(&publisher.public_key?).ok());
            let signature = decode(&signature["sig"])?;
            trusted
                .iter()
                .chain(&package.key)
                .find(|key| key.has_signed(&signed_form(&payload), &signature))
                .map(PublicKey::id)
        };
        let signer = envelope["signatures"].as_array().into_iter().flatten().take(16).find_map(signer);
        let signer = signer.ok_or_else(|| bad("is signed neither by its publisher nor by a trusted key"))?;
        let statement: Value = serde_json::from_slice(&payload).map_err(|_| bad("is not JSON"))?;
        let is_ours = |subject: &Value| subject["digest"]["sha256"].as_str() == digits(&package.id.digest);
        if !statement["subject"].as_array().is_some_and(|subjects| subjects.iter().any(is_ours)) {
            return Err(bad("is about another package"));
        }
        let facts = &statement["predicate"];
        let said = |key: &str| facts[key].as_str().map(|fact| text::shorten(fact, 500).into_owned());
        let facts =
            Facts { commit: said("commit"), build: said("build"), coverage: facts["coverage"].as_number().cloned() };
        Ok(Attestation { signer, facts })
    }
}
