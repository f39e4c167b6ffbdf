//! Opens files for the cell, and lets it start programs.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::{Errno, Result};
use rustix::pipe::PipeFlags;

use super::caller::{Answer, Caller, Target, if_spare, name_of};
use super::family::Family;
use super::paths::{Files, Found, Origin, Place, find_below};
use super::redirect::run_instead;
use super::signal_sets::SignalSets;
use crate::denials::Denials;
use crate::error::checked;
use crate::observe::{Use, purpose_of_open};

const MAX_TERMINALS: usize = 64;
const PIPE_CHECK: Duration = Duration::from_millis(1);
/// Those that say how the open file behaves, rather than how it is found.
const KEPT: OFlags = OFlags::RWMODE
    .union(OFlags::APPEND)
    .union(OFlags::DIRECT)
    .union(OFlags::DIRECTORY)
    .union(OFlags::NOATIME)
    .union(OFlags::NONBLOCK)
    .union(OFlags::SYNC)
    .union(OFlags::TRUNC);
/// A terminal must never become the supervisor's own.
const OURS: OFlags = OFlags::CLOEXEC.union(OFlags::NOCTTY);

#[derive(Default)]
pub(super) struct Devices {
    /// The cell's own. Such a handle leads nowhere once the terminal has closed, whoever gets its number next.
    terminals: Vec<(u32, Found)>,
    /// Each thread that waits to open a named pipe holds a clone.
    waiting: Arc<()>,
}

impl Files {
    pub fn open(
        &mut self,
        caller: &Caller<'_>,
        target: &Target,
        flags: i32,
        mode: u32,
        denials: &mut Denials,
    ) -> Result<Answer> {
        let path = self.absolute(caller, target)?;
        let mut how = OFlags::from_bits_retain(flags as u32);
        let closes_on_exec = how.contains(OFlags::CLOEXEC);
        if how.contains(OFlags::PATH) {
            how &= OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW;
        }
        let purpose = purpose_of_open(how.bits().into());
        // Before the file exists. What can be read is no violation, so reading is judged only if it fails.
        if purpose != Use::Read {
            self.judge(caller, purpose, &path, denials);
        }
        let is_exclusive = how.contains(OFlags::CREATE | OFlags::EXCL);
        let mut attempt = || {
            let place = self.find_at(caller.thread, &path, !is_exclusive && !how.contains(OFlags::NOFOLLOW))?;
            if place.origin == Origin::Private && purpose != Use::Read {
                self.storage.is_used.set(true);
            }
            let file = match &place.found {
                None if how.contains(OFlags::CREATE) && target.path.ends_with(b"/") => return Err(Errno::ISDIR),
                None if how.contains(OFlags::CREATE) => {
                    let (folder, name) = self.entry(&place)?;
                    self.create(caller, &folder, name.as_ref(), how & KEPT | OFlags::CREATE | OFlags::EXCL, mode)?
                }
                None => return Err(Errno::NOENT),
                Some(_) if is_exclusive => return Err(Errno::EXIST),
                Some(_) if how.contains(OFlags::TMPFILE) => self.create(
                    caller,
                    place.changeable()?,
                    ".".as_ref(),
                    how & (KEPT | OFlags::TMPFILE | OFlags::EXCL),
                    mode,
                )?,
                Some(_) => return self.open_existing(caller, place, how, closes_on_exec),
            };
            Ok(Answer::File { file, closes_on_exec })
        };
        // The host may have made the file in the meantime.
        let opened =
            attempt().or_else(|errno| if errno == Errno::EXIST && !is_exclusive { attempt() } else { Err(errno) });
        if opened.is_err() && purpose == Use::Read && !how.intersects(OFlags::DIRECTORY | OFlags::PATH) {
            self.judge(caller, purpose, &path, denials);
        }
        opened
    }

    fn create(&self, caller: &Caller<'_>, folder: &Place, name: &Path, how: OFlags, mode: u32) -> Result<OwnedFd> {
        let mode = self.new_mode(caller, folder, mode)?;
        let file = rustix::fs::openat(&folder.found()?.handle, name, how | OURS, mode.wanted)?;
        mode.restore(&file);
        Ok(file)
    }

