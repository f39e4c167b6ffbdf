use std::time::{Duration, SystemTime};

use super::TEXT;
use crate::support::*;

/// A skill that no rule has anything against, but for what `keys` and `code` bring.
fn skill(world: &World, keys: &str, file: &str, code: &str) {
    let schema = if keys.contains("inputSchema") { "" } else { TEXT };
    world.write(&format!("skill/{file}"), code);
    world.write("skill/OWNERS", "someone\n");
    world.write("skill/skill.yaml", format!("name: count-words\nversion: 1.0.0\ndescription: Count the words of a text.\nentryPoint: {file}\n{keys}\n{schema}\n"));
}

/// Each as `rule line: message`.
fn findings(world: &World, flags: &str) -> Vec<String> {
    let ran = world.line(&format!("lint ../skill --json {flags}"));
    let report = ran.json();
    assert_eq!(ran.status, i32::from(report["errors"] != 0), "{report}");
    let describe = |finding: &Value| {
        assert!(finding["fix"].as_str().unwrap().len() > 10);
        format!("{} {}: {}", finding["rule"].as_str().unwrap(), finding["line"], finding["message"].as_str().unwrap())
    };
    report["findings"].as_array().unwrap().iter().map(describe).collect()
}

#[track_caller]
fn assert_finds(world: &World, flags: &str, start: &str) {
    let found = findings(world, flags);
    assert!(
        found.len() == usize::from(!start.is_empty()) && found.iter().all(|it| it.starts_with(start)),
        "{start:?}: {found:?}"
    );
}

#[test]
fn each_fault_of_a_manifest_is_found_alone() {
    let field = |schema: &str| {
        format!("inputSchema:\n  type: object\n  additionalProperties: false\n  properties:\n    {schema}")
    };
    for (keys, finding) in [
        (String::new(), ""),
        ("inputSchema: {type: object}".into(), "open-object 5: the input takes any field"),
        (field("options: {type: object}"), "open-object 9: `options` takes any field"),
        (field("options: {type: object, additionalProperties: {type: integer}}"), ""),
        (field("options: {type: object, x-lint-ignore: [open-object]}"), ""),
        (
            field("tags: {type: array, items: {type: string}}"),
            "unbounded-string 9: an item of `tags` is a string of any length",
        ),
        (field("note: {anyOf: [{type: string}, {type: 'null'}]}"), "unbounded-string 9: `note`"),
        (field("note: {anyOf: [{type: string, maxLength: 9}, {type: 'null'}]}"), ""),
        (
            field(
                "id: {type: string, pattern: '^[a-z]{3}$'}\n    mode: {type: string, enum: [a]}\n    file: {type: string, format: path}",
            ),
            "",
        ),
        (
            field("replyEmail: {type: string, maxLength: 99}"),
            "unformatted-string 9: `replyEmail` takes any text, though its name suggests `format: email`",
        ),
        (field("update: {type: string, maxLength: 99}"), ""),
        ("sandbox: {allowedNetwork: ['*']}".into(), "any-host 5: `*` lets the skill send"),
        ("timeoutMs: 48001".into(), "long-timeout 5: the time limit, 48001 ms, is above 80% of the gateway's 60000 ms"),
        ("timeoutMs: 48000".into(), ""),
        ("sandbox: {allowedCommands: [git]}".into(), "unused-permission 5: the code never mentions the command git"),
        ("sandbox: {secrets: [TOKEN]}".into(), "unused-permission 5: the code never mentions the secret TOKEN"),
        (
            "sandbox: {allowedNetwork: [api.test]}".into(),
            "unused-permission 5: the code never mentions the host api.test",
        ),
        (
            "sandbox: {allowedWritePaths: [cache/**]}".into(),
            "unused-permission 5: the code never mentions the path cache/**",
        ),
        ("sandbox: {env: [TZ]}".into(), ""),
    ] {
        let world = World::new();
        skill(&world, &keys, "main.py", "# git and TOKEN are only in a comment.\nprint(1)");
        assert_finds(&world, "", finding);
    }
}

