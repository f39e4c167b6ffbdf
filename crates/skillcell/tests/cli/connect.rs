//! `connect`, on settings files as agents and people write them.

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;

use crate::support::*;

const CLAUDE: &str = "home/.claude.json";
const CURSOR: &str = "home/.cursor/mcp.json";
const VSCODE: &str = "home/.config/Code/User/mcp.json";
const CODEX: &str = "home/.codex/config.toml";
const GAPS: &[&str] = &["", " ", "\n", "\r\n\t", "// ,\n", "/* , */", "/*\n*/"];
const URL: &str = "https://skills.example.com/mcp";

impl World {
    #[track_caller]
    fn connect(&self, arguments: &[&str]) -> String {
        let ran = finish(self.command(&[&["connect"], arguments].concat()).env("SKILLCELL_TOKEN", "canary"));
        assert_eq!(ran.status, 0, "{}", ran.stderr);
        ran.stdout
    }

    /// As a reader other than the one that edited it sees it, where the format allows.
    fn settings(&self, file: &str) -> Value {
        if file == CODEX {
            let read = "import json, sys, tomllib\ntext = open(sys.argv[1], encoding=\"utf-8-sig\").read()\n\
                print(json.dumps(tomllib.loads(text)))";
            return serde_json::from_str(&self.sh(&format!("python3 -c '{read}' ../{file}"))).unwrap();
        }
        let strict = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
        jsonc_parser::parse_to_ast(&self.read(file), &Default::default(), &strict).unwrap().value.unwrap().into()
    }
}

/// Whether `after` is `before` with one piece put in.
fn only_adds(before: &str, after: &str) -> bool {
    let same = before.bytes().zip(after.bytes()).take_while(|(old, new)| old == new).count();
    after.len() > before.len() && after.as_bytes().ends_with(&before.as_bytes()[same..])
}

