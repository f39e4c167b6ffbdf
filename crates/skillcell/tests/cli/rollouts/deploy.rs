use super::*;

#[test]
fn a_canary_is_promoted_and_rolled_back_by_hand_and_the_file_keeps_its_comments() {
    let (world, (hook, notices)) = (World::new(), webhook());
    world.add_version("1.0.0", "", "");
    world.add_version("1.1.0", "", "");
    let (head, tail) = ("# Ours\nversion: 1\nskills:\n", "    git-diff-stats: {1.0.0: {weight: 1}}  # as is\n");
    world.write("state/routes.yaml", format!("{head}    count:\n        1.0.0: {{weight: 7}}  # since May\n{tail}"));
    let server = world.serve(&["../skills"]);
    let deploy = |line: &str, event: &str| {
        let printed = world.deploy(&format!("{line} --webhook {hook}"));
        let notice = next_notice(&notices);
        assert_eq!([&notice["event"], &notice["skill"], &notice["version"]], [event, "count", "1.1.0"]);
        printed
    };
    assert_has(deploy("count@1.1.0 --canary 5", "canary"), "1.1.0    5       canary");
    let routes = "    # since May\n    count:\n        1.0.0: {weight: 95}\n        1.1.0: {weight: 5, canary: true}\n";
    assert_eq!(world.read("state/routes.yaml"), format!("{head}{routes}{tail}"));
    server.await_route("1.1.0", "canary", true);

    for (line, cause) in [
        (&["count@1.2.0", "--canary", "5"][..], "1.1.0 is a canary already"),
        (&["count@1.0.0", "--promote"], "is not a canary"),
        (&["count@1"], "does not name one version"),
        (&["other@1.0.0", "--canary", "5"], "no other version"),
        (&["git-diff-stats", "--rollback"], "no earlier version"),
    ] {
        assert_has(world.cli(&[&["deploy", "--json"], line].concat()).message(1, "INVALID_INPUT"), cause);
    }
    deploy("count --promote", "promoted");
    server.await_route("1.1.0", "weight", 100);
    assert_eq!(server.owner().version_of("count"), "1.1.0");
    deploy("count --rollback", "rolledBack");
    server.await_route("1.1.0", "rolledBack", true);
    assert_eq!(server.owner().version_of("count"), "1.0.0");
    assert_has(world.deploy("--status"), "1.1.0    0       rolled back");
}

#[test]
fn deploys_at_once_lose_nothing_in_any_style_of_file() {
    let world = World::new();
    world.write("work/flow.yaml", "# Ours\r\nversion: 1\r\nskills: {old: {1.0.0: {weight: 1}}}\r\n");
    world.write("work/table.json", r#"{"version": 1, "skills": {"old": {"1.0.0": {"weight": 1}}}}"#);
    for file in ["flow.yaml", "table.json"] {
        let start = |name| world.command(&["deploy", name, "--routes", file]).spawn().unwrap();
        let all = ["a@1.0.0", "1@1.0.0-rc.1", "null@1.0.0", "b@2.0.0"].map(start);
        assert_eq!(all.map(|child| wait(child).stderr), [""; 4]);
        let table = world.cli(&["deploy", "--status", "--json", "--routes", file]).json();
        assert_eq!(Vec::from_iter(table["skills"].as_object().unwrap().keys()), ["1", "a", "b", "null", "old"]);
    }
    assert!(world.read("work/flow.yaml").starts_with("# Ours\r\n") && world.read("work/table.json").starts_with('{'));
}

#[test]
fn a_good_canary_promotes_itself_and_one_that_is_not_approved_never_gets_a_call() {
    let world = World::new();
    world.add_version("1.0.0", "", "");
    world.add_version("1.1.0", "", "");
    world.add_version("1.2.0", "sandbox: {env: [KEY]}", "");
    world.route("1.0.0: {weight: 100}", "settings: {healthIntervalMs: 1}");
    let server = world.serve(&["../skills"]);
    let until = |version: &str, key: &str, value: Value| {
        eventually(key, || !server.owner().version_of("count").is_empty() && server.route(version)[key] == value);
    };
    world.deploy("count@1.1.0 --canary 50 --min-calls 5 --promote-after 1ms");
    until("1.1.0", "weight", json!(100));
    assert!(server.route("1.1.0")["calls"].as_u64().unwrap() >= 5);
    world.deploy("count@1.2.0 --canary 99");
    until("1.2.0", "rolledBack", json!(true));
    server.await_log("count 1.2.0 was rolled back: it failed 3 health checks");
}

#[test]
fn a_replica_installs_what_the_table_names_from_a_registry() {
    let world = World::new();
    let (author, user) = world.team();
    author.publish("1.0.0", "");
    author.publish("1.1.0", "");
    user.does("deploy sample@1.0.0");
    let server = world.serve(&["--registry", &world.path("registry")]);
    let version = || server.owner().invoke("sample", &json!({})).result();
    assert_eq!(version(), "1.0.0");
    user.does("deploy sample@9.0.0");
    server.await_log("cannot install sample@9.0.0");
    assert_eq!(version(), "1.0.0");
    user.does("deploy sample --rollback");
    user.does("deploy sample@1.1.0");
    eventually("the new version answers", || version() == "1.1.0");
}

#[test]
fn a_canary_that_the_sandbox_denies_is_rolled_back() {
    let world = World::new();
    world.add_version("1.0.0", "", "");
    world.add_version("1.1.0", "", "/usr/bin/uname || exit 1");
    world.route("1.0.0: {weight: 1}, 1.1.0: {weight: 1, canary: true}", "");
    let server = world.replica("state", &["../skills"], &[]);
    (0..3).for_each(|_| _ = server.owner().invoke("count@1.1.0", &json!({})).message(403, "COMMAND_NOT_ALLOWED"));
    server.await_route("1.1.0", "rolledBack", true);
}

#[test]
fn a_gateway_that_cannot_fetch_its_skills_is_not_ready_and_serves_no_other_version() {
    let (world, port) = (World::new(), crate::registries::servers::Port::reserve());
    world.add_version("1.1.0", "", "");
    world.route("1.0.0: {weight: 100}", "");
    let server =
        world.replica("state", &["../skills", "--registry", &format!("http://127.0.0.1:{}", port.number)], &[]);
    assert_has(retryable(&server.owner().get("/readyz")), "cannot be fetched yet");
    assert_has(retryable(&server.owner().invoke("count", &json!({}))), "count@1.0.0 is deployed");
}
