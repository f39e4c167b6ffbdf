//! Brings programs into a cell, each with the files that it needs and no more of the host.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use skillcell_contract::{ANY_PROGRAM, Result, RuntimeKind, Shebang};
use skillcell_policy::{Scope, search_path};
use skillcell_sandbox::{Access, Node, OWN_FOLDER, PROGRAM_FOLDERS, Resolved, View, resolve};

use crate::Interpreters;
use crate::interpreter::{head, on_path};

/// How `system()`, `execSync` and `#!` lines start an allowed program. They can start no other.
const STARTERS: [&str; 2] = ["/bin/sh", "/usr/bin/env"];

/// What a program's launcher script takes for granted.
const SHELL_UTILITIES: &[&str] = &[
    "basename", "cat", "cut", "dirname", "expr", "getconf", "grep", "head", "id", "ls", "mkdir", "mktemp", "readlink",
    "realpath", "rm", "sed", "tr", "uname",
];

/// Where the system's programs keep their parts.
const SYSTEM_FOLDERS: &[&str] = &[
    "/lib",
    "/sbin",
    "/usr/include",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local/include",
    "/usr/local/lib",
    "/usr/local/libexec",
    "/usr/local/share",
    "/usr/sbin",
    "/usr/share",
];

/// Settings and data that packaged programs keep outside `/usr`. A list, because much else in `/etc` is secret.
const SETTINGS: &[(&str, &[&str])] = &[
    ("convert", &["/etc/ImageMagick-6", "/etc/ImageMagick-7"]),
    ("file", &["/etc/magic"]),
    ("gs", &["/etc/ghostscript", "/var/lib/ghostscript"]),
    ("libreoffice", LIBREOFFICE),
    ("magick", &["/etc/ImageMagick-7"]),
    ("perl", &["/etc/perl"]),
    ("soffice", LIBREOFFICE),
];
const LIBREOFFICE: &[&str] = &["/etc/libreoffice", "/etc/papersize", "/var/lib/libreoffice", "/var/spool/libreoffice"];

pub(crate) struct Programs<'a> {
    pub scope: &'a Scope<'a>,
    interpreters: &'a Interpreters,
    pub view: View,
    /// As they were found, before following links.
    pub allowed: Vec<PathBuf>,
    /// Of two with one name, the later counts.
    pub environment: Vec<(&'static str, OsString)>,
    /// The folders of the skill's own programs and its packages', which come first on `PATH`.
    pub own_folders: Vec<PathBuf>,
    /// Whether a program that is nowhere may yet come with a package.
    pub awaits_packages: bool,
}

impl<'a> Programs<'a> {
    pub fn new(scope: &'a Scope<'a>, interpreters: &'a Interpreters) -> Self {
        let (allowed, environment, own_folders, awaits_packages) = Default::default();
        Self { scope, interpreters, view: scope.view.clone(), allowed, environment, own_folders, awaits_packages }
    }

