//! What Landlock leaves open is closed at the second level, also on a kernel whose Landlock is as old as Linux 6.1's.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::{LANDLOCK, restricted};
use crate::isolation::older_landlock;
use crate::support::*;

/// `checked(result)` names the error of a call to the C library, if it failed.
const LIBC: &str = "import ctypes, fcntl, resource, signal, socket, struct, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def checked(result): return errno.errorcode[ctypes.get_errno()] if result == -1 else None
";

fn confined(world: &World, flags: &[&str]) -> Command {
    let mut command = world.run_command(&[flags, &LANDLOCK].concat());
    restricted(world, "container", command.envs([older_landlock(world)]))
}

fn unconfined(world: &World) -> Value {
    finish(world.host_command("sh").args(["-c", "echo {} | python3 ../skill/main.py"])).result()
}

/// The first line that the skill logs, as JSON.
fn first_log(child: &mut Child) -> Value {
    let mut line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    let line: Value = serde_json::from_str(&line).unwrap();
    serde_json::from_str(line["message"].as_str().unwrap()).unwrap()
}

#[test]
fn a_descriptor_for_reading_allows_no_change() {
    let world = World::new();
    world.write("work/file", "original");
    let code = "fd, folder = os.open('file', os.O_RDONLY), os.open('.', os.O_RDONLY); again = f'/proc/self/fd/{fd}'
acl = bytes.fromhex('02000000' + ''.join(tag + '000700ffffffff' for tag in ['01', '04', '20']))
reply([attempt(os.fchmod, fd, 0o600), attempt(os.fchown, fd, -1, os.getgid()), attempt(os.utime, fd, (5, 5)), attempt(os.chmod, again, 0o600),
  attempt(os.setxattr, fd, 'system.posix_acl_access', acl), attempt(os.truncate, again, 1), attempt(write, again),
  attempt(lambda: os.close(os.open('file', os.O_RDONLY | os.O_TRUNC))), attempt(lambda: os.mkdir('made', dir_fd=folder)),
  checked(libc.linkat(-100, again.encode(), -100, b'linked', 0x400)),
  attempt(lambda: fcntl.ioctl(fd, 0x40086602, fcntl.ioctl(fd, 0x80086601, bytes(8))) and None)])";
    world.python("", &format!("{LIBC}{code}"));
    let before = (world.snapshot(), world.sh("stat -c %z file"));
    let ran = finish(&mut confined(&world, &["--allow-read", "."]));
    assert_eq!(ran.result(), json!([&["EROFS"; 10][..], &["ENOTTY"]].concat()));
    world.sh("rm ../outside/*");
    assert_eq!((world.snapshot(), world.sh("stat -c %z file")), before);
    assert_eq!(unconfined(&world).as_array().unwrap()[..10], [const { Value::Null }; 10]);
}

#[test]
fn what_was_not_granted_cannot_even_be_looked_at() {
    let world = World::new();
    let canary = world.write("outside/canary", "secret");
    world.link("outside/link", "secret");
    let code = format!(
        "path, folder = {canary:?}, os.open('.', os.O_RDONLY)
ways = [os.stat, os.statvfs, os.listxattr, lambda path: os.open(path, os.O_PATH), lambda path: os.chdir(os.path.dirname(path)),
  lambda path: os.readlink(path.replace('canary', 'link')), lambda path: os.stat('../outside/canary', dir_fd=folder),
  lambda path: os.stat('/proc/self/root' + path), lambda path: os.stat('/proc/self/cwd/../outside/canary'),
  lambda path: os.stat('/proc/self/mountinfo'), lambda path: os.stat(f'/proc/self/task/{{os.getpid()}}/net')]
status = ctypes.create_string_buffer(256)
reply([attempt(lambda: [way(path), None][1]) for way in ways] + [checked(libc.fstatat(folder, path.encode(), status, 0x1000)),
  checked(libc.inotify_add_watch(libc.inotify_init(), path.encode(), 1)), checked(libc.syscall(437, -100, path.encode(), bytes(24), 24))])"
    );
    world.python("", &format!("{LIBC}{code}"));
    let ran = finish(&mut confined(&world, &["--allow-read", "."]));
    assert_eq!(ran.result(), json!([&["ENOENT"; 12][..], &["ENOSYS"; 2]].concat()));
    assert_eq!(unconfined(&world), json!(vec![Value::Null; 14]));
}

