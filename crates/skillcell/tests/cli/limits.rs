//! Promise 3: a skill stops at its limits, and no process outlives the call. Each flood is bounded.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// Leaves a detached process that ignores signals, with the world's folder in its command line.
const DAEMON: &str = "import signal, time
if os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(73)
    os._exit(0)
print('ready', file=sys.stderr, flush=True)
";

#[test]
fn a_hanging_skill_times_out_and_leaves_nothing() {
    let world = World::new();
    world.python("timeoutMs: 1500", &format!("{DAEMON}time.sleep(73)"));
    assert_has(world.run(&[]).message(2, "TIMEOUT"), "within 1.5s");
    assert_eq!(world.processes(), [""; 0]);
    world.python("timeoutMs: 1", "import time\ntime.sleep(0.1)\nreply(1)");
    world.run(&[]).error(2, "TIMEOUT");
    assert_eq!(world.run(&["--timeout", "30s"]).clean(), 1);
}

#[test]
fn a_background_process_neither_delays_nor_survives_the_call() {
    let world = World::new();
    world.python("", &format!("{DAEMON}reply(1)"));
    assert_eq!(world.run(&[]).clean(), 1);
    assert_eq!(world.processes(), [""; 0]);
    // Waiting for `sleep` would be a TIMEOUT.
    world.shell("sandbox: {allowedCommands: [sleep]}", "echo 1; sleep 73 & exit 0");
    assert_eq!(world.run(&[]).clean(), 1);
}

#[test]
fn an_interrupt_cancels_the_call_and_leaves_nothing() {
    for signal in [Signal::INT, Signal::TERM] {
        let world = World::new();
        world.python(PATHS, &format!("write('out')\n{DAEMON}time.sleep(73)"));
        let mut child = world.run_command(&["--out", "out"]).spawn().unwrap();
        await_log(&mut child);
        assert_eq!(world.processes().len(), 2 + usize::from(is_warm()));
        kill_process(Pid::from_child(&child), signal).unwrap();
        wait(child).error(2, "CANCELLED");
        assert_eq!(world.processes(), [""; 0]);
        assert!(!world.has("work/out"));
        assert_eq!(world.audit()[0]["outcome"], "CANCELLED");
    }
}

#[test]
fn nothing_survives_when_skillcell_is_killed() {
    let world = World::new();
    world.python("timeoutMs: 70000", &format!("{DAEMON}time.sleep(73)"));
    let mut child = world.run_command(&[]).spawn().unwrap();
    await_log(&mut child);
    assert_eq!(world.processes().len(), 2 + usize::from(is_warm()));
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually("the cell ends", || world.processes().is_empty());
}

#[test]
fn the_deadline_holds_while_skillcell_is_stopped() {
    let world = World::new();
    world.python("timeoutMs: 3000", &format!("{DAEMON}time.sleep(73)"));
    let mut child = world.run_command(&[]).spawn().unwrap();
    await_log(&mut child);
    kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
    eventually("the cell ends", || world.processes().is_empty());
    kill_process(Pid::from_child(&child), Signal::CONT).unwrap();
    wait(child).error(2, "TIMEOUT");
}

