//! Finds a program as the user's shell would, sees through a version manager's shim, and checks its version.

use std::ffi::OsStr;
use std::fmt::Write as _;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use semver::Version;
use skillcell_contract::folders::make_folder;
use skillcell_contract::{Error, ErrorCode, Result, RuntimeKind, Stamp, text};
use skillcell_policy::{Scope, search_path};

use crate::missing;

/// What pyenv, nodenv, asdf, mise and Volta consult, in the current folder or above.
const VERSION_FILES: &[&str] =
    &[".python-version", ".node-version", ".nvmrc", ".tool-versions", "mise.toml", ".mise.toml", "package.json"];
/// The same, from the folder above the shims, and from home.
const MANAGER_FILES: &[&str] = &["version", "versions", "installs", "tools/user/platform.json"];
const HOME_FILES: &[&str] = &[".tool-versions", ".config/mise/config.toml"];
const MANAGER_VARIABLES: &[&str] = &["PYENV_", "NODENV_", "ASDF_", "MISE_", "VOLTA_"];
/// The versions that are sought under names of their own.
const MINOR_PYTHONS: Range<u32> = 7..25;
const MAJOR_NODES: Range<u32> = 16..40;

/// Remembers what interpreters said about themselves, since asking costs more than a whole call.
#[derive(Clone)]
pub struct Interpreters {
    cache: PathBuf,
}

impl Interpreters {
    pub fn new(cache: PathBuf) -> Self {
        Self { cache }
    }

    /// Where what was compiled from a language is kept.
    pub(crate) fn compiled(&self, language: &str) -> PathBuf {
        self.cache.with_file_name(language)
    }

    /// The program called `name`, or at that absolute path. For a shim, it is the interpreter behind it.
    pub(crate) fn locate(&self, name: &str, skill_folder: &Path) -> Result<PathBuf> {
        let found = on_path(name.as_ref()).ok_or_else(|| missing::program(name))?;
        let question: &[&str] = match found.file_name().and_then(OsStr::to_str).and_then(RuntimeKind::of_interpreter) {
            Some(RuntimeKind::Python) => &["-I", "-c", "import sys; print(sys.executable)"],
            Some(RuntimeKind::Node) => &["-p", "process.execPath"],
            _ => return Ok(found),
        };
        if !is_shim(&found) {
            return Ok(found);
        }
        let folder = folder_to_ask_from(skill_folder);
        let mut key = String::new();
        let above_shims = found.ancestors().nth(2).unwrap_or(&found);
        let home = std::env::home_dir().unwrap_or_default();
        let places = folder.ancestors().map(|above| (above, VERSION_FILES));
        for (place, names) in places.chain([(above_shims, MANAGER_FILES), (home.as_path(), HOME_FILES)]) {
            names.iter().for_each(|name| key.push_str(&stamp(&place.join(name))));
        }
        for (name, value) in std::env::vars_os() {
            if name == "PATH" || MANAGER_VARIABLES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                let _ = write!(key, "{name:?}={value:?}");
            }
        }
        self.ask(&found, question, &folder, &key, |answer| Path::new(answer).is_file()).map(PathBuf::from)
    }

    /// `name`, unless the skill asks for another version: then the path of a matching interpreter on `PATH`.
    pub(crate) fn matching(&self, name: &str, scope: &Scope<'_>) -> Result<String> {
        let (skill, runtime) = (&scope.contract.name, &scope.contract.runtime);
        let Some(wanted) = &runtime.version else { return Ok(name.to_owned()) };
        let hint = format!("Install {runtime} and put it on PATH.");
        let check = |name: &str| {
            let found = self.locate(name, &scope.skill_folder).map_err(|error| error.with_hint(&hint))?;
            let answer = self.ask(&found, &["--version"], Path::new("/"), "", |it| parse_version(it).is_some())?;
            if parse_version(&answer).is_some_and(|version| wanted.matches(&version)) {
                return Ok(name.to_owned());
            }
            let message = format!("{skill} needs {runtime}, but {} is {answer}", found.display());
            Err(Error::new(ErrorCode::DependencyMissing, message).with_hint(&hint))
        };
        check(name).or_else(|error| {
            // A name such as `pypy3` or `python3.11` says which one is meant.
            let names: Vec<String> = match name.rsplit('/').next() {
                Some("python" | "python3") => {
                    MINOR_PYTHONS.rev().map(|minor| format!("python3.{minor}")).chain(["python3".into()]).collect()
                }
                Some("node" | "nodejs") => MAJOR_NODES
                    .rev()
                    .flat_map(|major| [format!("node{major}"), format!("node-{major}")])
                    .chain(["node".into()])
                    .collect(),
                _ => Vec::new(),
            };
            let folders = search_path();
            let paths = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
            paths.filter(|path| path.is_file()).find_map(|path| check(path.to_str()?).ok()).ok_or(error)
        })
    }

    pub(crate) fn version(&self, interpreter: &Path) -> Result<Version> {
        let answer = self.ask(interpreter, &["--version"], Path::new("/"), "", |it| parse_version(it).is_some())?;
        Ok(parse_version(&answer).expect("only such an answer is taken"))
    }

    /// Runs the user's own interpreter, never anything of the skill's, unless the answer for `key` is known.
    fn ask(
        &self,
        program: &Path,
        arguments: &[&str],
        folder: &Path,
        key: &str,
        is_sound: fn(&str) -> bool,
    ) -> Result<String> {
        let mut hasher = DefaultHasher::new();
        (stamp(program), arguments, key).hash(&mut hasher);
        let entry = self.cache.join(format!("{:016x}", hasher.finish()));
        // The line end shows that the entry was written whole.
        let cached = std::fs::read_to_string(&entry).unwrap_or_default();
        if let Some(answer) = cached.strip_suffix('\n').filter(|answer| is_sound(answer)) {
            return Ok(answer.to_owned());
        }
        let missing = |cause: &str| {
            let message = format!("{} does not work: {}", program.display(), text::shorten(cause.trim(), 500));
            Error::new(ErrorCode::DependencyMissing, message)
        };
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder).env_remove("NODE_OPTIONS").stdin(Stdio::null());
        let output = command.output().map_err(|error| missing(&error.to_string()))?;
        let printed = String::from_utf8_lossy(if output.stdout.is_empty() { &output.stderr } else { &output.stdout });
        let answer = printed.lines().rev().find(|line| is_sound(line)).filter(|_| output.status.success());
        let answer = answer.ok_or_else(|| missing(&String::from_utf8_lossy(&output.stderr)))?;
        // Without the cache, the next call only asks again.
        let _ = make_folder(&self.cache).and_then(|()| std::fs::write(entry, format!("{answer}\n")));
        Ok(answer.to_owned())
    }
}