#[test]
fn a_path_that_changes_during_its_call_leads_only_where_it_may() {
    let world = World::new();
    world.write("work/.env", "secret");
    world.write("work/open", "public");
    world.write(
        "outside/main.c",
        r#"#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static union { char text[8]; volatile long word; } path = {"open"}, names[] = {{"open"}, {".env"}};
static void *change(void *unused) { for (unsigned turn = 0;; turn++) path.word = names[turn & 1].word; }
int main(void) {
    int counts[3] = {0};
    pthread_t thread;
    pthread_create(&thread, 0, change, 0);
    while (counts[0] + counts[1] + counts[2] < 500 || !counts[0] || !(counts[1] + counts[2])) {
        char first = 0;
        int file = open(path.text, O_RDONLY);
        read(file, &first, 1);
        close(file);
        counts[first == 'p' ? 0 : first == 's' ? 1 : 2]++;
    }
    printf("[%s, %s]", counts[1] ? "true" : "false", counts[2] ? "true" : "false");
}"#,
    );
    world.sh("cc -w -pthread -o ../skill/main ../outside/main.c");
    world.manifest("entryPoint: main\ntimeoutMs: 120000");
    assert_eq!(finish(&mut confined(&world, &["--allow-write", "."])).result(), json!([false, true]));
    assert_eq!(world.sh("../skill/main"), "[true, false]");
}

#[test]
fn no_way_to_signal_or_steer_reaches_another_process() {
    let world = World::new();
    let mut sleep = world.host_command("sleep");
    let mut bystander = std::os::unix::process::CommandExt::process_group(sleep.arg("600"), 0).spawn().unwrap();
    let code = format!(
        "pid, pipe = {}, os.pipe()[0]
ways = [lambda: os.kill(pid, 0), lambda: os.killpg(pid, 0), lambda: os.pidfd_open(pid), lambda: os.getpgid(pid), lambda: os.getsid(pid),
  lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)), lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
  lambda: os.sched_setaffinity(pid, os.sched_getaffinity(0)), lambda: fcntl.fcntl(pipe, fcntl.F_SETOWN, pid),
  lambda: fcntl.fcntl(pipe, 15, struct.pack('ii', 1, pid)), lambda: fcntl.ioctl(socket.socketpair()[0], 0x8901, struct.pack('i', pid))]
reply([attempt(lambda: [way(), None][1]) for way in ways] + [checked(libc.tgkill(pid, pid, 0)), checked(libc.sigqueue(pid, 0, 0))])",
        bystander.id()
    );
    world.python("", &format!("{LIBC}{code}"));
    let (inside, outside) = (finish(&mut confined(&world, &[])), unconfined(&world));
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
    assert_eq!(inside.clean(), json!([&["ESRCH"; 9][..], &["EINVAL", "ENOTTY", "ESRCH", "ESRCH"]].concat()));
    assert_eq!(outside, json!(vec![Value::Null; 13]));
}

#[test]
fn no_way_to_send_reaches_a_port_of_the_hosts() {
    let world = World::new();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    tcp.set_nonblocking(true).and_then(|()| udp.set_nonblocking(true)).unwrap();
    let [stream, datagram] = [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port());
    let code = format!(
        "host = ('127.0.0.1', {stream})
own = socket.create_server(('127.0.0.1', 0)); used = socket.create_connection(own.getsockname())
libc.connect(used.fileno(), bytes(16), 16)
udp = socket.socket(type=socket.SOCK_DGRAM); udp.connect(('127.0.0.1', {datagram}))
udp.sendmsg([b'x'], [], 0, ('127.0.0.1', {datagram}))
reply([attempt(used.connect, host), attempt(socket.socket().sendto, b'x', socket.MSG_FASTOPEN, host),
  attempt(socket.socket().sendmsg, [b'x'], [], socket.MSG_FASTOPEN, host)])"
    );
    world.python("", &format!("{LIBC}{code}"));
    let arrivals = || [tcp.accept().is_ok(), udp.recv(&mut [0]).is_ok()];
    assert_eq!(finish(&mut confined(&world, &[])).result(), json!(["EISCONN", "ENOTSUP", "ENOTSUP"]));
    assert_eq!(arrivals(), [false; 2]);
    assert_eq!(unconfined(&world)[0], Value::Null);
    assert_eq!(arrivals(), [true; 2]);
}

