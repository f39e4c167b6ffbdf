//! Workflows, and handlers that call other skills.

mod borrowing;
mod checks;
mod control;
mod files;
mod handlers;
mod packed;
mod ticket;
mod undoing;

use crate::support::*;

/// Adds a shell skill beside the workflows. It finds its input in `$input`.
fn script(world: &World, name: &str, keys: &str, code: &str) {
    world.add_skill(name, name, "1.0.0", keys);
    world.write(&format!("skills/{name}/main.sh"), format!("#!/bin/sh\nread -r input\n{code}\n"));
}

/// Has `echo`, `fail`, and `note`, which appends its input to the file `notes/log`.
fn world() -> World {
    let world = World::new();
    world.write("work/notes/log", "");
    script(&world, "echo", "", r#"printf '{"result": %s}' "$input""#);
    script(&world, "fail", "", r#"echo '{"error": {"code": "BROKEN", "message": "it broke"}}'"#);
    let code = r#"printf '%s\n' "$input" >> notes/log
case $input in *jam*) [ -e notes/fixed ] || exit 1;; esac
printf '{"result": %s}' "$input""#;
    script(&world, "note", "sandbox: {allowedWritePaths: [notes]}", code);
    world
}

const FLOW: &str = "../skills/flow.yaml";

impl World {
    /// `keys` follow the name, so they start on line 2.
    fn flow(&self, keys: &str) -> &Self {
        self.write("skills/flow.yaml", format!("name: flow\n{keys}\n"));
        self
    }

    fn run_flow(&self, arguments: &[&str]) -> Ran {
        self.cli(&[&["run", FLOW, "--yes"], arguments].concat())
    }

    fn notes(&self) -> Vec<Value> {
        self.read("work/notes/log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn journals(&self) -> usize {
        self.sh("find ../state/runs -type f 2>/dev/null || true").lines().count()
    }
}

impl Ran {
    /// A workflow has no cell of its own, so it is never warm.
    #[track_caller]
    fn outputs(&self) -> Value {
        assert_eq!(self.status, 0, "{:.3000}\n{:.3000}", self.stdout, self.stderr);
        self.json()["result"].take()
    }

    /// Each as `name status`, sorted.
    fn steps(&self) -> Vec<String> {
        let describe =
            |step: &Value| format!("{} {}", step["name"].as_str().unwrap(), step["status"].as_str().unwrap());
        let mut steps: Vec<String> = self.json()["meta"]["steps"].as_array().unwrap().iter().map(describe).collect();
        steps.sort();
        steps
    }
}
