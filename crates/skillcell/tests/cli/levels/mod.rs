//! The two levels of isolation. These tests choose for themselves, and need a host that has both.

mod closed;
mod handlers;
mod imitated;
mod parity;

use std::process::{Command, Stdio};

use crate::isolation::landlock_version;
use crate::server::Server;
use crate::support::*;

const HOSTS: [&str; 2] = ["container", "no-mounts"];
const LANDLOCK: [&str; 2] = ["--isolation", "landlock"];

/// The same command, on a host that has no use of user namespaces.
fn restricted(world: &World, host: &str, command: &Command) -> Command {
    let mut restricted = world.host_command("python3");
    restricted.args(["-c", include_str!("../../../../../tests/restricted_host.py"), host]);
    restricted.arg(command.get_program()).args(command.get_args());
    restricted.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    restricted
}

fn level_of(ran: &Ran) -> Value {
    ran.json()["meta"]["isolation"].take()
}

#[test]
fn the_second_level_is_chosen_only_where_the_first_cannot_be_built() {
    let world = World::new();
    // More than a pipe holds, since the first attempt has begun to write it.
    let input = world.write("outside/input.json", json!({ "text": "x".repeat(300_000) }).to_string());
    world.python("", "reply(len(input['text']))");
    assert_eq!(level_of(&world.run(&["--input", &input])), "namespaces");
    for host in HOSTS {
        let ran = finish(&mut restricted(&world, host, &world.run_command(&["--input", &input])));
        assert_eq!((ran.clean(), level_of(&ran)), (json!(300_000), json!("landlock")), "{host}");
        let refused = finish(&mut restricted(&world, host, &world.run_command(&["--input", "[]"])));
        assert_eq!((refused.status, level_of(&refused)), (1, json!("landlock")), "{host}");
    }
    // The limit belongs to the namespace that `unshare` makes, not to the machine.
    let script = "echo 0 > /proc/sys/user/max_user_namespaces && exec \"$0\" run ../skill --input \"$1\"";
    let mut limited = world.host_command("unshare");
    let ran = finish(limited.args(["--user", "--map-root-user", "sh", "-c", script]).arg(program()).arg(&input));
    assert_eq!((ran.clean(), level_of(&ran)), (json!(300_000), json!("landlock")));
}

#[test]
fn a_server_keeps_warm_cells_at_the_second_level() {
    let world = World::new();
    world.python("", "reply(1)");
    for host in HOSTS {
        let server = Server::start(&mut restricted(&world, host, &world.serve_command(&["../skill"])));
        for index in 0..3 {
            let meta = server.owner().invoke("sample", &json!({})).json(200)["meta"].take();
            assert_eq!((&meta["isolation"], meta["warm"] == true), (&json!("landlock"), index > 0), "{host}");
        }
    }
}

#[test]
fn a_script_keeps_its_streams_when_the_cell_is_built_again() {
    let world = World::new();
    world.write("skill/SKILL.md", "---\nname: skill\ndescription: Copies.\n---\n");
    world.write(
        "skill/copy.py",
        "import os, sys\nopen('copy', 'w').write(sys.stdin.read())\nprint(os.access('.env', os.R_OK))",
    );
    world.sh("git init -q; echo secret > .env");
    let input = world.write("outside/input", "x".repeat(300_000));
    for host in HOSTS {
        let mut command =
            restricted(&world, host, &world.command(&["exec", "--allow-write", ".", "../skill", "copy.py"]));
        let ran = finish(command.stdin(Stdio::from(std::fs::File::open(&input).unwrap())));
        assert_eq!((ran.status, ran.stdout.as_str()), (0, "False\n"), "{}", ran.stderr);
        assert_eq!(world.sh("wc -c < copy; rm copy"), "300000\n");
    }
}

#[test]
fn a_demanded_level_is_used_or_nothing_runs() {
    let world = World::new();
    world.python("", "write('ran')\nreply(0)");
    let demanding = |level| world.run_command(&["--allow-write", ".", "--isolation", level]);
    for (host, step) in
        HOSTS.into_iter().zip(["cannot create a user namespace", "cannot detach from the host's mounts"])
    {
        let error = finish(&mut restricted(&world, host, &demanding("namespaces"))).error(2, "SANDBOX_UNAVAILABLE");
        assert_has(&error["message"], step);
        assert_has(&error["hint"], "stop demanding `namespaces`");
        assert!(!world.has("work/ran"));
    }
    for level in ["namespaces", "landlock"] {
        assert_eq!(level_of(&finish(&mut demanding(level))), level);
        world.sh("rm ran");
    }
    assert_eq!(finish(&mut demanding("none")).status, 64);
}

#[test]
fn the_users_policy_demands_a_level_and_no_flag_overrides_it() {
    let world = World::new();
    world.python("", "reply(0)");
    let policy = world.write("state/policy.yaml", "\u{feff}isolation: landlock\r\n");
    assert_eq!(level_of(&world.run(&[])), "landlock");
    let served = world.serve(&["../skill"]).owner().invoke("sample", &json!({})).json(200);
    assert_eq!(served["meta"]["isolation"], "landlock");

    world.write("state/policy.yaml", "isolation: namespaces");
    assert_has(world.run(&LANDLOCK).message(3, "PERMISSION_DENIED"), &format!("{policy} demands `namespaces`"));
    finish(&mut restricted(&world, "container", &world.run_command(&[]))).error(2, "SANDBOX_UNAVAILABLE");
    for (text, cause) in [("isolation: namespace", "namespace"), ("isolaton: landlock", "isolaton")] {
        world.write("state/policy.yaml", text);
        assert_has(world.run(&[]).message(1, "INVALID_INPUT"), cause);
    }
}

#[test]
fn without_landlock_nothing_runs_at_either_level() {
    let world = World::new();
    world.python("", "write('ran')\nreply(0)");
    let mut command = world.run_command(&["--allow-write", "."]);
    command.envs([landlock_version(&world, 1)]);
    for ran in [finish(&mut restricted(&world, "container", &command)), finish(&mut command)] {
        let error = ran.error(2, "SANDBOX_UNAVAILABLE");
        assert_has(&error["message"], "cannot use Landlock");
        assert_has(&error["hint"], "Linux 5.19");
    }
    assert!(!world.has("work/ran"));
}

#[test]
fn a_program_whose_calls_cannot_be_read_ends_the_call_with_a_remedy() {
    let world = World::new();
    world.sh("cp /usr/bin/true ../skill/closed");
    world.python("", "reply(subprocess.call(os.environ['SKILL_DIR'] + '/closed'))");
    assert_eq!(world.run(&LANDLOCK).clean(), 0);
    world.chmod("skill/closed", 0o111);
    let error = world.run(&LANDLOCK).error(2, "SANDBOX_UNAVAILABLE");
    assert_has(&error["message"], "cannot read the arguments");
    assert_has(&error["hint"], "must be readable");
}
