//! Promise 2: a skill sees no other process, and reaches neither the host's environment nor its sockets.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use crate::support::*;

/// Runs the skill's script with no sandbox, to show that the test could fail.
fn unconfined(world: &World) -> Value {
    finish(world.host_command("sh").args(["-c", "echo {} | python3 ../skill/main.py"])).result()
}

#[test]
fn nothing_of_the_host_lies_above_the_root() {
    let world = World::new();
    let canary = world.write("outside/canary", "");
    world.python(
        "",
        &format!(
            "ways = [way + '{canary}' for way in ['', '/..', '/tmp/../..', '/proc/self/root/..', '../' * 20]]
reply([list({{attempt(os.chmod, way, 0o600) for way in ways}}), os.path.samefile('/', '/..')])"
        ),
    );
    assert_eq!(world.run(&[]).result(), json!([["ENOENT"], true]));
    assert_eq!(unconfined(&world), json!([[null], true]));
}

#[test]
fn other_processes_can_be_neither_seen_nor_signalled() {
    let world = World::new();
    let mut bystander = world.host_command("sleep").arg("600").spawn().unwrap();
    let pid = bystander.id();
    // A fork also sees the interpreter that it came from.
    let own = 1 + usize::from(is_warm());
    world.python("", &format!("reply([attempt(os.kill, {pid}, 0), os.path.exists('/proc/{pid}'), sum(name.isdigit() for name in os.listdir('/proc')) == {own}])"));
    let (outside, inside) = (unconfined(&world), world.run(&[]));
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
    assert_eq!(outside, json!([null, true, false]));
    assert_eq!(inside.clean(), json!(["ESRCH", false, true]));
}

#[test]
fn the_cells_first_process_gives_nothing_away() {
    let world = World::new();
    world.python("", "first = os.getsid(0)\nattempt(os.kill, first, 9)\nreply([attempt(read, f'/proc/{first}/{name}') in ('ENOENT', 'EPERM') for name in ['environ', 'cmdline', 'mem', 'fd/0']])");
    assert_eq!(world.run(&[]).result(), json!(vec![true; 4]));
}

#[test]
fn only_granted_variables_get_in() {
    let world = World::new();
    let run = |arguments: &[&str]| finish(world.run_command(arguments).env("TOKEN", "secret").env("OTHER", "secret"));
    world.python("", "reply(sorted(os.environ))");
    let own = ["HOME", "LANG", "LOGNAME", "PATH", "PWD", "PYTHONDONTWRITEBYTECODE", "SKILL_DIR", "TMPDIR", "USER"];
    assert_eq!(run(&[]).clean(), json!(own));
    world.python("", "reply([os.environ.get(name) for name in ['TOKEN', 'OTHER']])");
    assert_eq!(run(&["--allow-env", "TOKEN"]).clean(), json!(["secret", null]));
}

#[test]
fn no_descriptor_session_or_privilege_is_inherited() {
    let world = World::new();
    world.python(
        "",
        "status = dict(line.split(':\\t') for line in read('/proc/self/status').splitlines() if ':\\t' in line)
reply({'open': [fd for fd in range(64) if attempt(os.fstat, fd) != 'EBADF'], 'own_session': os.getsid(0) not in (0, input['session']), 'terminal': attempt(read, '/dev/tty'),
  'capabilities': list({int(status[name], 16) for name in status if name.startswith('Cap') and name not in input['except']}),
  'flags': [status['NoNewPrivs'], status['Seccomp'], int(status['SigBlk'], 16)], 'uid': os.getuid()})",
    );
    // Only a user namespace lets an ordinary user empty the bounding set.
    let except = if has_namespaces() { "" } else { "CapBnd" };
    // It is 0 where the leader is the kernel or outside the PID namespace, and rustix's `getsid` panics at that.
    let session: u32 = world.sh("cut -d' ' -f6 /proc/self/stat").trim().parse().unwrap();
    let input = json!({ "session": session, "except": except });
    let script = "exec \"$0\" run ../skill --input \"$1\" 3</etc/passwd 9</";
    let ran = finish(world.host_command("sh").args(["-c", script]).arg(program()).arg(input.to_string()));
    let uid: u32 = world.sh("id -u").trim().parse().unwrap();
    assert_eq!(
        ran.clean(),
        json!({ "open": [0, 1, 2], "own_session": true, "terminal": "ENXIO", "capabilities": [0], "flags": ["1", "2", 0], "uid": uid })
    );
}

