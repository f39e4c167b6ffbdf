//! OpenTelemetry's standard variables.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use skillcell_contract::text::{shorten, variable};
use skillcell_harness::Span;

pub(super) struct Settings {
    pub url: Url,
    pub headers: HeaderMap,
    /// In PEM, to trust besides the system's.
    pub certificates: Vec<u8>,
    pub timeout: Duration,
    pub delay: Duration,
    pub max_waiting: usize,
    pub max_batch: usize,
    pub resource: Vec<(String, String)>,
    follows_parent: bool,
    ratio: f64,
}

/// The name of the variable that decides an option of the exporter.
fn option(name: &str) -> String {
    let own = format!("OTEL_EXPORTER_OTLP_TRACES_{name}");
    if variable(&own).is_some() { own } else { format!("OTEL_EXPORTER_OTLP_{name}") }
}

fn unfit(name: &str, wanted: &str) -> String {
    format!("${name} must be {wanted}, not `{}`", shorten(&variable(name).unwrap_or_default(), 60))
}

fn number(name: &str, default: u32) -> Result<u32, String> {
    let parse = |text: String| text.parse().ok().filter(|number| *number > 0);
    variable(name).map_or(Some(default), parse).ok_or_else(|| unfit(name, "a whole number above 0"))
}

/// A mistake is not quoted, since a header may be a secret.
fn pairs(name: &str) -> Result<Vec<(String, String)>, String> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pair = |text: &str| text.split_once('=').map(|(key, value)| (decode(key), decode(value)));
    let list = variable(name).unwrap_or_default();
    let pairs: Option<_> = list.split(',').filter(|text| !text.trim().is_empty()).map(pair).collect();
    pairs.ok_or_else(|| format!("${name} must be a list such as `key=value,other=value`"))
}

impl Settings {
    /// `None` unless export is asked for.
    pub fn read() -> Result<Option<Self>, String> {
        let word = |name: &str| variable(name).map(|word| word.to_ascii_lowercase());
        let own = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
        let (base, exporters) = (variable("OTEL_EXPORTER_OTLP_ENDPOINT"), word("OTEL_TRACES_EXPORTER"));
        let is_wanted = match &exporters {
            Some(list) => list.split(',').any(|name| name.trim() == "otlp"),
            None => own.is_some() || base.is_some(),
        };
        if !is_wanted || word("OTEL_SDK_DISABLED").as_deref() == Some("true") {
            return Ok(None);
        }
        if word(&option("PROTOCOL")).is_some_and(|protocol| protocol != "http/protobuf") {
            return Err(unfit(&option("PROTOCOL"), "`http/protobuf`, which a collector takes on port 4318"));
        }
        let base = base.as_deref().unwrap_or("http://localhost:4318").trim_end_matches('/');
        let url = Url::parse(&own.unwrap_or_else(|| format!("{base}/v1/traces"))).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| format!("${} must be an http:// or https:// URL", option("ENDPOINT")))?;

        let header = |(name, value): (String, String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        let headers: Option<_> = pairs(&option("HEADERS"))?.into_iter().map(header).collect();
        let certificates = variable(&option("CERTIFICATE"))
            .map(|path| std::fs::read(&path).map_err(|error| format!("cannot read {path}: {error}")));

        let mut resource = std::collections::BTreeMap::from(
            [("service.name", "skillcell"), ("service.version", env!("CARGO_PKG_VERSION"))]
                .map(|(key, value)| (key.to_owned(), value.to_owned())),
        );
        resource.extend(pairs("OTEL_RESOURCE_ATTRIBUTES")?);
        resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name)));

        let sampler = word("OTEL_TRACES_SAMPLER").unwrap_or_else(|| "parentbased_always_on".into());
        let ratio = match sampler.trim_start_matches("parentbased_") {
            "always_on" => 1.0,
            "always_off" => 0.0,
            "traceidratio" => variable("OTEL_TRACES_SAMPLER_ARG")
                .map_or(Some(1.0), |text| text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)))
                .ok_or_else(|| unfit("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1"))?,
            _ => {
                return Err(unfit(
                    "OTEL_TRACES_SAMPLER",
                    "`always_on`, `always_off` or `traceidratio`, or one of them after `parentbased_`",
                ));
            }
        };
        // The standard has zero mean no limit.
        let is_unlimited = variable(&option("TIMEOUT")).is_some_and(|text| text == "0");
        let timeout = if is_unlimited { u32::MAX } else { number(&option("TIMEOUT"), 10_000)? };
        Ok(Some(Self {
            url,
            headers: headers.ok_or_else(|| format!("${} has a header that HTTP does not allow", option("HEADERS")))?,
            certificates: certificates.transpose()?.unwrap_or_default(),
            timeout: Duration::from_millis(timeout.into()),
            delay: Duration::from_millis(number("OTEL_BSP_SCHEDULE_DELAY", 5000)?.into()),
            max_waiting: number("OTEL_BSP_MAX_QUEUE_SIZE", 2048)? as usize,
            max_batch: number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512)? as usize,
            resource: resource.into_iter().collect(),
            follows_parent: sampler.starts_with("parentbased_"),
            ratio,
        }))
    }

    /// By the trace's last 56 bits, which are the random ones, so that every gateway decides alike.
    pub fn samples(&self, trace: u128, parent: Option<&Span>) -> bool {
        const RANGE: u64 = 1 << 56;
        let by_chance = || trace as u64 % RANGE < (self.ratio * RANGE as f64) as u64;
        parent.filter(|_| self.follows_parent).map_or_else(by_chance, |parent| parent.is_sampled)
    }
}
