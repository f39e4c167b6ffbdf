//! One call: a fresh instance with a fresh WASI context.

use std::fs::File;
use std::sync::Arc;

use skillcell_sandbox::os::is_in_proc;
use tokio::runtime::Runtime;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime::{Error, ResourceLimiter, Result, Store, WasmBacktrace, ensure};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemCtx, WasiFilesystemView};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p2::bindings::filesystem::preopens::Host as _;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder, WasiCtxView, WasiView};

use crate::command::Command;
use crate::output::Output;
use crate::paths::Paths;

/// As a shell reports an abort.
const TRAPPED: u8 = 134;

pub(crate) struct Host {
    command: Command,
    memory_mb: usize,
    variables: Vec<(String, String)>,
    /// The cell's root, preopened once.
    files: WasiFilesystemCtx,
    root: Arc<File>,
    paths: Arc<Paths>,
    /// Its one worker only keeps timers and sockets. WASI calls run on the calling thread.
    runtime: Runtime,
}

pub(crate) struct State {
    pub wasi: WasiP1Ctx,
    pub paths: Arc<Paths>,
    root: Arc<File>,
    memory: Allowance,
    has_opened: bool,
}

pub(crate) struct Ended {
    pub status: u8,
    pub output: Vec<u8>,
    /// Dropping this resets the instance's memory, which can wait until the reply is out.
    _store: Store<State>,
}

impl Host {
    pub fn new(command: Command, memory_mb: usize) -> Result<Self> {
        let mut builder = WasiCtxBuilder::new();
        let mut wasi =
            builder.allow_blocking_current_thread(true).preopened_dir("/", "/", FsPerms::ReadWrite)?.build_p1();
        let (preopen, _) = wasi.filesystem().get_directories()?.remove(0);
        let Descriptor::Dir(root) = wasi.ctx().table.delete(preopen)? else { unreachable!("a preopen is a folder") };
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        Ok(Self {
            command,
            memory_mb,
            variables: std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
            files: wasi.filesystem().ctx.clone(),
            root: root.dir,
            paths: Arc::new(Paths { workspace: std::env::current_dir()? }),
            runtime: runtime.worker_threads(1).max_blocking_threads(1).enable_all().build()?,
        })
    }

    /// When this returns, everything that the instance opened is closed.
    pub fn call(&mut self, arguments: &[String], variables: &[(String, String)], input: Vec<u8>) -> Ended {
        let _runtime = self.runtime.enter();
        let output = Output::default();
        let mut builder = WasiCtxBuilder::new();
        for (name, value) in self.variables.iter().filter(|(name, _)| variables.iter().all(|own| own.0 != *name)) {
            builder.env(name, value);
        }
        builder.args(arguments).envs(variables).initial_cwd(self.paths.workspace.to_string_lossy());
        builder.stdin(MemoryInputPipe::new(input)).stdout(output.clone()).stderr(std::io::stderr());
        // The network is the cell's, which names what it denies.
        builder.inherit_network().allow_tcp(true).allow_udp(true).allow_ip_name_lookup(true);
        let mut wasi = builder.build_p1();
        wasi.filesystem().ctx.clone_from(&self.files);
        let memory = Allowance { left: self.memory_mb << 20, is_exceeded: false };
        let state = State { wasi, paths: self.paths.clone(), root: self.root.clone(), memory, has_opened: false };

        let mut store = Store::new(self.command.engine(), state);
        store.limiter(|state| &mut state.memory);
        let status = self.command.run(&mut store).unwrap_or_else(|error| self.report(&error, store.data()));
        *store.data_mut().ctx().table = ResourceTable::new();
        if store.data().has_opened && matches!(self.command, Command::Component(_)) {
            // A component's file stream may have left a write with the one blocking thread.
            let _ = self.runtime.block_on(self.runtime.spawn_blocking(|| ()));
        }
        Ended { status, output: output.take(), _store: store }
    }

    /// The last line starts as an interpreter's would, and the runtime reads it in the same way.
    fn report(&self, error: &Error, state: &State) -> u8 {
        if let Some(I32Exit(status)) = error.downcast_ref() {
            return *status as u8;
        }
        let stack = error.downcast_ref::<WasmBacktrace>().map(ToString::to_string).unwrap_or_default();
        let cause = if state.memory.is_exceeded {
            format!("MemoryError: the module asked for more than its {} MiB (`memoryMb`)", self.memory_mb)
        } else {
            format!("RuntimeError: {}", error.root_cause())
        };
        eprint!("{}", ["\n", &stack, "\n", &cause, "\n"].concat());
        TRAPPED
    }
}

impl State {
    pub fn is_root(&mut self, folder: &Resource<Descriptor>) -> bool {
        matches!(self.wasi.ctx().table.get(folder), Ok(Descriptor::Dir(folder)) if Arc::ptr_eq(&folder.dir, &self.root))
    }

    /// Ends an instance that has opened something in `/proc`, by a route that [`Paths`] does not see.
    pub fn check_opened(&mut self, opened: &Resource<Descriptor>) -> Result<()> {
        self.has_opened = true;
        let file = match self.wasi.ctx().table.get(opened)? {
            Descriptor::File(file) => &file.file,
            Descriptor::Dir(folder) => &folder.dir,
        };
        ensure!(!is_in_proc(file)?, "a module may not open /proc");
        Ok(())
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

/// For all memories and tables together. Going past it traps, since few programs say why an allocation failed.
struct Allowance {
    left: usize,
    is_exceeded: bool,
}

impl Allowance {
    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> Result<bool> {
        // The module's own maximum is its own affair.
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let bytes = (desired - current).saturating_mul(unit);
        self.is_exceeded = bytes > self.left;
        ensure!(!self.is_exceeded, "out of memory");
        self.left -= bytes;
        Ok(true)
    }
}

impl ResourceLimiter for Allowance {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }
}
