//! From a command's words to the program that it starts, past keywords, settings and programs such as `env`.

use super::shell::assignment;
use super::walk::Argument;

const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{"];

/// Programs that run another, each with its options that take a value. They can run skillcell just as well.
const WRAPPERS: [(&str, &[&str]); 13] = [
    ("builtin", &[]),
    ("command", &[]),
    ("env", &["-u", "--unset", "-C", "--chdir"]),
    ("exec", &["-a"]),
    ("nice", &["-n"]),
    ("nohup", &[]),
    ("setsid", &[]),
    ("stdbuf", &["-i", "-o", "-e"]),
    ("sudo", &["-u", "-g"]),
    ("time", &["-f", "-o"]),
    ("timeout", &["-s", "--signal", "-k", "--kill-after"]),
    ("xargs", &["-a", "-d", "-I", "-L", "-n", "-P"]),
    ("xvfb-run", &["-n", "-s"]),
];

/// These also provide packages, which is `exec`'s job. Each has the word that must follow it, if any.
const LAUNCHERS: [(&str, &str); 12] = [
    ("bunx", ""),
    ("conda", "run"),
    ("npm", "exec"),
    ("npx", ""),
    ("pdm", "run"),
    ("pipenv", "run"),
    ("pipx", "run"),
    ("pnpm", "dlx"),
    ("pnpm", "exec"),
    ("poetry", "run"),
    ("uv", "run"),
    ("uvx", ""),
];
const LAUNCHER_VALUES: [&str; 10] = [
    "--with",
    "--with-requirements",
    "--python",
    "-p",
    "--package",
    "--from",
    "--project",
    "--directory",
    "-n",
    "--env-file",
];
const LAUNCHER_NO_MATTER: [&str; 7] = ["--", "-y", "--yes", "-q", "--quiet", "--script", "--no-project"];

#[derive(Default)]
pub struct Launch<'a> {
    /// The program and its arguments.
    pub words: &'a [Argument],
    /// The same, from the first launcher if there is one.
    pub replaceable: &'a [Argument],
    /// Each `NAME=value` in front.
    pub settings: Vec<&'a Argument>,
    /// What a launcher was to install.
    pub packages: Vec<&'a str>,
    /// Where it is started, if not in the shell's folder.
    pub folder: Option<&'a Argument>,
    /// Whether something would be lost with the launchers.
    pub has_other_options: bool,
}

pub fn file_name(word: &Argument) -> &str {
    word.text.rsplit('/').next().unwrap_or_default()
}

impl<'a> Launch<'a> {
    pub fn read(mut words: &'a [Argument]) -> Self {
        let (mut launch, mut first_launcher) = (Self::default(), None);
        while let [word, rest @ ..] = words {
            let (name, next) = (file_name(word), rest.first().map_or("", |it| it.text.as_str()));
            let launcher = LAUNCHERS.iter().find(|(it, verb)| *it == name && (verb.is_empty() || *verb == next));
            words = match (launcher, WRAPPERS.iter().find(|(it, _)| *it == name)) {
                _ if assignment(&word.text).is_some() => {
                    launch.settings.push(word);
                    rest
                }
                _ if KEYWORDS.contains(&word.text.as_str()) => rest,
                _ if word.text == "function" => rest.get(1..).unwrap_or_default(),
                _ if name == "command" && next.eq_ignore_ascii_case("-v") => break,
                (Some((_, verb)), _) => {
                    first_launcher.get_or_insert(words);
                    launch.options(&rest[usize::from(!verb.is_empty())..], &LAUNCHER_VALUES, true)
                }
                (_, Some((_, with_value))) => {
                    launch.has_other_options |= first_launcher.is_some();
                    let rest = launch.options(rest, with_value, false);
                    rest.get(usize::from(name == "timeout")..).unwrap_or_default()
                }
                _ => break,
            };
        }
        Self { words, replaceable: first_launcher.unwrap_or(words), ..launch }
    }

    /// Returns the words after them.
    fn options(&mut self, mut words: &'a [Argument], with_value: &[&str], is_launcher: bool) -> &'a [Argument] {
        while let Some((word, rest)) = words.split_first().filter(|(word, _)| word.text.starts_with('-')) {
            let value = rest.first().filter(|_| with_value.contains(&word.text.as_str()));
            match (word.text.as_str(), value) {
                ("--with", Some(package)) if package.is_known => self.packages.push(&package.text),
                (option, _) => self.has_other_options |= is_launcher && !LAUNCHER_NO_MATTER.contains(&option),
            }
            self.folder =
                value.filter(|_| ["-C", "--chdir", "--directory"].contains(&word.text.as_str())).or(self.folder);
            words = &rest[usize::from(value.is_some())..];
        }
        words
    }

    /// Empty if the command only sets variables. `npx tsx@4` starts `tsx`.
    pub fn name(&self) -> &'a str {
        self.words.first().and_then(|word| file_name(word).split('@').next()).unwrap_or_default()
    }

    pub fn arguments(&self) -> &'a [Argument] {
        self.words.get(1..).unwrap_or_default()
    }

    pub fn has_launcher(&self) -> bool {
        self.replaceable.len() > self.words.len()
    }
}
