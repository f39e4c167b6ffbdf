//! `exec`: what it runs, and what that may touch.

use std::net::TcpListener;

use crate::support::*;

const ECHO: &str = "import sys\nprint(sys.argv[1:])";

#[track_caller]
fn prints(world: &World, words: &[&str]) -> String {
    let ran = world.cli(&[&["exec", "tool"], words].concat());
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""), "{words:?}");
    ran.stdout.trim_end().into()
}

#[test]
fn scripts_of_each_kind_run_without_an_executable_bit() {
    let world = World::new();
    world.tool(&[
        ("scripts/a.py", "import sibling\nfrom scripts.sibling import word\nprint(word)"),
        ("scripts/sibling.py", "word = 'python'"),
        ("scripts/b.mjs", "console.log((await import('./c.cjs')).default)"),
        ("scripts/c.cjs", "module.exports = 'node'"),
        ("scripts/d.ts", "#!/usr/bin/env -S npx -y bun\nconst word: string = 'typescript'; console.log(word)"),
        ("scripts/e", "#!/usr/bin/env bash\necho \"${BASH_VERSION:+bash}\" | tr a-z A-Z"),
        ("scripts/f", "#!/usr/bin/env -S uv run --script\nprint('uv')"),
        ("scripts/g.pl", "print 'perl'"),
    ]);
    for (script, word) in
        [("a.py", "python"), ("b.mjs", "node"), ("d.ts", "typescript"), ("e", "BASH"), ("f", "uv"), ("g.pl", "perl")]
    {
        assert_eq!(prints(&world, &[&format!("scripts/{script}")]), word);
    }
}

#[test]
fn the_script_is_found_in_the_skill_and_its_data_in_the_workspace() {
    let world = World::new();
    world.tool(&[("scripts/show.py", "import sys\nprint(open(sys.argv[1]).read())"), ("data.csv", "the skill's")]);
    world.write("work/data.csv", "the user's");
    world.write("work/scripts/show.py", "print('the wrong one')");
    world.write("work/scripts/__init__.py", "");
    for script in [
        "scripts/show.py",
        "show.py",
        "{baseDir}/scripts/show.py",
        "${CLAUDE_SKILL_DIR}/scripts/show.py",
        "/scripts/show.py",
        ".claude/skills/tool/scripts/show.py",
    ] {
        assert_eq!(prints(&world, &[script, "data.csv"]), "the user's");
    }
    assert_eq!(prints(&world, &["python3", "scripts/show.py", "$SKILL_DIR/data.csv"]), "the skill's");
    assert_eq!(prints(&world, &["python", "-u", "scripts/show.py", "data.csv"]), "the user's");
    assert_eq!(prints(&world, &["uv", "run", "scripts/show.py", "data.csv"]), "the user's");
    assert_has(world.cli(&["exec", "tool", "./scripts/show.py"]).stderr, "both the skill and the workspace");
    let ran = world.cli(&["exec", "tool", "scripts/shwo.py"]);
    assert_eq!(ran.status, 125);
    assert_has(ran.stderr, "Did you mean `scripts/show.py`?");
}

#[test]
fn modules_and_ones_own_code_see_the_skills_libraries() {
    let world = World::new();
    world.tool(&[
        ("core/shapes.py", "sides = 4"),
        ("scripts/__init__.py", ""),
        ("scripts/echo.py", ECHO),
        ("scripts/inspect.py", "exit(9)"),
    ]);
    let code = "import dataclasses, sys\nfrom core.shapes import sides\nprint(sides, sys.argv[1:])";
    world.write("work/mine.py", code);
    world.write("work/scripts/__init__.py", "");
    assert_eq!(prints(&world, &["-m", "scripts.echo", "-m", "x"]), "['-m', 'x']");
    assert_eq!(prints(&world, &["mine.py", "a"]), "4 ['a']");
    assert_eq!(prints(&world, &[&world.write("outside/draft.py", code)]), "4 []");
    world.write_program("work/mine", "#!/usr/bin/perl\nprint 'own'");
    assert_eq!(prints(&world, &["./mine"]), "own");
    assert_eq!(prints(&world, &["--lang", "shell", "-c", "read x\necho $1", "a"]), "a");
    assert_eq!(prints(&world, &["--lang", "node", "-c", "console.log(process.argv[2])", "--a"]), "--a");
    let piped = |flags: &str, code: &str| {
        world.write("outside/code", code);
        world.sh(&format!("'{}' exec {flags} tool - -x < ../outside/code", program().display()))
    };
    assert_eq!(piped("", code), "4 ['-x']\n");
    assert_eq!(piped("", &format!("{}{code}", "#\n".repeat(100_000))), "4 ['-x']\n");
    assert_eq!(
        piped("--lang node", "import fs from 'fs'; console.log(await fs.existsSync(process.env.SKILL_DIR))"),
        "true\n"
    );
    assert_eq!(piped("", "#!/bin/sh\necho \"$1\" $(ls $CLAUDE_SKILL_DIR/core)"), "-x shapes.py\n");
}

