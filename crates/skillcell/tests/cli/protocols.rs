//! The stdio, handler and command protocols, and logs.

use crate::support::*;

const HANDLER: &str = "protocol: handler";

#[test]
fn stdio_works_in_every_runtime() {
    let world = World::new();
    let input = ["--input", r#"{"text": "héllo"}"#];
    for (entry_point, code) in [
        ("main.py", "import sys\nprint(sys.stdin.read())"),
        ("index.cjs", "process.stdin.pipe(process.stdout)"),
        ("index.mjs", "import fs from 'fs'; console.log(fs.readFileSync(0, 'utf8'))"),
        ("script", "#!/usr/bin/env -S bash -e\n[[ $- == *e* ]] && read -r line && echo \"$line\""),
        ("windows.py", "\u{feff}#!/usr/bin/env python3\r\nprint(input())\r\n"),
    ] {
        assert_eq!(world.skill("", entry_point, code).run(&input).clean(), json!({ "text": "héllo" }), "{entry_point}");
    }
    world.write(
        "work/echo.c",
        "#include <stdio.h>\nint main(void) { for (int c; (c = getchar()) != EOF;) putchar(c); }",
    );
    for linking in ["", "-static"] {
        world.sh(&format!("cc {linking} echo.c -o ../skill/echo"));
        assert_eq!(world.manifest("entryPoint: echo").run(&input).clean(), json!({ "text": "héllo" }));
    }
}

#[test]
fn the_reply_has_its_meta() {
    let world = World::new();
    let mut meta = world.python("costEstimate: 0.25", "reply(1)").run(&[]).json()["meta"].take();
    assert_eq!(meta.as_object_mut().unwrap().remove("warm").is_some(), is_warm());
    assert!(meta["durationMs"].as_f64().unwrap() > 0.0 && meta["callId"].as_str().unwrap().len() == 32);
    let expected = json!({ "skill": "sample", "version": "1.0.0", "callId": meta["callId"], "durationMs": meta["durationMs"], "isolation": isolation(), "violations": [], "costUsed": 0.25 });
    assert_eq!(meta, expected);
    let reported = world.shell("costEstimate: 0.25", r#"echo '{"result": 1, "meta": {"costUsed": 2}}'"#).run(&[]);
    assert_eq!((reported.clean(), reported.json()["meta"]["costUsed"].take()), (json!(1), json!(2)));
}

#[test]
fn envelopes_are_opened_unless_the_schema_names_the_key() {
    let world = World::new();
    let reply = |keys: &str, output: &Value| world.shell(keys, &format!("echo '{output}'")).run(&[]);
    for whole in [
        json!([1]),
        json!(null),
        json!({ "result": 1, "unit": "kg" }),
        json!({ "error": 0.5 }),
        json!({ "error": "a", "rows": 1 }),
    ] {
        assert_eq!(reply("", &whole).clean(), whole);
    }
    assert_eq!(reply("", &json!({ "result": [1], "error": null })).clean(), json!([1]));
    for (key, whole) in [("result", json!({ "result": 1 })), ("error", json!({ "error": "none" }))] {
        assert_eq!(reply(&format!("outputSchema: {{properties: {{{key}: {{}}}}}}"), &whole).clean(), whole);
    }
    let error = reply("", &json!({ "error": "boom", "details": [1] })).error(2, "EXECUTION_FAILED");
    assert_eq!(error, json!({ "code": "EXECUTION_FAILED", "message": "boom", "retryable": false, "details": [1] }));
    let own = json!({ "code": "OUT_OF_STOCK", "message": "none left", "retryable": true });
    assert_eq!(reply("", &json!({ "error": own })).error(2, "OUT_OF_STOCK"), own);
    assert_eq!(
        reply("", &json!({ "error": { "code": "odd code", "message": "m" } })).message(2, "EXECUTION_FAILED"),
        "odd code: m"
    );
}

#[test]
fn an_exit_status_without_an_error_has_its_code() {
    let world = World::new();
    for (status, ours, code) in [
        (1, 2, "EXECUTION_FAILED"),
        (2, 2, "EXECUTION_FAILED"),
        (3, 3, "PERMISSION_DENIED"),
        (64, 2, "EXECUTION_FAILED"),
    ] {
        let error = world
            .shell("", &format!("echo '{{\"result\": 1}}'; echo why >&2; exit {status}"))
            .run(&[])
            .error(ours, code);
        assert_eq!(error["message"], format!("the skill exited with status {status}: why"));
        assert_eq!(error["details"], json!({ "exitCode": status, "stderr": "why\n" }));
    }
    assert_has(world.skill("", "index.js", "null.x").run(&[]).message(2, "EXECUTION_FAILED"), "TypeError: Cannot read");
}

#[test]
fn a_handler_is_found_however_it_is_exported() {
    let world = World::new();
    for (entry_point, code) in [
        ("index.js", "exports.invoke = async (input) => input.n + 1"),
        ("index.js", "module.exports = { one: 1, main(input) { return input.n + this.one } }"),
        ("index.js", "module.exports = (input) => { setInterval(() => {}, 1000); return input.n + 1 }"),
        ("index.js", "exports.default = (input) => input.n + 1"),
        ("index.mjs", "export default (input) => input.n + 1"),
        ("index.mjs", "const one = await 1; export const invoke = (input) => input.n + one"),
        (
            "main.py",
            "def invoke(input, context): return input['n'] + 1\nif __name__ == '__main__': raise SystemExit(9)",
        ),
        (
            "main.py",
            "import threading, time\ndef invoke(input, context):\n threading.Thread(target=time.sleep, args=[73]).start()\n context.logger.info('%', {(): 1}, level=2)\n return 2",
        ),
        ("main.py", "async def invoke(input): return input['n'] + 1"),
    ] {
        assert_eq!(world.skill(HANDLER, entry_point, code).run(&["--input", r#"{"n": 1}"#]).clean(), 2, "{code}");
    }
    world.write("skill/package.json", r#"{"type": "module"}"#);
    assert_eq!(
        world.skill(HANDLER, "index.js", "export const main = () => ({ error: 'data' })").run(&[]).clean(),
        json!({ "error": "data" })
    );
}

#[test]
fn whatever_a_handler_prints_is_a_log_line() {
    let world = World::new();
    for (entry_point, code) in [
        (
            "index.js",
            "module.exports = (_, context) => { console.log('printed'); logger.warn('careful', {n: 1}); context.cache.set('k', 2); return [context.cache.get('k'), context.secrets] }",
        ),
        (
            "main.py",
            "def invoke(_, context):\n print('printed'); context.logger.warning('careful', n=1); context.cache.set('k', 2); return [context.cache.get('k'), context.secrets]",
        ),
    ] {
        let ran = world.skill(HANDLER, entry_point, code).run(&[]);
        assert_eq!(ran.clean(), json!([2, {}]));
        let lines: Vec<Value> =
            ran.logs().iter().map(|line| json!([line["level"], line["message"], line["fields"]])).collect();
        assert_eq!(lines, [json!(["info", "printed", null]), json!(["warn", "careful", { "n": 1 }])]);
        assert_eq!(ran.logs()[0]["callId"], ran.json()["meta"]["callId"]);
    }
}

#[test]
fn a_handlers_failures_are_named() {
    let world = World::new();
    for (entry_point, code) in [
        (
            "index.js",
            "module.exports = () => { throw Object.assign(new Error('later'), {code: 'BUSY', retryable: true, details: globalThis}) }",
        ),
        ("main.py", "class Busy(Exception): code = 'BUSY'; retryable = True\ndef invoke(input): raise Busy('later')"),
    ] {
        assert_eq!(
            world.skill(HANDLER, entry_point, code).run(&[]).error(2, "BUSY"),
            json!({ "code": "BUSY", "message": "later", "retryable": true })
        );
    }
    for (entry_point, code, expected, cause) in [
        ("index.js", "module.exports = () => { throw 'text' }", "EXECUTION_FAILED", "text"),
        ("index.js", "module.exports = {}", "EXECUTION_FAILED", "exports no function"),
        ("index.js", "module.exports = () => new Promise(() => {})", "EXECUTION_FAILED", "ended before it returned"),
        ("index.js", "module.exports = () => ({ratio: 0 / 0})", "INVALID_OUTPUT", "`ratio` is NaN"),
        ("main.py", "def invoke(input): return input['x']", "EXECUTION_FAILED", "KeyError: 'x'"),
        ("main.py", "import absent", "DEPENDENCY_MISSING", "No module named 'absent'"),
        ("index.js", "require('absent')", "DEPENDENCY_MISSING", "Cannot find module 'absent'"),
        ("main.py", "def other(): pass", "EXECUTION_FAILED", "no function `invoke`"),
        ("main.py", "def invoke(input): return {1}", "INVALID_OUTPUT", "set is not JSON"),
    ] {
        assert_has(world.skill(HANDLER, entry_point, code).run(&[]).message(2, expected), cause);
    }
}

#[test]
fn debug_keeps_each_calls_log() {
    let world = World::new();
    let ran = world
        .shell("debug: true\ndeprecated: use another", r#"echo '{"level": "ERROR", "msg": "kept"}' >&2; echo 1"#)
        .run(&[]);
    let log = world.read(&format!("state/logs/{}.jsonl", ran.json()["meta"]["callId"].as_str().unwrap()));
    assert_eq!(
        log,
        "{\"level\":\"warn\",\"message\":\"sample is deprecated: use another\"}\n{\"level\":\"error\",\"message\":\"kept\"}\n"
    );
}

#[test]
fn a_command_template_fills_whole_arguments() {
    let world = World::new();
    world.write("skill/scripts/show.py", "import json, sys\nprint(json.dumps(sys.argv[1:]))");
    let schema = "inputSchema: {properties: {top: {}, name: {}, files: {}}}\nstdout: json";
    for program in ["scripts/show.py", "python3, scripts/show.py", "python3, -u, scripts/show.py"] {
        world.manifest(&format!(
            "{schema}\ncommand: [{program}, '--top={{{{ .top }}}}', '{{{{.name}}}}', 5, --, '{{{{ .files }}}}']"
        ));
        let run = |input: Value| world.run(&["--input", &input.to_string()]);
        assert_eq!(run(json!({})).clean(), json!(["5", "--"]));
        let hostile = json!({ "top": -1, "name": "a b; $(id) {{ .top }}", "files": ["-rf", "*"] });
        assert_eq!(run(hostile).clean(), json!(["--top=-1", "a b; $(id) {{ .top }}", "5", "--", "-rf", "*"]));
        assert_has(run(json!({ "name": "--help" })).message(1, "INVALID_INPUT"), "read as an option");
        assert_has(run(json!({ "name": "a\0b" })).message(1, "INVALID_INPUT"), "NUL");
    }
}

#[test]
fn a_commands_streams_and_status_are_its_result() {
    let world = World::new();
    world.write("skill/run.sh", "echo out; echo err >&2; exit $1");
    world.manifest("inputSchema: {properties: {status: {type: integer}}}\ncommand: [run.sh, '{{ .status }}']");
    assert_eq!(world.run(&["--status", "0"]).clean(), json!({ "stdout": "out\n", "stderr": "err\n", "exitCode": 0 }));
    assert_eq!(
        world.run(&["--status", "3"]).error(2, "EXECUTION_FAILED")["details"],
        json!({ "stdout": "out\n", "stderr": "err\n", "exitCode": 3 })
    );
}
