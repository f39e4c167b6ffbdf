//! The skills extension, and the fixed tools.

use super::*;

fn page(client: &mut Client, arguments: Value) -> String {
    let result = client.call("read_skill", arguments);
    assert!(result["isError"].is_null(), "{result}");
    result["content"][0]["text"].as_str().unwrap().into()
}

#[test]
fn each_file_of_a_skill_is_a_resource_with_its_digest() {
    let world = world();
    world.write("source/x/SKILL.md", "---\nname: X\ndescription: Flags: --- all\nallowed-tools: Bash\n---\nRun {baseDir}/scripts/a.py, not $SKILL_DIRS.\n");
    world.write("source/x/assets/a b.bin", [0, 255]);
    world.user().does("add ../source --as my_tool -y");
    world.agent_skill("skills/live").write("skills/live/.env", "KEY=canary");
    world.link("skills/live/escape", "scripts/where.sh");
    for revision in REVISIONS {
        let mut client = Client::start(&world, revision);
        let skills = client.result("skills/list", json!({}))["skills"].take();
        let uris = |list: &Value| {
            Vec::from_iter(list.as_array().unwrap().iter().map(|it| it["uri"].as_str().unwrap().to_owned()))
        };
        assert_eq!(uris(&skills), ["skill://live/SKILL.md", "skill://my_tool/my-tool/SKILL.md"]);
        assert_eq!(uris(&client.result("resources/list", json!({}))["resources"]), uris(&skills));
        assert_eq!(
            uris(&skills[0]["resources"]),
            ["SKILL.md", "escape", "scripts/where.sh"].map(|it| format!("skill://live/{it}"))
        );
        assert_eq!(skills[1]["frontmatter"], json!({ "name": "my-tool", "description": "Flags: --- all" }));
        assert_eq!(client.result("skills/get", json!({ "uri": skills[1]["uri"] }))["skill"], skills[1]);

        let mut read = |uri: &Value| client.result("resources/read", json!({ "uri": uri }))["contents"][0].take();
        let (listed, text) = (&skills[1]["resources"][0], read(&skills[1]["uri"])["text"].as_str().unwrap().to_owned());
        assert_has(&text, "Run ./scripts/a.py, not $SKILL_DIRS.");
        assert_has(&text, "`run_skill_script`, with `skill: \"my_tool\"`");
        world.write("outside/my-tool/SKILL.md", &text);
        assert_eq!(world.cli(&["validate", "../outside/my-tool"]).status, 0);
        assert_eq!(listed["digest"], format!("sha256:{}", &world.sh("sha256sum ../outside/my-tool/SKILL.md")[..64]));
        assert_eq!(
            (&listed["size"], &read(&skills[1]["resources"][1]["uri"])["blob"]),
            (&json!(text.len()), &json!("AP8="))
        );

        let folder = client.result("resources/directory/read", json!({ "uri": "skill://live" }))["resources"].take();
        assert_eq!(
            (names(&folder), &folder[2]["mimeType"]),
            (vec!["SKILL.md", "escape", "scripts"], &json!("inode/directory"))
        );
        for uri in ["live/.env", "live/../echo/main.py", "live/%2e%2e/echo/main.py", "echo/main.py", "absent/SKILL.md"]
        {
            assert_has(
                &client.fault("resources/read", json!({ "uri": format!("skill://{uri}") }))["message"],
                "no resource",
            );
        }
        assert_eq!(client.fault("skills/get", json!({ "uri": "skill://live/scripts/where.sh" }))["code"], -32602);
    }
}

#[test]
fn other_clients_search_read_and_run() {
    let world = world();
    let long: String = (0..9000).map(|line| format!("líne {line}\n")).collect();
    world.tool(&[("long.md", &long), ("scripts/make.sh", "echo $1 > made; echo done; exit $1")]);
    let mut client = Client::start(&world, HANDSHAKE);
    let tools = client.result("tools/list", json!({}))["tools"].take();
    let own = Vec::from_iter(names(&tools).into_iter().filter(|name| !skillcell_harness::Bundled::has(name)));
    assert_eq!(own[..5], ["search_skills", "read_skill", "run_skill_script", "echo", "gated"]);
    assert!(!names(&tools).contains(&"tool"));
    assert_eq!(
        structured(client.call("search_skills", json!({ "query": "tool", "limit": "1" })))["skills"][0]["name"],
        "tool"
    );
    assert_has(page(&mut client, json!({ "skill": "tool" })), "- scripts/make.sh (34 bytes)");

    let (mut whole, mut pages) = (String::new(), 0);
    while whole.len() < long.len() {
        let text = page(&mut client, json!({ "skill": "tool", "path": "long.md", "offset": whole.len() }));
        let (text, rest) = text.split_once("\n[There is more").unwrap_or((&text, ""));
        (whole, pages) = (whole + text, pages + 1);
        assert!(rest.is_empty() || rest.contains(&format!("offset {},", whole.len())));
    }
    assert!(whole == long && pages == 3, "{pages}");

    let result =
        client.call("run_skill_script", json!({ "skill": "tool", "script": "scripts/make.sh", "args": "[\"0\"]" }));
    assert_has(&result["content"][1]["text"], "made");
    assert_eq!((&structured(result)["stdout"], world.read("work/made")), (&json!("done\n"), "0\n".into()));
    let failed = failure(&client.call(
        "run_skill_script",
        json!({ "skill": "tool", "script": "make.sh", "args": [4], "code": "", "module": null }),
    ));
    assert_eq!((&failed["details"]["exitCode"], &failed["details"]["stdout"]), (&json!(4), &json!("done\n")));
    let code = format!("open({:?})", world.write("outside/notes", ""));
    let denied = failure(&client.call("run_skill_script", json!({ "skill": "tool", "code": code })));
    assert_has(&denied["hint"], "skillcell grant tool ");

    for (tool, arguments, cause) in [
        ("run_skill_script", json!({ "skill": "echo", "code": "print(1)" }), "has a contract"),
        ("run_skill_script", json!({ "skill": "tool" }), "exactly one of"),
        ("read_skill", json!({ "skill": "tool", "path": "../contents.json" }), "has no file"),
        ("read_skill", json!({ "skill": "tol" }), "no skill is called"),
        ("search_skills", json!([]), "do not fit"),
    ] {
        assert_has(&failure(&client.call(tool, arguments))["message"], cause);
    }
}

#[test]
fn past_a_number_of_skills_the_fixed_tools_replace_the_list() {
    let world = world();
    let mut client = Client::with(&mut world.command(&["mcp", "../skills", "--max-tools", "2"]), STATELESS, json!({}));
    assert_eq!(names(&client.result("tools/list", json!({}))["tools"]), ["search_skills", "read_skill", "call_skill"]);
    assert_has(page(&mut client, json!({ "skill": "gated" })), r#""gate":{"type":"string","format":"path"}"#);
    for input in [json!({ "a": 1 }), json!("{\"a\": 1}")] {
        assert_eq!(
            structured(client.call("call_skill", json!({ "skill": "echo", "input": input }))),
            json!({ "a": 1 })
        );
    }
    assert_eq!(structured(client.call("echo", json!({ "b": 2 }))), json!({ "b": 2 }));
}
