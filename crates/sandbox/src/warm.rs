//! A cell that serves many calls, one at a time, and is made ready between them.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use crate::error::cannot;
use crate::init::Init;
use crate::script::{Action, Script};
use crate::seccomp::Filter;
use crate::skeleton::Skeleton;
use crate::streams::{Pipes, Streams, layout};
use crate::supervise::{Supervisor, Until};
use crate::tree::Tree;
use crate::usage::ProcessList;
use crate::{Call, Cancel, Denial, Error, Finished, Isolation, Plan, View, channel};

/// A process that stays may use this share of a core between its calls, for timers and collecting garbage.
const MAX_IDLE_LOAD: f64 = 0.25;
/// For the processes of a call that has been answered to be gone.
const ENDING_TIME: Duration = Duration::from_secs(2);

/// Where each call's process comes from. A program that starts ahead of its call closes descriptor 4 once it waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// A confined process waits, and starts the program when the call comes.
    Exec {
        /// Without any, it can wait at `execve` itself, which goes ahead only once the supervisor attends a call.
        takes_arguments: bool,
    },
    /// The program starts ahead, for one call. If its output is on descriptor 3, that is a frame and ends the call.
    Ahead,
    /// The program stays, with a socket as its standard streams. For each message there it forks, and the fork takes
    /// the message's descriptors as the numbers that its bytes give. It answers with two 32-bit numbers: the fork's
    /// wait status, and how many other processes it then had to kill.
    Forks,
    /// The program stays, and answers each call with a frame: `"<exit status> <length>\n"` and that many bytes.
    Stays {
        /// Whether files from one call remain for the next.
        remembers: bool,
    },
}

pub struct WarmCell {
    supervisor: Supervisor,
    plan: Arc<Plan>,
    style: Style,
    environment: Vec<OsString>,
    tree: Tree,
    built: Arc<View>,
    skeleton: Skeleton,
    /// Readable with priority once the host's mounts differ from the cell's copy of them.
    host_mounts: File,
    /// What starting the program was denied, which a call in a cold cell would see too.
    first_denials: Vec<Denial>,
    has_layer: bool,
    /// The processor time that a process that stays had used, at a moment since its last call.
    idle_since: Option<(Instant, Duration)>,
}

impl WarmCell {
    /// Returns once the cell is ready for a call. If it `takes_layers`, those may lie in the program's folder.
    pub fn build(
        plan: Arc<Plan>,
        style: Style,
        takes_layers: bool,
        time: Duration,
        cancel: Option<&Cancel>,
    ) -> Result<Self, Error> {
        let isolation = Isolation::current();
        match Self::build_at(isolation, plan.clone(), style, takes_layers, time, cancel) {
            Err(error) if isolation.gives_way(&error, false) => Self::build(plan, style, takes_layers, time, cancel),
            built => built.inspect(|_| isolation.settle()),
        }
    }

    fn build_at(
        isolation: Isolation,
        plan: Arc<Plan>,
        style: Style,
        takes_layers: bool,
        time: Duration,
        cancel: Option<&Cancel>,
    ) -> Result<Self, Error> {
        let host_mounts = File::open("/proc/self/mountinfo").map_err(cannot("watch the host's mounts"))?;
        let mut supervisor = Supervisor::new(Init::start(isolation)?, Streams::default())?;
        let mut tree = Tree::new();
        let mut script = if takes_layers { Script::of(Action::KeepHost) } else { Script::default() };
        script.0.extend(tree.take_script().0);
        let (steps, environment) = tree.complete(&plan);
        script.0.extend(steps.0);
        if takes_layers {
            script.0.extend(tree.allow_layers(&plan.process.folder).0);
        }
        let built = Arc::new(tree.built.clone());
        let script = supervisor.lay_out(&plan, script, built.clone())?;
        supervisor.init.send(&script, &[]);

        spawn(&mut supervisor, &plan, style, time, cancel)?;
        let handles = supervisor.handles.clone().ok_or(Errno::BADF).map_err(cannot("reach the cell"))?;
        let processes = (isolation == Isolation::Namespaces).then(|| ProcessList::open(handles.root.as_fd()));
        supervisor.processes = processes.transpose().map_err(cannot("list the cell's processes"))?;
        let mut cell = Self {
            skeleton: Skeleton::of(handles.scratch.as_fd(), &built).map_err(cannot("list the private files"))?,
            supervisor,
            plan,
            style,
            environment,
            tree,
            built,
            host_mounts,
            first_denials: Vec::new(),
            has_layer: false,
            idle_since: None,
        };
        cell.start_ahead()?;
        cell.await_ready(time, cancel)?;
        cell.first_denials = cell.supervisor.denials.take();
        Ok(cell)
    }

