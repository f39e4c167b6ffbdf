//! What about the host can explain why a cell cannot be built. None of it decides anything: only building one does.

use std::path::Path;

use rustix::io::Errno;

use crate::landlock;
use crate::usage::field;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Docker,
    Podman,
    Kubernetes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Landlock {
    Version(i64),
    /// Built into the kernel, and not enabled at boot.
    Disabled,
    /// Not in the kernel, or refused by a seccomp filter.
    #[default]
    Absent,
}

#[derive(Debug, Default)]
pub struct Host {
    /// As `uname -r` prints it.
    pub kernel: String,
    pub container: Option<Container>,
    pub landlock: Landlock,
    /// The enabled security modules, as the kernel's `lsm=` takes them. Not every host says.
    pub security_modules: Option<String>,
    /// Whether this process is under a seccomp filter.
    pub is_filtered: bool,
    /// Whether AppArmor gives no rights in a user namespace to programs without a profile, as on Ubuntu.
    pub apparmor_restricts: bool,
    /// The kernel settings that forbid namespaces, each with a value that would not.
    pub closed_settings: Vec<(String, u32)>,
    pub has_systemd: bool,
    pub is_root: bool,
}

impl Host {
    pub fn read() -> Self {
        let text = |path: &str| Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).trim().to_owned());
        let setting = |name: &str| text(&format!("/proc/sys/{}", name.replace('.', "/")));
        let limits = ["user", "pid", "mnt", "net", "ipc", "uts", "cgroup"];
        let limits = limits.map(|kind| (format!("user.max_{kind}_namespaces"), 15_000));
        let settings = [("kernel.unprivileged_userns_clone".to_owned(), 1)].into_iter().chain(limits);
        let containers = [
            (Container::Kubernetes, std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()),
            (Container::Podman, Path::new("/run/.containerenv").exists()),
            (Container::Docker, Path::new("/.dockerenv").exists()),
        ];
        Self {
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
            container: containers.into_iter().find_map(|(kind, is_it)| is_it.then_some(kind)),
            landlock: match landlock::version() {
                Ok(version) => Landlock::Version(version),
                Err(Errno::OPNOTSUPP) => Landlock::Disabled,
                Err(_) => Landlock::Absent,
            },
            security_modules: text("/sys/kernel/security/lsm"),
            is_filtered: text("/proc/self/status").and_then(|status| field(&status, "Seccomp:")) > Some(0),
            apparmor_restricts: setting("kernel.apparmor_restrict_unprivileged_userns").is_some_and(|it| it == "1"),
            closed_settings: settings.filter(|(name, _)| setting(name).is_some_and(|it| it == "0")).collect(),
            has_systemd: Path::new("/run/systemd/system").is_dir(),
            is_root: rustix::process::geteuid().is_root(),
        }
    }
}
