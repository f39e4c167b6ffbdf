use super::*;

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_tool_shows_its_contract() {
    let world = world();
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
    let keys = json!({
        "description": "Doubles.", "inputSchema": schema, "outputSchema": schema, "deprecated": "use triple",
    });
    add_skill(&world, "double", keys, "reply({'n': input['n'] * 2})");
    let out = writable_out();
    add_skill(&world, "writer", json!({ "inputSchema": out }), "");
    add_skill(&world, "caller", json!({ "sideEffects": ["network"] }), "");
    for revision in REVISIONS {
        let mut client = Client::start(&world, revision);
        let tool = client.tool("double");
        assert_eq!(tool["description"], "Doubles.\n\nDeprecated: use triple");
        assert_eq!((&tool["inputSchema"], &tool["outputSchema"]), (&schema, &schema));
        let mut hints = |name| {
            let hints = client.tool(name)["annotations"].take();
            ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"]
                .map(|hint| hints[hint].as_bool().unwrap())
        };
        assert_eq!(hints("double"), [true, false, true, false]);
        assert_eq!(hints("writer"), [false, true, false, false]);
        assert_eq!(hints("caller"), [false, true, false, true]);

        let result = client.call("double", json!({ "n": 4 }));
        assert_eq!(result["content"], json!([{ "type": "text", "text": r#"{"n":8}"# }]));
        assert_eq!(result["_meta"]["skillcell/call"]["callId"], world.audit().last().unwrap()["callId"]);
        assert_eq!(structured(result), json!({ "n": 8 }));
        let error = failure(&client.call("double", json!({ "n": "many" })));
        assert_eq!((&error["code"], &error["details"][0]["instancePath"]), (&json!("INVALID_INPUT"), &json!("/n")));
    }
}

#[test]
fn numbers_pass_through_unchanged() {
    let world = world();
    add_script(&world, "copy", "cat");
    let numbers = r#"{"n":[18446744073709551615,99999999999999999999,0.1234567890123456789012345,1.50,-0.0]}"#;
    let result = Client::start(&world, STATELESS).call("copy", parse(numbers));
    assert_eq!(result["content"][0]["text"], numbers);
    assert_eq!(structured(result).to_string(), numbers);
}

#[test]
fn a_schema_that_clients_refuse_is_published_in_another_form_and_still_enforced() {
    let world = world();
    let only = |name: &str, field| json!({ "type": "object", "properties": { name: field }, "required": [name] });
    let by_id = only("id", json!({ "$ref": "types.json#/id" }));
    let either = json!({ "oneOf": [by_id, only("name", json!({ "type": "string" }))] });
    world.write("skills/either/types.json", r#"{"id": {"type": "integer", "minimum": 1}}"#);
    add_skill(&world, "either", json!({ "inputSchema": either, "outputSchema": either }), "reply(input)");
    let referring = json!({ "$ref": "#/$defs/a", "$defs": { "a": only("a", json!({ "type": "boolean" })) } });
    add_skill(&world, "referring", json!({ "inputSchema": referring }), "reply(input)");
    for revision in REVISIONS {
        let mut client = Client::start(&world, revision);
        let tool = client.tool("either");
        assert_eq!(
            tool["inputSchema"]["properties"],
            json!({ "id": { "type": "integer", "minimum": 1 }, "name": { "type": "string" } })
        );
        for schema in [&tool["inputSchema"], &tool["outputSchema"]] {
            assert!(
                schema["type"] == "object" && !schema.to_string().contains("Of\"") && !schema.to_string().contains('$'),
                "{schema}"
            );
        }
        assert_eq!(client.tool("referring")["inputSchema"], only("a", json!({ "type": "boolean" })));
        assert_eq!(structured(client.call("either", json!({ "id": "7" }))), json!({ "id": 7 }));
        assert_eq!(
            failure(&client.call("either", json!({ "id": 7, "name": "both" })))["details"][0]["keyword"],
            "oneOf"
        );
    }
}

#[test]
fn a_result_that_is_not_an_object_is_wrapped_like_its_schema() {
    let world = world();
    let list = json!({ "type": "array", "items": { "type": "integer" } });
    add_skill(&world, "list", json!({ "outputSchema": list }), "reply(input['list'])");
    add_skill(&world, "words", json!({}), "reply('two\\nlines')");
    let mut client = Client::start(&world, HANDSHAKE);
    let wrapped = json!({ "type": "object", "properties": { "result": list }, "required": ["result"] });
    assert_eq!(client.tool("list")["outputSchema"], wrapped);
    assert_eq!(structured(client.call("list", json!({ "list": [1] }))), json!({ "result": [1] }));
    assert_eq!(failure(&client.call("list", json!({ "list": ["a"] })))["code"], "INVALID_OUTPUT");
    assert_eq!(client.call("words", json!({}))["content"][0]["text"], "two\nlines");
}

#[test]
fn text_becomes_what_it_spells_only_where_a_string_is_forbidden() {
    let world = world();
    let integer = json!({ "type": "integer" });
    let row = json!({ "type": "object", "properties": { "n": integer, "s": { "type": "string" } } });
    let schema = json!({ "type": "object", "properties": {
        "id": integer,
        "zip": { "type": "string" },
        "either": { "type": ["integer", "string"] },
        "loose": { "anyOf": [integer, { "minLength": 1 }] },
        "maybe": { "anyOf": [{ "type": "boolean" }, { "type": "null" }] },
        "free": {},
        "rows": { "type": "array", "items": row },
    } });
    add_skill(&world, "typed", json!({ "inputSchema": schema }), "reply(input)");
    let mut client = Client::start(&world, HANDSHAKE);
    let given = json!({
        "id": "123456789012345678901234567890", "zip": "5812", "either": "5", "loose": "6", "maybe": "true",
        "free": "{}", "rows": r#"[{"n": "1", "s": "2"}, "{\"n\": 3}"]"#,
    });
    let expected = r#"{"id":123456789012345678901234567890,"zip":"5812","either":"5","loose":"6","maybe":true,
        "free":"{}","rows":[{"n":1,"s":"2"},{"n":3}]}"#;
    assert_eq!(structured(client.call("typed", given)), parse(expected));
    assert_eq!(structured(client.call("typed", json!(r#"{"id": 1}"#))), json!({ "id": 1 }));
    for lossy in ["007", "1.5", " 1", "1,000", "", "true", "[1]"] {
        assert_eq!(failure(&client.call("typed", json!({ "id": lossy })))["code"], "INVALID_INPUT", "{lossy}");
    }
}

#[test]
fn a_bad_skill_hides_no_other() {
    let world = world();
    world.write("skills/broken/skill.yaml", "name: [");
    add_skill(&world, "dangling", json!({ "inputSchema": { "$ref": "#/nowhere" } }), "");
    add_skill(&world, "Bad Name", json!({}), "");
    let mut client = Client::start(&world, HANDSHAKE);
    let listed = client.result("tools/list", json!({}));
    let (bundled, own): (Vec<_>, Vec<_>) =
        names(&listed["tools"]).into_iter().partition(|it| skillcell_harness::Bundled::has(it));
    assert_eq!((own, bundled.len()), (vec!["echo", "gated"], skillcell_harness::Bundled::all().count()));
    assert_eq!(structured(client.call("echo", json!({}))), json!({}));
}

#[test]
fn a_very_long_list_comes_in_pages() {
    let world = world();
    for number in 0..60 {
        add_skill(&world, &format!("wordy-{number:02}"), json!({ "description": "word ".repeat(20_000) }), "");
    }
    let mut client = Client::start(&world, STATELESS);
    let first = client.result("tools/list", json!({}));
    let second = client.result("tools/list", json!({ "cursor": first["nextCursor"] }));
    let all = [names(&first["tools"]), names(&second["tools"])].concat();
    assert!(
        all.len() == 62 + skillcell_harness::Bundled::all().count()
            && all.is_sorted_by(|a, b| a < b)
            && second.get("nextCursor").is_none()
    );
}

#[test]
fn a_client_hears_when_the_list_changes() {
    let world = world();
    let (mut old, mut new) = (Client::start(&world, HANDSHAKE), Client::start(&world, STATELESS));
    let mut subscribe = |filter: Value| {
        let id = new.send("subscriptions/listen", json!({ "notifications": filter }));
        (id, new.notification("notifications/subscriptions/acknowledged")["notifications"].take())
    };
    let (cancelled, _) = subscribe(json!({ "toolsListChanged": true }));
    assert_eq!(subscribe(json!({ "promptsListChanged": true })).1, json!({}));
    let (wanted, agreed) = subscribe(json!({ "toolsListChanged": true }));
    assert_eq!(agreed, json!({ "toolsListChanged": true }));
    new.notify("notifications/cancelled", json!({ "requestId": cancelled }));
    new.result("server/discover", json!({}));

    add_skill(&world, "added", json!({}), "reply('new')");
    old.notification("notifications/tools/list_changed");
    assert_eq!(old.call("added", json!({}))["content"][0]["text"], "new");
    let changed = new.notification("notifications/tools/list_changed");
    assert_eq!(changed["_meta"]["io.modelcontextprotocol/subscriptionId"], wanted);
    assert_eq!(new.tool("added")["name"], "added");
    assert!(new.close().iter().all(|message| message.get("method").is_none() || message["params"] == changed));
}

#[test]
fn a_skill_without_side_effects_can_be_a_resource() {
    let world = world();
    let schema =
        |uri| json!({ "type": "object", "x-mcp-resource": uri, "properties": { "id": { "type": "integer" } } });
    add_skill(&world, "order", json!({ "inputSchema": schema("shop://orders/{id}/{part}") }), "reply(input)");
    add_skill(&world, "terms", json!({ "inputSchema": schema("shop://terms") }), "reply('None.')");
    add_skill(&world, "buy", json!({ "inputSchema": schema("shop://buy"), "sideEffects": true }), "reply('Bought.')");
    add_skill(&world, "odd", json!({ "inputSchema": schema("not a uri") }), "");
    let mut client = Client::start(&world, HANDSHAKE);
    assert_eq!(names(&client.result("resources/list", json!({}))["resources"]), ["terms"]);
    assert_eq!(names(&client.result("resources/templates/list", json!({}))["resourceTemplates"]), ["order"]);
    let mut text = |uri| client.result("resources/read", json!({ "uri": uri }))["contents"][0]["text"].take();
    assert_eq!([text("shop://terms"), text("shop://orders/7/a%2Fb")], ["None.", r#"{"id":7,"part":"a/b"}"#]);
    assert_eq!(client.fault("resources/read", json!({ "uri": "shop://orders/x/y" }))["code"], -32602);
    assert_eq!(client.fault("resources/read", json!({ "uri": "shop://buy" }))["code"], -32002);
}

#[test]
fn stored_grants_flags_and_fallbacks_count_as_effects() {
    let world = world();
    let resource = |name: &str| json!({ "type": "object", "x-mcp-resource": format!("shop://{name}") });
    for (name, fallback) in [("granted", "echo"), ("first", "granted"), ("second", "caller"), ("plain", "echo")] {
        add_skill(&world, name, json!({ "inputSchema": resource(name), "fallback": fallback }), "reply({})");
    }
    add_skill(&world, "caller", json!({ "sideEffects": ["network"] }), "");
    let mut client = Client::start(&world, HANDSHAKE);
    assert_eq!(names(&client.result("resources/list", json!({}))["resources"]), ["first", "granted", "plain"]);
    let mut grant = world.command(&["grant", &world.path("skills/granted"), "--allow-write", "out.txt"]);
    assert!(grant.output().unwrap().status.success());
    let hints = ["granted", "first", "second", "plain"].map(|name| {
        let hints = client.tool(name)["annotations"].take();
        (hints["readOnlyHint"] == true, hints["openWorldHint"] == true)
    });
    assert_eq!(hints, [(false, false), (false, false), (false, true), (true, false)]);
    assert_eq!(names(&client.result("resources/list", json!({}))["resources"]), ["plain"]);
    assert_eq!(client.fault("resources/read", json!({ "uri": "shop://granted" }))["code"], -32002);

    let mut command = world.command(&["mcp", &world.path("skills"), "--allow-write", "out.txt"]);
    let mut client = Client::with(&mut command, HANDSHAKE, json!({}));
    assert_eq!(client.tool("git-diff-stats")["annotations"]["readOnlyHint"], false);
    assert_eq!(client.result("resources/list", json!({}))["resources"], json!([]));
}
