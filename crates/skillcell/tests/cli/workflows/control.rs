//! Templates, order, conditions, lists and failures.

use super::*;

#[test]
fn values_keep_their_types_and_data_is_never_expanded() {
    let world = world();
    let steps = "steps:
  - {name: second, skill: echo, input: {all: '{{ .one }}', text: 'got {{ .one.n }} and {{ .one.text }}'}, output: two}
  - {name: first, skill: echo, input: {n: '{{ .n }}', text: '{{ .text }}', gone: '{{ .gone ?? .lost }}'}, output: one}";
    let input = r#"{"n": 18446744073709551615, "text": "{{ .secret }}", "secret": "hidden"}"#;
    let one = json!({ "n": u64::MAX, "text": "{{ .secret }}" });
    let two = json!({ "all": one, "text": "got 18446744073709551615 and {{ .secret }}" });
    assert_eq!(world.flow(steps).run_flow(&["--input", input]).outputs(), json!({ "one": one, "two": two }));
    let [first, second, flow] = &world.audit()[..] else { panic!("not three calls") };
    for step in [first, second] {
        assert_eq!(
            [&step["traceId"], &step["parentId"], &step["caller"]],
            ["traceId", "callId", "caller"].map(|it| &flow[it])
        );
    }
    world.flow(&format!("{steps}\nresult: ['{{{{ .two.all.n }}}}']"));
    assert_eq!(world.run_flow(&["--input", input]).outputs(), json!([u64::MAX]));
    assert_eq!(world.journals(), 0);
}

#[test]
fn independent_steps_run_at_once() {
    let world = world();
    // None can end until all have begun.
    let code = r#"echo "$input" >> notes/log
until [ "$(wc -l < notes/log)" -ge 5 ]; do sleep 0.02; done; echo "$input""#;
    script(
        &world,
        "meet",
        "timeoutMs: 60000\nsandbox: {allowedWritePaths: [notes], allowedCommands: [wc, sleep]}",
        code,
    );
    world.flow(
        "steps:
  - {name: a, skill: meet}
  - {name: b, skill: meet}
  - {name: each, skill: meet, for_each: [x, y, z], as: letter, input: {at: '{{ .index }}{{ .letter }}'}, output: all}",
    );
    assert_eq!(world.run_flow(&[]).outputs(), json!({ "all": [{ "at": "0x" }, { "at": "1y" }, { "at": "2z" }] }));
}

#[test]
fn a_skipped_step_takes_with_it_those_that_need_its_result() {
    let world = world();
    world.flow(
        "steps:
  - {name: big, skill: echo, if: '{{ .n > 5 }}', input: {is: big}, output: big}
  - {name: small, skill: echo, if: not .big, input: {is: small}, output: small}
  - {name: cheer, skill: echo, input: {for: '{{ .big.is }}'}, output: cheer}
  - {name: join, skill: echo, input: '{{ .big ?? .small }}', output: either}
  - {name: some, skill: echo, for_each: [1, 7, 9], if: .item > .n, input: {v: '{{ .item }}'}, output: above}
  - {name: none, skill: fail, for_each: '{{ .list ?? [] }}', output: none}
result: ['{{ .either.is }}', '{{ .cheer }}', '{{ .above }}', '{{ .none }}']",
    );
    let ran = world.run_flow(&["--n", "3"]);
    assert_eq!(ran.outputs(), json!(["small", null, [{ "v": 7 }, { "v": 9 }], []]));
    assert_eq!(ran.steps()[..2], ["big skipped", "cheer skipped"]);
    assert_eq!(world.run_flow(&["--n", "8"]).outputs(), json!(["big", { "for": "big" }, [{ "v": 9 }], []]));
    let many = json!({ "n": 9, "list": vec![0; 10_001] }).to_string();
    assert_has(world.run_flow(&["--input", &many]).message(2, "RESOURCE_EXHAUSTED"), "at most 10000 items");
}