    pub fn add_interpreter(&mut self, name: &str) -> Result<PathBuf> {
        let found = self.interpreters.locate(name, &self.scope.skill_folder)?;
        self.add_installed(&found);
        if name.rsplit('/').next().and_then(RuntimeKind::of_interpreter) == Some(RuntimeKind::Python) {
            // `ctypes.util.find_library` asks it.
            self.add(Path::new("/sbin/ldconfig"), Access::RUN);
        }
        // A virtual environment has its packages beside it, and the standard library where it came from.
        let settings = found.ancestors().nth(2).map(|prefix| prefix.join("pyvenv.cfg"));
        if let Some((Ok(text), settings)) = settings.map(|settings| (std::fs::read_to_string(&settings), settings)) {
            self.add(&settings, Access::READ);
            let base = text.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == "home");
            base.into_iter().for_each(|(_, folder)| drop(self.add_prefix(Path::new(folder.trim()))));
        }
        Ok(found)
    }

    pub fn add_starters(&mut self) {
        for starter in STARTERS {
            self.add(Path::new(starter), Access::RUN);
        }
    }

    /// Puts the skill's `binaryPaths` on `PATH`, with the interpreters of those that are scripts.
    pub fn add_bundled(&mut self) -> Result<()> {
        for (name, file) in &self.scope.contract.binary_paths {
            let (file, links) = (self.scope.skill_folder.join(file), Path::new(OWN_FOLDER).join("bin"));
            // In its own place where that works, since a script finds its neighbours by `$0`.
            let folder =
                file.parent().filter(|folder| file.ends_with(name) && fits_on_path(folder)).map(Path::to_owned);
            if folder.is_none() {
                self.view.add(links.join(name), Node::Link(file.clone()));
            }
            self.own_folders.push(folder.unwrap_or(links));
            self.add_starters();
            // By name, as `allowedCommands` has them, and not by whatever path the skill gives.
            let shebang = Shebang::parse(&head(&file)).filter(|line| on_path(line.name().as_ref()).is_some());
            if let Some(shebang) = shebang {
                let is_system = PROGRAM_FOLDERS
                    .iter()
                    .any(|bin| Path::new(bin).join(shebang.name()) == Path::new(&shebang.interpreter));
                self.add_command(if is_system { &shebang.interpreter } else { shebang.name() })?;
            }
        }
        Ok(())
    }

    /// Only a cell starts these, so none is asked anything.
    fn own_program(&self, name: &str) -> Option<PathBuf> {
        let bundled = self.scope.contract.binary_paths.get(name).map(|file| self.scope.skill_folder.join(file));
        let mut places = self.own_folders.iter().filter(|_| !name.contains('/')).map(|folder| folder.join(name));
        let awaited = || self.awaits_packages && on_path(name.as_ref()).is_none();
        bundled.or_else(|| places.find(|path| path.symlink_metadata().is_ok() || awaited()))
    }

    pub fn add_command(&mut self, name: &str) -> Result<PathBuf> {
        self.add_starters();
        if name == ANY_PROGRAM {
            self.add_system_programs();
            return Ok(PathBuf::new());
        }
        let short_name = name.rsplit('/').next().unwrap_or(name);
        if RuntimeKind::of_interpreter(short_name).is_some() {
            return self.add_interpreter(name);
        }
        if let Some(own) = self.own_program(name) {
            return Ok(own);
        }
        let found = self.interpreters.locate(name, &self.scope.skill_folder)?;
        if self.allowed.contains(&found) {
            return Ok(found);
        }
        let (real, libraries) = self.add_installed(&found);
        if let (Some(_), Ok(link)) = (real.parent().filter(|folder| *folder == "/usr/sbin"), resolve("/sbin".as_ref()))
        {
            self.view.add_trail(&link);
        }
        // A project's own `bin` may be on PATH, and then its `lib` is the user's code rather than a package's.
        libraries.iter().try_for_each(|folder| self.scope.hide_credentials(folder, &mut self.view))?;
        self.add_helpers(short_name, &real);
        self.add_settings(short_name);
        if let Some(shebang) = Shebang::parse(&head(&real)) {
            self.add_command(&shebang.interpreter)?;
            if RuntimeKind::of_interpreter(shebang.name()) == Some(RuntimeKind::Shell) {
                SHELL_UTILITIES
                    .iter()
                    .filter_map(|name| on_path(name.as_ref()))
                    .for_each(|path| drop(self.add(&path, Access::RUN)));
            }
        }
        Ok(found)
    }

    /// With the user's interpreters, and whatever is in a workspace that it could copy a program to anyway.
    fn add_system_programs(&mut self) {
        for folder in PROGRAM_FOLDERS.iter().chain(SYSTEM_FOLDERS) {
            self.add(Path::new(folder), Access::RUN);
        }
        let configured = SETTINGS.iter().map(|(name, _)| *name).chain(["chromium", "git"]);
        configured.for_each(|name| self.add_settings(name));
        // One that is missing or broken matters only to a script that starts it.
        for (name, companions) in [("python3", &["python"][..]), ("node", &["npm", "npx"])] {
            let Ok(found) = self.add_interpreter(name) else { continue };
            companions.iter().for_each(|name| drop(self.add(&found.with_file_name(name), Access::RUN)));
            // Instructions say `python`, which Debian does not have.
            if name == "python3" && !found.with_file_name("python").exists() {
                let links = Path::new(OWN_FOLDER).join("bin");
                self.view.add(links.join("python"), Node::Link(found));
                self.own_folders.push(links);
            }
        }
        let workspace = self.scope.surroundings.folder();
        if self.view.is_writable(workspace) {
            self.view.add(workspace, Node::Host { access: Access::RUN, is_folder: true });
        }
    }

    /// The skill's own folders, those of the allowed programs in the host's order, and then the system's.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let host = search_path();
        let mut folders: Vec<&Path> = self.allowed.iter().filter_map(|program| program.parent()).collect();
        // One that is not on the host's PATH was behind a shim, which comes first there.
        folders.sort_by_key(|folder| host.iter().position(|on_host| on_host == folder));
        let mut unique: Vec<PathBuf> = Vec::new();
        for folder in
            self.own_folders.iter().map(PathBuf::as_path).chain(folders).chain(PROGRAM_FOLDERS.iter().map(Path::new))
        {
            if fits_on_path(folder) && !unique.iter().any(|known| known == folder) {
                unique.push(folder.to_owned());
            }
        }
        unique
    }

    /// Returns the real path, and the folders that it brought in.
    fn add_installed(&mut self, found: &Path) -> (PathBuf, Vec<PathBuf>) {
        self.allowed.push(found.to_owned());
        let real = self.add(found, Access::RUN).unwrap_or_else(|| found.to_owned());
        let libraries =
            [found, &real].into_iter().filter_map(Path::parent).flat_map(|bin| self.add_prefix(bin)).collect();
        (real, libraries)
    }

    /// The libraries and data beside a `bin` folder. Not the whole prefix, which may hold tokens or a project.
    /// Returns the folders that are new to the view.
    fn add_prefix(&mut self, bin: &Path) -> Vec<PathBuf> {
        let Some(prefix) = bin.parent().filter(|_| bin.ends_with("bin")) else { return Vec::new() };
        let home = self.scope.surroundings.home();
        let parts: &[&str] = match prefix.to_str() {
            Some("/usr" | "/usr/local") => &[],
            _ if home.starts_with(prefix) => &[],
            _ if prefix == home.join(".local") => &["lib"],
            _ => &["lib", "lib64", "share", "ssl/cert.pem", "ssl/cacert.pem", "ssl/openssl.cnf"],
        };
        let mut added = Vec::new();
        for part in parts.iter().filter_map(|part| existing(&prefix.join(part))) {
            added.extend((part.is_folder() && self.view.get(&part.path).is_none()).then(|| part.path.clone()));
            self.view.add_host(&part, Access::READ);
        }
        added
    }

    /// The programs that are part of this one, such as `git-core`.
    fn add_helpers(&mut self, name: &str, real: &Path) {
        let folder = real.parent().unwrap_or(real);
        if let Some(prefix) = folder
            .parent()
            .filter(|prefix| folder.ends_with("bin") && !self.scope.surroundings.home().starts_with(prefix))
        {
            for place in ["lib", "libexec"] {
                self.add(&prefix.join(place).join(name), Access::RUN);
                self.add(&prefix.join(place).join(format!("{name}-core")), Access::RUN);
            }
        }
        let is_package = |package: &&Path| match package.parent().and_then(Path::to_str) {
            Some("/usr/lib" | "/usr/lib64" | "/usr/libexec") => true,
            Some("/opt") => !folder.ends_with("bin"),
            _ => false,
        };
        folder.ancestors().find(is_package).into_iter().for_each(|package| drop(self.add(package, Access::RUN)));
    }

    fn add_settings(&mut self, name: &str) {
        let paths = SETTINGS.iter().filter(|(program, _)| *program == name).flat_map(|(_, paths)| *paths);
        paths.for_each(|path| drop(self.add(Path::new(path), Access::READ)));
        let (path, text) = match name {
            // Other users' files have no owner in the cell, and a repository's config can do no more than the skill.
            "git" => {
                // Without optional locks, `git status` does not try to write.
                self.environment
                    .extend([("GIT_CONFIG_SYSTEM", "/etc/gitconfig".into()), ("GIT_OPTIONAL_LOCKS", "0".into())]);
                ("/etc/gitconfig", "[safe]\n\tdirectory = *\n")
            }
            // Chromium's own sandbox needs user namespaces, which the cell denies. Debian's launcher reads this.
            "chromium" => ("/etc/chromium.d/skillcell", "CHROMIUM_FLAGS=\"$CHROMIUM_FLAGS --no-sandbox\"\n"),
            _ => return,
        };
        self.view.add(path, Node::File(text.as_bytes().into()));
    }

    /// Adds a path if it exists, and returns the real one.
    pub fn add(&mut self, path: &Path, access: Access) -> Option<PathBuf> {
        let resolved = existing(path)?;
        self.view.add_host(&resolved, access);
        Some(resolved.path)
    }
}

fn fits_on_path(folder: &Path) -> bool {
    !folder.as_os_str().as_encoded_bytes().contains(&b':')
}

/// One `stat` settles the many paths that are absent.
fn existing(path: &Path) -> Option<Resolved> {
    path.exists().then(|| resolve(path).ok())?
}
