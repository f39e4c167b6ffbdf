//! Attends a running cell from one thread: its streams, its observed calls and its limits.

mod calls;
mod level;
mod turn;

use std::collections::HashMap;
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use crate::cgroup::Cgroup;
use crate::channel::{self, Handles, Report};
use crate::connect::Connector;
use crate::denials::Denials;
use crate::error::cannot;
use crate::init::Init;
use crate::mediate::Mediator;
use crate::script::{Action, Script};
use crate::streams::{Streams, read_chunk, whole_frame};
use crate::timer::Timer;
use crate::usage::ProcessList;
use crate::{Call, End, Error, Finished, Limits, Resource, Scratch, observe};
use turn::Turn;
pub(crate) use turn::Until;

/// How often memory and processes are counted.
const COUNT_INTERVAL: Duration = Duration::from_millis(20);
/// For a program that was passed a signal.
const TIME_TO_END: Duration = Duration::from_secs(3);
const QUICK_REPLY: Duration = Duration::from_micros(150);

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Calls,
    NameQueries,
    Listener(usize),
    Input,
    Output,
    Log,
    Cancel,
    Channel,
    Parent,
    Ready,
    Alarm,
}

pub(crate) struct Supervisor {
    pub init: Init,
    /// In a cell with no namespaces, once it has a plan.
    pub mediator: Option<Box<Mediator>>,
    pub streams: Streams,
    pub handles: Option<Arc<Handles<OwnedFd>>>,
    /// The socket of a program that forks for each call, and reports the fork's end.
    pub parent: Option<OwnedFd>,
    pub denials: Denials,
    /// Whether a call made something that the kernel keeps once its processes are gone.
    pub is_littered: bool,
    pub has_ended: bool,
    /// Whether the last call's end is still to be reported.
    pub is_ending: bool,
    pub processes: Option<ProcessList>,
    /// Whether the last reply came sooner than this thread could have slept and woken.
    is_quick: bool,
    alarm: Timer,
    alarm_at: Option<Instant>,
    connector: Connector,
    listeners: Vec<TcpListener>,
    has_listened: bool,
    counted: HashMap<u64, u32>,
    /// False once no process is left that could make a call.
    has_callers: bool,
}

impl Supervisor {
    pub fn new(init: Init, streams: Streams) -> Result<Self, Error> {
        Ok(Self {
            init,
            mediator: None,
            streams,
            handles: None,
            parent: None,
            denials: Denials::default(),
            is_littered: false,
            has_ended: false,
            is_ending: false,
            processes: None,
            is_quick: false,
            alarm: Timer::new()?,
            alarm_at: None,
            connector: Connector::default(),
            listeners: Vec::new(),
            has_listened: false,
            counted: HashMap::new(),
            has_callers: true,
        })
    }

    /// Attends a cell that has no call yet. The streams are left for the call.
    pub fn prepare(&mut self, until: Until, limits: &Limits, call: Call<'_>) -> Result<(), Error> {
        match self.attend(&mut Turn::new(until, limits, call))? {
            None => Ok(()),
            Some(end) => Err(Error::Start(std::io::Error::other(format!("it ended early: {end:?}")))),
        }
    }

    pub fn run(&mut self, until: Until, limits: &Limits, call: Call<'_>) -> Result<Finished, Error> {
        let turn = &mut Turn::new(until, limits, call);
        self.write_input(turn);
        let mut ended = self.attend(turn)?;
        self.is_quick = until == (Until::Frame { stays: true }) && turn.started.elapsed() < QUICK_REPLY;
        if ended.is_none() && until == (Until::Frame { stays: false }) {
            self.init.send(&Script::of(Action::Stop), &[]);
            self.is_ending = true;
            if turn.call.awaits_end {
                turn.until = Until::End;
                ended = self.attend(turn)?.filter(|end| !end.is_by_itself());
            }
        }
        if ended.is_some_and(|end| !end.is_by_itself()) {
            self.kill();
        }
        while turn.overflow().is_none() && (ended.is_some() && self.read_output(turn)) | self.read_log(turn) {}

        // It may have sent something just before it ended.
        (0..self.listeners.len()).for_each(|index| self.accept(index, turn));

        let frame = whole_frame(&turn.output).filter(|_| until != Until::End);
        turn.output.drain(..frame.map_or(0, |(_, start)| start));
        let stopped = ended.filter(|end| !end.is_by_itself());
        let mut end = stopped.or(frame.map(|(status, _)| End::Exited(status))).or(ended).unwrap_or(End::Cancelled);
        if end.is_by_itself() {
            turn.until = Until::End;
            let is_full = self.is_full(limits);
            end = turn.overflow().or(is_full.then_some(Resource::Scratch)).map_or(end, End::Exhausted);
        }
        let scratch = self.handles.clone().map(|handles| Scratch { handles, view: self.denials.built.clone() });
        Ok(Finished { end, output: std::mem::take(&mut turn.output), denials: self.denials.take(), scratch })
    }

