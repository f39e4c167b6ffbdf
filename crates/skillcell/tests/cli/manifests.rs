//! `validate` and `inspect`, and what they say of a faulty manifest.

use crate::support::*;

#[test]
fn a_mistake_has_its_file_line_and_fix() {
    let world = World::new();
    world.write("skill/main.py", "");
    world.write("skill/windows.sh", "#!/bin/sh\r\necho 1\r\n");
    world.write("outside/schema.json", "{}");
    world.link("skill/linked.json", "../outside/schema.json");
    // The keys start on line 4, or on line 3 with their own input schema.
    for (keys, line, cause, fix) in [
        ("timeoutMS: 5", 4, "unknown key `timeoutMS`", "`timeoutMs`"),
        ("sandbox:\n  allowedReadPath: [a]", 5, "unknown key `sandbox.allowedReadPath`", "`allowedReadPaths`"),
        ("allowedCommands: [git]", 4, "unknown key", "`sandbox.allowedCommands`"),
        ("colour: red", 4, "unknown key `colour`", "`x-colour`"),
        ("type: plugin", 4, "`type` cannot be \"plugin\"", "`action`, `validator`, `transformer`"),
        ("timeoutMs: 5s", 4, "cannot be \"5s\"", "whole number"),
        ("memoryMb: 0", 4, "cannot be 0", "whole number"),
        ("sandbox:\n  allowedCommands: git", 5, "cannot be \"git\"", "a list"),
        ("sandbox:\n  allowedCommands:\n    - git\n    - /bin/rm", 7, "`/bin/rm` is not valid", "just its name"),
        ("runtime: ruby", 4, "unknown runtime", "`python`"),
        ("runtime: node", 1, "is a python program", "`runtime: python`"),
        ("entryPoint: absent.py", 4, "does not exist", "in the skill's folder"),
        ("entryPoint: ../outside/schema.json", 4, "outside the skill's folder", "in the skill's folder"),
        ("entryPoint: windows.sh", 4, "Windows line endings", "LF"),
        ("sideEffects: false\nsandbox: {allowedWritePaths: [out]}", 4, "leave that out", "`file-write`"),
        ("command: [main.py, '{{ .absent }}']", 4, "no field `absent`", "`properties`"),
        ("command: [main.py, '{{ name }}']", 4, "not a valid template", "{{ .name }}"),
        ("description: Flags: --all", 4, "mapping values", "quote"),
        ("name: twice", 4, "duplicate", "YAML"),
        ("inputSchema: {type: string}", 3, "must describe an object", "`type: object`"),
        ("inputSchema:\n  properties:\n    a:\n      type: text", 6, "invalid schema", "`string`"),
        (
            "inputSchema:\n  properties:\n    a: {format: path, x-access: all}",
            5,
            "`x-access` cannot be",
            "`read` or `write`",
        ),
        ("inputSchema: linked.json", 3, "outside the skill's folder", "inline"),
        (
            "inputSchema:\n  properties:\n    a: {$ref: ../outside/schema.json}",
            5,
            "outside the skill's folder",
            "`$ref`",
        ),
        ("inputSchema:\n  $ref: linked.json", 4, "outside the skill's folder", "`$ref`"),
        ("inputSchema:\n  $ref: 'http://127.0.0.1:1/a.json'", 4, "outside the skill's folder", "`$ref`"),
    ] {
        let error = world.manifest(keys).cli(&["validate", "../skill", "--json"]).error(1, "INVALID_MANIFEST");
        assert_has(&error["message"], &format!("{}:{line}:", world.path("skill/skill.yaml")));
        assert_has(error["message"].as_str().unwrap(), cause);
        assert_has(error["hint"].as_str().unwrap(), fix);
    }
}

