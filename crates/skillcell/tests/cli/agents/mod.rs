//! What `connect` gives an agent besides the MCP server: the skills, and the hook.

mod hook;
mod set_up;
mod shell;
mod shown;

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

const CLAUDE_SKILLS: &str = "home/.claude/skills";
const SHARED_SKILLS: &str = "home/.agents/skills";

impl World {
    fn names_in(&self, folder: &str) -> Vec<String> {
        skillcell_contract::folders::names_in(&self.root.join(folder))
    }

    /// Runs the hook that the agent's settings name, through a shell and without our variables, as the agent would.
    #[track_caller]
    fn hook_answer(&self, client: &str, request: &Value) -> Value {
        let (file, pointer) = match client {
            "claude" => (".claude/settings.json", "/hooks/PreToolUse/0/hooks/0/command"),
            "codex" => (".codex/hooks.json", "/hooks/PreToolUse/0/hooks/0/command"),
            "cursor" => (".cursor/hooks.json", "/hooks/beforeShellExecution/0/command"),
            _ => (".copilot/hooks/skillcell.json", "/hooks/PreToolUse/0/command"),
        };
        let settings: Value = serde_json::from_str(&self.read(&format!("home/{file}"))).unwrap();
        let mut shell = self.host_command("sh");
        shell.args(["-c", settings.pointer(pointer).unwrap().as_str().unwrap()]).env_remove("SKILLCELL_HOME");
        let mut child = shell.current_dir("/").stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(request.to_string().as_bytes()).unwrap();
        let ran = wait(child);
        assert_eq!(ran.status, 0, "{request:.2000}\n{}", ran.stderr);
        ran.json()
    }

    /// In the agent's shell.
    #[track_caller]
    fn bash(&self, command: &str) -> String {
        let ran = finish(self.host_command("bash").args(["-c", command]).env_remove("SKILLCELL_HOME"));
        assert_eq!(ran.status, 0, "{command}\n{}", ran.stderr);
        ran.stdout
    }
}
