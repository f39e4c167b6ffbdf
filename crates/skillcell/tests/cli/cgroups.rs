//! The limits of a delegated cgroup. These change the machine's cgroups, so only `scripts/test-old-kernel` runs them.

use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use crate::server::{OWNER_TOKEN, Server};
use crate::support::*;

const IN_GUEST: &str = "SKILLCELL_TEST_GUEST";

/// Holds `size` MiB in socket buffers, which belong to no process's memory.
const HOARD: &str = "import resource, socket, time
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
held, total = [], 0
while total < input['size'] << 20:
    held.append(socket.socketpair())
    for end in held[-1]:
        end.setblocking(False)
        while isinstance(sent := attempt(end.send, b'x' * 65536), int): total += sent
time.sleep(0.2)
reply(1)";
const KEYS: &str = "memoryMb: 32\ntimeoutMs: 60000";
const TOO_MUCH: [&str; 2] = ["--input", r#"{"size": 200}"#];
const LITTLE: [&str; 2] = ["--input", r#"{"size": 10}"#];
const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

/// A cgroup that is not delegated to anyone, and a world whose skill hoards.
struct Place {
    world: World,
    cgroup: PathBuf,
}

impl Place {
    fn new() -> Self {
        assert!(std::env::var_os(IN_GUEST).is_some(), "this test would change the machine's cgroups");
        let world = World::new();
        world.python(KEYS, HOARD);
        let cgroup = PathBuf::from("/sys/fs/cgroup").join(world.root.file_name().unwrap());
        world
            .sh(&format!("echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control; mkdir {}", cgroup.display()));
        Self { world, cgroup }
    }

    /// As the kernel's documentation describes it.
    fn delegated_to_nobody() -> Self {
        let place = Self::new();
        place.world.sh("chown -R 65534:65534 ..");
        place.sh("chown 65534 . cgroup.procs cgroup.threads cgroup.subtree_control");
        place
    }

    fn sh(&self, script: &str) -> String {
        self.world.sh(&format!("cd {}; {script}", self.cgroup.display()))
    }

    /// Starts skillcell in the cgroup, through the programs in `through`.
    fn command(&self, through: &[&str], arguments: &[&str]) -> Command {
        let mut command = self.world.host_command("sh");
        command.args(["-ec", "echo $$ >\"$0/cgroup.procs\"; exec \"$@\""]).arg(&self.cgroup);
        command.args(through).arg(program()).args(arguments);
        command
    }

    fn run(&self, through: &[&str], flags: &[&str]) -> Ran {
        finish(&mut self.command(through, &[&["run", "../skill"], flags].concat()))
    }

    fn doctor(&self, through: &[&str]) -> Value {
        cgroup_check(finish(&mut self.command(through, &["doctor", "--json"])))
    }

    /// Its children, and the controllers that it gives them.
    fn changes(&self) -> String {
        self.sh("find . -mindepth 1 -type d; cat cgroup.subtree_control").trim().into()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(&self.cgroup);
    }
}

fn cgroup_check(ran: Ran) -> Value {
    let report = ran.json();
    assert_eq!(report["ok"], true, "{report}");
    report["protections"].as_array().unwrap().iter().find(|check| check["name"] == "cgroup").unwrap().clone()
}

#[track_caller]
fn assert_stopped(ran: Ran) {
    assert_has(ran.message(2, "RESOURCE_EXHAUSTED"), "32 MiB of memory");
}

#[test]
#[ignore = "changes the machine's cgroups"]
fn memory_that_only_the_kernel_sees_is_limited_and_nothing_is_left() {
    let place = Place::delegated_to_nobody();
    assert_stopped(place.run(&AS_NOBODY, &TOO_MUCH));
    assert_eq!((place.changes(), place.world.processes()), ("".into(), vec![]));
    assert_eq!(place.run(&AS_NOBODY, &LITTLE).clean(), 1);
    assert_eq!(place.run(&[&AS_NOBODY[..], &["env", "SKILLCELL_CGROUP=0"]].concat(), &TOO_MUCH).clean(), 1);
    assert_eq!(place.changes(), "");
}

#[test]
#[ignore = "changes the machine's cgroups"]
fn root_leaves_alone_a_cgroup_that_is_not_delegated_or_not_its_alone() {
    let place = Place::new();
    place
        .world
        .python("", "print('ready', file=sys.stderr, flush=True)\nwhile not os.path.exists('go'): pass\nreply(1)");
    let during_a_call = |through: &[&str]| {
        let mut child = place.command(through, &["run", "../skill", "--allow-read", "."]).spawn().unwrap();
        await_log(&mut child);
        let changes = place.changes();
        let go = place.world.write("work/go", "");
        wait(child).result();
        std::fs::remove_file(go).unwrap();
        changes
    };
    let said = ["env", "SKILLCELL_CGROUP=1"];
    assert_eq!(during_a_call(&[]), "");
    assert_has(during_a_call(&said), "skillcell-cell-");

    let mut neighbour = place.world.host_command("sleep").arg("600").spawn().unwrap();
    place.sh(&format!("echo {} >cgroup.procs", neighbour.id()));
    let (changes, check) = (during_a_call(&said), place.doctor(&said));
    neighbour.kill().and_then(|()| neighbour.wait()).unwrap();
    assert_eq!(changes, "");
    assert_has(&check["detail"], "holds other programs too");
}

#[test]
#[ignore = "changes the machine's cgroups"]
fn systemds_delegation_is_found_and_doctors_remedy_works() {
    let Place { world, .. } = &Place::new();
    let in_scope = |delegates: &str| {
        let mut command = world.host_command("systemd-run");
        command.args(["--scope", "--quiet", "-p", delegates]).arg(program()).args(["run", "../skill"]);
        finish(command.args(TOO_MUCH))
    };
    assert_stopped(in_scope("Delegate=yes"));
    assert_eq!(in_scope("Delegate=no").clean(), 1);

    let check = cgroup_check(world.cli(&["doctor", "--json"]));
    assert_eq!(check["status"], "warning");
    let remedy = format!("{} --json", check["remedies"][0]["lines"][0].as_str().unwrap());
    assert_eq!(cgroup_check(finish(world.host_command("sh").args(["-c", &remedy])))["status"], "ok");
}

#[test]
#[ignore = "changes the machine's cgroups"]
fn a_skill_keeps_its_own_limits_and_cannot_change_the_kernels() {
    let place = Place::delegated_to_nobody();
    let cgroup = place.cgroup.display();
    place.world.python(
        "memoryMb: 64",
        &format!(
            "with open(os.environ['TMPDIR'] + '/file', 'wb') as file:
    for _ in range(60): file.write(b'x' * (1 << 20))
held = b'x' * (45 << 20)
reply(attempt(write, '{cgroup}/skillcell-supervisor/cgroup.procs', '0') in ('ENOENT', 'EACCES'))"
        ),
    );
    assert_eq!(place.run(&AS_NOBODY, &[]).result(), true);
}

#[test]
#[ignore = "changes the machine's cgroups"]
fn a_server_limits_each_cell_and_outlives_one_that_runs_out() {
    let place = Place::delegated_to_nobody();
    let mut command = place.command(&AS_NOBODY, &["serve", "--listen", "127.0.0.1:0", "../skill"]);
    let mut server = Server::start(command.env("SKILLCELL_TOKEN", OWNER_TOKEN));
    let invoke = |size: u32| server.owner().invoke("sample", &json!({ "size": size }));
    for _ in 0..2 {
        eventually("a call is warm", || invoke(1).json(200)["meta"]["warm"] == true);
        assert_has(invoke(200).message(507, "RESOURCE_EXHAUSTED"), "32 MiB of memory");
        assert_eq!(invoke(1).result(), 1);
    }
    assert_eq!(place.sh("cat cgroup.procs"), "");
    eventually("each cell has its limits", || {
        let limits = place.sh("for name in memory.max pids.max; do cat skillcell-cell-*/$name | uniq; done | xargs");
        limits.trim() == format!("{} 2048", 96 << 20)
    });
    server.signal(Signal::TERM);
    assert!(server.child.wait().unwrap().success());
    assert_eq!(place.changes(), "");
}

#[test]
#[ignore = "changes the machine's cgroups"]
fn under_a_users_own_systemd_only_the_remedy_gives_a_cgroup() {
    let Place { world, .. } = &Place::delegated_to_nobody();
    let (unit, runtime) = (world.root.file_name().unwrap().display(), world.path("outside"));
    let settings = format!("XDG_RUNTIME_DIR={runtime} {}", AS_NOBODY.join(" "));
    world.sh(&format!(
        "systemd-run --quiet --unit {unit} -p Type=notify -p DefaultDependencies=no -p User=nobody -p Delegate=yes \
         -E XDG_RUNTIME_DIR={runtime} -E SKILLCELL_HOME=$SKILLCELL_HOME /lib/systemd/systemd --user --unit paths.target"
    ));
    let as_service = |name: &str, command: &str| {
        world.write(&format!("work/{name}.sh"), format!("exec {command} --json"));
        let (script, output) = (world.path(&format!("work/{name}.sh")), world.path(&format!("outside/{name}")));
        world.sh(&format!(
            "{settings} systemd-run --user --quiet -p Type=oneshot -p DefaultDependencies=no \
             -p StandardOutput=file:{output} sh {script}"
        ));
        cgroup_check(Ran { status: 0, stdout: world.read(&format!("outside/{name}")), stderr: String::new() })
    };
    let check = as_service("plain", &format!("{} doctor", program().display()));
    assert_has(&check["detail"], "is not delegated to skillcell");
    let check = as_service("mended", check["remedies"][0]["lines"][0].as_str().unwrap());
    world.sh(&format!("systemctl kill --signal KILL {unit}"));
    assert_eq!(check["status"], "ok", "{check}");
}

#[test]
#[ignore = "changes the machine's cgroups"]
fn a_skill_gets_no_more_than_its_share_of_a_core() {
    let place = Place::delegated_to_nobody();
    let spin = "import time
started, used = time.monotonic(), time.process_time()
while time.process_time() < used + 0.3: pass
reply(time.monotonic() - started)";
    let seconds = |keys: &str, through: &[&str]| {
        place.world.python(&format!("timeoutMs: 120000\n{keys}"), spin);
        place.run(&[&AS_NOBODY, through].concat(), &[]).clean().as_f64().unwrap()
    };
    // A twentieth of a core takes 6 seconds, less what is left of the present period.
    for through in [&[][..], &["env", "SKILLCELL_WARM=1"]] {
        assert!(seconds("cpuMillis: 50", through) > 5.0);
        assert_eq!(place.changes(), "");
    }
    assert!(seconds("", &[]) < 5.0);
}
