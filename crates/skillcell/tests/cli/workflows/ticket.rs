//! The example in examples/ticket, against a knowledge base and a mail server on loopback, killed at each step.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use super::*;

const STEPS: [&str; 4] = ["extract", "search", "draft", "send"];
const TICKET: &str = "From: Ada <ada@example.com>\nSubject: Password reset\n\nI cannot sign in. {{ .x }}";

macro_rules! example {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../../../../examples/ticket/", $name)))),*] };
}

/// Built in, since the suite also runs as a user who cannot read the checkout.
const EXAMPLE: &[(&str, &str)] = example!(
    "answer-ticket.yaml",
    "extract-ticket/skill.yaml",
    "extract-ticket/main.py",
    "search-articles/skill.yaml",
    "search-articles/main.py",
    "draft-reply/skill.yaml",
    "draft-reply/main.py",
    "send-mail/skill.yaml",
    "send-mail/main.py"
);

/// Answers every request, and keeps its first line and its body.
fn serve(answer: &'static str) -> (u16, Arc<Mutex<Vec<String>>>) {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let (port, log) = (listener.local_addr().unwrap().port(), Arc::clone(&seen));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(|stream| BufReader::new(stream.unwrap())) {
            let head: Vec<String> =
                (&mut stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            std::io::Read::read_exact(&mut stream, &mut body).unwrap();
            log.lock().unwrap().extend(head.first().map(|first| format!("{first} {}", String::from_utf8_lossy(&body))));
            let _ = write!(stream.get_mut(), "HTTP/1.0 200 OK\r\n\r\n{answer}");
        }
    });
    (port, seen)
}

struct Desk {
    world: World,
    searches: Arc<Mutex<Vec<String>>>,
    mails: Arc<Mutex<Vec<String>>>,
}

impl Desk {
    /// Each skill waits, once it has done its work, for as long as there is a file `hold/ITS-STEP`.
    fn new() -> Self {
        let world = World::new();
        let (base, searches) = serve(r#"[{"title": "Resetting a password", "url": "https://example.com/reset"}]"#);
        let (mail, mails) = serve(r#"{"id": "m-1"}"#);
        for (name, text) in EXAMPLE {
            world.write(&format!("skills/{name}"), text);
        }
        world.sh(&format!("mkdir hold; sed -i 's/:8101/:{base}/; s/:8102/:{mail}/' ../skills/*/*"));
        for (step, skill) in STEPS.iter().zip(["extract-ticket", "search-articles", "draft-reply", "send-mail"]) {
            let file = format!("skills/{skill}/main.py");
            let hold = format!(
                "import os, sys, time\nif os.path.exists('hold/{step}'): print('holding', file=sys.stderr, flush=True)\n\
                while os.path.exists('hold/{step}'): time.sleep(0.05)\n"
            );
            world.write(&file, world.read(&file) + &hold);
            assert_eq!(world.cli(&["grant", &format!("../skills/{skill}"), "--yes", "--allow-read", "hold"]).status, 0);
        }
        Self { world, searches, mails }
    }

    fn run(&self, arguments: &[&str]) -> std::process::Command {
        self.world.command(&[&["run", "../skills/answer-ticket.yaml"], arguments].concat())
    }

    /// Its standard input stays open.
    fn call_over_mcp(&self) -> Child {
        let mut server = self.world.command(&["mcp", "../skills"]).stdin(Stdio::piped()).spawn().unwrap();
        let params = json!({ "name": "answer-ticket", "arguments": { "text": TICKET } });
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        writeln!(server.stdin.as_mut().unwrap(), "{call}").unwrap();
        server
    }

    fn kill_in(&self, step: &str, start: impl FnOnce() -> Child) {
        let hold = self.world.write(&format!("work/hold/{step}"), "");
        let mut child = start();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().contains("holding")), "{}", wait(child).stdout);
        finish(&mut self.run(&["--resume"])).error(2, "SERVICE_UNAVAILABLE");
        child.kill().unwrap();
        child.wait().unwrap();
        std::fs::remove_file(hold).unwrap();
    }

    /// Since the last time.
    fn traffic(&self) -> [usize; 2] {
        [&self.searches, &self.mails].map(|seen| seen.lock().unwrap().drain(..).count())
    }
}

