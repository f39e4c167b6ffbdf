use crate::support::*;

#[test]
fn a_test_gets_mocks_and_nothing_of_the_users() {
    let world = World::new();
    let keys = "sandbox: {env: [REGION, ZONE], secrets: [KEY, OTHER], allowedWritePaths: [.]}";
    world.python(keys, "write('new')\nreply([os.environ['KEY'][::-1], os.environ['OTHER'][::-1], os.getenv('REGION'), os.getenv('ZONE'), sorted(os.listdir())])");
    world.case("{secrets: {KEY: abcd}, env: {ZONE: b}, files: {own: x}, expect: {output: [dcba, eulav-REHTO-kcom, null, b, [new, own, shared]]}}");
    world.write("skill/test/workspace/shared", "");
    world.write("work/real", "");
    let before = world.snapshot();
    let ran = finish(world.command(&["test", "../skill"]).envs([
        ("KEY", "real-key"),
        ("OTHER", "real-other"),
        ("REGION", "eu"),
    ]));
    ran.says(
        0,
        &["PASS  case      case", "peak memory ", " of 512 MiB; peak time ", "PASS: 3 passed, 0 warnings, 0 failed"],
    );
    assert!(world.snapshot() == before);
    assert!(world.audit().iter().all(|line| line["caller"].as_str().unwrap().starts_with("test uid:")));
}

#[test]
fn a_write_outside_the_scratch_workspace_takes_a_yes_each_time_and_is_never_fuzzed() {
    let world = World::new();
    let (notes, folder) = (world.write("outside/notes", "mine"), world.path("outside"));
    world.python(&format!("sandbox: {{allowedWritePaths: [{folder}]}}"), &format!("reply(write({notes:?}))"));
    world.line(&format!("grant ../skill --yes --allow-write {folder}")).says(0, &[]);
    world.line("test ../skill --fuzz-input --cases 2 --yes").says(0, &["fuzzing never writes outside its workspace"]);
    world.case("input: {}");
    world.line("test ../skill").says(3, &["needs approval to write", "--yes"]);
    world.line("test ../skill --learn --yes").says(0, &["no sample was allowed to write"]);
    assert_eq!(world.read("outside/notes"), "mine");
    world.line("test ../skill --yes").says(0, &[]);
    assert_eq!(world.read("outside/notes"), "written");
}

#[test]
fn stored_flags_do_not_hide_a_missing_permission() {
    let world = World::new();
    let file = world.write("outside/file", "text");
    world.python("", &format!("reply(read({file:?}))")).case("input: {}");
    world.line(&format!("grant ../skill --allow-read {file}")).says(0, &[]);
    assert_eq!(world.run(&[]).clean(), "text");
    world.line("test ../skill").says(1, &["violation: the skill tried to read"]);
    world.line(&format!("test ../skill --allow-read {file}")).says(0, &[]);
}

