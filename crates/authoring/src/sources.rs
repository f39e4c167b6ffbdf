//! A skill's own code as text, and what can be told from it without running it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use skillcell_contract::{Contract, RuntimeKind, Shebang, SkillFiles};
use walkdir::WalkDir;

const MAX_FILES: usize = 2000;
const MAX_FILE_BYTES: usize = 8 << 20;
/// Other people's code, built code and tests.
const NOT_ITS_OWN: [&str; 8] =
    ["node_modules", "site-packages", "venv", "target", "vendor", "__pycache__", "test", "tests"];
const EXTENSIONS: [&str; 16] =
    ["py", "js", "cjs", "mjs", "ts", "cts", "mts", "tsx", "sh", "bash", "rs", "c", "go", "rb", "pl", "awk"];
/// Set by the cell, a shell or awk.
const PROVIDED: &str = "HOME USER LOGNAME PATH PWD TMPDIR LANG SKILL_DIR SKILL_ENV PYTHONDONTWRITEBYTECODE OLDPWD IFS OPTARG OPTIND \
    RANDOM SRANDOM LINENO SECONDS REPLY PPID UID EUID HOSTNAME OSTYPE FUNCNAME PIPESTATUS SHLVL MAPFILE EPOCHSECONDS EPOCHREALTIME BASHPID BASH SHELL NF NR";

pub(crate) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the program's own patterns are valid")
}

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let call = r#"(?:environ(?:\.get|\.pop)?|getenv|Getenv|env::var(?:_os)?|process\.env|ENV)[(\[]\s*["'`]([A-Za-z_][A-Za-z0-9_]*)["'`]\]?"#;
    regex(&format!(r"(?:{call}|process\.env\??\.([A-Z_][A-Z0-9_]*))(\s*=[^=])?"))
});
static UNPACKED: LazyLock<Regex> = LazyLock::new(|| regex(r"\{([^{}]*)\}\s*=\s*process\.env(?:[^.\[]|$)"));
static SHELL_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"\s'[^']*'|'[^'"]*'|\\.|\$\{?([A-Z_][A-Z0-9_]*)([a-z])?"#));

pub(crate) struct Source {
    /// From the skill's folder.
    pub path: PathBuf,
    pub text: String,
    is_shell: bool,
}

pub(crate) struct Sources(pub Vec<Source>);

/// Whether a variable, header or member of this name is likely to hold a credential.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let (is_key, name) = (name.ends_with("_KEY"), name.to_lowercase().replace(['_', '-'], ""));
    let endings = [
        "token",
        "secret",
        "password",
        "passwd",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
        "credentials",
        "jwt",
    ];
    is_key || endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether `word` is in `text`, other than as part of a longer name.
pub(crate) fn has_word(text: &str, word: &str) -> bool {
    let is_name = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() || c == '_');
    text.match_indices(word)
        .any(|(at, _)| !is_name(text[..at].chars().next_back()) && !is_name(text[at + word.len()..].chars().next()))
}

impl Source {
    /// Each with its number, and without those that are only a comment.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let is_comment = |line: &str| ["#", "//", "/*", "* "].iter().any(|start| line.trim_start().starts_with(start));
        (1..).zip(self.text.lines()).filter(move |(_, line)| !is_comment(line))
    }
}

