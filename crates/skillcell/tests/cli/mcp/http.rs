use std::net::TcpStream;

use super::long_calls::has_audited;
use super::*;
use crate::server::{Client as Http, Response, Server};

fn serve(world: &World) -> Server {
    world.serve(&[&world.path("skills")])
}

/// Without this, even a slow reply is plain JSON.
fn streaming(client: &Http) -> Http {
    client.with("Accept", "application/json, text/event-stream")
}

/// Sends a stateless request, with the headers that repeat it.
fn begin(client: &Http, method: &str, params: Value) -> TcpStream {
    let name = ["name", "uri", "taskId"].into_iter().find_map(|key| params[key].as_str()).unwrap_or_default();
    let client = client.with("MCP-Protocol-Version", STATELESS).with("Mcp-Method", method).with("Mcp-Name", name);
    client.begin("POST", "/mcp", request(STATELESS, &json!({ "roots": {} }), 1, method, params).to_string())
}

fn ask(client: &Http, method: &str, params: Value) -> Value {
    Response::read(begin(client, method, params)).json(200)
}

fn call(client: &Http, name: &str, arguments: Value) -> Value {
    result_of(ask(client, "tools/call", json!({ "name": name, "arguments": arguments })))
}

fn message(id: u64, method: &str, params: Value) -> Value {
    request(HANDSHAKE, &Value::Null, id, method, params)
}

/// Returns the session's id too.
fn initialize(client: &Http) -> (Http, String) {
    let response = client.post("/mcp", &message(0, "initialize", json!({ "protocolVersion": HANDSHAKE })));
    let id = response.header("mcp-session-id").unwrap();
    (client.with("Mcp-Session-Id", id).with("MCP-Protocol-Version", HANDSHAKE), id.to_owned())
}

/// Reads a stream up to the line that has `text`.
#[track_caller]
fn await_line(stream: &TcpStream, text: &str) -> String {
    BufReader::with_capacity(1, stream).lines().map(Result::unwrap).find(|line| line.contains(text)).expect(text)
}

#[test]
fn a_caller_lists_and_calls_only_what_its_token_allows() {
    let world = world();
    let schema = json!({ "type": "object", "x-mcp-resource": "pay://roll" });
    add_skill(&world, "payroll", json!({ "permissions": ["pay"], "inputSchema": schema }), "reply({})");
    let (server, plain, paying) = (serve(&world), world.token(&["plain"]), world.token(&["paying", "--scope", "pay"]));
    assert_eq!(Response::read(begin(&server.anonymous(), "tools/list", json!({}))).status, 401);
    for (token, is_allowed) in [(plain, false), (paying, true)] {
        let client = server.client(&token);
        for (method, key) in [("tools/list", "tools"), ("resources/list", "resources")] {
            assert_eq!(names(&result_of(ask(&client, method, json!({})))[key]).contains(&"payroll"), is_allowed);
        }
        for (method, params) in
            [("tools/call", json!({ "name": "payroll" })), ("resources/read", json!({ "uri": "pay://roll" }))]
        {
            assert_eq!(
                ask(&client, method, params)["error"]["code"],
                if is_allowed { json!(null) } else { json!(-32602) }
            );
        }
    }
}

#[test]
fn a_remote_caller_gets_its_own_files_and_never_a_root_or_a_path() {
    let world = workspace::world_with_folders();
    content::add_maker(&world);
    content::add_large(&world);
    let server = serve(&world);
    let [alice, bob] = ["alice", "bob"].map(|name| server.client(&world.token(&[name])));
    alice.send("PUT", "/v1/files/which", "uploaded");
    let mut which = workspace::which();
    which["inputResponses"] = json!({ "roots": { "roots": [{ "uri": format!("file://{}", world.path("outside")) }] } });
    assert_eq!(structured(result_of(ask(&alice, "tools/call", which)))["result"], "uploaded");

    let made = call(&alice, "maker", json!({ "files": { "a b.png": [content::PNG, 1] } }));
    let large = call(&alice, "large", json!({}));
    assert_eq!(made["content"][1]["type"], "image");
    assert!(!format!("{made}{large}").contains(&world.path("")), "{made}");
    let read = |client, uri: &Value| ask(client, "resources/read", json!({ "uri": uri }));
    for uri in [&made["content"][2]["uri"], &large["content"][1]["uri"]] {
        assert_eq!(result_of(read(&alice, uri))["contents"][0]["uri"], *uri);
        assert_eq!(read(&bob, uri)["error"]["code"], -32602);
    }
    let outside = world.path("outside/which");
    for uri in [
        format!("file://{outside}"),
        format!("skillcell://workspace/{outside}"),
        "skillcell://results/../../audit.jsonl".into(),
    ] {
        assert_eq!(read(&alice, &uri.into())["error"]["code"], -32602);
    }
}