    /// Waits for the processes of a call that has been answered to be gone.
    pub fn await_end(&mut self, limits: &Limits, time: Duration) -> bool {
        let call = Call { input: &[], time, awaits_end: true, cancel: None, network: None, on_log: &mut |_| {} };
        if self.is_ending {
            self.has_ended |= self.attend(&mut Turn::new(Until::End, limits, call)).is_err();
        }
        !self.is_ending
    }

    fn kill(&mut self) {
        self.mediator.iter_mut().for_each(|mediator| mediator.kill_all());
        self.init.kill();
        self.has_ended = true;
    }

    /// `None` once the turn has what it waits for.
    fn attend(&mut self, turn: &mut Turn<'_, '_>) -> Result<Option<End>, Error> {
        self.init.watch(Some(turn.deadline.saturating_duration_since(Instant::now())))?;
        // A process that stays is counted across its calls. Any other is still starting.
        if turn.until != (Until::Frame { stays: true }) || self.alarm_at.is_none_or(|at| at > turn.deadline) {
            self.set_alarm(2 * COUNT_INTERVAL, turn.deadline)?;
        }
        let ended = self.serve(turn);
        if self.init.cgroup.as_ref().is_some_and(Cgroup::ran_out) {
            self.kill();
            return Ok(Some(End::Exhausted(Resource::Memory)));
        }
        self.init.watch(None).and(ended)
    }

    fn serve(&mut self, turn: &mut Turn<'_, '_>) -> Result<Option<End>, Error> {
        loop {
            for (source, events) in self.wait(turn)? {
                match source {
                    Source::Calls if events.contains(PollFlags::IN) => {
                        if let Some(end) = self.observe_call(turn)? {
                            return Ok(Some(end));
                        }
                    }
                    Source::Calls => self.has_callers = false,
                    Source::NameQueries if self.needs_network_early(turn) => return Ok(Some(End::Cancelled)),
                    Source::NameQueries => self.answer_name_query(turn),
                    Source::Listener(index) => self.accept(index, turn),
                    Source::Input => self.write_input(turn),
                    Source::Output => drop(self.read_output(turn)),
                    Source::Log => drop(self.read_log(turn)),
                    Source::Cancel if self.passes_on_signal(turn) => {}
                    Source::Cancel => return Ok(Some(End::Cancelled)),
                    Source::Channel => match channel::receive(self.init.channel.as_fd()) {
                        Ok(Some(Report::Listening(socket))) => self.listeners.push(socket.into()),
                        report => match self.take_report(report.map_err(cannot("hear from the cell"))?, turn)? {
                            None if turn.until != Until::Report => {}
                            ended => return Ok(ended),
                        },
                    },
                    Source::Parent => return Ok(Some(self.read_fork_end(turn))),
                    Source::Ready => {
                        self.streams.ready = None;
                        return Ok(None);
                    }
                    Source::Alarm => {
                        if let Some(end) = self.check_limits(turn)? {
                            return Ok(Some(end));
                        }
                    }
                }
            }
            if let Some(resource) = turn.overflow() {
                return Ok(Some(End::Exhausted(resource)));
            }
            if matches!(turn.until, Until::Frame { .. }) && whole_frame(&turn.output).is_some() {
                return Ok(None);
            }
        }
    }

    fn passes_on_signal(&self, turn: &mut Turn<'_, '_>) -> bool {
        let signal = crate::cancel::last_signal().filter(|_| self.streams.are_taken && self.handles.is_some());
        self.mediator.iter().zip(signal).for_each(|(mediator, signal)| mediator.expect_signal(signal.as_raw()));
        turn.is_signalled = signal.is_some_and(|signal| self.init.signal_children(signal));
        (turn.call.cancel, turn.deadline) = (None, turn.deadline.min(Instant::now() + TIME_TO_END));
        turn.is_signalled
    }

    fn check_limits(&mut self, turn: &Turn<'_, '_>) -> Result<Option<End>, Error> {
        let now = Instant::now();
        let exceeded = self.exceeded(turn.limits);
        // Counting many processes is slow, and must leave time for their calls.
        self.set_alarm(COUNT_INTERVAL.max(now.elapsed()), turn.deadline)?;
        Ok(exceeded.map(End::Exhausted).or((now >= turn.deadline).then_some(if turn.is_signalled {
            End::Cancelled
        } else {
            End::TimedOut
        })))
    }

    /// A timeout on `poll` would set a timer anew for every observed call.
    fn set_alarm(&mut self, after: Duration, deadline: Instant) -> Result<(), Error> {
        let now = Instant::now();
        let at = *self.alarm_at.insert(deadline.min(now + after));
        self.alarm.set(Some(at.saturating_duration_since(now)))
    }

