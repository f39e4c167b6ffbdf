use base64::Engine;

use super::*;
use crate::registries::mock::{Mock, response};

#[test]
fn a_remote_version_runs_for_the_same_caller_and_fails_over_when_its_gateway_dies() {
    let world = World::new();
    world.add_version("1.0.0", "", "");
    let keys = "permissions: [heavy]\ninputSchema: {type: object, properties: {n: {type: integer}}}";
    world.add_version("1.1.0", keys, r#"read -r input; echo "{\"is\": \"1.1.0\", \"got\": $input}"; exit"#);
    let (token, routes) = (world.token(&["ann", "--scope", "heavy"]), world.path("state/routes.yaml"));
    world.route("1.0.0: {weight: 100}", "settings: {failures: 2, openMs: 600000, healthIntervalMs: 600000}");
    // Both follow the table, and the one at the endpoint must not pass the call on.
    let [front, back] = ["front", "back"].map(|name| world.replica(name, &["../skills", "--routes", &routes], &[]));
    world.deploy(&format!("count@1.1.0 --endpoint {}", back.url("")));
    front.await_route("1.1.0", "health", "ok");
    back.await_route("1.1.0", "health", "ok");

    let ann = front.client(&token);
    let input: Value = serde_json::from_str(r#"{"n": 18446744073709551617}"#).unwrap();
    assert_eq!(ann.invoke("count", &input).result(), json!({ "is": "1.1.0", "got": input }));
    ann.invoke("count", &json!({ "n": "one" })).message(400, "INVALID_INPUT");
    let audit: Value = serde_json::from_str(world.read("back/audit.jsonl").lines().last().unwrap()).unwrap();
    assert_eq!([&audit["caller"], &audit["outcome"]], ["token:ann", "OK"]);
    assert_eq!(front.client(&world.token(&["bob"])).version_of("count"), "1.0.0");

    let named = base64::engine::general_purpose::STANDARD.encode(r#"{"version": 1, "name": "token:ann"}"#);
    let speaking = |token: &str| back.client(token).with("Skillcell-Caller", &named);
    assert_eq!(speaking(PEER_TOKEN).invoke("count@1.1.0", &input).status, 200);
    speaking(&token).invoke("count@1.1.0", &input).message(401, "UNAUTHENTICATED");
    speaking(PEER_TOKEN).get("/v1/files").message(401, "UNAUTHENTICATED");
    back.client(PEER_TOKEN).invoke("count", &input).message(401, "UNAUTHENTICATED");

    drop(back);
    for _ in 0..2 {
        assert_has(retryable(&ann.invoke("count", &input)), "the gateway that runs count 1.1.0 failed");
    }
    assert_eq!(ann.version_of("count"), "1.0.0");
}

#[test]
fn an_http_health_check_asks_the_endpoint_and_no_other_host() {
    let world = World::new();
    let elsewhere = Mock::start(|_, _| response(200, "", ""));
    let broken = world.root.join("outside/broken");
    let endpoint = Mock::start(move |_, _| response(if broken.exists() { 500 } else { 200 }, "", ""));
    world.add_version("1.0.0", "", "");
    let check = format!("healthCheck: {{type: http, url: '{}/alive?deep=1', timeoutMs: 20000}}", elsewhere.url());
    world.add_version("1.1.0", &format!("{check}\n{PATHS}"), "");
    let versions = format!("1.0.0: {{weight: 0}}, 1.1.0: {{weight: 1, endpoint: '{}'}}", endpoint.url());
    world.route(&versions, "settings: {healthIntervalMs: 1}");
    let front = world.replica("state", &["../skills"], &[]);
    front.await_route("1.1.0", "health", "ok");
    assert_has(front.owner().invoke("count", &json!({})).message(400, "INVALID_INPUT"), "does not have your files");
    world.write("outside/broken", "");
    front.await_route("1.1.0", "health", "failing");
    assert_eq!(front.owner().version_of("count"), "1.0.0");
    assert_has(endpoint.heard(), "GET /alive?deep=1 ");
    assert!(elsewhere.heard().is_empty() && !endpoint.heard().contains(PEER_TOKEN));
}

#[test]
fn a_key_stops_a_repeat_of_what_failed_at_the_endpoint() {
    let world = World::new();
    let log = world.write("outside/log", "");
    world.add_version("1.0.0", "", &format!("echo ran >>{log}; exit 3"));
    // Only the endpoint knows that the skill can write.
    let back = world.replica("back", &["../skills", "--allow-write", &world.path("outside")], &[]);
    world.route(&format!("1.0.0: {{weight: 1, endpoint: '{}'}}", back.url("")), "");
    let front = world.replica("state", &["../skills"], &[]);
    let keyed = front.owner().with("Idempotency-Key", "once");
    let statuses = [(); 2].map(|()| keyed.invoke("count", &json!({})).status);
    assert_eq!((statuses[0], &*world.read("outside/log")), (statuses[1], "ran\n"));
    assert!(!world.deploy("count@1.0.0 --endpoint none").contains("http"));
}
