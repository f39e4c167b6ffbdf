//! `exec`'s standard streams.

use crate::support::*;

/// `X` runs a script of `tool`.
fn shell(world: &World, script: &str) -> String {
    world.sh(&format!("X() {{ '{}' exec -q tool \"$@\"; }}\n{script}", program().display()))
}

#[test]
fn bytes_pass_unchanged_and_past_the_limits_of_a_result() {
    let world = World::new();
    world.tool(&[]);
    let script = "head -c 40000000 /dev/urandom > data; X cat < data | cmp - data; cat data | X sh -c 'cat >&2' 2>&1 >/dev/null | cmp - data
        X yes | head -1; X cat < /dev/null";
    assert_eq!(shell(&world, script), "y\n");
}

#[test]
fn a_script_that_does_not_read_its_input_leaves_it() {
    let world = World::new();
    world.tool(&[]).write("work/list", "a\nb\nc\n");
    let each = "while read name; do X echo $name; done";
    assert_eq!(shell(&world, &format!("cat list | {each}; {each} < list")), "a\nb\nc\na\nb\nc\n");
    assert_eq!(shell(&world, "cat list | { X sh -c 'read first'; cat; }"), "b\nc\n");
}

#[test]
fn output_comes_as_it_is_written_and_in_order() {
    let world = World::new();
    world.tool(&[
        ("turns.sh", "for n in $(seq 200); do echo $n; echo $n >&2; done"),
        ("ask.sh", "echo ready >&2; read answer; echo $answer"),
    ]);
    assert_eq!(shell(&world, "X turns.sh 2>&1"), (1..=200).map(|n| format!("{n}\n{n}\n")).collect::<String>());
    let mut child = world.command(&["exec", "tool", "ask.sh"]).stdin(std::process::Stdio::piped()).spawn().unwrap();
    await_log(&mut child);
    let mut input = child.stdin.take().unwrap();
    std::io::Write::write_all(&mut input, b"yes\n").unwrap();
    // Its input is still open.
    assert_eq!(wait(child).stdout, "yes\n");
}

#[test]
fn secrets_are_masked_and_a_terminal_is_not_controlled() {
    let world = World::new();
    world.tool(&[
        ("leak.sh", "printf %s ${KEY%????}; sleep 0.1; echo ${KEY#????????}; echo $KEY >&2"),
        ("paint.sh", "printf '\\033[1mx\\033]0;title\\007'"),
    ]);
    let said = shell(
        &world,
        &format!(
            "printf hunter2-abcd | '{}' secret set KEY >/dev/null; X --allow-secret KEY leak.sh 2>errors; cat errors",
            program().display()
        ),
    );
    assert!(said.lines().count() == 2 && !said.contains("hunter2"), "{said}");
    assert_eq!(crate::approval::on_terminal(&world, "", &["exec", "tool", "paint.sh"]).stdout, "\x1b[1mx^[]0;title^G");
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let world = World::new();
    world.tool(&[]);
    assert_has(shell(&world, "X echo lost 2>&1 >/dev/full || echo $?"), "No space left on device (os error 28)\n125");
}

#[test]
fn a_signal_reaches_the_script_which_then_has_a_moment_to_end() {
    let world = World::new();
    let script = "import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: eval(sys.argv[1]))
print('ready', file=sys.stderr, flush=True)
time.sleep(60)";
    world.tool(&[("wait.py", script)]);
    for (handler, status) in [("sys.exit(7)", 7), ("None", 130)] {
        let mut child = world.command(&["exec", "tool", "wait.py", handler]).spawn().unwrap();
        await_log(&mut child);
        rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
        assert_eq!(wait(child).status, status);
    }
    assert_eq!(world.processes(), [""; 0]);
}
