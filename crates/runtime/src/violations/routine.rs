//! What programs try by themselves, which is no violation of the skill's.

use std::path::Path;

use skillcell_policy::Scope;
use skillcell_sandbox::{Denial, OWN_FOLDER};

/// Optional settings that C libraries and interpreters look for by themselves. Each is the start of a path.
const ROUTINE: &[&str] = &[
    "/etc/gai.conf",
    "/etc/gcrypt",
    "/etc/gitattributes",
    "/etc/gnutls",
    "/etc/host.conf",
    "/etc/inputrc",
    "/etc/ld.so.",
    "/etc/locale.",
    "/etc/lsb-release",
    "/etc/machine-id",
    "/etc/netsvc.conf",
    "/etc/python",
    "/etc/resolv.conf",
    "/etc/selinux",
    "/etc/terminfo",
    "/etc/timezone",
    "/run/dbus",
    "/run/nscd",
    "/run/systemd",
    "/run/udev",
    "/usr/local/etc/git",
    "/var/lib/dbus",
];
/// LibreOffice tests whether its shared folder is writable.
const ROUTINE_WRITES: &str = "/var/spool/libreoffice";
/// It connects a UDP socket there to learn whether there is a route, and sends nothing.
const CHROMIUMS_IPV6_PROBE: &str = "[2001:4860:4860::8888]:443";
const ROUTINE_IN_HOME: &[&str] = &[
    ".cache",
    ".config/curlrc",
    ".config/fontconfig",
    ".config/git",
    ".config/libreoffice",
    ".config/matplotlib",
    ".config/user-dirs.dirs",
    ".curlrc",
    ".fonts",
    ".gitconfig",
    ".local/lib",
    ".local/share/fonts",
    ".node_libraries",
    ".node_modules",
    ".terminfo",
];

pub(super) fn is_routine(denial: &Denial, scope: &Scope<'_>) -> bool {
    match denial {
        Denial::Read(path) | Denial::Socket(path) => is_routine_read(path, scope),
        Denial::Write(path) => path.starts_with(ROUTINE_WRITES),
        // Links that only the cell has, to programs that it may start.
        Denial::Run(path) => path.starts_with(OWN_FOLDER) || path.starts_with("/node_modules"),
        Denial::Network(target) => target == CHROMIUMS_IPV6_PROBE,
        Denial::NotFound(_) | Denial::Loopback(_) => false,
    }
}

fn is_routine_read(path: &Path, scope: &Scope<'_>) -> bool {
    let in_home = path.strip_prefix(scope.surroundings.home());
    // Node looks for these in every folder above a module.
    let is_sought_upwards = path.ancestors().any(|sought| {
        let is_marker = ["package.json", "node_modules"].iter().any(|name| sought.ends_with(name));
        is_marker && sought.parent().is_some_and(|folder| scope.skill_folder.starts_with(folder))
    });
    is_sought_upwards
        || path.ends_with("pyvenv.cfg")
        // A wheel's own OpenSSL looks where it was built.
        || path.ends_with("openssl.cnf")
        || ROUTINE.iter().any(|start| path.as_os_str().as_encoded_bytes().starts_with(start.as_bytes()))
        || in_home.is_ok_and(|path| ROUTINE_IN_HOME.iter().any(|routine| path.starts_with(routine)))
}
