//! The route table, `deploy`, and replicas that share Redis and a bucket.

mod breakers;
mod deploy;
mod endpoints;
pub mod files;
mod replicas;
mod table;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::server::*;
use crate::support::*;

const PEER_TOKEN: &str = "the-token-that-gateways-share";
const FAILS: &str = "exit 1";

impl World {
    /// A version of `count` that runs `code`, and then answers with its version.
    fn add_version(&self, version: &str, keys: &str, code: &str) {
        self.add_skill(version, "count", version, keys);
        self.write(
            &format!("skills/{version}/main.sh"),
            format!("#!/bin/sh\n{code}\necho '{{\"is\": \"{version}\"}}'\n"),
        );
    }

    /// Writes the table where `serve` and `deploy` look by default. `rest` follows the versions of `count`.
    fn route(&self, versions: &str, rest: &str) {
        self.write("state/routes.yaml", format!("version: 1\nskills:\n  count: {{{versions}}}\n{rest}"));
    }

    /// A gateway with a skillcell folder of its own.
    fn replica(&self, name: &str, arguments: &[&str], env: &[(String, String)]) -> Server {
        let mut command = self.serve_command(&[&["--tokens", &self.path("state/tokens.json")], arguments].concat());
        command.env("SKILLCELL_HOME", self.path(name)).env("SKILLCELL_PEER_TOKEN", PEER_TOKEN).envs(env.to_vec());
        Server::start(&mut command)
    }

    #[track_caller]
    fn deploy(&self, line: &str) -> String {
        let ran = self.cli(&Vec::from_iter(["deploy"].into_iter().chain(line.split(' '))));
        assert_eq!((ran.status, &*ran.stderr), (0, ""), "{line}");
        ran.stdout
    }
}

impl Client {
    #[track_caller]
    fn version_of(&self, skill: &str) -> String {
        self.invoke(skill, &json!({})).result()["is"].as_str().unwrap().to_owned()
    }
}

impl Server {
    fn route(&self, version: &str) -> Value {
        let routes = self.owner().get("/v1/routes").json(200)["routes"].take();
        routes.as_array().unwrap().iter().find(|route| route["version"] == version).cloned().unwrap_or_default()
    }

    #[track_caller]
    fn await_route(&self, version: &str, key: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(&format!("{version} has the {key} {value}"), || self.route(version)[key] == value);
    }

    #[track_caller]
    fn await_problem(&self, part: &str) {
        eventually(part, || self.owner().get("/v1/routes").json(200)["problem"].to_string().contains(part));
    }
}

/// Its URL, and the notices that it gets.
fn webhook() -> (String, Receiver<Value>) {
    let (listener, (sender, notices)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream);
            let head = Vec::from_iter(request.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty()));
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap();
            let _ = sender.send(serde_json::from_reader(request.take(length)).unwrap());
            (&stream).write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").unwrap();
        }
    });
    (url, notices)
}

#[track_caller]
fn next_notice(notices: &Receiver<Value>) -> Value {
    notices.recv_timeout(Duration::from_secs(20)).unwrap()
}

/// The message of an error that tells the client to try again.
#[track_caller]
fn retryable(response: &Response) -> String {
    assert_eq!(response.json(503)["error"]["retryable"], true);
    assert!(response.header("retry-after").is_some());
    response.message(503, "SERVICE_UNAVAILABLE")
}
