//! Compiles and runs WebAssembly skills. It does so only inside a cell, which decides what a module may touch.
//!
//! A cell starts the calling program again, in one of these forms:
//!
//! | Arguments | Job |
//! |---|---|
//! | `__wasm compile` | Compiles standard input to standard output. Exits 65 if that is no WASI command |
//! | `__wasm run COMPILED MEMORY_MB [--arg=WORD...]` | One call. The first word is the module's name |
//! | The same, then `--resident` | Many calls, each with a fresh instance |

mod command;
mod host;
mod output;
mod paths;
mod preview1;
mod preview2;
mod resident;

use std::ffi::OsString;
use std::io::{Read, Write};

use wasmtime::error::Context as _;
use wasmtime::{Result, bail};

use command::Command;
use host::Host;

const INVALID_MODULE: i32 = 65;
const OWN_FAILURE: i32 = 70;

/// Lets this program run WebAssembly skills. Call it first in `main`: in a cell it does not return.
pub fn run_if_helper() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_some_and(|mode| mode == "__wasm") {
        std::process::exit(helper(&arguments.collect::<Vec<_>>()).unwrap_or_else(|error| {
            eprintln!("{error:#}");
            OWN_FAILURE
        }));
    }
}

fn helper(arguments: &[OsString]) -> Result<i32> {
    match arguments {
        [job] if job == "compile" => compile(),
        [job, compiled, memory_mb, rest @ ..] if job == "run" => {
            let memory_mb = memory_mb.to_string_lossy().parse()?;
            let command = Command::load(compiled.as_ref()).context("cannot load the compiled module")?;
            let mut host = Host::new(command, memory_mb)?;
            let words: Vec<String> =
                rest.iter().filter_map(|word| Some(word.to_string_lossy().strip_prefix("--arg=")?.into())).collect();
            if rest.last().is_some_and(|last| last == "--resident") {
                return resident::serve(&mut host, words.first().map_or("", String::as_str)).map(|()| 0);
            }
            let ended = host.call(&words, &[], read_input()?);
            std::io::stdout().write_all(&ended.output)?;
            std::io::stdout().flush()?;
            std::process::exit(ended.status.into())
        }
        _ => bail!("`__wasm` is for skillcell's own use"),
    }
}

fn compile() -> Result<i32> {
    let engine = command::engine()?;
    match command::compile(&engine, &read_input()?) {
        Ok(compiled) => {
            std::io::stdout().write_all(&compiled)?;
            std::io::stdout().flush()?;
            Ok(0)
        }
        Err(error) => {
            eprintln!("{error:#}");
            Ok(INVALID_MODULE)
        }
    }
}

fn read_input() -> Result<Vec<u8>> {
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    Ok(input)
}