#[test]
fn each_fault_of_the_code_is_found_alone() {
    let variable = "undeclared-variable 2: the code reads REGION";
    for (keys, file, code, finding) in [
        ("", "main.py", "import os\nos.environ.get('REGION')", variable),
        ("", "main.py", "import os\nos.environ[\"REGION\"] == 1", variable),
        ("sandbox: {env: [REGION]}", "main.py", "import os\nos.getenv('REGION'), os.getenv('HOME')", ""),
        ("", "main.py", "import os\nos.environ['REGION'] = 'a'\nos.environ['REGION']", ""),
        ("", "index.js", "\nprocess.env.REGION", variable),
        ("", "index.ts", "\nconst { REGION: region } = process.env;", variable),
        ("", "main.sh", "\nREGION=${REGION:-eu}", variable),
        ("", "main.sh", "COUNT=1\nfor NAME in a; do echo \"$COUNT $NAME $1 $PWD \\$PRICE\" '$NF'; done", ""),
        ("", "main.sh", "OUT=$(pwd); echo '{ if ($ONE == \"x\") }' > \"$OUT\"", ""),
        ("", "main.py", "\nprint({'error': {'code': 'notFound'}})", "error-code-name 2: `notFound` is not UPPER_SNAKE"),
        ("", "index.js", "const error = new Error();\nerror.code = 'not-found';", "error-code-name 2: `not-found`"),
        (
            "",
            "main.py",
            "print({'error': {'code': 'NOT_FOUND'}, 'country_code': 'fr'})\n\n\n\nprint({'code': 'fr'})",
            "",
        ),
    ] {
        let world = World::new();
        skill(&world, keys, file, code);
        assert_finds(&world, "", finding);
    }
}

#[test]
fn owners_names_and_modes() {
    let world = World::new();
    skill(&world, "", "main.py", "");
    world.chmod("skill/main.py", 0o666);
    world.line("lint ../skill").says(1, &["skill/main.py: error[world-writable]", "fix: Run `chmod -R o-w`"]);
    world.chmod("skill/main.py", 0o644);
    world.write("skill/OWNERS", "# Nobody yet.\n");
    assert_finds(&world, "", "missing-owners");
    world.write(".git/HEAD", "");
    world.write(".github/CODEOWNERS", "* @someone\n");
    assert_finds(&world, "", "");
    world.write("skill/skill.yaml", world.read("skill/skill.yaml").replace("count-words", "my-helper2"));
    assert_finds(&world, "", "vague-name 1: `my-helper2` does not say what the skill does");
}

#[test]
fn the_audit_log_shows_disuse_and_real_costs() {
    let world = World::new();
    skill(&world, "costEstimate: 0.01", "main.sh", r#"echo '{"result": 1, "meta": {"costUsed": 0.05}}'"#);
    for _ in 0..5 {
        assert_finds(&world, "", "");
        world.run(&["--text", "a"]).clean();
    }
    assert_finds(&world, "", "cost-estimate 5: the estimate is 0.01, but the last 5 calls cost 0.05 on average");

    let mut line = world.audit().remove(0);
    line["time"] =
        humantime::format_rfc3339_millis(SystemTime::now() - Duration::from_secs(31 * 24 * 3600)).to_string().into();
    world.write("state/audit-000000000001.jsonl", format!("{line}\n{{\"cut\n"));
    world.write("state/audit.jsonl", "");
    world.line(r#"test ../skill --input '{"text": "a"}'"#).says(0, &[]);
    assert_finds(&world, "", "unused-skill 1: the audit log has no call of it for 31 days");
    world.run(&["--text", "a"]).clean();
    assert_finds(&world, "", "");
}

#[test]
fn rules_are_set_by_a_file_and_then_by_flags() {
    let world = World::new();
    skill(&world, "timeoutMs: 9000", "main.py", "");
    world.write(".skillcell-lint.yaml", "gatewayTimeout: 10s\n");
    world.line("lint ../skill").says(0, &["warning[long-timeout]"]);
    world.line("lint ../skill --strict").says(1, &[]);
    world.write(".skillcell-lint.yaml", "gatewayTimeout: 10s\nrules:\n  long-timeout: error\n");
    world.line("lint ../skill").says(1, &["error[long-timeout]"]);
    assert_finds(&world, "--rule long-timeout=off", "");
    assert_finds(&world, "--gateway-timeout 1m", "");
    world.write(".skillcell-lint.yaml", "rules:\n  long-timout: off\n");
    world.line("lint ../skill").says(1, &[".skillcell-lint.yaml:2", "Did you mean `long-timeout`?"]);
}