#[test]
fn memory_is_limited_however_it_is_held() {
    let world = World::new();
    let ways = [
        "held = b'x' * (size << 20)",
        "for _ in range(8):\n    if os.fork() == 0:\n        held = b'x' * (size << 17); time.sleep(2); os._exit(0)",
        "import mmap\nheld = mmap.mmap(-1, size << 20)\nfor _ in range(size): held.write(b'x' * (1 << 20))",
        "held = bytearray(b'x' * (size << 17))\nfirst = os.getpid()\nfor _ in range(8):\n    if os.fork(): break\n    held[::4096] = b'y' * (size << 5)\nif os.getpid() != first: time.sleep(2); os._exit(0)",
        "import ctypes\nctypes.CDLL(None).prctl(4, 0)\nheld = os.memfd_create('held')\nfor _ in range(size): os.write(held, b'x' * (1 << 20))",
        "import ctypes\nc = ctypes.CDLL(None)\nc.shmat.restype = ctypes.c_void_p\nfor _ in range(size):\n    at = c.shmat(c.shmget(0, 1 << 20, 0o600), None, 0); ctypes.memset(at, 1, 1 << 20); c.shmdt(ctypes.c_void_p(at))",
    ];
    // The last is System V memory, which only a cell with namespaces has.
    for way in &ways[..ways.len() - usize::from(!has_namespaces())] {
        world.python(
            "memoryMb: 100",
            &format!("import time\nsize = input['size']\n{way}\ntime.sleep(input['wait'])\nreply(1)"),
        );
        assert_has(
            world.run(&["--input", r#"{"size": 300, "wait": 10}"#]).message(2, "RESOURCE_EXHAUSTED"),
            "100 MiB of memory",
        );
        assert_eq!(world.run(&["--input", r#"{"size": 30, "wait": 0.2}"#]).clean(), 1, "{way}");
    }
    assert_eq!(world.processes(), [""; 0]);
}

#[test]
fn node_runs_under_a_small_memory_limit_until_it_eats_more() {
    let world = World::new();
    world.skill("memoryMb: 64", "index.js", "console.log(1)");
    assert_eq!(world.run(&[]).clean(), 1);
    world.skill(
        "memoryMb: 64",
        "index.js",
        "globalThis.held = Buffer.alloc(300 << 20, 1); setTimeout(() => console.log(1), 10000)",
    );
    assert_has(world.run(&[]).message(2, "RESOURCE_EXHAUSTED"), "64 MiB of memory");
}

#[test]
fn memory_that_processes_share_counts_once() {
    let world = World::new();
    world.python(
        "memoryMb: 100\nsandbox: {allowedCommands: ['true']}",
        "import time\nheld = b'x' * (60 << 20)
for _ in range(6):
    if os.fork() == 0: time.sleep(0.5); os._exit(0)
for _ in range(200): subprocess.run(['true'])
reply(1)",
    );
    assert_eq!(world.run(&[]).clean(), 1);
}

#[test]
fn forks_and_threads_are_limited() {
    let world = World::new();
    let forks = |count| format!("i=0; while [ $i -lt {count} ]; do $SKILL_DIR/sleep 73 & i=$((i + 1)); done; echo 1");
    let keys = "memoryMb: 4096\ntimeoutMs: 60000";
    world.sh("cp /usr/bin/sleep ../skill");
    assert_eq!(world.shell(keys, &forks(200)).run(&[]).clean(), 1);
    assert_has(world.shell(keys, &forks(3000)).run(&[]).message(2, "RESOURCE_EXHAUSTED"), "more than 1024 processes");
    assert_eq!(world.processes(), [""; 0]);
    world.python(
        keys,
        "import threading, time\nfor _ in range(3000): threading.Thread(target=time.sleep, args=[30]).start()",
    );
    assert_has(world.run(&[]).message(2, "RESOURCE_EXHAUSTED"), "more than 1024 processes");
}

#[test]
fn scratch_space_is_limited_across_its_folders() {
    let world = World::new();
    world.python(
        "memoryMb: 64",
        "for path in ['/tmp/a', '/dev/shm/b', os.path.expanduser('~/c')]:
    with open(path, 'wb') as file:
        for _ in range(input['size']): file.write(b'x' * (1 << 20))
reply(1)",
    );
    assert_eq!(world.run(&["--input", r#"{"size": 15}"#]).clean(), 1);
    assert_has(world.run(&["--input", r#"{"size": 30}"#]).message(2, "RESOURCE_EXHAUSTED"), "64 MiB of scratch space");
}

#[test]
fn floods_of_output_and_logs_are_cut_off() {
    let world = World::new();
    world.python("", "for _ in range(200): sys.stdout.write('x' * (1 << 20))");
    assert_has(world.run(&[]).message(2, "RESOURCE_EXHAUSTED"), "output is larger than the limit of 64 MiB");
    let ran = world.python("", "for _ in range(200): sys.stderr.write('y\\n' * (1 << 19))").run(&[]);
    assert_has(ran.message(2, "RESOURCE_EXHAUSTED"), "64 MiB of logs");
    assert_eq!(ran.logs().len(), 10_001);
    assert_has(&ran.logs()[10_000]["message"], "the rest is not shown");
}

#[test]
fn a_crash_is_named_and_dumps_no_core() {
    let world = World::new();
    world.python("", "os.kill(os.getpid(), 11)");
    let before = world.snapshot();
    let ran = finish(
        world
            .host_command("sh")
            .args(["-c", "ulimit -c \"$(ulimit -Hc)\"; exec \"$0\" run ../skill --allow-write ."])
            .arg(program()),
    );
    assert_has(ran.message(2, "EXECUTION_FAILED"), "killed by SIGSEGV");
    assert_eq!(world.snapshot(), before);
}

#[test]
fn limits_hold_while_nobody_reads_the_log() {
    let world = World::new();
    world.python("memoryMb: 100", "import time\nfor _ in range(2000): print('x' * 100, file=sys.stderr)\nheld = b'x' * (300 << 20)\ntime.sleep(73)");
    let child = world.run_command(&[]).spawn().unwrap();
    eventually("the call ends", || world.has("state/audit.jsonl") && !world.read("state/audit.jsonl").is_empty());
    assert_has(wait(child).message(2, "RESOURCE_EXHAUSTED"), "100 MiB of memory");
}

#[test]
fn not_even_a_zombie_is_left_for_the_host_to_reap() {
    let world = World::new();
    let adopt_orphans = "import ctypes, subprocess, sys\nctypes.CDLL(None).prctl(36, 1)\nsubprocess.run(sys.argv[1:], capture_output=True, check=True)
print(open('/proc/thread-self/children').read(), end='')";
    world.shell("", "echo 1");
    let ran =
        finish(world.host_command("python3").args(["-c", adopt_orphans]).arg(program()).args(["run", "../skill"]));
    assert_eq!((ran.status, ran.stdout.as_str()), (0, ""));
}

#[test]
fn a_child_that_is_slow_to_start_its_program_does_not_count_its_parents_memory_again() {
    let world = World::new();
    world.write(
        "outside/slow.c",
        r#"#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(void) { memset(malloc(60 << 20), 1, 60 << 20); if (vfork() == 0) { usleep(50000); _exit(0); } puts("1"); }"#,
    );
    world.sh("cc -O0 -fno-builtin ../outside/slow.c -o ../skill/slow");
    assert_eq!(world.manifest("entryPoint: slow\nmemoryMb: 100").run(&[]).clean(), 1);
}

#[test]
fn a_share_of_a_core_is_refused_where_there_is_no_cgroup() {
    let world = World::new();
    let flags = ["--allow-write", "."];
    world.python("cpuMillis: 500", "write('ran'); reply(1)");
    let ran = finish(world.run_command(&flags).env("SKILLCELL_CGROUP", "0"));
    assert_has(ran.message(2, "SANDBOX_UNAVAILABLE"), "share of a core: SKILLCELL_CGROUP is 0");
    assert_has(&ran.json()["error"]["hint"], "needs a delegated cgroup");
    assert!(!world.has("work/ran"));
    assert_has(world.cli(&["inspect", "../skill"]).stdout, "at 0.5 of a core");
    world.python("", "write('ran'); reply(1)").run(&flags).clean();
    assert!(world.has("work/ran"));
}