pub(crate) fn on_path(name: &Path) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    search_path().into_iter().map(|folder| folder.join(name)).find(is_program)
}

/// The first bytes of a program.
pub(crate) fn head(program: &Path) -> Vec<u8> {
    let mut head = vec![0; 256];
    let length = std::fs::File::open(program).and_then(|mut file| file.read(&mut head)).unwrap_or(0);
    head.truncate(length);
    head
}

/// A script, or a link to a program with another name, such as `mise`.
fn is_shim(found: &Path) -> bool {
    let real = found.canonicalize().unwrap_or_default();
    real.file_name().and_then(OsStr::to_str).and_then(RuntimeKind::of_interpreter).is_none()
        || head(&real).starts_with(b"#!")
}

/// The current folder, unless a version file of the skill's would send the shim to a program of the skill's.
fn folder_to_ask_from(skill_folder: &Path) -> PathBuf {
    let current = std::env::current_dir().unwrap_or_else(|_| "/".into());
    let names_a_path = |file: PathBuf| {
        let is_manifest = file.ends_with("package.json");
        !is_manifest
            && std::fs::read_to_string(file)
                .is_ok_and(|text| ["/", "..", "path:"].iter().any(|sign| text.contains(sign)))
    };
    let mut inside = current.ancestors().take_while(|folder| folder.starts_with(skill_folder));
    if inside.any(|folder| VERSION_FILES.iter().any(|name| names_a_path(folder.join(name)))) {
        return skill_folder.parent().unwrap_or(Path::new("/")).to_owned();
    }
    current
}

/// Changes when the file does, and is empty when there is none.
fn stamp(path: &Path) -> String {
    Stamp::at(path).map(|stamp| format!("{path:?} {stamp:?}")).unwrap_or_default()
}

/// Reads `v20.1.0` and `Python 3.14.0rc1`.
fn parse_version(text: &str) -> Option<Version> {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    Some(Version::new(numbers.next()?, numbers.next()?, numbers.next()?))
}
