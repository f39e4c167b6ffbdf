//! The files by which a repository makes git run code.

use std::path::{Path, PathBuf};

use crate::Surroundings;
use crate::sensitive::name_of;

/// What `git init` and `git clone` write, as `section.key`. None of it names a program.
const PLAIN_SETTINGS: &[&str] = &[
    "branch.merge",
    "branch.remote",
    "core.bare",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.precomposeunicode",
    "core.repositoryformatversion",
    "core.symlinks",
    "extensions.objectformat",
    "extensions.refstorage",
    "remote.fetch",
    "remote.mirror",
    "remote.tagopt",
    "remote.url",
    "user.email",
    "user.name",
];

const MAX_CONFIG_FILES: usize = 32;
const MAX_CONFIG_BYTES: u64 = 1 << 20;

pub(crate) fn is_control_file(path: &Path) -> bool {
    match name_of(path) {
        b"hooks" | b"config" | b"config.worktree" | b"commondir" => path.parent().is_some_and(is_git_folder),
        // As a file or link, it sends git to another folder.
        b".git" => path.symlink_metadata().is_ok_and(|entry| !entry.is_dir()),
        _ => false,
    }
}

pub(crate) fn is_object_store(path: &Path) -> bool {
    name_of(path) == b"objects" && path.parent().is_some_and(is_git_folder)
}

fn is_git_folder(folder: &Path) -> bool {
    let has = |name| folder.join(name).symlink_metadata().is_ok();
    name_of(folder) == b".git" || has("HEAD") && (has("objects") || has("commondir"))
}

/// Whether a config file holds nothing but what a plain `init` or `clone` leaves.
pub(crate) fn is_plain_config(path: &Path) -> bool {
    // `ext::` and other transport helpers are programs.
    let is_plain = |setting: &Setting| {
        setting.is_simple && PLAIN_SETTINGS.contains(&setting.key.as_str()) && !setting.value.contains("::")
    };
    !path.is_symlink() && settings(path).is_some_and(|settings| settings.iter().all(is_plain))
}

/// For the `.git` or `commondir` that `git worktree add` leaves: the config of the repository that it sends git to.
pub(crate) fn config_behind_work_tree(pointer: &Path) -> Option<PathBuf> {
    let read = |file: &Path| {
        file.symlink_metadata().ok().filter(|file| file.is_file() && file.len() <= 4096)?;
        std::fs::read_to_string(file).ok()
    };
    let own = match name_of(pointer) {
        b".git" => pointer.with_file_name(read(pointer)?.strip_prefix("gitdir: ")?.strip_suffix('\n')?),
        _ => pointer.parent()?.to_owned(),
    };
    let is_direct = own.canonicalize().is_ok_and(|real| real == own) && !own.to_str()?.ends_with(char::is_whitespace);
    let all = own.parent().filter(|all| is_direct && is_git_folder(&own) && all.ends_with("worktrees"))?;
    (read(&own.join("commondir"))? == "../..\n").then(|| all.with_file_name("config"))
}

/// The other paths that a repository's config file hands control to.
pub(crate) fn delegates(config: &Path, surroundings: &Surroundings) -> Vec<PathBuf> {
    let git_folder = config.parent().unwrap_or(config);
    let work_tree = git_folder.parent().filter(|_| name_of(git_folder) == b".git").unwrap_or(git_folder);
    let mut found = Vec::new();
    let mut files = vec![config.to_owned()];
    for _ in 0..MAX_CONFIG_FILES {
        let Some(file) = files.pop() else { break };
        for Setting { key, value, .. } in
            settings(&file).into_iter().flatten().filter(|setting| !setting.value.is_empty())
        {
            let from = |folder: &Path| {
                if value.starts_with('~') { surroundings.absolute(&value) } else { folder.join(&value) }
            };
            match key.as_str() {
                "core.hookspath" => found.push(from(work_tree)),
                "include.path" | "includeif.path" => {
                    let included = from(file.parent().unwrap_or(&file));
                    files.push(included.clone());
                    found.push(included);
                }
                _ => {}
            }
        }
    }
    found
}

