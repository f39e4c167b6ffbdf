//! The two ways to build a cell, and which of them this process uses.

use std::sync::OnceLock;
use std::time::Duration;

use crate::{Access, Call, Cell, End, Error, Limits, OWN_FOLDER, Plan, Process, View, resolve};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// Namespaces and a root of its own, with Landlock and seccomp on top.
    Namespaces,
    /// Landlock and seccomp alone. The supervisor carries out every call that names a file, an address or a process.
    Landlock,
}

static DEMANDED: OnceLock<Isolation> = OnceLock::new();
/// The first level that ran a program, or the second once the first is known not to work.
static FOUND: OnceLock<Isolation> = OnceLock::new();

impl Isolation {
    /// The preferred one first.
    pub const ALL: [Self; 2] = [Self::Namespaces, Self::Landlock];

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.name() == name)
    }

    /// The level of this process's cells. Until one has been tried, that is the preferred one.
    pub fn current() -> Self {
        Self::demanded().or(FOUND.get().copied()).unwrap_or(Self::Namespaces)
    }

    /// The same, after a trial if no cell has shown it yet.
    pub fn found() -> Self {
        if Self::demanded().is_none() && FOUND.get().is_none() {
            match Self::Namespaces.probe() {
                Ok(()) => Self::Namespaces.settle(),
                Err(error) => _ = Self::Namespaces.gives_way(&error, true),
            }
        }
        Self::current()
    }

    pub fn demanded() -> Option<Self> {
        DEMANDED.get().copied()
    }

    /// From now on this process builds no other kind of cell. Fails with the other level if that was demanded before.
    pub fn demand(self) -> Result<(), Self> {
        let demanded = *DEMANDED.get_or_init(|| self);
        if demanded == self { Ok(()) } else { Err(demanded) }
    }

    /// Builds a cell at this level, whatever was demanded, and runs a shell in it. The error names the step that failed.
    pub fn probe(self) -> Result<(), Error> {
        const SHELL: &str = "/bin/sh";
        let mut view = View::default();
        resolve(SHELL.as_ref()).iter().for_each(|shell| view.add_host(shell, Access::RUN));
        let arguments = [SHELL, "-c", ":"].map(Into::into).into();
        let process = Process { arguments, environment: [].into(), folder: "/".into(), output_on_descriptor_3: false };
        let limits = Limits {
            memory_bytes: 64 << 20,
            scratch_bytes: 1 << 20,
            tasks: 64,
            output_bytes: 1 << 20,
            cpu_millis: None,
        };
        let plan = Plan { view, home: format!("{OWN_FOLDER}/home").into(), process, limits, listeners: Vec::new() };
        let time = Duration::from_secs(30);
        let call = Call { input: &[], time, awaits_end: true, cancel: None, network: None, on_log: &mut |_| {} };
        match Cell::start_at(self)?.run(&plan, call).map(|finished| finished.end) {
            // The cell was built, on a host that has no shell.
            Ok(End::Exited(0)) | Err(Error::Start(_)) => Ok(()),
            Ok(end) => Err(Error::Unavailable {
                action: "run a shell in a cell".into(),
                cause: std::io::Error::other(format!("it ended with {end:?}")),
            }),
            Err(error) => Err(error),
        }
    }

    /// Notes that a program has run at this level. No later failure then changes the level.
    pub(crate) fn settle(self) {
        let _ = FOUND.set(self);
    }

    /// After `error` at this level: whether to build the cell again at the second. `is_the_hosts` says that no step of
    /// the plan had been reached, so that the error cannot be the plan's.
    pub(crate) fn gives_way(self, error: &Error, is_the_hosts: bool) -> bool {
        if self == Self::Landlock || Self::demanded().is_some() || !is_refusal(error) {
            return false;
        }
        if FOUND.get().is_none() && (is_the_hosts || self.probe().is_err_and(|error| is_refusal(&error))) {
            Self::Landlock.settle();
        }
        Self::current() == Self::Landlock
    }
}

/// Whether the host forbids or lacks something, rather than being short of memory or descriptors for a moment.
fn is_refusal(error: &Error) -> bool {
    use libc::{EACCES, EINVAL, ENODEV, ENOENT, ENOSPC, ENOSYS, EPERM, EROFS, EUSERS};
    let Error::Unavailable { cause, .. } = error else { return false };
    matches!(cause.raw_os_error(), Some(EPERM | EACCES | ENOSYS | EINVAL | ENOSPC | EUSERS | ENODEV | ENOENT | EROFS))
}
