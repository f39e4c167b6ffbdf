//! The names that a wider grant does not reach. docs/permissions.md lists them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use skillcell_contract::PathAccess;

use crate::{Surroundings, git};

/// Hidden at any depth.
pub(crate) const CREDENTIALS: &[&str] = &[
    ".aws",
    ".azure",
    ".bash_history",
    ".boto",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/chromium",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/google-chrome",
    ".config/op",
    ".config/rclone",
    ".docker/config.json",
    ".envrc",
    ".gem/credentials",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".local/share/skillcell",
    ".mozilla",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    ".zsh_history",
    "etc/gshadow",
    "etc/gshadow-",
    "etc/shadow",
    "etc/shadow-",
    "etc/ssh",
    "etc/ssl/private",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
];

/// Files that make other programs run code. Read-only at any depth, and moved aside when a call creates one.
pub(crate) const PROTECTED: &[&str] = &[
    ".agents",
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".claude",
    ".claude.json",
    ".codex",
    ".config/autostart",
    ".config/fish",
    ".config/git",
    ".config/systemd",
    ".cursor",
    ".envrc",
    ".gemini",
    ".gitconfig",
    ".githooks",
    ".husky",
    ".mcp.json",
    ".mise.toml",
    ".npmrc",
    ".profile",
    ".ssh",
    ".tool-versions",
    ".vscode",
    ".zlogin",
    ".zlogout",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "mise.toml",
    "skills-catalog.yaml",
    "skills.lock",
    "skills.yaml",
];

const ENV_TEMPLATES: [&str; 4] = [".example", ".sample", ".template", ".dist"];

/// Whether the path itself is a credential store.
pub fn is_credential(path: &Path) -> bool {
    let name = name_of(path);
    let is_template = || ENV_TEMPLATES.iter().any(|ending| name.ends_with(ending.as_bytes()));
    // A folder called `.env` is a Python environment.
    let is_env_file = (name.ends_with(b".env") || name.starts_with(b".env.") && !is_template()) && !path.is_dir();
    is_env_file || ends_with_any(path, CREDENTIALS)
}

pub(crate) fn is_hidden(path: &Path, surroundings: &Surroundings) -> bool {
    // Another call's private files, where the host has no namespaces to keep them in.
    let is_storage = name_of(path).starts_with(skillcell_sandbox::STORAGE_PREFIX.as_bytes());
    is_credential(path)
        || is_storage
        || path.as_os_str() == surroundings.state
        || path.as_os_str() == surroundings.secrets
}

pub(crate) fn is_protected(path: &Path) -> bool {
    ends_with_any(path, PROTECTED) || git::is_control_file(path)
}

/// Whether `access` to all of `root` would still not give it to `path`.
pub(crate) fn is_guarded(path: &Path, root: &Path, access: PathAccess, surroundings: &Surroundings) -> bool {
    let mut below_root = path.ancestors().take_while(|part| *part != root && part.starts_with(root));
    // A `.git` that does not exist yet may come as a file.
    let is_protected = |part: &Path| is_protected(part) || part == path && name_of(path) == b".git" && !path.is_dir();
    below_root.any(|part| is_hidden(part, surroundings) || access == PathAccess::Write && is_protected(part))
}

pub(crate) fn name_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default()
}

/// On bytes, since this runs for every file of a grant.
fn ends_with_any(path: &Path, endings: &[&str]) -> bool {
    let path = path.as_os_str().as_bytes();
    let ends_with = |ending: &[u8]| {
        path.len() > ending.len() && path[path.len() - ending.len() - 1] == b'/' && path.ends_with(ending)
    };
    endings.iter().any(|ending| ends_with(ending.as_bytes()))
}