#[test]
fn each_agent_gets_an_entry_in_its_own_form() {
    let world = World::new();
    let (command, folder) = (program().canonicalize().unwrap(), world.path("skill"));
    let bearer = |variable: &str| json!({ "Authorization": format!("Bearer ${{{variable}}}") });
    for (client, file, section, remote) in [
        ("claude", CLAUDE, "mcpServers", json!({ "type": "http", "url": URL, "headers": bearer("SKILLCELL_TOKEN") })),
        ("cursor", CURSOR, "mcpServers", json!({ "url": URL, "headers": bearer("env:SKILLCELL_TOKEN") })),
        ("vscode", VSCODE, "servers", json!({ "type": "http", "url": URL, "headers": bearer("env:SKILLCELL_TOKEN") })),
        ("codex", CODEX, "mcp_servers", json!({ "url": URL, "bearer_token_env_var": "SKILLCELL_TOKEN" })),
    ] {
        assert_has(world.connect(&[client, "--remove"]), "is not in");
        assert!(!world.has(file));
        assert_has(world.connect(&[client, "../skill"]), &world.path(file));
        let mut local =
            json!({ "command": command, "args": ["mcp", folder], "env": { "SKILLCELL_HOME": world.path("state") } });
        if client != "codex" {
            local["type"] = "stdio".into();
        }
        assert_eq!(world.settings(file), json!({ section: { "skillcell": local } }));
        assert_has(world.connect(&[client, "../skill"]), "is already in");

        world.connect(&[client, "--url", "https://skills.example.com/"]);
        assert_eq!(world.settings(file), json!({ section: { "skillcell": remote } }));
        assert_has(world.connect(&[client, "--url", URL]), "is already in");
        assert!(!world.read(file).contains("canary"));
        world.connect(&[client, "--remove"]);
        assert!(!world.has(file));
    }
    for (client, variable, file) in [
        ("claude", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("vscode", "XDG_CONFIG_HOME", "Code/User/mcp.json"),
        ("codex", "CODEX_HOME", "config.toml"),
    ] {
        finish(world.command(&["connect", client]).env(variable, world.path("outside")));
        assert_has(world.read(&format!("outside/{file}")), "skillcell");
    }
}

#[test]
fn the_rest_of_the_file_stays_byte_for_byte() {
    let world = World::new();
    let samples = [
        ("vscode", VSCODE, "// mine\n{\n\t\"servers\": { // all\n\t\t/* a */ \"a\": {\"n\": 1.50}, // é\n\t},\n}"),
        ("vscode", VSCODE, "{\n    \"servers\": { // all\n        // a\n        \"a\": {}\n    }\n}\n"),
        (
            "claude",
            CLAUDE,
            r#"{"id":12345678901234567890123,"projects":{"/":{"mcpServers":{}}},"mcpServers":{"a":{}}}"#,
        ),
        ("codex", CODEX, "model='o3'  # mine\n\n[mcp_servers.a]\nargs = [\n  'x', # é\n]\n\n# next\n[tui]\nn = 0x10\n"),
        ("codex", CODEX, "a.x = 1\nb = '''\ntext'''\na.y = 2\n# the end\n"),
        ("codex", CODEX, "[mcp_servers]\na = { command = \"a\" }\n"),
    ];
    for (client, file, sample) in samples {
        for before in [sample.to_owned(), format!("\u{feff}{}", sample.replace('\n', "\r\n"))] {
            world.write(file, &before);
            world.connect(&[client]);
            let after = world.read(file);
            assert!(only_adds(&before, &after), "{after}");
            assert!(!before.contains('\r') || !after.replace("\r\n", "").contains('\n'), "{after:?}");
            assert_has(world.settings(file), "\"skillcell\":{");
            world.connect(&[client, "--url", URL]);
            world.connect(&[client, "--remove"]);
            assert_eq!(world.read(file), before);
        }
    }
    for (client, file, before) in [
        ("cursor", CURSOR, "{}"),
        ("cursor", CURSOR, "// only this"),
        ("cursor", CURSOR, "{\n  \"theme\": \"dark\"\n}\n"),
        ("codex", CODEX, "model = 'o3'"),
        ("codex", CODEX, "# only this"),
        ("codex", CODEX, "mcp_servers.a.command = 'a'\n"),
        ("codex", CODEX, "mcp_servers = { a = { command = 'a' } }\n"),
    ] {
        world.write(file, before);
        world.connect(&[client]);
        assert!(only_adds(before, &world.read(file)), "{}", world.read(file));
        assert_has(world.settings(file), "\"skillcell\":{");
    }
}

#[test]
fn what_the_user_added_to_the_entry_stays() {
    let world = World::new();
    world.write(CURSOR, r#"{"mcpServers": {"skillcell": {"command": "old", "env": {"A": "1"}, "disabled": true}}}"#);
    let entry = "[mcp_servers.skillcell]\ncommand = 'old'\ndisabled = true\n";
    world.write(CODEX, format!("# note\n{entry}[tui]\n[mcp_servers.skillcell.env]\nA = '1'\n"));
    for (client, file, section) in [("cursor", CURSOR, "mcpServers"), ("codex", CODEX, "mcp_servers")] {
        world.connect(&[client]);
        let entry = &world.settings(file)[section]["skillcell"];
        assert_eq!(
            [&entry["args"][0], &entry["env"]["A"], &entry["disabled"]],
            [&json!("mcp"), &json!("1"), &json!(true)]
        );
    }
    world.connect(&["codex", "--remove"]);
    assert_eq!(world.read(CODEX), "# note\n[tui]\n");
}

#[test]
fn a_linked_file_keeps_its_link_and_mode() {
    let world = World::new();
    world.write("outside/dotfiles/claude.json", "{}\n");
    world.chmod("outside/dotfiles/claude.json", 0o640);
    world.link(CLAUDE, "../outside/dotfiles/claude.json");
    world.link(CODEX, &world.path("outside/dotfiles/new.toml"));
    for (client, link, name, mode) in [("claude", CLAUDE, "claude.json", 0o640), ("codex", CODEX, "new.toml", 0o600)] {
        world.connect(&[client]);
        assert!(world.root.join(link).is_symlink());
        assert_has(world.read(&format!("outside/dotfiles/{name}")), "skillcell");
        assert_eq!(world.root.join(link).metadata().unwrap().permissions().mode() & 0o777, mode);
    }
    assert_eq!(world.sh("ls -A ../outside/dotfiles"), "claude.json\nnew.toml\n");
}

#[test]
fn a_malformed_file_or_request_changes_nothing() {
    let world = World::new();
    let deep = "[".repeat(100_000);
    for (client, file, contents, cause) in [
        ("cursor", CURSOR, b"{\n\"a\": 1\n\"b\": 2}".as_slice(), "line 2"),
        ("cursor", CURSOR, b"[]", "not a JSON object"),
        ("cursor", CURSOR, deep.as_bytes(), "depth"),
        ("cursor", CURSOR, br#"{"mcpServers": []}"#, "`mcpServers` is not an object"),
        ("cursor", CURSOR, br#"{"mcpServers": {}, "mcpServers": {}}"#, "`mcpServers` twice"),
        ("cursor", CURSOR, b"\xff\xfe{\0}\0", "not UTF-8"),
        ("codex", CODEX, b"a = 1\nkey = \"canary", "line 2"),
        ("codex", CODEX, b"mcp_servers = 1", "`mcp_servers` is not a table"),
    ] {
        world.write(file, contents);
        let before = world.snapshot();
        let ran = world.cli(&["connect", client]);
        assert_eq!(ran.status, 1, "{}", ran.stderr);
        assert_has(&ran.stderr, &world.path(file));
        assert_has(&ran.stderr, cause);
        assert!(!ran.stderr.contains("canary") && world.snapshot() == before);
    }
    world.write("work/${HOME}/x", "");
    for (arguments, status, cause) in [
        (&["--url", "https://me:canary@example.com"][..], 1, "no user, password or query"),
        (&["--url", "https://example.com/mcp?token=canary"], 1, "no user, password or query"),
        (&["--url", "example.com"], 1, "must look like"),
        (&["--url", "https://example.com/${SECRET}"], 1, "must look like"),
        (&["${HOME}"], 1, "as a variable"),
        (&["absent"], 64, "No such file"),
        (&[".", "--url", URL], 64, "cannot be used with"),
    ] {
        let ran = world.cli(&[&["connect", "claude"], arguments].concat());
        assert_eq!(ran.status, status, "{}", ran.stderr);
        assert_has(&ran.stderr, cause);
        assert!(!ran.stderr.contains("canary") && !world.has(CLAUDE));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_layout_of_json_keeps_its_other_servers_and_comments(
        gaps in prop::collection::vec(prop::sample::select(GAPS), 20),
        names in Just(vec!["a", "b", "skillcell"]).prop_shuffle(),
        count in 0..=3usize,
        trailing_comma: bool,
    ) {
        let mut members: Vec<_> = names[..count].iter().map(|name| format!("\"{name}\" : {{}}")).collect();
        members.extend((trailing_comma && count > 0).then(String::new));
        let plain = format!("{{ \"servers\" : {{ {} }} }} ", members.join(" , "));
        let before: String = plain.split(' ').zip(gaps.iter().cycle()).flat_map(|(token, gap)| [token, gap]).collect();
        let world = World::new();
        for arguments in [&["vscode"][..], &["vscode", "--remove"]] {
            world.write(VSCODE, &before);
            let mut expected = world.settings(VSCODE);
            world.connect(arguments);
            let mut found = world.settings(VSCODE);
            let ours = |settings: &mut Value| settings["servers"].as_object_mut().unwrap().shift_remove("skillcell");
            ours(&mut expected);
            let is_right = ours(&mut found).map(|entry| entry["args"][0] == "mcp");
            prop_assert_eq!(is_right, (arguments.len() == 1).then_some(true));
            prop_assert_eq!(found, expected);
            for comment in ["// ,", "/* , */"].into_iter().filter(|_| !before.contains("skillcell")) {
                prop_assert_eq!(world.read(VSCODE).matches(comment).count(), before.matches(comment).count());
            }
        }
    }
}
