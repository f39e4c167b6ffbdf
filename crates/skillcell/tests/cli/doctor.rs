//! `skillcell doctor`, on this host and on hosts that lack something.

use crate::support::*;

const PROTECTIONS: &str = "reading writing network sockets processes system-calls time memory";

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut all = ["levels", "protections", "runtimes"].into_iter().flat_map(|kind| report[kind].as_array().unwrap());
    all.find(|check| check["name"] == name).unwrap_or_else(|| panic!("no {name} in {report}"))
}

#[track_caller]
fn assert_status(report: &Value, names: &str, status: &str) {
    names.split(' ').for_each(|name| assert_eq!(check(report, name)["status"], status, "{}", check(report, name)));
}

/// Runs `doctor` after `script`, in namespaces of its own, so that the script changes nothing of the machine's.
fn after(world: &World, script: &str) -> Ran {
    let script = format!("{script} && exec \"$0\" doctor --json");
    let flags = ["--user", "--map-root-user", "--mount", "sh", "-c", &script];
    finish(world.host_command("unshare").args(flags).arg(program()))
}

/// Runs `doctor` with `change`, a piece of C, at the start of each of its raw system calls.
fn with_other_kernel(world: &World, change: &str, flags: &[&str]) -> Ran {
    world.write(
        "outside/kernel.c",
        format!(
            "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <errno.h>\n#include <linux/filter.h>\n#include <sys/syscall.h>
static long (*real)(long, ...);
__attribute__((constructor)) static void find(void) {{ real = dlsym(RTLD_NEXT, \"syscall\"); }}
long syscall(long n, long a, long b, long c, long d, long e, long f) {{ {change} return real(n, a, b, c, d, e, f); }}
long process_vm_readv(long a, long b, long c, long d, long e, long f) {{ return syscall(SYS_process_vm_readv, a, b, c, d, e, f); }}"
        ),
    );
    world.sh("cd ../outside; cc -shared -fPIC kernel.c -o kernel.so");
    finish(world.command(&[&["doctor"], flags].concat()).env("LD_PRELOAD", world.path("outside/kernel.so")))
}

#[test]
fn it_tries_every_protection_and_runtime_and_leaves_nothing() {
    let world = World::new();
    let before = world.snapshot();
    let ran = finish(world.command(&["doctor", "--json"]).env("TMPDIR", world.path("outside")));
    let report = ran.json();
    assert_eq!((ran.status, &report["ok"]), (0, &json!(true)), "{report}");
    assert_status(&report, &format!("landlock {PROTECTIONS} python node typescript shell wasm"), "ok");
    assert_has(&check(&report, "writing")["detail"], "Read-only file system");
    assert_has(&check(&report, "python")["detail"], world.sh("python3 -V | cut -c8-").trim());
    assert_has(&check(&report, "node")["detail"], world.sh("node -v | cut -c2-").trim());
    assert_eq!(world.snapshot(), before);
    assert_eq!(world.shell("", "echo 1").run(&[]).json()["meta"]["isolation"], report["isolation"]);
}

#[test]
fn a_missing_or_broken_interpreter_is_named_and_the_others_still_work() {
    let world = World::new();
    world.write_program("outside/bin/python3", "#!/bin/sh\necho 'no version is \x1b[31mselected' >&2; exit 1");
    world.link("outside/bin/sh", "/bin/sh");
    let ran = finish(world.command(&["doctor"]).env("PATH", world.path("outside/bin")));
    assert_eq!(ran.status, 0, "{}", ran.stdout);
    let text = ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&text, "python3 does not work: no version is");
    assert_has(&text, "warning node `node` is not on PATH Install node (on Debian and Ubuntu, the package nodejs).");
    assert_has(&text, "ok shell sh ok wasm built in Skills run here");
    assert!(!text.contains('\x1b'));
}

#[test]
fn where_a_setting_forbids_namespaces_the_second_level_serves_and_the_remedy_works() {
    let world = World::new();
    let forbid = "echo 0 >/proc/sys/user/max_user_namespaces";
    let ran = after(&world, forbid);
    let report = ran.json();
    assert_eq!((ran.status, &report["isolation"]), (0, &json!("landlock")), "{report}");
    assert_status(&report, "namespaces", "warning");
    assert_status(&report, &format!("landlock {PROTECTIONS} python node typescript shell wasm"), "ok");
    assert_has(&check(&report, "namespaces")["detail"], "cannot create a user namespace");

    let command = check(&report, "namespaces")["remedies"][0]["lines"][0].as_str().unwrap();
    let settings = world.sh(command.split_once(" | ").unwrap().0);
    let value = settings.strip_prefix("user.max_user_namespaces=").unwrap().trim();
    let mended = after(&world, &format!("{forbid} && echo {value} >/proc/sys/user/max_user_namespaces")).json();
    assert_eq!(mended["isolation"], "namespaces", "{mended}");
}

#[test]
fn a_pod_on_a_host_with_apparmors_restriction_gets_a_profile_and_a_spec() {
    let world = World::new();
    // As in a container, no new /proc can be mounted once a part of the old one is covered.
    let script =
        "mount -t tmpfs none /proc/sys/kernel && echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns &&
export KUBERNETES_SERVICE_HOST=example";
    let report = after(&world, script).json();
    assert_eq!((&report["ok"], &report["isolation"]), (&json!(true), &json!("landlock")), "{report}");
    let remedies = &check(&report, "namespaces")["remedies"];
    assert_has(&remedies[0], "sudo apparmor_parser --replace /etc/apparmor.d/skillcell-container");
    assert_has(&remedies[1], "procMount: Unmasked");
}

#[test]
fn without_landlock_nothing_can_run() {
    let world = World::new();
    let ran = with_other_kernel(&world, "if (n == SYS_landlock_create_ruleset) return errno = EOPNOTSUPP, -1;", &[]);
    assert_eq!((ran.status, ran.stdout.matches("FAILED").count()), (2, 2), "{}", ran.stdout);
    assert_has(&ran.stdout, "Landlock is not enabled.");
    assert_has(&ran.stdout, "No skill can run here.");
}

#[test]
fn a_protection_that_does_not_hold_fails_the_check() {
    let world = World::new();
    let allows_all =
        "static struct sock_filter allow = BPF_STMT(BPF_RET, 0x7fff0000); static struct sock_fprog all = {1, &allow};
if (n == SYS_seccomp) c = (long)&all;";
    let ran = with_other_kernel(&world, allows_all, &["--json"]);
    let report = ran.json();
    assert_eq!((ran.status, &report["ok"]), (2, &json!(false)), "{report}");
    assert_status(&report, "system-calls", "failed");
    assert_eq!(check(&report, "system-calls")["detail"], "calling unshare: it succeeded");
    assert_status(&report, "reading", "ok");
}

#[test]
fn a_policy_that_demands_a_level_that_cannot_be_built_leaves_none() {
    let world = World::new();
    world.write("state/policy.yaml", "isolation: landlock");
    let ran = with_other_kernel(&world, "if (n == SYS_process_vm_readv) return errno = EPERM, -1;", &["--json"]);
    let report = ran.json();
    assert_eq!((ran.status, &report["isolation"]), (2, &Value::Null), "{report}");
    assert_has(&check(&report, "namespaces")["detail"], "the policy demands the other level");
    assert_status(&report, "landlock", "failed");
    assert_has(&check(&report, "landlock")["remedies"][0]["text"], "kernel.yama.ptrace_scope");
}
