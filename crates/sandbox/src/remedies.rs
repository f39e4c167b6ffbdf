//! What to change on this host, for an isolation level that cannot be built or a cgroup that cannot be used.

use std::path::Path;

use crate::{Container, Host, Landlock, NoCgroup};

#[derive(Debug)]
pub struct Remedy {
    pub text: String,
    /// Commands, flags or settings, to be used as they are.
    pub lines: Vec<String>,
}

pub fn remedy(text: &str, lines: &[&str]) -> Remedy {
    Remedy { text: text.into(), lines: lines.iter().map(|&line| line.into()).collect() }
}

/// Both levels need it.
pub fn for_landlock(host: &Host) -> Option<Remedy> {
    Some(match (host.landlock, &host.security_modules) {
        (Landlock::Version(2..), _) => return None,
        (Landlock::Disabled, Some(modules)) => remedy(
            "Landlock is not enabled. Add this to the kernel's command line, and reboot:",
            &[&format!("lsm=landlock,{modules}")],
        ),
        (Landlock::Disabled, None) => remedy(
            "Landlock is not enabled. Boot the host with `lsm=` set to `landlock,` and what this prints there:",
            &["cat /sys/kernel/security/lsm"],
        ),
        (Landlock::Absent, _) if host.is_filtered => remedy(
            "The kernel has no Landlock, or a seccomp filter hides it. Use Linux 5.19 or later, and allow these calls:",
            &["landlock_create_ruleset landlock_add_rule landlock_restrict_self"],
        ),
        _ => remedy("Use Linux 5.19 or later, built with CONFIG_SECURITY_LANDLOCK.", &[]),
    })
}

/// For every obstacle that the host shows, since the first one hides those behind it.
pub fn for_namespaces(host: &Host, program: &Path) -> Vec<Remedy> {
    let mut all = Vec::new();
    if !host.closed_settings.is_empty() {
        let settings: Vec<_> = host.closed_settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let file = "/etc/sysctl.d/90-skillcell.conf";
        let lines = [&write_file(file, &settings), &format!("sudo sysctl -p {file}")];
        all.push(remedy("A kernel setting forbids namespaces. On the host, run:", &lines.map(String::as_str)));
    }
    // Under that restriction, a container without a profile has no rights in a user namespace either.
    let profile = host.apparmor_restricts.then_some("skillcell-container");
    match (host.container, profile) {
        (_, None) => {}
        (Some(_), Some(name)) => all.push(apparmor("On the host, load a profile for the container:", name, None)),
        (None, _) => all.push(apparmor("Give this program a profile:", "skillcell", Some(program))),
    }
    let option = format!("--security-opt apparmor={}", profile.unwrap_or("unconfined"));
    let loosens = "That loosens the container's own confinement, which the landlock level does not need";
    match host.container {
        Some(Container::Docker) => all.push(remedy(
            &format!("Start the container with these flags. {loosens}:"),
            &[&format!("--security-opt seccomp=unconfined {option} --security-opt systempaths=unconfined")],
        )),
        Some(Container::Podman) => all.push(remedy(
            &format!("Start the container with these flags. {loosens}:"),
            &[&format!(
                "--security-opt seccomp=unconfined {option} --security-opt label=disable --security-opt unmask=ALL"
            )],
        )),
        Some(Container::Kubernetes) => {
            let kind = profile.map_or("Unconfined".into(), |name| format!("Localhost, localhostProfile: {name}"));
            let lines = [
                "hostUsers: false",
                "containers:",
                "  - securityContext:",
                "      procMount: Unmasked",
                "      seccompProfile: {type: Unconfined}",
                &format!("      appArmorProfile: {{type: {kind}}}"),
            ];
            all.push(remedy(&format!("Add this to the pod's spec. {loosens}:"), &lines));
        }
        None if host.is_filtered => all.push(remedy(
            "A seccomp filter is on this process. If it is a systemd unit's, add this to the unit's [Service]:",
            &["RestrictNamespaces=no", "SystemCallFilter="],
        )),
        None => {}
    }
    all
}

fn apparmor(advice: &str, name: &str, program: Option<&Path>) -> Remedy {
    let file = format!("/etc/apparmor.d/{name}");
    let attachment = program.map(|program| format!(" \"{}\"", apparmor_literal(program))).unwrap_or_default();
    let head = format!("profile {name}{attachment} flags=(unconfined) {{");
    let profile = ["abi <abi/4.0>,".into(), head, "  userns,".into(), "}".into()];
    remedy(
        &format!("AppArmor gives no rights in a user namespace to a program without a profile. {advice}"),
        &[&write_file(&file, &profile), &format!("sudo apparmor_parser --replace {file}")],
    )
}

/// An octal escape is neither a wildcard to AppArmor, nor special to a shell or a terminal.
fn apparmor_literal(path: &Path) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    let escape = |&byte: &u8| if is_plain(byte) { char::from(byte).into() } else { format!("\\{byte:03o}") };
    path.as_os_str().as_encoded_bytes().iter().map(escape).collect()
}

/// A command of one line, so that it works however it is indented. No line may hold a single quote.
fn write_file(path: &str, lines: &[String]) -> String {
    format!("printf '%s\\n' '{}' | sudo tee {path}", lines.join("' '"))
}

