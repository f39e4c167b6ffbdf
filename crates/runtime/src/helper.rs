//! This very program, started in a cell to work on files that cannot be trusted.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use skillcell_contract::{Error, ErrorCode, Result, text};
use skillcell_sandbox::{Access, Call, Cancel, Cell, End, Limits, OWN_FOLDER, Plan, Process, View, resolve};

use crate::failure::{sandbox_error, stopped};

const TIME: Duration = Duration::from_secs(600);
const LIMITS: Limits =
    Limits { memory_bytes: 4 << 30, scratch_bytes: 1 << 20, tasks: 64, output_bytes: 1 << 30, cpu_millis: None };
/// How the helper says that the fault is its input's.
const INVALID_INPUT: i32 = 65;

/// One of the helper's jobs.
pub(crate) struct Compiler {
    pub language: &'static str,
    /// The crate that does it.
    pub library: &'static str,
    pub arguments: &'static [&'static str],
    /// How its output starts.
    pub magic: &'static [u8],
}

impl Compiler {
    /// `invalid` words the helper's complaint about `input`.
    pub fn run(&self, input: &[u8], cancel: Option<&Cancel>, invalid: impl FnOnce(&str) -> Error) -> Result<Vec<u8>> {
        let mut view = View::default();
        let mut arguments = vec![show(helper()?, Access::RUN, &mut view)?];
        arguments.extend(self.arguments.iter().map(OsString::from));
        let process = Process { arguments, environment: [].into(), folder: "/".into(), output_on_descriptor_3: false };
        let plan =
            Plan { view, home: Path::new(OWN_FOLDER).join("home"), process, limits: LIMITS, listeners: Vec::new() };
        let mut log = Vec::new();
        let call =
            Call { input, time: TIME, awaits_end: true, cancel, network: None, on_log: &mut |chunk| log.extend(chunk) };
        let finished = Cell::start().and_then(|mut cell| cell.run(&plan, call));
        let finished = finished.map_err(sandbox_error)?;
        let log = String::from_utf8_lossy(&log).split_whitespace().collect::<Vec<_>>().join(" ");
        let log = text::shorten(&log, 1000);
        let Self { language, library, .. } = self;
        match finished.end {
            End::Exited(0) if finished.output.starts_with(self.magic) => Ok(finished.output),
            End::Exited(INVALID_INPUT) => Err(invalid(&log)),
            End::Exited(_) => {
                Err(Error::new(ErrorCode::DependencyMissing, format!("this program cannot compile {language}"))
                    .with_details(serde_json::json!({ "stderr": log }))
                    .with_hint(format!(
                        "A program that embeds the harness must start `main` with `{library}::run_if_helper()`."
                    )))
            }
            end => {
                let cause = stopped(end, &LIMITS, TIME, &log);
                Err(Error::new(cause.code, format!("while it was being compiled, {}", cause.message)))
            }
        }
    }
}

/// This program's file. An upgrade may replace it under a running server, and then the new one serves.
pub(crate) fn helper() -> Result<&'static Path> {
    static PATH: OnceLock<io::Result<PathBuf>> = OnceLock::new();
    let replaced = |path: &Path| Some(PathBuf::from(path.to_str()?.strip_suffix(" (deleted)")?));
    let path = PATH.get_or_init(|| std::env::current_exe().map(|path| replaced(&path).unwrap_or(path)));
    path.as_deref().map_err(|error| Error::unexpected("find this program's file", error))
}

pub(crate) fn show(path: &Path, access: Access, view: &mut View) -> Result<OsString> {
    let mut resolved =
        resolve(path).map_err(|error| Error::unexpected(format_args!("find {}", path.display()), error))?;
    resolved.trail.clear();
    view.add_host(&resolved, access);
    Ok(resolved.path.into())
}
