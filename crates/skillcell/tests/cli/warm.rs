//! Warm cells follow the host and survive mishaps, and `reuse` and `context.cache` remember for one caller only.

use std::os::fd::OwnedFd;

use rustix::process::{Pid, PidfdFlags, Signal};

use crate::server::{Client, Server};
use crate::support::*;

const COUNTERS: [(&str, &str); 2] = [
    (
        "main.py",
        "import os, subprocess, threading, time
count = 0
def spin():
    while True: pass
async def invoke(input, context):
    global count; count += 1
    if input.get('do') == 'throw': raise ValueError('thrown')
    if input.get('do') == 'exit': os._exit(7)
    if input.get('do') == 'hang': time.sleep(73)
    if input.get('do') == 'leave': subprocess.Popen(['sleep', '73'])
    if input.get('do') == 'spin': threading.Thread(target=spin).start()
    print('call', count)
    return [count, len(input.get('text', ''))]",
    ),
    (
        "index.js",
        "let count = 0;
exports.invoke = async (input) => {
  count++;
  if (input.do === 'throw') throw new Error('thrown');
  if (input.do === 'exit') process.exit(7);
  if (input.do === 'hang') await new Promise((done) => setTimeout(done, 73000));
  if (input.do === 'leave') require('child_process').spawn('sleep', ['73'], { stdio: 'ignore' });
  if (input.do === 'spin') setImmediate(() => { for (;;); });
  console.log('call', count);
  return [count, (input.text ?? '').length];
};",
    ),
];

fn reused(keys: &str) -> String {
    format!("protocol: handler\nreuse: true\nsandbox: {{allowedCommands: [sleep]}}\n{PATHS}\n{keys}")
}

#[track_caller]
fn warm_result(client: &Client, input: &Value) -> Value {
    client.invoke("sample", input).json(200);
    let mut reply = client.invoke("sample", input).json(200);
    assert_eq!(reply["meta"]["warm"], true);
    reply["result"].take()
}

/// Every process below the server.
fn descendants(server: &Server) -> Vec<u32> {
    let family = |entry: std::fs::DirEntry| {
        let status = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let parent = status.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse::<u32>().ok()?;
        Some((entry.file_name().to_str()?.parse::<u32>().ok()?, parent))
    };
    let all: Vec<_> = std::fs::read_dir("/proc").unwrap().flatten().filter_map(family).collect();
    let (mut found, mut next) = (vec![server.child.id()], 0);
    while let Some(&pid) = found.get(next) {
        found.extend(all.iter().filter(|(_, parent)| *parent == pid).map(|(child, _)| child));
        next += 1;
    }
    found.split_off(1)
}

#[test]
fn reuse_keeps_one_process_for_each_caller() {
    for (entry_point, code) in COUNTERS {
        let world = World::new();
        world.write("work/file", "");
        let server = world.skill(&reused(""), entry_point, code).serve(&["../skill", "--timeout", "2m"]);
        let (owner, other) = (server.owner(), server.client(&world.token(&["other"])));
        let count = |client: &Client, input: Value| client.invoke("sample", &input).result()[0].take();
        assert_eq!([&owner, &owner, &other, &owner, &other].map(|client| count(client, json!({}))), [1, 2, 1, 3, 2]);
        server.await_log("call 3");
        assert_has(owner.invoke("sample", &json!({ "do": "throw" })).message(502, "EXECUTION_FAILED"), "thrown");
        assert_eq!(owner.invoke("sample", &json!({ "text": "x\n".repeat(200_000) })).result(), json!([5, 400_000]));
        // A path is never given to a process that stays.
        assert_eq!([(); 3].map(|()| count(&owner, json!({ "file": "file" }))), [1, 1, 1]);
        assert_eq!(count(&owner, json!({})), 6);

        assert_has(owner.invoke("sample", &json!({ "do": "exit" })).message(502, "EXECUTION_FAILED"), "status 7");
        assert_eq!([json!({ "do": "leave" }), json!({})].map(|input| count(&owner, input)), [1, 1]);
        assert_eq!(count(&other, json!({})), 3);
    }
}

#[test]
fn a_reused_process_keeps_to_its_limits_during_and_between_calls() {
    for (entry_point, code) in COUNTERS {
        let world = World::new();
        let server = world.skill(&reused("timeoutMs: 5000"), entry_point, code).serve(&["../skill"]);
        server.owner().invoke("sample", &json!({ "do": "hang" })).message(504, "TIMEOUT");
        assert_eq!(server.owner().invoke("sample", &json!({ "do": "spin" })).result()[0], 1);
        eventually("the busy process ends", || descendants(&server).len() == 1);
    }
    let world = World::new();
    let code = "kept = []\ndef invoke(_):\n kept.append(b'x' * (4 << 20))\n return len(kept)";
    let server = world.skill(&reused("memoryMb: 64"), "main.py", code).serve(&["../skill"]);
    let ends = |index| {
        let response = server.owner().invoke("sample", &json!({}));
        response.text().contains("RESOURCE_EXHAUSTED") || response.result() == 1 && index > 0
    };
    assert!((0..200).any(ends));
}