    /// Whether it still waits for a call, and the host's mounts are still those that it was built from.
    pub fn is_ready(&self) -> bool {
        let Supervisor { init, parent, streams, .. } = &self.supervisor;
        let stray_output = streams.output.as_ref().filter(|_| matches!(self.style, Style::Stays { .. }));
        let of_program = parent.iter().map(AsFd::as_fd).chain(stray_output.map(AsFd::as_fd));
        let quiet = [init.channel.as_fd(), init.pidfd.as_fd()].into_iter().chain(of_program);
        let quiet = quiet.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let mut polled: Vec<_> = quiet.chain([PollFd::new(&self.host_mounts, PollFlags::PRI)]).collect();
        rustix::event::poll(&mut polled, Some(&Timespec::default())) == Ok(0)
    }

    /// Adds files to read, and private copies, for the next call only.
    pub fn attach(&mut self, layer: &View, time: Duration, cancel: Option<&Cancel>) -> Result<(), Error> {
        let layered = self.tree.layer(layer, &|path: &Path| self.skeleton.has(path));
        let (mut script, built) = layered.ok_or(Errno::NOTSUP).map_err(cannot("attach the call's paths"))?;
        self.has_layer = true;
        self.supervisor.denials.built = built.into();
        if let Some(mediator) = &mut self.supervisor.mediator {
            return mediator.attach(&script, self.supervisor.denials.built.clone());
        }
        script.push(Action::Confirm, "", &[], 0, 0);
        self.supervisor.init.send(&script, &[]);
        wait(&mut self.supervisor, Until::Report, &self.plan, time, cancel)
    }

    /// `arguments` and `variables` join the plan's if the program starts only now. Otherwise they are the input's to convey.
    pub fn run(
        &mut self,
        arguments: &[OsString],
        variables: &[(&str, String)],
        call: Call<'_>,
    ) -> Result<Finished, Error> {
        let until = match self.style {
            Style::Exec { takes_arguments: true } => self.start(arguments, variables).map(|()| Until::End)?,
            Style::Ahead if self.plan.process.output_on_descriptor_3 => Until::Frame { stays: false },
            Style::Exec { .. } | Style::Ahead | Style::Forks => Until::End,
            Style::Stays { .. } => Until::Frame { stays: true },
        };
        self.idle_since = None;
        self.first_denials.iter().for_each(|denial| self.supervisor.denials.record(denial.clone()));
        let finished = self.supervisor.run(until, &self.plan.limits, call);
        self.supervisor.has_ended |= !finished.as_ref().is_ok_and(|finished| finished.end.is_by_itself());
        finished
    }

    /// After a call, makes the cell as it was before, and says whether that worked. Quick if the program stays.
    pub fn renew(&mut self, time: Duration) -> bool {
        let is_over = !self.supervisor.has_ended && self.supervisor.await_end(&self.plan.limits, ENDING_TIME);
        let Some(handles) = self.supervisor.handles.clone().filter(|_| is_over && !self.supervisor.has_ended) else {
            return false;
        };
        let stays = matches!(self.style, Style::Stays { .. });
        if !self.supervisor.has_processes(usize::from(stays || self.style == Style::Forks)) {
            return false;
        }
        if self.style == (Style::Stays { remembers: true }) {
            return true;
        }
        let has_layer = std::mem::take(&mut self.has_layer);
        if self.supervisor.is_littered || self.skeleton.restore(handles.scratch.as_fd(), has_layer).is_err() {
            return false;
        }
        self.supervisor.denials.built = self.built.clone();
        self.supervisor.mediator.iter_mut().for_each(|mediator| mediator.renew(self.built.clone()));
        if stays {
            return true;
        }
        while rustix::io::read(&handles.name_queries, &mut [0]).is_ok() {}
        let mut begin = || match self.style {
            Style::Forks => Ok(()),
            _ => spawn(&mut self.supervisor, &self.plan, self.style, time, None).and_then(|()| self.start_ahead()),
        };
        begin().and_then(|()| self.await_ready(time, None)).is_ok()
    }

