//! Slash commands, from the command line and over HTTP.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

const FIELDS: &str = "inputSchema:
  type: object
  properties:
    maxCount: {type: integer}
    text: {type: string}
    loud: {type: boolean}
    tags: {type: array, items: {type: string}}
    options: {type: object}
  required: [text]";

const COMMANDS: &str = "commands:
  - name: /clip
    skill: say
    description: Say what was copied.
    args: {text: $clipboard, maxCount: 2}
    permissions: [read: clipboard]
  - {name: /sneak, skill: say, args: [$clipboard]}
  - {name: /pipe, skill: say, args: '$stdin --tags=${cwd}/x --tags $$5'}
  - {name: /offline, skill: fetch, permissions: [network: other.test]}
  - {name: /online, skill: fetch, permissions: {network: [api.test]}}
  - {name: /peek, skill: show, args: {file: ~/notes.txt}, permissions: [read: ~/notes.txt]}";

/// `say` answers with its input, `show` with its file's name and text, and `fetch` asks for a host.
fn world() -> World {
    let world = World::new();
    world.add_skill("say", "say", "1.0.0", FIELDS);
    world.write("skills/say/main.sh", "#!/bin/sh\nread -r input; printf %s \"$input\"");
    world.add_skill(
        "show",
        "show",
        "1.0.0",
        "inputSchema: {type: object, properties: {file: {type: string, format: path}}, required: [file]}",
    );
    let code = r#"read -r input; file=${input#*:\"}; read -r text < "${file%\"*}"; echo "\"$text\"""#;
    world.write("skills/show/main.sh", format!("#!/bin/sh\n{code}"));
    world.add_skill("fetch", "fetch", "1.0.0", "sandbox: {allowedNetwork: [api.test]}\npermissions: [web]");
    world.user().does("install --editable ../skills/say ../skills/show ../skills/fetch --yes");
    world.write("home/notes.txt", "from home\n");
    world
}