#[test]
fn a_skill_that_can_write_is_not_reused() {
    let world = World::new();
    let (entry_point, code) = COUNTERS[0];
    let server = world.skill(&reused(""), entry_point, code).serve(&["../skill", "--allow-write", "."]);
    assert_eq!(warm_result(&server.owner(), &json!({}))[0], 1);
}

#[test]
fn the_cache_is_kept_for_each_caller() {
    for (entry_point, code) in [
        (
            "main.py",
            "def invoke(input, context):
    cache = context.cache; seen = {key: list(cache[key]) for key in cache}
    cache.setdefault('list', []).append(input['n']); cache.set(str(input['n']), []); cache.delete(str(input['n'] - 1)); cache.set('odd', print)
    return seen",
        ),
        (
            "index.js",
            "exports.invoke = ({ n }, { cache }) => {
  const seen = structuredClone(Object.fromEntries(cache));
  if (!cache.has('list')) cache.set('list', []);
  cache.get('list').push(n); cache.set(`${n}`, []).delete(`${n - 1}`); cache.set('odd', NaN);
  return seen;
};",
        ),
    ] {
        let world = World::new();
        let server = world.skill("protocol: handler", entry_point, code).serve(&["../skill"]);
        let results = [1, 2, 3].map(|n| server.owner().invoke("sample", &json!({ "n": n })).result());
        assert_eq!(results, [json!({}), json!({ "list": [1], "1": [] }), json!({ "list": [1, 2], "2": [] })]);
        assert_eq!(server.client(&world.token(&["other"])).invoke("sample", &json!({ "n": 1 })).result(), json!({}));
        server.await_log("so it drops");
    }
}

#[test]
fn grants_follow_the_hosts_files_from_call_to_call() {
    let world = World::new();
    let keys = format!("{PATHS}\nsandbox: {{allowedReadPaths: [one.txt, data]}}");
    world.python(&keys, "reply([attempt(read, path) for path in ['one.txt', 'data/.env', 'passed/.env', 'passed/x']])");
    for (name, text) in [("one.txt", "first"), ("data/x", ""), ("passed/x", "x"), ("passed/.env", "secret")] {
        world.write(&format!("work/{name}"), text);
    }
    let server = world.serve(&["../skill"]);
    let (owner, passed) = (server.owner(), json!({ "file": "passed" }));
    assert_eq!(warm_result(&owner, &passed), json!(["first", "ENOENT", "EACCES", "x"]));
    for (change, expected) in [
        ("printf second >new; mv new one.txt", ["second", "ENOENT", "ENOENT", "ENOENT"]),
        ("printf secret >data/.env", ["second", "EACCES", "ENOENT", "ENOENT"]),
        ("rm data/.env; printf secret >data/.env", ["second", "EACCES", "ENOENT", "ENOENT"]),
        ("rm one.txt", ["ENOENT", "EACCES", "ENOENT", "ENOENT"]),
    ] {
        warm_result(&owner, &json!({}));
        world.sh(change);
        assert_eq!(owner.invoke("sample", &json!({})).result(), json!(expected), "{change}");
    }
}

#[test]
fn outputs_are_delivered_from_warm_cells_and_leave_nothing_there() {
    let world = World::new();
    world.python(
        PATHS,
        "seen = sorted(os.listdir('out'))\nopen(input['out'], 'a').write(read(input['file']))\nreply(seen)",
    );
    world.sh("mkdir out; printf 1 >one; printf 2 >out/two; printf old >out/kept");
    let server = world.serve(&["../skill"]);
    for (index, (file, out, seen)) in [
        ("one", "out/a", vec![]),
        ("one", "out/b", vec![]),
        ("out/two", "out/kept", vec!["kept", "two"]),
        ("one", "out/kept", vec!["kept"]),
        ("one", "out/c", vec![]),
    ]
    .into_iter()
    .enumerate()
    {
        let reply = server.owner().invoke("sample", &json!({ "file": file, "out": out })).json(200);
        assert_eq!((&reply["result"], reply["meta"]["warm"] == true), (&json!(seen), index > 0), "call {index}");
    }
    assert_eq!(world.sh("cat out/a out/b out/c out/kept out/two"), "111old212");
}