    /// For a cell between calls: whether a process that stays is keeping still, and within its limits.
    pub fn is_resting(&mut self) -> bool {
        if !matches!(self.style, Style::Stays { .. }) {
            return true;
        }
        let Some(used) = self.supervisor.program_time() else { return false };
        let earlier = self.idle_since.replace((Instant::now(), used));
        let is_busy = |(at, before): (Instant, Duration)| used > before + at.elapsed().mul_f64(MAX_IDLE_LOAD);
        self.supervisor.has_processes(1)
            && !earlier.is_some_and(is_busy)
            && (earlier.is_some_and(|(_, before)| before == used)
                || self.supervisor.exceeded(&self.plan.limits).is_none())
    }

    /// The memory that its processes and files hold, without what they share with the host.
    pub fn memory_bytes(&self) -> u64 {
        self.supervisor.footprint()
    }

    fn start_ahead(&mut self) -> Result<(), Error> {
        if self.style == (Style::Exec { takes_arguments: true }) { Ok(()) } else { self.start(&[], &[]) }
    }

    fn start(&mut self, arguments: &[OsString], variables: &[(&str, String)]) -> Result<(), Error> {
        let Plan { process, limits, .. } = &*self.plan;
        let mut script = Script::default();
        let mut environment = std::borrow::Cow::from(&self.environment);
        for (name, value) in variables {
            let (start, all) = (format!("{name}="), environment.to_mut());
            all.retain(|known| !known.as_encoded_bytes().starts_with(start.as_bytes()));
            all.push((start + value).into());
        }
        script.start(process, arguments, &environment, limits, self.style == Style::Forks)?;
        self.supervisor.init.send(&script, &[]);
        Ok(())
    }

    fn await_ready(&mut self, time: Duration, cancel: Option<&Cancel>) -> Result<(), Error> {
        if let Some(parent) = &self.supervisor.parent {
            let pipes = Pipes::new()?.with_ready()?;
            let inner = pipes.inner();
            let numbered = (0u8..).zip(layout(self.plan.process.output_on_descriptor_3));
            let (numbers, fds): (Vec<u8>, Vec<_>) =
                numbered.filter_map(|(number, pipe)| Some((number, inner[usize::from(pipe?)]))).unzip();
            channel::send(parent.as_fd(), [&numbers, &[], &[]], &fds).map_err(cannot("reach the program"))?;
            self.supervisor.streams = pipes.into_streams();
        }
        if matches!(self.style, Style::Exec { .. }) {
            return Ok(());
        }
        wait(&mut self.supervisor, Until::Ready, &self.plan, time, cancel)?;
        // A program that fails also closes the descriptor, and the report of its end may take a moment longer.
        let mut input = self.supervisor.streams.input.as_ref().map(|input| PollFd::new(input, PollFlags::empty()));
        match rustix::event::poll(input.as_mut_slice(), Some(&Timespec::default())) {
            Ok(0) => Ok(()),
            _ => Err(Error::Start(Errno::PIPE.into())),
        }
    }
}

/// Has the first process make a confined one, with new streams.
fn spawn(
    supervisor: &mut Supervisor,
    plan: &Plan,
    style: Style,
    time: Duration,
    cancel: Option<&Cancel>,
) -> Result<(), Error> {
    let mut script = Script::default();
    let filter = match style {
        Style::Exec { .. } | Style::Ahead => Filter::ManyCalls,
        Style::Forks => Filter::Forks,
        Style::Stays { .. } => Filter::Stays,
    };
    script.push(Action::Spawn, "", filter.program(supervisor.init.isolation), 0, 0);
    if style == Style::Forks {
        // A fork could open its parent's pipes again through `/proc`, but not a socket.
        let (parent, inner) = UnixStream::pair().map_err(cannot("create a socket"))?;
        supervisor.init.send(&script, &[inner.as_fd(); 3]);
        supervisor.parent = Some(OwnedFd::from(parent));
    } else {
        let pipes = if matches!(style, Style::Exec { .. }) { Pipes::new()? } else { Pipes::new()?.with_ready()? };
        supervisor.init.send(&script, &pipes.inner());
        supervisor.streams = pipes.into_streams();
    }
    wait(supervisor, Until::Report, plan, time, cancel)
}

fn wait(
    supervisor: &mut Supervisor,
    until: Until,
    plan: &Plan,
    time: Duration,
    cancel: Option<&Cancel>,
) -> Result<(), Error> {
    supervisor.prepare(
        until,
        &plan.limits,
        Call { input: &[], time, awaits_end: true, cancel, network: None, on_log: &mut |_| {} },
    )
}