#[test]
fn a_skills_server_takes_no_port_of_the_hosts_and_no_connection_from_it() {
    let world = World::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let code = format!(
        "servers = [socket.create_server(('', {})), socket.create_server(('127.0.0.1', 0))]
servers[1].setsockopt(socket.IPPROTO_TCP, 32, struct.pack('H126xBBHi80x', socket.AF_INET, 1, 0, 0, 0))
print([servers[1].getsockname()[1]], file=sys.stderr, flush=True)
while not os.path.exists('go'): time.sleep(0.01)
for server in servers: socket.create_connection(server.getsockname()).send(b'own')
reply([server.accept()[0].recv(9).decode() for server in servers])",
        taken.local_addr().unwrap().port()
    );
    world.python("timeoutMs: 60000", &format!("{LIBC}{code}"));
    let mut child = confined(&world, &["--allow-read", "."]).spawn().unwrap();
    let port = first_log(&mut child)[0].as_u64().unwrap() as u16;
    let refusal = TcpStream::connect_timeout(&([127, 0, 0, 1], port).into(), Duration::from_millis(300)).unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::TimedOut);
    let other_source = format!("import socket; socket.create_connection(('127.0.0.1', {port}), 0.3, ('127.0.0.2', 0))");
    assert_has(finish(world.host_command("python3").args(["-c", &other_source])).stderr, "timed out");
    world.write("work/go", "");
    assert_eq!(wait(child).clean(), json!(["own", "own"]));
}

#[test]
fn a_skill_cannot_listen_for_its_own_calls() {
    let world = World::new();
    let code =
        "libc.prctl(38, 1, 0, 0, 0); allow = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000))
seccomp, program = {'x86_64': 317, 'aarch64': 277}[os.uname().machine], struct.pack('HP', 1, ctypes.addressof(allow))
reply([checked(libc.syscall(seccomp, 1, flags, program)) for flags in (0, 8)])";
    world.python("", &format!("{LIBC}{code}"));
    assert_eq!(finish(&mut confined(&world, &[])).clean(), json!([null, "EBUSY"]));
    assert_eq!(unconfined(&world), json!([null, null]));
}

#[test]
fn a_hidden_program_in_a_runnable_folder_cannot_be_started() {
    let world = World::new();
    world.sh("mkdir ../skill/.ssh; cp /usr/bin/true ../skill/.ssh/tool; cp /usr/bin/true ../skill/tool");
    // The kernel finds a script's interpreter by itself, so only Landlock stands in its way.
    for (script, interpreter) in [("shown", "tool"), ("hidden", ".ssh/tool")] {
        world.write_program(&format!("skill/{script}"), &format!("#!{}/{interpreter}\n", world.path("skill")));
    }
    world.python(
        "",
        "reply([attempt(subprocess.call, os.environ['SKILL_DIR'] + name) for name in ['/shown', '/hidden']])",
    );
    assert_eq!(finish(&mut confined(&world, &[])).result(), json!([0, "EACCES"]));
}

#[test]
fn no_grant_shows_another_cells_private_files() {
    let world = World::new();
    world.write("work/.skillcell-cell-0/tmp/file", "secret");
    world.write("work/.skillcell-other/tmp/file", "plain");
    world.python("", "reply([attempt(read, f'.skillcell-{name}/tmp/file') for name in ['cell-0', 'other']])");
    for level in ["namespaces", "landlock"] {
        assert_eq!(world.run(&["--allow-write", ".", "--isolation", level]).result(), json!(["EACCES", "plain"]));
    }
}

/// Leaves processes in other groups and sessions, and files that are hard to remove. Logs its first process.
const LINGER: &str = "write('/tmp/file'); os.makedirs('/tmp/' + 'deep/' * 100); os.chmod('/tmp/deep', 0)
for leave in (os.setsid, os.setpgrp, lambda: None):
    ready, done = os.pipe()
    if os.fork() == 0: leave(); os.write(done, b'x'); time.sleep(73); os._exit(0)
    os.read(ready, 1)