#[test]
fn an_edited_script_runs_at_once() {
    let world = World::new();
    let server = world.python("", "reply(1)").serve(&["../skill"]);
    assert_eq!(warm_result(&server.owner(), &json!({})), 1);
    world.write("skill/main.py", "print(2)");
    assert_eq!(server.owner().invoke("sample", &json!({})).result(), 2);
}

#[test]
fn a_call_outlives_the_helper_that_was_to_start_its_cell() {
    let world = World::new();
    let server = world.shell("", "echo 1").serve(&["../skill", "--warm-memory", "0"]);
    let owner = server.owner();
    assert_eq!(owner.invoke("sample", &json!({})).result(), 1);
    eventually("only the helper is left", || descendants(&server).len() == 1);
    let helper = Pid::from_raw(descendants(&server)[0] as i32).unwrap();
    rustix::process::kill_process(helper, Signal::STOP).unwrap();
    std::thread::scope(|scope| {
        let call = scope.spawn(|| owner.invoke("sample", &json!({})));
        std::thread::sleep(std::time::Duration::from_millis(300));
        rustix::process::kill_process(helper, Signal::KILL).unwrap();
        assert_eq!(call.join().unwrap().result(), 1);
    });
}

fn open(pid: &u32) -> Option<OwnedFd> {
    rustix::process::pidfd_open(Pid::from_raw(*pid as i32)?, PidfdFlags::empty()).ok()
}

fn has_ended(process: &OwnedFd) -> bool {
    let mut polled = [rustix::event::PollFd::new(process, rustix::event::PollFlags::IN)];
    rustix::event::poll(&mut polled, Some(&Default::default())) == Ok(1)
}

#[test]
fn a_waiting_cell_ends_with_its_first_process_and_takes_no_call() {
    let world = World::new();
    let server = world.shell("", "echo 1").serve(&["../skill"]);
    warm_result(&server.owner(), &json!({}));
    eventually("a cell waits, beside the helper", || descendants(&server).len() >= 3);
    let is_child = |pid: &&u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.contains(&format!("PPid:\t{}\n", server.child.id()))
    };
    let found = descendants(&server);
    let all: Vec<_> = found.iter().filter_map(open).collect();
    let children: Vec<_> = found.iter().filter(is_child).filter_map(open).collect();
    let signal_server = |signal| rustix::process::kill_process(Pid::from_child(&server.child), signal).unwrap();
    // So that it cannot be the one to clear up.
    signal_server(Signal::STOP);
    children.iter().for_each(|child| _ = rustix::process::pidfd_send_signal(child, Signal::KILL));
    eventually("the whole cell ends", || all.iter().all(has_ended));
    signal_server(Signal::CONT);
    assert_eq!(server.owner().invoke("sample", &json!({})).result(), 1);
}

#[test]
fn calls_go_on_after_every_worker_is_killed_and_none_outlives_the_server() {
    for (keys, entry_point, code) in [
        ("", "main.py", "print(1)"),
        ("", "index.js", "console.log(1)"),
        ("", "main.sh", "echo 1"),
        ("protocol: handler\nreuse: true", "index.js", "exports.invoke = () => 1"),
    ] {
        let world = World::new();
        let mut server = world.skill(keys, entry_point, code).serve(&["../skill"]);
        warm_result(&server.owner(), &json!({}));
        let workers: Vec<_> = descendants(&server).iter().filter_map(open).collect();
        assert!(workers.len() >= 2);
        workers.iter().for_each(|worker| _ = rustix::process::pidfd_send_signal(worker, Signal::KILL));
        eventually("the workers end", || workers.iter().all(has_ended));
        (0..3).for_each(|_| assert_eq!(server.owner().invoke("sample", &json!({})).result(), 1));

        let workers: Vec<_> = descendants(&server).iter().filter_map(open).collect();
        server.child.kill().unwrap();
        eventually("the server's end ends them", || workers.iter().all(has_ended));
    }
}

#[test]
fn warm_cells_keep_to_their_memory_and_go_to_the_busiest_caller() {
    let world = World::new();
    let server = world.shell("", "echo 1").serve(&["../skill", "--warm-memory", "4MiB"]);
    let is_warm = |client: &Client| client.invoke("sample", &json!({})).json(200)["meta"]["warm"] == true;
    for name in ["a", "b", "c", "d", "e", "f"] {
        let client = server.client(&world.token(&[name]));
        (0..3).for_each(|_| _ = is_warm(&client));
    }
    // The helper, and two processes for each cell of more than a megabyte.
    eventually("few cells are left", || descendants(&server).len() <= 1 + 2 * 3);
    assert!((0..100).any(|_| is_warm(&server.owner())));
}

