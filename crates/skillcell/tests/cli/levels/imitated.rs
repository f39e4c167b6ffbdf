//! What the supervisor has to imitate at the second level comes out as the kernel's own does at the first.

use crate::support::*;

#[track_caller]
pub(super) fn gives(world: &World, flags: &[&str], expected: Value) {
    for level in ["namespaces", "landlock"] {
        assert_eq!(world.run(&[flags, &["--isolation", level]].concat()).clean(), expected, "{level}");
    }
}

#[test]
fn a_private_folder_can_be_the_current_one() {
    let world = World::new();
    world.write_program("skill/tool", "#!/bin/sh\npwd -P\n");
    world.python(
        "sandbox: {allowedCommands: [sh]}",
        "import threading
own = os.environ['SKILL_DIR']
os.makedirs('/var/tmp/a/b'); os.chdir('/var/tmp/a'); thread = threading.Thread(target=os.chdir, args=['b']); thread.start(); thread.join()
write('file'); os.rename('/var/tmp/a', '/var/tmp/c')
run = lambda *words, **more: subprocess.check_output(words, text=True, **more).strip()
reply([os.getcwd(), read('../b/file'), run(os.path.relpath(own + '/tool')), run('./tool', cwd=os.path.relpath(own)) == own,
  run('sh', '-c', 'cd ..; echo *'), os.readlink('/proc/self/cwd')])",
    );
    gives(&world, &[], json!(["/var/tmp/c/b", "written", "/var/tmp/c/b", true, "b", "/var/tmp/c/b"]));
}

#[test]
fn a_virtual_environment_works_in_scratch_space() {
    let world = World::new();
    world.python(
        "",
        "import venv\nvenv.create('/var/tmp/env', symlinks=True)
reply(subprocess.check_output(['/var/tmp/env/bin/python', '-c', 'import sys; print(sys.prefix, end=\"\")'], text=True))",
    );
    gives(&world, &[], json!("/var/tmp/env"));
}

#[test]
fn pipes_terminals_and_modes_work() {
    let world = World::new();
    world.python(
        "",
        "import pty, tempfile, threading
os.mkfifo('/var/tmp/pipe'); threading.Thread(target=write, args=['/var/tmp/pipe']).start()
piped = read('/var/tmp/pipe')
reader = threading.Thread(target=os.open, args=['/var/tmp/pipe', os.O_RDONLY]); reader.start()
with open('/var/tmp/pipe', 'w'): reader.join()
child, terminal = pty.fork()
if child == 0: write('/dev/tty', 'tty'); os.read(0, 1)
os.umask(0); os.mkdir('/var/tmp/open'); write('/var/tmp/open/file')
import ctypes; nameless = os.open('/var/tmp', os.O_TMPFILE | os.O_WRONLY, 0o640)
ctypes.CDLL(None).linkat(-100, f'/proc/self/fd/{nameless}'.encode(), -100, b'/var/tmp/named', 0x400)
threading.Thread(target=read, args=['/var/tmp/pipe'], daemon=True).start()
reply([piped, os.read(terminal, 3).decode(), [oct(os.stat('/var/tmp/' + name).st_mode)[-3:] for name in ['open', 'open/file', 'named']]])",
    );
    gives(&world, &[], json!(["written", "tty", ["777", "666", "640"]]));
}

#[test]
fn groups_and_signals_work_among_the_cells_processes() {
    let world = World::new();
    world.python(
        "sandbox: {allowedCommands: [sh, sleep, timeout]}",
        "import signal
tree = subprocess.Popen(['sh', '-c', 'sleep 73 & echo; wait'], start_new_session=True, stdout=subprocess.PIPE)
tree.stdout.readline(); os.killpg(tree.pid, signal.SIGTERM); tree.stdout.read()
other = subprocess.Popen(['sleep', '73']); signal.pidfd_send_signal(os.pidfd_open(other.pid), signal.SIGINT)
for _ in range(100): subprocess.run(['sleep', '0'], start_new_session=True)
reply([tree.wait(), other.wait(), subprocess.call(['timeout', '0.05', 'sleep', '73'])])",
    );
    gives(&world, &["--timeout", "2m"], json!([-15, -2, 124]));
}

