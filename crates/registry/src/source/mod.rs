//! Where people publish unsigned skills: a git repository, a site with a well-known index, or one download.

mod git;
mod site;

use percent_encoding::percent_decode_str;
use skillcell_contract::{Error, Result, text};
use url::Url;

pub use git::{Blob, read_repository};
pub use site::{Download, Downloader, Offered};

use crate::address::Address;
use crate::errors::invalid;
use crate::web::client::is_loopback;

const DOWNLOADS: [&str; 6] = [".zip", ".skill", ".tar", ".tar.gz", ".tgz", "/SKILL.md"];
const GIT_HOSTS: [&str; 4] = ["github.com", "gitlab.com", "bitbucket.org", "codeberg.org"];

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// As git takes it.
    Git(String),
    Site(Url),
    Download(Url),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub place: Place,
    /// A branch, tag or commit.
    pub reference: Option<String>,
    /// The folder to look in. Empty for the whole.
    pub path: String,
    pub skill: Option<String>,
}

fn bad(problem: &str) -> Error {
    invalid(format!("the source {problem}")).with_hint(
        "It is a path that starts with `.`, `/` or `~`, `owner/repo[/path][@skill][#ref]`, a git URL, or an `https://` address.",
    )
}

impl Source {
    /// Whether the text is meant as one, rather than as `name[@range]`.
    pub fn is_meant(text: &str) -> bool {
        text.contains(['/', ':'])
    }