#[test]
fn a_failure_stops_the_run_unless_the_step_says_otherwise() {
    let world = world();
    let with = |rule: &str| {
        let steps = format!(
            "steps:\n  - {{name: try, skill: fail, output: a, {rule}}}\n  - {{name: then, skill: echo, after: [try], output: b}}"
        );
        world.flow(&steps).run_flow(&[])
    };
    let stopped = with("retry: {attempts: 3}");
    assert_eq!(stopped.message(2, "BROKEN"), "step `try` failed: it broke");
    assert_eq!(stopped.steps(), ["try failed"]);
    assert_eq!(stopped.json()["error"]["hint"], "skillcell run ../skills/flow.yaml --yes --resume");
    assert_eq!(with("on_failure: continue").outputs(), json!({ "b": {} }));
    let replaced = with("on_failure: {skill: echo, input: {why: '{{ .error.code }}'}}");
    assert_eq!(replaced.outputs(), json!({ "a": { "why": "BROKEN" }, "b": {} }));
    assert_eq!(replaced.steps(), ["then succeeded", "try failed", "try:on_failure succeeded"]);
    assert_has(with("on_failure: {skill: fail}").message(2, "BROKEN"), "it broke; and so did fail");
}

#[test]
fn retries_and_time_limits_never_repeat_a_side_effect_unasked() {
    let world = world();
    script(&world, "hang", "timeoutMs: 60000\nsandbox: {allowedCommands: [sleep]}", "sleep 60");
    let retry = "retry: {attempts: 3, backoffMs: 1}";
    let ran = world.flow(&format!("steps:\n  - {{name: a, skill: hang, timeoutMs: 50, {retry}}}")).run_flow(&[]);
    ran.error(2, "TIMEOUT");
    assert_eq!(ran.json()["meta"]["steps"][0]["attempts"], 3);
    world.flow("steps:\n  - {name: a, skill: hang, on_failure: continue}");
    world.run_flow(&["--timeout", "100ms"]).error(2, "TIMEOUT");

    world.flow(&format!("steps:\n  - {{name: a, skill: note, input: {{is: jam}}, {retry}}}"));
    assert_has(&world.run_flow(&[]).error(2, "EXECUTION_FAILED")["hint"], "`idempotent: true`");
    assert_eq!(world.notes().len(), 1);
    world.flow(&format!("steps:\n  - {{name: a, skill: note, input: {{is: jam}}, idempotent: true, {retry}}}"));
    world.run_flow(&[]).error(2, "EXECUTION_FAILED");
    assert_eq!(world.notes().len(), 4);
}

