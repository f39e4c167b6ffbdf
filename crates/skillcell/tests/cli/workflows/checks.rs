//! What is refused before any step runs.

use super::*;

fn typed_world() -> World {
    let world = world();
    let user = "outputSchema:
  type: object
  properties:
    user: {$ref: '#/$defs/user'}
    tags: {type: array, items: {type: string}}
    level: {enum: [low, high]}
    count: {type: integer}
  $defs: {user: {type: object, properties: {email: {type: string}}}}";
    script(&world, "find", user, r#"echo '{"user": {"email": "a@b.c"}, "tags": ["x"], "level": "low", "count": 2}'"#);
    let mail = "inputSchema:
  type: object
  properties: {to: {type: string}, copies: {type: integer, minimum: 1}, ids: {type: array, items: {type: number}}}
  required: [to]
  additionalProperties: false";
    script(&world, "mail", mail, r#"printf %s "$input""#);
    world
}

#[test]
fn a_mistake_is_an_error_with_its_line_and_nothing_runs() {
    let world = typed_world();
    let start = "inputSchema: {type: object, properties: {topic: {type: string}}}
steps:
  - {name: first, skill: note}
  - {name: find, skill: find, output: found}
  - name: last
    skill: mail";
    for (keys, line, cause) in [
        ("input: '{{ .found.user.emial }}'", 8, "`.found.user` has no field `emial` | Did you mean `email`?"),
        ("input: 'to {{ .fuond.count }}'", 8, "neither a field of the input nor an output | Did you mean `found`?"),
        ("input: '{{ .found.tags.first }}'", 8, "`.found.tags` is a list, which has no `first`"),
        ("input: '{{ .found.count }}'", 8, "for `to` of mail, `.found.count` is a number, where a string is needed"),
        ("input: '{{ .found.user }}'", 8, "has no field `to`, which is required"),
        ("input:\n      to: a\n      copys: 1", 10, "mail has no field `copys` | Did you mean `copies`?"),
        ("input:\n      to: a\n      copies: 0", 10, "0 is less than the minimum of 1"),
        ("input: {to: a, copies: ' {{ .found.count }}'}", 8, "it is a string, where a number is needed"),
        ("input: {to: a, ids: '{{ .found.tags }}'}", 8, "has an item that is a string"),
        ("input: {copies: 1}", 8, "mail requires `to`"),
        ("input: a\n    if: .found.level == 'hihg'", 9, r#"it is never "hihg" | It is one of ["low","high"]"#),
        ("input: a\n    if: .found.count == '2'", 9, "compares a number with a string"),
        ("input: a\n    if: '{{ .found.count }} > 1'", 9, "always true"),
        ("input: a\n    for_each: .found.count", 9, "where a list is needed"),
        ("input: '{{ .item.name }}'\n    for_each: .found.tags", 8, "`.item` is a string"),
        ("input: '{{ .sent.to }}'\n    output: sent", 8, "a cycle: `last` waits for `last`"),
        ("input: a\n    output: topic", 9, "both an output and a field of the input"),
        ("input: a\n    output: found", 9, "two steps have the output `found`"),
        ("input: a\n    after: [frist]", 9, "Did you mean `first`?"),
        ("input: a\n    foreach: []", 9, "Did you mean `for_each`?"),
        ("input: a\n    on_failure: ignore", 9, "no way to handle a failure"),
        ("input: '{{ found }}'", 8, "a reference that starts with `.`"),
        ("input: {{ .topic }}", 8, "quote"),
        ("input: a\nresult: '{{ .found.cuont }}'", 9, "Did you mean `count`?"),
        ("input: a\noutputSchema: {required: [sent]}", 9, "the output schema requires `sent`"),
        ("input: a\nsandbox: {env: [HOME]}", 9, "a workflow has no `sandbox`"),
        ("input: a\nsideEffects: false", 4, "declares no side effects"),
    ] {
        let error = world.flow(&format!("{start}\n    {keys}")).run_flow(&[]).error(1, "INVALID_MANIFEST");
        let text = format!("{} | {}", error["message"].as_str().unwrap(), error["hint"].as_str().unwrap());
        assert_has(&text, &format!("flow.yaml:{line}:"));
        assert_has(&text, cause);
    }
    assert_has(world.cli(&["validate", FLOW]).stderr, "flow.yaml:4:");
    assert_eq!((world.notes().len(), world.journals()), (0, 0));
    world.flow(&format!("{start}\n    input: '{{{{ .found.user.emial }}}}'"));
    for command in ["lint", "pack"] {
        let Ran { stdout, stderr, .. } = world.cli(&[command, FLOW]);
        assert_has(stdout + &stderr, "has no field `emial`");
    }

    world.flow(&format!("{start}\n    input: '{{{{ .found.user.email }}}}'\n    output: sent"));
    assert_eq!(world.cli(&["validate", FLOW]).stdout, "flow 0.0.0 is valid\n");
    assert_eq!(world.run_flow(&[]).outputs()["sent"], json!({ "to": "a@b.c" }));
    assert_eq!(world.notes().len(), 1);
}

#[test]
fn cycles_missing_skills_and_missing_approval_stop_it_at_the_start() {
    let world = typed_world();
    world.flow(
        "steps:
  - {name: free, skill: note}
  - {name: a, skill: echo, input: {x: '{{ .c }}'}, output: a}
  - {name: b, skill: echo, input: {x: '{{ .a }}'}, output: b}
  - {name: c, skill: echo, after: [b], output: c}",
    );
    let message = world.run_flow(&[]).message(1, "INVALID_MANIFEST");
    assert_has(&message, "flow.yaml:4:");
    assert_has(&message, "`a` waits for `c`, which waits for `b`, which waits for `a`");

    world.write("skills/other.yaml", "name: other\nsteps:\n  - {name: back, skill: flow}\n");
    world.flow("steps:\n  - {name: a, skill: note}\n  - {name: b, skill: other}");
    assert_has(
        world.run_flow(&[]).message(1, "INVALID_MANIFEST"),
        "other.yaml:3:18: a cycle: flow comes to call itself",
    );
    world.flow("steps:\n  - {name: a, skill: note}\n  - {name: b, skill: nowhere}");
    assert_has(world.run_flow(&[]).message(1, "SKILL_NOT_FOUND"), "flow.yaml:4:15: no skill is called `nowhere`");

    world.flow("steps:\n  - {name: a, skill: echo}\n  - {name: b, skill: ./note, after: [a]}");
    let before = world.audit().len();
    let error = world.cli(&["run", FLOW]).error(3, "PERMISSION_DENIED");
    assert_has(&error["message"], "note needs approval to write");
    assert_eq!(error["hint"], "skillcell run ../skills/flow.yaml --yes");
    assert_eq!((world.audit().len() - before, world.notes().len()), (1, 0));
    assert_eq!(world.cli(&["grant", FLOW, "--allow-env", "HOME"]).status, 1);
    assert_eq!(world.cli(&["grant", FLOW, "--yes"]).status, 0);
    assert_eq!(world.cli(&["run", FLOW]).steps(), ["a succeeded", "b succeeded"]);
}

#[test]
fn without_a_schema_the_input_is_what_the_templates_read() {
    let world = typed_world();
    world.flow(
        "steps:
  - {name: first, skill: note}
  - {name: mail, skill: mail, input: {to: '{{ .ticket.user.email }}', copies: '{{ .copies ?? 1 }}'}, output: letter}",
    );
    assert_has(world.run_flow(&["--input", r#"{"ticket": {"user": {}}}"#]).message(1, "INVALID_INPUT"), "email");
    let wrong = world.run_flow(&["--ticket", r#"{"user": {"email": 7}}"#]).message(1, "INVALID_INPUT");
    assert_has(wrong, "`.ticket.user.email` is a number");
    assert_eq!(world.notes().len(), 0);
    let outputs = world.run_flow(&["--ticket", r#"{"user": {"email": "a@b.c"}}"#]).outputs();
    assert_eq!(outputs, json!({ "letter": { "to": "a@b.c", "copies": 1 } }));
    let sound = world.read("skills/flow.yaml");
    for slip in [".lettre", ".LETTER", ".mail.to"] {
        world.write("skills/flow.yaml", format!("{sound}  - {{name: last, skill: echo, if: {slip}}}"));
        assert_has(&world.run_flow(&[]).error(1, "INVALID_MANIFEST")["hint"], "Did you mean `.letter`?");
    }
}

#[test]
fn inspect_draws_the_graph_and_a_dry_run_runs_nothing() {
    let world = world();
    world.flow(
        "steps:
  - {name: send, skill: note, input: {l: '{{ .left }}', r: '{{ .right }}', s: '{{ .start }}'}}
  - {name: start, skill: echo, output: start}
  - {name: left, skill: echo, input: '{{ .start }}', output: left, if: .start.ok}
  - {name: right, skill: echo, input: '{{ .start }}', output: right, on_failure: {skill: fail}}",
    );
    let shown = world.cli(&["inspect", FLOW]).stdout;
    let graph = "Steps
  ●       start  echo → .start
  ├─●     left   echo → .left   if: .start.ok
  ├─│─●   right  echo → .right  on_failure: fail
  ●─┴─╯   send   note
";
    assert_has(&shown, graph);
    assert_has(&shown, "note 1.0.0  write notes (needs approval)");
    let planned = world.cli(&["run", FLOW, "--dry-run"]).json();
    assert_eq!(planned["dryRun"]["graph"][0]["after"], json!(["start", "left", "right"]));
    assert_eq!(world.cli(&["inspect", FLOW, "--json"]).json()["graph"], planned["dryRun"]["graph"]);
    assert!(!world.has("state/audit.jsonl"));
}