    fn wait(&self, turn: &Turn<'_, '_>) -> Result<Vec<(Source, PollFlags)>, Error> {
        fn when(is_wanted: bool, fd: &Option<OwnedFd>) -> Option<BorrowedFd<'_>> {
            fd.as_ref().filter(|_| is_wanted).map(AsFd::as_fd)
        }
        let handles = self.handles.as_ref();
        let in_call = turn.is_in_call();
        let open = [
            (
                Source::Calls,
                handles
                    .filter(|_| self.has_callers && turn.until != Until::Report)
                    .map(|handles| handles.calls.as_fd()),
            ),
            (Source::NameQueries, handles.map(|handles| handles.name_queries.as_fd())),
            (Source::Input, when(in_call && !turn.call.input.is_empty(), &self.streams.input)),
            (Source::Output, when(in_call, &self.streams.output)),
            (Source::Log, when(in_call, &self.streams.log)),
            (Source::Cancel, turn.call.cancel.map(AsFd::as_fd)),
            (Source::Channel, Some(self.init.channel.as_fd())),
            (Source::Parent, when(true, &self.parent)),
            (Source::Ready, when(turn.until == Until::Ready, &self.streams.ready)),
            (Source::Alarm, Some(self.alarm.as_fd())),
        ];
        let listeners = self.listeners.iter().enumerate().filter(|_| in_call);
        let listeners = listeners.map(|(index, listener)| (Source::Listener(index), listener.as_fd()));
        let open = listeners.chain(open.into_iter().filter_map(|(source, fd)| Some((source, fd?))));
        let interest = |source| if source == Source::Input { PollFlags::OUT } else { PollFlags::IN };
        let mut polled: Vec<_> =
            open.clone().map(|(source, fd)| PollFd::from_borrowed_fd(fd, interest(source))).collect();
        let no_wait = (self.is_quick && turn.started.elapsed() < QUICK_REPLY).then(Timespec::default);
        let count = rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, no_wait.as_ref()));
        if count.map_err(cannot("watch the cell"))? == 0 {
            // The program may be waiting for this very core.
            std::thread::yield_now();
        }
        let events = open.zip(&polled).map(|((source, _), polled)| (source, polled.revents()));
        Ok(events.filter(|(_, events)| !events.is_empty()).collect())
    }

    fn take_report(&mut self, report: Option<Report>, turn: &Turn<'_, '_>) -> Result<Option<End>, Error> {
        Ok(match report {
            Some(Report::Confined(handles)) => {
                self.take_handles(handles);
                None
            }
            Some(Report::Filtered { calls, pid }) => {
                let mediator = self.mediator.as_mut().ok_or(Errno::PROTO).map_err(cannot("hear from the cell"))?;
                let handles = mediator.adopt(calls, pid)?;
                self.take_handles(handles);
                None
            }
            Some(Report::Applied | Report::Listening(_)) => None,
            Some(Report::Failed(error)) => return Err(error),
            Some(Report::Ended { status, leftovers }) => {
                self.is_ending = false;
                self.has_ended |= self.parent.is_some() || turn.until == (Until::Frame { stays: true });
                Some(turn.end_of(status, leftovers))
            }
            None => Some(self.lose(turn)),
        })
    }

    fn take_handles(&mut self, handles: Handles<OwnedFd>) {
        observe::prefer_same_core(handles.calls.as_fd(), true);
        (self.handles, self.has_callers) = (Some(handles.into()), true);
    }

    fn read_fork_end(&mut self, turn: &Turn<'_, '_>) -> End {
        self.is_ending = false;
        let mut report = [[0; 4]; 2];
        let read = self.parent.as_ref().map(|parent| rustix::io::read(parent, report.as_flattened_mut()));
        match (read, report.map(i32::from_ne_bytes)) {
            (Some(Ok(8)), [status, leftovers]) => turn.end_of(status, leftovers as u32),
            _ => self.lose(turn),
        }
    }

    /// A process of ours is gone: by the watchdog, or killed, as when the host is out of memory.
    fn lose(&mut self, turn: &Turn<'_, '_>) -> End {
        self.kill();
        if Instant::now() >= turn.deadline { End::TimedOut } else { End::Signalled(libc::SIGKILL) }
    }

    fn write_input(&mut self, turn: &mut Turn<'_, '_>) {
        let (Some(pipe), input) = (&self.streams.input, &mut turn.call.input) else { return };
        match rustix::io::write(pipe, input) {
            Ok(written) if written < input.len() || turn.until == (Until::Frame { stays: true }) => {
                *input = &input[written..];
                self.streams.input_bytes += written;
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            // All written, or the program does not want the rest.
            _ => self.streams.input = None,
        }
    }

    fn read_output(&mut self, turn: &mut Turn<'_, '_>) -> bool {
        read_chunk(&mut self.streams.output, |chunk| turn.output.extend_from_slice(chunk))
    }

    fn read_log(&mut self, turn: &mut Turn<'_, '_>) -> bool {
        read_chunk(&mut self.streams.log, |chunk| {
            turn.log_bytes += chunk.len();
            (turn.call.on_log)(chunk);
        })
    }
}