    fn open_existing(
        &mut self,
        caller: &Caller<'_>,
        place: Place,
        how: OFlags,
        closes_on_exec: bool,
    ) -> Result<Answer> {
        let Found { handle, status } = place.found()?;
        let kind = FileType::from_raw_mode(status.st_mode);
        let writes = how.intersects(OFlags::RWMODE | OFlags::TRUNC);
        let reads = how & OFlags::RWMODE != OFlags::WRONLY;
        // The kernel hands over no descriptor that only marks a place, so that becomes one for reading.
        let mut kept = if how.contains(OFlags::PATH) { OFlags::NONBLOCK } else { how & KEPT };
        match kind {
            FileType::Directory if writes || how.contains(OFlags::CREATE) => return Err(Errno::ISDIR),
            FileType::Directory if place.path == Path::new("/proc") => self.list_processes(),
            FileType::Directory => {}
            _ if how.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
            FileType::Symlink => return Err(if how.contains(OFlags::PATH) { Errno::OPNOTSUPP } else { Errno::LOOP }),
            FileType::CharacterDevice if place.origin == Origin::Device => {
                let terminal = self.family.kin(caller.thread).map_or(0, |kin| kin.terminal);
                return Ok(Answer::File { file: self.devices.open(handle, status, kept, terminal)?, closes_on_exec });
            }
            FileType::CharacterDevice | FileType::BlockDevice => return Err(Errno::ACCESS),
            _ if writes && !place.access.write => {
                let is_closed = status.st_mode & 0o222 == 0 && !how.contains(OFlags::TRUNC);
                return Err(if is_closed { Errno::ACCESS } else { Errno::ROFS });
            }
            _ if reads && !place.access.read => return Err(Errno::ACCESS),
            FileType::Fifo if place.origin != Origin::Nameless && !kept.contains(OFlags::NONBLOCK) => {
                let pipe = place.found.ok_or(Errno::NOENT)?.handle;
                let family = self.family.clone();
                return caller.later(&self.devices.waiting, move |caller| {
                    Ok(Answer::File { file: await_other_end(caller, &family, &pipe, kept)?, closes_on_exec })
                });
            }
            _ => {}
        }
        // As on a read-only mount.
        if place.origin == Origin::Host && !place.access.write && status.st_uid == rustix::process::geteuid().as_raw() {
            kept |= OFlags::NOATIME;
        }
        Ok(Answer::File { file: reopen(handle, kept)?, closes_on_exec })
    }