#[test]
fn a_skill_can_ask_to_start_cold() {
    let world = World::new();
    let server = world.shell("warm: false", "echo 1").serve(&["../skill"]);
    (0..3).for_each(|_| assert_eq!(server.owner().invoke("sample", &json!({})).json(200)["meta"]["warm"], Value::Null));
}

#[test]
fn a_cell_holds_nothing_of_the_servers_environment() {
    let world = World::new();
    let server = world.shell("", "echo 1").serve(&["../skill"]);
    warm_result(&server.owner(), &json!({}));
    let environment =
        |pid| String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default()).into_owned();
    assert_has(environment(server.child.id()), "SKILLCELL_TOKEN");
    assert!(descendants(&server).into_iter().all(|pid| !environment(pid).contains("SKILLCELL_TOKEN")));
}

#[test]
fn a_call_ends_the_same_way_warm_and_cold() {
    let command = |name: &str| format!("command: [{name}]");
    for (keys, name, code) in [
        (command("a.py"), "a.py", "import ctypes\nctypes.CDLL(None).printf(b'from C')"),
        (command("a.py"), "a.py", "class W:\n def __del__(self): print(later())\nw = W()\ndef later(): return 1"),
        (command("a.py"), "a.py", "def lines():\n try: yield\n finally: print('closed')\nkept = lines(); next(kept)"),
        (command("a.py"), "a.py", "import sys\nprint(sys.argv[1:], sys.path[0], __name__, __file__)\nsys.exit('text')"),
        (command("a.py"), "a.py", "def fail(): raise KeyError(1)\nfail()"),
        (command("a.py"), "a.py", "#!/usr/bin/python3 -I\nimport sys\nprint(sys.path)"),
        (command("a.js"), "a.js", "process.on('exit', () => Promise.resolve().then(() => console.log('late')))"),
        (command("a.js"), "a.js", "console.log('x'.repeat(1e6), require.main === module); process.exitCode = 5"),
        (command("a.mjs"), "a.mjs", "await new Promise(() => {})"),
        (
            "protocol: handler\nentryPoint: a.js".into(),
            "a.js",
            "exports.invoke = () => !process.on('exit', () => { process.exitCode = 2 })",
        ),
    ] {
        let world = World::new();
        world.write(&format!("skill/{name}"), code);
        let server = world.manifest(&keys).serve(&["../skill"]);
        let [cold, warm] = [false, true].map(|is_warm| {
            let mut reply: Value = serde_json::from_slice(&server.owner().invoke("sample", &json!({})).body).unwrap();
            assert_eq!(reply.as_object_mut().unwrap().remove("meta").unwrap()["warm"] == true, is_warm);
            reply
        });
        assert!(cold == warm, "{code}\n{:.1000}\n{:.1000}", cold.to_string(), warm.to_string());
    }
}

#[test]
fn an_interpreters_options_run_nothing_ahead_of_the_call() {
    let world = World::new();
    let boot = world.write("skill/boot.py", "import os, runpy, sys\nos.environ['DRAWN'] = os.urandom(8).hex()\ndel sys.argv[0]\nrunpy.run_path(sys.argv[0], run_name='__main__')");
    let code = format!("#!/usr/bin/env -S python3 {boot}\nimport os\nprint([int(os.environ['DRAWN'], 16)])");
    let server = world.skill("", "main.py", &code).serve(&["../skill"]);
    assert_ne!(warm_result(&server.owner(), &json!({})), warm_result(&server.owner(), &json!({})));
}

#[test]
fn a_call_that_stops_its_interpreter_costs_later_calls_nothing() {
    let world = World::new();
    let code =
        "import signal\nif input and os.getppid() != os.getsid(0): os.kill(os.getppid(), signal.SIGSTOP)\nreply(1)";
    let server = world.python("", code).serve(&["../skill"]);
    warm_result(&server.owner(), &json!({ "stop": true }));
    assert_eq!(warm_result(&server.owner(), &json!({})), 1);
}

#[test]
fn a_reused_node_process_outlives_its_stray_errors_and_a_look_at_its_input() {
    let world = World::new();
    let code = "import process from 'node:process';\nlet count = 0;
export const invoke = () => { process.stdin.isTTY; Promise.reject(new Error('stray')); return ++count; };";
    let server = world.skill(&reused(""), "index.mjs", code).serve(&["../skill"]);
    assert_eq!([(); 4].map(|()| server.owner().invoke("sample", &json!({})).result()), [1, 2, 3, 4]);
    eventually("a later call logs them", || {
        server.owner().invoke("sample", &json!({})).result();
        server.log().contains("stray")
    });
}
