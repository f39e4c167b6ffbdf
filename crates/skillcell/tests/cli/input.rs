//! The ways to give `run` its input.

use crate::support::*;

const ECHO: &str = "sandbox: {allowedCommands: [cat]}";
const TYPED: &str = "description: Echoes.
inputSchema:
  type: object
  properties:
    text: {type: string, description: What to say.}
    maxCount: {type: integer}
    dry_mode: {type: boolean}
    sizes: {type: array, items: {type: number}}
    names: {type: array, items: {type: string}}
    options: {type: object}
    input: {type: string}
    any: {}";

fn echo(keys: &str) -> World {
    let world = World::new();
    world.shell(&format!("{ECHO}\n{keys}"), "cat");
    world
}

#[test]
fn input_comes_inline_from_a_file_or_from_a_pipe() {
    let (world, input) = (echo(""), r#"{"text": "héllo"}"#);
    world.write("work/input.json", input);
    for ran in [
        world.run(&["--input", input]),
        world.run(&["--input=input.json"]),
        world.run_piped(&["--input", "-"], input),
        world.run_piped(&[], input),
    ] {
        assert_eq!(ran.clean(), json!({ "text": "héllo" }));
    }
    assert_eq!(world.run_piped(&[], "\n").clean(), json!({}));
}

#[test]
fn input_reads_the_same_as_windows_saves_it() {
    let (world, text) = (echo(""), "\u{feff}{\r\n\t\"text\": \"héllo\"\r\n}\r\n");
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        world.write("work/input.json", &bytes);
        assert_eq!(world.run(&["--input", "input.json"]).clean(), json!({ "text": "héllo" }));
        assert_eq!(world.run_piped(&[], &bytes).clean(), json!({ "text": "héllo" }));
    }
}

#[test]
fn bad_input_is_named() {
    let world = echo("");
    let deep = |levels| format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels));
    for (input, cause) in [
        (b"{\n\"a\": }".to_vec(), "line 2 column 6"),
        (b"[1]".to_vec(), "must be a JSON object"),
        (b"{\"a\":\n\"h\xe9\"}".to_vec(), "line 2 is not valid UTF-8"),
        (deep(128).into(), "limit of 127 levels"),
    ] {
        assert_has(world.run_piped(&[], input).message(1, "INVALID_INPUT"), cause);
    }
    assert_eq!(world.run_piped(&[], deep(127)).status, 0);
    assert_has(
        world.run(&["--input", "absent.json"]).message(1, "INVALID_INPUT"),
        "cannot open the input file `absent.json`",
    );
    assert_has(world.run(&["--input", "/dev/zero"]).message(2, "RESOURCE_EXHAUSTED"), "limit of 64 MiB");
}

#[test]
fn forty_megabytes_go_in_and_come_out() {
    let world = echo("inputSchema: {properties: {text: {type: string}, short: {maxLength: 1}}}");
    let text = "x".repeat(40 << 20);
    assert!(world.run_piped(&[], json!({ "text": text }).to_string()).result()["text"] == text);
    let refused = world.run_piped(&[], json!({ "short": text }).to_string());
    refused.error(1, "INVALID_INPUT");
    assert!(refused.stdout.len() < 2000);
}

#[test]
fn a_skill_may_ignore_its_input() {
    let world = World::new();
    assert_eq!(world.shell("", "echo 1").run_piped(&[], json!({ "text": "x".repeat(1 << 20) }).to_string()).clean(), 1);
}

#[test]
fn field_flags_are_typed_by_the_schema() {
    let world = echo(TYPED);
    for (flags, expected) in [
        ("--text 007 --maxCount -3", json!({ "text": "007", "maxCount": -3 })),
        ("--text=--yes --max-count=4 --dry-mode", json!({ "text": "--yes", "maxCount": 4, "dry_mode": true })),
        ("--text -y --no-dry-mode", json!({ "text": "-y", "dry_mode": false })),
        (
            "--dry_mode false --sizes 1 --sizes [2.5,3] --names 1",
            json!({ "dry_mode": false, "sizes": [1, 2.5, 3], "names": ["1"] }),
        ),
        (r#"--options {"a":1} --any 5"#, json!({ "options": { "a": 1 }, "any": 5 })),
        (r#"--text b --input {"text":"a","any":1} -- --input c"#, json!({ "text": "b", "any": 1, "input": "c" })),
    ] {
        assert_eq!(world.run(&flags.split(' ').collect::<Vec<_>>()).clean(), expected, "{flags}");
    }
    assert_has(world.run(&["--max-count", "many"]).message(1, "INVALID_INPUT"), r#""many" is not of type "integer""#);
}

#[test]
fn usage_mistakes_exit_64() {
    let world = echo(TYPED);
    for (flags, cause) in [
        ("--txet a", "did you mean `--text`?"),
        ("--text", "needs a value"),
        ("--text a --text b", "given twice"),
        ("stray", "unexpected `stray`"),
        ("--timeout 5", "unit"),
        ("--allow-env A=b", "only the name"),
        ("--allow-all yes", "neither an option nor a field"),
        ("--allow-net https://example.com", "no scheme"),
    ] {
        let ran = world.run(&flags.split(' ').collect::<Vec<_>>());
        assert_eq!((ran.status, ran.stdout.as_str()), (64, ""), "{flags}");
        assert_has(ran.stderr, cause);
    }
    for arguments in [&[][..], &["run"], &["frobnicate"]] {
        assert_eq!(world.cli(arguments).status, 64);
    }
}

#[test]
fn help_lists_the_skills_fields() {
    let world = echo(TYPED);
    let help = world.run(&["--help"]);
    assert_eq!(help.status, 0);
    for part in [
        "sample 1.0.0: Echoes.",
        "--text <string>",
        "What to say.",
        "--max-count <integer>",
        "--sizes <number>...",
        "--allow-read",
    ] {
        assert_has(&help.stdout, part);
    }
    assert_has(world.cli(&["run", "--help"]).stdout, "--dry-run");
}

#[test]
fn a_dry_run_shows_the_call_and_runs_nothing() {
    let world = World::new();
    let file = world.write("work/a", "");
    world.python(&format!("{PATHS}\n    top: {{default: 3}}\nsandbox: {{allowedWritePaths: [.]}}"), "write('ran')");
    let before = world.snapshot();
    let plan = world.run(&["--dry-run", "--file", &file]).json()["dryRun"].take();
    assert_eq!(plan["input"], json!({ "file": file, "top": 3 }));
    assert_eq!(plan["needsApproval"], json!([{ "kind": "write", "target": world.path("work") }]));
    assert!(plan["paths"].as_array().unwrap().contains(&json!({ "path": world.path("work"), "access": "write" })));
    assert_eq!(world.snapshot(), before);
    world.run(&["--dry-run", "--file", "../outside"]).error(3, "PERMISSION_DENIED");
}

#[test]
fn a_missing_field_points_to_the_skills_help() {
    let world = World::new();
    world.python("inputSchema: {type: object, required: [text]}", "reply(0)");
    assert_has(&world.run(&[]).error(1, "INVALID_INPUT")["hint"], "`skillcell run ../skill --help`");
}

#[test]
fn a_field_that_may_be_a_boolean_or_an_object_takes_a_value() {
    let world = World::new();
    world.python("inputSchema: {type: object, properties: {rule: {type: [object, boolean]}}}", "reply(input['rule'])");
    assert_eq!(["{}", "true"].map(|value| world.run(&["--rule", value]).clean()), [json!({}), json!(true)]);
}
