//! `skillcell completions`.

use std::process::ExitCode;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::arguments::Command;

#[derive(Args)]
pub struct CompletionsArguments {
    /// The shell to print them for
    shell: Shell,
}

pub fn main(arguments: &CompletionsArguments) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Command::command(), "skillcell", &mut script);
    crate::output::print_text(&String::from_utf8_lossy(&script), 0)
}
