//! What is signed: a skill's name and version, and each of its files.

use std::collections::BTreeMap;
use std::ops::Bound;

use semver::Version;
use serde::{Deserialize, Serialize};

pub(crate) const CONTENTS: &str = "contents.json";
pub(crate) const SIGNATURE: &str = "contents.sig";
pub(crate) const PUBLISHER: &str = "publisher.pem";

pub(crate) const MAX_FILES: usize = 200_000;
pub(crate) const MAX_BYTES: u64 = 2 << 30;
const MAX_PATH_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 255;
/// As many as Linux follows.
const MAX_LINKS: u32 = 40;

pub(crate) type Files = BTreeMap<String, Entry>;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Contents {
    pub name: String,
    pub version: Version,
    /// The folder or manifest that is the skill, among the files.
    pub skill: String,
    pub files: Files,
}

/// A file has a mode and a hash, and a link only its target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

impl Entry {
    pub fn file(mode: u32, (sha256, size): (String, u64)) -> Self {
        Self { mode: Some(format!("{mode:o}")), size: Some(size), sha256: Some(sha256), link: None }
    }

    pub fn link(target: String) -> Self {
        Self { link: Some(target), ..Self::default() }
    }
}

/// As in git, only whether it can be run counts, so that a umask does not change a digest.
pub(crate) fn plain_mode(mode: u32) -> u32 {
    if mode & 0o100 == 0 { 0o644 } else { 0o755 }
}

/// The error completes "the path `x` ".
pub(crate) fn check_path(path: &str) -> Result<(), &'static str> {
    match () {
        () if path.starts_with('/') || path.split('/').any(|step| step == "..") => Err("leads out of the package"),
        () if path.split('/').any(|step| step.is_empty() || step == ".") => Err("has an empty step"),
        () if path.contains(char::is_control) => Err("has a control character"),
        () if path.len() > MAX_PATH_BYTES || path.split('/').any(|step| step.len() > MAX_NAME_BYTES) => {
            Err("is too long")
        }
        () => Ok(()),
    }
}

pub(crate) fn is_folder(files: &Files, path: &str) -> bool {
    let inside = format!("{path}/");
    let next = files.range::<str, _>((Bound::Included(inside.as_str()), Bound::Unbounded)).next();
    path.is_empty() || next.is_some_and(|(name, _)| name.starts_with(&inside))
}

/// Every link must lead to something in the package, without leaving it on the way.
pub(crate) fn check_links(files: &Files) -> Result<(), String> {
    let mut links = files.iter().filter_map(|(path, entry)| Some((path, entry.link.as_ref()?)));
    links.try_for_each(|(path, target)| {
        follow(files, path).map(drop).map_err(|cause| format!("the link `{path}`, to `{target}`, {cause}"))
    })
}

pub(crate) fn follow(files: &Files, path: &str) -> Result<String, &'static str> {
    let (mut reached, mut links) = (Vec::new(), 0);
    let mut pending: Vec<&str> = path.rsplit('/').collect();
    while let Some(step) = pending.pop() {
        match step {
            "" | "." => continue,
            ".." => drop(reached.pop().ok_or("leads out of the skill")?),
            name => reached.push(name),
        }
        let place = reached.join("/");
        match files.get(&place).map(|entry| entry.link.as_deref()) {
            Some(Some(target)) if target.starts_with('/') => return Err("leads out of the skill"),
            Some(Some(_)) if links == MAX_LINKS => return Err("goes round in a loop"),
            Some(Some(target)) => {
                reached.pop();
                pending.extend(target.rsplit('/'));
                links += 1;
            }
            Some(None) if pending.is_empty() => {}
            None if is_folder(files, &place) => {}
            _ => return Err("leads to nothing in the package"),
        }
    }
    Ok(reached.join("/"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn target() -> impl Strategy<Value = String> {
        let step = prop::sample::select(vec!["..", ".", "a", "b", "file", "one", "two", "three", "root"]);
        prop::collection::vec(step, 1..4).prop_map(|steps| steps.join("/"))
    }

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_link_is_followed_as_the_kernel_does(targets in prop::array::uniform3(target())) {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().canonicalize().unwrap().join("root");
            std::fs::create_dir_all(root.join("a/b")).unwrap();
            let mut files = Files::new();
            for name in ["file", "a/b/file"] {
                std::fs::write(root.join(name), "").unwrap();
                files.insert(name.into(), Entry::default());
            }
            let links = ["one", "a/two", "a/b/three"];
            for (name, target) in links.into_iter().zip(targets) {
                std::os::unix::fs::symlink(&target, root.join(name)).unwrap();
                files.insert(name.into(), Entry::link(target));
            }
            for name in links {
                let real = root.join(name).metadata().and_then(|_| root.join(name).canonicalize()).ok();
                match follow(&files, name) {
                    Ok(place) => prop_assert_eq!(real, Some(root.join(place))),
                    Err("leads out of the skill") => {}
                    Err(_) => prop_assert_eq!(real, None),
                }
            }
        }
    }
}
