//! Names the cause when a call ends without a reply.

use std::io::ErrorKind;
use std::time::Duration;

use serde_json::json;
use skillcell_contract::{Error, ErrorCode, text};
use skillcell_sandbox::{End, Isolation, Limits, Resource};

use crate::logs::tail;

pub(crate) fn sandbox_error(error: skillcell_sandbox::Error) -> Error {
    use skillcell_sandbox::Error::{Start, Unavailable};
    let message = error.to_string();
    let (code, hint) = match &error {
        Start(cause) if cause.kind() == ErrorKind::ArgumentListTooLong => {
            (ErrorCode::InvalidInput, "The arguments are too long for one command. Pass fewer, or a file.")
        }
        Start(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            (ErrorCode::DependencyMissing, "It needs a loader or interpreter that the cell does not have.")
        }
        Start(_) => (ErrorCode::ExecutionFailed, "Check that it was built for this machine."),
        Unavailable { action, cause } if action.starts_with("copy") && cause.kind() == ErrorKind::StorageFull => (
            ErrorCode::ResourceExhausted,
            "The file is larger than the scratch space. Raise `memoryMb`, or grant its folder.",
        ),
        Unavailable { action, cause } if action.starts_with("copy") && cause.kind() == ErrorKind::PermissionDenied => {
            (ErrorCode::PermissionDenied, "An output file that exists must be readable.")
        }
        Unavailable { action, .. } if action == "hear from the helper" => {
            let error = Error { retryable: true, ..Error::new(ErrorCode::ServiceUnavailable, message) };
            return error
                .with_hint("The skill has not run. The server's helper was killed, perhaps for lack of memory.");
        }
        Unavailable { action, .. } => (ErrorCode::SandboxUnavailable, sandbox_hint(Isolation::current(), action)),
    };
    Error::new(code, message).with_hint(hint)
}

/// For the step of building or serving a cell that the host refused.
pub fn sandbox_hint(isolation: Isolation, action: &str) -> &'static str {
    let is = |start| action.starts_with(start);
    match isolation {
        _ if is("use Landlock") => {
            "skillcell needs Linux 5.19 or later, with Landlock enabled. It never runs a skill unconfined. Run `skillcell doctor`."
        }
        _ if is("limit the share of a core") => {
            "`cpuMillis` needs a delegated cgroup, as `skillcell doctor` shows, with the cpu controller: `Delegate=cpu memory pids` in skillcell's unit, or in `user@.service` for a user's own systemd."
        }
        Isolation::Namespaces if Isolation::demanded().is_some() => {
            "Allow unprivileged user namespaces, as `skillcell doctor` shows, or stop demanding `namespaces`: the `landlock` level needs none."
        }
        Isolation::Landlock if is("read the arguments") => {
            "Let a process read its children's memory (`kernel.yama.ptrace_scope` of 0 or 1, and `process_vm_readv` in a container's seccomp profile), or allow user namespaces. Every program that a skill starts must be readable."
        }
        Isolation::Landlock if is("keep a skill's port") => {
            "Without user namespaces, a skill can listen on a TCP port only on a kernel with `CONFIG_TCP_MD5SIG`. Use a Unix socket in `/tmp`, or allow user namespaces as `skillcell doctor` shows."
        }
        Isolation::Landlock if is("start a program through") => {
            "Start the program by its own path, allow `ptrace` in the container's seccomp profile, or allow user namespaces."
        }
        Isolation::Landlock if is("keep track of the skill's current folder") => {
            "Raise the hard limit on file locks (`ulimit -Hx`, or `LimitLOCKS=` in a systemd unit), or allow user namespaces."
        }
        Isolation::Landlock if is("create a folder for private") => "Make `/dev/shm`, `/tmp` or `$TMPDIR` writable.",
        Isolation::Landlock if is("find the cell's processes") || is("list a process's") => {
            "Mount `/proc` without `hidepid`, on a kernel with `CONFIG_PROC_CHILDREN`, or allow user namespaces as `skillcell doctor` shows."
        }
        _ => "Run `skillcell doctor` to see what this host lacks. skillcell never runs a skill unconfined.",
    }
}

/// The program did not exit by itself.
pub(crate) fn stopped(end: End, limits: &Limits, time: Duration, log: &str) -> Error {
    let exhausted = |what: String| Error::new(ErrorCode::ResourceExhausted, format!("the skill {what}"));
    let raise = "Raise `memoryMb` in the manifest.";
    match end {
        End::Exited(status) => exited(status, log),
        End::Signalled(signal) => crashed(format!("was killed by {}", signal_name(signal)), log)
            .with_details(json!({ "signal": signal, "stderr": tail(log) })),
        End::TimedOut => Error::new(ErrorCode::Timeout, format!("the skill did not finish within {time:?}"))
            .with_hint("Raise `timeoutMs` in the manifest, or pass `--timeout`."),
        End::Cancelled => cancelled(),
        End::Exhausted(Resource::Memory) => {
            exhausted(format!("used more than its {} MiB of memory", limits.memory_bytes >> 20)).with_hint(raise)
        }
        End::Exhausted(Resource::Scratch) => {
            exhausted(format!("filled its {} MiB of scratch space", limits.scratch_bytes >> 20)).with_hint(raise)
        }
        End::Exhausted(Resource::Tasks) => exhausted(format!("ran more than {} processes and threads", limits.tasks)),
        End::Exhausted(Resource::Output) => skillcell_contract::json::too_large("output"),
        End::Exhausted(Resource::Log) => {
            exhausted(format!("wrote more than {} MiB of logs", limits.output_bytes >> 20))
        }
    }
}

/// For a skill that has none, so that no hint speaks of one.
pub(crate) fn without_manifest(error: Error) -> Error {
    match &error.hint {
        _ if error.code == ErrorCode::Timeout => error.with_hint("`--timeout` gives it longer."),
        Some(hint) if hint.contains("manifest") || hint.contains("`sandbox.") => Error { hint: None, ..error },
        _ => error,
    }
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorCode::Cancelled, "the call was cancelled")
}

/// The program exited with a failure, and gave no error of its own.
pub(crate) fn exited(status: i32, log: &str) -> Error {
    let error = crashed(format!("exited with status {status}"), log)
        .with_details(json!({ "exitCode": status, "stderr": tail(log) }));
    if status == 127 {
        error.with_hint("A program that it starts must be installed, and in `sandbox.allowedCommands`.")
    } else {
        error
    }
}

fn crashed(how: String, log: &str) -> Error {
    let lines = || tail(log).lines().rev().map(str::trim).filter(|line| !line.is_empty());
    // Node prints a stack and its version after the message.
    let is_error_line = |line: &&str| line.split([':', ' ']).next().is_some_and(|word| word.ends_with("Error"));
    let cause = lines().find(is_error_line).or_else(|| lines().next());
    let cause = cause.map(|line| format!(": {}", text::shorten(line, 500))).unwrap_or_default();
    Error::new(ErrorCode::ExecutionFailed, format!("the skill {how}{cause}"))
}

fn signal_name(signal: i32) -> String {
    let name = match signal {
        4 => "SIGILL",
        6 => "SIGABRT",
        7 => "SIGBUS",
        8 => "SIGFPE",
        9 => "SIGKILL",
        11 => "SIGSEGV",
        13 => "SIGPIPE",
        15 => "SIGTERM",
        _ => return format!("signal {signal}"),
    };
    name.to_owned()
}
