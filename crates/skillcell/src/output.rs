//! Printing. Data goes to standard output and the rest to standard error, and no skill's text controls a terminal.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};
use skillcell_contract::Error;
use skillcell_contract::text::escape;
pub use skillcell_contract::text::printable;

/// Prints text, and returns `status` unless that fails.
pub fn print_text(text: &str, status: u8) -> ExitCode {
    finish(io::stdout().write_all(text.as_bytes()), status)
}

/// Prints a skill's file: as it is, or on a terminal with control characters escaped.
pub fn print_file(bytes: &[u8]) -> ExitCode {
    match io::stdout().is_terminal() {
        true => print_text(&escape(&String::from_utf8_lossy(bytes).replace("\r\n", "\n"), &['\n', '\t']), 0),
        false => finish(io::stdout().write_all(bytes), 0),
    }
}

/// Prints JSON: on one line when piped or `compact`, and otherwise indented. Returns `status` unless that fails.
pub fn print_json(value: &impl Serialize, compact: bool, status: u8) -> ExitCode {
    let write = || {
        let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        if io::stdout().is_terminal() {
            let text = if compact { serde_json::to_string(value) } else { serde_json::to_string_pretty(value) }?;
            stdout.write_all(escape(&text, &['\n']).as_bytes())?;
        } else {
            serde_json::to_writer(&mut stdout, value)?;
        }
        stdout.write_all(b"\n")?;
        stdout.flush()
    };
    finish(write(), status)
}

/// Prints what a command did, or why it could not.
pub fn report<T: Serialize>(outcome: Result<T, Error>, as_json: bool, as_text: impl FnOnce(&T) -> String) -> ExitCode {
    match outcome {
        Ok(done) if as_json => print_json(&done, false, 0),
        Ok(done) => print_text(&as_text(&done), 0),
        Err(error) => fail(&crate::run::with_command_hint(error), as_json),
    }
}

/// The same for a command that gives both its JSON and its text.
pub fn report_either(outcome: Result<(Value, String), Error>, as_json: bool) -> ExitCode {
    match outcome {
        Ok((report, _)) if as_json => print_json(&report, false, 0),
        Ok((_, text)) => print_text(&text, 0),
        Err(error) => fail(&error, as_json),
    }
}

/// The start of a description, for a table.
pub fn summary(description: &str) -> String {
    skillcell_contract::text::shorten(description.lines().next().unwrap_or_default(), 80).into()
}

/// Lines up the columns.
pub fn table<const N: usize>(rows: Vec<[String; N]>) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| printable(line(row).trim_end()) + "\n").collect()
}

pub fn finish(written: io::Result<()>, status: u8) -> ExitCode {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            tell(&format!("error: cannot write the output: {error}\n"));
            ExitCode::from(2)
        }
        _ => ExitCode::from(status),
    }
}

/// Writes to standard error, whose failure there is no way to report.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Reports a command's failure: as JSON on standard output, or for a person.
pub fn fail(error: &Error, as_json: bool) -> ExitCode {
    if as_json {
        return print_json(&json!({ "error": error }), false, error.code.exit_status());
    }
    explain(error);
    ExitCode::from(error.code.exit_status())
}

pub fn explain(error: &Error) {
    let mut lines = vec![format!("error[{}]: {}", error.code.as_str(), error.message)];
    let details = error.details.as_ref().and_then(|details| details.as_array()).map_or(&[][..], Vec::as_slice);
    for (index, detail) in details.iter().enumerate() {
        if let (Some(source), Some(line)) = (detail["source"].as_str(), detail["line"].as_u64()) {
            lines.push(format!("{line:>5} | {source}"));
        } else if let (Some(at), Some(message), 1..) =
            (detail["instancePath"].as_str(), detail["message"].as_str(), index)
        {
            lines.push(format!("  also {at}: {message}"));
        }
    }
    lines.extend(error.hint.as_ref().map(|hint| format!("hint: {hint}")));
    tell(&lines.iter().map(|line| printable(line) + "\n").collect::<String>());
}