/// Where the repositories around `path` keep hooks and settings under other names.
pub(crate) fn delegates_around(path: &Path, surroundings: &Surroundings) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for git_folder in path.ancestors().map(|above| above.join(".git")).filter(|folder| folder.is_dir()) {
        let hooks = git_folder.join("hooks");
        let entries = hooks.read_dir().into_iter().flatten().flatten();
        found.extend(
            entries.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink())).map(|hook| hook.path()),
        );
        found.extend(delegates(&git_folder.join("config"), surroundings));
        found.extend(hooks.is_symlink().then_some(hooks));
    }
    found
}

struct Setting {
    /// `section.key`, in lower case.
    key: String,
    value: String,
    /// It has a line to itself, with no escape that git might read differently.
    is_simple: bool,
}

fn settings(path: &Path) -> Option<Vec<Setting>> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_CONFIG_BYTES)?;
    let bytes = std::fs::read(path).ok()?;
    let mut section = String::new();
    let mut settings = Vec::new();
    for whole in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().map(str::trim) {
        let mut is_quoted = false;
        let starts_comment = |c: char| {
            is_quoted ^= c == '"';
            !is_quoted && matches!(c, '#' | ';')
        };
        let mut line = whole.split(starts_comment).next()?.trim();
        let header = line.strip_prefix('[').and_then(|header| header.split_once(']'));
        if let Some((name, rest)) = header {
            (section, line) = (name.split([' ', '\t']).next()?.to_ascii_lowercase(), rest.trim());
        }
        let has_escape = whole.contains(['\\', '\r']);
        if !line.is_empty() || has_escape {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            let key = format!("{section}.{}", key.trim().to_ascii_lowercase());
            settings.push(Setting {
                key,
                value: value.trim().replace('"', ""),
                is_simple: header.is_none() && !has_escape,
            });
        }
    }
    Some(settings)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The file, and its keys and values as git reads them. It has none if git refuses it.
    fn ask_git(text: &str) -> (tempfile::NamedTempFile, Vec<(String, String)>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut git = std::process::Command::new("git");
        let output = git.args(["config", "--list", "-z", "--file"]).arg(file.path()).current_dir("/").output().unwrap();
        let listed = String::from_utf8(output.stdout).unwrap();
        let entries = listed.split_terminator('\0').filter(|_| output.status.success());
        let entries = entries.map(|entry| entry.split_once('\n').unwrap_or((entry, "")));
        (file, entries.map(|(key, value)| (key.into(), value.into())).collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(128) })]

        #[test]
        fn a_config_that_passes_for_plain_is_plain_to_git(
            text in r#"(\[(user|core|remote "a[\]#]?")\]\n?)((\[core\]|\[user\]|name = a|url = e:|bare|pager = b)([#";:\\\r ]|"":){0,2}\n?){0,3}"#,
        ) {
            let (file, entries) = ask_git(&text);
            for (key, value) in entries.into_iter().filter(|_| is_plain_config(file.path())) {
                let key = format!("{}.{}", key.split('.').next().unwrap(), key.rsplit('.').next().unwrap());
                prop_assert!(PLAIN_SETTINGS.contains(&key.as_str()) && !value.contains("::"), "{key} = {value}");
            }
        }

        #[test]
        fn a_folder_of_hooks_is_found_where_git_finds_it(
            text in r#"\x{feff}?(# a\n)?\[[cC]ore\]( |\r?\n\t?)hooks[pP]ath ?= ?(a|é b|"[ab #;]{1,3}"){1,2}( ?[#;] "c)?\r?\n"#,
        ) {
            let (file, entries) = ask_git(&text);
            prop_assert_eq!(Vec::from_iter(settings(file.path()).unwrap().into_iter().map(|it| (it.key, it.value))), entries);
        }
    }
}
