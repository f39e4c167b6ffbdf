//! What `/proc` says of a thread's signals.

use libc::{SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH, c_int};

use super::family::Family;

const IGNORED_BY_DEFAULT: u64 = bit(SIGCHLD) | bit(SIGCONT) | bit(SIGURG) | bit(SIGWINCH);
const STOPPING: u64 = bit(SIGSTOP) | bit(SIGTSTP) | bit(SIGTTIN) | bit(SIGTTOU);

pub(super) struct SignalSets {
    /// And not blocked.
    pending: u64,
    ignored: u64,
    handled: u64,
}

impl SignalSets {
    /// Empty for a thread that has ended.
    pub fn of(family: &Family, thread: u32) -> Self {
        let status = family.status(thread).unwrap_or_default();
        let set = |name| status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix(name)?.trim(), 16).ok());
        let [own, shared, blocked, ignored, handled] =
            ["SigPnd:", "ShdPnd:", "SigBlk:", "SigIgn:", "SigCgt:"].map(|name| set(name).unwrap_or(0));
        Self { pending: (own | shared) & !blocked, ignored: ignored | IGNORED_BY_DEFAULT & !handled, handled }
    }

    /// `None` stands for any signal.
    pub fn handles(&self, signal: Option<c_int>) -> bool {
        self.handled & signal.map_or(u64::MAX, bit) != 0
    }

    pub fn ignores(&self, signal: c_int) -> bool {
        self.ignored & bit(signal) != 0
    }

    /// Such a signal does not end a traced thread while the supervisor holds its call.
    pub fn has_fatal_pending(&self) -> bool {
        self.pending & !(self.ignored | self.handled | STOPPING) != 0
    }
}

const fn bit(signal: c_int) -> u64 {
    if matches!(signal, 1..=64) { 1 << (signal - 1) } else { 0 }
}
