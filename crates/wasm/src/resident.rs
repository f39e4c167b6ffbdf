//! Serves one call after another in a warm cell.
//!
//! Descriptor 4 closes when the module is loaded. A call is two lines on standard input: a JSON object with the
//! command's `arguments` and the call's `variables`, and the input. Its
//! reply, on descriptor 3, is `STATUS LENGTH\n` and then the output.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;

use serde::Deserialize;
use wasmtime::Result;

use crate::host::Host;

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    arguments: Vec<String>,
    #[serde(default)]
    variables: Vec<(String, String)>,
}

pub(crate) fn serve(host: &mut Host, name: &str) -> Result<()> {
    // SAFETY: a warm cell starts its program with both open, and nothing else in this process uses them.
    #[allow(unsafe_code)]
    let [mut replies, loading] = [3, 4].map(|number| unsafe { File::from_raw_fd(number) });
    drop(loading);
    let mut requests = BufReader::with_capacity(64 << 10, std::io::stdin().lock());
    loop {
        let (mut request, mut input) = (Vec::new(), Vec::new());
        if requests.read_until(b'\n', &mut request)? == 0 || requests.read_until(b'\n', &mut input)? == 0 {
            return Ok(());
        }
        if input == b"\n" {
            input.clear();
        }
        let Request { mut arguments, variables } = serde_json::from_slice(&request)?;
        arguments.insert(0, name.to_owned());
        let mut ended = host.call(&arguments, &variables, input);
        let header = format!("{} {}\n", ended.status, ended.output.len());
        ended.output.splice(..0, header.into_bytes());
        replies.write_all(&ended.output)?;
    }
}
