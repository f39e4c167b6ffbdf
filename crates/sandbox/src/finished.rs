//! What goes into a call, and what became of it.

use std::time::Duration;

use crate::{Cancel, Denial, Outside, Scratch};

pub struct Call<'a> {
    pub input: &'a [u8],
    pub time: Duration,
    /// Whether the call ends only once its processes are gone, rather than once their end is certain.
    pub awaits_end: bool,
    pub cancel: Option<&'a Cancel>,
    pub network: Option<&'a mut (dyn Outside + 'static)>,
    /// Gets the program's log as it comes.
    pub on_log: &'a mut dyn FnMut(&[u8]),
}

impl Call<'_> {
    /// The same call, for an attempt that may have to be repeated.
    pub(crate) fn again(&mut self) -> Call<'_> {
        Call { network: self.network.as_deref_mut(), on_log: &mut *self.on_log, ..*self }
    }
}

pub struct Finished {
    pub end: End,
    pub output: Vec<u8>,
    pub denials: Vec<Denial>,
    /// `None` if the call was stopped before the program started.
    pub scratch: Option<Scratch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Cancelled,
    Exhausted(Resource),
}

impl End {
    /// Whether the program ended without being stopped by the supervisor.
    pub fn is_by_itself(self) -> bool {
        matches!(self, Self::Exited(_) | Self::Signalled(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Memory,
    Tasks,
    Scratch,
    Output,
    Log,
}
