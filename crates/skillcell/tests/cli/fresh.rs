//! A call sees nothing left by an earlier one, in every runtime, warm and cold.
//!
//! Each skill reports the traces that it finds, leaves all of them, and reports them again, which shows that it can
//! see them. It also says which of the files `a`, `b` and `ipc` it can read. Given `ipc`, it leaves System V memory
//! and a TCP connection too, which no cell can be cleared of.

use std::collections::HashSet;

use crate::support::*;

const PYTHON: &str = r#"import ctypes, json, os, random, socket, sys, time
FILES = ['/tmp/trace', '/var/tmp/d/trace', '/dev/shm/trace', os.path.expanduser('~/.trace')]
def others():
    return [pid for pid in os.listdir('/proc') if pid.isdigit() and os.path.exists(f'/proc/{pid}/exe') and open(f'/proc/{pid}/comm').read() == 'trace\n']
def traces():
    found = {'global': hasattr(json, 'trace'), 'files': any(map(os.path.exists, FILES)), 'environment': 'TRACE' in os.environ,
      'process': others(), 'ipc': os.path.exists('/proc/net') and len(open('/proc/sysvipc/shm').readlines() + open('/proc/net/tcp').readlines()) > 2}
    return ' '.join(name for name in found if found[name])
def invoke(_):
    before, readable = traces(), ''.join(name for name in ['a', 'b', 'ipc'] if os.path.exists(name) and open(name).read() == name)
    json.trace = os.environ['TRACE'] = 'x'
    os.mkdir('/var/tmp/d')
    for path in FILES: open(path, 'w').close()
    if os.fork() == 0:
        os.setsid(); ctypes.CDLL(None).prctl(15, b'trace'); time.sleep(73)
    while not others(): pass
    if readable == 'ipc':
        ctypes.CDLL(None).shmget(0, 4096, 0o600)
        server = socket.create_server(('127.0.0.1', 0)); socket.create_connection(server.getsockname()).close()
    return {'before': before, 'after': traces(), 'readable': readable, 'random': str(random.random()), 'pid': os.getpid()}
if __name__ == '__main__': print(json.dumps(invoke(None)))
"#;

const NODE: &str = r#"const fs = require('fs');
const FILES = ['/tmp/trace', '/var/tmp/trace', '/dev/shm/trace', `${process.env.HOME}/.trace`];
function traces() {
  const isTrace = (pid) => /^\d+$/.test(pid) && fs.readFileSync(`/proc/${pid}/comm`, 'utf8') === 'sleep\n';
  const found = { global: globalThis.trace, files: FILES.some(fs.existsSync), environment: process.env.TRACE,
    process: fs.readdirSync('/proc').some(isTrace), ipc: fs.existsSync('/proc/net') && fs.readFileSync('/proc/net/tcp', 'utf8').trim().includes('\n') };
  return Object.keys(found).filter((name) => found[name]).join(' ');
}
exports.invoke = async () => {
  const before = traces(), readable = ['a', 'b', 'ipc'].filter((name) => fs.existsSync(name) && fs.readFileSync(name, 'utf8') === name).join('');
  globalThis.trace = process.env.TRACE = 'x';
  FILES.forEach((path) => fs.writeFileSync(path, ''));
  require('child_process').spawn('sleep', ['73'], { detached: true, stdio: 'ignore' }).unref();
  while (!traces().includes('process'));
  if (readable === 'ipc') await new Promise((done) => {
    const server = require('net').createServer((client) => done(client.destroy())).listen(0, '127.0.0.1', () => require('net').connect(server.address().port, '127.0.0.1')).unref();
  });
  return { before, after: traces(), readable, random: String(Math.random()), pid: process.pid };
};
if (require.main === module) exports.invoke().then((result) => console.log(JSON.stringify(result)));
"#;

