use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::inotify::{self, WatchFlags};
use rustix::io::Errno;

/// Changes to folders and to the files in them. The kernel queues each before it returns to whoever made it.
pub struct Changes(OwnedFd);

impl Changes {
    pub fn new() -> io::Result<Self> {
        Ok(Self(inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?))
    }

    pub fn watch(&self, folder: &Path) -> io::Result<()> {
        let of_itself = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF | WatchFlags::ATTRIB;
        let inside =
            WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        Ok(inotify::add_watch(&self.0, folder, of_itself | inside).map(drop)?)
    }

    /// Takes some from the queue, and says whether there were any.
    pub fn take(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; 4096]).is_ok()
    }
}

/// Where idle threads wait. Input wakes just one of them, and so does each token.
pub struct Wakeups {
    epoll: OwnedFd,
    /// Readable when the input is.
    gauge: OwnedFd,
    /// A semaphore.
    tokens: OwnedFd,
}

pub enum Wakeup {
    /// No other thread hears of the input until [`Wakeups::hand_back_input`].
    Input,
    Token,
}

const INPUT: EventData = EventData::new_u64(Wakeup::Input as u64);
const ONCE: EventFlags = EventFlags::IN.union(EventFlags::ONESHOT);

impl Wakeups {
    pub fn new(input: impl AsFd) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let mut gauge = rustix::io::fcntl_dupfd_cloexec(input, 3)?;
        match epoll::add(&epoll, &gauge, INPUT, ONCE) {
            // A file cannot be watched, and is always ready.
            Err(Errno::PERM) => {
                gauge = eventfd(1, EventfdFlags::CLOEXEC)?;
                epoll::add(&epoll, &gauge, INPUT, ONCE)?;
            }
            watched => watched?,
        }
        let tokens = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK | EventfdFlags::SEMAPHORE)?;
        epoll::add(&epoll, &tokens, EventData::new_u64(Wakeup::Token as u64), EventFlags::IN)?;
        Ok(Self { epoll, gauge, tokens })
    }

    /// `None` if the thread was woken for nothing.
    pub fn wait(&self) -> io::Result<Option<Wakeup>> {
        match epoll::wait(&self.epoll, &mut [MaybeUninit::uninit()], None) {
            Ok(([event], _)) if event.data.u64() == INPUT.u64() => Ok(Some(Wakeup::Input)),
            Ok(_) => Ok(rustix::io::read(&self.tokens, &mut [0; 8]).ok().map(|_| Wakeup::Token)),
            Err(Errno::INTR) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn add_token(&self) {
        // It only fails when the counter is full.
        let _ = rustix::io::write(&self.tokens, &1u64.to_ne_bytes());
    }

    pub fn hand_back_input(&self) -> io::Result<()> {
        Ok(epoll::modify(&self.epoll, &self.gauge, INPUT, ONCE)?)
    }
}
