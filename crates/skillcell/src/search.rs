//! `skillcell search`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use skillcell_contract::{Error, ErrorCode, text};
use skillcell_harness::{Found, Harness, Served};

use crate::output;

#[derive(Args)]
pub struct SearchArguments {
    /// What you want done, in English or Chinese
    #[arg(required = true)]
    words: Vec<String>,
    /// The most skills to show
    #[arg(short = 'n', long, value_name = "COUNT", default_value = "10")]
    limit: NonZeroUsize,
    /// Also search a folder of skills that are not installed
    #[arg(long = "in", value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main(harness: &Harness, arguments: &SearchArguments) -> ExitCode {
    let real = |folder: &PathBuf| {
        let unusable = |error| format!("cannot search {}: {error}", folder.display());
        folder.canonicalize().map_err(|error| Error::new(ErrorCode::InvalidInput, unusable(error)))
    };
    let found = arguments.folders.iter().map(real).collect::<Result<_, _>>().map(|folders| {
        let served = Served { folders, project: harness.project().map(|project| project.folder), ..Served::default() };
        harness.search(&served, &arguments.words.join(" "), arguments.limit.get())
    });
    output::report(found, arguments.json, |found| match found.is_empty() {
        true => "no skill matches\n".into(),
        false => output::table(found.iter().map(row).collect()),
    })
}

fn row(found: &Found) -> [String; 4] {
    let description = text::shorten(found.description.lines().next().unwrap_or_default(), 80).into();
    [found.name.clone(), found.version.clone(), format!("{:.2}", found.confidence), description]
}
