//! Counts what a cell's processes use, through the cell's own `/proc` or the host's.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, RawDir, SeekFrom};

use crate::channel::Handles;
use crate::{Limits, Resource};

/// For how many counts a child may be waiting to call `execve`. On a busy core that is more than one.
const BORROWING_COUNTS: u32 = 10;

struct Process {
    /// Its folder under `/proc`.
    folder: String,
    parent: u64,
    /// Mapped, anonymous, file and page-table sizes. Two processes that share their memory agree on all four.
    fingerprint: [u64; 4],
    resident_bytes: u64,
}

/// A cell's processes, by their numbers in the `/proc` that counts them.
pub(crate) struct Members {
    pub pids: Vec<u64>,
    pub first: u64,
    /// The one that was started as the program.
    pub program: u64,
}

impl Members {
    pub fn of_namespace(root: BorrowedFd<'_>) -> Self {
        Self { pids: Proc(root).numbers_in("proc"), first: 1, program: 2 }
    }
}

/// A program that `forks` for each call is ours. `ages` says how many earlier counts each process was in.
pub(crate) fn exceeded(
    handles: &Handles<OwnedFd>,
    limits: &Limits,
    Members { pids, first, program }: Members,
    forks: bool,
    ages: &mut HashMap<u64, u32>,
) -> Option<Resource> {
    let proc = Proc(handles.root.as_fd());
    let mut tasks = pids.len() as u64;
    let mut processes = HashMap::new();
    for pid in pids {
        if tasks > limits.tasks.into() {
            break;
        }
        let Some((process, threads)) = proc.process(pid) else { continue };
        tasks += threads.saturating_sub(1);
        processes.insert(pid, process);
    }
    if tasks > limits.tasks.into() {
        return Some(Resource::Tasks);
    }

    // For the moment between `vfork` and `execve`, a child shows its parent's memory as its own. So does the program's
    // process until it starts.
    *ages = processes.keys().map(|pid| (*pid, ages.get(pid).map_or(0, |age| age.saturating_add(1)))).collect();
    let borrows = |pid: &u64, child: &Process| {
        let is_twin = processes.get(&child.parent).is_some_and(|parent| parent.fingerprint == child.fingerprint);
        is_twin && (child.parent == first || ages[pid] < BORROWING_COUNTS)
    };
    let owners = || {
        processes
            .iter()
            .filter(|(pid, process)| **pid != first && !(forks && **pid == program) && !borrows(pid, process))
            .map(|(_, process)| process)
    };
    let memory_files = proc.memory_file_bytes(owners());
    let segments = handles.shared_memory.as_ref().and_then(segment_bytes).unwrap_or(0);
    let unmapped = memory_files + segments;
    if unmapped + owners().map(|process| process.resident_bytes).sum::<u64>() <= limits.memory_bytes {
        return None;
    }
    // That counted shared pages once for each user. The exact share is slow to read, so it only confirms.
    let (mut private, mut shared) = (0, 0);
    for rollup in owners().filter_map(|process| proc.read(&format!("{}/smaps_rollup", process.folder))) {
        private += kibibytes(&rollup, &["Pss_Anon:", "SwapPss:"]);
        shared += kibibytes(&rollup, &["Pss_Shmem:"]);
    }
    let page_tables: u64 = owners().map(|process| process.fingerprint[3] << 10).sum();
    (private + page_tables + shared.max(unmapped) > limits.memory_bytes).then_some(Resource::Memory)
}

pub(crate) fn is_full(scratch: BorrowedFd<'_>) -> bool {
    rustix::fs::fstatvfs(scratch).is_ok_and(|space| space.f_bavail == 0 || space.f_favail == 0)
}

pub(crate) fn used_bytes(scratch: BorrowedFd<'_>) -> u64 {
    rustix::fs::fstatvfs(scratch).map_or(0, |tmpfs| (tmpfs.f_blocks - tmpfs.f_bfree) * tmpfs.f_bsize)
}

/// The private memory of the cell's processes.
pub(crate) fn footprint(root: BorrowedFd<'_>, members: Members) -> u64 {
    let proc = Proc(root);
    let of = |pid| {
        let texts = ["smaps_rollup", "status"].map(|name| proc.read(&format!("proc/{pid}/{name}")).unwrap_or_default());
        kibibytes(&texts.concat(), &["Pss_Anon:", "VmPTE:"])
    };
    members.pids.into_iter().map(of).sum()
}

