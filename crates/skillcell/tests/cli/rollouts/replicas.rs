//! Three gateways and a real Redis.

use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::*;
use crate::registries::servers::Port;

/// It keeps nothing on disk, and is killed when dropped.
struct Redis(Child);

impl Redis {
    fn start(world: &World, port: &Port) -> Self {
        let (mut command, port) = (world.host_command("redis-server"), port.number.to_string());
        command.args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--requirepass", "secret"]);
        let redis = Self(command.stdout(Stdio::null()).spawn().unwrap());
        eventually("Redis listens", || std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
        redis
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct Cluster {
    gateways: Vec<Server>,
    redis: Option<Redis>,
    url: String,
    port: Port,
}

impl Cluster {
    /// They serve `skills`, and the gated skill.
    fn start(world: &World, arguments: &[&str]) -> Self {
        drop(world.serve_gated("", &[]));
        let (port, gates) = (Port::reserve(), world.path("outside"));
        let (redis, url) = (Redis::start(world, &port), format!("redis://:secret@127.0.0.1:{}", port.number));
        let arguments = [&["../skill", "../skills", "--allow-read", &gates, "--redis", &url], arguments].concat();
        let gateways = ["a", "b", "c"].map(|name| world.replica(name, &arguments, &[])).into();
        Self { gateways, redis: Some(redis), url, port }
    }

    fn owner(&self, index: usize) -> Client {
        self.gateways[index % self.gateways.len()].owner()
    }
}

#[test]
fn one_rate_limit_holds_across_them() {
    let world = World::new();
    world.add_version("1.0.0", "", "");
    let limits = world.write("limits.yaml", "skills: {count: {rateLimit: {limit: 10, window: 10h}}}");
    let cluster = &Cluster::start(&world, &["--limits", &limits]);
    let responses = std::thread::scope(|scope| {
        let calls = (0..30).map(|index| scope.spawn(move || cluster.owner(index).invoke("count", &json!({}))));
        Vec::from_iter(Vec::from_iter(calls).into_iter().map(|call| call.join().unwrap()))
    });
    let (allowed, refused): (Vec<_>, Vec<_>) = responses.iter().partition(|response| response.status == 200);
    assert_eq!(allowed.len(), 10);
    for response in refused {
        assert_has(response.message(429, "RATE_LIMIT_EXCEEDED"), "10 calls in 10h");
        assert!((3400..=3600).contains(&response.header("retry-after").unwrap().parse::<u32>().unwrap()));
    }
}

#[test]
fn jobs_keys_and_sessions_begun_on_one_go_on_at_another() {
    let world = World::new();
    let cluster = Cluster::start(&world, &[]);
    let [a, b, c] = [0, 1, 2].map(|index| cluster.owner(index));
    let keyed = |client: &Client, key: &str| client.with("Idempotency-Key", key);

    let job = keyed(&a, "job").start_job(&json!({ "gate": "job" }));
    assert_eq!(keyed(&c, "job").start_job(&json!({ "gate": "job" })), job);
    eventually("progress shows", || b.get(&job).json(200)["progress"]["total"] == 2);
    cluster.gateways[1].client(&world.token(&["other"])).get(&job).message(404, "NOT_FOUND");
    let waiting = b.begin("GET", &format!("{job}?wait=60"), "");
    world.open_gate("job");
    assert_eq!(Response::read(waiting).json(200)["reply"]["result"], json!({ "gate": "job" }));
    let endless = b.start_job(&json!({ "gate": "never" }));
    c.post(&format!("{endless}/cancel"), &json!({})).json(200);
    assert_eq!(a.get(&format!("{endless}?wait=60")).json(200)["status"], "cancelled");
    let listed = c.get("/v1/jobs").json(200)["jobs"].take();
    assert_eq!(Vec::from_iter(listed.as_array().unwrap().iter().map(|job| &job["status"])), ["cancelled", "succeeded"]);

    let first = keyed(&a, "once").hold(&cluster.gateways[0], "once");
    let twin = keyed(&b, "once").begin("POST", "/v1/skills/sample/invoke", r#"{"gate": "once"}"#);
    assert_has(keyed(&c, "once").invoke("sample", &json!({})).message(400, "INVALID_INPUT"), "another skill or input");
    world.open_gate("once");
    let [first, twin] = [first, twin].map(|stream| Response::read(stream).json(200));
    assert_eq!((&twin["result"], &twin["meta"]["replayed"]), (&first["result"], &json!(true)));
    keyed(&a, "again").invoke("sample", &json!({ "fail": "BUSY" })).message(502, "BUSY");
    assert_eq!(keyed(&b, "again").invoke("sample", &json!({})).json(200)["meta"]["replayed"], Value::Null);

    let message =
        |method: &str, params: Value| json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let hello =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    let opened = a.post("/mcp", &message("initialize", hello));
    let [b, c] = [b, c].map(|client| client.with("Mcp-Session-Id", opened.header("mcp-session-id").unwrap()));
    assert!(b.post("/mcp", &message("tools/list", json!({}))).result()["tools"].is_array());
    assert_eq!(b.send("DELETE", "/mcp", "").status, 200);
    assert_eq!(c.post("/mcp", &message("tools/list", json!({}))).status, 404);
}

#[test]
fn a_failing_canary_rolls_itself_back_under_load() {
    let (world, (hook, notices)) = (World::new(), webhook());
    world.add_version("1.0.0", "", "");
    world.add_version("1.1.0", "", FAILS);
    world.add_version("1.2.0", "", "");
    world.route("1.0.0: {weight: 100}", "");
    let (routes, written) = (world.path("state/routes.yaml"), world.read("state/routes.yaml"));
    let cluster = Cluster::start(&world, &["--routes", &routes, "--webhook", &hook]);
    let (is_over, failures) = (AtomicBool::new(false), AtomicUsize::new(0));
    let load = |index: usize| {
        let started = std::time::Instant::now();
        while !is_over.load(Ordering::Relaxed) && started.elapsed() < Duration::from_secs(60) {
            let response = cluster.owner(index).invoke("count", &json!({}));
            if response.status != 200 {
                assert_eq!(response.json(502)["meta"]["version"], "1.1.0");
                failures.fetch_add(1, Ordering::Relaxed);
            }
        }
    };
    let notice = std::thread::scope(|scope| {
        (0..3).for_each(|index| _ = scope.spawn(move || load(index)));
        world.deploy(&format!("count@1.1.0 --canary 20 --redis {}", cluster.url));
        let notice = notices.recv_timeout(Duration::from_secs(60)).unwrap();
        cluster.gateways.iter().for_each(|gateway| gateway.await_route("1.1.0", "rolledBack", true));
        is_over.store(true, Ordering::Relaxed);
        notice
    });
    assert_eq!([&notice["event"], &notice["version"]], ["rolledBack", "1.1.0"]);
    assert_has(&notice["reason"], "calls failed");
    assert!(failures.into_inner() >= 3 && notices.try_recv().is_err());
    assert!((0..30).all(|index| cluster.owner(index).version_of("count") == "1.0.0"));

    // The file is untouched. It does not undo a deploy when a replica starts, but does when it changes.
    assert_eq!(world.read("state/routes.yaml"), written);
    let late = world.replica("d", &["../skills", "--routes", &routes, "--redis", &cluster.url], &[]);
    assert_eq!(late.route("1.1.0")["rolledBack"], true);
    world.route("1.2.0: {weight: 100}", "");
    cluster.gateways.iter().for_each(|gateway| gateway.await_route("1.2.0", "weight", 100));
}

#[test]
fn a_killed_gateway_leaves_named_errors_and_no_side_effect_is_repeated() {
    let world = World::new();
    world.add_skill("letter", "letter", "1.0.0", "fallback: mail");
    world.write("skills/letter/main.sh", "#!/bin/sh\nexit 1\n");
    world.add_skill(
        "mail",
        "mail",
        "1.0.0",
        "sideEffects: true\ntimeoutMs: 600000\nsandbox: {allowedCommands: [sleep]}",
    );
    world.write("skills/mail/main.sh", "#!/bin/sh\necho sending >&2; sleep 600\n");
    let mut cluster = Cluster::start(&world, &[]);
    let (doomed, survivor) = (cluster.gateways.remove(0), cluster.owner(0));
    let keyed = |client: Client, key: &str| client.with("Idempotency-Key", key);
    let job = doomed.owner().start_job(&json!({ "gate": "job" }));
    let _reading = keyed(doomed.owner(), "read").hold(&doomed, "read");
    let _mailing = keyed(doomed.owner(), "mail").begin("POST", "/v1/skills/letter/invoke", "{}");
    doomed.await_log("sending");
    drop(doomed);

    world.open_gate("read");
    assert_eq!(survivor.invoke("sample", &json!({})).result(), json!({}));
    let ended = survivor.get(&format!("{job}?wait=60")).json(200);
    let error = &ended["reply"]["error"];
    assert_eq!([&ended["status"], &error["code"]], ["failed", "SERVICE_UNAVAILABLE"]);
    assert_eq!(error["retryable"], true);
    assert_eq!(keyed(cluster.owner(1), "read").invoke("sample", &json!({ "gate": "read" })).result()["gate"], "read");
    let repeated = keyed(cluster.owner(1), "mail").invoke("letter", &json!({}));
    assert_has(repeated.message(502, "EXECUTION_FAILED"), "perhaps after a side effect");
}

#[test]
fn a_killed_redis_gives_retryable_errors_and_an_empty_one_gets_the_routes_and_jobs_back() {
    let world = World::new();
    world.add_version("1.0.0", "", "");
    world.add_version("2.0.0", "", "");
    world.add_skill("limited", "limited", "1.0.0", "");
    let limits = world.write("limits.yaml", "skills: {limited: {rateLimit: {limit: 1000, window: 1m}}}");
    let mut cluster = Cluster::start(&world, &["--limits", &limits]);
    world.deploy(&format!("count@1.0.0 --redis {}", cluster.url));
    cluster.gateways.iter().for_each(|gateway| gateway.await_route("1.0.0", "weight", 100));
    let (a, b) = (cluster.owner(0), cluster.owner(1));
    let job = a.start_job(&json!({ "gate": "job" }));
    cluster.redis = None;

    for refused in [
        b.invoke("limited", &json!({})),
        b.with("Idempotency-Key", "key").invoke("count", &json!({})),
        b.post("/v1/jobs", &json!({ "skill": "count" })),
        b.get("/v1/jobs"),
        b.get(&job),
    ] {
        assert_has(retryable(&refused), "cannot use Redis");
        assert!(!refused.text().contains("secret"));
    }
    assert_eq!(b.version_of("count"), "1.0.0");
    let refused = world.cli(&["deploy", "count@2.0.0", "--redis", &cluster.url, "--json"]);
    assert_eq!(refused.error(2, "SERVICE_UNAVAILABLE")["retryable"], true);
    world.open_gate("job");
    assert_eq!(a.get(&format!("{job}?wait=60")).json(200)["status"], "succeeded");

    cluster.redis = Some(Redis::start(&world, &cluster.port));
    assert_eq!(b.version_of("limited"), "1.0.0");
    eventually("the job is back", || b.get(&job).text().contains("succeeded"));
    eventually("the table is back", || world.deploy(&format!("--status --redis {}", cluster.url)).contains("1.0.0"));

    // A newcomer's table gets there first, and does not replace the one in use.
    let other = r#"{"table": {"version": 1, "skills": {"limited": {"1.0.0": {"weight": 7}}}}, "file": {"version": 1, "skills": {}}, "begun": 99999999999999}"#;
    let write = "return redis.call('HSET', redis.call('KEYS', '*:routes:*')[1], 'edition', 'new', 'text', ARGV[1])";
    let mut command = world.host_command("redis-cli");
    command.args(["-p", &cluster.port.number.to_string(), "-a", "secret", "EVAL", write, "0", other]);
    assert_eq!(finish(&mut command).stdout, "0\n");
    eventually("both are there", || {
        let status = world.deploy(&format!("--status --redis {}", cluster.url));
        status.contains("count") && status.contains("limited")
    });
}