#[test]
fn an_idempotency_key_makes_a_retry_safe() {
    let world = world();
    add_skill(&world, "draw", json!({ "sideEffects": true }), "reply(os.urandom(16).hex())");
    let server = serve(&world);
    let draw = |key| structured(call(&server.owner().with("Idempotency-Key", key), "draw", json!({})));
    assert_eq!(draw("first"), draw("first"));
    assert_ne!(draw("first"), draw("second"));
}

#[test]
fn a_session_and_its_tasks_belong_to_their_caller() {
    let world = world();
    let server = serve(&world);
    let (owner, id) = initialize(&server.owner());
    let stranger = server.client(&world.token(&["stranger"]));
    for method in ["POST", "GET", "DELETE"] {
        let ping = message(1, "ping", json!({})).to_string();
        assert_eq!(stranger.with("Mcp-Session-Id", &id).send(method, "/mcp", ping).status, 404);
    }
    let started = owner.post("/mcp", &message(1, "tools/call", json!({ "name": "echo", "task": {} }))).result();
    let fetch = message(2, "tasks/result", json!({ "taskId": started["task"]["taskId"] }));
    assert_eq!(initialize(&stranger).0.post("/mcp", &fetch).json(200)["error"]["code"], -32602);
    assert_has(owner.post("/mcp", &fetch).text(), r#""structuredContent":{}"#);

    let changes = streaming(&owner).begin("GET", "/mcp", "");
    await_line(&changes, "text/event-stream");
    add_skill(&world, "added", json!({}), "");
    await_line(&changes, "notifications/tools/list_changed");
    assert_eq!(owner.send("DELETE", "/mcp", "").status, 200);
    assert_eq!(owner.post("/mcp", &message(3, "ping", json!({}))).status, 404);
    std::io::copy(&mut &changes, &mut std::io::sink()).unwrap();
}

#[test]
fn hanging_up_cancels_a_stateless_call() {
    let world = world();
    let server = serve(&world);
    await_line(&begin(&streaming(&server.owner()), "tools/call", gated()), "waiting");
    eventually("the call is recorded", || has_audited(&world, "CANCELLED"));
}

#[test]
fn in_a_session_only_its_own_notification_cancels() {
    let world = world();
    let server = serve(&world);
    let (session, other) = (initialize(&server.owner()).0, initialize(&server.owner()).0);
    let streams =
        [1, 2].map(|id| streaming(&session).begin("POST", "/mcp", message(id, "tools/call", gated()).to_string()));
    streams.iter().for_each(|stream| _ = await_line(stream, "text/event-stream"));
    let cancel = |id| json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } });
    assert_eq!((other.post("/mcp", &cancel(1)).status, session.post("/mcp", &cancel(2)).status), (202, 202));
    eventually("the call is recorded", || has_audited(&world, "CANCELLED"));
    world.write("work/gate/open", "");
    let [finished, cancelled] = streams.map(|stream| std::io::read_to_string(stream).unwrap());
    assert!(finished.contains(r#"{"passed":true}"#) && !cancelled.contains("result"), "{finished}{cancelled}");
}

#[test]
fn a_bad_request_gets_a_status_and_a_protocol_error() {
    let world = world();
    let server = serve(&world);
    let client = server.owner();
    let stateless = client.with("MCP-Protocol-Version", STATELESS).with("Mcp-Method", "tools/call");
    let call = request(STATELESS, &json!({}), 1, "tools/call", json!({ "name": "echo" })).to_string();
    let prompt = request(STATELESS, &json!({}), 1, "prompts/get", json!({ "name": "echo" })).to_string();
    let asks_for_prompt = client.with("MCP-Protocol-Version", STATELESS).with("Mcp-Method", "prompts/get");
    let ping = message(1, "ping", json!({})).to_string();
    let cases = [
        (client.send("POST", "/mcp", "{"), 400, -32700),
        (client.send("POST", "/mcp", format!("[{ping}]")), 400, -32600),
        (client.with("Content-Type", "text/plain").send("POST", "/mcp", &ping), 415, -32600),
        (client.with("Content-Length", "100000000").send("POST", "/mcp", ""), 413, -32600),
        (client.with("MCP-Protocol-Version", "1999-01-01").send("POST", "/mcp", &ping), 400, -32022),
        (client.get("/mcp"), 405, -32600),
        (client.send("POST", "/mcp", &call), 400, -32020),
        (stateless.with("Mcp-Name", "gated").send("POST", "/mcp", &call), 400, -32020),
        (asks_for_prompt.with("Mcp-Name", "gated").send("POST", "/mcp", &prompt), 400, -32020),
        (Response::read(begin(&client, "prompts/list", json!({}))), 404, -32601),
    ];
    for (response, status, code) in cases {
        assert_eq!(response.json(status)["error"]["code"], code);
    }
    assert_has(
        stateless.with("Mcp-Name", "=?base64?ZWNobw==?=").send("POST", "/mcp", &call).text(),
        "structuredContent",
    );
}
