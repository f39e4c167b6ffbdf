//! A project's slash commands as prompts.

use super::*;

#[test]
fn a_prompt_runs_its_skill_only_if_that_has_no_side_effects() {
    for revision in REVISIONS {
        let world = World::new();
        let fields = json!({ "top": { "type": "integer" }, "text": { "type": "string" } });
        let schema = json!({ "type": "object", "properties": fields, "required": ["text"] });
        add_skill(&world, "count", json!({ "inputSchema": schema, "description": "Counts." }), "reply(input)");
        add_skill(&world, "post", json!({ "inputSchema": schema, "sideEffects": true }), "reply(input)");
        let commands =
            "commands:\n  - {name: /count, skill: count, args: {text: $stdin}}\n  - {name: /post, skill: post}\n";
        world.write("work/skills.yaml", commands);
        let mut client = Client::start(&world, revision);
        let introduction = match revision {
            STATELESS => client.result("server/discover", json!({})),
            _ => client.result("initialize", json!({ "protocolVersion": revision })),
        };
        assert_eq!(introduction["capabilities"]["prompts"]["listChanged"], true);
        let prompts = client.result("prompts/list", json!({}))["prompts"].take();
        assert_eq!((names(&prompts), &prompts[0]["description"]), (vec!["count", "post"], &json!("Counts.")));
        assert_eq!(
            [names(&prompts[0]["arguments"]), names(&prompts[1]["arguments"])],
            [["stdin", "top"], ["text", "top"]]
        );

        assert_eq!(
            client.fault("prompts/get", json!({ "name": "post", "arguments": { "text": "a" } }))["code"],
            -32602
        );
        assert_eq!(world.cli(&["slash", "--approve", "/post", "--yes"]).status, 0);
        let mut get = |name: &str, arguments: Value| {
            client.result("prompts/get", json!({ "name": name, "arguments": arguments }))["messages"][0]["content"]["text"].take()
        };
        assert_eq!(
            get("count", json!({ "stdin": "a", "top": "3" })),
            "I ran /count. It answered:\n\n- **text**: a\n- **top**: 3\n"
        );
        let request = get("post", json!({ "text": "$cwd", "top": "" }));
        assert!(request.as_str().unwrap().starts_with("Call the skill `post`"), "{request}");
        assert!(request.as_str().unwrap().ends_with(r#"{"text":"$cwd"}"#), "{request}");
        assert_eq!(world.audit().len(), 1);
        for params in [json!({ "name": "post" }), json!({ "name": "count" }), json!({ "name": "other" })] {
            assert_eq!(client.fault("prompts/get", params)["code"], -32602);
        }
        if revision == HANDSHAKE {
            let draft = world.write("outside/draft", commands.replace("/post", "/send"));
            std::fs::rename(draft, world.path("work/skills.yaml")).unwrap();
            client.notification("notifications/prompts/list_changed");
            assert_eq!(names(&client.result("prompts/list", json!({}))["prompts"]), ["count", "send"]);
        }
    }
}
