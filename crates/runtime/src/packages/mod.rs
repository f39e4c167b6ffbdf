//! A skill's installed packages: where they are kept, and how a call comes to see them.

mod browser;
mod imports;
mod install;
mod npm;
mod python;
mod python_fetch;
mod registry;
mod shelf;
mod source_build;
mod step;
mod undeclared;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use skillcell_contract::folders::{make_folder, names_in};
use skillcell_contract::text::hex;
use skillcell_contract::{Dependencies, Ecosystem, Error, Result, Stamp};
use skillcell_policy::Scope;
use skillcell_sandbox::{Access, Node};

use crate::Interpreters;
use crate::programs::Programs;
use browser::Browser;
pub use imports::{UndeclaredImport, undeclared_imports};
use install::Installation;
pub(crate) use install::install;
use shelf::read_record;
pub use shelf::remove_environments;
pub(crate) use undeclared::{missing_module_hint, undeclared_package};

const FORMAT_VERSION: u32 = 1;
/// Written last, so an environment without it was interrupted.
const RECORD: &str = "environment.json";

/// Named after all that goes into it. Cells can write only in the folders inside, and only while it is installed.
#[derive(Clone)]
pub struct Environment {
    pub folder: PathBuf,
    /// `None` until it is installed.
    pub record: Option<Record>,
    /// The host's, for each ecosystem in use.
    interpreters: BTreeMap<Ecosystem, PathBuf>,
    runtime: Option<PathBuf>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Record {
    format: u32,
    /// Each with its exact version, as `--with` takes it.
    pub packages: Vec<String>,
    browser: Option<Browser>,
    /// An optional package was left out, because its script could not reach one of these.
    refused_hosts: Vec<String>,
    #[serde(skip)]
    _in_use: Option<Arc<std::fs::File>>,
}

impl Environment {
    /// `None` for a skill with nothing to install. `runtime` is its own Python or Node, if it runs in one.
    pub(crate) fn find(scope: &Scope<'_>, known: &Interpreters, runtime: Option<&Path>) -> Result<Option<Self>> {
        let Scope { contract, packages, .. } = scope;
        let declared = &contract.dependencies;
        if packages.is_empty() && declared.setup.is_empty() {
            return Ok(None);
        }
        npm::check_shipped(scope)?;
        let own = Ecosystem::of(contract.runtime.kind);
        let (mut interpreters, mut digest) = (BTreeMap::new(), Sha256::new());
        for (ecosystem, usual) in [(Ecosystem::Npm, "node"), (Ecosystem::Python, "python3")] {
            if packages.iter().any(|package| package.ecosystem == ecosystem) {
                let interpreter = match runtime.filter(|_| own == Some(ecosystem)) {
                    Some(runtime) => runtime.to_owned(),
                    None => known.locate(usual, &scope.skill_folder)?,
                };
                digest.update(format!(
                    "{:?} {}",
                    interpreter.canonicalize().ok(),
                    series(&interpreter, ecosystem, known)?
                ));
                interpreters.insert(ecosystem, interpreter);
            }
        }
        let Dependencies { python, npm_overrides, setup, .. } = declared;
        for package in packages.iter().chain(&python.constraints) {
            digest.update(serde_json::json!([package, package.hashes, package.is_optional]).to_string());
        }
        let options =
            (&python.indexes, &python.link_pages, python.replaces_registry, python.no_index, python.prereleases);
        let counts = (packages.len(), declared.packages.is_empty());
        digest.update(serde_json::json!([FORMAT_VERSION, counts, options, npm_overrides, setup]).to_string());
        let archives = declared.archives.iter().map(|(_, file)| file).chain(&python.vendored);
        for file in archives.chain(&declared.npm_lock).chain(&declared.setup_files) {
            digest.update(content_digest(scope, known, file)?);
        }

        let shelf = shelf::place(scope.surroundings.state(), &contract.name, &contract.source());
        loop {
            let folder = shelf.join(short_hex(&digest.clone().finalize()));
            let record = read_record(&folder);
            let is_granted =
                |host: &&String| host.parse().is_ok_and(|it| scope.reach.hosts.iter().any(|own| own.includes(&it)));
            // With that host, more can be installed than this one has.
            match record.iter().flat_map(|record| &record.refused_hosts).find(is_granted) {
                Some(host) => digest.update(host),
                None => return Ok(Some(Self { record, folder, interpreters, runtime: runtime.map(Path::to_owned) })),
            }
        }
    }

    /// Also false once it has been deleted.
    pub(crate) fn is_installed(&self) -> bool {
        self.record.is_some() && self.folder.join(RECORD).exists()
    }