#[test]
fn words_become_fields_by_the_schema() {
    let world = world();
    let (home, slash) = (world.path("home"), |line: &str| world.cli(&["slash", line]));
    for (line, expected) in [
        ("/say hi 3 a 'b c' --loud", json!({ "text": "hi", "maxCount": 3, "tags": ["a", "b c"], "loud": true })),
        (r#"/say --max-count=3 "a \"b\"" --no-loud"#, json!({ "text": "a \"b\"", "maxCount": 3, "loud": false })),
        ("/say 42 maxCount=1", json!({ "text": "42", "maxCount": 1 })),
        ("/say '--loud' --tags ~/a --tags '~/b'", json!({ "text": "--loud", "tags": [format!("{home}/a"), "~/b"] })),
        (r#"/say@1 {"text": "a b", "loud": true}"#, json!({ "text": "a b", "loud": true })),
        (r#"/say x --options {"a": [1, "b c"]}"#, json!({ "text": "x", "options": { "a": [1, "b c"] } })),
        (r#"/say --text '{"loud": 1,}'"#, json!({ "text": "{\"loud\": 1,}" })),
        ("／say　你好", json!({ "text": "你好" })),
        (
            "/say --max-count 1 --tags a --options {} many words '$cwd'",
            json!({ "text": "many words $cwd", "maxCount": 1, "tags": ["a"], "options": {} }),
        ),
    ] {
        assert_eq!(slash(line).clean(), expected, "{line}");
    }
    for (line, cause) in [
        (
            r#"/say {"text": "a" "loud": true}"#,
            r#"breaks at ▶ in `{"text": "a" ▶"loud": true}`: expected `,` or `}` at line 1 column 14"#,
        ),
        ("/say x --options '{a: 1}'", "`{▶a: 1}`: key must be a string"),
        (r#"/say {"text": "a""#, r#""a"▶`: EOF"#),
        ("/say what's up", "the ' at column 10 is never closed"),
        ("/say x --luod", "did you mean `--loud`?"),
        ("/say", r#""text" is a required property"#),
        ("/show a b", "no field is left for `b`"),
        (r"/show C:\notes.txt", "it is a Windows path, and this is not WSL"),
        ("/Say! x", "is not the name of a command"),
    ] {
        assert_has(slash(line).message(1, "INVALID_INPUT"), cause);
    }
    assert_eq!(slash("/show a b").json()["error"]["hint"], "Usage: /show <file>");
    assert_eq!(world.cli(&["slash", "/say", "two words"]).clean(), json!({ "text": "two words" }));
    let rendered = world.cli(&["slash", "--markdown", "/say *hi* 2 a b"]).stdout;
    assert_eq!(rendered, "- **text**: \\*hi\\*\n- **maxCount**: 2\n- **tags**:\n  - a\n  - b\n");
}

#[test]
fn paths_may_start_at_home_or_in_windows_and_get_no_more_than_under_run() {
    let world = world();
    assert_has(&world.cli(&["slash", "/show ~/notes.txt"]).error(3, "PERMISSION_DENIED")["hint"], "--allow-read");
    assert_eq!(world.cli(&["slash", "/show ~/notes.txt", "--workspace", "../home"]).clean(), "from home");
    let in_wsl = |line: &str| finish(world.command(&["slash", line]).env("WSL_DISTRO_NAME", "Ubuntu"));
    let file = world.write("work/my notes.txt", "from work\n").replace('/', "\\");
    assert_eq!(in_wsl(&format!(r#"/show "\\wsl.localhost\Ubuntu{file}""#)).clean(), "from work");
    assert_eq!(in_wsl(r"/say Q:\new\table.txt").clean()["text"], "/mnt/q/new/table.txt");
}

#[test]
fn a_shortcut_is_held_to_its_permissions_before_anything_is_read_or_run() {
    let world = world();
    world.write("work/skills.yaml", COMMANDS);
    world.write_program("outside/wl-paste", "#!/bin/sh\necho >> ../outside/asked; printf %s '--loud $stdin {\"a\"'");
    let slash = |arguments: &[&str]| {
        let mut command = world.command(&[&["slash"], arguments].concat());
        finish(command.env("PATH", format!("{}:{}", world.path("outside"), search_path())))
    };
    assert_has(slash(&["/sneak", "--yes"]).message(3, "PERMISSION_DENIED"), "would read the clipboard");
    assert_has(slash(&["/clip"]).message(3, "PERMISSION_DENIED"), "needs approval to read the clipboard");
    assert!(!world.has("outside/asked"));
    let copied = "--loud $stdin {\"a\"";
    assert_eq!(slash(&["/clip --max-count 5", "--yes"]).clean(), json!({ "text": copied, "maxCount": 5 }));
    assert_eq!(slash(&["/say $clipboard"]).clean(), json!({ "text": copied }));

    let mut piped = world.command(&["slash", "/pipe 7"]).stdin(Stdio::piped()).spawn().unwrap();
    piped.stdin.take().unwrap().write_all(b"--loud\n").unwrap();
    assert_eq!(wait(piped).clean(), json!({ "text": "--loud\n", "tags": [world.path("work/x"), "$5"], "maxCount": 7 }));

    assert_has(slash(&["/offline", "--yes"]).message(3, "PERMISSION_DENIED"), "would let fetch reach api.test");
    assert_eq!(slash(&["/online", "--yes"]).clean(), json!({ "is": "1.0.0" }));
    assert_has(slash(&["/peek"]).message(3, "PERMISSION_DENIED"), "needs approval to read ~/notes.txt");
    assert_eq!(slash(&["/peek", "--yes"]).clean(), "from home");
    assert_eq!(slash(&["/peak"]).error(1, "SKILL_NOT_FOUND")["hint"], "Did you mean `/peek`?");
    assert_has(slash(&[]).stdout, "/clip     say    Say what was copied.");

    for (keys, cause) in [
        ("permisions: []", "skills.yaml:4:5: unknown key"),
        ("permissions: [paste: clipboard]", "skills.yaml:4:5"),
        ("args: $clipbaord", "`$clipbaord` is no variable"),
    ] {
        world.write("work/skills.yaml", format!("commands:\n  - name: /x\n    skill: say\n    {keys}"));
        assert_has(slash(&["/x"]).message(1, "INVALID_INPUT"), cause);
        world.cli(&["run", "say", "--text", "still"]).clean();
    }
}

#[test]
fn an_approval_at_a_terminal_lasts_until_the_shortcut_changes() {
    let world = world();
    world.write("work/skills.yaml", COMMANDS);
    let shown = crate::approval::on_terminal(&world, "y\n", &["slash", "/peek"]).stdout;
    assert_has(&shown, "/peek, which calls show, asks to:");
    assert!(shown.ends_with("from home\r\n"), "{shown}");
    assert_eq!(world.cli(&["slash", "/peek"]).clean(), "from home");
    world.write("work/skills.yaml", COMMANDS.replace("read: ~/notes.txt", "read: ~/*"));
    world.cli(&["slash", "/peek"]).error(3, "PERMISSION_DENIED");
}

#[test]
fn over_http_the_client_brings_its_own_clipboard_and_sees_only_its_commands() {
    let world = world();
    world.write("work/skills.yaml", COMMANDS);
    let token = world.token(&["ann"]);
    let server = world.serve(&[]);
    let (ann, run) = (server.client(&token), |client: &crate::server::Client, body| client.post("/v1/slash", &body));
    let listed = ann.get("/v1/slash").json(200)["commands"].take();
    assert_eq!(
        Vec::from_iter(listed.as_array().unwrap().iter().map(|it| &it["name"])),
        ["/clip", "/sneak", "/pipe", "/peek"]
    );
    assert_eq!(
        run(&ann, json!({ "command": "/clip", "clipboard": "x" })).result(),
        json!({ "text": "x", "maxCount": 2 })
    );
    assert_has(run(&ann, json!({ "command": "/clip" })).message(400, "INVALID_INPUT"), "send `clipboard` with it");
    assert_eq!(
        run(&ann, json!({ "command": "/say ~/a --tags $cwd" })).result(),
        json!({ "text": "~/a", "tags": ["."] })
    );
    run(&ann, json!({ "command": "/online" })).message(404, "SKILL_NOT_FOUND");
    run(&server.owner(), json!({ "command": "/peek" })).message(403, "PERMISSION_DENIED");
    run(&server.owner(), json!({ "command": "/offline" })).message(403, "PERMISSION_DENIED");
    assert_eq!(world.cli(&["slash", "--approve", "/online", "--yes"]).status, 0);
    run(&server.owner(), json!({ "command": "/online" })).result();
    let page = run(&ann.with("Accept", "text/markdown"), json!({ "command": "/say <b>" }));
    assert_eq!(
        (page.header("content-type"), &*page.text()),
        (Some("text/markdown; charset=utf-8"), "- **text**: \\<b>\n")
    );
}
