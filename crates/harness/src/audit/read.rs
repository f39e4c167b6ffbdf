//! Reads the full logs and then the present one, while they are being written and rotated.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use skillcell_contract::{Error, Result};

use super::LOG;
use super::chain::{archives, identity};

/// Gives every line once, the oldest first, with its line break. After `None` it gives those written since.
pub struct AuditReader {
    home: PathBuf,
    /// The number of the last full log that was read to its end.
    passed: Option<u64>,
    open: Option<Open>,
    path: PathBuf,
    line_number: u64,
    /// What there is so far of a line that is being written.
    line: Vec<u8>,
}

struct Open {
    file: BufReader<File>,
    /// Nothing more is written to it.
    is_full: bool,
}

fn open_if_there(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

impl AuditReader {
    pub fn new(home: &Path) -> Self {
        Self { home: home.to_owned(), passed: None, open: None, path: home.join(LOG), line_number: 0, line: Vec::new() }
    }

    /// The file and the line that were last read.
    pub fn place(&self) -> String {
        format!("{}:{}", self.path.display(), self.line_number)
    }

    fn open_next(&mut self) -> io::Result<Option<Open>> {
        (self.path, self.line_number) = (self.home.join(LOG), 0);
        // Before the listing, so that no rotation falls between the two.
        let present = open_if_there(&self.path)?;
        let passed = self.passed;
        for (number, path) in archives(&self.home).into_iter().filter(|(number, _)| Some(*number) > passed) {
            self.passed = Some(number);
            if let Some(file) = open_if_there(&path).inspect_err(|_| self.path.clone_from(&path))? {
                self.path = path;
                return Ok(Some(Open { file: BufReader::new(file), is_full: true }));
            }
        }
        Ok(present.map(|file| Open { file: BufReader::new(file), is_full: false }))
    }

    fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            if self.open.is_none() {
                self.open = self.open_next()?;
            }
            let Some(open) = &mut self.open else { return Ok(None) };
            open.file.read_until(b'\n', &mut self.line)?;
            if self.line.ends_with(b"\n") || open.is_full && !self.line.is_empty() {
                self.line_number += 1;
                return Ok(Some(std::mem::take(&mut self.line)));
            }
            if open.is_full {
                self.open = None;
                continue;
            }
            let own = identity(&open.file.get_ref().metadata()?);
            let is_own = |path: &Path| path.metadata().is_ok_and(|file| identity(&file) == own);
            if is_own(&self.path) {
                return Ok(None);
            }
            open.is_full = true;
            let renamed = archives(&self.home).into_iter().rfind(|(_, path)| is_own(path));
            self.passed = self.passed.max(renamed.map(|(number, _)| number));
        }
    }
}

impl Iterator for AuditReader {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().map_err(|error| Error::unexpected(format_args!("read {}", self.path.display()), error)).transpose()
    }
}
