//! The user's settings for pip and for uv. Whichever tool installs follows the other's if its own name no index.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use skillcell_contract::{Mask, PythonOptions, Result};
use toml::{Table, Value};
use url::Url;

use super::{Registry, invalid, local_path, read_settings, variable, variables};

const PUBLIC: &str = "https://pypi.org/simple";
const PUBLIC_FILES: &str = "https://files.pythonhosted.org";
const PUBLIC_HOSTS: [&str; 4] = ["pypi.org", "test.pypi.org", "pypi.python.org", "files.pythonhosted.org"];
/// Besides indexes and certificates. Others say where to install, or name programs to run.
const PIP_PASSED: &[&str] = &["default-timeout", "retries", "timeout", "uploaded-prior-to"];
const UV_PASSED: &[&str] =
    &["exclude-newer", "http-retries", "http-timeout", "index-strategy", "offline", "prerelease"];

pub(in crate::packages) struct PythonSettings {
    pub registry: Registry,
    /// Lines of a requirements file, which both tools read. Credentials are in the URLs.
    pub options: Vec<String>,
}

/// By the long names of the tool's options. A list is words with white space between them.
type Settings = BTreeMap<String, String>;

impl PythonSettings {
    pub fn read(interpreter: &Path, for_uv: bool, skills: &PythonOptions) -> Result<Self> {
        let (pip, uv) = (pip_settings(interpreter)?, uv_settings()?);
        let names_places = |settings: &Settings| {
            ["index-url", "extra-index-url", "find-links", "no-index"].iter().any(|key| settings.contains_key(*key))
        };
        let follows_uv = names_places(&uv) && (for_uv || !names_places(&pip));
        let places = if follows_uv { &uv } else { &pip };
        let words = |key: &str| places.get(key).map_or("", String::as_str).split_whitespace();

        let (mut registry, mut options) = (Registry::new()?, Vec::new());
        let netrc = read_settings(&local_path(&variable("NETRC").unwrap_or_else(|| "~/.netrc".into())))?;
        let has_index =
            !words("no-index").any(|word| ["1", "true", "yes", "on", "y", "t"].contains(&&*word.to_lowercase()));
        let main = [("--index-url", words("index-url").next().unwrap_or(PUBLIC))];
        let indexes = main.into_iter().chain(words("extra-index-url").map(|url| ("--extra-index-url", url)));
        let mut own = skills.indexes.clone();
        let mut users = Vec::new();
        for (option, place) in indexes.filter(|_| has_index).chain(words("find-links").map(|it| ("--find-links", it))) {
            let url = registry.admit(&with_login(place, &netrc))?;
            if url.is_none() && option == "--index-url" {
                return Err(invalid("the index's URL", format_args!("there is no {place}")));
            }
            let Some(url) = url else { continue };
            if option == "--find-links" {
                options.push(format!("{option} {url}"));
                continue;
            }
            // A skill that names one of the user's indexes gets it as the user has it, with its login.
            own.iter_mut().filter(|own| is_same_index(own, &url)).for_each(|own| *own = url.to_string());
            users.push(url.to_string());
        }
        // uv takes a package from the first extra index that has it, and only then from the main one.
        let main = users.len().min(1);
        users.rotate_left(main);
        own.extend(users.into_iter().filter(|_| !skills.replaces_registry));
        let main = own.pop().filter(|_| has_index);
        options.extend(main.map(|url| format!("--index-url {url}")));
        options.extend(own.iter().filter(|_| has_index).map(|url| format!("--extra-index-url {url}")));
        // Mirrors often link to it too.
        if has_index {
            drop(registry.admit(PUBLIC_FILES)?)
        } else {
            options.push("--no-index".into())
        }

        let insecure = Some(words("trusted-host").collect::<Vec<_>>().join(" ")).filter(|hosts| !hosts.is_empty());
        let values = [pip.get("client-cert").map(|path| registry.admit_file(path)), insecure];
        let (names, own, prefix, passed) = match for_uv {
            true => (["SSL_CLIENT_CERT", "UV_INSECURE_HOST"], &uv, "UV_", UV_PASSED),
            false => (["PIP_CLIENT_CERT", "PIP_TRUSTED_HOST"], &pip, "PIP_", PIP_PASSED),
        };
        let named = names.into_iter().zip(values).filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let passed = own.iter().filter(|(key, _)| passed.contains(&key.as_str()));
        let passed = passed.map(|(key, value)| (format!("{prefix}{}", shouted(key)), value.clone()));
        registry.variables = named.chain(passed).collect();
        registry.authorities = pip.get("cert").map(|path| local_path(path)).filter(|path| path.is_file());
        Ok(Self { registry, options })
    }
}

