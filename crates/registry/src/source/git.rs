//! The files of one commit, byte for byte. Nothing is checked out, so no filter, attribute or hook has a say.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;

use skillcell_contract::{Error, ErrorCode, Result};

use crate::environment::Environment;
use crate::errors::{cannot, quoted};
use crate::git::program::{Git, run_remote};

pub enum Blob<'a> {
    /// With its mode.
    File(u32, &'a mut dyn Read),
    Link(&'a [u8]),
    Submodule,
}

/// Clones into `scratch`, and visits each path. Returns the commit.
pub fn read_repository(
    remote: &str,
    reference: Option<&str>,
    scratch: &Path,
    visit: &mut dyn FnMut(&[u8], Blob<'_>) -> Result<()>,
) -> Result<String> {
    let git = Git { folder: scratch.to_owned(), environment: Environment(std::env::vars_os().collect()) };
    let commit = fetch(&git, remote, reference)?;
    let listing = git.command(&["ls-tree", "-r", "-z", &commit]).output().map_err(cannot("run git"))?;
    if !listing.status.success() {
        return Err(Error::unexpected("list the commit", quoted(String::from_utf8_lossy(&listing.stderr))));
    }
    // `MODE TYPE OBJECT\tPATH`
    let entries = Vec::from_iter(listing.stdout.split(|byte| *byte == 0).filter_map(|line| {
        let (facts, path) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
        let mut facts = std::str::from_utf8(facts).ok()?.split(' ');
        Some((u32::from_str_radix(facts.next()?, 8).ok()?, facts.nth(1)?, &path[1..]))
    }));
    let (submodule, link, failed) = (0o160000, 0o120000, cannot("read the commit"));
    let wanted = || {
        let mut file = tempfile::tempfile_in(scratch)?;
        let objects = entries.iter().filter(|(mode, ..)| *mode != submodule).flat_map(|(_, object, _)| [*object, "\n"]);
        file.write_all(objects.collect::<String>().as_bytes())?;
        file.rewind().map(|()| file)
    };
    let mut batch = BufReader::with_capacity(1 << 16, git.batch(wanted().map_err(&failed)?)?);
    for &(mode, _, path) in &entries {
        if mode == submodule {
            visit(path, Blob::Submodule)?;
            continue;
        }
        let mut header = String::new();
        batch.read_line(&mut header).map_err(&failed)?;
        let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok());
        let size = size.ok_or_else(|| Error::unexpected("read the commit", quoted(&header)))?;
        let (mut contents, mut target) = (batch.by_ref().take(size), Vec::new());
        if mode == link {
            contents.by_ref().take(4096).read_to_end(&mut target).map_err(&failed)?;
        }
        visit(path, if mode == link { Blob::Link(&target) } else { Blob::File(mode, &mut contents) })?;
        io::copy(&mut contents, &mut io::sink()).and_then(|_| batch.read_exact(&mut [0])).map_err(&failed)?;
    }
    Ok(commit)
}

fn fetch(git: &Git, remote: &str, reference: Option<&str>) -> Result<String> {
    let is_commit = |name: &&str| (7..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (commit, absent) =
        (reference.filter(is_commit), |what: &str| Error::new(ErrorCode::SkillNotFound, format!("it has no {what}")));
    let clone = |depth: &[&str]| {
        let mut command = git.outside(&["clone", "--bare", "--progress", "--template=", "--origin=origin"]);
        command.args(reference.filter(|_| commit.is_none()).map(|name| format!("--branch={name}")));
        run_remote(command.args(depth).args(["--", remote]).arg(&git.folder))
    };
    match clone(&["--depth=1", "--no-tags"]) {
        Err(error) if error.message.contains("does not support shallow") => clone(&[]),
        Err(error) if error.message.contains("not found in upstream") => {
            Err(absent(&format!("branch or tag `{}`", reference.unwrap_or_default())))
        }
        outcome => outcome,
    }?;
    let resolve = |name: &str| git.run(&["rev-parse", "--verify", &format!("{name}^{{commit}}")]);
    let Some(commit) = commit else { return resolve("HEAD").map_err(|_| absent("default branch with a commit")) };
    let more = |arguments: &[&str]| {
        run_remote(git.command(&["fetch", "--progress", "--no-recurse-submodules"]).args(arguments))?;
        resolve(commit)
    };
    let all = ["--depth=2147483647", "--", remote, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
    // Not every server hands out a commit by its id, and none by the start of one.
    let found = resolve(commit).or_else(|_| more(&["--depth=1", "--", remote, commit])).or_else(|_| more(&all));
    found.map_err(
        |error| if error.code == ErrorCode::UnexpectedError { absent(&format!("commit {commit}")) } else { error },
    )
}