#[test]
fn servers_come_and_go_on_the_cells_loopback() {
    let world = World::new();
    world.python(
        "",
        "from socket import *
def serve(): return create_server(('', 8080))
def reach(host): return attempt(lambda: create_connection((host, 8080)).getpeername()[:2])
first = serve(); taken, reached = attempt(serve), reach('127.0.0.1'); first.close()
closed, second = reach('127.0.0.1'), serve()
for _ in range(2000): socket().close()
reply([taken, reached, closed, reach('localhost'), second.getsockname(), attempt(create_server, ('', 80)), gethostname()])",
    );
    let own = json!(["127.0.0.1", 8080]);
    gives(
        &world,
        &["--timeout", "2m"],
        json!(["EADDRINUSE", own, "ECONNREFUSED", own, ["0.0.0.0", 8080], "EACCES", "skillcell"]),
    );
}

#[test]
fn a_file_can_be_given_to_no_group_but_the_users_first() {
    let world = World::new();
    world.python("", "write('file')\nreply([attempt(os.chown, 'file', -1, group) for group in (os.getgid(), 54321)])");
    let refusal = if rustix::process::geteuid().is_root() { "EPERM" } else { "EINVAL" };
    gives(&world, &["--allow-write", "."], json!([null, refusal]));
}

/// `acl(...)` is an attribute's value, from entries of a tag, rights and perhaps an id.
const ACL: &str = "import socket, struct
def acl(*entries): return struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *(*entry, -1)[:3]) for entry in entries)
";

#[test]
fn a_new_file_gets_the_skills_umask_or_its_folders_default_acl() {
    let world = World::new();
    let code = "import shutil
def modes(umask, default):
    os.umask(0o22); os.mkdir('d')
    if default: os.setxattr('d', 'system.posix_acl_default', default)
    os.umask(umask); write('d/file'); os.mkdir('d/folder'); os.mkfifo('d/pipe'); socket.socket(socket.AF_UNIX).bind('d/socket')
    found = ' '.join(oct(os.stat('d/' + name).st_mode)[-3:] for name in ['file', 'folder', 'pipe', 'socket'])
    shutil.rmtree('d'); return found
shared = acl((1, 7), (4, 7), (32, 0))
reply([modes(0, None), modes(0o77, None), modes(0o22, shared), modes(0o77, shared), modes(0, shared)[:11]])";
    world.python("", &format!("{ACL}{code}"));
    let expected = ["666 777 666 777", "600 700 600 700", "660 770 660 750", "660 770 660 700", "660 770 660"];
    gives(&world, &["--allow-write", "."], json!(expected));
}

#[test]
fn an_ordinary_users_acl_names_nobody_else() {
    let world = World::new();
    let code = "os.makedirs('d', exist_ok=True)
def share(kind, user, group):
    return attempt(os.setxattr, 'd', 'system.posix_acl_' + kind, acl((1, 7), (2, 7, user), (4, 5), (8, 5, group), (16, 7), (32, 0)))
ids = [(os.getuid(), os.getgid()), (4242, os.getgid()), (os.getuid(), 4242)]
reply([[share(kind, *pair) for pair in ids] for kind in ['access', 'default']])";
    world.python("", &format!("{ACL}{code}"));
    let refusal = (!rustix::process::geteuid().is_root()).then_some("EINVAL");
    gives(&world, &["--allow-write", "."], json!(vec![[None, refusal, refusal]; 2]));
}