    /// No error repeats the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let (location, fragment) = text.trim().split_once('#').unwrap_or((text.trim(), ""));
        let (reference, skill) = fragment.split_once('@').map_or((fragment, None), |(start, end)| (start, Some(end)));
        let has_host = GIT_HOSTS.iter().any(|host| location.strip_prefix(host).is_some_and(|it| it.starts_with('/')));
        let mut source = match location.split_once(':') {
            Some((host @ ("github" | "gitlab"), rest)) => Self::from_shorthand(&format!("{host}.com"), rest),
            Some(_) => Self::from_address(location),
            None if has_host => Self::from_address(&format!("https://{location}")),
            None => Self::from_shorthand("github.com", location),
        }?;
        source.skill = skill.map(str::to_owned).or(source.skill);
        source.reference = Some(reference.to_owned()).filter(|it| !it.is_empty()).or(source.reference);
        match (&source.place, &source.reference) {
            (Place::Git(_), Some(name)) if !crate::address::is_branch(name) => {
                Err(bad(&format!("has `{}`, which is no branch, tag or commit", text::shorten(name, 80))))
            }
            (Place::Site(_) | Place::Download(_), Some(_)) => Err(bad("has a `#ref`, but is no git repository")),
            _ if source.path.split('/').any(|step| step == "..") => Err(bad("has `..` in its path")),
            _ if source.path.starts_with('/') => Err(bad("has an escaped `/` at the start of its path")),
            _ => Ok(source),
        }
    }

    fn at(place: Place) -> Self {
        Self { place, reference: None, path: String::new(), skill: None }
    }

    fn from_shorthand(host: &str, text: &str) -> Result<Self> {
        let (text, skill) = text.rsplit_once('@').map_or((text, None), |(start, end)| (start, Some(end.to_owned())));
        let steps = Vec::from_iter(text.split('/').filter(|step| !step.is_empty()));
        let is_word = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        match steps.split_at_checked(2).filter(|(repository, _)| repository.iter().all(is_word)) {
            Some(([owner, _], _)) if host == "github.com" && owner.contains('.') => Err(bad("has no scheme")),
            Some((repository, path)) => {
                Ok(Self { skill, ..Self::hosted(&format!("https://{host}"), repository, path) })
            }
            None => Err(bad("does not name a repository")),
        }
    }

    fn hosted(origin: &str, repository: &[&str], path: &[&str]) -> Self {
        let remote = format!("{origin}/{}.git", repository.join("/").trim_end_matches(".git"));
        let path = path.strip_suffix(&["SKILL.md"]).unwrap_or(path).join("/");
        Self { path: percent_decode_str(&path).decode_utf8_lossy().into(), ..Self::at(Place::Git(remote)) }
    }

    fn from_address(text: &str) -> Result<Self> {
        // What a browser adds to a page's address.
        let is_hosted = GIT_HOSTS.iter().any(|host| text.starts_with(&format!("https://{host}/")));
        let text = text.split('?').next().filter(|_| is_hosted).unwrap_or(text);
        let parsed = Address::parse(text, "/".as_ref(), None);
        let source = match parsed.map_err(|error| bad(error.message.trim_start_matches("the registry's address ")))? {
            Address::Git { remote, .. } => Self::at(Place::Git(remote)),
            Address::Http(url) => Self::from_page(url)?,
            _ => return Err(bad("is neither a repository nor a site. `--registry` takes a registry's address")),
        };
        let url = Url::parse(source.address().trim_start_matches("git+")).ok();
        match url.filter(|url| matches!(url.scheme(), "http" | "git") && !is_loopback(url)) {
            Some(_) => Err(bad("is not encrypted, so anyone on the way could change its skills")),
            None => Ok(source),
        }
    }

    fn from_page(mut url: Url) -> Result<Self> {
        let (whole, origin) = (url.path().trim_end_matches('/').to_owned(), url.origin().ascii_serialization());
        let steps = Vec::from_iter(whole.split('/').filter(|step| !step.is_empty()));
        let is_git_host = url.host_str().is_some_and(|host| GIT_HOSTS.contains(&host));
        // GitLab has groups within groups, and so marks where a repository's name ends.
        let (repository, page) = match steps.iter().position(|step| *step == "-") {
            Some(at) => (&steps[..at], &steps[at + 1..]),
            None if url.host_str() == Some("gitlab.com") => (&steps[..], &[][..]),
            None => steps.split_at_checked(2).filter(|_| is_git_host).unwrap_or_default(),
        };
        match (repository.len(), page) {
            (2.., []) => return Ok(Self::hosted(&origin, repository, &[])),
            (
                2..,
                ["src", "branch" | "tag" | "commit", reference, path @ ..]
                | ["tree" | "blob" | "src", reference, path @ ..],
            ) => {
                return Ok(Self { reference: Some((*reference).into()), ..Self::hosted(&origin, repository, path) });
            }
            _ => {}
        }
        if DOWNLOADS.iter().any(|ending| whole.ends_with(ending)) {
            url.set_path(&whole);
            return Ok(Self::at(Place::Download(url)));
        }
        if is_git_host {
            return Err(bad("is no repository, nor a folder in one"));
        }
        let (base, rest) = whole.split_once("/.well-known/").unwrap_or((&whole, ""));
        let skill = rest.split('/').nth(1).filter(|name| *name != "index.json").map(str::to_owned);
        url.set_path(&format!("{base}/"));
        Ok(Self { skill, ..Self::at(Place::Site(url)) })
    }

    /// One spelling, which parses as the same place.
    pub fn address(&self) -> String {
        match &self.place {
            Place::Git(remote) if remote.ends_with(".git") => remote.clone(),
            Place::Git(remote) => Address::Git { remote: remote.clone(), branch: None }.to_string(),
            Place::Site(url) | Place::Download(url) => url.as_str().trim_end_matches('/').to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn described(text: &str) -> String {
        let source = Source::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(Source::parse(&source.address()).unwrap().place, source.place, "{text}");
        let parts =
            [source.address(), source.reference.unwrap_or_default(), source.path, source.skill.unwrap_or_default()];
        parts.join("|")
    }

    #[test]
    fn sources_are_read_as_people_paste_them() {
        for (text, expected) in [
            ("o/r", "https://github.com/o/r.git|||"),
            ("o/r/skills/pdf/", "https://github.com/o/r.git||skills/pdf|"),
            ("o/r@pdf#v1.2", "https://github.com/o/r.git|v1.2||pdf"),
            ("github:o/r.git#next/major@pdf", "https://github.com/o/r.git|next/major||pdf"),
            ("github.com/o/r", "https://github.com/o/r.git|||"),
            ("https://github.com/o/r?tab=readme-ov-file", "https://github.com/o/r.git|||"),
            ("https://github.com/o/r/blob/main/a%20b/SKILL.md", "https://github.com/o/r.git|main|a b|"),
            ("https://github.com/o/r/archive/main.zip", "https://github.com/o/r/archive/main.zip|||"),
            ("https://gitlab.com/g/sub/r", "https://gitlab.com/g/sub/r.git|||"),
            ("https://git.example.com/g/r/-/tree/main/x", "https://git.example.com/g/r.git|main|x|"),
            ("git@example.com:o/r.git#main", "git@example.com:o/r.git|main||"),
            ("git+https://example.com/r", "git+https://example.com/r|||"),
            ("https://example.com/docs/", "https://example.com/docs|||"),
            ("https://example.com/.well-known/agent-skills/index.json", "https://example.com|||"),
            ("https://example.com/.well-known/skills/pdf", "https://example.com|||pdf"),
        ] {
            assert_eq!(described(text), expected);
        }
    }

    #[test]
    fn a_source_that_is_unsafe_or_no_source_is_refused() {
        for (text, cause) in [
            ("http://example.com", "not encrypted"),
            ("git://example.com/r", "not encrypted"),
            ("https://me:hunter2@example.com/r.git", "user name or password"),
            ("o/r#--upload-pack=x", "no branch, tag or commit"),
            ("o/r/../x", "`..`"),
            ("o/r/%2Fhome", "escaped `/`"),
            ("example.com/skills", "no scheme"),
            ("ext::sh -c x", "no scheme"),
            ("s3://bucket/x", "neither a repository nor a site"),
        ] {
            let message = Source::parse(text).unwrap_err().message;
            assert!(message.contains(cause) && !message.contains("hunter2"), "{text}: {message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn any_source_is_refused_or_stays_inside_and_has_no_option(
            text in r"(|o/r|github:o/r|git@h:r|https://(github\.com|gitlab\.com|h\.test)/o/r)(/|tree|-|a|\.\.|%2e|%2f|\.git|\.zip|\.well-known|[#@?: é]){0,6}",
        ) {
            if let Ok(source) = Source::parse(&text) {
                prop_assert!(!source.path.starts_with('/') && source.path.split('/').all(|step| step != ".."));
                prop_assert!(!source.address().starts_with('-') && source.reference.is_none_or(|it| !it.starts_with('-')));
            }
        }
    }
}
