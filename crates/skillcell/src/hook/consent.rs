//! The uses of skillcell that only a person may decide on.

use clap::{Args, CommandFactory};

use super::launch::{Launch, file_name};
use super::walk::{Argument, Walk, real};
use crate::arguments::{Command, RunArguments, separate_fields};

const COMMANDS: [(&str, &str); 5] = [
    ("grant", "gives a skill permissions for all its later runs"),
    ("trust", "decides whose skills may run"),
    ("secret", "manages the secrets that skills can be given"),
    ("token", "decides who may call skills"),
    ("connect", "changes an agent's set-up, and can remove this hook"),
];

/// The words that skillcell itself reads, without a script's arguments or a skill's fields.
fn own_words(command: &str, mut words: Vec<String>) -> Vec<String> {
    match command {
        "run" => return separate_fields(words.split_off(2), &RunArguments::augment_args(clap::Command::new("run"))).0,
        "exec" => crate::exec::end_own_flags(&mut words),
        _ => {}
    }
    words.into_iter().skip(2).take_while(|word| word != "--").collect()
}

impl Walk<'_> {
    pub fn check_consent(&mut self, launch: &Launch<'_>) {
        let is_us = |word: &Argument| {
            file_name(word) == "skillcell"
                || !word.is_known && word.text.contains("skillcell")
                || word.text.contains('/')
                    && std::env::current_exe().is_ok_and(|own| own == real(&self.folder.join(&word.text)))
        };
        // Any program may run its arguments, as `find -exec` and `strace` do.
        let is_call = |pair: &[Argument]| {
            file_name(&pair[0]) == "skillcell" && Command::command().find_subcommand(&pair[1].text).is_some()
        };
        let start = match launch.name() {
            _ if is_us(&launch.words[0]) => Some(0),
            "echo" | "printf" | "grep" | "rg" => None,
            _ => launch.words.windows(2).position(is_call),
        };
        if let Some(reason) = start.and_then(|start| self.reason_to_ask(&launch.words[start..])) {
            self.verdict.consent.get_or_insert(reason);
        }
    }

    fn reason_to_ask(&self, words: &[Argument]) -> Option<String> {
        let command = words.get(1)?;
        if !command.is_known {
            return Some("This runs a skillcell command that cannot be told from its text.".into());
        }
        let command = command.text.as_str();
        let own = own_words(command, words.iter().map(|word| word.text.clone()).collect());
        if own.first().is_some_and(|word| word == "--help" || word == "-h") {
            return None;
        }
        if let Some((_, effect)) = COMMANDS.iter().find(|(name, _)| *name == command) {
            return Some(format!("`skillcell {command}` {effect}."));
        }
        own.iter().enumerate().find_map(|(at, word)| {
            let (flag, value) = word.split_once('=').unwrap_or((word, own.get(at + 1).map_or("", String::as_str)));
            let is_short_yes = flag.starts_with('-') && !flag.starts_with("--") && flag.contains('y');
            let effect = match flag {
                _ if flag == "--yes" || is_short_yes => "approves whatever a skill asks for",
                "--no-auth" => "lets any program here call skills",
                _ if ["inspect", "revoke"].contains(&command) => return None,
                "--with" => "installs a package for a skill",
                "--workspace" if self.is_private(value) => "may open your home folder, or settings in it, to a skill",
                _ if flag.starts_with("--allow-") => "gives a skill more than it was approved for",
                _ => return None,
            };
            Some(format!("`{flag}` {effect}."))
        })
    }

    /// Home or above it, a hidden folder of home that the agent does not work in, or one that cannot be told.
    fn is_private(&self, workspace: &str) -> bool {
        let (folder, home) = (real(&self.folder.join(workspace)), real(&std::env::home_dir().unwrap_or_default()));
        let is_hidden = folder.strip_prefix(&home).is_ok_and(|rest| rest.to_string_lossy().starts_with('.'));
        let is_agents = folder.starts_with(&self.start) && self.start != home;
        let is_unknown = workspace.contains(['$', '`', '*', '~']) && !folder.exists();
        home.starts_with(&folder) || is_hidden && !is_agents || is_unknown
    }
}
