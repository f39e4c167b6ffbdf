//! The part of every cell that makes it an ordinary Linux.

use std::path::Path;

use rustix::process::{getegid, geteuid};

use crate::resolve::resolver;
use crate::{Access, Node, View};

pub(crate) const HOST_NAME: &str = "skillcell";

/// The cell has its own of these, and the host's cannot be granted.
pub const KERNEL_FOLDERS: [&str; 3] = ["/proc/", "/sys/", "/dev/"];

/// Private and writable, like home.
pub const SCRATCH_FOLDERS: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];

/// Programs are listed but can be neither read nor run, so that a shell tries one and the denial has a name.
pub const PROGRAM_FOLDERS: &[&str] = &["/usr/local/bin", "/usr/bin", "/bin"];

const READABLE: &[&str] = &[
    "/usr/lib",
    "/usr/lib64",
    "/usr/share",
    "/usr/local/lib",
    "/usr/local/share",
    "/lib",
    "/lib64",
    "/sys/devices/system/cpu",
    "/etc/alternatives",
    "/etc/ca-certificates/extracted",
    "/etc/crypto-policies",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/var/cache/fontconfig",
];

#[cfg(target_arch = "x86_64")]
const LOADERS: &[&str] = &["/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"];
#[cfg(target_arch = "aarch64")]
const LOADERS: &[&str] = &["/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-aarch64.so.1"];

const DEVICES: &[&str] = &["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];

const LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];

const FILES: &[(&str, &str)] = &[
    ("/etc/hosts", "127.0.0.1 localhost skillcell\n::1 localhost\n"),
    ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
];

/// Files of `/proc` that describe the host's users and processes. Only root could read those after the first.
const PROC_SECRETS: &[&str] = &[
    "/proc/keys",
    "/proc/kpagecgroup",
    "/proc/kpagecount",
    "/proc/kpageflags",
    "/proc/pagetypeinfo",
    "/proc/slabinfo",
    "/proc/timer_list",
    "/proc/vmallocinfo",
];

/// What every cell holds on this host, besides a private `/proc` and `/dev/pts`.
pub fn system_view() -> View {
    let (mut view, mut resolve) = (View::default(), resolver());
    for (paths, access) in [(PROGRAM_FOLDERS, Access::LIST), (READABLE, Access::READ), (LOADERS, Access::RUN)] {
        paths
            .iter()
            .filter_map(|path| resolve(path.as_ref()).ok())
            .for_each(|resolved| view.add_host(&resolved, access));
    }
    DEVICES.iter().filter(|path| Path::new(path).exists()).for_each(|path| view.add(path, Node::Device));
    LINKS.iter().for_each(|(path, target)| view.add(path, Node::Link(target.into())));
    FILES.iter().for_each(|(path, text)| view.add(path, Node::File(text.as_bytes().into())));
    SCRATCH_FOLDERS.iter().for_each(|path| view.add(path, Node::Scratch));
    view
}

pub(crate) fn proc_secrets() -> impl Iterator<Item = &'static Path> {
    let readable = if geteuid().is_root() { PROC_SECRETS } else { &PROC_SECRETS[..1] };
    readable.iter().map(Path::new).filter(|path| path.exists())
}

/// The user's name, and account files that list nobody else.
pub(crate) fn account(home: &Path) -> (String, View) {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    let user = name_in("/etc/passwd", uid).or_else(|| std::env::var("USER").ok()).unwrap_or_else(|| "user".into());
    let group = name_in("/etc/group", gid).unwrap_or_else(|| user.clone());
    let passwd = format!("{user}:x:{uid}:{gid}::{}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", home.display());
    let mut view = View::default();
    view.add("/etc/passwd", Node::File(passwd.into_bytes().into()));
    view.add("/etc/group", Node::File(format!("{group}:x:{gid}:\nnogroup:x:65534:\n").into_bytes().into()));
    view.add(home, Node::Scratch);
    (user, view)
}

fn name_in(database: &str, id: u32) -> Option<String> {
    let text = std::fs::read_to_string(database).ok()?;
    let entry = text.lines().find(|line| line.split(':').nth(2).is_some_and(|field| field.parse() == Ok(id)))?;
    entry.split(':').next().map(str::to_owned)
}

pub(crate) fn kernel_version() -> (u32, u32) {
    let name = rustix::system::uname();
    let release = name.release().to_string_lossy();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