/// `program` is a word for a shell.
pub fn for_cgroup(host: &Host, why: &NoCgroup, program: &str) -> Vec<Remedy> {
    match (why, host.container) {
        (NoCgroup::TurnedOff, _) => Vec::new(),
        (NoCgroup::NotVersion2, _) => vec![remedy(
            "Boot the host with cgroup v2 alone. With systemd, add this to the kernel's command line:",
            &["systemd.unified_cgroup_hierarchy=1"],
        )],
        (NoCgroup::NoMemoryController(_), _) => vec![remedy(
            "Have the memory controller delegated too. If this does not list it, boot with `cgroup_enable=memory`:",
            &["cat /sys/fs/cgroup/cgroup.controllers"],
        )],
        (_, Some(Container::Docker)) => vec![remedy(
            "With Docker 28 or later, make skillcell the container's only program, and pass:",
            &["--cgroupns=private --security-opt writable-cgroups=true --env SKILLCELL_CGROUP=1"],
        )],
        (_, Some(Container::Podman)) => vec![remedy(
            "Make skillcell the container's only program, and pass:",
            &["--cgroupns=private --security-opt unmask=/sys/fs/cgroup --env SKILLCELL_CGROUP=1"],
        )],
        (_, Some(Container::Kubernetes)) => vec![remedy(
            "A pod's cgroup is read-only. Bound all cells together with the container's `resources.limits.memory`.",
            &[],
        )],
        (_, None) if host.has_systemd => {
            let user = if host.is_root { "" } else { " --user" };
            vec![
                remedy(
                    "Start skillcell in a cgroup of its own, with any command in place of `doctor`:",
                    &[&format!(
                        "systemd-run{user} --scope --quiet -p Delegate=yes -E SKILLCELL_CGROUP=1 {program} doctor"
                    )],
                ),
                remedy(
                    "For a service, add this to its [Service]:",
                    &["Delegate=yes", "Environment=SKILLCELL_CGROUP=1"],
                ),
            ]
        }
        (_, None) => vec![remedy(
            "Start skillcell alone in a cgroup that it can write and that has the memory controller, with:",
            &["SKILLCELL_CGROUP=1"],
        )],
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use proptest::prelude::*;

    use super::*;

    fn lines(host: &Host) -> String {
        let remedies = for_namespaces(host, "/opt/my tools/skillcell".as_ref());
        remedies.iter().flat_map(|remedy| &remedy.lines).map(|line| format!("{line}\n")).collect()
    }

    #[test]
    fn the_profile_that_the_command_writes_is_for_this_program() {
        let lines = lines(&Host { apparmor_restricts: true, ..Host::default() });
        let (print, rest) = lines.split_once(" | ").unwrap();
        assert_eq!(
            rest,
            "sudo tee /etc/apparmor.d/skillcell\nsudo apparmor_parser --replace /etc/apparmor.d/skillcell\n"
        );
        let printed = std::process::Command::new("sh").args(["-c", print]).output().unwrap().stdout;
        assert_eq!(
            String::from_utf8(printed).unwrap(),
            "abi <abi/4.0>,\nprofile skillcell \"/opt/my\\040tools/skillcell\" flags=(unconfined) {\n  userns,\n}\n"
        );
    }

    #[test]
    fn a_container_gets_its_own_flags_and_under_apparmor_a_named_profile() {
        for (container, plain, restricted) in [
            (Container::Docker, "apparmor=unconfined --security-opt systempaths", "apparmor=skillcell-container"),
            (Container::Podman, "unmask=ALL", "apparmor=skillcell-container"),
            (Container::Kubernetes, "appArmorProfile: {type: Unconfined}", "localhostProfile: skillcell-container"),
        ] {
            let host = Host { container: Some(container), is_filtered: true, ..Host::default() };
            assert!(lines(&host).contains(plain) && !lines(&host).contains("sudo"), "{}", lines(&host));
            let lines = lines(&Host { apparmor_restricts: true, ..host });
            assert!(lines.contains(restricted) && lines.contains("'profile skillcell-container flags="), "{lines}");
        }
        assert_eq!(lines(&Host::default()), "");
    }

    #[test]
    fn enabling_landlock_keeps_the_other_modules() {
        let host = |landlock| Host { landlock, security_modules: Some("yama,apparmor".into()), ..Host::default() };
        assert_eq!(for_landlock(&host(Landlock::Disabled)).unwrap().lines, ["lsm=landlock,yama,apparmor"]);
        assert!(for_landlock(&host(Landlock::Version(1))).unwrap().text.contains("5.19"));
        assert!(for_landlock(&host(Landlock::Version(2))).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_path_is_written_as_itself_and_nothing_special(bytes in prop::collection::vec(1u8.., 0..40)) {
            let literal = apparmor_literal(OsStr::from_bytes(&bytes).as_ref());
            prop_assert!(literal.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-\\".contains(&byte)));
            let mut parts = literal.split('\\');
            let mut read = parts.next().unwrap().as_bytes().to_vec();
            for (digits, rest) in parts.map(|part| part.split_at(3)) {
                read.push(u8::from_str_radix(digits, 8).unwrap());
                read.extend(rest.bytes());
            }
            prop_assert_eq!(read, bytes);
        }
    }
}
