//! The cell's `/proc`: its own processes, and a few facts about the machine. Nothing in it can be written.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::paths::{Files, Lead, Origin, Place, find_below};
use crate::Access;

const OF_THE_MACHINE: &[&str] =
    &["cpuinfo", "filesystems", "loadavg", "meminfo", "self", "stat", "thread-self", "uptime", "version", "vmstat"];
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "fs/file-max", "fs/inotify/max_user_watches", "fs/nr_open", "fs/pipe-max-size", "kernel/cap_last_cap",
    "kernel/ngroups_max", "kernel/osrelease", "kernel/ostype", "kernel/pid_max", "kernel/random/boot_id",
    "kernel/random/uuid", "kernel/threads-max", "net/core/somaxconn", "vm/max_map_count", "vm/mmap_min_addr",
    "vm/overcommit_memory", "crypto/fips_enabled",
];
/// Not those that describe the host's mounts, network or cgroups.
#[rustfmt::skip]
const OF_A_PROCESS: &[&str] = &[
    "auxv", "children", "cmdline", "comm", "cwd", "environ", "exe", "fd", "fdinfo", "io", "limits", "maps", "oom_score",
    "oom_score_adj", "root", "schedstat", "smaps", "smaps_rollup", "stat", "statm", "status", "task",
];

impl Files {
    pub fn locate_in_proc(&self, thread: u32, path: &Path) -> Result<Place> {
        let parts: Vec<&str> =
            path.iter().skip(2).map(|part| part.to_str()).collect::<Option<_>>().ok_or(Errno::NOENT)?;
        let is_setting = |rest: &[&str]| SETTINGS.iter().any(|known| Path::new(known).starts_with(rest.join("/")));
        let handle = match parts[..] {
            [] => return self.locate(path.to_owned()),
            [name] if OF_THE_MACHINE.contains(&name) => find_below(CWD, path),
            ["sys", ref rest @ ..] if is_setting(rest) => find_below(CWD, path),
            [process, ref rest @ ..] => {
                let pid: u32 = process.parse().map_err(|_| Errno::NOENT)?;
                // Before the check, so that it stays this process's if the number is given out again.
                let folder = find_below(CWD, &Path::new("/proc").join(process))?;
                if pid != thread {
                    self.family.require(pid).map_err(|_| Errno::NOENT)?;
                }
                match rest {
                    [] => Ok(folder),
                    ["task", _, name, ..] | [name, ..] if !OF_A_PROCESS.contains(name) => Err(Errno::NOENT),
                    _ => find_below(folder.as_fd(), rest.join("/").as_ref()),
                }
            }
        };
        Place::new(path.to_owned(), Origin::Proc, Access::READ, handle)
    }

    /// The kernel's own answers would be the supervisor's, or lead to the host's root.
    pub fn follow_in_proc(&self, thread: u32, link: &Place) -> Result<Lead> {
        let parts: Vec<&str> = link.path.iter().skip(2).filter_map(|part| part.to_str()).collect();
        Ok(Lead::To(match parts[..] {
            ["self"] => self.family.process_of(thread)?.to_string().into(),
            ["thread-self"] => format!("{}/task/{thread}", self.family.process_of(thread)?).into(),
            [_, .., "root"] => "/".into(),
            [process, .., "cwd"] => self.folders.current(process.parse().map_err(|_| Errno::NOENT)?)?.to_owned(),
            [process, ..] => {
                let handle = rustix::fs::open(&link.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
                // The link could not be read if its process had ended, and its number were another's.
                link.text()?;
                let open = self.identify(handle)?;
                let is_own = process.parse().is_ok_and(|pid| self.family.share_process(thread, pid));
                if open.is(FileType::Directory) {
                    open.path
                } else {
                    // A program that forks for each call must not be left anything through its files.
                    let access =
                        Access { write: open.access.write && (is_own || open.is(FileType::Fifo)), ..open.access };
                    return Ok(Lead::Open(Place { access, ..open }));
                }
            }
            [] => return Err(Errno::NOENT),
        }))
    }

    /// Makes the private folder that is listed as `/proc` show the processes that there are now.
    pub fn list_processes(&self) {
        let folder: PathBuf = self.storage.path.join("proc");
        let members = self.family.members().into_iter().map(|pid| pid.to_string());
        let mut missing: std::collections::HashSet<String> = members.chain(["self".into()]).collect();
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if !entry.file_name().to_str().is_some_and(|name| missing.remove(name)) {
                let _ = rustix::fs::unlinkat(CWD, entry.path(), AtFlags::REMOVEDIR);
            }
        }
        missing.iter().for_each(|name| _ = rustix::fs::mkdir(folder.join(name), Mode::RWXU));
    }
}