fn answered() -> Value {
    json!({ "to": "ada@example.com", "articles": ["https://example.com/reset"], "mailId": "m-1" })
}

#[test]
fn it_runs_from_the_command_line_and_as_one_tool() {
    let desk = Desk::new();
    assert_eq!(finish(&mut desk.run(&["--text", TICKET])).outputs(), answered());
    assert_has(&desk.searches.lock().unwrap()[0], "GET /articles?q=Password+reset ");
    assert_has(&desk.mails.lock().unwrap()[0], r#""to": "ada@example.com", "subject": "Re: Password reset""#);
    assert_has(&desk.mails.lock().unwrap()[0], "https://example.com/reset");
    let mut server = desk.call_over_mcp();
    let line = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["result"]["structuredContent"], answered(), "{line}");
    assert_eq!((wait(server).status, desk.traffic()), (0, [2, 2]));
}

#[test]
fn it_passes_lint_and_explains_a_ticket_without_a_sender() {
    let desk = Desk::new();
    assert_eq!(desk.world.cli(&["lint", "../skills/answer-ticket.yaml"]).status, 0);
    assert_has(finish(&mut desk.run(&["--text", ""])).message(2, "NO_SENDER"), "no `From:` line");
    let help = finish(&mut desk.run(&["--help"])).stdout;
    assert!(help.contains("--text") && !help.contains("whole process"), "{help}");
}

#[test]
fn killed_at_any_step_it_resumes_there_and_mails_once() {
    let desk = Desk::new();
    for (place, step) in STEPS.into_iter().enumerate() {
        for over_mcp in [false, true] {
            desk.kill_in(step, || {
                if over_mcp { desk.call_over_mcp() } else { desk.run(&["--text", TICKET]).spawn().unwrap() }
            });
            let (mut resumed, mut expected) = (finish(&mut desk.run(&["--resume"])), answered());
            let mut mails = 1;
            if step == "send" {
                assert_has(&resumed.error(2, "STEP_IN_DOUBT")["hint"], "--repeat-step send");
                resumed =
                    finish(&mut desk.run(&["--resume", if over_mcp { "--repeat-step" } else { "--skip-step" }, step]));
                match over_mcp {
                    true => mails = 2,
                    false => drop(expected.as_object_mut().unwrap().remove("mailId")),
                }
            }
            assert_eq!(resumed.outputs(), expected, "{step}");
            let steps = resumed.json()["meta"]["steps"].take();
            assert!((0..3).all(|at| steps[at]["callId"].is_null() == (at < place)), "{steps}");
            // The search is marked idempotent.
            assert_eq!(desk.traffic(), [1 + usize::from(step == "search"), mails], "{step}");
            assert_has(finish(&mut desk.run(&["--resume"])).message(1, "INVALID_INPUT"), "no unfinished run");
        }
    }
}

#[test]
fn an_interrupted_side_effect_is_in_doubt_too() {
    let desk = Desk::new();
    let hold = desk.world.write("work/hold/send", "");
    let mut child = desk.run(&["--text", TICKET]).spawn().unwrap();
    assert!(BufReader::new(child.stderr.as_mut().unwrap()).lines().any(|line| line.unwrap().contains("holding")));
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
    wait(child).error(2, "CANCELLED");
    std::fs::remove_file(hold).unwrap();
    finish(&mut desk.run(&["--resume"])).error(2, "STEP_IN_DOUBT");
    assert_eq!(desk.traffic(), [1, 1]);
}

#[test]
fn over_http_the_same_idempotency_key_resumes_it_after_a_crash() {
    let desk = Desk::new();
    let (input, path) = (json!({ "text": TICKET }), "/v1/skills/answer-ticket/invoke");
    let hold = desk.world.write("work/hold/draft", "");
    let server = desk.world.serve(&["../skills"]);
    let _request = server.owner().with("Idempotency-Key", "t-1").begin("POST", path, input.to_string());
    server.await_log("holding");
    drop(server);
    std::fs::remove_file(hold).unwrap();
    let server = desk.world.serve(&["../skills"]);
    let client = server.owner().with("Idempotency-Key", "t-1");
    assert_has(client.post(path, &json!({ "text": "other" })).message(400, "INVALID_INPUT"), "another input");
    assert_eq!((client.post(path, &input).result(), desk.traffic()), (answered(), [1, 1]));
}
