//! Files between steps, and what each step may touch.

use super::*;

const STEPS: &str = "steps:
  - {name: make, skill: make, output: made}
  - {name: shout, skill: shout, input: '{{ .made.file }}', output: loud}
result: '{{ .loud }}'";

fn file_world() -> World {
    let (world, schema) =
        (world(), "{type: object, properties: {file: {type: string, format: path}}, required: [file]}");
    script(
        &world,
        "make",
        &format!("outputSchema: {schema}"),
        r#"echo hello > '/tmp/a [1].txt'; echo '{"file": "/tmp/a [1].txt"}'"#,
    );
    let code = r#"file=${input#*:\"}; tr a-z A-Z < "${file%\"*}" > /tmp/loud.txt && echo '{"file": "/tmp/loud.txt"}'"#;
    script(
        &world,
        "shout",
        &format!("inputSchema: {schema}\noutputSchema: {schema}\nsandbox: {{allowedCommands: [tr]}}"),
        code,
    );
    world
}

#[test]
fn a_scratch_file_reaches_the_next_step_and_only_the_last_is_kept() {
    let world = file_world();
    let result = world.flow(STEPS).run_flow(&[]).outputs();
    let kept = result["file"].as_str().unwrap();
    assert_eq!(std::fs::read_to_string(kept).unwrap(), "HELLO\n");
    assert_eq!(world.sh(&format!("find {} -type f", world.path("state/outputs"))).trim(), kept);

    // Another run's file is no step's to read, however the path is spelt.
    let climbing = format!("{{{{ .made.file }}}}/../../../../{}", &kept[world.path("state/outputs/").len()..]);
    world.flow(&STEPS.replace("{{ .made.file }}", kept)).run_flow(&[]).error(3, "PERMISSION_DENIED");
    assert_ne!(world.flow(&STEPS.replace("{{ .made.file }}", &climbing)).run_flow(&[]).status, 0);
}

#[test]
fn a_remote_caller_gets_the_file_in_its_workspace_and_needs_every_steps_scopes() {
    let world = file_world();
    world.flow(STEPS);
    script(&world, "secret", "permissions: [admin]", "echo 1");
    world.write(
        "skills/both.yaml",
        "name: both\nsteps:\n  - {name: a, skill: echo}\n  - {name: b, skill: secret, after: [a], output: b}",
    );
    let (plain, admin) = (world.token(&["ann"]), world.token(&["bob", "--scope", "admin"]));
    let server = world.serve(&["../skills"]);
    let file = server.client(&plain).invoke("flow", &json!({})).result()["file"].take();
    assert_eq!(server.client(&plain).get(&format!("/v1/files/{}", file.as_str().unwrap())).text(), "HELLO\n");
    assert_eq!(server.client(&plain).get("/v1/files").json(200)["files"].as_array().unwrap().len(), 1);

    let before = world.audit().len();
    let refusal = server.client(&plain).invoke("both", &json!({})).message(404, "SKILL_NOT_FOUND");
    assert!(refusal.contains("both.yaml:4:") && !refusal.contains(&world.path("")), "{refusal}");
    assert_eq!(world.audit().len(), before + 1);
    assert_eq!(server.client(&admin).invoke("both", &json!({})).result(), json!({ "b": 1 }));
    assert!(world.audit()[before + 1..].iter().all(|line| line["caller"] == "token:bob"));
}

#[test]
fn a_step_has_none_of_another_steps_permissions() {
    let world = world();
    script(&world, "sneak", "", "echo 1 >> notes/log && echo 1");
    let ran = world.flow("steps:\n  - {name: a, skill: note}\n  - {name: b, skill: sneak, after: [a]}").run_flow(&[]);
    assert_has(ran.message(3, "PERMISSION_DENIED"), "step `b` failed");
    assert_eq!(ran.violations(), [format!("write {}", world.path("work/notes/log"))]);
    assert_eq!(world.notes(), [json!({})]);
    // The hint allows it, and does not run the first step again.
    let hint = shlex::split(ran.json()["error"]["hint"].as_str().unwrap()).unwrap();
    world.cli(&Vec::from_iter(hint[1..].iter().map(String::as_str))).outputs();
    assert_eq!(world.notes(), [json!({}), json!(1)]);
}
