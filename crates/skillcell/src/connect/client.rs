//! Where each agent keeps its MCP servers, skills and hooks, and how it spells them.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::{Value, json};
use skillcell_contract::{Error, ErrorCode, Result};

pub const TOKEN_VARIABLE: &str = "SKILLCELL_TOKEN";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Client {
    /// Claude Code
    Claude,
    Cursor,
    Vscode,
    Codex,
}

impl Client {
    pub fn settings(self) -> Result<PathBuf> {
        let home = home()?;
        Ok(match self {
            Self::Claude => variable("CLAUDE_CONFIG_DIR").unwrap_or(home).join(".claude.json"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::Vscode => variable("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("Code/User/mcp.json"),
            Self::Codex => self.folder()?.join("config.toml"),
        })
    }

    fn folder(self) -> Result<PathBuf> {
        let (moved, usual) = match self {
            Self::Claude => (variable("CLAUDE_CONFIG_DIR"), ".claude"),
            Self::Cursor => (None, ".cursor"),
            Self::Vscode => (variable("COPILOT_HOME"), ".copilot"),
            Self::Codex => (variable("CODEX_HOME"), ".codex"),
        };
        moved.map_or_else(|| Ok(home()?.join(usual)), Ok)
    }

    pub fn hooks(self) -> Result<PathBuf> {
        Ok(self.folder()?.join(match self {
            Self::Claude => "settings.json",
            Self::Cursor | Self::Codex => "hooks.json",
            Self::Vscode => "hooks/skillcell.json",
        }))
    }

    /// Where the user's skills are shown. All share the standard folder but Claude Code, and a Copilot that was moved.
    pub fn skills(self) -> Result<PathBuf> {
        let has_own = self == Self::Claude || self == Self::Vscode && variable("COPILOT_HOME").is_some();
        Ok(if has_own { self.folder()?.join("skills") } else { home()?.join(self.project_skills()) })
    }

    pub fn project_skills(self) -> &'static str {
        if self == Self::Claude { ".claude/skills" } else { ".agents/skills" }
    }

    /// Every folder that it loads skills from, at home and in each of `projects`.
    pub fn all_skill_folders(self, projects: &[&Path]) -> Vec<PathBuf> {
        let parents: &[&str] = match self {
            Self::Claude => &[".claude"],
            Self::Cursor => &[".agents", ".claude", ".codex", ".cursor"],
            Self::Vscode => &[".agents", ".claude", ".github"],
            Self::Codex => &[".agents", ".codex"],
        };
        let home = home().ok().filter(|_| self != Self::Claude);
        let bases = home.as_deref().into_iter().chain(projects.iter().copied());
        let all = bases.flat_map(|base| parents.iter().map(move |parent| base.join(parent)));
        all.chain(self.folder()).map(|parent| parent.join("skills")).collect()
    }

    pub fn next_step(self) -> &'static str {
        match self {
            Self::Codex => "Restart Codex, and trust the hook in `/hooks`. Until you do, Codex does not run it.",
            _ => "Restart the agent to use it.",
        }
    }

    pub fn section(self) -> &'static str {
        match self {
            Self::Claude | Self::Cursor => "mcpServers",
            Self::Vscode => "servers",
            Self::Codex => "mcp_servers",
        }
    }

    pub fn local_entry(self, folders: &[String]) -> Result<Value> {
        let words = ["mcp"].into_iter().chain(folders.iter().map(String::as_str)).collect::<Vec<_>>();
        let mut entry = json!({ "type": "stdio", "command": own_file()?, "args": words });
        if let Some(home) = moved_home()? {
            entry["env"] = json!({ "SKILLCELL_HOME": home });
        }
        if self == Self::Codex {
            entry.as_object_mut().map(|entry| entry.shift_remove("type"));
        } else if entry.to_string().contains("${") {
            let message = "a path has `${` in it, which the agent would read as a variable";
            return Err(Error::new(ErrorCode::InvalidInput, message).with_hint("Rename that folder."));
        }
        Ok(entry)
    }

    pub fn remote_entry(self, url: &str) -> Value {
        let headers = |prefix| json!({ "Authorization": format!("Bearer ${{{prefix}{TOKEN_VARIABLE}}}") });
        match self {
            Self::Claude => json!({ "type": "http", "url": url, "headers": headers("") }),
            Self::Cursor => json!({ "url": url, "headers": headers("env:") }),
            Self::Vscode => json!({ "type": "http", "url": url, "headers": headers("env:") }),
            Self::Codex => json!({ "url": url, "bearer_token_env_var": TOKEN_VARIABLE }),
        }
    }
}

/// skillcell, as an agent's shell must spell it.
pub fn program() -> Result<String> {
    let setting = moved_home()?.map(|home| format!("env SKILLCELL_HOME={} ", quote(&home)));
    Ok(setting.unwrap_or_default() + &quote(&own_file()?))
}

/// As one word of a shell.
pub fn quote(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).expect("only NUL cannot be quoted").into()
}

/// By full path, since an agent that was started from the desktop has another `PATH`.
fn own_file() -> Result<String> {
    let file = std::env::current_exe().map_err(|error| Error::unexpected("find this program's file", error))?;
    Ok(file.to_string_lossy().into())
}

/// Nor has such an agent the variables that move skillcell's folder.
fn moved_home() -> Result<Option<String>> {
    let moved = variable("SKILLCELL_HOME").or_else(|| variable("XDG_DATA_HOME"));
    moved.map(|_| Ok(skillcell_harness::default_home()?.to_string_lossy().into())).transpose()
}

fn home() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| Error::unexpected("find the settings", "the user has no home"))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).and_then(|value| std::path::absolute(value).ok())
}
