//! What a warm cell is built from. A call can use a cell only if its own blueprint is the same.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use skillcell_contract::{PathAccess, Program, Protocol, RuntimeKind};
use skillcell_policy::Scope;
use skillcell_sandbox::os::identity;
use skillcell_sandbox::{Node, OWN_FOLDER, Plan, Style, View};

use crate::Launch;
use crate::network::Network;

/// Tells a file from one that took its place. `None` for a missing one.
pub(super) type Stamp = Option<[u64; 5]>;

#[derive(PartialEq)]
pub(super) struct Blueprint {
    pub plan: Arc<Plan>,
    pub style: Style,
    pub takes_layers: bool,
    header: Header,
    /// A reused process keeps its connections, which a change of grants or secrets must end.
    network: Network,
    /// A mount goes stale, and a mask goes away, when the host replaces the file.
    stamps: Vec<Stamp>,
}

/// How a program that has already started learns a command's arguments, and the call's variables.
#[derive(PartialEq)]
enum Header {
    None,
    Counted,
    JsonLine { needs_input_line: bool },
}

impl Blueprint {
    /// Also returns the call's layer.
    pub fn new(scope: &Scope<'_>, launch: &Launch, takes_variables: bool) -> (Self, View) {
        let contract = scope.contract;
        let mut plan = launch.plan.clone();
        let layer = plan.take_layer(&scope.path_arguments);
        let arguments = &mut plan.process.arguments;
        arguments.truncate(arguments.len() - launch.call_argument_count);
        let mut add_shim = |name: &str, source: &'static str| {
            let path = Path::new(OWN_FOLDER).join(name);
            plan.view.add(&path, Node::File(source.as_bytes().into()));
            plan.process.arguments.insert(launch.interpreter_word_count, path.into());
        };
        let is_handler = contract.protocol == Protocol::Handler;
        let is_command = matches!(contract.protocol, Protocol::Command { .. });
        let exec = Style::Exec { takes_arguments: is_command || takes_variables };
        let (style, header, option) = match (contract.runtime.kind, &contract.program) {
            (RuntimeKind::Wasm, _) => (
                Style::Stays { remembers: false },
                Header::JsonLine { needs_input_line: is_command },
                Some("--resident"),
            ),
            // Between its calls a process is not watched closely enough to be left with a way to write to the host.
            _ if is_handler && contract.reuse && scope.path_arguments.is_empty() && !scope.may_write() => {
                (Style::Stays { remembers: true }, Header::None, Some("--resident"))
            }
            _ if is_steered(launch) => (exec, Header::None, None),
            (RuntimeKind::Node, _) if is_handler => (Style::Ahead, Header::None, Some("--ahead")),
            (RuntimeKind::Node, Program::File { .. }) => {
                add_shim("ahead.cjs", include_str!("../../shims/ahead.cjs"));
                (Style::Ahead, Header::Counted, None)
            }
            (RuntimeKind::Python, Program::File { .. }) => {
                add_shim("forks.py", include_str!("../../shims/forks.py"));
                (Style::Forks, Header::Counted, None)
            }
            _ => (exec, Header::None, None),
        };
        plan.process.arguments.extend(option.map(OsString::from));
        plan.process.output_on_descriptor_3 |= option.is_some();
        let has_paths = [PathAccess::Read, PathAccess::Write].map(|access| contract.input_schema.has_paths(access));
        let takes_layers =
            !layer.is_empty() || has_paths.contains(&true) && style != (Style::Stays { remembers: true });
        let stamps = stamps(scope, &plan.view);
        (Self { plan: plan.into(), style, takes_layers, header, network: launch.network.clone(), stamps }, layer)
    }

    /// What goes before a call's input.
    pub fn header(&self, arguments: &[OsString], variables: &[(&str, String)]) -> Vec<u8> {
        match self.header {
            Header::None => Vec::new(),
            Header::Counted => {
                let variables =
                    variables.iter().flat_map(|(name, value)| [*name, value]).chain([""]).map(str::as_bytes);
                let words = variables.chain(arguments.iter().map(|word| word.as_bytes()));
                let text: Vec<u8> = words.flat_map(|word| [word, b"\0"].concat()).collect();
                [format!("{:08x}", text.len()).into_bytes(), text].concat()
            }
            Header::JsonLine { needs_input_line } => {
                let arguments: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
                let end = if needs_input_line { "\n\n" } else { "\n" };
                (json!({ "arguments": arguments, "variables": variables }).to_string() + end).into_bytes()
            }
        }
    }
}

/// Whether options or variables could have the interpreter run the skill's code as it starts, or upset a shim.
fn is_steered(launch: &Launch) -> bool {
    let process = &launch.plan.process;
    let mut options = process.arguments.iter().take(launch.interpreter_word_count).skip(1);
    let steers = |name: &OsString| {
        name == "NODE_OPTIONS" || name.as_bytes().starts_with(b"PYTHON") && name != "PYTHONDONTWRITEBYTECODE"
    };
    options.any(|option| option != "-u" && option != "-B" && option != crate::typescript::OPTION)
        || process.environment.keys().any(steers)
}

/// Of the host's files in `view`, and of the entry point, which a warm program has read already.
pub(super) fn stamps(scope: &Scope<'_>, view: &View) -> Vec<Stamp> {
    let nodes = view.iter().filter_map(|(path, node)| match node {
        Node::Host { .. } => Some(identity(path, false)),
        // No mount keeps these inodes, so their numbers may be given out again.
        Node::Hidden { .. } | Node::Pinned => Some(identity(path, true)),
        _ => None,
    });
    let entry_point: Option<PathBuf> = scope.contract.program.entry_point().map(|name| scope.skill_folder.join(name));
    nodes.chain(entry_point.map(|path| identity(&path, true))).collect()
}