impl Sources {
    pub fn read(contract: &Contract) -> Self {
        let is_code = |path: &PathBuf| path.extension().is_some_and(|end| EXTENSIONS.iter().any(|known| end == *known));
        let mut names: Vec<PathBuf> = match &contract.files {
            SkillFiles::Embedded(files) => files.iter().map(|(name, _)| name.into()).filter(is_code).collect(),
            files => {
                let is_own = |entry: &walkdir::DirEntry| {
                    let name = entry.file_name().to_string_lossy();
                    let is_test = name.starts_with("test_") || name.contains(".test.") || name.contains(".spec.");
                    entry.depth() == 0 || !name.starts_with('.') && !is_test && !NOT_ITS_OWN.contains(&&*name)
                };
                let entries = files
                    .parts()
                    .iter()
                    .flat_map(|part| WalkDir::new(part).sort_by_file_name().into_iter().filter_entry(is_own).flatten());
                entries
                    .filter_map(|entry| Some(entry.path().strip_prefix(files.root()?).ok()?.to_owned()))
                    .filter(is_code)
                    .take(MAX_FILES)
                    .collect()
            }
        };
        let programs =
            contract.program.entry_point().into_iter().chain(contract.binary_paths.values().map(PathBuf::as_path));
        for program in programs.map(Path::to_owned) {
            names.extend((!names.contains(&program)).then_some(program));
        }
        let read = |path: PathBuf| {
            let bytes = contract.files.read(&path, MAX_FILE_BYTES).ok()?;
            let by_shebang = Shebang::parse(&bytes[..bytes.len().min(256)])
                .and_then(|line| RuntimeKind::of_interpreter(line.name()));
            let is_shell = by_shebang == Some(RuntimeKind::Shell)
                || path.extension().is_some_and(|end| end == "sh" || end == "bash");
            Some(Source { text: String::from_utf8_lossy(&bytes).into_owned(), is_shell, path })
        };
        Self(names.into_iter().filter_map(read).collect())
    }

    pub fn mention(&self, word: &str) -> bool {
        self.0.iter().any(|source| source.lines().any(|(_, line)| has_word(line, word)))
    }

    /// The variables that the code reads, and that neither it nor the cell sets. Each with where it is first read.
    pub fn variables(&self) -> BTreeMap<String, (PathBuf, usize)> {
        let (mut read, mut set) = (BTreeMap::new(), Vec::new());
        for source in &self.0 {
            for (number, line) in source.lines() {
                let mut names = Vec::new();
                for found in VARIABLE.captures_iter(line) {
                    let name = found.get(1).or(found.get(2)).map(|name| name.as_str());
                    if found.get(3).is_some() { set.extend(name) } else { names.extend(name) }
                }
                let unpacked =
                    UNPACKED.captures(line).and_then(|found| found.get(1)).map_or("", |names| names.as_str());
                names.extend(
                    unpacked
                        .split(',')
                        .filter_map(|name| name.split([':', '=']).next())
                        .map(str::trim)
                        .filter(|name| !name.is_empty() && !name.starts_with('.')),
                );
                if source.is_shell {
                    let found = SHELL_VARIABLE
                        .captures_iter(line)
                        .filter(|found| found.get(2).is_none())
                        .filter_map(|found| found.get(1));
                    names.extend(
                        found
                            .map(|name| name.as_str())
                            .filter(|name| !name.starts_with("BASH_") && *name != "_" && !self.shell_sets(name)),
                    );
                }
                for name in
                    names.into_iter().filter(|name| !PROVIDED.split_whitespace().any(|provided| provided == *name))
                {
                    read.entry(name.to_owned()).or_insert_with(|| (source.path.clone(), number));
                }
            }
        }
        read.retain(|name, _| !set.contains(&name.as_str()));
        read
    }

    /// `NAME=${NAME:-default}` still reads it.
    fn shell_sets(&self, name: &str) -> bool {
        let sets = |line: &str| {
            let reads = line.contains(&format!("${name}")) || line.contains(&format!("${{{name}"));
            let words = line.split(|c: char| c.is_whitespace() || ";(".contains(c));
            let binds = ["for", "read", "local", "declare", "getopts", "mapfile", "readarray", "printf"]
                .iter()
                .any(|word| has_word(line, word));
            words.into_iter().any(|word| {
                word.strip_prefix(name).is_some_and(|rest| rest.starts_with('=') && !reads || rest.is_empty() && binds)
            })
        };
        self.0
            .iter()
            .filter(|source| source.is_shell)
            .any(|source| source.lines().any(|(_, line)| line.split([';', '&', '|']).any(sets)))
    }
}
