//! Follows a script from command to command, with its variables and current folder.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::launch::Launch;
use super::shell::{self, Command, Item, Part, Word, assignment};
use crate::connect::{Inside, quote};

/// No path is longer, so no variable or folder is followed further.
const MAX_PATH: usize = 4096;
/// Of `bash -c` and `eval`, in one command.
const MAX_INNER_SCRIPTS: usize = 64;
/// Of the words in a pipeline that may name what flows through it.
const MAX_INPUTS: usize = 64;

#[derive(Default)]
pub struct Verdict {
    /// The same, with each run of a skill's code made through `exec`.
    pub rewritten: Option<String>,
    /// Why the person must agree.
    pub consent: Option<String>,
    /// Why it may not run, and cannot be rewritten.
    pub refusal: Option<String>,
}

/// A word after expansion.
#[derive(Clone)]
pub struct Argument {
    pub text: String,
    /// Otherwise `text` has the expansions as they were written.
    pub is_known: bool,
    /// Whether it has no expansion at all.
    pub is_literal: bool,
    pub span: Range<usize>,
}

pub type Edits = Vec<(Range<usize>, String)>;

pub struct Walk<'a> {
    store: PathBuf,
    /// skillcell, as the shell must spell it.
    pub program: &'a str,
    /// Where the agent is.
    pub start: PathBuf,
    pub folder: PathBuf,
    pub earlier_folder: PathBuf,
    pub variables: HashMap<String, Argument>,
    pub verdict: Verdict,
    /// The last skill that a script ran code of.
    pub rerouted: Option<String>,
    inner_scripts: usize,
}

/// Without links, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let resolve = |base: &Path| Some(base.canonicalize().ok()?.join(path.strip_prefix(base).ok()?));
    let resolved = (path.as_os_str().len() < MAX_PATH).then(|| path.ancestors().find_map(resolve)).flatten();
    resolved.map_or_else(|| "/".into(), |path| path.components().collect())
}

impl<'a> Walk<'a> {
    pub fn new(home: &Path, program: &'a str, folder: &Path) -> Self {
        let (store, start) = (real(&home.join("store/packages")), real(folder));
        let (folder, earlier_folder) = (start.clone(), start.clone());
        let (variables, verdict) = (HashMap::new(), Verdict::default());
        Self { store, program, start, folder, earlier_folder, variables, verdict, rerouted: None, inner_scripts: 0 }
    }

    pub fn judge(mut self, script: &str) -> Verdict {
        let rewritten = self.script(script);
        Verdict { rewritten, ..self.verdict }
    }

    /// Returns it rewritten, if it must be.
    fn script(&mut self, script: &str) -> Option<String> {
        let Some(items) = shell::parse(script).filter(|_| self.inner_scripts < MAX_INNER_SCRIPTS) else {
            if script.contains("skillcell") || self.mentioned(script).is_some() {
                self.verdict.consent = Some("This command names skillcell or a skill, and is too hard to read.".into());
            }
            return None;
        };
        let (mut edits, mut outer_folders, mut previous) = (Edits::new(), Vec::new(), Vec::new());
        for item in items {
            match item {
                Item::Enter => outer_folders.push(self.folder.clone()),
                Item::Leave => self.folder = outer_folders.pop().unwrap_or_else(|| self.folder.clone()),
                Item::Command(command) => {
                    let words = Vec::from_iter(command.words.iter().flat_map(|word| self.fields(word, script)));
                    let mut inputs = if command.is_piped { previous } else { Vec::new() };
                    inputs.extend(command.input_file.iter().map(|word| self.expand(word)));
                    edits.extend(self.command(script, &command, &words, &inputs));
                    inputs.extend(words.into_iter().skip(1));
                    inputs.truncate(MAX_INPUTS);
                    previous = inputs;
                }
            }
        }
        edits.sort_by_key(|(span, _)| span.start);
        let (mut rewritten, mut done) = (String::new(), 0);
        for (span, new) in &edits {
            rewritten.extend([script.get(done..span.start).unwrap_or_default(), new]);
            done = span.end;
        }
        (!edits.is_empty()).then(|| rewritten + &script[done..])
    }

    /// A script that a word holds. It is rewritten only if `span` is given, where it stands as plain text.
    pub fn inner_script(&mut self, script: &str, span: Option<Range<usize>>) -> Edits {
        self.inner_scripts += 1;
        let folder = self.folder.clone();
        let rewritten = self.script(script);
        self.folder = folder;
        if let (Some(_), None, Some(skill)) = (&rewritten, &span, self.rerouted.clone()) {
            self.refuse(&skill);
        }
        span.zip(rewritten.as_deref().map(quote)).into_iter().collect()
    }