#[test]
fn dangerous_system_calls_are_refused() {
    let world = World::new();
    world.python(
        "",
        "import ctypes, socket
libc = ctypes.CDLL(None, use_errno=True)
def call(*arguments):
    return libc.syscall(*map(ctypes.c_long, arguments)) == -1 and errno.errorcode[ctypes.get_errno()]
NEWUSER, FS = 0x10000000, 0x200
reply({'unshare': call(272, 0), 'clone': call(56, NEWUSER | FS, 0), 'clone3': call(435, 0, 0), 'ptrace': call(101, 2, 0),
  'io_uring': call(425, 0, 0), 'keyctl': call(250, -1), 'vsock': call(41, 40, -1, 0)})",
    );
    let refused = json!({ "unshare": "EPERM", "clone": "EPERM", "clone3": "ENOSYS", "ptrace": "EPERM", "io_uring": "ENOSYS", "keyctl": "ENOSYS", "vsock": "EAFNOSUPPORT" });
    assert_eq!(world.run(&[]).clean(), refused);
    let outside = unconfined(&world);
    // A container refuses the others itself.
    let open =
        if has_namespaces() { &["unshare", "clone", "clone3", "ptrace", "vsock"][..] } else { &["ptrace", "vsock"] };
    assert!(open.iter().all(|call| outside[call] != refused[call]), "{outside}");
}

#[test]
fn proc_and_dev_are_read_only() {
    let world = World::new();
    // Only opened and only set to what it is, so that nothing changes if the guard fails.
    world.python("", "reply([attempt(os.open, '/proc/sys/kernel/core_pattern', os.O_WRONLY) in ('EROFS', 'EACCES', 'ENOENT'), attempt(os.chmod, '/dev/null', 0o666), attempt(write, '/dev/new'), attempt(read, '/proc/keys')])");
    assert_eq!(
        world.run(&[]).result(),
        json!([true, "EROFS", "EROFS", if has_namespaces() { "EACCES" } else { "ENOENT" }])
    );
}

#[test]
fn the_hosts_loopback_and_abstract_sockets_are_out_of_reach() {
    let world = World::new();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let name = world.root.file_name().unwrap().to_str().unwrap();
    let unix = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    tcp.set_nonblocking(true)
        .and_then(|()| udp.set_nonblocking(true))
        .and_then(|()| unix.set_nonblocking(true))
        .unwrap();
    let ports = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    world.python(
        "",
        &format!(
            "from socket import *
socket(type=SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))
reply([attempt(socket().connect, ('127.0.0.1', {})), attempt(socket(AF_UNIX).connect, '\\0{name}')])",
            ports.1, ports.0
        ),
    );
    let arrivals = || [tcp.accept().is_ok(), udp.recv(&mut [0]).is_ok(), unix.accept().is_ok()];
    assert_eq!(world.run(&[]).result(), json!(["ECONNREFUSED", "ECONNREFUSED"]));
    assert_eq!(arrivals(), [false; 3]);
    assert_eq!(unconfined(&world), json!([null, null]));
    assert_eq!(arrivals(), [true; 3]);
}

#[test]
fn the_cell_has_no_interface_but_its_loopback() {
    let world = World::new();
    world.python("", "import socket\nreply([[name for _, name in socket.if_nameindex() if name == 'lo' or name.startswith('e')], attempt(read, '/proc/net/route').splitlines()[1:]])");
    assert_eq!(world.run(&[]).clean(), json!([["lo"], []]));
}

