//! A cgroup for each cell, where the one that this process was started in has been delegated to it.
//!
//! A cgroup that limits its children cannot hold processes, so ours first move into a child of their own. No process
//! leaves the delegated cgroup, and at exit it is as it was found.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fmt, io};

use rustix::process::{Pid, geteuid};

use crate::error::cannot;
use crate::usage::field;
use crate::{Error, Limits};

const MOUNT: &str = "/sys/fs/cgroup";
/// `1` says that the cgroup is delegated, where its manager leaves no sign of that. `0` says to leave it alone.
const VARIABLE: &str = "SKILLCELL_CGROUP";
/// How the names of our cgroups start.
const PREFIX: &str = "skillcell-";
/// For the cell's first process, its namespaces and its mounts.
const OWN_BYTES: u64 = 32 << 20;
const CPU_PERIOD_MICROS: u64 = 100_000;
/// At emptying a cgroup, whose processes may be forking or dying meanwhile.
const TRIES: usize = 200;

static DELEGATED: OnceLock<Result<PathBuf, NoCgroup>> = OnceLock::new();

/// Why cells get no cgroup.
#[derive(Debug)]
pub enum NoCgroup {
    TurnedOff,
    NotVersion2,
    NotDelegated(PathBuf),
    NoMemoryController(PathBuf),
    Shared(PathBuf),
    Failed(PathBuf, io::Error),
}

/// The cgroup that cells' own are made in. The first call takes it over.
pub fn delegated_cgroup() -> Result<&'static Path, &'static NoCgroup> {
    let take_over = |folder: PathBuf| match divide(&folder) {
        Ok(()) => Ok(folder),
        Err(cause) => {
            restore(&folder);
            Err(NoCgroup::Failed(folder, cause))
        }
    };
    DELEGATED.get_or_init(|| find().and_then(take_over)).as_deref()
}

/// Changes nothing.
fn find() -> Result<PathBuf, NoCgroup> {
    let said = std::env::var_os(VARIABLE).unwrap_or_default();
    if said == "0" {
        return Err(NoCgroup::TurnedOff);
    }
    if !rustix::fs::statfs(MOUNT).is_ok_and(|mount| mount.f_type == libc::CGROUP2_SUPER_MAGIC) {
        return Err(NoCgroup::NotVersion2);
    }
    let own = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = own.lines().find_map(|line| line.strip_prefix("0::/")).ok_or(NoCgroup::NotVersion2)?;
    let folder: PathBuf = Path::new(MOUNT).join(own).components().collect();
    if said != "1" && !shows_delegation(&folder) {
        return Err(NoCgroup::NotDelegated(folder));
    }
    match members(&folder) {
        Err(cause) => Err(NoCgroup::Failed(folder, cause)),
        Ok(pids) if pids.is_empty() || !pids.iter().copied().all(is_ours) => Err(NoCgroup::Shared(folder)),
        Ok(_) if !has_controller(&folder, "memory") => Err(NoCgroup::NoMemoryController(folder)),
        Ok(_) => Ok(folder),
    }
}

/// Being able to write it shows nothing: root can write any cgroup, and a user all those of their own systemd.
fn shows_delegation(folder: &Path) -> bool {
    let mut mark = [0];
    let by_systemd = rustix::fs::getxattr(folder, c"user.delegate", &mut mark[..]).is_ok() && mark == *b"1";
    // The kernel's way: the manager hands over the folder, and keeps the limits on it.
    let is_mine = |path: &Path| path.metadata().ok().map(|file| file.uid() == geteuid().as_raw());
    by_systemd || is_mine(folder) == Some(true) && is_mine(&folder.join("memory.max")) == Some(false)
}

fn has_controller(folder: &Path, name: &str) -> bool {
    fs::read_to_string(folder.join("cgroup.controllers")).is_ok_and(|all| all.split_whitespace().any(|it| it == name))
}

fn members(folder: &Path) -> io::Result<Vec<u64>> {
    Ok(fs::read_to_string(folder.join("cgroup.procs"))?.lines().filter_map(|pid| pid.parse().ok()).collect())
}

/// Whether it is this process, or descends from it, or has just ended. One of another PID namespace is listed as 0.
fn is_ours(pid: u64) -> bool {
    let status = || fs::read(format!("/proc/{pid}/status"));
    let has_our_parent = |status: Vec<u8>| field(&String::from_utf8_lossy(&status), "PPid:").is_some_and(is_ours);
    let has_ended =
        || Pid::from_raw(pid as i32).map(rustix::process::test_kill_process) == Some(Err(rustix::io::Errno::SRCH));
    pid == u64::from(std::process::id()) || pid != 0 && status().map_or_else(|_| has_ended(), has_our_parent)
}

fn set(folder: &Path, name: &str, value: impl ToString) -> io::Result<()> {
    io::Write::write_all(&mut File::options().write(true).open(folder.join(name))?, value.to_string().as_bytes())
}

fn move_all(from: &Path, to: &Path) -> io::Result<()> {
    for _ in 0..TRIES {
        let pids = members(from)?;
        if pids.is_empty() {
            return Ok(());
        }
        for pid in pids {
            set(to, "cgroup.procs", pid).or_else(|error| match error.raw_os_error() {
                Some(libc::ESRCH) => Ok(()),
                _ => Err(error),
            })?;
        }
    }
    Err(io::ErrorKind::ResourceBusy.into())
}

