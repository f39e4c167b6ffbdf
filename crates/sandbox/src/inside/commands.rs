//! The first process's main loop: it carries out the supervisor's scripts, and reaps.

use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, WaitOptions};

use super::memory::Memory;
use super::program::{Ground, Launch, Program, Surroundings};
use super::{Failure, cannot, exit, network};
use crate::channel::{self, Descriptors, Reporter};
use crate::script::{Action, Steps};

const STACK_BYTES: usize = 256 << 10;

/// A script, and how far it has been carried out.
pub(super) struct Inbox {
    script: Memory,
    done: usize,
    streams: Descriptors,
}

enum Event {
    Spawn { filter: Memory },
    Start(Program),
    Ended { status: i32 },
}

pub(super) struct Commands<'a> {
    pub surroundings: Surroundings<'a>,
    /// Readable when a child has ended.
    pub children: BorrowedFd<'a>,
    pub inbox: Inbox,
}

impl Inbox {
    pub fn receive(channel: BorrowedFd<'_>) -> Result<Self, Failure<'static>> {
        let receive = || {
            let mut length = [0; size_of::<usize>()];
            let streams = channel::fill(channel, &mut length)?;
            let mut script = Memory::new(usize::from_ne_bytes(length))?;
            channel::fill(channel, &mut script).map(|_| Self { script, done: 0, streams })
        };
        receive().map_err(cannot("receive the plan"))
    }

    pub fn steps(&self) -> Steps<'_> {
        Steps(self.script.get(self.done..).unwrap_or_default())
    }
}

impl Commands<'_> {
    pub fn serve(mut self) -> ! {
        let channel = self.surroundings.inheritance.channel;
        let surroundings = self.surroundings;
        let mut stack =
            Memory::new(STACK_BYTES).unwrap_or_else(|errno| surroundings.fail(cannot("allocate a stack")(errno)));
        loop {
            // A `Start` may still come for a process that was killed as it waited.
            let Event::Spawn { filter } = self.next_event(None) else { continue };
            let streams = std::mem::take(&mut self.inbox.streams);
            let launch = Launch::new(self.surroundings, filter, &streams);
            // SAFETY: `launch` and `stack` stay until the process has been reaped, or this one exits.
            let pid = unsafe { launch.spawn(&mut stack) }.unwrap_or_else(|failure| surroundings.fail(failure));
            drop(streams);
            let status = loop {
                match self.next_event(Some(pid)) {
                    Event::Start(program) => launch.start(program),
                    Event::Ended { status } => break status,
                    Event::Spawn { .. } => surroundings.leave(),
                }
            };
            Reporter(channel).ended(status, surroundings.end_all_others() as i32);
        }
    }

    fn next_event(&mut self, program: Option<Pid>) -> Event {
        let surroundings = self.surroundings;
        loop {
            match self.carry_out() {
                Ok(Some(event)) => return event,
                Ok(None) => {}
                Err(failure) => surroundings.fail(failure),
            }
            if let Some(status) = self.wait(program) {
                return Event::Ended { status };
            }
            self.inbox = Inbox::receive(surroundings.inheritance.channel).unwrap_or_else(|_| surroundings.leave());
        }
    }

    /// Goes on to the next step that concerns the program, or else to the end of the script.
    fn carry_out(&mut self) -> Result<Option<Event>, Failure<'_>> {
        let surroundings @ Surroundings { inheritance, ground } = self.surroundings;
        let Inbox { script, done, .. } = &mut self.inbox;
        let mut steps = Steps(script.get(*done..).unwrap_or_default());
        while let Some(step) = steps.next() {
            *done = script.len() - steps.0.len();
            let failed = |errno| Failure { action: step.action.description(), subject: step.text.to_bytes(), errno };
            match step.action {
                Action::Spawn => return Ok(Some(Event::Spawn { filter: Memory::copy_of(step.data).map_err(failed)? })),
                Action::Start => return Ok(Some(Event::Start(Program::read(&step).map_err(failed)?))),
                Action::Stop => surroundings.kill_others(),
                Action::Confirm => Reporter(inheritance.channel).applied(),
                Action::RouteAll => network::route_all().map_err(failed)?,
                Action::Listen => {
                    let socket = network::listen(step.text).map_err(failed)?;
                    socket.iter().for_each(|socket| Reporter(inheritance.channel).listening(socket.as_fd()));
                }
                _ => match ground {
                    Ground::Namespaces { cell, .. } => cell.apply(&step).map_err(failed)?,
                    Ground::Host(keeper) => keeper.apply(&step).map_err(failed)?,
                },
            }
        }
        Ok(None)
    }

    /// The program's wait status, or `None` when there is word from the supervisor.
    fn wait(&self, program: Option<Pid>) -> Option<i32> {
        let inheritance = self.surroundings.inheritance;
        loop {
            let mut watched = [inheritance.watchdog, self.children, inheritance.channel]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let polled = rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None));
            let [is_overdue, has_ended, has_word] = watched.map(|fd| !fd.revents().is_empty());
            if is_overdue || polled.is_err() {
                self.surroundings.leave();
            }
            if has_ended {
                let _ = rustix::io::read(self.children, &mut [0; size_of::<libc::signalfd_siginfo>()]);
                let mut reaped = std::iter::from_fn(|| reap(WaitOptions::NOHANG));
                if let Some((_, status)) = reaped.find(|(pid, _)| Some(*pid) == program) {
                    return Some(status);
                }
            }
            if has_word {
                return None;
            }
        }
    }
}

impl Surroundings<'_> {
    fn kill_others(self) {
        match self.ground {
            // SAFETY: takes no memory. From a PID namespace's first process, -1 means all the others in it.
            Ground::Namespaces { .. } => _ = unsafe { libc::kill(-1, libc::SIGKILL) },
            Ground::Host(keeper) => keeper.kill_children(),
        }
    }

    /// Returns once they are gone, with their number.
    fn end_all_others(self) -> usize {
        if let Ground::Host(keeper) = self.ground {
            return keeper.end_all();
        }
        self.kill_others();
        std::iter::from_fn(|| reap(WaitOptions::empty())).count()
    }

    fn fail(self, failure: Failure<'_>) -> ! {
        Reporter(self.inheritance.channel).cannot_build(failure.action, failure.subject, failure.errno);
        self.leave()
    }

    /// Ends the cell.
    fn leave(self) -> ! {
        match self.ground {
            Ground::Namespaces { .. } => exit(),
            Ground::Host(keeper) => keeper.leave(self.inheritance.channel),
        }
    }
}

pub(super) fn reap(options: WaitOptions) -> Option<(Pid, i32)> {
    let any_kind = WaitOptions::from_bits_retain(libc::__WALL as u32);
    rustix::process::wait(options | any_kind).ok()?.map(|(pid, status)| (pid, status.as_raw()))
}
