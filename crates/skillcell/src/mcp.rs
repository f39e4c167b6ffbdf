//! `skillcell mcp`.

use std::io::IsTerminal;
use std::process::ExitCode;

use skillcell_gateway::{Options, mcp};

use crate::gateway::GatewayArguments;
use crate::output;

pub fn main(arguments: &GatewayArguments) -> ExitCode {
    if std::io::stdin().is_terminal() {
        eprintln!("This waits for an MCP client on standard input. `skillcell connect` sets an agent up to start it.");
    }
    let served = arguments.start(Options::default()).and_then(mcp::serve_stdio);
    served.map_or_else(|error| output::fail(&error, false), |()| ExitCode::SUCCESS)
}
