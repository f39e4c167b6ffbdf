//! The audit log, its chain, and `audit`.

use std::io::{BufRead, BufReader};

use crate::support::*;

impl World {
    fn audited(&self, flags: &[&str]) -> Vec<Value> {
        let ran = self.cli(&[&["audit", "--json"], flags].concat());
        assert_eq!(ran.status, 0, "{}", ran.stderr);
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn verified(&self, flags: &[&str]) -> Ran {
        self.cli(&[&["audit", "--verify", "--json"], flags].concat())
    }

    /// One line, with no cell to build.
    fn record_refusal(&self) {
        self.cli(&["run", "absent"]).error(1, "SKILL_NOT_FOUND");
    }
}

#[test]
fn every_call_is_recorded_without_its_content() {
    let world = World::new();
    let canary = world.write("work/canary", "");
    world.python(
        "inputSchema: {properties: {text: {maxLength: 9}}}",
        "attempt(read, 'canary')\nreply(input['text'].upper())",
    );
    let ran = world.run(&["--text", "private"]);
    world.run(&["--text", "private and long"]);
    world.run(&["--input", "{private"]);
    world.cli(&["run", "absent"]);
    world.run(&["--dry-run"]);

    let lines = world.audit();
    let outcomes: Vec<_> = lines.iter().map(|line| line["outcome"].as_str().unwrap()).collect();
    assert_eq!(outcomes, ["OK", "INVALID_INPUT", "INVALID_INPUT", "SKILL_NOT_FOUND"]);
    assert!(!world.read("state/audit.jsonl").to_lowercase().contains("private"));
    let keyed_hash = |text: &str| {
        world.sh(&format!("python3 -c 'import hmac, sys; print(hmac.digest(open(\"../state/audit.key\", \"rb\").read(), sys.argv[1].encode(), \"sha256\").hex(), end=\"\")' '{text}'"))
    };
    let meta = ran.json()["meta"].take();
    let expected = json!({
        "format": 1, "event": "end", "seq": 1, "prev": "0".repeat(64), "hash": lines[1]["prev"],
        "time": lines[0]["time"], "callId": meta["callId"], "skill": "sample", "version": "1.0.0",
        "caller": format!("uid:{}", world.sh("id -u").trim()), "durationMs": meta["durationMs"], "outcome": "OK",
        "violations": [{ "kind": "read", "target": canary }],
        "inputHash": keyed_hash(r#"{"text":"private"}"#), "outputHash": keyed_hash(r#""PRIVATE""#), "outputBytes": 9,
    });
    assert_eq!(lines[0], expected);
    assert_eq!(world.sh("cd ../state; stat -c %a . audit.jsonl audit.key | xargs"), "700 600 600\n");
}

#[test]
fn concurrent_first_calls_share_one_key_and_lose_no_line() {
    let world = World::new();
    world.shell("", "echo 1");
    let children: Vec<_> = (0..16).map(|_| world.run_command(&[]).spawn().unwrap()).collect();
    children.into_iter().for_each(|child| assert_eq!(wait(child).clean(), 1));
    let lines = world.audit();
    assert_eq!(lines.len(), 16);
    assert!(lines.iter().all(|line| line["inputHash"] == lines[0]["inputHash"]));
}

#[test]
fn a_call_that_cannot_be_recorded_does_not_run() {
    let world = World::new();
    world.write("state/audit.jsonl/in-the-way", "");
    let ran = world.python("", "reply(write('ran'))").run(&["--allow-write", "."]);
    assert_has(ran.message(2, "UNEXPECTED_ERROR"), "audit.jsonl");
    assert!(!world.has("work/ran"));
}

#[test]
fn one_chain_runs_through_many_processes_and_files_and_is_followed() {
    let world = World::new();
    let rotating = |mut command: std::process::Command| {
        command.env("SKILLCELL_AUDIT_FILE_KB", "4");
        command
    };
    let mut follower = world.command(&["audit", "--follow", "--json", "--last", "1000"]).spawn().unwrap();
    let servers = [(); 2].map(|()| crate::server::Server::start(&mut rotating(world.serve_command(&[]))));
    std::thread::scope(|scope| {
        for server in servers.iter().chain(&servers) {
            scope.spawn(|| (0..50).for_each(|_| assert_eq!(server.owner().invoke("absent", &json!({})).status, 404)));
        }
        (0..10).for_each(|_| _ = finish(&mut rotating(world.command(&["run", "absent"]))));
    });
    let numbers: Vec<_> = (1..=210).map(Value::from).collect();
    let lines = BufReader::new(follower.stdout.take().unwrap()).lines().take(210);
    let followed = Vec::from_iter(lines.map(|line| line.unwrap().parse::<Value>().unwrap()["seq"].take()));
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(followed, numbers);
    assert_eq!(Vec::from_iter(world.audited(&[]).iter().map(|line| line["seq"].clone())), numbers);
    let verified = world.verified(&[]).json();
    assert_eq!([&verified["first"], &verified["lines"]], [1, 210]);
    let count_files = || world.sh("ls ../state/audit-*.jsonl | wc -l").trim().parse::<u32>().unwrap();
    assert!(count_files() > 15);

    for _ in 0..4 {
        let mut command = world.command(&["run", "absent"]);
        finish(
            command
                .env("SKILLCELL_AUDIT_FILE_KB", "1")
                .env("SKILLCELL_AUDIT_KEEP", "3")
                .env("SKILLCELL_AUDIT_SYNC", "1"),
        );
    }
    assert_eq!(count_files(), 3);
    assert!(world.verified(&[]).json()["first"].as_u64() > Some(150));
    world.sh("rm $(ls ../state/audit-*.jsonl | sed -n 2p)");
    assert_has(world.verified(&[]).message(3, "SIGNATURE_INVALID"), "follows record");
    let mistaken = finish(world.command(&["run", "absent"]).env("SKILLCELL_AUDIT_KEEP", "few"));
    assert_has(mistaken.message(2, "UNEXPECTED_ERROR"), "$SKILLCELL_AUDIT_KEEP must be a whole number");
}

#[test]
fn verify_finds_each_kind_of_change() {
    let world = World::new();
    assert_eq!(world.verified(&[]).json()["lines"], 0);
    (0..4).for_each(|_| world.record_refusal());
    let (whole, head) = (world.read("state/audit.jsonl"), world.verified(&[]).json()["head"].take());
    let (lines, head): (Vec<_>, _) = (whole.split_inclusive('\n').collect(), head.as_str().unwrap());
    let edited = lines[3].replace("absent", "absant");
    for (changed, problem) in [
        (vec![lines[0], lines[1], lines[2], &edited], "audit.jsonl:4: the line was changed"),
        (vec![lines[0], lines[2], lines[3]], "audit.jsonl:2: record 3 follows record 1"),
        (vec![lines[1], lines[0]], "record 1 follows record 2"),
        (vec![lines[0], lines[0]], "record 1 follows record 1"),
        (vec![lines[0], "{\"outcome\":\"OK\"}\n", lines[1]], "audit.jsonl:2: the line is no part of the chain"),
        (vec![lines[0], lines[1], lines[2]], "cut short or replaced"),
    ] {
        world.write("state/audit.jsonl", changed.concat());
        assert_has(world.verified(&["--expect", head]).message(3, "SIGNATURE_INVALID"), problem);
    }
    // As a power cut leaves it.
    world.write("state/audit.jsonl", whole.clone() + &lines[0][..300]);
    world.record_refusal();
    let verified = world.verified(&["--expect", head]).json();
    assert_eq!((&verified["lines"], &verified["torn"]), (&json!(5), &json!([world.path("state/audit.jsonl:5")])));
    assert_eq!(world.audited(&[]).len(), 5);
}

#[test]
fn a_call_with_side_effects_is_recorded_before_it_starts() {
    let world = World::new();
    world.shell("sideEffects: true", "echo ready >&2; read -r line; while :; do :; done");
    let mut child = world.run_command(&[]).spawn().unwrap();
    await_log(&mut child);
    child.kill().unwrap();
    child.wait().unwrap();
    world.shell("sideEffects: true", "echo 1").run(&[]).clean();
    world.shell("", "echo 1").run(&[]).clean();
    let lines = world.audited(&[]);
    assert_eq!(Vec::from_iter(lines.iter().map(|line| &line["event"])), ["start", "start", "end", "end"]);
    assert_eq!(lines[1]["callId"], lines[2]["callId"]);
    assert_eq!(world.audited(&["--unfinished"]), lines[..1]);
}

#[test]
fn a_call_with_side_effects_does_not_start_on_a_full_disk() {
    let world = World::new();
    let server = world.python("", "reply(write('ran'))").serve(&["../skill", "--allow-write", "."]);
    server.owner().invoke("sample", &json!({})).result();
    world.sh("rm ran; mv ../state/audit.jsonl ../state/kept; ln -s /dev/full ../state/audit.jsonl");
    assert_has(server.owner().invoke("sample", &json!({})).message(500, "UNEXPECTED_ERROR"), "No space left");
    assert!(!world.has("work/ran"));
    world.sh("mv ../state/kept ../state/audit.jsonl");
    server.owner().invoke("sample", &json!({})).result();
    assert_eq!(world.verified(&[]).json()["lines"], 4);
}

#[test]
fn decisions_are_recorded_and_filtered() {
    let world = World::new();
    world.shell("permissions: [admin]\nsandbox: {env: [COLOUR]}", "echo 1");
    world.run(&[]).error(3, "PERMISSION_DENIED");
    world.run(&["--yes", "--allow-command", "cat"]).clean();
    assert_eq!(world.cli(&["grant", "../skill", "--yes"]).status, 0);
    world.run(&[]).clean();
    let (token, server) = (world.token(&["guest"]), world.serve(&["../skill"]));
    let hidden = server.client(&token).invoke("sample", &json!({})).json(404);
    assert_eq!(hidden["meta"]["version"], Value::Null);
    server.client(&token).invoke("%1b[2J", &json!({})).json(404);

    let decision = |decision, rule, subject| json!({ "decision": decision, "rule": rule, "subject": subject });
    let lines = world.audited(&[]);
    let expected = [
        json!([decision("deny", "approval", "env COLOUR")]),
        json!([decision("allow", "approval", "env COLOUR"), decision("allow", "grant", "command cat")]),
        json!([decision("allow", "grant", "env COLOUR")]),
        json!([decision("deny", "scope", "needs admin")]),
        Value::Null,
    ];
    assert_eq!(Vec::from_iter(lines.iter().map(|line| line["policy"].clone())), expected);
    for (flags, numbers) in [
        (&["--denied"][..], &[1, 4][..]),
        (&["--outcome", "ok"], &[2, 3]),
        (&["--outcome", "error", "--skill", "sample"], &[1, 4]),
        (&["--skill", "sample@1.0.0", "-n", "2"], &[2, 3]),
        (&["--caller", "token:guest", "--since", "1h"], &[4, 5]),
        (&["--id", &lines[2]["callId"].as_str().unwrap()[..12]], &[3]),
        (&["--until", "2001-01-01"], &[]),
        (&["--since", lines[2]["time"].as_str().unwrap(), "--until", "2999-01-01 10:00"], &[3, 4, 5]),
    ] {
        assert_eq!(Vec::from_iter(world.audited(flags).iter().map(|line| line["seq"].clone())), numbers, "{flags:?}");
    }
    let shown = world.cli(&["audit"]).stdout;
    assert_has(&shown, "sample  token:guest  [scope: needs admin]\n");
    assert_has(&shown, "\\u001b[2J");
    assert_eq!(world.cli(&["audit", "--since", "yesterday"]).status, 64);
}
