//! `config CLIENT`: the entry that starts this very binary, with the settings of this shell.

use serde_json::{Map, Value, json};

use super::show;
use crate::base::settings::{self, BUNDLE_VARIABLE, Settings};
use crate::front::cli::terminal;

/// Codex's own limit is too short for a capture of 60 s or a large flash write.
const CODEX_TIMEOUT_SECONDS: u32 = 600;

#[derive(Clone, Copy)]
pub enum Client {
    ClaudeCode,
    Codex,
    Cursor,
    VsCode,
    Gemini,
}

impl Client {
    fn file(self) -> &'static str {
        match self {
            Self::ClaudeCode => ".mcp.json in your project",
            Self::Codex => "~/.codex/config.toml",
            Self::Cursor => ".cursor/mcp.json in your project or home folder",
            Self::VsCode => ".vscode/mcp.json in your project",
            Self::Gemini => ".gemini/settings.json in your project or home folder",
        }
    }
}

pub fn entry(client: Client, simulate: bool) -> Result<String, String> {
    let program = super::own_path()?;
    let environment = settings::environment();
    let settings = Settings::from_environment(&environment).map_err(|failure| failure.message)?;
    let mut env: Map<String, Value> = show::rows(&environment, &settings)
        .into_iter()
        .filter(|row| row.is_set)
        .map(|row| (row.name.into(), row.value.unwrap_or_default().into()))
        .collect();
    env.extend(settings.bundle_folder.map(|folder| (BUNDLE_VARIABLE.into(), folder.to_string_lossy().into())));

    let mut server = json!({"command": program, "args": Vec::from_iter(simulate.then_some("--simulate"))});
    if !env.is_empty() {
        server["env"] = env.into();
    }
    let text = match client {
        Client::Codex => {
            server["tool_timeout_sec"] = CODEX_TIMEOUT_SECONDS.into();
            toml::to_string(&json!({"mcp_servers": {"stlink": server}})).map_err(|error| error.to_string())?
        }
        Client::VsCode => {
            server["type"] = "stdio".into();
            format!("{:#}\n", json!({"servers": {"stlink": server}}))
        }
        Client::ClaudeCode | Client::Cursor | Client::Gemini => {
            format!("{:#}\n", json!({"mcpServers": {"stlink": server}}))
        }
    };
    terminal::complain(&format!("add this to {}", client.file()));
    if program.contains("archive-v0") {
        terminal::complain("this copy is in uv's cache, which gets cleaned; `uv tool install` gives a lasting one");
    }
    Ok(text)
}
