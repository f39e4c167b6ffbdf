use super::*;

#[test]
fn weights_share_the_calls_and_only_the_table_says_what_a_range_means() {
    let world = World::new();
    for version in ["0.9.0", "1.0.0", "1.1.0", "2.0.0"] {
        world.add_version(version, "", "");
    }
    world.write(
        "skills/flow.yaml",
        "name: flow\nversion: 1.0.0\nsteps: [{name: one, skill: count, input: {}, output: one}]\nresult: '{{ .one }}'",
    );
    world.route("0.9.0: {weight: 0}, 1.0.0: {weight: 51}, 1.1.0: {weight: 49}", "");
    let server = world.serve(&["../skills"]);
    let owner = server.owner();
    for skill in ["count", "flow"] {
        let drawn = BTreeSet::from_iter((0..40).map(|_| owner.version_of(skill)));
        assert_eq!(Vec::from_iter(drawn), ["1.0.0", "1.1.0"]);
    }
    assert_eq!(["count@0", "count@~1.1", "count@2.0.0"].map(|it| owner.version_of(it)), ["0.9.0", "1.1.0", "2.0.0"]);
    assert_has(owner.invoke("count@2", &json!({})).message(404, "SKILL_NOT_FOUND"), "is deployed");
    assert_eq!(owner.get("/v1/skills/count").json(200)["version"], "1.0.0");
    assert_eq!(owner.get("/v1/skills").json(200)["skills"][0]["version"], "1.0.0");
}

#[test]
fn a_config_map_is_followed_and_a_bad_table_changes_nothing() {
    let world = World::new();
    world.add_version("1.0.0", "", "");
    world.add_version("2.0.0", "permissions: [secret]", "");
    let edition = std::cell::Cell::new(0);
    // As the kubelet does it.
    let mount = |text: &str| {
        let folder = format!("..{}", edition.replace(edition.get() + 1));
        world.write(&format!("map/{folder}/routes.yaml"), text);
        world.link("map/..data_tmp", &folder);
        std::fs::rename(world.path("map/..data_tmp"), world.path("map/..data")).unwrap();
    };
    let table = |versions: &str| format!("version: 1\nskills: {{count: {{{versions}}}}}");
    mount(&table("1.0.0: {weight: 100}"));
    world.link("map/routes.yaml", "..data/routes.yaml");
    let server = world.serve(&["../skills", "--routes", "../map/routes.yaml"]);
    let stranger = server.client(&world.token(&["stranger"]));
    for (text, problem) in [
        (String::new(), "starts with `version: 1`"),
        (table("2.0.0: {wieght: 100}"), "unknown key"),
        (table("v2: {weight: 100}"), "its key is not a version"),
        (table("2.0.0: {weight: 1, endpoint: null}"), "cannot be null"),
        (table("2.0.0: {weight: 0}"), "needs a version that has a weight"),
        (table("2.0.0: {weight: 1, endpoint: 'heavy:3001'}"), "must be a URL"),
        (table("2.0.0: {weight: 1, endpoint: 'http://127.0.0.1:1'}"), "SKILLCELL_PEER_TOKEN"),
        (table("3.0.0: {weight: 100}"), "count@3.0.0 is not served here"),
    ] {
        mount(&text);
        server.await_problem(problem);
        assert_eq!(server.owner().version_of("count"), "1.0.0");
    }
    assert_eq!(stranger.get("/v1/routes").json(200)["problem"], Value::Null);
    mount(&table("2.0.0: {weight: 100}"));
    server.await_route("2.0.0", "weight", 100);
    assert_eq!(server.owner().version_of("count"), "2.0.0");
    assert_eq!(stranger.get("/v1/routes").json(200)["routes"], json!([]));

    mount("skills: [");
    let refused = finish(&mut world.serve_command(&["../skills", "--routes", "../map/routes.yaml"]));
    assert_eq!(refused.status, 1);
    assert_has(refused.stderr, "routes.yaml:1:");
}

#[test]
fn a_version_that_excludes_the_agent_is_skipped_and_a_deprecated_one_names_its_replacement() {
    let world = World::new();
    world.add_version("1.0.0", "compatibleWithAgent: '>=1'\ndeprecated: {replacement: tally}", "");
    world.add_version("2.0.0", "compatibleWithAgent: {planner: ['2.x', '>=4']}", "");
    let server = world.serve(&["../skills"]);
    let agent = |agent: &str| server.owner().with("X-Agent-Version", agent);
    for is_routed in [false, true] {
        if is_routed {
            world.route("1.0.0: {weight: 0}, 2.0.0: {weight: 100}", "");
            server.await_route("2.0.0", "weight", 100);
        }
        let chosen = ["planner/2.1", "planner/3.0.0", "other/3"].map(|it| agent(it).version_of("count"));
        assert_eq!(chosen, ["2.0.0", "1.0.0", "2.0.0"]);
        for (who, skill) in [("planner/0.5", "count"), ("planner/3", "count@2.0.0")] {
            assert_has(agent(who).invoke(skill, &json!({})).message(404, "SKILL_NOT_FOUND"), "is for agents");
        }
    }
    let reply = server.owner().invoke("count@1", &json!({})).json(200);
    assert_eq!(reply["meta"]["deprecated"], "count is deprecated; use tally instead");
    assert_has(agent("new").invoke("count", &json!({})).message(400, "INVALID_INPUT"), "X-Agent-Version");
    world.shell("compatibleWithAgent: soon", "");
    assert_has(world.run(&[]).message(1, "INVALID_MANIFEST"), "not a version range");
}
