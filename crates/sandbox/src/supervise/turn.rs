//! What the supervisor is waiting for, and what it has gathered meanwhile.

use std::time::Instant;

use crate::streams::MAX_HEADER_BYTES;
use crate::{Call, End, Limits, Resource};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Until {
    /// The next report from the first process, other than an end. Observed calls wait meanwhile.
    Report,
    /// The program waits for its call.
    Ready,
    End,
    /// The program has answered with a frame. Then it is killed, unless it `stays`.
    Frame {
        stays: bool,
    },
}

/// One stretch of attending.
pub(super) struct Turn<'a, 'b> {
    pub until: Until,
    pub limits: &'a Limits,
    pub call: Call<'b>,
    pub started: Instant,
    pub deadline: Instant,
    pub output: Vec<u8>,
    pub log_bytes: usize,
    pub is_signalled: bool,
}

impl<'a, 'b> Turn<'a, 'b> {
    pub fn new(until: Until, limits: &'a Limits, call: Call<'b>) -> Self {
        let started = Instant::now();
        Self {
            until,
            limits,
            started,
            deadline: started + call.time,
            call,
            output: Vec::new(),
            log_bytes: 0,
            is_signalled: false,
        }
    }

    pub fn is_in_call(&self) -> bool {
        matches!(self.until, Until::End | Until::Frame { .. })
    }

    pub fn end_of(&self, status: i32, leftovers: u32) -> End {
        match status {
            _ if leftovers >= self.limits.tasks => End::Exhausted(Resource::Tasks),
            _ if libc::WIFEXITED(status) => End::Exited(libc::WEXITSTATUS(status)),
            _ => End::Signalled(libc::WTERMSIG(status)),
        }
    }

    pub fn overflow(&self) -> Option<Resource> {
        let header = if self.until == Until::End { 0 } else { MAX_HEADER_BYTES };
        let sizes = [(self.output.len().saturating_sub(header), Resource::Output), (self.log_bytes, Resource::Log)];
        sizes.into_iter().find(|(size, _)| *size > self.limits.output_bytes).map(|(_, resource)| resource)
    }
}
