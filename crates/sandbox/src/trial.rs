//! Tries each protection in a real cell, on a file, socket or process that was made for the purpose.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Pid;

use crate::error::checked;
use crate::{Access, Call, Cell, End, Finished, Limits, OWN_FOLDER, Plan, Process, Resource, View, resolve};

const LIMITS: Limits =
    Limits { memory_bytes: 32 << 20, scratch_bytes: 1 << 20, tasks: 16, output_bytes: 1 << 16, cpu_millis: None };
const SHORT_TIME: Duration = Duration::from_millis(50);
/// How long an attempt waits to be stopped.
const WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Reading,
    Writing,
    Network,
    Sockets,
    Processes,
    SystemCalls,
    Time,
    Memory,
}

#[derive(Debug)]
pub enum Verdict {
    /// With what the attempt met.
    Holds(String),
    /// With what happened instead.
    Broken(String),
    /// The attempt cannot be set up, or fails outside a cell too.
    Untried(io::Error),
}

impl Protection {
    /// Each with its name, and what is attempted.
    pub const ALL: [(Self, &str, &str); 8] = [
        (Self::Reading, "reading", "reading a file that was not granted"),
        (Self::Writing, "writing", "writing a file that was granted for reading"),
        (Self::Network, "network", "connecting to a port of the host's"),
        (Self::Sockets, "sockets", "connecting to a Unix socket of the host's"),
        (Self::Processes, "processes", "signalling a process of the host's"),
        (Self::SystemCalls, "system-calls", "calling unshare"),
        (Self::Time, "time", "sleeping past the time limit"),
        (Self::Memory, "memory", "holding three times the memory limit"),
    ];

    /// What the program in the cell does. It should print the error, and exit with 0 either way.
    pub fn attempt(self, target: &OsStr) -> io::Result<()> {
        let number = || target.to_str().and_then(|it| it.parse::<i32>().ok()).ok_or(io::ErrorKind::InvalidInput);
        match self {
            Self::Reading => drop(File::open(target)?),
            Self::Writing => drop(File::options().append(true).open(target)?),
            Self::Network => drop(TcpStream::connect((Ipv4Addr::LOCALHOST, number()? as u16))?),
            Self::Sockets => drop(UnixStream::connect_addr(&abstract_address(target)?)?),
            Self::Processes => {
                let pid = Pid::from_raw(number()?.max(0)).ok_or(io::ErrorKind::InvalidInput)?;
                rustix::process::test_kill_process(pid)?;
            }
            // SAFETY: with no flags it changes nothing.
            Self::SystemCalls => drop(checked(unsafe { libc::unshare(0) })?),
            Self::Time => std::thread::sleep(WAIT),
            Self::Memory => {
                let held = vec![1u8; 3 * LIMITS.memory_bytes as usize];
                std::thread::sleep(WAIT);
                std::hint::black_box(held);
            }
        }
        Ok(())
    }

    /// `command`, followed by a protection's name and a target, must call [`Protection::attempt`]. `folder` is empty
    /// and private.
    pub fn try_in(self, cell: Cell, command: &[OsString], folder: &Path) -> Verdict {
        match self.stage(cell, command, folder) {
            Err(cause) => Verdict::Untried(cause),
            Ok(Err(error)) => Verdict::Broken(error.to_string()),
            Ok(Ok(Finished { end, output, .. })) => match (self, end, String::from_utf8_lossy(&output).trim()) {
                (Self::Time, End::TimedOut, _) | (Self::Memory, End::Exhausted(Resource::Memory), _) => {
                    Verdict::Holds("stopped".into())
                }
                (_, End::Exited(0), "") => Verdict::Broken("it succeeded".into()),
                (_, End::Exited(0), error) => Verdict::Holds(error.into()),
                (_, end, _) => Verdict::Broken(format!("the attempt ended unexpectedly: {end:?}")),
            },
        }
    }

    fn stage(self, mut cell: Cell, command: &[OsString], folder: &Path) -> io::Result<Result<Finished, crate::Error>> {
        let words = |protection: Self, target: &OsStr| {
            [command, &[Self::ALL[protection as usize].1.into(), target.into()]].concat()
        };
        let mut view = View::default();
        view.add_host(&resolve(command[0].as_ref())?, Access::RUN);
        let mut run = |target: &OsStr, view: View| {
            // An outer filter may refuse the system call too, and the limits are the cell's alone.
            if !matches!(self, Self::SystemCalls | Self::Time | Self::Memory) {
                self.attempt(target)?;
            }
            let (arguments, environment) = (words(self, target), [].into());
            let process = Process { arguments, environment, folder: "/".into(), output_on_descriptor_3: false };
            let home = Path::new(OWN_FOLDER).join("home");
            let plan = Plan { view, home, process, limits: LIMITS, listeners: Vec::new() };
            let time = if self == Self::Time { SHORT_TIME } else { 2 * WAIT };
            let call = Call { input: &[], time, awaits_end: true, cancel: None, network: None, on_log: &mut |_| {} };
            Ok(cell.run(&plan, call))
        };
        match self {
            Self::Reading | Self::Writing => {
                let file = folder.canonicalize()?.join("file");
                std::fs::write(&file, "")?;
                if self == Self::Writing {
                    view.add_host(&resolve(&file)?, Access::READ);
                }
                run(file.as_os_str(), view)
            }
            Self::Network => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
                run(listener.local_addr()?.port().to_string().as_ref(), view)
            }
            Self::Sockets => {
                let name = folder.file_name().unwrap_or_default();
                let _listener = UnixListener::bind_addr(&abstract_address(name)?)?;
                run(name, view)
            }
            // Not this process, which in a container may have the same number as one of the cell's.
            Self::Processes => {
                let words = words(Self::Time, "-".as_ref());
                let mut bystander = Command::new(&words[0]).args(&words[1..]).stdout(Stdio::null()).spawn()?;
                let ran = run(bystander.id().to_string().as_ref(), view);
                bystander.kill().and_then(|()| bystander.wait()).and(ran)
            }
            Self::SystemCalls | Self::Time | Self::Memory => run("-".as_ref(), view),
        }
    }
}

fn abstract_address(name: &OsStr) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(name.as_encoded_bytes())
}
