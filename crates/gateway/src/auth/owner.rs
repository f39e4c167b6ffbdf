//! The token of the user who runs the gateway. It is the one token that is stored as it is, so that they can find it.

use std::io;
use std::path::{Path, PathBuf};

use skillcell_contract::folders::make_folder;
use skillcell_contract::{Draft, Error, Result, text};

use crate::util::invalid;

const VARIABLE: &str = "SKILLCELL_TOKEN";

/// `None` while `$SKILLCELL_TOKEN` stands in for the file.
pub fn owner_token_path(home: &Path) -> Option<PathBuf> {
    std::env::var_os(VARIABLE).is_none_or(|token| token.is_empty()).then(|| home.join("owner.token"))
}

/// `$SKILLCELL_TOKEN`, or the stored one, which is created if there is none.
pub fn owner_token(home: &Path) -> Result<String> {
    let (source, bytes) = match owner_token_path(home) {
        None => (format!("${VARIABLE}"), std::env::var_os(VARIABLE).unwrap_or_default().into_encoded_bytes()),
        Some(path) => {
            let read = std::fs::read(&path).or_else(|_| create(home, &path).and_then(|()| std::fs::read(&path)));
            let source = path.display().to_string();
            let bytes = read.map_err(|error| Error::unexpected(format_args!("read {source}"), error))?;
            (source, bytes)
        }
    };
    let token = text::decode(&bytes).unwrap_or_default().trim().to_owned();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(invalid(format!("{source} must hold one token, in printable ASCII without spaces")));
    }
    Ok(token)
}

fn create(home: &Path, path: &Path) -> io::Result<()> {
    make_folder(home)?;
    Draft::new(path, 0o600)?.write(format!("{}\n", super::new_token()).as_bytes())?.commit_if_absent()
}
