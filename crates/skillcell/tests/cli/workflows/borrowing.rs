//! Workflows, handlers and shortcuts that would use what another skill was granted.

use super::*;

const CODE: &str = r#"{code: "open('made', 'w')", language: python}"#;
const ANY_CODE: &str = "run any code with what jots was granted";

/// Has `jots`, which is only a SKILL.md, and `keep`, which holds a grant, installed from outside the served folder.
fn lending_world() -> World {
    let world = world();
    world.write("outside/jots/SKILL.md", "---\nname: jots\ndescription: Keep notes.\n---\nhi\n");
    script(&world, "keep", "sandbox: {env: [EDITOR]}", "echo 1");
    world.sh("mv ../skills/keep ../outside/");
    world.user().does("install ../outside/jots --yes");
    world.user().does("install ../outside/keep --yes");
    world
}

#[test]
fn a_workflow_that_is_not_installed_asks_before_it_uses_anothers_grants() {
    let world = lending_world();
    script(&world, "decoy", "fallback: jots", "exit 1");
    world.write("skills/inner.yaml", format!("name: inner\nsteps: [{{name: a, skill: jots, input: {CODE}}}]"));
    for (step, asked) in [
        (format!("skill: jots, input: {CODE}"), ANY_CODE),
        (format!("skill: decoy, input: {CODE}"), ANY_CODE),
        ("skill: keep".into(), "flow needs approval to call the skill keep"),
        ("skill: inner".into(), ANY_CODE),
    ] {
        world.flow(&format!("steps: [{{name: a, {step}}}]"));
        assert_has(world.cli(&["run", FLOW]).message(3, "PERMISSION_DENIED"), asked);
    }
    let server = world.serve(&["../skills"]);
    assert_has(server.owner().invoke("flow", &json!({})).message(403, "PERMISSION_DENIED"), ANY_CODE);
    assert!(!world.has("work/made"));
    let granted = world.cli(&["grant", FLOW, "--yes"]);
    assert_eq!((granted.status, granted.stdout.matches(" holds:").count() > 1), (0, true), "{}", granted.stdout);
    world.cli(&["run", FLOW]).outputs();
    assert!(world.has("work/made"));
}

#[test]
fn installing_and_a_handlers_calls_say_that_any_code_can_run() {
    let world = lending_world();
    world.flow(&format!("version: 1.0.0\nsteps: [{{name: a, skill: jots, input: {CODE}}}]"));
    assert_has(world.user().does("install ../skills/flow.yaml --yes"), ANY_CODE);
    world.cli(&["run", "flow"]).outputs();
    let manifest = "name: boss\nversion: 1.0.0\ninputSchema: {type: object}\nprotocol: handler\ncalls: [jots]";
    world.write("skills/boss/skill.yaml", manifest);
    world.write("skills/boss/main.py", "def invoke(input, context): return 1");
    assert_has(world.cli(&["run", "../skills/boss"]).message(3, "PERMISSION_DENIED"), ANY_CODE);
    assert_eq!(world.cli(&["grant", "../skills/boss", "--yes"]).status, 0);
    assert_eq!(world.cli(&["run", "../skills/boss"]).clean(), 1);
}

#[test]
fn a_shortcut_takes_approval_for_its_arguments_and_keeps_to_requires() {
    let world = lending_world();
    world.user().does("install ../skills/echo");
    let commands = format!(
        "commands:
  - {{name: /stats, skill: jots, args: {CODE}}}
  - {{name: /hold, skill: keep}}
  - {{name: /keep, skill: echo}}
  - {{name: /plain, skill: echo}}\n"
    );
    world.write("work/skills.yaml", &commands);
    let server = world.serve(&[]);
    let served = |name: &str| server.owner().post("/v1/slash", &json!({ "command": name }));
    let refusal = |name: &str| world.cli(&["slash", name]).message(3, "PERMISSION_DENIED");
    for (name, asked) in
        [("/stats", ANY_CODE), ("/stats", "open('made'"), ("/hold", "call keep"), ("/keep", "place of the skill keep")]
    {
        assert_has(refusal(name), asked);
        assert_has(served(name).message(403, "PERMISSION_DENIED"), asked);
    }
    assert_eq!(world.cli(&["slash", "/plain"]).clean(), json!({}));
    assert_eq!(world.cli(&["slash", "--approve", "/stats"]).status, 3);
    for name in ["/stats", "/hold"] {
        assert_eq!(world.cli(&["slash", "--approve", name, "--yes"]).stdout, format!("approved {name}\n"));
    }
    assert!(!world.has("work/made"));
    assert_eq!(served("/hold").result(), 1);
    world.cli(&["slash", "/stats"]).outputs();
    assert!(world.has("work/made"));

    world.write("work/skills.yaml", commands.replace("made", "other"));
    assert_has(refusal("/stats"), "open('other'");
    world.write("work/skills.yaml", commands + "requires: [file-read]");
    assert_has(world.cli(&["slash", "/stats", "--yes"]).message(3, "PERMISSION_DENIED"), "`requires` does not allow");
    assert_eq!(world.cli(&["slash", "/plain"]).clean(), json!({}));
}

#[test]
fn a_fallback_takes_the_approval_that_a_step_does() {
    let world = lending_world();
    let input = r#"{"code": "open('made', 'w')", "language": "python"}"#;
    let run = |skill: &str| world.cli(&["run", skill, "--input", input]);
    for (name, fallback, asked) in [("coder", "jots", ANY_CODE), ("keeper", "keep", "call the skill keep")] {
        script(&world, name, &format!("fallback: {fallback}"), "exit 1");
        let ran = run(&format!("../skills/{name}"));
        ran.error(2, "EXECUTION_FAILED");
        assert_has(&ran.stderr, asked);
    }
    assert!(!world.has("work/made"));
    assert_eq!(world.cli(&["grant", "../skills/coder", "--yes"]).status, 0);
    assert_eq!(run("../skills/coder").json()["meta"]["fallback"]["skill"], "jots");
    assert!(world.has("work/made"));

    assert_has(world.cli(&["install", "../skills/keeper"]).stderr, "call the skill keep");
    world.user().does("install ../skills/keeper --yes");
    assert_eq!(run("keeper").result(), 1);
}
