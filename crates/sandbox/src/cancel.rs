//! Stopping a call from another thread, or from a signal.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};
use rustix::process::Signal;

use crate::error::checked;

/// A flag that can be polled. Once set, it stays set.
#[derive(Debug)]
pub struct Cancel(OwnedFd);

static ON_SIGNAL: OnceLock<Cancel> = OnceLock::new();
static LAST_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// The one that set [`Cancel::on_signals`].
pub(crate) fn last_signal() -> Option<Signal> {
    Signal::from_named_raw(LAST_SIGNAL.load(Ordering::Relaxed))
}

impl Cancel {
    pub fn new() -> io::Result<Self> {
        Ok(Self(rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// The flag that SIGINT, SIGTERM and SIGHUP set from now on. Only the same signal again ends this process.
    pub fn on_signals() -> io::Result<&'static Self> {
        extern "C" fn handle(signal: libc::c_int) {
            LAST_SIGNAL.store(signal, Ordering::Relaxed);
            if let Some(flag) = ON_SIGNAL.get() {
                flag.cancel();
            }
        }
        let flag = Self::new()?;
        let flag = ON_SIGNAL.get_or_init(|| flag);
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // SAFETY: the handler makes one system call, which does not touch `errno`.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                checked(libc::sigaction(signal, std::ptr::null(), &mut action))?;
                // `nohup` asked for this one to be ignored.
                if signal == libc::SIGHUP && action.sa_sigaction == libc::SIG_IGN {
                    continue;
                }
                (action.sa_sigaction, action.sa_flags) =
                    (handle as *const () as usize, libc::SA_RESTART | libc::SA_RESETHAND);
                checked(libc::sigaction(signal, &action, std::ptr::null_mut()))?;
            }
        }
        Ok(flag)
    }

    pub fn is_set(&self) -> bool {
        rustix::event::poll(&mut [PollFd::new(self, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }

    pub fn cancel(&self) {
        // It can only fail when the counter is full, and then the flag is set.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

impl AsFd for Cancel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
