//! Signal handlers without `SA_RESTART`, as Python's are, while the supervisor carries out calls.

use super::imitated::gives;
use crate::support::*;

/// `work` makes calls until 200 signals have been handled.
const WORK: &str = "import signal, threading, time
handled = []
signal.signal(signal.SIGALRM, lambda *_: handled.append(1))
def work():
    outcomes = set()
    while len(handled) < 200:
        outcomes.add((attempt(os.mkdir, '/var/tmp/d'), os.path.exists('/var/tmp/d'), attempt(os.rmdir, '/var/tmp/d')))
    return list(outcomes)
def send(pid):
    while True: os.kill(pid, signal.SIGALRM); time.sleep(0.001)
def finish(outcomes):
    print(json.dumps(outcomes), flush=True); os._exit(0)
";

#[test]
#[cfg(target_arch = "x86_64")]
fn no_call_fails_whoever_sends_the_signal() {
    let world = World::new();
    for code in [
        "signal.setitimer(0, 0.001, 0.001); finish(work())",
        "parent = os.getpid(); child = os.fork() or send(parent)\noutcomes = work(); os.kill(child, 9); finish(outcomes)",
        "threading.Thread(target=send, args=[os.getpid()], daemon=True).start(); finish(work())",
        // Only a thread that starts after the timer takes its signals.
        "def later(): signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM]); outcomes.extend(work())
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]); signal.setitimer(0, 0.001, 0.001)
outcomes = []; thread = threading.Thread(target=later); thread.start()
while thread.is_alive(): time.sleep(0.002); signal.pthread_sigmask(signal.SIG_BLOCK, [])
finish(outcomes)",
    ] {
        world.python("", &format!("{WORK}{code}"));
        gives(&world, &["--timeout", "2m"], json!([[null, true, null]]));
    }
}

#[test]
fn a_signal_still_ends_a_read() {
    let world = World::new();
    let code = "import ctypes; signal.setitimer(0, 0.01, 0.01)
ctypes.CDLL(None, use_errno=True).read(os.pipe()[0], ctypes.create_string_buffer(1), 1)
finish(errno.errorcode[ctypes.get_errno()])";
    world.python("", &format!("{WORK}{code}"));
    gives(&world, &[], json!("EINTR"));
}

#[test]
fn a_process_with_a_timer_stops_goes_on_and_ends_as_any_other() {
    let world = World::new();
    world.python(
        "",
        "import signal, time
def child(then):
    pid = os.fork()
    if not pid: signal.signal(signal.SIGALRM, print); signal.alarm(60); then()
    return pid
status = lambda pid: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
stopping = child(lambda: [os.kill(os.getpid(), signal.SIGSTOP), os._exit(7)])
stopped = os.WIFSTOPPED(os.waitpid(stopping, os.WUNTRACED)[1]); os.kill(stopping, signal.SIGCONT)
os.symlink(sys.executable, '/var/tmp/link')
linked = child(lambda: os.execv('/var/tmp/link', [sys.executable, '-c', 'raise SystemExit(8)']))
os.mkfifo('/var/tmp/pipe'); waiting = child(lambda: open('/var/tmp/pipe')); time.sleep(0.2); os.kill(waiting, signal.SIGTERM)
reply([stopped, status(stopping), status(linked), status(waiting)])",
    );
    gives(&world, &[], json!([true, 7, 8, -15]));
}

#[test]
fn a_timer_can_be_set_while_another_thread_starts_a_program() {
    let world = World::new();
    world.python(
        "sandbox: {allowedCommands: ['true']}",
        "import ctypes, shutil, signal, threading, time
# Unlike `os.execv`, this lets other threads run, while the kernel copies long arguments.
program, start = shutil.which('true').encode(), ctypes.CDLL(None).execl
def race(count):
    if pid := os.fork(): return os.waitpid(pid, 0)[1]
    signal.signal(signal.SIGALRM, print)
    for _ in range(60): threading.Thread(target=time.sleep, args=[60]).start()
    threading.Thread(target=lambda: [time.sleep(0.0012), signal.alarm(60)]).start()
    time.sleep(0.001); start(program, *[b'x' * 100_000] * count, None)
reply(list({race(1 + step % 15) for step in range(90)}))",
    );
    gives(&world, &["--timeout", "1m"], json!([0]));
}

/// It is traced, and has more `data` than a pipe holds.
const WRITER: &str = "import hashlib
signal.alarm(600)
data, (source, sink) = os.urandom(1 << 20), os.pipe()
def children():
    for step in range(1, 6): os.fork() or [time.sleep(step * 0.04), os._exit(0)]
def in_thread(work): thread = threading.Thread(target=work); thread.start(); return thread
";

#[test]
fn an_ignored_signal_cuts_no_write_short() {
    let world = World::new();
    let code = "answer, report = os.pipe()
if not os.fork():
    os.close(sink); seen = hashlib.sha256()
    while chunk := os.read(source, 1 << 16): seen.update(chunk); time.sleep(0.02); os.kill(os.getppid(), signal.SIGCONT)
    os.write(report, seen.digest()); os._exit(0)
children(); written = [os.write(sink, data)]
in_thread(lambda: written.append(os.write(sink, data))).join(); os.close(sink)
finish([written, os.read(answer, 32) == hashlib.sha256(data * 2).digest()])";
    world.python("", &format!("{WORK}{WRITER}{code}"));
    gives(&world, &["--timeout", "1m"], json!([[1 << 20, 1 << 20], true]));
}

#[test]
fn a_write_that_is_being_finished_ends_with_its_reader_or_its_program() {
    let world = World::new();
    for code in [
        "in_thread(lambda: [os.read(source, 1), time.sleep(0.1), os.close(source)])
finish(0 < os.write(sink, data) < len(data))",
        "after = 'import os; os.fork() or os._exit(0); os.wait(); print(\"true\")'
children(); in_thread(lambda: [time.sleep(0.3), os.execv(sys.executable, [sys.executable, '-c', after])])
os.write(sink, data)",
    ] {
        world.python("", &format!("{WORK}{WRITER}{code}"));
        gives(&world, &["--timeout", "1m"], json!(true));
    }
}
