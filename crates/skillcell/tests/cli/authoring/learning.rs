use super::TEXT;
use crate::support::*;

#[test]
fn a_proposal_adds_what_was_tried_drops_the_rest_and_waits_for_a_yes() {
    let world = World::new();
    let keys = "# Kept.\nsandbox:\n  # Kept too.\n  allowedReadPaths: ['data/*.csv', unused.txt]\n  allowedCommands: [git]\n  allowedNetwork: ['*']\nsideEffects: [network]";
    let code = "import urllib.request
urllib.request.urlopen('https://api.test/a')
write('report.txt', read('data/a.csv') + read(input['name']) + os.environ['API_TOKEN'])
reply({'system': subprocess.check_output(['uname']).decode()})";
    world.python(keys, code);
    world.case("{input: {name: b.txt}, files: {data/a.csv: a, b.txt: b}, http: [{request: {url: 'https://api.test/a'}, response: {}}]}");
    let before = world.snapshot();
    world
        .line("test ../skill --learn")
        .says(0, &["-  allowedCommands: [git]\n", "+  allowedCommands: [uname]\n", "nothing was changed"]);
    assert!(world.snapshot() == before);
    world.line("test ../skill --learn --yes").says(0, &["accepted"]);
    let manifest = world.read("skill/skill.yaml");
    let sandbox = r#"# Kept.
sandbox:
  # Kept too.
  allowedReadPaths: ["data/*.csv"]
  allowedCommands: [uname]
  allowedNetwork: [api.test]
  allowedWritePaths: [report.txt]
  secrets: [API_TOKEN]
sideEffects: [network, file-write]
"#;
    [sandbox, "name: {type: string, format: path}", "system: {type: string}"]
        .iter()
        .for_each(|part| assert_has(&manifest, part));
    assert!(!world.has("state/grants"));
    world.line("test ../skill --strict").says(0, &[]);
    world.line("test ../skill --learn").says(0, &["nothing to propose"]);
}

#[test]
fn what_lies_outside_is_proposed_untried_and_a_credential_never() {
    let world = World::new();
    world.write("home/notes.txt", "private");
    world.write("work/.env", "KEY=private");
    let code = "print(attempt(read, '.env'), attempt(read, os.path.expanduser('~/notes.txt')), file=sys.stderr)\nreply(attempt(read, '.env') + attempt(read, os.path.expanduser('~/notes.txt')))";
    world.python("sandbox: {allowedCommands: [git]}", code);
    let printed = world.line("test ../skill --learn --input {}").says(
        0,
        &[
            r#"allowedReadPaths: ["~/notes.txt"]"#,
            "no sample was allowed to read ~/notes.txt",
            "allowedCommands: [git]",
        ],
    );
    assert!(!printed.contains("private") && !printed.contains(".env\""), "{printed}");
}

#[test]
fn what_is_left_to_the_user_is_not_proposed() {
    let world = World::new();
    world
        .python(&format!("sandbox: {{allowedNetwork: true, optionalSecrets: [KEY]}}\n{TEXT}"), "reply(0)")
        .case("input: {text: a}");
    let learn = ["test", "../skill", "--learn", "--yes", "--allow-net=localhost:9", "--allow-secret=KEY"];
    finish(world.command(&learn).env("KEY", "real-key")).says(0, &[]);
    let manifest = world.read("skill/skill.yaml");
    assert!(manifest.contains("allowedNetwork: true") && !manifest.contains("localhost"), "{manifest}");
}
