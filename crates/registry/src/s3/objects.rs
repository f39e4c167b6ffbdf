//! A bucket as plain files, for what gateways share besides skills.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::Method;
use rusty_s3::S3Action;
use skillcell_contract::Result;

use super::{Bucket, failure, refusal, sign};
use crate::address::Address;
use crate::download::read_small;
use crate::environment::Environment;
use crate::errors::{invalid, unavailable};
use crate::web::client::{Request, header};
use crate::web::site::Site;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub struct Objects(Bucket);

pub struct Object {
    pub path: String,
    pub size: u64,
    /// Changes when the content does.
    pub tag: String,
    pub modified: String,
}

/// Only characters that every store takes, and that XML leaves as they are. `!` stands for `%`.
fn key_of(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string().replace('%', "!")
}

fn path_of(key: &str) -> Option<String> {
    let path = percent_decode_str(&key.replace('!', "%")).decode_utf8().ok()?.into_owned();
    (key_of(&path) == key).then_some(path)
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

fn unquoted(tag: &str) -> String {
    tag.replace("&quot;", "").replace("&#34;", "").replace('"', "")
}

impl Objects {
    /// Reaches nothing yet.
    pub fn open(address: &str) -> Result<Self> {
        match Address::parse(address, Path::new("/"), None) {
            Ok(Address::S3 { bucket, prefix }) => {
                Ok(Self(Bucket::new(bucket, prefix, Environment(std::env::vars_os().collect()))))
            }
            _ => Err(invalid("the place for files must be `s3://BUCKET[/PREFIX]`")),
        }
    }

    /// What is at any depth in `folder`, which ends with a slash, by its path from there.
    pub fn list(&self, folder: &str) -> Result<Vec<Object>> {
        let (settings, folder) = (self.0.settings()?, key_of(folder));
        let prefix = format!("{}{folder}", self.0.prefix);
        let (mut objects, mut token) = (Vec::new(), None::<String>);
        loop {
            let mut action = settings.bucket.get_object(settings.credentials.as_ref(), "");
            action.query_mut().insert("list-type", "2");
            action.query_mut().insert("prefix", prefix.as_str());
            token.take().into_iter().for_each(|token| action.query_mut().insert("continuation-token", token));
            let response = self.0.client.send(Request::new(Method::GET, sign(action, &[])))?;
            if !response.status().is_success() {
                return Err(failure("the list of files", response));
            }
            let page = String::from_utf8_lossy(&read_small("the list of files", response)?).into_owned();
            objects.extend(page.split("<Contents>").skip(1).filter_map(|entry| {
                Some(Object {
                    path: path_of(element(entry, "Key")?.split_once(&folder)?.1).filter(|it| !it.ends_with('/'))?,
                    size: element(entry, "Size")?.parse().ok()?,
                    tag: unquoted(element(entry, "ETag")?),
                    modified: element(entry, "LastModified")?.into(),
                })
            }));
            match (element(&page, "IsTruncated"), element(&page, "NextContinuationToken")) {
                (Some("false"), _) => return Ok(objects),
                (_, Some(next)) => token = Some(next.into()),
                _ => return Err(unavailable("the list of files was cut short")),
            }
        }
    }

    /// With its tag. `None` if there is no such file.
    pub fn get(&self, path: &str) -> Result<Option<(String, impl Read + use<>)>> {
        let response = self.0.get(&key_of(path))?;
        Ok(response.map(|response| (unquoted(header(&response, "etag").unwrap_or_default()), response)))
    }

    /// Returns its tag.
    pub fn put(&self, path: &str, file: File, size: u64) -> Result<String> {
        let (settings, key) = (self.0.settings()?, format!("{}{}", self.0.prefix, key_of(path)));
        let url = sign(settings.bucket.put_object(settings.credentials.as_ref(), &key), &[]);
        let body: Box<dyn Read + Send> = Box::new(file.take(size));
        let response = self.0.client.send(Request { body: Some((body, size)), ..Request::new(Method::PUT, url) })?;
        match response.status().is_success() {
            true => Ok(unquoted(header(&response, "etag").unwrap_or_default())),
            false => Err(failure("a file", response)),
        }
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        let response = self.0.send(Method::DELETE, &key_of(path), &[], None)?;
        if response.status().is_success() { Ok(()) } else { refusal("a file", response).map_or(Ok(()), Err) }
    }
}