#[test]
fn arguments_and_the_exit_status_pass_through() {
    let world = World::new();
    world.tool(&[("echo.py", ECHO), ("exit.sh", "echo out; echo err >&2; exit $1"), ("die.sh", "kill -TERM $$")]);
    let words = ["--yes", "--timeout", "-h", "--", "", "a b", "$(id);*", "é"];
    assert_eq!(
        prints(&world, &[&["echo.py"], &words[..]].concat()),
        "['--yes', '--timeout', '-h', '--', '', 'a b', '$(id);*', 'é']"
    );
    assert_eq!(prints(&world, &["--timeout", "1m", "echo.py", "--help"]), "['--help']");
    for status in [1, 3, 42] {
        let ran = world.cli(&["exec", "tool", "exit.sh", &status.to_string()]);
        assert_eq!((ran.status, ran.stdout.as_str(), ran.stderr.as_str()), (status, "out\n", "err\n"));
    }
    assert_eq!(world.cli(&["exec", "tool", "die.sh"]).status, 143);
    for words in
        [&["exec", "absent", "x.py"][..], &["exec", "tool"], &["exec", "--timeout", "50ms", "tool", "sleep", "30"]]
    {
        assert_eq!(world.cli(words).status, 125, "{words:?}");
    }
    let outcomes = Vec::from_iter(world.audit().iter().map(|line| line["outcome"].as_str().unwrap().to_owned()));
    assert_eq!((&outcomes[0][..], &outcomes[2][..], &outcomes[7][..]), ("OK", "EXECUTION_FAILED", "TIMEOUT"));
}

#[test]
fn changed_files_are_reported_even_when_the_script_fails() {
    let world = World::new();
    world.tool(&[("edit.sh", "mkdir out; echo 1 > out/new; echo b > edited; rm gone; cat kept; exit 1")]);
    ["edited", "gone", "kept"].iter().for_each(|name| drop(world.write(&format!("work/{name}"), "a\n")));
    let ran = world.cli(&["exec", "tool", "edit.sh"]);
    assert_eq!((ran.status, ran.stdout.as_str()), (1, "a\n"));
    assert_eq!(ran.stderr, "skillcell: created out/new\nskillcell: modified edited\nskillcell: deleted gone\n");
    assert_eq!(world.read("work/out/new"), "1\n");
    let ran = world.cli(&["exec", "tool", "sh", "-c", "echo 1 > /tmp/shot.png; mkdir -p ~/.cache/x /tmp/empty"]);
    assert_has(ran.stderr, "skillcell: discarded /tmp/shot.png: ");
    assert_eq!(prints(&world, &["--quiet", "touch", "another"]), "");
}

#[test]
fn a_script_has_the_workspace_and_nothing_else_until_it_is_granted() {
    let world = World::new();
    world.tool(&[
        ("read.py", "import sys\nprint(open(sys.argv[1]).read())"),
        ("call.py", "import socket, sys\nsocket.create_connection(('localhost', sys.argv[1]))"),
    ]);
    world.sh("git init -q; echo KEY=canary > .env");
    let notes = world.write("outside/notes", "canary");
    for path in [".env", &notes] {
        let ran = world.cli(&["exec", "tool", "read.py", path]);
        assert_eq!((ran.status, ran.stdout.as_str()), (1, ""));
        assert_has(&ran.stderr, "skillcell: error[PERMISSION_DENIED]");
        assert_has(&ran.stderr, "hint: skillcell exec --allow-read /");
    }
    assert_eq!(prints(&world, &["--allow-read", &notes, "read.py", &notes]), "canary");
    for target in ["$SKILL_DIR/planted", ".git/hooks/pre-commit"] {
        assert_has(
            world.cli(&["exec", "tool", "sh", "-c", &format!("echo x > {target}")]).stderr,
            "skillcell: denied writing",
        );
    }
    assert!(!world.has("work/.git/hooks/pre-commit"));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    assert_has(world.cli(&["exec", "tool", "call.py", &port]).stderr, "error[NETWORK_DENIED]");
    assert_eq!(world.cli(&["grant", "tool", "--allow-net", &format!("localhost:{port}")]).status, 0);
    assert_eq!(prints(&world, &["call.py", &port]), "");
}

