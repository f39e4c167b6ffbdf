use std::io::{BufRead, BufReader};

use crate::support::*;

/// Stops the skill on its third line, as an editor would, and changes the variable `answer` there.
fn attach(world: &World, protocol: &str, file: &str) -> Ran {
    let mut child =
        world.run_command(&["--inspect=0", "--timeout", "90s", "--isolation", "namespaces"]).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    let port = line.split("127.0.0.1:").nth(1).and_then(|rest| rest.split('"').next()).expect(&line);
    let editor = finish(world.host_command("python3").args([
        "-c",
        include_str!("editor.py"),
        protocol,
        port,
        &world.path(&format!("skill/{file}")),
    ]));
    if editor.status != 0 {
        child.kill().unwrap();
    }
    let ran = wait(child);
    assert_eq!((editor.status, editor.stdout.trim()), (0, "41"), "{}\n{}{}", editor.stderr, ran.stdout, ran.stderr);
    ran
}

#[test]
fn an_editor_attaches_to_node() {
    let world = World::new();
    world.skill(
        "protocol: handler\ntimeoutMs: 1",
        "index.mjs",
        "export function invoke() {\n  globalThis.answer = 41;\n  return answer;\n}\n",
    );
    assert_eq!(attach(&world, "node", "index.mjs").json()["result"], 42);
}

#[test]
fn an_editor_attaches_to_python() {
    let world = World::new();
    world.skill("protocol: handler", "main.py", "def invoke(input):\n    answer = 41\n    return answer\n");
    assert_eq!(attach(&world, "python", "main.py").json()["result"], 42);
    assert_has(
        world.run(&["--inspect=0", "--isolation", "landlock"]).message(2, "SANDBOX_UNAVAILABLE"),
        "loopback of its own",
    );
    world.shell("", "echo 1");
    assert_has(world.run(&["--inspect"]).message(1, "INVALID_INPUT"), "a debugger can attach only to Node");
}

#[test]
fn debug_streams_the_log_between_the_rules_and_the_end() {
    let world = World::new();
    let outside = world.write("outside/file", "");
    let code = format!(
        "import os, time\ndef invoke(input):\n    print('ready')\n    while not os.listdir('gate'): time.sleep(0.01)\n    try: open({outside:?})\n    except OSError: return 1\n"
    );
    world.skill("protocol: handler\nsandbox: {allowedReadPaths: [gate]}", "main.py", &code).sh("mkdir gate");
    let mut child = world.run_command(&["--debug"]).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let before = Vec::from_iter(lines.by_ref().take_while(|line| !line.contains("\"ready\""))).join("\n");
    ["command: ", "limits: 15000 ms, 512 MiB", &format!("read: {}", world.path("work/gate"))]
        .iter()
        .for_each(|part| assert_has(&before, part));
    world.write("work/gate/open", "");
    let after = Vec::from_iter(lines).join("\n");
    [&format!("violation: read {outside}"), "ended: OK after "].iter().for_each(|part| assert_has(&after, part));
    assert_eq!(wait(child).json()["result"], 1);
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let world = World::new();
    world.write("work/completions", world.line("completions bash").says(0, &[]));
    let script = r#"source ./completions
for line in "skillcell li" "skillcell test --fu"; do COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _skillcell skillcell "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"; done"#;
    assert_eq!(finish(world.host_command("bash").args(["-c", script])).says(0, &[]), "lint list\n--fuzz-input\n");
    for shell in ["zsh", "fish"] {
        world.line(&format!("completions {shell}")).says(0, &["fuzz-input"]);
    }
}
