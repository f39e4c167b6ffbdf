//! What the bundled skills may not be used for. tests/skills has what each of them does.

use crate::support::*;

fn writing(path: &str) -> Value {
    json!({ "path": path, "content": "changed", "mode": "overwrite" })
}

#[test]
fn a_caller_needs_each_ones_scope() {
    let world = World::new();
    let server = world.serve(&[]);
    let status = |arguments: &[&str]| server.client(&world.token(arguments)).invoke("file-write", &writing("a")).status;
    assert_eq!([status(&["plain"]), status(&["writer", "--scope", "file-write"])], [404, 200]);
    let listed = server.client(&world.token(&["other"])).get("/v1/skills").json(200);
    assert_eq!(Vec::from_iter(listed["skills"].as_array().unwrap().iter().map(|it| &it["name"])), ["git-diff-stats"]);
}

#[test]
fn writing_into_another_skill_takes_approval() {
    let world = World::new();
    world.write("work/tools/report/skill.yaml", "name: report");
    world.write("work/tools/report/main.py", "kept");
    let write = |path, flags: &[&str]| {
        world.cli(&[&["run", "file-write", "--input", &writing(path).to_string()], flags].concat())
    };
    write("tools/notes.txt", &[]).clean();
    assert_has(write("tools/report/main.py", &[]).message(3, "PERMISSION_DENIED"), "needs approval to write");
    write("main.py", &["--workspace", "tools/report"]).error(3, "PERMISSION_DENIED");
    assert_eq!(world.read("work/tools/report/main.py"), "kept");
    write("tools/report/main.py", &["--yes"]).clean();
    assert_eq!(world.read("work/tools/report/main.py"), "changed");
}

#[test]
fn so_does_writing_into_one_of_another_layout() {
    let world = World::new();
    let schema = r#"{"type": "object"}"#;
    for (file, text) in [
        ("notes/SKILL.md", "---\nname: notes\ndescription: Keep notes.\n---\nhi\n".to_owned()),
        ("plain/manifest.json", format!(r#"{{"inputSchema": {schema}}}"#)),
        ("plain/index.js", String::new()),
        ("skills/snake.yaml", format!("input_schema: {schema}")),
        ("executors/snake.js", String::new()),
        ("skills/named.yaml", format!("input_schema: {schema}\nentryPoint: ./lib/named.js")),
        ("lib/named.js", String::new()),
        ("workflow.yaml", "name: flow\nsteps: [{name: a, skill: snake}]".into()),
        ("extension/manifest.json", r#"{"manifest_version": 3}"#.into()),
    ] {
        world.write(&format!("work/{file}"), text);
    }
    let write = |path| world.cli(&["run", "file-write", "--input", &writing(path).to_string()]);
    let new = ["notes/scripts/new.py", "skills/executors/snake.js", "skills/lib/named.js", "skills-catalog.yaml"];
    let old = ["plain/index.js", "skills/snake.yaml", "executors/snake.js", "lib/named.js", "workflow.yaml"];
    for path in new.into_iter().chain(old) {
        assert_has(write(path).message(3, "PERMISSION_DENIED"), "needs approval to write");
    }
    write("extension/index.js").clean();
    write("skills/README.md").clean();
    write("named.js").clean();
}

#[test]
fn none_stands_in_for_a_broken_skill_of_its_name() {
    let world = World::new();
    world.write("skills/file-write/skill.yaml", "name: [");
    let server = world.serve(&["../skills"]);
    server.owner().invoke("file-write", &writing("a")).json(404);
    server.owner().get("/v1/skills/file-read").json(200);
}

#[test]
fn one_with_side_effects_is_no_fallback() {
    let world = World::new();
    world.write("work/notes", "kept");
    world.python("fallback: file-write", "sys.exit(1)");
    let ran = world.run(&["--input", &writing("notes").to_string()]);
    ran.error(2, "EXECUTION_FAILED");
    assert_has(&ran.stderr, "cannot be a fallback");
    assert_eq!(world.read("work/notes"), "kept");
}
