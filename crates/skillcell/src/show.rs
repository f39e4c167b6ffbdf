//! `skillcell show`.

use std::process::ExitCode;

use clap::Args;
use skillcell_contract::json::MAX_BYTES;
use skillcell_contract::{Error, ErrorCode, Reader, Result, SKILL_MD, standard_name, text};
use skillcell_harness::Harness;

use crate::arguments::{SKILL_HELP, resolve};
use crate::{connect, output};

#[derive(Args)]
pub struct ShowArguments {
    #[arg(help = SKILL_HELP)]
    skill: String,
    /// One of its other files [default: its instructions]
    file: Option<String>,
}

pub fn main(harness: &Harness, arguments: &ShowArguments) -> ExitCode {
    match read(harness, arguments) {
        Ok(bytes) => output::print_file(&bytes),
        Err(error) => output::fail(&error, false),
    }
}

fn read(harness: &Harness, arguments: &ShowArguments) -> Result<Vec<u8>> {
    let skill = resolve(harness, &arguments.skill)?;
    let path = arguments.file.as_deref().unwrap_or(SKILL_MD).trim_start_matches("{baseDir}/").trim_start_matches("./");
    if path == SKILL_MD {
        let reader = Reader::Shell { program: &connect::program()?, name: &standard_name(&skill.name), folder: None };
        return Ok(skill.shown(reader)?.text.into());
    }
    let files = connect::readable_files(harness, &skill)?;
    if !files.iter().any(|file| file == path) {
        let message = format!("{} has no file `{}`", skill.name, text::shorten(path, 200));
        let hint = (!files.is_empty()).then(|| format!("It has {}.", text::shorten(&files.join(", "), 4000)));
        return Err(Error { hint, ..Error::new(ErrorCode::InvalidInput, message) });
    }
    match skill.files.read(path.as_ref(), MAX_BYTES + 1) {
        Ok(bytes) if bytes.len() > MAX_BYTES => Err(skillcell_contract::json::too_large("file")),
        read => read.map(Into::into).map_err(|error| Error::unexpected(format_args!("read {path}"), error)),
    }
}
