use super::*;

const FAILS_WHILE_BROKEN: &str = "[ ! -e ../outside/broken ] || exit 1";

fn serve(world: &World, keys: &str, code: &str, settings: &str) -> Server {
    world.add_version("0.9.0", "", "");
    world.add_version("1.0.0", "", "");
    world.add_version("1.1.0", keys, &code.replace("../outside", &world.path("outside")));
    world.route("0.9.0: {weight: 0}, 1.0.0: {weight: 0}, 1.1.0: {weight: 100}", &format!("settings: {{{settings}}}"));
    world.serve(&["../skills", "--allow-read", &world.path("outside")])
}

#[test]
fn a_failing_version_loses_its_traffic_to_a_compatible_one_even_behind_a_fallback() {
    let world = World::new();
    let server = serve(&world, "fallback: {result: {is: fixed}}", FAILS, "failures: 3, openMs: 600000");
    let owner = server.owner();
    assert_eq!([(); 5].map(|()| owner.version_of("count")), ["fixed", "fixed", "fixed", "1.0.0", "1.0.0"]);
    assert_eq!(server.route("1.1.0")["breaker"], "open");
    assert_eq!(owner.version_of("count@~1.1"), "fixed");
    world.route("0.9.0: {weight: 0}, 1.1.0: {weight: 100}", "settings: {failures: 3, openMs: 600000}");
    server.await_route("1.0.0", "weight", Value::Null);
    assert_eq!(owner.version_of("count"), "fixed");
}

#[test]
fn bad_input_never_opens_a_breaker() {
    let world = World::new();
    let schema = "inputSchema: {type: object, properties: {code: {type: string}, file: {type: string, format: path}}}";
    let code = r#"read -r input; case $input in *NO_SUCH_USER*) code=NO_SUCH_USER;; *) code=INVALID_INPUT;; esac
echo "{\"error\": {\"code\": \"$code\", \"message\": \"no\"}}"; exit"#;
    let server = serve(&world, schema, code, "failures: 1, openMs: 600000");
    for (input, status, code) in [
        (json!({ "code": 1 }), 400, "INVALID_INPUT"),
        (json!({ "file": world.write("home/private", "") }), 403, "PERMISSION_DENIED"),
        (json!({ "code": "other" }), 400, "INVALID_INPUT"),
        (json!({ "code": "NO_SUCH_USER" }), 502, "NO_SUCH_USER"),
    ] {
        server.owner().invoke("count", &input).message(status, code);
    }
    let route = server.route("1.1.0");
    assert_eq!([&route["breaker"], &route["errors"]], [&json!("closed"), &json!(0)]);
}

#[test]
fn a_version_that_fails_its_health_check_is_spared_and_wins_its_traffic_back_gradually() {
    let world = World::new();
    let server =
        serve(&world, "healthCheck: {input: {}}", FAILS_WHILE_BROKEN, "healthIntervalMs: 1, recoveryMs: 3600000");
    let owner = server.owner();
    server.await_route("1.1.0", "health", "ok");
    assert_eq!(owner.version_of("count"), "1.1.0");
    let broken = world.write("outside/broken", "");
    server.await_route("1.1.0", "health", "failing");
    assert_eq!(owner.version_of("count"), "1.0.0");
    std::fs::remove_file(broken).unwrap();
    server.await_route("1.1.0", "breaker", "recovering");
    // It starts with one call in twenty.
    assert!((0..30).filter(|_| owner.version_of("count") == "1.0.0").count() > 15);
    assert!((0..1000).any(|_| owner.version_of("count") == "1.1.0"));
    world.route("1.0.0: {weight: 0}, 1.1.0: {weight: 100}", "settings: {recoveryMs: 1}");
    server.await_route("1.1.0", "breaker", "closed");
    assert_eq!(owner.version_of("count"), "1.1.0");
}
