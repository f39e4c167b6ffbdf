//! The protocol, message by message. scripts/test-clients adds the official clients and the conformance suite.

mod content;
mod http;
mod long_calls;
mod messages;
mod prompts;
mod skills;
mod tools;
mod workspace;

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::support::*;

const STATELESS: &str = "2026-07-28";
const HANDSHAKE: &str = "2025-11-25";
const REVISIONS: [&str; 2] = [STATELESS, HANDSHAKE];

/// Adds a Python skill under `skills`. `keys` are added to its manifest, or replace what is there.
fn add_skill(world: &World, name: &str, keys: Value, code: &str) {
    let mut manifest =
        json!({ "name": name, "version": "1.0.0", "entryPoint": "main.py", "inputSchema": { "type": "object" } });
    manifest.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let prelude = "import json, os, sys, time\ninput = json.load(sys.stdin)\n\
        def reply(value): json.dump({'result': value}, sys.stdout)\n\
        def log(**fields): print(json.dumps(fields), file=sys.stderr, flush=True)";
    world.write(&format!("skills/{name}/main.py"), format!("{prelude}\n{code}\n"));
    // Under another name first, so that a watcher never reads half of it.
    let draft = world.write("outside/draft", manifest.to_string());
    std::fs::rename(draft, world.path(&format!("skills/{name}/skill.json"))).unwrap();
}

/// Adds a shell skill that may run `cat`.
fn add_script(world: &World, name: &str, code: &str) {
    world.write(&format!("skills/{name}/main.sh"), format!("#!/bin/sh\n{code}"));
    add_skill(world, name, json!({ "entryPoint": "main.sh", "sandbox": { "allowedCommands": ["cat"] } }), "");
}

fn writable_out() -> Value {
    json!({ "type": "object", "properties": { "out": { "type": "string", "format": "path", "x-access": "write" } } })
}

/// Has `echo`, and `gated`, which reports progress and then waits for the file `open` in the folder `gate`.
fn world() -> World {
    let world = World::new();
    add_skill(&world, "echo", json!({}), "reply(input)");
    let schema = json!({ "type": "object", "properties": { "gate": { "type": "string", "format": "path" } } });
    let code = "log(progress=1, total=2, message='waiting')
while not os.path.exists(input['gate'] + '/open'): time.sleep(0.01)
log(progress=2, total=2)
reply({'passed': True})";
    add_skill(&world, "gated", json!({ "inputSchema": schema, "timeoutMs": 120_000, "concurrency": 4 }), code);
    world.write("work/gate/closed", "");
    world
}

fn gated() -> Value {
    json!({ "name": "gated", "arguments": { "gate": "gate" }, "_meta": { "progressToken": "p" } })
}

/// A request in `revision`.
fn request(revision: &str, capabilities: &Value, id: u64, method: &str, mut params: Value) -> Value {
    if revision == STATELESS {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = revision.into();
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
    }
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

#[track_caller]
fn result_of(mut response: Value) -> Value {
    assert!(response["result"].is_object(), "{:.3000}", response.to_string());
    response["result"].take()
}

#[track_caller]
fn structured(mut result: Value) -> Value {
    assert!(result["structuredContent"].is_object() && result["isError"].is_null(), "{:.3000}", result.to_string());
    result["structuredContent"].take()
}

/// The error of a call that failed.
#[track_caller]
fn failure(result: &Value) -> Value {
    assert!(result["isError"] == true && result.get("structuredContent").is_none(), "{:.3000}", result.to_string());
    serde_json::from_str::<Value>(result["content"][0]["text"].as_str().unwrap()).unwrap()["error"].take()
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}

/// A client of `skillcell mcp`.
struct Client {
    child: Child,
    lines: mpsc::Receiver<String>,
    unclaimed: VecDeque<Value>,
    revision: &'static str,
    capabilities: Value,
    last_id: u64,
}

impl Client {
    fn start(world: &World, revision: &'static str) -> Self {
        Self::with(&mut world.command(&["mcp", &world.path("skills")]), revision, json!({}))
    }

    fn with(command: &mut Command, revision: &'static str, capabilities: Value) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
        let mut client = Self { child, lines, unclaimed: VecDeque::new(), revision, capabilities, last_id: 0 };
        if revision != STATELESS {
            let params = json!({ "protocolVersion": revision, "capabilities": client.capabilities });
            assert_eq!(client.result("initialize", params)["protocolVersion"], revision);
            client.notify("notifications/initialized", json!({}));
        }
        client
    }

    fn write(&mut self, line: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    /// Returns the request's id.
    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(request(self.revision, &self.capabilities, self.last_id, method, params));
        self.last_id
    }

    /// The first message that `is_wanted`. Every line must be a message.
    #[track_caller]
    fn take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.unclaimed.iter().position(&is_wanted) {
            return self.unclaimed.remove(index).unwrap();
        }
        let deadline = std::time::Instant::now() + Duration::from_secs(90);
        loop {
            let line = self.lines.recv_timeout(deadline.saturating_duration_since(std::time::Instant::now()));
            let message: Value = serde_json::from_str(&line.expect("the server is silent")).unwrap();
            assert_eq!(message["jsonrpc"], "2.0");
            if is_wanted(&message) {
                return message;
            }
            self.unclaimed.push_back(message);
        }
    }

    #[track_caller]
    fn response(&mut self, id: u64) -> Value {
        self.take(|message| message["id"] == id && message.get("method").is_none())
    }

    #[track_caller]
    fn notification(&mut self, method: &str) -> Value {
        self.take(|message| message["method"] == method)["params"].take()
    }

    /// Waits until `gated` runs.
    fn await_gate(&mut self) -> Value {
        self.take(|message| message["params"]["message"] == "waiting")["params"].take()
    }

    #[track_caller]
    fn result(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        result_of(self.response(id))
    }

    #[track_caller]
    fn fault(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut response = self.response(id);
        assert!(response["error"].is_object(), "{:.3000}", response.to_string());
        response["error"].take()
    }

    #[track_caller]
    fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.result("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    fn tool(&mut self, name: &str) -> Value {
        let tools = self.result("tools/list", json!({}))["tools"].take();
        tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).expect(name).clone()
    }

    /// Closes the input, and returns the messages that nobody took.
    fn close(&mut self) -> Vec<Value> {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
        self.unclaimed.drain(..).chain(self.lines.iter().map(|line| serde_json::from_str(&line).unwrap())).collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