#[test]
fn mistakes_in_json_files_have_their_lines_too() {
    let world = World::new();
    world.write("skill/main.py", "");
    world.write("skill/bad.json", "{\n\"required\": true}");
    for (manifest, at, cause) in [
        ("{\"name\": \"a\",\n\"version\": \"1.0\", \"inputSchema\": {}}", "skill.json:2:1", "full semantic version"),
        ("{\"name\": \"A b\", \"version\": \"1.0.0\", \"inputSchema\": {}}", "skill.json:1:2", "not a valid name"),
        ("{\"name\": \"a\", \"inputSchema\": {}}", "skill.json:1:1", "`version` is missing"),
        ("{\"name\": \"a\",\n}", "skill.json:2:1", "trailing comma"),
        ("{\"name\": \"a\",\n\"name\": \"b\"}", "skill.json:2:1", "given twice"),
        ("{\"name\": \"a\", \"version\": \"1.0.0\", \"inputSchema\": \"bad.json\"}", "bad.json:2:1", "invalid schema"),
    ] {
        world.write("skill/skill.json", manifest);
        let ran = world.cli(&["validate", "../skill"]);
        assert_eq!((ran.status, ran.stdout.as_str()), (1, ""));
        for part in [at, cause, " | ", "\nhint: "] {
            assert_has(&ran.stderr, part);
        }
    }
}

#[test]
fn a_serving_key_that_cannot_work_is_refused_at_its_line() {
    let world = World::new();
    for (keys, cause, fix) in [
        ("reuse: true", "`reuse` needs a handler", "protocol: handler"),
        ("sandbox: {cacheKey: a}", "`sandbox.cacheKey` needs a handler", "protocol: handler"),
        ("reuse: true\nwarm: false\nprotocol: handler", "`warm: false` forbids", "Keep one"),
        ("sandbox: {cacheKey: a}\nreuse: false", "set the same thing", "Keep one"),
        ("concurrency: 0", "`concurrency` cannot be 0", "from 1"),
        ("permissions: {network: true}", "`permissions` cannot be", "scopes that a caller must hold"),
        ("permissions: [read write]", "not a valid scope", "each scope by itself"),
        ("requiresAuth: admin", "`requiresAuth` cannot be", "a list of scopes"),
        ("retry: 3", "`retry` cannot be 3", "{attempts: 3"),
        ("retry: {atempts: 3}", "unknown key `retry.atempts`", "`attempts`?"),
        ("retry: {attempts: 11}", "limit of 10", "Lower"),
        ("retry: {backoffMs: 1s}", "`retry.backoffMs` cannot be", "no unit"),
        ("fallback: sample", "names the skill itself", "`retry`"),
        ("fallback: ../other", "not a skill's name", "name@1.x"),
        ("fallback: {words: 0}", "`fallback` cannot be", "{result:"),
        ("fallback: {result: 1}\noutputSchema: {type: string}", "does not fit", "outputSchema"),
        ("cacheTtlMs: 5m", "`cacheTtlMs` cannot be", "no unit"),
        ("cacheTtlMs: 1\nsideEffects: true", "side effects", "Remove"),
        ("cacheTtlMs: 1\nsandbox: {allowedReadPaths: [a]}", "files that the skill reads", "Remove"),
    ] {
        let error = world.python(keys, "").run(&[]).error(1, "INVALID_MANIFEST");
        assert_has(&error["message"], "skill.yaml:5:");
        assert_has(&error["message"], cause);
        assert_has(&error["hint"], fix);
    }
    world
        .python("cacheTtlMs: 1\ninputSchema: {properties: {a: {format: path}}}", "")
        .run(&[])
        .error(1, "INVALID_MANIFEST");
}

#[test]
fn keys_that_ask_for_nothing_are_taken() {
    let world = World::new();
    world.python("reuse: false\nx-note: 1\nsandbox: {allowedNetwork: [], x-why: 2}", "reply(0)").run(&[]).clean();
}

#[test]
fn a_manifest_reads_the_same_as_windows_saves_it() {
    let world = World::new();
    world.python("description: |\n  Zähle\n  Wörter\ntags: [no, on]", "");
    let inspect = || world.cli(&["inspect", "../skill", "--json"]).json();
    let clean = inspect();
    assert_eq!(clean["contract"]["tags"], json!(["no", "on"]));
    let text = format!("\u{feff}{}", world.read("skill/skill.yaml").replace('\n', "\r\n"));
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        world.write("skill/skill.yaml", bytes);
        assert_eq!(inspect(), clean);
    }
}

