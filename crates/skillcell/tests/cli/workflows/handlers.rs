//! `context.call`.

use super::*;

fn handler(world: &World, name: &str, keys: &str, file: &str, code: &str) {
    let manifest = format!(
        "name: {name}\nversion: 1.0.0\ninputSchema: {{type: object}}\nprotocol: handler\ntimeoutMs: 60000\n{keys}\n"
    );
    world.write(&format!("skills/{name}/skill.yaml"), manifest);
    world.write(&format!("skills/{name}/{file}"), code);
}

#[test]
fn a_handler_calls_what_it_declares_as_the_same_caller_in_one_trace() {
    let python = "def invoke(input, context):
    def code(skill):
        try: context.call(skill)
        except Exception as error: return error.code
    return [[context.call('echo', {'n': n})['n'] for n in input['all']], code('fail'), code('note')]";
    let node = "module.exports = async (input, { call }) => {
  const code = (skill) => call(skill).catch((error) => error.code);
  return [await Promise.all(input.all.map(async (n) => (await call('echo', { n })).n)), await code('fail'), await code('note')];
};";
    for (file, code) in [("main.py", python), ("index.js", node)] {
        let (world, all) = (world(), json!([1, "é", u64::MAX]));
        handler(&world, "boss", "calls: [echo@1, fail]", file, code);
        let run = ["run", "../skills/boss", "--input", &json!({ "all": all }).to_string(), "--yes"];
        assert_has(world.cli(&run[..4]).message(3, "PERMISSION_DENIED"), "needs approval to call the skill echo");
        let ran = world.cli(&run);
        assert_eq!(ran.clean(), json!([all, "BROKEN", "PERMISSION_DENIED"]));
        let (audit, id) = (world.audit(), &ran.json()["meta"]["callId"]);
        assert_eq!(audit.len(), 6);
        assert!(audit[1..].iter().all(|line| line["traceId"] == *id && line["caller"] == audit[0]["caller"]));
        assert!(audit[1..5].iter().all(|line| line["parentId"] == *id));
        assert_eq!(world.notes().len(), 0);
    }
}

#[test]
fn depth_is_bounded_and_a_call_ends_with_its_handler() {
    let world = world();
    let code = "def invoke(input, context): return input['n'] and 1 + context.call('deep', {'n': input['n'] - 1})";
    handler(&world, "deep", "calls: [deep]", "main.py", code);
    let run = |input: &str| world.cli(&["run", "../skills/deep", "--yes", "--input", input]);
    assert_eq!(run(r#"{"n": 8}"#).clean(), 8);
    assert_has(run(r#"{"n": 9}"#).message(2, "RESOURCE_EXHAUSTED"), "deeper than the limit of 8");

    script(&world, "hang", "timeoutMs: 60000\nsandbox: {allowedCommands: [sleep]}", "echo ready >&2; sleep 60");
    handler(&world, "waits", "calls: [hang]", "main.py", "def invoke(input, context): context.call('hang')");
    let mut child = world.command(&["run", "../skills/waits", "--yes"]).spawn().unwrap();
    await_log(&mut child);
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
    wait(child).error(2, "CANCELLED");
    assert!(world.outcomes().ends_with(&["CANCELLED".into(), "CANCELLED".into()]));
}

#[test]
fn a_served_handler_has_its_callers_scopes_and_hands_on_no_secret() {
    let world = world();
    script(&world, "vault", "permissions: [admin]", r#"printf %s "$input""#);
    let code = "module.exports = async (_, { call }) => [...(await call('vault', { key: process.env.KEY })).key].join('')  === process.env.KEY;";
    handler(&world, "boss", "calls: [vault]\nreuse: true\nsandbox: {secrets: [KEY]}", "index.js", code);
    assert_eq!(world.cli(&["grant", "../skills/boss", "--yes"]).status, 0);
    let (plain, admin) = (world.token(&["ann"]), world.token(&["bob", "--scope", "admin"]));
    let server = crate::server::Server::start(world.serve_command(&["../skills"]).env("KEY", "a-long-secret-value"));
    for _ in 0..3 {
        assert_eq!(server.client(&admin).invoke("boss", &json!({})).result(), false);
    }
    server.client(&plain).invoke("boss", &json!({})).message(404, "SKILL_NOT_FOUND");
}