#[test]
fn a_private_link_starts_its_program_whatever_the_host_has_at_that_path() {
    let world = World::new();
    world.write("home/present", "the host's");
    world.sh("cp /usr/bin/true ../skill/tool");
    let code = format!(
        "import ctypes
home, execveat = {:?}, {{'x86_64': 322, 'aarch64': 281}}[os.uname().machine]
def start(folder, path):
    if os.fork() == 0:
        ctypes.CDLL(None).syscall(execveat, folder, path.encode(), (ctypes.c_char_p * 2)(b'tool', None), None, 0); os._exit(9)
    return os.wait()[1]
def ways(name):
    path = home + '/' + name; os.symlink(os.environ['SKILL_DIR'] + '/tool', path)
    return [start(-100, path), start(os.open('.', os.O_RDONLY), '../home/' + name), start(-100, '/proc/self/root' + path)]
reply([ways('present'), ways('absent'), start(-100, '/proc/self/fd/%d' % os.open(os.environ['SKILL_DIR'] + '/tool', os.O_RDONLY))])",
        world.path("home")
    );
    world.python("", &code);
    for level in ["namespaces", "landlock"] {
        let result = world.run(&["--allow-read", ".", "--isolation", level]).result();
        assert_eq!(result, json!([[0, 0, 0], [0, 0, 0], 0]), "{level}");
    }
}

#[test]
fn the_current_folder_is_not_whatever_takes_its_name() {
    let world = World::new();
    world.python(
        "",
        "import ctypes
a, b = '/var/tmp/a', '/var/tmp/b'
def exchange(): ctypes.CDLL(None).renameat2(-100, a.encode(), -100, b.encode(), 2); return os.getcwd()
def lost(): return [attempt(write, 'file'), attempt(os.getcwd), os.listdir(a)]
os.mkdir(a); os.mkdir(b); os.chdir(b); seen = [exchange(), exchange()]
os.chdir(a); os.rename(a, a); seen.append(os.getcwd()); os.rename(b, a); seen.append(lost())
os.chdir(a); os.rmdir(a); os.mkdir(a); seen.append(lost())
os.chdir('../a'); write('file'); reply(seen + [os.listdir(a)])",
    );
    let lost = json!(["ENOENT", "ENOENT", []]);
    gives(&world, &[], json!(["/var/tmp/a", "/var/tmp/b", "/var/tmp/a", lost, lost, ["file"]]));
}

#[test]
fn a_limit_on_locks_leaves_the_current_folder_alone_or_is_refused_with_a_remedy() {
    let world = World::new();
    world.python(
        "",
        "import resource
start = os.getcwd(); os.chdir('/var/tmp'); resource.setrlimit(10, (1, 1)); kept = os.getcwd()
os.chdir('/usr'); moved = os.getcwd(); os.chdir(start); reply([kept, moved, os.getcwd() == start])",
    );
    let expected = json!(["/var/tmp", "/usr", true]);
    gives(&world, &[], expected.clone());
    let under = |limits: &str| {
        let mut command = world.host_command("prlimit");
        finish(command.arg(format!("--locks={limits}")).arg(program()).args(["run", "../skill"]).args(super::LANDLOCK))
    };
    for limits in ["100:100", "0:100", "1:2"] {
        assert_eq!(under(limits).clean(), expected, "{limits}");
    }
    assert_has(&under("0:0").error(2, "SANDBOX_UNAVAILABLE")["hint"], "ulimit -Hx");
}

#[test]
fn a_child_gets_a_queued_signal_and_one_for_its_thread() {
    let world = World::new();
    world.python(
        "",
        "import ctypes, signal
libc = ctypes.CDLL(None); signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
def received(send):
    child = os.fork()
    if child == 0: os._exit(signal.sigwaitinfo([signal.SIGUSR1]).si_status)
    return [send(child), os.waitstatus_to_exitcode(os.wait()[1])]
reply([received(lambda pid: libc.sigqueue(pid, signal.SIGUSR1, 42)), received(lambda pid: libc.tgkill(pid, pid, signal.SIGTERM))])",
    );
    gives(&world, &[], json!([[0, 42], [0, -15]]));
}

#[test]
fn the_length_of_an_attribute_can_be_asked_for() {
    let world = World::new();
    let code = "import ctypes; libc, name = ctypes.CDLL(None), b'system.posix_acl_default'
os.makedirs('d', exist_ok=True); os.setxattr('d', name, acl((1, 7), (4, 7), (32, 0)))
reply([libc.getxattr(b'd', name, None, 0), libc.listxattr(b'd', None, 0) > len(name), len(os.getxattr('d', name))])";
    world.python("", &format!("{ACL}{code}"));
    gives(&world, &["--allow-write", "."], json!([28, true, 28]));
}
