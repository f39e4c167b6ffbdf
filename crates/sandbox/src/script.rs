//! The steps that build a cell, as bytes: the cell's first process is a bare fork and must not allocate.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::{Error, Limits, Process};

// Flags of `Start`.
pub(crate) const OUTPUT_ON_DESCRIPTOR_3: u64 = 1;
pub(crate) const ADOPTS_ORPHANS: u64 = 2;

macro_rules! actions {
    ($($(#[$doc:meta])* $action:ident = $description:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Action { $($(#[$doc])* $action,)* }

        impl Action {
            const ALL: &[Self] = &[$(Self::$action,)*];

            pub fn description(self) -> &'static str {
                match self { $(Self::$action => $description,)* }
            }
        }
    };
}

actions! {
    MakeFolder = "create the folder ",
    /// With `data` in it, and the mode `flags`.
    MakeFile = "create the file ",
    /// To `data`, a C string.
    MakeLink = "create the link ",
    CopyFile = "copy in ",
    /// The host's path onto the cell's, with the mount attributes `flags`.
    MountHost = "mount ",
    /// The private path `data`, a C string, with the mount attributes `flags`.
    MountPrivate = "cover ",
    /// From `data`, a C string, by name. Three times quicker, for paths that only root can change.
    MountByName = "mount ",
    /// Gives every mount so far the attributes `flags`.
    Restrict = "restrict ",
    MountProc = "mount a private ",
    MountTerminals = "mount a private ",
    AllowHost = "allow ",
    AllowPrivate = "allow ",
    /// To the decimal size in `text`.
    ResizeScratch = "limit the scratch space to ",
    /// To the decimal number in `text`.
    LimitPids = "limit processes to ",
    /// Makes every address the cell's own, so that a listener can take connections to any.
    RouteAll = "route the cell's connections",
    /// On the address `text`, and reports the socket.
    Listen = "listen on ",
    /// As a cell's very first step: keeps a way to the host's files, for mounts after `Enter`.
    KeepHost = "keep the host's mounts",
    /// In a cell with no namespaces: the host's folder with the private files, which is removed when the cell ends.
    KeepStorage = "take over ",
    Enter = "enter the new root",
    /// A process with the script's descriptors as its streams, and the seccomp filter `data`.
    Spawn = "start a process",
    /// The program in that process. `data` holds C strings: as many arguments as the upper half of `flags` counts,
    /// then the variables. `rights` limits its tasks.
    Start = "start in ",
    /// Kills the program.
    Stop = "stop the program",
    /// Asks for a report.
    Confirm = "confirm",
}

#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub action: Action,
    /// Mostly a path.
    pub text: &'a CStr,
    pub data: &'a [u8],
    pub flags: u64,
    /// Landlock rights for what the step names.
    pub rights: u64,
}

impl<'a> Step<'a> {
    pub fn data_path(&self) -> rustix::io::Result<&'a CStr> {
        CStr::from_bytes_with_nul(self.data).map_err(|_| rustix::io::Errno::INVAL)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Script(pub Vec<u8>);

impl Script {
    pub fn of(action: Action) -> Self {
        let mut script = Self::default();
        script.push(action, "", &[], 0, 0);
        script
    }

    /// `more` follows the process's own arguments. A program that `forks` for each call has no streams of its own.
    pub fn start(
        &mut self,
        process: &Process,
        more: &[OsString],
        environment: &[OsString],
        limits: &Limits,
        forks: bool,
    ) -> Result<(), Error> {
        let mut strings = Vec::new();
        for string in process.arguments.iter().chain(more).chain(environment).map(|string| string.as_bytes()) {
            if string.contains(&0) {
                return Err(Error::Start(rustix::io::Errno::INVAL.into()));
            }
            strings.extend([string, b"\0"].concat());
        }
        let count = (process.arguments.len() + more.len()) as u64;
        let flags = match (forks, process.output_on_descriptor_3) {
            (true, _) => ADOPTS_ORPHANS,
            (false, true) => OUTPUT_ON_DESCRIPTOR_3,
            (false, false) => 0,
        };
        self.push(Action::Start, &process.folder, &strings, count << 32 | flags, limits.task_backstop());
        Ok(())
    }

    pub fn push(&mut self, action: Action, text: impl AsRef<OsStr>, data: &[u8], flags: u64, rights: u64) {
        let text = text.as_ref().as_bytes();
        for word in [action as u64, flags, rights, text.len() as u64 + 1, data.len() as u64] {
            self.0.extend(word.to_ne_bytes());
        }
        self.0.extend(data);
        self.0.extend(text);
        self.0.push(0);
    }
}

/// Reads a script back. It ends early at a malformed step, and a script without its last steps starts nothing.
#[derive(Clone)]
pub(crate) struct Steps<'a>(pub &'a [u8]);

impl<'a> Iterator for Steps<'a> {
    type Item = Step<'a>;

    fn next(&mut self) -> Option<Step<'a>> {
        let mut word = || {
            let (bytes, rest) = self.0.split_first_chunk()?;
            self.0 = rest;
            Some(u64::from_ne_bytes(*bytes))
        };
        let (action, flags, rights) = (*Action::ALL.get(word()? as usize)?, word()?, word()?);
        let (text_length, data_length) = (word()? as usize, word()? as usize);
        let data = self.0.get(..data_length)?;
        let text = CStr::from_bytes_with_nul(self.0.get(data_length..data_length + text_length)?).ok()?;
        self.0 = self.0.get(data_length + text_length..)?;
        Some(Step { action, text, data, flags, rights })
    }
}