    /// `inputs` may name the files that it reads on standard input.
    fn command(&mut self, script: &str, command: &Command, words: &[Argument], inputs: &[Argument]) -> Edits {
        let launch = Launch::read(words);
        match (launch.name(), launch.arguments()) {
            ("", _) => launch.settings.iter().for_each(|word| self.assign(word)),
            ("export" | "local" | "declare" | "readonly", settings) => settings.iter().for_each(|it| self.assign(it)),
            ("for", [name, _, first, ..]) => {
                self.variables.insert(name.text.clone(), Argument { is_known: false, ..first.clone() });
            }
            (name @ ("cd" | "pushd" | "popd"), arguments) => {
                let next = match arguments.last() {
                    Some(word) if word.text != "-" => real(&self.folder.join(&word.text)),
                    None if name == "cd" => std::env::home_dir().unwrap_or_default(),
                    _ => self.earlier_folder.clone(),
                };
                self.earlier_folder = std::mem::replace(&mut self.folder, next);
            }
            _ => {
                self.check_consent(&launch);
                let folder = self.folder.clone();
                if let Some(word) = launch.folder {
                    self.folder = real(&folder.join(&word.text));
                }
                let edits = self.reroute(script, &launch, command.input_text.get(), inputs);
                self.folder = folder;
                return edits;
            }
        }
        Edits::new()
    }

    fn assign(&mut self, word: &Argument) {
        if let Some((name, value)) = assignment(&word.text) {
            let (text, is_whole) = (value[..value.floor_char_boundary(MAX_PATH)].to_owned(), value.len() <= MAX_PATH);
            self.variables.insert(name.into(), Argument { text, is_known: word.is_known && is_whole, ..word.clone() });
        }
    }

    fn expand(&self, word: &Word) -> Argument {
        let is_literal = word.parts.iter().all(|part| matches!(part, Part::Text(_)));
        let mut all = Argument { text: String::new(), is_known: true, is_literal, span: word.span.clone() };
        for part in &word.parts {
            let (text, is_known) = match part {
                Part::Text(text) => (text.clone(), true),
                Part::Unknown(text) => (text.clone(), false),
                Part::Variable(name) if name == "PWD" => (self.folder.display().to_string(), true),
                Part::Variable(name) => match self.variables.get(name) {
                    Some(value) => (value.text.clone(), value.is_known),
                    None => std::env::var(name).map_or_else(|_| (format!("${{{name}}}"), false), |text| (text, true)),
                },
            };
            all.text += &text;
            all.is_known &= is_known;
        }
        all
    }

    /// A bare variable may hold several words.
    fn fields(&self, word: &Word, script: &str) -> Vec<Argument> {
        let whole = self.expand(word);
        match word.parts[..] {
            [Part::Variable(_)] if whole.is_known && script[word.span.clone()].starts_with('$') => {
                let field = |text: &str| Argument { text: text.into(), span: whole.span.clone(), ..whole };
                whole.text.split_whitespace().map(field).collect()
            }
            _ => vec![whole],
        }
    }

    /// In an agent's copy of a skill, or in the store.
    pub fn inside(&self, path: impl AsRef<Path>) -> Option<Inside> {
        let path = real(&self.folder.join(path));
        let in_store = || {
            let mut parts = path.strip_prefix(&self.store).ok()?.to_str()?.splitn(4, '/').skip(2);
            Some(Inside { skill: parts.next()?.into(), path: parts.next().unwrap_or_default().into() })
        };
        in_store().or_else(|| Inside::of_copy(&path))
    }

    /// A skill whose path is somewhere in a piece of code.
    pub fn mentioned(&self, code: &str) -> Option<Inside> {
        let pieces = code.split(|c: char| c.is_whitespace() || "'\"`()<>,;=:{}[]".contains(c));
        let mut paths = pieces.filter(|piece| piece.contains("skills/") || piece.contains("store/packages/"));
        paths.find_map(|path| {
            let in_home = ["~/", "$HOME/"].iter().find_map(|start| path.strip_prefix(start));
            self.inside(in_home.zip(std::env::home_dir()).map_or_else(|| path.into(), |(rest, home)| home.join(rest)))
        })
    }
}