    /// The interpreter that finds its Python packages. Install scripts could change it, so only a cell may run it.
    pub(crate) fn python(&self) -> Option<PathBuf> {
        self.interpreters.contains_key(&Ecosystem::Python).then(|| self.virtual_environment().join("bin/python3"))
    }

    fn virtual_environment(&self) -> PathBuf {
        self.folder.join("python")
    }

    fn npm_project(&self) -> PathBuf {
        self.folder.join("node")
    }

    /// What `setup` can write.
    fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    pub(crate) fn add_to(&self, programs: &mut Programs<'_>) -> Result<()> {
        programs.view.add(&self.folder, Node::Host { access: Access::RUN, is_folder: true });
        programs.add_starters();
        programs.awaits_packages = self.record.is_none();
        if !programs.scope.contract.dependencies.setup.is_empty() {
            programs.own_folders.push(self.data().join("bin"));
            programs.environment.push(("SKILL_ENV", self.data().into()));
        }
        for (ecosystem, interpreter) in &self.interpreters {
            programs.add_interpreter(&interpreter.to_string_lossy())?;
            match ecosystem {
                Ecosystem::Npm => self.add_node_modules(programs),
                Ecosystem::Python => programs.own_folders.push(self.virtual_environment().join("bin")),
            }
        }
        let browser = self.record.as_ref().and_then(|record| record.browser.as_ref());
        browser.map_or(Ok(()), |browser| browser.add_to(self, programs))
    }

    /// Both of Node's module systems look in every folder above a module, and the cell's root is ours.
    fn add_node_modules(&self, programs: &mut Programs<'_>) {
        let (modules, scope) = (self.npm_project().join("node_modules"), programs.scope);
        programs.own_folders.push(modules.join(".bin"));
        programs.view.add("/node_modules", Node::Link(modules));
        // A granted project around the skill would come first, with other versions.
        for nearer in scope.skill_folder.ancestors().skip(1).map(|folder| folder.join("node_modules")) {
            let shadows = || scope.packages.iter().any(|package| nearer.join(&package.name).exists());
            if programs.view.host_access(&nearer).is_some() && shadows() {
                programs.view.add(&nearer, Node::Hidden { is_folder: !nearer.is_symlink() });
            }
        }
    }
}

/// The part of an interpreter's version that compiled packages depend on.
fn series(interpreter: &Path, ecosystem: Ecosystem, known: &Interpreters) -> Result<String> {
    let version = known.version(interpreter)?;
    Ok(match ecosystem {
        Ecosystem::Npm => version.major.to_string(),
        Ecosystem::Python => format!("{}.{}", version.major, version.minor),
    })
}

/// A large file's is remembered by its stamp, since every call asks.
fn content_digest(scope: &Scope<'_>, known: &Interpreters, name: &Path) -> Result<Vec<u8>> {
    const SMALL_BYTES: u64 = 64 << 10;
    let file = scope.skill_folder.join(name).metadata().ok().filter(|file| file.len() > SMALL_BYTES);
    let stamp = file.as_ref().map(Stamp::of).filter(|stamp| stamp.is_settled(SystemTime::now()));
    let cache = known.compiled("digests");
    let entry = stamp.map(|stamp| cache.join(short_hex(&Sha256::digest(format!("{stamp:?}")))));
    if let Some(kept) = entry.as_ref().and_then(|entry| std::fs::read(entry).ok()).filter(|kept| kept.len() == 32) {
        return Ok(kept);
    }
    let digest = Sha256::digest(read_skill_file(scope, name)?).to_vec();
    // Without the entry, the next call only reads the file again.
    let _ = entry.map(|entry| make_folder(&cache).and_then(|()| std::fs::write(entry, &digest)));
    Ok(digest)
}

fn read_skill_file(scope: &Scope<'_>, name: &Path) -> Result<std::borrow::Cow<'static, [u8]>> {
    let contents = scope.contract.files.read(name, usize::MAX);
    contents.map_err(|error| Error::unexpected(format_args!("read the skill's {}", name.display()), error))
}

/// The real path of something that a cell may have written, unless a link leads it out of `folder`.
fn inside(folder: &Path, path: impl AsRef<Path>) -> Option<PathBuf> {
    folder.join(path).canonicalize().ok().filter(|real| real.starts_with(folder))
}

/// A regular file that a cell may have written.
fn read_inside(folder: &Path, path: impl AsRef<Path>) -> Option<String> {
    const MAX_BYTES: u64 = 64 << 20;
    let mut text = String::new();
    let file = std::fs::File::open(inside(folder, path).filter(|real| real.is_file())?).ok()?;
    file.take(MAX_BYTES).read_to_string(&mut text).ok().map(|_| text)
}

fn short_hex(digest: &[u8]) -> String {
    hex(&digest[..10])
}
