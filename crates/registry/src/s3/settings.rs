//! Finds the endpoint and keys where AWS's own tools do, except in a metadata service.

use std::collections::HashMap;

use rusty_s3::{Bucket, Credentials, UrlStyle};
use skillcell_contract::{Error, ErrorCode, Result};
use url::Url;

use crate::environment::{Environment, read_settings};
use crate::errors::{invalid, quoted};

pub struct Settings {
    pub bucket: Bucket,
    /// `None` is anonymous.
    pub credentials: Option<Credentials>,
}

type Profile = HashMap<String, String>;

impl Settings {
    pub fn find(bucket: &str, environment: &Environment) -> Result<Self> {
        let profile = profile(environment)?;
        let setting = |variables: [&str; 2], key: &str| {
            variables.iter().find_map(|name| environment.get(name)).or_else(|| profile.get(key).cloned())
        };
        let region = setting(["AWS_REGION", "AWS_DEFAULT_REGION"], "region").unwrap_or_else(|| "us-east-1".into());
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err(invalid(format!("`{}` is not an AWS region", quoted(region))));
        }
        let (endpoint, style) = match setting(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url") {
            Some(endpoint) => (endpoint, UrlStyle::Path),
            None => {
                let country = if region.starts_with("cn-") { ".cn" } else { "" };
                // AWS's certificate covers one label only.
                let is_label = bucket.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
                let style = if is_label { UrlStyle::VirtualHost } else { UrlStyle::Path };
                (format!("https://s3.{region}.amazonaws.com{country}"), style)
            }
        };
        let endpoint = Url::parse(&format!("{}/", endpoint.trim_end_matches('/'))).ok();
        let bucket = endpoint.and_then(|endpoint| Bucket::new(endpoint, style, bucket.to_owned(), region).ok());
        let bucket = bucket.ok_or_else(|| invalid("the AWS endpoint is not an http(s) URL"))?;
        let credentials = match keys(|key| environment.get(&key.to_ascii_uppercase()))? {
            None => keys(|key| profile.get(key).cloned())?,
            found => found,
        };
        Ok(Self { bucket, credentials })
    }
}

fn keys(get: impl Fn(&str) -> Option<String>) -> Result<Option<Credentials>> {
    match (get("aws_access_key_id"), get("aws_secret_access_key"), get("aws_session_token")) {
        (Some(key), Some(secret), Some(token)) => Ok(Some(Credentials::new_with_token(key, secret, token))),
        (Some(key), Some(secret), None) => Ok(Some(Credentials::new(key, secret))),
        (None, None, _) => Ok(None),
        _ => Err(Error::new(ErrorCode::Unauthenticated, "only one of the AWS access key and its secret is set")),
    }
}

fn profile(environment: &Environment) -> Result<Profile> {
    let chosen = environment.get("AWS_PROFILE");
    let name = chosen.as_deref().unwrap_or("default");
    let read = |variable, usual| read_settings(environment.path(variable).or(environment.in_home(usual)).as_deref());
    let config = read("AWS_CONFIG_FILE", ".aws/config")?;
    let credentials = read("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")?;
    let mut profile: Profile = section(&config, name).chain(section(&credentials, name)).collect();
    let services = profile.get("services").map(|name| format!("services {name}"));
    profile.extend(services.iter().flat_map(|title| section(&config, title)));
    profile.extend(profile.get("s3.endpoint_url").cloned().map(|own| ("endpoint_url".into(), own)));
    if profile.is_empty() && chosen.is_some() {
        return Err(invalid(format!("there is no AWS profile `{}`", quoted(name))));
    }
    Ok(profile)
}

/// What is indented under a key with no value, as under `s3 =`, is `s3.KEY`.
fn section(file: &str, name: &str) -> impl Iterator<Item = (String, String)> {
    let (mut is_inside, mut parent) = (false, None);
    file.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])).filter_map(move |line| {
        if let Some((title, _)) = line.trim().strip_prefix('[').and_then(|line| line.split_once(']')) {
            (is_inside, parent) = (title.trim().trim_start_matches("profile ").trim() == name, None);
        }
        let (key, value) = line.split_once('=').filter(|_| is_inside)?;
        let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
        let indent = line.len() - line.trim_start().len();
        if let Some((parent, _)) = parent.as_ref().filter(|(_, outer)| indent > *outer) {
            return Some((format!("{parent}.{key}"), value.to_owned()));
        }
        parent = value.is_empty().then(|| (key.clone(), indent));
        (!value.is_empty()).then(|| (key, value.to_owned()))
    })
}

#[test]
fn only_s3s_own_endpoint_replaces_the_profiles() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let config = "[default]\nendpoint_url = http://all.test\nsqs =\n  endpoint_url = http://sqs.test\nregion = a\n\
        [profile own]\nservices = mine\nendpoint_url = http://all.test\n\
        [services mine]\ns3 =\n# ours = yes\n  endpoint_url = http://s3.test\nsqs =\n  endpoint_url = http://sqs.test";
    std::fs::write(&file, config).unwrap();
    for (profile, url, region) in [("default", "http://all.test/b/", "a"), ("own", "http://s3.test/b/", "us-east-1")] {
        let variables = [("AWS_CONFIG_FILE".into(), file.path().into()), ("AWS_PROFILE".into(), profile.into())];
        let bucket = Settings::find("b", &Environment(variables.into())).unwrap().bucket;
        assert_eq!((bucket.base_url().as_str(), bucket.region()), (url, region));
    }
}