#[test]
fn a_hostile_manifest_is_refused_quickly() {
    let world = World::new();
    let bomb: String =
        (1..30).map(|level| format!("x-{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    for keys in [format!("x-0: &a0 [0]\n{bomb}"), format!("x-deep: {}", "[".repeat(100_000)), "#".repeat(5 << 20)] {
        world.python(&keys, "").run(&[]).error(1, "INVALID_MANIFEST");
    }
    world.sh("rm ../skill/skill.yaml; mkfifo ../skill/skill.yaml");
    assert_has(world.run(&[]).message(1, "INVALID_MANIFEST"), "not a regular file");
}

#[test]
fn the_entry_point_defaults_to_the_only_one_present() {
    let world = World::new();
    assert_has(world.manifest("").run(&[]).message(1, "INVALID_MANIFEST"), "no entry point");
    world.write("skill/index.mjs", "console.log(1)");
    assert_eq!(world.run(&[]).clean(), 1);
    world.write("skill/main.py", "");
    assert_has(world.run(&[]).message(1, "INVALID_MANIFEST"), "index.mjs, main.py");
}

#[test]
fn a_missing_skill_is_named() {
    let world = World::new();
    world.write("work/local/x", "");
    for (skill, advice) in [
        ("./absent", "skill.yaml"),
        ("../outside", "skill.yaml"),
        ("local", "./local"),
        ("git-diff-stat", "`git-diff-stats`"),
    ] {
        assert_has(&world.cli(&["run", skill]).error(1, "SKILL_NOT_FOUND")["hint"], advice);
    }
    world.cli(&["run", "git-diff-stats@2"]).error(1, "SKILL_NOT_FOUND");
    assert_eq!(world.cli(&["validate", "git-diff-stats@1.x"]).status, 0);
}

#[test]
fn validate_checks_an_input_and_runs_nothing() {
    let world = World::new();
    world.python("runtime: python>=99\ninputSchema: {required: [a]}", "");
    assert_eq!(
        world.cli(&["validate", "../skill", "--input", r#"{"a": 1}"#]).stdout,
        "sample 1.0.0 is valid, and so is the input\n"
    );
    world.cli(&["validate", "../skill", "--input", "{}", "--json"]).error(1, "INVALID_INPUT");
    assert!(!world.has("state"));
}

#[test]
fn inspect_shows_the_resolved_contract_and_rules() {
    let world = World::new();
    let hidden = world.write("work/.env", "");
    world.python(&format!("{PATHS}\nsandbox: {{allowedReadPaths: [.], allowedCommands: [seq], env: [TOKEN]}}"), "");
    let report = world.cli(&["inspect", "../skill", "--json"]).json();
    for (key, value) in [
        ("runtime", json!("python")),
        ("protocol", json!("stdio")),
        ("timeoutMs", json!(15000)),
        ("memoryMb", json!(512)),
        ("sideEffects", json!(["file-write"])),
    ] {
        assert_eq!(report["contract"][key], value);
    }
    assert_eq!(report["sandbox"]["needsApproval"], json!([{ "kind": "env", "target": "TOKEN" }]));
    let text = world.cli(&["inspect", "../skill"]).stdout;
    for part in
        [&format!("hidden  {hidden}"), "run     /usr/bin/seq", "--out <path>", "--allow-env  TOKEN", "scratch  /tmp"]
    {
        assert_has(&text, part);
    }
}

#[test]
fn a_no_break_space_is_named_with_its_line() {
    let world = World::new();
    world.write("skill/skill.yaml", "name:\u{a0}sample\nversion: 1.0.0\n");
    assert_has(world.cli(&["validate", "../skill"]).stderr, "Line 1 has a no-break space");
}

#[test]
fn a_command_that_starts_with_a_missing_module_is_invalid() {
    let world = World::new();
    world.write("skill/skill.yaml", "name: a\nversion: 1.0.0\ninputSchema: {type: object}\ncommand: [skill.wasm]");
    assert_has(world.cli(&["run", "../skill"]).message(1, "INVALID_MANIFEST"), "skill.wasm");
}
