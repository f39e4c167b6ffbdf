//! The names of a package and of the files beside it, on which the store and every registry agree.

pub const TARBALL: &str = "tarball";
pub const POLICY: &str = "policy.json";
pub const ATTESTATION: &str = "attestation.json";
pub const REPORT: &str = "trivy.json";
/// Each is optional.
pub const BESIDE: [&str; 3] = [POLICY, ATTESTATION, REPORT];

/// For every file but the tarball.
pub const MAX_FILE_BYTES: u64 = 32 << 20;