#[test]
fn a_socket_or_pipe_inside_a_grant_is_out_of_reach() {
    let world = World::new();
    let listener = UnixListener::bind(world.path("work/s")).unwrap();
    listener.set_nonblocking(true).unwrap();
    world.sh("mkfifo pipe");
    world.python("", "from socket import *\nreply([attempt(socket(AF_UNIX).connect, 's'), attempt(lambda: os.close(os.open('pipe', os.O_RDWR)))])");
    for flag in ["--allow-read", "--allow-write"] {
        let ran = world.run(&[flag, "."]);
        assert_eq!(ran.result(), json!(["EACCES", "EACCES"]));
        assert_eq!(ran.violations()[0], format!("network {}", world.path("work/s")));
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
    assert_eq!(unconfined(&world), json!([null, null]));
    listener.accept().unwrap();
}

/// Has the kernel report Landlock 2, as Linux 6.1 does, to a program started with this. That knows nothing of
/// truncation, sockets or signals.
pub fn older_landlock(world: &World) -> (&'static str, String) {
    landlock_version(world, 2)
}

pub fn landlock_version(world: &World, version: u8) -> (&'static str, String) {
    world.write(
        "outside/older.c",
        "#define _GNU_SOURCE\n#include <dlfcn.h>
static long (*real)(long, ...);
__attribute__((constructor)) static void find(void) { real = dlsym(RTLD_NEXT, \"syscall\"); }
long syscall(long n, long a, long b, long c, long d, long e, long f) {
    long result = real(n, a, b, c, d, e, f);
    return n == 444 && (int)c == 1 && result > VERSION ? VERSION : result;
}",
    );
    world.sh(&format!("cd ../outside; cc -shared -fPIC -DVERSION={version} older.c -o older.so"));
    ("LD_PRELOAD", world.path("outside/older.so"))
}

#[test]
fn a_socket_that_appears_during_the_call_is_out_of_reach() {
    for pretends_older in [false, true] {
        let world = World::new();
        world.python(
            "",
            "from socket import *\nprint('ready', file=sys.stderr, flush=True)\nwhile not os.path.exists('go'): pass
link = os.path.expanduser('~/link'); os.symlink(os.path.abspath('s'), link)
reply([attempt(socket(AF_UNIX).connect, 's'), attempt(socket(AF_UNIX).connect, link),
  attempt(lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', 'd'))])",
        );
        let older = pretends_older.then(|| older_landlock(&world));
        let mut child = world.run_command(&["--allow-write", "."]).envs(older).spawn().unwrap();
        await_log(&mut child);
        let _listeners =
            (UnixListener::bind(world.path("work/s")).unwrap(), UnixDatagram::bind(world.path("work/d")).unwrap());
        world.write("work/go", "");
        let result = wait(child).result();
        assert_eq!((&result[0], &result[1]), (&json!("EACCES"), &json!("EACCES")));
        assert!(result[2] == "EPERM" || result[2] == "EACCES" && !pretends_older, "{result}");
        assert_eq!(unconfined(&world), json!([null, null, 1]));
    }
}

#[test]
fn the_cells_own_connections_work_when_the_supervisor_makes_them() {
    let world = World::new();
    world.python(
        "",
        "import threading, time\nfrom socket import *
def exchange(family, address):
    # More clients than the queue holds, so that some must wait while the supervisor answers other calls.
    # Only for Unix sockets: TCP loses connections that overflow its queue.
    server = socket(family); server.bind(address); server.listen(0 if family == AF_UNIX else 8)
    clients = [threading.Thread(target=lambda: (client := socket(family), client.connect(server.getsockname()), client.send(b'x'))) for _ in range(3)]
    for client in clients: client.start()
    time.sleep(0.1); read('/etc/hosts')
    return b''.join(server.accept()[0].recv(1) for _ in clients).decode()
os.chdir('/tmp')
reply([exchange(AF_UNIX, 's'), exchange(AF_UNIX, '\\0abstract'), exchange(AF_INET, ('127.0.0.1', 0)),
  attempt(socket().connect, ('127.0.0.1', 1)), attempt(socket(AF_UNIX).connect, 'absent'), if_nameindex()[0][0]])",
    );
    let ran = finish(world.run_command(&[]).envs([older_landlock(&world)]));
    assert_eq!(ran.clean(), json!(["xxx", "xxx", "xxx", "ECONNREFUSED", "ENOENT", 1]));
}

#[test]
fn the_hosts_shared_memory_is_out_of_reach() {
    let world = World::new();
    let id = world.sh("ipcmk -M 4096 | tr -dc 0-9");
    world.python("", &format!("import ctypes\nreply(len(attempt(read, '/proc/sysvipc/shm').splitlines()) > 1 or ctypes.CDLL(None).shmctl({id}, 2, bytes(256)) == 0)"));
    let (outside, inside) = (unconfined(&world), world.run(&[]));
    world.sh(&format!("ipcrm -m {id}"));
    assert_eq!((outside, inside.clean()), (json!(true), json!(false)));
}