/// With that of the children that it has waited for.
pub(crate) fn processor_time(root: BorrowedFd<'_>, pid: u64) -> Option<Duration> {
    const MILLISECONDS_A_TICK: u64 = 10;
    let status = Proc(root).read(&format!("proc/{pid}/stat"))?;
    let ticks = status.rsplit_once(')')?.1.split_whitespace().skip(11).take(4).map(|field| field.parse::<u64>().ok());
    Some(Duration::from_millis(ticks.sum::<Option<u64>>()? * MILLISECONDS_A_TICK))
}

/// The cell's `/proc`, kept open to count its processes after each call.
pub(crate) struct ProcessList(OwnedFd);

impl ProcessList {
    pub fn open(root: BorrowedFd<'_>) -> rustix::io::Result<Self> {
        rustix::fs::openat(root, "proc", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).map(Self)
    }

    /// Besides the first process.
    pub fn count(&self) -> rustix::io::Result<usize> {
        // The kernel lists process N at this offset plus N. Skipping the other entries is ten times quicker.
        const PROCESSES_OFFSET: u64 = 258;
        rustix::fs::seek(&self.0, SeekFrom::Start(PROCESSES_OFFSET + 2))?;
        let mut buffer = [MaybeUninit::uninit(); 512];
        let mut entries = RawDir::new(&self.0, &mut buffer);
        std::iter::from_fn(|| entries.next().map(|entry| entry.map(|_| 1))).sum()
    }
}

/// The cell's root. Whatever cannot be read under it belongs to a process that has just ended.
pub(crate) struct Proc<'a>(pub BorrowedFd<'a>);

impl Proc<'_> {
    fn process(&self, pid: u64) -> Option<(Process, u64)> {
        let mut folder = format!("proc/{pid}");
        let mut status = self.read(&format!("{folder}/status"))?;
        let threads = field(&status, "Threads:")?;
        // Once the first thread has ended, only the others show the memory.
        if threads > 1 && field(&status, "VmSize:").is_none() {
            folder = format!("{folder}/task/{}", self.numbers_in(&format!("{folder}/task")).pop()?);
            status = self.read(&format!("{folder}/status"))?;
        }
        let process = Process {
            folder,
            parent: field(&status, "PPid:")?,
            fingerprint: ["VmSize:", "RssAnon:", "RssFile:", "VmPTE:"].map(|name| field(&status, name).unwrap_or(0)),
            resident_bytes: kibibytes(&status, &["RssAnon:", "RssShmem:", "VmSwap:", "VmPTE:"]),
        };
        Some((process, threads))
    }

    /// The memory in `memfd` files, which no process need map.
    fn memory_file_bytes<'p>(&self, processes: impl Iterator<Item = &'p Process>) -> u64 {
        let mut sizes = HashMap::new();
        for folder in processes.map(|process| format!("{}/fd", process.folder)) {
            for link in self.numbers_in(&folder).into_iter().map(|number| format!("{folder}/{number}")) {
                let target = rustix::fs::readlinkat(self.0, &link, Vec::new());
                if target.is_ok_and(|target| target.as_bytes().starts_with(b"/memfd:"))
                    && let Ok(file) = rustix::fs::statat(self.0, &link, AtFlags::empty())
                {
                    sizes.insert(file.st_ino, file.st_blocks as u64 * 512);
                }
            }
        }
        sizes.values().sum()
    }

    fn open(&self, path: &str) -> Option<OwnedFd> {
        rustix::fs::openat(self.0, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()
    }

    pub fn read(&self, path: &str) -> Option<String> {
        read_text(&File::from(self.open(path)?))
    }

    pub fn numbers_in(&self, folder: &str) -> Vec<u64> {
        let entries = self.open(folder).and_then(|folder| Dir::new(folder).ok()).into_iter().flatten();
        entries.map_while(Result::ok).filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()).collect()
    }
}

/// A process chooses its own name, so the text need not be UTF-8.
fn read_text(mut file: &File) -> Option<String> {
    let mut bytes = Vec::with_capacity(4096);
    file.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The memory in System V segments, attached or not.
fn segment_bytes(table: &OwnedFd) -> Option<u64> {
    let mut table = File::from(table.try_clone().ok()?);
    table.rewind().ok()?;
    let resident_and_swapped =
        |row: &str| row.split_whitespace().skip(14).filter_map(|size| size.parse::<u64>().ok()).sum::<u64>();
    Some(read_text(&table)?.lines().map(resident_and_swapped).sum())
}

pub(crate) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn kibibytes(text: &str, names: &[&str]) -> u64 {
    names.iter().filter_map(|name| field(text, name)).sum::<u64>() << 10
}
