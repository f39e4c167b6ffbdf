use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
pub(crate) use skillcell_contract::invalid;
use skillcell_contract::text::hex;
pub(crate) use skillcell_contract::threads::{STACK_BYTES, lock};
use skillcell_contract::{Error, ErrorCode};
pub(crate) use skillcell_harness::plumbing::overloaded as busy;
use skillcell_harness::plumbing::random_bytes;

pub(crate) fn timestamp(time: SystemTime) -> String {
    // A skill can give a file any date, and RFC 3339 ends with the year 9999.
    let last = SystemTime::UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_millis(time.clamp(SystemTime::UNIX_EPOCH, last)).to_string()
}

/// 128 random bits.
pub(crate) fn random_id() -> String {
    hex(&random_bytes::<16>())
}

pub(crate) fn sha256(text: &str) -> String {
    hex(&Sha256::digest(text))
}

/// For a job, a file or a route.
pub(crate) fn not_found(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Custom("NOT_FOUND".into()), message)
}
