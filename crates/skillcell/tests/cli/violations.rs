//! Violations name what was denied, and how to allow it.

use crate::support::*;

#[test]
fn a_command_must_be_allowed_in_every_runtime() {
    let world = World::new();
    for (entry_point, code) in [
        ("main.sh", "#!/bin/sh\nseq 1"),
        ("main.bash", "seq 1"),
        ("main.py", "import subprocess\nsubprocess.run(['seq', '1'], check=True)"),
        ("index.js", "require('child_process').execFileSync('seq', ['1'], {stdio: 'inherit'})"),
    ] {
        let denied = world.skill("", entry_point, code).run(&[]);
        assert_eq!(denied.error(3, "COMMAND_NOT_ALLOWED")["hint"], "skillcell run ../skill --allow-command seq");
        assert_eq!(denied.violations(), ["exec /usr/bin/seq"]);
        assert_eq!(world.run(&["--allow-command", "seq"]).clean(), 1);
    }
}

#[test]
fn an_allowed_command_brings_a_shell_but_no_other_program() {
    let world = World::new();
    world.python("sandbox: {allowedCommands: [seq]}", "reply([subprocess.getstatusoutput(line)[0] for line in ['seq 1', 'id', '/lib64/ld-linux-x86-64.so.2 /usr/bin/id']])");
    assert_eq!(world.run(&[]).result(), json!([0, 126, 127]));
}

#[test]
fn a_program_elsewhere_on_path_is_named_too() {
    let world = World::new();
    world.write_program("home/bin/tool", "#!/bin/sh\necho 1");
    world.python("", "subprocess.run(['tool'])");
    let run = |arguments| {
        finish(world.run_command(arguments).env("PATH", format!("{}:{}", world.path("home/bin"), search_path())))
    };
    assert_has(&run(&[]).error(3, "COMMAND_NOT_ALLOWED")["hint"], "--allow-command tool");
    assert_eq!(run(&["--allow-command", "tool"]).clean(), 1);
}

#[test]
fn a_program_in_scratch_or_a_grant_cannot_be_started() {
    let world = World::new();
    world.sh("cp /usr/bin/true copy");
    world.python("", "import shutil\nshutil.copy('copy', '/tmp/copy')\nreply([attempt(subprocess.call, path) for path in ['./copy', '/tmp/copy']])");
    assert_eq!(world.run(&["--allow-write", "."]).result(), json!(["EACCES", "EACCES"]));
    assert_eq!(world.run(&["--allow-write", ".", "--allow-command", "./copy"]).result(), json!([0, "EACCES"]));
}

#[test]
fn a_violation_shows_even_when_the_skill_carries_on() {
    let world = World::new();
    let canary = world.write("work/canary", "");
    let ran =
        world.python("", "reply([attempt(read, 'canary'), attempt(read, 'canary'), attempt(read, 'absent')])").run(&[]);
    ran.result();
    assert_eq!(ran.json()["meta"]["violations"], json!([{ "kind": "read", "target": canary }]));
}

#[test]
fn an_unrelated_failure_is_not_blamed_on_a_violation() {
    let world = World::new();
    world.write("work/canary", "");
    for ending in ["1 / 0", "read('absent')"] {
        let ran = world.python("", &format!("attempt(read, 'canary')\n{ending}")).run(&[]);
        ran.error(2, "EXECUTION_FAILED");
        assert_eq!(ran.violations().len(), 1);
    }
}

#[test]
fn a_failure_to_list_stat_or_remove_is_traced_to_its_path() {
    let world = World::new();
    world.write("work/data/file", "");
    for (code, grant, flag, path) in [
        ("os.listdir('data')", &[][..], "--allow-read", "work/data"),
        ("os.stat('data/file')", &[], "--allow-read", "work/data/file"),
        ("os.mkdir('made')", &[], "--allow-write", "work/made"),
        ("os.remove('data/file')", &["--allow-read", "data"], "--allow-write", "work/data"),
    ] {
        let denied = world.python("", &format!("{code}\nreply(0)")).run(grant);
        assert_has(&denied.error(3, "PERMISSION_DENIED")["hint"], &format!("{flag} {}", world.path(path)));
        world.run(&[grant, &[flag, &world.path(path)]].concat()).clean();
    }
}

#[test]
fn a_handlers_denial_gets_our_code_and_a_hint_that_works() {
    let world = World::new();
    world.write("work/it's $(here)", "text");
    world.skill(
        "protocol: handler",
        "index.js",
        r#"module.exports = () => require("fs").readFileSync("it's $(here)", "utf8")"#,
    );
    let hint = world.run(&[]).error(3, "PERMISSION_DENIED")["hint"].take();
    let rerun = world.sh(&hint.as_str().unwrap().replacen("skillcell", program().to_str().unwrap(), 1));
    assert_has(rerun, r#"{"result":"text""#);
}

#[test]
fn the_network_is_denied_by_name() {
    let world = World::new();
    // Each first makes sure that it is cut off, so that nothing is sent anywhere if the sandbox fails.
    let guard = "import socket\nassert socket.if_nameindex() == [(1, 'lo')] or len(read('/proc/net/route').splitlines()) == 1\nassert not os.path.exists('/etc/resolv.conf')\n";
    for (host, target) in [("service.invalid", "service.invalid"), ("192.0.2.1", "192.0.2.1:443")] {
        let denied = world.python("", &format!("{guard}socket.create_connection(('{host}', 443))")).run(&[]);
        assert_has(denied.message(3, "NETWORK_DENIED"), target);
        assert_eq!(denied.violations(), [format!("network {target}")]);
    }
}

#[test]
fn routine_probing_is_no_violation() {
    let world = World::new();
    world.write("home/.gitconfig", "[user]\nname = A");
    world.write("package.json", "{}");
    world.write("skill/helper.js", "module.exports = 1");
    world.skill("sandbox: {allowedCommands: [git]}", "index.js", "require('child_process').execSync('git config -l'); require('os').userInfo(); console.log(require('./helper'))");
    assert_eq!(world.run(&[]).clean(), 1);
}

#[test]
fn a_denial_inside_an_allowed_command_is_traced() {
    let world = World::new();
    world.python(
        "sandbox: {allowedCommands: [tar]}",
        "subprocess.run(['tar', 'czf', '/tmp/a.tgz', '/etc/hosts'], check=True, capture_output=True)",
    );
    assert_has(&world.run(&[]).error(3, "COMMAND_NOT_ALLOWED")["hint"], "--allow-command gzip");
    assert_eq!(
        world.shell("", "seq 1 | tr 1 2").run(&[]).error(3, "COMMAND_NOT_ALLOWED")["hint"]
            .to_string()
            .matches("--allow-command")
            .count(),
        2
    );

    world.sh("git init -q");
    let config = world.path("work/.git/config");
    world.manifest("command: [git, config, a.b, c]");
    assert_has(
        &world.run(&["--allow-write", "."]).error(3, "PERMISSION_DENIED")["hint"],
        &format!("--allow-write {config}"),
    );
    world.run(&["--allow-write", ".", "--allow-write", &config]).clean();
}
