//! Puts a browser where Playwright and Puppeteer look for theirs.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillcell_contract::Result;
use skillcell_sandbox::Node;

use super::install::on_disk;
use super::{Environment, inside, names_in, read_inside};
use crate::interpreter::on_path;
use crate::programs::Programs;

const DRIVERS: [&str; 3] = ["npm:playwright-core@", "npm:puppeteer-core@", "pypi:playwright=="];
const SYSTEM_NAMES: [&str; 4] = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
/// Chromium's own sandbox needs user namespaces, which the cell denies. Its calls home would be the skill's violations,
/// as would its writes to the user's own settings.
const LAUNCHER: &str = r#"#!/bin/sh
export XDG_CONFIG_HOME="${XDG_CONFIG_HOME:-${TMPDIR:-/tmp}}"
off=NetworkTimeServiceQuerying
for word; do
  shift
  case $word in --disable-features=*) off=$off,${word#*=} ;; *) set -- "$@" "$word" ;; esac
done
exec /.skillcell/chromium --no-sandbox --disable-background-networking --component-updater=url-source=about:blank \
  --disable-features="$off" "$@"
"#;
const LINKED_BROWSERS: &str = "/.skillcell/browsers";
/// Where one version of Playwright or another expects the program, in a browser's folder.
const PLAYWRIGHT_PLACES: [&str; 4] = [
    "chrome-linux/chrome",
    "chrome-linux/headless_shell",
    "chrome-linux64/chrome",
    "chrome-headless-shell-linux64/chrome-headless-shell",
];

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Browser {
    /// The program that `setup` installed. Without one it is the system's, as found for each call.
    own: Option<PathBuf>,
    /// The folders that Playwright expects, such as `chromium-1200`. `None` if `setup` made the real ones.
    playwright_folders: Option<Vec<String>>,
}

impl Browser {
    /// The variables that send their own installers into the environment.
    pub fn download_places(environment: &Environment) -> [(&'static str, OsString); 3] {
        [
            ("PLAYWRIGHT_BROWSERS_PATH", environment.data().join("playwright").into()),
            ("PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS", "1".into()),
            ("PUPPETEER_CACHE_DIR", environment.data().join("puppeteer").into()),
        ]
    }

    /// `None` unless one of the installed `packages` drives a browser.
    pub fn prepare(environment: &Environment, packages: &[String]) -> Result<Option<Self>> {
        if !packages.iter().any(|package| DRIVERS.iter().any(|driver| package.starts_with(driver))) {
            return Ok(None);
        }
        let launcher = environment.folder.join("browser");
        let file = std::fs::File::options().write(true).create_new(true).mode(0o700).open(&launcher);
        file.and_then(|mut file| file.write_all(LAUNCHER.as_bytes())).map_err(on_disk(&launcher))?;

        let data = environment.data();
        let own = ["bin/chromium", "puppeteer/chrome/*/*/chrome", "puppeteer/*/*/*/chrome-headless-shell"];
        let own = own.iter().flat_map(|pattern| matches(&data, pattern)).find(|program| program.is_file());
        let lists = [
            "node/node_modules/playwright-core/browsers.json",
            "node/node_modules/*/node_modules/playwright-core/browsers.json",
            "python/lib/*/site-packages/playwright/driver/package/browsers.json",
        ];
        let lists = lists.iter().flat_map(|pattern| matches(&environment.folder, pattern));
        let folders =
            lists.filter_map(|list| read_inside(&environment.folder, list)).flat_map(|list| chromium_folders(&list));
        Ok(Some(Self {
            own,
            playwright_folders: matches(&data, "playwright/*/INSTALLATION_COMPLETE")
                .is_empty()
                .then(|| folders.collect()),
        }))
    }

    pub fn add_to(&self, environment: &Environment, programs: &mut Programs<'_>) -> Result<()> {
        let launcher = environment.folder.join("browser");
        let system = || SYSTEM_NAMES.iter().find(|name| on_path(name.as_ref()).is_some());
        let program = match &self.own {
            Some(own) => Some(own.clone()),
            // With none, only a launch fails: a skill may drive a browser that runs elsewhere.
            None => system().map(|name| programs.add_command(name)).transpose()?,
        };
        program.into_iter().for_each(|program| programs.view.add("/.skillcell/chromium", Node::Link(program)));
        programs.environment.extend(Self::download_places(environment));
        programs.environment.push(("PUPPETEER_EXECUTABLE_PATH", launcher.clone().into()));
        let Some(folders) = &self.playwright_folders else { return Ok(()) };
        programs.environment.push(("PLAYWRIGHT_BROWSERS_PATH", LINKED_BROWSERS.into()));
        for (folder, place) in folders.iter().flat_map(|folder| PLAYWRIGHT_PLACES.map(|place| (folder, place))) {
            programs.view.add(Path::new(LINKED_BROWSERS).join(folder).join(place), Node::Link(launcher.clone()));
        }
        Ok(())
    }
}

fn chromium_folders(list: &str) -> Vec<String> {
    let list: Value = serde_json::from_str(list).unwrap_or_default();
    let folder = |browser: &Value| {
        let name = browser["name"].as_str().filter(|name| ["chromium", "chromium-headless-shell"].contains(name))?;
        Some(format!("{}-{}", name.replace('-', "_"), browser["revision"].as_str()?.parse::<u32>().ok()?))
    };
    list["browsers"].as_array().into_iter().flatten().filter_map(folder).take(2).collect()
}

/// The paths inside `root` that fit a pattern whose steps are names or `*`.
fn matches(root: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![root.to_owned()], |folders, step| {
        let names = |folder: &PathBuf| if step == "*" { names_in(folder) } else { vec![step.to_owned()] };
        let below = |folder: &PathBuf| {
            names(folder).iter().filter_map(|name| inside(root, folder.join(name))).collect::<Vec<_>>()
        };
        folders.iter().flat_map(below).collect()
    })
}