fn is_same_index(text: &str, url: &Url) -> bool {
    let place = |url: &Url| (url.origin(), url.path().trim_end_matches('/').to_owned());
    Url::parse(text).is_ok_and(|other| place(&other) == place(url))
}

fn shouted(name: &str) -> String {
    name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn from_variables(prefix: &str) -> Settings {
    variables(prefix).map(|(key, value)| (key.to_lowercase().replace('_', "-"), value)).collect()
}

/// The system's, and then the user's.
fn settings_files(name: &str) -> (Vec<PathBuf>, PathBuf) {
    let system = variable("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".into());
    let own = local_path(&variable("XDG_CONFIG_HOME").unwrap_or_else(|| "~/.config".into()));
    (std::env::split_paths(&system).map(|folder| folder.join(name)).collect(), own.join(name))
}

fn pip_settings(interpreter: &Path) -> Result<Settings> {
    let named = variable("PIP_CONFIG_FILE").map(|path| local_path(&path));
    let (mut files, own) = settings_files("pip/pip.conf");
    files.push("/etc/pip.conf".into());
    if !named.as_ref().is_some_and(|file| file.exists()) {
        files.extend([local_path("~/.pip/pip.conf"), own]);
    }
    files.extend(interpreter.ancestors().nth(2).map(|prefix| prefix.join("pip.conf")).into_iter().chain(named.clone()));
    let mut entries = Vec::new();
    for file in files.iter().filter(|_| named.as_deref() != Some("/dev/null".as_ref())) {
        entries.extend(ini_entries(&read_settings(file)?).map_err(|cause| invalid(file.display(), cause))?);
    }
    let section = |wanted| entries.iter().filter(move |[section, _, value]| section == wanted && !value.is_empty());
    let from_files =
        section("global").chain(section("install")).map(|[_, key, value]| (key.clone(), value.trim().to_owned()));
    Ok(from_files.chain(from_variables("PIP_")).collect())
}

/// Each section, key and value, as Python's `configparser` reads them.
fn ini_entries(text: &str) -> Result<Vec<[String; 3]>, String> {
    let (mut entries, mut section, mut key_indent): (Vec<[String; 3]>, _, _) = (Vec::new(), None, usize::MAX);
    for (index, whole) in text.lines().enumerate() {
        let (line, indent) = (whole.trim(), whole.len() - whole.trim_start().len());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some([_, _, value]) = entries.last_mut().filter(|_| indent > key_indent) {
            *value += &format!(" {line}");
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            (section, key_indent) = (Some(name), usize::MAX);
        } else if let (Some(section), Some((key, value))) = (section, line.split_once(['=', ':'])) {
            let key = key.trim().trim_start_matches('-').to_lowercase().replace('_', "-");
            entries.push([section.to_owned(), key, value.trim().to_owned()]);
            key_indent = indent;
        } else {
            return Err(format!("line {} is not `key = value` under a `[section]`", index + 1));
        }
    }
    Ok(entries)
}

/// In pip's words.
fn uv_settings() -> Result<Settings> {
    let (mut system, own) = settings_files("uv/uv.toml");
    system.push("/etc/uv/uv.toml".into());
    let files: Vec<PathBuf> = match (variable("UV_CONFIG_FILE"), variable("UV_NO_CONFIG")) {
        (Some(named), _) => vec![local_path(&named)],
        (None, Some(value)) if !["0", "false"].contains(&value.as_str()) => Vec::new(),
        (None, _) => [own].into_iter().chain(system.into_iter().find(|file| file.exists())).collect(),
    };
    // The first value of a key counts, and lists grow.
    let mut settings = Settings::new();
    let mut add = |key: &str, value: String| {
        let key = match key {
            "default-index" => "index-url",
            "index" => "extra-index-url",
            "insecure-host" | "allow-insecure-host" => "trusted-host",
            key => key,
        };
        let is_list = ["extra-index-url", "find-links", "trusted-host"].contains(&key);
        settings
            .entry(key.to_owned())
            .and_modify(|all| all.extend(is_list.then(|| format!(" {value}"))))
            .or_insert(value);
    };
    for (key, value) in from_variables("UV_") {
        let named = |index: &str| match index.split_once('=').filter(|(name, _)| !name.contains('/')) {
            Some((name, url)) => with_named_login(name, url),
            None => index.to_owned(),
        };
        match key.as_str() {
            "index" | "default-index" => value.split_whitespace().for_each(|index| add(&key, named(index))),
            "find-links" => add(&key, value.replace(',', " ")),
            _ => add(&key, value),
        }
    }
    for file in files {
        let top: Table = toml::from_str(&read_settings(&file)?).map_err(|it| invalid(file.display(), it.message()))?;
        for (key, value) in top.get("pip").and_then(Value::as_table).into_iter().flatten().chain(&top) {
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let is = |name: &str| item.get(name).and_then(Value::as_bool) == Some(true);
                let text = |name: &str| item.get(name).and_then(Value::as_str).unwrap_or_default();
                match item {
                    Value::String(text) => add(key, text.clone()),
                    Value::Boolean(true) => add(key, "true".into()),
                    Value::Datetime(time) => add(key, time.to_string()),
                    Value::Table(_) if key == "index" && !is("explicit") => {
                        let key = if is("default") { "index-url" } else { key };
                        add(
                            if text("format") == "flat" { "find-links" } else { key },
                            with_named_login(text("name"), text("url")),
                        );
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(settings)
}

fn with_named_login(index: &str, url: &str) -> String {
    let [user, password] =
        ["USERNAME", "PASSWORD"].map(|part| variable(&format!("UV_INDEX_{}_{part}", shouted(index))));
    logged_in(url, &user.unwrap_or_default(), &password.unwrap_or_default())
}

/// The tools would give a `.netrc` entry to any port of its host, and `default` to any host at all.
fn with_login(url: &str, netrc: &str) -> String {
    let host = Url::parse(url).ok().and_then(|url| Some(url.host_str()?.to_owned())).unwrap_or_default();
    let entries = netrc_entries(netrc);
    let entry = |name: &str| entries.iter().find(|[machine, ..]| machine == name);
    let entry = entry(&host).or_else(|| entry("*").filter(|_| !PUBLIC_HOSTS.contains(&host.trim_end_matches('.'))));
    entry.map_or_else(|| url.to_owned(), |[_, user, password]| logged_in(url, user, password))
}

/// Each machine, login and password. The machine of `default` is `*`.
fn netrc_entries(netrc: &str) -> Vec<[String; 3]> {
    let (mut entries, mut keyword, mut lines) = (Vec::<[String; 3]>::new(), None::<String>, netrc.lines());
    while let Some(line) = lines.next() {
        let quoted = line.contains('"').then(|| shlex::split(line)).flatten();
        for word in quoted.unwrap_or_else(|| line.split_whitespace().map(String::from).collect()) {
            match (keyword.take().as_deref(), entries.last_mut()) {
                (Some("machine"), _) => entries.push([word.to_lowercase(), String::new(), String::new()]),
                (Some("login" | "user"), Some([_, user, _])) => *user = word,
                (Some("password"), Some([_, _, password])) => *password = word,
                (Some("macdef"), _) => _ = lines.find(|line| line.trim().is_empty()),
                (Some("account"), _) => {}
                _ if word.starts_with('#') => break,
                _ if word == "default" => entries.push(["*".into(), String::new(), String::new()]),
                _ => keyword = Some(word),
            }
        }
    }
    entries
}

/// Unless it has a password already.
fn logged_in(url: &str, user: &str, password: &str) -> String {
    match Url::parse(url) {
        Ok(mut url) if url.password().is_none() && url.has_host() && !password.is_empty() => {
            let _ = (url.set_username(&Mask::for_url(user)), url.set_password(Some(&Mask::for_url(password))));
            url.into()
        }
        _ => url.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_login_is_not_for_pypi_however_it_is_spelt() {
        let netrc = "default login me password secret";
        for url in
            [PUBLIC, "https://pypi.org/simple/", "https://PyPI.org.:443/simple", "https://pypi.python.org/simple"]
        {
            assert_eq!(with_login(url, netrc), url);
        }
        assert_eq!(with_login("https://own.test/simple", netrc), "https://me:secret@own.test/simple");
    }

    #[test]
    fn comments_and_macros_in_a_netrc_are_no_logins() {
        let netrc = "machine a.test login me password #1 # the old password was x\nmacdef init\nuser other\n\n\
            machine\n b.test account default login \"a b\" password c";
        assert_eq!(netrc_entries(netrc), [["a.test", "me", "#1"], ["b.test", "a b", "c"]]);
    }
}