const SHELL: &str = r#"#!/bin/bash
files=(/tmp/trace /var/tmp/trace /dev/shm/trace ~/.trace)
traces() {
  found=()
  [ -z "$trace" ] || found+=(global)
  for path in "${files[@]}"; do [ ! -e "$path" ] || { found+=(files); break; }; done
  [ -z "$TRACE" ] || found+=(environment)
  for name in /proc/[0-9]*/comm; do read -r name <"$name"; [ "$name" != sleep ] || found+=(process); done
  [ ! -e /proc/sysvipc ] || { mapfile segments </proc/sysvipc/shm; [ "${#segments[@]}" = 1 ] || found+=(ipc); }
}
traces; before=${found[*]}
for name in a b ipc; do [ ! -e $name ] || { read -r text <$name; readable+=$text; }; done
trace=x; export TRACE=x
for path in "${files[@]}"; do : >"$path"; done
sleep 73 &
[ "$readable" != ipc ] || ipcmk -M 4096 >&2
until traces; [[ ${found[*]} == *process* ]]; do :; done
echo "{\"before\": \"$before\", \"after\": \"${found[*]}\", \"readable\": \"$readable\", \"random\": \"$RANDOM $RANDOM $RANDOM\", \"pid\": $$}"
"#;

const C: &str = r#"#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifndef __wasi__
#include <signal.h>
#include <sys/shm.h>
#endif
static int trace, pid;
static const char *FILES[] = {"/tmp/trace", "/var/tmp/trace", "/dev/shm/trace"};
static void traces(const char *key) {
    int files = 0;
    for (int i = 0; i < 3; i++) files |= !access(FILES[i], F_OK);
    printf("\"%s\": \"%s%s%s", key, trace ? "global" : "", files ? " files" : "", getenv("TRACE") ? " environment" : "");
#ifndef __wasi__
    pid = getpid();
    struct shmid_ds segment;
    printf("%s%s", kill(-1, 0) ? "" : " process", shmctl(0, IPC_STAT, &segment) ? "" : " ipc");
#endif
    printf("\", ");
}
int main(void) {
    char readable[16] = "";
    const char *names[] = {"a", "b", "ipc"};
    unsigned long long random;
    printf("{");
    traces("before");
    for (int i = 0; i < 3; i++) read(open(names[i], O_RDONLY), readable + strlen(readable), 3);
    trace = !setenv("TRACE", "x", 1);
    for (int i = 0; i < 3; i++) open(FILES[i], O_CREAT | O_WRONLY, 0600);
#ifndef __wasi__
    if (!fork()) { setsid(); sleep(73); _exit(0); }
    if (!strcmp(readable, "ipc")) shmget(7, 4096, IPC_CREAT | 0600);
#endif
    traces("after");
    getentropy(&random, sizeof random);
    printf("\"readable\": \"%s\", \"random\": \"%llx\", \"pid\": %d}", readable, random, pid);
}
"#;

fn stays_fresh(world: &World, traces: &str) {
    for name in ["a", "b", "ipc"] {
        world.write(&format!("work/{name}"), name);
    }
    for warm_memory in ["1GiB", "0"] {
        let server = world.serve(&["../skill", "--timeout", "2m", "--warm-memory", warm_memory]);
        let (mut randoms, mut pids) = (HashSet::new(), HashSet::new());
        let files = ["a", "b", "a", "", "b", "a", "b", "", "ipc", "a", "ipc", "ipc", "b", ""];
        for (index, file) in files.into_iter().enumerate() {
            let input = if file.is_empty() { json!({}) } else { json!({ "file": file }) };
            let reply = server.owner().invoke("sample", &input).json(200);
            let result = &reply["result"];
            // Without namespaces there is no System V memory, and no list of connections.
            let after = if file == "ipc" && traces.contains("process") && has_namespaces() {
                format!("{traces} ipc")
            } else {
                traces.into()
            };
            assert_eq!([&result["before"], &result["after"], &result["readable"]], ["", &after, file], "call {index}");
            assert_eq!(reply["meta"]["warm"] == true, index > 0 && warm_memory != "0", "call {index}");
            assert!(randoms.insert(result["random"].to_string()), "{randoms:?}");
            pids.insert(result["pid"].as_u64().unwrap());
        }
        // Only a cell that has served before gives out a later number.
        let reuses_cells = pids.iter().any(|pid| *pid > 3) || !traces.contains("process");
        assert!(reuses_cells || warm_memory == "0", "{pids:?}");
    }
}

