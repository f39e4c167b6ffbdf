//! What the supervisor has to imitate at the second level comes out as the kernel's own does at the first.

use crate::support::*;

#[track_caller]
fn gives(world: &World, flags: &[&str], expected: Value) {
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
    for level in ["namespaces", "landlock"] {
        assert_eq!(world.run(&["--isolation", level]).result(), "/var/tmp/env", "{level}");
    }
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
