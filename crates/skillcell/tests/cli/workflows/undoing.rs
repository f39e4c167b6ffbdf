//! What `undo` and a stand-in make of side effects that may have happened.

use super::*;

const BOOK: &str = "{name: book, skill: note, input: {do: book}, undo: {skill: note, input: {do: unbook}}}";

fn done(world: &World) -> Vec<String> {
    world.notes().iter().map(|note| note["do"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_step_that_may_have_had_its_effect_is_named_and_the_run_is_kept() {
    for idempotent in [false, true] {
        let world = world();
        let pay = format!("{{name: pay, skill: note, after: [book], idempotent: {idempotent}, input: {{do: jam}}}}");
        let ran = world.flow(&format!("on_failure: undo\nsteps: [{BOOK}, {pay}]")).run_flow(&[]);
        assert_has(ran.message(2, "EXECUTION_FAILED"), "; undone: `book`; in doubt, and not undone: `pay`");
        assert_eq!(world.run_flow(&["--resume"]).error(2, "STEP_IN_DOUBT")["details"]["steps"], json!(["pay"]));
        let ended = world.run_flow(&["--resume", "--skip-step", "pay"]).message(2, "EXECUTION_FAILED");
        assert!(ended.ends_with("; undone: `book`"), "{ended}");
        assert_eq!(done(&world), ["book", "jam", "unbook"]);
        assert_eq!(world.journals(), 0);
    }
}

#[test]
fn a_failed_inner_workflow_is_in_doubt_unless_it_undid_itself() {
    for (rule, is_in_doubt) in [("fail", true), ("undo", false)] {
        let world = world();
        let steps = format!("[{BOOK}, {{name: ship, skill: fail, after: [book]}}]");
        world.write("skills/inner.yaml", format!("name: inner\non_failure: {rule}\nsteps: {steps}"));
        let message =
            world.flow("on_failure: undo\nsteps: [{name: n, skill: inner}]").run_flow(&[]).message(2, "BROKEN");
        assert_eq!(message.contains("in doubt, and not undone: `n`"), is_in_doubt, "{message}");
        assert_eq!((world.journals(), world.notes().len()), if is_in_doubt { (1, 1) } else { (0, 2) });
    }
}

#[test]
fn resuming_keeps_the_order_in_which_the_steps_finished() {
    let world = world();
    // The first step ends only once the journal has the second's result, since the third waits for that.
    let code = "until [ -e notes/go ]; do sleep 0.02; done; echo 1";
    script(&world, "late", "timeoutMs: 60000\nsandbox: {allowedReadPaths: [notes], allowedCommands: [sleep]}", code);
    script(&world, "go", "sandbox: {allowedWritePaths: [notes]}", ": > notes/go; echo 1");
    world.flow(
        "on_failure: undo
maxParallel: 2
steps:
  - {name: a, skill: late, undo: {skill: note, input: {do: jam}}}
  - {name: b, skill: echo, undo: {skill: note, input: {do: b}}}
  - {name: go, skill: go, after: [b]}
  - {name: c, skill: fail, after: [a, go]}",
    );
    assert_has(world.run_flow(&[]).message(2, "BROKEN"), "step `a:undo` failed");
    world.write("work/notes/fixed", "");
    assert_has(world.run_flow(&["--resume", "--repeat-step", "a:undo"]).message(2, "BROKEN"), "undone: `a`, `b`");
    assert_eq!(done(&world), ["jam", "jam", "b"]);
}

#[test]
fn a_stand_in_repeats_no_side_effect_unasked() {
    let world = world();
    let with = |keys: &str| {
        world.flow(&format!("steps: [{{name: a, skill: note, input: {{do: jam}}, {keys}}}]")).run_flow(&[])
    };
    let again = "on_failure: {skill: note, input: {do: again}}";
    assert_has(with(again).message(2, "EXECUTION_FAILED"), "note was not called in its place");
    world.run_flow(&["--resume"]).error(2, "STEP_IN_DOUBT");
    with("on_failure: {skill: echo}").outputs();
    with(&format!("idempotent: true, {again}")).outputs();
    assert_eq!(done(&world), ["jam", "jam", "jam", "again"]);
}

#[test]
fn a_stand_ins_effect_is_reported_as_left() {
    let world = world();
    world.flow(
        "on_failure: undo
steps:
  - {name: a, skill: fail, on_failure: {skill: note, input: {do: instead}}, undo: {skill: note, input: {do: undo}}}
  - {name: c, skill: fail, after: [a]}",
    );
    let message = world.run_flow(&[]).message(2, "BROKEN");
    assert_has(message, "no step was undone; left as done, with no `undo`: `a:on_failure`");
    assert_eq!(done(&world), ["instead"]);
}