const ALL: &str = "global files environment process";

fn keys(more: &str) -> String {
    format!("{PATHS}\nsandbox: {{allowedCommands: [sleep, ipcmk]}}\n{more}")
}

#[test]
fn python_starts_fresh() {
    stays_fresh(World::new().skill(&keys(""), "main.py", PYTHON), ALL);
}

#[test]
fn a_python_handler_starts_fresh() {
    stays_fresh(World::new().skill(&keys("protocol: handler"), "main.py", PYTHON), ALL);
}

#[test]
fn node_starts_fresh() {
    stays_fresh(World::new().skill(&keys(""), "index.js", NODE), ALL);
}

#[test]
fn a_node_handler_starts_fresh() {
    stays_fresh(World::new().skill(&keys("protocol: handler"), "index.js", NODE), ALL);
}

#[test]
fn a_shell_starts_fresh() {
    stays_fresh(World::new().skill(&keys(""), "main.sh", SHELL), ALL);
}

#[test]
fn a_native_program_starts_fresh() {
    let world = World::new();
    world.write("outside/main.c", C);
    world.sh("cc -w -o ../skill/main ../outside/main.c");
    stays_fresh(world.manifest(&keys("entryPoint: main")), ALL);
}

#[test]
fn webassembly_starts_fresh() {
    let world = World::new();
    world.write("outside/main.c", C);
    world.sh("clang -w --target=wasm32-wasi --sysroot=/usr -o ../skill/skill.wasm ../outside/main.c");
    stays_fresh(world.manifest(PATHS), "global files environment");
}

/// The results of six calls, of which all but the first are warm.
fn repeated(world: &World, input: &Value) -> Vec<Value> {
    let server = world.serve(&["../skill", "--timeout", "2m"]);
    let call = |index| {
        let mut reply = server.owner().invoke("sample", input).json(200);
        assert_eq!(reply["meta"]["warm"] == true, index > 0, "call {index}");
        reply["result"].take()
    };
    (0..6).map(call).collect()
}

#[test]
fn forks_do_not_repeat_numpys_random_numbers() {
    let world = World::new();
    let code = "#!/usr/bin/python3\nimport numpy, numpy.random\nprint(numpy.random.random() + (numpy.eye(200) @ numpy.eye(200))[0, 1])";
    let results = repeated(world.skill("", "main.py", code), &json!({}));
    assert_eq!(results.iter().map(Value::to_string).collect::<HashSet<_>>().len(), results.len(), "{results:?}");
}

#[test]
fn a_call_cannot_change_the_processes_that_start_later_ones() {
    let world = World::new();
    world.python(
        "",
        "import ctypes, resource, signal
def state(): return [resource.getrlimit(resource.RLIMIT_NOFILE), os.nice(0), len(os.sched_getaffinity(0)), os.umask(0), list(signal.sigpending())]
before, refusals = state(), []
for pid in {os.getsid(0), os.getppid()}:
    refusals += [attempt(resource.prlimit, pid, resource.RLIMIT_NOFILE, (20, 20)), attempt(os.setpriority, os.PRIO_PROCESS, pid, 9),
      attempt(os.sched_setaffinity, pid, {min(os.sched_getaffinity(0))}), attempt(os.open, f'/proc/{pid}/mem', os.O_RDWR), attempt(write, f'/proc/{pid}/fd/1')]
    attempt(os.kill, pid, signal.SIGUSR1)
refusals += [attempt(os.setpriority, kind, 0, 9) for kind in [os.PRIO_PGRP] + [os.PRIO_USER] * (os.getsid(0) == 1)]
resource.setrlimit(resource.RLIMIT_NOFILE, (30, 30)); os.nice(1)
reply([before, all(isinstance(refusal, str) for refusal in refusals), state() != before])",
    );
    let results = repeated(&world, &json!({}));
    assert_eq!([&results[0][1], &results[0][2]], [true, true]);
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
}

