//! Skills for the tests of a server, and calls that stay running until a test lets them go.

use crate::server::*;
use crate::support::*;

/// Logs `waiting for NAME`, and ends once the gate `NAME` is open. Without a `gate` it only echoes.
const CODE: &str = "import time
if 'gate' in input:
    print(json.dumps({'message': 'waiting for ' + input['gate'], 'progress': 1, 'total': 2}), file=sys.stderr, flush=True)
    while not os.path.exists(os.path.join(GATES, input['gate'])): time.sleep(0.01)
if 'fail' in input: json.dump({'error': {'code': input['fail'], 'message': 'as asked'}}, sys.stdout)
else: reply(input)";

impl World {
    /// Makes `sample` the gated skill, and serves it and the folder `skills`.
    pub fn serve_gated(&self, keys: &str, arguments: &[&str]) -> Server {
        let gates = self.path("outside");
        self.python(&format!("timeoutMs: 600000\n{keys}"), &format!("GATES = {gates:?}\n{CODE}"));
        std::fs::create_dir_all(self.root.join("skills")).unwrap();
        self.serve(&[&["../skill", "../skills", "--allow-read", &gates], arguments].concat())
    }

    pub fn open_gate(&self, name: &str) {
        self.write(&format!("outside/{name}"), "");
    }

    /// A skill in `skills` that answers with its version.
    pub fn add_skill(&self, folder: &str, name: &str, version: &str, keys: &str) {
        self.write(&format!("skills/{folder}/main.sh"), format!("#!/bin/sh\necho '{{\"is\": \"{version}\"}}'\n"));
        let schema = if keys.contains("inputSchema:") { "" } else { "inputSchema: {type: object}\n" };
        let manifest = format!("name: {name}\nversion: {version}\nentryPoint: main.sh\n{schema}{keys}\n");
        self.write(&format!("skills/{folder}/skill.yaml"), manifest);
    }

    pub fn outcomes(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.root.join("state/audit.jsonl")).unwrap_or_default();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter_map(|line| Some(line["outcome"].as_str()?.to_owned())).collect()
    }
}

impl Client {
    /// Returns once the call is waiting at `gate`.
    pub fn hold(&self, server: &Server, gate: &str) -> std::net::TcpStream {
        let stream = self.begin("POST", "/v1/skills/sample/invoke", json!({ "gate": gate }).to_string());
        server.await_log(&format!("waiting for {gate}\""));
        stream
    }

    /// The job's path.
    pub fn start_job(&self, input: &Value) -> String {
        let response = self.post("/v1/jobs", &json!({ "skill": "sample", "input": input }));
        let path = format!("/v1/jobs/{}", response.json(202)["id"].as_str().unwrap());
        assert_eq!(response.header("location"), Some(path.as_str()));
        path
    }

    /// Those that are not bundled.
    pub fn skills(&self) -> Vec<String> {
        let listed = self.get("/v1/skills").json(200);
        let names = listed["skills"].as_array().unwrap().iter().map(|skill| skill["name"].as_str().unwrap().to_owned());
        names.filter(|name| !skillcell_harness::Bundled::has(name)).collect()
    }
}
