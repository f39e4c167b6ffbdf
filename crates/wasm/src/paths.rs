//! Makes a module's paths mean what they would to a native program in the cell.
//!
//! WASI has no current folder: a C library hands over `/etc/hosts` and `etc/hosts` alike, as a path under the
//! preopened root. Nor does it follow a link to an absolute path.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Access, Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;
use skillcell_sandbox::os::mount_of;

const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

pub(crate) struct Paths {
    pub workspace: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// Opening what exists.
    Open {
        writes: bool,
    },
    CreateFile,
    /// Making a folder or a link, or giving a file a new name.
    CreateEntry,
    Other,
}

impl Use {
    pub fn of_open(creates: bool, writes: bool) -> Self {
        if creates { Self::CreateFile } else { Self::Open { writes } }
    }
}

/// Where a path leads.
struct Reading {
    path: PathBuf,
    /// How many of the names that were spelt exist.
    found: usize,
    /// How many names at its end do not exist.
    missing: usize,
}

impl Paths {
    /// The path from the root, without links. `None` if it leads into `/proc`, which shows the host's own state.
    pub fn locate(&self, spelt: &str, follows: bool, purpose: Use) -> Option<String> {
        // WASI itself refuses these.
        if spelt.is_empty() || spelt.len() > MAX_PATH_BYTES {
            return Some(spelt.to_owned());
        }
        let follows = follows || spelt.ends_with('/');
        let creates = matches!(purpose, Use::CreateFile | Use::CreateEntry);
        let is_one_name = !spelt.trim_end_matches('/').contains('/');
        let mut chosen = Reading::new(&self.workspace, spelt, follows);
        let mut other = None;
        // `mkdir("tmp")` must not find the root's, or what is then written there would be lost.
        let is_new_here = creates && is_one_name && rustix::fs::access(&self.workspace, Access::WRITE_OK).is_ok();
        let is_plainly_relative = matches!(spelt.split('/').next(), Some("." | ".."));
        if chosen.missing > 0 && !is_new_here && !is_plainly_relative {
            let other = other.insert(Reading::new(Path::new("/"), spelt, follows));
            if other.found > chosen.found {
                std::mem::swap(&mut chosen, other);
            }
        }
        if chosen.is_in_proc() {
            return None;
        }
        if chosen.missing > usize::from(creates) {
            // WASI opens the last name itself, unless a folder before it is missing.
            let unseen = Some(&chosen).filter(|chosen| chosen.missing > 1);
            let other = other.iter().filter(|other| !is_one_name && !other.is_in_proc());
            other.chain(unseen).for_each(|reading| reading.show_attempt(purpose));
        }
        let end = if spelt.ends_with('/') { "/" } else { "" };
        Some(format!(".{}{end}", chosen.path.to_string_lossy()))
    }
}

/// wasmtime reports these two as I/O errors, though one tells of a denial and programs recover from the other.
pub(crate) fn explain_io_error(located: &[String]) -> Option<Errno> {
    let mounts = located.iter().filter_map(|path| {
        let path = Path::new("/").join(path);
        let (nearest, mount) = path.ancestors().find_map(|path| Some((path, mount_of(path)?)))?;
        Some((mount, rustix::fs::statvfs(nearest).ok()?.f_flag.contains(StatVfsMountFlags::RDONLY)))
    });
    match mounts.collect::<Vec<_>>()[..] {
        [(from, _), (to, false)] if from != to => Some(Errno::XDEV),
        [.., (_, true)] => Some(Errno::ROFS),
        _ => None,
    }
}

impl Reading {
    fn new(start: &Path, spelt: &str, follows: bool) -> Self {
        let names = |path: &Path| -> Vec<OsString> {
            path.components()
                .rev()
                .filter(|name| *name != Component::CurDir)
                .map(|name| name.as_os_str().into())
                .collect()
        };
        let (mut reading, mut rest) = (Self { path: start.to_owned(), found: 0, missing: 0 }, names(spelt.as_ref()));
        let (mut links, mut spelt_left) = (0, rest.len());
        while let Some(name) = rest.pop() {
            let is_spelt = rest.len() < spelt_left;
            spelt_left = spelt_left.min(rest.len());
            let is_lost = reading.missing > 0 || reading.is_in_proc();
            if name == ".." && !is_lost {
                reading.path.pop();
                continue;
            }
            reading.path.push(name);
            match if is_lost { Err(Errno::NOENT) } else { rustix::fs::readlink(&reading.path, Vec::new()) } {
                Ok(target) if links < MAX_LINKS && (follows || !rest.is_empty()) => {
                    links += 1;
                    reading.path.pop();
                    rest.extend(names(target.to_string_lossy().as_ref().as_ref()));
                }
                Ok(_) | Err(Errno::INVAL) => {}
                Err(_) => reading.missing += 1,
            }
            reading.found += usize::from(is_spelt && reading.missing == 0);
        }
        reading
    }

    fn is_in_proc(&self) -> bool {
        self.path.starts_with("/proc")
    }

    /// Opens a path that cannot be opened, so that the cell sees the attempt and can name a violation.
    fn show_attempt(&self, purpose: Use) {
        let flags = match purpose {
            Use::Open { writes: false } => OFlags::RDONLY,
            Use::Open { writes: true } => OFlags::WRONLY,
            Use::CreateFile if self.missing > 1 => OFlags::WRONLY | OFlags::CREATE,
            _ => return,
        };
        let _ = rustix::fs::open(&self.path, flags | OFlags::NONBLOCK, Mode::RUSR | Mode::WUSR);
    }
}
