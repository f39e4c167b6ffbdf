use crate::internet::granting;
use crate::support::*;

const TOKEN: &str = "real-token-0123456789";
const KEY: &str = "real key/0123456789";

#[test]
fn a_recording_has_no_secret_and_replays_with_the_hosts_gone() {
    let world = World::new();
    let internet = world.internet();
    let login = r#"{"access_token": "handed-out-0123456789", "next": "/?a=1&id_token=url-0123456789", "xml": "<SessionToken>xml-0123456789</SessionToken>"}"#;
    world.write("internet/login", login);
    let keys =
        "sandbox: {allowedNetwork: ['localhost:{http}'], secrets: [KEY, {name: TOKEN, hosts: ['api.test:{https}']}]}";
    let code = "import urllib.parse
session = fetch('http://localhost:{http}/login')['access_token']
echo = fetch('https://api.test:{https}/echo?' + urllib.parse.urlencode({'key': os.environ['KEY'], 'session': session}), json.dumps(input).encode(), Authorization='Bearer ' + os.environ['TOKEN'])
size = len(urllib.request.urlopen('https://api.test:{https}/compressed?as=gzip').read()) > 0
reply([echo['headers']['authorization'], echo['query'], echo['body'], size])";
    internet.python(keys, code);
    let test = |flags: &str| {
        let mut command = world.command(&["test", "../skill"]);
        finish(
            internet
                .connect(&mut command)
                .args(shlex::split(&internet.fill(flags)).unwrap())
                .envs([("TOKEN", TOKEN), ("KEY", KEY)]),
        )
    };
    let record = r#"--input '{"n":1}' --record --allow-net 127.0.0.1:{https}"#;
    test(record).says(3, &["needs approval to reach localhost"]);
    assert!(internet.seen("connection").is_empty() && !world.has("skill/test"));
    test(&format!("{record} --yes")).says(0, &["sample is recorded, and replays", "wrote test/recordings/sample.json"]);
    let requests = internet.seen("request");
    assert_eq!(requests.len(), 3);
    assert_eq!(
        (&requests[1]["headers"]["authorization"], &requests[1]["query"]["key"]),
        (&json!(format!("Bearer {TOKEN}")), &json!(KEY))
    );
    let stored = world.read("skill/test/recordings/sample.json") + &world.read("skill/test/sample.yaml");
    assert!(!stored.contains("0123456789") && !stored.contains("placeholder"), "{stored}");
    ["Bearer [secret TOKEN]", "key=[secret KEY]", "session=masked-credential-"]
        .iter()
        .for_each(|part| assert_has(&stored, part));

    let connections = internet.seen("connection").len();
    test("--fuzz-input --cases 3")
        .says(0, &["PASS  case      sample", "(1 gave a result)", "WARN  fuzz      a failed request breaks the skill"]);
    assert_eq!(internet.seen("connection").len(), connections);
    test("--record --yes --allow-net 127.0.0.1:{https}").says(0, &["wrote test/recordings/sample.json"]);
    assert_eq!(internet.seen("request").len(), 6);
    drop(internet);
    world.line("test ../skill --strict").says(0, &["PASS  case      sample"]);
    world.write("skill/main.py", world.read("skill/main.py").replace("json.dumps(input)", "json.dumps([input])"));
    world
        .line("test ../skill")
        .says(1, &["there is no recording of POST https://api.test", r#"with the body [{"n": 1}]"#]);
}

#[test]
fn node_replays_too_and_what_varies_is_not_expected() {
    let world = World::new();
    let internet = world.internet();
    let code = "export async function invoke() {
  const answer = await fetch('https://api.test:{https}/hello', { method: 'POST', body: String(Math.random()) });
  return { answer: await answer.json(), id: Math.random() };
}";
    world.skill(
        &internet.fill("protocol: handler\nsandbox: {allowedNetwork: ['api.test:{https}']}"),
        "index.mjs",
        &internet.fill(code),
    );
    let mut command = world.command(&["test", "../skill", "--input", "{}", "--record"]);
    let ran = finish(internet.connect(&mut command).args(internet.fill(&granting("api.test", "https")).split(' ')));
    ran.says(0, &["since they vary: output/id"]);
    assert_has(world.read("skill/test/sample.yaml"), "output: {answer: hello}");
    finish(
        internet
            .connect(&mut world.command(&["test", "../skill", "--record"]))
            .args(internet.fill(&granting("api.test", "https")).split(' ')),
    )
    .says(0, &["wrote"]);
    drop(internet);
    world.line("test ../skill --strict").says(0, &[]);
}

#[test]
fn a_protocol_that_is_not_http_needs_the_real_host() {
    let world = World::new();
    let internet = world.internet();
    let code = "line = socket.create_connection(('localhost', {echo}))\nline.sendall(b'ping\\0')\nreply(line.recv(4).decode())";
    internet.python("sandbox: {allowedNetwork: ['localhost:{echo}']}", code);
    world.case("expect: {output: ping}");
    world.line("test ../skill").says(1, &["that is not HTTP", "--live"]);
    assert!(internet.seen("connection").is_empty());
    world.line("test ../skill --live --yes").says(0, &[]);
    world.line("test ../skill --record --yes").says(1, &["nothing was recorded: it made a connection to"]);
}

#[test]
fn recording_keeps_to_the_rules_of_a_real_call() {
    let world = World::new();
    let internet = world.internet();
    let keys = "sandbox: {secrets: [{name: TOKEN, hosts: [far.test, 'api.test:{http}']}]}";
    internet.python(keys, "reply(fetch(input['url'], Authorization=os.environ['TOKEN'])['path'])");
    let record = |url: &str| {
        let mut command = world.command(&[
            "test",
            "../skill",
            "--record",
            "--yes",
            "--input",
            &json!({ "url": internet.fill(url) }).to_string(),
        ]);
        command.env("TOKEN", TOKEN).env("HTTP_PROXY", internet.fill("http://me:word@127.0.0.1:{proxy}"));
        finish(internet.connect(&mut command).args(["--allow-net", crate::internet::FAR_ADDRESS]))
    };
    record("http://api.test:{http}/echo").says(1, &["nothing was recorded", "tried to reach api.test"]);
    assert!(internet.seen("connection").is_empty());
    record("http://far.test/echo").says(0, &["is recorded"]);
    let request = internet.seen("request").remove(0);
    assert_eq!((&request["server"], &request["path"]), (&json!("proxy"), &json!("http://far.test/echo")));
    assert_has(&request["headers"]["authorization"], "skillcell-placeholder");
}

#[test]
fn only_the_files_that_a_call_needs_are_kept_and_no_credential() {
    let world = World::new();
    world.python("sandbox: {allowedReadPaths: [.], env: [API_TOKEN]}", "reply(read('data/a.txt'))");
    ["data/a.txt", "data/b.txt", "private/pay.csv", ".git/config"].iter().for_each(|name| {
        world.write(&format!("work/{name}"), "text");
    });
    let record = |flags: &str| world.line(&format!("test ../skill --record --junit ../junit.xml {flags}"));
    record("--input {} --env API_TOKEN=0123456789").says(1, &["`API_TOKEN` looks like a credential"]);
    assert_has(world.read("junit.xml"), r#"failures="1""#);
    record(r#"--input '{"password": "0123456789"}'"#).says(1, &["`password` looks like a credential"]);
    assert!(!world.has("skill/test"));

    let printed = record(r#"--input '{"password": "mock-0123456789"}'"#).says(0, &[]);
    let written = Vec::from_iter(printed.lines().filter_map(|line| line.strip_prefix("wrote ")));
    assert_eq!(written, ["test/workspace/data/a.txt", "test/sample.yaml"]);
    world.write("skill/test/more/wrong.yaml", "expect: {output: other}");
    world.line("test ../skill").says(1, &["PASS  case      sample", "FAIL  case      wrong"]);
}
