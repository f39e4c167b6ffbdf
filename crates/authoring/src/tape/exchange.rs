//! A request and its response, as they are recorded and as authors write them.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use skillcell_contract::Destination;
use skillcell_egress::{TappedRequest, TappedResponse};

/// They describe one connection at one time, and would make every new recording differ.
const PASSING_HEADERS: [&str; 5] = ["connection", "content-length", "date", "keep-alive", "transfer-encoding"];

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Recording {
    pub format: u32,
    pub exchanges: Vec<Exchange>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object with `request` and `response`")]
pub(crate) struct Exchange {
    pub request: Request,
    pub response: Response,
}

/// Its headers are neither kept nor compared, since that is where logins go.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object with `url`")]
pub(crate) struct Request {
    #[serde(default = "get")]
    method: String,
    /// A `*` at the end stands for anything.
    pub url: String,
    /// Text, or any other JSON. Without it, any body fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object with `status` or `body`")]
pub(crate) struct Response {
    #[serde(default = "ok", deserialize_with = "status")]
    status: u16,
    /// A repeated header has a list.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    /// In place of `body`, if that is not text.
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<Binary>,
}

#[derive(Clone)]
struct Binary(Vec<u8>);

fn get() -> String {
    "GET".into()
}

fn ok() -> u16 {
    200
}

fn status<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
    let status = Value::deserialize(deserializer)?.as_u64().filter(|status| (200..1000).contains(status));
    status.map(|status| status as u16).ok_or_else(|| serde::de::Error::custom("expected an HTTP status, such as 200"))
}

impl<'de> Deserialize<'de> for Binary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?.replace(char::is_whitespace, "");
        STANDARD.decode(text).map(Self).map_err(|_| serde::de::Error::custom("expected base64"))
    }
}

impl Serialize for Binary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

/// JSON where that gives the same bytes back, since it is easier to read and edit.
fn stored(text: &str) -> Value {
    let is_same = |json: &Value| (json.is_object() || json.is_array()) && json.to_string().as_str() == text;
    serde_json::from_str(text).ok().filter(is_same).unwrap_or_else(|| text.into())
}

pub(super) fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Exchange {
    pub fn new(request: TappedRequest, response: TappedResponse) -> Self {
        let mut values: BTreeMap<String, Vec<String>> = BTreeMap::new();
        let is_kept =
            |name: &str| !PASSING_HEADERS.contains(&name) || request.method == "HEAD" && name == "content-length";
        for (name, value) in response.headers.into_iter().filter(|(name, _)| is_kept(name)) {
            values.entry(name).or_default().push(value);
        }
        let one_or_all =
            |mut values: Vec<String>| if values.len() == 1 { values.remove(0).into() } else { Value::from(values) };
        let headers = values.into_iter().map(|(name, values)| (name, one_or_all(values))).collect();
        let (body, base64) = match String::from_utf8(response.body) {
            Ok(text) => ((!text.is_empty()).then(|| stored(&text)), None),
            Err(error) => (None, Some(Binary(error.into_bytes()))),
        };
        // A multipart body has a new boundary each time.
        let sent = String::from_utf8(request.body).ok().filter(|text| !text.is_empty() && !text.starts_with("--"));
        Self {
            request: Request { method: request.method, url: request.url, body: sent.as_deref().map(stored) },
            response: Response { status: response.status, headers, body, base64 },
        }
    }
}

impl Request {
    /// The grant that it takes.
    pub fn host(&self) -> Option<Destination> {
        let url = url::Url::parse(self.url.trim_end_matches('*')).ok()?;
        let port = url.port().map_or(String::new(), |port| format!(":{port}"));
        format!("{}{port}", url.host_str()?).parse().ok()
    }

    /// Whether the method and the URL fit. The order of a query does not count.
    pub fn has_place_of(&self, request: &TappedRequest) -> bool {
        let parts = |text: &str| {
            let mut url = url::Url::parse(text).ok()?;
            let mut query: Vec<_> = url.query_pairs().into_owned().collect();
            query.sort_by(|a, b| a.0.cmp(&b.0));
            url.set_query(None);
            Some((url, query))
        };
        let is_same = || parts(&self.url).is_some_and(|own| Some(own) == parts(&request.url));
        let starts_so = self.url.strip_suffix('*').is_some_and(|start| request.url.starts_with(start));
        self.method.eq_ignore_ascii_case(&request.method) && (starts_so || self.url == request.url || is_same())
    }

    pub fn fits(&self, request: &TappedRequest) -> bool {
        let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).ok();
        let is_same = |body: String| {
            body.as_bytes() == request.body || json(body.as_bytes()).is_some_and(|own| Some(own) == json(&request.body))
        };
        self.has_place_of(request) && self.body.as_ref().map(as_text).is_none_or(is_same)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url)
    }
}

impl Response {
    pub fn to_tapped(&self) -> TappedResponse {
        let mut headers = Vec::new();
        for (name, value) in &self.headers {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            headers.extend(values.iter().map(|value| (name.to_ascii_lowercase(), as_text(value))));
        }
        if self.body.as_ref().is_some_and(|body| !body.is_string())
            && headers.iter().all(|(name, _)| name != "content-type")
        {
            headers.push(("content-type".into(), "application/json".into()));
        }
        let body = self.base64.clone().map(|binary| binary.0).or_else(|| Some(as_text(self.body.as_ref()?).into()));
        TappedResponse { status: self.status, headers, body: body.unwrap_or_default() }
    }
}
