//! Takes out of a recording the credentials that hosts handed out, which are not among the call's own secrets.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use skillcell_contract::Mask;

use super::Exchange;
use super::exchange::as_text;
use crate::sources::{is_secret_name, regex};

/// A shorter value would be found elsewhere by chance.
pub(crate) const MIN_CREDENTIAL_BYTES: usize = 8;
pub(crate) const STAND_IN: &str = "masked-credential-";
/// A parameter of a URL, or an XML element.
static NAMED: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"[?&#](?:amp;)?([\w-]+)=([^\s&#"'<>\\]+)|<([\w:-]+)>([^\s<]+)</"#));

/// Each gets one stand-in throughout, so a skill that sends it on in a replay still makes the recorded request.
pub(crate) fn mask_credentials(exchanges: &mut [Exchange]) -> Mask {
    let mut found = Vec::new();
    for Exchange { response, .. } in exchanges.iter() {
        for (name, value) in &response.headers {
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(as_text) {
                let cookie =
                    value.split(';').next().and_then(|pair| pair.split_once('=')).filter(|_| name == "set-cookie");
                found.extend(cookie.map(|(_, value)| value.trim_matches([' ', '"']).to_owned()));
                find_in_text(&value, &mut found);
                found.extend(is_secret_name(name).then_some(value));
            }
        }
        let text = response.body.as_ref().map(as_text).unwrap_or_default();
        find_in_text(&text, &mut found);
        match serde_json::from_str(&text) {
            Ok(json) => find_in_json(&json, &mut found),
            Err(_) if text.contains(char::is_whitespace) => {}
            Err(_) => {
                let pairs = url::form_urlencoded::parse(text.as_bytes());
                found.extend(pairs.filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value.into_owned()));
            }
        }
    }
    let mut stand_ins = BTreeMap::new();
    for value in found.into_iter().filter(|value| value.len() >= MIN_CREDENTIAL_BYTES && !value.contains("[secret ")) {
        let stand_in = format!("{STAND_IN}{}", stand_ins.len() + 1);
        stand_ins.entry(value).or_insert(stand_in);
    }
    let forms = stand_ins
        .iter()
        .flat_map(|(value, stand_in)| Mask::forms(value).into_iter().map(|form| (form, stand_in.clone())));
    let mask = Mask::replacing(forms);
    for Exchange { request, response } in exchanges {
        mask.string(&mut request.url);
        request
            .body
            .iter_mut()
            .chain(&mut response.body)
            .chain(response.headers.values_mut())
            .for_each(|value| mask.value(value));
    }
    mask
}

fn find_in_text(text: &str, found: &mut Vec<String>) {
    let named = NAMED.captures_iter(text).map(|found| found.extract().1);
    found.extend(named.filter(|[name, _]| is_secret_name(name)).map(|[_, value]| value.to_owned()));
}

fn find_in_json(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(name, member)| match member {
            Value::String(text) if is_secret_name(name) => found.push(text.clone()),
            _ => find_in_json(member, found),
        }),
        Value::Array(items) => items.iter().for_each(|item| find_in_json(item, found)),
        _ => {}
    }
}
