//! Changes one of an agent's settings files.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use skillcell_contract::{Draft, Error, ErrorCode, Result};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// It is worked out apart from being saved, so that one malformed file leaves all as they are.
pub struct Change {
    pub path: PathBuf,
    before: Vec<u8>,
    after: String,
}

impl Change {
    pub fn new(path: PathBuf, edit: impl FnOnce(&str) -> Result<String, String>) -> Result<Self> {
        let shown = path.display();
        let before = read(&path).map_err(|error| Error::unexpected(format_args!("read {shown}"), error))?;
        let malformed = |cause: String| {
            Error::new(ErrorCode::InvalidInput, format!("{shown} was left as it is: {cause}"))
                .with_hint("Correct the file, and connect again.")
        };
        let text = std::str::from_utf8(&before).map_err(|_| malformed("it is not UTF-8".into()))?;
        let (mark, text) = text.split_at(if text.starts_with('\u{feff}') { 3 } else { 0 });
        let after = [mark, &edit(text).map_err(malformed)?].concat();
        Ok(Self { path, before, after })
    }

    pub fn is_needed(&self) -> bool {
        self.before != self.after.as_bytes()
    }

    pub fn save(&self) -> Result<()> {
        let saved = if self.is_needed() { replace(&self.path, &self.before, &self.after) } else { Ok(()) };
        saved.map_err(|error| Error::unexpected(format_args!("write {}", self.path.display()), error))
    }
}

/// Whether it has only what is left of a file that `connect` made, once the entries are out.
pub fn is_blank(path: &Path) -> bool {
    read(path).is_ok_and(|bytes| {
        let text = String::from_utf8_lossy(&bytes).replace(|c: char| c.is_whitespace() || "{}:,".contains(c), "");
        ["", "\"mcpServers\"", "\"servers\"", "\"version\"1"].contains(&text.as_str())
    })
}

/// A file that does not exist is empty.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Ok(file) if !file.is_file() => Err(io::Error::other("it is not a regular file")),
        Ok(file) if file.len() > MAX_FILE_BYTES => Err(io::Error::other("it is larger than 256 MiB")),
        _ => std::fs::read(path),
    }
}

/// Replaces the file that `path` leads to in one step, keeping its mode and owner.
fn replace(path: &Path, before: &[u8], after: &str) -> io::Result<()> {
    let mut target = PathBuf::from(path);
    // Reading has shown that the links do not loop.
    while let Ok(link) = target.read_link() {
        target.pop();
        target.push(link);
    }
    std::fs::create_dir_all(target.parent().unwrap_or(&target))?;
    let draft = Draft::new(&target, 0o600)?.inheriting()?.write(after.as_bytes())?;
    if let Ok(old) = target.metadata() {
        rustix::fs::access(&target, rustix::fs::Access::WRITE_OK)?;
        // An agent must not lose its own settings to another user.
        std::os::unix::fs::fchown(draft.file(), Some(old.uid()), Some(old.gid()))?;
    }
    // The slow part comes before the last look at the file.
    draft.file().sync_all()?;
    if read(&target)? != before {
        return Err(io::Error::other("another program has just changed it; try again"));
    }
    draft.commit()
}