#[test]
fn a_script_starts_a_server_talks_to_it_and_leaves_nothing_behind() {
    let world = World::new();
    let script = "import socket, subprocess, sys, time, urllib.request
with socket.socket() as free:
    free.bind(('127.0.0.1', 0))
    port = free.getsockname()[1]
subprocess.Popen(f'./serve {port} {sys.argv[1]} 2>/dev/null >&2', shell=True)
for _ in range(600):
    try: sys.exit(print(urllib.request.urlopen(f'http://127.0.0.1:{port}/page').read().decode()))
    except OSError: time.sleep(0.05)";
    world.tool(&[("with_server.py", script)]).write("work/page", "served");
    world.write_program("work/serve", "#!/bin/sh\nexec python -m http.server -b 127.0.0.1 $1 -d $2\n");
    assert_eq!(prints(&world, &["with_server.py", &world.path("work")]), "served");
    assert_eq!(world.processes(), [""; 0]);
}

#[test]
fn a_skill_with_a_contract_keeps_its_own_permissions() {
    let world = World::new();
    world.shell("", "echo 1").write("skill/try.sh", "echo ran; echo x > made; cat /dev/null");
    let ran = world.cli(&["exec", "../skill", "try.sh"]);
    assert_eq!(ran.stdout, "ran\n");
    assert_has(&ran.stderr, "denied writing");
    assert_has(&ran.stderr, "denied running");
    assert!(!world.has("work/made"));
}

#[test]
fn over_http_a_script_takes_the_exec_scope_and_stays_in_its_callers_workspace() {
    let world = World::new();
    world.tool(&[("make.sh", "cat > $1; echo made")]);
    let (plain, able) = (world.token(&["plain"]), world.token(&["able", "--scope", "exec"]));
    let (server, input) = (world.serve(&[]), json!({ "script": "make.sh", "args": ["out"], "stdin": "text" }));
    assert_has(server.client(&plain).invoke("tool", &input).message(403, "PERMISSION_DENIED"), "scope `exec`");
    let reply = server.client(&able).invoke("tool", &input).json(200);
    assert_eq!(reply["result"], json!({ "stdout": "made\n", "stderr": "", "exitCode": 0 }));
    assert_eq!(reply["meta"]["changed"]["created"], json!(["out"]));
    assert_eq!(server.client(&able).get("/v1/files/out").text(), "text");
    assert!(!world.has("work/out"));
    let outside = json!({ "file": world.write("outside/x.py", "print(1)") });
    server.client(&able).invoke("tool", &outside).message(403, "PERMISSION_DENIED");
}

#[test]
fn no_grant_lets_a_script_alter_its_installed_copy() {
    let world = World::new();
    world.tool(&[("keep.py", "open(__file__ + '.cache', 'w')")]);
    assert_has(world.cli(&["exec", "tool", "keep.py"]).stderr, "hint: An installed skill's files never change");
    let folder = prints(&world, &["echo", "$SKILL_DIR"]);
    assert_has(world.cli(&["exec", "--allow-write", &folder, "tool", "keep.py"]).stderr, "cannot grant writing");
    assert_eq!(world.cli(&["verify", "tool"]).status, 0);
}

#[test]
fn a_script_can_add_a_work_tree_but_no_pointer_to_another_repository() {
    let world = World::new();
    world.tool(&[("fake.sh", "mkdir fake; git init -q --bare other; echo \"gitdir: $PWD/other\" > fake/.git")]);
    world.sh("git init -q; git commit -q --allow-empty -m first");
    assert_eq!(prints(&world, &["--quiet", "git", "worktree", "add", "-q", "trees/next"]), "");
    assert_eq!(world.sh("git -C trees/next branch --show-current"), "next\n");
    assert_has(world.cli(&["exec", "tool", "fake.sh"]).stderr, "fake/.git, and moved it to");
}
