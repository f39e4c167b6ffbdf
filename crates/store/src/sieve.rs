//! Which files stay out of a package, and why.

use std::collections::{BTreeSet, HashMap};
use std::fs::Metadata;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use skillcell_contract::{Result, text};

use crate::{LOCK_FILE, PROJECT_FILE, archive, beside, disk, invalid};

pub(crate) const SKILL_IGNORE: &str = ".skillignore";
pub(crate) const GIT_IGNORE: &str = ".gitignore";
pub(crate) const CREDENTIAL: &str = "a credential";

const VERSION_CONTROL: &str = ".git .hg .jj .svn";
const CACHES: &str = ".DS_Store .cache .coverage .eslintcache .ipynb_checkpoints .mypy_cache .nox .nyc_output \
    .pytest_cache .ruff_cache .tox Thumbs.db __pycache__";
/// Besides those that are hidden from every skill. To publish one is worse than to show it.
const CREDENTIALS: &str = ".dev.vars .env[-_]* !.env[-_]example !.env[-_]sample !.env[-_]template .htpasswd .mcp.json .secrets \
    .terraform .yarnrc.yml *.jks *.keystore *.p12 *.pfx *.tfstate *.tfstate.backup *.tfvars client_secret*.json credentials.json \
    pip.conf secrets.json secrets.toml secrets.yaml secrets.yml settings.local.json token.json token.pickle";
static CREDENTIAL_RULES: LazyLock<Gitignore> =
    LazyLock::new(|| rules_from(Path::new(""), CREDENTIALS.split(' ')).expect("these are valid globs"));
/// A private key is sought this far into a file.
const HEAD_BYTES: u64 = 64 << 10;

pub(crate) struct Sieve<'a> {
    root: &'a Path,
    home: PathBuf,
    /// What the manifest names.
    needed: &'a BTreeSet<PathBuf>,
    /// The lines that would drop one of those, such as `dist/`. What they match was built, and is the skill.
    void: Vec<String>,
    heeds_git: bool,
    /// By the file that they are from.
    rules: HashMap<PathBuf, Gitignore>,
}

#[derive(PartialEq)]
enum Ruling {
    None,
    /// By this line.
    Ignored(String),
    /// With a `!` line. That says whether it has no wildcard.
    Kept(bool),
}

fn rules_from<'t>(folder: &Path, lines: impl Iterator<Item = &'t str>) -> Result<Gitignore, ignore::Error> {
    let mut rules = GitignoreBuilder::new(folder);
    lines.into_iter().try_for_each(|line| rules.add_line(None, line).map(drop))?;
    rules.build()
}

fn read_rules(folder: &Path, file: &Path, void: &[String]) -> Result<Gitignore> {
    let unusable = |cause: &dyn std::fmt::Display| invalid(format!("cannot use {}: {cause}", file.display()));
    let bytes = file.is_file().then(|| disk::read_limited(file, 1 << 20)).transpose();
    let bytes = bytes.map_err(|error| unusable(&error))?.unwrap_or_default();
    let text = text::decode(&bytes).map_err(|cause| unusable(&cause))?;
    // macOS has a file called `Icon\r`, and a usual line for it.
    let text = text.replace("Icon[\r]", "Icon?");
    rules_from(
        folder,
        text.split(['\n', '\r']).filter(|line| void.iter().all(|void| void.trim_end() != line.trim_end())),
    )
    .map_err(|error| unusable(&error))
}

impl<'a> Sieve<'a> {
    pub fn new(root: &'a Path, home: &Path, needed: &'a BTreeSet<PathBuf>) -> Result<Self> {
        let mut sieve = Self { heeds_git: true, ..Self::ignoring_git(root, home, needed) };
        for file in needed {
            for step in file.ancestors().take_while(|step| *step != root && step.starts_with(root)) {
                while let Ruling::Ignored(line) = sieve.ruling(GIT_IGNORE, step, step != file)? {
                    sieve.void.push(line);
                    sieve.rules.clear();
                }
            }
        }
        Ok(sieve)
    }

    /// For a copy that stays on this machine, and should work as its folder does.
    pub fn ignoring_git(root: &'a Path, home: &Path, needed: &'a BTreeSet<PathBuf>) -> Self {
        let home = home.canonicalize().unwrap_or_default();
        Self { root, home, needed, void: Vec::new(), heeds_git: false, rules: HashMap::new() }
    }

