//! The errors that every kind of registry reports.

use std::fmt::Display;

pub use skillcell_contract::invalid;
use skillcell_contract::{Error, ErrorCode, text};

pub fn unavailable(message: impl Into<String>) -> Error {
    Error { retryable: true, ..Error::new(ErrorCode::ServiceUnavailable, message) }
}

/// The registry holds something that is not what it should be.
pub fn malformed(what: impl Display, problem: impl Display) -> Error {
    Error::new(ErrorCode::InvalidManifest, format!("{what} is not valid: {}", quoted(problem)))
}

/// A failure of the local file system.
pub fn cannot(action: impl Display) -> impl Fn(std::io::Error) -> Error {
    use std::io::ErrorKind::*;
    move |cause| {
        let code = match cause.kind() {
            PermissionDenied | ReadOnlyFilesystem => ErrorCode::PermissionDenied,
            StorageFull | QuotaExceeded | FileTooLarge => ErrorCode::ResourceExhausted,
            _ => ErrorCode::UnexpectedError,
        };
        Error::new(code, format!("cannot {action}: {cause}"))
    }
}

/// Someone else's words, fit for a message.
pub fn quoted(words: impl Display) -> String {
    text::printable(&text::shorten(words.to_string().trim(), 500))
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| quoted(error), root_cause)
}