#[test]
fn an_input_runs_on_copies_of_its_files() {
    let world = World::new();
    world.python(PATHS, "write(input['out'], read(input['file']).upper())\nreply(os.path.abspath(input['out']))");
    world.write("work/in/a.txt", "text");
    world.write("work/b.txt", "mine");
    let input = json!({ "file": world.path("work/in/a.txt"), "out": "b.txt" });
    world.line(&format!("test ../skill --input '{input}'")).says(0, &[r#"result: "{workspace}/b.txt""#]);
    world
        .line(&format!("test ../skill --input '{input}' --record --name 'In capitals'"))
        .says(0, &["wrote test/workspace/in/a.txt"]);
    assert_eq!(world.read("work/b.txt"), "mine");
    let expected = "input:\n  file: in/a.txt\n  out: b.txt\nexpect:\n  status: success\n  output: \"{workspace}/b.txt\"\n  files: {b.txt: TEXT}\n";
    assert_eq!(world.read("skill/test/in-capitals.yaml"), expected);
    world.write("work/in/a.txt", "changed");
    world.line("test ../skill").says(0, &["PASS  case      in-capitals"]);
    world
        .line(&format!("test ../skill --input '{input}' --record"))
        .says(1, &["in/a.txt differs from the one in test/workspace"]);

    world.write("work/.env", "KEY=private");
    world.line(r#"test ../skill --input '{"file": ".env", "out": "c"}' --record"#).says(0, &["wrote"]);
    assert!(!world.has("skill/test/workspace/.env"));
}

#[test]
fn a_file_that_is_written_wrongly_is_named_with_its_line() {
    let world = World::new();
    world.python("", "reply(1)");
    for (text, says) in [
        ("input: {}\nexpcet: {}", "case.yaml:2:1: unknown key `expcet`"),
        ("- input: {}\n- input: {}\n  expect: {status: fine}", "case.yaml:3"),
        ("expect: {output: 1, error: NO}", "both a result and an error"),
        ("{input: {}, files: {../escape: x}}", "`../escape` is not a file in the workspace"),
        ("{input: {}, secrets: {KEY: a}}", "the mock KEY is shorter"),
        ("input: {", "case.yaml:"),
        ("- name: a\n  steps:\n  - {action: invok}", "case.yaml:3"),
        ("- name: a\n  steps:\n  - {action: inject-chaos, type: network-latency}", "this step needs `duration`"),
        ("- name: a\n  steps:\n  - {action: invoke, duration: 1s}", "`duration` has no effect on this step"),
        ("- name: a\n  steps:\n  - {action: clear-chaos}", "never calls the skill"),
    ] {
        world.case(text).line("test ../skill").says(1, &[says]);
    }
    world.case("\u{feff}input: {}\r\nexpect:\r\n  output: 1\r\n").write("skill/test/data.json", "[1]");
    world.line("test ../skill").says(0, &["PASS  case      case", "WARN  case      test/data.json"]);
    world.line("test ../skill --strict").says(1, &[]);
}

#[test]
fn a_scenario_keeps_its_workspace_and_its_faults_until_they_are_cleared() {
    let world = World::new();
    let code = "import http.client\nsite = http.client.HTTPSConnection('api.test')\nsite.request('GET', '/')\nwrite(f'{len(os.listdir())}')\nreply([site.getresponse().status, len(os.listdir())])";
    world.python("sandbox: {allowedWritePaths: [.], allowedNetwork: [api.test]}", code);
    world.case("http: [{request: {url: 'https://api.test/'}, response: {status: 201}}]\nexpect: {output: [201, 1]}");
    let steps = "  - {action: inject-chaos, type: http-error, status: 429}
  - {action: invoke, expect: {output: [429, 1]}}
  - {action: invoke, expect: {output: [429, 2]}}
  - {action: clear-chaos}
  - {action: invoke, expect: {output: [201, 3]}}";
    let other = "  - {action: inject-chaos, type: dropped-connection, host: other.test}\n  - {action: invoke, expect: {output: [201, 1]}}";
    world.write("work/chaos.yaml", format!("- name: busy\n  steps:\n{steps}\n- name: elsewhere\n  steps:\n{other}"));
    let says = ["PASS  scenario  busy", "WARN  scenario  elsewhere", "no request met the injected faults"];
    world.line("test ../skill --scenarios chaos.yaml").says(0, &says);
}

#[test]
fn the_junit_report_is_xml_whatever_the_skill_says() {
    let world = World::new();
    world
        .python("", r#"sys.exit('\x1b[2J<a b="c">&]]>\uffff')"#)
        .case("- {name: 'a <b> & \"c\"', input: {}}\n- {expect: {error: EXECUTION_FAILED}}");
    let printed =
        world.line("test ../skill --junit reports/junit.xml").says(1, &["FAIL: 3 passed, 0 warnings, 1 failed"]);
    assert!(!printed.contains('\x1b'));
    let read = "import xml.etree.ElementTree as tree
root = tree.parse('reports/junit.xml').getroot()
print(root.get('tests'), root.get('failures'), [case.get('name') for case in root.iter('testcase') if case.find('failure') is not None])";
    world.write("work/read.py", read);
    assert_eq!(world.sh("python3 read.py"), "4 1 ['a <b> & \"c\"']\n");
}

#[test]
fn publish_runs_the_tests_first() {
    let world = World::new();
    let (author, _) = world.team();
    let run = |line: &str| finish(&mut author.command(line));
    world.python("", "reply(1)").case("expect: {output: 2}");
    run("publish ../skill")
        .says(1, &["output: expected 2, but got 1", "was not published, because 1 of its tests failed"]);
    run("pack ../skill --out failing.tgz").says(0, &[]);
    run("publish failing.tgz").says(1, &["output: expected 2, but got 1"]);
    assert!(!world.has("registry/sample"));
    run("publish ../skill --skip-tests --dry-run").says(0, &["would publish"]);
    world.case("expect: {output: 1}");
    run("publish ../skill").says(0, &["published sample 1.0.0"]);
}

#[test]
fn a_skill_with_no_contract_is_told_so() {
    let world = World::new();
    world.write("skill/SKILL.md", "---\nname: skill\ndescription: Explains things.\n---\nExplain.\n");
    for command in ["test", "lint"] {
        world.line(&format!("{command} ../skill")).says(1, &["has only a SKILL.md", "init NAME --from SCRIPT"]);
    }
}

#[test]
fn the_bundled_skill_is_sound() {
    let world = World::new();
    world.line("lint git-diff-stats --strict").says(0, &["no problems found"]);
    world.line("test git-diff-stats --strict").says(0, &["PASS  case      a folder that is no repository"]);
    world.sh("git init -q . && seq 3 >file && git add file && git commit -qm one");
    world.line("test git-diff-stats --input {} --fuzz-input --cases 10 --strict").says(0, &[r#""linesAdded":3"#]);
}

#[test]
fn a_workflows_steps_get_mocks_too_and_leave_no_run_to_resume() {
    let world = World::new();
    let code =
        "import urllib.request\nreply([os.environ['KEY'][:4], urllib.request.urlopen('https://api.test/').status])";
    world.python("sandbox: {secrets: [KEY], allowedNetwork: [api.test]}", code);
    world.sh("mv ../skill ../sample");
    world.write(
        "skill/skill.yaml",
        "name: flow\nversion: 1.0.0\nsteps: [{name: ask, skill: sample, input: {}, output: answer}]",
    );
    world.case("http: [{request: {url: 'https://api.test/'}, response: {status: 202}}]\nexpect: {output: {answer: [mock, 202]}}");
    finish(world.command(&["test", "../skill", "--strict"]).env("KEY", "real-key")).says(0, &["PASS  case"]);
    let printed = world.case("input: {}").line("test ../skill").says(1, &["no recording of GET https://api.test/"]);
    assert!(!printed.contains("--resume"), "{printed}");
}

#[test]
fn a_case_stands_in_for_the_user_who_grants_hosts_and_optional_secrets() {
    let world = World::new();
    let keys = "sandbox: {allowedNetwork: true, optionalSecrets: [KEY]}
inputSchema: {type: object, properties: {host: {enum: [api.test, other.test]}}, required: [host], additionalProperties: false}";
    let code = "import urllib.request
reply([urllib.request.urlopen('http://' + input['host']).status, 'KEY' in os.environ])";
    let exchange = "input: {host: api.test}, http: [{request: {url: 'http://api.test/'}, response: {status: 201}}]";
    world.python(keys, code).case(&format!(
        "- {{name: plain, {exchange}, expect: {{output: [201, false]}}}}
- {{name: keyed, {exchange}, secrets: {{KEY: mock}}, expect: {{output: [201, true]}}}}"
    ));
    world.line("test ../skill --fuzz-input --cases 12 --strict").says(0, &["PASS  case      keyed"]);
    world.line("lint ../skill").says(0, &[]);
    world.line("inspect ../skill").says(0, &["--allow-secret  KEY[=HOST]", r#"["network"]"#]);
    // Outside a test, it has only what the user gave.
    world.run(&["--host", "api.test", "--yes"]).error(3, "NETWORK_DENIED");
    world.python(keys, "reply('KEY' in os.environ)");
    for (flags, has_key) in [(&["--yes"][..], false), (&["--allow-secret", "KEY"], true)] {
        let mut command = world.command(&["run", "../skill", "--host", "api.test"]);
        assert_eq!(finish(command.args(flags).env("KEY", "real-key")).clean(), has_key);
    }

    world.python(&keys.replace("allowedNetwork: true", "allowedNetwork: []"), code);
    world.line("test ../skill").says(1, &["the skill tried to reach api.test"]);
    world.python("sandbox: {optionalSecrets: [KEY], env: [KEY]}", code);
    world.line("validate ../skill").says(1, &["`KEY` is optional, and is also asked for"]);
}
