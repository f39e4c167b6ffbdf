//! Finds where a command runs a skill's code, and spells that with `exec`.

use skillcell_contract::RuntimeKind;

use super::launch::Launch;
use super::shell::assignment;
use super::walk::{Argument, Edits, Walk};
use crate::connect::{Inside, quote};

const NODE_LIKE: [&str; 4] = ["bun", "deno", "ts-node", "tsx"];
const OTHER_INTERPRETERS: [&str; 6] = ["Rscript", "lua", "perl", "php", "pwsh", "ruby"];
/// Programs and Python modules that run code which they find in a folder or file.
const BUILDERS: [&str; 15] = [
    "cProfile", "cargo", "coverage", "go", "make", "npm", "pdb", "pip", "pip3", "pnpm", "poetry", "pytest", "unittest",
    "uv", "yarn",
];
const IMPORT_PATHS: [&str; 2] = ["PYTHONPATH", "NODE_PATH"];
const SETTINGS_NO_MATTER: [&str; 3] = ["PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "SKILL_DIR"];
const OPTIONS_NO_MATTER: [&str; 6] = ["--", "-u", "-B", "run", "--no-warnings", "--experimental-strip-types"];
const OPTIONS_WITH_VALUE: [&str; 9] = ["-o", "-O", "-W", "-X", "-I", "-r", "--require", "--import", "--loader"];

/// What an interpreter is to run. A number is that word's place among the program's.
enum Operand {
    File(usize),
    Module(usize),
    Code(usize),
    StandardInput,
    Nothing,
}

/// Also returns whether an option before it matters.
fn operand(words: &[Argument], kind: Option<RuntimeKind>) -> (Operand, bool) {
    let (mut at, mut has_options, mut is_code) = (1, false, false);
    let is_shell = kind == Some(RuntimeKind::Shell);
    while let Some(text) = words.get(at).map(|word| word.text.as_str()).filter(|text| *text != "-") {
        let is_short = text.starts_with('-') && !text.starts_with("--");
        match text {
            "-m" if kind == Some(RuntimeKind::Python) && at + 1 < words.len() => {
                return (Operand::Module(at + 1), has_options);
            }
            "--version" | "--check" => return (Operand::Nothing, false),
            "-n" if is_shell => return (Operand::Nothing, false),
            "-s" if is_shell => break,
            _ if is_shell && is_short => {
                (is_code, has_options) = (is_code || text.contains('c'), true);
                at += usize::from(text.ends_with(['o', 'O']));
            }
            "-c" | "-e" | "-p" | "--eval" | "--print" => is_code = true,
            _ if OPTIONS_NO_MATTER.contains(&text) => {}
            _ if text.starts_with('-') => {
                has_options = true;
                let is_flag = kind == Some(RuntimeKind::Python) && ["-O", "-I"].contains(&text);
                at += usize::from(OPTIONS_WITH_VALUE.contains(&text) && !is_flag);
            }
            _ => return (if is_code { Operand::Code(at) } else { Operand::File(at) }, has_options),
        }
        at += 1;
    }
    (Operand::StandardInput, has_options)
}

impl Walk<'_> {
    pub fn refuse(&mut self, skill: &str) -> Edits {
        let exec = format!("{} exec {skill}", self.program);
        self.verdict.refusal = Some(format!(
            "This would run code of the skill {skill} outside skillcell's sandbox. From the folder that you work in, run one \
            of its scripts with `{exec} scripts/NAME ARGS…`, a program with `{exec} PROGRAM ARGS…`, and your own code with \
            `{exec} ./FILE`. There its packages are installed, its modules can be imported, and $SKILL_DIR is its folder."
        ));
        Edits::new()
    }

    fn named_by(&self, word: &Argument) -> Option<Inside> {
        match word.is_known {
            true => self.inside(&word.text),
            false => self.mentioned(&word.text).or_else(|| self.inside(&word.text)),
        }
    }

    /// The skill that code would import from: the one that it starts in, or that a variable names.
    fn library(&self, launch: &Launch<'_>) -> Option<Inside> {
        let settings = launch.settings.iter().filter_map(|word| assignment(&word.text));
        let own = settings.filter(|(name, _)| IMPORT_PATHS.contains(name)).map(|(_, value)| value);
        let earlier = IMPORT_PATHS.iter().filter_map(|name| Some(self.variables.get(*name)?.text.as_str()));
        own.chain(earlier).flat_map(|list| list.split(':')).chain(["."]).find_map(|path| self.inside(path))
    }

    /// `document` and the files among `inputs` are its standard input.
    pub fn reroute(
        &mut self,
        script: &str,
        launch: &Launch<'_>,
        document: Option<&String>,
        inputs: &[Argument],
    ) -> Edits {
        let (name, words) = (launch.name(), launch.words);
        let kind = RuntimeKind::of_interpreter(name).or(NODE_LIKE.contains(&name).then_some(RuntimeKind::Node));
        let any_named = |walk: &Self, words: &[Argument]| {
            words.iter().filter(|word| word.text.contains('/')).find_map(|word| walk.named_by(word))
        };
        let program =
            Some(&words[0]).filter(|word| word.text.contains('/') || launch.has_launcher() && word.text.contains('.'));
        if let Some(inside) = program.and_then(|word| self.named_by(word)) {
            return self.through_exec(script, launch, 0, &inside, true);
        }
        let found = match name {
            "eval" => {
                let words = Vec::from_iter(launch.arguments().iter().map(|word| word.text.as_str()));
                return self.inner_script(&words.join(" "), None);
            }
            "source" | "." => words.get(1).and_then(|word| self.named_by(word)),
            _ if kind.is_some() || OTHER_INTERPRETERS.contains(&name) => {
                let (operand, has_options) = operand(words, kind);
                let is_shell = kind == Some(RuntimeKind::Shell);
                match operand {
                    Operand::File(at) => match (self.named_by(&words[at]), self.library(launch)) {
                        (Some(inside), _) if !has_options => {
                            return self.through_exec(script, launch, at, &inside, true);
                        }
                        (None, Some(inside)) if !has_options => {
                            return self.through_exec(script, launch, at, &inside, false);
                        }
                        (inside, library) => inside.or(library).or_else(|| any_named(self, &words[1..at])),
                    },
                    Operand::Module(at) if BUILDERS.contains(&words[at].text.as_str()) => {
                        self.library(launch).or_else(|| any_named(self, &words[at..]))
                    }
                    Operand::Module(at) => match self.library(launch) {
                        Some(inside) if !has_options => {
                            return self.through_exec(script, launch, at - 1, &inside, false);
                        }
                        inside => inside,
                    },
                    Operand::Code(at) if is_shell => {
                        let Argument { text, span, is_literal, .. } = &words[at];
                        return self.inner_script(text, is_literal.then(|| span.clone()));
                    }
                    Operand::Code(at) => self.library(launch).or_else(|| self.mentioned(&words[at].text)),
                    Operand::StandardInput => match document {
                        Some(document) if is_shell => return self.inner_script(document, None),
                        _ => (self.library(launch).or_else(|| self.mentioned(document?)))
                            .or_else(|| any_named(self, inputs))
                            .or_else(|| inputs.iter().find_map(|word| self.mentioned(&word.text))),
                    },
                    Operand::Nothing => None,
                }
            }
            _ if BUILDERS.contains(&name) => self.inside(".").or_else(|| any_named(self, launch.arguments())),
            _ if launch.has_launcher() => self.inside("."),
            _ => None,
        };
        found.map(|inside| self.refuse(&inside.skill)).unwrap_or_default()
    }

    /// Puts `exec` in the place of all that comes before the word `at`, which is the skill's script if `is_its_own`.
    fn through_exec(
        &mut self,
        script: &str,
        launch: &Launch<'_>,
        at: usize,
        inside: &Inside,
        is_its_own: bool,
    ) -> Edits {
        let (skill, operand, arguments) = (&inside.skill, &launch.words[at], &launch.words[at + 1..]);
        let head = &launch.replaceable[..launch.replaceable.len() - arguments.len()];
        let gap = |pair: &[Argument]| script.get(pair[0].span.end..pair[1].span.start);
        let is_apart = head
            .windows(2)
            .all(|pair| gap(pair).is_some_and(|gap| gap.trim_matches([' ', '\t', '\\', '\n']).is_empty()))
            && arguments.first().is_none_or(|next| next.span != operand.span);
        let is_there = !is_its_own || self.folder.join(&operand.text).is_file();
        // Its outputs belong where the agent works, and not among the skill's files.
        let workspace =
            [&self.folder, &self.earlier_folder, &self.start].into_iter().find(|it| self.inside(it).is_none());
        let is_plain = is_apart && is_there && !launch.has_other_options && head.iter().all(|word| word.is_known);
        let Some(workspace) = workspace.filter(|_| is_plain) else { return self.refuse(skill) };

        let (mut words, has_moved) = (vec![self.program.to_owned(), "exec".into()], *workspace != self.folder);
        let mut flag = |name: &str, value: &str| words.extend([name.into(), quote(value)]);
        if has_moved {
            flag("--workspace", &workspace.to_string_lossy());
        }
        let names = launch.settings.iter().filter_map(|word| Some(assignment(&word.text)?.0));
        names
            .filter(|it| !IMPORT_PATHS.contains(it) && !SETTINGS_NO_MATTER.contains(it))
            .for_each(|it| flag("--allow-env", it));
        launch.packages.iter().for_each(|package| flag("--with", package));
        let operand_text = match operand.text.as_str() {
            _ if is_its_own => inside.path.clone(),
            "-m" => "-m".into(),
            // In full, or a script of the skill's with that name would run.
            file => self.folder.join(file).display().to_string(),
        };
        words.extend([quote(skill), quote(&operand_text)]);

        let mut edits = vec![(head[0].span.start..operand.span.end, words.join(" "))];
        // Each word of a variable that holds several has the same span.
        for word in arguments.chunk_by(|a, b| a.span == b.span).filter(|it| it.len() == 1).flatten() {
            let is_path = word.is_known && !word.text.is_empty() && self.folder.join(&word.text).exists();
            if let Some(file) = is_path.then(|| self.inside(&word.text)).flatten().filter(|it| it.skill == *skill) {
                edits.push((word.span.clone(), quote(&file.as_argument())));
            }
        }
        self.rerouted = Some(skill.clone());
        edits
    }
}
