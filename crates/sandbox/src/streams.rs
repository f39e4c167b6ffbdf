//! The pipes between a program and its supervisor.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::pipe::PipeFlags;

use crate::Error;
use crate::error::cannot;

const CHUNK_BYTES: usize = 64 << 10;
/// Room for a frame's status and length.
pub(crate) const MAX_HEADER_BYTES: usize = 32;

/// The supervisor's ends, each until it closes.
#[derive(Default)]
pub(crate) struct Streams {
    pub input: Option<OwnedFd>,
    /// How much has been written to that.
    pub input_bytes: usize,
    pub output: Option<OwnedFd>,
    pub log: Option<OwnedFd>,
    /// Whether the caller has taken them, and so stands where a shell would.
    pub are_taken: bool,
    /// A program that starts ahead of its call closes this once it waits for one.
    pub ready: Option<OwnedFd>,
}

/// New streams, with the program's ends: input, output, log and perhaps ready.
pub(crate) struct Pipes {
    streams: Streams,
    inner: Vec<OwnedFd>,
}

impl Pipes {
    pub fn new() -> Result<Self, Error> {
        let ((inner_input, input), (output, inner_output), (log, inner_log)) = (pipe()?, pipe()?, pipe()?);
        for outer in [&input, &output, &log] {
            rustix::fs::fcntl_setfl(outer, OFlags::NONBLOCK).map_err(cannot("create pipes"))?;
        }
        let streams = Streams { input: Some(input), output: Some(output), log: Some(log), ..Streams::default() };
        Ok(Self { streams, inner: vec![inner_input, inner_output, inner_log] })
    }

    pub fn with_ready(mut self) -> Result<Self, Error> {
        let (ready, inner_ready) = pipe()?;
        self.streams.ready = Some(ready);
        self.inner.push(inner_ready);
        Ok(self)
    }

    pub fn inner(&self) -> Vec<BorrowedFd<'_>> {
        self.inner.iter().map(AsFd::as_fd).collect()
    }

    pub fn split(self) -> (Streams, Vec<OwnedFd>) {
        (self.streams, self.inner)
    }

    pub fn into_streams(self) -> Streams {
        self.streams
    }
}

/// For each of a program's descriptors 0 to 4, the index of the pipe that it is.
pub(crate) const fn layout(output_on_descriptor_3: bool) -> [Option<u8>; 5] {
    match output_on_descriptor_3 {
        true => [Some(0), Some(2), Some(2), Some(1), Some(3)],
        false => [Some(0), Some(1), Some(2), None, Some(3)],
    }
}

fn pipe() -> Result<(OwnedFd, OwnedFd), Error> {
    rustix::pipe::pipe_with(PipeFlags::CLOEXEC).map_err(cannot("create pipes"))
}

/// Passes on what is waiting in the pipe, and says whether there was anything.
pub(crate) fn read_chunk(pipe: &mut Option<OwnedFd>, use_chunk: impl FnOnce(&[u8])) -> bool {
    let mut buffer = [std::mem::MaybeUninit::uninit(); CHUNK_BYTES];
    match pipe.as_ref().map(|pipe| rustix::io::read(pipe, &mut buffer)) {
        Some(Ok((chunk, _))) if !chunk.is_empty() => {
            use_chunk(chunk);
            return true;
        }
        None | Some(Err(Errno::AGAIN | Errno::INTR)) => {}
        Some(_) => *pipe = None,
    }
    false
}

/// If `output` is a whole frame, `"<status> <length>\n"` and that many bytes: the status, and where the bytes start.
pub(crate) fn whole_frame(output: &[u8]) -> Option<(i32, usize)> {
    let end = output.iter().take(MAX_HEADER_BYTES).position(|byte| *byte == b'\n')?;
    let (status, length) = std::str::from_utf8(&output[..end]).ok()?.split_once(' ')?;
    let (status, length) = (status.parse().ok()?, length.parse::<usize>().ok()?);
    (output.len() - end > length).then_some((status, end + 1))
}