mapped = open('/tmp/file', 'rb'); import mmap; mapped = mmap.mmap(mapped.fileno(), 0, prot=mmap.PROT_READ)
storage = next(line.split()[-1] for line in open('/proc/self/maps') if line.endswith('/tmp/file\\n')).removesuffix('/tmp/file')
print(json.dumps([os.getsid(0), storage]), file=sys.stderr, flush=True); time.sleep(73)";

#[test]
fn nothing_survives_whichever_of_our_processes_is_killed() {
    for (kills_supervisor, kills_first) in [(true, false), (false, true), (true, true)] {
        let world = World::new();
        world.python("timeoutMs: 70000", &format!("{LIBC}{LINGER}"));
        let mut child = confined(&world, &[]).spawn().unwrap();
        let logged = first_log(&mut child);
        let (first, storage) =
            (Pid::from_raw(logged[0].as_i64().unwrap() as i32).unwrap(), logged[1].as_str().unwrap());
        let storage = std::path::Path::new(storage);
        assert!(storage.join("tmp/file").exists() && world.processes().len() >= 4, "{logged}");
        // A later call leaves it alone for as long as it is in use.
        let other = World::new();
        other.shell("", "echo 0").sh(&format!("touch -d '1 hour ago' {}", storage.display()));
        other.run(&LANDLOCK).clean();
        assert!(storage.join("tmp/file").exists());
        if kills_supervisor && kills_first {
            kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
        }
        if kills_first {
            kill_process(first, Signal::KILL).unwrap();
        }
        if kills_supervisor {
            child.kill().unwrap();
        }
        child.stdout.take().unwrap().read_to_end(&mut Vec::new()).and_then(|_| child.wait()).unwrap();
        eventually("the cell ends", || world.processes().is_empty());
        if kills_supervisor && kills_first {
            // That is left to a later call.
            other.run(&LANDLOCK).clean();
        }
        eventually("its files are removed", || !storage.exists());
    }
}

#[test]
fn limits_hold_whatever_the_skill_does_to_the_counting() {
    let world = World::new();
    let fill = "file.write(b'x' * (20 << 20)); file.flush()";
    for (code, resource) in [
        ("held = [attempt(socket.socket) for _ in range(300)] + [b'x' * (200 << 20)]".into(), "memory"),
        (
            format!("import tempfile\nheld = [tempfile.TemporaryFile() for _ in range(5)]\nfor file in held: {fill}"),
            "scratch space",
        ),
        (
            format!(
                "os.mkdir('/tmp/d', 0o300)\nfor name in 'abcde':\n    with open('/tmp/d/' + name, 'wb') as file: {fill}"
            ),
            "scratch space",
        ),
    ] {
        world.python("memoryMb: 64\ntimeoutMs: 60000", &format!("{LIBC}{code}\ntime.sleep(73)"));
        let script = "ulimit -n 256; exec \"$0\" run ../skill --isolation landlock";
        let ran = finish(world.host_command("sh").args(["-c", script]).arg(program()));
        assert_has(ran.message(2, "RESOURCE_EXHAUSTED"), &format!("64 MiB of {resource}"));
    }
}

#[test]
fn a_server_keeps_no_thread_or_descriptor_of_what_a_call_was_waiting_for() {
    let world = World::new();
    let code =
        "os.mkfifo('/tmp/pipe'); server = socket.socket(socket.AF_UNIX); server.bind('/tmp/full'); server.listen(0)
waits = [lambda: read('/tmp/pipe'), lambda: socket.socket(socket.AF_UNIX).connect('/tmp/full')]
for wait in waits * 10: threading.Thread(target=wait).start()
unused = [socket.socket(type=kind) for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM) * 10]
time.sleep(0.05); os.chmod('/tmp/pipe', 0); reply(0); sys.stdout.flush(); os._exit(0)";
    world.python("warm: false", &format!("{LIBC}{code}"));
    let server = world.serve(&["../skill", "--isolation", "landlock"]);
    let count = |part| std::fs::read_dir(format!("/proc/{}/{part}", server.child.id())).unwrap().count();
    let before = (count("fd"), count("task"));
    (0..4).for_each(|_| assert_eq!(server.owner().invoke("sample", &json!({})).result(), 0));
    eventually("they are gone", || count("fd") < before.0 + 15 && count("task") < before.1 + 15);
}