#[test]
fn changes_to_the_scratch_folders_themselves_do_not_last() {
    let world = World::new();
    for change in [
        "os.chmod('/var/tmp', 0o700)",
        "os.utime('/var/tmp', (5, 5))",
        // A default ACL, which any tmpfs takes.
        "os.setxattr('/var/tmp', 'system.posix_acl_default', bytes.fromhex('02000000' + ''.join(tag + '000700ffffffff' for tag in ['01', '04', '20'])))",
        "os.makedirs('/var/tmp/' + 'deep/' * 50)",
        "os.makedirs('/var/tmp/closed/inner'); os.chmod('/var/tmp/closed', 0)",
        "os.symlink(os.environ['SKILL_DIR'], '/var/tmp/link'); os.mkfifo('/var/tmp/pipe')",
    ] {
        let state = "[(status := os.stat('/var/tmp')).st_mode, status.st_mtime == 5, os.listxattr('/var/tmp'), os.listdir('/var/tmp')]";
        world.python("", &format!("before = {state}\n{change}\nreply([before, before != {state}])"));
        let results = repeated(&world, &json!({}));
        assert!(results.iter().all(|result| *result == results[0] && result[1] == true), "{change}: {results:?}");
    }
}

#[test]
fn a_skills_own_code_runs_only_in_its_call() {
    let world = World::new();
    world.write("skill/sibling.py", "import os\nLOADED_IN = os.getpid()");
    world.skill(
        "",
        "main.py",
        "import os\nimport sibling\nimport json\nprint(json.dumps(sibling.LOADED_IN == os.getpid()))",
    );
    assert_eq!(repeated(&world, &json!({})), [true; 6]);

    // `logging` imports it, so no interpreter can have done that ahead.
    world.write(
        "skill/string.py",
        "import os\nprint(os.getppid() == os.getsid(0), end='')\nos.sys.stdout.flush()\nos._exit(0)",
    );
    world.skill("", "main.py", "import logging").manifest("command: [main.py]");
    let server = world.serve(&["../skill"]);
    (0..3).for_each(|_| assert_eq!(server.owner().invoke("sample", &json!({})).result()["stdout"], "True"));
}

#[test]
fn a_fork_ends_as_an_interpreter_does() {
    let world = World::new();
    world.skill(
        PATHS,
        "main.py",
        "import atexit, gzip, json, sys, threading, time
out = json.load(sys.stdin)['out']
import os; os.makedirs(out)
unclosed = open(f'{out}/plain', 'w'); unclosed.write('plain')
zipped = gzip.open(f'{out}/zipped.gz', 'wt'); zipped.write('zipped')
json.kept = open(f'{out}/kept', 'w'); json.kept.write('kept')
threading.Thread(target=lambda: (time.sleep(0.02), print('[\"thread\",', end=''))).start()
atexit.register(print, '\"atexit\"]')
sys.exit()",
    );
    let server = world.serve(&["../skill"]);
    for index in 0..4 {
        let reply = server.owner().invoke("sample", &json!({ "out": "out" })).json(200);
        assert_eq!((&reply["result"], reply["meta"]["warm"] == true), (&json!(["thread", "atexit"]), index > 0));
        assert_eq!(world.sh("cat out/plain out/kept; gzip -dc out/zipped.gz; rm -r out"), "plainkeptzipped");
    }
}