#[test]
fn undo_takes_back_finished_steps_in_reverse_and_can_be_resumed() {
    let world = world();
    world.flow(
        "maxParallel: 1
steps:
  - {name: book, skill: note, input: {do: book}, output: booked, undo: {skill: note, input: {undo: '{{ .booked.do }}'}}}
  - name: pay
    skill: note
    after: [book]
    for_each: '{{ .cards }}'
    input: {do: '{{ .index }}'}
    undo: {skill: note, input: {undo: '{{ .item }}'}}
  - {name: ship, skill: fail, after: [pay], on_failure: undo}
  - {name: thank, skill: note, after: [pay], input: {do: thank}}",
    );
    let undone =
        || world.notes().iter().filter_map(|note| note["undo"].as_str().map(str::to_owned)).collect::<Vec<_>>();
    assert_has(
        world.run_flow(&["--cards", r#"["a", "b"]"#]).message(2, "BROKEN"),
        "it broke; undone: `pay[1]`, `pay[0]`, `book`",
    );
    assert_eq!(undone(), ["b", "a", "book"]);
    assert_eq!((world.notes().len(), world.journals()), (6, 0));

    world.write("work/notes/log", "");
    let stuck = world.run_flow(&["--cards", r#"["jam", "b"]"#]).message(2, "BROKEN");
    assert_has(stuck, "undoing stopped, because step `pay[0]:undo` failed");
    world.write("work/notes/fixed", "");
    world.run_flow(&["--resume"]).error(2, "STEP_IN_DOUBT");
    assert_has(
        world.run_flow(&["--resume", "--repeat-step", "pay"]).message(2, "BROKEN"),
        "undone: `pay[1]`, `pay[0]`, `book`",
    );
    assert_eq!(undone(), ["b", "jam", "jam", "book"]);
    assert_eq!((world.notes().len(), world.journals()), (7, 0));
}

#[test]
fn a_run_is_resumed_inside_a_nested_workflow_and_only_as_it_was_written() {
    let world = world();
    let inner = "name: inner
steps:
  - {name: one, skill: note, input: {is: '{{ .word }}'}, output: one}
  - {name: two, skill: note, input: {is: jam}, after: [one]}";
    world.write("skills/inner.yaml", inner);
    world.flow("steps:\n  - {name: outer, skill: inner, input: '{{ .word }}', output: got}");
    let run = world.run_flow(&["--word", "first"]).json()["meta"]["runId"].take();
    world.run_flow(&["--word", "second"]).error(2, "EXECUTION_FAILED");
    let resume = ["--resume", run.as_str().unwrap()];
    assert_eq!(world.run_flow(&resume).error(2, "STEP_IN_DOUBT")["details"]["steps"], json!(["outer/two"]));
    let refused = |arguments: &[&str]| world.run_flow(arguments).message(1, "INVALID_INPUT");
    assert_has(refused(&["--resume", "--skip-step", "outer/one"]), "is not in doubt");
    assert_has(refused(&["--resume", "--word", "third"]), "no unfinished run with that input");
    assert_has(refused(&["--resume", "--workspace", "../outside"]), "no unfinished run");

    // As a power cut may leave it.
    world.sh(&format!("printf '[\"outer/two\",{{\"do' >> $(echo ../state/runs/*/{}.jsonl)", resume[1]));
    world.write("skills/inner.yaml", inner.replace("name: one", "name: uno").replace("[one]", "[uno]"));
    assert_has(refused(&[&resume[..], &["--skip-step", "outer/two"]].concat()), "steps of inner have changed");
    world.write("skills/inner.yaml", inner);
    assert_eq!(world.run_flow(&resume).outputs(), json!({ "got": { "one": { "is": "first" } } }));
    assert_eq!((world.notes().len(), world.journals()), (4, 1));
    assert_has(refused(&resume), "no unfinished run with that id");
}

#[test]
fn a_retry_of_a_resumed_inner_workflow_does_not_repeat_what_the_journal_had() {
    let world = world();
    script(&world, "flaky", "", "exit 1");
    world.write(
        "skills/inner.yaml",
        "name: inner\nsteps: [{name: a, skill: note}, {name: b, skill: flaky, after: [a]}]",
    );
    world.flow("steps: [{name: outer, skill: inner, retry: {attempts: 3, backoffMs: 1}}]");
    for arguments in [&[][..], &["--resume"]] {
        assert_has(world.run_flow(arguments).message(2, "EXECUTION_FAILED"), "step `outer` failed: step `b` failed");
        assert_eq!(world.notes().len(), 1);
    }
}

#[test]
fn digits_with_a_leading_zero_are_text() {
    let world = world();
    world.flow("steps: [{name: a, skill: echo, input: {zip: 01234, all: [007, -01, 0, 0.5, 10]}, output: a}]");
    assert_eq!(world.run_flow(&[]).outputs()["a"], json!({ "zip": "01234", "all": ["007", "-01", 0, 0.5, 10] }));
}

#[test]
fn any_run_sweeps_the_old_journals_of_every_workflow() {
    let world = world();
    world.write("skills/other.yaml", "name: other\nsteps: [{name: a, skill: fail}]");
    let fail = || world.cli(&["run", "../skills/other.yaml"]).error(2, "BROKEN");
    fail();
    fail();
    world.sh("touch -d '8 days ago' ../state/cache/runs-swept $(find ../state/runs -type f | head -1)");
    world.flow("steps: [{name: a, skill: echo}]").run_flow(&[]).outputs();
    assert_eq!(world.journals(), 1);
}