    /// As in git, the nearest file that speaks of a path decides.
    fn ruling(&mut self, name: &str, path: &Path, is_folder: bool) -> Result<Ruling> {
        for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(self.root)) {
            let file = folder.join(name);
            if !self.rules.contains_key(&file) {
                let void = if name == GIT_IGNORE { &self.void[..] } else { &[] };
                self.rules.insert(file.clone(), read_rules(folder, &file, void)?);
            }
            match self.rules[&file].matched(path, is_folder) {
                Match::None => {}
                Match::Ignore(line) => return Ok(Ruling::Ignored(line.original().to_owned())),
                Match::Whitelist(line) => return Ok(Ruling::Kept(!line.original().contains(['*', '?', '[']))),
            }
        }
        Ok(Ruling::None)
    }

    pub fn reason_against(&mut self, path: &Path, metadata: &Metadata) -> Result<Option<&'static str>> {
        let inside = match path.strip_prefix(self.root) {
            Ok(inside) if path != self.root && !self.needed.contains(path) => inside,
            _ => return Ok(None),
        };
        let is_vendored = inside.iter().rev().skip(1).any(|it| it == "node_modules" || it == "site-packages");
        let own = self.ruling(SKILL_IGNORE, path, metadata.is_dir())?;
        let asks_git = self.heeds_git && own == Ruling::None && !is_vendored;
        let is_untracked = asks_git && matches!(self.ruling(GIT_IGNORE, path, metadata.is_dir())?, Ruling::Ignored(_));
        let mut head = Vec::new();
        if metadata.is_file() && !is_vendored {
            let _ = std::fs::File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
        }
        let is_one_of = |names: &str| names.split(' ').any(|name| path.ends_with(name));
        let holds = |name: &str| metadata.is_dir() && path.join(name).exists();
        let is_secret =
            || CREDENTIAL_RULES.matched(inside, metadata.is_dir()).is_ignore() || holds_private_key(path, &head);
        Ok(Some(match () {
            () if path == self.home => "skillcell's own folder",
            () if !(metadata.is_dir() || metadata.is_file() || metadata.is_symlink()) => "not a regular file",
            () if own == Ruling::Kept(true) => return Ok(None),
            () if matches!(own, Ruling::Ignored(_)) => SKILL_IGNORE,
            () if is_one_of(VERSION_CONTROL) => "version control",
            () if skillcell_policy::is_credential(path) || !is_vendored && is_secret() => CREDENTIAL,
            () if is_one_of(CACHES) || holds("CACHEDIR.TAG") => "a cache",
            () if holds("pyvenv.cfg") => "a virtual environment",
            () if path.extension().is_some_and(|end| end == "swp") || path.to_string_lossy().ends_with('~') => {
                "a backup"
            }
            () if archive::is_ours(&head) || beside::is_beside_package(path) => "an earlier package",
            // A lock cannot hold the digest of a folder that it is part of.
            () if [LOCK_FILE, PROJECT_FILE].iter().any(|name| inside == Path::new(name)) => "a project's file",
            () if is_untracked => GIT_IGNORE,
            () => return Ok(None),
        }))
    }
}

/// A PEM header that key material follows, however it is quoted, or a key in DER. Code that only mentions one is neither.
fn holds_private_key(path: &Path, head: &[u8]) -> bool {
    let has_material = |rest: &str| {
        let rest = rest[..rest.floor_char_boundary(600)].replace("\\n", "\n").replace("\\r", "").replace("\\/", "/");
        let lines = rest.lines().map(|line| line.trim_matches([' ', '\t', '"', '\'', '`', ',', '\\']));
        let mut body =
            lines.filter(|line| !line.is_empty() && !line.contains(": ")).take_while(|line| !line.starts_with("---"));
        let first = body.next().unwrap_or_default();
        let material: Vec<u8> =
            first.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte)).collect();
        let is_cut_short = first.contains("...") || body.any(|line| line.contains("..."));
        material.len() >= 60
            && BTreeSet::from_iter(&material).len() > 16
            && !first.starts_with("ABCDEF")
            && !is_cut_short
    };
    let text = String::from_utf8_lossy(head);
    let is_der = head.starts_with(b"\x30") && head[..head.len().min(7)].windows(2).any(|pair| pair == b"\x02\x01");
    ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"].iter().any(|header| text.split(header).skip(1).any(has_material))
        || is_der && path.extension().is_some_and(|end| end == "key" || end == "der" || end == "pk8")
}
