//! Finding a skill: `search` and `/v1/intent`.

use crate::support::*;

fn world() -> World {
    let world = World::new();
    let message = |fields: &str| format!("inputSchema: {{type: object, additionalProperties: false, {fields}}}");
    let email = message("properties: {to: {type: string}, subject: {type: string}}, required: [to, subject]");
    let chat = message("properties: {channel: {type: string}, urgent: {type: boolean}}, required: [channel]");
    for (name, keys) in [
        ("summarize", "description: Shorten a long document to its main points.".to_owned()),
        ("old-summarize", "description: Shorten a long document to its main points.\ndeprecated: true".into()),
        ("mailer", format!("description: Send a message by email.\n{email}")),
        ("chat", format!("description: Send a message to a team.\n{chat}")),
        ("tianqi", "description: 查询城市的天气预报和空气质量".into()),
        ("geo", "tags: [maps]\nexamples: [{input: {place: Eiffel Tower}}]".into()),
        ("lookup", "outputSchema: {properties: {book: {properties: {isbnNumber: {}}}}}".into()),
        ("payroll", "description: Pay salaries.\npermissions: [finance]".into()),
    ] {
        world.add_skill(name, name, "1.0.0", &keys);
    }
    world
}

fn names(found: &Value) -> Vec<&str> {
    found.as_array().unwrap().iter().map(|skill| skill["name"].as_str().unwrap()).collect()
}

#[test]
fn the_command_and_the_route_rank_alike_by_every_part_of_a_manifest() {
    let world = world();
    let server = world.serve(&["../skills"]);
    for (query, best) in [
        ("Summarizing documents", "summarize"),
        ("old-summarize", "old-summarize"),
        ("map", "geo"),
        ("eiffel tower", "geo"),
        ("ISBN number", "lookup"),
        ("请问北京的空气质量怎么样？", "tianqi"),
        ("weather forecast", "tianqi"),
        ("请帮我总结这个文档", "summarize"),
        ("发送email", "email"),
        ("how many lines did the last commit change", "git-diff-stats"),
    ] {
        let found = world.cli(&["search", "--in", "../skills", "--json", "-n", "5", query]).json();
        assert_eq!(names(&found)[0], best, "{query}");
        let suggested = server.owner().post("/v1/intent", &json!({ "text": query })).json(200);
        assert_eq!((&suggested["match"], &suggested["skills"]), (&json!(best), &found), "{query}");
    }
    for text in ["order a pizza", "the of and", "订一份披萨", "knit a long woollen scarf for grandmother's birthday"]
    {
        let suggested = server.owner().post("/v1/intent", &json!({ "text": text })).json(200);
        assert_eq!((&suggested["match"], &suggested["skills"]), (&Value::Null, &json!([])), "{text}");
    }
    assert_eq!(world.cli(&["search", "pizza"]).stdout, "no skill matches\n");
    assert_has(world.cli(&["search", "--in", "../skills", "email"]).stdout, "Send a message by email.");
    assert_has(world.cli(&["search", "--in", "../nowhere", "email"]).stderr, "cannot search ../nowhere");
}

#[test]
fn arguments_decide_between_skills_and_scopes_hide_them() {
    let world = world();
    let (plain, finance) = (world.token(&["ann"]), world.token(&["bob", "--scope", "finance"]));
    let server = world.serve(&["../skills"]);
    let ask = |body: Value| server.owner().post("/v1/intent", &body);
    let best =
        |arguments| ask(json!({ "action": "send_message", "arguments": arguments })).json(200)["skills"][0].take();
    assert_eq!(best(json!({ "channel": "ops" }))["name"], "chat");
    let whole = best(json!({ "to": "a@example.com", "subject": "Hi" }));
    assert_eq!((&whole["name"], &whole["arguments"]["valid"]), (&json!("mailer"), &json!(true)));
    let part = best(json!({ "to": "a@example.com" }));
    assert_eq!((&part["name"], &part["arguments"]["missing"]), (&json!("mailer"), &json!(["subject"])));
    assert!(part["confidence"].as_f64() < whole["confidence"].as_f64());

    let salaries = |token| server.client(token).post("/v1/intent", &json!({ "text": "pay salaries" })).json(200);
    assert_eq!(salaries(&finance)["match"], "payroll");
    assert_eq!(salaries(&plain), json!({ "match": null, "confidence": 0.0, "skills": [] }));
    for (body, cause) in [
        (json!({}), "needs `text`"),
        (json!({ "txet": "a" }), "unknown field `txet`"),
        (json!({ "text": "a", "limit": 0 }), "from 1 to 100"),
        (json!({ "text": "a ".repeat(5000) }), "limit of 8 KiB"),
    ] {
        assert_has(ask(body).message(400, "INVALID_INPUT"), cause);
    }
}

#[test]
fn a_saved_index_never_outlives_a_change() {
    let world = world();
    let user = world.user();
    let found = |query: &str| {
        let found = user.gets(&format!("search {query}"));
        Vec::from_iter(names(&found).into_iter().filter(|it| !skillcell_harness::Bundled::has(it)).map(str::to_owned))
    };
    let finds = |query: &str, expected: &[&str]| {
        // The first searches after a change save nothing, so ask until one has.
        let saved = || world.sh("cat ../state/cache/search/* 2>/dev/null | cksum");
        let before = saved();
        eventually("the index is saved", || {
            assert_eq!(found(query), expected);
            saved() != before
        });
        assert_eq!(found(query), expected);
    };
    finds("email", &[]);
    user.does("install ../skills/mailer --yes");
    finds("email", &["mailer"]);
    user.does("install --editable ../skills/geo --yes");
    finds("maps", &["geo"]);
    world.write("skills/geo/skill.yaml", world.read("skills/geo/skill.yaml").replace("maps", "atlas"));
    finds("atlas", &["geo"]);
    world.add_skill("own-email", "email", "1.0.0", "description: Feed the pigeons.");
    let best = |query: &str| user.gets(&format!("search {query}"))[0]["description"].take();
    let bundled = best("email");
    user.does("install ../skills/own-email --yes");
    finds("email", &["mailer"]);
    assert_eq!(best("email"), "Feed the pigeons.");
    user.does("uninstall email");
    finds("email", &["mailer"]);
    assert_eq!(best("email"), bundled);
    let updated = user.gets("search send a message");
    world.sh("rm ../state/cache/search/*");
    assert_eq!(user.gets("search send a message"), updated);
    eventually("the index is saved", || !found("email").is_empty() && !world.sh("ls ../state/cache/search").is_empty());
    user.does("uninstall mailer");
    finds("email", &[]);
    world.sh("for file in ../state/cache/search/*; do echo damaged > $file; done");
    finds("atlas", &["geo"]);
}