fn divide(folder: &Path) -> io::Result<()> {
    extern "C" fn at_exit() {
        DELEGATED.get().into_iter().flatten().for_each(|folder| restore(folder));
    }
    let own = folder.join(format!("{PREFIX}supervisor"));
    fs::create_dir_all(&own)?;
    move_all(folder, &own)?;
    set(folder, "cgroup.subtree_control", if has_controller(folder, "pids") { "+memory +pids" } else { "+memory" })?;
    // SAFETY: the handler is a plain function. A cell's first process ends in `_exit`, which runs none.
    unsafe { libc::atexit(at_exit) };
    Ok(())
}

/// Cells that are still there end as they always do, when this process is gone.
fn restore(folder: &Path) {
    for controller in ["-cpu", "-memory", "-pids"] {
        let _ = set(folder, "cgroup.subtree_control", controller);
    }
    let children = folder.read_dir().into_iter().flatten().flatten();
    for child in children.filter(|child| child.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())) {
        remove(&child.path(), || move_all(&child.path(), folder));
    }
}

fn remove(folder: &Path, empty: impl Fn() -> io::Result<()>) {
    let is_busy = || fs::remove_dir(folder).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy);
    for _ in (0..TRIES).take_while(|_| is_busy() && empty().is_ok()) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Without the error's number, which could pass for a host's refusal of namespaces.
fn failed(action: &'static str) -> impl FnOnce(io::Error) -> Error {
    move |cause| cannot(action)(io::Error::other(cause))
}

/// Dropping it ends whatever is left in it.
pub(crate) struct Cgroup {
    folder: PathBuf,
    /// Opened once the limits are set.
    events: Option<File>,
}

impl Cgroup {
    /// For a cell's first process, before that has started any other.
    pub fn around(pid: Pid) -> Result<Option<Self>, Error> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let Ok(delegated) = delegated_cgroup() else { return Ok(None) };
        let name = format!("{PREFIX}cell-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let cgroup = Self { folder: delegated.join(name), events: None };
        let entered = fs::create_dir(&cgroup.folder).and_then(|()| set(&cgroup.folder, "cgroup.procs", pid));
        entered.map(|()| Some(cgroup)).map_err(failed("give the cell a cgroup"))
    }

    /// Before the cell's program starts. Without a cgroup the supervisor's count keeps the limits, but for one.
    pub fn limit(cgroup: Option<&mut Self>, limits: &Limits) -> Result<(), Error> {
        if let Some(share) = limits.cpu_millis {
            let why_none = || io::Error::other(delegated_cgroup().err().map(ToString::to_string).unwrap_or_default());
            let shared = cgroup.as_ref().ok_or_else(why_none).and_then(|cgroup| cgroup.share_core(share));
            shared.map_err(failed("limit the share of a core"))?;
        }
        if let Some(cgroup) = cgroup {
            cgroup.events = Some(cgroup.write_limits(limits).map_err(failed("set the cgroup's limits"))?);
        }
        Ok(())
    }

    fn share_core(&self, millis: u32) -> io::Result<()> {
        let delegated = self.folder.parent().unwrap_or(&self.folder);
        if !has_controller(delegated, "cpu") {
            return Err(io::Error::other(format!("{} has no cpu controller", delegated.display())));
        }
        // Only now, since the controller changes how all cells are scheduled.
        set(delegated, "cgroup.subtree_control", "+cpu")?;
        set(&self.folder, "cpu.max", format!("{} {CPU_PERIOD_MICROS}", u64::from(millis) * CPU_PERIOD_MICROS / 1000))
    }

    fn write_limits(&self, limits: &Limits) -> io::Result<File> {
        set(&self.folder, "memory.oom.group", 1)?;
        // Scratch files are memory too.
        set(&self.folder, "memory.max", limits.memory_bytes + limits.scratch_bytes + OWN_BYTES)?;
        // These are absent without swap accounting, and without their controller.
        for (name, value) in [("memory.swap.max", 0), ("pids.max", limits.task_backstop())] {
            if self.folder.join(name).exists() {
                set(&self.folder, name, value)?;
            }
        }
        File::open(self.folder.join("memory.events"))
    }

    /// Whether the kernel has ended the cell at its own limit, rather than at the host's.
    pub fn ran_out(&self) -> bool {
        let mut text = [0; 256];
        let length = self.events.as_ref().and_then(|events| events.read_at(&mut text, 0).ok()).unwrap_or(0);
        let text = String::from_utf8_lossy(&text[..length]);
        ["oom ", "oom_kill "].iter().all(|event| field(&text, event) > Some(0))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        remove(&self.folder, || set(&self.folder, "cgroup.kill", 1));
    }
}

impl fmt::Display for NoCgroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TurnedOff => write!(f, "{VARIABLE} is 0"),
            Self::NotVersion2 => write!(f, "{MOUNT} is not cgroup v2"),
            Self::NotDelegated(folder) => write!(f, "{} is not delegated to skillcell", folder.display()),
            Self::NoMemoryController(folder) => write!(f, "{} has no memory controller", folder.display()),
            Self::Shared(folder) => write!(f, "{} holds other programs too", folder.display()),
            Self::Failed(folder, cause) => write!(f, "cannot use {}: {cause}", folder.display()),
        }
    }
}