    /// Only the kernel can start a program, and it reads the path again. Landlock decides then. This gives the errors
    /// that the cell's own root would, and keeps a path from meaning another file to the kernel than to the cell.
    pub fn run(&self, caller: &Caller<'_>, target: &Target, denials: &mut Denials) -> Result<Answer> {
        if !target.path.is_empty() {
            self.judge(caller, Use::Run, &self.absolute(caller, target)?, denials);
        }
        let place = self.find(caller, target)?;
        let status = &place.found()?.status;
        if place.origin == Origin::Private || !place.is(FileType::RegularFile) {
            return Err(Errno::ACCESS);
        }
        let is_same = |real: Stat| (real.st_dev, real.st_ino) == (status.st_dev, status.st_ino);
        let how = if target.follows { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
        let is_found = target.path.is_empty()
            || target.path == place.path.as_os_str().as_bytes()
            || rustix::fs::statat(CWD, as_the_kernel_finds(caller, target), how).is_ok_and(is_same);
        if is_found { Ok(Answer::Resume) } else { run_instead(caller, &self.family, &place.path) }
    }

    pub fn judge(&self, caller: &Caller<'_>, purpose: Use, path: &Path, denials: &mut Denials) {
        denials.judge_by(purpose, path, &|path, how| {
            let place = match how.is_empty() {
                true => self.find_at(caller.thread, path, true)?,
                false => Some(self.locate(path.components().collect())?)
                    .filter(|place| !place.is(FileType::Symlink))
                    .ok_or(Errno::LOOP)?,
            };
            place.found().map(drop)
        });
    }
}

impl Devices {
    /// Something in `/dev/pts`.
    pub fn find(&self, path: &Path) -> Result<OwnedFd> {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if name == "ptmx" {
            return rustix::fs::open("/dev/ptmx", OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        }
        let terminal = self.terminals.iter().rfind(|(number, _)| name.parse() == Ok(*number)).ok_or(Errno::NOENT)?;
        rustix::io::fcntl_dupfd_cloexec(&terminal.1.handle, 0)
    }

    pub fn is_terminal(&self, file: &Stat) -> bool {
        let is_same = |own: Stat| (own.st_dev, own.st_ino) == (file.st_dev, file.st_ino) && own.st_nlink > 0;
        self.terminals.iter().any(|(_, own)| rustix::fs::fstat(&own.handle).is_ok_and(is_same))
    }

    /// `controlling` is the device number of the caller's terminal.
    fn open(&mut self, handle: &OwnedFd, status: &Stat, how: OFlags, controlling: u32) -> Result<OwnedFd> {
        self.terminals.retain(|(_, own)| rustix::fs::fstat(&own.handle).is_ok_and(|own| own.st_nlink > 0));
        match (rustix::fs::major(status.st_rdev), rustix::fs::minor(status.st_rdev)) {
            // `/dev/tty`, which for us would be the user's.
            (5, 0) => {
                let own = self.terminals.iter().find(|(_, own)| own.status.st_rdev == u64::from(controlling));
                reopen(&own.ok_or(Errno::NXIO)?.1.handle, how)
            }
            (5, 2) if self.terminals.len() >= MAX_TERMINALS => Err(Errno::NOSPC),
            (5, 2) => {
                let (leader, mut number) = (reopen(handle, how)?, 0u32);
                // SAFETY: the request writes one 32-bit number.
                checked(unsafe { libc::ioctl(leader.as_raw_fd(), libc::TIOCGPTN, &mut number) })?;
                let handle = if_spare(find_below(CWD, format!("/dev/pts/{number}").as_ref())?)?;
                self.terminals.push((number, Found { status: rustix::fs::fstat(&handle)?, handle }));
                Ok(leader)
            }
            _ => reopen(handle, how),
        }
    }
}

/// Opens a named pipe as a blocking `open` does. That itself could not be ended when the caller is killed.
fn await_other_end(caller: &Caller<'_>, family: &Family, pipe: &OwnedFd, how: OFlags) -> Result<OwnedFd> {
    let pause = || match caller.check_waiting() {
        Ok(()) if SignalSets::of(family, caller.thread).has_fatal_pending() => Err(Errno::INTR),
        waiting => waiting.map(|()| std::thread::sleep(PIPE_CHECK)),
    };
    let end = loop {
        match reopen(pipe, how | OFlags::NONBLOCK) {
            Err(Errno::NXIO) => pause()?,
            end => break end?,
        }
    };
    if !how.intersects(OFlags::RWMODE) {
        let (_unread, copy) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
        let had_writer =
            || rustix::event::poll(&mut [PollFd::new(&end, PollFlags::IN)], Some(&Timespec::default())) != Ok(0);
        // An empty pipe is at its end only while it has no writer.
        while crate::os::peek_pipe(&end, &copy, 1) == Ok(0) && !had_writer() {
            pause()?;
        }
    }
    rustix::fs::fcntl_setfl(&end, how).map(|()| end)
}

pub(super) fn reopen(handle: &OwnedFd, how: OFlags) -> Result<OwnedFd> {
    rustix::io::retry_on_intr(|| rustix::fs::open(name_of(handle), how | OURS, Mode::empty()))
}

/// A path that leads us where the kernel would lead the caller, from its real current folder or its descriptor.
pub(super) fn as_the_kernel_finds(caller: &Caller<'_>, target: &Target) -> Vec<u8> {
    let own = |part: &str, rest: &[u8]| [format!("/proc/{}/{part}", caller.thread).as_bytes(), rest].concat();
    let aliases = [("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd/")];
    let aliased = aliases.iter().find_map(|(alias, part)| Some(own(part, target.path.strip_prefix(alias.as_bytes())?)));
    aliased.unwrap_or_else(|| match target.folder {
        _ if target.path.starts_with(b"/") => target.path.clone(),
        libc::AT_FDCWD => own("cwd/", &target.path),
        number => own(&format!("fd/{number}/"), &target.path),
    })
}
